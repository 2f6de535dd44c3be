//! Cuts text into words and hashes them, on the CPU.

use super::characters::{self, CODE_POINT, JOINS, SEPARATOR};
use super::hash::{WORD_BASE, mix};

/// Text is taken in blocks of at most this size, so that a block's words fit in an array on the stack.
const BLOCK_BYTES: usize = 256;

/// Hashes the words of a text that may come in parts. A word can go on from one part to the next.
#[derive(Default)]
pub struct WordHasher {
    /// The table's entry for the last character.
    previous: u32,
    /// The polynomial of the word that the last character is in.
    sum: u64,
}

impl WordHasher {
    /// Appends the hash of each word of a whole text.
    pub fn hash_all(text: &str, hashes: &mut Vec<u64>) {
        let mut hasher = Self::default();
        hasher.push(text, hashes);
        hasher.finish(hashes);
    }

    /// Appends the hash of each word that is known to have ended.
    pub fn push(&mut self, mut part: &str, hashes: &mut Vec<u64>) {
        let table = characters::table();
        let Self { mut previous, mut sum } = *self;
        let mut ended = [0; BLOCK_BYTES];
        while !part.is_empty() {
            let block;
            (block, part) = part.split_at(part.floor_char_boundary(BLOCK_BYTES));
            let mut count = 0;
            // No branch depends on where words end, because the processor would mispredict it once a word.
            for c in block.chars() {
                let entry = table[c as usize];
                let continues = previous & entry & JOINS != 0;
                ended[count] = sum;
                count += usize::from((previous != SEPARATOR) & !continues);
                let factor = std::hint::select_unpredictable(continues, WORD_BASE, 0);
                sum = sum.wrapping_mul(factor).wrapping_add((entry & CODE_POINT).into());
                previous = entry;
            }
            hashes.extend(ended[..count].iter().copied().map(mix));
        }
        *self = Self { previous, sum };
    }

    /// Appends the hash of the word that the text ends with, if it ends with one.
    pub fn finish(self, hashes: &mut Vec<u64>) {
        hashes.extend((self.previous != SEPARATOR).then(|| mix(self.sum)));
    }
}

#[cfg(test)]
mod tests {
    use super::super::ngram_hash;
    use super::*;

    fn hashes(text: &str) -> Vec<u64> {
        let mut hashes = Vec::new();
        WordHasher::hash_all(text, &mut hashes);
        hashes
    }

    /// The values were computed in Python, from the definition.
    #[test]
    fn hashes_are_those_of_earlier_releases() {
        let words = hashes("Größe, 42 漢字!");
        assert_eq!(words, [0x346bf382998c157f, 0x4d1a3817c3ba94f3, 0xe2cb4587b40e241c, 0x352a2d26abaac613]);
        assert_eq!(ngram_hash(&words), 0x108486eadb4bb956);
    }

    #[test]
    fn text_has_the_words_that_the_rule_gives() {
        let cases = [
            ("It's a_b-C 3.5%", "it s a b c 3 5"),
            ("ΟΔΟΣ İSTANBUL Cafe\u{301} x²", "οδος istanbul cafe\u{301} x²"),
            ("GPUサーバー2台、한국어 ไทย", "gpu サ ー バ ー 2 台 한국어 ไ ท ย"),
            ("I ❤\u{fe0f} 1\u{fe0f}\u{20e3} ☺\u{fe0e}", "i 1"),
            ("a\u{0}b😀c\u{a0}𠮷\u{10ffff}d", "a b c 𠮷 d"),
        ];
        for (text, words) in cases {
            let hash = |word: &str| {
                mix(word.chars().fold(0, |sum: u64, c| {
                    sum.wrapping_mul(WORD_BASE).wrapping_add(if c == 'ς' { 'σ' } else { c }.into())
                }))
            };
            assert_eq!(hashes(text), Vec::from_iter(words.split(' ').map(hash)), "{text}");
        }
    }
}
