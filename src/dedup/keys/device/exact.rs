//! The launches of `hip/xxh3.hip`.

use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::MarkedRows;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSlice, Gpu, Kernel, Slot, args, kernel_struct};

// These are as in hip/xxh3.hip.
const MAX_SHORT_BYTES: usize = 240;
const BLOCK_BYTES: usize = 1024;
const ACCUMULATORS: usize = 8;

kernel_struct! {
    struct BlockedText {
        bytes: DeviceSlice<u8>,
        offsets: DeviceSlice<u32>,
        batch_rows: DeviceSlice<u32>,
        first_blocks: DeviceSlice<u32>,
        rows: u32,
        blocks: u32,
    }
}

pub struct ExactKernels {
    /// XXH3's default secret.
    secret: DeviceBuffer<u8>,
    sum_stripes: Kernel,
    scramble_blocks: Kernel,
    finish_hashes: Kernel,
}

impl ExactKernels {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self {
            secret: gpu.constant(&XxHash3_128::new().into_secret())?,
            sum_stripes: gpu.kernel("xxh3", "sum_stripes")?,
            scramble_blocks: gpu.kernel("xxh3", "scramble_blocks")?,
            finish_hashes: gpu.kernel("xxh3", "finish_hashes")?,
        })
    }

    pub fn hash(&self, rows: &MarkedRows, keys: DeviceSlice<u32>, slot: &mut Slot) -> Result<()> {
        let Self { secret, sum_stripes, scramble_blocks, finish_hashes } = self;
        let first_blocks =
            rows.first_slices(|bytes| if bytes > MAX_SHORT_BYTES { bytes.div_ceil(BLOCK_BYTES) } else { 0 });
        let text = BlockedText {
            bytes: rows.text.bytes,
            offsets: slot.upload(rows.text.layout.offsets())?,
            batch_rows: rows.on_device,
            first_blocks: slot.upload(&first_blocks)?,
            rows: rows.count() as u32,
            blocks: first_blocks[rows.count()],
        };
        let sums = slot.alloc::<u64>(text.blocks as usize * ACCUMULATORS)?;
        slot.launch(sum_stripes, sum_stripes.blocks_for(sums.len() / 2), &args![text, secret, sums])?;
        let accumulators = rows.count() * ACCUMULATORS;
        slot.launch(scramble_blocks, scramble_blocks.blocks_for(accumulators), &args![text, secret, sums])?;
        slot.launch(finish_hashes, finish_hashes.blocks_for(rows.count()), &args![text, secret, sums, keys])
    }
}
