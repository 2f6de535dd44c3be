//! Finds the labels beside a dataset's tokens, and measures them.

use arrow_array::Array;
use arrow_schema::{DataType, Schema};

use super::arrays::{integers, list_item, lists};
use super::file::FileBatch;
use super::role::{Role, stage_that_made};
use crate::job::Manifest;
use crate::render::{LabelledRow, LabelledShare, Vocabulary};

/// Indices of columns.
pub struct LabelColumns {
    pub ids: usize,
    pub labels: usize,
    /// Those of the sequences in a packed row.
    lengths: Option<usize>,
}

impl LabelColumns {
    /// An output's manifest names the labels of a `chat` stage. Otherwise they are the column `labels`.
    pub fn all(schema: &Schema, roles: &[Role], manifest: Option<&Manifest>) -> Vec<Self> {
        let tokens = (0..roles.len()).filter(|&index| roles[index] == Role::Tokens);
        let is_alone = tokens.clone().count() == 1;
        let made_for = |ids: usize| {
            let stage = stage_that_made(manifest?, "chat", schema.field(ids).name())?;
            serde_json::from_str::<String>(manifest?.settings.get(&format!("{stage}.labels"))?).ok()
        };
        let with_labels = |ids| {
            let (labels, field) = schema.fields().find(&made_for(ids).or(is_alone.then(|| "labels".to_owned()))?)?;
            let lengths = roles.iter().position(|role| *role == Role::SequenceLengths);
            list_item(field.data_type()).is_some_and(DataType::is_integer).then_some(Self { ids, labels, lengths })
        };
        tokens.filter_map(with_labels).collect()
    }

    /// Quotes up to `shown` rows, if there is a `vocabulary`. Of a packed row it quotes the first sequence.
    pub fn measure(
        &self,
        batch: &FileBatch,
        file: &str,
        vocabulary: Option<&Vocabulary>,
        shown: usize,
    ) -> LabelledShare {
        let mut share = LabelledShare::default();
        let column = |index: usize| lists(batch.rows.column(index));
        let (Some(ids), Some(labels)) = (column(self.ids), column(self.labels)) else { return share };
        let lengths = self.lengths.and_then(column);
        // A list of another length is a row's classes, and says nothing about its tokens.
        let has_labels = |&row: &usize| labels.is_valid(row) && labels.value_length(row) == ids.value_length(row);
        for row in (0..ids.len()).filter(has_labels) {
            let values = integers(&labels.value(row));
            let sequences = lengths.as_ref().map_or(vec![values.len() as i64], |all| integers(&all.value(row)));
            let first = |count: usize| &values[..values.len().min(sequences.iter().take(count).sum::<i64>() as usize)];
            share.add(first(usize::MAX), 1);
            if let Some(vocabulary) = vocabulary.filter(|_| share.conversations.len() < shown && !values.is_empty()) {
                let (number, ids) = (batch.first_row + row as u64, integers(&ids.value(row)));
                share.conversations.push(LabelledRow::new(file, number, &ids, first(1), vocabulary));
            }
        }
        share
    }
}
