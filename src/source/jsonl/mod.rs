//! Reads JSON Lines: one object a line, plain or compressed.
//!
//! The [`LineReader`] only finds line ends, in order. Each batch then [`parse`]s its own lines and appends the values
//! that the plan needs to a [`builder`] for each column, so parsing uses all cores. The types come from the plan, which
//! [`infer`]red them from the values that were [`observed`] in a [`sample`] of each input.
//!
//! The parser is our own for two reasons. It is over three times as fast as `simd-json` and `sonic-rs` on documents,
//! because [`string`] does not stop at each escape. And neither crate gives our results: both refuse the `NaN` and
//! `Infinity` that Python writes, and a line with half a surrogate pair in a field that is not read. `simd-json`, which
//! is faster on short nested rows, also refuses integers past 64 bits, and keeps no value's text for a JSON column.

mod block;
mod builder;
mod decode;
mod fit;
mod framing;
mod infer;
mod keys;
mod lines;
mod observed;
mod parse;
mod sample;
mod scanner;
mod select;
mod simd;
mod stream;
mod string;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod utf16;
mod value;

use std::cell::RefCell;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

pub use self::observed::ObservedRows;
pub use self::stream::decode_text;
pub use self::tree::{JsonNode, parse_json};

use self::block::{LineBlock, LineOverhead};
use self::decode::LineDecoder;
use self::lines::LineReader;
use self::parse::Parser;
use self::sample::LineSample;
use super::columns;
use super::file::InputFile;
use super::reader::{LoadOptions, OnLongRow, RawBatch, Reader};
use super::survey::Depth;
use crate::batch::import::Drift;
use crate::batch::{Batch, Origin};
use crate::error::Result;
use crate::plan::{InputRules, Plan};

/// How much of the first input is read to infer the columns and their types.
const SCHEMA_SAMPLE: usize = 16 << 20;

/// How much of every input is read to widen those types, and to check that it fits the plan.
const FIT_SAMPLE: usize = 256 << 10;

pub(super) fn observe(input: &InputFile, rules: &InputRules, depth: Depth, max_bytes: usize) -> Result<ObservedRows> {
    let (decompressors, cancel) = match depth {
        Depth::LongSample => return LineSample::new(input, SCHEMA_SAMPLE).observe(rules, max_bytes),
        Depth::ShortSample => return LineSample::new(input, FIT_SAMPLE).observe(rules, max_bytes),
        Depth::Whole { decompressors, cancel } => (decompressors, cancel),
    };
    let held_bytes = LineReader::open(input, LineOverhead::MINIMAL)?.held_bytes(sample::BLOCK_BYTES);
    let _reserved = decompressors.reserve(held_bytes, cancel)?;
    let mut rows = ObservedRows::within(max_bytes);
    // A run reports a damaged file when it gets there. The rows before the damage must fit, or it would not get there.
    _ = LineSample::new(input, usize::MAX).for_each_line(|_, line| {
        _ = Parser::default().line(line).map(|members| rows.add(members, rules));
        if cancel.check().is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    cancel.check().map(|()| rows)
}

pub(super) fn open(input: &InputFile, plan: &Arc<Plan>) -> Result<Box<dyn Reader>> {
    columns::check_pinned_types(input, plan)?;
    // A file is refused only if the larger sample does not fit either. So a few odd lines at its start are only
    // bad rows.
    let fit = |bytes| {
        let mut sample = LineSample::new(input, bytes);
        let decoder = LineDecoder::new(plan, &mut sample)?;
        fit::check(&decoder, &mut sample).map(|()| decoder)
    };
    let decoder = Arc::new(
        fit(FIT_SAMPLE).or_else(|error| if Drift::of(&error).is_some() { Err(error) } else { fit(SCHEMA_SAMPLE) })?,
    );
    let lines = LineReader::open(input, decoder.line_overhead())?;
    Ok(Box::new(JsonReader { name: input.name.clone(), lines, decoder, rows: 0 }))
}

struct JsonReader {
    name: Arc<str>,
    lines: LineReader,
    decoder: Arc<LineDecoder>,
    rows: u64,
}

impl Reader for JsonReader {
    fn next_watching(&mut self, target_bytes: usize, on_long_row: OnLongRow) -> Result<Option<Box<dyn RawBatch>>> {
        let Some(block) = self.lines.next(target_bytes, on_long_row)? else { return Ok(None) };
        let first_row = self.rows;
        self.rows += block.rows() as u64;
        Ok(Some(Box::new(JsonBatch {
            name: self.name.clone(),
            decoder: self.decoder.clone(),
            row_numbers: first_row..self.rows,
            decoded_bytes: block.decoded_bytes(),
            stored_bytes: block.stored_bytes,
            rows: RefCell::new(JsonRows::Text(block)),
        })))
    }

    fn held_bytes(&self, target_bytes: usize) -> usize {
        self.lines.held_bytes(target_bytes)
    }
}

struct JsonBatch {
    name: Arc<str>,
    decoder: Arc<LineDecoder>,
    row_numbers: Range<u64>,
    decoded_bytes: usize,
    stored_bytes: u64,
    rows: RefCell<JsonRows>,
}

enum JsonRows {
    Text(LineBlock),
    /// A block with a long line is replaced by its decoded batch, whose values each load shares. The line is then not
    /// in memory twice while the stages work on it.
    Decoded(Box<Batch>),
}

impl RawBatch for JsonBatch {
    fn rows(&self) -> Range<u64> {
        self.row_numbers.clone()
    }

    fn decoded_bytes(&self) -> usize {
        self.decoded_bytes
    }

    fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    fn load(&self, options: &LoadOptions) -> Result<Batch> {
        let mut rows = self.rows.borrow_mut();
        let block = match &*rows {
            JsonRows::Text(block) => block,
            JsonRows::Decoded(batch) => return batch.slice(0..batch.rows()),
        };
        let origin =
            Origin { file: self.name.clone(), first_row: self.row_numbers.start, lines: Some(block.numbers()) };
        let mut batch = options.new_batch(block.rows(), origin, &self.decoder.plan);
        self.decoder.decode(block, &mut batch)?;
        if block.has_long_line() {
            *rows = JsonRows::Decoded(Box::new(batch.slice(0..batch.rows())?));
        }
        Ok(batch)
    }
}
