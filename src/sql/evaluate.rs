//! Computes an [`Expr`] for some rows of a batch.
//!
//! A node is given the numbers of its rows, in order, and returns one value for each. `AND`, `OR`, `CASE` and `coalesce`
//! pass on only the rows that are still undecided. So no work is done for the others, and none can fail for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array, new_empty_array};
use arrow_buffer::NullBuffer;
use arrow_select::interleave::interleave;
use arrow_select::take::take;

use super::expr::{Expr, Node};
use super::functions::{ValueSet, equal};
use super::kernel::{Computed, Failed, Limits, valid_rows};
use super::with_stack;

pub struct Evaluator<'a> {
    /// Each has all the rows of the batch.
    columns: &'a [ArrayRef],
    limits: Limits<'a>,
    /// The first failure of each row. The node that fails gives null, and the evaluation goes on.
    failures: BTreeMap<u32, Failed>,
}

impl<'a> Evaluator<'a> {
    pub fn new(columns: &'a [ArrayRef], limits: Limits<'a>) -> Self {
        Self { columns, limits, failures: BTreeMap::new() }
    }

    pub fn into_failures(self) -> BTreeMap<u32, Failed> {
        self.failures
    }

    pub fn evaluate(&mut self, expr: &Expr, rows: &[u32]) -> Computed {
        if rows.is_empty() {
            return Ok(new_empty_array(&expr.data_type));
        }
        self.limits.check(0)?;
        let values = with_stack(|| self.node(expr, rows))?;
        debug_assert_eq!((values.data_type(), values.len()), (&expr.data_type, rows.len()));
        Ok(values)
    }

    fn node(&mut self, expr: &Expr, rows: &[u32]) -> Computed {
        match &expr.node {
            Node::Constant(value) if rows.len() == 1 => Ok(value.clone()),
            Node::Constant(value) => {
                if value.data_type().is_nested() {
                    self.limits.check(value.to_data().get_slice_memory_size()?.saturating_mul(rows.len()))?;
                }
                Ok(take(value, &UInt32Array::from(vec![0; rows.len()]), None)?)
            }
            Node::Column(index) => select(&self.columns[*index], rows),
            Node::Call { kernel, args, failure } => {
                let args = args.iter().map(|arg| self.evaluate(arg, rows)).collect::<Computed<Vec<_>>>()?;
                let values = kernel(&args, self.limits)?;
                if let Some(failure) = failure.filter(|_| values.null_count() > 0) {
                    for position in valid_rows(&args).flatten().filter(|&position| values.is_null(position)) {
                        let describe = || failure.describe(&args, position, &expr.data_type, expr.span.clone());
                        self.failures.entry(rows[position]).or_insert_with(describe);
                    }
                }
                Ok(values)
            }
            Node::Logic { decisive, terms } => self.logic(*decisive, terms, rows),
            Node::Case { operand, branches, otherwise } => self.case(operand.as_deref(), branches, otherwise, rows),
            Node::Coalesce(choices) => self.coalesce(choices, rows),
            Node::In { value, constants, others } => self.is_in(value, constants, others, rows),
            Node::Try(attempt) => {
                let mut inner = Self::new(self.columns, self.limits);
                let values = inner.evaluate(attempt, rows)?;
                let passed =
                    (0..).zip(rows).map(|(position, row)| (!inner.failures.contains_key(row)).then_some(position));
                Ok(take(&values, &UInt32Array::from(Vec::from_iter(passed)), None)?)
            }
        }
    }

    /// Evaluates the rows at some `positions` of `rows`.
    fn evaluate_some(&mut self, expr: &Expr, rows: &[u32], positions: &[u32]) -> Computed {
        self.evaluate(expr, &Vec::from_iter(positions.iter().map(|&position| rows[position as usize])))
    }

    fn logic(&mut self, decisive: bool, terms: &[Expr], rows: &[u32]) -> Computed {
        let (mut results, mut are_known) = (vec![!decisive; rows.len()], vec![true; rows.len()]);
        let mut undecided = all_positions(rows);
        for term in terms {
            let values = self.evaluate_some(term, rows, &undecided)?;
            let mut values = values.as_boolean().iter();
            undecided.retain(|&position| {
                let (value, position) = (values.next().flatten(), position as usize);
                match value {
                    Some(value) if value == decisive => (results[position], are_known[position]) = (decisive, true),
                    Some(_) => {}
                    None => are_known[position] = false,
                }
                value != Some(decisive)
            });
        }
        Ok(Arc::new(BooleanArray::new(results.into(), Some(NullBuffer::from(are_known)))))
    }

    fn case(&mut self, operand: Option<&Expr>, branches: &[(Expr, Expr)], otherwise: &Expr, rows: &[u32]) -> Computed {
        let operand = operand.map(|operand| self.evaluate(operand, rows)).transpose()?;
        let (mut results, mut undecided) = (Results::new(rows), all_positions(rows));
        for (when, then) in branches {
            let mut holds = self.evaluate_some(when, rows, &undecided)?;
            if let Some(operand) = &operand {
                holds = Arc::new(equal(&select(operand, &undecided)?, &holds)?);
            }
            let mut holds = holds.as_boolean().iter();
            let chosen: Vec<u32> = undecided.extract_if(.., |_| holds.next() == Some(Some(true))).collect();
            results.set(&chosen, self.evaluate_some(then, rows, &chosen)?);
        }
        results.set(&undecided, self.evaluate_some(otherwise, rows, &undecided)?);
        results.finish()
    }

    fn coalesce(&mut self, choices: &[Expr], rows: &[u32]) -> Computed {
        let (mut results, mut undecided) = (Results::new(rows), all_positions(rows));
        for choice in choices {
            let values = self.evaluate_some(choice, rows, &undecided)?;
            let mut valid = valid_rows(std::slice::from_ref(&values));
            results.set(&undecided, values);
            undecided.retain(|_| valid.next() == Some(None));
        }
        results.finish()
    }

    fn is_in(&mut self, value: &Expr, constants: &ValueSet, others: &[Expr], rows: &[u32]) -> Computed {
        let values = self.evaluate(value, rows)?;
        let mut found = constants.contains(&values)?;
        for other in others {
            found = arrow_arith::boolean::or_kleene(&found, &equal(&values, &self.evaluate(other, rows)?)?)?;
        }
        Ok(Arc::new(found))
    }
}

/// A result that is put together from the values of several branches.
struct Results {
    branches: Vec<ArrayRef>,
    /// For each position, a branch and an index in it.
    sources: Vec<(usize, usize)>,
}

impl Results {
    fn new(rows: &[u32]) -> Self {
        Self { branches: Vec::new(), sources: vec![(0, 0); rows.len()] }
    }

    fn set(&mut self, positions: &[u32], values: ArrayRef) {
        for (index, &position) in positions.iter().enumerate() {
            self.sources[position as usize] = (self.branches.len(), index);
        }
        self.branches.extend((!positions.is_empty()).then_some(values));
    }

    fn finish(self) -> Computed {
        match &self.branches[..] {
            [only] => Ok(only.clone()),
            several => Ok(interleave(&Vec::from_iter(several.iter().map(Arc::as_ref)), &self.sources)?),
        }
    }
}

fn all_positions(rows: &[u32]) -> Vec<u32> {
    (0..rows.len() as u32).collect()
}

/// The values at some positions, which are in order.
fn select(values: &ArrayRef, positions: &[u32]) -> Computed {
    if positions.len() == values.len() {
        return Ok(values.clone());
    }
    Ok(take(values, &UInt32Array::from(positions.to_vec()), None)?)
}
