//! A folder of files that were written by different tools.

use arrow_ipc::writer::StreamWriter;
use arrow_schema::DataType;

use super::*;
use crate::gpu::double;

fn write_mixed_folder(scratch: &Scratch) {
    let rows = clean();
    scratch.write_parquet("in/a clean.parquet", &rows);
    let large = arrow_cast::cast(rows.column(1), &DataType::LargeUtf8).unwrap();
    let narrow = arrow_cast::cast(rows.column(0), &DataType::Int32).unwrap();
    scratch.write_parquet("in/lang=日本語/b.PARQUET", &table(vec![("text", large), ("id", narrow)]));
    scratch.write("in/c.jsonl", format!("\u{feff}{}", CLEAN_LINES.replace('\n', "\r\n\r\n")));
    scratch.write("in/d.jsonl.zst", zstd::encode_all(CLEAN_LINES.as_bytes(), 1).unwrap());
    let mut stream = StreamWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    stream.write(&rows).unwrap();
    scratch.write("in/e.arrow", stream.into_inner().unwrap());
    for note in ["_SUCCESS", ".c.jsonl.crc", "dataset_info.json", "README.md"] {
        scratch.write(&format!("in/{note}"), "{}");
    }
}

#[test]
fn every_file_of_a_mixed_folder_gives_what_the_clean_one_does_on_every_back_end() {
    let scratch = Scratch::new();
    write_mixed_folder(&scratch);
    let mut expected = None;
    for device in ["cpu", "hip"] {
        scratch.run_on(device, &pipeline("", "")).afresh().envs(double::environment(64)).succeeds();
        let outputs = scratch.files("out/data");
        assert_eq!(outputs, ["a clean", "c", "d", "e", "lang=日本語/b"].map(|stem| format!("{stem}.parquet")));
        for name in outputs {
            let rows = scratch.read_parquet(format!("out/data/{name}"));
            assert_eq!(rows.num_rows(), TEXTS.len());
            assert_eq!(&rows, expected.get_or_insert(rows.clone()), "{name} on {device}");
        }
    }
}

#[test]
fn files_with_no_rows_give_outputs_with_the_same_schema() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", "");
    scratch.write_parquet("in/b.parquet", &clean().slice(0, 0));
    scratch.write("in/c.jsonl", CLEAN_LINES);
    scratch.run(&pipeline("", "")).succeeds();
    let [a, b, c] = ["a", "b", "c"].map(|stem| scratch.read_parquet(format!("out/data/{stem}.parquet")));
    assert_eq!([a, b], [c.slice(0, 0), c.slice(0, 0)]);
}

#[test]
fn a_column_that_only_a_later_file_has_is_never_silently_lost() {
    let wider = table(vec![("id", row_numbers(1)), ("text", strings([Some("a")])), ("url", strings([Some("b")]))]);
    for is_json in [false, true] {
        let scratch = Scratch::new();
        scratch.write_parquet("in/a.parquet", &clean());
        match is_json {
            true => drop(scratch.write("in/b.jsonl", r#"{"id":0,"text":"a","url":"b"}"#)),
            false => scratch.write_parquet("in/b.parquet", &wider),
        }
        scratch.run(&pipeline("", "")).succeeds();
        let urls = ["a", "b"].map(|part| scratch.read_parquet(format!("out/data/{part}.parquet"))["url"].clone());
        assert_eq!(urls, [strings([None::<&str>; 4]), strings([Some("b")])]);
        let report = scratch.run(&pipeline("", "columns = ['id', 'ids']")).afresh().succeeds().json();
        assert_eq!(report["rows_out"], 5);
    }
}
