//! A batch as the kernels see it: its [`Text`], and the [`Tokens`] found so far.

use bytemuck::{Pod, Zeroable};

use super::loader::kernel_arguments;
use crate::error::Result;
use crate::gpu::{Arg, DeviceSlice, Slot};

/// The bytes that one word of a mask covers.
pub const CHUNK: usize = 32;

/// Masks cover whole tiles of the kernel whose tiles are largest.
pub const LARGEST_TILE: usize = 4096;

/// In a row's state: the kernels have left the row to the host.
pub const ROW_FOR_HOST: u32 = 1 << 31;

/// In a row's state: how many tokens come before the row.
pub const ROW_FIRST_TOKEN: u32 = (1 << 30) - 1;

#[derive(Clone, Copy)]
pub struct Text {
    pub bytes: DeviceSlice<u8>,
    pub offsets: DeviceSlice<u32>,
    pub row_starts: DeviceSlice<u32>,
    /// One for each offset. With a trie, each row's count of bytes that start no token follows.
    pub row_states: DeviceSlice<u32>,
}

impl Text {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The words of a mask with a bit for each byte, and for the end.
    pub fn mask_words(len: usize) -> usize {
        (len / LARGEST_TILE + 1) * (LARGEST_TILE / CHUNK)
    }

    pub fn empty_mask(&self, slot: &mut Slot) -> Result<DeviceSlice<u32>> {
        slot.zeroed(Text::mask_words(self.len()))
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TextArgument {
    arrays: [u64; 4],
    len: u32,
    rows: u32,
}

impl From<&Text> for Arg {
    fn from(text: &Text) -> Arg {
        let arrays =
            [text.bytes.address(), text.offsets.address(), text.row_starts.address(), text.row_states.address()];
        Arg::by_value(&TextArgument { arrays, len: text.len() as u32, rows: text.rows() as u32 })
    }
}

/// Each token's id at the position of its first byte, and a mask of those positions.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Tokens {
    ids: u64,
    starts: u64,
    wide: u64,
}
kernel_arguments!(Tokens);

impl Tokens {
    pub fn new(text: &Text, starts: DeviceSlice<u32>, wide: bool, slot: &mut Slot) -> Result<Tokens> {
        let ids = slot.alloc::<u8>(text.len() * id_size(wide))?;
        Ok(Tokens { ids: ids.address(), starts: starts.address(), wide: wide.into() })
    }
}

pub fn id_size(wide: bool) -> usize {
    if wide { size_of::<i32>() } else { size_of::<u16>() }
}
