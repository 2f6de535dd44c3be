//! A model's vocabulary, and the limits on its ids.

/// Marks an entry of a table that has no token.
pub const NO_TOKEN: u32 = u32::MAX;

/// Every id is below this, so that it fits the 24 bits that the engines' tables and the Parquet writer have for it.
pub const MAX_VOCAB_SIZE: u32 = crate::limits::VOCABULARY as u32;

/// The character that SentencePiece writes in place of a space: `▁`.
pub const METASPACE: &str = "\u{2581}";
pub const METASPACE_CHAR: char = '\u{2581}';

/// Refuses a vocabulary whose ids are not all below [`MAX_VOCAB_SIZE`].
pub fn check_vocab_size(vocab_size: usize) -> Result<(), String> {
    if vocab_size > MAX_VOCAB_SIZE as usize {
        return Err(format!("it has the id {}, and ids must be below {MAX_VOCAB_SIZE}", vocab_size - 1));
    }
    Ok(())
}

/// The bytes of the model's tokens, by id. A byte-level token is stored as the raw bytes that it matches, and any other
/// as the file writes it. An id that the model cannot produce from text has an empty token.
pub struct Vocab {
    bytes: Vec<u8>,
    offsets: Vec<usize>,
}

impl Default for Vocab {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0] }
    }
}

impl Vocab {
    /// Adds the token with the next id.
    pub fn push(&mut self, token: &[u8]) {
        self.bytes.extend_from_slice(token);
        self.offsets.push(self.bytes.len());
    }

    /// Frees the spare capacity that [`Vocab::push`] leaves.
    pub fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
        self.offsets.shrink_to_fit();
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn token(&self, id: u32) -> &[u8] {
        &self.bytes[self.offsets[id as usize]..self.offsets[id as usize + 1]]
    }

    /// Every token that is not empty, in order of id.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &[u8])> {
        (0..self.len() as u32).map(|id| (id, self.token(id))).filter(|(_, token)| !token.is_empty())
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Vocab {
    fn from_iter<I: IntoIterator<Item = T>>(tokens: I) -> Self {
        let mut vocab = Self::default();
        tokens.into_iter().for_each(|token| vocab.push(token.as_ref()));
        vocab
    }
}
