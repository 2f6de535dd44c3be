//! Tells an array or indented JSON from JSON Lines, by the start of the text.
//!
//! The first byte is not enough, because the first line of JSON Lines may be a bad row such as `[1]` or a lone `{`.

use super::block::{END_OF_FILE_MARK, without_mark};
use super::scanner::{Boundary, Framing, RecordScanner};

/// Returns `None` for JSON Lines. `head` may end anywhere.
pub(super) fn detect(head: &[u8], line_end: u8) -> Option<Framing> {
    let mut text = without_mark(head).trim_ascii_start();
    let is_array = text.starts_with(b"[");
    // An empty object is on one line even in indented JSON.
    while let Some(rest) = text.strip_prefix(b"{}") {
        text = rest.trim_ascii_start();
    }
    let (first_line, later) = text.split_at(memchr::memchr(line_end, text).unwrap_or(text.len()));
    let later_lines = || {
        let lines = later.split(move |&byte| byte == line_end).map(|line| without_mark(line).trim_ascii_end());
        lines.filter(|line| !matches!(line, [] | [END_OF_FILE_MARK]))
    };
    let has_later_lines = later_lines().next().is_some();
    // The lines of an array end in commas, and the inner objects of indented JSON do not start their lines.
    let most_are_objects =
        || 2 * later_lines().filter(|line| matches!(line, [b'{', .., b'}'])).count() > later_lines().count();

    if !has_later_lines || first_value_ends(first_line, line_end) == Ok(true) {
        return (is_array && !has_later_lines).then_some(Framing::Array);
    }
    if is_array {
        return (is_well_formed(text, line_end) || !most_are_objects()).then_some(Framing::Array);
    }
    let is_indented =
        first_line.trim_ascii_end() == b"{" || (text.starts_with(b"{") && first_value_ends(text, line_end).is_ok());
    let opens_object_again = first_line.trim_ascii_end() == b"{" && later.trim_ascii_start().starts_with(b"{");
    (is_indented && !opens_object_again && !most_are_objects()).then_some(Framing::Concatenated)
}

/// Whether the first value ends within `text`. It is an error if it is malformed.
fn first_value_ends(text: &[u8], line_end: u8) -> Result<bool, String> {
    let mut scanner = RecordScanner::new(Framing::Concatenated, line_end);
    let (start, _) = scanner.scan(text)?;
    Ok(scanner.scan(&text[start..])?.1 == Some(Boundary::End))
}

/// Whether `text` is an array, or the start of one.
fn is_well_formed(mut text: &[u8], line_end: u8) -> bool {
    let mut scanner = RecordScanner::new(Framing::Array, line_end);
    while !text.is_empty() {
        let Ok((len, _)) = scanner.scan(text) else { return false };
        text = &text[len..];
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `@` stands for an object.
    fn framing(text: &str) -> Option<Framing> {
        detect(text.replace('@', r#"{"a":1}"#).as_bytes(), b'\n')
    }

    #[test]
    fn json_lines_stays_json_lines_whatever_its_first_line_is() {
        let firsts =
            ["@", "{}", "[1]", "[]", "[@]", "[", "{", "[1,", "[\"a", "{\"a\":", "{\"a\":\"b\nc\"}", "[log] a", "x"];
        for first in firsts {
            assert_eq!(framing(&format!("{first}\n@\n@\n")), None, "{first}");
        }
        for text in ["", "@", "{", "[1]\n@", "{\n@", "{\n{\"a\":\"cut", "[@]\n[@]\n", "{\"a\":\"cut\nx\n@", "{}\n[1]"] {
            assert_eq!(framing(text), None, "{text}");
        }
    }

    #[test]
    fn arrays_and_indented_objects_are_recognized_even_if_they_are_damaged() {
        for text in
            ["[]", "\u{feff}\n [@,@]\n\x1a", "[", "[\n@", "[\n@\n,\n@\n,\n@\n]", "[\n@,\n@\n@\n]", "[@] x", "[@\n,@\n"]
        {
            assert_eq!(framing(text), Some(Framing::Array), "{text}");
        }
        for text in
            ["{\n \"a\": 1\n}", "{}\n{\n \"a\":", "{\n a: 1\n}", "{\"a\": 1,\n \"b\": 2}", "{\"data\":[\n@,\n@\n]}"]
        {
            assert_eq!(framing(text), Some(Framing::Concatenated), "{text}");
        }
    }
}
