//! Compares a stored output with what the CPU computes for it.
//!
//! Ids and passed-through columns must be equal. Floats may differ by rounding. What was decided by comparing floats (a
//! flag, an index, or whether a filter kept the row) may differ in a few borderline rows.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_array::{Array, Float32Array, RecordBatch};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

use super::rules::{AllowedDifference, ComparisonRules};
use crate::cancel::Cancel;
use crate::error::{BoxedError, Error, Result};
use crate::plan::first_far_value;
use crate::store::Entry;

/// Rounding moves far fewer rows than this across a threshold or a tie, and a faulty device moves far more.
const ROWS_PER_BORDERLINE_ROW: u64 = 100;
const BORDERLINE_ROWS_ALWAYS_ALLOWED: u64 = 2;

/// How many consecutive rows one side may have that the other lacks.
const LOOK_AHEAD: usize = 16;
const BATCH_ROWS: usize = 64;
const BLOCK_BYTES: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
pub enum Comparison {
    Agrees,
    /// It differs, but the rows are packed or shuffled after a filter on floats, so one borderline row moves them all.
    Inconclusive,
    Differs(String),
}

impl ComparisonRules {
    pub fn compare(&self, stored: &Entry, computed: &File, cancel: &Cancel) -> Result<Comparison> {
        let stored = local_copy(stored, cancel)?;
        let difference = match first_different_byte(&stored, computed, cancel)? {
            None => None,
            Some(_) if self.is_parquet => {
                self.compare_rows(RowCursor::of(&stored)?, RowCursor::of(computed)?, cancel)?
            }
            Some(at) => Some(format!("byte {at} differs")),
        };
        Ok(match difference {
            None => Comparison::Agrees,
            Some(_) if self.filters_by_floats && !self.keeps_order => Comparison::Inconclusive,
            Some(how) => Comparison::Differs(how),
        })
    }

    /// For rows of which only a digest is left, which any rounding changes.
    pub fn compare_digests(&self, are_equal: bool) -> Comparison {
        match are_equal {
            true => Comparison::Agrees,
            false if self.filters_by_floats || self.allowed.values().any(|&it| it != AllowedDifference::None) => {
                Comparison::Inconclusive
            }
            false => Comparison::Differs("their digest differs".to_owned()),
        }
    }

    fn compare_rows(&self, mut stored: RowCursor, mut computed: RowCursor, cancel: &Cancel) -> Result<Option<String>> {
        let mut borderline_rows = 0;
        while stored.fill()? | computed.fill()? {
            cancel.check()?;
            match self.compare_pair(stored.ahead.front(), computed.ahead.front()) {
                Ok(is_borderline) => {
                    borderline_rows += u64::from(is_borderline);
                    stored.advance(1);
                    computed.advance(1);
                }
                Err(how) => {
                    let Some((extra, lacking)) = self.realign(&stored, &computed) else {
                        return Ok(Some(format!("row {}: {how}", stored.position)));
                    };
                    borderline_rows += (extra + lacking) as u64;
                    stored.advance(extra);
                    computed.advance(lacking);
                }
            }
        }
        let rows = stored.position.max(computed.position);
        let allowed = BORDERLINE_ROWS_ALWAYS_ALLOWED + rows / ROWS_PER_BORDERLINE_ROW;
        Ok((borderline_rows > allowed).then(|| format!("{borderline_rows} of {rows} rows are decided the other way")))
    }

    /// The fewest rows to skip on each side so that the next two agree, or both sides end.
    fn realign(&self, stored: &RowCursor, computed: &RowCursor) -> Option<(usize, usize)> {
        let skips = (1..LOOK_AHEAD).flat_map(|total| (0..=total).map(move |extra| (extra, total - extra)));
        skips.filter(|_| self.filters_by_floats).find(|&(extra, lacking)| {
            let ends = extra == stored.ahead.len() && lacking == computed.ahead.len();
            ends || self.compare_pair(stored.ahead.get(extra), computed.ahead.get(lacking)).is_ok()
        })
    }

    /// Returns whether the rows differ in a borderline decision, or as an error how they differ beyond what is allowed.
    fn compare_pair(&self, stored: Option<&Row>, computed: Option<&Row>) -> Result<bool, String> {
        let (Some((stored, at)), Some((computed, computed_at))) = (stored, computed) else {
            return Err("only one of the two has it".into());
        };
        let mut is_borderline = false;
        for (field, column) in computed.schema_ref().fields().iter().zip(computed.columns()) {
            let found = stored.column_by_name(field.name()).ok_or_else(|| format!("`{}` is absent", field.name()))?;
            let (found, expected) = (found.slice(*at, 1), column.slice(*computed_at, 1));
            match self.allowed.get(field.name()).unwrap_or(&AllowedDifference::None) {
                AllowedDifference::Any => {}
                _ if *found == *expected => {}
                AllowedDifference::Rounding | AllowedDifference::Borderline
                    if is_near(&found, &expected, self.tolerance) => {}
                AllowedDifference::Borderline => is_borderline = true,
                _ => return Err(format!("`{}` differs", field.name())),
            }
        }
        Ok(is_borderline)
    }
}

/// Whether both are floats, or nested lists of floats, of one shape and within the tolerance.
fn is_near(found: &dyn Array, expected: &dyn Array, tolerance: f32) -> bool {
    if let Some((found, expected)) = found.as_list_opt::<i32>().zip(expected.as_list_opt::<i32>()) {
        return found.len() == expected.len()
            && found.iter().zip(expected.iter()).all(|pair| match pair {
                (Some(found), Some(expected)) => is_near(&found, &expected, tolerance),
                (found, expected) => found.is_none() && expected.is_none(),
            });
    }
    let floats = found.as_primitive_opt::<Float32Type>().zip(expected.as_primitive_opt::<Float32Type>());
    let Some((found, expected)) = floats else { return false };
    let present = |floats: &Float32Array| floats.iter().flatten().collect::<Vec<f32>>();
    found.iter().map(|value| value.is_some()).eq(expected.iter().map(|value| value.is_some()))
        && first_far_value(&present(found), &present(expected), tolerance).is_none()
}

/// Copies a file to an unnamed scratch file, because the `parquet` crate's reader needs a local one.
fn local_copy(stored: &Entry, cancel: &Cancel) -> Result<File> {
    let (mut file, mut written) = (tempfile::tempfile().map_err(scratch_failed)?, Ok(()));
    stored.open()?.stream(cancel, |block| {
        if written.is_ok() {
            written = file.write_all(block);
        }
    })?;
    written.map(|()| file).map_err(scratch_failed)
}

fn first_different_byte(a: &File, b: &File, cancel: &Cancel) -> Result<Option<u64>> {
    let lengths = [a.metadata().map_err(scratch_failed)?.len(), b.metadata().map_err(scratch_failed)?.len()];
    let shared = lengths[0].min(lengths[1]);
    for offset in (0..shared).step_by(BLOCK_BYTES as usize) {
        cancel.check()?;
        let mut blocks = [(); 2].map(|()| vec![0; BLOCK_BYTES.min(shared - offset) as usize]);
        a.read_exact_at(&mut blocks[0], offset).map_err(scratch_failed)?;
        b.read_exact_at(&mut blocks[1], offset).map_err(scratch_failed)?;
        if blocks[0] != blocks[1] {
            return Ok(Some(offset + blocks[0].iter().zip(&blocks[1]).take_while(|(a, b)| a == b).count() as u64));
        }
    }
    Ok((lengths[0] != lengths[1]).then_some(shared))
}

/// A batch and a row's index in it.
type Row = (Arc<RecordBatch>, usize);

/// Reads a Parquet file's rows with the `parquet` crate's own reader, and keeps the next few in view.
struct RowCursor {
    reader: ParquetRecordBatchReader,
    ahead: VecDeque<Row>,
    position: u64,
}

impl RowCursor {
    fn of(file: &File) -> Result<Self> {
        let builder = ParquetRecordBatchReaderBuilder::try_new(file.try_clone().map_err(scratch_failed)?);
        let reader = builder.and_then(|builder| builder.with_batch_size(BATCH_ROWS).build()).map_err(unreadable)?;
        Ok(Self { reader, ahead: VecDeque::new(), position: 0 })
    }

    /// Reads ahead, and returns false if no row is left.
    fn fill(&mut self) -> Result<bool> {
        while self.ahead.len() <= LOOK_AHEAD
            && let Some(batch) = self.reader.next()
        {
            let batch = Arc::new(batch.map_err(unreadable)?);
            self.ahead.extend((0..batch.num_rows()).map(|row| (batch.clone(), row)));
        }
        Ok(!self.ahead.is_empty())
    }

    fn advance(&mut self, rows: usize) {
        self.ahead.drain(..rows);
        self.position += rows as u64;
    }
}

pub fn scratch_failed(error: impl Into<BoxedError>) -> Error {
    Error::io("use a scratch file in", std::env::temp_dir().display(), error)
}

fn unreadable(error: impl Into<BoxedError>) -> Error {
    Error::output("an output that has its checksum cannot be read as Parquet").caused_by(error)
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, BooleanArray, Int64Array, ListArray};
    use parquet::arrow::ArrowWriter;

    use super::*;

    type TestRow = (i64, f32, bool);

    fn lines() -> Vec<TestRow> {
        (0..300).map(|id| (id, id as f32, id % 2 == 0)).collect()
    }

    fn rows(lines: &[TestRow]) -> RowCursor {
        let scores = lines.iter().map(|line| Some([Some(line.1), Some(0.0)]));
        let batch = RecordBatch::try_from_iter([
            ("id", Arc::new(Int64Array::from_iter_values(lines.iter().map(|line| line.0))) as ArrayRef),
            ("score", Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(scores))),
            ("ok", Arc::new(lines.iter().map(|line| Some(line.2)).collect::<BooleanArray>())),
        ]);
        let (batch, file) = (batch.unwrap(), tempfile::tempfile().unwrap());
        let mut writer = ArrowWriter::try_new(&file, batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
        RowCursor::of(&file).unwrap()
    }

    fn difference(filters_by_floats: bool, change: impl Fn(&mut Vec<TestRow>)) -> Option<String> {
        let allowed =
            [("score".to_owned(), AllowedDifference::Rounding), ("ok".to_owned(), AllowedDifference::Borderline)]
                .into();
        let rules =
            ComparisonRules { allowed, tolerance: 1e-3, filters_by_floats, is_parquet: true, keeps_order: true };
        let mut stored = lines();
        change(&mut stored);
        rules.compare_rows(rows(&stored), rows(&lines()), &Cancel::default()).unwrap()
    }

    #[test]
    fn rounding_and_a_few_borderline_rows_are_allowed() {
        assert_eq!(difference(false, |lines| lines.iter_mut().for_each(|line| line.1 *= 1.00001)), None);
        assert_eq!(difference(false, |lines| lines[7].2 ^= true), None);
        assert_eq!(difference(true, |lines| lines.retain(|line| ![0, 70, 71, 299].contains(&line.0))), None);
        assert_eq!(difference(true, |lines| lines.insert(9, (-1, 0.5, true))), None);
    }

    #[test]
    fn other_differences_are_reported() {
        assert_eq!(difference(false, |lines| lines[7].1 = 7.1).unwrap(), "row 7: `score` differs");
        assert_eq!(difference(false, |lines| lines[7].1 = f32::NAN).unwrap(), "row 7: `score` differs");
        assert_eq!(difference(false, |lines| _ = lines.remove(7)).unwrap(), "row 7: `id` differs");
        assert_eq!(difference(false, |lines| _ = lines.pop()).unwrap(), "row 299: only one of the two has it");
        let flipped = difference(false, |lines| lines[..20].iter_mut().for_each(|line| line.2 ^= true));
        assert_eq!(flipped.unwrap(), "20 of 300 rows are decided the other way");
        assert!(difference(true, |lines| lines.retain(|line| line.0 % 10 > 0)).is_some());
    }
}
