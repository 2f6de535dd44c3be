//! Our pages against the `parquet` crate's reader.

use std::io::Seek;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use fastrand::Rng;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::ColumnChunkMetaData;
use serde_json::{Value, json};

use super::chunk::PAGE_BYTES;
use super::{Codec, RowGroupEncoder, Threads};
use crate::batch::{DType, HostColumn, Layout, LayoutBuilder, TensorType};
use crate::engine::OutputMemory;
use crate::gpu::HostPool;
use crate::memory::Budget;
use crate::plan::{ColumnInfo, ColumnKind};
use crate::sink::output_file::OutputFile;
use crate::sink::parquet_file::ParquetFile;
use crate::sink::rows::{Column, Rows};
use crate::sink::schema::OutputField;

/// Writes `column` as one row group, and reads it back.
fn round_trip(kind: ColumnKind, column: HostColumn, codec: Codec) -> (ArrayRef, ColumnChunkMetaData) {
    let field = OutputField::of(&ColumnInfo { name: "x".into(), kind }).unwrap();
    let encoder = Arc::new(RowGroupEncoder::new(&[field], Some(codec)).unwrap());
    let rows = column.layout.rows();
    let memory = OutputMemory { part_bytes: 0, shuffle_budget: Budget::new(0), pool: HostPool::new(0) };
    let group = encoder.encode(&[Rows { columns: vec![Column::Flat(column)] }], Threads::One, &memory.pool).unwrap();
    let mut stored = tempfile::tempfile().unwrap();
    let context = crate::sink::WriterContext::new("", &memory, std::env::temp_dir(), &Default::default());
    let mut file = ParquetFile::new(encoder, OutputFile::new(Box::new(stored.try_clone().unwrap())), &context).unwrap();
    file.append(group).unwrap();
    assert_eq!(file.finish().unwrap(), rows as u64);
    stored.rewind().unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(stored).unwrap().with_batch_size(rows);
    let chunk = reader.metadata().row_group(0).column(0).clone();
    (reader.build().unwrap().next().unwrap().unwrap().column(0).clone(), chunk)
}

/// Null, empty and short rows around one of `longest` values.
fn ragged(random: &mut Rng, longest: usize) -> Layout {
    let mut layout = LayoutBuilder::new(1, 0);
    for row in 0..200 {
        match random.usize(..6) {
            _ if row == 100 => layout.push(&[longest]),
            0 => layout.push_null(),
            1 => layout.push(&[0]),
            _ => layout.push(&[random.usize(1..20)]),
        }
    }
    layout.finish().unwrap()
}

/// Returns the bits that the file spends on an id, if the chunk has a dictionary.
fn check_tokens(vocabulary: usize, longest: usize, codec: Codec) -> Option<usize> {
    let mut random = Rng::with_seed(vocabulary as u64);
    let layout = Arc::new(ragged(&mut random, longest));
    let mut ids: Vec<i32> = (0..layout.values()).map(|_| random.i32(0..vocabulary as i32)).collect();
    ids[0] = vocabulary as i32 - 1;
    let column = match vocabulary {
        ..=65_536 => HostColumn::from_vec(layout.clone(), ids.iter().map(|&id| id as u16).collect()),
        _ => HostColumn::from_vec(layout.clone(), ids.clone()),
    };
    let (read, chunk) = round_trip(ColumnKind::Tokens { vocabulary }, column, codec);
    for (row, found) in read.as_list::<i32>().iter().enumerate() {
        let found = found.as_ref().map(|found| &found.as_primitive::<Int32Type>().values()[..]);
        assert!(found == layout.is_valid(row).then(|| &ids[layout.range(row)]), "row {row} of {vocabulary} {codec:?}");
    }
    chunk.dictionary_page_offset().map(|_| (chunk.uncompressed_size() as usize - 4 * vocabulary) * 8 / ids.len())
}

#[test]
fn ids_take_the_bits_that_their_vocabulary_needs() {
    for (vocabulary, bits) in [(3, 16), (65_536, 16), (65_537, 17), (131_073, 18), (262_145, 19)] {
        assert_eq!(check_tokens(vocabulary, PAGE_BYTES / 2 + 140_001, Codec::None), Some(bits));
    }
}

#[test]
fn compressed_ids_take_whole_bytes() {
    for codec in [Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        assert_eq!(check_tokens(1000, 30_000, codec), Some(16));
    }
    assert_eq!(check_tokens(65_537, 300_001, Codec::Zstd), Some(24));
}

#[test]
fn a_small_chunk_has_no_dictionary() {
    assert_eq!(check_tokens(50_257, 10, Codec::None), None);
    assert_eq!(check_tokens(128_256, 10, Codec::Snappy), None);
}

#[test]
fn a_page_of_only_null_and_empty_rows_is_read() {
    let mut layout = LayoutBuilder::new(1, 4);
    layout.push(&[0]);
    layout.push(&[PAGE_BYTES]);
    layout.push_null();
    layout.push(&[0]);
    let column = HostColumn::from_vec(layout.finish().unwrap(), vec![7u16; PAGE_BYTES]);
    let (read, _) = round_trip(ColumnKind::Tokens { vocabulary: 8 }, column, Codec::None);
    let lengths: Vec<_> = read.as_list::<i32>().iter().map(|row| row.map(|ids| ids.len())).collect();
    assert_eq!(lengths, [Some(0), Some(PAGE_BYTES), None, Some(0)]);
}

fn nested_json(array: &ArrayRef) -> Value {
    match array.as_list_opt::<i32>() {
        Some(lists) => lists.iter().map(|row| row.map_or(Value::Null, |row| nested_json(&row))).collect(),
        None => json!(arrow_cast::cast(array, &DataType::Float64).unwrap().as_primitive::<Float64Type>().values()[..]),
    }
}

#[test]
fn tensors_keep_their_axes_even_empty_ones() {
    let mut layout = LayoutBuilder::new(3, 6);
    layout.push(&[2, 1, 2]);
    layout.push_null();
    for shape in [[0, 2, 2], [2, 0, 2], [1, 2, 0], [1, 2, 1]] {
        layout.push(&shape);
    }
    let layout = Arc::new(layout.finish().unwrap());
    let expected = json!([[[[1.0, 2.0]], [[3.0, 4.0]]], null, [], [[], []], [[[], []]], [[[5.0], [6.0]]]]);
    let values = || (1..=6u8).map(f32::from);
    let columns = [
        HostColumn::from_vec(layout.clone(), values().map(half::f16::from_f32).collect()),
        HostColumn::from_vec(layout.clone(), values().collect()),
        HostColumn::from_vec(layout.clone(), values().map(|value| value as i64).collect()),
    ];
    for (column, dtype) in columns.into_iter().zip([DType::F16, DType::F32, DType::I64]) {
        let kind = ColumnKind::Tensor(TensorType { dtype, shape: vec![None; 3] });
        assert_eq!(nested_json(&round_trip(kind, column, Codec::None).0), expected, "{dtype}");
    }
}
