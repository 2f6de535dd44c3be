//! One column with a single value for each row, for a key that names a column and takes no expression.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_schema::DataType;

use super::cast;
use super::columns::Column;
use super::kernel::{Abort, Computed};
use super::types;
use crate::batch::{Batch, ColumnId};
use crate::error::{Error, Result};
use crate::plan::{Scope, Table};

pub struct ScalarColumn {
    column: Column,
    name: String,
}

impl ScalarColumn {
    /// Looks up the column that the required `key` names. `None` only after a mistake was reported.
    pub fn read(table: &Table, key: &str, scope: &mut Scope) -> Option<Self> {
        let name = Scope::name(table, key)?;
        let id = scope.any(&name)?;
        let scalar = Self { column: Column::new(id, &scope.column(id).kind), name: name.value };
        let type_name = types::name(scalar.data_type());
        if !types::is_scalar(scalar.data_type()) {
            let hint = format!("it holds {type_name}; make a number, a string or a date of it with a `compute` stage");
            table.mistake(key, format!("the values of `{}` cannot be compared", scalar.name), hint);
            return None;
        }
        // Values of two types may not compare alike, so finished work does not outlast a wider one.
        table.record(&format!("{key}_type"), type_name);
        Some(scalar)
    }

    pub fn id(&self) -> ColumnId {
        self.column.id
    }

    pub fn is_float(&self) -> bool {
        self.data_type().is_floating()
    }

    /// Its name, and its type as far as that decides which [texts](Self::texts) equal values have.
    pub fn describe(&self) -> String {
        let kind = if self.data_type().is_integer() { "INTEGER".to_owned() } else { types::name(self.data_type()) };
        format!("`{}` as {kind}", self.name)
    }

    fn data_type(&self) -> &DataType {
        let whole = &self.column.data_type;
        types::item_type(whole).filter(|_| self.column.is_list_of_one).unwrap_or(whole)
    }

    /// The values in their SQL type: numbers, booleans, dates, timestamps or string views.
    pub fn values(&self, batch: &Batch) -> Result<ArrayRef> {
        self.convert(batch).map_err(|abort| self.failed(abort, batch))
    }

    /// The values as `CAST(… AS VARCHAR)` gives them, in string views.
    pub fn texts(&self, batch: &Batch) -> Result<ArrayRef> {
        let texts = self.convert(batch).and_then(|values| cast::cast(&values, &types::TEXT));
        texts.map_err(|abort| self.failed(abort, batch))
    }

    fn convert(&self, batch: &Batch) -> Computed {
        let values = cast::from_stored(&self.column.stored(batch)?, &self.column.data_type)?;
        let Some(lists) = values.as_list_opt::<i32>() else { return Ok(values) };
        let item = |row| (lists.is_valid(row) && lists.value_length(row) > 0).then(|| lists.offsets()[row] as u32);
        Ok(arrow_select::take::take(lists.values(), &UInt32Array::from_iter((0..lists.len()).map(item)), None)?)
    }

    fn failed(&self, abort: Abort, batch: &Batch) -> Error {
        match abort {
            Abort::Run(error) => error,
            Abort::Arrow(error) => Error::input(&batch.origin().file, format!("column `{}`: {error}", self.name)),
        }
    }
}
