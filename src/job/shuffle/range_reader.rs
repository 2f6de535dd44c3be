//! Reads a range of keys from every scattered part of a split, in order.
//!
//! It goes in steps, each of which is read from all parts and sorted. A step fits in memory if that leaves the reads large
//! enough. With very many parts it is larger and spills, because the number of reads is that of parts times steps.

use std::sync::Arc;

use arrow_buffer::Buffer;

use super::scattered::{SECTION_BYTES, Scattered, rows_of};
use super::status::parts_with;
use crate::error::{Error, Result};
use crate::job::parallel;
use crate::job::passes::scratch::ScratchFile;
use crate::job::status::DatasetStatus;
use crate::memory::MIB;
use crate::sink::{ALL_KEYS, Keys, Sorter, WriterContext};

/// What a step should read of each part at least, from a disk and from a server.
const MIN_LOCAL_READ_BYTES: u64 = SECTION_BYTES / 2;
const MIN_REMOTE_READ_BYTES: u64 = MIB as u64;
/// Bounds the temporary files of one thread.
const MAX_STEP_BYTES: u64 = 2 << 30;
/// So many parts are opened at once if they are on a server.
const PARTS_READ_AHEAD: usize = 8;

pub struct RangeReader<'a> {
    split: usize,
    /// Each with the index of its input among `inputs`.
    parts: Vec<(&'a Scattered, ScratchFile, u32)>,
    pub inputs: Arc<[String]>,
    /// The size of all rows of the split.
    bytes: u64,
    is_remote: bool,
}

impl<'a> RangeReader<'a> {
    pub fn new(status: &'a DatasetStatus, split: usize) -> Result<Self> {
        let (mut parts, mut inputs, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (record, rows) in parts_with(status, split) {
            let found = record.scattered.as_deref().zip(status.inventory.scattered_file(record));
            let (scattered, file) = found.ok_or_else(|| Error::internal("a part is not scattered"))?;
            if inputs.last() != Some(&record.input.name) {
                inputs.push(record.input.name.clone());
            }
            parts.push((scattered, file, inputs.len() as u32 - 1));
            bytes += rows.bytes;
        }
        let is_remote = parts.iter().any(|(_, file, _)| file.is_remote());
        Ok(Self { split, parts, inputs: inputs.into(), bytes, is_remote })
    }

    /// The size to aim at for a step, with `memory` to hold it in.
    pub fn step_bytes(&self, memory: usize) -> u64 {
        (memory as u64).max(min_step_bytes(self.parts.len(), self.is_remote))
    }

    /// Cuts `keys` into steps. If memory allows, those end where the sections of an average part do, so that none is read twice.
    pub fn steps(&self, keys: Keys, memory: usize) -> impl Iterator<Item = Keys> {
        let half_sections =
            2 * (self.bytes / self.parts.len().max(1) as u64).div_ceil(SECTION_BYTES).next_power_of_two();
        let in_a_step = u128::from(self.step_bytes(memory)) * u128::from(half_sections) / u128::from(self.bytes.max(1));
        let width = ALL_KEYS.end / u128::from(half_sections) * (in_a_step / 2 * 2).clamp(1, half_sections.into());
        let step = move |index: u128| keys.start.max(index * width)..keys.end.min((index + 1) * width);
        (keys.start / width..keys.end.div_ceil(width)).map(step)
    }

    /// Reads the rows of one step. They are held within the context's budget for a shuffle.
    pub fn sort(&self, keys: Keys, context: &WriterContext) -> Result<Sorter> {
        let (mut sorter, mut wanted) = (Sorter::new(context, keys.clone()), Vec::new());
        let read_ahead = if self.is_remote { PARTS_READ_AHEAD } else { 1 };
        let read_bytes = (context.memory.part_bytes / 8 / read_ahead).clamp(SECTION_BYTES as usize, 4 * MIB) as u64;
        for parts in self.parts.chunks(read_ahead) {
            let opened = parallel::try_map_on(parts.len(), parts, &context.cancel, |(scattered, file, _)| {
                file.frames_in_reads_of(scattered.sections(self.split, &keys), read_bytes)
            })?;
            for (&(_, _, source), frames) in parts.iter().zip(opened) {
                for frame in frames {
                    let frame = Buffer::from(frame?);
                    wanted.extend(rows_of(&frame).filter(|&(key, _)| keys.contains(&key.into())));
                    let wanted_bytes =
                        wanted.first().zip(wanted.last()).map_or(0, |(first, last)| last.1.end - first.1.start);
                    // Packed rows keep a frame alive, and count only their own bytes of it.
                    let footprint = (wanted_bytes >= frame.len() / 8 * 7).then_some(frame.len());
                    sorter.add(&frame, footprint, wanted.drain(..).map(|(key, bytes)| (key, source, bytes)))?;
                }
            }
        }
        Ok(sorter)
    }
}

/// The least size of a step over so many `parts`.
pub fn min_step_bytes(parts: usize, is_remote: bool) -> u64 {
    (parts as u64 * if is_remote { MIN_REMOTE_READ_BYTES } else { MIN_LOCAL_READ_BYTES }).clamp(1, MAX_STEP_BYTES)
}
