//! `embed`, against a plain mean, and against the `model2vec` package.

use arrow_schema::DataType;
use fastrand::Rng;

use super::harness::{Case, Element, I32, Input, ROWS, back_ends, check};
use super::tensor::{Tensor, dot, from_arrow, safetensors};
use crate::support::data::column;
use crate::support::{Scratch, needed, repository};

const VOCABULARY: usize = 11;

/// The manual's bound, for a table of values up to 1.
const MEAN_ERROR: f64 = 2e-6;

fn ids(element: Element, random: &mut Rng) -> Input {
    ids_up_to(300, element, random)
}

fn ids_up_to(longest: usize, element: Element, random: &mut Rng) -> Input {
    let lengths: [usize; ROWS] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 64, 65, longest];
    let mut row = |len| Tensor::vector((0..len).map(|_| random.usize(..VOCABULARY) as f64).collect());
    Input::new(element, lengths.map(|len| (len != 2).then(|| row(len))).into())
}

fn mean(table: &Tensor, ids: &[f64]) -> Vec<f64> {
    let width = table.shape[1];
    let sum = |i| ids.iter().map(|&id| table.values[id as usize * width + i]).sum::<f64>();
    (0..width).map(|i| sum(i) / ids.len().max(1) as f64).collect()
}

fn unit(mean: Vec<f64>) -> Tensor {
    let length = dot(&mean, &mean).sqrt().max(1e-12);
    let absolute_error = if length > 1e-12 { MEAN_ERROR / length } else { 0.0 };
    Tensor::vector(mean).map(|value| value / length).with_absolute_error(absolute_error)
}

fn plain(keys: &str, input: Input, table: &Tensor, reference: impl Fn(&Tensor, &[f64]) -> Tensor + 'static) -> Case {
    let (file, table) = (safetensors(&[("embeddings", table)]), table.clone());
    Case::unary("embed", &format!("table = '@t'\n{keys}"), input, move |ids| reference(&table, &ids.values))
        .with_file("t", file)
}

#[test]
fn means_and_windows_match_f64() {
    let random = &mut Rng::with_seed(10);
    let (narrow, wide) = (Tensor::random(&[VOCABULARY, 3], random), Tensor::random(&[VOCABULARY, 259], random));
    let mut cases = vec![
        plain("", ids(I32, random), &wide, |table, ids| {
            Tensor::vector(mean(table, ids)).with_absolute_error(MEAN_ERROR)
        }),
        plain("normalize = true", ids(Element::Arrow(DataType::Int64), random), &narrow, |table, ids| {
            unit(mean(table, ids))
        }),
    ];
    for (window, stride) in [(5, 5), (7, 3), (2, 50)] {
        let keys = format!("window = {window}\nstride = {stride}");
        cases.push(plain(&keys, ids(Element::Arrow(DataType::UInt16), random), &narrow, move |table, ids| {
            let last = (0..).step_by(stride).find(|start| start + window >= ids.len()).unwrap();
            let within = |start: usize| &ids[start.min(ids.len())..(start + window).min(ids.len())];
            let means = (0..=last).step_by(stride).flat_map(|start| mean(table, within(start)));
            Tensor::new(&[last / stride + 1, 3], means).with_absolute_error(MEAN_ERROR)
        }));
    }
    check(&cases);
}

#[test]
fn a_model2vec_folder_applies_its_own_settings() {
    let random = &mut Rng::with_seed(11);
    let table = Tensor::random(&[VOCABULARY, 6], random);
    let mut model = |keys: &str, most: usize, normalize: bool| {
        let table = table.clone();
        let file = safetensors(&[("embeddings", &table)]);
        let reference = move |ids: &Tensor| {
            let known: Vec<f64> = ids.values.iter().copied().take(most).filter(|&id| id != 4.0).collect();
            if normalize {
                unit(mean(&table, &known))
            } else {
                Tensor::vector(mean(&table, &known)).with_absolute_error(MEAN_ERROR)
            }
        };
        // The CPU reads a row in blocks of 4,096 ids.
        Case::unary("embed", &format!("table = '@model'\n{keys}"), ids_up_to(9000, I32, random), reference)
            .with_file("model/model.safetensors", file)
            .with_file("model/config.json", r#"{"normalize": true, "max_length": 58}"#)
            .with_file("model/tokenizer.json", r#"{"model": {"unk_token": "?", "vocab": {"?": 4}}}"#)
    };
    check(&[model("", 58, true), model("truncate = false\nnormalize = false", usize::MAX, false)]);
}

#[test]
fn a_prefix_picks_a_transformers_token_vectors_and_none_of_its_settings() {
    let random = &mut Rng::with_seed(12);
    let (table, positions) = (Tensor::random(&[VOCABULARY, 6], random), Tensor::random(&[VOCABULARY, 6], random));
    let file = safetensors(&[("wte.weight", &table), ("wpe.weight", &positions)]);
    check(&["@model", "@model/model.safetensors"].map(|path| {
        let table = table.clone();
        let reference = move |ids: &Tensor| Tensor::vector(mean(&table, &ids.values)).with_absolute_error(MEAN_ERROR);
        Case::unary("embed", &format!("table = '{path}'\nprefix = 'wte'"), ids(I32, random), reference)
            .with_file("model/model.safetensors", file.clone())
            .with_file("model/config.json", r#"{"max_length": 20}"#)
            .with_file("model/tokenizer.json", r#"{"model": {"unk_token": "?", "vocab": {"?": 4}}}"#)
    }));
}

#[test]
fn a_model_whose_tokenizer_falls_back_warns_and_keeps_to_the_memory_limit() {
    let scratch = Scratch::new();
    let table = Tensor::random(&[2, 3], &mut Rng::with_seed(13));
    scratch.write("model/model.safetensors", safetensors(&[("embeddings", &table)]));
    scratch.write("model/config.json", r#"{"max_length": null}"#);
    let model = r#"{"model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "a": 1}}}"#;
    scratch.write("model/tokenizer.json", model);
    let run = |text: &str| {
        scratch.write("in.jsonl", format!(r#"{{"text": "{text}"}}"#));
        let stage = "[[stage]]\nop = 'embed'\ninput = 'text'\noutput = 'y'\ntable = 'model'";
        let pipeline = format!("[input]\npath = 'in.jsonl'\n{stage}\n[output]\npath = 'out'\ncolumns = ['y']");
        scratch.run(&pipeline).args(["--memory", "128MiB"]).afresh()
    };
    run("a").succeeds().says(&["`embed` falls back to the `tokenizers` crate"]);
    run(&"1".repeat(2 << 20)).fails(1).says(&["times the --memory"]);
}

#[test]
#[ignore = "needs Python with model2vec, and the real tokenizers"]
fn text_gives_what_the_model2vec_package_does() {
    let scratch = Scratch::new();
    let tokenizers = needed("ROCPIPE_TEST_TOKENIZERS");
    let made = scratch.python(&repository("tests/it/stages/make_models.py"), &[tokenizers.to_str().unwrap()]);
    let models: Vec<&str> = made.stdout.lines().collect();
    let stage =
        |model: &&str| format!("[[stage]]\nop = 'embed'\ninput = 'text'\noutput = '{model}'\ntable = '{model}'\n");
    let from_ids = "[[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'ids'\ntokenizer = 'uncut/tokenizer.json'
        special_text = 'match'\n[[stage]]\nop = 'embed'\ninput = 'ids'\noutput = 'from_ids'\ntable = 'uncut'\n";
    let expected = scratch.read_parquet("expected.parquet");
    for (back_end, run) in back_ends(&scratch, &(models.iter().map(stage).collect::<String>() + from_ids)) {
        assert!(run.succeeds().json()["counters"]["rows_over_max_length"].as_u64() > Some(0));
        let results = scratch.read_parquet("out/data/in.parquet");
        for (model, output) in models.iter().map(|&model| (model, model)).chain([("uncut", "from_ids")]) {
            let (theirs, ours) = (from_arrow(column(&expected, model)), from_arrow(column(&results, output)));
            assert_eq!(theirs.len(), ours.len());
            for (row, (theirs, ours)) in theirs.into_iter().zip(ours).enumerate() {
                let (theirs, ours) = (theirs.unwrap().values, ours.unwrap().values);
                let close = theirs.iter().zip(&ours).all(|(a, b)| (a - b).abs() <= 1e-5 * a.abs().max(1.0));
                assert!(
                    close && theirs.len() == ours.len(),
                    "{output} on {back_end}, row {row}: {ours:?} for {theirs:?}"
                );
            }
        }
    }
}
