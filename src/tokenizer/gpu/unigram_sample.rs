//! A small Unigram tokenizer with a charsmap, for the self-test.

use crate::tokenizer::normalizer::{Charsmap, Normalizer};
use crate::tokenizer::spec::{
    AddedToken, MetaspaceSplit, Model, PreTokenizer, PrependScheme, Spec, SubwordSpec, Unigram,
};
use crate::tokenizer::vocab::METASPACE;

/// These rules shorten, lengthen and delete characters, and two of them are for whole graphemes.
const RULES: [(&str, &str); 8] = [
    ("\r", " "),
    ("\u{1c}", ""),
    ("X", "b"),
    ("\u{a0}", " "),
    ("ſ", "a\tb a"),
    ("©", "e"),
    ("e\u{301}", "é"),
    ("a\u{323}\u{323}", "日本"),
];

/// Many sums of these scores are equal, or differ only by rounding. `x` and `y` are unknown alone, and ` the` is a token
/// that scores better as two.
const TOKENS: [(&str, f64); 22] = [
    ("<unk>", 0.0),
    (" ", -0.1),
    ("a", -0.1),
    ("b", -0.2),
    ("ab", -0.3),
    ("ba", -0.3),
    ("aa", -0.2),
    (" a", -0.2),
    ("abab", -0.6),
    ("e", -1.0),
    ("é", -1.0),
    ("the", -1.0),
    (" the", -2.0),
    ("there", -1.5),
    ("ing", -1.0),
    (" привет", -3.0),
    ("本", -1.0),
    ("日本", -2.0),
    ("本語", -1.0),
    ("xy", -9.0),
    ("-", -1.0),
    ("----------------------------------------------------------------", -1.0),
];

pub fn unigram(collapse_spaces: bool, split: MetaspaceSplit, added_tokens: Vec<AddedToken>) -> Spec {
    let charsmap = Charsmap::new(&compile_rules(), collapse_spaces).expect("the rules are well formed");
    let spec = SubwordSpec {
        added_tokens,
        normalizer: Normalizer::Charsmap(charsmap),
        pre_tokenizer: PreTokenizer::Metaspace { prepend: PrependScheme::Always, split },
        vocab: TOKENS.iter().map(|(token, _)| token.replace(' ', METASPACE)).collect(),
        model: Model::Unigram(Unigram { scores: TOKENS.map(|(_, score)| score).into(), unk: 0 }),
    };
    Spec::Subword(spec.into())
}

/// Writes [`RULES`] as SentencePiece does. Every node of the Darts array gets a block of 256 units for its children.
fn compile_rules() -> Vec<u8> {
    const BLOCK: usize = 256;
    let (mut units, mut replacements) = (vec![0; 2 * BLOCK], String::new());
    units[0] = BLOCK << 10;
    for (key, replacement) in RULES {
        let (mut node, mut children) = (0, BLOCK);
        for byte in key.bytes().map(usize::from) {
            node = children ^ byte;
            if units[node] == 0 {
                units[node] = (node ^ units.len()) << 10 | byte;
                units.extend([0; BLOCK]);
            }
            children = node ^ (units[node] >> 10);
        }
        units[node] |= 1 << 8;
        units[children] = 1 << 31 | replacements.len();
        replacements.extend([replacement, "\0"]);
    }
    units.insert(0, size_of::<u32>() * units.len());
    units.iter().flat_map(|&unit| (unit as u32).to_le_bytes()).chain(replacements.into_bytes()).collect()
}
