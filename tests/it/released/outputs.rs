//! A released output can be resumed, verified and inspected, and its pipeline still gives the same output.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use super::case::{Case, cases};
use super::compare::{assert_compatible, assert_same_data, assert_same_state};

const RUN: &str = "run pipeline.toml --device cpu --threads 1 --json";

/// Each data file's name, inode, modification time and bytes. A file that was written again has another inode or time.
fn data_files(case: &Case) -> Vec<(String, u64, i64, Vec<u8>)> {
    let describe = |name: String| {
        let path = case.path("out/data").join(&name);
        let metadata = path.metadata().unwrap();
        (name, metadata.ino(), metadata.mtime(), fs::read(path).unwrap())
    };
    case.files("out/data").into_iter().map(describe).collect()
}

/// `verify` recomputes parts in a random order, so the list of them is sorted here.
fn sorted(mut report: Value) -> Value {
    report["recomputed"].as_array_mut().unwrap().sort_by_key(Value::to_string);
    report
}

/// Recomputes every part, and expects the report that the release gave.
#[track_caller]
fn assert_verifies(case: &Case, flags: &str) {
    let report = case.rocpipe(&format!("verify pipeline.toml --sample 99 --json {flags}")).succeeds().json();
    assert_compatible("verify.json", &sorted(case.json("verify.json")), &sorted(report));
}

fn assert_resumes(case: &Case) {
    let (before, parts) = (data_files(case), case.json("run.json")["files_done"].as_u64().unwrap());
    let was_killed = case.finished() != "out";
    let finished_parts = if was_killed { before.len() as u64 } else { parts };
    if was_killed {
        assert!(0 < finished_parts && finished_parts < parts && !case.files("out/_rocpipe/tmp").is_empty());
    }

    let report = case.rocpipe(RUN).succeeds().json();
    assert_eq!(report["files_skipped"], finished_parts);
    assert_eq!(report["files_done"], parts - finished_parts);
    assert_eq!(report["complete"], true);
    let after = data_files(case);
    for file in &before {
        assert!(after.contains(file), "{} was not kept", file.0);
    }
    assert_eq!(case.files("out/_rocpipe/tmp"), [""; 0]);
    assert_same_data(case, case.finished(), "out");
    assert_verifies(case, "");
}

#[test]
fn an_output_resumes_after_an_upgrade() {
    for case in cases() {
        case.restore_output_times();
        assert_resumes(&case);
    }
}

#[test]
fn an_output_resumes_after_it_was_copied() {
    cases().for_each(|case| assert_resumes(&case));
}

#[test]
fn an_output_verifies_as_the_release_left_it() {
    for case in cases() {
        assert_verifies(&case, &format!("--output {}", case.finished()));
        if case.finished() != "out" {
            let report = case.rocpipe("verify pipeline.toml --json").fails(1).json();
            let problems = report["problems"].as_array().unwrap();
            let missing = case.files("finished/data").len() - case.files("out/data").len();
            assert_eq!(problems.iter().map(|problem| &problem["kind"]).collect::<Vec<_>>(), vec!["missing"; missing]);
        }
    }
}

#[test]
fn an_output_can_be_inspected() {
    for case in cases() {
        // The manifest names the tokenizer by its absolute path, which has to lead to the copy.
        let manifest = format!("{}/_rocpipe/manifest.json", case.finished());
        fs::write(case.path(&manifest), case.text(&manifest)).unwrap();
        let report = case.rocpipe(&format!("inspect {} --html page.html", case.finished())).succeeds().stdout;

        let rows = case.json("run.json")["rows_out"].to_string();
        let has_line = |start: &[&str]| {
            report.lines().any(|line| line.split_whitespace().take(start.len()).eq(start.iter().copied()))
        };
        assert!(has_line(&["rows", &rows]), "expected {rows} rows in:\n{report}");
        assert!(report.contains('│') && case.text("page.html").contains("<html"), "no decoded tokens in:\n{report}");
        // Megatron's files do not name their one column.
        if case.name != "megatron" {
            for column in case.json("check.json")["schema"].as_array().unwrap() {
                assert!(has_line(&[column["name"].as_str().unwrap()]), "no {column} in:\n{report}");
            }
        }
        case.rocpipe("inspect out").succeeds();
    }
}

#[test]
fn a_pipeline_gives_what_it_gave() {
    for case in cases() {
        fs::rename(case.path(case.finished()), case.path("released")).unwrap();
        _ = fs::remove_dir_all(case.path("out"));
        let has_other_settings = case.pin_types_that_now_widen();

        let plan = case.rocpipe("check pipeline.toml --device cpu --json").succeeds().json();
        assert_compatible("check.json", &case.json("check.json"), &plan);
        assert_compatible("run.json", &case.json("run.json"), &case.rocpipe(RUN).succeeds().json());
        assert_same_data(&case, "released", "out");
        if !has_other_settings {
            assert_same_state(&case, "released", "out");
        }
        assert_verifies(&case, "");
    }
}

#[test]
fn a_token_list_compiles_to_the_same_dat_file() {
    for case in cases().filter(|case| case.name == "trie") {
        case.rocpipe("vocab build ../inputs/vocab.json new.dat").succeeds();
        let [released, current] = ["../inputs/vocab.dat", "new.dat"].map(|name| fs::read(case.path(name)).unwrap());
        assert!(released.starts_with(b"CRAY\x02\0\0\0") && released == current);
    }
}
