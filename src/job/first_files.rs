//! The first file of each input table, from which a pipeline's first draft is planned.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{Fields, Schema, SchemaRef};

use super::input_pool::InputPool;
use super::inputs::InputFiles;
use super::schema_source::SchemaSource;
use super::survey;
use crate::batch::import::{FieldUse, FieldUses};
use crate::error::{Error, Result};
use crate::pipeline::{InputSchema, PipelineFile};
use crate::plan::{InputRules, OnError};
use crate::source::{FileTypes, Survey};
use crate::store::Entry;

pub struct FirstFile<'a> {
    /// The index of its table.
    pub table: usize,
    pub source: SchemaSource,
    pub types: FileTypes,
    /// The table's other files whose types are to be read.
    pub others: Vec<&'a Entry>,
    rules: InputRules,
    /// The `types` of an `[[input]]`. Those of a lone `[input]` are not here, as they apply to the finished schema.
    pins: FieldUses,
}

impl<'a> FirstFile<'a> {
    /// One for each table that has a readable file, and at least one. `names` are the files to survey.
    ///
    /// A column that a stage reads keeps the kind of value that it has first, so the tables that stages skip come last.
    pub fn all(
        pipeline: &PipelineFile,
        inputs: &'a InputFiles,
        names: &[&str],
        partitions: &Fields,
        pool: &InputPool,
    ) -> Result<Vec<Self>> {
        let (tables, mut firsts, mut first_error) = (pipeline.input_tables(), Vec::new(), None);
        for (index, table) in tables.all().iter().enumerate() {
            let rules = InputRules::for_any_column(table.renames.clone());
            let (source, types) = match SchemaSource::first_readable(inputs.of_table(table), &rules, table.on_error) {
                Ok(first) => first,
                Err(error) if table.on_error == OnError::Fail || matches!(error, Error::Cancelled) => {
                    return Err(error);
                }
                Err(error) => {
                    first_error.get_or_insert(error);
                    continue;
                }
            };
            let prefix = table.prefix();
            let others = names.iter().filter(|name| name.starts_with(&prefix) && **name != source.name);
            let others = others.filter_map(|name| inputs.entry(name)).collect();
            let mut first = Self { table: index, source, types, others, rules, pins: FieldUses::default() };
            if tables.are_named() {
                first.pins = first.find_pins(pipeline, partitions, pool)?;
            }
            firsts.push(first);
        }
        firsts.sort_by_key(|first| tables.all()[first.table].skipped_stages.len());
        first_error.filter(|_| firsts.is_empty()).map_or(Ok(firsts), Err)
    }

    /// Checks the table's keys against its own columns. They may name one that only its later files have.
    fn find_pins(&self, pipeline: &PipelineFile, partitions: &Fields, pool: &InputPool) -> Result<FieldUses> {
        let check = |columns| {
            let file = format!("the input `{}`", pipeline.input_tables().all()[self.table].name);
            pipeline.check_table(self.table, &InputSchema { columns, partitions: partitions.clone(), file })
        };
        check(self.source.schema.0.clone()).or_else(|_| {
            let mut all = Survey::default();
            self.add_to(&mut all);
            self.add_others_to(&mut all, pool)?;
            check(all.schema(None, FieldUse::UNKNOWN))
        })
    }

    /// Puts the columns of `schema` in the order of the tables, and those that no first file has at the end.
    pub fn in_order(firsts: &[Self], schema: &Schema) -> SchemaRef {
        let mut places: HashMap<&String, (usize, usize)> = HashMap::new();
        for first in firsts {
            for (index, field) in first.source.schema.0.fields().iter().enumerate() {
                let place = places.entry(field.name()).or_insert((first.table, index));
                *place = (first.table, index).min(*place);
            }
        }
        let mut fields = schema.fields().to_vec();
        fields.sort_by_key(|field| places.get(field.name()).copied().unwrap_or((usize::MAX, 0)));
        Arc::new(Schema::new(fields))
    }

    /// The schema of this file alone.
    pub fn schema(&self, uses: FieldUse) -> SchemaRef {
        Arc::new(Schema::new(self.pins.root().pin_all(self.types.schema(uses).fields())))
    }

    /// Adds every column of this file to a survey for a pipeline that has no plan yet.
    pub fn add_to(&self, survey: &mut Survey) {
        survey.add_pinned(&self.types, self.pins.root(), FieldUse::UNKNOWN);
    }

    pub fn add_others_to(&self, survey: &mut Survey, pool: &InputPool) -> Result<()> {
        survey::add_unplanned(survey, &self.others, &self.rules, self.pins.root(), pool)
    }
}
