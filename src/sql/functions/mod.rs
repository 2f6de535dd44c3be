//! The operators and functions. Each is a Rust function that takes a [`Call`], checks and casts its arguments, and
//! returns a typed node with the kernel that computes it.

mod arithmetic;
mod compare;
mod conditions;
mod lists;
mod math;
mod re2;
mod regexp;
mod substrings;
mod text;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

pub use self::compare::{Extreme, ValueSet, equal};
pub use self::lists::{field, single_value};
use super::expr::{Bound, Expr, Literal, Node};
use super::kernel::{Computed, Failure, Limits};
use super::parse::Name;
use super::source::{Mistake, Span, excerpt};
use super::types::{self, TEXT};
use crate::plan::suggestion;

/// A name with any other names for the same function, its parameters, and the code that binds a call of it. Parameters in
/// brackets are optional, and `…` stands for any number.
type Definition = (&'static [&'static str], &'static str, fn(Call) -> Bound);

fn definitions() -> impl Iterator<Item = &'static Definition> {
    let operators = [conditions::FUNCTIONS, compare::FUNCTIONS, arithmetic::FUNCTIONS];
    let of_text = [text::FUNCTIONS, substrings::FUNCTIONS, regexp::FUNCTIONS];
    operators.into_iter().chain(of_text).chain([math::FUNCTIONS, lists::FUNCTIONS]).flatten()
}

pub struct Function(&'static Definition);

pub fn find(name: &Name) -> Bound<Function> {
    if let Some(definition) = definitions().find(|(names, ..)| names.contains(&name.text.as_str())) {
        return Ok(Function(definition));
    }
    let is_function = |name: &&str| name.starts_with(char::is_lowercase);
    let instead = match name.text.as_str() {
        "&&" | "&" => Some("AND"),
        "|" => Some("OR"),
        "^" => Some("pow(x, y)"),
        "~" | "~*" | "!~" | "!~*" => Some("regexp_matches(text, pattern)"),
        "max" => Some("greatest(a, b)` or `list_max(list)"),
        "min" => Some("least(a, b)` or `list_min(list)"),
        _ => None,
    };
    let known = definitions().flat_map(|(names, ..)| names.iter().copied()).filter(is_function);
    let hint = instead.map(|instead| format!("use `{instead}`")).or_else(|| suggestion(&name.text, known));
    let kind = if name.text.starts_with(char::is_lowercase) { "function" } else { "operator" };
    let hint = hint.unwrap_or_else(|| format!("docs/sql.md lists the {kind}s"));
    Err(Mistake::new(&name.span, format!("unknown {kind} `{}`", excerpt(&name.text)), hint))
}

impl Function {
    pub fn bind(&self, args: Vec<Expr>, span: Span) -> Bound {
        let &(names, parameters, bind) = self.0;
        let required = parameters.split(", ").filter(|parameter| !parameter.starts_with(['[', '…'])).count();
        let allowed = if parameters.ends_with('…') { usize::MAX } else { parameters.split(", ").count() };
        if !(required..=allowed).contains(&args.len()) {
            let amount = if args.len() < required { "few" } else { "many" };
            let title = format!("too {amount} arguments for `{}`", names[0]);
            return Err(Mistake::new(&span, title, format!("write `{}({parameters})`", names[0])));
        }
        bind(Call { name: names[0], args, span })
    }
}

/// A use of a function, with a number of arguments that it takes.
struct Call {
    /// The first name in its definition.
    name: &'static str,
    args: Vec<Expr>,
    span: Span,
}

/// What an argument must be. `NULL` is any of these.
#[derive(Clone, Copy)]
enum Parameter {
    Text,
    /// Any integer, which is cast to BIGINT.
    Integer,
    /// Any number, which is cast to DOUBLE.
    Double,
    /// Any number, as it is.
    Number,
    List,
    Any,
}

impl Parameter {
    fn convert(self, arg: Expr) -> Bound {
        let arg = if matches!(self, Self::List | Self::Any) { arg } else { single_value(arg)? };
        let is_quoted = arg.literal == Some(Literal::String);
        let (found, is_null) = (arg.data_type.clone(), arg.data_type.is_null());
        match self {
            Self::Text if found == TEXT => Ok(arg),
            Self::Text if is_null => arg.cast(&TEXT),
            Self::Integer if found.is_integer() || is_null || is_quoted => arg.cast(&DataType::Int64),
            Self::Double if found.is_numeric() || is_null => arg.cast(&DataType::Float64),
            Self::Number if is_null => arg.cast(&DataType::Int64),
            Self::Number if found.is_numeric() => Ok(arg),
            Self::List if is_null => arg.cast(&types::list_of(DataType::Null)),
            Self::List if types::item_type(&found).is_some() => Ok(arg),
            Self::Any => Ok(arg),
            Self::Text => Err(arg.is_not("text")),
            Self::Integer => Err(arg.is_not("a whole number")),
            Self::Double | Self::Number => Err(arg.is_not("a number")),
            Self::List => {
                Err(Mistake { hint: "this takes a list, such as `[1, 2]`".to_owned(), ..arg.is_not("a list") })
            }
        }
    }
}

impl Call {
    /// Checks and casts the arguments. The last parameter stands for all the rest.
    fn takes(self, parameters: &[Parameter]) -> Bound<Self> {
        let convert = |(index, arg): (usize, Expr)| parameters[index.min(parameters.len() - 1)].convert(arg);
        Ok(Self { args: self.args.into_iter().enumerate().map(convert).collect::<Bound<_>>()?, ..self })
    }

    fn map_args(self, change: impl FnMut(Expr) -> Bound) -> Bound<Self> {
        Ok(Self { args: self.args.into_iter().map(change).collect::<Bound<_>>()?, ..self })
    }

    /// A call on one value, at its place.
    fn on(name: &'static str, value: Expr) -> Self {
        Self { name, span: value.span.clone(), args: vec![value] }
    }

    /// The argument at `index`, if there is one. It must be a constant that is not null.
    fn constant(&self, index: usize, what: &str) -> Bound<Option<&ArrayRef>> {
        let Some(arg) = self.args.get(index) else { return Ok(None) };
        let varies = || Mistake::new(&arg.span, format!("the {what} must be a constant"), "write its value here");
        arg.as_constant().filter(|value| value.is_valid(0)).ok_or_else(varies).map(Some)
    }

    fn constant_text(&self, index: usize, what: &str) -> Bound<Option<&str>> {
        Ok(self.constant(index, what)?.map(|value| value.as_string_view().value(0)))
    }

    fn constant_integer(&self, index: usize, what: &str) -> Bound<Option<i64>> {
        Ok(self.constant(index, what)?.map(|value| value.as_primitive::<Int64Type>().value(0)))
    }

    fn has_null_constant(&self) -> bool {
        self.args.iter().filter_map(Expr::as_constant).any(|value| value.logical_null_count() > 0)
    }

    /// The node for a kernel that cannot fail for a row.
    fn apply(self, result: DataType, kernel: impl KernelFn) -> Bound {
        let node = Node::Call { kernel: Box::new(kernel), args: self.args, failure: None };
        Expr::new(node, result, self.span).folded()
    }

    /// The node for a kernel that gives null for a row that fails.
    fn try_apply(self, result: DataType, failure: Failure, kernel: impl KernelFn) -> Bound {
        let node = Node::Call { kernel: Box::new(kernel), args: self.args, failure: Some(failure) };
        Expr::new(node, result, self.span).folded()
    }

    /// The node for a kernel that is built on `map_text`.
    fn apply_text(self, kernel: impl KernelFn) -> Bound {
        self.try_apply(TEXT, Failure::TextTooLong, kernel)
    }
}

trait KernelFn: Fn(&[ArrayRef], Limits) -> Computed + Send + Sync + 'static {}

impl<F: Fn(&[ArrayRef], Limits) -> Computed + Send + Sync + 'static> KernelFn for F {}

/// The value in a row of an argument that is text.
fn text_at(args: &[ArrayRef], index: usize, row: usize) -> &str {
    args[index].as_string_view().value(row)
}

/// The value in a row of an argument that is a [`Parameter::Integer`].
fn integer_at(args: &[ArrayRef], index: usize, row: usize) -> i64 {
    args[index].as_primitive::<Int64Type>().value(row)
}

/// The index from 0 for a position that counts from 1, or from the end if it is negative.
fn index_of(position: i64, len: usize) -> Option<usize> {
    let index = if position < 0 { position + len as i64 } else { position - 1 };
    usize::try_from(index).ok().filter(|&index| index < len)
}
