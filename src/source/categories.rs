//! Counts the values of dictionary columns whose keys are narrow, as pandas makes them for categories.
//!
//! Each row group may have a dictionary of its own. If together they hold more values than the keys can count, an
//! output that cuts or shuffles the rows differently would be unreadable.

use std::collections::{HashMap, HashSet};

use arrow_array::{ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_row::{RowConverter, SortField};
use arrow_schema::{ArrowError, DataType, Field};
use parking_lot::Mutex;

use crate::batch::import;

/// The values so far in one part, by the input's index and the position of the dictionary within that column.
#[derive(Default)]
pub(super) struct Categories(Mutex<HashMap<(usize, usize), Values>>);

/// Each in Arrow's row format, which can be hashed whatever its type.
type Values = HashSet<Box<[u8]>>;

impl Categories {
    /// Adds the values of one batch's column, and returns whether its keys can still count them all.
    pub fn add(&self, input: usize, array: &ArrayRef) -> Result<bool, ArrowError> {
        let mut dictionaries = Vec::new();
        if has_dictionary(&Field::new("", array.data_type().clone(), true)) {
            find_narrow(&array.to_data(), &mut dictionaries);
        }
        for (position, (values, most)) in dictionaries.into_iter().enumerate() {
            let rows =
                RowConverter::new(vec![SortField::new(values.data_type().clone())])?.convert_columns(&[values])?;
            let mut all = self.0.lock();
            let seen = all.entry((input, position)).or_default();
            seen.extend(rows.iter().map(|row| row.data().into()));
            if seen.len() > most {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) fn has_dictionary(field: &Field) -> bool {
    import::any_field(field, &|field| matches!(field.data_type(), DataType::Dictionary(..)))
}

/// Lists the values of each dictionary with keys of 8 or 16 bits, and how many its keys can count.
fn find_narrow(data: &ArrayData, found: &mut Vec<(ArrayRef, usize)>) {
    if let DataType::Dictionary(keys, _) = data.data_type()
        && let Some(bytes @ ..=2) = keys.primitive_width()
    {
        let bits = 8 * bytes - usize::from(keys.is_signed_integer());
        found.push((make_array(data.child_data()[0].clone()), 1 << bits));
    }
    data.child_data().iter().for_each(|child| find_narrow(child, found));
}
