//! `deploy/submit-kubernetes.sh`, with a script in the place of `kubectl`. No cluster is involved.

use std::fs::{self, File};
use std::process::Command;

use super::fixture::Job;
use crate::support::{Outcome, repository};

/// Keeps each Job in `jobs/`, and reports it as complete, unless it has the text in `$FAILING`.
const KUBECTL: &str = r#"#!/bin/sh
case $1 in
create) mkdir -p jobs && job=jobs/$(ls jobs | wc -l) && cat >"$job" && echo "$job" ;;
get) if grep -q -e "$FAILING" "$2"; then echo FailureTarget Failed; else echo SuccessCriteriaMet Complete; fi ;;
esac
"#;

#[test]
fn each_pass_gets_a_job_until_one_fails() {
    let job = Job::with_files(1);
    job.deduplicating(1, "");
    job.edit_pipeline("[output]", "[output]\nmix = { column = 'id' }\nshuffle = { seed = 1, scope = 'global' }");
    job.write_script("bin/kubectl", KUBECTL);
    let passes = job.write("passes", job.rocpipe(&["check", "pipeline.toml", "--list-passes"]).succeeds().stdout);
    let submit = |failing: &str| {
        _ = fs::remove_dir_all(job.path("jobs"));
        let mut command = Command::new(repository("deploy/submit-kubernetes.sh"));
        command.arg(repository("deploy/kubernetes-job.yaml")).stdin(File::open(&passes).unwrap());
        command.env("PATH", format!("{}:/usr/bin:/bin", job.path("bin").display())).env("FAILING", failing);
        Outcome::from(command.current_dir(job.path("")).output().unwrap())
    };

    submit("no such text").exited(0);
    let expected = [("sign", 8, true), ("match", 8, false), ("cluster", 1, false)];
    let of_the_mix = [("count", 8, true), ("mix", 1, false), ("scatter", 8, true), ("write", 8, false)];
    for (index, (pass, pods, has_gpu)) in expected.into_iter().chain(of_the_mix).enumerate() {
        let yaml = fs::read_to_string(job.path(format!("jobs/{index}"))).unwrap();
        let lines = [
            format!("generateName: rocpipe-{pass}-\n"),
            format!("[run, --pass, {pass}, "),
            format!("completions: {pods}"),
        ];
        assert!(lines.iter().all(|line| yaml.contains(line)) && yaml.contains("amd.com/gpu: 1") == has_gpu, "{yaml}");
    }
    submit("--pass, match").exited(1).says(&["the pass match has failed"]);
    assert_eq!(job.files("jobs").len(), 2);
}
