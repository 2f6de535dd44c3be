//! Sequence packing: documents into rows of a set length.
//!
//! [`concat`] and [`best_fit`] decide which tokens share a row, looking only at the order and lengths of documents, so
//! the rows do not depend on where batches end. A row is a list of [`Sequence`]s, which are slices of any number of
//! columns. It goes through the [`row_shuffle`] if there is one, to a [`PackedFile`], and its values are not copied until they are written.

mod best_fit;
mod concat;
mod file;
mod options;
mod row_shuffle;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::DataType;
use indicatif::HumanCount;

use best_fit::BestFit;
use concat::Concat;
use file::{PackedFile, TOKENS_DROPPED, TOKENS_PADDING};
pub use options::{CarriedLabels, KEYS, PackOptions, TooLong};
use options::{Mode, Remainder};
use row_shuffle::RowShuffle;

use super::context::{WriterContext, WrittenCounts};
use super::document_rule::{ROWS_TOO_LONG, TOKENS_TOO_LONG};
use super::documents::{Documents, Sequence, TOKENS_WRITTEN};
use super::file_writer::Files;
use super::row_group::{Codec, RowGroupEncoder};
use super::row_writer::RowWriter;
use super::schema::{OutputField, SEQ_LENGTHS, SOURCE_FILE, SOURCE_ROW};
use super::shuffle::Shuffle;
use crate::batch::{DType, list_of};
use crate::error::Result;
use crate::memory::Budget;
use crate::plan::IGNORED_LABEL;

/// The share of padding, or of dropped tokens, above which a run warns.
const TOLERATED_WASTE: f64 = 0.01;

/// The columns of a packed output, and how its rows are made.
pub struct PackedFormat {
    pub encoder: Arc<RowGroupEncoder>,
    pack: PackOptions,
    /// The types of the ids and of each column in `with`.
    pub dtypes: Vec<DType>,
    /// For each of those columns, the bytes of one value of padding.
    padding: Vec<Vec<u8>>,
    provenance: Provenance,
    shuffle: Option<Shuffle>,
}

#[derive(Clone, Copy)]
enum Provenance {
    None,
    OfEachRow,
    /// After a global shuffle, a row has documents of several files.
    OfEachSequence,
}

impl PackedFormat {
    /// `columns` are the ids, and then those that are carried. `labels` is an index among them.
    pub fn new(
        columns: Vec<(OutputField, DType)>,
        labels: Option<usize>,
        pack: PackOptions,
        codec: Option<Codec>,
        has_provenance: bool,
        shuffle: Option<Shuffle>,
    ) -> Result<Self> {
        let padding = columns.iter().enumerate().map(|(index, (_, dtype))| {
            let value: i64 = match pack.remainder {
                Remainder::Pad(id) if index == 0 => id.into(),
                _ if labels == Some(index) && matches!(dtype, DType::I32 | DType::I64) => IGNORED_LABEL.into(),
                _ => 0,
            };
            value.to_le_bytes()[..dtype.size()].to_vec()
        });
        let padding = padding.collect();
        let (mut fields, dtypes): (Vec<_>, _) = columns.into_iter().unzip();
        fields.push(OutputField::arrow(SEQ_LENGTHS, list_of(DataType::Int32)));
        let (provenance, names) = match shuffle {
            _ if !has_provenance => (Provenance::None, None),
            Some(Shuffle { is_global: true, .. }) => (Provenance::OfEachSequence, Some(list_of(DataType::Utf8))),
            _ => (Provenance::OfEachRow, Some(DataType::Utf8)),
        };
        if let Some(names) = names {
            let rows = list_of(DataType::Int64);
            fields.extend([OutputField::arrow(SOURCE_FILE, names), OutputField::arrow(SOURCE_ROW, rows)]);
        }
        let encoder = Arc::new(RowGroupEncoder::new(&fields, codec)?);
        Ok(Self { encoder, pack, dtypes, padding, provenance, shuffle })
    }

    /// The seed with which the packed rows are shuffled, if they are. Under `concat` with a shuffle within
    /// files they are not, so that the order stays that of version 0.1.
    pub fn row_seed(&self) -> Option<u64> {
        self.shuffle.filter(|shuffle| shuffle.is_global || self.pack.mode == Mode::BestFit).map(|shuffle| shuffle.seed)
    }

    /// The most that a packer holds between batches, besides the row group that it is filling.
    pub fn held_bytes(&self) -> usize {
        match self.pack.mode {
            Mode::Concat => 2 * self.pack.length * self.token_bytes(),
            Mode::BestFit => best_fit::window_bytes(self.pack.length, self.token_bytes()),
        }
    }

    fn token_bytes(&self) -> usize {
        self.dtypes.iter().map(|dtype| dtype.size()).sum()
    }
}

/// What to tell the user about a run with these counters.
pub fn warnings(counters: &BTreeMap<String, u64>) -> Vec<String> {
    let count = |name: &str| counters.get(name).copied().unwrap_or(0);
    let wastes = [
        (TOKENS_PADDING, "of the packed output is padding", "use `remainder = \"keep\"`, or fewer and larger files"),
        (TOKENS_DROPPED, "of the tokens were dropped as remainders", "each file loses one; use `remainder = \"keep\"`"),
    ];
    let warning = |(name, what, advice): (&str, &str, &str)| {
        let share = count(name) as f64 / (count(name) + count(TOKENS_WRITTEN)) as f64;
        (share > TOLERATED_WASTE).then(|| format!("{:.1}% {what} ({} tokens): {advice}", share * 100.0, count(name)))
    };
    let too_long = (count(ROWS_TOO_LONG) > 0).then(|| {
        let [rows, tokens] = [ROWS_TOO_LONG, TOKENS_TOO_LONG].map(|name| HumanCount(count(name)));
        format!(
            "{tokens} tokens were left out as too long, from {rows} of the documents; raise `length` under `pack` to keep \
             them"
        )
    });
    wastes.into_iter().filter_map(warning).chain(too_long).collect()
}

pub struct Packer {
    format: Arc<PackedFormat>,
    method: Method,
    shuffle: Option<RowShuffle>,
    file: PackedFile,
    /// What has come since the last [`Packer::detach`]. Most sequences have left the window by the next, and so are never copied.
    undetached_bytes: usize,
    max_undetached_bytes: usize,
}

enum Method {
    Concat(Concat),
    BestFit(BestFit),
}

impl Packer {
    /// Packed rows that wait for their shuffle may stay in memory within `budget`.
    pub fn new(format: &Arc<PackedFormat>, files: Files, context: &WriterContext, budget: &Budget) -> Result<Self> {
        let method = match format.pack.mode {
            Mode::Concat => Method::Concat(Concat::new(format.pack.length)),
            Mode::BestFit => Method::BestFit(BestFit::new(format.pack.length)),
        };
        let seed = format.row_seed().filter(|_| !context.has_released_order);
        let shuffle = seed.map(|seed| RowShuffle::new(seed, context, budget));
        let file = PackedFile::new(format, RowWriter::new(&format.encoder, files, context)?, context);
        let max_undetached_bytes = context.memory.part_bytes / 4;
        Ok(Self { format: format.clone(), method, shuffle, file, undetached_bytes: 0, max_undetached_bytes })
    }

    /// Takes a batch of an output that is not shuffled.
    pub fn push_batch(&mut self, documents: &Documents) -> Result<()> {
        let (length, mut rest) = (self.format.pack.length, 0..documents.tokens());
        // Under `concat` the rows within a batch are one slice of it, which can be written as it is.
        if let Method::Concat(concat) = &mut self.method {
            let start = concat.missing().min(rest.end);
            rest.start = start + (rest.end - start) / length * length;
            documents.sequences(0..start).try_for_each(|it| concat.push(it, &mut |row| self.file.push(row)))?;
            self.file.flush()?;
            let mut describe = |row: &[Sequence]| Ok(_ = self.file.describe(row));
            documents.sequences(start..rest.start).try_for_each(|it| concat.push(it, &mut describe))?;
            self.file.write(documents.values(start..rest.start).into_iter().map(|values| vec![values]))?;
        }
        documents.sequences(rest).try_for_each(|document| self.pack(document))?;
        self.detach();
        self.file.detach();
        Ok(())
    }

    pub fn push(&mut self, document: Sequence) -> Result<()> {
        self.undetached_bytes += if document.is_held { 0 } else { document.footprint() };
        self.pack(document)?;
        if self.undetached_bytes > self.max_undetached_bytes {
            self.detach();
        }
        Ok(())
    }

    /// Adds its counters to `counts`, and returns the number of rows.
    pub fn finish(self, counts: &mut WrittenCounts) -> Result<u64> {
        let Self { format, method, mut shuffle, mut file, .. } = self;
        match method {
            Method::BestFit(best_fit) => best_fit.finish(&mut |row| pass_on(row, &mut shuffle, &mut file))?,
            Method::Concat(concat) => match concat.remainder() {
                row if row.is_empty() || format.pack.remainder == Remainder::Drop => {
                    file.written.count(TOKENS_DROPPED, row.iter().map(|sequence| sequence.tokens).sum());
                }
                row => pass_on(&row, &mut shuffle, &mut file)?,
            },
        }
        shuffle.map_or(Ok(()), |shuffle| shuffle.drain(&format.dtypes, |row| file.push(row)))?;
        file.finish(counts)
    }

    fn pack(&mut self, document: Sequence) -> Result<()> {
        let each = &mut |row: &[Sequence]| pass_on(row, &mut self.shuffle, &mut self.file);
        match &mut self.method {
            Method::Concat(concat) => concat.push(document, each),
            Method::BestFit(best_fit) => best_fit.push(document, each),
        }
    }

    /// Copies the sequences that wait for a row, so that the buffers which they came in can be reused.
    fn detach(&mut self) {
        self.undetached_bytes = 0;
        match &mut self.method {
            Method::Concat(concat) => concat.detach(),
            Method::BestFit(best_fit) => best_fit.detach(),
        }
    }
}

fn pass_on(row: &[Sequence], shuffle: &mut Option<RowShuffle>, file: &mut PackedFile) -> Result<()> {
    match shuffle {
        Some(shuffle) => shuffle.push(row),
        None => file.push(row),
    }
}
