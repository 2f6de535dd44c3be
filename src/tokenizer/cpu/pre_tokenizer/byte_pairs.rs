//! Cuts between two bytes wherever that cannot change the ids.
//!
//! These cuts only serve to make pieces that repeat, for the cache. They may miss some of the pre-tokenizer's own, such
//! as those at punctuation outside ASCII. The model's side makes those when it first encodes a piece.

use super::spans::{FoundPieces, MAX_PIECES, Span, Spans, TARGET_PIECES};
use crate::tokenizer::cpu::simd::BLOCK;
use crate::tokenizer::spec::{Merge, MetaspaceSplit, Model, SubwordSpec};
use crate::tokenizer::vocab::{METASPACE, Vocab};

/// What happens between two bytes. The low bit says that a piece ends, and the next that one starts.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Boundary {
    Nothing = 0b00,
    /// What came before is whitespace, which gives no ids.
    Skip = 0b10,
    Cut = 0b11,
}

pub struct BytePairCuts(Box<[[Boundary; 256]; 256]>);

impl BytePairCuts {
    pub fn bert() -> Self {
        Self::around_whitespace(|before, after| before.is_ascii_punctuation() || after.is_ascii_punctuation())
    }

    pub fn metaspace(split: MetaspaceSplit, spec: &SubwordSpec) -> Self {
        let cut_if = |wanted: bool| if wanted { Boundary::Cut } else { Boundary::Nothing };
        match (split, &spec.model) {
            (MetaspaceSplit::Whitespace, _) => Self::around_whitespace(|_, _| false),
            (_, Model::Bpe(bpe)) => {
                let joined = joined_bytes(&spec.vocab, &bpe.merges);
                let starts_character = |byte: u8| !(0x80..0xC0).contains(&byte);
                Self::from_fn(|a, b| cut_if(starts_character(b) && !joined[usize::from(a)][usize::from(b)]))
            }
            // Any other cut would round a Unigram's sums differently.
            _ => Self::from_fn(|_, after| cut_if(split == MetaspaceSplit::BeforeEachSpace && after == b' ')),
        }
    }

    fn around_whitespace(also_cut: impl Fn(u8, u8) -> bool) -> Self {
        Self::from_fn(|before, after| match (before, after) {
            _ if before.is_ascii_whitespace() => Boundary::Skip,
            _ if after.is_ascii_whitespace() || also_cut(before, after) => Boundary::Cut,
            _ => Boundary::Nothing,
        })
    }

    fn from_fn(between: impl Fn(u8, u8) -> Boundary) -> Self {
        Self(Box::new(std::array::from_fn(|before| std::array::from_fn(|after| between(before as u8, after as u8)))))
    }

    pub fn next_pieces(&self, text: &[u8], mut start: usize, spans: &mut Spans) -> FoundPieces {
        let mut pieces = 0;
        let mut end = start + 1;
        let mut before = text[start];
        for block in text[end..].chunks(BLOCK) {
            // This has no branches, because one would be mispredicted once for every piece.
            for &after in block {
                let between = self.0[usize::from(before)][usize::from(after)] as usize;
                spans[pieces % MAX_PIECES] = Span { start, end };
                pieces += between & 1;
                start = std::hint::select_unpredictable(between == 0, start, end);
                before = after;
                end += 1;
            }
            if pieces >= TARGET_PIECES {
                return FoundPieces { count: pieces, next: start };
            }
        }
        spans[pieces] = Span { start, end };
        FoundPieces { count: pieces + 1, next: end }
    }
}

/// For each two bytes, whether some merge puts them side by side. The text may have a space for any `▁`.
fn joined_bytes(vocab: &Vocab, merges: &[Merge]) -> Vec<[bool; 256]> {
    let edges_of = |id: u32| {
        let token = vocab.token(id);
        let spellings =
            |byte: Option<&u8>, is_space| byte.map_or([0; 2], |&byte| [byte, if is_space { b' ' } else { byte }]);
        let space = METASPACE.as_bytes();
        (spellings(token.first(), token.starts_with(space)), spellings(token.last(), token.ends_with(space)))
    };
    let (firsts, lasts): (Vec<_>, Vec<_>) = (0..vocab.len() as u32).map(edges_of).unzip();
    let mut joined = vec![[false; 256]; 256];
    for merge in merges {
        for before in lasts[merge.left as usize] {
            for after in firsts[merge.right as usize] {
                joined[usize::from(before)][usize::from(after)] = true;
            }
        }
    }
    joined
}
