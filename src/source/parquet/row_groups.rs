//! Random access to the row groups of a Parquet file, for sampling it.

use std::ops::Range;
use std::sync::Arc;

use super::footer::Footer;
use super::projection::Projection;
use super::reader::ParquetReader;
use crate::error::Result;
use crate::plan::Plan;
use crate::source::file::InputFile;
use crate::source::partition::Partition;
use crate::source::reader::{Extent, Reader};

/// An open Parquet file. All its readers share one copy of the footer.
pub struct RowGroups {
    projection: Arc<Projection>,
    partition: Partition,
}

pub struct RowGroupSize {
    /// Numbered within the file.
    pub rows: Range<u64>,
    /// An estimate from the footer, for the columns that the plan reads.
    pub decoded_bytes: u64,
}

impl RowGroups {
    pub(in crate::source) fn new(input: &InputFile, plan: &Arc<Plan>, partition: Partition) -> Result<Self> {
        let (footer, _permit) = Footer::read(input)?;
        Ok(Self { projection: Arc::new(Projection::new(input, footer, plan)?), partition })
    }

    pub fn sizes(&self) -> Vec<RowGroupSize> {
        let (projection, mut end) = (&self.projection, 0);
        let size = |index| {
            let rows = projection.rows(index) as u64;
            end += rows;
            RowGroupSize { rows: end - rows..end, decoded_bytes: projection.min_decoded_bytes(index) }
        };
        (0..projection.footer.metadata.num_row_groups()).map(size).collect()
    }

    /// Reads one row group. Its batches report no stored bytes.
    pub fn open(&self, index: usize) -> Result<Box<dyn Reader>> {
        let extent = Extent { row_groups: Some(index..index + 1), stored_bytes: 0 };
        let reader = self.projection.input.catch_damage(|| ParquetReader::new(self.projection.clone(), &extent))?;
        Ok(self.partition.add_to(Box::new(reader)))
    }
}
