//! What is refused in `[[input]]` tables, and where the message points.

use super::{RENAME, corpus, tokenize, two};

#[test]
fn a_name_must_be_one_visible_folder_of_its_own() {
    let (scratch, long) = (corpus(), format!("name = '{}'", "a".repeat(101)));
    let cases = [
        ("", "has no `name`"),
        ("name = 'WEB'", "there is already an input `web`"),
        ("name = ''", "this one is empty"),
        ("name = '_code'", "readers skip"),
        ("name = '..'", "readers skip"),
        ("name = 'lang=en'", "Hive partition"),
        ("name = 'a/b'", "only letters"),
        ("name = 3", "`name` has a wrong value"),
        (&long, "at most 100 bytes"),
    ];
    for (name, message) in cases {
        scratch.run(&two("", "", "", "").replace("name = 'code'", name)).fails(2).says(&[message, "pipeline.toml:"]);
    }
    assert_eq!(scratch.files("out"), [""; 0]);
}

#[test]
fn wrong_keys_are_reported_at_their_table() {
    let scratch = corpus();
    let cases = [
        ("weight = -1", "weight = nan", ["`weight` cannot be -1", "`weight` cannot be NaN"]),
        ("types.id = 'int64'", "types.id = 'string'", ["the input `web` pins `id` as int64", "pipeline.toml:8"]),
        ("tensors.id.shape = [1]", "tensors.id.shape = [2]", ["`web` gives `id` another shape", "pipeline.toml:8"]),
        ("", "rename.contnt = 'text'", ["no column `contnt` in the input `code`", "did you mean `content`"]),
        ("types.stars = 'int8'", "", ["no column `stars` in the input `web`", "pipeline.toml:4"]),
    ];
    for (web, code, messages) in cases {
        scratch.run(&two(web, code, "", "")).fails(2).says(&messages);
    }
    scratch.run(&two("", "", "", "").replace("'c'", "'d'")).fails(2).says(&["no input files", "pipeline.toml:7"]);
    scratch.run(&two("", "", "", "")).args(["--input", "w"]).fails(2).says(&["--input does not go with [[input]]"]);
    scratch.run("input = []\noutput.path = 'out'").fails(2).says(&["there is no input"]);
    scratch.run("input = { path = 'w', weight = 1 }\noutput.path = 'out'").fails(2).says(&["start with [[input]]"]);
}

#[test]
fn an_input_that_lacks_a_stages_column_is_named() {
    let run = corpus().run(&two("", "", &tokenize(), "")).fails(1);
    run.says(&["b.jsonl: it has no column `text`", "add `rename` under its [[input]] (`code`)"]);
}

#[test]
fn a_file_that_two_tables_list_gets_a_warning() {
    let scratch = corpus();
    std::os::unix::fs::symlink(scratch.path("w/a.parquet"), scratch.path("c/link.parquet")).unwrap();
    let warning = ["list the same files", "code/link.parquet is web/a.parquet"];
    scratch.run(&two("", "", "", "")).succeeds().says(&warning);
    scratch.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]).succeeds().says(&warning);

    std::fs::remove_file(scratch.path("c/link.parquet")).unwrap();
    std::fs::copy(scratch.path("w/a.parquet"), scratch.path("c/copy.parquet")).unwrap();
    assert!(!scratch.run(&two("", "", "", "")).afresh().succeeds().stderr.contains(warning[0]));
    // `content` is then there twice.
    scratch.run(&two("", RENAME, "", "")).afresh().fails(1).says(&["two columns named `text`"]);
}
