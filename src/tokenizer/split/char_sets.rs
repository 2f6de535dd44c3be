//! The characters that a literal or a class matches in Oniguruma, the regex engine of `tokenizers`.
//!
//! `regex-syntax` has the Unicode tables. Only the forms on which the two are known to agree are accepted.

use regex_syntax::ast::{
    self, Ast, ClassPerlKind, ClassSet, ClassSetBinaryOpKind, ClassSetItem, ClassUnicodeKind, HexLiteralKind,
    LiteralKind, Span,
};
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use unicode_categories::UnicodeCategories;

use crate::unicode;

/// The distinct sets of a sequence of expressions. An expression refers to them by index.
#[derive(Default)]
pub struct CharSets(Vec<ClassUnicode>);

impl CharSets {
    pub fn index(&mut self, set: ClassUnicode) -> usize {
        self.0.iter().position(|known| *known == set).unwrap_or_else(|| {
            self.0.push(set);
            self.0.len() - 1
        })
    }

    pub fn all(&self) -> &[ClassUnicode] {
        &self.0
    }
}

pub fn any_char() -> ClassUnicode {
    range('\0', char::MAX)
}

pub fn not_newline() -> ClassUnicode {
    negated_if(true, range('\n', '\n'))
}

/// Reads the parts of `regex` that match one character. An error is the place of a form that is not accepted.
#[derive(Clone, Copy)]
pub struct SetReader<'a> {
    pub regex: &'a str,
    pub ignores_case: bool,
}

impl SetReader<'_> {
    pub fn read(self, ast: &Ast) -> Result<ClassUnicode, Span> {
        match ast {
            Ast::Dot(_) => Ok(not_newline()),
            Ast::Literal(literal) => self.literals(literal, literal),
            Ast::ClassUnicode(class) => self.property(class),
            Ast::ClassPerl(class) => self.perl(class, false),
            Ast::ClassBracketed(class) => self.bracketed(class),
            _ => Err(*ast.span()),
        }
    }

    fn text(&self, span: Span) -> &str {
        &self.regex[span.start.offset..span.end.offset]
    }

    fn literals(self, first: &ast::Literal, last: &ast::Literal) -> Result<ClassUnicode, Span> {
        for literal in [first, last] {
            let is_same = match literal.kind {
                // Oniguruma reads a higher one as a byte.
                LiteralKind::HexFixed(HexLiteralKind::X) => literal.c.is_ascii(),
                LiteralKind::HexFixed(ref kind) => *kind == HexLiteralKind::UnicodeShort,
                LiteralKind::HexBrace(ref kind) => *kind == HexLiteralKind::X,
                _ => true,
            };
            // Outside ASCII, Oniguruma may fold one letter to several.
            let folds_simply = last.c.is_ascii() || (first.c == last.c && last.c.is_punctuation());
            if !is_same || (self.ignores_case && !folds_simply) {
                return Err(literal.span);
            }
        }
        let mut set = range(first.c, last.c);
        if self.ignores_case {
            set.case_fold_simple();
        }
        Ok(set)
    }

    /// A general category or a script.
    fn property(self, class: &ast::ClassUnicode) -> Result<ClassUnicode, Span> {
        let set = match &class.kind {
            ClassUnicodeKind::Named(name) if !self.ignores_case => {
                ["gc", "sc"].iter().find_map(|property| unicode::char_set(&format!(r"\p{{{property}={name}}}")))
            }
            _ => None,
        };
        Ok(negated_if(class.negated, set.ok_or(class.span)?))
    }

    fn perl(self, class: &ast::ClassPerl, in_brackets: bool) -> Result<ClassUnicode, Span> {
        let set = match class.kind {
            ClassPerlKind::Space => unicode::char_set(r"\s"),
            ClassPerlKind::Digit => unicode::char_set(r"\d"),
            ClassPerlKind::Word if self.ignores_case => None,
            ClassPerlKind::Word => {
                // Outside brackets, Oniguruma looks up Latin-1 in a table that has these numerals too.
                let numerals = if in_brackets { "" } else { "²³¹¼½¾" };
                unicode::char_set(&format!(r"[\p{{Alphabetic}}\p{{M}}\p{{Nd}}\p{{Pc}}{numerals}]"))
            }
        };
        Ok(negated_if(class.negated, set.filter(|_| !(self.ignores_case && class.negated)).ok_or(class.span)?))
    }

    fn bracketed(self, class: &ast::ClassBracketed) -> Result<ClassUnicode, Span> {
        let inside = &self.text(class.span)[1 + usize::from(class.negated)..];
        // The two engines disagree on whether these start a range or a POSIX class.
        let starts_oddly = inside.starts_with([']', ':']) && !inside.starts_with(":]") || inside.starts_with("--");
        if starts_oddly || (self.ignores_case && class.negated) {
            return Err(class.span);
        }
        Ok(negated_if(class.negated, self.set(&class.kind)?))
    }

    fn set(self, set: &ClassSet) -> Result<ClassUnicode, Span> {
        match set {
            ClassSet::Item(item) => self.item(item),
            ClassSet::BinaryOp(op) if op.kind == ClassSetBinaryOpKind::Intersection && !self.ignores_case => {
                let mut both = self.set(&op.lhs)?;
                both.intersect(&self.set(&op.rhs)?);
                Ok(both)
            }
            ClassSet::BinaryOp(op) => Err(op.span),
        }
    }

    fn item(self, item: &ClassSetItem) -> Result<ClassUnicode, Span> {
        match item {
            ClassSetItem::Literal(literal) => self.literals(literal, literal),
            ClassSetItem::Range(range) => self.literals(&range.start, &range.end),
            ClassSetItem::Unicode(class) => self.property(class),
            ClassSetItem::Perl(class) => self.perl(class, true),
            ClassSetItem::Bracketed(class) => self.bracketed(class),
            ClassSetItem::Union(union) => {
                let sets = union.items.iter().map(|item| self.item(item)).collect::<Result<Vec<_>, _>>()?;
                Ok(ClassUnicode::new(sets.iter().flat_map(ClassUnicode::iter).copied()))
            }
            ClassSetItem::Empty(_) | ClassSetItem::Ascii(_) => Err(*item.span()),
        }
    }
}

fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

fn negated_if(negated: bool, mut set: ClassUnicode) -> ClassUnicode {
    if negated {
        set.negate();
    }
    set
}
