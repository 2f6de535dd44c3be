//! Logic, and the forms that choose between values.

use std::sync::Arc;

use arrow_arith::boolean;
use arrow_array::BooleanArray;
use arrow_array::cast::AsArray;
use arrow_schema::DataType::{Boolean, Null};

use super::compare::comparable;
use super::{Call, Definition};
use crate::sql::coerce::{Purpose, unify};
use crate::sql::expr::{Bound, Expr, Node};

pub const FUNCTIONS: &[Definition] = &[
    (&["AND"], "…", logic),
    (&["OR"], "…", logic),
    (&["NOT"], "condition", not),
    (&["IS NULL"], "value", |call| call.apply(Boolean, |args, _| Ok(Arc::new(boolean::is_null(&args[0])?)))),
    (&["IS TRUE"], "condition", is_truth_value),
    (&["IS FALSE"], "condition", is_truth_value),
    (&["CASE"], "…", case),
    (&["CASE OF"], "…", case),
    (&["if"], "condition, then, otherwise", case),
    (&["coalesce", "ifnull"], "value, …", coalesce),
    (&["try"], "value", attempt),
];

fn logic(call: Call) -> Bound {
    let Call { name, args, span } = call.map_args(Expr::into_condition)?;
    Ok(Expr::new(Node::Logic { decisive: name == "OR", terms: args }, Boolean, span))
}

fn not(call: Call) -> Bound {
    call.map_args(Expr::into_condition)?.apply(Boolean, |args, _| Ok(Arc::new(boolean::not(args[0].as_boolean())?)))
}

fn is_truth_value(call: Call) -> Bound {
    let wanted = Some(call.name == "IS TRUE");
    call.map_args(Expr::into_condition)?.apply(Boolean, move |args, _| {
        Ok(Arc::new(BooleanArray::from(Vec::from_iter(args[0].as_boolean().iter().map(|value| value == wanted)))))
    })
}

/// The arguments are the operand of a `CASE OF`, a test and a result for each branch, and the `ELSE` if there is one.
fn case(Call { name, args, span }: Call) -> Bound {
    let mut args = args.into_iter();
    let mut tests = Vec::from_iter(args.by_ref().take(usize::from(name == "CASE OF")));
    let has_operand = !tests.is_empty();
    // The `ELSE` comes first in finding the common type.
    let otherwise = if args.len() % 2 == 1 { args.next_back() } else { None };
    let mut results = vec![otherwise.unwrap_or_else(|| Expr::null(&Null, span.clone()))];
    while let Some((test, result)) = args.next().zip(args.next()) {
        tests.push(test);
        results.push(result);
    }

    let mut tests = match has_operand {
        true => comparable(tests)?,
        false => tests.into_iter().map(Expr::into_condition).collect::<Bound<_>>()?,
    };
    let (mut results, data_type) = unify(results, Purpose::Choice)?;
    let (operand, otherwise) = (has_operand.then(|| Box::new(tests.remove(0))), Box::new(results.remove(0)));
    Ok(Expr::new(
        Node::Case { operand, branches: tests.into_iter().zip(results).collect(), otherwise },
        data_type,
        span,
    ))
}

pub fn coalesce(call: Call) -> Bound {
    let (choices, data_type) = unify(call.args, Purpose::Choice)?;
    Ok(Expr::new(Node::Coalesce(choices), data_type, call.span))
}

fn attempt(mut call: Call) -> Bound {
    let value = call.args.remove(0);
    let data_type = value.data_type.clone();
    Ok(Expr::new(Node::Try(Box::new(value)), data_type, call.span))
}
