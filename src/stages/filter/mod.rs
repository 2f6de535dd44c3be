//! `filter`: drops the rows that fail a condition. Later stages skip them, and the sink leaves them out.
//!
//! The condition is SQL under `where`, or [`bounds`] on one `column`. For what those cannot say, [`advice`] writes the
//! SQL.

mod advice;
mod bounds;

use arrow_array::Array;
use arrow_array::cast::AsArray;

use self::bounds::Bounds;
use crate::batch::Batch;
use crate::error::Result;
use crate::plan::{Placement, Scope, Stage, Table, Verdicts};
use crate::sql::Expression;

enum Condition {
    Sql(Expression),
    Bounds(Bounds),
}

struct Filter {
    condition: Condition,
    verdicts: Verdicts,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let guessed_keys = advice::report_guessed_keys(table);
    table.allow_reported(&[&["op", "where"][..], &Bounds::KEYS, &Verdicts::KEYS].concat(), &guessed_keys);
    let condition = if table.has("where") {
        for key in Bounds::KEYS.into_iter().filter(|key| table.has(key)) {
            let hint = "put the whole condition in `where`, with AND, or use two filters";
            table.mistake(key, format!("`{key}` does not go with `where`"), hint);
        }
        scope.keep_inputs();
        Expression::read_condition(table, "where", scope).map(Condition::Sql)
    } else if guessed_keys.is_empty() {
        Bounds::read(table, scope).map(Condition::Bounds)
    } else {
        None
    };
    let verdicts = Verdicts::read(table, scope, "filter");
    Some(Box::new(Filter { condition: condition?, verdicts: verdicts? }))
}

impl Stage for Filter {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        match &self.condition {
            Condition::Bounds(bounds) => bounds.judge(batch, &self.verdicts),
            Condition::Sql(expression) => {
                let holds = expression.evaluate(batch)?;
                let holds = holds.as_boolean();
                self.verdicts.apply(batch, |row| (holds.is_null(row) || !holds.value(row)).then_some(0))
            }
        }
    }

    fn verdicts(&self) -> Option<&Verdicts> {
        Some(&self.verdicts)
    }

    fn placement(&self) -> Placement {
        Placement::Host(match self.condition {
            Condition::Sql(_) => "SQL is evaluated on the host".to_owned(),
            Condition::Bounds(_) => "it reads one value a row, and the host keeps track of dropped rows".to_owned(),
        })
    }
}
