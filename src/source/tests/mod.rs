//! Reads files through the whole module, with plans that are built without a pipeline file.

mod batching;
mod damage;
mod json;
mod memory;
mod tensors;
mod types;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{Depth, FileTypes, LoadOptions, open, split};
use crate::batch::{Batch, ColumnId, DeclaredTensor, Element, import};
use crate::error::Result;
use crate::gpu::HostPool;
use crate::plan::{ColumnInfo, ColumnKind, InputColumn, InputRules, Plan};
use crate::store::{Entry, Location};

const ONE_BATCH: usize = 1 << 24;

enum ReadAs {
    Text,
    Tensor(DeclaredTensor),
    PassThrough,
}

struct TestFile {
    entry: Entry,
    _folder: tempfile::TempDir,
}

impl TestFile {
    fn new(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, contents).unwrap();
        Self { entry: Entry::of(&Location::Local(path)).unwrap(), _folder: folder }
    }

    fn parquet(rows: &RecordBatch) -> Self {
        Self::new("a.parquet", parquet_bytes(rows, WriterProperties::default()))
    }

    /// Builds a plan with this file as the first input. Its columns are numbered in the order given.
    fn plan(&self, requests: Vec<(&str, ReadAs)>) -> Arc<Plan> {
        let schema = schema(&self.entry).unwrap();
        let (mut columns, mut inputs) = (Vec::new(), Vec::new());
        for (name, read_as) in requests {
            let path: Vec<String> = name.split('.').map(str::to_owned).collect();
            let field = super::columns::find_within(schema.fields().find(&path[0]).unwrap().1, &path[1..]).unwrap();
            let (kind, declared) = match read_as {
                ReadAs::Text => (ColumnKind::Text, DeclaredTensor::default()),
                ReadAs::Tensor(declared) => {
                    (ColumnKind::Tensor(import::tensor_type(field, &declared).unwrap()), declared)
                }
                ReadAs::PassThrough => (ColumnKind::Arrow(field.clone()), DeclaredTensor::default()),
            };
            inputs.push(InputColumn { id: ColumnId(columns.len()), path, declared });
            columns.push(ColumnInfo { name: name.to_owned(), kind });
        }
        Arc::new(Plan::reading(columns, inputs))
    }

    /// Reads the whole file, and checks that each batch starts where the last one ended.
    fn read(&self, plan: &Arc<Plan>, target: usize) -> Result<Loaded> {
        let pool = HostPool::new(0);
        let (mut batches, mut rows) = (Vec::new(), 0);
        for extent in split(&self.entry)? {
            let mut reader = open(&self.entry, &extent, plan)?;
            assert!(reader.held_bytes(target) < 1 << 30, "the test files are small, whatever their headers state");
            while let Some(raw) = reader.next(target)? {
                let batch = raw.load(&LoadOptions { pool: &pool, on_device: &[] })?;
                assert!(batch.rows() > 0 && batch.origin().first_row == rows);
                rows += batch.rows() as u64;
                batches.push(batch);
            }
        }
        Ok(Loaded(batches))
    }

    #[track_caller]
    fn read_as_first_input(&self, requests: Vec<(&str, ReadAs)>) -> Loaded {
        self.read(&self.plan(requests), ONE_BATCH).unwrap()
    }

    #[track_caller]
    fn error_text(&self, plan: &Arc<Plan>) -> String {
        self.read(plan, ONE_BATCH).err().expect("the file is refused").to_string()
    }
}

fn schema(file: &Entry) -> Result<arrow_schema::SchemaRef> {
    let types = FileTypes::read(file, &InputRules::for_any_column(Default::default()), Depth::LongSample)?;
    Ok(types.schema(import::FieldUse::WRITTEN))
}

struct Loaded(Vec<Batch>);

type Tensor<T> = Option<(Vec<usize>, Vec<T>)>;

impl Loaded {
    fn tensors<T: Element>(&self, column: usize) -> Vec<Tensor<T>> {
        let columns = self.0.iter().map(|batch| batch.host(ColumnId(column)).unwrap());
        let rows = columns.flat_map(|column| {
            (0..column.layout.rows()).map(move |row| {
                column.layout.is_valid(row).then(|| (column.layout.shape(row), column.row::<T>(row).to_vec()))
            })
        });
        rows.collect()
    }

    fn texts(&self, column: usize) -> Vec<Option<String>> {
        self.tensors::<u8>(column)
            .into_iter()
            .map(|row| row.map(|(_, bytes)| String::from_utf8(bytes).unwrap()))
            .collect()
    }

    fn array(&self, column: usize) -> ArrayRef {
        let arrays: Vec<ArrayRef> = self.0.iter().map(|batch| batch.arrow(ColumnId(column)).unwrap()).collect();
        arrow_select::concat::concat(&arrays.iter().map(Arc::as_ref).collect::<Vec<_>>()).unwrap()
    }

    /// The place and reason of each bad row, such as "row 3 invalid_utf8".
    fn bad_rows(&self) -> Vec<String> {
        let mut bad: Vec<_> = self.0.iter().flat_map(Batch::bad_rows).collect();
        bad.sort_by_key(|bad| bad.row);
        bad.iter().map(|bad| format!("{} {}", bad.place, bad.reason)).collect()
    }
}

fn table(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    let fields = columns.iter().map(|(name, array)| Field::new(*name, array.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    RecordBatch::try_new(schema, columns.into_iter().map(|(_, array)| array).collect()).unwrap()
}

fn parquet_bytes(rows: &RecordBatch, properties: WriterProperties) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

/// In record batches of `step` rows.
fn stream_bytes(rows: &RecordBatch, step: usize, options: arrow_ipc::writer::IpcWriteOptions) -> Vec<u8> {
    let mut writer =
        arrow_ipc::writer::StreamWriter::try_new_with_options(Vec::new(), &rows.schema(), options).unwrap();
    for start in (0..rows.num_rows()).step_by(step) {
        writer.write(&rows.slice(start, step.min(rows.num_rows() - start))).unwrap();
    }
    writer.into_inner().unwrap()
}

/// An array of `data_type` from one JSON value a row, such as `[1, 2] null [3]`.
fn array(data_type: &str, rows: &str) -> ArrayRef {
    let field = Field::new("", data_type.parse().unwrap(), true);
    let ended = std::io::Cursor::new(format!("{rows}\n"));
    let mut reader = arrow_json::ReaderBuilder::new_with_field(field).build(ended).unwrap();
    reader.next().unwrap().unwrap().column(0).clone()
}

fn strings(rows: &[Option<&str>]) -> Vec<Option<String>> {
    rows.iter().map(|row| row.map(str::to_owned)).collect()
}
