//! What readers and raw batches report to the memory budget, and the copies that they avoid.

use std::io::Write;

use arrow_array::{Int64Array, StringArray};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::IpcWriteOptions;
use parquet::basic::Compression;
use parquet::file::properties::EnabledStatistics;

use super::*;
use crate::batch::Origin;
use crate::source::Reader;

const MIB: usize = 1 << 20;

fn reader(file: &TestFile, plan: &Arc<Plan>) -> Box<dyn Reader> {
    open(&file.entry, &split(&file.entry).unwrap()[0], plan).unwrap()
}

fn text_reader(file: &TestFile) -> Box<dyn Reader> {
    reader(file, &file.plan(vec![("text", ReadAs::Text)]))
}

/// The reported size of each batch, and the batch.
fn batches(mut reader: Box<dyn Reader>, target: usize) -> Vec<(usize, Batch)> {
    let options = LoadOptions { pool: &HostPool::new(0), on_device: &[] };
    let raw = std::iter::from_fn(|| reader.next(target).unwrap());
    raw.map(|raw| (raw.decoded_bytes(), raw.load(&options).unwrap())).collect()
}

/// Rows of 1,000 bytes that compress well.
fn texts(rows: usize) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..rows).map(|row| format!("{row:1000}"))))
}

#[test]
fn a_json_reader_holds_the_window_that_its_zstd_frame_asks_for() {
    let lines = "{\"text\":\"a\"}\n".repeat(300_000);
    let held = |bytes: &[u8]| reader(&TestFile::new("a.jsonl", bytes), &text_plan()).held_bytes(MIB);
    let streamed = |window_log| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(window_log).unwrap();
        encoder.write_all(lines.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let plain = held(lines.as_bytes());
    assert!((MIB / 4..MIB).contains(&plain), "{plain}");
    assert_eq!(held(&streamed(27)) - held(&streamed(20)), 127 * MIB);
    assert_eq!(held(&[b"\x50\x2a\x4d\x18\x02\0\0\0ab", &streamed(27)[..]].concat()), held(&streamed(27)));
    // A frame that states its size needs no larger window than that.
    assert!(held(&zstd::bulk::compress(&lines.as_bytes()[..1300], 19).unwrap()) < plain + MIB);
}

fn text_plan() -> Arc<Plan> {
    TestFile::new("a.jsonl", r#"{"text":"a"}"#).plan(vec![("text", ReadAs::Text)])
}

#[test]
fn json_that_grows_when_it_is_decoded_comes_in_batches_of_the_target_size() {
    const TARGET: usize = 64 << 10;
    let numbers = format!("{{\"x\":[{}0]}}\n", "0,".repeat(99)).repeat(500);
    let sparse: String = (0..500).map(|row| format!("{{\"x\":{{\"k{}\":1}}}}\n", row % 100)).collect();
    for lines in [numbers, sparse] {
        let file = TestFile::new("a.jsonl", lines);
        for (reported, batch) in batches(reader(&file, &file.plan(vec![("x", ReadAs::PassThrough)])), TARGET) {
            // Each row has 100 integers, or nulls in their place.
            assert!((batch.rows() * 800..TARGET + 2000).contains(&reported), "{reported} for {} rows", batch.rows());
        }
    }
}

#[test]
fn the_schema_comes_from_exactly_the_lines_that_start_within_the_sample() {
    // Each line before the last counts for its bytes, those of the blank line after it, and 32 more.
    const LINES: usize = 4096;
    let line = |len: usize| format!("{{\"a\":\"{}\"}}\n\n", "x".repeat(len - 32 - 10));
    for (shortened_by, columns) in [(0, 1), (1, 2)] {
        let lines = line(4096 - shortened_by) + &line(4096).repeat(LINES - 1) + "{\"b\":1}\n{\"c\":1}\n";
        assert_eq!(schema(&TestFile::new("a.jsonl", lines).entry).unwrap().fields().len(), columns);
    }
}

#[test]
fn a_file_that_starts_with_odd_lines_is_judged_by_the_larger_sample() {
    let lines = |odd, good| "{\"text\":1}\n".repeat(odd) + &"{\"text\":\"a\"}\n".repeat(good);
    let loaded = TestFile::new("b.jsonl", lines(7000, 7000)).read(&text_plan(), ONE_BATCH).unwrap();
    assert_eq!(loaded.bad_rows().len(), 7000);
    assert!(
        TestFile::new("b.jsonl", lines(7001, 7000)).error_text(&text_plan()).contains("most of its lines do not fit")
    );
}

#[test]
fn an_arrow_reader_holds_two_of_its_largest_record_batches_decompressed() {
    let rows = table(vec![("text", texts(3001))]);
    for codec in [None, Some(CompressionType::ZSTD)] {
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        let mut writer =
            arrow_ipc::writer::StreamWriter::try_new_with_options(Vec::new(), &rows.schema(), options).unwrap();
        [(0, 1), (1, 2000), (2001, 1000)].iter().for_each(|&(at, len)| writer.write(&rows.slice(at, len)).unwrap());
        let held = text_reader(&TestFile::new("a.arrow", writer.into_inner().unwrap())).held_bytes(MIB);
        assert!((4_000_000..4_200_000).contains(&held), "{held} with {codec:?}");
    }
}

#[test]
fn a_narrow_arrow_column_is_charged_for_the_messages_that_it_keeps() {
    let rows = table(vec![("id", Arc::new(Int64Array::from_iter_values(0..3000))), ("text", texts(3000))]);
    let file = TestFile::new("a.arrow", stream_bytes(&rows, 50, Default::default()));
    for (reported, batch) in batches(reader(&file, &file.plan(vec![("id", ReadAs::PassThrough)])), 100_000) {
        assert!(reported < 101_000 && batch.rows() * 1000 <= 3 * reported, "{reported} for {} rows", batch.rows());
    }
}

#[test]
fn a_parquet_page_is_held_only_if_it_is_too_large_for_one_batch() {
    const PAGE: usize = 3_000_000;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_data_page_size_limit(usize::MAX)
        .set_write_batch_size(3000)
        .set_data_page_row_count_limit(3000);
    let file = TestFile::new("a.parquet", parquet_bytes(&table(vec![("text", texts(6000))]), properties.build()));

    let whole_pages = text_reader(&file);
    assert!(whole_pages.held_bytes(MIB) < 10_000);
    let reported: Vec<usize> = batches(whole_pages, MIB).iter().map(|batch| batch.0).collect();
    assert!(reported.len() == 2 && reported.iter().all(|&bytes| bytes > PAGE), "{reported:?}");

    let mut shared_pages = text_reader(&file);
    shared_pages.set_max_batch_bytes(2 * MIB);
    assert!((PAGE..PAGE + 30_000).contains(&shared_pages.held_bytes(MIB)));
    // The batch that decompresses a page also accounts for that.
    let opens_page = |(reported, batch): &(usize, Batch)| *reported > batch.rows() * 1000 + PAGE / 3;
    let opening: Vec<_> = batches(shared_pages, MIB).into_iter().filter(opens_page).collect();
    assert_eq!(opening.iter().map(|(_, batch)| batch.origin().first_row).collect::<Vec<_>>(), [0, 3000]);
}

#[test]
fn a_parquet_reader_holds_its_footer_and_the_dictionary_of_a_split_row_group() {
    let rows = table(vec![("text", texts(3000))]);
    let held = |properties: parquet::file::properties::WriterPropertiesBuilder| {
        text_reader(&TestFile::new("a.parquet", parquet_bytes(&rows, properties.build()))).held_bytes(100_000)
    };
    assert!(held(WriterProperties::builder().set_dictionary_page_size_limit(4 * MIB)) > 3_000_000);
    assert!(held(WriterProperties::builder().set_max_row_group_row_count(Some(1))) > 3000 * 200);
}

#[test]
fn small_row_groups_of_repeated_strings_are_gathered_by_their_decoded_size() {
    let rows = table(vec![("text", Arc::new(StringArray::from(vec!["a".repeat(1000); 5000])))]);
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(100));
    let mut bytes = parquet_bytes(&rows, properties.set_statistics_enabled(EnabledStatistics::None).build());
    super::damage::edit_footer(&mut bytes, |column| column.set_unencoded_byte_array_data_bytes(None));
    for (reported, batch) in batches(text_reader(&TestFile::new("a.parquet", bytes)), MIB) {
        assert!((batch.rows() * 1000..=MIB).contains(&reported), "{reported} for {} rows", batch.rows());
    }
}

#[test]
fn a_huge_row_is_not_copied_unless_a_bad_row_leaves_a_gap() {
    let huge = vec![b'a'; 4 * MIB];
    let convert = |rows: &[&[u8]], data_type: &str| {
        let binary = arrow_array::BinaryArray::from_iter_values(rows);
        let array = arrow_cast::cast(&binary, &data_type.parse().unwrap()).unwrap().slice(1, rows.len() - 1);
        let origin = Origin { file: "a".into(), first_row: 0, lines: None };
        let column = import::text(&array, "text", &mut Batch::new(array.len(), origin, &HostPool::new(0))).unwrap();
        let is_shared = column.bytes.as_ptr() == import::byte_rows(&array)[0].unwrap().as_ptr();
        (is_shared, column.bytes.to_vec())
    };
    let joined = [&huge[..], b"end"].concat();
    assert!(convert(&[b"skipped", &huge, b"", b"end"], "LargeBinary") == (true, joined.clone()));
    assert!(convert(&[b"skipped", &huge, b"\xff", b"end"], "LargeBinary") == (false, joined));
    for data_type in ["BinaryView", "Dictionary(Int32, Binary)"] {
        assert!(convert(&[b"skipped", &huge], data_type) == (true, huge.clone()), "{data_type}");
    }
}

#[test]
fn a_json_batch_with_a_long_line_gives_the_same_rows_again_from_one_copy() {
    let lines = format!("{{\"id\":1,\"text\":\"a\"}}\n[]\n{{\"id\":3,\"text\":\"{}\"}}\n", "b".repeat(2 * MIB));
    let file = TestFile::new("a.jsonl", lines);
    let plan = file.plan(vec![("text", ReadAs::Text), ("id", ReadAs::PassThrough)]);
    let raw = reader(&file, &plan).next(ONE_BATCH).unwrap().unwrap();
    let options = LoadOptions { pool: &HostPool::new(0), on_device: &[] };
    let [first, again] = [(); 2].map(|()| Loaded(vec![raw.load(&options).unwrap()]));
    assert!(again.texts(0) == [Some("a".to_owned()), None, Some("b".repeat(2 * MIB))]);
    assert_eq!((&again.array(1), again.bad_rows()), (&array("Int64", "1 null 3"), vec!["line 2 invalid_json".into()]));
    assert_eq!(first.0[0].counts(), again.0[0].counts());
    let address = |loaded: &Loaded| loaded.0[0].host(ColumnId(0)).unwrap().bytes.as_ptr();
    assert_eq!(address(&first), address(&again));
}

#[test]
fn an_arrow_row_larger_than_the_target_is_a_batch_of_its_own() {
    let rows = ["a", "b", "c", &"d".repeat(5000), "e", "f"];
    let rows = table(vec![("text", Arc::new(StringArray::from_iter_values(rows)))]);
    let loaded = batches(text_reader(&TestFile::new("a.arrow", stream_bytes(&rows, 2, Default::default()))), 1000);
    assert_eq!(loaded.iter().map(|(_, batch)| batch.rows()).collect::<Vec<_>>(), [3, 1, 2]);
}
