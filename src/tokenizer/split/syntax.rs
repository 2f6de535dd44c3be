//! Parses a regular expression with the meaning that Oniguruma gives it, or refuses it.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    self, AssertionKind, Ast, ErrorKind, Flag, FlagsItemKind, GroupKind, RepetitionKind, RepetitionRange, Span,
};

use super::char_sets::{CharSets, SetReader, any_char, not_newline};

/// These bound the time that parsing takes. The expression is parsed again for each look-ahead.
const MAX_BYTES: usize = 16 << 10;
const MAX_LOOK_AHEADS: usize = 32;

/// When case is ignored, Oniguruma matches each of these with a single character too, such as `ß` or `ﬁ`.
const LIGATURES: [[char; 2]; 5] = [['s', 's'], ['s', 't'], ['f', 'f'], ['f', 'i'], ['f', 'l']];

/// A `set` is an index into [`CharSets`].
#[derive(Clone)]
pub enum Expr {
    Char {
        set: usize,
    },
    /// Tests the next character without taking it. The end of the text is in no set.
    LookAhead {
        set: usize,
        negated: bool,
    },
    Concat(Vec<Expr>),
    /// The first that leads to a match wins.
    Alternation(Vec<Expr>),
    /// Greedy. The body never matches empty text.
    Repeat {
        body: Box<Expr>,
        min: u32,
        max: Option<u32>,
    },
}

impl Expr {
    fn may_be_empty(&self) -> bool {
        match self {
            Expr::Char { .. } => false,
            Expr::LookAhead { .. } => true,
            Expr::Concat(parts) => parts.iter().all(Expr::may_be_empty),
            Expr::Alternation(choices) => choices.iter().any(Expr::may_be_empty),
            Expr::Repeat { min, .. } => *min == 0,
        }
    }
}

/// The error names the part that is not supported.
pub fn parse(regex: &str, sets: &mut CharSets) -> Result<Expr, String> {
    let ast = parse_ast(regex)?;
    let reader = SetReader { regex, ignores_case: false };
    let expr = Translator { sets, previous_letter: None }.translate(&ast, reader).map_err(|span| quote(regex, span))?;
    if expr.may_be_empty() { Err("a match of empty text".into()) } else { Ok(expr) }
}

/// Checks an expression that was pasted from code that uses tiktoken. That regex engine reads two forms otherwise than
/// Oniguruma, and what is left over from the code would be valid and give other ids. The error says what to write.
pub fn check_pasted(regex: &str) -> Result<(), &'static str> {
    let unprefixed = regex.strip_prefix('r').unwrap_or(regex);
    if ['"', '\''].iter().any(|&quote| unprefixed.starts_with(quote) && regex.trim_end().ends_with(quote)) {
        return Err("it has quotes around it; remove them, and put it between ''' and '''");
    }
    if [r"\\p{", r"\\s", r"\\r"].iter().any(|doubled| regex.contains(doubled)) {
        return Err("its backslashes are doubled, as in JSON; write each once, between ''' and '''");
    }

    struct Check;
    impl ast::Visitor for Check {
        type Output = ();
        type Err = &'static str;

        fn finish(self) -> Result<(), Self::Err> {
            Ok(())
        }

        fn visit_pre(&mut self, ast: &Ast) -> Result<(), Self::Err> {
            match ast {
                Ast::Assertion(assertion) if assertion.kind == AssertionKind::EndLine => {
                    Err(r"engines disagree on `$`; write `\z` for the end of the text")
                }
                Ast::Literal(literal) if literal.c == '\n' && literal.kind == ast::LiteralKind::Verbatim => {
                    Err(r"it has a line break; write it on one line, with `\n` to match a newline")
                }
                Ast::Repetition(outer)
                    if let Ast::Repetition(inner) = &*outer.ast
                        && matches!(inner.op.kind, RepetitionKind::Range(_)) =>
                {
                    Err("engines disagree on `{n,m}+`; leave out the `+`, or write `(?:…{n,m})+` to repeat it")
                }
                _ => Ok(()),
            }
        }
    }
    parse_ast(regex).map_or(Ok(()), |ast| ast::visit(&ast, Check))
}

/// `regex-syntax` has no look-ahead, so each is parsed as a plain group. Positions are unchanged.
fn parse_ast(regex: &str) -> Result<Ast, String> {
    if regex.len() > MAX_BYTES {
        return Err(format!("over {MAX_BYTES} bytes"));
    }
    let mut plain = regex.to_owned();
    for _ in 0..=MAX_LOOK_AHEADS {
        let error = match Parser::new().parse(&plain) {
            Ok(ast) => return Ok(ast),
            Err(error) => error,
        };
        let place = error.span().start.offset..error.span().end.offset;
        if *error.kind() != ErrorKind::UnsupportedLookAround || !matches!(&plain[place.clone()], "(?=" | "(?!") {
            return Err(quote(regex, *error.span()));
        }
        plain.replace_range(place, "(?:");
    }
    Err(format!("over {MAX_LOOK_AHEADS} look-aheads"))
}

fn quote(regex: &str, span: Span) -> String {
    let part = &regex[span.start.offset..span.end.offset];
    let place = format!("at character {}", regex[..span.start.offset].chars().count() + 1);
    if part.is_empty() { format!("the syntax {place}") } else { format!("`{part}` {place}") }
}

/// An error is the place of a form that is not supported.
struct Translator<'a> {
    sets: &'a mut CharSets,
    /// The last literal of this alternative, if it ignores case.
    previous_letter: Option<char>,
}

impl Translator<'_> {
    fn translate(&mut self, ast: &Ast, reader: SetReader) -> Result<Expr, Span> {
        match ast {
            Ast::Empty(_) => Ok(Expr::Concat(Vec::new())),
            Ast::Concat(concat) => {
                concat.asts.iter().map(|part| self.translate(part, reader)).collect::<Result<_, _>>().map(Expr::Concat)
            }
            Ast::Alternation(alternation) => {
                let choices = alternation.asts.iter().map(|choice| {
                    self.previous_letter = None;
                    self.translate(choice, reader)
                });
                choices.collect::<Result<_, _>>().map(Expr::Alternation)
            }
            Ast::Assertion(assertion) => {
                let forbidden = match assertion.kind {
                    AssertionKind::EndLine => not_newline(),
                    AssertionKind::EndText => any_char(),
                    _ => return Err(assertion.span),
                };
                Ok(Expr::LookAhead { set: self.sets.index(forbidden), negated: true })
            }
            Ast::Group(group) => self.group(group, reader),
            Ast::Repetition(repetition) => self.repetition(repetition, reader),
            _ => {
                if let Ast::Literal(literal) = ast {
                    self.check_no_ligature(literal, reader)?;
                }
                Ok(Expr::Char { set: self.sets.index(reader.read(ast)?) })
            }
        }
    }

    fn check_no_ligature(&mut self, literal: &ast::Literal, reader: SetReader) -> Result<(), Span> {
        let letter = reader.ignores_case.then_some(literal.c.to_ascii_lowercase());
        match std::mem::replace(&mut self.previous_letter, letter).zip(letter) {
            Some(pair) if LIGATURES.contains(&pair.into()) => Err(literal.span),
            _ => Ok(()),
        }
    }

    fn group(&mut self, group: &ast::Group, mut reader: SetReader) -> Result<Expr, Span> {
        let opening = &reader.regex[group.span.start.offset..];
        if opening.starts_with("(?=") || opening.starts_with("(?!") {
            let set = self.sets.index(reader.read(&group.ast).map_err(|_| group.span)?);
            return Ok(Expr::LookAhead { set, negated: opening.starts_with("(?!") });
        }
        match &group.kind {
            GroupKind::CaptureIndex(_) => {}
            GroupKind::CaptureName { name, .. } => return Err(name.span),
            GroupKind::NonCapturing(flags) => {
                for item in &flags.items {
                    if item.kind != FlagsItemKind::Flag(Flag::CaseInsensitive) {
                        return Err(item.span);
                    }
                    reader.ignores_case = true;
                }
            }
        }
        self.translate(&group.ast, reader)
    }

    fn repetition(&mut self, repetition: &ast::Repetition, reader: SetReader) -> Result<Expr, Span> {
        let (min, max) = bounds(repetition, reader.regex)?;
        if let Ast::Repetition(inner) = &*repetition.ast {
            match (&inner.op.kind, &repetition.op.kind) {
                // In Oniguruma, `{n,m}+` is a repeat of a repeat.
                (RepetitionKind::Range(_), RepetitionKind::OneOrMore) => {}
                (_, RepetitionKind::OneOrMore) => return self.possessive(inner, reader),
                _ => return Err(repetition.span),
            }
        }
        let body = self.translate(&repetition.ast, reader)?;
        if body.may_be_empty() {
            return Err(repetition.span);
        }
        Ok(Expr::Repeat { body: body.into(), min, max })
    }

    /// `?+`, `*+` and `++` give no character back, so they stop early only before one that does not match.
    fn possessive(&mut self, repetition: &ast::Repetition, reader: SetReader) -> Result<Expr, Span> {
        let (min, max) = bounds(repetition, reader.regex)?;
        let Expr::Char { set } = self.translate(&repetition.ast, reader)? else { return Err(repetition.span) };
        let (one, no_more) = (Expr::Char { set }, Expr::LookAhead { set, negated: true });
        Ok(match max {
            Some(_) => Expr::Alternation(vec![one, no_more]),
            None => Expr::Concat(vec![Expr::Repeat { body: one.into(), min, max }, no_more]),
        })
    }
}

fn bounds(repetition: &ast::Repetition, regex: &str) -> Result<(u32, Option<u32>), Span> {
    let op = &repetition.op;
    // Oniguruma reads `{1, 2}` as text.
    if !repetition.greedy || regex[op.span.start.offset..op.span.end.offset].contains(char::is_whitespace) {
        return Err(op.span);
    }
    Ok(match op.kind {
        RepetitionKind::ZeroOrOne => (0, Some(1)),
        RepetitionKind::ZeroOrMore => (0, None),
        RepetitionKind::OneOrMore => (1, None),
        RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, Some(count)),
        RepetitionKind::Range(RepetitionRange::AtLeast(min)) => (min, None),
        RepetitionKind::Range(RepetitionRange::Bounded(min, max)) => (min, Some(max)),
    })
}
