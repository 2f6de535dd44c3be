//! Where the pre-tokenizers that have no pattern cut: SentencePiece's and BERT's.

use super::automaton::column;
use super::grammar::{Class, Grammar};
use crate::tokenizer::spec::{MetaspaceSplit, PreTokenizer, SubwordSpec};
use crate::tokenizer::unicode::is_bert_punctuation;

const CODE_POINTS: usize = char::MAX as usize + 1;

/// Also returns the automaton's column for each code point.
pub fn grammar_and_classes(spec: &SubwordSpec) -> (Grammar, Vec<u8>) {
    match spec.pre_tokenizer {
        PreTokenizer::Metaspace { split, .. } => {
            (Grammar::Words { joins_spaces: split == MetaspaceSplit::BeforeFirstSpace }, sentencepiece_classes(spec))
        }
        _ => (Grammar::Words { joins_spaces: false }, bert_classes()),
    }
}

/// A character that never merges is a piece by itself. That keeps pieces short in scripts with no spaces.
fn sentencepiece_classes(spec: &SubwordSpec) -> Vec<u8> {
    let mut classes = vec![column(Class::Other); CODE_POINTS];
    let merges = column(Class::Caseless);
    for (_, token) in spec.vocab.iter() {
        let token = String::from_utf8_lossy(token);
        if token.chars().nth(1).is_some() {
            token.chars().for_each(|c| classes[c as usize] = merges);
        }
    }
    classes[usize::from(b' ')] = column(Class::Space);
    classes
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
