//! The stage on a GPU.

use arrow_buffer::NullBuffer;

use super::judge::{Judge, Quality, RowText};
use crate::batch::{Batch, DeviceColumn, Layout};
use crate::error::{Error, Result};
use crate::gpu::Slot;
use crate::plan::{DeviceStage, Stage};
use crate::quality::gpu::{GpuFilter, RowSource};

/// The summary's counts of what the kernels left to the CPU.
const HOST_ROWS: &str = "quality_rows_on_host";
const HOST_BYTES: &str = "quality_bytes_on_host";

pub struct QualityOnDevice {
    pub stage: Quality,
    pub filter: GpuFilter,
}

impl DeviceStage for QualityOnDevice {
    fn run(&self, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let column = batch.device(self.stage.text)?;
        let kept_rows: Vec<usize> = (0..batch.rows()).filter(|&row| batch.keep()[row]).collect();
        let measured = match self.filter.measure(&column, &kept_rows, batch.cancel(), slot) {
            // A larger batch is split. One row cannot be, but the CPU can measure it.
            Err(Error::DeviceMemory { .. }) if batch.rows() == 1 => {
                batch.count(HOST_ROWS, 1);
                batch.count(HOST_BYTES, column.bytes.len() as u64);
                batch.download(self.stage.text, slot)?;
                return self.stage.run(batch);
            }
            other => other?,
        };
        batch.count(HOST_ROWS, measured.host_rows);
        batch.count(HOST_BYTES, measured.host_bytes);

        let mut judge = Judge::new(&self.stage, batch)?;
        let mut texts = vec![None; batch.rows()];
        for (index, &row) in kept_rows.iter().enumerate() {
            texts[row] = match judge.judge(row, measured.counts(index), !column.layout.is_valid(row)) {
                RowText::Null => None,
                RowText::Original => Some(RowSource::Input(column.layout.range(row))),
                RowText::Edited => Some(measured.edited_text(index)),
            };
        }
        if let Some(id) = self.stage.edited {
            let nulls: NullBuffer = texts.iter().map(Option::is_some).collect();
            let rows = texts.into_iter().map(|text| text.unwrap_or(RowSource::Input(0..0)));
            let (bytes, offsets) = self.filter.gather(&column, &measured, rows, slot)?;
            batch.put_device(id, DeviceColumn::new(Layout::lists(offsets, Some(nulls)), bytes));
        }
        judge.finish(batch)
    }
}
