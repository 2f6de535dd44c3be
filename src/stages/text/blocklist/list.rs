//! Reads a list of one entry a line into a set.

use std::io::{self, BufRead, BufReader};

use foldhash::HashSet;
use twox_hash::XxHash3_128;

use super::domain;
use crate::plan::Table;
use crate::source;
use crate::store::is_lfs_pointer;

const KEY: &str = "list";

/// The most of a line that a message quotes.
const QUOTED_CHARACTERS: usize = 80;

#[derive(Clone, Copy, PartialEq)]
pub enum EntryKind {
    Text,
    Integer,
    Domain,
}

/// Keeps a 128-bit hash of each entry, so that its size does not depend on their lengths.
#[derive(Default)]
pub struct List {
    hashes: HashSet<u128>,
    /// Of a list of text: the entries that look like a domain, and those that have quotes around them.
    pub domains: usize,
    pub quoted: usize,
}

/// The lines that cannot be entries.
struct BadLines {
    first_number: u64,
    first_cause: String,
    count: u64,
}

impl List {
    pub fn load(table: &Table, kind: EntryKind) -> Option<Self> {
        let (path, stored) = table.read(KEY)?;
        let (mut list, path) = (Self::default(), path.display());
        if is_lfs_pointer(&stored) {
            table.mistake(
                KEY,
                format!("{path} is a Git LFS pointer, not the list"),
                "fetch the file with `git lfs pull`",
            );
            return None;
        }
        let read =
            source::decode_text(io::Cursor::new(stored)).and_then(|text| list.add_all(BufReader::new(text), kind));
        let bad = read.map_err(|error| table.unreadable(KEY, format!("cannot read {path}"), error)).ok()?;
        let Some(BadLines { first_number, first_cause, count }) = bad else { return Some(list) };
        let others = if count > 1 { format!(", nor can {} more", count - 1) } else { String::new() };
        table.mistake(KEY, format!("line {first_number} of {path} cannot be used{others}"), first_cause);
        None
    }

    pub fn contains(&self, entry: &str) -> bool {
        self.hashes.contains(&XxHash3_128::oneshot(entry.as_bytes()))
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// Returns whether the entry is new.
    fn insert(&mut self, entry: &str) -> bool {
        self.hashes.insert(XxHash3_128::oneshot(entry.as_bytes()))
    }

    fn insert_text(&mut self, entry: &str) {
        if self.insert(entry) {
            self.domains += usize::from(domain::looks_like_one(entry));
            self.quoted += usize::from(entry.starts_with('"') && entry.trim_end_matches(',').ends_with('"'));
        }
    }

    fn add_all(&mut self, mut text: impl BufRead, kind: EntryKind) -> io::Result<Option<BadLines>> {
        let (mut buffer, mut number, mut bad) = (Vec::new(), 0, None);
        while text.read_until(b'\n', &mut buffer)? > 0 {
            // A carriage return alone ends a line too.
            for line in buffer.trim_ascii_end().split(|&byte| byte == b'\r') {
                number += 1;
                if let Err(cause) = self.add_line(line, kind) {
                    bad.get_or_insert(BadLines { first_number: number, first_cause: cause, count: 0 }).count += 1;
                }
            }
            buffer.clear();
        }
        Ok(bad)
    }

    fn add_line(&mut self, line: &[u8], kind: EntryKind) -> Result<(), String> {
        let line = str::from_utf8(line).ok().filter(|line| !line.contains('\0'));
        let line = line.ok_or("it is not text; save the list as UTF-8, with one entry a line")?;
        // Lists that were joined with `cat` may have a byte order mark on any line.
        let line = line.trim_start_matches('\u{feff}').trim();
        let quoted = |cause| format!("`{}` {cause}", line.chars().take(QUOTED_CHARACTERS).collect::<String>());
        // A text entry may hold a `#`, as a URL does.
        let entry = if kind == EntryKind::Text { line } else { without_comment(line) };
        match kind {
            _ if entry.is_empty() => {}
            EntryKind::Text => self.insert_text(entry),
            EntryKind::Integer => {
                let not_a_number = "is not a whole number, as the input is; correct it, or put `#` before it";
                self.insert(&entry.parse::<i128>().map_err(|_| quoted(not_a_number))?.to_string());
            }
            EntryKind::Domain => {
                for name in domain::names_in(entry) {
                    self.insert(&domain::parse_entry(name).map_err(quoted)?);
                }
            }
        }
        Ok(())
    }
}

/// A comment starts with a `#` at the start of the line, or after a space.
fn without_comment(line: &str) -> &str {
    let mut before = line.match_indices('#').map(|(at, _)| &line[..at]);
    before.find(|text| text.is_empty() || text.ends_with(char::is_whitespace)).unwrap_or(line).trim_end()
}
