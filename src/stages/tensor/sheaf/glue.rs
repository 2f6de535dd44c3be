//! The glued section: one value for each class of values that the overlaps identify with each other.
//!
//! Classes are in the order of their first value, counting through section 0, then section 1, and so on.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::overlap::{Overlap, Overlaps};
use super::sections::{BatchSections, Sections};
use crate::batch::Batch;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::tensor::{HostValues, LiveRows, RowNumbers, offsets_from_lengths};

/// Some of the values in a class: `count` values of one column's row, `stride` apart. It is `Member` in hip/sheaf.hip.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Member {
    column: u32,
    start: u32,
    count: u32,
    stride: u32,
}

/// The most memory that a member takes: itself, a bound, and an entry of the union-find.
const BYTES_PER_MEMBER: usize = size_of::<Member>() + 2 * size_of::<u32>();

/// The classes of every shape of row in a batch. Class `c` has `members[bounds[c]..bounds[c + 1]]`.
pub struct GlueClasses {
    pub rows: LiveRows,
    /// For each live row, the index of its first class. Rows of one shape share their classes.
    pub first_classes: RowNumbers,
    pub bounds: Vec<u32>,
    pub members: Vec<Member>,
}

impl GlueClasses {
    /// `live` is the result of [`BatchSections::residual_rows`], so every overlap fits those rows.
    pub fn plan(
        batch: &mut Batch,
        batch_sections: &BatchSections,
        live: &LiveRows,
        overlaps: &Overlaps,
    ) -> Result<Self> {
        let (mut bounds, mut members) = (vec![0], Vec::new());
        let mut classes_of_row = vec![0..0; if live.are_alike { 1 } else { batch.rows() }];
        let mut classes_of_shape: HashMap<Vec<usize>, Range<usize>> = HashMap::new();
        for &row in live.of_each_shape() {
            let count = batch_sections.count(row);
            let width = |section| batch_sections.width(row, section);
            // Stacked sections all have one width, so this is short however many there are.
            let shape = (0..batch_sections.layouts.len()).map(width).chain([count]).collect();
            classes_of_row[row] = match classes_of_shape.entry(shape) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => {
                    batch.cancel().check()?;
                    let first = bounds.len() - 1;
                    let check_size = |more: usize| batch.check_size((members.len() + more) * BYTES_PER_MEMBER);
                    if let Overlaps::Listed(overlaps) = overlaps {
                        let offsets = offsets_from_lengths((0..count).map(width));
                        check_size(offsets[count] as usize)?;
                        add_listed_classes(batch_sections.sections, overlaps, &offsets, &mut bounds, &mut members);
                    } else if count > 0 {
                        // Both patterns join all the sections, so there is a class for each index of a section.
                        check_size(width(0))?;
                        let (count, stride) = (count as u32, width(0) as u32);
                        for start in 0..stride {
                            members.push(Member { column: 0, start, count, stride });
                            bounds.push(members.len() as u32);
                        }
                    }
                    new.insert(first..bounds.len() - 1).clone()
                }
            };
        }
        let classes = |row| &classes_of_row[if live.are_alike { 0 } else { row }];
        let rows = batch_sections.rows(batch, |row| Ok(classes(row).len()))?;
        Ok(Self { first_classes: rows.per_row(|row| classes(row).start), rows, bounds, members })
    }

    /// The length of the glued section, if the schema tells it.
    pub fn glued_len(sections: &Sections, overlaps: &Overlaps) -> Option<usize> {
        let widths: Vec<usize> =
            (0..sections.count()?).map(|section| sections.width(section)).collect::<Option<_>>()?;
        let Overlaps::Listed(overlaps) = overlaps else { return Some(widths.first().copied().unwrap_or(0)) };
        Some(UnionFind::join(overlaps, &offsets_from_lengths(widths.into_iter())).into_classes().1)
    }

    /// Writes the mean of each class to `out`.
    pub fn apply(
        &self,
        batch_sections: &BatchSections,
        columns: &[HostValues],
        out: &mut [f32],
        cancel: &Cancel,
    ) -> Result<()> {
        for (&row, first) in self.rows.indices().iter().zip(self.first_classes.iter()) {
            cancel.check()?;
            let classes = self.bounds[first as usize..].windows(2);
            for (out, bounds) in out[self.rows.layout.range(row)].iter_mut().zip(classes) {
                let (mut sum, mut terms) = (0.0, 0);
                for member in &self.members[bounds[0] as usize..bounds[1] as usize] {
                    let column = member.column as usize;
                    let start = batch_sections.layouts[column].range(row).start + member.start as usize;
                    let places = (0..member.count).map(|i| start + (i * member.stride) as usize);
                    sum = places.fold(sum, |sum, place| sum + columns[column].get(place).to_f64());
                    terms += member.count;
                }
                *out = (sum / f64::from(terms)) as f32;
            }
        }
        Ok(())
    }
}

/// Appends the classes of a row whose sections start at `offsets`, with a member for each value.
fn add_listed_classes(
    sections: &Sections,
    overlaps: &[Overlap],
    offsets: &[u32],
    bounds: &mut Vec<u32>,
    members: &mut Vec<Member>,
) {
    let (class_of, count) = UnionFind::join(overlaps, offsets).into_classes();
    // A counting sort by class. Each new bound is first its class's size, then its start, and at last its end.
    let first = bounds.len();
    bounds.resize(first + count, 0);
    let next_places = &mut bounds[first..];
    class_of.iter().for_each(|&class| next_places[class as usize] += 1);
    let mut end = members.len() as u32;
    for place in next_places.iter_mut() {
        (*place, end) = (end, end + *place);
    }
    members.resize(end as usize, Member::zeroed());
    for (section, ends) in offsets.windows(2).enumerate() {
        for value in ends[0]..ends[1] {
            let start = if sections.is_stacked() { value } else { value - ends[0] };
            let place = &mut next_places[class_of[value as usize] as usize];
            members[*place as usize] = Member { column: sections.column(section) as u32, start, count: 1, stride: 0 };
            *place += 1;
        }
    }
}

/// A union-find over a row's values. A value's parent never comes after it, so the root of a class is its first value.
struct UnionFind {
    parents: Vec<u32>,
}

impl UnionFind {
    /// Joins the values that the overlaps identify, in a row whose sections start at `offsets`.
    fn join(overlaps: &[Overlap], offsets: &[u32]) -> Self {
        let mut union_find = Self { parents: (0..offsets[offsets.len() - 1]).collect() };
        for Overlap { sides } in overlaps {
            let width = offsets[sides[0].section + 1] - offsets[sides[0].section];
            for i in 0..sides[0].selection.len(width as usize) {
                let values = sides.each_ref().map(|side| offsets[side.section] as usize + side.selection.index(i));
                let [a, b] = values.map(|value| union_find.root(value));
                union_find.parents[a.max(b)] = a.min(b) as u32;
            }
        }
        union_find
    }

    fn root(&mut self, mut value: usize) -> usize {
        while self.parents[value] as usize != value {
            self.parents[value] = self.parents[self.parents[value] as usize];
            value = self.parents[value] as usize;
        }
        value
    }

    /// The index of each value's class, and the number of classes.
    fn into_classes(self) -> (Vec<u32>, usize) {
        let (mut entries, mut count) = (self.parents, 0);
        for value in 0..entries.len() {
            let parent = entries[value] as usize;
            // The parent comes earlier, so its entry is already its class.
            entries[value] = if parent == value { count } else { entries[parent] };
            count += u32::from(parent == value);
        }
        (entries, count as usize)
    }
}
