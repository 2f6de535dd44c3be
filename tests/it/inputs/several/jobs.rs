//! Reruns, shards and the other commands, on several inputs.

use serde_json::json;

use super::{RENAME, corpus, tokenize, two};
use crate::support::Scratch;
use crate::support::data::string_rows;

const DEDUP: &str = "[[stage]]\nop = 'dedup'\ninput = 'text'\nmethod = 'exact'";

#[test]
fn a_table_comes_and_goes_as_files_do_but_its_settings_are_kept() {
    let scratch = corpus();
    scratch.write("n/c.jsonl", r#"{"id":9,"body":"news"}"#);
    let filter = |only: &str| format!("[[stage]]\nop = 'filter'\nwhere = 'length(text) > 5'\nonly = [{only}]");
    let before = two("", RENAME, &filter("'web'"), "");
    let with_news = |keys: &str, only: &str| {
        format!("[[input]]\nname = 'news'\npath = 'n'\n{keys}\n{}", two("", RENAME, &filter(only), ""))
    };
    let files = |pipeline: &str| {
        let report = scratch.run(pipeline).succeeds().json();
        json!([report["files_done"], report["files_skipped"], report["complete"]])
    };
    assert_eq!(files(&before), json!([2, 0, true]));
    let after = with_news("rename.body = 'text'", "'web', 'news'");
    assert_eq!(files(&after), json!([1, 2, true]));
    assert_eq!(files(&after), json!([0, 3, true]));

    let changed = with_news("rename.body = 'text'\ntypes.id = 'string'", "'web', 'news'");
    scratch.run(&changed).fails(2).says(&["a different pipeline", "input[news].types.id: was not set"]);
    scratch.run(&with_news("rename.body = 'text'", "'web'")).fails(2).says(&["input[news].stage.1.only"]);

    assert_eq!(files(&before), json!([0, 2, false]));
    scratch.run(&before).args(["--prune"]).fails(2).says(&["news/c.parquet", "add --force"]);
    assert_eq!(scratch.run(&before).args(["--prune", "--force"]).succeeds().json()["complete"], true);
    assert_eq!(scratch.files("out/data"), ["code/x/b.parquet", "web/a.parquet"]);
}

#[test]
fn a_pin_that_could_change_a_verdict_makes_another_pipeline() {
    let scratch = Scratch::new();
    scratch.write("w/a.jsonl", r#"{"id":1,"score":0.1}"#);
    scratch.write("c/b.jsonl", r#"{"id":2}"#);
    let filter = "[[stage]]\nop = 'filter'\ncolumn = 'score'\nmin = 0.1\nonly = ['web']";
    scratch.run(&two("", "", filter, "")).succeeds();
    assert_eq!(scratch.run(&two("types.score = 'float64'", "", filter, "")).succeeds().json()["files_skipped"], 2);
    scratch.run(&two("types.score = 'float16'", "", filter, "")).fails(2).says(&["input[web].types.score"]);
}

#[test]
fn on_error_is_each_tables_own() {
    for stages in [tokenize(), DEDUP.to_owned()] {
        let scratch = corpus();
        scratch.write("c/bad.jsonl", "{\"content\":\"a\"}\n{\"content\":\"b\"}\nnot JSON\n");
        let (skip, code_skips) = ("on_error = 'skip'", format!("{RENAME}\non_error = 'skip'"));
        scratch.run(&two(skip, RENAME, &stages, "")).fails(1).says(&["bad.jsonl, line 3", "its [[input]] (`code`)"]);
        let preview = scratch.rocpipe(&["preview", "pipeline.toml", "--device", "cpu", "--json"]).succeeds().json();
        assert!(preview["warnings"].to_string().contains("(`code`)"), "{preview}");
        let report = scratch.run(&two("", &code_skips, &stages, "")).afresh().succeeds().json();
        assert_eq!(report["rows_dropped"], json!({"invalid_json": 1}));

        scratch.write("w/cut.parquet", "PAR1");
        scratch.run(&two("", &code_skips, &stages, "")).afresh().fails(1).says(&["cut.parquet"]);
        assert_eq!(scratch.files("out/data"), [""; 0]);
        scratch.run(&two(skip, &code_skips, &stages, "")).afresh().fails(1).says(&["cut.parquet"]);
        assert_eq!(scratch.files("out/data").len(), 3);
    }
}

#[test]
fn shards_find_duplicates_across_inputs_and_inspect_quotes_both() {
    let scratch = corpus();
    scratch.write("c/y.jsonl", r#"{"content":"one two"}"#);
    let pipeline = two("", RENAME, DEDUP, "rejected = true");
    for shard in ["0/2", "1/2"].repeat(3) {
        scratch.run(&pipeline).args(["--shard", shard]).succeeds();
    }
    scratch.rocpipe(&["verify", "pipeline.toml"]).succeeds();
    let inspected = scratch.rocpipe(&["inspect", "out", "--json"]).succeeds().json();
    let pair = &inspected["duplicates"][0]["examples"][0];
    assert_eq!(pair["equal"], true, "{pair}");
    let mut files = [&pair["kept"]["file"], &pair["duplicate"]["file"]].map(|file| file.as_str().unwrap());

    let rejected = scratch.read_parquet(format!("out/_rejected/{}", files[1].replace(".jsonl", ".parquet")));
    assert_eq!(string_rows(&rejected, "source_file"), [Some(files[1].to_owned())]);
    assert_eq!(string_rows(&rejected, "text"), [Some("one two".to_owned())]);
    files.sort_unstable();
    assert_eq!(files, ["code/y.jsonl", "web/a.parquet"]);
}

#[test]
fn a_preview_samples_even_a_tiny_input() {
    let scratch = Scratch::new();
    for file in 0..60 {
        scratch.write(&format!("w/{file}.jsonl"), "{\"text\":\"a long enough page\"}\n".repeat(200));
    }
    scratch.write("c/b.jsonl", "{\"content\":\"x\"}\n".repeat(20));
    let filter = "[[stage]]\nop = 'filter'\nwhere = 'length(text) > 1'";
    scratch.write("pipeline.toml", two("", RENAME, filter, ""));
    let preview = scratch.rocpipe(&["preview", "pipeline.toml", "--device", "cpu", "--json", "--rows", "60"]);
    let preview = preview.succeeds().json();
    assert!(preview["rows_dropped"]["filter"].as_u64().unwrap() >= 5, "{preview}");
    assert_eq!(preview["estimates"]["rows_dropped"], json!({"filter": 20}), "{preview}");
}
