//! From an expression's text to a [`Syntax`] tree. `sqlparser` reads the text in our [`dialect`], and [`lower`] reduces
//! its many kinds of node to the few of [`Form`], each with its place among the [`tokens`].

mod dialect;
mod lower;
mod tokens;

use arrow_schema::DataType;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use self::dialect::Expressions;
use self::lower::Lowering;
use self::tokens::Tokens;
use super::source::{Mistake, Span, excerpt};

/// The levels of operators and calls within each other. DuckDB has the same limit.
const MAX_DEPTH: usize = 1000;

/// Enough for an `IN` list of a million values.
const MAX_TOKENS: usize = 1 << 21;

const NOT_SQL: &str = "this is not a valid SQL expression";

pub struct Syntax {
    pub form: Form,
    pub args: Vec<Syntax>,
    pub span: Span,
}

pub enum Form {
    Null,
    Boolean(bool),
    /// As it is written, with its sign.
    Number(String),
    String(String),
    /// A column, and the struct fields within it.
    Path(Vec<Name>),
    /// A field of the one argument.
    Field(Name),
    Cast {
        to: DataType,
        is_try: bool,
    },
    /// A function, whose name is in lower case, or an operator, whose name is a symbol or in upper case.
    Call(Name),
}

pub struct Name {
    pub text: String,
    pub span: Span,
    pub is_quoted: bool,
}

pub fn parse(sql: &str) -> Result<Syntax, Mistake> {
    let mut words = Tokenizer::new(&Expressions, sql).tokenize_with_location().map_err(|error| {
        let start = tokens::offsets(sql)(error.location);
        Mistake::new(&(start..start), NOT_SQL, lower_first(&error.message))
    })?;
    // The parser takes `E'a\n'` only in other dialects.
    for word in &mut words {
        if let Token::EscapedStringLiteral(text) = &mut word.token {
            word.token = Token::SingleQuotedString(std::mem::take(text));
        }
    }
    let tokens = Tokens::new(sql, &words);
    match tokens.count() {
        0 => return Err(Mistake::new(&(0..sql.len()), "the expression is empty", "write one, such as `score >= 0.5`")),
        1..=MAX_TOKENS => {}
        _ => {
            let title = format!("the expression has more than {MAX_TOKENS} words and symbols");
            return Err(Mistake::new(&(0..0), title, "to drop the values of a long list, use `blocklist`"));
        }
    }
    // The parser does not limit the depth of a chain such as `a OR b OR …`, and freeing its tree recurses. Only the part
    // of this stack that is used takes memory.
    let stack_bytes = (1 << 20) + tokens.count().min(MAX_DEPTH) * (128 << 10) + tokens.count() * 256;
    stacker::grow(stack_bytes, || {
        let mut parser = Parser::new(&Expressions).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(words);
        let parsed = parser.parse_expr().and_then(|tree| match parser.peek_token_ref() {
            next if next.token == Token::EOF => Ok(tree),
            next => parser.expected_ref("an operator or the end", next),
        });
        Lowering::new(&tokens).lower(&parsed.map_err(|error| syntax_mistake(error, &tokens))?, 1)
    })
}

/// How an expression names the column that other keys call `name`.
pub fn column_reference(name: &str) -> String {
    match parse(name) {
        Ok(Syntax { form: Form::Path(_), span, .. }) if span.len() == name.len() && !name.contains('"') => {
            name.to_owned()
        }
        _ => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

fn syntax_mistake(error: ParserError, tokens: &Tokens) -> Mistake {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return too_deep(&tokens.at(Location::new(1, 1)));
    };
    // The parser gives the place only as the end of its message.
    let located = message.rsplit_once(" at Line: ").and_then(|(text, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((text, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (text, location) = located.unwrap_or((&message, Location::empty()));
    if text.ends_with("token Overlap") {
        return Mistake::new(&tokens.at(location), NOT_SQL, "write `AND` for `&&`");
    }
    let text =
        text.replace("found: EOF", "but it ends here").replace("Expected:", "expected").replace("found:", "found");
    Mistake::new(&tokens.at(location), NOT_SQL, excerpt(&lower_first(&text)))
}

fn too_deep(span: &Span) -> Mistake {
    let title = format!("the expression is more than {MAX_DEPTH} levels deep");
    Mistake::new(span, title, "make a part of it in a `compute` stage before this one")
}

fn lower_first(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_lowercase).chain(text.chars().skip(1)).collect()
}
