//! Computes keys on a GPU. [`exact`] and [`minhash`] each launch the kernels of one file.

mod exact;
mod minhash;

use std::sync::Arc;

use self::exact::ExactKernels;
use self::minhash::MinHashKernels;
use super::marked_rows;
use crate::batch::DeviceColumn;
use crate::dedup::Method;
use crate::error::Result;
use crate::gpu::{DeviceSlice, Gpu, Slot};

pub struct DeviceSigner {
    /// MinHash needs these too, for rows that have no word.
    exact: ExactKernels,
    minhash: Option<MinHashKernels>,
}

impl DeviceSigner {
    /// The most device memory that a batch's signatures take at a time. It holds 37,000 rows at the default settings.
    pub const SIGNATURE_BYTES: usize = 16 << 20;

    /// `signature_bytes` is [`Self::SIGNATURE_BYTES`], except in a test.
    pub fn new(method: Method, signature_bytes: usize, gpu: &Arc<Gpu>) -> Result<Self> {
        let minhash = match method {
            Method::Exact => None,
            Method::MinHash(settings) => Some(MinHashKernels::new(settings, signature_bytes, gpu)?),
        };
        Ok(Self { exact: ExactKernels::new(gpu)?, minhash })
    }

    /// Fills `keys` as [`sign`](super::sign) does.
    pub fn sign(&self, text: &DeviceColumn, signed: &[bool], keys: DeviceSlice<u32>, slot: &mut Slot) -> Result<()> {
        slot.scratch(|slot| {
            let on_host: Vec<u32> = marked_rows(signed).map(|row| row as u32).collect();
            let rows = MarkedRows { text, marks: signed, on_device: slot.upload(&on_host)?, on_host };
            let Some(minhash) = &self.minhash else { return self.exact.hash(&rows, keys, slot) };
            // Hashing every row costs little beside MinHash, and spares the host a wait to learn which have no word.
            let exact_keys = slot.alloc(rows.count() * Method::Exact.key_len())?;
            slot.scratch(|slot| self.exact.hash(&rows, exact_keys, slot))?;
            minhash.sign(&rows, exact_keys, keys, slot)
        })
    }
}

/// The rows of a batch that get keys. Kernels number them from 0, and these lists give each one's row in the batch.
struct MarkedRows<'a> {
    text: &'a DeviceColumn,
    marks: &'a [bool],
    on_host: Vec<u32>,
    on_device: DeviceSlice<u32>,
}

impl MarkedRows<'_> {
    fn count(&self) -> usize {
        self.on_host.len()
    }

    /// Cuts each row into `slices(its bytes)` slices. Returns the index of each row's first, and then their number.
    fn first_slices(&self, slices: impl Fn(usize) -> usize) -> Vec<u32> {
        let mut total = 0;
        let ends = self.on_host.iter().map(|&row| {
            total += slices(self.text.layout.range(row as usize).len()) as u32;
            total
        });
        std::iter::once(0).chain(ends).collect()
    }
}
