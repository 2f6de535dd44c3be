//! A pipeline's rows as record batches in their order, with no output folder. They are the rows of its data files.

mod turns;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use serde::Serialize;

use self::turns::Turns;
use super::input_pool::InputPool;
use super::inputs::{self, InputFiles};
use super::memory::BYTES_PER_INPUT;
use super::options::Options;
use super::overlap::overlap_warning;
use super::passes::Pass;
use super::planning::plan;
use super::readers::why_unreadable;
use super::record::{Counts, Part};
use super::report::Unreadable;
use super::shard::Shard;
use super::upstream_warnings::upstream_warnings;
use super::warnings;
use super::work_list::split_input;
use crate::batch::import::Drift;
use crate::batch::{BadRow, Batch, BatchCounts};
use crate::cancel::Cancel;
use crate::engine::{Engine, Observer, Output, OutputMemory, PartOutput, PartReaders, Startup, Timings};
use crate::error::{Error, Result};
use crate::gpu::HostPool;
use crate::pipeline::{CheckedPipeline, PipelineFile};
use crate::plan::OnError;
use crate::sink::{BatchFormat, BatchWriter, Encoded, PartWriter, SendBatch, TRAIN, WriterContext};
use crate::source::{self, Depth, Reader};
use crate::store::Entry;

/// A stream that is planned, and has read no row yet.
pub struct Stream {
    checked: CheckedPipeline,
    /// Each part, with the name and the entry of its input.
    parts: Vec<(String, Entry, Part)>,
    split: usize,
    engine: Engine,
    format: BatchFormat,
    began: Instant,
    turns: Turns,
    counts: Mutex<Counts>,
    unreadable: Mutex<BTreeMap<String, Error>>,
}

/// The fields mean what those of a run's report do. `rows_out` are those that the reader got, and the other counts are
/// those of all splits.
#[derive(Serialize)]
pub struct StreamReport {
    device: String,
    rows_in: u64,
    rows_out: u64,
    rows_dropped: BTreeMap<String, u64>,
    rows_flagged: BTreeMap<String, u64>,
    tokens: u64,
    counters: BTreeMap<String, u64>,
    pub unreadable: Vec<Unreadable>,
    seconds: f64,
    #[serde(flatten)]
    timings: Timings,
}

impl Stream {
    pub fn plan(
        pipeline: &PipelineFile,
        options: &Options,
        split: Option<&str>,
        observer: &dyn Observer,
        cancel: &Cancel,
    ) -> Result<Self> {
        let (began, mut startup) = (Instant::now(), Startup::begin(&options.resources));
        let (inputs, pool) =
            (InputFiles::find(pipeline, &Default::default(), cancel)?, InputPool::new(&options.resources, cancel));
        // Every shard surveys all files, so that all have one schema.
        let readable = Vec::from_iter(inputs.readable().map(|(name, _)| name));
        let checked = plan(pipeline, &inputs, &readable, Depth::ShortSample, &pool)?;
        let split = check_can_stream(&checked, split)?;
        let rejected = checked.sink.rejected().map(|_| "a stream writes no files, so `rejected` has no effect".into());
        let of_inputs = inputs.warning().into_iter().chain(overlap_warning(&inputs, pipeline.input_tables()));
        let all = of_inputs.chain(upstream_warnings(&inputs, &checked)).chain(checked.sink.warning.clone());
        all.chain(rejected).for_each(|warning| observer.warn(&warning));

        let (names, shard) = (Vec::from_iter(inputs.files.keys()), options.shard.unwrap_or(Shard::WHOLE));
        let (mut parts, mut unreadable) = (Vec::new(), BTreeMap::new());
        for (&name, split) in names.iter().zip(pool.map(&names, |name| split_input(&inputs, name, None))?) {
            match split {
                Ok((entry, all)) => {
                    let ours = all.into_iter().filter(|part| shard.contains(&part.name));
                    parts.extend(ours.map(|part| (name.clone(), entry.clone(), part)));
                }
                Err(_) if !shard.contains(inputs::stem(name)) => {}
                Err(error) if checked.plan.input_tables.of(name).on_error == OnError::Fail => return Err(error),
                Err(error) => _ = unreadable.insert(name.clone(), error),
            }
        }

        // The buffers that the reader has returned wait for the next batches, in the share that the writers of files
        // would have. Mapping a new one costs more than filling it.
        let idle_bytes = options.resources.memory_bytes() / 4;
        let mut needs = checked.sink.needs(&checked.plan);
        (needs.device_encoders, needs.dropped_columns, needs.takes_parts_in_order) = (Vec::new(), Vec::new(), true);
        needs.fixed_bytes += inputs.files.len() * BYTES_PER_INPUT;
        let engine = Engine::new(&mut startup, &checked.plan, &needs)?;
        let format = BatchFormat { schema: checked.sink.schema(), pool: HostPool::new(idle_bytes) };
        let (turns, counts, unreadable) = (Turns::default(), Mutex::default(), Mutex::new(unreadable));
        Ok(Self { checked, parts, split, engine, format, began, turns, counts, unreadable })
    }

    pub fn schema(&self) -> SchemaRef {
        self.format.schema.clone()
    }

    pub fn run(self, send: SendBatch, observer: &dyn Observer, cancel: &Cancel) -> Result<StreamReport> {
        let rows_given = Arc::new(AtomicU64::new(0));
        let counter = rows_given.clone();
        let count_and_send = move |batch: RecordBatch| {
            counter.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
            send(batch)
        };
        let writer = BatchWriter::new(self.format.clone(), self.split, Arc::new(count_and_send));
        let output = Batches { stream: &self, writer, memory: self.engine.output_memory(), observer, cancel };
        let bytes = self.parts.iter().map(|(.., part)| part.extent.stored_bytes).sum();
        observer.start(&self.engine.device(), self.parts.len(), bytes);
        let outcome = self.engine.run(&self, &output, observer, cancel);
        // A batch that the reader keeps would keep the idle buffers too.
        self.format.pool.set_max_bytes(0);
        outcome?;

        let (plan, counts) = (&self.checked.plan, self.counts.into_inner());
        warnings::from_counts(plan, &counts).iter().for_each(|warning| observer.warn(warning));
        let Counts { rows_in, rows_dropped, rows_flagged, tokens, counters, stages, .. } = counts;
        Ok(StreamReport {
            device: self.engine.device(),
            rows_in,
            rows_out: rows_given.load(Ordering::Relaxed),
            rows_dropped,
            rows_flagged,
            tokens,
            counters,
            unreadable: Unreadable::all(&self.unreadable.into_inner()),
            seconds: self.began.elapsed().as_secs_f64(),
            timings: Timings::sum(plan, &[self.engine.timings()]).with_counts(stages),
        })
    }
}

/// Returns the index of the split that is asked for.
fn check_can_stream(checked: &CheckedPipeline, split: Option<&str>) -> Result<usize> {
    let needs_files = match Pass::all(checked)[0] {
        Pass::Dedup(..) => Some("`dedup` needs several passes over the inputs"),
        Pass::Count | Pass::Mix => Some("a mix needs several passes over the inputs"),
        Pass::Scatter => Some("a global shuffle needs several passes over the inputs"),
        Pass::Write => checked.plan.writes_megatron().then_some("`format = \"megatron\"` describes files"),
    };
    if let Some(why) = needs_files {
        let advice = "Give it an output path and call `rocpipe.run`. You can then stream that output.";
        return Err(Error::usage(format!("this pipeline cannot be streamed: {why}")).with_line(advice));
    }
    let names = &checked.sink.splits.names;
    match split {
        None | Some(crate::sink::TRAIN_NAME) => Ok(TRAIN),
        Some(name) if names.is_empty() => Err(Error::usage(format!("no split `{name}`: the output has no `split`"))),
        Some(name) => (names.iter().position(|it| it == name))
            .ok_or_else(|| Error::usage(format!("no split `{name}`: the splits are {}", names.join(", ")))),
    }
}

impl PartReaders for Stream {
    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn open(&self, part: usize) -> Result<Box<dyn Reader>> {
        let (name, entry, part) = &self.parts[part];
        source::open(entry, &part.extent, &self.checked.plan.for_input(name))
    }

    fn unreadable(&self, part: usize, error: Error) -> Result<()> {
        let (name, entry, _) = &self.parts[part];
        let table = self.checked.plan.input_tables.of(name);
        if let Some(drift) = Drift::of(&error) {
            return Err(Error::output(drift.with_file()).with_line(format!(
                "A stream cannot change its schema. Pin the type with `types` under {}, name the output's `columns`, or \
                 use `rocpipe.run`, which widens the schema.",
                table.heading()
            )));
        }
        let error = why_unreadable(entry, error);
        if table.on_error == OnError::Fail {
            return Err(error);
        }
        self.unreadable.lock().entry(name.clone()).or_insert(error);
        self.turns.end(part);
        Ok(())
    }
}

struct Batches<'a> {
    stream: &'a Stream,
    writer: BatchWriter,
    memory: &'a OutputMemory,
    observer: &'a dyn Observer,
    cancel: &'a Cancel,
}

impl Output for Batches<'_> {
    type Encoded = Encoded;

    fn create(&self, part: usize) -> Result<Box<dyn PartOutput<Encoded> + '_>> {
        let context = WriterContext::new(&self.stream.parts[part].0, self.memory, std::env::temp_dir(), self.cancel);
        let context = WriterContext { stream: Some(self.writer.clone()), ..context };
        let writer = self.stream.checked.sink.writer(&mut std::iter::empty(), &context)?;
        Ok(Box::new(PartBatches { output: self, part, writer }))
    }

    fn encode(&self, part: usize, batch: Batch) -> Result<Encoded> {
        let Stream { checked, parts, format, .. } = self.stream;
        checked.sink.encode_for(Some(format), batch, &parts[part].0, self.memory)
    }

    fn encoded_bytes(&self, encoded: &Encoded) -> usize {
        encoded.bytes()
    }
}

/// It reserves no memory to finish, since the parts that wait for it may hold all there is.
struct PartBatches<'a> {
    output: &'a Batches<'a>,
    part: usize,
    writer: PartWriter,
}

impl PartOutput<Encoded> for PartBatches<'_> {
    fn write(&mut self, batch: Encoded, counts: &BatchCounts, bad_rows: &[BadRow]) -> Result<()> {
        let Batches { stream, observer, cancel, .. } = self.output;
        stream.turns.wait_for(self.part, cancel)?;
        let mut totals = stream.counts.lock();
        if let Some(BadRow { place, cause, .. }) = bad_rows.first().filter(|_| totals.bad_rows == 0) {
            let file = &stream.parts[self.part].0;
            observer.warn(&format!(
                "bad rows are dropped, and counted in the report; the first is {file}, {place}: {cause}"
            ));
        }
        totals.bad_rows += bad_rows.len() as u64;
        totals.add_batch(counts);
        drop(totals);
        self.writer.write(batch)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Batches { stream, cancel, .. } = self.output;
        stream.turns.wait_for(self.part, cancel)?;
        stream.parts[self.part].1.check_unchanged()?;
        let written = self.writer.finish()?;
        stream.counts.lock().add_written(&written);
        stream.turns.end(self.part);
        Ok(())
    }
}
