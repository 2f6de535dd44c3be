//! Decides what runs on the GPU: which stages, which columns' decoding, and which columns' encoding.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::output::{DeviceEncoder, OutputNeeds};
use crate::batch::ColumnId;
use crate::error::{Error, Result};
use crate::gpu::Gpu;
use crate::plan::{ColumnKind, DeviceStage, Placement, Plan, PlannedStage};
use crate::source::{FirstDecoder, MIN_DEVICE_BYTES};

pub(super) enum PlacedStage {
    /// With the reason, which is empty in a run that has no GPU.
    Host(String),
    /// One for each of the run's devices.
    Device(Vec<Box<dyn DeviceStage>>),
}

pub(super) struct Placements {
    pub stages: Vec<PlacedStage>,
    /// The stages during which a batch holds a slot.
    pub on_slot: Range<usize>,
    /// Input columns that the host never reads, so that it need not decode them.
    pub device_inputs: Vec<ColumnId>,
    /// The columns that a device encodes for the output, in a batch that keeps `min_encoded_values` of one.
    pub encoders: Vec<(ColumnId, Arc<dyn DeviceEncoder>)>,
    pub min_encoded_values: usize,
}

impl Placements {
    /// With `may_fall_back`, a stage that cannot start on the device runs on the CPU, and adds to `warnings`.
    pub fn new(
        plan: &Plan,
        output: &OutputNeeds,
        gpus: &[Arc<Gpu>],
        may_fall_back: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let tried: Vec<_> = plan.stages.par_iter().map(|planned| place(planned, gpus)).collect();
        let (mut stages, mut is_device_sound) = (Vec::new(), !gpus.is_empty());
        for (planned, tried) in plan.stages.iter().zip(tried) {
            stages.push(match tried {
                Err(error @ (Error::Device(_) | Error::DeviceMemory { .. } | Error::SelfTest(_))) if may_fall_back => {
                    warnings.push(format!("`{}` runs on the CPU: {error}", planned.op));
                    is_device_sound = false;
                    PlacedStage::Host(error.to_string())
                }
                other => other?,
            });
        }
        let (mut encoders, min_encoded_values) = match FirstDecoder::chosen()? {
            FirstDecoder::Automatic if is_device_sound => (output.device_encoders.clone(), MIN_DEVICE_BYTES),
            FirstDecoder::Device if is_device_sound => (output.device_encoders.clone(), 1),
            _ => (Vec::new(), usize::MAX),
        };
        // Ids that a stage makes on the host are not worth uploading. Text is, since the host is slow to compress it.
        for (planned, _) in plan.stages.iter().zip(&stages).filter(|(_, place)| !place.is_on_device()) {
            encoders.retain(|(id, _)| !planned.writes.contains(id) || plan.column(*id).kind == ColumnKind::Text);
        }

        let first = stages.iter().position(PlacedStage::is_on_device).unwrap_or(stages.len());
        let end = match stages.iter().rposition(PlacedStage::is_on_device) {
            Some(last) if encoders.is_empty() => last + 1,
            // Any stage may drop rows, so encoding must come after all of them.
            _ => stages.len(),
        };
        let is_read_on_host = |id: &ColumnId| {
            let mut placed = plan.stages.iter().zip(&stages);
            (output.columns.contains(id) && !encoders.iter().any(|(encoded, _)| encoded == id))
                || placed.any(|(planned, place)| !place.is_on_device() && planned.reads.contains(id))
        };
        let device_inputs = plan.inputs.iter().map(|input| input.id).filter(|id| !is_read_on_host(id)).collect();
        let mut placements = Self { stages, on_slot: first..end, device_inputs, encoders, min_encoded_values };
        // A pass may load a column that nothing in it reads, and that is no reason to use a device.
        if !placements.uses_device() {
            placements.device_inputs.clear();
        }
        Ok(placements)
    }

    pub fn uses_device(&self) -> bool {
        !self.on_slot.is_empty() || !self.encoders.is_empty()
    }

    /// The indices of the stages that run on the device.
    pub fn device_stages(&self) -> Vec<usize> {
        self.on_slot.clone().filter(|&index| self.stages[index].is_on_device()).collect()
    }
}

impl PlacedStage {
    pub fn is_on_device(&self) -> bool {
        matches!(self, Self::Device(_))
    }
}

fn place(planned: &PlannedStage, gpus: &[Arc<Gpu>]) -> Result<PlacedStage> {
    match planned.stage.placement() {
        _ if gpus.is_empty() => Ok(PlacedStage::Host(String::new())),
        Placement::Host(reason) => Ok(PlacedStage::Host(reason)),
        Placement::Anywhere => {
            gpus.par_iter().map(|gpu| planned.stage.on_device(gpu)).collect::<Result<_>>().map(PlacedStage::Device)
        }
    }
}
