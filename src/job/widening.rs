//! Widens a job's schema when a reader meets a value that does not fit it.
//!
//! All files of a dataset have one schema, so a change to the output's, or to a type that SQL reads, makes a new claim,
//! under which every finished file is written again. That is the same protocol as `--overwrite`, and as safe under
//! kills and other shards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_schema::{Field, FieldRef, Schema, SchemaRef};

use super::name_list::abbreviated;
use super::options::Options;
use super::planning::{PlannedJob, Planner};
use super::record::RecordedInput;
use super::schema_changes::{self, Change};
use super::state::JobState;
use super::{completion, survey};
use crate::batch::import::{self, Drift, FieldUse};
use crate::error::{Error, Result};
use crate::source::{Depth, FileTypes, Survey};
use crate::store::{Entry, Identity};

/// The widenings of one command.
pub struct Widening<'a> {
    options: &'a Options,
    depth: Depth<'a>,
    /// The types of the inputs that have been read so far, and their names and identities, so that none is read twice.
    survey: Survey,
    surveyed: BTreeMap<String, Identity>,
    /// The schemas that have proved too narrow, and the fields that cannot be widened. Each widening adds to one of the
    /// two, so they come to an end.
    tried: Vec<SchemaRef>,
    fixed: BTreeSet<Vec<String>>,
}

impl<'a> Widening<'a> {
    pub fn new(options: &'a Options, depth: Depth<'a>) -> Self {
        let (survey, surveyed, tried, fixed) = Default::default();
        Self { options, depth, survey, surveyed, tried, fixed }
    }

    /// Plans `state` for a schema that holds the value behind `drift`. If no schema will do, the plan stays, and its
    /// readers take such values of that field for bad rows. Nothing is written.
    pub fn widen(&mut self, state: &mut JobState, drift: &Drift) -> Result<()> {
        if state.planned.checked.plan.input_rules.fixed.contains(&drift.path) {
            let heading = if state.pipeline.input_tables().are_named() { "its [[input]]" } else { "[input]" };
            return Err(
                Error::output(drift.with_file()).with_line(format!("Pin its type with `types` under {heading}."))
            );
        }
        state.refresh()?;
        match self.wider_job(state, drift)? {
            Some(planned) => state.planned = planned,
            None => _ = self.fixed.insert(drift.path.clone()),
        }
        state.planned.input_rules()?.fixed = self.fixed.clone();
        state.refresh()
    }

    /// Adds the inputs that are done, or those that are not, to the survey.
    fn survey(&mut self, JobState { pool, planned, status, .. }: &JobState, are_done: bool) -> Result<()> {
        let plan = &planned.checked.plan;
        for (index, table) in plan.input_tables.all().iter().enumerate() {
            let names =
                status.inputs.of_table(table).map(|(name, _)| name).filter(|name| status.is_done(name) == are_done);
            let files = names.filter_map(|name| Some((name, status.inputs.entry(name)?)));
            let new = files.filter(|(name, file)| {
                self.surveyed.insert((*name).clone(), file.identity.clone()).as_ref() != Some(&file.identity)
            });
            let new: Vec<&Entry> = new.map(|(_, file)| file).collect();
            survey::add_for_plan(&mut self.survey, &new, &plan.for_table(index), self.depth, pool)?;
        }
        Ok(())
    }

    fn wider_job(&mut self, state: &JobState, drift: &Drift) -> Result<Option<PlannedJob>> {
        let JobState { pipeline, planned, status, .. } = state;
        let (plan, claim) = (&planned.checked.plan, &planned.claim);
        let (uses, mut source) = (plan.input_rules.uses.root(), claim.schema_source.renewed(&status.inputs));
        self.tried.push(source.schema.0.clone());
        self.survey(state, false)?;
        let widened = self.survey.schema(Some(&source.schema.0), uses);
        source.schema.0 = if widened == source.schema.0 { loosened(&widened, &drift.path, uses) } else { widened };

        let mut planner = Planner::new(pipeline, &status.inputs, Some(claim))?;
        let changes = match planner.check(&source) {
            _ if self.tried.contains(&source.schema.0) => return Ok(None),
            // The stages cannot work with the wider types, as when token ids become floats.
            Err(Error::Pipeline(_)) => return Ok(None),
            checked => schema_changes::between_plans(&planned.checked, checked?),
        };
        if !changes.is_empty() {
            self.check_may_rewrite(state, drift, &changes)?;
            // The finished inputs will be read again, and a type such as float64 may not hold their values.
            self.survey(state, true)?;
            source.schema.0 = self.survey.schema(Some(&source.schema.0), uses);
        }
        let checked = planner.finish(&source)?;
        let changes = schema_changes::between_plans(&planned.checked, &checked);
        let mut warnings = planned.warnings.clone();
        warnings.extend((!changes.is_empty()).then(|| self.warning(&changes, status.current().count())));
        let claim = if planned.has_new_claim { claim.clone() } else { claim.next() }.revised(&checked, source);
        Ok(Some(PlannedJob { checked, claim, has_new_claim: true, conflicts: Vec::new(), warnings }))
    }

    /// A dataset that has been complete may be in use, and a file whose input is gone cannot be made again.
    fn check_may_rewrite(&self, state: &JobState, drift: &Drift, changes: &[Change]) -> Result<()> {
        let JobState { folder, planned, status, .. } = state;
        let plan = &planned.checked.plan;
        let is_lost = |input: &RecordedInput| match status.inputs.files.get(&input.name) {
            None => !self.options.prune,
            Some(Err(_)) => true,
            Some(Ok(file)) if file.identity == input.identity => false,
            Some(Ok(file)) => {
                let plan = plan.for_input(&input.name);
                !FileTypes::read(file, &plan.input_rules, Depth::ShortSample).is_ok_and(|types| types.suits(&plan))
            }
        };
        let mut scattered = status.inventory.records.intact.iter().filter(|record| record.scattered.is_some());
        let has_lost_rows = scattered.any(|record| status.is_this_pipeline(record) && is_lost(&record.input));
        let lost = status.inventory.names(|file| {
            file.origins().any(|record| if record.gathered.is_some() { has_lost_rows } else { is_lost(&record.input) })
        });
        let why = match lost.is_empty() {
            _ if self.options.overwrite => return Ok(()),
            false => {
                format!("the inputs of some are gone or unreadable, so those would be lost: {}", abbreviated(&lost))
            }
            true if completion::was_complete(folder, &planned.claim)? => "the dataset was complete".to_owned(),
            true => return Ok(()),
        };
        let refusal = Error::output(drift.with_file())
            .with_line(format!("The output's schema would have to change for {}.", schema_changes::names(changes)))
            .with_line(format!("That means writing every file in {} again, and {why}.", folder.root))
            .with_line("Pass --overwrite to do so, or give the new inputs another output.");
        let Some(lines) = schema_changes::lines_to_keep(&planned.checked.sink.schema(), changes, &plan.input_tables)
        else {
            return Err(refusal);
        };
        let refusal = refusal.with_line("Or keep the schema, by adding:");
        let refusal = lines.iter().fold(refusal, |refusal, line| refusal.with_line(format!("  {line}")));
        Err(refusal
            .with_line(
                "A row whose value does not fit is then a bad row, and a JSON file of mostly such rows is unreadable.",
            )
            .with_line("A column that is not listed is left out."))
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
