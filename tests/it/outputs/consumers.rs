//! Our files, opened by the programs that users train with.

use std::fs;

use serde_json::{Value, json};

use super::columns::{COPY, assorted};
use super::corpus::{Corpus, pipeline};
use crate::support::{Scratch, repository};

/// Checks that every reader finds these columns in `out/`.
fn assert_read_by_all(scratch: &Scratch, expected: Value) {
    scratch.write("expected.json", expected.to_string());
    scratch.python(&repository("tests/it/outputs/consumers.py"), &["out", "expected.json"]);
}

/// Enough tokens for a dictionary and several pages, among null and empty rows.
fn large_corpus(vocabulary: i32) -> Corpus {
    let length = |row: usize| (row % 7 != 3).then_some(if row % 11 == 5 { 0 } else { row * 37 % 1500 });
    Corpus::with_lengths(vocabulary, (0..1200).map(length))
}

#[test]
#[ignore = "needs Python with pyarrow, Polars, DuckDB and datasets"]
fn token_pages_of_every_width_and_codec_are_read_exactly() {
    let cases =
        [(300, "auto"), (50_257, "lz4"), (128_256, "none"), (151_669, "none"), (262_145, "none"), (128_256, "zstd")];
    let all = Scratch::new();
    let mut ids = Vec::new();
    for (index, (vocabulary, codec)) in cases.into_iter().enumerate() {
        let corpus = large_corpus(vocabulary);
        corpus.scratch.run(&pipeline(&format!("compression = \"{codec}\""))).batch_bytes(8 << 20).succeeds();
        all.write(
            &format!("out/data/{index}.parquet"),
            fs::read(corpus.scratch.path("out/data/docs.parquet")).unwrap(),
        );
        ids.extend(corpus.ids);
    }
    assert_read_by_all(&all, json!({ "input_ids": ids }));
}

#[test]
#[ignore = "needs Python with pyarrow, Polars, DuckDB and datasets"]
fn a_packed_output_folder_is_read_exactly() {
    let corpus = large_corpus(50_257);
    corpus.scratch.run(&pipeline("pack = { length = 2048 }\nprovenance = true")).batch_bytes(100_000).succeeds();
    let stream: Vec<i32> = corpus.ids.iter().flatten().flatten().copied().collect();
    let rows: Vec<_> = stream.chunks(2048).collect();
    assert_read_by_all(&corpus.scratch, json!({ "source_file": vec!["docs.parquet"; rows.len()], "input_ids": rows }));
}

#[test]
#[ignore = "needs Python with pyarrow, Polars, DuckDB and datasets"]
fn tensors_and_untouched_columns_are_read_exactly() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/docs.parquet", &assorted());
    let columns = "columns = [\"fixed\", \"holes\", \"required\", \"view\", \"label\", \"rectified\"]";
    let stage = "[[stage]]\nop = \"relu\"\ninput = \"fixed\"\noutput = \"rectified\"";
    scratch.run(&format!("{COPY}{columns}\n{stage}\n[input.tensors.fixed]\nshape = [2, 1]")).succeeds();
    let words = json!(["a long word that no view holds inline", "", null, "é"]);
    let expected = json!({
        "fixed": [[1.5, -2.0], [0.0, 8.0], null, [3.0, 3.0]],
        "holes": [[1.0, null], [], null, [2.0]],
        "required": [[4.0], [4.0], [4.0], [4.0]],
        "view": words,
        "label": words,
        "rectified": [[[1.5], [0.0]], [[0.0], [8.0]], null, [[3.0], [3.0]]],
    });
    assert_read_by_all(&scratch, expected);
}
