//! A run that is killed or fails leaves only whole files, and the same command then finishes the job.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Instant, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::fixture::{Job, Snapshot};
use crate::support::Outcome;

const COMMIT_STEPS: &[&str] =
    &["claimed", "manifest", "written", "sealed", "recorded", "checked", "cleared", "published"];
const REMOVAL_STEPS: &[&str] = &["removing", "removed"];
pub const EVERY_TIME: usize = usize::MAX;

/// A job, and its output folder before and after an undisturbed run.
pub struct Scenario {
    job: Job,
    flags: &'static str,
    before: Snapshot,
    after: Snapshot,
    counts: [Value; 4],
    scratch: BTreeMap<String, usize>,
    took: std::time::Duration,
}

impl Scenario {
    pub fn new(job: Job, flags: &'static str) -> Self {
        fs::create_dir_all(job.path("out")).unwrap();
        job.copy("out", "start");
        let (before, began) = (job.snapshot(), Instant::now());
        job.run(flags).succeeds();
        let (took, scratch) = (began.elapsed(), job.scratch_counts());
        Self { took, after: job.snapshot(), counts: counts(&job.manifest()), scratch, before, flags, job }
    }

    fn first_run() -> Self {
        let job = Job::with_files(2);
        job.add("big.parquet", 20..90);
        Self::new(job, "")
    }

    /// One input changes, one is split differently, and one is gone.
    fn incremental_run(write_pipeline: fn(&Job)) -> Self {
        let job = Job::with_files(2);
        job.add("f2.parquet", 100..110);
        write_pipeline(&job);
        job.run("").succeeds();
        job.add("f0.parquet", 0..5);
        job.add("f1.parquet", 10..80);
        job.remove("corpus/f2.parquet");
        Self::new(job, "--prune")
    }

    fn overwrite() -> Self {
        let job = Job::with_files(3);
        job.run("").succeeds();
        job.change_pipeline();
        Self::new(job, "--overwrite")
    }

    fn first_dedup_run(stages: usize) -> Self {
        Self::new(job_with_duplicates(stages), "")
    }

    /// A new first file takes rows from an unchanged one, and another gets rows from a file that is gone.
    fn incremental_dedup_run(stages: usize) -> Self {
        let job = job_with_duplicates(stages);
        job.run("").succeeds();
        job.add("a.parquet", 70..75);
        job.remove("corpus/f0.parquet");
        Self::new(job, "--prune")
    }

    fn overwrite_dedup(write_pipeline: fn(&Job)) -> Self {
        let job = job_with_duplicates(1);
        job.run("").succeeds();
        write_pipeline(&job);
        Self::new(job, "--overwrite")
    }

    fn reset(&self) {
        fs::remove_dir_all(self.job.path("out")).unwrap();
        self.job.copy("start", "out");
    }

    /// Checks what must hold at any moment: whole files, no duplicate row, and a manifest that is not wrongly complete.
    #[track_caller]
    fn check_interrupted(&self, what: &str) {
        let now = self.job.snapshot();
        let is_new = |name: &str| self.after.get(name) == now.get(name);
        for (name, bytes) in &now {
            assert!(is_new(name) || self.before.get(name) == Some(bytes), "{what}: {name} is not whole");
            if let Some(data) = name.strip_suffix(".idx").map(|part| format!("{part}.bin")) {
                assert!(now.contains_key(&data) && is_new(&data) == is_new(name), "{what}: {name} has the wrong data");
            }
        }
        let is_replaced_at_once = |name: &&String| self.flags == "--overwrite" || name.contains("part-0");
        let all_are = |which: &Snapshot| now.keys().filter(is_replaced_at_once).all(|it| which.get(it) == now.get(it));
        assert!(all_are(&self.before) || all_are(&self.after), "{what}: mixed");
        // When new verdicts move a row from one part to another, it can be in both until both are written.
        let may_repeat_rows = self.job.path("out/_rocpipe/passes").exists() && !self.before.is_empty();
        if !may_repeat_rows && now.keys().all(|name| name.ends_with(".parquet")) {
            let ids = self.job.ids();
            assert!(ids.windows(2).all(|pair| pair[0] < pair[1]), "{what}: a row is duplicated");
        }
        if self.job.path("out/_rocpipe/manifest.json").exists() && self.job.manifest()["complete"] == true {
            assert!(now == self.after || now == self.before, "{what}: the manifest says complete");
        }
    }

    #[track_caller]
    fn check_rerun(&self, what: &str) {
        self.job.run(self.flags).succeeds();
        assert!(self.job.snapshot() == self.after, "{what}: {:?}", self.job.outputs());
        let manifest = self.job.manifest();
        assert_eq!(manifest["complete"], true, "{what}");
        assert_eq!(counts(&manifest), self.counts, "{what}");
        assert_eq!(self.job.scratch_counts(), self.scratch, "{what}");
        assert_eq!(self.job.files("out/_rocpipe/tmp"), [""; 0], "{what}");
    }

    /// Injects the fault at each step, in one run for each of the first `times` that the step is reached.
    pub fn inject(&self, steps: &[&str], action: &str, times: usize) {
        for step in steps {
            for nth in 1..=times {
                let fault = format!("{step}:{action}:{nth}");
                self.reset();
                let outcome = self.job.run(self.flags).env("ROCPIPE_FAULT", &fault).finish();
                if nth > 1 && outcome.code == Some(0) {
                    break;
                }
                assert_eq!(outcome.code, (action == "fail").then_some(1), "{fault}: {}", outcome.stderr);
                self.check_interrupted(&fault);
                self.check_rerun(&fault);
            }
        }
    }

    pub fn inject_every_fault(&self) {
        for action in ["kill", "fail"] {
            self.inject(&[COMMIT_STEPS, REMOVAL_STEPS].concat(), action, EVERY_TIME);
        }
    }

    /// Kills runs at random moments, sometimes the rerun too. A kill that comes after the end of the run does not count.
    pub fn kill_at_random(&self, kills: usize, signal: Signal, random: &mut fastrand::Rng) {
        let (mut killed, mut window) = (0, self.took);
        self.reset();
        while killed < kills {
            let mut child = self.job.run(self.flags).spawn();
            std::thread::sleep(window.mul_f64(random.f64()));
            kill_process(Pid::from_child(&child), signal).unwrap();
            let status = child.wait().unwrap();
            let was_killed = status.signal() == Some(signal.as_raw()) || status.code() == Some(128 + signal.as_raw());
            assert!(was_killed || status.success(), "{status}");
            killed += usize::from(was_killed);
            // The window follows the length of a run, which depends on the machine's load.
            window = window.mul_f64(if was_killed { 1.05 } else { 0.8 });
            self.check_interrupted(&format!("kill {killed}"));
            if !was_killed || killed == kills || random.bool() {
                self.check_rerun(&format!("kill {killed}"));
                self.reset();
            }
        }
    }
}

fn counts(manifest: &Value) -> [Value; 4] {
    ["rows_in", "rows_out", "rows_dropped", "stages"].map(|key| manifest[key].clone())
}

fn megatron(job: &Job) {
    job.tokenizing("format = 'megatron'");
}

fn scenarios() -> [Scenario; 5] {
    [
        Scenario::first_run(),
        Scenario::incremental_run(|_| ()),
        Scenario::overwrite(),
        Scenario::incremental_run(Job::rejecting),
        Scenario::incremental_run(megatron),
    ]
}

fn job_with_duplicates(stages: usize) -> Job {
    let job = Job::with_files(1);
    job.add("g.parquet", 5..80);
    job.deduplicating(stages, "");
    job
}

fn dedup_scenarios() -> [Scenario; 6] {
    [
        Scenario::first_dedup_run(1),
        Scenario::first_dedup_run(2),
        Scenario::incremental_dedup_run(1),
        Scenario::incremental_dedup_run(2),
        Scenario::overwrite_dedup(Job::change_pipeline),
        Scenario::overwrite_dedup(|job| job.edit_pipeline("ngram = 7", "ngram = 7\ncluster = 'cluster'")),
    ]
}

#[test]
fn a_rerun_recovers_from_a_fault_at_each_step() {
    Scenario::first_run().inject(COMMIT_STEPS, "fail", 1);
    Scenario::incremental_run(|_| ()).inject(&[COMMIT_STEPS, REMOVAL_STEPS].concat(), "kill", 1);
    Scenario::overwrite().inject(&[&["claimed", "published"], REMOVAL_STEPS].concat(), "kill", 1);
    Scenario::incremental_run(megatron).inject(&["cleared", "published"], "kill", 1);
    Scenario::incremental_run(Job::rejecting).inject(&["published", "removed"], "kill", 1);
}

#[test]
#[ignore = "needs an optimised build"]
fn a_rerun_recovers_from_every_fault_at_every_step() {
    for (scenario, action) in scenarios().iter().flat_map(|scenario| [(scenario, "kill"), (scenario, "fail")]) {
        scenario.inject(COMMIT_STEPS, action, 3);
        if !scenario.before.is_empty() {
            scenario.inject(REMOVAL_STEPS, action, 3);
        }
    }
}

#[test]
#[ignore = "needs an optimised build"]
fn two_hundred_kills_lose_and_duplicate_no_row() {
    let mut random = fastrand::Rng::with_seed(8);
    scenarios().iter().for_each(|scenario| scenario.kill_at_random(40, Signal::KILL, &mut random));
}

#[test]
fn a_rerun_recovers_from_a_fault_in_each_pass() {
    let first_run = Scenario::first_dedup_run(1);
    // Three parts are signed, and only the links are gone afterwards.
    assert_eq!(first_run.scratch, [("cluster".into(), 2), ("sign".into(), 6)].into());
    first_run.inject(&["published", "removed"], "kill", EVERY_TIME);
    Scenario::incremental_dedup_run(2).inject(&["recorded"], "fail", EVERY_TIME);
}

#[test]
#[ignore = "needs an optimised build"]
fn a_rerun_recovers_from_every_fault_at_every_step_of_every_pass() {
    dedup_scenarios().iter().for_each(Scenario::inject_every_fault);
}

#[test]
#[ignore = "needs an optimised build"]
fn a_dedup_job_survives_signals_at_random_moments() {
    let mut random = fastrand::Rng::with_seed(9);
    for scenario in dedup_scenarios() {
        scenario.kill_at_random(20, Signal::KILL, &mut random);
        scenario.kill_at_random(10, Signal::TERM, &mut random);
    }
}

#[test]
fn an_input_that_changes_while_it_is_read_is_not_committed() {
    let job = Job::with_files(1);
    job.run("").succeeds();
    job.add("f0.parquet", 0..20);
    let paused = job.paused_at("written", "");
    job.add("f0.parquet", 0..30);
    paused.resume().exited(1).says(&["f0.parquet", "changed while it was read"]);
    assert_eq!(job.ids(), Vec::from_iter(0..10));
    job.run("").succeeds();
    job.assert_complete(0..30);
}

#[test]
fn a_temporary_file_of_another_machine_is_kept_for_a_day() {
    let job = Job::with_files(1);
    job.write("out/_rocpipe/tmp/0123-77-4567-0.tmp", "young");
    let old = fs::File::open(job.write("out/_rocpipe/tmp/0123-77-4567-1.tmp", "old")).unwrap();
    old.set_modified(SystemTime::now() - std::time::Duration::from_secs(25 * 3600)).unwrap();
    job.run("").succeeds();
    assert_eq!(job.files("out/_rocpipe/tmp"), ["0123-77-4567-0.tmp"]);
}

#[test]
#[ignore = "needs the right to mount a tmpfs in a namespace of its own"]
fn a_full_disk_damages_nothing_that_was_committed() {
    const SCRIPT: &str = r#"
        set -e
        mkdir disk && mount -t tmpfs -o size=256k none disk
        run() { "$0" run pipeline.toml --device cpu --output disk --input "$1"; }
        run 'corpus/f*'
        run corpus && exit 9
        cp -a disk when-full
        mount -o remount,size=16m disk
        run corpus
        cp -a disk out"#;
    let job = Job::with_files(2);
    job.add("large.parquet", 20..50_000);
    in_a_mount_namespace(&job, SCRIPT).exited(0).says(&["cannot write disk/data/large.parquet: No space left"]);
    assert_eq!(job.files("when-full/data"), ["f0.parquet", "f1.parquet"]);
    assert_eq!(job.files("when-full/_rocpipe/tmp"), [""; 0]);
    job.assert_complete(0..50_000);
}

#[test]
#[ignore = "needs the right to mount a tmpfs in a namespace of its own"]
fn each_pass_resumes_after_a_full_disk() {
    let job = Job::new();
    ["a.parquet", "b.parquet"].iter().for_each(|name| job.add(name, 0..2000));
    job.deduplicating(1, "");
    job.edit_pipeline("ngram = 7", "ngram = 7\ncluster = 'cluster'");
    fill_the_disk_in_each_pass(&job, &["sign", "match", "cluster", "write"]);
    job.assert_complete(0..2000);
}

/// Checks that the error names each pass's file, and leaves the finished output in `out/`.
pub fn fill_the_disk_in_each_pass(job: &Job, passes: &[&str]) {
    // Each pass first gets 16 KiB, which is room for the claim and the manifest.
    const SCRIPT: &str = r#"
        set -e
        mkdir disk && mount -t tmpfs none disk
        for pass in PASSES; do
            mount -o remount,size=$(($(du -sk disk | cut -f1) + 16))k disk
            "$0" run pipeline.toml --device cpu --output disk && exit 9
            test -z "$(ls disk/_rocpipe/tmp)"
            mount -o remount,size=64m disk
            "$0" run pipeline.toml --device cpu --output disk --pass $pass
        done
        cp -a disk out"#;
    let stderr = in_a_mount_namespace(job, &SCRIPT.replace("PASSES", &passes.join(" "))).exited(0).stderr;
    for &pass in passes {
        let folder = if pass == "write" { "data/".to_owned() } else { format!("_rocpipe/passes/{pass}/") };
        let is_its_error =
            |line: &str| line.contains(&format!("cannot write disk/{folder}")) && line.contains("No space");
        assert!(stderr.lines().any(is_its_error), "{folder}: {stderr}");
    }
}

/// Runs a shell script in which `$0` is the binary.
fn in_a_mount_namespace(job: &Job, script: &str) -> Outcome {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script, &crate::support::binary()]);
    command.current_dir(job.path("")).output().unwrap().into()
}
