//! Does a scan: takes each part through its stages, and stores its rows' keys.

use std::sync::atomic::{AtomicBool, Ordering};

use super::ScanPlan;
use super::scanned::{
    EntryMaker, FIRST_KEY_SECTION, KEY_RANGES, RANKS_SECTION, Scanned, ScannedBatch, ScannedRows, WEIGHTS_SECTION,
};
use super::status::{ScanStatus, ScanTask};
use crate::batch::{BadRow, Batch, BatchCounts};
use crate::engine::{Output, PartOutput};
use crate::error::{Error, Result};
use crate::job::inputs::stem;
use crate::job::memory;
use crate::job::passes::store::{OpenTask, PassFolder};
use crate::job::passes::verdicts::VerdictSource;
use crate::job::pending::PendingReason;
use crate::job::readers::PartInputs;
use crate::job::record::{Counts, Part, Producer};
use crate::job::report::Unreadable;
use crate::job::runner::Runner;
use crate::job::state::JobState;
use crate::job::work_list::{WorkItem, split_input};
use crate::memory::{Buckets, Workspace};
use crate::plan::OnError;
use crate::store::UploadLimit;

/// Scans this shard's parts that are not scanned yet, and those that could not be read before.
pub fn run(state: &JobState, status: &ScanStatus, runner: &Runner) -> Result<()> {
    let pass = status.pass;
    let (folder, upload_limit) = (PassFolder::new(state.folder, pass), memory::upload_limit(state, runner.resources()));
    let tasks = ScanTasks { state, status, runner, previous: state.status.passes.before(status), folder, upload_limit };
    let items = tasks.list()?;
    let is_mine = |part: &Part| runner.shard().contains(&part.name);
    let scanned = status.parts.iter().filter(|done| done.facts.unreadable.is_none() && is_mine(&done.facts.part));
    runner.progress.lock().skip_tasks(pass, scanned.count());
    if items.is_empty() {
        return Ok(());
    }

    let plan = ScanPlan::new(&state.planned.checked, status);
    let needs = memory::with_job_needs(plan.needs.clone(), 1, state, runner.resources());
    let engine = runner.start_engine(&plan.plan, &needs)?;
    let workspace = memory::workspace(state, engine.output_memory().part_bytes / 4 * 3);
    let are_done = items.iter().map(|_| AtomicBool::new(false)).collect();
    let producer = Producer::new(Some(&engine));
    let scanning = Scanning { tasks: &tasks, items: &items, plan: &plan, workspace, producer, are_done };
    let mut inputs = PartInputs::new(&items, state, tasks.previous, runner);
    inputs.key_bytes = plan.shape.bytes_per_row;
    runner.on_engine(state, pass, &engine, &inputs, &scanning)?;

    // The engine goes on after a part that it cannot read only under `on_error = "skip"`.
    for (item, _) in items.iter().zip(&scanning.are_done).filter(|(_, is_done)| !is_done.load(Ordering::Relaxed)) {
        let error = runner.progress.lock().unreadable.get(&item.input).cloned();
        tasks.leave_out(tasks.task(item), &error.ok_or_else(|| Error::internal("a part was not scanned"))?)?;
    }
    Ok(())
}

struct ScanTasks<'a> {
    state: &'a JobState<'a>,
    status: &'a ScanStatus,
    previous: Option<&'a dyn VerdictSource>,
    runner: &'a Runner<'a>,
    folder: PassFolder<'a>,
    upload_limit: UploadLimit,
}

impl<'a> ScanTasks<'a> {
    fn task(&self, item: &'a WorkItem) -> ScanTask<'a> {
        ScanTask { input: &item.input, identity: &item.entry.identity, part: &item.part, previous: self.previous }
    }

    /// Also records the inputs that cannot be split into parts.
    fn list(&self) -> Result<Vec<WorkItem>> {
        let (inputs, shard) = (&self.state.status.inputs, self.runner.shard());
        let is_left_out = |name: &str| self.status.parts_of(name).iter().any(|done| done.facts.unreadable.is_some());
        let is_pending = |name: &&String| self.status.parts_of(name).is_empty() || is_left_out(name);
        let names: Vec<&String> = inputs.files.keys().filter(is_pending).collect();
        let splits = self.state.pool.map(&names, |name| split_input(inputs, name, self.previous))?;

        let mut items = Vec::new();
        for (name, split) in names.into_iter().zip(splits) {
            match split {
                Ok((entry, parts)) => {
                    let (input, reason) = (|| name.clone(), PendingReason::New);
                    let has_verdicts = |part: &Part| self.previous.is_none_or(|it| it.verdicts(name, part).is_some());
                    let parts = parts.into_iter().filter(|part| shard.contains(&part.name) && has_verdicts(part));
                    items.extend(parts.map(|part| WorkItem { input: input(), entry: entry.clone(), part, reason }));
                }
                Err(_) if !shard.contains(stem(name)) => {}
                Err(error) if self.status.tables.of(name).on_error == OnError::Fail => return Err(error),
                Err(error) => {
                    if let Some(file) = inputs.entry(name) {
                        let part = &Part::unsplit(stem(name));
                        self.leave_out(
                            ScanTask { input: name, identity: &file.identity, part, previous: None },
                            &error,
                        )?;
                    }
                    self.runner.progress.lock().unreadable.insert(name.clone(), error);
                }
            }
        }
        items.retain(|item| !self.status.is_done(self.task(item)));
        Ok(items)
    }

    /// Records that a part cannot be read, so that no shard waits for it.
    fn leave_out(&self, task: ScanTask, error: &Error) -> Result<()> {
        let Unreadable { cause, .. } = Unreadable::new(task.input, error);
        let (input, part, made_by) = (task.input.to_owned(), task.part.clone(), Producer::new(None));
        let (rows, counts) = (ScannedRows::default(), Counts::default());
        let open = self.folder.begin(self.status.key(task, true), &self.upload_limit)?;
        let failure = Scanned { input, part, rows, counts, made_by, unreadable: Some(cause) };
        self.folder.commit(open, failure, &self.state.planned.claim)?;
        self.runner.progress.lock().has_changed_passes = true;
        Ok(())
    }
}

struct Scanning<'a> {
    tasks: &'a ScanTasks<'a>,
    items: &'a [WorkItem],
    plan: &'a ScanPlan<'a>,
    /// For each open part.
    workspace: Workspace,
    producer: Producer,
    are_done: Vec<AtomicBool>,
}

/// A batch's keys, and its frame of stored rows.
type EncodedBatch = (ScannedBatch, Vec<u8>);

impl Output for Scanning<'_> {
    type Encoded = EncodedBatch;

    fn create(&self, part: usize) -> Result<Box<dyn PartOutput<EncodedBatch> + '_>> {
        let ScanTasks { status, folder, upload_limit, .. } = self.tasks;
        let task = folder.begin(status.key(self.tasks.task(&self.items[part]), false), upload_limit)?;
        let (entries, sections) = (EntryMaker::new(self.plan.shape), Buckets::new(SECTIONS, &self.workspace));
        Ok(Box::new(OpenPart { scanning: self, part, task, entries, sections, counts: Counts::default() }))
    }

    fn encode(&self, part: usize, batch: Batch) -> Result<EncodedBatch> {
        Ok((ScannedBatch::new(&batch, &self.items[part].input, self.plan)?, self.tasks.status.stored.encode(&batch)?))
    }

    fn encoded_bytes(&self, (scanned, rows): &EncodedBatch) -> usize {
        scanned.bytes() + rows.len()
    }
}

const SECTIONS: usize = FIRST_KEY_SECTION + KEY_RANGES;

struct OpenPart<'a> {
    scanning: &'a Scanning<'a>,
    part: usize,
    task: OpenTask,
    entries: EntryMaker,
    /// The sections after the first, which wait for the part's end.
    sections: Buckets,
    counts: Counts,
}

impl PartOutput<EncodedBatch> for OpenPart<'_> {
    fn write(&mut self, (scanned, rows): EncodedBatch, counts: &BatchCounts, _bad_rows: &[BadRow]) -> Result<()> {
        self.counts.add_batch(counts);
        self.task.file.write_frame(&rows)?;
        self.entries.add(&scanned, |section, entry| self.sections.push(section, entry))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { scanning, part, mut task, entries, mut sections, mut counts } = *self;
        let (item, ScanTasks { state, status, previous, runner, folder, .. }) = (&scanning.items[part], scanning.tasks);
        task.file.end_section();
        sections.push(WEIGHTS_SECTION, &entries.weights())?;
        for section in RANKS_SECTION..SECTIONS {
            state.folder.cancel.check()?;
            sections.read(section, |entries| task.file.write_frame(entries))?;
            task.file.end_section();
        }
        drop(sections);
        item.entry.check_unchanged()?;
        if let Some(verdicts) = previous.and_then(|previous| previous.verdicts(&item.input, &item.part)) {
            verdicts.fill_funnel(&mut counts)?;
        }
        let (input, made_by) = (item.input.clone(), scanning.producer.clone());
        let scanned =
            Scanned { input, part: item.part.clone(), rows: entries.finish(), counts, made_by, unreadable: None };
        let written = folder.commit(task, scanned, &state.planned.claim)?;
        scanning.are_done[part].store(true, Ordering::Relaxed);
        runner.progress.lock().add_task(status.pass, item.part.extent.stored_bytes, written);
        Ok(())
    }
}
