//! Where BERT's pre-tokenizer cuts, which has no pattern.

use super::automaton::column;
use super::grammar::{Class, Grammar};
use crate::tokenizer::spec::SubwordSpec;
use crate::tokenizer::unicode::is_bert_punctuation;

const CODE_POINTS: usize = char::MAX as usize + 1;

/// Also returns the automaton's column for each code point.
pub fn grammar_and_classes(_: &SubwordSpec) -> (Grammar, Vec<u8>) {
    (Grammar::Words { joins_spaces: false }, bert_classes())
}

fn bert_classes() -> Vec<u8> {
    let mut classes = vec![column(Class::Caseless); CODE_POINTS];
    let alone = column(Class::Other);
    // The later Unicode planes have no whitespace or punctuation.
    for c in ('\0'..'\u{20000}').filter(|&c| c.is_whitespace() || is_bert_punctuation(c)) {
        classes[c as usize] = alone;
    }
    classes
}
