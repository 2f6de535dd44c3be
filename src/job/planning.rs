//! Plans a pipeline for its inputs, and decides whether it continues the output folder's claim or needs a new one.

use std::sync::Arc;

use arrow_schema::{FieldRef, Fields, Schema, SchemaRef};

use super::claim::Claim;
use super::first_files::FirstFile;
use super::input_pool::InputPool;
use super::inputs::InputFiles;
use super::overlap::overlap_warning;
use super::schema_changes::{self, Change};
use super::schema_source::SchemaSource;
use super::survey;
use super::training_set::misleading_name_warning;
use super::upstream_warnings::upstream_warnings;
use crate::batch::import::{FieldIndex, FieldUse, is_json, merge_fields};
use crate::error::{Error, Result};
use crate::pipeline::{CheckedPipeline, InputSchema, PipelineFile};
use crate::plan::{InputRules, InputTable, Pins, Plan};
use crate::source::{self, Depth, Survey};

/// A checked pipeline and the claim that it runs under.
pub struct PlannedJob {
    pub checked: CheckedPipeline,
    /// The folder's claim if it is for the same pipeline, and otherwise a new one.
    pub claim: Claim,
    /// Whether `claim` is new, and so still has to be stored.
    pub has_new_claim: bool,
    /// If the folder belongs to a different pipeline and may not be taken over, how the two differ.
    pub conflicts: Vec<String>,
    /// What to tell the user about the schema, once the claim is stored.
    pub warnings: Vec<String>,
}

/// Whether a run may take over a folder that a different pipeline has claimed.
#[derive(Clone, Copy, PartialEq)]
pub enum Takeover {
    Never,
    /// Only if nothing was written there. A pipeline that was corrected after a failed start then needs no flag.
    IfEmpty,
    Overwrite,
}

impl Takeover {
    /// A folder that another process has just claimed is in use, even if nothing is written there yet.
    pub fn after_losing_a_race(self) -> Self {
        if self == Self::IfEmpty { Self::Never } else { self }
    }
}

/// Plans the pipeline as a first run would, but takes the types only from the first file of each input table and from
/// those named in `files`. It reads no output folder.
pub fn plan(
    pipeline: &PipelineFile,
    inputs: &InputFiles,
    files: &[&str],
    depth: Depth,
    pool: &InputPool,
) -> Result<CheckedPipeline> {
    let mut planner = Planner::new(pipeline, inputs, None)?;
    let (source, _) = planner.survey(files, depth, pool)?;
    planner.finish(&source)
}

impl PlannedJob {
    /// `existing` is the folder's claim. Pass [`Takeover::IfEmpty`] only for a folder that is known to be empty.
    pub fn new(
        pipeline: &PipelineFile,
        inputs: &InputFiles,
        existing: Option<&Claim>,
        takeover: Takeover,
        pool: &InputPool,
    ) -> Result<Self> {
        let mut planned = Self::plan(pipeline, inputs, existing, takeover, pool)?;
        planned.warnings.extend(overlap_warning(inputs, pipeline.input_tables()));
        planned.warnings.extend(misleading_name_warning(inputs, &planned.checked.sink));
        planned.warnings.extend(upstream_warnings(inputs, &planned.checked));
        Ok(planned)
    }

    fn plan(
        pipeline: &PipelineFile,
        inputs: &InputFiles,
        existing: Option<&Claim>,
        takeover: Takeover,
        pool: &InputPool,
    ) -> Result<Self> {
        let mut planner = Planner::new(pipeline, inputs, existing)?;
        // A run that may take over the folder is bound to the claim's schema only while that file is unchanged.
        let binding =
            existing.filter(|claim| takeover == Takeover::Never || claim.schema_source.is_unchanged_in(inputs));
        if let Some(claim) = binding
            && planner.check(&claim.schema_source).is_ok_and(|checked| claim.differences(checked).is_empty())
        {
            return Ok(Self::continuing(claim, planner.finish(&claim.schema_source)?));
        }
        // The pipeline has changed, perhaps together with its inputs, so their present schema decides.
        let files: Vec<&str> = inputs.readable().map(|(name, _)| name).collect();
        let (source, first_output) = planner.survey(&files, Depth::ShortSample, pool)?;
        let mut checked = planner.finish(&source)?;
        // This schema was made with the pins of `[[input]]` tables, so it does not show that they change nothing.
        plan_mut(&mut checked)?.equivalent_settings.retain(|(key, _)| InputTable::of_setting(key).is_none());
        let differences = existing.map(|claim| claim.differences(&checked)).unwrap_or_default();
        if let Some(claim) = existing.filter(|_| differences.is_empty()) {
            return Ok(Self::continuing(claim, checked));
        }
        let mut changes = schema_changes::between(&first_output, &checked.sink.schema());
        changes.retain(|Change { before, after, .. }| is_json(after) && !before.as_deref().is_some_and(is_json));
        Ok(Self {
            claim: Claim::new(existing, &checked, source, takeover == Takeover::Overwrite),
            checked,
            has_new_claim: true,
            conflicts: if takeover == Takeover::Never { differences } else { Vec::new() },
            warnings: Vec::from_iter(schema_changes::json_text_warning(&changes, pipeline.input_tables())),
        })
    }

    /// An input path that is new to the job may bring a version to pin, and a new table its settings. Either takes a
    /// claim of its own.
    fn continuing(claim: &Claim, checked: CheckedPipeline) -> Self {
        let has_new_claim = checked.plan.pins != claim.pins || claim.new_table_settings(&checked).next().is_some();
        let claim =
            if has_new_claim { claim.next().revised(&checked, claim.schema_source.clone()) } else { claim.clone() };
        Self { checked, claim, has_new_claim, conflicts: Vec::new(), warnings: Vec::new() }
    }

    /// The rules that readers follow, which can be changed while none is open.
    pub fn input_rules(&mut self) -> Result<&mut InputRules> {
        Ok(&mut plan_mut(&mut self.checked)?.input_rules)
    }
}

fn plan_mut(checked: &mut CheckedPipeline) -> Result<&mut Plan> {
    Arc::get_mut(&mut checked.plan).ok_or_else(|| Error::internal("the plan is in use"))
}

/// Checks a pipeline against one schema after another. It keeps the last result, because loading models takes a while.
pub struct Planner<'a> {
    pipeline: &'a PipelineFile,
    inputs: &'a InputFiles,
    partitions: Fields,
    pins: Pins,
    last: Option<(SchemaRef, Result<CheckedPipeline>)>,
}

impl<'a> Planner<'a> {
    pub fn new(pipeline: &'a PipelineFile, inputs: &'a InputFiles, claim: Option<&Claim>) -> Result<Self> {
        let mut pins = claim.map(|claim| claim.pins.clone()).unwrap_or_default();
        pins.extend(inputs.pins.clone());
        let partitions = source::partition_fields(inputs.files.values().flatten().map(|file| &file.location))?;
        Ok(Self { pipeline, inputs, partitions, pins, last: None })
    }

    pub fn check(&mut self, source: &SchemaSource) -> Result<&CheckedPipeline> {
        let columns = source.schema.0.clone();
        self.last.take_if(|(schema, _)| *schema != columns);
        let (_, checked) = self.last.get_or_insert_with(|| {
            let file = match self.inputs.entry(&source.name) {
                _ if self.pipeline.input_tables().all().len() > 1 => "any input".to_owned(),
                Some(file) => file.location.to_string(),
                None => source.name.clone(),
            };
            let schema = InputSchema { columns: columns.clone(), partitions: self.partitions.clone(), file };
            (columns, self.pipeline.plan(schema, self.pins.clone()))
        });
        checked.as_ref().map_err(Error::clone)
    }

    pub fn finish(mut self, source: &SchemaSource) -> Result<CheckedPipeline> {
        self.check(source)?;
        self.last.map_or_else(|| Err(Error::internal("the pipeline was not checked")), |(_, checked)| checked)
    }

    /// Finds the schema that holds the first file of each input table, and `files`. How far a field may be widened
    /// depends on what the pipeline does with it, so a draft is planned first. Also returns the output schema of that
    /// draft.
    fn survey(&mut self, files: &[&str], depth: Depth, pool: &InputPool) -> Result<(SchemaSource, SchemaRef)> {
        let firsts = FirstFile::all(self.pipeline, self.inputs, files, &self.partitions, pool)?;
        let (mut draft, mut all) = (firsts[0].source.clone(), Survey::default());
        let are_named = self.pipeline.input_tables().are_named();
        firsts.iter().for_each(|first| first.add_to(&mut all));
        if are_named {
            let schema = all.schema(Some(&firsts[0].schema(FieldUse::UNKNOWN)), FieldUse::UNKNOWN);
            draft.schema.0 = FirstFile::in_order(&firsts, &schema);
        }
        let first_suffices = self.check(&draft).is_ok();
        if !first_suffices {
            // The pipeline may name a column that only later files have, or have values in.
            firsts.iter().try_for_each(|first| first.add_others_to(&mut all, pool))?;
            draft.schema.0 = all.schema(None, FieldUse::UNKNOWN);
        }
        drop(all);
        let (checked, mut suiting) = (self.check(&draft)?, Survey::default());
        for first in &firsts {
            let plan = checked.plan.for_table(first.table);
            survey::add_if_it_suits(&mut suiting, &first.types, &plan);
            survey::add_for_plan(&mut suiting, &first.others, &plan, depth, pool)?;
        }

        let (rules, drafted) = (&checked.plan.input_rules, &draft.schema.0);
        let first_schema = first_suffices.then(|| firsts[0].schema(rules.uses.root()));
        let mut schema = suiting.schema(first_schema.as_deref(), rules.uses.root());
        if !first_suffices || are_named {
            // `rename` and `tensors` may name columns that are not read. And if no file of a table suits the pipeline,
            // the run is to say so, and not that the columns which only that table has do not exist.
            let present = FieldIndex::new(schema.fields());
            let is_missing = |name: &str| are_named && present.get(name).is_none();
            let is_added = |field: &&FieldRef| !rules.needs(field.name()) || is_missing(field.name());
            let added = drafted.fields().iter().filter(is_added).cloned().collect();
            schema = Arc::new(Schema::new(merge_fields(schema.fields(), &added, FieldUse::UNKNOWN)));
        }
        draft.schema.0 = if are_named { FirstFile::in_order(&firsts, &schema) } else { schema };
        Ok((draft, checked.sink.schema()))
    }
}
