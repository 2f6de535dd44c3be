//! The keys of `pack`.

use crate::plan::{Scope, Table};
use crate::sink::schema::TokenColumn;

pub const KEYS: &[&str] = &["column", "with", "length", "mode", "remainder", "pad"];

/// Far above any context length in use, and small enough that a few rows fit in memory.
const MAX_LENGTH: usize = 1 << 24;

#[derive(Clone, Copy)]
pub struct PackOptions {
    pub length: usize,
    pub mode: Mode,
    pub remainder: Remainder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Concat,
    BestFit,
}

/// What becomes of a row that is not full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Remainder {
    Keep,
    Pad(i32),
    Drop,
}

impl PackOptions {
    /// `tokens` is `None` after a mistake in `column`.
    pub fn read(table: &Table, scope: &Scope, tokens: Option<&TokenColumn>) -> Option<Self> {
        let length: Option<usize> = table.required("length");
        if length.is_some_and(|length| !(1..=MAX_LENGTH).contains(&length)) {
            table.mistake("length", "`length` is out of range", format!("use 1 to {MAX_LENGTH} tokens"));
        }
        let mode = table.choice("mode", &[("concat", Mode::Concat), ("best_fit", Mode::BestFit)]);
        let remainders = [("keep", Some(Remainder::Keep)), ("pad", None), ("drop", Some(Remainder::Drop))];
        let unpadded = table.choice("remainder", &remainders);
        if mode == Mode::BestFit && unpadded == Some(Remainder::Drop) {
            table.mistake("remainder", "`best_fit` cannot drop a remainder", "most rows have one; use keep or pad");
        }
        if unpadded.is_some() && table.has("pad") {
            table.mistake("pad", "`pad` has no effect", "add `remainder = \"pad\"`, or remove it");
        }
        let remainder = unpadded.or_else(|| read_pad(table, scope, tokens).map(Remainder::Pad));
        Some(Self { length: length?, mode, remainder: remainder? })
    }
}

fn read_pad(table: &Table, scope: &Scope, tokens: Option<&TokenColumn>) -> Option<i32> {
    let item = table.required_item("pad")?;
    let tokens = tokens?;
    let id = if item.is_text() {
        let text: String = item.unrecorded()?;
        let id = scope.token_id(tokens.id, &text);
        if id.is_none() {
            let hint = if tokens.vocabulary.is_some() { "check its spelling, or give an id" } else { "give an id" };
            item.mistake(format!("column `{}` knows no token `{text}`", tokens.name), hint);
        }
        u64::from(id?)
    } else {
        item.unrecorded()?
    };
    let limit = tokens.vocabulary.unwrap_or(1 << 31) as u64;
    if id >= limit {
        item.mistake(format!("there is no token {id}"), format!("ids go from 0 to {}", limit - 1));
        return None;
    }
    table.record("pad", id);
    Some(id as i32)
}
