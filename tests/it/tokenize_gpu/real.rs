//! The real tokenizers.

use std::fs;

use super::sentencepiece::graphemes;
use super::{WAVES, assert_exact};
use crate::support::needed;
use crate::tokenize::harness::Job;
use crate::tokenize::real::{REAL_TOKENIZERS, corpus};
use crate::tokenize::text;

fn read(name: &str) -> String {
    fs::read_to_string(needed("ROCPIPE_TEST_TOKENIZERS").join(format!("{name}.json"))).unwrap()
}

#[test]
#[ignore = "needs ROCPIPE_TEST_TOKENIZERS and ROCPIPE_TEST_CORPUS"]
fn no_document_differs_or_goes_to_the_host() {
    let (documents, awkward) = (Job::new(corpus(600_000)), Job::new(text::awkward_rows(2, 600)));
    for (index, name) in REAL_TOKENIZERS.into_iter().enumerate() {
        let json = read(name);
        assert_eq!(assert_exact(&documents, WAVES[index % 2], name, &json, "plain"), 0, "{name}");
        assert_exact(&awkward, WAVES[1 - index % 2], name, &json, "match");
    }
}

#[test]
#[ignore = "needs ROCPIPE_TEST_TOKENIZERS"]
fn a_published_charsmap_is_exact_on_every_character_and_on_graphemes() {
    let characters: Vec<char> = ('\0'..='\u{30010}').collect();
    let every = Job::new(characters.chunks(16).map(|chunk| Some(chunk.iter().collect())).collect());
    for (job, wave) in [(every, 32), (graphemes(40_000), 64)] {
        let on_host = assert_exact(&job, wave, "xlmr", &read("xlmr"), "plain");
        assert!(on_host < job.rows.len() / 20, "{on_host} rows were left to the host");
    }
}

#[test]
#[ignore = "needs ROCPIPE_TEST_TOKENIZERS"]
fn a_piece_of_a_megabyte_is_exact() {
    let job = Job::new(text::long_pieces(1_000_000));
    for (wave, name) in [(32, "pythia"), (64, "llama4")] {
        assert_exact(&job, wave, name, &read(name), "plain");
    }
}

#[test]
#[ignore = "needs ROCPIPE_TEST_TOKENIZERS and ROCPIPE_TEST_CORPUS"]
fn one_long_row_stays_on_the_device() {
    let job = Job::new(vec![Some(corpus(2_000_000).into_iter().flatten().collect())]);
    assert_eq!(assert_exact(&job, 32, "gpt2", &read("gpt2"), "plain"), 0);
}
