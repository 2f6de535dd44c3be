//! `sheaf`, against the definitions in the manual.

use arrow_array::types::{Float32Type, Int32Type, Int64Type, UInt64Type};
use arrow_schema::DataType;
use fastrand::Rng;
use half::f16;

use super::harness::{Case, Element, F16, F32, F64, I8, I32, Input, back_ends, check};
use super::layers::linear;
use super::tensor::{Tensor, dot, safetensors, to_arrow};
use crate::support::Scratch;
use crate::support::data::{float_rows, lists, scalar_rows, table};

const METRICS: [&str; 6] = ["l1", "l2", "linf", "cosine", "ulp", "padic"];

/// The manual's bound: relative, and for the cosine absolute.
const RESIDUAL_ERROR: f64 = 2e-6;

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |most, value| if most.is_nan() || value <= most { most } else { value })
}

fn padic(a: i128, b: i128, prime: i128, digits: u32) -> f64 {
    let divides = |power: u32| prime.checked_pow(power).map_or(a == b, |divisor| (a - b) % divisor == 0);
    (0..digits).find(|&v| !divides(v + 1)).map_or(0.0, |v| 1.0 / prime.pow(v) as f64)
}

/// With `prime = 2` and `digits = 16`. Values hold no more digits than `f32`, so `from_f64` rounds once.
fn distance(metric: &str, integers: bool, a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    let pairs = a.iter().copied().zip(b.iter().copied());
    let gaps = pairs.clone().map(|(a, b)| (a - b).abs());
    let step = |value: f64| f64::from(f16::from_f64(value.abs()).to_bits()) * value.signum();
    let integer = |value: f64| if integers { value } else { f16::from_f64(value).to_f64() * 2f64.powi(24) };
    match metric {
        "l1" => gaps.sum(),
        "l2" => gaps.map(|gap| gap * gap).sum::<f64>().sqrt(),
        "linf" => largest(gaps),
        "cosine" if dot(a, b) == 0.0 => 1.0,
        "cosine" => 1.0 - dot(a, b) / (dot(a, a).sqrt() * dot(b, b).sqrt()),
        "ulp" => largest(pairs.map(|(a, b)| (step(a) - step(b)).abs())),
        _ => largest(pairs.map(|(a, b)| match (integer(a), integer(b)) {
            (a, b) if a.is_finite() && b.is_finite() => padic(a as i128, b as i128, 2, 16),
            _ => f64::NAN,
        })),
    }
}

/// A case whose reference gives a row's residuals from its sections.
fn case(metric: &str, keys: &str, inputs: Vec<Input>, residuals: impl Fn(&[&[f64]]) -> Tensor + 'static) -> Case {
    const TOLERANCE: f64 = 1.25;
    let names: Vec<String> = (0..inputs.len()).map(|index| format!("@{index}")).collect();
    let prime = if metric == "padic" { "prime = 2\ndigits = 16" } else { "" };
    let reference = move |inputs: &[&Tensor]| {
        let residuals = residuals(&sections(inputs));
        let most = largest(residuals.values.iter().copied());
        let worst = residuals.values.iter().position(|&value| value.is_nan() || value as f32 == most as f32);
        let (max, ok) = (
            Tensor::scalar(most).with_absolute_error(residuals.absolute_error),
            Tensor::scalar((most <= TOLERANCE).into()),
        );
        vec![Some(residuals), Some(max), worst.map(|index| Tensor::scalar(index as f64)), Some(ok)]
    };
    Case {
        keys: format!(
            "op = 'sheaf'\nsections = {names:?}\nmetric = '{metric}'\ntolerance = {TOLERANCE}\n{prime}\n{keys}"
        ),
        inputs,
        files: Vec::new(),
        outputs: &["", "_max", "_worst", "_ok"],
        relative: RESIDUAL_ERROR,
        reference: Box::new(reference),
    }
}

fn sections<'a>(inputs: &[&'a Tensor]) -> Vec<&'a [f64]> {
    match inputs {
        [stack] if stack.shape.len() == 2 => {
            let width = stack.shape[1];
            (0..stack.shape[0]).map(|section| &stack.values[section * width..][..width]).collect()
        }
        columns => columns.iter().map(|column| &column.values[..]).collect(),
    }
}

fn whole_sections(metric: &'static str, overlaps: &'static str, integers: bool, inputs: Vec<Input>) -> Case {
    case(metric, &format!("overlaps = '{overlaps}'"), inputs, move |x| {
        let pairs = (0..x.len()).flat_map(|i| (i + 1..x.len()).map(move |j| (i, j)));
        let chosen = pairs.filter(|(i, j)| overlaps == "all" || *j == i + 1);
        let residuals = Tensor::vector(chosen.map(|(i, j)| distance(metric, integers, x[i], x[j])).collect());
        residuals.with_absolute_error(if metric == "cosine" { RESIDUAL_ERROR } else { 0.0 })
    })
}

#[test]
fn every_metric_matches_f64() {
    let random = &mut Rng::with_seed(4);
    let mut cases = Vec::new();
    for metric in METRICS {
        for (elements, width) in
            [([F16, F16], 40), ([F32, F32], 1100), ([Element::Bf16, Element::Bf16], 8), ([F64, F16], 67)]
        {
            let inputs = elements.map(|element| Input::with_edge_cases(element, |_| vec![width], random));
            cases.push(whole_sections(metric, "chain", false, inputs.into()));
        }
        let ragged = [I8, I32, I32].map(|element| Input::with_edge_cases(element, |row| vec![row * 3], random));
        cases.push(whole_sections(metric, "all", true, ragged.into()));
        let stack = Input::with_edge_cases(F16, |row| vec![row % 5, 7 + row % 2], random);
        cases.push(whole_sections(metric, "chain", false, vec![stack.clone()]));
        cases.push(whole_sections(metric, "all", false, vec![stack]));
    }
    // Squares of these leave the range of f32.
    for (metric, scale) in [("l2", 1e25), ("l2", 1e-25), ("cosine", 1e25), ("cosine", 1e-25)] {
        cases.push(whole_sections(
            metric,
            "chain",
            false,
            vec![Input::with_edge_cases(F32, |_| vec![2, 8], random).scaled(scale)],
        ));
    }
    check(&cases);
}

/// Each mean is summed afresh, and rounded to `f32` as the manual says.
fn cuts(metric: &'static str, min_sections: usize, stack: Input) -> Case {
    case(metric, &format!("overlaps = 'cuts'\nmin_sections = {min_sections}"), vec![stack], move |x| {
        let rounded_mean = |side| mean(side).into_iter().map(|value| f64::from(value as f32)).collect::<Vec<_>>();
        let sides = (0..x.len()).map(|cut| x.split_at(cut));
        let long = sides.filter(|(before, after)| before.len().min(after.len()) >= min_sections);
        let residuals =
            long.map(|(before, after)| distance(metric, false, &rounded_mean(before), &rounded_mean(after)));
        Tensor::vector(residuals.collect()).with_absolute_error(if metric == "cosine" { RESIDUAL_ERROR } else { 0.0 })
    })
}

fn mean(sections: &[&[f64]]) -> Vec<f64> {
    let width = sections.first().map_or(0, |section| section.len());
    (0..width).map(|i| sections.iter().map(|section| section[i]).sum::<f64>() / sections.len() as f64).collect()
}

#[test]
fn cuts_compare_the_means_of_their_sides() {
    let random = &mut Rng::with_seed(8);
    let mut cases = Vec::new();
    for metric in METRICS {
        cases.push(cuts(metric, 1, Input::with_edge_cases(F16, |row| vec![row, 7 + row % 2], random)));
        cases.push(cuts(metric, 3, Input::with_edge_cases(F32, |row| vec![row * 5 % 23, 8], random)));
    }
    cases.push(cuts("l2", 2, Input::with_edge_cases(I8, |_| vec![4, 300], random)));
    cases.push(cuts("l1", 2, Input::with_edge_cases(I32, |row| vec![9, row % 3], random)));
    // No row has a cut.
    cases.push(cuts("l1", u32::MAX as usize, Input::with_edge_cases(F32, |_| vec![5, 4], random)));
    check(&cases);
}

/// The row is zeros and then ones, and is too long for a loop that sums each side afresh.
#[test]
fn a_long_row_is_cut_where_it_changes() {
    const SECTIONS: usize = 100_000;
    const ZEROS: usize = 30_000;
    let scratch = Scratch::new();
    let row = Tensor::new(&[SECTIONS, 1], (0..SECTIONS).map(|section| f64::from(section >= ZEROS)));
    scratch.write_parquet("in.parquet", &table(vec![("x", to_arrow(&[Some(row)], &DataType::Float32))]));
    scratch
        .run(
            "input.path = 'in.parquet'\noutput.path = 'out'
            stage = [{ op = 'sheaf', sections = ['x'], output = 'y', overlaps = 'cuts', min_sections = 10 }]",
        )
        .succeeds();
    let results = scratch.read_parquet("out/data/in.parquet");
    assert_eq!(scalar_rows::<Int32Type>(&results, "y_worst"), [Some(ZEROS as i32 - 10)]);
    assert_eq!(scalar_rows::<Float32Type>(&results, "y_max"), [Some(1.0)]);
}

#[test]
fn partial_overlaps_and_maps_match_f64() {
    let random = &mut Rng::with_seed(5);
    let columns = vec![
        Input::with_edge_cases(F32, |row| vec![12 + row % 3], random),
        Input::with_edge_cases(F16, |_| vec![9], random),
    ];
    let stack = vec![Input::with_edge_cases(F32, |row| vec![2 + row % 2, 12], random)];
    let mut cases = Vec::new();
    for inputs in [columns, stack] {
        let overlaps = "overlaps = [[1, 1], { pair = [0, 1], left = '4..12', right = '0..8' },
            { pair = [1, 0], left = [8, 0, 0], right = '9..12' }]";
        cases.push(case("l1", overlaps, inputs.clone(), |x| {
            let picked = [x[1][8], x[1][0], x[1][0]];
            let sides: [(&[f64], &[f64]); 3] = [(x[1], x[1]), (&x[0][4..12], &x[1][..8]), (&picked, &x[0][9..12])];
            Tensor::vector(sides.map(|(a, b)| distance("l1", false, a, b)).into())
        }));

        let (left, right) = (Tensor::random(&[5, 11], random), Tensor::random(&[5, 2], random));
        let files = (safetensors(&[("weight", &left)]), right.npy());
        let overlaps =
            "overlaps = [{ pair = [0, 1], left = '1..12', left_map = '@l', right = [3, 1], right_map = '@r' }]";
        let mapped = case("linf", overlaps, inputs, move |x| {
            let a = linear(&Tensor::vector(x[0][1..12].to_vec()), &left, None);
            let b = linear(&Tensor::vector(vec![x[1][3], x[1][1]]), &right, None);
            Tensor::vector(vec![distance("linf", false, &a.values, &b.values)])
                .with_absolute_error(a.absolute_error + b.absolute_error)
        });
        cases.push(mapped.with_file("l", files.0).with_file("r", files.1));
    }
    check(&cases);
}

#[test]
fn glue_is_the_mean_of_the_values_identified() {
    let random = &mut Rng::with_seed(6);
    let glue = |keys: &str, inputs, glued: fn(&[&[f64]]) -> Vec<f64>| Case {
        outputs: &["_glued"],
        reference: Box::new(move |inputs| vec![Some(Tensor::vector(glued(&sections(inputs))))]),
        ..case("l1", &format!("glue = '@y_glued'\n{keys}"), inputs, |_| unreachable!())
    };
    // The second overlap joins x[2][1] to a class that already has two values.
    let overlaps =
        "overlaps = [{ pair = [0, 1], left = '1..3', right = '0..2' }, { pair = [2, 1], left = [1], right = [0] }]";
    let glued = |x: &[&[f64]]| {
        let shared = [x[0][0], (x[0][1] + x[1][0] + x[2][1]) / 3.0, (x[0][2] + x[1][1]) / 2.0];
        [&shared[..], &x[0][3..], &x[1][2..], &x[2][..1], &x[2][2..], &x[3..].concat()].concat()
    };
    let columns: Vec<Input> =
        [F32, F16, I8].map(|element| Input::with_edge_cases(element, |row| vec![3 + row % 4], random)).into();
    check(&[
        glue("", columns.clone(), mean),
        glue("overlaps = 'all'", vec![Input::with_edge_cases(F16, |row| vec![row % 4, 5], random)], mean),
        glue(overlaps, columns, glued),
        glue(overlaps, vec![Input::with_edge_cases(F64, |row| vec![3 + row % 2, 4], random)], glued),
    ]);
}

#[test]
fn integers_beyond_f64_are_subtracted_exactly() {
    let random = &mut Rng::with_seed(7);
    let mut pairs = vec![(u64::MAX, i64::MIN), (u64::MAX, -1), (1 << 62, (1 << 62) + 1), (5, 5)];
    for prime in [2i128, 3, 257, 4_294_967_291] {
        for step in (0..18).filter_map(|power| prime.checked_pow(power)).filter(|&step| step < 1 << 63) {
            let left = random.u64(1 << 62..1 << 63);
            pairs.push((left, (i128::from(left) - step) as i64));
        }
    }
    let scratch = Scratch::new();
    let (a, b): (Vec<_>, Vec<_>) = pairs.iter().map(|&(a, b)| (Some(vec![a]), Some(vec![b]))).unzip();
    scratch.write_parquet("in.parquet", &table(vec![("a", lists::<UInt64Type>(&a)), ("b", lists::<Int64Type>(&b))]));
    let settings = [(2, 16), (3, 8), (257, 8), (4_294_967_291, 16)];
    let stage = |output: &str, keys: &str| {
        format!("[[stage]]\nop = 'sheaf'\nsections = ['a', 'b']\noutput = '{output}'\n{keys}\n")
    };
    let stages = settings.map(|(prime, digits)| {
        stage(&format!("p{prime}"), &format!("metric = 'padic'\nprime = {prime}\ndigits = {digits}"))
    });

    for (back_end, run) in back_ends(&scratch, &(stages.concat() + &stage("l1", ""))) {
        run.succeeds();
        let results = scratch.read_parquet("out/data/in.parquet");
        let expect = |name: &str, residual: &dyn Fn(i128, i128) -> f64| {
            let expected: Vec<_> =
                pairs.iter().map(|&(a, b)| Some(vec![residual(a.into(), b.into()) as f32])).collect();
            assert_eq!(float_rows(&results, name), expected, "{name} on {back_end}");
        };
        expect("l1", &|a, b| (a - b).abs() as f64);
        settings.iter().for_each(|&(prime, digits)| expect(&format!("p{prime}"), &|a, b| padic(a, b, prime, digits)));
    }
}
