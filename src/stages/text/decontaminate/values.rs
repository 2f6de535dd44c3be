//! Makes text of a benchmark's values, whatever their type.
//!
//! The values within a list or a struct are joined by spaces, in their order. A path picks a field of a struct, also of
//! the structs in a list. It is written as `.choices.text`, and what is left of it is passed down as it is followed.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use serde_json::value::RawValue;

use crate::batch::import;
use crate::error::BoxedError;
use crate::limits::NESTING;

/// What is left of `path` within the field called `name`, or `None` if it leads elsewhere. A name may hold dots.
pub fn path_within<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    let rest = if path.is_empty() { path } else { path.strip_prefix('.')?.strip_prefix(name)? };
    (rest.is_empty() || rest.starts_with('.')).then_some(rest)
}

/// The text at `path` in each row. It is `None` where there is no value.
pub fn texts(field: &Field, array: &ArrayRef, path: &str) -> Result<Vec<Option<String>>, BoxedError> {
    let rows = 0..array.len();
    let if_valid = |row: usize, text: Option<String>| text.filter(|_| array.is_valid(row));
    let nested = |item: &Field, values: &ArrayRef, offsets: &[i64]| {
        let (first, end) = (offsets[0] as usize, offsets[array.len()] as usize);
        let items = texts(item, &values.slice(first, end - first), path)?;
        let of_row = |row: usize| &items[offsets[row] as usize - first..offsets[row + 1] as usize - first];
        Ok(rows.clone().map(|row| if_valid(row, join(of_row(row).iter().flatten()))).collect())
    };
    match (array.data_type(), import::list_item(array.data_type())) {
        (DataType::Dictionary(_, values), _) => texts(field, &arrow_cast::cast(array, values)?, path),
        (_, Some((item, _))) => {
            let lists = arrow_cast::cast(array, &DataType::LargeList(item.clone().into()))?;
            nested(item, lists.as_list::<i64>().values(), lists.as_list::<i64>().offsets())
        }
        (DataType::Map(..), _) => {
            let map = array.as_map();
            let offsets: Vec<i64> = map.offsets().iter().map(|&offset| offset.into()).collect();
            nested(&map.entries().fields()[1], map.values(), &offsets)
        }
        (DataType::Struct(fields), _) => {
            let children = fields.iter().zip(array.as_struct().columns());
            let picked =
                children.filter_map(|(field, child)| Some(texts(field, child, path_within(path, field.name())?)));
            let picked = picked.collect::<Result<Vec<_>, _>>()?;
            Ok(rows.map(|row| if_valid(row, join(picked.iter().filter_map(|child| child[row].as_ref())))).collect())
        }
        _ if import::is_json(field) => {
            strings(array)?.into_iter().map(|json| json.map_or(Ok(None), |json| json_text(json, path, 0))).collect()
        }
        _ if !path.is_empty() => Ok(vec![None; array.len()]),
        _ if import::is_text(field) => Ok(strings(array)?.into_iter().map(|text| text.map(str::to_owned)).collect()),
        _ => {
            let written = arrow_cast::cast(array, &DataType::Utf8)?;
            Ok(written.as_string::<i32>().iter().map(|text| scalar_text(text?)).collect())
        }
    }
}

fn strings(array: &ArrayRef) -> Result<Vec<Option<&str>>, BoxedError> {
    let rows = import::byte_rows(array).into_iter().map(|bytes| bytes.map(str::from_utf8).transpose());
    rows.collect::<Result<_, _>>().map_err(|_| "it holds bytes that are not UTF-8 text".into())
}

fn json_text(json: &str, path: &str, depth: usize) -> Result<Option<String>, BoxedError> {
    let invalid = |error| format!("it holds a value that is not standard JSON, such as NaN in a list ({error})");
    let json = json.trim_ascii();
    let children: Vec<(&RawValue, &str)> = match json.as_bytes().first() {
        _ if depth > NESTING => return Err(format!("it is nested more than {NESTING} levels deep").into()),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json).map_err(invalid)?;
            items.into_iter().map(|item| (item, path)).collect()
        }
        Some(b'{') => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(json).map_err(invalid)?;
            let mut picked: Vec<_> =
                members.into_iter().filter_map(|(key, value)| Some((value, path_within(path, &key)?))).collect();
            // The values are slices of the text, so this puts them back in its order.
            picked.sort_by_key(|(value, _)| value.get().as_ptr());
            picked
        }
        _ if !path.is_empty() => return Ok(None),
        Some(b'"') => {
            let text =
                serde_json::from_str(json).map_err(|_| "it has half of a surrogate pair, which is not valid in UTF-8");
            return Ok(Some(text?));
        }
        _ => return Ok(scalar_text(json)),
    };
    let texts = children.into_iter().map(|(child, path)| json_text(child.get(), path, depth + 1));
    Ok(join(texts.collect::<Result<Vec<_>, _>>()?.iter().flatten()))
}

/// A number or the like. pandas writes a missing value as `NaN`, and then the whole numbers of that column as `18.0`.
fn scalar_text(written: &str) -> Option<String> {
    (!matches!(written, "null" | "NaN")).then(|| written.strip_suffix(".0").unwrap_or(written).to_owned())
}

/// `None` if there is nothing to join.
fn join<'a>(mut texts: impl Iterator<Item = &'a String>) -> Option<String> {
    let first = texts.next()?.clone();
    Some(texts.fold(first, |all, text| all + " " + text))
}
