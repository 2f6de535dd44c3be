//! Converts columns to the type that the plan gives them, without changing any value.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, MapArray, StructArray, UInt32Array, make_array, new_null_array};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields};
use arrow_select::take::take;

use super::error::{Drift, RowError, column_error};
use super::exact_cast::{UTC, cast, cast_exactly, parse_exactly};
use super::json_text::{self, is_json};
use super::text::{is_binary, is_string};
use super::type_name::type_name;
use super::types::{FieldIndex, entries, list_item, map_types, with_item, without_dictionary};
use crate::batch::Batch;
use crate::error::Result;

/// Whether `planned` can hold every value of the type `found`.
pub fn conforms(found: &Field, planned: &Field) -> bool {
    use DataType::{Map, Null, Struct, Timestamp};
    let types = (without_dictionary(found.data_type()), without_dictionary(planned.data_type()));
    if let Some(((found, found_len), (planned, planned_len))) = list_item(types.0).zip(list_item(types.1)) {
        return found_len.zip(planned_len).is_none_or(|(a, b)| a == b) && conforms(found, planned);
    }
    let is_bytes = |data_type| is_string(data_type) || is_binary(data_type);
    match types {
        (Null, _) => true,
        _ if is_json(planned) => true,
        (Struct(found), Struct(planned)) => {
            let (found_index, planned_index) = (FieldIndex::new(found), FieldIndex::new(planned));
            let has_place = |field: &FieldRef| planned_index.get(field.name()).is_some_and(|to| conforms(field, to));
            let is_filled = |field: &FieldRef| field.is_nullable() || found_index.get(field.name()).is_some();
            found.iter().all(has_place) && planned.iter().all(is_filled)
        }
        (Map(found, _), Map(planned, _)) => entries(found).iter().zip(entries(planned)).all(|(a, b)| conforms(a, b)),
        (Timestamp(found, zone), Timestamp(planned, to_zone)) => {
            found <= planned && zone.is_some() == to_zone.is_some()
        }
        (found, planned) => found == planned || (is_bytes(found) && is_bytes(planned)) || widens(found, planned),
    }
}

/// Whether `planned` is a wider number type than `found`. Not every 64-bit integer is a float, so the conversion checks
/// each of those.
fn widens(found: &DataType, planned: &DataType) -> bool {
    if let Some(((digits, scale), (to_digits, to_scale))) = decimal_digits(found).zip(decimal_digits(planned)) {
        return digits <= to_digits && scale <= to_scale;
    }
    let is_plain = |number: &DataType| number.is_integer() || number.is_floating();
    let loses_sign = found.is_signed_integer() && planned.is_unsigned_integer();
    let loses_fraction = found.is_floating() && planned.is_integer();
    let is_wider = found.primitive_width() < planned.primitive_width() || *planned == DataType::Float64;
    is_plain(found) && is_plain(planned) && is_wider && !loses_sign && !loses_fraction
}

/// The digits of a decimal type before and after its point.
pub(super) fn decimal_digits(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    let (Decimal32(all, scale) | Decimal64(all, scale) | Decimal128(all, scale) | Decimal256(all, scale)) = *data_type
    else {
        return None;
    };
    Some((i16::from(all) - i16::from(scale), scale.into()))
}

/// One column's way from the type that a file has to the planned one.
pub struct Conversion<'a> {
    /// The type of the values. Their array may have bytes for strings, and other kinds of list.
    pub found: &'a Field,
    pub planned: &'a Field,
    /// The column's place in the input's schema.
    pub path: &'a [String],
    /// Whether the job may give the field at a path a wider type.
    pub can_widen: &'a dyn Fn(&[String]) -> bool,
}

impl Conversion<'_> {
    /// Returns an array of exactly the planned type. A value that it cannot hold is a [`Drift`] if its field can be
    /// widened. Otherwise its row is marked as bad, as is one with a string that is not UTF-8.
    pub fn apply(&self, array: &ArrayRef, batch: &mut Batch) -> Result<ArrayRef> {
        if let Ok(converted) = convert(array, self.found, self.planned) {
            return Ok(converted);
        }
        // Each row is tried alone with `take`. A slice would still carry the other rows' values, and fail for them.
        let convert_rows =
            |rows: Vec<Option<u32>>| convert(&take(array, &UInt32Array::from(rows), None)?, self.found, self.planned);
        let mut good_rows = Vec::with_capacity(array.len());
        for row in 0..array.len() {
            let misfit = convert_rows(vec![Some(row as u32)]).err();
            good_rows.push(misfit.is_none().then_some(row as u32));
            if let Some(misfit) = misfit.filter(|_| batch.keep()[row]) {
                self.report(misfit, row, batch)?;
            }
        }
        convert_rows(good_rows).map_err(|misfit| {
            let path = [self.path, &misfit.path].concat();
            match misfit.cause {
                ArrowError::DictionaryKeyOverflowError => Drift::too_many_categories(&batch.origin().file, path),
                other => column_error(batch, &path.join("."), other),
            }
        })
    }

    fn report(
        &self,
        Misfit { path, planned, is_invalid_utf8, cause }: Misfit,
        row: usize,
        batch: &mut Batch,
    ) -> Result<()> {
        let path = [self.path, &path].concat();
        let (name, detail) = (path.join("."), format!("has a value that does not fit its type, {planned}: {cause}"));
        if is_invalid_utf8 {
            RowError::new("invalid_utf8", "is not valid UTF-8").mark_bad(batch, row, &name);
        } else if (self.can_widen)(&path) {
            let cause = format!("on {}, column `{name}` {detail}", batch.origin().place(row));
            return Err(Drift::error(&batch.origin().file, path, cause));
        } else {
            RowError::new("wrong_type", detail).mark_bad(batch, row, &name);
        }
        Ok(())
    }
}

/// For values that come from no file, so that one which does not fit is simply an error.
pub fn convert_exactly(array: &ArrayRef, found: &Field, planned: &Field) -> Result<ArrayRef, ArrowError> {
    convert(array, found, planned).map_err(|misfit| misfit.cause)
}

/// A failed conversion.
struct Misfit {
    /// The struct fields that lead to the value, and the name of the type that is planned there.
    path: Vec<String>,
    planned: String,
    is_invalid_utf8: bool,
    cause: ArrowError,
}

impl From<ArrowError> for Misfit {
    fn from(cause: ArrowError) -> Self {
        Self { path: Vec::new(), planned: String::new(), is_invalid_utf8: false, cause }
    }
}

fn convert(array: &ArrayRef, found: &Field, planned: &Field) -> Result<ArrayRef, Misfit> {
    convert_values(array, found, planned).map_err(|mut misfit| {
        if misfit.planned.is_empty() {
            misfit.planned = type_name(planned);
        }
        misfit
    })
}

fn convert_values(array: &ArrayRef, found: &Field, planned: &Field) -> Result<ArrayRef, Misfit> {
    let (stored, to) = (without_dictionary(found.data_type()), planned.data_type());
    let needs_encoding = if is_json(planned) { !is_json(found) } else { is_string(to) && stored.is_nested() };
    if array.data_type() == to && !needs_encoding && (!to.is_nested() || found.data_type() == to) {
        return Ok(array.clone());
    }
    match (array.data_type(), stored, to) {
        (DataType::Null, ..) => Ok(new_null_array(to, array.len())),
        (DataType::Dictionary(_, values), ..) => convert(&cast(array, values)?, found, planned),
        (_, _, DataType::Dictionary(_, values)) => {
            Ok(cast(&convert(array, found, &planned.clone().with_data_type(values.as_ref().clone()))?, to)?)
        }
        _ if needs_encoding
            && json_text::takes_strings_as_json(planned)
            && (is_string(stored) || is_binary(stored)) =>
        {
            let strings = convert_strings(array, &DataType::LargeUtf8)?;
            Ok(cast(&json_text::quote_unless_json(strings.as_string()), to)?)
        }
        _ if needs_encoding => {
            let plain = map_types(found, &encodable).with_nullable(true);
            Ok(cast(&json_text::encode(&convert(array, found, &plain)?, plain)?, to)?)
        }
        (_, DataType::Struct(from), DataType::Struct(to)) => convert_struct(array.as_struct(), from, to),
        (_, DataType::Map(from, _), DataType::Map(to, sorted)) => convert_map(array.as_map(), from, to, *sorted),
        _ => match list_item(stored).zip(list_item(to)) {
            Some(((from, _), (item, _))) => convert_list(array, from, to, item),
            None if array.null_count() == array.len() => Ok(new_null_array(to, array.len())),
            None if is_string(stored) || is_string(to) && is_binary(stored) => convert_strings(array, to),
            None => Ok(cast_exactly(&cast(array, &encodable(array.data_type().clone()))?, to)?),
        },
    }
}

/// The type with the same values that the JSON encoder takes. It knows no time zones by name, and a JSON key is a
/// string.
fn encodable(data_type: DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => *values,
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(unit, Some(UTC.into())),
        DataType::ListView(item) | DataType::LargeListView(item) => DataType::LargeList(item),
        DataType::Map(ref entry, sorted) if let [key, value] = entries(entry) => {
            let pair = [Arc::new(key.as_ref().clone().with_data_type(DataType::Utf8)), value.clone()];
            DataType::Map(entry.as_ref().clone().with_data_type(DataType::Struct(pair.into())).into(), sorted)
        }
        other => other,
    }
}

/// Checks that bytes are UTF-8, and parses them if the planned type is not text.
fn convert_strings(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Misfit> {
    if is_binary(to) {
        return Ok(cast(array, to)?);
    }
    let strings = cast(array, if is_string(to) { to } else { &DataType::LargeUtf8 });
    let strings = strings.map_err(|cause| Misfit { is_invalid_utf8: true, ..cause.into() })?;
    Ok(if is_string(to) { strings } else { parse_exactly(&strings, to)? })
}

/// Changes the kind of list first, and then its items.
fn convert_list(array: &ArrayRef, found: &Field, planned: &DataType, item: &Field) -> Result<ArrayRef, Misfit> {
    let held = list_item(array.data_type()).map_or(found, |(held, _)| held);
    let lists = cast(array, &with_item(planned, Arc::new(held.clone().with_nullable(true))))?.to_data();
    let items = convert(&make_array(lists.child_data()[0].clone()), found, item)?;
    Ok(make_array(lists.into_builder().data_type(planned.clone()).child_data(vec![items.to_data()]).build()?))
}

fn convert_struct(array: &StructArray, found: &Fields, planned: &Fields) -> Result<ArrayRef, Misfit> {
    let (held, found, places) = (FieldIndex::new(array.fields()), FieldIndex::new(found), FieldIndex::new(planned));
    let mut children = array.fields().iter().zip(array.columns());
    let is_lost = |(field, values): &(&FieldRef, &ArrayRef)| {
        places.get(field.name()).is_none() && values.logical_null_count() < values.len()
    };
    if let Some((lost, _)) = children.find(is_lost) {
        return Err(ArrowError::CastError(format!("it has no place for the field `{}`", lost.name())).into());
    }
    let child = |field: &FieldRef| match held.position(field.name()).zip(found.get(field.name())) {
        Some((position, from)) => convert(array.column(position), from, field).map_err(|mut misfit| {
            misfit.path.insert(0, field.name().clone());
            misfit
        }),
        None => Ok(new_null_array(field.data_type(), array.len())),
    };
    let children = planned.iter().map(child).collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(planned.clone(), children, array.nulls().cloned(), array.len())?))
}

/// Writers name the key and value fields as they like, so the fields are matched by position.
fn convert_map(map: &MapArray, found: &Field, planned: &FieldRef, sorted: bool) -> Result<ArrayRef, Misfit> {
    let children = map.entries().columns().iter().zip(entries(found)).zip(entries(planned));
    let children = children.map(|((child, from), to)| convert(child, from, to)).collect::<Result<_, _>>();
    // A path does not lead into a map.
    let children = children.map_err(|misfit| Misfit { path: Vec::new(), ..misfit })?;
    let pairs = StructArray::try_new(entries(planned).into(), children, None)?;
    Ok(Arc::new(MapArray::try_new(planned.clone(), map.offsets().clone(), pairs, map.nulls().cloned(), sorted)?))
}
