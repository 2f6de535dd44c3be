//! Parquet files.
//!
//! The [`Footer`] is read once for a part. A [`Projection`] says which of its leaf columns the plan needs. The reader
//! gathers small row groups into one chunk. A large one goes to a [`cutter`], which walks its page headers with a
//! [`cursor`] for each leaf and cuts where the heaviest leaf has a page boundary. Either way a chunk is only a list of
//! pages. Its `load` offers each column to `pages`, and gives what is left to the [`stock`] decoder.

mod chunk;
mod cursor;
mod cutter;
mod depth;
mod footer;
mod projection;
mod queue;
mod reader;
mod stock;
mod stretch;
mod weigh;

use std::sync::Arc;

use arrow_schema::Schema;

pub use self::stretch::Stretch;

use self::footer::Footer;
use self::projection::Projection;
use self::reader::ParquetReader;
use super::{Extent, Input, Reader};
use crate::error::Result;
use crate::plan::Plan;

/// The uncompressed bytes of a part: little to redo after a crash, and a size of file that loaders like.
const PART_BYTES: u64 = 1 << 30;

pub(super) fn schema(input: &Input) -> Result<Schema> {
    Footer::read(input).map(|footer| Schema::new(footer.fields))
}

pub(super) fn split(input: &Input, whole: &Extent) -> Result<Vec<Extent>> {
    let limit = std::env::var("ROCPIPE_PART_BYTES").ok().and_then(|bytes| bytes.parse().ok()).unwrap_or(PART_BYTES);
    let mut extents = Vec::new();
    let (mut start, mut bytes, mut stored_bytes) = (0, 0u64, 0u64);
    let footer = Footer::read(input)?;
    let groups = footer.metadata.row_groups();
    for (index, group) in groups.iter().enumerate() {
        let size = group.columns().iter().map(footer::uncompressed_bytes).fold(0, u64::saturating_add);
        if bytes > 0 && group.num_rows() > 0 && bytes.saturating_add(size) > limit {
            extents.push(Extent { row_groups: Some(start..index), stored_bytes });
            (start, bytes, stored_bytes) = (index, 0, 0);
        }
        bytes = bytes.saturating_add(size);
        stored_bytes += group.compressed_size() as u64;
    }
    if extents.is_empty() {
        return Ok(vec![whole.clone()]);
    }
    extents.push(Extent { row_groups: Some(start..groups.len()), stored_bytes });
    Ok(extents)
}

pub(super) fn open(input: &Input, extent: &Extent, plan: &Arc<Plan>) -> Result<Box<dyn Reader>> {
    let projection = Projection::new(input, Footer::read(input)?, plan)?;
    Ok(Box::new(ParquetReader::new(projection, extent)?))
}
