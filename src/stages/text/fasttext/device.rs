//! The stage on a GPU. Only each row's label and score come back to the host.

use super::host::FastText;
use crate::batch::Batch;
use crate::error::Result;
use crate::fasttext::{Classifier, GpuModel};
use crate::gpu::Slot;
use crate::plan::DeviceStage;

/// The summary's count of rows that the kernels left to the CPU.
const HOST_ROWS: &str = "rows_classified_on_host";

pub struct FastTextOnDevice {
    pub stage: FastText,
    pub model: GpuModel,
}

impl DeviceStage for FastTextOnDevice {
    fn run(&self, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let stage = &self.stage;
        let (text, rows) = (batch.device(stage.text)?, stage.live_rows(batch)?);
        let mut results = self.model.classify(&text, &rows, stage.scored, batch.cancel(), slot)?;

        let left = rows.iter().zip(&results).filter(|(_, result)| result.is_none());
        let left: Vec<_> = left.map(|(&row, _)| row..row + 1).collect();
        if !left.is_empty() {
            let copies = batch.copy_rows(stage.text, &left, slot)?;
            let mut classifier = Classifier::new(&stage.model, stage.scored, batch.cancel());
            for (copy, result) in results.iter_mut().filter(|result| result.is_none()).enumerate() {
                *result = Some(classifier.classify(copies.row(copy))?);
            }
            batch.count(HOST_ROWS, left.len() as u64);
        }
        stage.put_results(batch, &rows, results.into_iter().flatten())
    }
}
