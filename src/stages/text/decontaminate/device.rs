//! `decontaminate` on a GPU: the launch of `hip/decontaminate.hip`. One number for each row comes back to the host.

use std::sync::Arc;

use super::Decontaminate;
use crate::batch::Batch;
use crate::error::Result;
use crate::gpu::{Arg, DeviceBuffer, Gpu, Kernel, Slot, args};
use crate::ngrams::WordKernels;
use crate::plan::DeviceStage;

const NO_MATCH: u32 = u32::MAX;

pub struct DeviceDecontaminate {
    stage: Decontaminate,
    word_kernels: WordKernels,
    match_ngrams: Kernel,
    words: DeviceBuffer<u64>,
    filter: DeviceBuffer<u64>,
    slots: DeviceBuffer<u64>,
    lengths: DeviceBuffer<u8>,
}

impl DeviceDecontaminate {
    pub(super) fn new(stage: Decontaminate, gpu: &Arc<Gpu>) -> Result<Self> {
        let index = &stage.benchmarks.index;
        Ok(Self {
            word_kernels: WordKernels::new(gpu)?,
            match_ngrams: gpu.kernel("decontaminate", "match_ngrams")?,
            words: gpu.constant(&index.words)?,
            filter: gpu.constant(&index.filter)?,
            slots: gpu.constant(&index.slots)?,
            lengths: gpu.constant(&index.lengths)?,
            stage,
        })
    }

    /// `Index` in hip/decontaminate.hip.
    fn index(&self) -> Arg {
        let index = &self.stage.benchmarks.index;
        Arg::structure(&args![
            &self.words,
            &self.filter,
            &self.slots,
            &self.lengths,
            index.filter.len() as u64,
            index.slots.len() as u64,
            index.lengths.len() as u32,
            index.shortest() as u32
        ])
    }
}

impl DeviceStage for DeviceDecontaminate {
    fn run(&self, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let column = batch.device(self.stage.input)?;
        let matches: Vec<u32> = slot.scratch(|slot| {
            let words = self.word_kernels.hash(&column, batch.keep(), slot)?;
            let matches = slot.alloc(batch.rows())?;
            slot.fill(matches, NO_MATCH as u8)?;
            let blocks = self.match_ngrams.blocks_for(words.hashes.len());
            slot.launch(&self.match_ngrams, blocks, &args![words, self.index(), matches])?;
            slot.download_vec(matches)
        })?;
        self.stage.apply(batch, |row| Some(matches[row]).filter(|&position| position != NO_MATCH))
    }
}
