//! The output that writes data files: plain Parquet, packed Parquet or Megatron's pair.
//!
//! A [`Sink`] is built once from `[output]`. [`Sink::encode`] runs on many batches at once. It gathers the rows that were
//! kept and, if no shuffle or packer must see them first, encodes them as a row group. A [`PartWriter`] then takes one
//! part's batches in order, and has a [`FileWriter`] for each [`split`]. [`RejectedRows`] does the same for the rows that
//! were left out.
//!
//! Under a global [`shuffle`] a part's writer only sorts, and repeats rows for a [`mix`]. The job stores them, and later
//! gives each data file's rows to a [`FileWriter`].

mod context;
mod document_rule;
mod documents;
mod encode;
mod file_writer;
mod gather;
mod megatron;
mod mix;
mod options;
mod output_file;
mod pack;
mod parquet_file;
mod rejected;
mod row_group;
mod row_writer;
mod rows;
mod schema;
mod shuffle;
mod sliced;
mod split;
#[cfg_attr(not(feature = "python"), expect(dead_code))]
mod stream;
mod writer;

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};

pub use context::{SpareFile, WriterContext, WrittenCounts};
pub use document_rule::{DROP_REASONS, TOKENS_TOO_LONG, TOO_LONG};
pub use file_writer::{FileWriter, Files};
pub use megatron::Header as MegatronHeader;
pub use mix::{Draws, Mix, NOT_DRAWN, ROWS_WITHOUT_TOKEN_COUNT};
pub use options::KEYS;
pub use pack::warnings;
pub use rejected::RejectedRows;
pub use row_group::self_test_cases;
pub use schema::SEQ_LENGTHS;
pub use shuffle::{ALL_KEYS, Keys, Order, PartShuffle, Shuffle, Sorter, SplitTotals};
pub use split::{ROWS_WITHOUT_SPLIT_BY, Splits, TRAIN, TRAIN_NAME};
#[cfg(feature = "python")]
pub use stream::{BatchFormat, BatchWriter, SendBatch};
pub use writer::{Encoded, PartWriter};

use crate::batch::{ColumnId, DType, import};
use crate::engine::OutputNeeds;
use crate::error::{Error, Result};
use crate::memory::Budget;
use crate::plan::{ColumnKind, InputTables, Plan, Scope, Table};
use context::HELD_OUT_PART_BYTES;
use document_rule::DocumentRule;
use file_writer::OutputFormat;
use gather::{ColumnSource, provenance_columns};
use options::{Content, Options};
use pack::{PackedFormat, TooLong};
use row_group::{Codec, RowGroupEncoder};
use schema::{OutputField, Representation, TokenColumn};
use shuffle::ColumnFormat;

#[derive(Clone)]
pub struct Sink {
    /// Where each output field comes from.
    columns: Vec<(ColumnSource, OutputField)>,
    /// The columns whose values count as the output's tokens.
    token_columns: Vec<ColumnId>,
    format: OutputFormat,
    /// `Some` for an output that holds only tokens.
    pub document_rule: Option<DocumentRule>,
    shuffle: Option<Shuffle>,
    pub splits: Splits,
    pub mix: Option<Mix>,
    codec: Option<Codec>,
    rejected: Option<RejectedRows>,
    /// What the user is told when a run starts.
    pub warning: Option<String>,
}

impl Sink {
    /// Returns `None` only after it has reported a mistake.
    pub fn build(table: &Table, scope: &mut Scope, inputs: &InputTables) -> Option<Sink> {
        let options = Options::read(table, scope, inputs)?;
        let refuse = |error: Error| table.mistake("columns", error.to_string(), "leave out what cannot be written");
        Self::new(options, scope).map_err(refuse).ok()
    }

    fn new(options: Options, scope: &Scope) -> Result<Self> {
        let Options { content, codec, shuffle, splits, mut mix, provenance, warning } = options;
        let ids = |tokens: &TokenColumn, dtype| OutputField::ids(&tokens.name, dtype, tokens.vocabulary);
        let document_rule = match &content {
            Content::Columns(_) => None,
            Content::Packed(tokens, _, pack) => {
                Some(DocumentRule { ids: tokens.id, labels: pack.labels, length: pack.length, too_long: pack.too_long })
            }
            Content::Megatron(tokens) => {
                Some(DocumentRule { ids: tokens.id, labels: None, length: usize::MAX, too_long: TooLong::Split })
            }
        };
        let (columns, format) = match content {
            Content::Columns(named) => {
                let source = |id| match scope.column(id).kind {
                    ColumnKind::Arrow(_) | ColumnKind::Text => ColumnSource::Unchanged(id),
                    _ => ColumnSource::Values(id),
                };
                let mut columns: Vec<_> = named.into_iter().map(|(id, field)| (source(id), field)).collect();
                if provenance {
                    columns.extend(provenance_columns());
                }
                let mut fields: Vec<_> = columns.iter().map(|(_, field)| field.clone()).collect();
                let serialized = shuffle.map(|_| ColumnFormat::new(&fields).map(Arc::new)).transpose()?;
                if shuffle.is_some_and(|shuffle| shuffle.is_global) {
                    fields.iter_mut().for_each(OutputField::widen_categories);
                }
                (columns, OutputFormat::Plain(Arc::new(RowGroupEncoder::new(&fields, codec)?), serialized))
            }
            Content::Packed(tokens, with, pack) => {
                let dtype = schema::id_type(tokens.vocabulary);
                let all = || [(tokens.id, ids(&tokens, dtype), dtype)].into_iter().chain(with.iter().cloned());
                let fields = all().map(|(_, field, dtype)| (field, dtype)).collect();
                let labels = all().position(|(id, ..)| Some(id) == pack.labels);
                let format = Arc::new(PackedFormat::new(fields, labels, pack, codec, provenance, shuffle)?);
                (all().map(|(id, field, _)| (ColumnSource::Values(id), field)).collect(), OutputFormat::Packed(format))
            }
            Content::Megatron(tokens) => {
                let dtype = megatron::id_type(tokens.vocabulary);
                (vec![(ColumnSource::Values(tokens.id), ids(&tokens, dtype))], OutputFormat::Megatron(dtype))
            }
        };
        // An output that holds only tokens accounts for each of them, and a mix for its own, so the run counts just those.
        let mixed = mix.as_ref().filter(|mix| !mix.has_counts).map(|mix| mix.column);
        let token_columns =
            document_rule.map(|rule| rule.ids).or(mixed).map_or_else(|| scope.token_ids(), |id| vec![id]);
        if let (Some(mix), Some(rule)) = (&mut mix, document_rule)
            && (mix.has_counts || mix.column == rule.ids)
        {
            mix.max_tokens = rule.max_tokens().try_into().unwrap_or(u32::MAX);
        }
        Ok(Self { columns, token_columns, format, document_rule, shuffle, splits, mix, codec, rejected: None, warning })
    }

    /// Loads all of the input's columns, if `[output]` asks for the rows that are left out.
    pub fn with_rejected(self, table: &Table, scope: &mut Scope) -> Option<Self> {
        if !table.or("rejected", false) {
            return Some(self);
        }
        // Megatron's files are never compressed, which says nothing about these.
        let codec = self.codec.filter(|_| !matches!(self.format, OutputFormat::Megatron(_)));
        let refuse = |error: Error| table.mistake("rejected", error.to_string(), "pin that column's type with `types`");
        let rejected = RejectedRows::new(scope, codec, self.document_rule).map_err(refuse).ok()?;
        Some(Self { rejected: Some(rejected), ..self })
    }

    pub fn schema(&self) -> SchemaRef {
        match &self.format {
            OutputFormat::Plain(encoder, _) => encoder.schema().clone(),
            OutputFormat::Packed(format) => format.encoder.schema().clone(),
            OutputFormat::Megatron(_) => Arc::new(Schema::new([self.columns[0].1.field.clone()])),
        }
    }

    /// Whether the output can hold columns other than tokens.
    pub fn takes_any_column(&self) -> bool {
        matches!(self.format, OutputFormat::Plain(..))
    }

    /// Whether documents are packed, so that output rows are not input rows.
    pub fn packs(&self) -> bool {
        matches!(self.format, OutputFormat::Packed(_))
    }

    pub fn shuffles_packed_rows(&self) -> bool {
        matches!(&self.format, OutputFormat::Packed(format) if format.row_seed().is_some())
    }

    pub fn global_shuffle(&self) -> Option<Shuffle> {
        self.shuffle.filter(|shuffle| shuffle.is_global)
    }

    pub fn rejected(&self) -> Option<&RejectedRows> {
        self.rejected.as_ref()
    }

    /// What the engine must know to feed this sink.
    pub fn needs(&self, plan: &Plan) -> OutputNeeds {
        let splits = if self.global_shuffle().is_some() { 0 } else { self.splits.count() };
        let fixed_part_bytes = splits * self.packer_bytes() + (self.splits.count() - 1) * HELD_OUT_PART_BYTES;
        let device_encoders = match (&self.format, self.splits.count()) {
            // A device encodes all the kept rows of a batch as one row group.
            (OutputFormat::Plain(encoder, None), 1) => {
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
        OutputNeeds {
            columns: plan.outputs.clone(),
            device_encoders,
            dropped_columns: self.rejected.iter().flat_map(RejectedRows::columns).collect(),
            token_columns: self.token_columns.clone(),
            holds_rows: self.shuffle.is_some(),
            fixed_part_bytes,
            ..OutputNeeds::default()
        }
    }

    /// What the writer of one file holds whatever its share of memory is.
    pub fn packer_bytes(&self) -> usize {
        if let OutputFormat::Packed(format) = &self.format { format.held_bytes() } else { 0 }
    }

    /// The columns of strings that may come as text in one batch and as an Arrow array in the next. A shuffle needs one
    /// form for all, and so does `split_by`.
    pub fn text_columns(&self) -> impl Iterator<Item = ColumnId> {
        self.columns.iter().filter(|_| self.shuffle.is_none()).filter_map(|(source, output)| match *source {
            ColumnSource::Unchanged(id) if import::is_plain_string(&output.field) => {
                Some(id).filter(|&id| self.splits.column() != Some(id))
            }
            _ => None,
        })
    }

    /// The suffix of each file that one [`FileWriter`] writes, in the order in which they are committed.
    pub fn suffixes(&self) -> &'static [&'static str] {
        match self.format {
            OutputFormat::Megatron(_) => &[".bin", ".idx"],
            _ => &[".parquet"],
        }
    }

    /// The names of the files of one [`FileWriter`], relative to `data/`.
    pub fn file_names(&self, split: usize, part: &str) -> impl Iterator<Item = String> {
        self.suffixes().iter().map(move |suffix| format!("{}{part}{suffix}", self.splits.folder(split)))
    }

    /// Roughly the size of the data files for each byte of their serialized rows. The ratios are those of English prose.
    pub fn stored_share(&self) -> f64 {
        let mut numbers = self.columns.iter().filter_map(|(_, output)| match output.representation {
            Representation::Flat { dtype, vocabulary, .. } if dtype != DType::U8 => Some((dtype, vocabulary)),
            _ => schema::is_float_list(&output.field).then_some((DType::F32, None)),
        });
        let (uncompressed, by_snappy, by_zstd) = match numbers.next() {
            _ if matches!(self.format, OutputFormat::Megatron(_)) => return 1.0,
            Some((dtype, _)) if dtype.is_float() => return 1.0,
            Some((DType::U16, _)) => (1.0, 0.95, 0.75),
            Some((_, Some(_))) => (0.55, 0.55, 0.4),
            Some((_, None)) => (1.0, 0.6, 0.4),
            None if self.codec.is_none() => return 0.6,
            None => (1.0, 0.6, 0.35),
        };
        match self.codec {
            None | Some(Codec::None) => uncompressed,
            Some(Codec::Snappy | Codec::Lz4) => by_snappy,
            Some(Codec::Zstd) => by_zstd,
        }
    }

    /// Writes one part. `files` has the [names](Self::file_names) of one split after another.
    pub fn writer(&self, files: Files, context: &WriterContext) -> Result<PartWriter> {
        PartWriter::new(&self.format, self.part_shuffle(None, context), self.splits.count(), files, context)
    }

    /// Sorts one part for a global shuffle.
    pub fn sorting_writer(&self, draws: Option<Draws>, context: &WriterContext) -> Result<PartWriter> {
        PartWriter::new(&self.format, self.part_shuffle(draws, context), 0, &mut std::iter::empty(), context)
    }

    /// Writes one file of a global shuffle. Packed rows that wait for their shuffle may stay in memory within `budget`.
    pub fn file_writer(&self, files: Files, context: &WriterContext, budget: &Budget) -> Result<FileWriter> {
        FileWriter::new(&self.format, files, context, budget)
    }

    fn part_shuffle(&self, draws: Option<Draws>, context: &WriterContext) -> Option<PartShuffle> {
        self.shuffle.map(|shuffle| PartShuffle::new(shuffle, self.splits.count(), draws, context))
    }
}
