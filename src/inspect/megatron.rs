//! A Megatron pair, read as a table of one column.

use std::sync::Arc;

use arrow_array::{Int32Array, ListArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::dataset::{DataFile, TABLE_BYTES, Table};
use crate::error::{Error, Result};
use crate::sink::MegatronHeader;
use crate::store::{Entry, Location};

pub const INDEX_SUFFIX: &str = ".idx";
const IDS_SUFFIX: &str = ".bin";
pub const COLUMN: &str = "tokens";

/// The lengths fetched at a time.
const INDEX_STEP: u64 = 1 << 18;

/// The pair that `name` is one half of.
pub fn pair(root: &Location, name: &str) -> Option<Result<DataFile>> {
    let prefix = name.strip_suffix(INDEX_SUFFIX).or(name.strip_suffix(IDS_SUFFIX))?;
    let half = |suffix: &str| Entry::of(&root.join(&format!("{prefix}{suffix}")));
    let name = format!("{prefix}{IDS_SUFFIX}");
    Some(half(IDS_SUFFIX).and_then(|entry| Ok(DataFile { name, entry, index: Some(half(INDEX_SUFFIX)?) })))
}

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new(COLUMN, DataType::new_list(DataType::Int32, true), true)]))
}

/// Calls `each` with runs of sequences, until it returns false.
pub fn read(bin: &Entry, index: &Entry, mut each: impl FnMut(Table) -> bool) -> Result<()> {
    let (ids, lengths) = (bin.open()?, index.open()?);
    let header = lengths.read(0..lengths.len().min(MegatronHeader::BYTES))?;
    let header = MegatronHeader::parse(&header).map_err(|cause| Error::input(&index.location, cause))?;
    let width = header.dtype.size();
    let (mut first_row, mut offset) = (0, 0);
    while first_row < header.sequences {
        let place = |row: u64| MegatronHeader::BYTES + 4 * row;
        let step = lengths.read(place(first_row)..place(header.sequences.min(first_row + INDEX_STEP)))?;
        let step: Vec<usize> = step.as_chunks().0.iter().map(|&length| u32::from_le_bytes(length) as usize).collect();
        for run in runs(&step, TABLE_BYTES / width) {
            let stored_bytes = (run.iter().sum::<usize>() * width) as u64;
            let bytes = ids.read(offset..offset + stored_bytes)?;
            let rows = table(run, &bytes, width).map_err(|cause| Error::input(&index.location, cause))?;
            if !each(Table { rows, first_row, stored_bytes, bad_rows: 0 }) {
                return Ok(());
            }
            first_row += run.len() as u64;
            offset += stored_bytes;
        }
    }
    if offset != ids.len() {
        return Err(Error::input(&bin.location, format!("it has {} bytes, and its index covers {offset}", ids.len())));
    }
    Ok(())
}

/// Cuts `lengths` into runs that add up to about `tokens`.
fn runs(lengths: &[usize], tokens: usize) -> impl Iterator<Item = &[usize]> {
    let mut sum = 0;
    lengths.split_inclusive(move |length| {
        sum += length;
        let full = sum >= tokens;
        sum = if full { 0 } else { sum };
        full
    })
}

fn table(lengths: &[usize], bytes: &[u8], width: usize) -> Result<RecordBatch, String> {
    if i32::try_from(bytes.len() / width).is_err() {
        return Err("a sequence is longer than the format allows".into());
    }
    let ids: Int32Array = match width {
        2 => bytes.as_chunks().0.iter().map(|&id| i32::from(u16::from_le_bytes(id))).collect(),
        _ => bytes.as_chunks().0.iter().map(|&id| i32::from_le_bytes(id)).collect(),
    };
    let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
    let lists = ListArray::new(Field::new_list_field(DataType::Int32, true).into(), offsets, Arc::new(ids), None);
    RecordBatch::try_new(schema(), vec![Arc::new(lists)]).map_err(|error| error.to_string())
}
