//! Computes a sample of a GPU run's rows again on the CPU. The self-test cannot reach every path of a kernel, and a card
//! can go wrong in the middle of a run.
//!
//! [`schedule`] picks the batches and their rows. While such a batch still has its slot, a [`Sample`] copies those rows of
//! every column that the device read or wrote. The [`Auditor`] then decodes them, runs each device stage on them, and
//! reads them back from the pages that the device encoded.
//! Every stage is given the device's own inputs, so a mismatch lies in that stage, and rounding does not add up.
//! [`compare`] finds the differences, by the tolerance of `verify`,
//! and the stage itself or [`conditioning`] may excuse them as rounding.

mod compare;
mod conditioning;
mod sample;
mod schedule;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use self::compare::{Difference, differences};
pub(super) use self::sample::Sample;
use self::schedule::{Audit, AuditSchedule};
pub(super) use self::schedule::{AuditContext, AuditMode};
use crate::batch::{Batch, ColumnId, EncodedColumns};
use crate::error::{Error, Result};
use crate::gpu::{Gpu, Slot, kernel_source_hash};
use crate::plan::{Disagreement, Plan};

/// The report's count of the rows that were audited.
const ROWS_AUDITED: &str = "rows_audited";

/// Audits the batches of one device.
pub(super) struct Auditor {
    plan: Arc<Plan>,
    gpu: Arc<Gpu>,
    /// The indices of the stages that run on the device.
    stages: Vec<usize>,
    schedule: AuditSchedule,
    /// The steps that no audit has passed yet. Every batch that gives one of them work is audited, so that nothing is
    /// committed before its first audit, and no worker has to wait for that.
    unproven: Mutex<BTreeSet<DeviceStep>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DeviceStep {
    Decode,
    Stage(usize),
    Encode,
}

/// An audit that is decided on before a batch's stages run, since it must keep the pages.
pub(super) struct PendingAudit {
    scheduled: Option<Audit>,
    unproven: Vec<DeviceStep>,
    encoded: EncodedColumns,
}

impl Auditor {
    pub fn new(plan: &Arc<Plan>, gpu: &Arc<Gpu>, stages: Vec<usize>, mode: AuditMode) -> Self {
        let steps =
            stages.iter().map(|&index| DeviceStep::Stage(index)).chain([DeviceStep::Decode, DeviceStep::Encode]);
        let unproven = Mutex::new(steps.filter(|_| mode != AuditMode::Off).collect());
        Self { plan: plan.clone(), gpu: gpu.clone(), stages, schedule: AuditSchedule::new(mode), unproven }
    }

    /// Call this for each batch, with the columns that the device decoded, and whether it may encode any. `None` if
    /// the batch is not audited.
    pub fn begin(
        &self,
        context: AuditContext,
        batch: &Batch,
        encoded: EncodedColumns,
        may_encode: bool,
    ) -> Option<PendingAudit> {
        let scheduled = self.schedule.next(context, Instant::now());
        let has_work = |step: &DeviceStep| match step {
            DeviceStep::Decode => !encoded.is_empty(),
            DeviceStep::Stage(index) => !self.plan.skips(*index, batch),
            DeviceStep::Encode => may_encode,
        };
        let unproven: Vec<DeviceStep> = self.unproven.lock().iter().copied().filter(has_work).collect();
        (scheduled.is_some() || !unproven.is_empty()).then_some(PendingAudit { scheduled, unproven, encoded })
    }

    /// The indices of the stages that the device has run on this batch.
    fn stages_of(&self, batch: &Batch) -> Vec<usize> {
        self.stages.iter().copied().filter(|&index| !self.plan.skips(index, batch)).collect()
    }

    /// Call this after all of the device's work. `None` if the batch has no row to audit.
    pub fn sample(&self, pending: PendingAudit, batch: &Batch, slot: &mut Slot) -> Result<Option<Sample>> {
        let began = Instant::now();
        let stages = self.stages_of(batch).into_iter().map(|index| &self.plan.stages[index]);
        let mut columns: BTreeSet<ColumnId> =
            stages.flat_map(|stage| [stage.operands(), stage.writes.clone()]).flatten().collect();
        // What a stage makes as an Arrow array stays in the batch, and is compared there.
        columns.retain(|&id| !batch.is_arrow(id));
        columns.extend(pending.encoded.iter().map(|(id, _)| *id).chain(batch.outputs().map(|(id, _)| id)));
        let mut rows = BTreeSet::new();
        if let Some(audit) = pending.scheduled {
            rows.extend(sample::choose(audit, &self.rows_of(DeviceStep::Decode, batch)?, batch, &columns)?);
        }
        for step in pending.unproven {
            let candidates = self.rows_of(step, batch)?;
            if !candidates.iter().any(|row| rows.contains(row)) {
                rows.extend(sample::choose(Audit::Windows(1), &candidates, batch, &columns)?);
            }
        }
        let sample = || Sample::take(Vec::from_iter(rows.clone()), batch, &columns, pending.encoded, began, slot);
        (!rows.is_empty()).then(sample).transpose()
    }

    /// The rows for which a step has a result. The others were null or dropped, so an audit of them would show nothing.
    /// Decoding serves all later steps, and in a run with no device stage, the output.
    fn rows_of(&self, step: DeviceStep, batch: &Batch) -> Result<Vec<usize>> {
        let is_for = |other: DeviceStep| step == DeviceStep::Decode || step == other;
        let all_stages = self.stages_of(batch);
        let stages = all_stages.iter().filter(|&&index| is_for(DeviceStep::Stage(index)));
        let first_judge = stages.clone().find(|&&index| self.plan.stages[index].stage.verdicts().is_some());
        let judged = first_judge.map(|&index| batch.reached(index));
        let results = stages.flat_map(|&index| &self.plan.stages[index].writes).filter(|&&id| !batch.is_arrow(id));
        let results = results.map(|&id| batch.layout(id)).collect::<Result<Vec<_>>>()?;
        let written = batch.outputs().filter(|_| is_for(DeviceStep::Encode));
        let written = written.map(|(id, _)| batch.layout(id)).collect::<Result<Vec<_>>>()?;
        let takes_any_kept_row = step == DeviceStep::Decode && all_stages.is_empty();
        let has_result = |&row: &usize| {
            results.iter().any(|layout| layout.is_valid(row))
                || judged.as_ref().is_some_and(|judged| judged[row])
                || (batch.keep()[row]
                    && (takes_any_kept_row || written.iter().any(|layout| !layout.range(row).is_empty())))
        };
        Ok((0..batch.rows()).filter(has_result).collect())
    }

    /// Fails with [`Error::Mismatch`] if the CPU computes something else for a row of the sample.
    pub fn check(&self, sample: Sample, batch: &mut Batch) -> Result<()> {
        self.check_decoding(&sample, batch)?;
        self.stages_of(batch).into_iter().try_for_each(|index| self.check_stage(index, &sample, batch))?;
        let has_checked_encoding = self.check_encoding(&sample, batch)?;
        self.unproven.lock().retain(|step| match *step {
            DeviceStep::Decode => sample.encoded.is_empty(),
            DeviceStep::Encode => !has_checked_encoding,
            DeviceStep::Stage(index) if self.plan.skips(index, batch) => true,
            DeviceStep::Stage(index) if self.plan.stages[index].stage.verdicts().is_some() => {
                let reached = batch.reached(index);
                !sample.rows.iter().any(|&row| reached[row])
            }
            DeviceStep::Stage(index) => !sample.has_value_in(&self.plan.stages[index].writes),
        });
        batch.count(ROWS_AUDITED, sample.rows.len() as u64);
        self.schedule.passed(sample.began.elapsed());
        Ok(())
    }

    fn check_decoding(&self, sample: &Sample, batch: &Batch) -> Result<()> {
        for (id, encoded) in &sample.encoded {
            let column = self.plan.column(*id);
            let Some(expected) = encoded.decode_on_host(&sample.rows) else {
                return Err(self.damaged_pages("decoded", *id, sample, batch));
            };
            if let Some(difference) = differences(column, sample.column(*id)?, &expected).next() {
                return Err(self.wrong_value("page decoding", sample, batch, &difference));
            }
        }
        Ok(())
    }

    fn check_stage(&self, index: usize, sample: &Sample, batch: &Batch) -> Result<()> {
        let planned = &self.plan.stages[index];
        let stage = format!("stage {} (`{}`)", index + 1, planned.op);
        let (arrays, flat): (Vec<ColumnId>, Vec<_>) = planned.writes.iter().partition(|&&id| batch.is_arrow(id));
        let on_device = sample.batch_before(index, planned.operands().iter().chain(&flat), batch)?;
        let mut on_cpu = sample.batch_before(index, &planned.operands(), batch)?;
        on_cpu.begin_stage(index)?;
        planned.stage.run(&mut on_cpu)?;
        let mut exact = planned.stage.verdicts().and_then(|_| compare::verdicts(index, &sample.rows, batch, &on_cpu));
        for id in arrays {
            let (found, expected) = (batch.arrow(id)?, on_cpu.arrow(id)?);
            exact = exact.or_else(|| compare::arrays(self.plan.column(id), &sample.rows, &found, &expected));
        }
        if let Some(difference) = exact {
            return Err(self.wrong_value(&stage, sample, batch, &difference));
        }
        for id in flat {
            let (found, expected) = (sample.column(id)?, on_cpu.host(id)?);
            for difference in differences(self.plan.column(id), found, &expected) {
                let disagreement =
                    Disagreement { on_device: &on_device, on_cpu: &on_cpu, column: id, row: difference.row };
                let is_rounding = !difference.is_in_form
                    && (planned.stage.allows(&disagreement)? || conditioning::explains(planned, &disagreement)?);
                if !is_rounding {
                    return Err(self.wrong_value(&stage, sample, batch, &difference));
                }
            }
        }
        Ok(())
    }

    /// Returns whether there was any value to check.
    fn check_encoding(&self, sample: &Sample, batch: &Batch) -> Result<bool> {
        let kept: Vec<usize> = (0..sample.rows.len()).filter(|&index| batch.keep()[sample.rows[index]]).collect();
        let all_kept: Vec<usize> = (0..batch.rows()).filter(|&row| batch.keep()[row]).collect();
        let position = |&index: &usize| all_kept.partition_point(|&row| row < sample.rows[index]);
        let positions: Vec<usize> = kept.iter().map(position).collect();
        let mut has_value = false;
        for (id, encoded) in batch.outputs() {
            let (column, expected) = (self.plan.column(id), sample.column(id)?.select(kept.iter().copied().map(Some))?);
            let Some(found) = encoded.decode_on_host(&positions) else {
                return Err(self.damaged_pages("wrote", id, sample, batch));
            };
            if let Some(difference) = differences(column, &found, &expected).next() {
                let difference = Difference { row: kept[difference.row], ..difference };
                return Err(self.wrong_value("page encoding", sample, batch, &difference));
            }
            has_value |= !expected.bytes.is_empty();
        }
        Ok(has_value)
    }

    fn damaged_pages(&self, verb: &str, id: ColumnId, sample: &Sample, batch: &Batch) -> Error {
        let place = format!("{} or later", batch.origin().place(sample.rows[0]));
        self.mismatch(batch, &place, &format!("the device {verb} damaged pages of `{}`", self.plan.column(id).name))
    }

    fn wrong_value(&self, step: &str, sample: &Sample, batch: &Batch, difference: &Difference) -> Error {
        let place = batch.origin().place(sample.rows[difference.row]);
        self.mismatch(batch, &place, &format!("{step} is wrong: {}", difference.description))
    }

    fn mismatch(&self, batch: &Batch, place: &str, what: &str) -> Error {
        Error::mismatch(format!("audit failed at {}, {place}: {what}", batch.origin().file)).with_line(format!(
            "The device is {}, with kernels {:.12}. Please report this message and the output of `rocpipe devices \
             --self-test`, and that row if you can share it.",
            self.gpu.info(),
            kernel_source_hash()
        ))
    }
}
