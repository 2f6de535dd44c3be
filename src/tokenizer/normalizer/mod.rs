//! The normalizers, with the same Unicode tables that `tokenizers` uses.

mod bert;
mod charsmap;
mod grapheme;
mod nfc;
mod table;

use std::borrow::Cow;
use std::sync::OnceLock;

pub use self::bert::{BertOptions, normalize_bert_char};
pub use self::charsmap::Charsmap;
pub use self::grapheme::GraphemeRole;
use self::table::CharTable;
use super::spec::{AddedToken, MetaspaceSplit, PreTokenizer};
use super::vocab::METASPACE;
use crate::cancel::Cancel;
use crate::error::Result;

pub enum Normalizer {
    None,
    Nfc,
    Bert(BertOptions),
    /// The older SentencePiece form: every space becomes `▁`, and with `prepend` one more is put in front.
    Metaspace {
        prepend: bool,
    },
    /// SentencePiece's compiled replacement rules, which a `tokenizer.json` calls `Precompiled`.
    Charsmap(Charsmap),
}

impl Normalizer {
    /// Replacing spaces is needless if the pre-tokenizer does the same, and nothing looks at the text in between. Without
    /// it the CPU makes no copy of the text, and can tell a space from the other characters that start as `▁` does.
    pub fn unless_needless(self, pre_tokenizer: &PreTokenizer, added_tokens: &[AddedToken]) -> Normalizer {
        let is_repeated =
            matches!(pre_tokenizer, PreTokenizer::Metaspace { split, .. } if *split != MetaspaceSplit::Whitespace);
        match self {
            Self::Metaspace { prepend: false } if is_repeated && !added_tokens.iter().any(|token| token.normalized) => {
                Self::None
            }
            _ => self,
        }
    }
}

/// The lookup table of one [`Normalizer`], which is built on first use. Always pass it the same normalizer.
#[derive(Default)]
pub struct NormalizerTable(OnceLock<CharTable>);

impl NormalizerTable {
    /// Makes at most one copy of the text, and none if it is returned borrowed. Only cancelling makes it fail.
    pub fn normalize<'a>(&self, normalizer: &Normalizer, text: &'a str, cancel: &Cancel) -> Result<Cow<'a, str>> {
        Ok(match normalizer {
            Normalizer::None => text.into(),
            Normalizer::Nfc => nfc::normalize(text, cancel)?,
            Normalizer::Bert(options) => {
                bert::normalize(*options, self.0.get_or_init(|| bert::table(*options)), text, cancel)?.into()
            }
            Normalizer::Charsmap(charsmap) => {
                charsmap.normalize(self.0.get_or_init(|| charsmap.table()), text, cancel)?.into()
            }
            Normalizer::Metaspace { prepend } => replace_spaces(text, *prepend, cancel)?.into(),
        })
    }

    /// Builds the table now, by normalizing an empty text.
    pub fn build(&self, normalizer: &Normalizer) {
        drop(self.normalize(normalizer, "", &Cancel::default()));
    }
}

fn replace_spaces(text: &str, prepend: bool, cancel: &Cancel) -> Result<String> {
    let spaces = memchr::memchr_iter(b' ', text.as_bytes()).count();
    let mut out = String::with_capacity(text.len() - spaces + (spaces + 1) * METASPACE.len());
    for (index, word) in text.split(' ').enumerate() {
        cancel.check()?;
        if index > 0 || (prepend && !text.is_empty()) {
            out.push_str(METASPACE);
        }
        out.push_str(word);
    }
    Ok(out)
}
