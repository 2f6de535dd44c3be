//! How the kernels see SentencePiece's spaces: each `▁` is written as a space, so that the text does not grow.

use std::borrow::Cow;

use crate::tokenizer::normalizer::Normalizer;
use crate::tokenizer::spec::{MetaspaceSplit, PreTokenizer, SubwordSpec};
use crate::tokenizer::vocab::{METASPACE, METASPACE_CHAR};

/// Which spaces give no token when they have no word to lead. They stay in the text, and the cutting kernel skips them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DroppedSpaces {
    None,
    /// Those before another space, since the normalizer collapses them.
    Repeated,
    /// All, since the pre-tokenizer splits at whitespace.
    All,
}

impl DroppedSpaces {
    pub fn of(spec: &SubwordSpec) -> DroppedSpaces {
        match (&spec.normalizer, &spec.pre_tokenizer) {
            (_, PreTokenizer::Metaspace { split: MetaspaceSplit::Whitespace, .. }) => DroppedSpaces::All,
            (Normalizer::Charsmap(charsmap), _) if charsmap.collapse_spaces => DroppedSpaces::Repeated,
            _ => DroppedSpaces::None,
        }
    }
}

pub fn whitespace() -> impl Iterator<Item = char> {
    ('\0'..='\u{3000}').filter(|c| c.is_whitespace())
}

/// The text of a SentencePiece token as the kernels see it. `None` if they can never see it.
pub fn with_spaces(token: &[u8]) -> Option<Cow<'_, [u8]>> {
    let text = str::from_utf8(token).ok().filter(|text| !text.contains(' '))?;
    Some(if text.contains(METASPACE_CHAR) { text.replace(METASPACE, " ").into_bytes().into() } else { token.into() })
}
