//! Gives a syntax tree its meaning: finds its columns and functions, and the types of its literals.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, StringArray, StringViewArray,
};
use arrow_schema::DataType;

use super::columns::Column;
use super::expr::{Bound, Expr, Literal, Node};
use super::functions::{self, Extreme};
use super::kernel::Failure;
use super::parse::{Form, Name, Syntax};
use super::source::{Mistake, Source, Span, excerpt};
use super::types::{HUGEINT, MAX_DIGITS};
use super::with_stack;
use crate::plan::{Located, Scope};

/// After this many mistakes the rest of an expression is not checked. A long list can repeat one in every item.
const MAX_MISTAKES: usize = 10;

pub struct Binder<'a, 'scope> {
    source: &'a Source<'a>,
    scope: &'a mut Scope<'scope>,
    columns: Vec<Column>,
    mistakes: usize,
}

impl<'a, 'scope> Binder<'a, 'scope> {
    pub fn new(source: &'a Source<'a>, scope: &'a mut Scope<'scope>) -> Self {
        Self { source, scope, columns: Vec::new(), mistakes: 0 }
    }

    /// The columns that [`Node::Column`] indexes.
    pub fn into_columns(self) -> Vec<Column> {
        self.columns
    }

    /// `None` only after a mistake was reported.
    pub fn bind(&mut self, Syntax { form, args, span }: Syntax) -> Option<Expr> {
        if self.mistakes >= MAX_MISTAKES {
            return None;
        }
        // Every argument is bound before any is missed, so that the mistakes in all of them are reported.
        let args: Vec<Option<Expr>> = with_stack(|| args.into_iter().map(|arg| self.bind(arg)).collect());
        let args: Option<Vec<Expr>> = args.into_iter().collect();
        let bound = match form {
            Form::Null => Ok(Expr::null(&DataType::Null, span)),
            Form::Boolean(value) => Ok(Expr::constant(Arc::new(BooleanArray::from(vec![value])), span)),
            Form::Number(text) => number(&text, span),
            Form::String(text) => {
                // Unlike a builder of views, this reserves no more than the text.
                let value = Arc::new(StringViewArray::from(&StringArray::from_iter_values([text])));
                Ok(Expr { literal: Some(Literal::String), ..Expr::constant(value, span) })
            }
            Form::Path(path) => return self.column(&path),
            Form::Field(name) => functions::field(args?.pop()?, &name),
            Form::Cast { to, is_try } => args?.pop()?.explicit_cast(&to, (!is_try).then_some(Failure::Cast), span),
            Form::Call(name) => self.report(functions::find(&name))?.bind(args?, span),
        };
        self.report(bound)
    }

    fn column(&mut self, path: &[Name]) -> Option<Expr> {
        let located = |name: &Name| Located { value: name.text.clone(), span: self.source.place(&name.span) };
        let advice = match path {
            [name] if name.is_quoted => {
                format!(
                    "double quotes name a column, so write '{}' for a string",
                    excerpt(&name.text).replace('\'', "''")
                )
            }
            _ => String::new(),
        };
        let Some((id, names_used)) = self.scope.at_path(&Vec::from_iter(path.iter().map(located)), &advice) else {
            self.mistakes += 1;
            return None;
        };
        let index = self.columns.iter().position(|column| column.id == id).unwrap_or_else(|| {
            self.columns.push(Column::new(id, &self.scope.column(id).kind));
            self.columns.len() - 1
        });
        let (column, span) = (&self.columns[index], path[0].span.start..path[names_used - 1].span.end);
        let single_value = column.is_list_of_one.then_some(Extreme::Max);
        let value = Expr { single_value, ..Expr::new(Node::Column(index), column.data_type.clone(), span) };
        self.report(path[names_used..].iter().try_fold(value, functions::field))
    }

    fn report<T>(&mut self, bound: Bound<T>) -> Option<T> {
        self.mistakes += usize::from(bound.is_err());
        self.source.report(bound)
    }
}

/// A whole number is an integer, one with a point is a decimal of just its digits, and one with an exponent or with too
/// many digits is a double.
fn number(text: &str, span: Span) -> Bound {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let exact = text.replace('.', "").parse::<i128>().ok().filter(|_| digits <= MAX_DIGITS.into());
    let decimal = |value, data_type| Arc::new(Decimal128Array::from(vec![value]).with_data_type(data_type));
    let value: ArrayRef = match (exact, text.split_once('.')) {
        (Some(value), Some((_, fraction))) => decimal(value, DataType::Decimal128(digits as u8, fraction.len() as i8)),
        (Some(value), None) if value.abs() <= i32::MAX.into() => Arc::new(Int32Array::from(vec![value as i32])),
        (Some(value), None) if i64::try_from(value).is_ok() => Arc::new(Int64Array::from(vec![value as i64])),
        (Some(value), None) => decimal(value, HUGEINT),
        (None, _) => {
            let not_a_number = |_| Mistake::new(&span, "this is not a number", "write one as 12, 0.5 or 1e-3");
            Arc::new(Float64Array::from(vec![text.parse::<f64>().map_err(not_a_number)?]))
        }
    };
    let literal = exact.filter(|_| !text.contains('.')).map(Literal::Integer);
    Ok(Expr { literal, ..Expr::constant(value, span) })
}
