//! The `regexp_` functions. The pattern and its options are constants, so they are compiled and checked once.

use std::ops::Range;

use arrow_array::BooleanArray;
use arrow_schema::DataType::Boolean;
use parking_lot::Mutex;
use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_automata::util::primitives::NonMaxUsize;

use super::Parameter::{Integer, Text};
use super::re2::{self, Options, PatternError};
use super::{Call, Definition, lists, text_at};
use crate::sql::expr::{Bound, Expr};
use crate::sql::kernel::{Computed, map_rows, map_text};
use crate::sql::source::{Mistake, Span};
use crate::sql::types::{self, TEXT};

pub const FUNCTIONS: &[Definition] = &[
    (&["regexp_matches"], "text, pattern, [options]", matches),
    (&["regexp_full_match"], "text, pattern, [options]", matches),
    (&["regexp_replace"], "text, pattern, replacement, [options]", replace),
    (&["regexp_extract"], "text, pattern, [group], [options]", extract),
    (&["regexp_extract_all"], "text, pattern, [group], [options]", extract),
];

struct Pattern {
    regex: Regex,
    /// The option `g`.
    is_global: bool,
    /// A thread takes one for a whole batch, so threads share nothing while they search.
    idle_caches: Mutex<Vec<Cache>>,
}

impl Pattern {
    /// Compiles the call's second argument, with the options that are its argument at `options_index`.
    fn of(call: &Call, options_index: usize) -> Bound<Self> {
        let mut options = Options { matches_whole_text: call.name == "regexp_full_match", ..Options::default() };
        let mut is_global = false;
        for letter in call.constant_text(options_index, "options")?.unwrap_or("").chars() {
            match letter {
                'c' | 'i' => options.ignores_case = letter == 'i',
                'm' | 'n' | 'p' | 's' => options.dot_matches_newline = letter == 's',
                'l' => options.is_literal = true,
                'g' if call.name == "regexp_replace" => is_global = true,
                ' ' => {}
                _ => {
                    let hint =
                        "use i to ignore case, s to let `.` match a line end, or in `regexp_replace` g for all matches";
                    let title = format!("`{}` has no option `{letter}`", call.name);
                    return Err(Mistake::new(&call.args[options_index].span, title, hint));
                }
            }
        }
        let pattern = call.constant_text(1, "pattern")?.unwrap_or("");
        let place = |part| within_literal(&call.args[1], pattern, part);
        if let Some(at) = pattern.find('\u{8}') {
            let hint = r"TOML reads `\b` between double quotes as one; write `\\b`, or put the expression between '''";
            return Err(Mistake::new(&place(at..at + 1), "the pattern has a backspace", hint));
        }
        let invalid =
            |error: PatternError| Mistake::new(&place(error.place), "invalid regular expression", error.message);
        Ok(Self { regex: re2::compile(pattern, &options).map_err(invalid)?, is_global, idle_caches: Mutex::default() })
    }

    /// The number of groups in brackets.
    fn groups(&self) -> usize {
        self.regex.captures_len() - 1
    }

    /// Runs `work` with a searcher that finds the groups up to `last_group`. The whole match, group 0, is the fastest.
    fn search(&self, last_group: usize, work: impl FnOnce(&mut Searcher) -> Computed) -> Computed {
        let idle = self.idle_caches.lock().pop();
        let cache = idle.unwrap_or_else(|| self.regex.create_cache());
        let mut searcher = Searcher { regex: &self.regex, cache, slots: vec![None; 2 * (last_group + 1)] };
        let result = work(&mut searcher);
        self.idle_caches.lock().push(searcher.cache);
        result
    }
}

struct Searcher<'a> {
    regex: &'a Regex,
    cache: Cache,
    /// The start and the end of each group of the last match.
    slots: Vec<Option<NonMaxUsize>>,
}

impl Searcher<'_> {
    /// The first match from `*from` on. It moves `from` to where the search for the next one starts.
    fn next(&mut self, text: &str, from: &mut usize) -> Option<Range<usize>> {
        let input = (*from <= text.len()).then(|| Input::new(text).range(*from..))?;
        self.regex.search_slots_with(&mut self.cache, &input, &mut self.slots)?;
        let found = self.range(0)?;
        *from =
            found.end + if found.is_empty() { text[found.end..].chars().next().map_or(1, char::len_utf8) } else { 0 };
        Some(found)
    }

    /// `None` if the group took no part in the last match.
    fn group<'t>(&self, text: &'t str, group: usize) -> Option<&'t str> {
        text.get(self.range(group)?)
    }

    fn range(&self, group: usize) -> Option<Range<usize>> {
        Some(self.slots[2 * group]?.get()..self.slots[2 * group + 1]?.get())
    }
}

/// Where a part of a string constant is written. Unless the constant is a plain literal, that is all of it.
fn within_literal(constant: &Expr, value: &str, part: Range<usize>) -> Span {
    // A quote is written twice.
    let written = |offset: usize| constant.span.start + 1 + offset + value[..offset].matches('\'').count();
    let is_plain = constant.literal.is_some() && written(value.len()) + 1 == constant.span.end;
    if is_plain { written(part.start)..written(part.end) } else { constant.span.clone() }
}

/// The call with just its text, since the other arguments are in the kernel.
fn on_text(mut call: Call) -> Call {
    call.args.truncate(1);
    call
}

fn matches(call: Call) -> Bound {
    let call = call.takes(&[Text])?;
    if call.has_null_constant() {
        return Ok(Expr::null(&Boolean, call.span));
    }
    let pattern = Pattern::of(&call, 2)?;
    on_text(call).apply(Boolean, move |args, _| {
        pattern.search(0, |Searcher { regex, cache, .. }| {
            let input = |row| Input::new(text_at(args, 0, row)).earliest(true);
            map_rows::<BooleanArray, _>(args, |row| Some(regex.search_half_with(cache, &input(row)).is_some()))
        })
    })
}

/// Text, and then the group that follows it, if any.
type Replacement = Vec<(String, Option<usize>)>;

fn parse_replacement(call: &Call, groups: usize) -> Bound<Replacement> {
    let written = call.constant_text(2, "replacement")?.unwrap_or("");
    let (mut parts, mut text, mut chars) = (Vec::new(), String::new(), written.char_indices());
    while let Some((at, c)) = chars.next() {
        if c != '\\' {
            text.push(c);
            continue;
        }
        let escaped = chars.next().map(|(_, escaped)| escaped);
        let place = within_literal(&call.args[2], written, at..chars.offset());
        match escaped.and_then(|digit| digit.to_digit(10)).map(|group| group as usize) {
            Some(group) if group <= groups => parts.push((std::mem::take(&mut text), Some(group))),
            Some(group) => return Err(no_such_group(&place, group as i64, groups)),
            None if escaped == Some('\\') => text.push('\\'),
            None => {
                let hint = r"write `\1` for a group, `\\` for a backslash, or `|| chr(10)` for a line end";
                return Err(Mistake::new(&place, "invalid escape in the replacement", hint));
            }
        }
    }
    parts.push((text, None));
    Ok(parts)
}

fn no_such_group(span: &Span, group: i64, groups: usize) -> Mistake {
    Mistake::new(
        span,
        format!("the pattern has no group {group}"),
        format!("it has {groups}, and 0 is the whole match"),
    )
}

fn replace(call: Call) -> Bound {
    let call = call.takes(&[Text])?;
    if call.has_null_constant() {
        return Ok(Expr::null(&TEXT, call.span));
    }
    let pattern = Pattern::of(&call, 3)?;
    let replacement = parse_replacement(&call, pattern.groups())?;
    let last_group = replacement.iter().filter_map(|(_, group)| *group).max().unwrap_or(0);
    on_text(call).apply_text(move |args, limits| {
        pattern.search(last_group, |searcher| {
            map_text(args, limits, |row, replaced| {
                let (text, mut from, mut last_end) = (text_at(args, 0, row), 0, None);
                while (pattern.is_global || last_end.is_none())
                    && let Some(found) = searcher.next(text, &mut from)
                {
                    // An empty match right after another match does not count.
                    if last_end == Some(found.end) {
                        continue;
                    }
                    replaced.push(&text[last_end.unwrap_or(0)..found.start])?;
                    for (literal, group) in &replacement {
                        replaced.push(literal)?;
                        replaced.push(group.and_then(|group| searcher.group(text, group)).unwrap_or(""))?;
                    }
                    last_end = Some(found.end);
                }
                replaced.push(&text[last_end.unwrap_or(0)..])
            })
        })
    })
}

/// `regexp_extract` gives an empty string if there is no match, and `regexp_extract_all` an empty list.
fn extract(call: Call) -> Bound {
    let has_group = call.args.len() == 4 || call.args.get(2).is_some_and(|third| third.data_type != TEXT);
    let call = call.takes(if has_group { &[Text, Text, Integer, Text] } else { &[Text] })?;
    let result = if call.name == "regexp_extract" { TEXT } else { types::list_of(TEXT) };
    if call.has_null_constant() {
        return Ok(Expr::null(&result, call.span));
    }
    let pattern = Pattern::of(&call, 2 + usize::from(has_group))?;
    let group = if has_group { call.constant_integer(2, "group")?.unwrap_or(0) } else { 0 };
    let group = usize::try_from(group)
        .ok()
        .filter(|&group| group <= pattern.groups())
        .ok_or_else(|| no_such_group(&call.args[2].span, group, pattern.groups()))?;
    if result == TEXT {
        return on_text(call).apply_text(move |args, limits| {
            pattern.search(group, |searcher| {
                map_text(args, limits, |row, part| {
                    let text = text_at(args, 0, row);
                    part.push(searcher.next(text, &mut 0).and_then(|_| searcher.group(text, group)).unwrap_or(""))
                })
            })
        });
    }
    on_text(call).apply(result, move |args, limits| {
        pattern.search(group, |searcher| {
            lists::of_texts(&args[0], limits, |text, push| {
                let mut from = 0;
                while let Some(text) = text.filter(|text| searcher.next(text, &mut from).is_some()) {
                    push(searcher.group(text, group))?;
                }
                Ok(())
            })
        })
    })
}
