//! Compares the results of one `dedup` stage's passes with the input files, to tell which tasks are done.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::corpus::Corpus;
use super::earlier::EarlierOutput;
use super::matching;
use super::signed::{Signed, SignedPart};
use super::verdicts::{Clustered, PartVerdicts};
use crate::dedup::Method;
use crate::error::Result;
use crate::job::folder::OutputFolder;
use crate::job::inputs::InputFiles;
use crate::job::passes::store::{PassFolder, TaskResult, task_key};
use crate::job::passes::stored_rows::StoredColumns;
use crate::job::passes::{DedupStep, Pass};
use crate::job::planning::PlannedJob;
use crate::job::record::Part;
use crate::plan::OnError;
use crate::stages::{Dedup, DedupOutputs};
use crate::store::Identity;

/// How far the passes of one `dedup` stage are.
pub struct DedupStatus {
    /// Its position among the `dedup` stages, and among all stages.
    pub nth: usize,
    pub index: usize,
    pub method: Method,
    pub outputs: DedupOutputs,
    pub stored: StoredColumns,
    pub earlier: Arc<[EarlierOutput]>,
    fingerprint: String,
    /// The parts of the inputs that are wholly signed, in the order of the inputs' rows.
    pub parts: Vec<Arc<SignedPart>>,
    /// The names of the other inputs.
    pub unsigned: Vec<String>,
    /// The keys of the sign tasks that have succeeded, for any input.
    signed_keys: HashSet<String>,
    /// Empty until all inputs are signed.
    pub matches: Vec<MatchTask>,
    pub clustered: Option<Arc<TaskResult<Clustered>>>,
}

pub struct MatchTask {
    pub key: String,
    pub result: Option<Arc<TaskResult<()>>>,
}

/// What tells one sign task from another.
#[derive(Clone, Copy)]
pub struct SignTask<'a> {
    pub input: &'a str,
    pub identity: &'a Identity,
    pub part: &'a Part,
    /// The `dedup` stage before this one, if any.
    pub previous: Option<&'a DedupStatus>,
}

impl DedupStatus {
    pub(super) fn new(
        nth: usize,
        index: usize,
        dedup: &Dedup,
        planned: &PlannedJob,
        earlier: Arc<[EarlierOutput]>,
    ) -> Self {
        let (stored, fingerprint) =
            (StoredColumns::new(&planned.checked.plan, index), planned.claim.fingerprint.clone());
        let (method, outputs) = (dedup.method, dedup.outputs.clone());
        let (parts, unsigned, signed_keys, matches, clustered) = Default::default();
        Self {
            nth,
            index,
            method,
            outputs,
            stored,
            earlier,
            fingerprint,
            parts,
            unsigned,
            signed_keys,
            matches,
            clustered,
        }
    }

    pub fn pass(&self, step: DedupStep) -> Pass {
        Pass::Dedup(self.nth, step)
    }

    /// A failure has a key of its own, so that a later success can be stored beside it.
    pub fn sign_key(&self, SignTask { input, identity, part, previous }: SignTask, is_failure: bool) -> String {
        let verdicts = previous.and_then(|previous| previous.verdicts(input, part)).map(PartVerdicts::digest);
        let pipeline = json!([self.fingerprint, self.index, self.stored.names()]);
        task_key(json!([pipeline, input, identity, part.split, part.index, verdicts, is_failure]))
    }

    pub fn is_signed(&self, task: SignTask) -> bool {
        self.signed_keys.contains(&self.sign_key(task, false))
    }

    /// The key of the cluster task. A scratch file's name is unique, so it stands for its contents.
    pub fn cluster_key(&self) -> String {
        let files = self.parts.iter().map(|part| part.file.name());
        let earlier = self.earlier.iter().map(|output| [&output.name, &output.digest]);
        task_key(json!([self.fingerprint, self.index, Vec::from_iter(files), Vec::from_iter(earlier)]))
    }

    /// Empty unless the input is wholly signed.
    pub fn parts_of(&self, input: &str) -> &[Arc<SignedPart>] {
        let rest = &self.parts[self.position_of(input)..];
        &rest[..rest.partition_point(|part| part.facts.input == input)]
    }

    fn position_of(&self, input: &str) -> usize {
        self.parts.partition_point(|part| part.facts.input.as_str() < input)
    }

    /// The cause, if the part could not be read for signing.
    pub fn why_left_out(&self, input: &str, part: &Part) -> Option<&str> {
        self.parts_of(input).get(part.index)?.facts.unreadable.as_deref()
    }

    /// `None` until the clusters are known, and for a part that was left out.
    pub fn verdicts(&self, input: &str, part: &Part) -> Option<PartVerdicts<'_>> {
        let Signed { part: signed, unreadable, .. } = &self.parts_of(input).get(part.index)?.facts;
        let clustered = self.clustered.as_ref().filter(|_| signed.split == part.split && unreadable.is_none())?;
        Some(PartVerdicts { dedup: self, clustered, position: self.position_of(input) + part.index })
    }

    pub(super) fn read_signed(
        &mut self,
        folder: &OutputFolder,
        inputs: &InputFiles,
        previous: Option<&Self>,
        on_error: OnError,
    ) -> Result<()> {
        let mut results = PassFolder::new(folder, self.pass(DedupStep::Sign)).results::<Signed>(|_| true)?;
        results.retain(|result| {
            let Signed { input, part, unreadable, .. } = &result.facts;
            let task = inputs.entry(input).map(|file| SignTask { input, identity: &file.identity, part, previous });
            (unreadable.is_none() || on_error == OnError::Skip)
                && task.is_some_and(|task| self.sign_key(task, unreadable.is_some()) == result.key)
        });
        let successes = results.iter().filter(|result| result.facts.unreadable.is_none());
        self.signed_keys = successes.map(|result| result.key.clone()).collect();
        // A part that an earlier stage left out stays out.
        results.extend(previous.iter().flat_map(|it| &it.parts).filter(|it| it.facts.unreadable.is_some()).cloned());

        let mut by_input: BTreeMap<String, Vec<Arc<SignedPart>>> = BTreeMap::new();
        results.into_iter().for_each(|result| by_input.entry(result.facts.input.clone()).or_default().push(result));
        for (name, file) in &inputs.files {
            match by_input.remove(name).and_then(all_parts) {
                Some(parts) => self.parts.extend(parts),
                // Every shard sees for itself that such a file cannot be opened.
                None if file.is_err() && on_error == OnError::Skip => {}
                None => self.unsigned.push(name.clone()),
            }
        }
        Ok(())
    }

    pub(super) fn read_clusters(&mut self, folder: &OutputFolder) -> Result<()> {
        if !self.unsigned.is_empty() {
            return Ok(());
        }
        let cluster_key = self.cluster_key();
        let keys = matching::task_keys(&Corpus::new(self), &cluster_key);
        // The links are removed after the clusters are stored, so reading in this order cannot miss both.
        let is_wanted = |key: &str| keys.iter().any(|wanted| wanted == key);
        let done = PassFolder::new(folder, self.pass(DedupStep::Match)).results(is_wanted)?;
        self.clustered = PassFolder::new(folder, self.pass(DedupStep::Cluster)).result(&cluster_key)?;
        let task = |key: String| MatchTask { result: done.iter().find(|result| result.key == key).cloned(), key };
        self.matches = keys.into_iter().map(task).collect();
        Ok(())
    }
}

/// From the results for one input, one for each of its parts. Successes are preferred to failures.
fn all_parts(mut results: Vec<Arc<SignedPart>>) -> Option<Vec<Arc<SignedPart>>> {
    let place = |result: &Arc<SignedPart>| (result.facts.part.split, result.facts.part.index);
    // An input that could not even be split has a failure of its own, which any later result supersedes.
    if results.iter().any(|result| !result.facts.part.is_unsplit()) {
        results.retain(|result| !result.facts.part.is_unsplit());
    }
    results.sort_by_key(|result| (place(result), result.facts.unreadable.is_some()));
    results.dedup_by_key(|result| place(result));
    let mut splits = results.chunk_by(|a, b| a.facts.part.split == b.facts.part.split);
    splits.find(|parts| parts.len() == parts[0].facts.part.of).map(<[_]>::to_vec)
}
