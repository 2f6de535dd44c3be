//! Compiles a pattern in the syntax of RE2, which DuckDB uses, for the `regex` crate's engine.
//!
//! The two differ in that RE2's `\w`, `\d`, `\s` and `\b` know only ASCII, that it has `\Q…\E`, and that it takes
//! literally what the crate would read as an operator on classes, or as a faulty repetition.

use std::ops::Range;

use regex_automata::meta::Regex;
use regex_syntax::ParserBuilder;

#[derive(Default)]
pub struct Options {
    pub ignores_case: bool,
    pub dot_matches_newline: bool,
    pub is_literal: bool,
    pub matches_whole_text: bool,
}

/// What is wrong, and at which bytes of the pattern.
pub struct PatternError {
    pub place: Range<usize>,
    pub message: String,
}

pub fn compile(pattern: &str, options: &Options) -> Result<Regex, PatternError> {
    let translation = Translation::of(pattern, options.is_literal);
    let mut parser = ParserBuilder::new();
    parser.octal(false).case_insensitive(options.ignores_case).dot_matches_new_line(options.dot_matches_newline);
    let whole = |message| PatternError { place: 0..pattern.len(), message };
    let mut tree = parser.build().parse(&translation.text).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => translation.error(error.span(), error.kind().to_string()),
        regex_syntax::Error::Translate(error) => translation.error(error.span(), error.kind().to_string()),
        other => whole(other.to_string()),
    })?;
    if options.matches_whole_text {
        use regex_syntax::hir::{Hir, Look};
        tree = Hir::concat(vec![Hir::look(Look::Start), tree, Hir::look(Look::End)]);
    }
    Regex::builder().build_from_hir(&tree).map_err(|_| whole("it is too large; repeat less, or split it".to_owned()))
}

/// A pattern in the crate's syntax.
struct Translation {
    text: String,
    /// For each byte of `text`, the bytes of the pattern that it stands for.
    sources: Vec<Range<usize>>,
}

impl Translation {
    fn of(pattern: &str, is_literal: bool) -> Self {
        let mut translation = Self { text: String::new(), sources: Vec::new() };
        let (mut at, mut class) = (0, None);
        while at < pattern.len() {
            let rest = &pattern[at..];
            let (len, text) = match class {
                _ if is_literal => (rest.len(), regex_syntax::escape(rest)),
                None => outside_class(rest, &mut class),
                Some(state) => inside_class(rest, state, &mut class),
            };
            translation.text += &text;
            translation.sources.resize(translation.text.len(), at..at + len);
            at += len;
        }
        translation
    }

    fn error(&self, span: &regex_syntax::ast::Span, message: String) -> PatternError {
        let source = |offset| self.sources.get(offset).or(self.sources.last()).cloned().unwrap_or(0..0);
        let last = span.end.offset.saturating_sub(1).max(span.start.offset);
        PatternError { place: source(span.start.offset).start..source(last).end, message }
    }
}

/// What came last in a class, which decides what `]` and `-` mean.
#[derive(Clone, Copy, PartialEq)]
enum InClass {
    Opening,
    /// A character that a range may start with.
    Character,
    RangeDash,
    /// A whole range or a named class.
    Set,
}

/// Each of these functions translates the start of `rest`, and says how many bytes that was.
fn outside_class(rest: &str, class: &mut Option<InClass>) -> (usize, String) {
    if let Some(quoted) = rest.strip_prefix(r"\Q") {
        let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
        return (rest.len() - after.len(), regex_syntax::escape(literal));
    }
    let unchanged = |len| (len, rest[..len].to_owned());
    match rest.as_bytes() {
        [b'\\', b'b' | b'B', ..] => (2, format!("(?-u:{})", &rest[..2])),
        [b'\\', ..] => escape(rest),
        [b'[', after @ ..] => {
            *class = Some(InClass::Opening);
            unchanged(1 + usize::from(after.starts_with(b"^")))
        }
        [b'{', ..] if !starts_with_repetition(rest) => (1, r"\{".to_owned()),
        _ => unchanged(rest.ceil_char_boundary(1)),
    }
}

fn inside_class(rest: &str, state: InClass, class: &mut Option<InClass>) -> (usize, String) {
    let after_character = if state == InClass::RangeDash { InClass::Set } else { InClass::Character };
    let name_len = || {
        rest[2..].find(|c: char| !c.is_ascii_alphabetic() && c != '^').filter(|&len| rest[2 + len..].starts_with(":]"))
    };
    let (next, translated) = match rest.as_bytes() {
        [b']', ..] if state != InClass::Opening => (None, (1, "]".to_owned())),
        [b'-', next, ..] if state == InClass::Character && *next != b']' => {
            (Some(InClass::RangeDash), (1, "-".to_owned()))
        }
        [b'[', b':', ..] if let Some(len) = name_len() => (Some(InClass::Set), (len + 4, rest[..len + 4].to_owned())),
        [b'\\', letter, ..] if b"dDsSwWpP".contains(letter) => (Some(InClass::Set), escape(rest)),
        [b'\\', ..] => (Some(after_character), escape(rest)),
        _ => {
            let len = rest.ceil_char_boundary(1);
            (Some(after_character), (len, regex_syntax::escape(&rest[..len])))
        }
    };
    *class = next;
    translated
}

fn escape(rest: &str) -> (usize, String) {
    let is_octal = |digit: &u8| (b'0'..=b'7').contains(digit);
    let class = |text: &str| (2, text.to_owned());
    match &rest.as_bytes()[1..] {
        [b'd', ..] => class("[0-9]"),
        [b'D', ..] => class("[^0-9]"),
        [b'w', ..] => class("[0-9A-Za-z_]"),
        [b'W', ..] => class("[^0-9A-Za-z_]"),
        [b's', ..] => class(r"[\t\n\f\r ]"),
        [b'S', ..] => class(r"[^\t\n\f\r ]"),
        [b'<' | b'>', ..] => class(&rest[1..2]),
        // A lone digit other than 0 would refer to a group, which the crate refuses as RE2 does.
        digits @ [first, after @ ..] if is_octal(first) && (*first == b'0' || after.first().is_some_and(is_octal)) => {
            let digits = digits.iter().take(3).take_while(|digit| is_octal(digit));
            let (len, code) = digits.fold((1, 0), |(len, code), digit| (len + 1, code * 8 + u32::from(digit - b'0')));
            (len, format!(r"\x{{{code:x}}}"))
        }
        [b'p' | b'P' | b'x', b'{', ..] => {
            let len = rest.find('}').map_or(rest.len(), |close| close + 1);
            (len, rest[..len].replace(r"\p{^", r"\P{"))
        }
        [letter, ..] => {
            let len = rest.ceil_char_boundary(match letter {
                b'x' => 4,
                b'p' | b'P' => 3,
                _ => 2,
            });
            (len, rest[..len].to_owned())
        }
        [] => (1, rest.to_owned()),
    }
}

/// Whether `rest` starts with `{n}`, `{n,}` or `{n,m}`.
fn starts_with_repetition(rest: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let after_min = rest[1..].trim_start_matches(is_digit);
    let after_max = after_min.strip_prefix(',').map_or(after_min, |max| max.trim_start_matches(is_digit));
    rest[1..].starts_with(is_digit) && after_max.starts_with('}')
}
