//! Where BERT's pre-tokenizer cuts, which has no pattern: around each punctuation mark and each whitespace character.

use super::automaton::FIRST_CLASS;
use crate::tokenizer::split::{CUT_HERE, Machine, State, Step};
use crate::tokenizer::unicode::is_bert_punctuation;

/// The two classes of character. A state is the class of the last one, and a text starts in the first.
const ALONE: usize = 0;
const IN_WORD: usize = 1;

pub fn machine() -> Machine {
    let step =
        |last, class| Step { next: class, actions: if (last, class) == (IN_WORD, IN_WORD) { 0 } else { CUT_HERE } };
    let state = |last| State { steps: vec![step(last, ALONE), step(last, IN_WORD)], cuts_at_end: 0, undecided: 0 };
    Machine { states: vec![state(ALONE), state(IN_WORD)] }
}

/// The automaton's column for each code point.
pub fn classes() -> Vec<u8> {
    let mut classes = vec![FIRST_CLASS + IN_WORD as u8; char::MAX as usize + 1];
    // The later Unicode planes have no whitespace or punctuation.
    for c in ('\0'..'\u{20000}').filter(|&c| c.is_whitespace() || is_bert_punctuation(c)) {
        classes[c as usize] = FIRST_CLASS + ALONE as u8;
    }
    classes
}
