//! Reads one benchmark file with the readers of a pipeline's input. Its batches are decoded on all cores.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use rayon::prelude::*;

use super::items::Items;
use super::values::{path_within, texts};
use crate::batch::{Batch, ColumnId, import};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::gpu::HostPool;
use crate::memory::{Budget, MIB};
use crate::plan::{InputRules, Plan, Renames};
use crate::source::{self, Depth, FileTypes, LoadOptions, RawBatch};
use crate::store::Entry;

/// Each thread holds a few copies of a batch, so batches are small.
const BATCH_BYTES: usize = 2 * MIB;

pub struct FileItems {
    /// Those of each batch, in order.
    pub items: Vec<Items>,
    /// The columns that were asked for and have a value in some row.
    pub found: BTreeSet<String>,
    /// The names of all columns, with the fields of structs. For JSON they may come from a sample.
    pub available: Vec<String>,
    /// Whether the file is one row that holds a list of structs, as when a JSON object wraps all of its examples.
    pub is_wrapped: bool,
}

/// With no `columns`, it reads those that hold text.
pub fn read(file: &Entry, columns: Option<&[String]>, ngram: usize) -> Result<FileItems> {
    let whole = Depth::Whole { decompressors: &Budget::new(usize::MAX), cancel: &Cancel::default() };
    let depth = if columns.is_some() { Depth::ShortSample } else { whole };
    let types = FileTypes::read(file, &InputRules::for_any_column(Renames::default()), depth)?;
    let schema = types.schema(import::FieldUse::WRITTEN);
    let with_text = || schema.fields().iter().filter(|field| holds_text(field)).map(|field| field.name().clone());
    let columns = columns.map_or_else(|| with_text().collect(), <[String]>::to_vec);

    // A column's name may be that of a top-level column, or begin with one and a dot.
    let tops = columns.iter().flat_map(|name| name.match_indices('.').map(|(dot, _)| &name[..dot]).chain([&**name]));
    let field = |top: &str| match types {
        // JSON is taken as it is written, so that a key may have a number in one row and a list in the next.
        FileTypes::Json(_) => Some(import::json_field(top).into()),
        FileTypes::Stored { .. } => schema.fields().find(top).map(|(_, field)| field.clone()),
    };
    let fields = BTreeSet::from_iter(tops).into_iter().filter_map(field).collect();
    let batches = FileReader { file, fields, columns: &columns, ngram }.read_all()?;

    let found = batches.iter().flat_map(|batch| &batch.found).map(|&column| columns[column].clone()).collect();
    let available = schema.fields().iter().flat_map(|field| names_in(field)).collect();
    let is_read =
        |field: &&FieldRef| columns.iter().any(|name| path_within(&format!(".{name}"), field.name()).is_some());
    let is_wrapped = batches.iter().map(|batch| batch.items.counts.rows).sum::<u64>() == 1
        && schema.fields().iter().filter(is_read).any(|field| holds_structs(field));
    Ok(FileItems { items: batches.into_iter().map(|batch| batch.items).collect(), found, available, is_wrapped })
}

fn holds_structs(field: &Field) -> bool {
    import::list_item(field.data_type()).is_some_and(|(item, _)| import::struct_fields(item).is_some())
}

/// Whether a column has strings in it, and no bytes such as an image's.
fn holds_text(field: &Field) -> bool {
    let has = |wanted: fn(&DataType) -> bool| {
        import::any_field(field, &|field| wanted(import::without_dictionary(field.data_type())))
    };
    has(DataType::is_string) && !has(DataType::is_binary)
}

fn names_in(field: &Field) -> Vec<String> {
    let children = import::struct_fields(field).into_iter().flatten().flat_map(|child| names_in(child));
    [field.name().clone()].into_iter().chain(children.map(|child| format!("{}.{child}", field.name()))).collect()
}

struct FileReader<'a> {
    file: &'a Entry,
    /// The top-level columns to load. Their indices are their ids in a batch.
    fields: Vec<FieldRef>,
    columns: &'a [String],
    ngram: usize,
}

struct BatchItems {
    items: Items,
    /// The indices of the columns that have a value in some row.
    found: Vec<usize>,
}

impl FileReader<'_> {
    fn read_all(&self) -> Result<Vec<BatchItems>> {
        let (plan, pool, mut all) = (Arc::new(Plan::reading_fields(&self.fields)), HostPool::new(0), Vec::new());
        for extent in source::split(self.file)? {
            let mut reader = Some(source::open(self.file, &extent, &plan)?);
            let raw_batches = std::iter::from_fn(|| {
                let next = reader.as_mut()?.next(BATCH_BYTES).transpose();
                reader.take_if(|_| !matches!(next, Some(Ok(_))));
                next
            });
            let load = |raw: Box<dyn RawBatch>| self.items(&raw.load(&LoadOptions { pool: &pool, on_device: &[] })?);
            let mut batches: Vec<_> =
                raw_batches.enumerate().par_bridge().map(|(index, raw)| (index, raw.and_then(load))).collect();
            batches.sort_by_key(|(index, _)| *index);
            all.extend(batches.into_iter().map(|(_, batch)| batch).collect::<Result<Vec<_>>>()?);
        }
        Ok(all)
    }

    fn items(&self, batch: &Batch) -> Result<BatchItems> {
        // Skipping a benchmark's row would leave its copies in the corpus, so `on_error` does not apply.
        if let Some(bad) = batch.bad_rows().iter().min_by_key(|bad| bad.row) {
            return Err(Error::input(&self.file.location, format!("{}: {}", bad.place, bad.cause)));
        }
        let mut columns = self.columns.iter().map(|name| self.column(name, batch)).collect::<Result<Vec<_>>>()?;
        let found = (0..columns.len()).filter(|&column| columns[column].iter().any(Option::is_some)).collect();
        let mut items = Items::default();
        for row in 0..batch.rows() {
            items.add_row(&Vec::from_iter(columns.iter_mut().filter_map(|texts| texts[row].take())), self.ngram);
        }
        items.words.shrink_to_fit();
        Ok(BatchItems { items, found })
    }

    /// The text of the column `name` in each row.
    fn column(&self, name: &str, batch: &Batch) -> Result<Vec<Option<String>>> {
        let (path, mut all) = (format!(".{name}"), vec![None; batch.rows()]);
        for (index, field) in self.fields.iter().enumerate() {
            let Some(rest) = path_within(&path, field.name()) else { continue };
            let array = batch.arrow(ColumnId(index))?;
            let found = texts(field, &array, rest).map_err(|cause| {
                let row = (0..batch.rows()).find(|&row| texts(field, &array.slice(row, 1), rest).is_err());
                let place = batch.origin().place(row.unwrap_or(0));
                Error::input(&self.file.location, format!("{place}, column `{name}`: {cause}"))
            })?;
            all.iter_mut().zip(found).for_each(|(text, found)| *text = text.take().or(found));
        }
        Ok(all)
    }
}
