//! Connects the engine to a sample. Each span is one of the engine's parts.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::findings::{Findings, Probe};
use super::reader;
use super::sample::SampledSpan;
use super::size::{CountingWriter, DrySink, OutputSize, SampledRows, SpanOutput};
use crate::batch::{BadRow, Batch, BatchCounts};
use crate::engine::{Output, PartOutput, PartReaders};
use crate::error::{Error, Result};
use crate::sink::{Encoded, PartWriter};
use crate::source::Reader;

pub struct SampleWork<'a> {
    pub spans: &'a [SampledSpan],
    pub probe: &'a Probe<'a>,
    pub sink: &'a DrySink<'a>,
    /// How much may be kept for each sampled row, for estimating the output's size.
    pub copy_bytes_per_row: f64,
    /// By the span's index. An error is that of an unreadable file.
    pub results: Mutex<BTreeMap<usize, Result<(Findings, SpanOutput)>>>,
}

pub struct ExaminedBatch {
    findings: Findings,
    /// `None` in a whole part, whose size needs no estimate.
    kept: Option<SampledRows>,
    encoded: Encoded,
}

struct OpenSpan<'a> {
    work: &'a SampleWork<'a>,
    index: usize,
    writer: PartWriter,
    file: CountingWriter,
    findings: Findings,
    output: SpanOutput,
    copied_size: f64,
}

impl PartReaders for SampleWork<'_> {
    fn parts(&self) -> usize {
        self.spans.len()
    }

    fn open(&self, part: usize) -> Result<Box<dyn Reader>> {
        reader::open(&self.spans[part], &self.sink.checked.plan)
    }

    fn unreadable(&self, part: usize, error: Error) -> Result<()> {
        self.results.lock().insert(part, Err(error));
        Ok(())
    }
}

impl Output for SampleWork<'_> {
    type Encoded = ExaminedBatch;

    fn create(&self, index: usize) -> Result<Box<dyn PartOutput<ExaminedBatch> + '_>> {
        let file = CountingWriter::default();
        let writer = self.sink.writer(&self.spans[index].name, &file)?;
        let (findings, output) = Default::default();
        Ok(Box::new(OpenSpan { work: self, index, writer, file, findings, output, copied_size: 0.0 }))
    }

    fn encode(&self, part: usize, batch: Batch) -> Result<ExaminedBatch> {
        let (span, DrySink { checked, memory, .. }) = (&self.spans[part], self.sink);
        let findings = self.probe.examine(&batch, span)?;
        let is_copied = !span.is_whole_part() && findings.sampled.rows_in > 0;
        let kept = is_copied.then(|| SampledRows::copy(&batch, checked, findings.sampled.rows_in)).transpose()?;
        Ok(ExaminedBatch { findings, kept, encoded: checked.sink.encode(batch, &span.name, memory)? })
    }

    fn encoded_bytes(&self, batch: &ExaminedBatch) -> usize {
        batch.encoded.bytes() + batch.kept.as_ref().map_or(0, |kept| kept.size() as usize)
    }
}

impl PartOutput<ExaminedBatch> for OpenSpan<'_> {
    fn write(&mut self, batch: ExaminedBatch, _counts: &BatchCounts, _bad_rows: &[BadRow]) -> Result<()> {
        let SampleWork { probe, copy_bytes_per_row, .. } = self.work;
        if let Some(kept) = batch.kept {
            self.output.size += kept.size();
            // The allowance grows as the span is read, so the batches that are kept are spread over it.
            if self.copied_size <= self.findings.sampled.rows_in as f64 * copy_bytes_per_row {
                self.copied_size += kept.size();
                self.output.batches.push(kept);
            }
        }
        probe.merge(&mut self.findings, batch.findings);
        self.writer.write(batch.encoded)
    }

    fn finish_bytes(&self) -> usize {
        self.writer.finish_bytes()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { work, index, writer, file, findings, output, .. } = *self;
        let written = OutputSize::new(writer.finish()?, &file);
        work.results.lock().insert(index, Ok((findings, SpanOutput { written, ..output })));
        Ok(())
    }
}
