//! Under `on_error = "skip"`, marks the inputs that `scatter` could not read, so that no shard waits for them.

use std::collections::HashSet;

use serde_json::json;

use crate::error::Result;
use crate::job::folder::OutputFolder;
use crate::job::inputs::InputFiles;
use crate::job::memory;
use crate::job::passes::Pass;
use crate::job::passes::store::{PassFolder, task_key};
use crate::job::planning::PlannedJob;
use crate::job::runner::Runner;
use crate::job::state::JobState;
use crate::plan::OnError;

/// The names of the inputs that the shuffle may go on without.
#[derive(Default)]
pub struct LeftOut(pub(super) HashSet<String>);

impl LeftOut {
    pub fn read(folder: &OutputFolder, planned: &PlannedJob, inputs: &InputFiles) -> Result<Self> {
        let skips = |input: &String| planned.checked.plan.input_tables.of(input).on_error == OnError::Skip;
        if planned.checked.sink.global_shuffle().is_none() || !inputs.files.keys().any(skips) {
            return Ok(Self::default());
        }
        let marks = PassFolder::new(folder, Pass::Scatter).results::<String>(|_| true)?;
        let marked = marks.iter().filter(|mark| Some(&mark.key) == key(&mark.facts, planned, inputs).as_ref());
        // Every shard sees for itself that a file cannot be opened.
        let unopened = inputs.files.iter().filter(|(_, file)| file.is_err()).map(|(name, _)| name);
        Ok(Self(marked.map(|mark| &mark.facts).chain(unopened).filter(|input| skips(input)).cloned().collect()))
    }
}

/// Marks the inputs that this run has found unreadable.
pub fn mark_left_out(state: &JobState, runner: &Runner) -> Result<()> {
    let JobState { planned, status, .. } = state;
    let (folder, upload_limit) =
        (PassFolder::new(state.folder, Pass::Scatter), memory::upload_limit(state, runner.resources()));
    let unreadable: Vec<String> = runner.progress.lock().unreadable.keys().cloned().collect();
    for input in unreadable.into_iter().filter(|input| !status.left_out.0.contains(input)) {
        if let Some(key) = key(&input, planned, &status.inputs) {
            folder.commit(folder.begin(key, &upload_limit)?, input, &planned.claim)?;
            runner.progress.lock().has_changed_passes = true;
        }
    }
    Ok(())
}

fn key(input: &str, planned: &PlannedJob, inputs: &InputFiles) -> Option<String> {
    Some(task_key(json!([planned.claim.fingerprint, input, inputs.entry(input)?.identity])))
}
