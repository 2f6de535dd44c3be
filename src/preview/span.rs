//! Finds the spans of one file: the ranges of rows that are cheap to reach, from which the sample is drawn.

use std::ops::Range;
use std::sync::Arc;

use super::strata::stratify;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::MIB;
use crate::plan::Plan;
use crate::source::{self, Extent, Reader, RowGroups};
use crate::store::Entry;

/// The batch size for finding rows. It is small, so that little is decoded beyond the rows that are wanted.
pub const SMALL_BATCH_BYTES: usize = 64 << 10;
/// The decoded bytes that all spans together may cover at first. Each gets its share, or [`MIN_SPAN_BYTES`].
const ALL_SPANS_BYTES: usize = 128 * MIB;
/// Enough to measure the rows per stored byte of a compressed stream to within a few percent.
const MIN_SPAN_BYTES: usize = 4 * MIB;

#[derive(Clone)]
pub struct RowSpan {
    /// Numbered within the file.
    pub rows: Range<u64>,
    pub coverage: Coverage,
    /// How many of the file's rows the span stands for.
    pub represented_rows: f64,
    /// The share of the file's bytes that it stands for.
    pub share_of_file: f64,
    opener: Opener,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// A whole part, as a run would read it.
    Part,
    RowGroup,
    StartOfRowGroup,
    /// JSON Lines and Arrow IPC are read from their start only.
    StartOfFile,
}

#[derive(Clone)]
enum Opener {
    Extent(Extent),
    /// The spans of one file share its footer, which can be tens of megabytes.
    RowGroup(Arc<RowGroups>, usize),
}

/// How much of one file the spans may cover.
pub struct SpanLimits {
    /// The share of all input bytes that the file stands for.
    pub share: f64,
    /// The number of strata over all inputs.
    pub strata: usize,
    /// Multiplies the limits in bytes. It starts at 1, and grows while the spans have too few rows.
    pub growth: usize,
}

impl SpanLimits {
    /// The decoded bytes that each of `spans` spans may cover.
    fn span_bytes(&self, spans: usize) -> u64 {
        let share = (ALL_SPANS_BYTES as f64 * self.share) as usize / spans;
        share.max(MIN_SPAN_BYTES).saturating_mul(self.growth) as u64
    }
}

impl RowSpan {
    /// Also checks that the file fits the plan.
    pub fn find(file: &Entry, plan: &Arc<Plan>, limits: &SpanLimits, cancel: &Cancel) -> Result<Vec<Self>> {
        match source::row_groups(file, plan)? {
            Some(groups) => in_parquet(file, Arc::new(groups), limits),
            None => Ok(vec![in_stream(file, plan, limits.span_bytes(1), cancel)?]),
        }
    }

    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    /// The reader starts at the span's first row, and may go on past its last.
    pub fn open(&self, file: &Entry, plan: &Arc<Plan>) -> Result<Box<dyn Reader>> {
        match &self.opener {
            Opener::Extent(extent) => source::open(file, extent, plan),
            Opener::RowGroup(groups, index) => groups.open(*index),
        }
    }

    fn whole_part(rows: Range<u64>, extent: Extent, file: &Entry) -> Self {
        let (represented_rows, share_of_file) =
            ((rows.end - rows.start) as f64, extent.stored_bytes as f64 / file.size.max(1) as f64);
        Self { rows, coverage: Coverage::Part, represented_rows, share_of_file, opener: Opener::Extent(extent) }
    }
}

/// A small file is covered whole. Of a larger one, row groups are sampled as files are.
fn in_parquet(file: &Entry, groups: Arc<RowGroups>, limits: &SpanLimits) -> Result<Vec<RowSpan>> {
    let sizes = groups.sizes();
    let file_rows = sizes.last().map_or(0, |size| size.rows.end);
    let file_bytes = sizes.iter().map(|size| size.decoded_bytes).fold(0, u64::saturating_add);
    if file_rows == 0 || file_bytes <= MIN_SPAN_BYTES.saturating_mul(limits.growth) as u64 {
        let rows_before = |index: usize| sizes.get(index).map_or(file_rows, |size| size.rows.start);
        let part = |extent: Extent| {
            let indices = extent.row_groups.clone().unwrap_or(0..sizes.len());
            RowSpan::whole_part(rows_before(indices.start)..rows_before(indices.end), extent, file)
        };
        return Ok(source::split(file)?.into_iter().map(part).collect());
    }

    let sizes: Vec<_> = sizes.iter().enumerate().filter(|(_, size)| !size.rows.is_empty()).collect();
    let count = ((limits.share * limits.strata as f64).round() as usize).max(1);
    let strata = stratify(sizes.iter().map(|(_, size)| size.decoded_bytes), count);
    let mut spans = Vec::new();
    for stratum in &strata {
        let (index, size) = sizes[stratum.chosen];
        let group_rows = size.rows.end - size.rows.start;
        let covered = limits.span_bytes(strata.len()) as f64 / size.decoded_bytes as f64;
        // A row group that is only a little too large is worth covering whole.
        let rows = if covered >= 0.5 { group_rows } else { ((group_rows as f64 * covered) as u64).max(1) };
        let extent = Extent { row_groups: Some(index..index + 1), stored_bytes: 0 };
        spans.push(RowSpan {
            rows: size.rows.start..size.rows.start + rows,
            coverage: if rows == group_rows { Coverage::RowGroup } else { Coverage::StartOfRowGroup },
            represented_rows: stratum.weight * group_rows as f64,
            share_of_file: stratum.weight * size.decoded_bytes as f64 / file_bytes as f64,
            // A file with one span is opened again later, so that many such files are not all open at once.
            opener: if strata.len() > 1 { Opener::RowGroup(groups.clone(), index) } else { Opener::Extent(extent) },
        });
    }
    // The footer gives the file's rows exactly, so the spans are scaled to add up to them.
    let scale = file_rows as f64 / spans.iter().map(|span| span.represented_rows).sum::<f64>();
    spans.iter_mut().for_each(|span| span.represented_rows *= scale);
    Ok(spans)
}

/// Counts the rows in about the first `span_bytes`, without parsing them. Stored bytes count too, because Arrow IPC
/// reads the columns that it does not decode.
fn in_stream(file: &Entry, plan: &Arc<Plan>, span_bytes: u64, cancel: &Cancel) -> Result<RowSpan> {
    let extent = source::whole_file(file);
    let mut reader = source::open(file, &extent, plan)?;
    let (mut rows, mut decoded_bytes, mut stored_bytes) = (0, 0, 0);
    while let Some(batch) = reader.next(SMALL_BATCH_BYTES)? {
        cancel.check()?;
        rows = batch.rows().end;
        // A reader takes the file in blocks, ahead of its rows. When it takes another, it has just used up the earlier
        // ones, so only then do the rows so far match the stored bytes so far.
        let takes_a_block = batch.stored_bytes() > 0 && stored_bytes + batch.stored_bytes() < file.size;
        if decoded_bytes.max(stored_bytes) >= span_bytes && stored_bytes > 0 && takes_a_block {
            return Ok(RowSpan {
                rows: 0..rows,
                coverage: Coverage::StartOfFile,
                represented_rows: rows as f64 * file.size as f64 / stored_bytes as f64,
                share_of_file: 1.0,
                opener: Opener::Extent(extent),
            });
        }
        decoded_bytes += batch.decoded_bytes() as u64;
        stored_bytes += batch.stored_bytes();
    }
    Ok(RowSpan::whole_part(0..rows, extent, file))
}
