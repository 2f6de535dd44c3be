//! The `write` pass: it writes each part's data files, and commits them.

use std::io::Write;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::checksum::{ChecksumWriter, SealedFile, SharedWriter};
use super::commit::{Committer, SealedPart};
use super::dedup::PartVerdicts;
use super::passes::Pass;
use super::readers::PartInputs;
use super::record::{Counts, Producer, add_by_name};
use super::runner::Runner;
use super::state::JobState;
use super::work_list::{WorkItem, file_names};
use super::{json, memory};
use crate::batch::{BadRow, Batch, BatchCounts};
use crate::engine::{Engine, Output, OutputMemory, PartOutput};
use crate::error::Result;
use crate::sink::{Encoded, PartWriter, Sink, WriterContext};
use crate::store::UploadLimit;

pub fn write_parts(state: &JobState, items: &[WorkItem], engine: &Engine, runner: &Runner) -> Result<()> {
    let JobState { folder, planned, status, .. } = state;
    let inputs = &PartInputs::new(items, state, status.passes.last_done(), runner);
    let parts = Parts {
        inputs,
        sink: &planned.checked.sink,
        memory: engine.output_memory(),
        committer: Committer::new(folder, &planned.claim, status, Producer::new(Some(engine))),
        upload_limit: memory::upload_limit(state, runner.resources()),
        runner,
    };
    runner.on_engine(state, Pass::Write, engine, inputs, &parts)
}

struct Parts<'a> {
    inputs: &'a PartInputs<'a>,
    sink: &'a Sink,
    memory: &'a OutputMemory,
    committer: Committer<'a>,
    upload_limit: UploadLimit,
    runner: &'a Runner<'a>,
}

/// A batch's rows for the dataset, and for the file of rejected rows.
struct EncodedRows {
    kept: Encoded,
    rejected: Option<Encoded>,
}

impl Output for Parts<'_> {
    type Encoded = EncodedRows;

    fn create(&self, part: usize) -> Result<Box<dyn PartOutput<EncodedRows> + '_>> {
        let (item, folder, sink) = (&self.inputs.items[part], self.committer.folder, self.sink);
        let mut files = Vec::new();
        for name in file_names(&item.part, sink) {
            files.push((SharedWriter::new(folder.temp.create(&folder.file(&name), &self.upload_limit)?), name));
        }
        let context = WriterContext {
            source_file: item.input.clone(),
            memory: self.memory.clone(),
            spill_dir: folder.temp.scratch_folder(),
            cancel: folder.cancel.clone(),
        };
        let mut lent = files.iter().map(|(file, _)| Box::new(file.clone()) as Box<dyn Write + Send>);
        let writer = sink.writer(lent.by_ref().take(sink.suffixes().len()).collect(), context.clone())?;
        let rejected = sink.rejected().zip(lent.next()).map(|(rows, file)| rows.writer(file, context)).transpose()?;
        let (verdicts, counts) = (self.inputs.verdicts(part)?, Counts::default());
        Ok(Box::new(PartFiles { parts: self, item, verdicts, writer, rejected, files, bad_rows: None, counts }))
    }

    fn encode(&self, part: usize, batch: Batch) -> Result<EncodedRows> {
        let (sink, input) = (self.sink, &self.inputs.items[part].input);
        let rejected = sink.rejected().map(|rows| rows.encode(&batch, input, self.memory)).transpose()?;
        Ok(EncodedRows { kept: sink.encode(batch, input, self.memory)?, rejected })
    }

    fn encoded_bytes(&self, encoded: &EncodedRows) -> usize {
        encoded.kept.bytes() + encoded.rejected.as_ref().map_or(0, Encoded::bytes)
    }
}

struct PartFiles<'a> {
    parts: &'a Parts<'a>,
    item: &'a WorkItem,
    verdicts: Option<PartVerdicts<'a>>,
    writer: PartWriter,
    rejected: Option<PartWriter>,
    files: Vec<(SharedWriter, String)>,
    /// Made for the first bad row.
    bad_rows: Option<ChecksumWriter>,
    counts: Counts,
}

/// A line of a list of bad rows.
#[derive(Serialize)]
struct Listed<'a> {
    file: &'a str,
    row: u64,
    place: &'a str,
    reason: &'a str,
    cause: &'a str,
}

impl PartFiles<'_> {
    fn list(&mut self, bad: &BadRow) -> Result<()> {
        let folder = self.parts.committer.folder;
        let list = match &mut self.bad_rows {
            Some(list) => list,
            none => none.insert(ChecksumWriter::new(
                folder.temp.create(&folder.bad_rows(&self.item.part.name), &self.parts.upload_limit)?,
            )),
        };
        let BadRow { row, place, reason, cause } = bad;
        self.counts.bad_rows += 1;
        list.write(&json::encode(&Listed { file: &self.item.input, row: *row, place, reason, cause })?)
    }
}

impl PartOutput<EncodedRows> for PartFiles<'_> {
    fn write(&mut self, batch: EncodedRows, counts: &BatchCounts, bad_rows: &[BadRow]) -> Result<()> {
        self.counts.add_batch(counts);
        bad_rows.iter().try_for_each(|bad| self.list(bad))?;
        self.rejected.as_mut().zip(batch.rejected).map_or(Ok(()), |(writer, rows)| writer.write(rows))?;
        self.writer.write(batch.kept)
    }

    fn finish_bytes(&self) -> usize {
        self.writer.finish_bytes()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { parts, item, verdicts, writer, rejected, files, bad_rows, mut counts } = *self;
        verdicts.map_or(Ok(()), |verdicts| verdicts.fill_funnel(&mut counts))?;
        let written = writer.finish()?;
        rejected.map(PartWriter::finish).transpose()?;
        counts.rows_out = written.rows;
        add_by_name(&mut counts.rows_dropped, &written.dropped);
        add_by_name(&mut counts.counters, &written.counters);

        let began = Instant::now();
        let files = files.into_iter().map(|(file, name)| file.into_inner()?.seal(name));
        let files: Vec<SealedFile> = files.collect::<Result<_>>()?;
        let hashing: Duration = files.iter().map(|file| file.hashing).sum();
        let bad_rows = bad_rows.map(|list| list.seal(item.part.name.clone())).transpose()?;
        let record = parts.committer.commit(item, SealedPart { files, bad_rows, counts, verdicts })?;

        let mut progress = parts.runner.progress.lock();
        progress.add_task(Pass::Write, item.part.extent.stored_bytes, record.bytes());
        progress.counts.add(&record.counts);
        progress.hashing += hashing;
        progress.committing += began.elapsed();
        Ok(())
    }
}
