//! `compute`: a column made by a SQL expression.

use arrow_schema::Field;

use super::made_column::{kind_of, put_array};
use crate::batch::{Batch, ColumnId};
use crate::error::Result;
use crate::plan::{ColumnKind, Placement, Scope, Sensitivity, Stage, Table};
use crate::sql::Expression;

struct Compute {
    expression: Expression,
    output: ColumnId,
    name: String,
    kind: ColumnKind,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(&["op", "expression", "output"]);
    scope.keep_inputs();
    let (expression, name) = (Expression::read(table, "expression", scope), Scope::name(table, "output"));
    let (expression, name) = (expression?, name?);
    let kind = kind_of(&Field::new(&name.value, expression.data_type().clone(), true));
    let output = scope.replace(&name, kind.clone())?;
    Some(Box::new(Compute { expression, output, name: name.value, kind }))
}

impl Stage for Compute {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let values = self.expression.evaluate(batch)?;
        put_array(batch, self.output, &self.kind, &self.name, &values)
    }

    fn sensitivity(&self) -> Sensitivity {
        Sensitivity::JumpsWithInput
    }

    fn placement(&self) -> Placement {
        Placement::Host("SQL is evaluated on the host".to_owned())
    }
}
