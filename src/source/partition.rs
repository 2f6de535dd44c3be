//! Hive partitions: folders named like `lang=en`, which give a column that has one value for each file.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray, UInt32Array};
use arrow_schema::{DataType, Field, Fields};
use percent_encoding::percent_decode_str;

use super::amend::{AddedMemory, amend};
use super::reader::Reader;
use crate::batch::Batch;
use crate::batch::import::type_name;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::store::Location;

/// The folder's value for rows whose value is null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The partition columns of these files. One is int64 if all its values are integers, and else a string.
pub fn partition_fields<'a>(files: impl Iterator<Item = &'a Location>) -> Result<Fields> {
    let (mut all_integers, mut last_folder) = (BTreeMap::new(), None);
    for folder in files.map(Location::parent) {
        if last_folder.as_ref() == Some(&folder) {
            continue;
        }
        for (name, value) in values(&folder)? {
            let is_integer = value.is_none_or(|text| text.parse::<i64>().is_ok());
            *all_integers.entry(name).or_insert(true) &= is_integer;
        }
        last_folder = Some(folder);
    }
    let field = |(name, is_integer)| Field::new(name, if is_integer { DataType::Int64 } else { DataType::Utf8 }, true);
    Ok(all_integers.into_iter().map(field).collect())
}

/// If a name is repeated, the innermost folder counts.
fn values(folder: &Location) -> Result<BTreeMap<String, Option<String>>> {
    // A `%` that starts no escape, or escapes that are not UTF-8, are part of the name.
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or(text.to_owned(), String::from);
    let path = folder.absolute()?.to_string();
    let pairs = path.split('/').filter_map(|name| name.split_once('=')).filter(|(name, _)| !name.is_empty());
    Ok(pairs.map(|(name, value)| (decode(name), (value != NULL).then(|| decode(value)))).collect())
}

/// One file's value for each partition column of a plan.
#[derive(Clone)]
pub(super) struct Partition {
    plan: Arc<Plan>,
    values: Arc<[ArrayRef]>,
}

impl Partition {
    /// A stage must have its column in every file. One that is only written is null where the path lacks it.
    pub fn of(file: &Location, plan: &Arc<Plan>) -> Result<Self> {
        let mut found = if plan.partitions.is_empty() { BTreeMap::new() } else { values(&file.parent())? };
        let value = |(id, field): &(_, Arc<Field>)| {
            let name = field.name();
            let text = match found.remove(name) {
                None if plan.stages.iter().any(|stage| stage.reads.contains(id)) && !plan.may_lack(*id) => {
                    return Err(Error::input(file, format!("it lies in no partition folder `{name}=…`")));
                }
                value => value.flatten(),
            };
            let exact = arrow_cast::CastOptions { safe: false, ..Default::default() };
            let misfit =
                || format!("its partition `{name}={}` is not {}", text.as_deref().unwrap_or(NULL), type_name(field));
            arrow_cast::cast_with_options(&StringArray::from(vec![text.clone()]), field.data_type(), &exact)
                .map_err(|_| Error::input(file, misfit()))
        };
        Ok(Self { plan: plan.clone(), values: plan.partitions.iter().map(value).collect::<Result<_>>()? })
    }

    /// Adds the values to every batch of `reader`.
    pub fn add_to(&self, reader: Box<dyn Reader>) -> Box<dyn Reader> {
        if self.values.is_empty() {
            return reader;
        }
        let partition = self.clone();
        amend(reader, AddedMemory::default(), move |_| {
            let partition = partition.clone();
            Ok(Box::new(move |batch| partition.put(batch)))
        })
    }

    fn put(&self, batch: &mut Batch) -> Result<()> {
        let first_row = UInt32Array::from(vec![0; batch.rows()]);
        for ((id, _), value) in self.plan.partitions.iter().zip(self.values.iter()) {
            let repeated = arrow_select::take::take(value, &first_row, None);
            batch.put_arrow(*id, repeated.map_err(|error| Error::input(&batch.origin().file, error))?);
        }
        Ok(())
    }
}
