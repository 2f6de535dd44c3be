//! Compiles the regular expressions of a pre-tokenizer into one [`Machine`], which both engines run.
//! docs/split-patterns.md explains the method.
//!
//! `syntax` and `char_sets` parse each expression as Oniguruma would, and `alphabet` groups the characters that none of
//! them tells apart. `nfa` runs one expression. `guesses` makes of that an automaton which guesses the cuts, and
//! composes those of a sequence. `determinize` follows all guesses at once, which gives the machine.

mod alphabet;
mod char_sets;
mod determinize;
mod guesses;
mod machine;
mod nfa;
mod numbering;
mod syntax;

use self::alphabet::Alphabet;
pub use self::alphabet::CharClasses;
use self::guesses::Guesses;
pub use self::machine::{Actions, CUT_HERE, MARKS, MAX_STATES, Machine, State, Step, cut_mark, set_mark};
use self::nfa::Nfa;
pub use self::numbering::Numbering;
pub use self::syntax::check_pasted;

/// One step of a pre-tokenizer. It cuts each piece of the step before it, and sees nothing outside that piece.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    pub regex: String,
    pub behavior: Behavior,
}

/// Which boundaries are cut, among the matches and the *gaps* of text between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behavior {
    Isolated,
    MergedWithPrevious,
    MergedWithNext,
    /// Adjacent matches are one piece.
    Contiguous,
    /// Gaps are removed. This compiles only if there can be none.
    MatchesOnly,
}

impl Split {
    pub fn isolated(regex: impl Into<String>) -> Split {
        Split { regex: regex.into(), behavior: Behavior::Isolated }
    }

    /// The `Digits` step of `tokenizers`.
    pub fn digits(individual: bool) -> Split {
        let numerals: String = super::unicode::numerals().collect();
        Split::isolated(format!("[{numerals}]{}", if individual { "" } else { "+" }))
    }
}

/// The machine that cuts as `splits` do, one after another, and the class of each character. The error names what
/// stands in the way, and completes "our engines do not cover …".
pub fn compile(splits: &[Split]) -> Result<(Machine, CharClasses), String> {
    let mut sets = char_sets::CharSets::default();
    let expressions: Vec<_> =
        splits.iter().map(|split| syntax::parse(&split.regex, &mut sets)).collect::<Result<_, _>>()?;
    let alphabet = Alphabet::new(sets.all())?;
    let mut composed = Guesses::uncut(alphabet.len());
    for (split, expression) in splits.iter().zip(&expressions) {
        let nfa = Nfa::new(expression, &alphabet)?;
        composed = composed.then(&Guesses::of_split(&nfa, split.behavior, alphabet.len())?)?;
    }
    Ok((determinize::determinize(&composed)?, alphabet.into_classes()))
}

#[cfg(test)]
pub mod tests;
