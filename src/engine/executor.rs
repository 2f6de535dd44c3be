//! Runs all stages on one batch, on the host or on a slot.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Observer;
use super::audit::{AuditContext, AuditMode, Auditor, Sample};
use super::funnel::FunnelCounter;
use super::output::{DeviceEncoder, OutputNeeds};
use super::placement::{PlacedStage, Placements};
use super::slots::Lease;
use super::startup::Devices;
use super::timings::{StageReport, Step, Timer};
use crate::batch::{Batch, BatchCounts, ColumnId};
use crate::error::{Error, Result};
use crate::gpu::{Gpu, Phase, Slot};
use crate::plan::{OnError, Plan, PlannedStage, Stage};

pub(super) struct Executor {
    plan: Arc<Plan>,
    output: OutputNeeds,
    /// Empty when nothing runs on a GPU.
    gpus: Vec<Arc<Gpu>>,
    /// One for each of `gpus`.
    auditors: Vec<Auditor>,
    placed: Placements,
    funnel: FunnelCounter,
    /// Cleared if the kernels that decode or encode pages fail the self-test. They are tested when a batch first needs
    /// them.
    has_page_kernels: AtomicBool,
    may_fall_back: bool,
    pub warnings: Vec<String>,
    pub has_opened_gpu: bool,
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
        warnings.extend(plan.warnings());
        let audit_mode = AuditMode::from_environment()?;
        let mut gpus =
            gpus.iter().map(|gpu| gpu.testing_before_use((plan.self_test_cases)())).collect::<Result<Vec<_>>>()?;
        let placed = Placements::new(plan, output, &gpus, may_fall_back, &mut warnings)?;
        let has_opened_gpu = !gpus.is_empty();
        if !placed.uses_device() {
            gpus.clear();
        } else if audit_mode == AuditMode::Off {
            warnings.push(format!("{}=off: no row of this run is checked against the CPU", AuditMode::VARIABLE));
        }
        let auditors = gpus.iter().map(|gpu| Auditor::new(plan, gpu, placed.device_stages(), audit_mode)).collect();
        Ok(Self {
            plan: plan.clone(),
            output: output.clone(),
            gpus,
            auditors,
            placed,
            funnel: FunnelCounter::new(plan),
            has_page_kernels: true.into(),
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
        if self.has_page_kernels.load(Ordering::Relaxed) { &self.placed.device_inputs } else { &[] }
    }

    /// Leaves all pages to the host from now on, after a kernel for them failed the self-test with `error`.
    pub fn leave_pages_to_host(&self, error: Error, observer: &dyn Observer) -> Result<()> {
        if !self.may_fall_back {
            return Err(error);
        }
        if self.has_page_kernels.swap(false, Ordering::Relaxed) {
            observer.warn(&format!("pages are decoded and encoded on the CPU: {error}"));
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
        self.plan.stages.iter().zip(&self.placed.stages).map(report).collect()
    }

    pub fn host_stages(&self) -> impl Iterator<Item = &dyn Stage> {
        let stages = self.plan.stages.iter().zip(&self.placed.stages);
        stages.filter(|(_, place)| !place.is_on_device()).map(|(planned, _)| &*planned.stage)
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
        let on_slot = &self.placed.on_slot;
        on_host(batch, 0..on_slot.start)?;
        if !on_slot.is_empty() {
            self.run_host_step(on_slot.start, batch, timer)?;
        }
        if !on_slot.is_empty() || batch.has_encoded_column() || self.encoders_for(batch).next().is_some() {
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
        on_host(batch, on_slot.end..self.plan.stages.len())?;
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
        let pending = auditor.begin(audit, batch, encoded, self.encoders_for(batch).next().is_some());
        self.run_stages_on_slot(batch, gpu, slot, timer)?;
        // This comes before encoding, because an encoded column is not downloaded.
        for &id in &self.output.dropped_columns {
            slot.phase(Phase::Download)?;
            batch.download(id, slot)?;
        }
        slot.phase(Phase::Encode)?;
        for (id, encoder) in self.encoders_for(batch).collect::<Vec<_>>() {
            match encode_on_device(id, encoder, batch, slot) {
                // A larger batch is split. One row cannot be, but the host can encode it.
                Err(Error::DeviceMemory { .. }) if batch.rows() == 1 => {}
                other => other?,
            }
        }
        slot.phase(Phase::Download)?;
        let read_later = self.plan.stages[self.placed.on_slot.end..].iter().flat_map(|planned| &planned.reads);
        read_later.chain(&self.output.columns).try_for_each(|&id| batch.download(id, slot))?;
        let sample = |pending| timer.time(Step::Audit, || auditor.sample(pending, batch, slot));
        Ok((Outcome::Done, pending.map_or(Ok(None), sample)?))
    }

    fn run_stages_on_slot(&self, batch: &mut Batch, gpu: usize, slot: &mut Slot, timer: &Timer) -> Result<()> {
        for index in self.placed.on_slot.clone() {
            let reads = &self.plan.stages[index].reads;
            match &self.placed.stages[index] {
                _ if self.plan.skips(index, batch) => self.skip(index, batch)?,
                PlacedStage::Device(stages) => {
                    if index > self.placed.on_slot.start && self.plan.stages[index].stage.host_step().is_some() {
                        slot.phase(Phase::Download)?;
                        reads.iter().try_for_each(|&id| batch.download(id, slot))?;
                        self.run_host_step(index, batch, timer)?;
                    }
                    slot.phase(Phase::Upload)?;
                    self.plan.stages[index].operands().into_iter().try_for_each(|id| batch.upload(id, slot))?;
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
        Ok(())
    }

    /// The encoders of the columns of which this batch keeps enough for a device.
    fn encoders_for<'a>(&'a self, batch: &Batch) -> impl Iterator<Item = (ColumnId, &'a dyn DeviceEncoder)> {
        let is_large =
            |id| batch.layout(id).is_ok_and(|layout| batch.kept_values(&layout) >= self.placed.min_encoded_values);
        let usable = self.placed.encoders.iter().filter(|_| self.has_page_kernels.load(Ordering::Relaxed));
        usable.filter(move |(id, _)| is_large(*id)).map(|(id, encoder)| (*id, &**encoder))
    }

    fn run_on_host(&self, index: usize, batch: &mut Batch, timer: &Timer) -> Result<()> {
        if self.plan.skips(index, batch) {
            return self.skip(index, batch);
        }
        batch.begin_stage(index)?;
        timer.time(Step::Work(Phase::Stage(index)), || self.plan.stages[index].run(batch))
    }

    /// Runs the part of a device stage that only the host can do, if it has one.
    fn run_host_step(&self, index: usize, batch: &mut Batch, timer: &Timer) -> Result<()> {
        let Some(step) = self.plan.stages[index].stage.host_step() else { return Ok(()) };
        batch.begin_stage(index)?;
        timer.time(Step::Work(Phase::Stage(index)), || step.run(batch))
    }

    /// Lets a batch pass a stage whose `only` leaves out its input. The text stays where it is.
    fn skip(&self, index: usize, batch: &mut Batch) -> Result<()> {
        let stage = &self.plan.stages[index].stage;
        batch.begin_stage(index)?;
        stage.edit().map_or(Ok(()), |edit| batch.share(edit.original, edit.edited))?;
        stage.skip(batch)
    }

    /// The counts of a batch that all stages have run on.
    pub fn counts(&self, batch: &Batch) -> Result<BatchCounts> {
        let tokens = self.output.token_columns.iter().map(|&id| Ok(batch.kept_values(&*batch.layout(id)?) as u64));
        let (tokens, stages) = (tokens.sum::<Result<_>>()?, self.funnel.count(&self.plan, batch)?);
        Ok(BatchCounts { tokens, stages, ..batch.counts().clone() })
    }
}

fn encode_on_device(id: ColumnId, encoder: &dyn DeviceEncoder, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
    batch.upload(id, slot)?;
    let column = batch.device(id)?;
    if let Some(encoded) = encoder.encode(&column, batch.keep(), slot)? {
        batch.put_output(id, encoded);
        batch.count("bytes_encoded_on_device", (batch.kept_values(&column.layout) * column.dtype.size()) as u64);
    }
    Ok(())
}

/// Is called after all stages, so that the row it names is the file's first bad one at any batch size.
fn refuse_bad_rows(plan: &Plan, batch: &Batch) -> Result<()> {
    let table = plan.table_of(batch);
    match batch.bad_rows().iter().min_by_key(|bad| bad.row) {
        Some(bad) if table.on_error == OnError::Fail => Err(Error::Row {
            file: batch.origin().file.to_string(),
            place: bad.place.clone(),
            cause: bad.cause.clone(),
            table: table.heading(),
        }),
        _ => Ok(()),
    }
}
