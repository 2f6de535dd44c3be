//! The output that writes data files: plain Parquet, packed Parquet or Megatron's pair.
//!
//! A [`Sink`] is built once from `[output]`. [`Sink::encode`] runs on many batches at once. It gathers the rows that were
//! kept and, if no shuffle or packer must see them first, encodes them as a row group. A [`PartWriter`] then takes one
//! part's batches in order. [`RejectedRows`] does the same for the rows that were left out.

mod context;
mod documents;
mod gather;
mod megatron;
mod options;
mod output_file;
mod pack;
mod parquet_file;
mod rejected;
mod row_group;
mod rows;
mod schema;
mod shuffle;
mod writer;

use std::io::Write;
use std::sync::Arc;

use arrow_schema::{DataType, Schema, SchemaRef};

pub use context::{WriterContext, WrittenCounts};
pub use documents::{DROP_REASONS, why_not_a_document};
pub use megatron::Header as MegatronHeader;
pub use options::KEYS;
pub use pack::warnings;
pub use rejected::RejectedRows;
pub use row_group::self_test_cases;
pub use schema::{SEQ_LENGTHS, arrow_type, item, list_of};
pub use writer::{Encoded, PartWriter};

use crate::batch::{Batch, ColumnId, import};
use crate::engine::{OutputMemory, OutputNeeds};
use crate::error::{Error, Result};
use crate::plan::{ColumnKind, InputTables, Plan, Scope, Table};
use gather::{ColumnSource, SelectedRows};
use options::{Content, Options};
use row_group::{Codec, RowGroupEncoder};
use schema::{OutputField, SOURCE_FILE, SOURCE_ROW, TokenColumn};
use shuffle::Shuffle;
use writer::{OutputFormat, Prepared};

pub struct Sink {
    /// Where each output field comes from.
    columns: Vec<(ColumnSource, OutputField)>,
    format: OutputFormat,
    shuffle: Option<Arc<Shuffle>>,
    codec: Option<Codec>,
    rejected: Option<RejectedRows>,
}

impl Sink {
    /// Returns `None` only after it has reported a mistake.
    pub fn build(table: &Table, scope: &mut Scope, _inputs: &InputTables) -> Option<Sink> {
        let options = Options::read(table, scope)?;
        let refuse = |error: Error| table.mistake("columns", error.to_string(), "leave out what cannot be written");
        Self::new(options, scope).map_err(refuse).ok()
    }

    fn new(Options { content, codec, seed, provenance }: Options, scope: &Scope) -> Result<Self> {
        let encoder = |fields: Vec<OutputField>| RowGroupEncoder::new(&fields, codec).map(Arc::new);
        let row_numbers = (ColumnSource::RowNumber, OutputField::arrow(SOURCE_ROW, DataType::Int64));
        let ids = |tokens: TokenColumn, dtype| {
            (ColumnSource::Values(tokens.id), OutputField::ids(&tokens.name, dtype, tokens.vocabulary))
        };
        let (columns, format) = match content {
            Content::Columns(named) => {
                let source = |id| match scope.column(id).kind {
                    ColumnKind::Arrow(_) | ColumnKind::Text => ColumnSource::Unchanged(id),
                    _ => ColumnSource::Values(id),
                };
                let mut columns: Vec<_> = named.into_iter().map(|(id, field)| (source(id), field)).collect();
                if provenance {
                    columns.extend([
                        (ColumnSource::FileName, OutputField::arrow(SOURCE_FILE, DataType::Utf8)),
                        row_numbers,
                    ]);
                }
                let encoder = encoder(columns.iter().map(|(_, field)| field.clone()).collect())?;
                (columns, OutputFormat::Plain(encoder))
            }
            Content::Packed(tokens, pack) => {
                let dtype = schema::id_type(tokens.vocabulary);
                let ids = ids(tokens, dtype);
                let encoder = encoder(pack::fields(ids.1.clone(), provenance))?;
                (vec![ids, row_numbers], OutputFormat::Packed { encoder, pack, dtype, provenance })
            }
            Content::Megatron(tokens) => {
                let dtype = megatron::id_type(tokens.vocabulary);
                (vec![ids(tokens, dtype), row_numbers], OutputFormat::Megatron { dtype })
            }
        };
        let shuffle =
            seed.map(|seed| Shuffle::new(seed, columns.iter().map(|(_, field)| field)).map(Arc::new)).transpose()?;
        Ok(Self { columns, format, shuffle, codec, rejected: None })
    }

    pub fn schema(&self) -> SchemaRef {
        match &self.format {
            OutputFormat::Plain(encoder) | OutputFormat::Packed { encoder, .. } => encoder.schema().clone(),
            OutputFormat::Megatron { .. } => Arc::new(Schema::new([self.columns[0].1.field.clone()])),
        }
    }

    /// Whether the output can hold columns other than tokens.
    pub fn takes_any_column(&self) -> bool {
        matches!(self.format, OutputFormat::Plain(_))
    }

    /// Whether documents are packed, so that output rows are not input rows.
    pub fn packs(&self) -> bool {
        matches!(self.format, OutputFormat::Packed { .. })
    }

    /// What the engine must know to feed this sink.
    pub fn needs(&self, plan: &Plan) -> OutputNeeds {
        let is_tokens = |id: &ColumnId| matches!(plan.column(*id).kind, ColumnKind::Tokens { .. });
        // An output that holds only tokens accounts for each of them, so the run counts just that column.
        let token_columns = match self.only_tokens() {
            Some(ids) => vec![ids],
            None => (0..plan.columns.len()).map(ColumnId).filter(is_tokens).collect(),
        };
        let fixed_part_bytes = match &self.format {
            OutputFormat::Packed { pack, dtype, .. } => pack::held_bytes(pack, *dtype),
            _ => 0,
        };
        let (columns, holds_rows) = (plan.outputs.clone(), self.shuffle.is_some());
        let device_encoders = match (&self.format, &self.shuffle) {
            (OutputFormat::Plain(encoder), None) => {
                let of_field = |(field, (source, _)): (usize, &(ColumnSource, OutputField))| match *source {
                    ColumnSource::Unchanged(id) if plan.written_text.contains(&id) => {
                        Some((id, encoder.device_encoder(field)?))
                    }
                    ColumnSource::Values(id) => Some((id, encoder.device_encoder(field)?)),
                    _ => None,
                };
                self.columns.iter().enumerate().filter_map(of_field).collect()
            }
            _ => Vec::new(),
        };
        let dropped_columns = self.rejected.iter().flat_map(RejectedRows::columns).collect();
        OutputNeeds {
            columns,
            device_encoders,
            dropped_columns,
            token_columns,
            holds_rows,
            fixed_bytes: 0,
            fixed_part_bytes,
        }
    }

    /// The columns of strings that may come as text in one batch and as an Arrow array in the next. A shuffle needs one
    /// form for all.
    pub fn text_columns(&self) -> impl Iterator<Item = ColumnId> {
        self.columns.iter().filter(|_| self.shuffle.is_none()).filter_map(|(source, output)| match *source {
            ColumnSource::Unchanged(id) if import::is_plain_string(&output.field) => Some(id),
            _ => None,
        })
    }

    /// The suffix of each file of a part, in the order in which they are committed.
    pub fn suffixes(&self) -> &'static [&'static str] {
        match self.format {
            OutputFormat::Megatron { .. } => &[".bin", ".idx"],
            _ => &[".parquet"],
        }
    }

    /// `source_file` is the input's relative name.
    pub fn encode(&self, mut batch: Batch, source_file: &str, memory: &OutputMemory) -> Result<Encoded> {
        let mut kept = SelectedRows::kept(&mut batch);
        let rows = kept.gather(&self.columns, source_file)?;
        match (&self.shuffle, &self.format) {
            (Some(shuffle), _) => {
                Ok(Encoded(Prepared::KeyedRows(shuffle.add_keys(rows, source_file, kept.source_rows())?)))
            }
            (None, OutputFormat::Plain(encoder)) => Encoded::plain(rows, encoder, memory),
            (None, _) => Ok(Encoded(Prepared::Rows(rows))),
        }
    }

    pub fn rejected(&self) -> Option<&RejectedRows> {
        self.rejected.as_ref()
    }

    /// Loads all of the input's columns, if `[output]` asks for the rows that are left out.
    pub fn with_rejected(self, table: &Table, scope: &mut Scope) -> Option<Self> {
        if !table.or("rejected", false) {
            return Some(self);
        }
        // Megatron's files are never compressed, which says nothing about these.
        let codec = self.codec.filter(|_| !matches!(self.format, OutputFormat::Megatron { .. }));
        let refuse = |error: Error| table.mistake("rejected", error.to_string(), "pin that column's type with `types`");
        let rejected = RejectedRows::new(scope, codec, self.only_tokens()).map_err(refuse).ok()?;
        Some(Self { rejected: Some(rejected), ..self })
    }

    /// The column of an output that holds only tokens.
    pub fn only_tokens(&self) -> Option<ColumnId> {
        self.columns[0].0.column().filter(|_| !self.takes_any_column())
    }

    /// `files` has one for each of [`Sink::suffixes`].
    pub fn writer(&self, files: Vec<Box<dyn Write + Send>>, context: WriterContext) -> Result<PartWriter> {
        PartWriter::new(&self.format, self.shuffle.as_ref(), files, context)
    }
}
