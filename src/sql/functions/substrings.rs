//! Functions that take parts of text. Positions count characters, from 1.

use std::ops::Range;

use arrow_array::cast::AsArray;

use super::Parameter::{Integer, Text};
use super::{Call, Definition, index_of, integer_at, lists, text_at};
use crate::sql::expr::Bound;
use crate::sql::kernel::map_text;
use crate::sql::types::{self, TEXT};

pub const FUNCTIONS: &[Definition] = &[
    (&["substring", "substr"], "text, start, [length]", substring),
    (&["left"], "text, count", end),
    (&["right"], "text, count", end),
    (&["split_part"], "text, separator, position", split_part),
    (&["string_split", "str_split", "split"], "text, separator", string_split),
];

/// The characters in a range, which may reach beyond either end.
fn characters(text: &str, range: Range<i64>) -> &str {
    let offset = |text: &str, count: i64| match usize::try_from(count) {
        Ok(count) if count < text.len() => text.char_indices().nth(count).map_or(text.len(), |(at, _)| at),
        Ok(_) => text.len(),
        Err(_) => 0,
    };
    let rest = &text[offset(text, range.start)..];
    &rest[..offset(rest, range.end.saturating_sub(range.start.max(0)))]
}

/// `text[position]`.
pub fn character_at(call: Call) -> Bound {
    call.takes(&[Text, Integer])?.apply_text(|args, limits| {
        map_text(args, limits, |row, found| found.push(part_of(text_at(args, 0, row), integer_at(args, 1, row), 1)))
    })
}

fn substring(call: Call) -> Bound {
    call.takes(&[Text, Integer])?.apply_text(|args, limits| {
        map_text(args, limits, |row, part| {
            let length = args.get(2).map_or(u32::MAX.into(), |_| integer_at(args, 2, row));
            part.push(part_of(text_at(args, 0, row), integer_at(args, 1, row), length))
        })
    })
}

/// A negative `position` counts from the end, and a negative `length` takes the characters before it.
fn part_of(text: &str, position: i64, length: i64) -> &str {
    let start = if position < 0 { position + text.chars().count() as i64 } else { position - 1 };
    let end = start.saturating_add(length);
    characters(text, start.min(end)..start.max(end))
}

/// A negative count leaves out that many characters at the other end.
fn end(call: Call) -> Bound {
    let is_left = call.name == "left";
    call.takes(&[Text, Integer])?.apply_text(move |args, limits| {
        map_text(args, limits, |row, part| {
            let (text, count) = (text_at(args, 0, row), integer_at(args, 1, row));
            let len = || text.chars().count() as i64;
            let range = match (is_left, count) {
                (true, 0..) => 0..count,
                (true, _) => 0..len() + count,
                (false, 0..) => len() - count..i64::MAX,
                (false, _) => count.saturating_neg()..i64::MAX,
            };
            part.push(characters(text, range))
        })
    })
}

/// An empty separator splits between characters.
fn split<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(separator).filter(move |part| !separator.is_empty() || !part.is_empty())
}

fn split_part(call: Call) -> Bound {
    call.takes(&[Text, Text, Integer])?.apply_text(|args, limits| {
        map_text(args, limits, |row, part| {
            let (parts, position) = (|| split(text_at(args, 0, row), text_at(args, 1, row)), integer_at(args, 2, row));
            let index = index_of(position, if position < 0 { parts().count() } else { usize::MAX });
            part.push(index.and_then(|index| parts().nth(index)).unwrap_or(""))
        })
    })
}

/// A null separator leaves the text whole.
fn string_split(call: Call) -> Bound {
    call.takes(&[Text])?.apply(types::list_of(TEXT), |args, limits| {
        let mut separators = args[1].as_string_view().iter();
        lists::of_texts(&args[0], limits, |text, push| match (text, separators.next().flatten()) {
            (Some(text), Some(separator)) => split(text, separator).try_for_each(|part| push(Some(part))),
            (text, _) => text.map_or(Ok(()), |text| push(Some(text))),
        })
    })
}
