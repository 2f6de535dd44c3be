//! The start of one row, made fit to show.

use std::fmt::{self, Write};

use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};

use super::role;

const SHOWN_CHARS: usize = 160;
const SHOWN_TOKENS: usize = 40;

/// By id, the bytes that each token stands for.
pub type Spellings = Vec<Vec<u8>>;

#[derive(Clone)]
pub struct Excerpt {
    pub file: String,
    pub row: u64,
    pub cells: Vec<(String, Cell)>,
}

#[derive(Clone)]
pub enum Cell {
    Text(String),
    /// The first tokens, and how many follow them.
    Tokens {
        pieces: Vec<Piece>,
        more: usize,
    },
}

/// One token, or the few that together spell whole characters.
#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub text: String,
    pub ids: Vec<i64>,
}

impl Cell {
    pub fn value(array: &ArrayRef, row: usize) -> Self {
        let mut text = Bounded { text: String::new(), room: SHOWN_CHARS };
        let options = FormatOptions::new().with_null("null");
        match ArrayFormatter::try_new(array, &options) {
            Ok(formatter) if formatter.value(row).write(&mut text).is_ok() => Self::Text(text.text),
            Ok(_) => Self::Text(text.text + "…"),
            Err(_) => Self::Text(format!("({})", array.data_type())),
        }
    }

    /// Without `spellings`, ids are shown as numbers.
    pub fn tokens(array: &ArrayRef, row: usize, spellings: Option<&Spellings>) -> Self {
        let list = role::lists(&array.slice(row, 1)).filter(|list| list.is_valid(0)).map(|list| list.value(0));
        let Some((list, spellings)) = list.filter(|list| !list.is_empty()).zip(spellings) else {
            return Self::value(array, row);
        };
        let shown = list.len().min(SHOWN_TOKENS);
        Self::Tokens { pieces: decode(&role::integers(&list.slice(0, shown)), spellings), more: list.len() - shown }
    }
}

fn decode(ids: &[i64], spellings: &Spellings) -> Vec<Piece> {
    let mut groups: Vec<(Vec<u8>, Vec<i64>)> = Vec::new();
    for &id in ids {
        let known = usize::try_from(id).ok().and_then(|id| spellings.get(id)).filter(|bytes| !bytes.is_empty());
        let bytes = known.cloned().unwrap_or_else(|| format!("<{id}>").into_bytes());
        let ends_within_a_character =
            |bytes: &[u8]| str::from_utf8(bytes).is_err_and(|error| error.error_len().is_none());
        match groups.last_mut().filter(|(earlier, _)| ends_within_a_character(earlier)) {
            Some((earlier, ids)) => {
                earlier.extend(bytes);
                ids.push(id);
            }
            None => groups.push((bytes, vec![id])),
        }
    }
    groups.into_iter().map(|(bytes, ids)| Piece { text: String::from_utf8_lossy(&bytes).into(), ids }).collect()
}

/// Stops a formatter once it is full, so that a huge value is not spelled out first.
struct Bounded {
    text: String,
    room: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            self.room = self.room.checked_sub(1).ok_or(fmt::Error)?;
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
        let spellings = vec![b"a".to_vec(), vec![b' ', 0xe4, 0xb8], vec![0xad]];
        let pieces = decode(&[0, 1, 2, 2, -1, 9], &spellings);
        let shown: Vec<_> = pieces.iter().map(|piece| (piece.text.as_str(), piece.ids.len())).collect();
        assert_eq!(shown, [("a", 1), (" 中", 2), ("\u{fffd}", 1), ("<-1>", 1), ("<9>", 1)]);
    }
}
