//! Cuts SentencePiece text into pieces on the device, by the rules in hip/tokenize_words.hip.

use super::resources::DeviceResources;
use super::spaces::DroppedSpaces;
use super::tables::home;
use super::text::{SPAN_BYTES, Text, Tokens, empty_mask};
use crate::error::Result;
use crate::gpu::{DeviceSlice, Kernel, Slot, args, kernel_struct};
use crate::tokenizer::spec::{Merge, MetaspaceSplit, Model, SubwordSpec};
use crate::tokenizer::vocab::{METASPACE_CHAR, Vocab};

const ASCII_PAIRS: usize = 1 << 14;
const HASHED_PAIRS: usize = 1 << 22;

const CUTS_BEFORE_SPACES: u32 = 1;
const DROPS_REPEATED_SPACES: u32 = 2;
const DROPS_LAST_SPACE: u32 = 4;

kernel_struct! {
    struct WordRules {
        joined_pairs: DeviceSlice<u8>,
        flags: u32,
        unused: u32,
    }
}

pub struct MetaspaceKernel {
    kernel: Kernel,
    rules: WordRules,
}

impl MetaspaceKernel {
    pub fn new(resources: &DeviceResources, spec: &SubwordSpec, split: MetaspaceSplit) -> Result<MetaspaceKernel> {
        let joined_pairs = match &spec.model {
            Model::Bpe(bpe) => resources.constant(&joined_pairs(&spec.vocab, &bpe.merges))?,
            // Any cut but the pre-tokenizer's own would round a Unigram's sums differently.
            _ => DeviceSlice::null(),
        };
        let flags = match DroppedSpaces::of(spec) {
            DroppedSpaces::None if split == MetaspaceSplit::Never => 0,
            DroppedSpaces::None => CUTS_BEFORE_SPACES,
            DroppedSpaces::Repeated => CUTS_BEFORE_SPACES | DROPS_REPEATED_SPACES,
            DroppedSpaces::All => CUTS_BEFORE_SPACES | DROPS_REPEATED_SPACES | DROPS_LAST_SPACE,
        };
        let rules = WordRules { joined_pairs, flags, unused: 0 };
        Ok(MetaspaceKernel { kernel: resources.kernel("tokenize_words", "cut_words")?, rules })
    }

    /// Returns a mask with a bit at the start of each piece, and one at the end of the text. From here on, `tokens`
    /// counts the dropped spaces among the bytes of added tokens, which the model does not see.
    pub fn split(&self, text: &Text, tokens: &mut Tokens, slot: &mut Slot) -> Result<DeviceSlice<u32>> {
        let (cuts, taken) = (empty_mask(text.len(), slot)?, empty_mask(text.len(), slot)?);
        let blocks = self.kernel.blocks_for(text.len() / SPAN_BYTES + 1);
        slot.launch(&self.kernel, blocks, &args![text, self.rules, *tokens, cuts, taken])?;
        tokens.added = taken;
        Ok(cuts)
    }
}

/// A mask of the pairs of characters that some merge puts side by side.
fn joined_pairs(vocab: &Vocab, merges: &[Merge]) -> Vec<u32> {
    let code = |c: Option<char>| c.map_or(0, |c| u32::from(if c == METASPACE_CHAR { ' ' } else { c }));
    let ends_of = |id: u32| {
        let token = String::from_utf8_lossy(vocab.token(id));
        (code(token.chars().next()), code(token.chars().next_back()))
    };
    let (firsts, lasts): (Vec<u32>, Vec<u32>) = (0..vocab.len() as u32).map(ends_of).unzip();
    let mut mask = vec![0u32; (ASCII_PAIRS + HASHED_PAIRS) / 32];
    for merge in merges {
        let (left, right) = (lasts[merge.left as usize], firsts[merge.right as usize]);
        let index = match left | right {
            ..0x80 => (left << 7 | right) as usize,
            _ => ASCII_PAIRS + home(left, &[right], HASHED_PAIRS),
        };
        mask[index / 32] |= 1 << (index % 32);
    }
    mask
}
