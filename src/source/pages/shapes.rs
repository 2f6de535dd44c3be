//! The rows of a list column, from its levels, with work for each list and none for each value.

use parquet::schema::types::ColumnDescriptor;

use super::levels::Levels;
use crate::batch::{Layout, LayoutBuilder, TensorType};
use crate::limits::TENSOR_VALUES;

/// A row without values. It still has a slot, that is, a pair of levels.
struct Gap {
    slot: usize,
    is_null: bool,
}

/// Collects the levels of one stretch at a time, since a row may go on from one page to the next.
pub struct Shapes<'a> {
    wanted: &'a TensorType,
    layout: LayoutBuilder,
    slots: usize,
    /// For each depth, the slots at which its lists begin. Depth 0 is the rows.
    starts: Vec<Vec<usize>>,
    gaps: Vec<Gap>,
}

impl<'a> Shapes<'a> {
    pub fn new(wanted: &'a TensorType) -> Self {
        let rank = wanted.rank();
        Self { wanted, layout: LayoutBuilder::new(rank, 0), slots: 0, starts: vec![Vec::new(); rank], gaps: Vec::new() }
    }

    /// Returns the number of values in the page. `None` for a null value, and for gaps in nested lists.
    pub fn add_page(&mut self, levels: Levels, column: &ColumnDescriptor) -> Option<usize> {
        let (first_slot, earlier_gaps) = (self.slots, self.gaps.len());
        levels.repetition.each_value(|level, count| {
            for starts in self.starts.get_mut(level as usize..)? {
                starts.extend(self.slots..self.slots + count);
            }
            self.slots += count;
            Some(())
        })?;

        let (present, in_list) = (column.max_def_level() as u32, column.repeated_ancestor_def_level() as u32);
        let mut slot = first_slot;
        levels.definition.each_value(|level, count| {
            if level < in_list && self.wanted.rank() == 1 {
                self.gaps.extend((slot..slot + count).map(|slot| Gap { slot, is_null: level + 1 < in_list }));
            } else if level != present {
                return None;
            }
            slot += count;
            Some(())
        })?;
        Some(self.slots - first_slot - (self.gaps.len() - earlier_gaps))
    }

    /// Turns the levels so far into `rows` rows. `None` if one is ragged, too large or not of the wanted shape.
    pub fn end_stretch(&mut self, rows: usize) -> Option<()> {
        if self.starts[0].len() != rows || *self.starts[0].first().unwrap_or(&self.slots) != 0 {
            return None;
        }
        let mut gaps = self.gaps.iter().peekable();
        let mut inner: Vec<&[usize]> = self.starts[1..].iter().map(Vec::as_slice).collect();
        let mut shape = Vec::new();
        let ends = self.starts[0].iter().skip(1).chain([&self.slots]);
        for (&start, &end) in self.starts[0].iter().zip(ends) {
            shape.clear();
            match gaps.next_if(|gap| gap.slot < end) {
                Some(_) if end - start > 1 => return None,
                Some(Gap { is_null: true, .. }) => {
                    self.layout.push_null();
                    continue;
                }
                Some(_) => shape.push(0),
                None => measure(start, end, &mut inner, &mut shape)?,
            }
            let fits = shape.iter().zip(&self.wanted.shape).all(|(&len, wanted)| wanted.is_none_or(|n| n == len));
            if !fits || end - start > TENSOR_VALUES {
                return None;
            }
            self.layout.push(&shape);
        }
        self.slots = 0;
        self.starts.iter_mut().for_each(Vec::clear);
        self.gaps.clear();
        Some(())
    }

    pub fn finish(self) -> Option<Layout> {
        self.layout.finish().ok()
    }
}

/// Finds the shape of the row in slots `start..end`, and takes its lists from the front of each depth in `inner`.
fn measure(start: usize, end: usize, inner: &mut [&[usize]], shape: &mut Vec<usize>) -> Option<()> {
    let mut outer_len = end - start;
    for starts in inner {
        let lists = starts.split_off(..starts.iter().take_while(|&&slot| slot < end).count())?;
        let len = (end - start) / lists.len();
        if !lists.iter().copied().eq((start..end).step_by(len)) || len * lists.len() != end - start {
            return None;
        }
        shape.push(outer_len / len);
        outer_len = len;
    }
    shape.push(outer_len);
    Some(())
}
