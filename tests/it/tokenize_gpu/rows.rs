//! Rows that are awkward for the kernels because of their position or their size.

use super::{WAVES, assert_exact, command, exact_report, host_bytes, host_rows, on_device};
use crate::tokenize::harness::{Job, oracle};
use crate::tokenize::{fixtures, text};

/// Every kernel's tile divides this.
const TILE: usize = 4096;

/// Text with cuts that depend on what comes before and after, two characters that NFC composes, and an added token.
const PROBE: &str = "s'll\n  中AB 1234e\u{301}<s>";

/// Text that is quick to tokenize.
fn filler(len: usize) -> String {
    "the ".chars().cycle().take(len).collect()
}

#[test]
fn nothing_depends_on_where_a_tile_ends() {
    // Each byte of the probe comes to lie at the start of a tile. The row alternately continues there and ends there.
    let mut rows = vec![filler(TILE - PROBE.len())];
    for shift in 0..=PROBE.len() {
        let split = if shift % 2 == 0 { PROBE.floor_char_boundary(PROBE.len() - shift) } else { PROBE.len() };
        rows.last_mut().unwrap().push_str(&PROBE[..split]);
        rows.push(format!("{}{}", &PROBE[split..], filler(TILE - PROBE.len() + 1)));
    }
    let job = Job::new(rows.into_iter().map(Some).collect());
    for (wave, name) in [(32, "qwen"), (64, "llama4"), (32, "gemma"), (64, "t5"), (32, "xlmr")] {
        assert_eq!(assert_exact(&job, wave, name, &fixtures::tokenizer(name).to_string(), "match"), 0);
    }
}

#[test]
fn text_may_end_anywhere_or_be_absent() {
    // A batch has at least one row, so each of these is a batch.
    let lens = [0, 1, 31, 32, 33, 2047, 2048, TILE - 1, TILE, TILE + 1];
    let rows = lens.into_iter().map(|len| Some(filler(len))).chain([None]).chain(text::rows(&["\0\0"]));
    let job = Job::new(rows.collect());
    for (wave, name) in [(32, "gpt2"), (64, "bert"), (32, "t5"), (64, "xlmr"), (64, "mistral")] {
        let file = fixtures::tokenizer(name).to_string();
        job.scratch.write("tokenizer.json", &file);
        on_device(command(&job, wave, "tokenizer.json", "add_special_tokens = true").batch_bytes(1));
        job.assert_ids(&job.expected(&oracle(&file, "plain"), true), name);
    }
}

#[test]
fn a_long_piece_goes_to_the_host_without_its_row() {
    // Each piece has its leading space. The first two end a row and start one.
    let pieces = [4100, 4096, 4097, 9000].map(|len| format!(" {}", &"the".repeat(len)[..len]));
    let [a, b, c, d] = &pieces;
    let job = Job::new(text::rows(&["the cat", &format!("in{a}"), &format!("{b} the{c}{d} cat"), "in the"]));
    for (wave, name, spaces) in [(32, "gpt2", 4), (64, "llama3", 4), (32, "bert", 0), (64, "t5", 4), (32, "xlmr", 4)] {
        let report = exact_report(&job, wave, name, &fixtures::tokenizer(name).to_string(), "plain");
        // Without its space, the second piece is just short enough for WordPiece's kernel.
        let expected = 4100 + 4097 + 9000 + if spaces == 0 { 0 } else { 4096 + spaces };
        assert_eq!((host_rows(&report), host_bytes(&report)), (0, expected), "{name}");
    }
}

#[test]
fn text_with_no_place_to_cut_is_exact() {
    let job = Job::new([text::rows(&["the cat"]), text::long_pieces(5000), text::rows(&["in the"])].concat());
    for (wave, name) in [(32, "gpt2"), (64, "llama3"), (32, "mistral"), (64, "bpe_words"), (32, "t5")] {
        assert_exact(&job, wave, name, &fixtures::tokenizer(name).to_string(), "plain");
    }
}

#[test]
fn a_row_that_no_thread_can_cut_goes_to_the_host_and_is_counted() {
    let digits = format!("{} {}", "1".repeat(5000), "a".repeat(600));
    let job = Job::new(text::rows(&["the cat", &digits, "in the"]));
    let report = exact_report(&job, 64, "llama3", &fixtures::tokenizer("llama3").to_string(), "plain");
    assert_eq!((host_rows(&report), host_bytes(&report)), (1, digits.len()));
}

#[test]
fn special_tokens_and_truncation_match_the_cpu() {
    let job = Job::new([text::awkward_rows(9, 90), text::long_pieces(600), text::long_pieces(5000)].concat());
    let keys = "bos = '<s>'\neos = '</s>'\nmax_tokens = 40\ncount = 'n'";
    let on_cpu = job.with_json(&fixtures::tokenizer("llama3"), keys).succeeds().json();
    let expected = job.scratch.read_parquet("out/data/in.parquet");
    assert!(on_cpu["counters"]["rows_cut"].as_u64().unwrap() > 0);
    for wave in WAVES {
        let report = on_device(command(&job, wave, "tokenizer.json", keys));
        assert_eq!(job.scratch.read_parquet("out/data/in.parquet"), expected);
        assert_eq!(report["counters"]["rows_cut"], on_cpu["counters"]["rows_cut"]);
        assert!(host_rows(&report) > 0 && host_bytes(&report) > 5000 * host_rows(&report));
    }
}
