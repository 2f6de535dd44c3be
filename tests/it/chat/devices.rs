//! The emulated GPU gives the CPU's rows, wherever the stage stands among others.

use super::{pipeline, sample_rows, with_rows};
use crate::gpu::double;
use crate::support::repository;

#[test]
fn a_gpu_tokenizes_what_the_host_renders() {
    let scratch = with_rows(&sample_rows());
    let plain = pipeline("tools = 'tools'\ncount = 'n'\nmax_tokens = 100", "");
    let before = |stage: &str| plain.replace("[[stage]]", &format!("[[stage]]\n{stage}\n[[stage]]"));
    for pipeline in [
        plain.replace("[output]", "[[stage]]\nop = 'filter'\nwhere = 'n > 40'\n[output]"),
        before("op = 'tokenize'\ninput = 'kind'\noutput = 'other'\ntokenizer = 'model'"),
        before("op = 'filter'\nwhere = 'length(messages) > 2'"),
        before("op = 'dedup'\ninput = 'kind'\nmethod = 'exact'"),
        plain.replace("[output]", "text = 'text'\n[[stage]]\nop = 'dedup'\ninput = 'text'\n[output]"),
    ] {
        let on_cpu = scratch.run(&pipeline).afresh().succeeds().json();
        let expected = scratch.read_parquet("out/data/a.parquet");
        let run = scratch.run_on("hip", &pipeline).afresh().envs(double::environment(32)).env("ROCPIPE_AUDIT", "all");
        let on_gpu = run.batch_bytes(30_000).succeeds().json();
        assert!(expected.num_rows() > 0 && scratch.read_parquet("out/data/a.parquet") == expected, "{pipeline}");
        assert_eq!(on_gpu["rows_dropped"], on_cpu["rows_dropped"]);
        let chat = on_gpu["stages"].as_array().unwrap().iter().find(|stage| stage["op"] == "chat").unwrap();
        assert!(chat["device"] != "cpu" && on_gpu["counters"]["rows_audited"].as_u64() > Some(0), "{on_gpu}");
    }
}

#[test]
fn the_recipe_drops_the_rows_that_were_planted() {
    let (scratch, recipe) = (with_rows(&[]), repository("pipelines/fine-tuning.toml"));
    for (device, environment) in [("cpu", Vec::new()), ("hip", double::environment(32))] {
        let run = scratch.rocpipe(&["run", "--output", device, "--device", device]).args([&recipe]);
        run.envs(environment).succeeds();
        let rejected = scratch.read_parquet(format!("{device}/_rejected/chat.parquet"));
        let [kinds, reasons] = ["kind", "reason"].map(|name| crate::support::data::string_rows(&rejected, name));
        let found =
            Vec::from_iter(kinds.iter().flatten().zip(reasons.iter().flatten()).map(|(a, b)| format!("{a} {b}")));
        assert_eq!(found, ["unanswered no_labels", "too_long too_long"].repeat(2));
    }
}
