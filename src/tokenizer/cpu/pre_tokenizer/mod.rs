//! The pre-tokenizers on the CPU. They cut a segment of text into pieces, a few hundred at a time.
//!
//! A byte-level pattern that has a name is implemented as [`PatternRules`]. `window` applies them to 63 bytes at once
//! with bit masks, and `scalar` to the pieces that a window cannot decide. Any other pattern runs as a
//! [`MachineTable`]. The other pre-tokenizers cut by a table of adjacent bytes, [`BytePairCuts`].

mod byte_pairs;
mod rules;
mod scalar;
mod spans;
mod table;
mod window;

use self::byte_pairs::BytePairCuts;
use self::rules::PatternRules;
use self::spans::{FoundPieces, TARGET_PIECES};
pub use self::spans::{MAX_PIECES, Span, Spans};
use self::table::MachineTable;
use super::simd::{self, Simd, SimdTask};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::tokenizer::spec::{PreTokenizer, SubwordSpec};

pub enum PieceFinder {
    Pattern(PatternRules),
    Machine(Box<MachineTable>),
    Table(BytePairCuts),
}

impl PieceFinder {
    pub fn new(spec: &SubwordSpec) -> Self {
        match spec.pre_tokenizer {
            PreTokenizer::ByteLevel { pattern, .. } => match PatternRules::of(pattern) {
                Some(rules) => Self::Pattern(rules),
                None => {
                    Self::Machine(MachineTable::new(&pattern.compiled().machine, &pattern.compiled().classes).into())
                }
            },
            PreTokenizer::Metaspace { split, .. } => Self::Table(BytePairCuts::metaspace(split, spec)),
            PreTokenizer::Bert => Self::Table(BytePairCuts::bert()),
        }
    }

    /// Call this once for each text, before [`PieceFinder::next_pieces`] is called with the same `cuts`.
    pub fn prepare(&self, text: &str, cuts: &mut Vec<u64>, cancel: &Cancel) -> Result<()> {
        match self {
            Self::Machine(table) => table.cut(text, cuts, cancel),
            Self::Pattern(_) | Self::Table(_) => Ok(()),
        }
    }

    /// Finds pieces from `start`, which must be the start of one, until `spans` is nearly full or the text ends.
    pub fn next_pieces(&self, text: &str, cuts: &[u64], start: usize, spans: &mut Spans) -> FoundPieces {
        match self {
            Self::Pattern(rules) => simd::dispatch(FindByRules { rules, text, start, spans }),
            Self::Machine(_) => table::next_pieces(cuts, start, spans),
            Self::Table(table) => table.next_pieces(text.as_bytes(), start, spans),
        }
    }
}

struct FindByRules<'a> {
    rules: &'a PatternRules,
    text: &'a str,
    start: usize,
    spans: &'a mut Spans,
}

impl SimdTask for FindByRules<'_> {
    type Output = FoundPieces;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> FoundPieces {
        let Self { rules, text, mut start, spans } = self;
        let mut pieces = 0;
        // No pattern looks behind, so each window can start where the last piece of the previous window ended.
        while start < text.len() && pieces < TARGET_PIECES {
            let origin = start;
            let mut ends = window::piece_ends(simd, rules, &text[origin..]);
            if ends == 0 {
                start += scalar::piece_len(rules, &text[origin..]);
                spans[pieces] = Span { start: origin, end: start };
                pieces += 1;
            }
            while ends != 0 {
                let end = origin + ends.trailing_zeros() as usize;
                spans[pieces % MAX_PIECES] = Span { start, end };
                pieces += 1;
                start = end;
                ends &= ends - 1;
            }
        }
        FoundPieces { count: pieces, next: start }
    }
}

#[cfg(test)]
mod tests;
