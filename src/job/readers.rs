//! Opens the parts of a pass for the engine, and decides what an unreadable one does to the run.

use std::sync::Arc;

use super::passes::verdicts::{PartVerdicts, VerdictSource};
use super::record::Part;
use super::runner::Runner;
use super::state::JobState;
use super::work_list::WorkItem;
use crate::batch::import::Drift;
use crate::engine::PartReaders;
use crate::error::{Error, Result};
use crate::plan::{OnError, Plan};
use crate::source::{self, AddedMemory, Reader};
use crate::store::Entry;

pub struct PartInputs<'a> {
    pub items: &'a [WorkItem],
    /// The plan of the whole pipeline.
    plan: &'a Arc<Plan>,
    /// The last verdicts before the pass.
    previous: Option<&'a dyn VerdictSource>,
    /// The bytes of the keys that the pass makes for a row.
    pub key_bytes: usize,
    runner: &'a Runner<'a>,
}

/// Opens a part with what earlier passes know of it. Keys can be far larger than their rows, so batches leave room for
/// `key_bytes` a row.
pub fn open_part(
    input: &Entry,
    part: &Part,
    plan: &Arc<Plan>,
    verdicts: Option<PartVerdicts>,
    key_bytes: usize,
) -> Result<Box<dyn Reader>> {
    let mut reader = source::open(input, &part.extent, plan)?;
    if let Some(verdicts) = verdicts {
        reader = verdicts.recall(reader)?;
    }
    if key_bytes > 0 {
        let memory = AddedMemory { held_bytes: 0, bytes_per_row: key_bytes };
        reader = source::amend(reader, memory, |_| Ok(Box::new(|_| Ok(()))));
    }
    Ok(reader)
}

/// A file that is being rewritten looks damaged in all sorts of ways, so that change is reported in place of `error`.
pub fn why_unreadable(input: &Entry, error: Error) -> Error {
    if matches!(input.is_unchanged(), Ok(false)) { input.changed() } else { error }
}

impl<'a> PartInputs<'a> {
    pub fn new(
        items: &'a [WorkItem],
        state: &'a JobState,
        previous: Option<&'a dyn VerdictSource>,
        runner: &'a Runner,
    ) -> Self {
        Self { items, plan: &state.planned.checked.plan, previous, key_bytes: 0, runner }
    }

    /// What the passes before this one found out about the part, if there are any.
    pub fn verdicts(&self, part: usize) -> Result<Option<PartVerdicts<'a>>> {
        let WorkItem { input, part, .. } = &self.items[part];
        let missing = || Error::internal(format!("part {} has no verdicts", part.name));
        self.previous.map(|source| source.verdicts(input, part).ok_or_else(missing)).transpose()
    }
}

impl PartReaders for PartInputs<'_> {
    fn parts(&self) -> usize {
        self.items.len()
    }

    fn open(&self, part: usize) -> Result<Box<dyn Reader>> {
        let item = &self.items[part];
        open_part(&item.entry, &item.part, &self.plan.for_input(&item.input), self.verdicts(part)?, self.key_bytes)
    }

    fn unreadable(&self, part: usize, error: Error) -> Result<()> {
        let item = &self.items[part];
        if Drift::of(&error).is_some() {
            return Err(error);
        }
        let error = why_unreadable(&item.entry, error);
        if self.plan.input_tables.of(&item.input).on_error == OnError::Fail {
            return Err(error);
        }
        self.runner.progress.lock().unreadable.entry(item.input.clone()).or_insert(error);
        Ok(())
    }

    fn has_failed_audit(&self, part: usize) -> bool {
        self.runner.audit_marks.has(&self.items[part].part.name)
    }

    fn fail_audit(&self, part: usize, error: &Error) {
        self.runner.progress.lock().failed_audits.insert(self.items[part].part.name.clone(), error.clone());
    }
}
