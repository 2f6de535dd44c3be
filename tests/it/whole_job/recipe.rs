//! `pipelines/pretraining.toml` on the sample data, and `rocpipe init --recipe pretraining`.

use std::collections::BTreeMap;
use std::fs;

use arrow_array::types::Int32Type;
use serde_json::{Value, json};

use crate::gpu::double;
use crate::support::data::{list_rows, row_numbers, string_rows, strings, table, token_rows};
use crate::support::hub::Hub;
use crate::support::{Scratch, repository};

const BANNER: &str = "Home\nThis site uses cookies to count its readers.\n";

fn sample(name: &str) -> String {
    repository("sample-data").join(name).display().to_string()
}

fn pages() -> Vec<Value> {
    let shard = |number| zstd::decode_all(fs::File::open(sample(&format!("web/shard-{number}.jsonl.zst")))?);
    let lines = String::from_utf8((0..3).flat_map(|number| shard(number).unwrap()).collect()).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The ids of the pages that belong in a training set, from the `tokenizers` crate. Sorted.
fn expected_documents() -> Vec<Vec<i32>> {
    let tokenizer = tokenizers::Tokenizer::from_file(sample("tokenizer.json")).unwrap();
    let ids = |page: &Value| {
        let text = page["text"].as_str().unwrap().replace(BANNER, "") + "<|endoftext|>";
        tokenizer.encode(text, false).unwrap().get_ids().iter().map(|&id| id as i32).collect()
    };
    let is_good = |page: &&Value| page["kind"] == "clean" || page["kind"] == "cookie_banner";
    let mut documents: Vec<Vec<i32>> = pages().iter().filter(is_good).map(ids).collect();
    documents.sort();
    documents
}

/// The documents in the packed rows of all splits. Sorted.
fn written_documents(scratch: &Scratch) -> Vec<Vec<i32>> {
    let mut documents = Vec::new();
    for file in scratch.files("out/data") {
        let rows = scratch.read_parquet(format!("out/data/{file}"));
        for (ids, lengths) in
            token_rows(&rows, "input_ids").into_iter().zip(list_rows::<Int32Type>(&rows, "seq_lengths"))
        {
            let mut ids = ids.unwrap().into_iter();
            documents.extend(lengths.unwrap().into_iter().map(|length| ids.by_ref().take(length as usize).collect()));
        }
    }
    documents.sort();
    documents
}

#[test]
fn each_stage_drops_the_pages_that_were_planted_for_it() {
    let stage_for = |kind: &str| match kind {
        "german" | "french" => Some("english"),
        "short" | "repetitive" | "code" | "headlines" => Some("quality"),
        "copy" | "near_copy" => Some("dedup"),
        "benchmark" => Some("decontaminate"),
        _ => None,
    };
    let pages = pages();
    let planted = pages.iter().filter_map(|page| Some((page["url"].as_str()?, stage_for(page["kind"].as_str()?)?)));
    let expected: BTreeMap<String, String> = planted.map(|(url, stage)| (url.into(), stage.into())).collect();

    for (device, environment) in [("cpu", Vec::new()), ("hip", double::environment(32))] {
        let scratch = Scratch::new();
        let run = scratch.rocpipe(&["run", "--json", "--output", "out", "--device", device]);
        let outcome = run.args([repository("pipelines/pretraining.toml")]).envs(environment).succeeds();
        assert!(outcome.json()["complete"] == true && !outcome.stderr.contains("warning"), "{outcome:?}");

        let mut dropped = BTreeMap::new();
        for file in scratch.files("out/_rejected") {
            let rows = scratch.read_parquet(format!("out/_rejected/{file}"));
            let stages =
                string_rows(&rows, "reason").into_iter().map(|it| it.unwrap().split('.').next().unwrap().to_owned());
            dropped.extend(string_rows(&rows, "url").into_iter().flatten().zip(stages));
        }
        assert_eq!(dropped, expected);
        assert_eq!(scratch.files("out/data"), ["train/part-00000.parquet", "validation/part-00000.parquet"]);
        assert_eq!(written_documents(&scratch), expected_documents());
    }
}

/// The input is like FineWeb: it has a `language` of its own. The Hub is a mock that has the sample's models.
#[test]
fn init_fits_the_recipe_to_other_columns_and_names_published_files() {
    let (scratch, hub, pages) = (Scratch::new(), Hub::start(), pages());
    let columns = vec![
        ("language", strings(pages.iter().map(|_| Some("unknown")))),
        ("page \"body\"", strings(pages.iter().map(|page| page["text"].as_str()))),
    ];
    scratch.write_parquet("in/pages.parquet", &table(columns));

    let read = |name| fs::read(sample(name)).unwrap();
    hub.commit("models/julien-c/fasttext-language-id", "main", &[("lid.176.ftz", read("languages.bin"))]);
    hub.commit("models/Qwen/Qwen3-8B", "main", &[("tokenizer.json", read("tokenizer.json"))]);
    let items = String::from_utf8(read("evals/arithmetic.jsonl")).unwrap();
    let items: Vec<Value> = items.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let benchmarks = [("openai/gsm8k", "main", "answer"), ("cais/mmlu", "all", "choices")];
    for ((repository, subset, answer), items) in benchmarks.into_iter().zip(items.chunks(items.len() / 2)) {
        let column = |name| strings(items.iter().map(|item| item.get(name)?.as_str()));
        scratch
            .write_parquet("items.parquet", &table(vec![("question", column("question")), (answer, column("answer"))]));
        let file =
            (&*format!("{subset}/test-00000-of-00001.parquet"), fs::read(scratch.path("items.parquet")).unwrap());
        hub.commit(&format!("datasets/{repository}"), "main", &[file]);
    }

    let pipeline = scratch.rocpipe(&["init", "--recipe", "pretraining", "in"]).succeeds().stdout;
    scratch.run(&pipeline).envs(hub.environment(&scratch)).succeeds();
    assert_eq!(written_documents(&scratch), expected_documents());
}

#[test]
fn init_writes_the_shipped_recipe_for_the_sample_data() {
    let flags = ["--language-model", "../sample-data/languages.bin", "--tokenizer", "../sample-data/tokenizer.json"];
    let scratch = Scratch::new();
    let init = scratch.rocpipe(&["init", "--recipe", "pretraining", "../sample-data/web/*.jsonl.zst"]).args(flags);
    let printed =
        init.args(["--against", "../sample-data/evals/"]).current_dir(repository("pipelines")).succeeds().stdout;
    let printed = printed.replace("# eos =", "eos =").replace("# columns =", "columns =");
    let mut printed: toml::Table = printed.replace("0.001", "0.05").parse().unwrap();
    printed["output"]["path"] = "out/pretraining".into();
    printed["stage"][4]["against"] = printed["stage"][4]["against"][0].clone();
    assert_eq!(printed, fs::read_to_string(repository("pipelines/pretraining.toml")).unwrap().parse().unwrap());
}

#[test]
fn the_recipe_needs_text_and_its_flags_need_the_recipe() {
    let scratch = Scratch::new();
    scratch.write_parquet("in.parquet", &table(vec![("id", row_numbers(1)), ("source", strings([Some("a label")]))]));
    scratch
        .rocpipe(&["init", "--recipe", "pretraining", "in.parquet"])
        .fails(2)
        .says(&["needs a column of documents", "`id`"]);
    scratch.rocpipe(&["init", "--recipe", "pretrain", "in.parquet"]).fails(2).says(&["pretraining"]);
    scratch.rocpipe(&["init", "--against", "evals", "in.parquet"]).fails(2).says(&["--recipe"]);
}

#[test]
fn nested_text_is_found_and_the_guess_is_told() {
    let scratch = Scratch::new();
    let nested = |page: &Value| format!("{}\n", json!({ "url": page["url"], "page": { "words": page["text"] } }));
    scratch.write("in.jsonl", String::from_iter(pages().iter().map(nested)));
    let files = ["languages.bin", "tokenizer.json", "evals"].map(sample);
    let flags = ["--language-model", &files[0], "--tokenizer", &files[1], "--against", &files[2]];
    let init = scratch.rocpipe(&["init", "--recipe", "pretraining", "in.jsonl"]).args(flags).succeeds();
    scratch.run(&init.says(&["reads `page.words`"]).stdout.replace("# eos =", "eos =")).succeeds();
    assert_eq!(written_documents(&scratch), expected_documents());
}
