//! Divides `--memory` among everything that a run holds, and picks the number of workers and the size of a batch.
//!
//! The shares add up to the whole. Each fixed share is taken first, and batches get what is left.

use indicatif::HumanBytes;

use super::output::OutputNeeds;
use super::resources::{Resources, cores};
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::size::size_from_variable;

const MIN_MEMORY: usize = 64 * MIB;
/// The program's own code and data, as measured on a run of one row.
pub const PROGRAM_BYTES: usize = 20 * MIB;
/// What a GPU's runtime grows by once batches flow, as measured with CUDA 13. Most runs leave more than this of their
/// writers' share unused, but a shuffle fills every share.
const GPU_RUN_BYTES: usize = 44 * MIB;
/// A run has at most one worker for each of these.
const MEMORY_PER_WORKER: usize = 64 * MIB;
/// A part's writer needs this much for row groups of the least useful size.
const MIN_PART_BYTES: usize = 8 * MIB;
/// Enough to reuse the buffers of a few row groups.
const MAX_IDLE_OUTPUT_BYTES: usize = 128 * MIB;

/// Large enough to hide the longest piece's merges: the tokenizer's kernels do 38 GB/s at 16 MiB and 54 at 32.
const GPU_BATCH: usize = 24 * MIB;
/// Smaller, so that a small file still spreads over the cores.
const CPU_BATCH: usize = 8 * MIB;
/// Below this, launches and row groups are all overhead.
pub(super) const MIN_BATCH: usize = 64 << 10;
/// Host bytes for each decoded input byte: stored pages, values, outputs and their encoding.
const HOST_BYTES_PER_BYTE: usize = 4;
/// The same in a GPU run, where the stages' scratch is on the device.
const HOST_BYTES_PER_BYTE_WITH_GPU: usize = 3;
/// Device bytes for each decoded input byte. The tokenizer's scratch is most of it.
const DEVICE_BYTES_PER_BYTE: usize = 24;
/// Batches in flight beyond one for each worker, so that a worker can go on while an earlier batch of its part is
/// unfinished. More would only let a long run reach a higher peak than a short one.
const SPARE_BATCHES: usize = 2;

/// What the sizes depend on, besides the user's limits.
pub(super) struct Workload<'a> {
    pub gpus: usize,
    /// The memory of the smallest GPU.
    pub gpu_memory: Option<u64>,
    /// For each stage that keeps a cache, the bytes that it would like for each thread.
    pub stage_caches: Vec<usize>,
    /// False if those stages all run on a GPU, where a cache only serves the few rows that are left to the host.
    pub caches_matter: bool,
    /// Whether a stage on the host needs a share for its work on single rows.
    pub wants_scratch: bool,
    /// The host bytes that stages add to a batch for each decoded input byte.
    pub added_bytes_per_byte: usize,
    pub output: &'a OutputNeeds,
}

#[derive(Debug)]
pub(super) struct Sizing {
    /// The sum of all the shares below.
    pub usable: usize,
    /// By how much the fixed overhead and the shares together exceed `--memory`.
    pub shortfall: usize,
    pub workers: usize,
    /// For each GPU.
    pub slots: usize,
    /// The decoded input bytes of a full batch.
    pub batch: usize,
    pub max_batches: usize,
    /// How many parts may be read at once.
    pub max_reading: usize,
    /// How many parts may have a writer at once, which includes those that are being read.
    pub max_writing: usize,
    /// What one stage may cache for one worker.
    pub cache_bytes: usize,
    /// What one part's writer may buffer.
    pub part_bytes: usize,
    /// What all writers together may hold of the rows that they shuffle.
    pub shuffle_bytes: usize,
    pub idle_output_buffers: usize,
    /// What the stages of all workers together may use for their work on single rows.
    pub scratch_bytes: usize,
    /// What is left for batches in flight, the pages that readers hold, and idle batch buffers.
    pub batch_budget: usize,
    /// How far the peak may pass the budget, since the needs of batches are only estimates.
    pub tolerance: usize,
    bytes_per_byte: usize,
}

impl Sizing {
    pub fn new(resources: &Resources, workload: &Workload) -> Result<Self> {
        let Workload { gpus, gpu_memory, ref stage_caches, caches_matter, wants_scratch, output, .. } = *workload;
        let memory = memory_limit(resources)?;
        // A GPU run is fast enough for spilling to slow it down, and its batches need less.
        let favours_shuffle = output.holds_rows && gpus > 0;
        let gpu_bytes = if favours_shuffle { GPU_RUN_BYTES.min(memory - MIN_MEMORY) } else { 0 };
        // A list of files that takes most of the memory cannot be made to fit by starving the batches.
        let fixed = PROGRAM_BYTES + gpu_bytes + output.fixed_bytes;
        let usable = memory.saturating_sub(fixed).max(memory / 4);

        let cores = cores();
        let slots = resources.slots_per_gpu();
        // With more workers than cores, one that holds a slot waits for a core: 20 were 8% slower than 16.
        let wanted = resources.threads.unwrap_or(cores.max(gpus * slots.min(2 * cores)));
        let workers = wanted.clamp(1, memory / MEMORY_PER_WORKER);
        let slots = slots.clamp(1, workers);

        let cache_bytes = usable / if caches_matter { 5 } else { 24 } / workers / stage_caches.len().max(1);
        let caches = workers * stage_caches.iter().map(|&wanted| wanted.min(cache_bytes)).sum::<usize>();

        let writers = (usable / if favours_shuffle { 6 } else { 4 }).max(MIN_PART_BYTES + output.fixed_part_bytes);
        let max_writing = workers.min(writers / (MIN_PART_BYTES + output.fixed_part_bytes));
        // With fewer parts being read, more of each one's rows can wait for the shuffle in memory.
        let max_reading = if output.holds_rows { max_writing.div_ceil(2) } else { max_writing };
        let max_reading = if output.takes_parts_in_order { 1 } else { max_reading };
        let idle_output_buffers = MAX_IDLE_OUTPUT_BYTES.min(usable / 24);
        let (rest, least_share) = (usable.saturating_sub(caches + writers + idle_output_buffers), usable / 8);
        let shuffle_bytes = match output.holds_rows {
            true if favours_shuffle => rest.saturating_sub(least_share).clamp(least_share, usable / 20 * 9),
            true => least_share,
            false => 0,
        };
        let left = rest.saturating_sub(shuffle_bytes).max(least_share);
        // Such a stage is slow, so smaller batches cost it nothing.
        let scratch_bytes = if wants_scratch { left / 3 * 2 } else { 0 };
        let batch_budget = left - scratch_bytes;
        let all = fixed + caches + writers + shuffle_bytes + idle_output_buffers + left;

        let (largest, bytes_per_byte) =
            if gpus > 0 { (GPU_BATCH, HOST_BYTES_PER_BYTE_WITH_GPU) } else { (CPU_BATCH, HOST_BYTES_PER_BYTE) };
        let bytes_per_byte = bytes_per_byte + workload.added_bytes_per_byte;
        let mut batch = largest.min(batch_budget / workers / bytes_per_byte);
        if let Some(total) = gpu_memory {
            let on_device = resources.device_memory.map_or(total, |limit| limit.min(total)) as usize;
            batch = batch.min(on_device / slots / DEVICE_BYTES_PER_BYTE);
        }
        Ok(Self {
            usable,
            shortfall: all.saturating_sub(memory),
            workers,
            slots,
            batch: size_from_variable("ROCPIPE_BATCH_BYTES")?
                .map(|bytes| bytes as usize)
                .unwrap_or(batch.max(MIN_BATCH)),
            max_batches: workers + SPARE_BATCHES,
            max_reading,
            max_writing,
            cache_bytes,
            part_bytes: writers / max_writing - output.fixed_part_bytes,
            shuffle_bytes,
            idle_output_buffers,
            scratch_bytes,
            batch_budget,
            tolerance: memory / 10,
            bytes_per_byte,
        })
    }

    /// How much of [`Sizing::batch_budget`] the readers may hold between batches.
    pub fn held_by_readers(&self) -> usize {
        self.batch_budget / 2
    }

    /// The decoded bytes of the largest batch that fits beside what the readers hold.
    pub fn max_batch(&self) -> usize {
        self.batch.max((self.batch_budget - self.held_by_readers()) / self.bytes_per_byte)
    }

    /// The host memory that a batch of this many decoded bytes may need until it is encoded.
    pub fn batch_memory(&self, decoded_bytes: usize) -> usize {
        decoded_bytes.saturating_mul(self.bytes_per_byte)
    }

    /// The most that one new array of a batch may take on the host. Tokens, at worst 4 bytes a byte, always fit.
    pub fn max_array_bytes(&self, decoded_bytes: usize) -> usize {
        decoded_bytes.max(self.batch).saturating_mul(HOST_BYTES_PER_BYTE).saturating_add(MIB)
    }
}

/// `--memory`, unless it is too small for any run.
pub fn memory_limit(resources: &Resources) -> Result<usize> {
    let memory = resources.memory_bytes();
    if memory < MIN_MEMORY {
        let (given, least) = (HumanBytes(memory as u64), HumanBytes(MIN_MEMORY as u64));
        return Err(Error::usage(format!("--memory is {given}, and a run needs at least {least}")));
    }
    Ok(memory)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::resources::default_memory;

    #[test]
    fn the_default_memory_for_many_threads_leaves_batches_and_caches_whole() {
        for (threads, gpus) in [(16, 0), (16, 1), (96, 0), (96, 1), (224, 8)] {
            let memory = Some(default_memory(threads, || Some(1 << 40)) as u64);
            let resources = Resources { threads: Some(threads), memory, ..Resources::default() };
            let (output, stage_caches) = (&OutputNeeds::default(), vec![28 * MIB]);
            let workload = Workload {
                gpus,
                gpu_memory: None,
                stage_caches,
                caches_matter: gpus == 0,
                wants_scratch: false,
                added_bytes_per_byte: 0,
                output,
            };
            let sizing = Sizing::new(&resources, &workload).unwrap();
            assert_eq!((sizing.workers, sizing.batch), (threads, if gpus > 0 { GPU_BATCH } else { CPU_BATCH }));
            assert!(gpus > 0 || sizing.cache_bytes >= 28 * MIB, "{sizing:?}");
        }
    }

    #[test]
    fn all_that_a_run_may_hold_at_once_fits_in_its_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let memory = (128 * MIB) << random.usize(..8);
            let threads = Some(random.usize(1..300));
            let resources = Resources { threads, memory: Some(memory as u64), ..Resources::default() };
            let output = OutputNeeds {
                holds_rows: random.bool(),
                fixed_bytes: random.usize(..memory / 4),
                fixed_part_bytes: random.usize(..24 * MIB),
                ..OutputNeeds::default()
            };
            let stage_caches = vec![28 * MIB; random.usize(..3)];
            let workload = Workload {
                gpus: random.usize(..3),
                gpu_memory: None,
                stage_caches,
                caches_matter: random.bool(),
                wants_scratch: random.bool(),
                added_bytes_per_byte: random.usize(..5),
                output: &output,
            };
            let sizing = Sizing::new(&resources, &workload).unwrap();

            let for_a_worker = sizing.batch_memory(sizing.batch)
                + workload.stage_caches.iter().map(|&wanted| wanted.min(sizing.cache_bytes)).sum::<usize>();
            let all = (PROGRAM_BYTES + output.fixed_bytes)
                + sizing.workers * for_a_worker
                + sizing.max_writing * (sizing.part_bytes + output.fixed_part_bytes)
                + (sizing.shuffle_bytes + sizing.idle_output_buffers + sizing.scratch_bytes);
            assert!(all <= memory, "{all} of {memory}: {sizing:?}");
            assert!(sizing.part_bytes >= MIN_PART_BYTES && sizing.max_reading > 0, "{sizing:?}");
        }
    }
}
