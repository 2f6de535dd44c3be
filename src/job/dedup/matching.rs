//! The match pass: links the rows that share a key. Its scratch files have one section of [`Link`]s.
//!
//! [`Link`]: crate::dedup::Link

use std::ops::Range;

use arrow_buffer::bit_util::get_bit;
use bytes::Bytes;
use serde_json::json;

use super::corpus::{Corpus, CorpusPart};
use super::status::DedupStatus;
use super::verdicts::read_duplicates;
use crate::batch::BatchCounts;
use crate::dedup::Matcher;
use crate::engine::Observer;
use crate::error::Result;
use crate::job::passes::DedupStep;
use crate::job::passes::scan::{FIRST_KEY_SECTION, KEY_RANGES, KeyShape};
use crate::job::passes::scratch::Frames;
use crate::job::passes::store::{PassFolder, task_key};
use crate::job::runner::Runner;
use crate::job::state::JobState;
use crate::job::{memory, parallel};
use crate::memory::Workspace;
use crate::size::size_from_variable;

/// A task of so many keys takes a twentieth of a second, which is worth its commit.
const MIN_KEYS_PER_TASK: u64 = 1 << 20;
/// Each task reads from every part's file, so many small parts make for fewer tasks, up to [`MAX_KEYS_PER_TASK`].
const MIN_KEYS_PER_READ: u64 = 1 << 11;
const MAX_KEYS_PER_TASK: u64 = 1 << 27;
/// So many parts are opened at once if they are on a server.
const PARTS_READ_AHEAD: usize = 8;

/// One key for each task. Their number depends on the corpus alone, so that all shards agree on it.
pub fn task_keys(corpus: &Corpus, cluster_key: &str) -> Result<Vec<String>> {
    let per_task = (corpus.parts.len() as u64 * MIN_KEYS_PER_READ).clamp(MIN_KEYS_PER_TASK, MAX_KEYS_PER_TASK);
    let per_task = size_from_variable("ROCPIPE_MATCH_KEYS")?.unwrap_or(per_task);
    let tasks = (corpus.keys / per_task).next_power_of_two().min(KEY_RANGES as u64);
    Ok((0..tasks).map(|task| task_key(json!([cluster_key, task, tasks]))).collect())
}

/// Does those of the tasks that are not done yet.
pub fn run(state: &JobState, dedup: &DedupStatus, runner: &Runner, tasks: &[usize]) -> Result<()> {
    let (corpus, pass) = (Corpus::new(dedup), dedup.pass(DedupStep::Match));
    let to_do: Vec<usize> = tasks.iter().copied().filter(|&task| dedup.matches[task].result.is_none()).collect();
    let ranges_per_task = KEY_RANGES / dedup.matches.len();
    let bytes_per_task =
        corpus.keys * KeyShape::of_dedup(dedup.method).entry_bytes() as u64 / dedup.matches.len() as u64;
    runner.on_host(state, pass, to_do.len(), tasks.len() - to_do.len(), bytes_per_task * to_do.len() as u64, || {
        let is_remote = corpus.parts.iter().any(|part| part.signed.file.is_remote());
        let read_ahead = if is_remote { PARTS_READ_AHEAD } else { 1 };
        let (threads, workspace) =
            memory::workspaces(state, runner, to_do.len(), memory::scratch_buffers(state, read_ahead))?;
        let (folder, upload_limit) =
            (PassFolder::new(state.folder, pass), memory::upload_limit(state, runner.resources()));
        let matching = Matching { dedup, corpus: &corpus, runner, workspace, read_ahead };
        let done = parallel::try_map_on(threads, &to_do, &state.folder.cancel, |&task| {
            let first = FIRST_KEY_SECTION + task * ranges_per_task;
            let matcher = matching.read_keys(first..first + ranges_per_task)?;
            let mut task = folder.begin(dedup.matches[task].key.clone(), &upload_limit)?;
            matcher.finish(|links| task.file.write_frame(bytemuck::cast_slice(links)))?;
            task.file.end_section();
            let written = folder.commit(task, (), &state.planned.claim)?;
            runner.progress.lock().add_task(pass, bytes_per_task, written);
            Ok(())
        });
        done.map(drop)
    })
}

struct Matching<'a> {
    dedup: &'a DedupStatus,
    corpus: &'a Corpus<'a>,
    runner: &'a Runner<'a>,
    workspace: Workspace,
    read_ahead: usize,
}

impl Matching<'_> {
    fn read_keys(&self, sections: Range<usize>) -> Result<Matcher> {
        let (method, cancel) = (self.dedup.method, &self.workspace.cancel);
        let expected_keys = self.corpus.keys / self.dedup.matches.len() as u64;
        let mut matcher = Matcher::new(method.key_len(), expected_keys, &self.workspace);
        let parts = Vec::from_iter(self.corpus.parts.iter().filter(|part| part.signed.facts.rows.rows_with_keys > 0));
        for parts in parts.chunks(self.read_ahead) {
            let opened = parallel::try_map_on(parts.len(), parts, cancel, |part| open(part, sections.clone()))?;
            for (part, (frames, duplicates)) in parts.iter().zip(opened) {
                let mut bytes = 0;
                for entries in frames {
                    let entries = entries?;
                    bytes += entries.len() as u64;
                    match &duplicates {
                        Some(duplicates) => matcher
                            .add(part.start, &kept(&entries, KeyShape::of_dedup(method).entry_bytes(), duplicates))?,
                        None => matcher.add(part.start, &entries)?,
                    }
                }
                self.runner.observer.advance(bytes, &BatchCounts::default());
            }
        }
        Ok(matcher)
    }
}

/// For a part of an earlier output, also reads which of its rows that job took for duplicates.
fn open(part: &CorpusPart, sections: Range<usize>) -> Result<(Frames, Option<Bytes>)> {
    let rows = part.signed.facts.counts.rows_in;
    let duplicates = part.earlier.map(|(output, position)| read_duplicates(&output.verdicts, position, rows));
    Ok((part.signed.file.frames(sections)?, duplicates.transpose()?))
}

/// The entries of the rows that are not among the `duplicates`.
fn kept(entries: &[u8], entry_bytes: usize, duplicates: &[u8]) -> Vec<u8> {
    let is_kept =
        |entry: &&[u8]| entry.last_chunk().is_some_and(|&row| !get_bit(duplicates, u32::from_le_bytes(row) as usize));
    entries.chunks(entry_bytes).filter(is_kept).collect::<Vec<_>>().concat()
}
