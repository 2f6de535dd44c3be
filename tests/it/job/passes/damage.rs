//! A scratch file or its record is flipped, cut or lost.

use std::fs;

use crate::job::fixture::Job;

const PASSES: &str = "out/_rocpipe/passes";

#[derive(Clone, Copy, Debug)]
pub enum Damage {
    /// One bit, so many hundredths of the way through the file.
    Flip(usize),
    Cut,
    Remove,
}

impl Damage {
    /// Damages the largest file of `pass` that has this suffix, and returns its name.
    pub fn apply(self, job: &Job, pass: &str, suffix: &str) -> String {
        let files = job.contents(&format!("{PASSES}/{pass}")).into_iter().filter(|(name, _)| name.ends_with(suffix));
        let (name, bytes) = files.max_by_key(|(_, bytes)| bytes.len()).unwrap();
        let path = format!("{PASSES}/{pass}/{name}");
        match self {
            Self::Flip(percent) => {
                let at = (bytes.len() - 1) * percent / 100;
                job.overwrite_keeping_mtime(&path, at as u64, &[bytes[at] ^ 1]);
            }
            Self::Cut => _ = job.write(&path, &bytes[..bytes.len() / 2]),
            Self::Remove => job.remove(&path),
        }
        format!("_rocpipe/passes/{pass}/{name}")
    }
}

/// A job that has done its passes up to `last`. Its clusters keep their largest id, so that ranks are stored too.
fn job_after(last: &str, stages: usize, input: &str) -> Job {
    let job = Job::with_files(1);
    job.add("f1.parquet", 5..40);
    job.deduplicating(stages, input);
    job.edit_pipeline("ngram = 7", "ngram = 7\ncluster = 'cluster'\nkeep = { max = 'id' }");
    for (pass, ..) in job.passes() {
        job.run(&format!("--pass {pass}")).succeeds();
        if pass == last {
            break;
        }
    }
    job
}

#[test]
fn verify_names_the_damage_and_a_rerun_repairs_it() {
    let (finished, matched) = (job_after("write", 1, ""), job_after("match", 1, ""));
    let expected = finished.snapshot();
    matched.copy("out", "start");
    for (job, pass) in [(&finished, "sign"), (&finished, "cluster"), (&matched, "match")] {
        for (suffix, damage) in [".bin", ".json"]
            .into_iter()
            .flat_map(|it| [Damage::Flip(50), Damage::Cut, Damage::Remove].map(|damage| (it, damage)))
        {
            let name = damage.apply(job, pass, suffix);
            let problem = match (suffix, damage) {
                // Nothing is left that would give its name.
                (".json", Damage::Remove) => "this pass is not done for".to_owned(),
                _ => format!("damaged: {name}"),
            };
            job.command("verify", "--sample 0").fails(1).says(&[&problem]);
            assert_eq!(job.manifest()["complete"], false, "{name} {damage:?}");
            let written = job.counts("").0;
            assert!(job.snapshot() == expected && job.manifest()["complete"] == true, "{name} {damage:?}");
            assert_eq!(job.scratch_counts(), finished.scratch_counts(), "{name} {damage:?}");
            if pass == "match" {
                fs::remove_dir_all(job.path("out")).unwrap();
                job.copy("start", "out");
            } else {
                assert_eq!(written, 0, "{name} {damage:?}");
            }
        }
    }
    let verified = finished.command("verify", "").succeeds().json();
    assert_eq!([&verified["scratch_files"], &verified["signed_again"]], [3, 2]);
}

#[test]
fn verify_names_damage_in_both_stages_at_once() {
    let job = job_after("write", 2, "");
    let names = ["sign", "sign-2"].map(|pass| Damage::Flip(50).apply(&job, pass, ".bin"));
    job.command("verify", "").fails(1).says(&[&names[0], &names[1]]);
    assert_eq!(job.counts(""), (0, 2));
    job.command("verify", "").succeeds();
}

/// Under `skip`, a damaged scratch file must not pass for an unreadable input.
#[test]
fn a_run_that_reads_a_flipped_bit_stops_and_the_next_repairs_it() {
    let expected = job_after("write", 2, "").snapshot();
    let cases =
        [("sign", 1), ("sign", 100), ("cluster", 1), ("sign-2", 1), ("sign-2", 50), ("match-2", 50), ("cluster-2", 30)];
    for (pass, percent) in cases {
        let job = job_after(pass, 2, "on_error = 'skip'");
        let name = Damage::Flip(percent).apply(&job, pass, ".bin");
        let report = job.run("").fails(1).says(&[&format!("{name} is damaged"), "made anew"]).json();
        assert!(report["unreadable"][0].is_null() && job.manifest()["complete"] == false, "{pass} {percent}");
        job.run("").succeeds();
        assert!(job.snapshot() == expected && job.manifest()["complete"] == true, "{pass} {percent}");
    }
}
