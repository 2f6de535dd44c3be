//! A wrong pipeline is shown at its line, with exit 2 and no output.

use super::{pipeline, tokenize, with_input};
use crate::support::Scratch;
use crate::support::data::{strings, table};

#[track_caller]
fn refused(text: &str, expected: &[&str]) -> String {
    let scratch = with_input();
    let run = scratch.run(text).fails(2).says(expected);
    let check = scratch.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]).fails(2);
    assert_eq!(check.stderr, run.stderr);
    assert!(!scratch.path("out").exists());
    run.stderr
}

fn changed(from: &str, to: &str) -> String {
    let text = pipeline(&tokenize());
    assert!(text.contains(from));
    text.replacen(from, to, 1)
}

#[test]
fn an_input_with_no_columns_says_so() {
    let scratch = with_input();
    scratch.write("empty.jsonl", "");
    scratch.run(&pipeline(&tokenize())).args(["--input", "empty.jsonl"]).fails(2).says(&["no columns at all"]);
}

#[test]
fn a_wrong_name_is_shown_with_the_nearest_right_one() {
    refused(&changed("\"text\"", "\"txt\""), &["no column `txt` in", "pipeline.toml:6:9", "did you mean `text`?"]);
    refused(&changed("output =", "ouput ="), &["unknown key `ouput`", "pipeline.toml:7:1", "did you mean `output`?"]);
    refused(&changed("\"tokenize\"", "\"tokenise\""), &["pipeline.toml:5:6", "did you mean `tokenize`?"]);
    refused(&changed("[[stage]]", "[[stages]]"), &["unknown key `stages`", "did you mean `stage`?"]);
    refused(&changed("\"in\"", "\"in\"\non_error = \"skp\""), &["pipeline.toml:3:12", "fail, skip"]);
}

#[test]
fn a_wrong_value_says_what_was_expected() {
    refused(&changed("\"text\"", "7"), &["`input` has a wrong value", "expected a string, found integer `7`"]);
    refused(&changed("\"text\"", "\"vector\""), &["column `vector` is not text", "pipeline.toml:6:9"]);
    refused(&changed("\"ids\"", "\"id\""), &["there is already a column `id`"]);
    refused(&changed("[[stage]]", "[stage]"), &["`[[stage]]`"]);
    refused(&changed("\"text\"", "\"text"), &["not valid TOML", "pipeline.toml:6:"]);
    refused(&(pipeline("") + "[input.tensors.vector]\nshape = [0, 2]"), &["this is not a shape"]);
}

#[test]
fn a_missing_thing_is_named() {
    refused(&changed("\"in\"", "\"nowhere\""), &["nowhere", "pipeline.toml:2:8"]);
    refused(&changed("tokenizer.json", "absent.json"), &["absent.json", "pipeline.toml:8:13"]);
    refused(&changed("input = \"text\"\n", ""), &["`input` is missing", "pipeline.toml:4:1"]);
    refused("", &["the input has no `path`", "the output has no `path`"]);
}

#[test]
fn all_mistakes_come_at_once_and_none_causes_another() {
    let uses_ids = "[[stage]]\nop = \"relu\"\ninput = \"ids\"\noutput = \"y\"\ncolour = 1";
    let text =
        pipeline(&format!("{}\n{uses_ids}", tokenize().replace("\"text\"", "\"txt\""))) + "compresion = \"zstd\"";
    let report = refused(&text, &["no column `txt`", "unknown key `colour`", "unknown key `compresion`"]);
    assert_eq!(report.matches("error: ").count(), 3, "{report}");
}

#[test]
fn a_data_file_is_not_a_pipeline() {
    let scratch = with_input();
    scratch.rocpipe(&["run", "in/a.parquet"]).fails(2).says(&["in/a.parquet", "not UTF-8"]);
    scratch.rocpipe(&["run", "absent.toml"]).fails(2).says(&["cannot read the pipeline absent.toml"]);
}

#[test]
fn control_characters_in_names_and_paths_neither_start_a_line_nor_reach_the_terminal() {
    const ODD: &str = "\nforged\r\x1b[2J\u{9b}2J\u{85}";
    let scratch = Scratch::new();
    let (folder, column) = (format!("job{ODD}"), format!("column{ODD}"));
    scratch.write_parquet(&format!("{folder}/in/file{ODD}.parquet"), &table(vec![(&column, strings([Some("a")]))]));
    let path = format!("{folder}/pipeline{ODD}.toml");
    let cases = [
        (pipeline(&tokenize()), r"the columns are column\nforged"),
        (changed("\"text\"", "\"a\\nforged\u{9b}\" # \u{85}"), r"no column `a\nforged\u{9b}`"),
        (changed("\"in\"", "\"absent\\nforged\""), r"absent\nforged"),
        (changed("op =", "\"key\\nforged\" = 1\nop ="), r"unknown key `key\nforged`"),
        (changed("op =", "# \x1b[2J\nop ="), "not valid TOML"),
    ];
    for (text, expected) in cases {
        scratch.write(&path, text);
        let run = scratch.rocpipe(&["run", &path, "--device", "cpu"]);
        let report = run.fails(2).says(&[expected, r"pipeline\nforged"]).stderr;
        assert!(!report.contains("\nforged") && !report.contains(|c: char| c.is_control() && c != '\n'), "{report:?}");
    }
}

#[test]
fn malformed_text_is_refused_even_in_a_comment() {
    let scratch = with_input();
    let text = pipeline("") + "# ";
    let utf16 = |last: &[u16], bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        [0xfeff].into_iter().chain(text.encode_utf16()).chain(last.iter().copied()).flat_map(bytes).collect()
    };
    let malformed = [
        [text.as_bytes(), b"\xe9"].concat(),
        utf16(&[0xd83d], u16::to_le_bytes),
        utf16(&[0xd83d, 0x61], u16::to_be_bytes),
        utf16(&[0xde00, 0x61], u16::to_le_bytes),
        [utf16(&[], u16::to_le_bytes), vec![b'a']].concat(),
    ];
    let check = |bytes: Vec<u8>| {
        scratch.write("saved.toml", bytes);
        scratch.rocpipe(&["check", "saved.toml", "--device", "cpu"])
    };
    check(utf16(&[0xd83d, 0xde00], u16::to_le_bytes)).succeeds();
    for bytes in malformed {
        check(bytes).fails(2).says(&["cannot read the pipeline saved.toml: it is not UTF-8 text"]);
    }
}

#[test]
fn the_binary_sends_a_python_stage_to_the_wheel_s_command() {
    let stages = "[[stage]]\nop = \"python\"\nfunction = \"score.py:score\"\ninputs = [\"text\"]\n\
                  outputs = { score = \"float32\" }\n\n[[stage]]\nop = \"filter\"\nwhere = \"score > 0\"";
    let outcome = with_input().run(&pipeline(stages)).fails(2).says(&["cannot run Python", "with the Python package"]);
    assert_eq!(outcome.stderr.matches("error: ").count(), 1, "{}", outcome.stderr);
}
