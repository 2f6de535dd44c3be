//! SQL expressions over a batch's columns, with DuckDB's meaning.
//!
//! An [`Expression`] is made in three steps. [`source`] takes its text from the pipeline file, and remembers where each
//! character is written. [`parse`] turns the text into a syntax tree in which every operator is a call. [`bind`] looks
//! up the columns and the [`functions`], which check the types of their arguments, and gives an [`Expr`].
//!
//! [`evaluate`] then computes that tree for each batch. Every value is an Arrow array of one of the [`types`], and
//! [`columns`] presents the batch's columns in that form.

mod bind;
mod cast;
mod coerce;
mod columns;
mod evaluate;
mod expr;
mod functions;
mod kernel;
mod parse;
mod scalar;
mod source;
mod types;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::DataType;
use arrow_select::take::take;

pub use self::parse::column_reference;
pub use self::scalar::ScalarColumn;

use self::bind::Binder;
use self::columns::Column;
use self::evaluate::Evaluator;
use self::expr::{Bound, Expr};
use self::kernel::{Abort, Computed, Limits};
use self::source::{Source, excerpt};
use crate::batch::Batch;
use crate::error::{Error, Result, printable};
use crate::plan::{Scope, Table};

/// An expression whose names and types have been checked.
pub struct Expression {
    sql: String,
    root: Expr,
    columns: Vec<Column>,
}

impl Expression {
    /// Reads the expression under the required `key`. `None` only after a mistake was reported.
    pub fn read(table: &Table, key: &str, scope: &mut Scope) -> Option<Self> {
        Self::read_as(table, key, scope, Ok)
    }

    /// Like [`Expression::read`], for an expression that must be boolean.
    pub fn read_condition(table: &Table, key: &str, scope: &mut Scope) -> Option<Self> {
        Self::read_as(table, key, scope, Expr::into_condition)
    }

    fn read_as(table: &Table, key: &str, scope: &mut Scope, convert: fn(Expr) -> Bound) -> Option<Self> {
        let source = Source::read(table, key)?;
        let syntax = source.report(parse::parse(&source.sql))?;
        let mut binder = Binder::new(&source, scope);
        let root = source.report(convert(binder.bind(syntax)?))?;
        let columns = binder.into_columns();
        // A result can depend on a column's type, as `x // 2` does. So finished files do not outlast a wider one.
        let types: Vec<String> = columns.iter().map(|column| types::name(&column.data_type)).collect();
        table.record("column_types", types.join(", "));
        Some(Self { sql: source.sql, root, columns })
    }

    pub fn data_type(&self) -> &DataType {
        &self.root.data_type
    }

    /// Returns a value for each row of the batch, which is null for a dropped row. A row for which SQL would raise an
    /// error is marked as bad.
    pub fn evaluate(&self, batch: &mut Batch) -> Result<ArrayRef> {
        self.evaluate_or_mark_bad(batch).map_err(|abort| match abort {
            Abort::Run(error) => error,
            Abort::Arrow(error) => {
                Error::usage(format!("cannot evaluate `{}` on {}", excerpt(&self.sql), batch.origin().file))
                    .caused_by(error)
            }
        })
    }

    /// Some of Arrow's kernels fail as a whole for one value. Then each row is tried alone, to find those to blame.
    fn evaluate_or_mark_bad(&self, batch: &mut Batch) -> Computed {
        let stored = self.columns.iter().map(|column| column.stored(batch)).collect::<Computed<Vec<_>>>()?;
        match self.convert(&stored, None).and_then(|columns| self.evaluate_kept_rows(&columns, batch)) {
            Err(Abort::Arrow(_)) => {}
            other => return other,
        }
        for row in kept_rows(batch) {
            let columns = self.convert(&stored, Some(vec![row].into()));
            match columns.and_then(|columns| Evaluator::new(&columns, Limits::of(batch)).evaluate(&self.root, &[0])) {
                Err(Abort::Arrow(error)) => {
                    let cause = format!("`{}`: {}", excerpt(&self.sql), excerpt(&error.to_string()));
                    batch.mark_bad(row as usize, "cannot_evaluate", printable(&cause));
                }
                other => _ = other?,
            }
        }
        let kept = (0..).zip(batch.keep()).map(|(row, is_kept)| is_kept.then_some(row)).collect();
        self.evaluate_kept_rows(&self.convert(&stored, Some(kept))?, batch)
    }

    /// Gives the columns their types in SQL, after taking the given `rows` of them.
    fn convert(&self, stored: &[ArrayRef], rows: Option<UInt32Array>) -> Computed<Vec<ArrayRef>> {
        let convert = |(column, stored): (&Column, &ArrayRef)| match &rows {
            Some(rows) => cast::from_stored(&take(stored, rows, None)?, &column.data_type),
            None => cast::from_stored(stored, &column.data_type),
        };
        self.columns.iter().zip(stored).map(convert).collect()
    }

    fn evaluate_kept_rows(&self, columns: &[ArrayRef], batch: &mut Batch) -> Computed {
        let kept = kept_rows(batch);
        let mut evaluator = Evaluator::new(columns, Limits::of(batch));
        let values = evaluator.evaluate(&self.root, &kept)?;
        for (row, failed) in evaluator.into_failures() {
            let cause = format!("`{}`: {}; {}", excerpt(&self.sql[failed.span]), failed.cause, failed.advice);
            batch.mark_bad(row as usize, failed.reason, cause);
        }
        if batch.drops().is_empty() {
            return Ok(values);
        }
        let mut positions = vec![None; batch.rows()];
        for (position, row) in (0..).zip(kept) {
            positions[row as usize] = batch.keep()[row as usize].then_some(position);
        }
        Ok(take(&values, &UInt32Array::from(positions), None)?)
    }
}

fn kept_rows(batch: &Batch) -> Vec<u32> {
    (0..).zip(batch.keep()).filter(|(_, is_kept)| **is_kept).map(|(row, _)| row).collect()
}

/// Runs one level of a recursion over an expression, on a new stack segment if the thread's is nearly full.
fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 4 << 20, level)
}
