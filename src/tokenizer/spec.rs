//! A loaded tokenizer as plain data, from which the CPU and GPU engines each build their own tables.
//!
//! A [`SubwordSpec`] takes a row through the same steps as Hugging Face `tokenizers`:
//! 1. find the [`AddedToken`]s that are not `normalized`, which leaves *segments* of text between them;
//! 2. apply the [`Normalizer`] to each segment;
//! 3. find the added tokens that are `normalized`, which divides the segments further;
//! 4. cut each segment into *pieces* with the [`PreTokenizer`], which sees nothing outside the segment;
//! 5. turn each piece into ids with the [`Model`].

use std::sync::Arc;

use super::normalizer::Normalizer;
use super::patterns::Pattern;
use super::trie::Trie;
use super::vocab::Vocab;

/// A [`Bpe`] has fewer ids and merges together than this, so that a pair and its rank fit in 64 bits.
pub const MAX_BPE_SYMBOLS: usize = 2_000_000;

/// A tokenizer that our own engines run.
pub enum Spec {
    Subword(Box<SubwordSpec>),
    /// Greedy longest match over bytes. A byte that starts no token gives one `unk`.
    Trie {
        trie: Arc<Trie>,
        unk: u32,
    },
}

pub struct SubwordSpec {
    pub added_tokens: Vec<AddedToken>,
    pub normalizer: Normalizer,
    pub pre_tokenizer: PreTokenizer,
    pub vocab: Vocab,
    pub model: Model,
}

/// A token that is found in the text before the model sees it. The leftmost match wins, and then the longest.
#[derive(Clone, Debug)]
pub struct AddedToken {
    /// The text to look for. It is already normalized, if `normalized` is set.
    pub text: String,
    pub id: u32,
    /// False for a special token under `special_text = "plain"`, which stays ordinary text. The search still finds it
    /// and resumes after it, so it hides the added tokens that overlap it.
    pub enabled: bool,
    pub normalized: bool,
    /// It does not match next to a word character.
    pub single_word: bool,
    /// It consumes the whitespace before it.
    pub lstrip: bool,
    /// It consumes the whitespace after it.
    pub rstrip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreTokenizer {
    /// The pattern cuts the text, and removes none of it. With `add_prefix_space`, a segment first gets a leading space
    /// if it has none.
    ByteLevel { pattern: Pattern, add_prefix_space: bool },
    /// Every space becomes `▁`, and `prepend` says which segments get a leading `▁` if they have none.
    Metaspace { prepend: PrependScheme, split: MetaspaceSplit },
    /// Whitespace is removed, and each punctuation character is a piece of its own.
    Bert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrependScheme {
    Never,
    /// Only the segment that starts at the row's first byte.
    First,
    Always,
}

/// Where SentencePiece text is cut into pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetaspaceSplit {
    /// Nowhere: the model sees the whole segment.
    Never,
    /// Before every `▁`.
    BeforeEachSpace,
    /// The text is first split at whitespace, which is removed. Each word then gets a leading `▁`, and is cut as by
    /// `BeforeEachSpace`.
    Whitespace,
}

pub enum Model {
    Bpe(Box<Bpe>),
    WordPiece(WordPiece),
    Unigram(Unigram),
}

/// Byte-pair encoding merges the adjacent pair of lowest rank, the leftmost if there are several, until none is left.
pub struct Bpe {
    pub alphabet: Alphabet,
    /// The id of each byte. A byte that has no token is removed before merging, so its neighbours may merge.
    pub byte_ids: [u32; 256],
    /// A merge's index is its rank. If a pair is listed twice, the later rank counts.
    pub merges: Vec<Merge>,
    /// A piece that is in the vocabulary gives that one token, whatever merging would give.
    pub ignore_merges: bool,
}

/// What a piece is made of before any merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alphabet {
    Bytes,
    /// Characters. One that has no token falls back to its bytes' tokens (`<0x41>`), which all exist and never merge.
    Chars,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Merge {
    pub left: u32,
    pub right: u32,
    pub merged: u32,
}

/// Greedy longest match. A piece that cannot be matched to its end, or has over `max_chars` characters, is one `unk`.
pub struct WordPiece {
    /// The prefix of the tokens that continue a word, usually `##`.
    pub prefix: String,
    pub max_chars: usize,
    pub unk: u32,
}

/// Chooses the sequence of tokens with the best total score. Consecutive unknown characters give one `unk`.
pub struct Unigram {
    /// By id.
    pub scores: Vec<f64>,
    pub unk: u32,
}
