//! Decides which stages run on the GPU, and runs them all on one batch.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use super::Observer;
use super::audit::{AuditContext, AuditMode, Auditor, Sample};
use super::output::OutputNeeds;
use super::slots::Lease;
use super::startup::Devices;
use super::timings::{StageReport, Step, Timer};
use crate::batch::{Batch, ColumnId};
use crate::error::{Error, Result};
use crate::gpu::{Gpu, Phase, Slot};
use crate::plan::{DeviceStage, OnError, Placement, Plan, PlannedStage, Stage};

pub(super) struct Executor {
    plan: Arc<Plan>,
    output: OutputNeeds,
    /// Empty when no stage runs on a GPU.
    gpus: Vec<Arc<Gpu>>,
    /// One for each of `gpus`.
    auditors: Vec<Auditor>,
    placed: Vec<PlacedStage>,
    /// The stages during which a batch holds a slot.
    on_slot: Range<usize>,
    /// Input columns that only device stages read, so that they need never be decoded on the host.
    device_inputs: Vec<ColumnId>,
    /// Cleared if the page decoder's kernels fail the self-test. They are tested when a batch first needs them.
    decodes_on_device: AtomicBool,
    may_fall_back: bool,
    pub warnings: Vec<String>,
    pub has_opened_gpu: bool,
}

enum PlacedStage {
    /// With the reason, which is empty in a run that has no GPU.
    Host(String),
    /// One for each of the run's devices.
    Device(Vec<Box<dyn DeviceStage>>),
}

/// How the stages ended for a batch, if not with an error.
pub(super) enum Outcome {
    Done,
    /// The device cannot decode the batch's pages, so it must be loaded again and decoded on the host.
    NeedsHostDecoding,
}

impl Executor {
    /// With `may_fall_back`, a stage that cannot start on the device runs on the CPU, and the user is warned.
    pub fn new(plan: &Arc<Plan>, output: &OutputNeeds, devices: Devices, may_fall_back: bool) -> Result<Self> {
        let Devices { gpus, mut warnings } = devices;
        warnings.extend(plan.stages.iter().filter_map(|planned| planned.stage.warning()));
        let audit_mode = AuditMode::from_environment()?;
        let mut gpus =
            gpus.iter().map(|gpu| gpu.testing_before_use((plan.self_test_cases)())).collect::<Result<Vec<_>>>()?;
        let tried: Vec<_> = plan.stages.par_iter().map(|planned| place(planned, &gpus)).collect();
        let mut placed = Vec::new();
        for (planned, tried) in plan.stages.iter().zip(tried) {
            placed.push(match tried {
                Err(error @ (Error::Device(_) | Error::DeviceMemory { .. } | Error::SelfTest(_))) if may_fall_back => {
                    warnings.push(format!("`{}` runs on the CPU: {error}", planned.op));
                    PlacedStage::Host(error.to_string())
                }
                other => other?,
            });
        }
        let on_device = |place: &PlacedStage| matches!(place, PlacedStage::Device(_));
        let (first, last) = (placed.iter().position(on_device), placed.iter().rposition(on_device));
        let on_slot = first.zip(last).map_or(0..0, |(first, last)| first..last + 1);
        let has_opened_gpu = !gpus.is_empty();
        if on_slot.is_empty() {
            gpus.clear();
        } else if audit_mode == AuditMode::Off {
            warnings.push(format!("{}=off: no row of this run is checked against the CPU", AuditMode::VARIABLE));
        }
        let device_stages: Vec<usize> = on_slot.clone().filter(|&index| on_device(&placed[index])).collect();
        let auditors = gpus.iter().map(|gpu| Auditor::new(plan, gpu, device_stages.clone(), audit_mode)).collect();
        let read_on_host = |id: &ColumnId| {
            let mut stages = plan.stages.iter().zip(&placed);
            output.columns.contains(id)
                || stages.any(|(planned, place)| !on_device(place) && planned.reads.contains(id))
        };
        let device_inputs = plan.inputs.iter().map(|input| input.id).filter(|id| !read_on_host(id)).collect();
        Ok(Self {
            plan: plan.clone(),
            output: output.clone(),
            gpus,
            auditors,
            placed,
            on_slot,
            device_inputs,
            decodes_on_device: true.into(),
            may_fall_back,
            warnings,
            has_opened_gpu,
        })
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Arc<Gpu>> {
        self.gpus.iter()
    }

    /// The input columns to leave for the device to decode.
    pub fn device_inputs(&self) -> &[ColumnId] {
        if self.decodes_on_device.load(Ordering::Relaxed) { &self.device_inputs } else { &[] }
    }

    /// Leaves all pages to the host from now on, after the device's decoder failed the self-test with `error`.
    pub fn stop_decoding_on_device(&self, error: Error, observer: &dyn Observer) -> Result<()> {
        if !self.may_fall_back {
            return Err(error);
        }
        if self.decodes_on_device.swap(false, Ordering::Relaxed) {
            observer.warn(&format!("pages are decoded on the CPU: {error}"));
        }
        Ok(())
    }

    pub fn label(&self) -> String {
        let mut labels = self.gpus().map(|gpu| gpu.info().label.as_str());
        let first = labels.next().unwrap_or("cpu").to_owned();
        labels.filter_map(|label| label.split_once(':')).fold(first, |all, (_, ordinal)| format!("{all},{ordinal}"))
    }

    pub fn stage_reports(&self) -> Vec<StageReport> {
        let report = |(planned, place): (&PlannedStage, &PlacedStage)| match place {
            PlacedStage::Host(reason) => StageReport::on_cpu(planned, reason),
            PlacedStage::Device(_) => StageReport::new(planned, &self.label()),
        };
        self.plan.stages.iter().zip(&self.placed).map(report).collect()
    }

    pub fn host_stages(&self) -> impl Iterator<Item = &dyn Stage> {
        let stages = self.plan.stages.iter().zip(&self.placed);
        stages.filter(|(_, place)| matches!(place, PlacedStage::Host(_))).map(|(planned, _)| &*planned.stage)
    }

    /// Runs every stage, and leaves the columns that the output reads on the host.
    pub fn run<'a>(
        &self,
        batch: &mut Batch,
        lease: impl FnOnce() -> Result<Lease<'a>>,
        audit: AuditContext,
        timer: &Timer,
    ) -> Result<Outcome> {
        let on_host = |batch: &mut Batch, mut stages: Range<usize>| {
            stages.try_for_each(|index| self.run_on_host(index, batch, timer))
        };
        on_host(batch, 0..self.on_slot.start)?;
        if !self.on_slot.is_empty() {
            let mut lease = timer.time(Step::SlotWait, lease)?;
            let gpu = lease.gpu();
            let slot = lease.slot()?;
            let ran = self.run_on_slot(batch, gpu, slot, audit, timer);
            // Finish the slot even after an error, since its next batch must find it idle and empty.
            let spent = slot.finish();
            drop(lease);
            let (outcome, sample) = ran?;
            spent?.into_iter().for_each(|(phase, spent)| timer.add(Step::Work(phase), spent));
            if let Outcome::NeedsHostDecoding = outcome {
                return Ok(outcome);
            }
            if let Some(sample) = sample {
                timer.time(Step::Audit, || self.auditors[gpu].check(sample, batch))?;
            }
        }
        on_host(batch, self.on_slot.end..self.placed.len())?;
        refuse_bad_rows(&self.plan, batch)?;
        Ok(Outcome::Done)
    }

    /// Also returns a sample of the rows, if the batch is to be audited.
    fn run_on_slot(
        &self,
        batch: &mut Batch,
        gpu: usize,
        slot: &mut Slot,
        audit: AuditContext,
        timer: &Timer,
    ) -> Result<(Outcome, Option<Sample>)> {
        slot.phase(Phase::Decode)?;
        let Some(encoded) = batch.decode(slot)? else { return Ok((Outcome::NeedsHostDecoding, None)) };
        // Only an audit keeps the pages. Otherwise their buffer can serve for the download.
        let auditor = &self.auditors[gpu];
        let pending = auditor.begin(audit, encoded);
        self.run_stages_on_slot(batch, gpu, slot, timer)?;
        let sample = |pending| timer.time(Step::Audit, || auditor.sample(pending, batch, slot));
        Ok((Outcome::Done, pending.map_or(Ok(None), sample)?))
    }

    fn run_stages_on_slot(&self, batch: &mut Batch, gpu: usize, slot: &mut Slot, timer: &Timer) -> Result<()> {
        for index in self.on_slot.clone() {
            let reads = &self.plan.stages[index].reads;
            match &self.placed[index] {
                PlacedStage::Device(stages) => {
                    slot.phase(Phase::Upload)?;
                    reads.iter().try_for_each(|&id| batch.upload(id, slot))?;
                    slot.phase(Phase::Stage(index))?;
                    batch.begin_stage(index)?;
                    stages[gpu].run(batch, slot)?;
                }
                PlacedStage::Host(_) => {
                    slot.phase(Phase::Download)?;
                    reads.iter().try_for_each(|&id| batch.download(id, slot))?;
                    self.run_on_host(index, batch, timer)?;
                }
            }
        }
        slot.phase(Phase::Download)?;
        let read_later = self.plan.stages[self.on_slot.end..].iter().flat_map(|planned| &planned.reads);
        read_later.chain(&self.output.columns).try_for_each(|&id| batch.download(id, slot))
    }

    fn run_on_host(&self, index: usize, batch: &mut Batch, timer: &Timer) -> Result<()> {
        batch.begin_stage(index)?;
        timer.time(Step::Work(Phase::Stage(index)), || self.plan.stages[index].stage.run(batch))
    }

    /// The tokens of the rows that are kept.
    pub fn tokens(&self, batch: &Batch) -> Result<u64> {
        let mut tokens = 0;
        for &id in &self.output.token_columns {
            let layout = batch.layout(id)?;
            let kept = (0..batch.rows()).filter(|&row| batch.keep()[row]);
            tokens += kept.map(|row| layout.range(row).len() as u64).sum::<u64>();
        }
        Ok(tokens)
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

/// Is called after all stages, so that the row it names is the file's first bad one at any batch size.
fn refuse_bad_rows(plan: &Plan, batch: &Batch) -> Result<()> {
    match batch.bad_rows().iter().min_by_key(|bad| bad.row) {
        Some(bad) if plan.on_error == OnError::Fail => Err(Error::Row {
            file: batch.origin().file.to_string(),
            place: bad.place.clone(),
            cause: bad.cause.clone(),
        }),
        _ => Ok(()),
    }
}
