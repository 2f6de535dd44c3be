//! The sign pass: takes each part through the stages up to `dedup`, and stores its rows' keys.

use std::sync::atomic::{AtomicBool, Ordering};

use super::signed::{EntryMaker, FIRST_KEY_SECTION, KEY_RANGES, RANKS_SECTION, Signed, SignedBatch, SignedRows};
use super::status::{DedupStatus, SignTask};
use crate::batch::{BadRow, Batch, BatchCounts};
use crate::engine::{Output, PartOutput};
use crate::error::{Error, Result};
use crate::job::inputs::stem;
use crate::job::memory;
use crate::job::passes::DedupStep;
use crate::job::passes::plans::SignPlan;
use crate::job::passes::store::{OpenTask, PassFolder};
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

/// Signs this shard's parts that are not signed yet, and those that could not be read before.
pub fn run(state: &JobState, status: &DedupStatus, runner: &Runner) -> Result<()> {
    let pass = status.pass(DedupStep::Sign);
    let (folder, upload_limit) = (PassFolder::new(state.folder, pass), memory::upload_limit(state, runner.resources()));
    let tasks = SignTasks { state, status, runner, previous: state.status.passes.before(status), folder, upload_limit };
    let items = tasks.list()?;
    let is_mine = |part: &Part| runner.shard().contains(&part.name);
    let signed = status.parts.iter().filter(|done| done.facts.unreadable.is_none() && is_mine(&done.facts.part));
    runner.progress.lock().skip_tasks(pass, signed.count());
    if items.is_empty() {
        return Ok(());
    }

    let plan = SignPlan::new(&state.planned.checked.plan, status.nth);
    let needs = memory::with_job_needs(plan.needs.clone(), 1, state, runner.resources());
    let engine = runner.start_engine(&plan.plan, &needs)?;
    let workspace = memory::workspace(state, engine.output_memory().part_bytes / 4 * 3);
    let are_done = items.iter().map(|_| AtomicBool::new(false)).collect();
    let producer = Producer::new(Some(&engine));
    let signing = Signing { tasks: &tasks, items: &items, plan: &plan, workspace, producer, are_done };
    let mut inputs = PartInputs::new(&items, state, tasks.previous, runner);
    inputs.key_bytes = status.method.bytes_per_row();
    runner.on_engine(state, pass, &engine, &inputs, &signing)?;

    // The engine goes on after a part that it cannot read only under `on_error = "skip"`.
    for (item, _) in items.iter().zip(&signing.are_done).filter(|(_, is_done)| !is_done.load(Ordering::Relaxed)) {
        let error = runner.progress.lock().unreadable.get(&item.input).cloned();
        tasks.leave_out(tasks.task(item), &error.ok_or_else(|| Error::internal("a part was not signed"))?)?;
    }
    Ok(())
}

struct SignTasks<'a> {
    state: &'a JobState<'a>,
    status: &'a DedupStatus,
    previous: Option<&'a DedupStatus>,
    runner: &'a Runner<'a>,
    folder: PassFolder<'a>,
    upload_limit: UploadLimit,
}

impl<'a> SignTasks<'a> {
    fn task(&self, item: &'a WorkItem) -> SignTask<'a> {
        SignTask { input: &item.input, identity: &item.entry.identity, part: &item.part, previous: self.previous }
    }

    /// Also records the inputs that cannot be split into parts.
    fn list(&self) -> Result<Vec<WorkItem>> {
        let (inputs, shard) = (&self.state.status.inputs, self.runner.shard());
        let is_left_out = |name: &str| self.status.parts_of(name).iter().any(|done| done.facts.unreadable.is_some());
        let is_unsigned = |name: &&String| self.status.parts_of(name).is_empty() || is_left_out(name);
        let names: Vec<&String> = inputs.files.keys().filter(is_unsigned).collect();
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
                Err(error) if self.state.planned.checked.plan.on_error == OnError::Fail => return Err(error),
                Err(error) => {
                    if let Some(file) = inputs.entry(name) {
                        let part = &Part::unsplit(stem(name));
                        self.leave_out(
                            SignTask { input: name, identity: &file.identity, part, previous: None },
                            &error,
                        )?;
                    }
                    self.runner.progress.lock().unreadable.insert(name.clone(), error);
                }
            }
        }
        items.retain(|item| !self.status.is_signed(self.task(item)));
        Ok(items)
    }

    /// Records that a part cannot be read, so that no shard waits for it.
    fn leave_out(&self, task: SignTask, error: &Error) -> Result<()> {
        let Unreadable { cause, .. } = Unreadable::new(task.input, error);
        let (input, part, made_by) = (task.input.to_owned(), task.part.clone(), Producer::new(None));
        let (rows, counts) = (SignedRows::default(), Counts::default());
        let open = self.folder.begin(self.status.sign_key(task, true), &self.upload_limit)?;
        let failure = Signed { input, part, rows, counts, made_by, unreadable: Some(cause) };
        self.folder.commit(open, failure, &self.state.planned.claim)?;
        self.runner.progress.lock().has_changed_passes = true;
        Ok(())
    }
}

struct Signing<'a> {
    tasks: &'a SignTasks<'a>,
    items: &'a [WorkItem],
    plan: &'a SignPlan<'a>,
    /// For each open part.
    workspace: Workspace,
    producer: Producer,
    are_done: Vec<AtomicBool>,
}

/// A batch's keys, and its frame of stored rows.
type EncodedBatch = (SignedBatch, Vec<u8>);

impl Output for Signing<'_> {
    type Encoded = EncodedBatch;

    fn create(&self, part: usize) -> Result<Box<dyn PartOutput<EncodedBatch> + '_>> {
        let SignTasks { status, folder, upload_limit, .. } = self.tasks;
        let task = folder.begin(status.sign_key(self.tasks.task(&self.items[part]), false), upload_limit)?;
        let (entries, sections) = (EntryMaker::new(status.method), Buckets::new(SECTIONS, &self.workspace));
        Ok(Box::new(OpenPart { signing: self, part, task, entries, sections, counts: Counts::default() }))
    }

    fn encode(&self, _part: usize, batch: Batch) -> Result<EncodedBatch> {
        Ok((SignedBatch::new(&batch, self.plan)?, self.tasks.status.stored.encode(&batch)?))
    }

    fn encoded_bytes(&self, (signed, rows): &EncodedBatch) -> usize {
        signed.bytes() + rows.len()
    }
}

const SECTIONS: usize = FIRST_KEY_SECTION + KEY_RANGES;

struct OpenPart<'a> {
    signing: &'a Signing<'a>,
    part: usize,
    task: OpenTask,
    entries: EntryMaker,
    /// The sections after the first, which wait for the part's end.
    sections: Buckets,
    counts: Counts,
}

impl PartOutput<EncodedBatch> for OpenPart<'_> {
    fn write(&mut self, (signed, rows): EncodedBatch, counts: &BatchCounts, _bad_rows: &[BadRow]) -> Result<()> {
        self.counts.add_batch(counts);
        self.task.file.write_frame(&rows)?;
        self.entries.add(&signed, |section, entry| self.sections.push(section, entry))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { signing, part, mut task, entries, sections, mut counts } = *self;
        let (item, SignTasks { state, status, previous, runner, folder, .. }) = (&signing.items[part], signing.tasks);
        task.file.end_section();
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
        let (input, made_by) = (item.input.clone(), signing.producer.clone());
        let signed =
            Signed { input, part: item.part.clone(), rows: entries.finish(), counts, made_by, unreadable: None };
        let written = folder.commit(task, signed, &state.planned.claim)?;
        signing.are_done[part].store(true, Ordering::Relaxed);
        runner.progress.lock().add_task(status.pass(DedupStep::Sign), item.part.extent.stored_bytes, written);
        Ok(())
    }
}
