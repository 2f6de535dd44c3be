//! Finds the frozen cases, and copies one to a scratch folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::support::{Rocpipe, Scratch, repository};

/// The folder in which `tests/released/make.py` made the cases. Their records hold paths that start with it.
const MADE_IN: &str = "/tmp/rocpipe-release";
/// The modification time that the script gave every input, in seconds. Git does not keep it.
const MODIFIED: Duration = Duration::from_secs(1_700_000_000);

/// The folder of each release.
pub fn releases() -> Vec<PathBuf> {
    let releases = subfolders(&repository("tests/released"), "command-line.json");
    assert!(!releases.is_empty(), "tests/released has no release");
    releases
}

/// A fresh copy of each case of each release.
pub fn cases() -> impl Iterator<Item = Case> {
    releases().into_iter().flat_map(|release| subfolders(&release, "pipeline.toml")).map(|frozen| Case::copy(&frozen))
}

fn subfolders(folder: &Path, that_have: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut found: Vec<_> = entries.filter(|entry| entry.join(that_have).exists()).collect();
    found.sort();
    found
}

/// One released pipeline with its inputs and its output, in a scratch folder that is laid out like the release's.
pub struct Case {
    pub scratch: Scratch,
    pub name: String,
    frozen: PathBuf,
}

impl Case {
    /// Every file gets the inputs' modification time. So the inputs are unchanged, the output looks like a copy, and a
    /// killed run's temporary files are old enough to be cleared.
    pub fn copy(frozen: &Path) -> Self {
        // The harness shows this only if the test fails, and then it says in which case.
        println!("case {}", frozen.display());
        let (scratch, name) = (Scratch::new(), frozen.file_name().unwrap().to_str().unwrap().to_owned());
        let case = Self { scratch, name, frozen: frozen.to_owned() };
        case.copy_sibling("inputs");
        case.copy_sibling(&case.name);
        case
    }

    /// Copies another folder of the same release.
    pub fn copy_sibling(&self, name: &str) {
        let release = self.frozen.parent().unwrap();
        let entries = walkdir::WalkDir::new(release.join(name)).into_iter().map(Result::unwrap);
        for file in entries.filter(|entry| entry.file_type().is_file()) {
            let name = file.path().strip_prefix(release).unwrap().to_str().unwrap();
            set_modified(&self.scratch.write(name, fs::read(file.path()).unwrap()), MODIFIED);
        }
    }

    /// Gives the data files the modification times that their records hold, as if the folder had never been moved.
    pub fn restore_output_times(&self) {
        for record in self.files("out/_rocpipe/records") {
            for file in self.json(&format!("out/_rocpipe/records/{record}"))["files"].as_array().unwrap() {
                let (_size, time) = file["identity"].as_str().unwrap().split_once('@').unwrap();
                let (seconds, nanoseconds) = time.split_once('.').unwrap();
                let path = self.path("out/data").join(file["name"].as_str().unwrap());
                if path.exists() {
                    set_modified(&path, Duration::new(seconds.parse().unwrap(), nanoseconds.parse().unwrap()));
                }
            }
        }
    }

    /// Version 0.1 dropped a row whose `id` was a string, where the schema is now widened. Pinning the type asks for the
    /// old result. Returns whether the case needed that.
    pub fn pin_types_that_now_widen(&self) -> bool {
        let is_needed = self.frozen.ends_with("0.1.0/bad-rows");
        if is_needed {
            let pinned = self.text("pipeline.toml").replace("[input]", "[input]\ntypes = { id = 'int64' }");
            fs::write(self.path("pipeline.toml"), pinned).unwrap();
        }
        is_needed
    }

    /// The release's complete output. In the case of a killed run, that is not the one in `out/`.
    pub fn finished(&self) -> &'static str {
        if self.path("finished").exists() { "finished" } else { "out" }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path(&self.name).join(name)
    }

    pub fn files(&self, folder: &str) -> Vec<String> {
        self.scratch.files(&format!("{}/{folder}", self.name))
    }

    /// A text file of the case, with the paths of the release's machine turned into those of the copy.
    pub fn text(&self, name: &str) -> String {
        let root = self.scratch.path("").canonicalize().unwrap();
        fs::read_to_string(self.path(name)).unwrap().replace(MADE_IN, root.to_str().unwrap())
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// The binary, started in the case's folder. `line` is split at spaces.
    pub fn rocpipe(&self, line: &str) -> Rocpipe {
        self.scratch.rocpipe(&[]).args(line.split_whitespace()).current_dir(self.path(""))
    }
}

fn set_modified(path: &Path, since_epoch: Duration) {
    File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH + since_epoch).unwrap();
}
