//! `dedup` among other stages. A pipeline must give what it gives with a `filter` on the duplicates' numbers in its
//! place, which takes one pass: the same data, rejected rows, bad rows, funnel and warnings.

use std::collections::HashSet;
use std::fs::{self, File};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{dedup, ids, pipeline, read_rows, write_rows};
use crate::gpu::double;
use crate::support::{Rocpipe, Scratch};

const FILTER: &str = "op = 'filter', where = 'n % 7 <> 0'";
const FLAG: &str = "op = 'filter', where = 'n % 3 <> 0', name = 'third', flag = 'why'";
/// Some rows are bad for it.
const PARSE: &str = "op = 'compute', output = 'year', expression = 'CAST(year AS INTEGER)'";
const LIST: &str = r#"op = 'compute', output = 'parts', expression = "string_split(id, ':')""#;
const LOWER: &str = "op = 'compute', output = 'text', expression = 'lower(text)'";
const SIGN_OFF: &str = r#"op = 'compute', output = 'text', expression = "text || ' Bye.'""#;
const NOTE: &str = "op = 'compute', output = 'note', expression = 'note || CAST(n % 2 AS VARCHAR)'";
const C4: &str = "op = 'quality', input = 'text', rules = ['c4'], c4.min_num_sentences = 3";
const C4_FLAG: &str = "op = 'quality', input = 'text', rules = ['c4'], flag = 'poor', signals = 'signals'";
const SIGNALS: &str = "op = 'quality', input = 'text', rules = ['fineweb'], flag = 'thin', signals = 'measures'";
const LANGUAGE: &str = "op = 'fasttext', input = 'text', output = 'language', model = 'sample-data/languages.bin'";
const TOKENIZE: &str = "op = 'tokenize', input = 'text', output = 'ids', count = 'count', max_tokens = 120, \
    tokenizer = 'sample-data/tokenizer.json'";
const EMBED: &str = "op = 'embed', input = 'ids', output = 'vector', table = 'sample-data/embeddings.safetensors'";
const SCORE: &str = "op = 'gemm', input = 'vector', output = 'score', weights = 'sample-data/quality.safetensors'";
const LONG: &str = "op = 'filter', column = 'count', min = 70";

/// `dedup` stages. The comment names the column in which their duplicates are equal.
const EXACT: &str = "op = 'dedup', input = 'text', method = 'exact' # copy";
const EXACT_AFTER_LOWER: &str = "op = 'dedup', input = 'text', method = 'exact' # family";
const MINHASH: &str = "op = 'dedup', input = 'text' # family";
const FLAG_COPIES: &str = "op = 'dedup', input = 'text', method = 'exact', flag = 'again' # copy";
const NO_DUPLICATES: &str = "op = 'dedup', input = 'id', method = 'exact' # id";

/// Pages of a few sentences and a menu. Those of one `family` differ in case alone, and those of one `copy` not at all.
/// Some have a `note` that is not UTF-8.
fn pages(format: &str) -> (Scratch, Vec<Value>) {
    let (scratch, mut random) = (Scratch::new(), Rng::with_seed(4));
    let page = |n: usize| {
        let (family, start) = (random.usize(..30), random.choice(["The", "THE"]).unwrap());
        let sentence = |line| format!("{start} page{family} has line{line} of part{family} in it.\n");
        let text = String::from_iter((0..2 + family % 6).map(sentence)) + "Menu";
        let (year, note) = (if n % 11 == 1 { "soon" } else { "2024" }, if n % 13 == 2 { "bad~" } else { "good" });
        let [text, copy, family] =
            [text, format!("{start}{family}"), family.to_string()].map(|it| (family > 0).then_some(it));
        json!({ "n": n, "text": text, "family": family, "copy": copy, "year": year, "note": note })
    };
    let files = ["a", "b", "empty"].map(|name| format!("{name}.{format}"));
    let rows = write_rows(&scratch, "in", &files.each_ref().map(String::as_str), (0..120).map(page).collect());
    for path in files.map(|file| scratch.path("in").join(file)) {
        let mut bytes = fs::read(&path).unwrap();
        (3..bytes.len()).for_each(|end| bytes[end] |= if &bytes[end - 3..=end] == b"bad~" { 0x80 } else { 0 });
        fs::write(path, bytes).unwrap();
    }
    (scratch, rows)
}

/// All that a run has left and said, but for what tells `dedup` from `filter`.
fn results(scratch: &Scratch, run: Rocpipe) -> Vec<(String, Value)> {
    let outcome = run.afresh().succeeds();
    let manifest = serde_json::from_slice(&fs::read(scratch.path("out/_rocpipe/manifest.json")).unwrap()).unwrap();
    let warnings = outcome.stderr.lines().filter(|line| line.starts_with("warning") && !line.contains("(dedup)"));
    let mut results = vec![("warnings".to_owned(), Value::from_iter(warnings))];
    let totals = "rows_in rows_out rows_dropped rows_flagged tokens bad_rows dropped_by_reader dropped_by_output";
    for (name, mut counts) in [("report", outcome.json()), ("manifest", manifest)] {
        results.extend(totals.split(' ').map(|key| (format!("{name}.{key}"), counts[key].take())));
        let counters = counts["counters"].as_object().into_iter().flatten();
        let of_rows = counters.filter(|(key, _)| !key.contains("audit") && !key.contains("_on_"));
        results.push((format!("{name}.counters"), of_rows.map(|counter| json!(counter)).collect()));
        for (index, stage) in counts["stages"].as_array_mut().unwrap().iter_mut().enumerate() {
            let is_dedup = stage["name"] == "dedup";
            let is_count = |key: &str| key.starts_with("rows") || key.starts_with("bytes") || key.ends_with("reason");
            stage.as_object_mut().unwrap().retain(|key, _| is_count(key) && !(is_dedup && key == "rows_null"));
            results.push((format!("{name}.stages[{index}]"), stage.take()));
        }
    }
    for folder in ["out/data", "out/_rejected", "out/_rocpipe/bad_rows"] {
        let files = scratch.files(folder);
        results.push((folder.to_owned(), json!(files)));
        if files.iter().all(|file| file.ends_with(".parquet")) {
            results.extend(read_rows(scratch, folder).into_iter().map(|row| (folder.to_owned(), row)));
        } else {
            let bytes =
                |file: &String| json!(fs::read(scratch.path(folder).join(file)).unwrap().escape_ascii().to_string());
            results.extend(files.iter().map(|file| (file.clone(), bytes(file))));
        }
    }
    results
}

fn compare(format: &str, stages: &[&str], output: &str, run_on: impl Fn(&Scratch, &str) -> Rocpipe) {
    let (scratch, rows) = pages(format);
    let rest = format!("input.on_error = 'skip'\noutput.rejected = true\n{output}");
    let real = Vec::from_iter(stages.iter().map(|stage| stage.split(" # ").next().unwrap()));
    let filter = |stage: &str, condition: &str| {
        let flag = stage.find(", flag").map_or("", |start| &stage[start..]);
        format!("op = 'filter', name = 'dedup', where = '{condition}'{flag}")
    };
    let is_dedup = |stage: &str| stage.contains("'dedup'");
    let mut filters =
        Vec::from_iter(real.iter().map(|&it| if is_dedup(it) { filter(it, "n >= 0") } else { it.into() }));
    for (index, column) in stages.iter().enumerate().filter_map(|(index, it)| Some((index, it.split_once(" # ")?.1))) {
        // A filter that drops all rows shows which ones come this far.
        let mut probe = filters.clone();
        probe.insert(index, "op = 'filter', name = 'probe', where = 'n < 0'".to_owned());
        scratch.run(&pipeline(&probe, &rest)).afresh().succeeds();
        let reached = read_rows(&scratch, "out/_rejected").into_iter().filter(|row| row["reason"] == "probe");
        let (mut seen, reached) = (HashSet::new(), reached.map(|row| &rows[row["n"].as_u64().unwrap() as usize]));
        let duplicates = reached.filter(|row| row[column].as_str().is_some_and(|value| !seen.insert(value)));
        let numbers = String::from_iter(duplicates.map(|row| format!(", {}", row["n"])));
        assert_eq!(numbers.is_empty(), column == "id", "{stages:?}");
        filters[index] = filter(real[index], &format!("n NOT IN (-1{numbers})"));
    }
    let expected = results(&scratch, run_on(&scratch, &pipeline(&filters, &rest)));
    let found = results(&scratch, run_on(&scratch, &pipeline(&real, &rest)));
    found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected, "{real:#?}\n{output}"));
    assert_eq!(found.len(), expected.len());
}

fn on_cpu(scratch: &Scratch, pipeline: &str) -> Rocpipe {
    scratch.run(pipeline).batch_bytes(4000)
}

#[test]
fn dropped_and_bad_rows_never_win_a_cluster() {
    for format in ["parquet", "jsonl"] {
        compare(format, &[MINHASH], "output.provenance = true", on_cpu);
        compare(format, &[FILTER, PARSE, FLAG, LIST, EXACT], "", on_cpu);
        compare(format, &[EXACT, FILTER, PARSE, FLAG], "output.columns = ['text', 'year', 'why']", on_cpu);
    }
}

#[test]
fn without_duplicates_the_other_stages_work_as_ever() {
    let stages = [FILTER, PARSE, NOTE, C4, LANGUAGE, SIGNALS, TOKENIZE, NO_DUPLICATES, EMBED, SCORE];
    compare("parquet", &stages, "", on_cpu);
}

#[test]
fn edited_text_is_compared_and_written() {
    compare("parquet", &[LOWER, NOTE, EXACT_AFTER_LOWER, SIGN_OFF], "", on_cpu);
    compare("jsonl", &[FILTER, C4, SIGN_OFF, MINHASH, FLAG], "output.columns = ['n']", on_cpu);
    compare("parquet", &[C4_FLAG, SIGNALS, EXACT, "op = 'filter', where = 'poor IS NULL'"], "", on_cpu);
    compare("parquet", &[TOKENIZE, LOWER, EXACT_AFTER_LOWER], "", on_cpu);
}

#[test]
fn tokens_and_tensors_come_through() {
    let stages = [LANGUAGE, TOKENIZE, LONG, EMBED, SCORE, MINHASH];
    compare("parquet", &stages, "output.columns = ['n', 'language', 'language_score', 'count', 'score']", on_cpu);
    compare("jsonl", &stages, "output.columns = ['vector', 'score']", on_cpu);
}

#[test]
fn several_stages_pass_their_columns_on() {
    compare("parquet", &[FLAG, LANGUAGE, PARSE, EXACT, FILTER, C4, MINHASH, TOKENIZE], "", on_cpu);
    let stages = [C4_FLAG, FLAG_COPIES, TOKENIZE, EXACT, LONG, MINHASH];
    compare("jsonl", &stages, "output.columns = ['n', 'poor', 'again', 'count']", on_cpu);
}

#[test]
fn every_kind_of_output_follows() {
    let shuffle = "output.shuffle.seed = 1\noutput.provenance = true";
    compare("parquet", &[C4, MINHASH, TOKENIZE], &format!("{shuffle}\noutput.pack.length = 64"), on_cpu);
    compare("jsonl", &[TOKENIZE, FILTER, EXACT], "output.format = 'megatron'", on_cpu);
    compare("parquet", &[LANGUAGE, EXACT], shuffle, on_cpu);
}

/// Such a column must not be left for a device to decode, since the pass has none.
#[test]
fn a_pass_may_load_text_that_nothing_in_it_reads() {
    for device in ["cpu", "hip"] {
        compare("parquet", &[LANGUAGE, EXACT], "output.columns = ['n']", |scratch, pipeline| {
            scratch.run_on(device, pipeline).envs(double::environment(64)).env("ROCPIPE_PAGES", "device")
        });
    }
}

#[test]
#[ignore = "needs time"]
fn stages_on_a_device_come_through() {
    let on_double = |scratch: &Scratch, pipeline: &str| {
        let run = scratch.run_on("hip", pipeline).envs(double::environment(64));
        run.env("ROCPIPE_AUDIT", "all").env("ROCPIPE_PAGES", "device").batch_bytes(8000)
    };
    compare("parquet", &[LANGUAGE, C4_FLAG, EXACT, FILTER, TOKENIZE, LONG, MINHASH], "", on_double);
    let stages = [C4, SIGNALS, TOKENIZE, EMBED, SCORE, MINHASH];
    compare("parquet", &stages, "output.columns = ['text', 'thin', 'measures', 'score']", on_double);
    compare("parquet", &[EXACT], "output.columns = ['n', 'text']", on_double);
}

#[test]
fn writing_runs_an_earlier_stage_only_to_remake_a_large_column() {
    let (scratch, _) = pages("parquet");
    let stages = [FILTER, LANGUAGE, SIGNALS, LOWER, TOKENIZE, EMBED, SCORE, &dedup(&[]), FLAG];
    let pipeline = pipeline(&stages, "output.columns = ['language', 'thin', 'measures', 'ids', 'score', 'why']");
    let reports = ["sign", "match", "cluster", "write"].map(|pass| {
        let report = scratch.run(&pipeline).args(["--pass", pass]).succeeds().json();
        Vec::from_iter(report["stages"].as_array().unwrap().iter().map(|it| it["device"].as_str().unwrap())).join(" ")
    });
    assert_eq!(reports[0], "cpu cpu cpu cpu cpu cpu cpu cpu none");
    assert_eq!(reports[3], "none none none cpu cpu none none none cpu");
}

#[test]
fn a_computed_list_is_made_again_and_not_stored() {
    let (scratch, _) = pages("parquet");
    let words = "op = 'compute', output = 'words', expression = \"string_split(text, ' ')\"";
    let stored_bytes = |stages: &[&str]| {
        let report = scratch.run(&pipeline(stages, "input.on_error = 'skip'")).afresh().succeeds().json();
        report["passes"][0]["bytes_written"].clone()
    };
    assert_eq!(stored_bytes(&[words, &dedup(&[])]), stored_bytes(&[&dedup(&[])]));
    compare("parquet", &[words, EXACT], "", on_cpu);
}

/// A float at a threshold can fall either way on another device. Here the values change behind the job's back.
#[test]
fn later_passes_go_by_the_stored_verdicts_and_scores() {
    let scratch = Scratch::new();
    let write = |scores: [u8; 3]| {
        let rows = scores.iter().zip(["a", "a", "b"]).map(|(score, text)| json!({ "text": text, "x": score }));
        write_rows(&scratch, "in", &["a.jsonl"], rows.collect());
        let file = File::options().write(true).open(scratch.path("in/a.jsonl")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000)).unwrap();
    };
    let score = "op = 'compute', output = 'score', expression = 'x * 10'";
    let stages = [score, "op = 'filter', where = 'score > 40'", &dedup(&["method = 'exact'"]), &dedup(&[])];
    write([4, 5, 6]);
    scratch.run(&pipeline(&stages, "")).args(["--pass", "sign"]).succeeds();
    write([5, 4, 3]);
    scratch.run(&pipeline(&stages, "")).succeeds();
    let written = read_rows(&scratch, "out/data");
    assert_eq!(ids(&written), ["a.jsonl:1", "a.jsonl:2"]);
    assert_eq!(Value::from_iter(written.iter().map(|row| json!([row["x"], row["score"]]))), json!([[4, 50], [3, 60]]));
}
