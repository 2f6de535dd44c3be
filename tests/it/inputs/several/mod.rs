//! `[[input]]` tables: their files' names, and the one schema that their columns get.

mod jobs;
mod mistakes;

use serde_json::json;

use super::{array, assert_written, written};
use crate::gpu::double;
use crate::support::data::{string_rows, strings, table};
use crate::support::{Scratch, repository};

/// The inputs `web` and `code`, with further keys for each, and for the output.
fn two(web: &str, code: &str, stages: &str, output: &str) -> String {
    format!(
        "[[input]]\nname = 'web'\npath = 'w'\n{web}\n[[input]]\nname = 'code'\npath = 'c'\n{code}\n\
         {stages}\n[output]\npath = 'out'\n{output}\n"
    )
}

fn tokenize() -> String {
    let tokenizer = repository("sample-data/tokenizer.json");
    format!("[[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'ids'\ntokenizer = '{}'", tokenizer.display())
}

const RENAME: &str = "rename = { content = 'text' }";

/// `web` is Parquet with integer ids. `code` is JSON with string ids, and has its text under `content`.
fn corpus() -> Scratch {
    let scratch = Scratch::new();
    let (text, content) = (strings([Some("one two"), Some("three")]), strings([Some("html"), None]));
    let web = table(vec![("id", array("Int64", "1 2")), ("text", text), ("content", content)]);
    scratch.write_parquet("w/a.parquet", &web);
    scratch.write("c/x/b.jsonl", r#"{"id":"f","content":"fn main() {}","stars":4}"#);
    scratch
}

#[test]
fn each_table_renames_its_own_files_and_the_output_has_all_columns() {
    let scratch = corpus();
    let run = scratch.run(&two("", RENAME, "", "provenance = true")).succeeds();
    run.says(&["written as JSON text", "under their [[input]]", "`id`"]);
    assert_eq!(scratch.files("out/data"), ["code/x/b.parquet", "web/a.parquet"]);
    assert_written(&scratch, "text", "Utf8", r#"["fn main() {}","one two","three"]"#);
    assert_written(&scratch, "content", "Utf8", r#"[null,"html",null]"#);
    assert_written(&scratch, "stars", "Int64", "[4,null,null]");
    assert_written(&scratch, "id", "json", r#"["\"f\"","1","2"]"#);
    assert_written(&scratch, "source_file", "Utf8", r#"["code/x/b.jsonl","web/a.parquet","web/a.parquet"]"#);
    scratch.rocpipe(&["verify", "pipeline.toml"]).succeeds();
}

#[test]
fn tokens_are_those_of_each_input_alone_and_the_device_decodes_the_pages() {
    let scratch = corpus();
    let alone = |keys: &str| {
        scratch.run(&format!("[input]\n{keys}\n{}\n[output]\npath = 'out'", tokenize())).afresh().succeeds();
        serde_json::from_str::<Vec<serde_json::Value>>(&written(&scratch, "ids").1).unwrap()
    };
    let expected = json!([alone(&format!("path = 'c'\n{RENAME}")), alone("path = 'w'")].concat()).to_string();
    let pipeline = two("", RENAME, &tokenize(), "");
    scratch.run(&pipeline).afresh().succeeds();
    assert_eq!(written(&scratch, "ids").1, expected);
    let on_device = scratch.run_on("hip", &pipeline).afresh().envs(double::environment(64));
    let report = on_device.env("ROCPIPE_PAGES", "device").succeeds().json();
    assert_eq!(written(&scratch, "ids").1, expected);
    assert_eq!(report["counters"]["text_bytes_decoded_on_device"], "one twothree".len());
}

#[test]
fn tokenized_outputs_are_joined_with_no_stage_and_named_from_their_data_folder() {
    let scratch = corpus();
    for (keys, out) in [("path = 'w'".to_owned(), "w2"), (format!("path = 'c'\n{RENAME}"), "c2")] {
        scratch.run(&format!("[input]\n{keys}\n{}\n[output]\npath = '{out}'", tokenize())).succeeds();
    }
    let pipeline = two("", "", "", "").replace("'w'", "'w2'").replace("'c'", "'c2'");
    scratch.run(&pipeline).succeeds();
    for (upstream, joined) in [("w2/data/a", "out/data/web/a"), ("c2/data/x/b", "out/data/code/x/b")] {
        let ids = |name| scratch.read_parquet(format!("{name}.parquet"))["ids"].clone();
        assert_eq!(&ids(upstream), &ids(joined));
    }
}

#[test]
fn a_pin_converts_its_own_input_and_the_column_holds_the_others_too() {
    let scratch = Scratch::new();
    scratch.write("w/a.jsonl", r#"{"id":7,"n":"3","meta":{"year":"1999","by":null},"gap":null}"#);
    scratch.write("c/b.jsonl", r#"{"id":"x","n":0.5,"meta":{"year":70000,"by":2},"gap":1}"#);
    let web = "types = { id = 'string', n = 'int32', meta.year = 'int16' }";
    scratch.run(&two(web, "", "", "")).succeeds();
    assert_written(&scratch, "id", "Utf8", r#"["x","7"]"#);
    assert_written(&scratch, "n", "Float64", "[0.5,3.0]");
    assert_written(&scratch, "gap", "Int64", "[1,null]");
    assert_eq!(written(&scratch, "meta").1, r#"[{"year":70000,"by":2},{"year":1999}]"#);

    // The column could hold this value, but the pin cannot.
    scratch.write("w/late.jsonl", "{\"n\":1}\n{\"n\":2}\n{\"n\":2.5}");
    scratch.run(&two(web, "", "", "")).fails(1).says(&["late.jsonl, line 3", "under its [[input]] (`web`)"]);
}

#[test]
fn pins_of_which_one_holds_the_other_give_the_wider_type() {
    let scratch = corpus();
    scratch.write("c/x/b.jsonl", r#"{"id":"5000000000"}"#);
    scratch.run(&two("types.id = 'int16'", "types.id = 'int64'", "", "")).succeeds();
    assert_written(&scratch, "id", "Int64", "[5000000000,1,2]");
}

#[test]
fn each_table_says_how_it_stores_a_tensor() {
    let relu = "[[stage]]\nop = 'relu'\ninput = 'v'\noutput = 'r'";
    for (raw, plain, declared) in
        [("w", "c", ["tensors.v.dtype = 'bf16'", ""]), ("c", "w", ["", "tensors.v.dtype = 'bf16'"])]
    {
        let scratch = Scratch::new();
        // These are the bits of 1 and −2.
        scratch
            .write_parquet(&format!("{raw}/a.parquet"), &table(vec![("v", array("List(UInt16)", "[16256, 49152]"))]));
        scratch.write_parquet(&format!("{plain}/a.parquet"), &table(vec![("v", array("List(Float32)", "[1, -2]"))]));
        scratch.run(&two(declared[0], declared[1], relu, "")).succeeds();
        assert_eq!(written(&scratch, "r").1, "[[1.0,0.0],[1.0,0.0]]");
    }
}

#[test]
fn a_late_value_in_one_input_widens_the_files_of_all() {
    let scratch = corpus();
    let line = |stars| format!("{{\"id\":3,\"content\":\"{}\",\"stars\":{stars}}}\n", "x".repeat(1000));
    scratch.write("c/x/b.jsonl", line("1"));
    scratch.write("c/z.jsonl", line("1").repeat(300) + &line("0.5"));
    scratch.run(&two("", RENAME, "", "")).succeeds().says(&["`stars` from int64 to float64"]);
    let (data_type, values) = written(&scratch, "stars");
    assert!(data_type == "Float64" && values.ends_with("1.0,0.5,null,null]"), "{data_type}: {values}");
    assert_eq!(string_rows(&scratch.read_parquet("out/data/code/z.parquet"), "content"), vec![None; 301]);
}
