//! Bitmaps with ranks, as `hip/quality_bitmap.h` describes them.

use std::ops::Range;

use super::kernels::Kernels;
use crate::error::Result;
use crate::gpu::{DeviceSlice, Slot, args, kernel_struct};

const WINDOW_BITS: usize = 32;
const TILE_WINDOWS: usize = 256;

/// A start and an end.
pub type Span = [u32; 2];

kernel_struct! {
    pub struct Bitmap {
        pub bits: DeviceSlice<u32>,
        ranks: DeviceSlice<u32>,
        tile_ranks: DeviceSlice<u32>,
    }
}

impl Bitmap {
    /// The threads of a kernel that gives each a window. They are whole blocks.
    pub fn windows(&self) -> usize {
        self.bits.len()
    }
}

/// `N` bitmaps of one length. They lie end to end, so that one launch ranks several.
pub struct Bitmaps<const N: usize> {
    all: Bitmap,
    tiles: usize,
    /// The number of set bits in each, once it is ranked.
    totals: DeviceSlice<u32>,
}

impl<const N: usize> Bitmaps<N> {
    /// The bits are not initialised. There is room for one more than `len`, whose rank is the total.
    pub fn new(len: usize, slot: &mut Slot) -> Result<Self> {
        let tiles = len / (WINDOW_BITS * TILE_WINDOWS) + 1;
        let windows = N * tiles * TILE_WINDOWS;
        let all =
            Bitmap { bits: slot.alloc(windows)?, ranks: slot.alloc(windows)?, tile_ranks: slot.alloc(N * tiles)? };
        Ok(Self { all, tiles, totals: slot.alloc(N)? })
    }

    pub fn each(&self) -> [Bitmap; N] {
        std::array::from_fn(|index| self.joined(index..index + 1))
    }

    fn joined(&self, some: Range<usize>) -> Bitmap {
        let tiles = some.start * self.tiles..some.end * self.tiles;
        let windows = tiles.start * TILE_WINDOWS..tiles.end * TILE_WINDOWS;
        let Bitmap { bits, ranks, tile_ranks } = self.all;
        Bitmap { bits: bits.slice(windows.clone()), ranks: ranks.slice(windows), tile_ranks: tile_ranks.slice(tiles) }
    }

    /// Call this once the bits of `some` bitmaps are final.
    pub fn rank(&self, some: Range<usize>, kernels: &Kernels, slot: &mut Slot) -> Result<()> {
        let (joined, totals) = (self.joined(some.clone()), self.totals.slice(some));
        kernels.launch("rank_windows", joined.windows(), &args![joined], slot)?;
        slot.launch(kernels.get("rank_tiles")?, totals.len(), &args![joined, self.tiles as u32, totals])
    }

    /// Waits for the number of set bits in each. All must be ranked.
    pub fn totals(&self, slot: &mut Slot) -> Result<[usize; N]> {
        let totals = slot.download_vec(self.totals)?;
        Ok(std::array::from_fn(|index| totals[index] as usize))
    }
}

impl Kernels {
    /// Fills `spans` with those between the set bits of `ends`, of which there must be as many, and at least one.
    pub fn list_spans(&self, ends: Bitmap, spans: DeviceSlice<Span>, slot: &mut Slot) -> Result<DeviceSlice<Span>> {
        self.launch("list_spans", ends.windows(), &args![ends, spans.len() as u32, spans], slot).map(|()| spans)
    }

    /// Copies the bytes whose bit is set in `kept` to the start of `out`. Those in `breaks` become `\n`.
    pub fn keep_bytes(
        &self,
        bytes: DeviceSlice<u8>,
        kept: Bitmap,
        breaks: Option<Bitmap>,
        out: DeviceSlice<u8>,
        slot: &mut Slot,
    ) -> Result<()> {
        let args = args![bytes, bytes.len() as u32, kept, breaks.map(|breaks| breaks.bits), out];
        self.launch("keep_bytes", bytes.len().div_ceil(4), &args, slot)
    }
}
