//! The cluster pass: joins all links into clusters, and stores which row each cluster keeps.

use super::corpus::Corpus;
use super::status::DedupStatus;
use super::summary::Summarizer;
use super::verdicts::{Clustered, VerdictWriter};
use crate::batch::BatchCounts;
use crate::dedup::{Clusters, Link, Ranks};
use crate::engine::Observer;
use crate::error::Result;
use crate::job::memory;
use crate::job::passes::row_values::RowValues;
use crate::job::passes::scan::RANKS_SECTION;
use crate::job::passes::store::PassFolder;
use crate::job::passes::{DedupStep, gc};
use crate::job::runner::Runner;
use crate::job::state::JobState;
use crate::stages::Dedup;

/// All tasks of the match pass must be done.
pub fn run(state: &JobState, dedup: &DedupStatus, runner: &Runner) -> Result<()> {
    let (corpus, pass) = (Corpus::new(dedup), dedup.pass(DedupStep::Cluster));
    let matches = || dedup.matches.iter().filter_map(|task| task.result.as_deref());
    let link_bytes = matches().map(|done| done.file.entry.size).sum();
    runner.on_host(state, pass, 1, 0, link_bytes, || {
        let (_, workspace) = memory::workspaces(state, runner, 1, memory::scratch_buffers(state, 1))?;
        let mut clusters = Clusters::new(corpus.rows, &workspace);
        for done in matches() {
            for links in done.file.section(0)? {
                clusters.add(&bytemuck::pod_collect_to_vec::<u8, Link>(&links?))?;
            }
            runner.observer.advance(done.file.entry.size, &BatchCounts::default());
        }

        let folder = PassFolder::new(state.folder, pass);
        let mut task = folder.begin(dedup.cluster_key(), &memory::upload_limit(state, runner.resources()))?;
        let mut verdicts = VerdictWriter::new(&mut task.file, &corpus, dedup, state.status.passes.before(&dedup.scan));
        let (mut ranks, mut summarizer) = (StoredRanks { corpus: &corpus, open: None }, Summarizer::default());
        let (_, stage) = Dedup::all(&state.planned.checked.plan)[dedup.nth];
        clusters.finish(stage.has_ranks().then_some(&mut ranks), |member| {
            if !corpus.is_own(member.row) {
                return Ok(());
            }
            summarizer.add(&member, &corpus);
            verdicts.push(&member)
        })?;
        let clustered = Clustered { parts: verdicts.finish()?, summary: summarizer.finish() };
        let written = folder.commit(task, clustered, &state.planned.claim)?;
        runner.progress.lock().add_task(pass, link_bytes, written);
        // A change to any input needs new links, and the passes that follow may need the space.
        gc::remove_results(state.folder, dedup.pass(DedupStep::Match), matches())
    })
}

struct StoredRanks<'a> {
    corpus: &'a Corpus<'a>,
    /// The index of the part that is being read, and its ranks.
    open: Option<(usize, RowValues)>,
}

impl Ranks for StoredRanks<'_> {
    fn rank(&mut self, row: u64) -> Result<&[u8]> {
        if !self.corpus.is_own(row) {
            // No stored rank is empty, so an earlier output's row wins.
            return Ok(&[]);
        }
        let (part, index) = self.corpus.locate(row);
        let file = &self.corpus.parts[part].signed.file;
        self.open.take_if(|(open, _)| *open != part);
        let (_, ranks) = match &mut self.open {
            Some(open) => open,
            none => none.insert((part, RowValues::new(file.section(RANKS_SECTION)?)?)),
        };
        ranks.get(index)?.map(|rank| &rank[..]).ok_or_else(|| file.damaged())
    }
}
