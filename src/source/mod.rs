//! Reads input files as batches.
//!
//! A file is [`split`] into [`Extent`]s, one for each part. The [`Reader`] of an extent cuts it into [`RawBatch`]es,
//! which is cheap and happens in order. Each raw batch is then loaded independently, on any thread.
//!
//! [`parquet`], [`ipc`] and [`jsonl`] each decode their format to Arrow arrays, which [`columns`] converts to the
//! plan's columns. [`pages`] is a faster path that skips Arrow for the common Parquet encodings. A [`Survey`] finds
//! the schema that a plan is made for.

mod allocation;
mod amend;
mod categories;
mod columns;
mod file;
mod format;
mod ipc;
mod jsonl;
mod pages;
mod parquet;
mod partition;
mod reader;
mod survey;
#[cfg(test)]
mod tests;
mod thrift;
mod throttle;

use std::sync::Arc;

pub use self::amend::{AddedMemory, AmendedBatch, amend};
pub use self::format::{may_be_metadata, output_stem, refusal_by_name};
pub use self::jsonl::{JsonNode, decode_text, parse_json};
pub use self::pages::{FirstDecoder, MIN_DEVICE_BYTES, documents, prose, self_test_cases};
pub use self::parquet::{RowGroups, part_bytes};
pub use self::partition::partition_fields;
pub use self::reader::{Extent, LoadOptions, OnLongRow, RawBatch, Reader};
pub use self::survey::{Depth, FileTypes, Survey};

use self::file::InputFile;
use self::format::Format;
use self::partition::Partition;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::store::Entry;

/// Checks that the file has the plan's columns, in types that fit. Only its metadata or first lines are read.
pub fn check_fit(file: &Entry, plan: &Arc<Plan>) -> Result<()> {
    open(file, &whole_file(file), plan).map(drop)
}

/// Splits a file into one or more extents, from its footer alone.
pub fn split(file: &Entry) -> Result<Vec<Extent>> {
    let input = InputFile::open(file)?;
    match input.format {
        Format::Parquet => input.catch_damage(|| parquet::split(&input, &whole_file(file))),
        Format::Ipc | Format::JsonLines => Ok(vec![whole_file(file)]),
    }
}

/// `plan` must be the one [for this file](Plan::for_input), here and in the other functions.
pub fn open(file: &Entry, extent: &Extent, plan: &Arc<Plan>) -> Result<Box<dyn Reader>> {
    check_has_table(plan)?;
    let input = InputFile::open(file)?;
    tracing::debug!(file = ?input.name, format = ?input.format, row_groups = ?extent.row_groups, "opening an input");
    let partition = Partition::of(&file.location, plan)?;
    let reader = input.catch_damage(|| match input.format {
        Format::Parquet => parquet::open(&input, extent, plan),
        Format::Ipc => ipc::open(&input, plan),
        Format::JsonLines => jsonl::open(&input, plan),
    })?;
    Ok(partition.add_to(reader))
}

/// Estimates a file's rows from the share of it that its first `sample_bytes` of values have.
pub fn estimate_rows(file: &Entry, plan: &Arc<Plan>, sample_bytes: usize) -> Result<u64> {
    let mut reader = open(file, &whole_file(file), plan)?;
    let (mut rows, mut stored_bytes) = (0, 0);
    // A decompressor reads ahead, so the first batch alone would seem to have more than its share.
    for _ in 0..4 {
        let Some(raw) = reader.next(sample_bytes / 4)? else { return Ok(rows) };
        (rows, stored_bytes) = (raw.rows().end, stored_bytes + raw.stored_bytes());
    }
    Ok((rows as f64 * file.size as f64 / stored_bytes.max(1) as f64) as u64)
}

/// Opens a Parquet file for sampling, and checks that it fits the plan. `None` for the formats that are read in order.
pub fn row_groups(file: &Entry, plan: &Arc<Plan>) -> Result<Option<RowGroups>> {
    check_has_table(plan)?;
    let input = InputFile::open(file)?;
    let partition = Partition::of(&file.location, plan)?;
    (input.format == Format::Parquet)
        .then(|| input.catch_damage(|| RowGroups::new(&input, plan, partition)))
        .transpose()
}

fn check_has_table(plan: &Plan) -> Result<()> {
    match plan.table() {
        None if plan.input_tables.are_named() => Err(Error::internal("a file was opened without its [[input]] table")),
        _ => Ok(()),
    }
}

pub fn whole_file(file: &Entry) -> Extent {
    Extent { row_groups: None, stored_bytes: file.size }
}
