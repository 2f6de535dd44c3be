//! Connects the engine to a job: it opens each part's input, writes its data files and commits them.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::checksum::{ChecksumWriter, SealedFile, SharedWriter};
use super::commit::{Committer, SealedPart};
use super::failed_audit::AuditMarks;
use super::json;
use super::record::{Counts, add_by_name};
use super::work_list::{WorkItem, file_names};
use crate::batch::import::Drift;
use crate::batch::{BadRow, Batch, BatchCounts};
use crate::cancel::Cancel;
use crate::engine::{Output, OutputMemory, PartOutput, PartReaders};
use crate::error::{Error, Result};
use crate::pipeline::CheckedPipeline;
use crate::plan::OnError;
use crate::sink::{Encoded, PartWriter, WriterContext};
use crate::source::{self, Reader};
use crate::store::UploadLimit;

/// What a run has committed so far.
#[derive(Default)]
pub struct Progress {
    pub parts: usize,
    pub counts: Counts,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub hashing: Duration,
    pub committing: Duration,
    /// By the input's name.
    pub unreadable: BTreeMap<String, Error>,
    /// By the part's name.
    pub failed_audits: BTreeMap<String, Error>,
}

pub struct Parts<'a> {
    pub items: &'a [WorkItem],
    pub checked: &'a CheckedPipeline,
    pub memory: &'a OutputMemory,
    pub committer: Committer<'a>,
    pub upload_limit: UploadLimit,
    pub audit_marks: &'a AuditMarks,
    pub cancel: &'a Cancel,
    pub progress: &'a Mutex<Progress>,
}

impl PartReaders for Parts<'_> {
    fn parts(&self) -> usize {
        self.items.len()
    }

    fn open(&self, part: usize) -> Result<Box<dyn Reader>> {
        let item = &self.items[part];
        source::open(&item.entry, &item.part.extent, &self.checked.plan)
    }

    fn unreadable(&self, part: usize, error: Error) -> Result<()> {
        let item = &self.items[part];
        if Drift::of(&error).is_some() {
            return Err(error);
        }
        // A file that is being rewritten looks damaged in all sorts of ways.
        let error = if matches!(item.entry.is_unchanged(), Ok(false)) { item.entry.changed() } else { error };
        if self.checked.plan.on_error == OnError::Fail {
            return Err(error);
        }
        self.progress.lock().unreadable.entry(item.input.clone()).or_insert(error);
        Ok(())
    }

    fn has_failed_audit(&self, part: usize) -> bool {
        self.audit_marks.has(&self.items[part].part.name)
    }

    fn fail_audit(&self, part: usize, error: &Error) {
        self.progress.lock().failed_audits.insert(self.items[part].part.name.clone(), error.clone());
    }
}

/// A batch's rows for the dataset, and for the file of rejected rows.
pub struct EncodedRows {
    kept: Encoded,
    rejected: Option<Encoded>,
}

impl Output for Parts<'_> {
    type Encoded = EncodedRows;

    fn create(&self, part: usize) -> Result<Box<dyn PartOutput<EncodedRows> + '_>> {
        let (item, folder, sink) = (&self.items[part], self.committer.folder, &self.checked.sink);
        let mut files = Vec::new();
        for name in file_names(&item.part, sink) {
            files.push((SharedWriter::new(folder.temp.create(&folder.file(&name), &self.upload_limit)?), name));
        }
        let context = WriterContext {
            source_file: item.input.clone(),
            memory: self.memory.clone(),
            spill_dir: folder.temp.scratch_folder(),
            cancel: self.cancel.clone(),
        };
        let mut lent = files.iter().map(|(file, _)| Box::new(file.clone()) as Box<dyn Write + Send>);
        let writer = sink.writer(lent.by_ref().take(sink.suffixes().len()).collect(), context.clone())?;
        let rejected = sink.rejected().zip(lent.next()).map(|(rows, file)| rows.writer(file, context)).transpose()?;
        let part = PartFiles { parts: self, item, writer, rejected, files, bad_rows: None, counts: Counts::default() };
        Ok(Box::new(part))
    }

    fn encode(&self, part: usize, batch: Batch) -> Result<EncodedRows> {
        let (sink, input) = (&self.checked.sink, &self.items[part].input);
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
        let Self { parts, item, writer, rejected, files, bad_rows, mut counts } = *self;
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
        let record = parts.committer.commit(item, SealedPart { files, bad_rows, counts })?;

        let mut progress = parts.progress.lock();
        progress.parts += 1;
        progress.counts.add(&record.counts);
        progress.bytes_read += item.part.extent.stored_bytes;
        progress.bytes_written += record.bytes();
        progress.hashing += hashing;
        progress.committing += began.elapsed();
        Ok(())
    }
}
