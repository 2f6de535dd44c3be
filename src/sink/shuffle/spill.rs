//! The rows of a shuffle that memory cannot hold, in a temporary file.
//!
//! They come in runs that are sorted by key, so each of 256 equal ranges of keys, a bucket, has one extent of each run. At
//! the end each bucket is loaded and sorted. One that is too large for that goes through a sorter of its own.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use arrow_buffer::Buffer;

use super::{Keys, SortedRow, Sorter};
use crate::engine::OutputMemory;
use crate::error::Result;
use crate::memory::{Budget, spill_error, spill_file};
use crate::sink::context::WriterContext;

const BUCKETS: usize = 256;
/// A row starts with its key, its source and its length.
const HEADER_BYTES: usize = 24;
/// What one row costs while its bucket is sorted.
const INDEX_BYTES: usize = size_of::<(u64, u32, &[u8])>();
/// The size of the write buffer, which is small enough to stay in a core's cache.
const WRITE_BYTES: usize = 128 << 10;

#[derive(Default)]
struct Bucket {
    extents: Vec<Range<u64>>,
    bytes: usize,
    rows: usize,
}

pub struct Spill {
    context: WriterContext,
    first_key: u64,
    /// A key's distance from the first, shifted right by this, picks its bucket.
    shift: u32,
    buckets: Vec<Bucket>,
    file: BufWriter<File>,
    len: u64,
}

impl Spill {
    /// All keys must be among `keys`. It overwrites the `spare` file, if there is one.
    pub fn create(context: &WriterContext, keys: &Keys, spare: Option<File>) -> Result<Self> {
        let file = spare.map_or_else(|| spill_file(&context.spill_dir), |mut file| file.rewind().map(|()| file));
        let file = file.map_err(spill_error(&context.spill_dir))?;
        Ok(Self {
            context: context.clone(),
            first_key: keys.start as u64,
            shift: (keys.end - keys.start).div_ceil(BUCKETS as u128).next_power_of_two().ilog2(),
            buckets: std::iter::repeat_with(Bucket::default).take(BUCKETS).collect(),
            file: BufWriter::with_capacity(WRITE_BYTES, file),
            len: 0,
        })
    }

    /// Adds a row whose bytes are `slices`, joined.
    pub fn push(&mut self, key: u64, source: u32, slices: &[&[u8]]) -> Result<()> {
        self.context.cancel.check()?;
        let len: usize = slices.iter().map(|slice| slice.len()).sum();
        let header = [key, source.into(), len as u64].map(u64::to_le_bytes);
        let written = [header.as_flattened()].iter().chain(slices).try_for_each(|bytes| self.file.write_all(bytes));
        written.map_err(spill_error(&self.context.spill_dir))?;

        let (bucket, start) = (&mut self.buckets[((key - self.first_key) >> self.shift) as usize], self.len);
        self.len += (HEADER_BYTES + len) as u64;
        (bucket.bytes, bucket.rows) = (bucket.bytes + HEADER_BYTES + len, bucket.rows + 1);
        match bucket.extents.last_mut() {
            Some(extent) if extent.end == start => extent.end = self.len,
            _ => bucket.extents.push(start..self.len),
        }
        Ok(())
    }

    /// Calls `each` with every row in order. Returns the file, which is then spare.
    pub fn drain(mut self, each: &mut dyn FnMut(SortedRow) -> Result<()>) -> Result<File> {
        self.file.flush().map_err(spill_error(&self.context.spill_dir))?;
        let max_bytes = self.context.memory.part_bytes / 4;
        for (index, bucket) in self.buckets.iter().enumerate().filter(|(_, bucket)| bucket.rows > 0) {
            if bucket.bytes + bucket.rows * INDEX_BYTES > max_bytes && bucket.rows > 1 && self.shift > 0 {
                self.sort_apart(index)?.drain(&mut |row, _| each(row))?;
                continue;
            }
            let loaded = self.load(&bucket.extents)?;
            let mut sorted: Vec<_> = rows(&loaded).map(|(key, source, bytes)| (key, source, &loaded[bytes])).collect();
            sorted.sort_unstable();
            for (key, source, row) in sorted {
                let bytes = loaded.slice_with_length(row.as_ptr().addr() - loaded.as_ptr().addr(), row.len());
                each(SortedRow { key, source, bytes })?;
            }
        }
        Ok(self.file.into_parts().0)
    }

    fn load(&self, extents: &[Range<u64>]) -> Result<Buffer> {
        self.context.cancel.check()?;
        let len = |extent: &Range<u64>| (extent.end - extent.start) as usize;
        let (mut loaded, mut filled) = (self.context.memory.pool.take(extents.iter().map(len).sum())?, 0);
        let read = extents.iter().try_for_each(|extent| -> io::Result<()> {
            filled += len(extent);
            self.file.get_ref().read_exact_at(&mut loaded[filled - len(extent)..filled], extent.start)
        });
        read.map_err(spill_error(&self.context.spill_dir)).map(|()| loaded.freeze(filled))
    }

    fn sort_apart(&self, bucket: usize) -> Result<Sorter> {
        let start = u128::from(self.first_key) + ((bucket as u128) << self.shift);
        // The shared budget is for batches, whose buffers a pool can reuse.
        let memory = OutputMemory { shuffle_budget: Budget::new(0), ..self.context.memory.clone() };
        let mut sorter =
            Sorter::new(&WriterContext { memory, ..self.context.clone() }, start..start + (1 << self.shift));
        // An extent is a 256th of a run, so it fits where the bucket does not.
        for extent in self.buckets[bucket].extents.chunks(1) {
            let loaded = self.load(extent)?;
            sorter.add(&loaded, None, rows(&loaded))?;
        }
        Ok(sorter)
    }
}

/// The keys and sources of the rows in `bytes`, and where they are.
fn rows(bytes: &[u8]) -> impl Iterator<Item = (u64, u32, Range<usize>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let header = bytes[end..].first_chunk::<HEADER_BYTES>()?;
        let [key, source, len] = bytemuck::cast::<_, [[u8; 8]; 3]>(*header).map(u64::from_le_bytes);
        end += HEADER_BYTES + len as usize;
        Some((key, source as u32, end - len as usize..end))
    })
}
