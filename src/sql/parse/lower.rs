//! Turns the parser's tree into [`Syntax`], in which every operator and keyword form is a call.

use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, InTarget, Spanned, Subscript, TrimWhereField, UnaryOperator, Value, ValueWithSpan,
};
use sqlparser::tokenizer;

use super::tokens::Tokens;
use super::{Form, MAX_DEPTH, Name, Syntax, too_deep};
use crate::sql::source::{Mistake, Span, excerpt};
use crate::sql::{types, with_stack};

type Lowered = Result<Syntax, Mistake>;

pub struct Lowering<'a> {
    tokens: &'a Tokens<'a>,
    /// The end of the last node that was lowered.
    reached: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(tokens: &'a Tokens<'a>) -> Self {
        Self { tokens, reached: 0 }
    }

    pub fn lower(&mut self, tree: &Expr, depth: usize) -> Lowered {
        if depth > MAX_DEPTH {
            return Err(too_deep(&self.tokens.widen(&(self.reached..self.reached), 0, 1)));
        }
        let syntax = with_stack(|| self.node(tree, depth + 1))?;
        self.reached = syntax.span.end;
        Ok(syntax)
    }

    /// `depth` is that of the node's operands.
    fn node(&mut self, tree: &Expr, depth: usize) -> Lowered {
        let tokens = self.tokens;
        let mut call = |name: &str, operands: &[&Expr]| self.call(name, operands, depth);
        let widened = |syntax: Syntax, before, after| syntax.placed(|span| tokens.widen(span, before, after));
        // For a form such as `TRIM(…)`, whose name has no place in the tree.
        let keyword_call = |syntax: Syntax| syntax.placed(|span| tokens.widen(&tokens.brackets_around(span), 1, 0));
        Ok(match tree {
            Expr::Value(value) => self.literal(value).ok_or_else(|| self.unsupported(tree))?,
            Expr::Identifier(name) => self.path(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(names) => self.path(names),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(tree, root, access_chain, depth)?,
            Expr::Nested(inner) => widened(self.lower(inner, depth)?, 1, 1),
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                call(&op.to_string(), &chain(tree, op))?
            }
            Expr::BinaryOp { left, op, right } => call(&op.to_string(), &[left, right])?,
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => widened(negative(call("NEGATE", &[expr])?), 1, 0),
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => widened(call("PLUS", &[expr])?, 1, 0),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => widened(call("NOT", &[expr])?, 1, 0),
            Expr::IsNull(value) => widened(call("IS NULL", &[value])?, 0, 2),
            Expr::IsNotNull(value) => widened(call("IS NULL", &[value])?, 0, 3).negated(true),
            Expr::IsTrue(value) => widened(call("IS TRUE", &[value])?, 0, 2),
            Expr::IsNotTrue(value) => widened(call("IS TRUE", &[value])?, 0, 3).negated(true),
            Expr::IsFalse(value) => widened(call("IS FALSE", &[value])?, 0, 2),
            Expr::IsNotFalse(value) => widened(call("IS FALSE", &[value])?, 0, 3).negated(true),
            Expr::IsDistinctFrom(a, b) => call("IS DISTINCT FROM", &[a, b])?,
            Expr::IsNotDistinctFrom(a, b) => call("IS DISTINCT FROM", &[a, b])?.negated(true),
            Expr::Between { expr, negated, low, high } => call("BETWEEN", &[expr, low, high])?.negated(*negated),
            Expr::In { expr, target: InTarget::List(items), negated, global: false } => {
                let syntax = call("IN", &Vec::from_iter([&**expr].into_iter().chain(items)))?;
                syntax.placed(|span| span.start..tokens.closing_bracket(span.end)).negated(*negated)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                let name = if matches!(tree, Expr::Like { .. }) { "LIKE" } else { "ILIKE" };
                let operands = [&**expr, pattern].into_iter().chain(escape_char.as_deref());
                call(name, &Vec::from_iter(operands))?.negated(*negated)
            }
            Expr::Case { case_token, end_token, operand, conditions, else_result } => {
                let branches = conditions.iter().flat_map(|branch| [&branch.condition, &branch.result]);
                let operands = operand.as_deref().into_iter().chain(branches).chain(else_result.as_deref());
                let syntax = call(if operand.is_some() { "CASE OF" } else { "CASE" }, &Vec::from_iter(operands))?;
                syntax.placed(|_| tokens.covered_by(case_token.0.span.union(&end_token.0.span)))
            }
            Expr::Cast { kind, expr, data_type, format: None } => {
                let value = self.lower(expr, depth)?;
                let span = match kind {
                    CastKind::DoubleColon => tokens.widen(&value.span, 0, 2),
                    _ => tokens.widen(&tokens.brackets_around(&value.span), 1, 0),
                };
                cast(value, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast), span)?
            }
            Expr::TypedString(typed) => {
                let value = self.literal(&typed.value).ok_or_else(|| self.unsupported(tree))?;
                let span = tokens.widen(&value.span, 1, 0);
                cast(value, &typed.data_type, false, span)?
            }
            Expr::Array(array) if array.elem.is_empty() => {
                call("LIST", &[])?.placed(|span| tokens.empty_list(span.end))
            }
            Expr::Array(array) => {
                call("LIST", &Vec::from_iter(&array.elem))?.placed(|span| tokens.brackets_around(span))
            }
            Expr::Function(function) => self.function(tree, function, depth)?,
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                let operands = [&**expr, from].into_iter().chain(substring_for.as_deref());
                keyword_call(call("substring", &Vec::from_iter(operands))?)
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                keyword_call(call(name, &Vec::from_iter([&**expr].into_iter().chain(characters)))?)
            }
            Expr::Position { expr, r#in } => keyword_call(call("strpos", &[r#in, expr])?),
            Expr::Extract { field, expr, .. } => keyword_call(call(&field.to_string().to_lowercase(), &[expr])?),
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                keyword_call(call("ceil", &[expr])?)
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                keyword_call(call("floor", &[expr])?)
            }
            _ => return Err(self.unsupported(tree)),
        })
    }

    /// A call whose place is that of its operands.
    fn call(&mut self, name: &str, operands: &[&Expr], depth: usize) -> Lowered {
        let args = operands.iter().map(|operand| self.lower(operand, depth)).collect::<Result<Vec<_>, _>>()?;
        let start = args.iter().map(|arg| arg.span.start).min().unwrap_or(self.reached);
        let end = args.iter().map(|arg| arg.span.end).max().unwrap_or(self.reached);
        Ok(Syntax::call(name, args, start..end))
    }

    fn function(&mut self, tree: &Expr, function: &ast::Function, depth: usize) -> Lowered {
        fn plain(argument: &FunctionArg) -> Option<&Expr> {
            if let FunctionArg::Unnamed(FunctionArgExpr::Expr(operand)) = argument { Some(operand) } else { None }
        }
        let is_scalar = function.over.is_none() && function.filter.is_none() && function.within_group.is_empty();
        let operands: Option<Vec<_>> = match (&function.parameters, &function.args) {
            (FunctionArguments::None, FunctionArguments::List(list))
                if is_scalar && list.clauses.is_empty() && list.duplicate_treatment.is_none() =>
            {
                list.args.iter().map(plain).collect()
            }
            _ => None,
        };
        let span = self.tokens.covered_by(function.name.span());
        let name = Name { text: function.name.to_string().to_lowercase(), span: span.clone(), is_quoted: false };
        self.reached = self.tokens.widen(&span, 0, 1).end;
        let Syntax { args, span: within, .. } =
            self.call("", &operands.ok_or_else(|| self.unsupported(tree))?, depth)?;
        Ok(Syntax { form: Form::Call(name), args, span: span.start..self.tokens.closing_bracket(within.end) })
    }

    fn access(&mut self, tree: &Expr, root: &Expr, steps: &[AccessExpr], depth: usize) -> Lowered {
        let depth = depth + steps.len();
        let mut syntax = self.lower(root, depth)?;
        for step in steps {
            let start = syntax.span.start;
            syntax = match step {
                AccessExpr::Dot(Expr::Identifier(name)) => syntax.field(self.name(name)),
                AccessExpr::Subscript(Subscript::Index { index }) => match self.lower(index, depth)? {
                    Syntax { form: Form::String(text), span, .. } => {
                        let end = self.tokens.closing_bracket(span.end);
                        syntax.field(Name { text, span, is_quoted: false }).placed(|_| start..end)
                    }
                    index => {
                        let end = self.tokens.closing_bracket(index.span.end);
                        Syntax::call("INDEX", vec![syntax, index], start..end)
                    }
                },
                _ => return Err(self.unsupported(tree)),
            };
        }
        Ok(syntax)
    }

    fn literal(&self, value: &ValueWithSpan) -> Option<Syntax> {
        let form = match &value.value {
            Value::Null => Form::Null,
            Value::Boolean(value) => Form::Boolean(*value),
            Value::Number(digits, false) => Form::Number(digits.replace('_', "")),
            Value::SingleQuotedString(text) => Form::String(text.clone()),
            Value::DollarQuotedString(quoted) => Form::String(quoted.value.clone()),
            _ => return None,
        };
        Some(Syntax { form, args: Vec::new(), span: self.tokens.covered_by(value.span) })
    }

    fn path(&self, names: &[Ident]) -> Syntax {
        let span = self.tokens.covered_by(tokenizer::Span::union_iter(names.iter().map(|name| name.span)));
        Syntax { form: Form::Path(names.iter().map(|name| self.name(name)).collect()), args: Vec::new(), span }
    }

    fn name(&self, name: &Ident) -> Name {
        Name {
            text: name.value.clone(),
            span: self.tokens.covered_by(name.span),
            is_quoted: name.quote_style.is_some(),
        }
    }

    fn unsupported(&self, tree: &Expr) -> Mistake {
        // Finding a node's place recurses with no limit.
        let place = if self.tokens.count() < MAX_DEPTH { tree.span() } else { tokenizer::Span::empty() };
        let title = format!("`{}` is not supported", excerpt(&tree.to_string()));
        Mistake::new(&self.tokens.covered_by(place), title, "docs/sql.md lists what an expression may have")
    }
}

impl Syntax {
    fn call(name: &str, args: Vec<Self>, span: Span) -> Self {
        Self { form: Form::Call(Name { text: name.to_owned(), span: span.clone(), is_quoted: false }), args, span }
    }

    fn placed(self, place: impl FnOnce(&Span) -> Span) -> Self {
        Self { span: place(&self.span), ..self }
    }

    fn negated(self, is_negated: bool) -> Self {
        let span = self.span.clone();
        if is_negated { Self::call("NOT", vec![self], span) } else { self }
    }

    fn field(mut self, name: Name) -> Self {
        let span = self.span.start..name.span.end;
        if let Form::Path(path) = &mut self.form {
            path.push(name);
            return Self { span, ..self };
        }
        Self { form: Form::Field(name), args: vec![self], span }
    }
}

/// The terms of `a OP b OP …`, which the parser nests to the left.
fn chain<'a>(mut tree: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let mut terms = Vec::new();
    while let Expr::BinaryOp { left, op, right } = tree
        && op == operator
    {
        terms.push(&**right);
        tree = left;
    }
    terms.push(tree);
    terms.reverse();
    terms
}

/// Makes the minus before a number a part of that literal, since a literal adapts to the type of the other operand.
fn negative(negation: Syntax) -> Syntax {
    let Form::Number(number) = &negation.args[0].form else { return negation };
    let number = number.strip_prefix('-').map_or_else(|| format!("-{number}"), str::to_owned);
    Syntax { form: Form::Number(number), args: Vec::new(), ..negation }
}

fn cast(value: Syntax, to: &ast::DataType, is_try: bool, span: Span) -> Lowered {
    let unknown = || Mistake::new(&span, format!("unknown type `{to}`"), types::CAST_TARGETS);
    let to = types::from_name(&to.to_string().to_uppercase()).ok_or_else(unknown)?;
    Ok(Syntax { form: Form::Cast { to, is_try }, args: vec![value], span })
}
