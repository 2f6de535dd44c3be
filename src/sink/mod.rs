//! Batches to the bytes of output files.

mod file;
mod group;
mod rows;
mod schema;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_schema::SchemaRef;

use crate::batch::{Batch, ColumnId};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::plan::{Located, Scope, Table};
use file::{Output, ParquetFile, SMALL_GROUP_BYTES};
use group::{Codec, GroupEncoder, RowGroup, Threads};
use rows::{Column, Rows};
use schema::OutputField;

pub const KEYS: &[&str] = &["columns", "compression"];

pub struct Sink {
    columns: Vec<ColumnId>,
    encoder: Arc<GroupEncoder>,
}

pub struct Encoded(Result<RowGroup, Rows>);

pub struct WriterContext {
    pub source_file: String,
    pub memory: usize,
    pub spill_dir: PathBuf,
    pub cancel: Cancel,
}

pub struct PartWriter(ParquetFile);

#[derive(Default)]
pub struct Written {
    pub rows: u64,
    pub dropped: BTreeMap<&'static str, u64>,
    pub counters: BTreeMap<&'static str, u64>,
}

impl Sink {
    pub fn build(table: &Table, scope: &mut Scope) -> Option<Sink> {
        let codecs = [
            ("auto", None),
            ("none", Some(Codec::None)),
            ("snappy", Some(Codec::Snappy)),
            ("lz4", Some(Codec::Lz4)),
            ("zstd", Some(Codec::Zstd)),
        ];
        let codec = table.choice("compression", &codecs);
        let names: Vec<Located<String>> = match table.item("columns") {
            Some(item) => item.list()?.iter().filter_map(|item| item.located()).collect(),
            None => scope
                .default_outputs()
                .into_iter()
                .map(|value| Located { value, span: table.span("columns") })
                .collect(),
        };
        let columns: Vec<_> = names.iter().map(|name| scope.any(name)).collect();
        let columns: Vec<ColumnId> = columns.into_iter().collect::<Option<_>>()?;
        let fields: Vec<_> = columns.iter().filter_map(|&id| OutputField::of(scope.column(id))).collect();
        let encoder = GroupEncoder::new(&fields, codec)
            .map_err(|error| table.mistake("columns", "these columns cannot be written", error.to_string()))
            .ok()?;
        Some(Self { columns, encoder: encoder.into() })
    }

    pub fn schema(&self) -> SchemaRef {
        self.encoder.schema().clone()
    }

    pub fn suffixes(&self) -> &'static [&'static str] {
        &[".parquet"]
    }

    pub fn encode(&self, batch: Batch, _source_file: &str) -> Result<Encoded> {
        let kept: Vec<u32> = (0..batch.rows() as u32).filter(|&row| batch.keep()[row as usize]).collect();
        let column = |&id: &ColumnId| {
            let column = batch.arrow(id).map(Column::Arrow).or_else(|_| Column::made(batch.host(id)?))?;
            if kept.len() == batch.rows() { Ok(column) } else { column.select(&kept) }
        };
        let rows = Rows { columns: self.columns.iter().map(column).collect::<Result<_>>()? };
        if rows.len() == 0 || rows.bytes() < SMALL_GROUP_BYTES {
            return Ok(Encoded(Err(rows)));
        }
        Ok(Encoded(Ok(self.encoder.encode(&[rows], Threads::One)?)))
    }

    pub fn writer(
        self: &Arc<Self>,
        mut files: Vec<Box<dyn Write + Send>>,
        _context: WriterContext,
    ) -> Result<PartWriter> {
        Ok(PartWriter(ParquetFile::new(self.encoder.clone(), Output::new(files.remove(0)))?))
    }
}

impl PartWriter {
    pub fn write(&mut self, batch: Encoded) -> Result<()> {
        match batch.0 {
            Ok(group) => self.0.append(group),
            Err(rows) => self.0.push(rows),
        }
    }

    pub fn finish(self) -> Result<Written> {
        Ok(Written { rows: self.0.finish()?, ..Written::default() })
    }
}

pub fn warnings(_counters: &BTreeMap<String, u64>) -> Vec<String> {
    Vec::new()
}
