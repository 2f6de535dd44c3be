//! SentencePiece's compiled replacement rules, applied as `tokenizers` applies them: a short grapheme is replaced as a
//! whole if a rule matches its start, and any other is replaced character by character.

use std::collections::BTreeSet;

use tokenizers::normalizers::Precompiled;
use unicode_segmentation::UnicodeSegmentation;

use super::table::CharTable;
use crate::cancel::Cancel;
use crate::error::Result;

/// A longer grapheme is never replaced as a whole.
const MAX_GRAPHEME_BYTES: usize = 5;

/// The flags of a Darts unit.
const IS_LEAF: u32 = 1 << 31;
const HAS_LEAF: u32 = 1 << 8;
const IS_FAR: u32 = 1 << 9;

pub struct Charsmap {
    rules: Precompiled,
    /// The two sections of the same rules, for the GPU: a Darts double array, and the texts that its leaves point into.
    units: Vec<u32>,
    replacements: String,
    /// Whether consecutive spaces become one space afterwards.
    pub collapse_spaces: bool,
}

impl Charsmap {
    /// `None` if the rules are damaged.
    pub fn new(compiled: &[u8], collapse_spaces: bool) -> Option<Self> {
        let (size, rest) = compiled.split_first_chunk()?;
        let (array, replacements) = rest.split_at_checked(u32::from_le_bytes(*size) as usize & !3)?;
        let units = array.as_chunks().0.iter().map(|&unit| u32::from_le_bytes(unit)).collect();
        let replacements = str::from_utf8(replacements).ok()?.to_owned();
        let rules = Precompiled::from(compiled).ok()?;
        Some(Self { rules, units, replacements, collapse_spaces }).filter(Self::stays_in_bounds)
    }

    /// Whether every link in the rules stays in bounds, which [`Precompiled`] and the kernels assume without checking.
    fn stays_in_bounds(&self) -> bool {
        self.units.first().is_some_and(|root| root & IS_LEAF == 0)
            && self.nodes().all(|(_, children)| children | 0xFF < self.units.len())
            && self.leaf_values().all(|value| self.replacements.is_char_boundary(value))
    }

    /// Each unit that is no leaf, and the place of its children.
    fn nodes(&self) -> impl Iterator<Item = (u32, usize)> {
        let offset = |unit: u32| (unit as usize >> 10) << if unit & IS_FAR == 0 { 0 } else { 8 };
        let nodes = self.units.iter().enumerate().filter(|&(_, unit)| unit & IS_LEAF == 0);
        nodes.map(move |(place, &unit)| (unit, place ^ offset(unit)))
    }

    fn leaf_values(&self) -> impl Iterator<Item = usize> {
        let parents = self.nodes().filter(|(unit, _)| unit & HAS_LEAF != 0);
        parents.map(|(_, children)| (self.units[children] & !IS_LEAF) as usize)
    }

    pub fn units(&self) -> &[u32] {
        &self.units
    }

    /// Each value that a leaf has, and the replacement that it stands for.
    pub fn leaves(&self) -> impl Iterator<Item = (usize, &str)> {
        let text = |value: usize| self.replacements[value..].split('\0').next().unwrap_or_default();
        BTreeSet::from_iter(self.leaf_values()).into_iter().map(move |value| (value, text(value)))
    }

    /// What `c` becomes if it is not replaced with the rest of its grapheme. `None` if it stays.
    pub fn replacement(&self, c: char) -> Option<&str> {
        self.rules.transform(c.encode_utf8(&mut [0; 4]))
    }

    pub(super) fn table(&self) -> CharTable {
        CharTable::new(|c, out| {
            self.push_char(c, out);
            !joins_grapheme(c)
        })
    }

    pub(super) fn normalize(&self, table: &CharTable, mut text: &str, cancel: &Cancel) -> Result<String> {
        let mut out = String::with_capacity(text.len());
        loop {
            let rest = table.replace_prefix(text, &mut out, cancel)?;
            if rest.is_empty() {
                break;
            }
            // The previous character may belong to the same grapheme, so its replacement is undone and redone.
            let reached = text.len() - rest.len();
            let before = text[..reached].chars().next_back();
            out.truncate(out.len() - before.and_then(|c| table.get(c)).map_or(0, str::len));
            let mut done = reached - before.map_or(0, char::len_utf8);
            for grapheme in text[done..].graphemes(true) {
                self.push_grapheme(grapheme, &mut out, cancel);
                done += grapheme.len();
                if done > reached {
                    break;
                }
            }
            text = &text[done..];
        }
        if self.collapse_spaces {
            let mut previous = None;
            out.retain(|c| previous.replace(c) != Some(' ') || c != ' ');
        }
        Ok(out)
    }

    /// It stops early after a request to stop, which the caller then sees at its next check.
    fn push_grapheme(&self, grapheme: &str, out: &mut String, cancel: &Cancel) {
        match Some(grapheme)
            .filter(|_| grapheme.len() <= MAX_GRAPHEME_BYTES)
            .and_then(|short| self.rules.transform(short))
        {
            Some(new) => out.push_str(new),
            None => grapheme.chars().take_while(|_| cancel.check().is_ok()).for_each(|c| self.push_char(c, out)),
        }
    }

    fn push_char(&self, c: char, out: &mut String) {
        match self.replacement(c) {
            Some(new) => out.push_str(new),
            None => out.push(c),
        }
    }
}

/// Whether `c` can join a neighbour in one grapheme. Every grapheme of several characters has such a character first or
/// second.
fn joins_grapheme(c: char) -> bool {
    let is_jamo = matches!(c, '\u{1100}'..='\u{11FF}' | '\u{A960}'..='\u{A97F}' | '\u{D7B0}'..='\u{D7FF}');
    // A consonant follows, because a few viramas join one although they are no marks.
    c == '\r' || is_jamo || String::from_iter(['a', c, 'क']).graphemes(true).count() < 3
}
