//! Mistakes in the stage's table, and changes to it.

use serde_json::json;

use super::{dedup, pipeline, write_rows};
use crate::support::Scratch;

/// A stage's keys, with « before the place to be marked, and what must be said of it.
const MISTAKES: &[(&str, &str)] = &[
    ("input = «'txt'", "did you mean `text`?"),
    ("input = «'n'", "is not text"),
    ("input = «['text', 'id']", "string"),
    ("method = «'fuzzy'", "minhash"),
    ("method = 'exact', seed = «2", "remove this key"),
    ("«threshold = 0.8", "band_size"),
    ("«band_sizes = 8", "did you mean `band_size`?"),
    ("ngram = «0", "use 1 to 64"),
    ("ngram = «65", "use 1 to 64"),
    ("ngram = «'5'", "number"),
    ("bands = «-1", "bands"),
    ("band_size = «0", "the default is 8"),
    ("bands = «200, band_size = 100", "at most 16384 hashes"),
    ("band_size = «2000", "`bands` × `band_size` is 28000"),
    ("seed = «1.5", "seed"),
    ("keep = «'last'", r#"{ max = "COLUMN" }"#),
    ("keep = «{ max = 'n', min = 'n' }", r#"{ max = "COLUMN" }"#),
    ("keep = «{ longest = 'text' }", r#"{ max = "COLUMN" }"#),
    ("keep = «{}", r#"{ max = "COLUMN" }"#),
    ("keep = { max = «1 }", "string"),
    ("keep = { max = «'length(text)' }", "`compute`"),
    ("keep = { min = «'list' }", "with a `compute` stage"),
    ("keep = { max = «'c_size' }, cluster = 'c'", "no column `c_size`"),
    ("within = «'meta'", "cannot be compared"),
    ("within = «'meta.dya'", "no column `meta.dya`"),
    ("within = «['n', 'id']", "string"),
    ("cluster = «'id'", "there is already a column `id`"),
    ("cluster = «'file'", "there is already a column `file_size`"),
    ("cluster = «true", "string"),
    ("cluster = «''", "empty"),
    ("flag = 'same', cluster = «'same'", "there is already a column `same`"),
    ("name = «''", "`name` is empty"),
    ("against = «1", "string"),
    ("against = ['old', «1]", "string"),
    ("against = «''", "empty"),
    ("against = «'in/a.jsonl'", "name a job's output folder"),
    ("against = «'ftp://old/'", "this URL cannot be used"),
];

fn one_row() -> Scratch {
    let scratch = Scratch::new();
    let row = json!({ "text": "a", "n": 1, "file_size": 1, "list": [1, 2], "meta": { "day": "x" } });
    write_rows(&scratch, "in", &["a.jsonl"], vec![row]);
    scratch
}

#[test]
fn each_mistake_is_marked_where_it_is_written() {
    let (scratch, mut wrong) = (one_row(), Vec::new());
    for (keys, advice) in MISTAKES {
        let stage = if keys.starts_with("input") { format!("op = 'dedup', {keys}") } else { dedup(&[keys]) };
        let pipeline = pipeline(&[stage], "");
        let column = pipeline.lines().nth(2).unwrap().find('«').unwrap() + 1;
        let said = scratch.run(&pipeline.replace('«', "")).afresh().finish();
        let (is_one, place) = (said.stderr.matches("error").count() == 1, format!("pipeline.toml:3:{column}\n"));
        let without_source =
            String::from_iter(said.stderr.split_inclusive('\n').filter(|line| !line.starts_with("3 |")));
        if !(said.code == Some(2) && is_one && without_source.contains(&place) && without_source.contains(advice)) {
            wrong.push(format!("expected {advice:?} for {keys} in\n{}", said.stderr));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    scratch.run(&pipeline(&["op = 'dedup'"], "")).fails(2).says(&["`input`", "pipeline.toml:3:"]);
}

#[test]
fn other_settings_are_another_pipeline_but_spelled_out_defaults_are_not() {
    let scratch = one_row();
    let run = |keys| scratch.run(&pipeline(&[dedup(&[keys])], ""));
    run("").succeeds();
    let defaults = "method = 'minhash', ngram = 5, bands = 14, band_size = 8, seed = 1, keep = 'first', against = []";
    assert_eq!(run(defaults).succeeds().json()["files_skipped"], 1);
    let changes = "method = 'exact'; ngram = 4; bands = 13; band_size = 7; seed = 2; within = 'n'; keep.max = 'n'";
    changes.split("; ").for_each(|keys| _ = run(keys).fails(2).says(&["--overwrite"]));
    run("keep.max = 'n'").afresh().succeeds();
    ["keep.min = 'n'", "keep.max = 'file_size'", ""]
        .into_iter()
        .for_each(|keys| _ = run(keys).fails(2).says(&["--overwrite"]));
}
