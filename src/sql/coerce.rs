//! The type in which values of different types meet, and the casts that take them there.

use arrow_schema::DataType::{self, *};

use super::cast::{can_cast, cast, cast_items};
use super::expr::{Bound, Expr, Literal, Node};
use super::functions::single_value;
use super::kernel::{Failure, Kernel};
use super::source::{Mistake, Span};
use super::types::{self, HUGEINT, MAX_DIGITS, TEXT, name};

/// What the common type is for. DuckDB's rules differ a little between these.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Comparison,
    /// The results of a `CASE`, the items of a list, and the like.
    Choice,
    Arithmetic,
}

/// What decides the common type: a type, and the literal that has it, if it is one.
pub type Operand<'a> = (&'a DataType, Option<Literal>);

pub fn common_type((a, a_literal): Operand, (b, b_literal): Operand, purpose: Purpose) -> Option<DataType> {
    let adapts = |literal, other: &DataType| match literal {
        Some(Literal::String) => types::is_scalar(other) && *other != Null,
        Some(Literal::Integer(value)) => types::integer_range(other).is_some_and(|range| range.contains(&value)),
        None => false,
    };
    let takes_booleans =
        |other: &DataType| other.is_integer() || (other.is_numeric() && purpose == Purpose::Comparison);
    Some(match (a, b) {
        _ if a == b || *b == Null || adapts(b_literal, a) => a.clone(),
        _ if *a == Null || adapts(a_literal, b) => b.clone(),
        (Boolean, number) | (number, Boolean) if takes_booleans(number) => number.clone(),
        _ if a.is_numeric() && b.is_numeric() => common_number(a, b, purpose)?,
        (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) => time.clone(),
        (Timestamp(a_unit, a_zone), Timestamp(b_unit, b_zone)) => {
            types::timestamp(*a_unit.max(b_unit), a_zone.is_some() || b_zone.is_some())
        }
        (List(a), List(b)) => types::list_of(common_type((a.data_type(), None), (b.data_type(), None), purpose)?),
        _ => return None,
    })
}

fn common_number(a: &DataType, b: &DataType, purpose: Purpose) -> Option<DataType> {
    if let Some(float) = [Float64, Float32].into_iter().find(|float| a == float || b == float) {
        return Some(float);
    }
    if let Some((a_range, b_range)) = types::integer_range(a).zip(types::integer_range(b)) {
        let (min, max) = (*a_range.start().min(b_range.start()), *a_range.end().max(b_range.end()));
        let holds_both = |wider: &&DataType| {
            types::integer_range(wider).is_some_and(|range| range.contains(&min) && range.contains(&max))
        };
        let wider: &[DataType] = if purpose == Purpose::Arithmetic { &[Int64] } else { &[Int16, Int32, Int64] };
        return Some([a, b].into_iter().chain(wider).find(holds_both).cloned().unwrap_or(HUGEINT));
    }
    let ((a_whole, a_scale), (b_whole, b_scale)) = types::digits(a).zip(types::digits(b))?;
    let (whole, scale) = (a_whole.max(b_whole), a_scale.max(b_scale));
    let gives_up_scale = purpose == Purpose::Choice && a_scale > 0 && b_scale > 0;
    Some(types::decimal(whole, if gives_up_scale { scale.min(MAX_DIGITS - whole) } else { scale }))
}

/// Casts all `values` to their common type, which is found from left to right.
pub fn unify(mut values: Vec<Expr>, purpose: Purpose) -> Bound<(Vec<Expr>, DataType)> {
    if values.iter().any(|value| types::is_scalar(&value.data_type) && value.data_type != Null) {
        values = values.into_iter().map(single_value).collect::<Bound<_>>()?;
    }
    let (mut common, mut literal) =
        values.first().map_or((Null, None), |first| (first.data_type.clone(), first.literal));
    for value in values.iter().skip(1) {
        let next = common_type((&common, literal), value.operand(), purpose);
        common = next.ok_or_else(|| mismatch(&common, value, purpose))?;
        // Several strings still adapt to a later value, while several integers do not.
        literal = literal.filter(|&literal| literal == Literal::String && value.literal == Some(literal));
    }
    Ok((values.into_iter().map(|value| value.cast(&common)).collect::<Bound<_>>()?, common))
}

/// The mistake of putting `value` beside a value of the type `other`.
pub fn mismatch(other: &DataType, value: &Expr, purpose: Purpose) -> Mistake {
    let verb = if purpose == Purpose::Comparison { "compare" } else { "mix" };
    let title = format!("cannot {verb} {} with {}", name(other), name(&value.data_type));
    let hint = match (other, &value.data_type) {
        (&TEXT, number) | (number, &TEXT) if number.is_numeric() => {
            "put the number in single quotes, or use `length(…)` or `CAST(… AS DOUBLE)` of the text"
        }
        (complex, _) | (_, complex) if !types::is_scalar(complex) => advice_for(complex),
        _ => "convert one of them with `CAST(… AS …)`",
    };
    Mistake::new(&value.span, title, hint)
}

/// How to get a value that operators take from one of this type.
pub fn advice_for(data_type: &DataType) -> &'static str {
    match data_type {
        List(_) => "take one value from the list with `list_max(…)`, `list_min(…)` or `…[1]`, or use `list_contains`",
        Struct(_) => "name one of the struct's fields, after a dot",
        Binary | LargeBinary | BinaryView => "if the bytes are text, give the column the type \"string\" in `types`",
        _ if types::is_scalar(data_type) => "convert it with `CAST(… AS …)`",
        _ => "only `IS NULL` takes this type",
    }
}

impl Expr {
    pub fn operand(&self) -> Operand<'_> {
        (&self.data_type, self.literal)
    }

    /// The mistake of giving this where `wanted` is needed.
    pub fn is_not(&self, wanted: &str) -> Mistake {
        let title = format!("expected {wanted}, found {}", name(&self.data_type));
        Mistake::new(&self.span, title, advice_for(&self.data_type))
    }

    pub fn into_condition(self) -> Bound {
        let hint = match &self.data_type {
            Boolean | Null => return self.cast(&Boolean),
            &TEXT if self.literal.is_some() => "this is one string; take the quotes off",
            &TEXT => "compare it with something, as in `… = 'en'`",
            other if types::is_scalar(other) => "compare it with something, as in `… > 0`",
            other => advice_for(other),
        };
        Err(Mistake { hint: hint.to_owned(), ..self.is_not("a condition") })
    }

    /// The cast that an operator makes of its operand.
    pub fn cast(self, to: &DataType) -> Bound {
        let span = self.span.clone();
        self.explicit_cast(to, Some(Failure::Cast), span)
    }

    /// Without a `failure`, a value that cannot be cast becomes null.
    pub fn explicit_cast(self, to: &DataType, failure: Option<Failure>, span: Span) -> Bound {
        if self.data_type == *to {
            return Ok(Self { literal: None, span, ..self });
        }
        let value = if types::is_scalar(to) { single_value(self)? } else { self };
        if !can_cast(&value.data_type, to) {
            let title = format!("cannot cast {} to {}", name(&value.data_type), name(to));
            let is_scalar = types::is_scalar(&value.data_type);
            let hint = if is_scalar { "SQL has no such conversion" } else { advice_for(&value.data_type) };
            return Err(Mistake::new(&span, title, hint));
        }
        let (target, convert) = (to.clone(), if failure.is_some() { cast } else { cast_items });
        let kernel: Kernel = Box::new(move |args, _| convert(&args[0], &target));
        Self::new(Node::Call { kernel, args: vec![value], failure }, to.clone(), span).folded()
    }
}
