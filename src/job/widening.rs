//! Widens a job's schema when a reader meets a value that does not fit it.
//!
//! All files of a dataset have one schema, so a change to the output's makes a new claim, under which every finished
//! file is written again. That is the same protocol as `--overwrite`, and as safe under kills and other shards.

use std::sync::Arc;

use arrow_schema::{Field, FieldRef, Schema, SchemaRef};

use super::name_list::abbreviated;
use super::options::Options;
use super::planning::{PlannedJob, Planner};
use super::schema_changes::{self, Change};
use super::state::JobState;
use super::{completion, survey};
use crate::batch::import::{self, Drift, FieldUse};
use crate::error::{Error, Result};
use crate::source::{Depth, Survey};
use crate::store::Entry;

/// The widenings of one command.
pub struct Widening<'a> {
    options: &'a Options,
    depth: Depth<'a>,
    /// The schemas that have proved too narrow. None is tried twice, so the widenings come to an end.
    tried: Vec<SchemaRef>,
}

impl<'a> Widening<'a> {
    pub fn new(options: &'a Options, depth: Depth<'a>) -> Self {
        Self { options, depth, tried: Vec::new() }
    }

    /// Plans `state` for a schema that holds the value behind `drift`. If no schema will do, the plan stays, and
    /// its readers take such values for bad rows. Nothing is written.
    pub fn widen(&mut self, state: &mut JobState, drift: &Drift) -> Result<()> {
        state.refresh()?;
        match self.wider_job(state, drift)? {
            Some(planned) => state.planned = planned,
            None => _ = state.planned.stop_widening()?,
        }
        state.refresh()
    }

    fn wider_job(&mut self, state: &JobState, drift: &Drift) -> Result<Option<PlannedJob>> {
        let JobState { pipeline, folder, planned, status } = state;
        let (plan, claim) = (&planned.checked.plan, &planned.claim);
        let (uses, mut source) = (plan.input_rules.uses.root(), claim.schema_source.renewed(&status.inputs));
        self.tried.push(source.schema.0.clone());
        let inputs = |is_done| -> Vec<&Entry> {
            let names = status.inputs.files.keys().filter(|name| status.is_done(name) == is_done);
            names.filter_map(|name| status.inputs.entry(name)).collect()
        };
        let mut survey = Survey::default();
        survey::add_for_plan(&mut survey, &inputs(false), plan, self.depth, &folder.cancel)?;
        let widened = survey.schema(Some(&source.schema.0), uses);
        source.schema.0 = if widened == source.schema.0 { loosened(&widened, &drift.path, uses) } else { widened };

        let mut planner = Planner::new(pipeline, &status.inputs, Some(claim))?;
        let before = planned.checked.sink.schema();
        let changes = match planner.check(&source) {
            _ if self.tried.contains(&source.schema.0) => return Ok(None),
            // The stages cannot work with the wider types, as when a new column has the name of a stage's output.
            Err(Error::Pipeline(_)) => return Ok(None),
            checked => schema_changes::between(&before, &checked?.sink.schema()),
        };
        if !changes.is_empty() {
            self.check_may_rewrite(state, drift, &changes)?;
            // The finished inputs will be read again, and a type such as float64 may not hold their values.
            survey::add_for_plan(&mut survey, &inputs(true), plan, self.depth, &folder.cancel)?;
            source.schema.0 = survey.schema(Some(&source.schema.0), uses);
        }
        let checked = planner.finish(&source)?;
        let changes = schema_changes::between(&before, &checked.sink.schema());
        let mut warnings = planned.warnings.clone();
        warnings.extend((!changes.is_empty()).then(|| self.warning(&changes, status.current().count())));
        let claim = claim.revised(&checked, source, !planned.has_new_claim);
        Ok(Some(PlannedJob { checked, claim, has_new_claim: true, conflicts: Vec::new(), warnings }))
    }

    /// A dataset that has been complete may be in use, and a file whose input is gone cannot be made again.
    fn check_may_rewrite(&self, state: &JobState, drift: &Drift, changes: &[Change]) -> Result<()> {
        let JobState { folder, planned, status, .. } = state;
        let is_lost = |name: &str| status.inputs.files.get(name).map_or(!self.options.prune, Result::is_err);
        let lost = status.inventory.names(|file| file.origins().any(|record| is_lost(&record.input.name)));
        let why = match lost.is_empty() {
            _ if self.options.overwrite => return Ok(()),
            false => format!("the inputs of some are gone, so those would be lost: {}", abbreviated(&lost)),
            true if completion::was_complete(folder, &planned.claim)? => "the dataset was complete".to_owned(),
            true => return Ok(()),
        };
        let refusal = Error::output(drift.with_file())
            .with_line(format!("The output's schema would have to change: {}.", schema_changes::describe(changes)))
            .with_line(format!("That means writing every file in {} again, and {why}.", folder.root))
            .with_line("Pass --overwrite to do so, or give the new inputs another output. To keep the schema, add:");
        let lines = schema_changes::lines_to_keep(&planned.checked.sink.schema(), changes);
        let refusal = lines.iter().fold(refusal, |refusal, line| refusal.with_line(format!("  {line}")));
        Err(refusal.with_line(
            "A row whose value does not fit is then a bad row, and a column that is not listed is left out.",
        ))
    }

    fn warning(&self, changes: &[Change], finished: usize) -> String {
        let redone = match (finished, self.options.shard) {
            (_, Some(_)) => "; all files are written again, so run any shard again that has ended already".to_owned(),
            (0, None) => String::new(),
            (_, None) => format!("; the files that were finished ({finished}) are written again"),
        };
        format!("the output's schema is widened to hold later values: {}{redone}", schema_changes::describe(changes))
    }
}

/// `schema`, with the next wider type for the field at `path`.
fn loosened(schema: &Schema, path: &[String], uses: FieldUse) -> SchemaRef {
    fn at(field: &FieldRef, path: &[String], parent: FieldUse) -> FieldRef {
        let Some((_, rest)) = path.split_first().filter(|(name, _)| *name == field.name()) else {
            return field.clone();
        };
        let uses = parent.child(field.name());
        let changed: Field = match rest {
            [] => import::loosen(field, uses),
            _ => import::map_children(field, &|child| at(child, rest, uses)),
        };
        changed.into()
    }
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(|field| at(field, path, uses)))))
}
