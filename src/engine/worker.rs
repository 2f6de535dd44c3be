//! The loop that every worker thread runs: read a batch, run the stages, encode it, and write it in its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::admission::{Admission, BatchPermit};
use super::audit::AuditContext;
use super::batch_size::BatchSize;
use super::executor::Outcome;
use super::reorder::ReorderBuffer;
use super::schedule::{Limits, Schedule, Task};
use super::slots::{Access, Slots};
use super::timings::Step;
use super::{Engine, Observer, Output, PartOutput, PartReaders};
use crate::batch::{BadRow, Batch, BatchCounts, ColumnId};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::memory::Reservation;
use crate::plan::Stage;
use crate::source::{LoadOptions, RawBatch, Reader};
use crate::threads::run_on_threads;

pub(super) fn run_all(
    engine: &Engine,
    inputs: &dyn PartReaders,
    output: &impl Output,
    observer: &dyn Observer,
    cancel: &Cancel,
) -> Result<()> {
    engine.executor.warnings.iter().for_each(|warning| observer.warn(warning));
    // Models are outside the budget, so their tables must be there before the run's own memory is measured.
    engine.prepare_host_stages();
    let sizing = &engine.sizing;
    let limits = Limits {
        reading: sizing.max_reading,
        writing: sizing.max_writing,
        held_bytes: sizing.held_by_readers(),
        // Slow code should finish one part after another, so that a run which is stopped loses little of its work.
        keeps_few_open: sizing.shuffle_bytes > 0 || engine.executor.host_stages().any(Stage::runs_user_code),
    };
    let workers = Workers {
        engine,
        inputs,
        output,
        observer,
        cancel,
        admission: Admission::new(sizing, &engine.pool, observer, cancel),
        batch_size: BatchSize::new(sizing.batch),
        slots: Slots::new(engine.executor.gpus().cloned().collect(), sizing.slots, &engine.pool),
        schedule: Schedule::new(inputs.parts(), limits),
    };
    run_on_threads(sizing.workers, cancel, || workers.work())
}

/// What the workers of a run share.
struct Workers<'a, O: Output> {
    engine: &'a Engine,
    inputs: &'a dyn PartReaders,
    output: &'a O,
    observer: &'a dyn Observer,
    cancel: &'a Cancel,
    admission: Admission<'a>,
    batch_size: BatchSize,
    slots: Slots,
    schedule: Schedule<PartReader<'a, O::Encoded>>,
}

/// `None` once the part is finished or has failed.
type Writer<'a, E> = Option<Box<dyn PartOutput<E> + 'a>>;

struct OpenPart<'a, E> {
    index: usize,
    failed: AtomicBool,
    queue: ReorderBuffer<Queued<E>, Writer<'a, E>>,
}

struct PartReader<'a, E> {
    part: Arc<OpenPart<'a, E>>,
    reader: Box<dyn Reader>,
    /// The number of the next batch within the part.
    number: u64,
    held_bytes: usize,
    /// For `held_bytes`, once the reader has begun.
    held: Option<Reservation>,
}

/// What waits for its turn at a part's writer. Failures wait too, so that a run reports a file's first fault whatever
/// the timing.
enum Queued<E> {
    Batch { batch: Box<Processed<E>>, stored_bytes: u64, _permit: BatchPermit },
    End,
    Failed(Error),
}

/// A batch that is ready to be written.
struct Processed<E> {
    encoded: E,
    counts: BatchCounts,
    bad_rows: Vec<BadRow>,
}

impl<'a, O: Output> Workers<'a, O> {
    fn work(&self) -> Result<()> {
        while let Some(task) = self.schedule.next(self.cancel)? {
            match task {
                Task::Open(index) => self.open(index)?,
                Task::Read(reader) => self.do_next_batch(reader)?,
            }
            self.admission.warn_if_exceeded();
        }
        Ok(())
    }

    fn open(&self, index: usize) -> Result<()> {
        let open = || {
            let mut reader = self.inputs.open(index)?;
            reader.set_max_batch_bytes(self.engine.sizing.max_batch());
            let held_bytes = reader.held_bytes(self.batch_size.get());
            Ok((reader, held_bytes, self.output.create(index)?))
        };
        match self.engine.timer.time(Step::Read, open) {
            Ok((reader, held_bytes, writer)) => {
                let part = Arc::new(OpenPart { index, failed: false.into(), queue: ReorderBuffer::new(Some(writer)) });
                self.schedule.opened(PartReader { part, reader, number: 0, held_bytes, held: None }, held_bytes);
            }
            Err(error) => {
                self.fail_part(index, error)?;
                self.schedule.done_reading(0);
                self.schedule.done_writing();
            }
        }
        Ok(())
    }

    fn do_next_batch(&self, mut reader: PartReader<'a, O::Encoded>) -> Result<()> {
        let (part, number, size) = (reader.part.clone(), reader.number, self.batch_size.get());
        if number == 0 && reader.held_bytes > 0 {
            reader.held = Some(self.admission.reserve(reader.held_bytes)?.into_long_lived());
        }
        // The permit is taken while this worker has the reader, so a part's batches get their memory in order. The next
        // batch to be written then always has its own, and a full budget cannot deadlock.
        let mut permit = self.admission.admit(size)?;
        let mut on_long_row = |bytes| {
            if bytes > size {
                self.admission.wait_to_read_long_row(&mut permit);
            }
        };
        let next = match part.failed.load(Ordering::Relaxed) {
            true => Ok(None),
            false => self.engine.timer.time(Step::Read, || reader.reader.next_watching(size, &mut on_long_row)),
        };
        let queued = match next {
            Ok(Some(raw)) => {
                self.admission.resize(&mut permit, raw.decoded_bytes())?;
                self.schedule.give_back(PartReader { number: number + 1, ..reader });
                self.process(&*raw, &part, number, size).map(|batch| {
                    permit.shrink_to(self.output.encoded_bytes(&batch.encoded));
                    Queued::Batch { batch: Box::new(batch), stored_bytes: raw.stored_bytes(), _permit: permit }
                })
            }
            end => {
                let held_bytes = reader.held_bytes;
                drop((reader, permit));
                self.schedule.done_reading(held_bytes);
                end.map(|_| Queued::End)
            }
        };
        part.failed.fetch_or(queued.is_err(), Ordering::Relaxed);
        let queued = queued.unwrap_or_else(Queued::Failed);
        part.queue.push(number, queued, |writer, queued| self.dequeue(&part, writer, queued))
    }

    /// `size` is the batch size that the reader was asked for.
    fn process(
        &self,
        raw: &dyn RawBatch,
        part: &OpenPart<O::Encoded>,
        number: u64,
        size: usize,
    ) -> Result<Processed<O::Encoded>> {
        let executor = &self.engine.executor;
        let attempt = |on_device| self.compute(self.load(raw, on_device)?, raw, part.index, Access::Shared);
        let outcome = match attempt(executor.device_inputs()) {
            Ok(None) => attempt(&[]),
            Err(error @ Error::SelfTest(_)) => {
                executor.leave_pages_to_host(error, self.observer).and_then(|()| attempt(&[]))
            }
            other => other,
        };
        match outcome {
            Err(Error::DeviceMemory { .. }) => self.process_in_slices(raw, part, number, Access::Exclusive),
            Err(Error::TooLarge { .. }) => self.process_in_slices(raw, part, number, Access::Shared),
            other => other?.ok_or_else(still_encoded).inspect(|_| self.batch_size.fitted(size)),
        }
    }

    /// Halves a batch until its slices fit, and shrinks later batches to match. All but the last slice are written
    /// here, because together they may need far more memory than the batch has reserved.
    fn process_in_slices(
        &self,
        raw: &dyn RawBatch,
        part: &OpenPart<O::Encoded>,
        number: u64,
        mut access: Access,
    ) -> Result<Processed<O::Encoded>> {
        let whole = self.load(raw, &[])?;
        let mut rows = 0..whole.rows();
        let mut step = whole.rows();
        loop {
            self.batch_size.did_not_fit(raw.decoded_bytes() / whole.rows().max(1) * step);
            let end = rows.end.min(rows.start + step);
            match self.compute(whole.slice(rows.start..end)?, raw, part.index, access) {
                Err(Error::DeviceMemory { .. }) if access == Access::Shared => access = Access::Exclusive,
                Err(Error::DeviceMemory { .. } | Error::TooLarge { .. }) if end - rows.start > 1 => {
                    step = (end - rows.start).div_ceil(2);
                }
                Err(error @ Error::TooLarge { .. }) => {
                    let origin = whole.origin();
                    return Err(Error::input(&origin.file, format!("{}: {error}", origin.place(rows.start))));
                }
                outcome => {
                    let mut slice = outcome?.ok_or_else(still_encoded)?;
                    *slice.counts.counters.entry("batches_redone_smaller").or_default() += 1;
                    if end == rows.end {
                        return Ok(slice);
                    }
                    part.queue.write_in_turn(number, self.cancel, |writer| self.write(writer, slice, 0))?;
                    rows.start = end;
                }
            }
        }
    }

    fn load(&self, raw: &dyn RawBatch, on_device: &[ColumnId]) -> Result<Batch> {
        self.engine.timer.time(Step::Read, || raw.load(&LoadOptions { pool: &self.engine.pool, on_device }))
    }

    /// Runs the stages and encodes the result. `None` if the batch has pages that only the host can decode.
    fn compute(
        &self,
        mut batch: Batch,
        raw: &dyn RawBatch,
        part: usize,
        access: Access,
    ) -> Result<Option<Processed<O::Encoded>>> {
        let Engine { executor, sizing, scratch_memory, timer, .. } = self.engine;
        batch.set_cancel(self.cancel);
        batch.set_cache_bytes(sizing.cache_bytes);
        batch.set_scratch_memory(scratch_memory);
        batch.set_max_array_bytes(sizing.max_array_bytes(raw.decoded_bytes()));
        let lease = || self.slots.lease(access, self.cancel);
        let audit = AuditContext { workers: sizing.workers, has_failed_before: self.inputs.has_failed_audit(part) };
        if let Outcome::NeedsHostDecoding = executor.run(&mut batch, lease, audit, timer)? {
            return Ok(None);
        }
        let counts = executor.counts(&batch)?;
        let mut bad_rows = batch.bad_rows().to_vec();
        bad_rows.sort_by_key(|bad| bad.row);
        let encoded = timer.time(Step::Encode, || self.output.encode(part, batch))?;
        Ok(Some(Processed { encoded, counts, bad_rows }))
    }

    /// Handles the item whose turn has come.
    fn dequeue(
        &self,
        part: &OpenPart<O::Encoded>,
        writer: &mut Writer<O::Encoded>,
        queued: Queued<O::Encoded>,
    ) -> Result<()> {
        if writer.is_none() {
            return Ok(());
        }
        let result = match queued {
            Queued::Batch { batch, stored_bytes, _permit } => self.write(writer, *batch, stored_bytes),
            Queued::End => writer.take().map_or(Ok(()), |writer| self.finish(writer)),
            Queued::Failed(error) => Err(error),
        };
        if let Err(error) = result {
            *writer = None;
            part.failed.store(true, Ordering::Relaxed);
            self.fail_part(part.index, error)?;
        }
        if writer.is_none() {
            self.schedule.done_writing();
        }
        Ok(())
    }

    fn write(&self, writer: &mut Writer<O::Encoded>, batch: Processed<O::Encoded>, stored_bytes: u64) -> Result<()> {
        self.cancel.check()?;
        if let Some(writer) = writer {
            self.engine.timer.time(Step::Write, || writer.write(batch.encoded, &batch.counts, &batch.bad_rows))?;
            self.observer.advance(stored_bytes, &batch.counts);
        }
        Ok(())
    }

    fn finish(&self, writer: Box<dyn PartOutput<O::Encoded> + '_>) -> Result<()> {
        let bytes = writer.finish_bytes();
        let _memory = (bytes > 0).then(|| self.admission.reserve(bytes)).transpose()?;
        self.engine.timer.time(Step::Write, || writer.finish())
    }

    /// Only an unreadable input can leave the other parts running.
    fn fail_part(&self, part: usize, error: Error) -> Result<()> {
        match error {
            Error::Input { .. } => return self.inputs.unreadable(part, error),
            Error::Mismatch(_) => self.inputs.fail_audit(part, &error),
            _ => {}
        }
        Err(error)
    }
}

fn still_encoded() -> Error {
    Error::internal("a batch that was decoded on the host still had encoded pages")
}
