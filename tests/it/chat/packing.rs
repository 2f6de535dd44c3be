//! Packed conversations, against the same ones unpacked.

use serde_json::Value;

use super::{pipeline, sample_rows, with_rows};
use crate::support::Scratch;
use crate::support::data::{string_rows, token_rows};

type Conversation = (Vec<i32>, Vec<i32>);

const GLOBAL: &str = "shuffle = { seed = 1, scope = 'global' }";

/// The conversations in all data files, sorted, and the padding's ids and labels.
fn written(scratch: &Scratch, labels: &str) -> (Vec<Conversation>, Conversation) {
    let (mut conversations, mut padding) = (Vec::new(), Conversation::default());
    for file in scratch.files("out/data") {
        let table = scratch.read_parquet(format!("out/data/{file}"));
        let lengths = table.column_by_name("seq_lengths").map(|_| token_rows(&table, "seq_lengths"));
        let rows =
            token_rows(&table, "input_ids").into_iter().flatten().zip(token_rows(&table, labels).into_iter().flatten());
        for (row, (mut ids, mut labels)) in rows.enumerate() {
            for length in lengths.as_ref().map_or(vec![ids.len() as i32], |all| all[row].clone().unwrap()) {
                conversations.push((ids.drain(..length as usize).collect(), labels.drain(..length as usize).collect()));
            }
            padding.0.extend(ids);
            padding.1.extend(labels);
        }
    }
    conversations.sort();
    (conversations, padding)
}

fn unpacked() -> (Scratch, Vec<Conversation>) {
    let scratch = with_rows(&sample_rows());
    scratch.run(&pipeline("tools = 'tools'", "")).succeeds();
    let (conversations, _) = written(&scratch, "labels");
    (scratch, conversations)
}

fn tokens(conversations: &[Conversation]) -> usize {
    conversations.iter().map(|(ids, _)| ids.len()).sum()
}

fn count(report: &Value, name: &str) -> usize {
    report.get(name).unwrap_or(&report["counters"][name]).as_u64().unwrap_or(0) as usize
}

#[test]
fn conversations_stay_whole_and_long_ones_are_dropped_or_cut() {
    const LENGTH: usize = 64;
    let (scratch, all) = unpacked();
    let whole = Vec::from_iter(all.iter().filter(|(ids, _)| ids.len() <= LENGTH).cloned());
    let start = |(ids, labels): &Conversation| {
        (ids.iter().copied().take(LENGTH).collect(), labels.iter().copied().take(LENGTH).collect())
    };
    let mut cut: Vec<Conversation> = all.iter().map(start).collect();
    cut.retain(|(_, labels)| labels.iter().any(|&label| label >= 0));
    cut.sort();
    assert!(whole.len() < cut.len() && cut.len() < all.len());

    for (keys, expected) in [("", &whole), (", too_long = 'cut'", &cut)] {
        for more in ["", "shuffle = { seed = 1 }", GLOBAL, "split = { test = 0.2 }"] {
            let pipeline =
                pipeline("tools = 'tools'", &format!("pack = {{ length = {LENGTH}{keys} }}\nrejected = true\n{more}"));
            let report =
                scratch.run(&pipeline).afresh().batch_bytes(8000).succeeds().says(&["left out as too long"]).json();
            assert!(written(&scratch, "labels").0 == *expected, "{pipeline}");
            assert_eq!(count(&report, "rows_too_long"), all.len() - whole.len());
            assert_eq!(count(&report["rows_dropped"], "too_long"), all.len() - expected.len());
            assert_eq!(["tokens", "tokens_written"].map(|name| count(&report, name)), [tokens(expected); 2]);
            assert_eq!(count(&report, "tokens_too_long"), tokens(&all) - tokens(expected));
            let reasons = string_rows(&scratch.read_parquet("out/_rejected/a.parquet"), "reason");
            assert_eq!(reasons.iter().flatten().filter(|it| *it == "too_long").count(), all.len() - expected.len());
            scratch.rocpipe(&["verify", "pipeline.toml"]).succeeds();
            let preview = scratch.rocpipe(&["preview", "pipeline.toml", "--json", "--device", "cpu"]).succeeds().json();
            assert_eq!((&preview["tokens"], &preview["rows_dropped"]), (&report["tokens"], &report["rows_dropped"]));
        }
    }
}

#[test]
fn padding_is_ignored_whatever_the_labels_are_called() {
    let (scratch, all) = unpacked();
    let pipeline = pipeline("tools = 'tools'", "pack = { length = 500, remainder = 'pad', pad = '<|im_end|>' }");
    let report = scratch.run(&pipeline.replace("'labels'", "'targets'")).afresh().succeeds().json();
    let padding = count(&report, "tokens_padding");
    assert!(padding > 0 && written(&scratch, "targets") == (all, (vec![2; padding], vec![-100; padding])));
}

#[test]
fn a_second_pipeline_keeps_conversations_whole_unless_it_is_told_otherwise() {
    let (scratch, all) = unpacked();
    std::fs::rename(scratch.path("out"), scratch.path("first")).unwrap();
    let pack = |keys: &str| {
        let pack = format!("pack = {{ column = 'input_ids', length = 64{keys} }}");
        scratch.run(&format!("[input]\npath = 'first'\n[output]\npath = 'out'\n{pack}")).afresh().succeeds().json()
    };
    let long = all.iter().filter(|(ids, _)| ids.len() > 64).count();
    for keys in [", with = ['labels']", ", too_long = 'drop'"] {
        assert_eq!(count(&pack(keys)["rows_dropped"], "too_long"), long);
    }
    for keys in ["", ", with = ['labels'], mode = 'concat'", ", with = ['labels'], too_long = 'split'"] {
        assert_eq!(count(&pack(keys), "tokens_written"), tokens(&all));
    }
}

#[test]
fn a_mix_counts_only_the_tokens_that_are_written() {
    let (scratch, _) = unpacked();
    for too_long in ["drop", "cut"] {
        let output = format!("pack = {{ length = 40, too_long = '{too_long}' }}\n{GLOBAL}\nmix = {{ tokens = 3000 }}");
        scratch.run(&pipeline("tools = 'tools'", &output)).afresh().succeeds();
        assert!(tokens(&written(&scratch, "labels").0).abs_diff(3000) < 40, "{too_long}");
    }
}
