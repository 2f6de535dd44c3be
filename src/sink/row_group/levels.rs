//! Repetition and definition levels, run-length encoded. The work is constant for each list, however long it is.

use std::ops::Range;

use arrow_buffer::NullBuffer;
use arrow_schema::Field;

use super::header::put_varint;
use crate::batch::Layout;
use crate::sink::schema::contiguous_item;

/// The definition levels of a column of nested lists whose items are never null.
#[derive(Clone, Debug)]
pub struct DefinitionLevels {
    /// For each depth, the level of a list that is there and empty.
    empty: Vec<u8>,
    /// The level of a value.
    value: u8,
}

impl DefinitionLevels {
    pub fn of(mut field: &Field) -> Self {
        let mut empty = Vec::new();
        let mut level = u8::from(field.is_nullable());
        while let Some(item) = contiguous_item(field.data_type()) {
            empty.push(level);
            level += 1 + u8::from(item.is_nullable());
            field = item;
        }
        Self { empty, value: level }
    }

    /// Appends the repetition and definition levels of `rows`, as a version 1 page has them, and returns their number.
    pub fn encode(&self, layout: &Layout, rows: Range<usize>, out: &mut Vec<u8>) -> usize {
        let mut levels =
            LevelWriter { defined: self, repetition: RleEncoder::default(), definition: RleEncoder::default() };
        let mut shape = vec![0; layout.rank()];
        for row in rows {
            if layout.rank() == 1 && !layout.range(row).is_empty() {
                levels.values(layout.range(row).len(), 0, 1);
            } else if layout.is_valid(row) {
                shape.iter_mut().enumerate().for_each(|(axis, len)| *len = layout.axis(row, axis));
                levels.list(&shape, 0, 0);
            } else {
                levels.entry(0, 0);
            }
        }
        levels.repetition.finish(out);
        levels.definition.finish(out)
    }
}

/// The definition levels of a nullable column that is not nested, without their length.
pub fn encode_nulls(rows: usize, nulls: Option<&NullBuffer>) -> Vec<u8> {
    let mut levels = RleEncoder::default();
    match nulls {
        None => levels.push(1, rows),
        Some(nulls) => nulls.iter().for_each(|is_valid| levels.push(is_valid.into(), 1)),
    }
    levels.close();
    levels.bytes
}

struct LevelWriter<'a> {
    defined: &'a DefinitionLevels,
    repetition: RleEncoder,
    definition: RleEncoder,
}

impl LevelWriter<'_> {
    /// One list at `depth`, whose first entry repeats at level `start`.
    fn list(&mut self, shape: &[usize], depth: usize, start: u8) {
        let within = depth as u8 + 1;
        let len = shape[depth];
        if len == 0 {
            self.entry(start, self.defined.empty[depth]);
        } else if depth + 1 == shape.len() {
            self.values(len, start, within);
        } else {
            self.list(shape, depth + 1, start);
            (1..len).for_each(|_| self.list(shape, depth + 1, within));
        }
    }

    /// An innermost list that is not empty.
    #[inline]
    fn values(&mut self, len: usize, start: u8, within: u8) {
        self.repetition.push(start, 1);
        self.repetition.push(within, len - 1);
        self.definition.push(self.defined.value, len);
    }

    fn entry(&mut self, repetition: u8, definition: u8) {
        self.repetition.push(repetition, 1);
        self.definition.push(definition, 1);
    }
}

/// Parquet's run-length encoding, for levels that fit a byte.
#[derive(Default)]
struct RleEncoder {
    bytes: Vec<u8>,
    level: u8,
    repeats: usize,
    total: usize,
}

impl RleEncoder {
    #[inline]
    fn push(&mut self, level: u8, count: usize) {
        if level != self.level && count > 0 {
            self.close();
            self.level = level;
        }
        self.repeats += count;
        self.total += count;
    }

    #[inline]
    fn close(&mut self) {
        match std::mem::take(&mut self.repeats) {
            0 => {}
            // Short rows give two such runs each.
            repeats @ ..64 => self.bytes.extend_from_slice(&[(repeats as u8) << 1, self.level]),
            repeats => {
                put_varint(&mut self.bytes, (repeats as u64) << 1);
                self.bytes.push(self.level);
            }
        }
    }

    fn finish(mut self, out: &mut Vec<u8>) -> usize {
        self.close();
        out.extend_from_slice(&(self.bytes.len() as u32).to_le_bytes());
        out.extend_from_slice(&self.bytes);
        self.total
    }
}
