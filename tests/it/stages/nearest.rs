//! `nearest`, against sorting every reference by its `f64` score.

use arrow_array::types::Float32Type;
use arrow_schema::DataType;
use fastrand::Rng;

use super::harness::{Case, F16, F32, I8, Input, ROWS, check};
use super::tensor::{Tensor, dot, safetensors, to_arrow};
use crate::support::data::{lists, row_numbers, table, token_rows};
use crate::support::{Rocpipe, Scratch};

fn score(metric: &str, query: &[f64], reference: &[f64]) -> f64 {
    let product = dot(query, reference);
    match metric {
        "dot" => product,
        "l2" => query.iter().zip(reference).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt(),
        _ if product == 0.0 => 0.0,
        _ => product / (dot(query, query) * dot(reference, reference)).sqrt(),
    }
}

fn case(metric: &'static str, k: usize, queries: Input, references: Tensor, file: Vec<u8>) -> Case {
    let best = move |query: &[f64]| -> Vec<(f64, f64)> {
        if query.iter().any(|value| !value.is_finite()) {
            return (0..k).map(|index| (index as f64, f64::NAN)).collect();
        }
        let scores = references.vectors().map(|reference| score(metric, query, reference));
        let mut all: Vec<(f64, f64)> = (0..).map(f64::from).zip(scores).collect();
        let cost = |score: f64| if metric == "l2" { score as f32 } else { -score as f32 };
        all.sort_by(|a, b| cost(a.1).partial_cmp(&cost(b.1)).unwrap());
        all[..k].to_vec()
    };
    Case {
        outputs: &["", "_score"],
        reference: Box::new(move |inputs| {
            let (indices, scores): (Vec<f64>, Vec<f64>) = inputs[0].vectors().flat_map(&best).unzip();
            [indices, scores].map(|values| Some(Tensor::new(&inputs[0].ending_in(k), values))).into()
        }),
        ..Case::unary("nearest", &format!("references = '@r'\nmetric = '{metric}'\nk = {k}"), queries, Tensor::clone)
    }
    .with_file("r", file)
}

fn parquet(references: &Tensor) -> Vec<u8> {
    let rows: Vec<_> = references.vectors().map(|vector| Some(Tensor::vector(vector.to_vec()))).collect();
    let scratch = Scratch::new();
    scratch
        .write_parquet("r", &table(vec![("id", row_numbers(rows.len())), ("v", to_arrow(&rows, &DataType::Float64))]));
    std::fs::read(scratch.path("r")).unwrap()
}

#[test]
fn the_best_references_match_a_full_sort() {
    let random = &mut Rng::with_seed(8);
    let mut cases = Vec::new();
    for metric in ["cosine", "dot", "l2"] {
        let references = Tensor::random(&[3, 67], random);
        let file = safetensors(&[("anything", &references)]);
        cases.push(case(metric, 3, Input::with_edge_cases(F16, |row| vec![row % 3, 67], random), references, file));

        // Few different values, so most scores tie, and more candidates than a wave has lanes.
        let references = Tensor::random(&[150, 2], random).map(|value| (value * 1.4).round());
        let file = parquet(&references);
        cases.push(case(metric, 70, Input::with_edge_cases(I8, |_| vec![2], random), references, file));
    }
    check(&cases);
}

#[test]
fn ties_and_near_copies_hold_across_tiles() {
    let random = &mut Rng::with_seed(9);
    let (count, width) = (16_501, 5);
    let mut references = Tensor::random(&[count, width], random);
    // The first reference comes again in each tile, and at the very end.
    for copy in [700, 8300, 9000, count - 1] {
        references.values.copy_within(..width, copy * width);
    }
    let near = |index: usize| Tensor::vector(references.values[index * width..][..width].to_vec()).map(|x| x + 1e-6);
    let queries = (0..ROWS).map(|row| [0, 8250, count - 2].get(row).map(|&index| near(index))).collect();
    let file = references.npy();
    check(&[case("l2", 4, Input::new(F32, queries), references, file)]);
}

fn write_vectors(scratch: &Scratch, name: &str, vectors: &[&[f32]]) {
    let rows: Vec<_> = vectors.iter().map(|vector| Some(vector.to_vec())).collect();
    scratch.write_parquet(name, &table(vec![("v", lists::<Float32Type>(&rows))]));
}

fn search(scratch: &Scratch, references: &str) -> Rocpipe {
    let stage = format!("op = 'nearest'\ninput = 'v'\noutput = 'best'\nmetric = 'l2'\nreferences = '{references}'");
    scratch.run(&format!("[input]\npath = 'queries.parquet'\n[[stage]]\n{stage}\n[output]\npath = 'out'\n"))
}

#[test]
fn a_folder_of_references_is_read_in_the_order_of_its_manifest() {
    let scratch = Scratch::new();
    write_vectors(&scratch, "queries.parquet", &[&[0.0], &[1.0], &[2.0]]);
    // The outputs of these sort the other way round: `a.parq.parquet` comes before `a.parquet`.
    write_vectors(&scratch, "in/a.PARQUET", &[&[0.0], &[1.0]]);
    write_vectors(&scratch, "in/a.parq.parquet", &[&[2.0]]);
    write_vectors(&scratch, "in/empty.parquet", &[]);
    let upstream = || scratch.run("[input]\npath = 'in'\n[output]\npath = 'up'\n").succeeds();
    upstream();
    write_vectors(&scratch, "up/data/0-stray.parquet", &[&[2.0]]);
    let cases = [("up", [0, 1, 2]), ("up/data/", [0, 1, 2]), ("in", [0, 1, 2]), ("up/data/a*.parquet", [1, 2, 0])];
    for (references, expected) in cases {
        search(&scratch, references).afresh().succeeds();
        let best = token_rows(&scratch.read_parquet("out/data/queries.parquet"), "best");
        assert_eq!(best, expected.map(|index| Some(vec![index])), "{references}");
    }
    search(&scratch, "up").fails(2).says(&["different pipeline", "references"]);

    std::fs::remove_file(scratch.path("in/empty.parquet")).unwrap();
    upstream();
    search(&scratch, "up").afresh().fails(2).says(&["cannot use up", "not complete"]);
}

#[test]
fn no_file_in_a_folder_of_references_is_passed_over() {
    let scratch = Scratch::new();
    write_vectors(&scratch, "queries.parquet", &[&[0.0]]);
    write_vectors(&scratch, "in/a.parquet", &[]);
    search(&scratch, "in").fails(2).says(&["no Parquet, .npy or safetensors file with a vector"]);
    write_vectors(&scratch, "in/a.parquet", &[&[0.0]]);
    write_vectors(&scratch, "in/c.parquet", &[&[0.0, 1.0]]);
    search(&scratch, "in").fails(2).says(&["c.parquet", "have 2 values"]);
    scratch.write("in/b.jsonl", "{\"v\":[1.0]}\n");
    search(&scratch, "in").fails(2).says(&["b.jsonl"]);
    scratch.write("in/_delta_log/0.json", "{}");
    search(&scratch, "in").fails(2).says(&["Delta Lake"]);
}
