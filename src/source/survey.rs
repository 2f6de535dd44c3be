//! Finds one schema for many files, from the types that each stores or the values that each has.

use std::sync::Arc;

use arrow_schema::{Field, FieldRef, Fields, Schema, SchemaRef};

use super::file::InputFile;
use super::format::Format;
use super::jsonl::{self, ObservedRows};
use super::{columns, ipc, parquet};
use crate::batch::import::{self, FieldIndex, FieldUse, merge_fields};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::Budget;
use crate::plan::{InputRules, Plan};
use crate::store::Entry;

/// How much of a JSON file is read. The other formats state their types.
#[derive(Clone, Copy)]
pub enum Depth<'a> {
    /// Enough to plan a pipeline for this file alone.
    LongSample,
    ShortSample,
    /// Files that are read at once share a budget, since a zstd window alone can take 2 GiB.
    Whole {
        decompressors: &'a Budget,
        cancel: &'a Cancel,
    },
}

/// The types in one file, under the names that the pipeline has for its columns.
pub enum FileTypes {
    /// `with_values` has the null type for the columns that have none.
    Stored {
        declared: Fields,
        with_values: Fields,
    },
    Json(Box<ObservedRows>),
}

impl FileTypes {
    /// Leaves out the columns that `rules` do not need.
    pub fn read(file: &Entry, rules: &InputRules, depth: Depth) -> Result<Self> {
        Self::read_within(file, rules, depth, usize::MAX)
    }

    /// `None` if the file has so many keys that their types take more than `max_bytes`.
    pub fn read_if_small(file: &Entry, rules: &InputRules, depth: Depth, max_bytes: usize) -> Result<Option<Self>> {
        let types = Self::read_within(file, rules, depth, max_bytes)?;
        Ok(Some(types).filter(|types| !matches!(types, Self::Json(rows) if rows.is_full())))
    }

    fn read_within(file: &Entry, rules: &InputRules, depth: Depth, max_bytes: usize) -> Result<Self> {
        let input = InputFile::open(file)?;
        tracing::debug!(file = ?input.name, format = ?input.format, "reading a schema");
        let needed = |fields: &Fields| -> Result<Fields> {
            let fields = columns::renamed(fields, &rules.renames).map_err(|cause| input.error(cause))?;
            Ok(fields.iter().filter(|field| rules.needs(field.name())).cloned().collect())
        };
        let stored = |declared: &Fields, with_values: &Fields| {
            Ok(Self::Stored { declared: needed(declared)?, with_values: needed(with_values)? })
        };
        input.catch_damage(|| match input.format {
            Format::Parquet => {
                parquet::fields(&input).and_then(|[declared, with_values]| stored(&declared, &with_values))
            }
            Format::Ipc => ipc::schema(&input).and_then(|schema| stored(&schema.fields, &schema.fields)),
            Format::JsonLines => Ok(Self::Json(jsonl::observe(&input, rules, depth, max_bytes)?.into())),
        })
    }

    /// Whether the file has what the stages read. One that has not will be refused, so its types do not count.
    pub fn suits(&self, plan: &Plan) -> bool {
        match self {
            Self::Stored { with_values, .. } => columns::check_stage_columns(with_values, plan).is_ok(),
            Self::Json(rows) => plan.inputs.iter().all(|column| !plan.requires(column) || rows.may_have(&column.path)),
        }
    }

    /// The schema of this file alone.
    pub fn schema(&self, uses: FieldUse) -> SchemaRef {
        Arc::new(Schema::new(match self {
            Self::Stored { declared, .. } => declared.clone(),
            Self::Json(rows) => rows.fields(None, uses),
        }))
    }
}

#[derive(Default)]
pub struct Survey {
    stored: Fields,
    /// The fields of the last Parquet or Arrow file, which the next one usually repeats.
    last_stored: Fields,
    json: ObservedRows,
}

impl Survey {
    pub fn add(&mut self, types: &FileTypes, uses: FieldUse) {
        self.add_pinned(types, FieldUse::UNKNOWN, uses);
    }

    /// Adds a file as if it stored the types that `pins` give its fields.
    pub fn add_pinned(&mut self, types: &FileTypes, pins: FieldUse, uses: FieldUse) {
        let fields = match types {
            FileTypes::Stored { with_values, .. } if pins.is_named() => pins.pin_all(with_values),
            FileTypes::Stored { with_values, .. } => with_values.clone(),
            FileTypes::Json(rows) => {
                self.json.merge(rows, pins);
                if !pins.is_named() {
                    return;
                }
                pins.only_pinned(&rows.fields(None, pins))
            }
        };
        if !fields.is_empty() && fields != self.last_stored {
            self.stored = merge_fields(&self.stored, &fields, uses);
            self.last_stored = fields;
        }
    }

    /// The schema that holds the values of the files that were added. It keeps as much of `planned` as they allow.
    pub fn schema(&self, planned: Option<&Schema>, uses: FieldUse) -> SchemaRef {
        let starting_from = |first| merge_fields(&self.json.fields(first, uses), &self.stored, uses);
        let planned = planned.map(Schema::fields);
        let merged = starting_from(planned);
        if self.stored.is_empty() {
            return Arc::new(Schema::new(merged));
        }
        // A planned type may come from nulls, or from dates in JSON. Where it conflicts with a stored one, that may do.
        let (from_stored, none) = (starting_from(Some(&self.stored)), Fields::empty());
        let (from_stored, planned) = (FieldIndex::new(&from_stored), FieldIndex::new(planned.unwrap_or(&none)));
        let better = |field: &FieldRef| {
            let may_change = planned.get(field.name()).is_none_or(|planned| json_fields(planned) == 0);
            let other = from_stored.get(field.name()).filter(|other| json_fields(other) < json_fields(field));
            other.filter(|_| may_change).unwrap_or(field).clone()
        };
        Arc::new(Schema::new(merged.iter().map(better).collect::<Fields>()))
    }
}

/// How many fields in `field` are JSON text.
fn json_fields(field: &Field) -> usize {
    usize::from(import::is_json(field))
        + import::children(field.data_type()).into_iter().map(json_fields).sum::<usize>()
}
