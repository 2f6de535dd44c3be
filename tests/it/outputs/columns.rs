//! Plain Parquet output.

use std::fs::File;
use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Int8Type, Int64Type};
use arrow_array::*;
use arrow_schema::{DataType, Field};
use parquet::basic::Compression;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::corpus::{Corpus, OUTPUT, pipeline};
use crate::support::Scratch;
use crate::support::data::{column, lists, row_numbers, scalar_rows, strings, table, token_rows};

pub const COPY: &str = "[input]\npath = \"in\"\n[output]\npath = \"out\"\n";

fn footer(scratch: &Scratch) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&File::open(scratch.path(OUTPUT)).unwrap()).unwrap()
}

/// Four rows of many types, the third null.
pub fn assorted() -> RecordBatch {
    let floats = [Some(vec![Some(1.5), Some(-2.0)]), Some(vec![Some(0.0), Some(8.0)]), None, Some(vec![Some(3.0); 2])];
    let halves = [Some(vec![half::f16::ONE]), Some(vec![]), None, Some(vec![half::f16::MAX; 3])];
    let holes = [Some(vec![Some(1.0), None]), Some(vec![]), None, Some(vec![Some(2.0)])];
    let words = [Some("a long word that no view holds inline"), Some(""), None, Some("é")];
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for word in words {
        if let Some(word) = word {
            map.keys().append_value(word);
            map.values().append_value(word.len() as i32);
        }
        map.append(word.is_some()).unwrap();
    }
    let required = Field::new("element", DataType::Float32, false);
    let required =
        arrow_cast::cast(&lists::<Float32Type>(&vec![Some(vec![4.0]); 4]), &DataType::LargeList(required.into()));
    table(vec![
        ("id", row_numbers(4)),
        ("fixed", Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(floats, 2))),
        ("halves", lists::<Float16Type>(&halves)),
        ("holes", Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(holes))),
        ("required", required.unwrap()),
        ("view", Arc::new(StringViewArray::from_iter(words))),
        ("label", Arc::new(DictionaryArray::<Int8Type>::from_iter(words))),
        ("map", Arc::new(map.finish())),
        ("pair", Arc::new(StructArray::from(table(vec![("n", row_numbers(4)), ("word", strings(words))])))),
        (
            "when",
            Arc::new(TimestampMillisecondArray::from(vec![Some(1), Some(2), None, Some(4)]).with_timezone("+01:00")),
        ),
    ])
}

/// Checks that `found` has the values of `expected`, whatever its kinds of list and string.
#[track_caller]
pub fn assert_same_values(found: &RecordBatch, expected: &RecordBatch) {
    assert_eq!(found.num_columns(), expected.num_columns());
    for (field, array) in expected.schema().fields().iter().zip(expected.columns()) {
        let found = column(found, field.name());
        assert_eq!(found, &arrow_cast::cast(array, found.data_type()).unwrap(), "column {}", field.name());
    }
}

#[test]
fn every_codec_gives_the_same_ids() {
    let corpus = Corpus::mixed(300);
    let zstd = Compression::ZSTD(Default::default());
    let cases = [
        ("auto", [Compression::SNAPPY, Compression::UNCOMPRESSED]),
        ("none", [Compression::UNCOMPRESSED; 2]),
        ("snappy", [Compression::SNAPPY; 2]),
        ("lz4", [Compression::LZ4_RAW; 2]),
        ("zstd", [zstd; 2]),
    ];
    for (name, codecs) in cases {
        corpus.scratch.run(&pipeline(&format!("compression = \"{name}\""))).afresh().succeeds();
        assert_eq!(token_rows(&corpus.scratch.read_parquet(OUTPUT), "input_ids"), corpus.ids, "{name}");
        let found: Vec<_> = footer(&corpus.scratch).row_group(0).columns().iter().map(|c| c.compression()).collect();
        assert_eq!(found, codecs, "{name}");
    }
}

#[test]
fn tiny_batches_share_a_row_group() {
    let corpus = Corpus::mixed(70_000);
    corpus.scratch.run(&pipeline("")).batch_bytes(200).succeeds();
    assert_eq!(token_rows(&corpus.scratch.read_parquet(OUTPUT), "input_ids"), corpus.ids);
    assert_eq!(footer(&corpus.scratch).num_row_groups(), 1);
}

#[test]
fn small_and_large_batches_keep_their_order() {
    let corpus = Corpus::with_lengths(70_000, [5, 300_000, 7, 9, 280_000, 1].map(Some));
    corpus.scratch.run(&pipeline("")).batch_bytes(1).succeeds();
    let rows = corpus.scratch.read_parquet(OUTPUT);
    assert!(token_rows(&rows, "input_ids") == corpus.ids);
    assert_eq!(column(&rows, "id"), &row_numbers(6));
    assert!(footer(&corpus.scratch).num_row_groups() > 1);
}

#[test]
fn untouched_columns_keep_their_values_in_types_that_readers_take() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/docs.parquet", &assorted());
    for batch_bytes in [1, 1 << 20] {
        scratch.run(COPY).afresh().batch_bytes(batch_bytes).succeeds();
        let rows = scratch.read_parquet(OUTPUT);
        assert_same_values(&rows, &assorted());
        assert!(matches!(column(&rows, "fixed").data_type(), DataType::List(_)));
        assert_eq!(column(&rows, "view").data_type(), &DataType::Utf8);
    }
}

#[test]
fn provenance_counts_rows_of_the_input_even_dropped_ones() {
    let corpus = Corpus::mixed(300);
    let filter = "provenance = true\ncolumns = [\"id\"]\n[[stage]]\nop = \"filter\"\ncolumn = \"id\"\nmin = 390";
    corpus.scratch.run(&pipeline(filter)).batch_bytes(500).succeeds();
    let rows = corpus.scratch.read_parquet(OUTPUT);
    assert_eq!(scalar_rows::<Int64Type>(&rows, "source_row"), (390..400).map(Some).collect::<Vec<_>>());
    assert_eq!(column(&rows, "id"), column(&rows, "source_row"));
    assert!(column(&rows, "source_file").as_string::<i32>().iter().all(|name| name == Some("docs.parquet")));
}

#[test]
fn no_rows_give_a_file_with_the_schema() {
    let corpus = Corpus::with_lengths(300, []);
    for (output, second) in [("", "input_ids"), ("pack = { length = 8 }\nshuffle = { seed = 1 }", "seq_lengths")] {
        corpus.scratch.run(&pipeline(output)).afresh().succeeds();
        let rows = corpus.scratch.read_parquet(OUTPUT);
        assert_eq!((rows.num_rows(), rows.schema().field(1).name().as_str()), (0, second));
    }
}
