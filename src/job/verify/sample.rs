//! Computing whole parts again on the CPU, into scratch files. Whole, because packing and shuffling need all rows.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use super::compare::{Comparison, scratch_failed};
use super::rules::ComparisonRules;
use crate::batch::{BadRow, Batch, BatchCounts};
use crate::cancel::Cancel;
use crate::engine::{Engine, Observer, Output, OutputMemory, PartOutput, PartReaders, Resources, Startup};
use crate::error::{Error, Result};
use crate::job::memory::output_needs;
use crate::job::passes::plans;
use crate::job::record::Record;
use crate::job::shuffle::scattered::ScatteredSplit;
use crate::job::state::JobState;
use crate::sink::{Encoded, PartWriter, WriterContext};
use crate::source::{self, Reader};

/// Each call chooses anew, so that regular checks come to cover the dataset. Parts with rows are preferred.
pub fn choose(mut records: Vec<Arc<Record>>, count: usize) -> Vec<Arc<Record>> {
    fastrand::shuffle(&mut records);
    records.sort_by_key(|record| record.counts.rows_in == 0);
    records.truncate(count);
    records
}

/// An error in the list is an input that could not be read.
pub fn recompute<'a>(
    state: &JobState,
    records: &'a [Arc<Record>],
    resources: &Resources,
    observer: &dyn Observer,
) -> Result<Vec<(&'a Arc<Record>, Result<Comparison>)>> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let needs = output_needs(state, resources);
    let plan = plans::for_verifying(&state.planned.checked.plan);
    let engine = Engine::new(&mut Startup::begin(resources), &plan, &needs)?;
    let (outcomes, cancel) = (Mutex::default(), &state.folder.cancel);
    let rules = ComparisonRules::of(&plan, &state.planned.checked.sink);
    let recomputation =
        Recomputation { state, records, rules, memory: engine.output_memory(), cancel, outcomes: &outcomes };
    engine.run(&recomputation, &recomputation, observer, cancel)?;
    let mut outcomes: Vec<(usize, Result<Comparison>)> = outcomes.into_inner();
    outcomes.sort_by_key(|&(part, _)| &records[part].part.name);
    Ok(outcomes.into_iter().map(|(part, outcome)| (&records[part], outcome)).collect())
}

struct Recomputation<'a> {
    state: &'a JobState<'a>,
    records: &'a [Arc<Record>],
    rules: ComparisonRules,
    memory: &'a OutputMemory,
    cancel: &'a Cancel,
    outcomes: &'a Mutex<Vec<(usize, Result<Comparison>)>>,
}

impl PartReaders for Recomputation<'_> {
    fn parts(&self) -> usize {
        self.records.len()
    }

    fn open(&self, part: usize) -> Result<Box<dyn Reader>> {
        let record = &self.records[part];
        let input = self.state.status.inputs.files[&record.input.name].clone()?;
        let reader =
            source::open(&input, &record.part.extent, &self.state.planned.checked.plan.for_input(&record.input.name))?;
        self.state.status.passes.verdicts_on(record).try_fold(reader, |reader, verdicts| verdicts.apply(reader))
    }

    fn unreadable(&self, part: usize, error: Error) -> Result<()> {
        self.outcomes.lock().push((part, Err(error)));
        Ok(())
    }
}

impl Output for Recomputation<'_> {
    type Encoded = Encoded;

    fn create(&self, part: usize) -> Result<Box<dyn PartOutput<Encoded> + '_>> {
        let (record, checked) = (&self.records[part], &self.state.planned.checked);

        let files = record.dataset_files().map(|_| tempfile::tempfile().map(Arc::new));
        let files: Vec<Arc<File>> = files.collect::<io::Result<_>>().map_err(scratch_failed)?;
        let context = WriterContext::new(&record.input.name, self.memory, std::env::temp_dir(), self.cancel);
        let context = WriterContext { has_released_order: !record.shuffles_packed_rows, ..context };
        let mut writers = files.iter().map(|file| Box::new(TempWriter(file.clone())) as Box<dyn Write + Send>);
        let draws = self.state.status.passes.verdicts_on(record).find_map(|verdicts| verdicts.draws());
        let writer = match record.scattered {
            Some(_) => checked.sink.sorting_writer(draws, &context)?,
            None => checked.sink.writer(&mut writers, &context)?,
        };
        Ok(Box::new(Recomputed { recomputation: self, part, writer, files }))
    }

    fn encode(&self, part: usize, batch: Batch) -> Result<Encoded> {
        self.state.planned.checked.sink.encode(batch, &self.records[part].input.name, self.memory)
    }

    fn encoded_bytes(&self, encoded: &Encoded) -> usize {
        encoded.bytes()
    }
}

struct Recomputed<'a> {
    recomputation: &'a Recomputation<'a>,
    part: usize,
    writer: PartWriter,
    files: Vec<Arc<File>>,
}

impl PartOutput<Encoded> for Recomputed<'_> {
    fn write(&mut self, batch: Encoded, _counts: &BatchCounts, _bad_rows: &[BadRow]) -> Result<()> {
        self.writer.write(batch)
    }

    fn finish_bytes(&self) -> usize {
        self.writer.finish_bytes()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { recomputation, part, writer, files } = *self;
        let (record, JobState { status, planned, .. }) = (&recomputation.records[part], recomputation.state);
        let mut outcome = match &record.scattered {
            Some(scattered) if !scattered.has_present_format() => Comparison::Inconclusive,
            Some(scattered) => {
                let computed = ScatteredSplit::all(writer.into_shuffle()?.0, &planned.checked.sink, None)?;
                recomputation
                    .rules
                    .compare_digests(scattered.splits.iter().zip(&computed).all(|(a, b)| a.digest == b.digest))
            }
            None => writer.finish().map(|_| Comparison::Agrees)?,
        };
        let input = status.inputs.files[&record.input.name].clone()?;
        input.check_unchanged()?;
        for (recorded, file) in record.dataset_files().zip(&files) {
            if outcome == Comparison::Agrees {
                outcome = recomputation.rules.compare(
                    &status.inventory.files[&recorded.name].entry,
                    file,
                    recomputation.cancel,
                )?;
            }
        }
        recomputation.outcomes.lock().push((part, Ok(outcome)));
        Ok(())
    }
}

/// A scratch file whose errors say where it is.
struct TempWriter(Arc<File>);

impl Write for TempWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| io::Error::other(scratch_failed(error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
