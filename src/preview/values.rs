//! The values of one column over the sampled rows, whatever its type, for a histogram.

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::column::AnyColumn;
use crate::batch::{DType, HostColumn, Layout, import};
use crate::inspect::arrays::{is_text, lists, numbers, numeric_fields};
use crate::render::{Cell, Distribution, Labels, NumericField, StructFields};
use crate::tensor::HostValues;

/// A row's index in its batch, and the number of the job's rows that it stands for.
pub type WeightedRow = (usize, u64);

/// A column fills in only what suits its type. All counts are estimates for the whole job.
#[derive(Default)]
pub struct Values {
    pub nulls: u64,
    pub numbers: Distribution,
    /// Of text, booleans, dates and the like.
    pub labels: Labels,
    /// The lengths of text.
    pub bytes: Distribution,
    /// The lengths of lists.
    pub items: Distribution,
    /// The values of the lists that have exactly one.
    single_items: Option<Box<Self>>,
    pub fields: StructFields,
}

impl Values {
    pub fn of(column: &AnyColumn, rows: &[WeightedRow]) -> Self {
        match column {
            AnyColumn::Arrow(array) => Self::of_array(array, rows),
            AnyColumn::Text(column) => Self::of_text(rows, |row| column.layout.is_valid(row).then(|| column.row(row))),
            AnyColumn::Numbers(column) => Self::of_tensor(column, rows),
        }
    }

    /// Measures only the length of each row, which is known without its values.
    pub fn of_lengths(layout: &Layout, rows: &[WeightedRow]) -> Self {
        let (mut values, valid) = Self::counting_nulls(rows, |row| layout.is_valid(row));
        valid.into_iter().for_each(|(row, weight)| values.items.add_repeated(layout.range(row).len() as f64, weight));
        values
    }

    pub fn merge(&mut self, more: Self) {
        self.nulls += more.nulls;
        self.numbers.merge(more.numbers);
        self.labels.merge(more.labels);
        self.bytes.merge(more.bytes);
        self.items.merge(more.items);
        self.fields.merge(more.fields);
        more.single_items.into_iter().for_each(|more| self.single_items.get_or_insert_default().merge(*more));
    }

    /// If every row is a list of one value, as a score from `gemm` is, this gives those values instead.
    pub fn without_lists_of_one(self) -> Self {
        match self.single_items {
            Some(items) if self.items.range() == Some((1.0, 1.0)) => {
                Self { nulls: self.nulls + items.nulls, ..*items }.without_lists_of_one()
            }
            _ => self,
        }
    }

    /// Also returns the rows that are not null.
    fn counting_nulls(rows: &[WeightedRow], is_valid: impl Fn(usize) -> bool) -> (Self, Vec<WeightedRow>) {
        let (valid, nulls): (Vec<WeightedRow>, Vec<WeightedRow>) = rows.iter().partition(|&&(row, _)| is_valid(row));
        (Self { nulls: nulls.iter().map(|&(_, weight)| weight).sum(), ..Self::default() }, valid)
    }

    fn of_text<'a>(rows: &[WeightedRow], text: impl Fn(usize) -> Option<&'a [u8]>) -> Self {
        let (mut values, valid) = Self::counting_nulls(rows, |row| text(row).is_some());
        for (text, weight) in valid.into_iter().filter_map(|(row, weight)| Some((text(row)?, weight))) {
            values.bytes.add_repeated(text.len() as f64, weight);
            values.labels.add(text, weight);
        }
        values
    }

    /// A scalar counts as a list of one.
    fn of_tensor(column: &HostColumn, rows: &[WeightedRow]) -> Self {
        let (layout, elements, mut single) = (&column.layout, HostValues::from(column), Self::default());
        for &(row, weight) in rows.iter().filter(|&&(row, _)| layout.is_valid(row) && layout.range(row).len() == 1) {
            match elements.get(layout.range(row).start).to_f64() {
                value if column.dtype == DType::Bool => {
                    single.labels.add((value != 0.0).to_string().as_bytes(), weight)
                }
                value => single.numbers.add_repeated(value, weight),
            }
        }
        Self { single_items: Some(single.into()), ..Self::of_lengths(layout, rows) }
    }

    fn of_array(array: &ArrayRef, rows: &[WeightedRow]) -> Self {
        if is_text(array) {
            let texts = import::byte_rows(array);
            return Self::of_text(rows, |row| texts[row]);
        }
        let nulls = array.logical_nulls();
        let (mut values, valid) =
            Self::counting_nulls(rows, |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        let value_type = import::without_dictionary(array.data_type());
        if let Some(lists) = lists(array) {
            valid.iter().for_each(|&(row, weight)| values.items.add_repeated(lists.value_length(row) as f64, weight));
            let single = valid.iter().filter(|&&(row, _)| lists.value_length(row) == 1);
            let single: Vec<_> = single.map(|&(row, weight)| (lists.value_offsets()[row] as usize, weight)).collect();
            values.single_items = (!single.is_empty()).then(|| Self::of_array(lists.values(), &single).into());
        } else if let DataType::Struct(_) = value_type {
            let field = |(name, array): (String, ArrayRef)| NumericField::new(name, numbers_at(&array, rows));
            values.fields = numeric_fields(array).map(field).collect();
        } else if value_type.is_numeric() {
            let found = numbers_at(array, &valid).filter_map(|(value, weight)| Some((value?, weight)));
            found.for_each(|(value, weight)| values.numbers.add_repeated(value, weight));
        } else {
            for (row, weight) in valid {
                values.labels.add(Cell::value(array, row).to_string().as_bytes(), weight);
            }
        }
        values
    }
}

fn numbers_at(array: &ArrayRef, rows: &[WeightedRow]) -> impl Iterator<Item = (Option<f64>, u64)> {
    let all = numbers(array);
    rows.iter().map(move |&(row, weight)| (all.get(row).copied().flatten(), weight))
}
