//! Cuts text into pieces on the device: a class for each character, and an [`Automaton`] over the classes.

use super::automaton::{Automaton, column};
use super::grammar::{Class, ContractionRole, Grammar};
use super::resources::DeviceResources;
use super::text::{SPAN_BYTES, Text, Tokens, empty_mask};
use super::words;
use crate::error::Result;
use crate::gpu::{DeviceSlice, Kernel, Slot, args, kernel_struct};
use crate::tokenizer::patterns::Pattern;
use crate::tokenizer::spec::{PreTokenizer, SubwordSpec};
use crate::tokenizer::unicode;

kernel_struct! {
    struct AutomatonArgument {
        classes: DeviceSlice<u8>,
        table: DeviceSlice<u8>,
        first_known: u32,
        unused: u32,
    }
}

pub struct SplitKernel {
    kernel: Kernel,
    automaton: AutomatonArgument,
}

impl SplitKernel {
    pub fn new(resources: &DeviceResources, spec: &SubwordSpec) -> Result<SplitKernel> {
        let (grammar, classes) = match spec.pre_tokenizer {
            PreTokenizer::ByteLevel { pattern, .. } => (Grammar::Pattern(pattern), pattern_classes(pattern)),
            _ => words::grammar_and_classes(spec),
        };
        let automaton = Automaton::new(grammar);
        let automaton = AutomatonArgument {
            classes: resources.constant(&classes)?,
            table: resources.constant(&automaton.table)?,
            first_known: automaton.first_known as u32,
            unused: 0,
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

/// The automaton's column for each code point.
pub fn pattern_classes(pattern: Pattern) -> Vec<u8> {
    let mut by_class = [column(Class::Other); 8];
    for (theirs, ours) in [
        (unicode::Class::Upper, Class::Upper(ContractionRole::None)),
        (unicode::Class::Lower, Class::Lower(ContractionRole::None)),
        (unicode::Class::Caseless, Class::Caseless),
        (unicode::Class::Mark, Class::Mark),
        (unicode::Class::Number, Class::Number),
        (unicode::Class::Space, Class::OtherWhitespace),
        (unicode::Class::Newline, Class::Newline),
    ] {
        by_class[theirs as usize] = column(ours);
    }
    let mut classes: Vec<u8> = unicode::classes(pattern).iter().map(|&class| by_class[class as usize]).collect();

    let mut set = |c: char, class: Class| classes[c as usize] = column(class);
    set(' ', Class::Space);
    set('\'', Class::Apostrophe);
    set('/', Class::Slash);
    for (letters, role) in [
        ("stmd", ContractionRole::Whole),
        ("rv", ContractionRole::BeforeE),
        ("e", ContractionRole::E),
        ("l", ContractionRole::L),
    ] {
        for letter in letters.chars() {
            set(letter, Class::Lower(role));
            set(letter.to_ascii_uppercase(), Class::Upper(role));
        }
    }
    // The long s matches `s` when case is ignored.
    if !matches!(pattern, Pattern::Gpt2 | Pattern::Gpt2Digits) {
        set('ſ', Class::Lower(ContractionRole::Whole));
    }
    classes
}
