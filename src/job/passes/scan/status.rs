//! Compares the results of one scan with the input files, to tell which of its tasks are done.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::scanned::{Scanned, ScannedPart};
use crate::error::Result;
use crate::job::folder::OutputFolder;
use crate::job::inputs::InputFiles;
use crate::job::passes::Pass;
use crate::job::passes::store::{PassFolder, task_key};
use crate::job::passes::stored_rows::StoredColumns;
use crate::job::passes::verdicts::{PartVerdicts, VerdictSource};
use crate::job::planning::PlannedJob;
use crate::job::record::Part;
use crate::plan::{InputTables, OnError};
use crate::store::Identity;

pub struct ScanStatus {
    pub pass: Pass,
    /// The index of the stage that it ends with, or the number of stages if it runs them all.
    pub index: usize,
    pub stored: StoredColumns,
    pub fingerprint: String,
    pub tables: InputTables,
    /// The parts of the inputs that are wholly scanned, in the order of the `[[input]]` tables, and then of names and rows.
    pub parts: Vec<Arc<ScannedPart>>,
    /// The names of the other inputs.
    pub pending: Vec<String>,
    /// The keys of the tasks that have succeeded, for any input.
    done_keys: HashSet<String>,
}

/// What tells one task of a scan from another.
#[derive(Clone, Copy)]
pub(super) struct ScanTask<'a> {
    pub input: &'a str,
    pub identity: &'a Identity,
    pub part: &'a Part,
    /// The `dedup` stage before this scan, if any.
    pub previous: Option<&'a dyn VerdictSource>,
}

impl ScanStatus {
    pub fn read(
        pass: Pass,
        index: usize,
        folder: &OutputFolder,
        planned: &PlannedJob,
        inputs: &InputFiles,
        previous: Option<&dyn VerdictSource>,
    ) -> Result<Self> {
        let (plan, fingerprint) = (&planned.checked.plan, planned.claim.scan_fingerprint().to_owned());
        let (stored, tables) = (StoredColumns::new(plan, index), plan.input_tables.clone());
        let (parts, pending, done_keys) = Default::default();
        let mut status = Self { pass, index, stored, fingerprint, tables, parts, pending, done_keys };
        status.read_parts(folder, inputs, previous)?;
        Ok(status)
    }

    /// A failure has a key of its own, so that a later success can be stored beside it.
    pub(super) fn key(&self, ScanTask { input, identity, part, previous }: ScanTask, is_failure: bool) -> String {
        let verdicts = previous.and_then(|previous| previous.verdicts(input, part)).map(PartVerdicts::digest);
        let pipeline = json!([self.fingerprint, self.index, self.stored.names()]);
        task_key(json!([pipeline, input, identity, part.split, part.index, verdicts, is_failure]))
    }

    pub(super) fn is_done(&self, task: ScanTask) -> bool {
        self.done_keys.contains(&self.key(task, false))
    }

    /// A scratch file's name is unique, so it stands for its contents.
    pub fn file_names(&self) -> Vec<&str> {
        self.parts.iter().map(|part| part.file.name()).collect()
    }

    /// Empty unless the input is wholly scanned.
    pub fn parts_of(&self, input: &str) -> &[Arc<ScannedPart>] {
        let rest = &self.parts[self.position_of(input)..];
        &rest[..rest.partition_point(|part| part.facts.input == input)]
    }

    /// The index in `parts` of the input's first.
    pub fn position_of(&self, input: &str) -> usize {
        let place = (self.tables.index_of(input), input);
        self.parts.partition_point(|part| (self.tables.index_of(&part.facts.input), &part.facts.input[..]) < place)
    }

    /// The cause, if the part could not be read.
    pub fn why_left_out(&self, input: &str, part: &Part) -> Option<&str> {
        self.parts_of(input).get(part.index)?.facts.unreadable.as_deref()
    }

    fn read_parts(
        &mut self,
        folder: &OutputFolder,
        inputs: &InputFiles,
        previous: Option<&dyn VerdictSource>,
    ) -> Result<()> {
        let mut results = PassFolder::new(folder, self.pass).results::<Scanned>(|_| true)?;
        results.retain(|result| {
            let Scanned { input, part, unreadable, .. } = &result.facts;
            let task = inputs.entry(input).map(|file| ScanTask { input, identity: &file.identity, part, previous });
            (unreadable.is_none() || self.tables.of(input).on_error == OnError::Skip)
                && task.is_some_and(|task| self.key(task, unreadable.is_some()) == result.key)
        });
        let successes = results.iter().filter(|result| result.facts.unreadable.is_none());
        self.done_keys = successes.map(|result| result.key.clone()).collect();
        // A part that an earlier stage left out stays out.
        results.extend(
            previous.iter().flat_map(|it| &it.scan().parts).filter(|it| it.facts.unreadable.is_some()).cloned(),
        );

        let mut by_input: BTreeMap<String, Vec<Arc<ScannedPart>>> = BTreeMap::new();
        results.into_iter().for_each(|result| by_input.entry(result.facts.input.clone()).or_default().push(result));
        for (name, file) in &inputs.files {
            match by_input.remove(name).and_then(all_parts) {
                Some(parts) => self.parts.extend(parts),
                // Every shard sees for itself that such a file cannot be opened.
                None if file.is_err() && self.tables.of(name).on_error == OnError::Skip => {}
                None => self.pending.push(name.clone()),
            }
        }
        self.parts.sort_by_key(|part| self.tables.index_of(&part.facts.input));
        Ok(())
    }
}

/// From the results for one input, one for each of its parts. Successes are preferred to failures.
fn all_parts(mut results: Vec<Arc<ScannedPart>>) -> Option<Vec<Arc<ScannedPart>>> {
    let place = |result: &Arc<ScannedPart>| (result.facts.part.split, result.facts.part.index);
    // An input that could not even be split has a failure of its own, which any later result supersedes.
    if results.iter().any(|result| !result.facts.part.is_unsplit()) {
        results.retain(|result| !result.facts.part.is_unsplit());
    }
    results.sort_by_key(|result| (place(result), result.facts.unreadable.is_some()));
    results.dedup_by_key(|result| place(result));
    let mut splits = results.chunk_by(|a, b| a.facts.part.split == b.facts.part.split);
    splits.find(|parts| parts.len() == parts[0].facts.part.of).map(<[_]>::to_vec)
}
