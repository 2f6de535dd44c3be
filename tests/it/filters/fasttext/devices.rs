//! What is particular to the kernels: repeatable results, rows for the host, and what audits and `verify` allow.

use fastrand::Rng;

use super::writer::{Loss, ModelContents};
use super::{
    LANGUAGES, QUALITY, assert_as_reference, folder_with, pipeline, random_model, random_text, results, stage,
};
use crate::gpu::double;
use crate::support::{Rocpipe, Scratch};

fn on_double(scratch: &Scratch, stages: &str) -> Rocpipe {
    scratch.run_on("hip", &pipeline(stages)).afresh().envs(double::environment(32))
}

#[test]
fn scores_do_not_depend_on_the_batch_or_the_order_of_waves() {
    let mut random = Rng::with_seed(1);
    let scratch = folder_with(&Vec::from_iter((0..12).map(|row| Some(random_text(row * row * 4, &mut random)))));
    let mut model = random_model((Loss::Softmax, 5, 10, [2, 3], 2, false));
    // Sums of thirds are rounded, so their order shows.
    model.input.iter_mut().flatten().for_each(|value| *value /= 3.0);
    scratch.write("m", model.to_bytes());
    let [first, second] = [(1 << 20, "1"), (3000, "2")].map(|(bytes, seed)| {
        on_double(&scratch, &stage("m", "")).batch_bytes(bytes).env("DOUBLE_SEED", seed).succeeds();
        results(&scratch, "m")
    });
    assert_eq!(first, second);
}

#[test]
fn only_rows_with_a_word_beyond_a_waves_reach_go_to_the_host() {
    let long_word = format!("the {} a", "ü".repeat(17_000));
    let long_gap = format!("the{}a", " ".repeat(34_000));
    // In this row the word is never reached.
    let after_the_end = format!("a </s>{}{long_word}", " ".repeat(1024));
    let scratch = folder_with(&["b".to_owned(), long_word, "a".to_owned(), long_gap, after_the_end].map(Some));
    for (shape, host_rows) in [(LANGUAGES, 1), (QUALITY, 2)] {
        let model = random_model(shape);
        scratch.write("m", model.to_bytes());
        let report = on_double(&scratch, &stage("m", "")).succeeds().json();
        assert_eq!(report["counters"]["rows_classified_on_host"], host_rows);
        assert_as_reference(&scratch, "m", &model, None, "the double");
    }
}

#[test]
#[ignore = "needs time for 17 million outputs on the double"]
fn a_batch_with_many_outputs_is_taken_in_groups() {
    let mut random = Rng::with_seed(1);
    let scratch = folder_with(&Vec::from_iter((0..1050).map(|_| Some(random_text(2, &mut random)))));
    scratch.write("m", random_model((Loss::Softmax, 1 << 14, 2, [0, 0], 2, false)).to_bytes());
    on_double(&scratch, &stage("m", "")).env("ROCPIPE_AUDIT", "all").env("DOUBLE_LOG", "double.log").succeeds();
    let log = std::fs::read_to_string(scratch.path("double.log")).unwrap();
    // The self-test may add three launches.
    assert!([2, 5].contains(&log.lines().filter(|line| *line == "launch 0 sum_chunks").count()), "{log}");
}

/// Rows whose vectors add up to 0 but for rounding, so that both labels' logits are on a tie and on a step.
fn balanced_rows() -> Vec<Option<String>> {
    let mut random = Rng::with_seed(1);
    let mut words = ["a", "b", "c", "d"].repeat(20);
    let shuffled = |_| {
        random.shuffle(&mut words);
        Some(words.join(" "))
    };
    (0..20).map(shuffled).collect()
}

fn balanced_model(loss: Loss) -> Vec<u8> {
    let model = ModelContents {
        loss,
        words: ["a", "b", "c", "d"].map(str::to_owned).into(),
        labels: vec![("up".to_owned(), 1), ("down".to_owned(), 1)],
        input: [0.7, -0.7, 0.13, -0.13].map(|value| vec![value]).into(),
        output: vec![vec![50.0], vec![-50.0]],
        ..ModelContents::default()
    };
    model.to_bytes()
}

#[test]
fn audits_and_verify_allow_ties_and_steps() {
    let rows = balanced_rows();
    for loss in [Loss::Softmax, Loss::Hierarchical, Loss::OneVsAll] {
        let (scratch, stages) = (folder_with(&rows), stage("m", "label = 'up'"));
        scratch.write("m", balanced_model(loss));
        scratch.run(&pipeline(&stages)).succeeds();
        let on_cpu = results(&scratch, "m");
        on_double(&scratch, &stages).env("ROCPIPE_AUDIT", "all").succeeds();
        let is_far = |(row, (label, score)): &(usize, (Option<String>, Option<f32>))| match loss {
            Loss::OneVsAll => (score.unwrap() - on_cpu[*row].1.unwrap()).abs() > 5e-3,
            _ => *label != on_cpu[*row].0,
        };
        let (row, _) = results(&scratch, "m").into_iter().enumerate().find(is_far).expect("the devices differ");

        // `verify` allows such a difference only in a few rows.
        let scratch = folder_with(&rows[row..=row]);
        scratch.write("m", balanced_model(loss));
        on_double(&scratch, &stages).succeeds();
        scratch.rocpipe(&["verify", "pipeline.toml"]).succeeds();
    }
}

#[test]
#[ignore = "needs time to compile the kernels again"]
fn audits_find_a_wrong_label_and_a_wrong_score() {
    let scratch = folder_with(&[Some("a a c".to_owned())]);
    scratch.write("m", balanced_model(Loss::Softmax));
    // No model of the self-test has two labels.
    let faults = [
        ("label~=~best_label=>label=best_label^(layer.labels==2)", "`m` from index 0"),
        ("score~<~1~?=>layer.labels==2?0.99f:score<1?", "`m_score` from index 0"),
    ];
    for (edit, finding) in faults {
        let run = on_double(&scratch, &stage("m", "")).env("ROCPIPE_KERNEL_FLAGS", format!("--replace={edit}"));
        run.fails(1).says(&["audit failed", finding]);
    }
}
