//! Builds the tables of the `merge` kernel.

use foldhash::HashMap;

use super::resources::DeviceResources;
use super::spaces::with_spaces;
use super::tables::{NO_SYMBOL, Pair, PairTable};
use crate::error::Result;
use crate::gpu::{DeviceSlice, kernel_struct};
use crate::tokenizer::spec::{Alphabet, Bpe, Merge};
use crate::tokenizer::vocab::{NO_TOKEN, Vocab};

kernel_struct! {
    pub struct Merges {
        pairs: PairTable,
        byte_pairs: DeviceSlice<u8>,
        token_of: DeviceSlice<u8>,
    }
}

/// A BPE model in the kernel's terms. The first 256 symbols are bytes, and each later one is made by one merge, in
/// order of rank. SentencePiece's characters are merged from their bytes, ahead of all the model's merges.
pub struct Symbols {
    token_of: Vec<u32>,
    pairs: Vec<Pair>,
}

impl Symbols {
    pub fn new(vocab: &Vocab, bpe: &Bpe, merges: &[Merge]) -> Symbols {
        let mut symbols = Symbols { token_of: bpe.byte_ids.to_vec(), pairs: Vec::new() };
        if bpe.alphabet == Alphabet::Chars {
            symbols.add_characters(vocab);
        }
        let first_merged = symbols.token_of.len() as u32;
        symbols.token_of.extend(merges.iter().map(|merge| merge.merged));

        let mut symbol_of = vec![NO_SYMBOL; vocab.len()];
        for (symbol, &id) in (0..).zip(&symbols.token_of).filter(|&(_, &id)| id != NO_TOKEN) {
            symbol_of[id as usize] = symbol;
        }
        for (result, merge) in (first_merged..).zip(merges) {
            let (left, right) = (symbol_of[merge.left as usize], symbol_of[merge.right as usize]);
            if left != NO_SYMBOL && right != NO_SYMBOL {
                symbols.pairs.push(Pair { left, right, result });
            }
        }
        symbols
    }

    /// Each byte that has a token, and its id.
    pub fn bytes(&self) -> impl Iterator<Item = (u8, u32)> {
        (0..=u8::MAX).zip(self.token_of.iter().copied()).filter(|&(_, id)| id != NO_TOKEN)
    }

    fn add_characters(&mut self, vocab: &Vocab) {
        let mut made = HashMap::default();
        for (id, token) in vocab.iter().filter(|(_, token)| token.len() <= char::MAX.len_utf8()) {
            let is_character = |token: &&[u8]| str::from_utf8(token).is_ok_and(|token| token.parse::<char>().is_ok());
            let Some(text) = Some(token).filter(is_character).and_then(with_spaces) else { continue };
            let mut left = u32::from(text[0]);
            for right in text[1..].iter().map(|&byte| u32::from(byte)) {
                left = *made.entry((left, right)).or_insert_with(|| {
                    let result = self.token_of.len() as u32;
                    self.pairs.push(Pair { left, right, result });
                    self.token_of.push(NO_TOKEN);
                    result
                });
            }
            self.token_of[left as usize] = id;
        }
    }

    pub fn upload(&self, resources: &DeviceResources) -> Result<Merges> {
        let (of_bytes, others): (Vec<Pair>, Vec<Pair>) =
            self.pairs.iter().partition(|pair| pair.left | pair.right < 256);
        let mut byte_pairs = vec![NO_SYMBOL; 1 << 16];
        for pair in of_bytes {
            byte_pairs[(pair.left | pair.right << 8) as usize] = pair.result;
        }
        Ok(Merges {
            pairs: PairTable::new(resources, &others)?,
            byte_pairs: resources.constant(&byte_pairs)?,
            token_of: resources.constant(&self.token_of)?,
        })
    }
}
