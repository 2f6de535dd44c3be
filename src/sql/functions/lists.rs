//! Functions of lists, and the fields of structs. Positions count from 1.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int32Array, ListArray, UInt32Array, new_empty_array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType::{self, Boolean, Float64, Int32, Int64, Null, Struct};
use arrow_select::interleave::interleave;
use arrow_select::take::take;

use super::Parameter::{Any, Integer, List, Text};
use super::arithmetic::{from_unscaled, unscaled};
use super::compare::{Extreme, check_ordered, comparator};
use super::{Call, Definition, index_of, integer_at, substrings, text_at};
use crate::batch::{group_items, item};
use crate::plan::{find_spelling, list_choices};
use crate::sql::cast::from_stored;
use crate::sql::coerce::{Purpose, common_type, mismatch, unify};
use crate::sql::expr::{Bound, Expr, Node};
use crate::sql::kernel::{Computed, Limits, map_rows, map_text, valid_rows};
use crate::sql::parse::Name;
use crate::sql::source::Mistake;
use crate::sql::types::{self, MAX_DIGITS, TEXT, list_of};

pub const FUNCTIONS: &[Definition] = &[
    (&["LIST"], "…", literal),
    (&["INDEX"], "list, position", index),
    (&["list_max"], "list", |call| extreme(call, Extreme::Max)),
    (&["list_min"], "list", |call| extreme(call, Extreme::Min)),
    (&["list_sum"], "list", sum),
    (&["list_avg"], "list", sum),
    (&["list_position", "list_indexof", "array_position"], "list, value", search),
    (&["list_contains", "list_has", "array_contains"], "list, value", search),
    (&["flatten"], "list of lists", flatten),
    (&["array_to_string"], "list, separator", to_text),
];

/// The items of all lists in an array.
fn items(lists: &ArrayRef) -> &ArrayRef {
    lists.as_list::<i32>().values()
}

/// Where a row's items are among [`items`].
fn range(lists: &ArrayRef, row: usize) -> Range<usize> {
    let offsets = lists.as_list::<i32>().value_offsets();
    offsets[row] as usize..offsets[row + 1] as usize
}

/// Like [`range`], without the null items.
fn valid_items(lists: &ArrayRef, row: usize) -> impl Iterator<Item = usize> {
    let nulls = items(lists).nulls();
    range(lists, row).filter(move |&index| nulls.is_none_or(|nulls| nulls.is_valid(index)))
}

fn item_type(list: &Expr) -> DataType {
    types::item_type(&list.data_type).cloned().unwrap_or(Null)
}

/// Builds lists from the items of `sources`. `row` gives the source and the index of each item of a row.
fn gather<I: Iterator<Item = (usize, usize)>>(
    sources: &[&dyn Array],
    rows: usize,
    nulls: Option<NullBuffer>,
    limits: Limits,
    row: impl Fn(usize) -> I,
) -> Computed {
    let (mut picked, mut lengths) = (Vec::new(), Vec::new());
    for index in 0..rows {
        let start = picked.len();
        picked.extend(row(index));
        lengths.push(picked.len() - start);
        limits.check(size_of_val(&picked[..]))?;
    }
    Ok(group_items(interleave(sources, &picked)?, lengths, nulls)?)
}

/// Builds a list of strings for each row of `texts`, or null for a null. `fill` is called for every row in turn.
pub fn of_texts(
    texts: &ArrayRef,
    limits: Limits,
    mut fill: impl FnMut(Option<&str>, &mut dyn FnMut(Option<&str>) -> Computed<()>) -> Computed<()>,
) -> Computed {
    const VIEW_BYTES: usize = 16;
    let (mut lists, mut bytes) = (ListBuilder::new(StringViewBuilder::new()).with_field(item(TEXT)), 0);
    for text in texts.as_string_view() {
        fill(text, &mut |part| {
            bytes += VIEW_BYTES + part.map_or(0, str::len);
            limits.check(bytes).map(|()| lists.values().append_option(part))
        })?;
        lists.append(text.is_some());
    }
    Ok(Arc::new(lists.finish()))
}

fn literal(call: Call) -> Bound {
    if call.args.is_empty() {
        let empty = ListArray::new(item(Null), OffsetBuffer::new_zeroed(1), new_empty_array(&Null), None);
        return Ok(Expr::constant(Arc::new(empty), call.span));
    }
    let (args, data_type) = unify(call.args, Purpose::Choice)?;
    Call { args, ..call }.apply(list_of(data_type), |args, limits| {
        let sources = Vec::from_iter(args.iter().map(Arc::as_ref));
        gather(&sources, args[0].len(), None, limits, |row| (0..args.len()).map(move |source| (source, row)))
    })
}

/// `||` of two lists.
pub fn join(call: Call) -> Bound {
    let (args, data_type) = unify(call.args, Purpose::Choice)?;
    Call { args, ..call }.apply(data_type, |args, limits| {
        let nulls = NullBuffer::union(args[0].nulls(), args[1].nulls());
        gather(&[items(&args[0]), items(&args[1])], args[0].len(), nulls, limits, |row| {
            (0..2).flat_map(move |source| range(&args[source], row).map(move |index| (source, index)))
        })
    })
}

fn flatten(call: Call) -> Bound {
    let call = call.takes(&[List])?;
    let inner = item_type(&call.args[0]);
    if types::item_type(&inner).is_none() {
        return Err(Mistake { hint: "leave out `flatten`".to_owned(), ..call.args[0].is_not("a list of lists") });
    }
    call.apply(inner, |args, limits| {
        let (outer, inner) = (&args[0], items(&args[0]));
        gather(&[items(inner)], outer.len(), outer.nulls().cloned(), limits, |row| {
            valid_items(outer, row).flat_map(|list| range(inner, list)).map(|index| (0, index))
        })
    })
}

pub fn length(call: Call) -> Bound {
    call.apply(Int64, |args, _| Ok(arrow_cast::cast(&arrow_string::length::length(&args[0])?, &Int64)?))
}

/// Takes one item, or none, from each list of the first argument.
fn pick(args: &[ArrayRef], index: impl Fn(usize) -> Option<usize>) -> Computed {
    let indices = map_rows::<UInt32Array, _>(args, |row| Some(index(row)? as u32))?;
    Ok(take(items(&args[0]), &indices, None)?)
}

fn index(call: Call) -> Bound {
    if call.args[0].data_type == TEXT {
        return substrings::character_at(call);
    }
    let call = call.takes(&[List, Integer])?;
    let result = item_type(&call.args[0]);
    call.apply(result, |args, _| {
        pick(args, |row| {
            let range = range(&args[0], row);
            Some(range.start + index_of(integer_at(args, 1, row), range.len())?)
        })
    })
}

/// Of a list of lists it gives a list. Where one value is needed, that stands for the extreme of all the values.
fn extreme(call: Call, extreme: Extreme) -> Bound {
    let call = call.takes(&[List])?;
    check_ordered(&call.args[0])?;
    let result = item_type(&call.args[0]);
    let found = call.apply(result, move |args, _| {
        let order = comparator(items(&args[0]), items(&args[0]))?;
        let better = |best, next| if order(next, best) == extreme.order() { next } else { best };
        pick(args, |row| valid_items(&args[0], row).reduce(better))
    })?;
    Ok(Expr { single_value: Some(extreme), ..found })
}

/// The value that a list stands for where a single one is needed. Any other expression is returned as it is.
pub fn single_value(value: Expr) -> Bound {
    let Some(wanted) = value.single_value.filter(|_| value.data_type.is_nested()) else { return Ok(value) };
    let span = value.span.clone();
    // The lists that `list_max` chose from are searched, since its choice need not hold the largest value.
    let mut list = match value.node {
        Node::Call { mut args, .. } => args.remove(0),
        _ => value,
    };
    while types::item_type(&item_type(&list)).is_some() {
        list = flatten(Call::on("flatten", list))?;
    }
    extreme(Call { name: "list_max", args: vec![list], span }, wanted)
}

/// `list_sum` and `list_avg`. Both ignore null items, and give null if there is no other.
fn sum(call: Call) -> Bound {
    let call = call.takes(&[List])?;
    let (item, is_mean) = (item_type(&call.args[0]), call.name == "list_avg");
    if !item.is_numeric() && item != Null {
        let hint = if types::item_type(&item).is_some() { "use `flatten(…)` first" } else { "cast it to DOUBLE[]" };
        return Err(Mistake { hint: hint.to_owned(), ..call.args[0].is_not("a list of numbers") });
    }
    if let Some((_, scale)) = types::digits(&item).filter(|_| !is_mean) {
        let result = types::decimal(MAX_DIGITS, scale);
        return call.apply(result.clone(), move |args, _| {
            let values = unscaled(items(&args[0]))?;
            let sum = |row| valid_items(&args[0], row).map(|index| values.value(index)).reduce(i128::saturating_add);
            let sums: Vec<Option<i128>> = valid_rows(args).map(|row| sum(row?)).collect();
            from_unscaled(sums.into(), &result)
        });
    }
    call.map_args(|list| list.cast(&list_of(Float64)))?.apply(Float64, move |args, _| {
        let values = items(&args[0]).as_primitive::<Float64Type>();
        map_rows::<Float64Array, _>(args, |row| {
            let add = |(sum, count), index| (sum + values.value(index), count + 1.0);
            let (sum, count) = valid_items(&args[0], row).fold((0.0, 0.0), add);
            (count > 0.0).then(|| if is_mean { sum / count } else { sum })
        })
    })
}

/// `list_position` finds a null too, while `list_contains` gives null for one unless the list is empty.
pub fn search(call: Call) -> Bound {
    let mut call = call.takes(&[List, Any])?;
    let (list, value) = (call.args.remove(0), call.args.remove(0));
    let item = item_type(&list);
    let common = common_type((&item, None), value.operand(), Purpose::Choice)
        .ok_or_else(|| mismatch(&item, &value, Purpose::Comparison))?;
    call.args = vec![list.cast(&list_of(common.clone()))?, value.cast(&common)?];
    check_ordered(&call.args[1])?;
    let is_position = call.name == "list_position";
    // A constant list may be long, so it is not repeated for each row.
    let constant = call.args[0].as_constant().cloned();
    call.args.drain(..usize::from(constant.is_some()));
    call.apply(if is_position { Int32 } else { Boolean }, move |args, _| {
        let (lists, values) = (constant.as_ref().unwrap_or(&args[0]), &args[args.len() - 1]);
        let (order, nulls) = (comparator(items(lists), values)?, values.logical_nulls());
        let rows = (0..values.len()).map(|row| {
            let list = Some(if constant.is_some() { 0 } else { row }).filter(|&list| lists.is_valid(list))?;
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            let position = range(lists, list).position(|index| order(index, row).is_eq());
            (is_position || !is_null || range(lists, list).is_empty()).then_some(position)
        });
        Ok(match is_position {
            true => Arc::new(Int32Array::from_iter(rows.map(|position| Some(position?? as i32 + 1)))),
            false => Arc::new(BooleanArray::from_iter(rows.map(|position| Some(position?.is_some())))),
        })
    })
}

/// Null items are left out.
fn to_text(call: Call) -> Bound {
    let mut call = call.takes(&[List, Text])?;
    let list = call.args.remove(0).cast(&list_of(TEXT))?;
    call.args.insert(0, list);
    call.apply_text(|args, limits| {
        let parts = items(&args[0]).as_string_view();
        map_text(args, limits, |row, text| {
            valid_items(&args[0], row).enumerate().try_for_each(|(count, index)| {
                text.push(if count > 0 { text_at(args, 1, row) } else { "" })?;
                text.push(parts.value(index))
            })
        })
    })
}

/// `value.name`.
pub fn field(value: Expr, name: &Name) -> Bound {
    let Struct(fields) = &value.data_type else {
        let hint = match types::item_type(&value.data_type) {
            Some(Struct(_)) => format!("pick an item first, as in `…[1].{}`", name.text),
            _ => "only a struct has fields".to_owned(),
        };
        return Err(Mistake::new(
            &name.span,
            format!("{} has no field `{}`", types::name(&value.data_type), name.text),
            hint,
        ));
    };
    let names = Vec::from_iter(fields.iter().map(|field| field.name().as_str()));
    let Some(index) = find_spelling(&name.text, &names) else {
        let hint = format!("the fields are {}", list_choices(&name.text, &names));
        return Err(Mistake::new(&name.span, format!("no field `{}`", name.text), hint));
    };
    let (result, span) = (types::of_stored(fields[index].data_type()), value.span.start..name.span.end);
    Call { name: ".", args: vec![value], span }.apply(result.clone(), move |args, _| {
        let rows = map_rows::<UInt32Array, _>(args, |row| Some(row as u32))?;
        Ok(take(&from_stored(args[0].as_struct().column(index), &result)?, &rows, None)?)
    })
}
