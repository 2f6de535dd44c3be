//! Which stages run where, and one batch's way through them.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::StageReport;
use super::slots::Lease;
use super::startup::Opened;
use super::timings::{Clock, Step};
use crate::batch::{Batch, ColumnId};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::gpu::{Gpu, Phase, Slot};
use crate::plan::{ColumnKind, DeviceStage, OnError, Placement, Plan, PlannedStage};

pub(super) struct Route {
    plan: Arc<Plan>,
    /// Empty when no stage runs on one.
    gpus: Vec<Arc<Gpu>>,
    places: Vec<Place>,
    /// The stages during which a batch holds a slot.
    on_slot: Range<usize>,
    /// Input columns that only device stages read, so that they need never be decoded on the host.
    pub device_inputs: Vec<ColumnId>,
    pub warnings: Vec<String>,
}

enum Place {
    /// With the reason, which is empty in a run that has no GPU.
    Host(String),
    /// One for each of the run's devices.
    Device(Vec<Box<dyn DeviceStage>>),
}

/// How a batch's trip ended, short of an error.
pub(super) enum Trip {
    Done,
    /// The device's decoder declined the batch's pages.
    Declined,
}

impl Route {
    /// With `lenient`, a stage that cannot start on the device runs on the CPU, and the user is warned.
    pub fn new(plan: &Arc<Plan>, opened: Opened, lenient: bool) -> Result<Self> {
        let Opened { mut gpus, mut warnings } = opened;
        let tried: Vec<_> = plan.stages.par_iter().map(|planned| place(planned, &gpus)).collect();
        let mut places = Vec::new();
        for (planned, tried) in plan.stages.iter().zip(tried) {
            places.push(match tried {
                Err(error @ (Error::Device(_) | Error::DeviceMemory { .. })) if lenient => {
                    warnings.push(format!("`{}` runs on the CPU: {error}", planned.op));
                    Place::Host(error.to_string())
                }
                other => other?,
            });
        }
        let on_device = |place: &Place| matches!(place, Place::Device(_));
        let (first, last) = (places.iter().position(on_device), places.iter().rposition(on_device));
        let on_slot = first.zip(last).map_or(0..0, |(first, last)| first..last + 1);
        if on_slot.is_empty() {
            gpus.clear();
        }
        let read_on_host = |id: &ColumnId| {
            let mut stages = plan.stages.iter().zip(&places);
            plan.outputs.contains(id) || stages.any(|(planned, place)| !on_device(place) && planned.reads.contains(id))
        };
        let device_inputs = plan.inputs.iter().map(|input| input.id).filter(|id| !read_on_host(id)).collect();
        Ok(Self { plan: plan.clone(), gpus, places, on_slot, device_inputs, warnings })
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Arc<Gpu>> {
        self.gpus.iter()
    }

    pub fn label(&self) -> String {
        let mut labels = self.gpus().map(|gpu| gpu.info().label.as_str());
        let first = labels.next().unwrap_or("cpu").to_owned();
        labels.filter_map(|label| label.split_once(':')).fold(first, |all, (_, ordinal)| format!("{all},{ordinal}"))
    }

    pub fn stage_reports(&self) -> Vec<StageReport> {
        let report = |(planned, place): (&PlannedStage, &Place)| match place {
            Place::Host(reason) => StageReport::on_cpu(planned, reason),
            Place::Device(_) => StageReport::new(planned, &self.label()),
        };
        self.plan.stages.iter().zip(&self.places).map(report).collect()
    }

    /// Runs every stage, and leaves what the sink reads on the host.
    pub fn run<'a>(
        &self,
        batch: &mut Batch,
        lease: impl FnOnce() -> Result<Lease<'a>>,
        clock: &Clock,
        cancel: &Cancel,
    ) -> Result<Trip> {
        let on_host = |batch: &mut Batch, mut stages: Range<usize>| {
            stages.try_for_each(|index| cancel.check().and_then(|()| self.run_on_host(index, batch, clock)))
        };
        on_host(batch, 0..self.on_slot.start)?;
        if !self.on_slot.is_empty() {
            let mut lease = clock.time(Step::SlotWait, lease)?;
            let gpu = lease.gpu();
            let slot = lease.slot()?;
            let trip = self.run_on_slot(batch, gpu, slot, clock);
            // Also after an error: the slot's next batch must find it idle and empty.
            let spent = slot.finish();
            let trip = trip?;
            spent?.into_iter().for_each(|(phase, spent)| clock.add(Step::Work(phase), spent));
            if let Trip::Declined = trip {
                return Ok(trip);
            }
        }
        on_host(batch, self.on_slot.end..self.places.len())?;
        refuse_bad_rows(&self.plan, batch)?;
        Ok(Trip::Done)
    }

    fn run_on_slot(&self, batch: &mut Batch, gpu: usize, slot: &mut Slot, clock: &Clock) -> Result<Trip> {
        slot.phase(Phase::Decode)?;
        if !batch.decode(slot)? {
            return Ok(Trip::Declined);
        }
        for index in self.on_slot.clone() {
            let reads = &self.plan.stages[index].reads;
            match &self.places[index] {
                Place::Device(stages) => {
                    slot.phase(Phase::Upload)?;
                    reads.iter().try_for_each(|&id| batch.upload(id, slot))?;
                    slot.phase(Phase::Stage(index))?;
                    stages[gpu].run(batch, slot)?;
                }
                Place::Host(_) => {
                    slot.phase(Phase::Download)?;
                    reads.iter().try_for_each(|&id| batch.download(id, slot))?;
                    self.run_on_host(index, batch, clock)?;
                }
            }
        }
        slot.phase(Phase::Download)?;
        let read_later = self.plan.stages[self.on_slot.end..].iter().flat_map(|planned| &planned.reads);
        read_later.chain(&self.plan.outputs).try_for_each(|&id| batch.download(id, slot))?;
        Ok(Trip::Done)
    }

    fn run_on_host(&self, index: usize, batch: &mut Batch, clock: &Clock) -> Result<()> {
        clock.time(Step::Work(Phase::Stage(index)), || self.plan.stages[index].stage.run(batch))
    }

    /// The tokens made for the rows that are kept.
    pub fn tokens(&self, batch: &Batch) -> Result<u64> {
        let mut tokens = 0;
        for (index, column) in self.plan.columns.iter().enumerate() {
            if let ColumnKind::Tokens { .. } = column.kind {
                let layout = batch.layout(ColumnId(index))?;
                let kept = (0..batch.rows()).filter(|&row| batch.keep()[row]);
                tokens += kept.map(|row| layout.range(row).len() as u64).sum::<u64>();
            }
        }
        Ok(tokens)
    }
}

fn place(planned: &PlannedStage, gpus: &[Arc<Gpu>]) -> Result<Place> {
    match planned.stage.placement() {
        _ if gpus.is_empty() => Ok(Place::Host(String::new())),
        Placement::Host(reason) => Ok(Place::Host(reason)),
        Placement::Anywhere => {
            gpus.par_iter().map(|gpu| planned.stage.on_device(gpu)).collect::<Result<_>>().map(Place::Device)
        }
    }
}

/// After all stages, so that the row named is the file's first bad one at any batch size.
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
