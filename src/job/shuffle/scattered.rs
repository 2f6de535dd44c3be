//! What the `scatter` pass stores of one part.
//!
//! The scratch file has the rows of one split after another, by increasing key. Each split has a power of two of sections,
//! for equal ranges of keys. A row is its key and its size, as little-endian `u64`s, and then its serialized columns.

use std::hash::Hasher;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::error::Result;
use crate::job::checksum::SealedFile;
use crate::job::folder::OutputFolder;
use crate::job::json::digest;
use crate::job::passes::Pass;
use crate::job::passes::scratch::{ScratchFile, ScratchWriter};
use crate::job::passes::store::PassFolder;
use crate::sink::{ALL_KEYS, Keys, PartShuffle, Sink, Sorter, SplitTotals};
use crate::store::{Entry, UploadLimit};

/// Arrow's row format may change with its version, which is that of the `parquet` crate. A file in another format counts
/// as gone, and is made again.
fn format() -> String {
    format!("1, {}", parquet::file::properties::DEFAULT_CREATED_BY)
}

pub const ROW_HEADER_BYTES: usize = 16;
/// A reader wastes up to a section at each end of its range, and each section costs a write.
pub const SECTION_BYTES: u64 = 128 << 10;
const MAX_FRAME_BYTES: usize = 256 << 10;

/// A part's scattered file, as its commit record describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scattered {
    /// Its name in `_rocpipe/passes/scatter/`.
    pub file: String,
    pub bytes: u64,
    format: String,
    pub largest_row: usize,
    pub splits: Vec<ScatteredSplit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScatteredSplit {
    pub rows: u64,
    /// The size of its sections.
    pub bytes: u64,
    /// About what its rows will take in data files.
    pub output_bytes: u64,
    pub sections: usize,
    /// A digest of its rows and their keys.
    pub digest: String,
}

impl Scattered {
    /// Drains a part's shuffle into a file, which is durable but not yet published.
    pub fn write(
        shuffle: PartShuffle,
        sink: &Sink,
        folder: &OutputFolder,
        upload_limit: &UploadLimit,
        part: &str,
    ) -> Result<(Self, SealedFile)> {
        let (name, mut file) = PassFolder::new(folder, Pass::Scatter).create_file(&digest(part), upload_limit)?;
        let largest_row = shuffle.largest_row();
        let splits = ScatteredSplit::all(shuffle, sink, Some(&mut file))?;
        let (sealed, _) = file.seal(name.clone())?;
        Ok((Self { file: name, bytes: sealed.recorded.bytes, format: format(), largest_row, splits }, sealed))
    }

    /// `listed` is the file of its name, if there is one. `None` if that cannot be used.
    pub fn open(&self, listed: Option<&Entry>) -> Option<ScratchFile> {
        let entry = listed.filter(|entry| entry.size == self.bytes && self.has_present_format())?.clone();
        let sections = self.splits.iter().map(|split| split.sections).sum();
        Some(ScratchFile { record: Some(entry.location.clone()), entry, sections })
    }

    /// Whether its digests can be compared with those that this program computes.
    pub fn has_present_format(&self) -> bool {
        self.format == format()
    }

    /// The sections that have these keys of a split.
    pub fn sections(&self, split: usize, keys: &Keys) -> Range<usize> {
        let first: usize = self.splits[..split].iter().map(|split| split.sections).sum();
        let width = ALL_KEYS.end / self.splits[split].sections as u128;
        first + (keys.start / width) as usize..first + keys.end.div_ceil(width) as usize
    }
}

impl ScatteredSplit {
    /// Writes each split's rows to `file`, and returns their descriptions. Without a file it only computes those.
    pub fn all(shuffle: PartShuffle, sink: &Sink, mut file: Option<&mut ScratchWriter>) -> Result<Vec<Self>> {
        let write = |(sorter, totals)| Self::write(sorter, totals, sink, file.as_deref_mut());
        shuffle.splits.into_iter().map(write).collect()
    }

    fn write(sorter: Sorter, totals: SplitTotals, sink: &Sink, file: Option<&mut ScratchWriter>) -> Result<Self> {
        let bytes = totals.bytes + totals.rows * ROW_HEADER_BYTES as u64;
        let sections = bytes.div_ceil(SECTION_BYTES).next_power_of_two() as usize;
        let mut writer = SectionWriter { file, section: 0, frame: Vec::new(), digest: XxHash3_64::new() };
        sorter.drain(&mut |row, _| {
            writer.go_to(((u128::from(row.key) * sections as u128) >> 64) as usize)?;
            writer.frame.extend_from_slice([row.key, row.bytes.len() as u64].map(u64::to_le_bytes).as_flattened());
            writer.frame.extend_from_slice(&row.bytes);
            if writer.frame.len() >= MAX_FRAME_BYTES { writer.end_frame() } else { Ok(()) }
        })?;
        writer.go_to(sections)?;
        let (output_bytes, digest) = ((totals.bytes as f64 * sink.stored_share()) as u64, writer.digest.finish());
        Ok(Self { rows: totals.rows, bytes, output_bytes, sections, digest: format!("{digest:016x}") })
    }
}

struct SectionWriter<'a> {
    file: Option<&'a mut ScratchWriter>,
    section: usize,
    frame: Vec<u8>,
    digest: XxHash3_64,
}

impl SectionWriter<'_> {
    fn go_to(&mut self, section: usize) -> Result<()> {
        while self.section < section {
            self.end_frame()?;
            self.file.iter_mut().for_each(|file| file.end_section());
            self.section += 1;
        }
        Ok(())
    }

    fn end_frame(&mut self) -> Result<()> {
        self.digest.write(&self.frame);
        self.file.iter_mut().filter(|_| !self.frame.is_empty()).try_for_each(|file| file.write_frame(&self.frame))?;
        self.frame.clear();
        Ok(())
    }
}

/// The keys of a frame's rows, and where the rows are in it.
pub fn rows_of(frame: &[u8]) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let header = frame.get(end..)?.first_chunk::<ROW_HEADER_BYTES>()?;
        let [key, bytes] = bytemuck::cast::<_, [[u8; 8]; 2]>(*header).map(u64::from_le_bytes);
        let start = end + ROW_HEADER_BYTES;
        end = start + bytes as usize;
        Some((key, start..end))
    })
}
