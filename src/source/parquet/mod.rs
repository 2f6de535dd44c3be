//! Reads Parquet files.
//!
//! The [`Footer`] is read once for each part, and a [`Projection`] says which of its leaf columns the plan needs. The
//! [`ParquetReader`] gathers small row groups into one batch. It gives a large row group to a [`splitter`], which reads
//! its page headers with a [`cursor`] for each leaf, and cuts where the largest leaf has a page boundary. Sizes come
//! from [`estimate`].
//!
//! Either way, a [`batch`] is a list of row group [`slice`]s, which only say where their pages are. Loading it offers
//! each column to the direct decoders in `pages`, and gives the columns that they decline to the [`general`] decoder.

mod batch;
mod cursor;
mod depth;
mod estimate;
mod footer;
mod general;
mod projection;
mod queue;
mod reader;
mod row_groups;
mod slice;
mod span;
mod splitter;

use std::sync::Arc;

use arrow_schema::Fields;

pub use self::row_groups::RowGroups;

use self::footer::Footer;
use self::projection::Projection;
use self::reader::ParquetReader;
use super::file::InputFile;
use super::reader::{Extent, Reader};
use crate::error::Result;
use crate::plan::Plan;
use crate::size::size_from_variable;

/// The uncompressed size of a part. It leaves little to redo after a crash, and gives files of a size that data loaders
/// handle well.
const PART_BYTES: u64 = 1 << 30;

/// The fields as the footer declares them, and as [`Footer::fields_with_values`] gives them.
pub(super) fn fields(input: &InputFile) -> Result<[Fields; 2]> {
    Footer::read(input).map(|(footer, _permit)| [footer.fields.clone(), footer.fields_with_values()])
}

/// [`PART_BYTES`], unless `ROCPIPE_PART_BYTES` sets another size.
pub fn part_bytes() -> Result<u64> {
    Ok(size_from_variable("ROCPIPE_PART_BYTES")?.unwrap_or(PART_BYTES))
}

/// Splits a file between row groups, into extents of about [`part_bytes`].
pub(super) fn split(input: &InputFile, whole: &Extent) -> Result<Vec<Extent>> {
    let limit = part_bytes()?;
    let mut extents = Vec::new();
    let (mut start, mut bytes, mut stored_bytes) = (0, 0u64, 0u64);
    let (footer, _permit) = Footer::read(input)?;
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
    tracing::debug!(file = ?input.name, parts = extents.len(), "split a large Parquet file");
    Ok(extents)
}

pub(super) fn open(input: &InputFile, extent: &Extent, plan: &Arc<Plan>) -> Result<Box<dyn Reader>> {
    let (footer, _permit) = Footer::read(input)?;
    let projection = Projection::new(input, footer, plan)?;
    Ok(Box::new(ParquetReader::new(Arc::new(projection), extent)?))
}
