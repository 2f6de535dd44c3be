//! The words and labels that a model was trained on, in a hash table that the kernels read too.

use bytemuck::{Pod, Zeroable};

use super::ngrams::hash;

/// The word that fastText adds to the end of each line. It stops reading at this word, wherever it stands.
pub const END_OF_SENTENCE: &[u8] = b"</s>";

/// How labels begin, unless the model was trained with another prefix. The file does not say which.
pub const LABEL_PREFIX: &str = "__label__";

/// The id in an empty cell: `NONE` in hip/fasttext_words.h.
pub const NO_ID: u32 = u32::MAX;

/// 2³² divided by the golden ratio. Multiplying by it spreads a hash over the high bits.
const SPREAD: u32 = 0x9e37_79b9;

/// `Cell` in hip/fasttext_words.h.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Cell {
    hash: u32,
    id: u32,
}

/// A word or a label: `DictionaryEntry` in hip/fasttext_words.h.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Entry {
    /// Its place in [`Spellings::bytes`].
    start: u32,
    len: u32,
    /// How many features the word's vector is the sum of: itself, and its character n-grams.
    pub features: u32,
}

/// The words and then the labels, by id.
#[derive(Default)]
pub struct Spellings {
    pub entries: Vec<Entry>,
    pub bytes: Vec<u8>,
}

impl Spellings {
    pub fn push(&mut self, spelling: &[u8]) -> Result<(), String> {
        if self.bytes.len() + spelling.len() > i32::MAX as usize {
            return Err("its dictionary has over 2 GiB of words; train it with a larger `minCount`".to_owned());
        }
        self.entries.push(Entry { start: self.bytes.len() as u32, len: spelling.len() as u32, features: 1 });
        self.bytes.extend_from_slice(spelling);
        Ok(())
    }

    #[inline]
    pub fn get(&self, id: usize) -> &[u8] {
        let Entry { start, len, .. } = self.entries[id];
        &self.bytes[start as usize..][..len as usize]
    }
}

/// What a word of a text is to the model.
pub enum WordKind {
    /// Its id is also the row of its vector.
    Known {
        id: u32,
        features: u32,
    },
    Unknown,
    /// fastText skips these, so that it can be tested on labelled text.
    Label,
}

pub struct Dictionary {
    pub spellings: Spellings,
    /// The number of words. The ids from here on are labels.
    pub words: usize,
    /// A table with linear probing. Its size is a power of two, and it is at most half full.
    pub cells: Vec<Cell>,
}

impl Dictionary {
    pub fn new(spellings: Spellings, words: usize) -> Self {
        let cells = vec![Cell { hash: 0, id: NO_ID }; (2 * spellings.entries.len()).next_power_of_two()];
        let mut dictionary = Self { spellings, words, cells };
        for id in 0..dictionary.spellings.entries.len() {
            let spelling = dictionary.spellings.get(id);
            let hash = hash(spelling);
            let index = dictionary.probe(spelling, hash);
            dictionary.cells[index] = Cell { hash, id: id as u32 };
        }
        dictionary
    }

    /// The id of a word or label, or [`NO_ID`].
    #[inline]
    pub fn id(&self, word: &[u8], hash: u32) -> u32 {
        self.cells[self.probe(word, hash)].id
    }

    #[inline]
    pub fn kind(&self, word: &[u8], hash: u32) -> WordKind {
        match self.id(word, hash) {
            NO_ID if !word.starts_with(LABEL_PREFIX.as_bytes()) => WordKind::Unknown,
            id if id as usize >= self.words => WordKind::Label,
            id => WordKind::Known { id, features: self.spellings.entries[id as usize].features },
        }
    }

    /// The bytes of the longest word or label.
    pub fn longest(&self) -> u32 {
        self.spellings.entries.iter().map(|entry| entry.len).max().unwrap_or(0)
    }

    /// The index of the cell that has `word`, or of the empty one where it would go.
    #[inline]
    fn probe(&self, word: &[u8], hash: u32) -> usize {
        let mut index = ((u64::from(hash.wrapping_mul(SPREAD)) * self.cells.len() as u64) >> u32::BITS) as usize;
        loop {
            let cell = self.cells[index];
            if cell.id == NO_ID || (cell.hash == hash && self.spellings.get(cell.id as usize) == word) {
                return index;
            }
            index = (index + 1) & (self.cells.len() - 1);
        }
    }
}
