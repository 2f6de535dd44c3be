//! Cuts a chunk, which is a run of text with no whitespace, into words. Punctuation marks are words too.
//!
//! The rule approximates spaCy's English tokenizer with no table of exceptions. `docs/quality.md` states it, and
//! `hip/quality_splitter.h` has it for the GPU.

use super::chars::{CAPITAL, DIGIT, LEADING, LETTER, SMALL, TRAILING, classes_of, is};

const APOSTROPHES: [char; 2] = ['\'', '’'];

/// Gives `emit` the words in order. Together they are the whole chunk, and a run of dots is never divided.
pub fn split_chunk<'a>(chunk: &'a str, emit: &mut impl FnMut(&'a str)) {
    let mut rest = chunk;
    while rest.starts_with("..") || starts_with(rest, LEADING) {
        emit(take(mark_len(rest), &mut rest));
    }
    let mut core = rest;
    while let Some(shorter) = without_trailing_mark(core) {
        core = shorter;
    }
    let mut trailing = &rest[core.len()..];

    // Most chunks are a plain word and a comma or a full stop.
    let is_plain = !core.is_empty() && core.bytes().all(|byte| byte.is_ascii_alphabetic());
    if is_plain || is_address(core) {
        emit(core);
    } else if let Some(stem) = without_contraction(core) {
        split_inside(stem, emit);
        emit(&core[stem.len()..]);
    } else {
        split_inside(core, emit);
    }

    while !trailing.is_empty() {
        let len = mark_len(trailing);
        // The only letter here is that of `'s`.
        let is_possessive = trailing[len..].starts_with(['s', 'S']);
        emit(take(len + usize::from(is_possessive), &mut trailing));
    }
}

fn take<'a>(len: usize, text: &mut &'a str) -> &'a str {
    let first;
    (first, *text) = text.split_at(len);
    first
}

fn starts_with(text: &str, classes: u16) -> bool {
    text.starts_with(|first| is(first, classes))
}

fn ends_with(text: &str, classes: u16) -> bool {
    text.ends_with(|last| is(last, classes))
}

/// The bytes of the mark that `text` starts with: a run of dots or of hyphens, or else one character.
fn mark_len(text: &str) -> usize {
    match text.chars().next() {
        Some(first @ ('.' | '-')) => text.bytes().take_while(|&byte| byte == first as u8).count(),
        first => first.map_or(0, char::len_utf8),
    }
}

fn without_trailing_mark(text: &str) -> Option<&str> {
    let mut characters = text.chars();
    let last = characters.next_back()?;
    let before = characters.as_str();
    match last {
        '.' if before.ends_with('.') => Some(before.trim_end_matches('.')),
        '.' => {
            let is_initial = before.strip_suffix(|last| is(last, CAPITAL)).is_some_and(|rest| !ends_with(rest, LETTER));
            (!is_initial).then_some(before)
        }
        's' | 'S' => before.strip_suffix(APOSTROPHES),
        '%' | '$' => ends_with(before, DIGIT).then_some(before),
        _ => is(last, TRAILING).then_some(before),
    }
}

/// A URL, a host name or a mail address: the first slash is that of `://`, or what precedes it ends like `e.com`.
fn is_address(text: &str) -> bool {
    let (host, path) = text.split_at(text.bytes().position(|byte| byte == b'/').unwrap_or(text.len()));
    let name = host.trim_end_matches(|last: char| last.is_ascii_lowercase());
    (host.ends_with(':') && path.starts_with("//"))
        || (host.len() - name.len() >= 2 && name.strip_suffix('.').is_some_and(|name| ends_with(name, LETTER | DIGIT)))
}

fn without_contraction(text: &str) -> Option<&str> {
    let before = |ending: &str| text.strip_suffix(ending)?.strip_suffix(APOSTROPHES);
    let stem = before("t").and_then(|stem| stem.strip_suffix('n'));
    stem.or_else(|| ["m", "d", "re", "ve", "ll"].into_iter().find_map(before)).filter(|stem| ends_with(stem, LETTER))
}

fn split_inside<'a>(text: &'a str, emit: &mut impl FnMut(&'a str)) {
    let (mut start, mut at, mut before) = (0, 0, 0);
    while let Some(character) = text[at..].chars().next() {
        let classes = classes_of(character);
        let is_mark = classes & (LETTER | DIGIT) == 0;
        let end = at + if is_mark { mark_len(&text[at..]) } else { character.len_utf8() };
        if is_mark && separates(&text[at..end], before, text[end..].chars().next().map_or(0, classes_of)) {
            if start < at {
                emit(&text[start..at]);
            }
            emit(&text[at..end]);
            start = end;
        }
        (at, before) = (end, classes);
    }
    if start < text.len() {
        emit(&text[start..]);
    }
}

/// Whether `mark` is a word of its own between characters of these classes.
fn separates(mark: &str, before: u16, after: u16) -> bool {
    let is_between = |left: u16, right: u16| before & left != 0 && after & right != 0;
    match mark {
        "." => is_between(SMALL, CAPITAL),
        "," => is_between(LETTER, LETTER),
        "+" | "-" | "*" | "^" if is_between(DIGIT, DIGIT) => true,
        _ if mark.starts_with(['.', '…']) => true,
        _ => mark.starts_with(['-', '–', '—', '~', ':', '<', '>', '=', '/']) && is_between(LETTER | DIGIT, LETTER),
    }
}
