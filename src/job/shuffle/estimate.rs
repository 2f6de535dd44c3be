//! Estimates the space that a global shuffle needs, by running the stages on the first rows of some inputs.

use std::sync::Arc;

use super::range_reader::min_step_bytes;
use super::scattered::ROW_HEADER_BYTES;
use super::status::FILE_BYTES;
use crate::engine::{OutputMemory, Resources};
use crate::error::Result;
use crate::gpu::HostPool;
use crate::job::mix::quotas;
use crate::job::passes::estimate::SampledFile;
use crate::job::state::JobState;
use crate::memory::{Budget, MIB};
use crate::pipeline::CheckedPipeline;
use crate::plan::Plan;
use crate::sink::{TRAIN, WriterContext};
use crate::source::{self, LoadOptions, RawBatch};
use crate::store::Location;

/// How much of each sampled file is read. `check` should stay quick, even with slow stages.
const SAMPLE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct ShuffleEstimate {
    pub scratch_bytes: u64,
    /// What the `write` pass of one run may have in temporary files at once.
    pub spill_bytes: u64,
}

/// What some rows give.
#[derive(Clone, Copy, Default)]
struct Sizes {
    training_bytes: f64,
    held_out_bytes: f64,
    /// The training tokens that a mix counts.
    tokens: f64,
}

/// Assumes that `dedup` drops no row.
pub fn estimate(state: &JobState, sample: &[SampledFile], resources: &Resources) -> Result<ShuffleEstimate> {
    let CheckedPipeline { plan, sink, .. } = &state.planned.checked;
    let mut tables = vec![Sizes::default(); plan.input_tables.all().len()];
    // A file that cannot be read, or that needs a wider schema, is left to the run.
    for (file, sizes) in sample.iter().zip(state.pool.map_on_cores(sample, |file| measure(state, file))?) {
        let (table, sizes) = (&mut tables[plan.input_tables.index_of(file.name)], sizes.unwrap_or_default());
        table.training_bytes += sizes.training_bytes * file.weight;
        table.held_out_bytes += sizes.held_out_bytes * file.weight;
        table.tokens += sizes.tokens * file.weight;
    }
    if let Some(mix) = &sink.mix {
        let quotas = quotas(mix, &Vec::from_iter(tables.iter().map(|table| table.tokens as u64)));
        tables
            .iter_mut()
            .zip(quotas)
            .for_each(|(table, quota)| table.training_bytes *= quota as f64 / table.tokens.max(1.0));
    }
    let bytes = tables.iter().map(|table| table.training_bytes + table.held_out_bytes).sum::<f64>() as u64;

    let files = sink.global_shuffle().and_then(|shuffle| shuffle.files);
    let file_bytes = files.map_or((FILE_BYTES as f64 / sink.stored_share()) as u64, |files| bytes / files as u64);
    let step_bytes = min_step_bytes(state.status.inputs.files.len(), !matches!(state.folder.root, Location::Local(_)));
    let of_a_thread = step_bytes + if sink.packs() { file_bytes } else { 0 };
    let spill_bytes = bytes.min(of_a_thread * resources.thread_count() as u64);
    Ok(ShuffleEstimate { scratch_bytes: bytes, spill_bytes })
}

/// The sizes of the whole file, if the rest is like its start.
fn measure(state: &JobState, file: &SampledFile) -> Result<Sizes> {
    let (CheckedPipeline { plan, sink, .. }, cancel) = (&state.planned.checked, &state.folder.cancel);
    let memory =
        OutputMemory { part_bytes: 8 * MIB, shuffle_budget: Budget::new(usize::MAX >> 16), pool: HostPool::new(0) };
    let mut reader = source::open(file.entry, &source::whole_file(file.entry), &plan.for_input(file.name))?;
    let Some(raw) = reader.next(SAMPLE_BYTES)? else { return Ok(Sizes::default()) };
    let mut batch = raw.load(&LoadOptions { pool: &memory.pool, on_device: &[] })?;
    for (index, planned) in plan.stages.iter().enumerate() {
        batch.begin_stage(index)?;
        planned.run(&mut batch)?;
    }
    let (scale, mut tokens) = (scale(file, &*raw, &plan.for_input(file.name))?, 0);
    if let Some(by_row) = sink.mix.as_ref().map(|mix| mix.tokens_by_row(&batch)).transpose()? {
        tokens = sink.training_rows(&batch, file.name)?.into_iter().map(|row| u64::from(by_row[row as usize])).sum();
    }
    let mut writer =
        sink.sorting_writer(None, &WriterContext::new(file.name, &memory, std::env::temp_dir(), cancel))?;
    writer.write(sink.encode(batch, file.name, &memory)?)?;
    let (shuffle, _) = writer.into_shuffle()?;
    let bytes =
        shuffle.splits.iter().map(|(_, totals)| (totals.bytes + totals.rows * ROW_HEADER_BYTES as u64) as f64 * scale);
    let bytes: Vec<f64> = bytes.collect();
    Ok(Sizes {
        training_bytes: bytes[TRAIN],
        held_out_bytes: bytes[TRAIN + 1..].iter().sum(),
        tokens: tokens as f64 * scale,
    })
}

/// How many such batches the file has. Its first rows may be shorter than the rest, and dictionaries or a decompressor's
/// read-ahead make it seem to have fewer bytes. Too little space is the worse mistake, so the larger figure counts.
fn scale(file: &SampledFile, first: &dyn RawBatch, plan: &Arc<Plan>) -> Result<f64> {
    let (file_bytes, batch_bytes) = match source::row_groups(file.entry, plan)? {
        Some(groups) => (groups.sizes().iter().map(|group| group.decoded_bytes).sum(), first.decoded_bytes() as u64),
        None => (file.entry.size, first.stored_bytes()),
    };
    let by_bytes = if batch_bytes == 0 { 0.0 } else { file_bytes as f64 / batch_bytes as f64 };
    Ok(by_bytes.max(file.rows as f64 / first.rows().end.max(1) as f64))
}
