//! The stage, and how it runs on the CPU.

use std::sync::Arc;

use super::device::FastTextOnDevice;
use crate::batch::{Batch, ColumnId, HostColumn, Layout};
use crate::error::Result;
use crate::fasttext::{Classification, Classifier, GpuModel, Model, Prediction};
use crate::gpu::Gpu;
use crate::plan::{DeviceStage, Disagreement, Sensitivity, Stage};

/// The summary's count of rows that have the word `</s>`, at which fastText stops reading.
const ROWS_STOPPED_EARLY: &str = "rows_classified_up_to_eos";
/// The summary's count of rows that get nulls, because the model has a vector for nothing in them.
const ROWS_WITHOUT_FEATURES: &str = "rows_without_features";

#[derive(Clone)]
pub struct FastText {
    pub model: Arc<Model>,
    /// The label whose probability is the score, if not the best one.
    pub scored: Option<usize>,
    pub text: ColumnId,
    pub label: ColumnId,
    pub score: ColumnId,
}

impl Stage for FastText {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let (text, rows) = (batch.host(self.text)?, self.live_rows(batch)?);
        let mut classifier = Classifier::new(&self.model, self.scored, batch.cancel());
        let results = rows.iter().map(|&row| classifier.classify(text.row(row))).collect::<Result<Vec<_>>>()?;
        self.put_results(batch, &rows, results)
    }

    fn on_device(&self, gpu: &Arc<Gpu>) -> Result<Box<dyn DeviceStage>> {
        Ok(Box::new(FastTextOnDevice { model: GpuModel::new(&self.model, gpu)?, stage: self.clone() }))
    }

    fn allows(&self, &Disagreement { on_device, on_cpu, row, .. }: &Disagreement) -> Result<bool> {
        let (labels, scores) = (on_device.host(self.label)?, on_device.host(self.score)?);
        let (Some(label), &[score]) = (self.model.find_label(labels.text(row)?), scores.row(row)) else {
            return Ok(false);
        };
        let mut classifier = Classifier::new(&self.model, self.scored, on_cpu.cancel());
        classifier.could_give(on_cpu.host(self.text)?.row(row), Prediction { label, score })
    }

    fn sensitivity(&self) -> Sensitivity {
        if self.model.has_stepped_scores() { Sensitivity::Stepped } else { Sensitivity::Smooth }
    }

    fn writes_labels(&self) -> bool {
        true
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        vec![("labels", self.model.labels().len().to_string()), ("loss", self.model.loss_name().to_owned())]
    }
}

impl FastText {
    /// The rows that are neither null nor dropped.
    pub fn live_rows(&self, batch: &Batch) -> Result<Vec<usize>> {
        let layout = batch.layout(self.text)?;
        Ok((0..batch.rows()).filter(|&row| batch.keep()[row] && layout.is_valid(row)).collect())
    }

    /// Puts the two columns, given a result for each of `rows`. The other rows get nulls.
    pub fn put_results(
        &self,
        batch: &mut Batch,
        rows: &[usize],
        results: impl IntoIterator<Item = Classification>,
    ) -> Result<()> {
        let mut predictions = vec![None; batch.rows()];
        for (&row, Classification { prediction, stopped_early }) in rows.iter().zip(results) {
            batch.count(ROWS_STOPPED_EARLY, stopped_early.into());
            batch.count(ROWS_WITHOUT_FEATURES, prediction.is_none().into());
            predictions[row] = prediction;
        }
        let name = |prediction: &Option<Prediction>| prediction.map(|best| &self.model.labels()[best.label]);
        let labels = HostColumn::from_strings(predictions.iter().map(name))?;
        let scores = predictions.iter().flatten().map(|prediction| prediction.score).collect();
        let scores = HostColumn::from_vec(Layout::uniform(batch.rows(), &[], labels.layout.nulls())?, scores);
        batch.put_host(self.label, labels);
        batch.put_host(self.score, scores);
        Ok(())
    }
}
