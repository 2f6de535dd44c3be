//! `rejected = true`: a second Parquet file for each part, with the rows that its output leaves out, and why.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use arrow_array::StringArray;
use arrow_schema::DataType;

use super::context::{WriterContext, WrittenCounts};
use super::document_rule::DocumentRule;
use super::file_writer::{OutputFormat, Prepared};
use super::gather::{ColumnSource, SelectedRows, provenance_columns};
use super::row_group::{Codec, RowGroupEncoder};
use super::rows::Column;
use super::schema::{OutputField, SOURCE_FILE, SOURCE_ROW};
use super::writer::{Encoded, EncodedRows, PartWriter};
use crate::batch::{Batch, ColumnId};
use crate::engine::OutputMemory;
use crate::error::Result;
use crate::plan::{ColumnKind, Scope};

const REASON: &str = "reason";
/// The columns that come before the input's.
const OWN_COLUMNS: [&str; 3] = [SOURCE_FILE, SOURCE_ROW, REASON];

#[derive(Clone)]
pub struct RejectedRows {
    /// All of the file's columns but the reason.
    columns: Vec<(ColumnSource, OutputField)>,
    encoder: Arc<RowGroupEncoder>,
    /// An output that holds only tokens leaves out some rows too.
    rule: Option<DocumentRule>,
}

impl RejectedRows {
    pub(super) fn new(scope: &mut Scope, codec: Option<Codec>, rule: Option<DocumentRule>) -> Result<Self> {
        let mut columns = Vec::from(provenance_columns());
        let inputs = scope.input_columns();
        let taken: HashSet<&str> = inputs.iter().map(|(_, field)| field.name().as_str()).collect();
        for (id, field) in &inputs {
            let name = free_name(field.name(), &taken);
            let output = match scope.column(*id).kind {
                ColumnKind::Text => OutputField::text(&name, field),
                _ => OutputField::unchanged(&name, field),
            };
            columns.push((ColumnSource::Unchanged(*id), output));
        }
        let mut fields: Vec<_> = columns.iter().map(|(_, field)| field.clone()).collect();
        fields.insert(OWN_COLUMNS.len() - 1, OutputField::arrow(REASON, DataType::Utf8));
        Ok(Self { columns, encoder: Arc::new(RowGroupEncoder::new(&fields, codec)?), rule })
    }

    /// The input's columns.
    pub fn columns(&self) -> impl Iterator<Item = ColumnId> {
        self.columns.iter().filter_map(|(source, _)| source.column())
    }

    /// `source_file` is the input's relative name.
    pub fn encode(&self, batch: &Batch, source_file: &str, memory: &OutputMemory) -> Result<Encoded> {
        let mut reasons = batch.drop_reasons();
        if let Some(rule) = &self.rule {
            reasons.iter_mut().zip(rule.reasons(batch)?).for_each(|(reason, own)| *reason = reason.or(own));
        }
        let left_out = (0..batch.rows() as u32).filter(|&row| reasons[row as usize].is_some()).collect();
        let mut rows = SelectedRows::new(batch, left_out, Vec::new()).gather(&self.columns, source_file)?;
        let reasons = StringArray::from_iter_values(reasons.into_iter().flatten().collect::<Vec<_>>());
        rows.columns.insert(OWN_COLUMNS.len() - 1, Column::Arrow(Arc::new(reasons)));
        let rows = EncodedRows::InOrder(vec![(Prepared::plain(rows, &self.encoder, memory)?, 0)]);
        Ok(Encoded { rows, counts: WrittenCounts::default() })
    }

    pub fn writer(&self, file: Box<dyn Write + Send>, context: &WriterContext) -> Result<PartWriter> {
        PartWriter::new(&OutputFormat::Plain(self.encoder.clone(), None), None, 1, &mut [file].into_iter(), context)
    }
}

/// An input's column that has the name of one of ours, as in an output with `provenance`, gets a prefix. Case
/// does not count, as in SQL.
fn free_name(name: &str, taken: &HashSet<&str>) -> String {
    let mut free = name.to_owned();
    while OWN_COLUMNS.iter().any(|own| own.eq_ignore_ascii_case(&free))
        || (free != name && taken.contains(free.as_str()))
    {
        free.insert_str(0, "input_");
    }
    free
}
