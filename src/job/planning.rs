//! Plans a pipeline for its inputs, and decides whether it continues the output folder's claim or needs a new one.

use std::sync::Arc;

use arrow_schema::{Fields, Schema, SchemaRef};

use super::claim::Claim;
use super::input_pool::InputPool;
use super::inputs::InputFiles;
use super::schema_changes::{self, Change};
use super::schema_source::SchemaSource;
use super::survey;
use crate::batch::import::{FieldUse, is_json, merge_fields};
use crate::error::{Error, Result};
use crate::pipeline::{CheckedPipeline, InputSchema, PipelineFile};
use crate::plan::{InputRules, Pins};
use crate::source::{self, Depth, Survey};
use crate::store::Entry;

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

/// Plans the pipeline as a first run would, but takes the types from the first input and from `files` alone. It reads
/// no output folder.
pub fn plan(
    pipeline: &PipelineFile,
    inputs: &InputFiles,
    files: &[&Entry],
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
        let files: Vec<&Entry> = inputs.files.values().flatten().collect();
        let (source, first_output) = planner.survey(&files, Depth::ShortSample, pool)?;
        let checked = planner.finish(&source)?;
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
            warnings: Vec::from_iter(schema_changes::json_text_warning(&changes)),
        })
    }

    /// An input path that is new to the job may bring a version to pin, which takes a claim of its own.
    fn continuing(claim: &Claim, checked: CheckedPipeline) -> Self {
        let has_new_claim = checked.plan.pins != claim.pins;
        let claim =
            if has_new_claim { claim.next().revised(&checked, claim.schema_source.clone()) } else { claim.clone() };
        Self { checked, claim, has_new_claim, conflicts: Vec::new(), warnings: Vec::new() }
    }

    /// The rules that readers follow, which can be changed while none is open.
    pub fn input_rules(&mut self) -> Result<&mut InputRules> {
        let plan = Arc::get_mut(&mut self.checked.plan).ok_or_else(|| Error::internal("the plan is in use"))?;
        Ok(&mut plan.input_rules)
    }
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
            let file = self.inputs.entry(&source.name).map_or(source.name.clone(), |file| file.location.to_string());
            let schema = InputSchema { columns: columns.clone(), partitions: self.partitions.clone(), file };
            (columns, self.pipeline.plan(schema, self.pins.clone()))
        });
        checked.as_ref().map_err(Error::clone)
    }

    pub fn finish(mut self, source: &SchemaSource) -> Result<CheckedPipeline> {
        self.check(source)?;
        self.last.map_or_else(|| Err(Error::internal("the pipeline was not checked")), |(_, checked)| checked)
    }

    /// Finds the schema that holds the first input and `files`. How far a field may be widened depends on what the
    /// pipeline does with it, so a draft is planned first. Also returns the output schema of that draft.
    fn survey(&mut self, files: &[&Entry], depth: Depth, pool: &InputPool) -> Result<(SchemaSource, SchemaRef)> {
        let any_column = InputRules::for_any_column(self.pipeline.renames().clone());
        let (mut draft, first) = SchemaSource::first_readable(self.inputs, &any_column, self.pipeline.on_error())?;
        let first_location = self.inputs.entry(&draft.name).map(|file| &file.location);
        let files = &Vec::from_iter(files.iter().copied().filter(|file| Some(&file.location) != first_location));
        let first_suffices = self.check(&draft).is_ok();
        if !first_suffices {
            // The pipeline may name a column that only later files have, or have values in.
            let mut all = Survey::default();
            all.add(&first, FieldUse::UNKNOWN);
            survey::add_unplanned(&mut all, files, &any_column, pool)?;
            draft.schema.0 = all.schema(None, FieldUse::UNKNOWN);
        }
        let checked = self.check(&draft)?;
        let (plan, mut suiting) = (&checked.plan, Survey::default());
        survey::add_if_it_suits(&mut suiting, &first, plan);
        survey::add_for_plan(&mut suiting, files, plan, depth, pool)?;

        let (rules, drafted) = (&plan.input_rules, &draft.schema.0);
        let first_schema = first_suffices.then(|| first.schema(rules.uses.root()));
        let mut schema = suiting.schema(first_schema.as_deref(), rules.uses.root());
        if !first_suffices {
            // `rename` and `tensors` may name columns that are not read.
            let unread = drafted.fields().iter().filter(|field| !rules.needs(field.name())).cloned().collect();
            schema = Arc::new(Schema::new(merge_fields(schema.fields(), &unread, FieldUse::UNKNOWN)));
        }
        draft.schema.0 = schema;
        Ok((draft, checked.sink.schema()))
    }
}
