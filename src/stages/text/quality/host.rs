//! The stage on the CPU.

use std::sync::Arc;

use super::device::QualityOnDevice;
use super::judge::{Judge, Quality, RowText};
use crate::batch::{Batch, HostColumn, LayoutBuilder};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::plan::{DeviceStage, Edit, Placement, Stage, Verdicts};
use crate::quality::gpu::{GpuFilter, check_support};

/// The most that measuring was seen to need, on a row of two-digit numbers that repeats itself.
const SCRATCH_PER_BYTE: usize = 30;
/// A row up to this size needs too little to be worth taking the budget's lock.
const UNCOUNTED_BYTES: usize = 32 << 10;

impl Stage for Quality {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let column = batch.host(self.text)?;
        let mut judge = Judge::new(self, batch)?;
        let mut layout = LayoutBuilder::new(1, batch.rows());
        let mut bytes = Vec::with_capacity(self.edited.map_or(0, |_| batch.kept_values(&column.layout)));
        for (row, &is_kept) in batch.keep().iter().enumerate() {
            if !is_kept {
                layout.push_null();
                continue;
            }
            let original = column.text(row)?;
            let scratch = batch.scratch_memory().filter(|_| original.len() > UNCOUNTED_BYTES);
            let _memory =
                scratch.map(|it| it.reserve(original.len() * SCRATCH_PER_BYTE, batch.cancel())).transpose()?;
            let (counts, edited) = self.filter.measure(original, self.signals.is_some(), batch.cancel())?;
            let text = match judge.judge(row, counts.view(), !column.layout.is_valid(row)) {
                RowText::Edited => &edited,
                RowText::Original if self.edited.is_some() => original,
                _ => {
                    layout.push_null();
                    continue;
                }
            };
            layout.push(&[text.len()]);
            bytes.extend_from_slice(text.as_bytes());
        }
        if let Some(id) = self.edited {
            batch.put_host(id, HostColumn::from_vec(layout.finish()?, bytes));
        }
        judge.finish(batch)
    }

    fn verdicts(&self) -> Option<&Verdicts> {
        Some(&self.verdicts)
    }

    fn skip(&self, batch: &mut Batch) -> Result<()> {
        Judge::new(self, batch)?.finish(batch)
    }

    fn edit(&self) -> Option<Edit> {
        self.edited.map(|edited| Edit { original: self.text, edited })
    }

    fn for_rows_that_passed(&self) -> Option<Arc<dyn Stage>> {
        // Flags and signals need every measure.
        let editor = self.filter.editor().filter(|_| self.verdicts.drops_rows() && self.signals.is_none())?;
        Some(Arc::new(Self { filter: Arc::new(editor), ..self.clone() }))
    }

    fn placement(&self) -> Placement {
        check_support(&self.filter).map_or_else(Placement::Host, |()| Placement::Anywhere)
    }

    fn on_device(&self, gpu: &Arc<Gpu>) -> Result<Box<dyn DeviceStage>> {
        Ok(Box::new(QualityOnDevice { stage: self.clone(), filter: GpuFilter::new(&self.filter, gpu)? }))
    }

    fn wants_scratch_memory(&self) -> bool {
        true
    }

    fn prepare_host(&self) {
        self.filter.prepare();
    }
}
