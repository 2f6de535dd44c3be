//! `sqlparser`'s DuckDB dialect, corrected where it reads an expression differently from DuckDB.

use std::any::TypeId;

use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

/// It leaves out named arguments, because the parser would take the `a = 1` of `coalesce(a = 1, false)` for one.
#[derive(Debug)]
pub struct Expressions;

const DUCKDB: DuckDbDialect = DuckDbDialect {};

impl Dialect for Expressions {
    fn dialect(&self) -> TypeId {
        DUCKDB.dialect()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        DUCKDB.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        DUCKDB.is_identifier_part(c)
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '"'
    }

    /// `LIKE`, `IN` and `BETWEEN` bind more tightly than a comparison.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        DUCKDB.prec_value(match precedence {
            Precedence::Like => Precedence::Between,
            Precedence::Eq => Precedence::Like,
            other => other,
        })
    }

    /// `||` binds less tightly than arithmetic.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        (parser.peek_token_ref().token == Token::StringConcat).then(|| Ok(self.prec_value(Precedence::PgOther)))
    }

    fn supports_trailing_commas(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_array_typedef_with_brackets(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }
}
