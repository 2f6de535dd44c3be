//! `mix` and the inputs' weights: the keys, and how often a row is taken. The job's passes decide on the [`Draws`].

use std::collections::BTreeSet;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::row_group::cannot_encode;
use super::shuffle::Shuffle;
use crate::batch::{Batch, ColumnId, DType};
use crate::error::{Error, Result};
use crate::plan::{InputTable, InputTables, Item, Located, Scope, Table};

/// The reason for which a row that a mix does not take is dropped.
pub const NOT_DRAWN: &str = "mix";
/// The counter of the rows that a mix took although their number of tokens is null.
pub const ROWS_WITHOUT_TOKEN_COUNT: &str = "rows_without_token_count";
/// Repeating text up to about four times is nearly as good as new text (Muennighoff et al., 2023).
const DEFAULT_MAX_EPOCHS: f64 = 4.0;
/// A float counts exactly up to here.
const MAX_TOKENS: f64 = (1u64 << 53) as f64;

#[derive(Clone)]
pub struct Mix {
    /// For each `[[input]]` table. They add up to 1.
    pub shares: Vec<f64>,
    /// `None` for the largest total that repeats nothing.
    pub tokens: Option<u64>,
    pub max_epochs: f64,
    pub seed: u64,
    pub column: ColumnId,
    /// Whether the column has numbers of tokens, and not the tokens.
    pub has_counts: bool,
    /// The most that the output writes of one row.
    pub(super) max_tokens: u32,
    name: String,
}

/// Which rows of one input a mix takes, by their [sampling keys](super::Order::sampling_key).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Draws {
    /// Every row is taken this many times.
    pub whole_epochs: u64,
    /// Those with a lower key are taken once more.
    pub threshold: u64,
    /// The few keys for which the opposite holds, so that a long document does not upset the total.
    pub exceptions: BTreeSet<u64>,
}

impl Draws {
    pub fn copies(&self, key: u64) -> u64 {
        self.whole_epochs + u64::from((key < self.threshold) != self.exceptions.contains(&key))
    }
}

impl Mix {
    /// The inner value is `None` for a pipeline that does not mix. `written` is the column of an output that holds only tokens.
    pub(super) fn read(
        output: &Table,
        scope: &mut Scope,
        inputs: &InputTables,
        shuffle: Option<Shuffle>,
        written: Option<&str>,
    ) -> Option<Option<Self>> {
        let weighted = inputs.all().iter().find(|input| input.weight.is_some());
        let Some(span) = output.item("mix").map(|item| item.span()).or(weighted.map(|it| it.weight_span.clone()))
        else {
            return Some(None);
        };
        let (table, document) = (output.table_or_empty("mix"), output.document());
        table.allow(&["tokens", "max_epochs", "column"]);
        let seed = shuffle.filter(|shuffle| shuffle.is_global).map(|shuffle| shuffle.seed);
        if seed.is_none() {
            let hint = "add `shuffle = { seed = 1, scope = \"global\" }` under [output]";
            document.mistake(span.clone(), "mixing needs a global shuffle", hint);
        }
        let tokens = table.item("tokens").map(|item| read_tokens(&item));
        tokens.iter().flatten().for_each(|tokens| table.record("tokens", tokens));
        // It decides only whether the job fails, so a job can go on under a higher one.
        let max_epochs = table.unrecorded("max_epochs").unwrap_or(DEFAULT_MAX_EPOCHS);
        if max_epochs.is_nan() || max_epochs <= 0.0 {
            table.mistake("max_epochs", "`max_epochs` is out of range", "give a number above 0");
        }
        let name = match (table.item("column"), written, scope.token_columns().as_slice()) {
            (Some(item), ..) => item.unrecorded().map(|value| Located { value, span: item.span() }),
            (None, Some(name), _) => Some(Located { value: name.to_owned(), span }),
            (None, None, [name]) => Some(Located { value: name.clone(), span }),
            (None, None, made) => {
                let hint = match made {
                    [] => "add a `tokenize` stage, or name them with `mix = { column = \"input_ids\" }` under [output]"
                        .into(),
                    _ => format!("name one of {} with `mix = {{ column = … }}` under [output]", made.join(", ")),
                };
                if document.check().is_ok() {
                    document.mistake(span, "it is not clear which tokens to mix by", hint);
                }
                None
            }
        };
        let (column, shares) =
            (name.as_ref().and_then(|name| read_column(&table, scope, name)), shares(inputs, &table));
        let ((column, has_counts), tokens) = (column?, tokens.map_or(Some(None), |tokens| tokens.map(Some))?);
        Some(Some(Self {
            shares: shares?,
            tokens,
            max_epochs,
            seed: seed?,
            column,
            has_counts,
            max_tokens: u32::MAX,
            name: name?.value,
        }))
    }

    /// Whether this setting only decides which rows are drawn, and has no effect on the counts of tokens.
    pub fn is_about_draws(key: &str) -> bool {
        key == "output.mix.tokens" || InputTable::of_setting(key).is_some_and(|(_, key)| key == "weight")
    }

    /// The tokens of each row of the batch. A null has none.
    pub fn tokens_by_row(&self, batch: &Batch) -> Result<Vec<u32>> {
        if !self.has_counts {
            return Ok(batch
                .layout(self.column)?
                .offsets()
                .windows(2)
                .map(|ends| self.max_tokens.min(ends[1] - ends[0]))
                .collect());
        }
        let stored = batch.host(self.column)?.to_array().map_err(cannot_encode)?;
        let counts =
            arrow_cast::cast(&stored, &DataType::UInt32).map_err(|error| Error::input(&batch.origin().file, error))?;
        let count = |(row, count): (usize, Option<u32>)| match count {
            None if batch.keep()[row] && stored.is_valid(row) => {
                let (place, name) = (batch.origin().place(row), &self.name);
                let cause = format!("{place}: `{name}` is not a number of tokens, from 0 to {}", u32::MAX);
                Err(Error::input(&batch.origin().file, cause))
            }
            _ => Ok(count.unwrap_or(0).min(self.max_tokens)),
        };
        counts.as_primitive::<UInt32Type>().iter().enumerate().map(count).collect()
    }
}

fn shares(inputs: &InputTables, mix: &Table) -> Option<Vec<f64>> {
    let mut weights = Vec::new();
    for input in inputs.all() {
        let weight = input.weight.or((inputs.all().len() == 1).then_some(1.0));
        if weight.is_none() {
            let title = format!("input `{}` has no `weight`", input.name);
            mix.document().mistake(input.weight_span.clone(), title, "a mix needs one for every input");
        }
        weights.push(weight);
    }
    let weights: Vec<f64> = weights.into_iter().collect::<Option<_>>()?;
    let sum: f64 = weights.iter().sum();
    if !sum.is_normal() {
        let span = inputs.all()[0].weight_span.clone();
        mix.document().mistake(span, format!("the weights add up to {sum}"), "give shares, such as 0.8 and 0.2");
    }
    Some(weights.iter().map(|weight| weight / sum).collect())
}

fn read_tokens(item: &Item) -> Option<u64> {
    let tokens = match item.is_text() {
        true => parse_tokens(&item.unrecorded::<String>()?),
        false => Some(item.unrecorded()?),
    };
    let tokens = tokens.filter(|tokens| (1.0..=MAX_TOKENS).contains(tokens));
    if tokens.is_none() {
        item.mistake(
            "this is not a number of tokens",
            "give one such as 5_000_000, \"500M\" or \"1.5T\"; K, M, B and T may follow",
        );
    }
    tokens.map(|tokens| tokens.round() as u64)
}

fn parse_tokens(text: &str) -> Option<f64> {
    let text = text.trim().replace('_', "").to_ascii_uppercase();
    let mut units = [("K", 1e3), ("M", 1e6), ("B", 1e9), ("T", 1e12), ("", 1.0)].into_iter();
    let (number, unit) = units.find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))?;
    Some(number.trim().parse::<f64>().ok()? * unit)
}

/// Also returns whether it has one number for each row.
fn read_column(table: &Table, scope: &mut Scope, name: &Located<String>) -> Option<(ColumnId, bool)> {
    let (id, tensor) = scope.tensor(name)?;
    if tensor.rank() > 1 || tensor.dtype.is_float() || tensor.dtype == DType::Bool {
        let title = format!("column `{}` holds neither tokens nor their number", name.value);
        table.document().mistake(
            name.span.clone(),
            title,
            format!("expected integers or lists of them, found {tensor}"),
        );
        return None;
    }
    table.record("column", &name.value);
    Some((id, tensor.rank() == 0))
}
