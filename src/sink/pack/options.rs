//! The keys of `pack`.

use crate::batch::ColumnId;
use crate::plan::{Scope, Table};
use crate::sink::schema::TokenColumn;

pub const KEYS: &[&str] = &["column", "with", "length", "mode", "too_long", "remainder", "pad"];

/// Far above any context length in use, and small enough that a few rows fit in memory.
const MAX_LENGTH: usize = 1 << 24;

#[derive(Clone, Copy)]
pub struct PackOptions {
    pub length: usize,
    pub mode: Mode,
    pub too_long: TooLong,
    pub remainder: Remainder,
    pub labels: Option<ColumnId>,
}

/// What becomes of a document that is longer than a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TooLong {
    Split,
    Cut,
    Drop,
}

/// The labels among the columns that are packed.
#[derive(Clone, Copy)]
pub struct CarriedLabels {
    pub column: ColumnId,
    /// Whether a `chat` stage made them. Those of an input may be for plain text, which the user may choose to split.
    pub are_for_conversations: bool,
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
    pub fn read(
        table: &Table,
        scope: &Scope,
        tokens: Option<&TokenColumn>,
        labels: Option<CarriedLabels>,
    ) -> Option<Self> {
        let length: Option<usize> = table.required("length");
        if length.is_some_and(|length| !(1..=MAX_LENGTH).contains(&length)) {
            table.mistake("length", "`length` is out of range", format!("use 1 to {MAX_LENGTH} tokens"));
        }
        let (mode, too_long) = read_splitting(table, labels);
        let remainders = [("keep", Some(Remainder::Keep)), ("pad", None), ("drop", Some(Remainder::Drop))];
        let unpadded = table.choice("remainder", &remainders);
        if mode == Mode::BestFit && unpadded == Some(Remainder::Drop) {
            table.mistake("remainder", "`best_fit` cannot drop a remainder", "most rows have one; use keep or pad");
        }
        if unpadded.is_some() && table.has("pad") {
            table.mistake("pad", "`pad` has no effect", "add `remainder = \"pad\"`, or remove it");
        }
        let remainder = unpadded.or_else(|| read_pad(table, scope, tokens).map(Remainder::Pad));
        Some(Self {
            length: length?,
            mode,
            too_long,
            remainder: remainder?,
            labels: labels.map(|labels| labels.column),
        })
    }
}

/// With labels, the defaults keep every document whole.
fn read_splitting(table: &Table, labels: Option<CarriedLabels>) -> (Mode, TooLong) {
    let mut modes = [("concat", Mode::Concat), ("best_fit", Mode::BestFit)];
    let mut treatments = [("split", TooLong::Split), ("cut", TooLong::Cut), ("drop", TooLong::Drop)];
    if labels.is_some() {
        modes.reverse();
    }
    let mode = table.choice("mode", &modes);
    if labels.is_some_and(|labels| labels.are_for_conversations || mode == Mode::BestFit) {
        treatments.reverse();
    }
    let too_long = table.choice("too_long", &treatments);
    // Settings leave out only the defaults that hold without labels, so that equal settings always pack alike.
    if mode == Mode::BestFit {
        table.record("mode", "\"best_fit\"");
    }
    if too_long == TooLong::Drop {
        table.record("too_long", "\"drop\"");
    }
    if labels.is_some_and(|labels| labels.are_for_conversations) {
        let why = "a reply would be trained on without its question";
        if mode == Mode::Concat {
            table.mistake("mode", "`concat` would split conversations", format!("{why}; use \"best_fit\""));
        }
        if too_long == TooLong::Split {
            table.mistake("too_long", "a conversation cannot be split", format!("{why}; use \"drop\" or \"cut\""));
        }
    }
    (mode, too_long)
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
