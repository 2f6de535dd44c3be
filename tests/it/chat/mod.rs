//! The `chat` stage. The oracle is `transformers`, and for the tests that need no Python, `tokenizers` on a text whose
//! labelled spans are marked.

mod commands;
mod devices;
mod mistakes;
mod models;
mod packing;
mod rows;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::gpu::double;
use crate::support::data::token_rows;
use crate::support::{Scratch, python_test, repository};

const TEMPLATE: &str = "model/chat_template.jinja";

/// A folder with the sample chat model in `model/`, and `rows` in `in/a.jsonl`.
fn with_rows(rows: &[Value]) -> Scratch {
    let scratch = Scratch::new();
    for file in ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"] {
        let contents = std::fs::read(repository(&format!("sample-data/chat-model/{file}"))).unwrap();
        scratch.write(&format!("model/{file}"), contents);
    }
    scratch.write("in/a.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    scratch
}

fn sample_rows() -> Vec<Value> {
    let lines = std::fs::read_to_string(repository("sample-data/chat.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The user and the assistant take turns.
fn dialogue(texts: &[&str]) -> Value {
    let messages = texts.iter().zip(["user", "assistant"].iter().cycle());
    json!({ "messages": Vec::from_iter(messages.map(|(content, role)| json!({ "role": role, "content": content }))) })
}

/// What the sample template makes of a question and its answer.
fn exchange(question: &str, answer: &str) -> String {
    format!("<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n⟦{answer}<|im_end|>⟧\n")
}

/// `stage` has more keys of the stage, and `output` of the output. The stage's keys start on line 11.
fn pipeline(stage: &str, output: &str) -> String {
    let chat = "op = 'chat'\ninput = 'messages'\noutput = 'input_ids'\nlabels = 'labels'\ntokenizer = 'model'";
    format!("[input]\npath = 'in'\non_error = 'skip'\n\n[[stage]]\n{chat}\n{stage}\n[output]\npath = 'out'\n{output}\n")
}

/// Each row of a file as text, with its labelled spans in brackets. The ids must be those of that text.
fn marked_rows(scratch: &Scratch, file: &str) -> Vec<Option<String>> {
    let tokenizer = tokenizers::Tokenizer::from_file(scratch.path("model/tokenizer.json")).unwrap();
    let table = scratch.read_parquet(format!("out/data/{file}"));
    let mark = |(ids, labels): (Vec<i32>, Vec<i32>)| {
        assert!(ids.len() == labels.len() && ids.iter().zip(&labels).all(|(id, label)| [*id, -100].contains(label)));
        let tokens: Vec<(u32, bool)> = ids.iter().zip(labels).map(|(&id, label)| (id as u32, label >= 0)).collect();
        let ids_of = |run: &[(u32, bool)]| Vec::from_iter(run.iter().map(|&(id, _)| id));
        let decode = |run: &[(u32, bool)]| tokenizer.decode(&ids_of(run), false).unwrap();
        assert_eq!(tokenizer.encode(decode(&tokens), false).unwrap().get_ids(), ids_of(&tokens));
        let span = |run: &[(u32, bool)]| if run[0].1 { format!("⟦{}⟧", decode(run)) } else { decode(run) };
        tokens.chunk_by(|a, b| a.1 == b.1).map(span).collect()
    };
    let rows = token_rows(&table, "input_ids").into_iter().zip(token_rows(&table, "labels"));
    rows.map(|(ids, labels)| ids.zip(labels).map(mark)).collect()
}

/// The text that `template` makes of one exchange, `Q` and `A`.
fn rendered(template: &str, keys: &str) -> String {
    let scratch = with_rows(&[dialogue(&["Q", "A"])]);
    scratch.write(TEMPLATE, template);
    scratch.run(&pipeline(keys, "")).succeeds();
    marked_rows(&scratch, "a.parquet").remove(0).unwrap()
}

#[test]
#[ignore = "needs Python with transformers and TRL, and the filter data"]
fn every_template_of_trl_gives_the_ids_and_masks_of_transformers() {
    python_test("tests/it/chat/templates.py", &["ids_and_masks"]);
}

#[test]
#[ignore = "needs Python with transformers and TRL, and the filter data"]
fn turns_that_are_found_without_tags_are_those_of_the_tagged_twins() {
    python_test("tests/it/chat/templates.py", &["turns_without_tags"]);
}

#[test]
#[ignore = "needs Python with transformers and TRL, the published tokenizers and the filter data"]
fn every_kind_of_tokenizer_gives_the_masks_of_transformers() {
    python_test("tests/it/chat/vocabularies.py", &["published"]);
}

#[test]
#[ignore = "needs Python with transformers and TRL, the published tokenizers and the filter data"]
fn a_gpu_gives_the_masks_of_transformers() {
    let environment = serde_json::to_string(&BTreeMap::from_iter(double::environment(64))).unwrap();
    python_test("tests/it/chat/vocabularies.py", &["on_a_gpu", "hip", &environment]);
}

#[test]
#[ignore = "needs Python with transformers and TRL, the filter data and huggingface.co"]
fn a_model_on_the_hub_gives_the_ids_of_transformers() {
    python_test("tests/it/chat/vocabularies.py", &["by_name"]);
}

#[test]
#[ignore = "needs Python with transformers and TRL, and the filter data"]
fn conversations_give_the_same_however_a_tool_has_stored_them() {
    python_test("tests/it/chat/writers.py", &["same_ids"]);
}

#[test]
#[ignore = "needs Python with PyTorch and TRL"]
fn trl_trains_on_the_recipes_labels_with_the_manuals_settings() {
    let (scratch, recipe) = (Scratch::new(), repository("pipelines/fine-tuning.toml"));
    scratch.rocpipe(&["run", "--output", "out", "--device", "cpu"]).args([recipe]).succeeds();
    let root = repository("");
    scratch.python_from("ROCPIPE_TEST_TRAINERS", &root.join("tests/it/chat/with_trl.py"), &[root.to_str().unwrap()]);
}
