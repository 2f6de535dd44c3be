//! Classifies text on a GPU, with the kernels of `hip/fasttext.hip`.
//!
//! Each row is cut into chunks, and a wave sums the vectors of each chunk. A wave for each row then takes the mean of
//! its chunks, and two more kernels apply the output layer. Chunks are counted from their row's start and no sum uses
//! atomics, so a row's result depends neither on its batch nor on timing.

mod tables;

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use self::tables::Tables;
use super::{Classification, Model, Prediction};
use crate::batch::DeviceColumn;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::gpu::{DeviceSlice, Gpu, Kernel, Slot, args};

/// A wave follows its last words beyond its chunk, up to this far from the chunk's start. A row that needs more, such
/// as one with a large block of base64, would keep the whole batch waiting, and goes to the host.
const REACH_BYTES: u32 = 32 << 10;

/// The rows of a batch are taken in groups whose sums and outputs have about this many values.
const GROUP_VALUES: usize = 16 << 20;

// As in the kernels.
const CHUNK_BYTES: usize = 1024;
const TILE_ROWS: usize = 8;
const NONE: u32 = u32::MAX;
const STOPPED_EARLY: u32 = 2;
const FOR_HOST: u32 = 3;

/// `Chunk` in hip/fasttext_chunk.h.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Chunk {
    row_start: u32,
    row_end: u32,
    start: u32,
}

/// `RowResult` in hip/fasttext.hip.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct RowResult {
    label: u32,
    score: f32,
    ending: u32,
}

/// The chunks of consecutive rows, which are launched together.
struct Group {
    chunks: Vec<Chunk>,
    /// The index of each row's first chunk, and then the number of chunks.
    first_chunks: Vec<u32>,
}

pub struct GpuModel {
    tables: Tables,
    sum_chunks: Kernel,
    average_chunks: Kernel,
    apply_layer: Kernel,
    choose_labels: Kernel,
}

impl GpuModel {
    pub fn new(model: &Model, gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self {
            sum_chunks: gpu.kernel("fasttext", "sum_chunks")?,
            average_chunks: gpu.kernel("fasttext", "average_chunks")?,
            apply_layer: gpu.kernel("fasttext", "apply_layer")?,
            choose_labels: gpu.kernel("fasttext", "choose_labels")?,
            tables: Tables::upload(model, gpu)?,
        })
    }

    /// Gives a result for each of `rows`, or `None` for one that the host must classify. `scored` is as for a
    /// [`super::Classifier`].
    pub fn classify(
        &self,
        text: &DeviceColumn,
        rows: &[usize],
        scored: Option<usize>,
        cancel: &Cancel,
        slot: &mut Slot,
    ) -> Result<Vec<Option<Classification>>> {
        let results = slot.scratch(|slot| {
            let (results, mut done) = (slot.alloc::<RowResult>(rows.len())?, 0);
            while done < rows.len() {
                cancel.check()?;
                let group = self.next_group(text, &rows[done..]);
                let end = done + group.first_chunks.len() - 1;
                slot.scratch(|slot| self.launch(text, &group, scored, results.slice(done..end), slot))?;
                done = end;
            }
            slot.download(results)
        })?;
        let results = results.chunks_exact(size_of::<RowResult>()).map(bytemuck::pod_read_unaligned);
        results.map(|result| self.interpret(result)).collect()
    }

    /// Takes as many of `rows` as fit, and at least one.
    fn next_group(&self, text: &DeviceColumn, rows: &[usize]) -> Group {
        let (width, labels) = (self.tables.vectors.width as usize, self.tables.output.labels as usize);
        let mut group = Group { chunks: Vec::new(), first_chunks: vec![0] };
        for (count, &row) in (1..).zip(rows) {
            let range = text.layout.range(row);
            let (row_start, row_end) = (range.start as u32, range.end as u32);
            let starts = (row_start..row_end + 1).step_by(CHUNK_BYTES);
            group.chunks.extend(starts.map(|start| Chunk { row_start, row_end, start }));
            group.first_chunks.push(group.chunks.len() as u32);
            if group.chunks.len() * width + count * (width + labels) >= GROUP_VALUES {
                break;
            }
        }
        group
    }

    fn launch(
        &self,
        text: &DeviceColumn,
        group: &Group,
        scored: Option<usize>,
        results: DeviceSlice<RowResult>,
        slot: &mut Slot,
    ) -> Result<()> {
        let Tables { dictionary, ngrams, vectors, output, .. } = self.tables;
        let (width, labels, wave) =
            (vectors.width as usize, output.labels as usize, slot.gpu().info().wave_size as usize);
        let (count, rows) = (group.chunks.len(), results.len());
        let (chunks, first_chunks) = (slot.upload(&group.chunks)?, slot.upload(&group.first_chunks)?);
        let (sums, chunk_results) = (slot.alloc::<f32>(count * width)?, slot.alloc::<[u32; 2]>(count)?);
        let (means, outputs) = (slot.alloc::<f32>(rows * width)?, slot.alloc::<f32>(rows * labels)?);

        let mut launch = |kernel: &Kernel, threads, args: &[_]| slot.launch(kernel, kernel.blocks_for(threads), args);
        let args =
            args![dictionary, ngrams, vectors, text.bytes, chunks, count as u32, REACH_BYTES, sums, chunk_results];
        launch(&self.sum_chunks, count * wave, &args)?;
        let args = args![first_chunks, rows as u32, vectors.width, sums, chunk_results, means, results];
        launch(&self.average_chunks, rows * wave, &args)?;
        let args = args![output, means, rows as u32, vectors.width, outputs];
        launch(&self.apply_layer, rows.div_ceil(TILE_ROWS) * labels, &args)?;
        let args = args![output, outputs, rows as u32, scored.map_or(NONE, |label| label as u32), results];
        launch(&self.choose_labels, rows * wave, &args)
    }

    fn interpret(&self, RowResult { label, score, ending }: RowResult) -> Result<Option<Classification>> {
        let labels = self.tables.output.labels;
        if label >= labels && label != NONE {
            return Err(Error::mismatch(format!(
                "the device chose label {label} of a fastText model that has {labels}"
            )));
        }
        let prediction = (label != NONE).then_some(Prediction { label: label as usize, score });
        Ok((ending != FOR_HOST).then_some(Classification { prediction, stopped_early: ending == STOPPED_EARLY }))
    }
}
