//! Column chunks whose pages a GPU makes: [`text`], compressed by [`snappy`], and token [`ids`].
//!
//! They are the pages that the host would write, apart from the compressor's choice of matches.

mod ids;
mod self_test;
mod snappy;
mod text;

use std::sync::Arc;

pub use self::self_test::self_test_cases;
use super::chunk::ColumnChunk;
use crate::batch::{DeviceColumn, HostColumn, Layout, OutputColumn};
use crate::error::Result;

type ReadBack = dyn Fn(&[usize]) -> Option<HostColumn> + Send;

/// The kept rows of one column of a batch.
pub struct DeviceChunk {
    pub chunk: ColumnChunk,
    pub rows: usize,
    /// Decodes rows from the same buffers that `chunk` has.
    read_back: Box<ReadBack>,
}

impl OutputColumn for DeviceChunk {
    fn decode_on_host(&self, rows: &[usize]) -> Option<HostColumn> {
        (self.read_back)(rows)
    }
}

fn kept_layout(column: &DeviceColumn, keep: &[bool]) -> Result<Arc<Layout>> {
    if !keep.contains(&false) {
        return Ok(column.layout.clone());
    }
    column.layout.select((0..keep.len()).filter(|&row| keep[row]).map(Some)).map(Arc::new)
}
