//! Functions of text. Lengths and positions count characters.

use std::sync::Arc;

use arrow_array::{BooleanArray, Datum, Int64Array, StringViewArray};
use arrow_schema::ArrowError;
use arrow_schema::DataType::{Boolean, Int64};
use arrow_string::like;
use memchr::memmem;

use super::Parameter::{Integer, Text};
use super::{Call, Definition, conditions, integer_at, lists, text_at};
use crate::cancel::TEXT_BYTES_PER_CHECK;
use crate::sql::expr::{Bound, Expr};
use crate::sql::kernel::{Failure, map_rows, map_text};
use crate::sql::source::Mistake;
use crate::sql::types::{self, TEXT};

pub const FUNCTIONS: &[Definition] = &[
    (&["LIKE"], "text, pattern, [escape]", is_like),
    (&["ILIKE"], "text, pattern, [escape]", is_like),
    (&["||"], "a, b", join),
    (&["concat"], "value, …", concat),
    (&["length", "len", "char_length", "array_length"], "text or list", length),
    (&["strlen"], "text", |call| measure(call, str::len)),
    (&["lower", "lcase"], "text", change_case),
    (&["upper", "ucase"], "text", change_case),
    (&["trim"], "text, [characters]", trim),
    (&["ltrim"], "text, [characters]", trim),
    (&["rtrim"], "text, [characters]", trim),
    (&["contains"], "text or list, part", contains),
    (&["starts_with", "prefix"], "text, start", |call| test(call, like::starts_with)),
    (&["ends_with", "suffix"], "text, end", |call| test(call, like::ends_with)),
    (&["strpos", "instr"], "text, part", position),
    (&["replace"], "text, old, new", replace),
    (&["chr"], "code", character),
];

fn is_list(value: &Expr) -> bool {
    types::item_type(&value.data_type).is_some()
}

fn test(call: Call, kernel: fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>) -> Bound {
    call.takes(&[Text])?.apply(Boolean, move |args, _| Ok(Arc::new(kernel(&args[0], &args[1])?)))
}

fn is_like(call: Call) -> Bound {
    let mut call = call.takes(&[Text])?;
    let mut escapes = call.constant_text(2, "escape character")?.unwrap_or("").chars();
    let (escape, None) = (escapes.next(), escapes.next()) else {
        return Err(Mistake::new(&call.args[2].span, "the escape is too long", "give one character"));
    };
    // Arrow's escape character is always the backslash.
    let pattern =
        Call::on(call.name, call.args.remove(1)).try_apply(TEXT, Failure::LikePattern, move |args, limits| {
            map_text(args, limits, |row, pattern| {
                let mut chars = text_at(args, 0, row).chars();
                while let Some(c) = chars.next() {
                    let is_escape = Some(c) == escape;
                    let Some(c) = (if is_escape { chars.next() } else { Some(c) }) else {
                        pattern.fail();
                        break;
                    };
                    pattern.push(if c == '\\' || (is_escape && matches!(c, '%' | '_')) { "\\" } else { "" })?;
                    pattern.push(c.encode_utf8(&mut [0; 4]))?;
                }
                Ok(())
            })
        })?;
    let ignores_case = call.name == "ILIKE";
    let call = Call { args: vec![call.args.remove(0), pattern], ..call };
    test(call.map_args(|arg| if ignores_case { change_case(Call::on("lower", arg)) } else { Ok(arg) })?, like::like)
}

fn join(call: Call) -> Bound {
    if call.args.iter().all(is_list) {
        return lists::join(call);
    }
    call.map_args(|arg| arg.cast(&TEXT))?.apply_text(|args, limits| {
        map_text(args, limits, |row, text| (0..args.len()).try_for_each(|index| text.push(text_at(args, index, row))))
    })
}

/// Unlike `||`, it skips nulls.
fn concat(call: Call) -> Bound {
    join(call.map_args(|arg| {
        let span = arg.span.clone();
        let empty = Expr::constant(Arc::new(StringViewArray::from_iter_values([""])), span.clone());
        conditions::coalesce(Call { name: "coalesce", args: vec![arg.cast(&TEXT)?, empty], span })
    })?)
}

fn length(call: Call) -> Bound {
    if is_list(&call.args[0]) { lists::length(call) } else { measure(call, |text| text.chars().count()) }
}

fn measure(call: Call, measure: fn(&str) -> usize) -> Bound {
    call.takes(&[Text])?
        .apply(Int64, move |args, _| map_rows::<Int64Array, _>(args, |row| Some(measure(text_at(args, 0, row)) as i64)))
}

fn change_case(call: Call) -> Bound {
    let is_lower = call.name == "lower";
    call.takes(&[Text])?.apply_text(move |args, limits| {
        map_text(args, limits, |row, changed| {
            let mut rest = text_at(args, 0, row);
            while !rest.is_empty() {
                let chunk;
                (chunk, rest) = rest.split_at(rest.floor_char_boundary(TEXT_BYTES_PER_CHECK));
                changed.push(&match (chunk.is_ascii(), is_lower) {
                    (true, true) => chunk.to_ascii_lowercase(),
                    (true, false) => chunk.to_ascii_uppercase(),
                    (false, true) => chunk.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect(),
                    (false, false) => chunk.chars().map(simple_uppercase).collect(),
                })?;
            }
            Ok(())
        })
    })
}

/// SQL maps each character to one. Rust has only Unicode's full mapping, which gives several for these.
fn simple_uppercase(c: char) -> char {
    let shifted = |by| char::from_u32(c as u32 + by).unwrap_or(c);
    match (c, c.to_uppercase()) {
        (_, mut upper) if upper.len() == 1 => upper.next().unwrap_or(c),
        ('ß', _) => 'ẞ',
        ('ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ', _) => shifted(8),
        ('ᾳ' | 'ῃ' | 'ῳ', _) => shifted(9),
        _ => c,
    }
}

/// By default it removes Unicode's space separators, which tabs and line ends are not.
fn trim(call: Call) -> Bound {
    let (trims_start, trims_end) = (call.name != "rtrim", call.name != "ltrim");
    call.takes(&[Text])?.apply_text(move |args, limits| {
        map_text(args, limits, |row, trimmed| {
            let characters: Option<foldhash::HashSet<char>> =
                args.get(1).map(|_| text_at(args, 1, row).chars().collect());
            let is_removed = |c: char| match &characters {
                Some(characters) => characters.contains(&c),
                None => c.is_whitespace() && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}'),
            };
            let text = text_at(args, 0, row).trim_start_matches(|c| trims_start && is_removed(c));
            trimmed.push(text.trim_end_matches(|c| trims_end && is_removed(c)))
        })
    })
}

fn find(text: &str, part: &str) -> Option<usize> {
    memmem::find(text.as_bytes(), part.as_bytes())
}

fn contains(call: Call) -> Bound {
    if is_list(&call.args[0]) {
        return lists::search(call);
    }
    call.takes(&[Text])?.apply(Boolean, |args, _| {
        map_rows::<BooleanArray, _>(args, |row| Some(find(text_at(args, 0, row), text_at(args, 1, row)).is_some()))
    })
}

/// From 1, or 0 if the part is not there.
fn position(call: Call) -> Bound {
    call.takes(&[Text])?.apply(Int64, |args, _| {
        map_rows::<Int64Array, _>(args, |row| {
            let text = text_at(args, 0, row);
            Some(find(text, text_at(args, 1, row)).map_or(0, |at| text[..at].chars().count() as i64 + 1))
        })
    })
}

fn replace(call: Call) -> Bound {
    call.takes(&[Text])?.apply_text(|args, limits| {
        map_text(args, limits, |row, replaced| {
            let [text, old, new] = [0, 1, 2].map(|index| text_at(args, index, row));
            let mut copied = 0;
            for at in memmem::find_iter(text.as_bytes(), old).take_while(|_| !old.is_empty()) {
                replaced.push(&text[copied..at])?;
                replaced.push(new)?;
                copied = at + old.len();
            }
            replaced.push(&text[copied..])
        })
    })
}

fn character(call: Call) -> Bound {
    call.takes(&[Integer])?.try_apply(TEXT, Failure::Cast, |args, _| {
        let character = |row| char::from_u32(integer_at(args, 0, row).try_into().ok()?);
        map_rows::<StringViewArray, _>(args, |row| character(row).map(String::from))
    })
}
