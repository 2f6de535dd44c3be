//! `init`, `inspect` and `preview` on chat data.

use serde_json::json;

use super::{dialogue, exchange, marked_rows, pipeline, with_rows};
use crate::support::data::token_rows;

#[test]
fn init_writes_a_chat_stage_for_every_form_of_conversation() {
    let messages = dialogue(&["Q", "A"])["messages"].clone();
    let sharegpt = json!([{ "from": "human", "value": "Q" }, { "from": "gpt", "value": "A" }]);
    for row in [
        json!({ "id": "a-long-id-".repeat(20), "chosen": dialogue(&["Q", "B"])["messages"], "messages": messages }),
        json!({ "text": "Q A", "dialogue": sharegpt, "tools": null }),
        json!({ "conversation": messages.to_string() }),
        json!({ "rejected": dialogue(&["Q", "B"])["messages"], "chosen": messages }),
        json!({ "prompt": [messages[0]], "completion": [messages[1]] }),
    ] {
        let scratch = with_rows(&[row]);
        let written = scratch.rocpipe(&["init", "in", "--tokenizer", "model"]).succeeds().stdout;
        scratch.run(&written).succeeds();
        assert_eq!(marked_rows(&scratch, "a.parquet"), [Some(exchange("Q", "A"))], "{written}");
        let is_key = |line: &&str| line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '));
        let uncommented = written.lines().map(|line| line.strip_prefix("# ").filter(is_key).unwrap_or(line));
        let report = scratch.run(&Vec::from_iter(uncommented).join("\n")).afresh().succeeds().json();
        assert_eq!(report["counters"]["tokens_written"], report["tokens"]);
    }
}

#[test]
fn init_gives_text_the_models_own_end_token() {
    let scratch = with_rows(&[json!({ "text": "the anchor", "people": [{ "role": "author" }] })]);
    let written = scratch.rocpipe(&["init", "in", "--tokenizer", "model"]).succeeds().stdout;
    assert!(written.contains("\neos = \"<|im_end|>\""), "{written}");
    let unreadable =
        scratch.rocpipe(&["init", "in", "--tokenizer", "absent.json"]).succeeds().says(&["`eos` is left out"]);
    assert!(unreadable.stdout.contains("\n# eos = "));
}

#[test]
fn inspect_and_preview_mark_the_labelled_spans_and_give_their_share() {
    let scratch = with_rows(&[dialogue(&["Why?", "<b>\u{1b}[31m"]), dialogue(&["Q", &"the anchor ".repeat(50)])]);
    scratch.run(&pipeline("", "")).succeeds();
    let labels = token_rows(&scratch.read_parquet("out/data/a.parquet"), "labels").into_iter().flatten().flatten();
    let (tokens, labelled) = (labels.clone().count(), labels.filter(|&label| label >= 0).count());
    let heading = format!("targets: {:.1}% of the tokens are labelled", (1000 * labelled / tokens) as f64 / 10.0);

    for pack in ["", "pack = { length = 400, remainder = 'pad', pad = 0 }"] {
        scratch.run(&pipeline("", pack).replace("'labels'", "'targets'")).afresh().succeeds();
        for command in [&["inspect", "out"][..], &["preview", "pipeline.toml", "--device", "cpu"]] {
            let shown = scratch.rocpipe(command).args(["--html", "page.html"]).succeeds().stdout;
            assert!(shown.contains(&heading) && shown.contains(r"⟦<b>\u{1b}[31m<|im_end|>⟧"), "{heading}\n{shown}");
            let page = std::fs::read_to_string(scratch.path("page.html")).unwrap();
            assert!(page.contains("<mark>&lt;b&gt;") && !page.contains("<b>"));
            let share = scratch.rocpipe(command).args(["--json"]).succeeds().json()["labelled"][0].take();
            assert_eq!((&share["tokens"], &share["labelled_tokens"]), (&tokens.into(), &labelled.into()));
            assert_eq!(share["conversations"][0]["spans"][0]["text"], exchange("Why?", "").split('⟦').next().unwrap());
        }
    }
    assert!(!scratch.rocpipe(&["inspect", "out", "--rows", "0"]).succeeds().stdout.contains('⟦'));
}
