//! Where an expression's tokens are. The parser's tree has places only for names and literals, so the place of any other
//! node is found by widening that of its operands over the tokens around them.

use sqlparser::tokenizer::{self, Location, Token, TokenWithSpan};

use crate::sql::source::Span;

pub struct Tokens<'a> {
    sql: &'a str,
    /// Each token that is not white space or a comment: its line and column, and its bytes.
    tokens: Vec<(Location, Span)>,
}

impl<'a> Tokens<'a> {
    pub fn new(sql: &'a str, tokens: &[TokenWithSpan]) -> Self {
        let mut offset = offsets(sql);
        let words = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
        let tokens = words.map(|word| (word.span.start, offset(word.span.start)..offset(word.span.end))).collect();
        Self { sql, tokens }
    }

    pub fn count(&self) -> usize {
        self.tokens.len()
    }

    /// The token at a location. For the end of the text, which has none, it is the last token.
    pub fn at(&self, location: Location) -> Span {
        let is_before = |(start, _): &(Location, Span)| location.line == 0 || *start < location;
        self.span(self.tokens.partition_point(is_before))
    }

    /// The tokens that one of the parser's spans covers, or all of them if it is empty.
    pub fn covered_by(&self, span: tokenizer::Span) -> Span {
        if span.start.line == 0 {
            return self.span(0).start..self.span(usize::MAX).end;
        }
        let last = self.tokens.partition_point(|(start, _)| *start < span.end).saturating_sub(1);
        self.at(span.start).start..self.span(last).end
    }

    /// Adds `before` tokens to the start of a span, and `after` tokens to its end.
    pub fn widen(&self, span: &Span, before: usize, after: usize) -> Span {
        let (first, last) = (self.index(span.start), self.index(span.end).saturating_sub(1));
        self.span(first.saturating_sub(before)).start..self.span(last + after).end
    }

    /// The nearest brackets around a span, and what is in them.
    pub fn brackets_around(&self, span: &Span) -> Span {
        let open = self.unmatched((0..self.index(span.start)).rev(), ["(", "["], [")", "]"]);
        self.span(open.unwrap_or(0)).start..self.closing_bracket(span.end)
    }

    /// The end of the first bracket after `offset` that closes one which was opened before it.
    pub fn closing_bracket(&self, offset: usize) -> usize {
        let close = self.unmatched(self.index(offset)..self.count(), [")", "]"], ["(", "["]);
        self.span(close.unwrap_or(usize::MAX)).end
    }

    /// The first `[]` from `offset` on.
    pub fn empty_list(&self, offset: usize) -> Span {
        let is_empty_list = |&index: &usize| self.text(index) == "[" && self.text(index + 1) == "]";
        let open = (self.index(offset)..self.count()).find(is_empty_list).unwrap_or(0);
        self.span(open).start..self.span(open + 1).end
    }

    fn unmatched(
        &self,
        mut indices: impl Iterator<Item = usize>,
        wanted: [&str; 2],
        other: [&str; 2],
    ) -> Option<usize> {
        let mut depth = 0;
        indices.find(|&index| {
            depth += i32::from(other.contains(&self.text(index))) - i32::from(wanted.contains(&self.text(index)));
            depth < 0
        })
    }

    /// The index of the first token that starts at or after `offset`.
    fn index(&self, offset: usize) -> usize {
        self.tokens.partition_point(|(_, span)| span.start < offset)
    }

    /// An index past the end stands for the last token.
    fn span(&self, index: usize) -> Span {
        self.tokens.get(index).or(self.tokens.last()).map_or(0..0, |(_, span)| span.clone())
    }

    fn text(&self, index: usize) -> &str {
        &self.sql[self.span(index)]
    }
}

/// Returns a function that turns lines and columns into byte offsets. They must come in order.
pub fn offsets(sql: &str) -> impl FnMut(Location) -> usize {
    let (mut chars, mut reached) = (sql.chars(), Location::new(1, 1));
    move |location| {
        while reached < location {
            reached = match chars.next() {
                Some('\n') => Location::new(reached.line + 1, 1),
                Some(_) => Location::new(reached.line, reached.column + 1),
                None => break,
            };
        }
        sql.len() - chars.as_str().len()
    }
}
