//! What measuring a batch leaves: the counts on the host, and the edited text on the device.

use std::ops::Range;

use super::Results;
use super::bitmaps::Span;
use super::text::{MarkedText, RowSource};
use crate::batch::DeviceColumn;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{DeviceSlice, Slot};
use crate::quality::counts::RowCounts;
use crate::quality::{Counts, QualityFilter};

/// A row's index here is its place among the rows that were measured.
pub struct Measured {
    counts: Vec<RowCounts>,
    n_grams: Vec<u32>,
    n_gram_counts: usize,
    /// Each row's text as the last set saw it.
    texts: Vec<RowSource>,
    edited: DeviceSlice<u8>,
    edited_on_host: Vec<u8>,
    /// The rows that the CPU measured, and their bytes.
    pub host_rows: u64,
    pub host_bytes: u64,
}

impl Measured {
    pub(super) fn new(n_gram_counts: usize) -> Self {
        Self {
            counts: Vec::new(),
            n_grams: Vec::new(),
            n_gram_counts,
            texts: Vec::new(),
            edited: DeviceSlice::null(),
            edited_on_host: Vec::new(),
            host_rows: 0,
            host_bytes: 0,
        }
    }

    pub fn counts(&self, index: usize) -> Counts<'_> {
        Counts { row: &self.counts[index], n_grams: &self.n_grams[self.n_grams_of(index)] }
    }

    pub fn edited_text(&self, index: usize) -> RowSource {
        self.texts[index].clone()
    }

    fn n_grams_of(&self, index: usize) -> Range<usize> {
        index * self.n_gram_counts..(index + 1) * self.n_gram_counts
    }

    /// The arrays of [`RowSource::Edited`] and [`RowSource::EditedOnHost`].
    pub(super) fn texts(&self, slot: &mut Slot) -> Result<[DeviceSlice<u8>; 2]> {
        Ok([self.edited, slot.upload(&self.edited_on_host)?])
    }

    /// Returns a number for each row, which is not 0 if the kernels left it to the host.
    pub(super) fn download(&mut self, results: Results, marked: &MarkedText, slot: &mut Slot) -> Result<Vec<u32>> {
        let arrays = [results.rows.cast(), results.n_grams.cast(), marked.text.rows.cast(), results.is_for_host.cast()];
        let arrays = slot.download_all(&arrays)?;
        self.counts = bytemuck::pod_collect_to_vec(&arrays[0]);
        self.n_grams = bytemuck::pod_collect_to_vec(&arrays[1]);
        let spans: &[Span] = bytemuck::cast_slice(&arrays[2]);
        self.texts = spans.iter().map(|&[start, end]| RowSource::Edited(start as usize..end as usize)).collect();
        self.edited = marked.text.bytes;
        Ok(bytemuck::pod_collect_to_vec(&arrays[3]))
    }

    /// Measures some rows with the CPU's code. Each is given by its index here and its row in `column`.
    pub(super) fn redo_on_host(
        &mut self,
        filter: &QualityFilter,
        column: &DeviceColumn,
        rows: &[(usize, &usize)],
        cancel: &Cancel,
        slot: &mut Slot,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let downloaded = column.download_rows(&Vec::from_iter(rows.iter().map(|&(_, &row)| row..row + 1)), slot)?;
        (self.host_rows, self.host_bytes) = (rows.len() as u64, downloaded.bytes.len() as u64);
        for (downloaded_row, &(index, _)) in rows.iter().enumerate() {
            let (counts, edited) = filter.measure(downloaded.text(downloaded_row)?, true, cancel)?;
            let (n_grams, start) = (self.n_grams_of(index), self.edited_on_host.len());
            self.counts[index] = counts.row;
            self.n_grams[n_grams].copy_from_slice(&counts.n_grams);
            self.edited_on_host.extend_from_slice(edited.as_bytes());
            self.texts[index] = RowSource::EditedOnHost(start..self.edited_on_host.len());
        }
        Ok(())
    }
}
