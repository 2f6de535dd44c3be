//! Arrow's three kinds of list array whose rows follow each other, seen as one kind.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::OffsetBuffer;

pub enum ListOffsets {
    Small(OffsetBuffer<i32>),
    Large(OffsetBuffer<i64>),
    /// The length of every list.
    Fixed(usize),
}

impl ListOffsets {
    /// The index of a list's first item. `list` may be one past the last.
    pub fn start(&self, list: usize) -> usize {
        match self {
            Self::Small(offsets) => offsets[list] as usize,
            Self::Large(offsets) => offsets[list] as usize,
            Self::Fixed(len) => list * len,
        }
    }

    pub fn range(&self, list: usize) -> Range<usize> {
        self.start(list)..self.start(list + 1)
    }
}

/// The offsets and the items of an array of lists. `None` for a list view, and for any other type.
pub fn open_list(array: &ArrayRef) -> Option<(ListOffsets, &ArrayRef)> {
    if let Some(list) = array.as_list_opt::<i32>() {
        return Some((ListOffsets::Small(list.offsets().clone()), list.values()));
    }
    if let Some(list) = array.as_list_opt::<i64>() {
        return Some((ListOffsets::Large(list.offsets().clone()), list.values()));
    }
    let list = array.as_fixed_size_list_opt()?;
    Some((ListOffsets::Fixed(list.value_length() as usize), list.values()))
}
