//! Weights and model folders that are named by `hf://` URLs.

use std::fs;

use serde_json::json;

use super::{HubJob, parquet};
use crate::support::data::{float_rows, strings, table, token_rows};
use crate::support::hub::{Fault, private_cache};
use crate::support::{Scratch, repository};

/// Stages that load a file or folder by each kind of key, from the folder `model`.
fn stages(model: &str) -> String {
    format!(
        "columns = ['vector', 'from_ids', 'quality', 'topic']
        [[stage]]\nop = 'embed'\ninput = 'text'\noutput = 'vector'\ntable = '{model}/'
        [[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'ids'\ntokenizer = '{model}/tokenizer.json'
        [[stage]]\nop = 'embed'\ninput = 'ids'\noutput = 'from_ids'\ntable = '{model}/model.safetensors'
        [[stage]]\nop = 'gemm'\ninput = 'vector'\noutput = 'quality'\nweights = '{model}/heads/quality.safetensors'
        [[stage]]\nop = 'nearest'\ninput = 'vector'\noutput = 'topic'\nreferences = '{model}/topics.npy'"
    )
}

#[test]
fn weights_on_the_hub_are_pinned_and_equal_a_local_copy() {
    let job = HubJob::new();
    job.scratch.write("in.parquet", parquet(0..10));
    let sample = |name: &str| fs::read(repository("sample-data").join(name)).unwrap();
    let files = [
        ("config.json", b"{}".to_vec()),
        ("tokenizer.json", sample("tokenizer.json")),
        ("model.safetensors", sample("embeddings.safetensors")),
        ("heads/quality.safetensors", sample("quality.safetensors")),
        ("topics.npy", sample("topics.npy")),
    ];
    let run = |model: &str| job.run_with("in.parquet", &stages(model));
    job.hub.commit("models/org/open", "main", &files);
    job.hub.set_faults(|_, is_cdn| is_cdn.then(|| Fault::busy(503)));
    run("hf://org/open").fails(1).says(&["hf://org/open/model.safetensors", "503"]);
    job.hub.set_faults(|_, _| None);
    run("hf://org/open").succeeds();
    let from_hub = job.scratch.read_parquet("out/data/in.parquet");

    job.hub.commit("models/org/open", "main", &[("topics.npy", "damaged")]);
    fs::remove_dir_all(job.scratch.path("hf")).unwrap();
    assert_eq!(run("hf://org/open").succeeds().json()["files_skipped"], 1);
    assert_eq!(run("hf://org/open").env("HF_HUB_OFFLINE", "1").succeeds().json()["files_skipped"], 1);

    for (name, bytes) in &files {
        job.scratch.write(&format!("copy/{name}"), bytes);
    }
    assert_eq!(run("copy").succeeds().json()["files_skipped"], 1);
    run("copy").afresh().succeeds();
    assert_eq!(job.scratch.read_parquet("out/data/in.parquet"), from_hub);

    run("hf://org/open").afresh().fails(2).says(&["cannot use hf://org/open/topics.npy"]);
    run("hf://org/open/heads").fails(2).says(&["a Model2Vec folder has", "has no file heads/tokenizer.json"]);
}

#[test]
#[ignore = "needs huggingface.co"]
fn a_real_model_is_listed_and_its_files_are_fetched() {
    const MODEL: &str = "hf://sentence-transformers/all-MiniLM-L6-v2";
    let scratch = Scratch::new();
    scratch.write_parquet("in.parquet", &table(vec![("text", strings([Some("Hello world")]))]));
    let pipeline = format!(
        "[input]\npath = 'in.parquet'\n[output]\npath = 'out'\ncolumns = ['ids', 'vector']
        [[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'ids'\ntokenizer = '{MODEL}/tokenizer.json'
        [[stage]]\nop = 'embed'\ninput = 'ids'\noutput = 'words'\ntable = 'table.npy'
        [[stage]]\nop = 'gemm'\ninput = 'words'\noutput = 'vector'\nweights = '{MODEL}/model.safetensors'
        prefix = 'encoder.layer.0.intermediate.dense'"
    );
    // A table of zeros leaves just the layer's bias, which the file itself gives.
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (30522, 384), }\n";
    let npy = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &vec![0; 30522 * 384]].concat();
    scratch.write("table.npy", npy);
    let report = scratch.run(&pipeline).envs(private_cache(&scratch)).succeeds().json();

    let rows = scratch.read_parquet("out/data/in.parquet");
    assert_eq!(token_rows(&rows, "ids"), [Some(vec![7592, 2088])]);
    let commit = report["stages"][0]["commit"].as_str().unwrap();
    let cached = format!("hf/hub/models--sentence-transformers--all-MiniLM-L6-v2/snapshots/{commit}/model.safetensors");
    let file = fs::read(scratch.path(cached)).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&file).unwrap();
    let bias = tensors.tensor("encoder.layer.0.intermediate.dense.bias").unwrap();
    assert_eq!(float_rows(&rows, "vector"), [Some(bytemuck::pod_collect_to_vec(bias.data()))]);

    // This file is one JSON object, so it serves as an input of one row.
    let listed = format!("[input]\npath = '{MODEL}/**/special_tokens*.json'\n[output]\npath = 'listed'");
    assert_eq!(scratch.run(&listed).envs(private_cache(&scratch)).succeeds().json()["rows_out"], json!(1));
}
