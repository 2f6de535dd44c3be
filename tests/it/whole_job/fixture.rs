//! The shipped recipe as a [`Job`] of many small inputs, and the undisturbed run that every other one must equal.

use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use crate::job::fixture::{Job, Snapshot};
use crate::support::{Rocpipe, repository};

pub const PASSES: [&str; 5] = ["sign", "match", "cluster", "scatter", "write"];
pub const THREE_SHARDS: [&str; 3] = ["--shard 0/3", "--shard 1/3", "--shard 2/3"];

const INPUTS: usize = 13;
const PAGES_IN_AN_INPUT: usize = 20;
/// It has the originals of pages in other inputs.
pub const FIRST_INPUT: &str = "pages-00.jsonl.zst";
pub const LAST_INPUT: &str = "pages-12.jsonl.zst";

/// What a finished job has left in `out/`.
pub struct Dataset {
    pub files: Snapshot,
    pub manifest: Value,
    scratch_files: Vec<(String, usize)>,
}

impl Dataset {
    pub fn of(job: &Job) -> Self {
        let mut manifest = job.manifest();
        // These follow from where the inputs are and when they were written, or describe one run.
        for key in ["listing", "example_inputs", "pipeline", "last_run"] {
            manifest[key].take();
        }
        manifest["duplicates"][0]["task"].take();
        Self { files: job.snapshot(), manifest, scratch_files: Vec::from_iter(job.scratch_counts()) }
    }

    #[track_caller]
    pub fn assert_equals(&self, expected: &Self) {
        assert_eq!(Vec::from_iter(self.files.keys()), Vec::from_iter(expected.files.keys()));
        for (name, bytes) in &self.files {
            assert!(*bytes == expected.files[name], "{name} differs");
        }
        assert_eq!(self.manifest, expected.manifest);
        assert_eq!(self.scratch_files, expected.scratch_files);
    }
}

pub fn undisturbed() -> &'static Dataset {
    static DATASET: LazyLock<Dataset> = LazyLock::new(|| {
        let job = Job::pretraining();
        let report = job.run("").succeeds().json();
        assert_eq!(report["complete"], true);
        let passes = report["passes"].as_array().unwrap();
        assert_eq!(Vec::from_iter(passes.iter().map(|pass| &pass["name"])), PASSES);
        assert!(passes.iter().all(|it| it["name"] == "cluster" || it["tasks_done"].as_u64() >= Some(3)), "{passes:?}");
        Dataset::of(&job)
    });
    &DATASET
}

impl Job {
    /// `pipelines/pretraining.toml` on the first pages of the sample, with several data files.
    pub fn pretraining() -> Self {
        let (job, samples) = (Self::new(), repository("sample-data"));
        job.write("pipeline.toml", fs::read(repository("pipelines/pretraining.toml")).unwrap());
        job.edit_pipeline("../sample-data/web/*.jsonl.zst", "corpus");
        job.edit_pipeline("../sample-data", samples.to_str().unwrap());
        job.edit_pipeline("out/pretraining", "out");
        job.edit_pipeline("scope = \"global\"", "scope = \"global\", files = 4");

        let shard = |number| zstd::decode_all(fs::File::open(samples.join(format!("web/shard-{number}.jsonl.zst")))?);
        let text = [0, 1].map(|number| shard(number).unwrap()).concat();
        let pages = Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n'));
        for (number, pages) in pages.chunks(PAGES_IN_AN_INPUT).take(INPUTS).enumerate() {
            job.write(&format!("corpus/pages-{number:02}.jsonl.zst"), zstd::encode_all(&*pages.concat(), 1).unwrap());
        }
        job
    }

    /// Takes an input away until [`Job::deliver`].
    pub fn without(self, input: &str) -> Self {
        fs::rename(self.path("corpus").join(input), self.path(input)).unwrap();
        self
    }

    pub fn deliver(&self, input: &str) {
        fs::rename(self.path(input), self.path("corpus").join(input)).unwrap();
    }

    /// Does the passes that come before this one.
    pub fn advance_to(&self, pass: &str) {
        PASSES.iter().take_while(|&&it| it != pass).for_each(|it| _ = self.run(&format!("--pass {it}")).succeeds());
    }

    pub fn says_complete(&self) -> bool {
        self.path("out/_rocpipe/manifest.json").exists() && self.is_complete()
    }

    /// Checks what must hold at any moment while the inputs stay the same.
    #[track_caller]
    pub fn assert_has_only_final_files(&self) {
        let (files, expected) = (self.snapshot(), &undisturbed().files);
        for (name, bytes) in &files {
            assert!(expected.get(name) == Some(bytes), "{name} is not the file of an undisturbed run");
        }
        assert!(files.len() == expected.len() || !self.says_complete(), "the manifest says complete too early");
    }

    #[track_caller]
    pub fn assert_equals_an_undisturbed_run(&self) {
        Dataset::of(self).assert_equals(undisturbed());
        assert_eq!(self.files("out/_rocpipe/tmp"), [""; 0]);
        self.command("verify", "").succeeds();
    }
}

/// Checks that a run finds no task to do. It still removes the temporary files of processes that died after the last
/// run had started.
#[track_caller]
pub fn assert_only_tidies(run: Rocpipe) {
    let report = run.succeeds().json();
    assert!(report["passes"].as_array().unwrap().iter().all(|pass| pass["tasks_done"] == 0), "{report}");
}

/// The pass that a run announced last, or `start`.
pub fn last_pass(stderr: &str) -> &'static str {
    let announced = |line: &str| PASSES.into_iter().find(|pass| line.contains(&format!(" of 5, {pass}: ")));
    stderr.lines().rev().find_map(announced).unwrap_or("start")
}
