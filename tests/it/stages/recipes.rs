//! Each pipeline in `pipelines/` finds, on the CPU and on the emulated GPU, the rows that were planted in the sample
//! data.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;

use crate::gpu::double;
use crate::support::data::{column, scalar_rows, string_rows, token_rows};
use crate::support::{Scratch, binary, needed, repository};

const DOCUMENTS: [&str; 2] = ["part-0.parquet", "part-1.parquet"];

fn read(scratch: &Scratch, folder: &std::path::Path, files: &[&str]) -> RecordBatch {
    let parts: Vec<RecordBatch> = files.iter().map(|file| scratch.read_parquet(folder.join(file))).collect();
    arrow_select::concat::concat_batches(&parts[0].schema(), &parts).unwrap()
}

/// Runs a recipe on each back end, and gives `check_result` the recipe's input and output.
fn run(recipe: &str, check_result: impl Fn(&RecordBatch, &RecordBatch)) {
    let (folder, files) = match recipe {
        "mismatched-pairs" => ("sample-data", &["pairs.parquet"][..]),
        "language-filter" | "mask-addresses" => ("sample-data", &["pages.parquet"][..]),
        "deduplicate" => ("sample-data", &["crawl.parquet"][..]),
        _ => ("sample-data/documents", &DOCUMENTS[..]),
    };
    let pipeline = repository(&format!("pipelines/{recipe}.toml"));
    for (device, environment) in [("cpu", Vec::new()), ("hip", double::environment(32))] {
        let scratch = Scratch::new();
        scratch.rocpipe(&["run", "--output", "out", "--device", device]).args([&pipeline]).envs(environment).succeeds();
        check_result(&read(&scratch, &repository(folder), files), &read(&scratch, &scratch.path("out/data"), files));
    }
}

fn flags(table: &RecordBatch, name: &str, value: bool) -> Vec<bool> {
    column(table, name).as_boolean().iter().map(|flag| flag == Some(value)).collect()
}

fn labelled(table: &RecordBatch, name: &str, label: &str) -> Vec<bool> {
    column(table, name).as_string::<i32>().iter().map(|found| found == Some(label)).collect()
}

/// For each input row, whether the output lacks it.
fn dropped(input: &RecordBatch, output: &RecordBatch) -> Vec<bool> {
    let kept = scalar_rows::<Int64Type>(output, "id");
    scalar_rows::<Int64Type>(input, "id").iter().map(|id| !kept.contains(id)).collect()
}

#[test]
fn the_quickstart_tokenizes_and_finds_the_rows_that_drifted() {
    let mut tokenizer = tokenizers::Tokenizer::from_file(repository("sample-data/tokenizer.json")).unwrap();
    tokenizer.set_encode_special_tokens(true);
    let end = tokenizer.token_to_id("<|endoftext|>").unwrap();
    run("quickstart", |input, output| {
        assert_eq!(flags(output, "residual_ok", false), flags(input, "drifted", true));
        for (text, ids) in column(input, "text").as_string::<i32>().iter().zip(token_rows(output, "input_ids")) {
            let expected = [tokenizer.encode(text.unwrap(), false).unwrap().get_ids(), &[end]].concat();
            assert_eq!(ids, Some(expected.into_iter().map(|id| id as i32).collect()));
        }
    });
}

#[test]
fn only_english_pages_are_kept() {
    run("language-filter", |input, output| {
        let kept: Vec<bool> = dropped(input, output).iter().map(|is_dropped| !is_dropped).collect();
        assert_eq!(kept, labelled(input, "written_in", "en"));
    });
}

#[test]
fn addresses_are_masked() {
    run("mask-addresses", |input, output| {
        let masked = |(id, text): (usize, Option<String>)| {
            Some(
                text?
                    .replace(&format!("kitchen.{id}@example.org"), "<EMAIL>")
                    .replace(&format!("192.0.2.{id}"), "<IP>"),
            )
        };
        let (before, after) = (string_rows(input, "text"), string_rows(output, "text"));
        assert_eq!(before.iter().zip(&after).filter(|(before, after)| before != after).count(), 20);
        assert_eq!(after, Vec::from_iter(before.into_iter().enumerate().map(masked)));
    });
}

#[test]
fn copies_of_the_benchmark_are_dropped() {
    run("decontaminate", |input, output| assert_eq!(dropped(input, output), labelled(input, "kind", "benchmark")));
}

#[test]
fn exact_and_near_copies_are_dropped() {
    run("deduplicate", |input, output| {
        let originals = scalar_rows::<Int64Type>(input, "copy_of");
        assert_eq!(dropped(input, output), Vec::from_iter(originals.iter().map(Option::is_some)));
        let size = |id| Some(1 + originals.iter().filter(|&&original| original == id).count() as i64);
        let sizes: Vec<_> = scalar_rows::<Int64Type>(output, "id").into_iter().map(size).collect();
        assert_eq!((sizes.len(), scalar_rows::<Int64Type>(output, "cluster_size")), (90, sizes));
    });
}

#[test]
fn mismatched_pairs_are_dropped() {
    run("mismatched-pairs", |input, output| assert_eq!(dropped(input, output), flags(input, "mismatched", true)));
}

#[test]
fn drift_is_measured() {
    run("model-drift", |input, output| assert_eq!(flags(output, "drift_ok", false), flags(input, "drifted", true)));
}

#[test]
fn spliced_documents_are_flagged() {
    run("spliced-documents", |input, output| {
        assert_eq!(flags(output, "jump_ok", false), labelled(input, "kind", "spliced"))
    });
}

#[test]
fn spam_is_filtered_out() {
    run("quality-filter", |input, output| assert_eq!(dropped(input, output), labelled(input, "kind", "spam")));
}

#[test]
fn each_clean_document_gets_its_topic() {
    run("topics", |input, output| {
        assert_eq!(output.num_rows(), input.num_rows());
        let (clean, subjects) = (labelled(input, "kind", "clean"), column(input, "subject").as_string::<i32>());
        for (id, topic) in scalar_rows::<Int64Type>(output, "id").into_iter().zip(token_rows(output, "topic")) {
            let (row, topic) = (id.unwrap() as usize, topic.unwrap()[0] as usize);
            assert!(!clean[row] || ["cooking", "astronomy", "gardening", "sailing"][topic] == subjects.value(row));
        }
    });
}

#[test]
#[ignore = "needs Python, ROCPIPE_TEST_CORPUS, ROCPIPE_TEST_FILTER_DATA and huggingface.co"]
fn spliced_manuals_are_told_from_whole_ones_of_the_same_length() {
    let data = ["ROCPIPE_TEST_CORPUS", "ROCPIPE_TEST_FILTER_DATA"].map(|name| needed(name).display().to_string());
    let args = [&binary(), &data[0], &data[1], "--only", "spliced-documents"];
    let figures = Scratch::new().python(&repository("bench/recipes.py"), &args).json();
    let halves = |name: &str| figures["spliced-documents"]["halves"][name].as_f64().unwrap();
    assert!(halves("auc") >= 0.9 && (halves("auc_of_length") - 0.5).abs() < 0.05, "{figures:#}");
}
