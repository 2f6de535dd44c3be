//! The `quality` op: its keys and columns, its agreement with datatrove, and its kernels' agreement with the CPU.

mod datatrove;
mod devices;
mod mistakes;
mod rows;
mod text;

use serde_json::{Value, json};

use crate::support::Scratch;
use crate::support::data::{row_numbers, strings, table};

const ALL_SETS: [&str; 4] = ["gopher_repetition", "gopher_quality", "c4", "fineweb"];
const OUTPUT: &str = "out/data/in.parquet";

/// A folder whose `in.parquet` has the columns `n` and `text`.
fn with_rows<S: AsRef<str>>(rows: &[Option<S>]) -> Scratch {
    let scratch = Scratch::new();
    let text = strings(rows.iter().map(Option::as_ref));
    scratch.write_parquet("in.parquet", &table(vec![("n", row_numbers(rows.len())), ("text", text)]));
    scratch
}

/// Each stage is a `quality` stage on `text`, unless it has other values for those keys.
fn pipeline(stages: &[Value]) -> String {
    let with_defaults = |keys: &Value| {
        let mut stage = json!({"op": "quality", "input": "text"});
        stage.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        if stage["op"] == "filter" {
            stage.as_object_mut().unwrap().remove("input");
        }
        stage
    };
    let stages: Vec<Value> = stages.iter().map(with_defaults).collect();
    toml::to_string(&json!({"input": {"path": "in.parquet"}, "stage": stages, "output": {"path": "out"}})).unwrap()
}

/// Stages that drop nothing and leave `text` alone. Stage `k` writes `why{k}`, `signals{k}` and, with `c4`, `text{k}`.
fn side_by_side(cases: &[Value]) -> Vec<Value> {
    let stage = |(index, case): (usize, &Value)| {
        let mut stage = case.clone();
        stage["flag"] = json!(format!("why{index}"));
        stage["signals"] = json!(format!("signals{index}"));
        if case["rules"].as_array().unwrap().contains(&json!("c4")) {
            stage["output"] = json!(format!("text{index}"));
        }
        stage
    };
    cases.iter().enumerate().map(stage).collect()
}

/// The settings of the FineWeb dataset.
fn fineweb_recipe() -> Value {
    json!({"rules": ALL_SETS, "c4": {"filter_no_terminal_punct": false}})
}

/// Between them these change every setting that has kernels, in every way of switching a rule off.
fn unusual_settings() -> Vec<Value> {
    let stop_words: Vec<String> = (0..40).map(|n| n.to_string()).chain(["a", "été", "n't"].map(Into::into)).collect();
    vec![
        json!({"rules": ["gopher_repetition"], "gopher_repetition": {
            "dup_line_frac": false, "dup_para_frac": 0, "dup_line_char_frac": 0.6, "dup_para_char_frac": 0.5,
            "top_n_grams": [[7, 0.5], [1, 0.3], [2, 0.4]], "dup_n_grams": [[12, 0.1], [2, 0.4], [3, 0]],
        }}),
        json!({"rules": ["gopher_quality"], "gopher_quality": {
            "min_doc_words": 3, "max_doc_words": 300, "min_avg_word_length": 1.5, "max_avg_word_length": 6,
            "max_symbol_word_ratio": 0.03, "max_bullet_lines_ratio": 0.2, "max_ellipsis_lines_ratio": 0.1,
            "max_non_alpha_words_ratio": 0.5, "min_stop_words": 1, "stop_words": stop_words,
        }}),
        json!({"rules": ["c4", "fineweb", "gopher_repetition"],
            "c4": {
                "filter_no_terminal_punct": false, "min_num_sentences": -1, "min_words_per_line": -1,
                "max_word_length": 12, "filter_lorem_ipsum": false, "filter_curly_bracket": false,
            },
            "fineweb": {
                "line_punct_thr": 0.3, "line_punct_exclude_zero": true, "stop_chars": ["e", "...", "。", "\r"],
                "short_line_thr": 0.8, "short_line_length": 12, "char_duplicates_ratio": 0, "new_line_ratio": 0.2,
            },
            "gopher_repetition": {"top_n_grams": [], "dup_n_grams": false},
        }),
        json!({"rules": ["c4"], "c4": {
            "remove_citations": false, "min_num_sentences": 2, "min_words_per_line": 1, "max_word_length": false,
            "filter_javascript": false,
        }}),
        json!({"rules": ["c4", "gopher_quality"],
            "c4": {"filter_policy": false, "filter_no_terminal_punct": false, "min_num_sentences": 1},
            "gopher_quality": {"min_doc_words": false, "max_symbol_word_ratio": 0, "min_stop_words": 0},
        }),
    ]
}
