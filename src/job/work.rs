//! The pass that commits the parts: `write` writes each one's data files, and `scatter` stores its rows for a global shuffle.

use std::time::Instant;

use serde::Serialize;

use super::checksum::ChecksumWriter;
use super::commit::{Committer, SealedPart};
use super::open_files::OpenFiles;
use super::passes::Pass;
use super::passes::verdicts::PartVerdicts;
use super::readers::PartInputs;
use super::record::{Counts, Producer};
use super::runner::Runner;
use super::shuffle::scattered::Scattered;
use super::state::JobState;
use super::work_list::{WorkItem, file_names};
use super::{json, memory};
use crate::batch::{BadRow, Batch, BatchCounts};
use crate::engine::{Engine, Output, OutputMemory, PartOutput};
use crate::error::Result;
use crate::sink::{Encoded, PartWriter, Sink, TRAIN, WriterContext};
use crate::store::UploadLimit;

/// The counter of the copies of rows that a mix adds.
pub const ROWS_REPEATED: &str = "rows_repeated";

pub fn write_parts(state: &JobState, items: &[WorkItem], engine: &Engine, runner: &Runner) -> Result<()> {
    let JobState { folder, planned, status, .. } = state;
    let inputs = &PartInputs::new(items, state, status.passes.last_done(), runner);
    let parts = Parts {
        pass: Pass::of_parts(&planned.checked),
        inputs,
        sink: &planned.checked.sink,
        memory: engine.output_memory(),
        committer: Committer::new(folder, &planned.claim, status, Producer::new(Some(engine))),
        upload_limit: memory::upload_limit(state, runner.resources()),
        runner,
    };
    runner.on_engine(state, parts.pass, engine, inputs, &parts)
}

struct Parts<'a> {
    pass: Pass,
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
        let files = OpenFiles::create(folder, file_names(&item.part, sink), &self.upload_limit)?;
        let context = WriterContext::new(&item.input, self.memory, folder.temp.scratch_folder(), &folder.cancel);
        let (verdicts, counts, mut writers) = (self.inputs.verdicts(part)?, Counts::default(), files.writers());
        let writer = match self.pass {
            Pass::Scatter => sink.sorting_writer(verdicts.and_then(PartVerdicts::draws), &context)?,
            _ => sink.writer(&mut writers, &context)?,
        };
        let rejected =
            sink.rejected().zip(writers.next()).map(|(rows, file)| rows.writer(file, &context)).transpose()?;
        drop(writers);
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
    files: OpenFiles,
    /// Made for the first bad row.
    bad_rows: Option<ChecksumWriter>,
    counts: Counts,
}

/// A line of a list of bad rows.
#[derive(Serialize)]
struct BadRowLine<'a> {
    file: &'a str,
    row: u64,
    place: &'a str,
    reason: &'a str,
    cause: &'a str,
}

impl PartFiles<'_> {
    fn list_bad_row(&mut self, bad: &BadRow) -> Result<()> {
        let folder = self.parts.committer.folder;
        let list = match &mut self.bad_rows {
            Some(list) => list,
            none => none.insert(ChecksumWriter::new(
                folder.temp.create(&folder.bad_rows(&self.item.part.name), &self.parts.upload_limit)?,
            )),
        };
        let BadRow { row, place, reason, cause } = bad;
        self.counts.bad_rows += 1;
        list.write(&json::encode(&BadRowLine { file: &self.item.input, row: *row, place, reason, cause })?)
    }
}

impl PartOutput<EncodedRows> for PartFiles<'_> {
    fn write(&mut self, batch: EncodedRows, counts: &BatchCounts, bad_rows: &[BadRow]) -> Result<()> {
        self.counts.add_batch(counts);
        bad_rows.iter().try_for_each(|bad| self.list_bad_row(bad))?;
        if let Some((writer, rows)) = self.rejected.as_mut().zip(batch.rejected) {
            writer.write(rows)?;
        }
        self.writer.write(batch.kept)
    }

    fn finish_bytes(&self) -> usize {
        self.writer.finish_bytes()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { parts, item, verdicts, writer, rejected, files, bad_rows, mut counts } = *self;
        if let Some(verdicts) = verdicts {
            verdicts.fill_funnel(&mut counts)?;
        }
        let (sink, folder) = (parts.sink, parts.committer.folder);
        let (written, scattered) = match parts.pass {
            Pass::Scatter => {
                let (shuffle, mut written) = writer.into_shuffle()?;
                written.count(ROWS_REPEATED, shuffle.splits[TRAIN].1.repeats as usize);
                counts.add_written(&written);
                // Unlike the batches' counts, these totals include the copies that a mix adds.
                counts.tokens = shuffle.splits.iter().map(|(_, totals)| totals.tokens).sum();
                (written, Some(Scattered::write(shuffle, sink, folder, &parts.upload_limit, &item.part.name)?))
            }
            _ => {
                let written = writer.finish()?;
                counts.add_written(&written);
                (written, None)
            }
        };
        rejected.map(PartWriter::finish).transpose()?;

        let began = Instant::now();
        let files = files.seal(sink, TRAIN, &written)?;
        let hashing = files.iter().chain(scattered.iter().map(|(_, file)| file)).map(|file| file.hashing).sum();
        let bad_rows = bad_rows.map(|list| list.seal(item.part.name.clone())).transpose()?;
        let shuffles_packed_rows = sink.shuffles_packed_rows();
        let sealed = SealedPart { files, scattered, bad_rows, counts, verdicts, shuffles_packed_rows };
        let record = parts.committer.commit(item, sealed)?;
        let bytes_read = item.part.extent.stored_bytes;
        parts.runner.progress.lock().add_commit(parts.pass, bytes_read, &record, hashing, began.elapsed());
        Ok(())
    }
}
