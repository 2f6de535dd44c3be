//! The launches of `hip/minhash.hip`.
//!
//! A signature can be thousands of times the size of a short row or of its keys. So a batch is signed in rounds, each
//! of as many rows as have room for their signatures.

use std::sync::Arc;

use super::MarkedRows;
use crate::dedup::keys::minhash::coefficients;
use crate::dedup::{Method, MinHash};
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSlice, Gpu, Kernel, Slot, args, kernel_struct};
use crate::ngrams::WordKernels;

/// A row gets a tile, and so a wave, for each so many of its bytes. Smaller tiles fill a card more evenly, and larger
/// ones need fewer atomic operations.
const TILE_BYTES: usize = 2048;

kernel_struct! {
    struct Settings {
        functions: DeviceSlice<[u32; 3]>,
        ngram: u32,
        bands: u32,
        band_size: u32,
    }
}

kernel_struct! {
    struct Round {
        batch_rows: DeviceSlice<u32>,
        first_tiles: DeviceSlice<u32>,
        exact_keys: DeviceSlice<u32>,
        rows: u32,
    }
}

pub struct MinHashKernels {
    settings: MinHash,
    rows_per_round: usize,
    functions: DeviceBuffer<[u32; 3]>,
    word_kernels: WordKernels,
    find_minima: Kernel,
    hash_bands: Kernel,
    wave: usize,
}

impl MinHashKernels {
    pub fn new(settings: MinHash, signature_bytes: usize, gpu: &Arc<Gpu>) -> Result<Self> {
        let functions = settings.bands * settings.band_size;
        Ok(Self {
            settings,
            rows_per_round: signature_bytes.div_ceil(functions * size_of::<u32>()),
            functions: gpu.constant(&Vec::from_iter((0..functions).map(|index| coefficients(settings.seed, index))))?,
            word_kernels: WordKernels::new(gpu)?,
            find_minima: gpu.kernel("minhash", "find_minima")?,
            hash_bands: gpu.kernel("minhash", "hash_bands")?,
            wave: gpu.info().wave_size as usize,
        })
    }

    pub fn sign(
        &self,
        rows: &MarkedRows,
        exact_keys: DeviceSlice<u32>,
        keys: DeviceSlice<u32>,
        slot: &mut Slot,
    ) -> Result<()> {
        let MinHash { ngram, bands, band_size, .. } = self.settings;
        let functions = self.functions.slice();
        let settings = Settings { functions, ngram: ngram as u32, bands: bands as u32, band_size: band_size as u32 };
        let (exact_len, keys_len) = (Method::Exact.key_len(), bands * Method::MinHash(self.settings).key_len());

        let words = self.word_kernels.hash(rows.text, rows.marks, slot)?;
        let first_tiles = rows.first_slices(|bytes| bytes.div_ceil(TILE_BYTES).max(1));
        let first_tiles_on_device = slot.upload(&first_tiles)?;
        let signatures = slot.alloc::<u32>(rows.count().min(self.rows_per_round) * functions.len())?;
        for start in (0..rows.count()).step_by(self.rows_per_round) {
            let end = rows.count().min(start + self.rows_per_round);
            let round = Round {
                batch_rows: rows.on_device.slice(start..end),
                first_tiles: first_tiles_on_device.slice(start..end + 1),
                exact_keys: exact_keys.slice(start * exact_len..end * exact_len),
                rows: (end - start) as u32,
            };
            slot.fill(signatures, u8::MAX)?;
            let blocks = self.find_minima.blocks_for((first_tiles[end] - first_tiles[start]) as usize * self.wave);
            slot.launch(&self.find_minima, blocks, &args![settings, round, words, signatures])?;
            let keys = keys.slice(start * keys_len..end * keys_len);
            let blocks = self.hash_bands.blocks_for((end - start) * bands);
            slot.launch(&self.hash_bands, blocks, &args![settings, round.rows, signatures, keys])?;
        }
        Ok(())
    }
}
