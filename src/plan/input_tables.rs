//! A pipeline's `[[input]]` tables. A lone `[input]` counts as one, with no name.

use std::ops::Range;

use super::OnError;

#[derive(Clone)]
pub struct InputTable {
    /// The names of its files start with this and a slash, unless it is empty.
    pub name: String,
    /// Its share of a mix, as written. It is finite, and not negative.
    pub weight: Option<f64>,
    /// Where a mistake about its weight is shown.
    pub weight_span: Range<usize>,
    pub on_error: OnError,
}

/// In the order of the pipeline file. There is at least one.
#[derive(Clone)]
pub struct InputTables(Vec<InputTable>);

impl InputTables {
    pub fn unnamed(on_error: OnError) -> Self {
        Self(vec![InputTable { name: String::new(), weight: None, weight_span: 0..0, on_error }])
    }

    pub fn all(&self) -> &[InputTable] {
        &self.0
    }

    /// The index of the table that the input file of this relative name belongs to.
    pub fn index_of(&self, file: &str) -> usize {
        let name = file.split_once('/').map_or("", |(name, _)| name);
        self.0.iter().position(|table| table.name == name).unwrap_or(0)
    }

    pub fn of(&self, file: &str) -> &InputTable {
        &self.0[self.index_of(file)]
    }
}
