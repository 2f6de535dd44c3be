//! Model files that are damaged or of another kind, and labels that a model lacks.

use fastrand::Rng;

use super::writer::{Loss, ModelContents};
use super::{LANGUAGES, QUALITY, folder_with, pipeline, random_model, random_text, results, stage};

/// The offsets of some fields.
const VERSION: usize = 4;
const DIM: usize = 8;
const MODEL: usize = 36;
const BUCKET: usize = 40;
const MAXN: usize = 48;
const ENTRIES: usize = 64;
const KEPT_BUCKETS: usize = 84;

fn edited(mut file: Vec<u8>, offset: usize, values: &[i32]) -> Vec<u8> {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    file[offset..][..bytes.len()].copy_from_slice(&bytes);
    file
}

#[test]
fn a_wrong_file_is_named_for_what_it_is() {
    let (plain, pruned) = (random_model(QUALITY).to_bytes(), random_model(LANGUAGES).to_bytes());
    let changed = |shape, change: fn(&mut ModelContents)| {
        let mut model = random_model(shape);
        change(&mut model);
        model.to_bytes()
    };
    let cases: Vec<(Vec<u8>, &str)> = vec![
        (Vec::new(), "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 938013\n".into(), "Git LFS pointer"),
        ("\u{feff}\n<!DOCTYPE html><html>".into(), "web page"),
        (b"2 3\r\nthe 0.1 0.2 0.3\r\n".into(), ".vec file"),
        (b"\x1f\x8b\x08\x00".into(), "compressed"),
        (b"{\"model\": 1}".into(), "not a fastText model"),
        (edited(plain.clone(), VERSION, &[13]), "version 13"),
        (edited(plain.clone(), MODEL, &[2]), "holds word vectors"),
        (plain[..30].into(), "ends in its header"),
        (plain[..120].into(), "ends in its dictionary"),
        (plain[..5000].into(), "ends in its input matrix"),
        (pruned[..pruned.len() - 1].into(), "ends in its output matrix"),
        (edited(plain.clone(), DIM, &[i32::MAX]), "`dim` is 2147483647"),
        (edited(plain.clone(), BUCKET, &[i32::MAX]), "the number of rows is 109"),
        (edited(plain.clone(), BUCKET, &[0]), "`bucket` is 0"),
        (edited(plain.clone(), MAXN, &[-1]), "`maxn` is -1"),
        (edited(plain.clone(), ENTRIES, &[i32::MAX, i32::MAX - 2]), "its dictionary is damaged"),
        (edited(plain.clone(), ENTRIES, &[8, 8, 0]), "it has no labels"),
        (edited(plain, KEPT_BUCKETS, &[0, 0]), "pruned, but not quantized"),
        (edited(pruned.clone(), KEPT_BUCKETS, &[-1, i32::MAX]), "claims to keep"),
        (edited(pruned, BUCKET, &[i32::MAX]), "of 2147483647 buckets"),
        (changed(QUALITY, |model| model.input[50][3] = f32::NAN), "a weight of NaN"),
        (changed(LANGUAGES, |model| model.output[2][3] = f32::INFINITY), "a weight of inf"),
        (changed(QUALITY, |model| model.input[0][0] = -3e38), "a weight of -3e38"),
        (changed(LANGUAGES, |model| model.labels[9].1 = 1000), "out of order"),
        (changed(LANGUAGES, |model| model.kept_buckets.as_mut().unwrap()[..2].fill(7)), "bucket 7 is kept twice"),
    ];
    let scratch = folder_with(&[None]);
    for (index, (file, _)) in cases.iter().enumerate() {
        scratch.write(&format!("m{index}"), file);
    }
    let stages: String = (0..cases.len()).map(|index| stage(&format!("m{index}"), "")).collect();
    let errors = scratch.run(&pipeline(&stages)).fails(2).stderr;
    let mistakes: Vec<&str> = errors.split("error: cannot use ").skip(1).collect();
    assert_eq!(mistakes.len(), cases.len(), "{errors}");
    for (mistake, (_, phrase)) in mistakes.iter().zip(&cases) {
        assert!(mistake.contains(phrase), "expected {phrase:?} in:\n{mistake}");
    }
}

#[test]
fn an_unknown_label_lists_the_models() {
    let (scratch, mut model) = (folder_with(&[None]), random_model(LANGUAGES));
    model.labels[0].0 = "__label__\x1b[2J".to_owned();
    model.labels[30].0 = "__label__eng_Latn".to_owned();
    scratch.write("m", model.to_bytes());
    let outcome = scratch.run(&pipeline(&stage("m", "label = 'eng'"))).fails(2);
    assert!(!outcome.stderr.contains('\x1b'));
    outcome.says(&["the model has no label `eng`", "#1, #2", "#11 and 28 more; did you mean `eng_Latn`?"]);
}

#[test]
fn another_model_in_the_same_file_is_another_pipeline() {
    let (scratch, pipeline) = (folder_with(&[Some("the".to_owned())]), pipeline(&stage("m", "")));
    scratch.write("m", random_model(QUALITY).to_bytes());
    scratch.run(&pipeline).succeeds();
    scratch.write("m", random_model(LANGUAGES).to_bytes());
    scratch.run(&pipeline).fails(2).says(&["stage.1.model"]);
}

/// Each damaged file is either refused or gives probabilities.
#[test]
fn random_damage_never_panics() {
    let rounds = std::env::var("ROCPIPE_TEST_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let mut random = Rng::with_seed(1);
    let scratch = folder_with(&[Some(random_text(20, &mut random))]);
    let shapes = [(Loss::Hierarchical, 5, 2, [2, 4], 2, true), (Loss::OneVsAll, 3, 1, [1, 3], 3, false)];
    let intact = shapes.map(|shape| random_model(shape).to_bytes());
    let names: Vec<String> = (0..rounds).map(|round| format!("m{round}x")).collect();
    for name in &names {
        let mut file = intact[random.usize(..intact.len())].clone();
        for _ in 0..random.usize(1..3) {
            // Most of the fields are near the start.
            let end = [96, 1000, file.len()][random.usize(..3)].min(file.len() - 4);
            let (offset, value) = (random.usize(..end), [0, 1, -1, 2, 64, i32::MAX, i32::MIN][random.usize(..7)]);
            match random.usize(..8) {
                0 => drop(file.remove(offset)),
                1..4 => file[offset] ^= 1 << random.usize(..8),
                _ => file = edited(file, offset - offset % [1, 4][random.usize(..2)], &[value]),
            }
        }
        let len = if random.usize(..10) == 0 { random.usize(..file.len()) } else { file.len() };
        scratch.write(name, &file[..len]);
    }
    let run = |names: &[String]| scratch.run(&pipeline(&String::from_iter(names.iter().map(|name| stage(name, "")))));
    for names in names.chunks(50) {
        let errors = run(names).afresh().fails(2).stderr;
        let accepted = Vec::from_iter(names.iter().filter(|name| !errors.contains(&format!("'{name}'"))).cloned());
        assert!(!accepted.is_empty());
        run(&accepted).afresh().succeeds();
        for (label, score) in accepted.iter().flat_map(|name| results(&scratch, name)) {
            assert!(label.is_some() == score.is_some() && score.is_none_or(|score| (0.0..=1.0).contains(&score)));
        }
    }
}
