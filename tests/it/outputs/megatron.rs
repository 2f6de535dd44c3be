//! `format = "megatron"`.

use std::collections::BTreeSet;
use std::fs;

use super::corpus::{Corpus, pipeline};
use super::shuffle::documented_order;

/// The `.bin` and the `.idx` of these documents, with ids of `width` bytes.
fn expected_pair(documents: &[&[i32]], width: usize) -> (Vec<u8>, Vec<u8>) {
    let count = documents.len() as u64;
    let mut idx = b"MMIDIDX\0\0\x01\0\0\0\0\0\0\0".to_vec();
    idx.push(if width == 2 { 8 } else { 4 });
    idx.extend([count, count + 1].map(u64::to_le_bytes).as_flattened());
    idx.extend(documents.iter().flat_map(|ids| (ids.len() as i32).to_le_bytes()));
    let mut bin = Vec::new();
    for ids in documents {
        idx.extend((bin.len() as i64).to_le_bytes());
        ids.iter().for_each(|id| bin.extend(&id.to_le_bytes()[..width]));
    }
    idx.extend((0..=count).flat_map(u64::to_le_bytes));
    (bin, idx)
}

fn pair(corpus: &Corpus) -> (Vec<u8>, Vec<u8>) {
    assert_eq!(corpus.scratch.files("out/data"), ["docs.bin", "docs.idx"]);
    let read = |name| fs::read(corpus.scratch.path(name)).unwrap();
    (read("out/data/docs.bin"), read("out/data/docs.idx"))
}

#[test]
fn ids_are_16_bits_below_65500_tokens_and_32_from_there() {
    for (vocabulary, width) in [(65_499, 2), (65_500, 4), (70_000, 4)] {
        let corpus = Corpus::mixed(vocabulary);
        let report = corpus.scratch.run(&pipeline("format = \"megatron\"")).batch_bytes(3000).succeeds().json();
        let documents: Vec<_> = corpus.documents().into_iter().map(|(_, ids)| ids).collect();
        assert!(pair(&corpus) == expected_pair(&documents, width), "{vocabulary}");
        assert_eq!((&report["rows_out"], &report["rows_dropped"]), (&documents.len().into(), &corpus.skipped()));
    }
}

#[test]
fn shuffled_documents_follow_the_documented_order() {
    let corpus = Corpus::mixed(300);
    corpus.scratch.run(&pipeline("format = \"megatron\"\nshuffle = { seed = 4 }")).succeeds();
    let rows = documented_order(4, "docs.parquet", corpus.ids.len()).into_iter();
    let documents: Vec<_> = rows.filter_map(|row| corpus.ids[row].as_deref()).filter(|ids| !ids.is_empty()).collect();
    assert!(pair(&corpus) == expected_pair(&documents, 2));
}

#[test]
fn the_data_path_lists_only_pairs_that_hold_documents() {
    for (lengths, listed) in [([Some(3), None], true), ([Some(0), None], false)] {
        let corpus = Corpus::with_lengths(300, lengths);
        corpus.scratch.run(&pipeline("format = \"megatron\"")).succeeds();
        let documents: Vec<_> = corpus.documents().into_iter().map(|(_, ids)| ids).collect();
        assert_eq!(pair(&corpus), expected_pair(&documents, 2));
        let prefixes = fs::read_to_string(corpus.scratch.path("out/_rocpipe/data-path.txt")).unwrap_or_default();
        let exists = |prefix: &str| fs::exists(format!("{prefix}.idx")).unwrap();
        assert_eq!(prefixes.lines().map(exists).collect::<Vec<_>>(), Vec::from_iter(listed.then_some(true)));
    }
}

/// Gives the corpus copies of its input under these names, and returns a pipeline that writes them for Megatron.
pub fn with_copies(corpus: &Corpus, names: &[&str]) -> String {
    let input = fs::read(corpus.scratch.path("in/docs.parquet")).unwrap();
    names.iter().for_each(|name| _ = corpus.scratch.write(&format!("in/{name}.parquet"), &input));
    pipeline("format = \"megatron\"").replace("[output]", "eos = \"<pad>\"\n[output]")
}

#[test]
fn a_name_with_whitespace_is_listed_through_a_link_while_it_exists() {
    let corpus = Corpus::mixed(300);
    let pipeline = with_copies(&corpus, &["two words/a.b", "new\nline", "end ", "d*"]);
    let assert_listed = |count: usize| {
        let list = fs::read_to_string(corpus.scratch.path("out/_rocpipe/data-path.txt")).unwrap();
        assert_eq!(Vec::from_iter(list.split_whitespace()), Vec::from_iter(list.lines()));
        assert!(!list.contains('*'));
        let opened = |suffix| list.lines().map(move |prefix| fs::canonicalize(format!("{prefix}.{suffix}")).unwrap());
        assert_eq!(BTreeSet::from_iter(opened("bin").chain(opened("idx"))).len(), 2 * count);
        assert_eq!(fs::read_dir(corpus.scratch.path("out/_rocpipe/links")).unwrap().count(), 2 * (count - 1));
    };
    assert!(!corpus.scratch.run(&pipeline).succeeds().stderr.contains("warning"));
    assert_listed(5);
    corpus.scratch.rocpipe(&["verify", "pipeline.toml"]).succeeds();
    fs::remove_file(corpus.scratch.path("in/end .parquet")).unwrap();
    corpus.scratch.run(&pipeline).args(["--prune"]).succeeds();
    assert_listed(4);
}

#[test]
fn a_list_that_megatron_may_not_take_gets_a_warning() {
    let corpus = Corpus::with_lengths(300, [Some(3)]);
    let run = corpus.scratch.run(&with_copies(&corpus, &["more"])).args(["--output", "my out"]).succeeds();
    run.says(&[
        "whitespace",
        "my out/_rocpipe/data-args.json",
        "under 100 documents: docs.bin, more.bin",
        "scope = \"global\"",
    ]);
}
