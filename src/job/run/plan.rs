//! What a run is to do, and why it may refuse to. Nothing is written here.

use super::Run;
use crate::error::{Error, Result};
use crate::job::gc;
use crate::job::name_list::abbreviated;
use crate::job::options::Options;
use crate::job::passes::Pass;
use crate::job::shard::Shard;
use crate::job::state::JobState;
use crate::job::work_list::WorkList;

impl<'a> Run<'a> {
    pub fn plan(state: JobState<'a>, options: &'a Options) -> Result<Self> {
        let JobState { planned, status, .. } = &state;
        status.inventory.check_readable()?;
        let pass = options.pass.as_deref().map(|name| Pass::named(name, &planned.checked)).transpose()?;
        check_same_pipeline(&state, options)?;
        check_new_mix(&state)?;
        let to_prune = if options.prune { gc::prunable(status, options.force)? } else { Vec::new() };
        let work_list = if pass.is_none_or(|pass| pass.reads_inputs(&planned.checked)) {
            list_work(&state, options)?
        } else {
            WorkList::default()
        };
        let (to_do, up_to_date) = (work_list.items.len(), work_list.up_to_date);
        tracing::info!(
            inputs = status.inputs.files.len(),
            to_do,
            up_to_date,
            to_prune = to_prune.len(),
            "planned the run"
        );
        Ok(Self { options, state, work_list, to_prune })
    }
}

pub(super) fn list_work(state: &JobState, options: &Options) -> Result<WorkList> {
    let work_list = WorkList::build(state, options.shard.unwrap_or(Shard::WHOLE))?;
    work_list.check_replaceable(&state.status, &state.planned.checked, state.folder)?;
    Ok(work_list)
}

/// Other weights use the counts that are there. If those show that the mix cannot be drawn, the old dataset must stay.
fn check_new_mix(JobState { folder, planned, status, .. }: &JobState) -> Result<()> {
    match &status.passes.mix {
        Some(mix) if planned.has_new_claim && status.passes.waiting_for() == Some(Pass::Mix) => {
            mix.supply(&folder.cancel).map(drop)
        }
        _ => Ok(()),
    }
}

/// Refuses to mix the output of two pipelines.
fn check_same_pipeline(JobState { folder, planned, status, .. }: &JobState, options: &Options) -> Result<()> {
    let differences = match status.outputs_of_other_pipelines() {
        _ if !planned.conflicts.is_empty() => planned.conflicts.clone(),
        files if files.is_empty() || options.overwrite || planned.claim.overwrite => return Ok(()),
        files => vec![abbreviated(&files)],
    };
    let refusal = Error::usage(format!("{} holds the output of a different pipeline:", folder.root));
    let refusal = differences.iter().fold(refusal, |refusal, line| refusal.with_line(format!("  {line}")));
    Err(refusal.with_line("Choose another output, or pass --overwrite to replace it."))
}
