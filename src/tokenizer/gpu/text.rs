//! A batch as the kernels see it: its [`Text`], and the [`Tokens`] found so far.

use crate::error::Result;
use crate::gpu::{Arg, DeviceSlice, Slot, args};

/// The bytes that one word of a mask covers, which is one thread's span of the text.
pub const SPAN_BYTES: usize = 32;

/// The largest tile of any kernel. Masks are padded to a multiple of it.
pub const LARGEST_TILE: usize = 4096;

/// The bit of a row's state which says that the kernels have left the row to the host.
pub const ROW_FOR_HOST: u32 = 1 << 31;

/// The bits of a row's state that hold the number of tokens before the row.
pub const ROW_FIRST_TOKEN: u32 = ROW_FOR_HOST - 1;

#[derive(Clone, Copy)]
pub struct Text {
    pub bytes: DeviceSlice<u8>,
    pub offsets: DeviceSlice<u32>,
    pub row_starts: DeviceSlice<u32>,
    /// A state for each of `offsets`. The [`Text::tallies`] follow those, so that one download gets both.
    pub row_states: DeviceSlice<u32>,
}

impl Text {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// What the kernels count for the host: the long pieces and then a mask of the rows with special text, or for a
    /// trie each row's unknown bytes.
    pub fn tallies(&self) -> DeviceSlice<u32> {
        self.row_states.slice(self.offsets.len()..self.row_states.len())
    }
}

impl From<&Text> for Arg {
    fn from(text: &Text) -> Arg {
        let Text { bytes, offsets, row_starts, row_states } = *text;
        Arg::structure(&args![bytes, offsets, row_starts, row_states, text.len() as u32, text.rows() as u32])
    }
}

/// Each token's id at the position of its first byte, and a mask of those positions.
#[derive(Clone, Copy)]
pub struct Tokens {
    ids: DeviceSlice<u8>,
    starts: DeviceSlice<u32>,
    /// A mask of the bytes that added tokens take. It is null if the format has none.
    pub added: DeviceSlice<u32>,
    wide: bool,
}

#[derive(Clone, Copy)]
pub struct TokenFormat {
    pub wide: bool,
    pub has_added: bool,
}

impl Tokens {
    /// Room for the tokens of `len` bytes of text, with none marked yet.
    pub fn new(len: usize, format: TokenFormat, slot: &mut Slot) -> Result<Tokens> {
        let added = if format.has_added { empty_mask(len, slot)? } else { DeviceSlice::null() };
        let ids = slot.alloc(len * id_size(format.wide))?;
        Ok(Tokens { ids, starts: empty_mask(len, slot)?, added, wide: format.wide })
    }

    /// Null arrays, for a kernel that only looks for added tokens when the tokenizer has none.
    pub fn none() -> Tokens {
        Tokens { ids: DeviceSlice::null(), starts: DeviceSlice::null(), added: DeviceSlice::null(), wide: false }
    }
}

impl From<Tokens> for Arg {
    fn from(tokens: Tokens) -> Arg {
        Arg::structure(&args![tokens.ids, tokens.starts, tokens.added, u64::from(tokens.wide)])
    }
}

/// A mask with a bit for each of `len` bytes, and for their end.
pub fn empty_mask(len: usize, slot: &mut Slot) -> Result<DeviceSlice<u32>> {
    slot.zeroed((len / LARGEST_TILE + 1) * (LARGEST_TILE / SPAN_BYTES))
}

pub fn id_size(wide: bool) -> usize {
    if wide { size_of::<i32>() } else { size_of::<u16>() }
}
