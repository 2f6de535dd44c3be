//! The estimates, against real runs.

use std::io::Write;

use serde_json::Value;

use super::fixture::*;
use crate::support::Scratch;

const OUTPUTS: [&str; 5] = [
    "",
    "columns = [\"text\", \"input_ids\"]\ncompression = \"zstd\"\nshuffle = { seed = 1 }",
    "pack = { length = 512, mode = \"best_fit\", remainder = \"pad\", pad = 0 }",
    "pack = { length = 2048 }\nshuffle = { seed = 1 }",
    "format = \"megatron\"",
];

const STAGE_COUNTS: [&str; 8] =
    ["name", "rows_in", "rows_dropped", "rows_null", "bytes_in", "bytes_dropped", "bytes_out", "dropped_by_reason"];

#[track_caller]
fn assert_estimates_near_a_run(scratch: &Scratch, pipeline: &str, rows: usize, tolerance: f64) -> Value {
    let preview = preview_json(scratch, pipeline, rows);
    assert_eq!((&preview["exact"], &preview["rows_in"]), (&false.into(), &rows.into()));
    let run = scratch.run(pipeline).afresh().succeeds().json();
    let totals = ["/rows_in", "/rows_out", "/rows_dropped/filter", "/tokens", "/bytes_written"];
    for field in totals.into_iter().chain(["/stages/0/bytes_in", "/stages/0/bytes_out"]) {
        if let Some(expected) = run.pointer(field).filter(|&value| value != 0) {
            let what = format!("{field} of {:?}", pipeline.rsplit("\"out\"").next().unwrap());
            assert_near(preview["estimates"].pointer(field).unwrap(), expected.clone(), tolerance, &what);
        }
    }
    preview
}

#[test]
fn with_no_more_rows_than_the_sample_the_figures_are_a_runs() {
    let scratch = scratch();
    let mut rows = documents(1, 300, 0..40, 0.0..1.0);
    rows.iter_mut().step_by(17).for_each(|row| row.text = None);
    write_row_groups(&scratch, "in/a.parquet", &rows, 40);
    write_row_groups(&scratch, "in/empty.parquet", &[], 40);
    // More files than a sample is first spread over.
    for file in 0..150 {
        scratch.write(&format!("in/many/{file}.jsonl"), json_lines(&documents(file, 2, 0..900, 0.0..1.0)));
    }
    for output in OUTPUTS {
        let pipeline = pipeline(&[FILTERS, TOKENIZE], output);
        // The Parquet file is cut into several parts.
        let preview = preview(&scratch, &pipeline, &["--json", "--rows", "600"]).env("ROCPIPE_PART_BYTES", "3000");
        let preview = preview.succeeds().json();
        let run = scratch.run(&pipeline).env("ROCPIPE_PART_BYTES", "3000").afresh().succeeds().json();
        assert!(preview["exact"] == true && run["files_done"].as_u64().unwrap() > 152, "{run}");
        for field in ["rows_in", "rows_out", "rows_dropped", "tokens"] {
            assert_eq!([&preview[field], &preview["estimates"][field]], [&run[field]; 2], "{field} of {output}");
        }
        assert_eq!(preview["estimates"]["bytes_written"], run["bytes_written"], "{output}");
        let expected = fields(&run["stages"], &STAGE_COUNTS);
        for stages in [&preview["stages"], &preview["estimates"]["stages"]] {
            assert_eq!(fields(stages, &STAGE_COUNTS), expected, "{output}");
        }
    }
    assert_eq!(preview_json(&scratch, &pipeline(&[], ""), 599)["exact"], false);
}

#[test]
fn sources_that_differ_in_file_size_row_length_and_score_are_weighted() {
    let scratch = scratch();
    // Two files have most of the bytes, and hundreds of small ones have most of the rows.
    for file in 0..2 {
        write_row_groups(
            &scratch,
            &format!("in/books/{file}.parquet"),
            &documents(file, 700, 1500..2500, 0.4..1.0),
            200,
        );
    }
    for file in 0..120 {
        let rows = documents(file, 100 + file as usize, 10..50, 0.0..0.7);
        scratch.write(&format!("in/chat/{file:03}.jsonl"), json_lines(&rows));
    }
    for output in OUTPUTS {
        assert_estimates_near_a_run(&scratch, &pipeline(&[FILTERS, TOKENIZE], output), 4000, 0.06);
    }
}

#[test]
fn a_sample_too_small_for_a_dictionary_still_gives_the_size() {
    let scratch = scratch();
    // The file's 2 million ids take 2 bytes each. The sample's 30,000 by themselves would take 4.
    write_row_groups(&scratch, "in/a.parquet", &documents(1, 20_000, 90..110, 0.0..1.0), 5000);
    for output in ["columns = [\"input_ids\"]", "pack = { length = 2048 }"] {
        assert_estimates_near_a_run(&scratch, &pipeline(&[TOKENIZE], output), 300, 0.05);
    }
}

#[test]
fn the_footers_and_padding_of_small_files_are_counted_once_a_file() {
    let scratch = scratch();
    for file in 0..200 {
        write_row_groups(&scratch, &format!("in/{file:03}.parquet"), &documents(file, 30, 10..30, 0.0..1.0), 100);
    }
    for output in ["", "pack = { length = 2048, remainder = \"pad\", pad = 0 }"] {
        let preview = assert_estimates_near_a_run(&scratch, &pipeline(&[TOKENIZE], output), 1000, 0.05);
        assert_eq!(preview["warnings"].to_string().contains("padding"), !output.is_empty(), "{}", preview["warnings"]);
    }
}

#[test]
fn a_sorted_parquet_file_is_sampled_throughout() {
    let rows = [documents(1, 30_000, 20..60, 0.0..0.55), documents(2, 5000, 700..900, 0.45..1.0)];
    let rows: Vec<Document> = rows.into_iter().flatten().collect();
    for group_rows in [100, 35_000] {
        let scratch = scratch();
        write_row_groups(&scratch, "in/a.parquet", &rows, group_rows);
        let preview = assert_estimates_near_a_run(&scratch, &pipeline(&[FILTERS], "columns = [\"text\"]"), 4000, 0.06);
        assert_eq!(preview["estimates"]["rows_in"], 35_000);
    }
}

#[test]
fn a_long_stream_is_estimated_from_its_start_and_says_so() {
    let rows = documents(1, 1000, 500..1500, 0.0..1.0);
    let lines = json_lines(&rows);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(lines.as_bytes()).unwrap();
    let mut arrow = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &record_batch(&rows).schema()).unwrap();
    (0..8).for_each(|_| arrow.write(&record_batch(&rows)).unwrap());
    let streams = [
        ("jsonl", lines.repeat(8).into_bytes()),
        ("jsonl.gz", gzip.finish().unwrap().repeat(8)),
        ("jsonl.zst", zstd::encode_all(lines.as_bytes(), 1).unwrap().repeat(8)),
        ("arrow", arrow.into_inner().unwrap()),
    ];
    for (suffix, mut bytes) in streams {
        let scratch = scratch();
        scratch.write("in/0.jsonl", json_lines(&rows[..2]));
        // A reader that went to the end would fail.
        bytes.truncate(bytes.len() - 100);
        let first = scratch.write(&format!("in/1.{suffix}"), bytes);
        // Among this many files, each gets the smallest span, which is half of it.
        (2..=32).for_each(|file| std::fs::hard_link(&first, scratch.path(format!("in/{file}.{suffix}"))).unwrap());
        let preview = preview_json(&scratch, &pipeline(&[FILTERS], "columns = [\"score\"]"), 200);
        assert_near(&preview["estimates"]["rows_in"], 32 * 8000, 0.04, suffix);
        assert!(preview["notes"][0].as_str().unwrap().starts_with("Only the start of 32 files was sampled"));
    }
}
