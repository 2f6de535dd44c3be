//! The start of each value of one row, short enough to show.

use std::fmt::{self, Display, Write};

use arrow_array::Array;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use indicatif::HumanCount;
use serde::{Serialize, Serializer};

const SHOWN_CHARS: usize = 160;
const SHOWN_TOKENS: usize = 40;
/// Of two texts that differ, so much is shown before the first difference, and from there on.
const SHARED_CHARS: usize = 30;
const OWN_CHARS: usize = 70;
const BOUNDARY: &str = "│";

/// The bytes that each token stands for, indexed by its id.
pub type Vocabulary = Vec<Vec<u8>>;

#[derive(Clone, Serialize)]
pub struct Excerpt {
    pub file: String,
    /// The row's index in its file, from 0.
    pub row: u64,
    /// Each value after its column's name.
    #[serde(rename = "columns", serialize_with = "as_map")]
    pub cells: Vec<(String, Cell)>,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Text(String),
    /// Text that a model is trained on.
    Marked(String),
    /// The first tokens, and how many more follow them.
    Tokens {
        tokens: Vec<TokenGroup>,
        more: usize,
    },
    /// A text around the place where it first differs from another.
    Diverging {
        shared: String,
        own: String,
    },
}

/// One token, or the few tokens that together make whole characters.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TokenGroup {
    pub text: String,
    pub ids: Vec<i64>,
}

impl Cell {
    /// The start of a value of any Arrow type.
    pub fn value(array: &dyn Array, row: usize) -> Self {
        let options = FormatOptions::new().with_null("null");
        match ArrayFormatter::try_new(array, &options) {
            Ok(formatter) => Self::text(formatter.value(row)),
            Err(_) => Self::Text(format!("({})", array.data_type())),
        }
    }

    /// The start of `value`, with an ellipsis if there is more.
    pub fn text(value: impl Display) -> Self {
        Self::Text(start_of(value, SHOWN_CHARS))
    }

    /// `text` around its byte `at`, which must start a character or be its end.
    pub fn diverging(text: &str, at: usize) -> Self {
        let (shared, own) = text.split_at(at);
        let shared = match shared.char_indices().nth_back(SHARED_CHARS - 1) {
            Some((start, _)) if start > 0 => format!("…{}", &shared[start..]),
            _ => shared.to_owned(),
        };
        Self::Diverging { shared, own: start_of(own, OWN_CHARS) }
    }

    /// The first of `ids`, decoded.
    pub fn tokens(ids: &[i64], vocabulary: &Vocabulary) -> Self {
        let (shown, rest) = ids.split_at(ids.len().min(SHOWN_TOKENS));
        Self::Tokens { tokens: decode(shown, vocabulary), more: rest.len() }
    }
}

/// As a terminal shows it, with a bar after each token, or before the first difference.
impl Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Marked(text) => write!(f, "⟦{text}⟧"),
            Self::Diverging { shared, own } => write!(f, "{shared}{BOUNDARY}{own}"),
            Self::Tokens { tokens, more } => {
                for TokenGroup { text, ids } in tokens {
                    write!(f, "{text}{}", BOUNDARY.repeat(ids.len()))?;
                }
                if *more == 0 { Ok(()) } else { write!(f, " … {} more", HumanCount(*more as u64)) }
            }
        }
    }
}

fn start_of(value: impl Display, chars: usize) -> String {
    let mut start = BoundedText { text: String::new(), chars_left: chars };
    let is_whole = write!(start, "{value}").is_ok();
    if is_whole { start.text } else { start.text + "…" }
}

fn as_map<S: Serializer>(cells: &[(String, Cell)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(cells.iter().map(|(name, cell)| (name, cell)))
}

pub(super) fn text_of(ids: &[i64], vocabulary: &Vocabulary) -> String {
    decode(ids, vocabulary).into_iter().map(|group| group.text).collect()
}

/// An id that the vocabulary lacks is shown as `<id>`.
fn decode(ids: &[i64], vocabulary: &Vocabulary) -> Vec<TokenGroup> {
    let ends_within_a_character = |bytes: &[u8]| str::from_utf8(bytes).is_err_and(|error| error.error_len().is_none());
    let mut groups: Vec<(Vec<u8>, Vec<i64>)> = Vec::new();
    for &id in ids {
        let known = usize::try_from(id).ok().and_then(|id| vocabulary.get(id)).filter(|bytes| !bytes.is_empty());
        let bytes = known.cloned().unwrap_or_else(|| format!("<{id}>").into_bytes());
        match groups.last_mut().filter(|(earlier, _)| ends_within_a_character(earlier)) {
            Some((earlier, ids)) => {
                earlier.extend(bytes);
                ids.push(id);
            }
            None => groups.push((bytes, vec![id])),
        }
    }
    groups.into_iter().map(|(bytes, ids)| TokenGroup { text: String::from_utf8_lossy(&bytes).into(), ids }).collect()
}

/// Fails once it is full. That stops the formatter, so a huge value is never formatted whole.
struct BoundedText {
    text: String,
    chars_left: usize,
}

impl Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            self.chars_left = self.chars_left.checked_sub(1).ok_or(fmt::Error)?;
            self.text.push(c);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_that_share_a_character_are_shown_together() {
        let vocabulary = vec![b"a".to_vec(), vec![b' ', 0xe4, 0xb8], vec![0xad]];
        let groups = decode(&[0, 1, 2, 2, -1, 9], &vocabulary);
        let shown: Vec<_> = groups.iter().map(|group| (group.text.as_str(), group.ids.len())).collect();
        assert_eq!(shown, [("a", 1), (" 中", 2), ("\u{fffd}", 1), ("<-1>", 1), ("<9>", 1)]);
    }

    #[test]
    fn a_long_value_is_cut_with_an_ellipsis() {
        let texts = arrow_array::StringArray::from(vec!["é".repeat(SHOWN_CHARS), "é".repeat(SHOWN_CHARS + 1)]);
        assert_eq!(Cell::value(&texts, 0).to_string(), texts.value(0));
        assert_eq!(Cell::value(&texts, 1).to_string(), format!("{}…", texts.value(0)));
    }
}
