//! Damaged files end in an error or in bad rows: never in a panic, a hang or a huge allocation.

use arrow_ipc::CompressionType;
use arrow_ipc::writer::IpcWriteOptions;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{ColumnChunkMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::WriterVersion;

use super::*;
use crate::error::Error;
use crate::limits::NESTING;

/// Where the footer of a Parquet file starts.
fn footer_start(file: &[u8]) -> usize {
    file.len() - 8 - u32::from_le_bytes(*file[file.len() - 8..].first_chunk().unwrap()) as usize
}

pub(super) fn edit_footer(file: &mut Vec<u8>, edit: impl Fn(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder) {
    let footer = file.split_off(footer_start(file));
    let mut metadata = ParquetMetaDataReader::decode_metadata(&footer[..footer.len() - 8]).unwrap().into_builder();
    let mut groups = metadata.take_row_groups();
    for column in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        *column = edit(column.clone().into_builder()).build().unwrap();
    }
    ParquetMetaDataWriter::new(file, &metadata.set_row_groups(groups).build()).finish().unwrap();
}

fn sample() -> RecordBatch {
    table(vec![
        ("text", array("Utf8", &r#""one" "two" null "three three three three" "#.repeat(8))),
        ("vector", array("List(Float32)", &"[1, 2] [] null [3] ".repeat(8))),
        ("meta", array(r#"Struct("n": Int64, "tags": List(Utf8))"#, &r#"{"n": 1, "tags": ["a"]} null "#.repeat(16))),
    ])
}

fn plan_for(file: &TestFile) -> Arc<Plan> {
    file.plan(vec![
        ("text", ReadAs::Text),
        ("vector", ReadAs::Tensor(DeclaredTensor::default())),
        ("meta", ReadAs::PassThrough),
    ])
}

fn sample_files() -> Vec<(&'static str, Vec<u8>)> {
    let small_pages = || WriterProperties::builder().set_write_batch_size(8).set_data_page_row_count_limit(8);
    let delta =
        small_pages().set_dictionary_enabled(false).set_column_encoding("text".into(), Encoding::DELTA_BYTE_ARRAY);
    let compressed = IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME)).unwrap();
    let mut json = arrow_json::LineDelimitedWriter::new(Vec::new());
    json.write(&sample()).unwrap();
    let json = json.into_inner();
    let rows: Vec<serde_json::Value> = serde_json::Deserializer::from_slice(&json).into_iter().flatten().collect();
    let xz = liblzma::encode_all(&json[..], 0).unwrap();
    let mut bzip2 = Vec::new();
    std::io::copy(&mut bzip2::read::BzEncoder::new(&json[..], bzip2::Compression::fast()), &mut bzip2).unwrap();
    vec![
        ("a.parquet", parquet_bytes(&sample(), small_pages().build())),
        ("a.parquet", parquet_bytes(&sample(), small_pages().set_compression(Compression::SNAPPY).build())),
        ("a.parquet", parquet_bytes(&sample(), delta.set_writer_version(WriterVersion::PARQUET_2_0).build())),
        ("a.arrow", stream_bytes(&sample(), 16, IpcWriteOptions::default())),
        ("a.arrow", stream_bytes(&sample(), 16, compressed)),
        ("a.jsonl", json),
        ("a.json", serde_json::to_vec_pretty(&rows).unwrap()),
        ("a.jsonl.xz", xz),
        ("a.jsonl.bz2", bzip2),
    ]
}

/// Set `ROCPIPE_TEST_ROUNDS` for a longer search.
#[test]
fn seeded_mutations_give_rows_or_an_error_that_names_the_file() {
    let rounds = std::env::var("ROCPIPE_TEST_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    for (name, clean) in sample_files() {
        let plan = plan_for(&TestFile::new(name, &clean));
        let mut noticed = 0;
        for seed in 0..rounds {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut bytes = clean.clone();
            let at = random.usize(..bytes.len() - 5);
            match random.u8(..8) {
                0 => bytes.truncate(at),
                1 => bytes[at..at + 5].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x07]),
                2..5 => bytes[at] ^= 1 << random.u8(..8),
                _ => bytes[at] = random.u8(..),
            }
            match TestFile::new(name, bytes).read(&plan, [200, ONE_BATCH][seed as usize % 2]) {
                Ok(loaded) => noticed += u64::from(!loaded.bad_rows().is_empty()),
                Err(Error::Input { file, .. }) if file.ends_with(name) => noticed += 1,
                Err(other) => panic!("{name}, seed {seed}: {other}"),
            }
        }
        assert!(noticed > rounds / 5, "{name}: {noticed} of {rounds} were noticed");
    }
}

#[test]
fn a_header_that_claims_more_than_the_file_holds_is_refused() {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let clean = parquet_bytes(&sample(), properties);
    let plan = plan_for(&TestFile::new("a.parquet", &clean));
    let error_text = |bytes: &[u8]| TestFile::new("a.parquet", bytes).error_text(&plan);

    let long_footer = [&clean[..clean.len() - 8], &u32::MAX.to_le_bytes(), b"PAR1"].concat();
    assert!(error_text(&long_footer).contains("claims a footer of 4294967295"));

    let mut long_column = clean.clone();
    edit_footer(&mut long_column, |column| column.set_total_compressed_size(1 << 50));
    assert!(error_text(&long_column).contains("column `text` of row group 0 lies outside the file"));

    // The first page's header: its type, and then its uncompressed size in one byte, which becomes five.
    let mut large_page = [&clean[..7], &[0xfe, 0xff, 0xff, 0xff, 0x0f], &clean[8..]].concat();
    edit_footer(&mut large_page, |column| column);
    let text = error_text(&large_page);
    assert!(
        text.contains("column `text` is damaged in row group 0") && text.contains("claims to hold 2147483647"),
        "{text}"
    );
}

#[test]
fn a_schema_nested_past_the_limit_is_refused_before_it_is_parsed() {
    let nested = |groups: usize| {
        // Version 1, and a list of `groups + 1` nodes. Each group is optional, is named "g" and has one child.
        let count = groups + 1;
        let mut footer = vec![0x15, 2, 0x19, 0xfc, count as u8 | 0x80, (count >> 7) as u8 | 0x80, (count >> 14) as u8];
        footer.extend([0x35, 2, 0x18, 1, b'g', 0x15, 2, 0].repeat(groups));
        // An optional INT32 named "x"; then no rows and no row groups.
        footer.extend([0x15, 2, 0x25, 2, 0x18, 1, b'x', 0, 0x16, 0, 0x19, 0x0c, 0]);
        let file =
            TestFile::new("a.parquet", [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat());
        schema(&file.entry).map(drop).map_err(|error| error.to_string())
    };
    // The root is a group too.
    assert_eq!(nested(NESTING + 1), Ok(()));
    for groups in [NESTING + 2, 200_000] {
        assert!(nested(groups).unwrap_err().contains("nested more than"));
    }
}
