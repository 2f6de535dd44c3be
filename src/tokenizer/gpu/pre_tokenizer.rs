//! Cuts text into pieces on the device: a class for each character, and an [`Automaton`] over the classes.

use super::automaton::{Automaton, FIRST_CLASS};
use super::bert_split;
use super::resources::DeviceResources;
use super::text::{SPAN_BYTES, Text, Tokens, empty_mask};
use crate::error::Result;
use crate::gpu::{DeviceSlice, Kernel, Slot, args, kernel_struct};
use crate::tokenizer::spec::{PreTokenizer, SubwordSpec};

kernel_struct! {
    struct AutomatonArgument {
        classes: DeviceSlice<u8>,
        table: DeviceSlice<u8>,
        first_known: u32,
        at_row_start: u32,
    }
}

pub struct SplitKernel {
    kernel: Kernel,
    automaton: AutomatonArgument,
}

impl SplitKernel {
    pub fn new(resources: &DeviceResources, spec: &SubwordSpec) -> Result<SplitKernel> {
        let (automaton, classes) = if let PreTokenizer::ByteLevel { pattern, .. } = spec.pre_tokenizer {
            let compiled = pattern.compiled();
            (Automaton::new(&compiled.machine), compiled.classes.table(FIRST_CLASS))
        } else {
            (Automaton::new(&bert_split::machine()), bert_split::classes())
        };
        let automaton = AutomatonArgument {
            classes: resources.constant(&classes)?,
            table: resources.constant(&automaton.table)?,
            first_known: automaton.first_known as u32,
            at_row_start: automaton.at_row_start as u32,
        };
        Ok(SplitKernel { kernel: resources.kernel("tokenize_split", "split")?, automaton })
    }

    /// Returns a mask with a bit at the start of each piece, and one at the end of the text.
    pub fn split(&self, text: &Text, tokens: Tokens, slot: &mut Slot) -> Result<DeviceSlice<u32>> {
        let cuts = empty_mask(text.len(), slot)?;
        let blocks = self.kernel.blocks_for(text.len() / SPAN_BYTES + 1);
        slot.launch(&self.kernel, blocks, &args![text, self.automaton, tokens, cuts])?;
        Ok(cuts)
    }
}
