//! Finds one schema for many files, from the types that each stores or the values that each has.

use std::sync::Arc;

use arrow_schema::{Fields, Schema, SchemaRef};

use super::file::InputFile;
use super::format::Format;
use super::jsonl::{self, ObservedRows};
use super::{columns, ipc, parquet};
use crate::batch::import::{FieldUse, merge_fields};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::plan::{InputRules, Plan};
use crate::store::Entry;

/// How much of a JSON file is read. The other formats state their types.
#[derive(Clone, Copy)]
pub enum Depth<'a> {
    /// Enough to plan a pipeline for this file alone.
    LongSample,
    ShortSample,
    Whole(&'a Cancel),
}

/// The types in one file, under the names that the pipeline has for its columns.
pub enum FileTypes {
    Stored(Fields),
    Json(Box<ObservedRows>),
}

impl FileTypes {
    /// Leaves out the columns that `rules` do not need.
    pub fn read(file: &Entry, rules: &InputRules, depth: Depth) -> Result<Self> {
        let input = InputFile::open(file)?;
        tracing::debug!(file = ?input.name, format = ?input.format, "reading a schema");
        let stored = |schema: Schema| {
            let fields = columns::renamed(&schema.fields, &rules.renames).map_err(|cause| input.error(cause))?;
            Ok(Self::Stored(fields.iter().filter(|field| rules.needs(field.name())).cloned().collect()))
        };
        input.catch_damage(|| match input.format {
            Format::Parquet => stored(parquet::schema(&input)?),
            Format::Ipc => stored(ipc::schema(&input)?),
            Format::JsonLines => Ok(Self::Json(jsonl::observe(&input, rules, depth)?.into())),
        })
    }

    /// Whether the file has what the stages read. One that has not will be refused, so its types do not count.
    pub fn suits(&self, plan: &Plan) -> bool {
        match self {
            Self::Stored(fields) => columns::check_stage_columns(fields, plan).is_ok(),
            Self::Json(rows) => plan.computed_on().all(|column| rows.may_have(&column.path)),
        }
    }

    /// The schema of this file alone.
    pub fn schema(&self, uses: FieldUse) -> SchemaRef {
        let mut survey = Survey::default();
        survey.add(self, uses);
        survey.schema(None, uses)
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
        match types {
            FileTypes::Stored(fields) if *fields == self.last_stored => {}
            FileTypes::Stored(fields) => {
                self.stored = merge_fields(&self.stored, fields, uses);
                self.last_stored = fields.clone();
            }
            FileTypes::Json(rows) => self.json.merge(rows),
        }
    }

    /// The schema that holds the values of the files that were added. It keeps as much of `planned` as they allow.
    pub fn schema(&self, planned: Option<&Schema>, uses: FieldUse) -> SchemaRef {
        let with_json = self.json.fields(planned.map(Schema::fields), uses);
        Arc::new(Schema::new(merge_fields(&with_json, &self.stored, uses)))
    }
}
