//! A small job whose rows have consecutive ids, so that a lost or duplicated row shows.

use std::collections::BTreeMap;
use std::fs;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use arrow_array::Int64Array;
use arrow_array::types::Int64Type;
use parquet::file::properties::WriterProperties;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::data::{scalar_rows, strings, table};
use crate::support::{Outcome, Rocpipe, Scratch, repository};

/// An input of more rows than this has several row groups, each of which becomes a part.
pub const PART_ROWS: usize = 50;

/// What a slow run says when another has finished the job.
pub const OVERTAKEN: &str = "warning: the dataset is complete, although this run stopped early";

/// The bytes of each file in a folder, by name.
pub type Snapshot = BTreeMap<String, Vec<u8>>;

/// A scratch folder with a `pipeline.toml` that reads `corpus/` and writes `out/`.
pub struct Job(Scratch);

impl Deref for Job {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Job {
    /// A job with no input yet, whose pipeline copies the columns `id` and `text`.
    pub fn new() -> Self {
        let job = Self(Scratch::new());
        job.pipeline("", "", "");
        job
    }

    /// A job whose inputs are `f0.parquet` with the rows 0 to 9, `f1.parquet` with 10 to 19, and so on.
    pub fn with_files(files: i64) -> Self {
        let job = Self::new();
        (0..files).for_each(|file| job.add(&format!("f{file}.parquet"), file * 10..file * 10 + 10));
        job
    }

    /// Writes the pipeline file. Each argument is added to its section.
    pub fn pipeline(&self, input: &str, stages: &str, output: &str) {
        self.write(
            "pipeline.toml",
            format!("[input]\npath = 'corpus'\n{input}\n{stages}\n[output]\npath = 'out'\n{output}\n"),
        );
    }

    pub fn tokenizing(&self, output: &str) {
        fs::copy(repository("sample-data/tokenizer.json"), self.path("tokenizer.json")).unwrap();
        let stage = "[[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'input_ids'\ntokenizer = 'tokenizer.json'";
        self.pipeline("", stage, output);
    }

    /// Writes a pipeline that keeps the ids from 3 to 75, and writes the other rows to `_rejected/`.
    pub fn rejecting(&self) {
        let filter = "[[stage]]\nop = 'filter'\ncolumn = 'id'";
        let stages = format!("{filter}\nmin = 3\nname = 'early'\n{filter}\nmax = 75");
        self.pipeline("", &stages, "rejected = true\ncolumns = ['id']");
    }

    pub fn edit_pipeline(&self, from: &str, to: &str) {
        let pipeline = fs::read_to_string(self.path("pipeline.toml")).unwrap();
        assert!(pipeline.contains(from), "no {from} in {pipeline}");
        self.write("pipeline.toml", pipeline.replace(from, to));
    }

    /// Writes a pipeline whose output differs from that of [`Job::new`].
    pub fn change_pipeline(&self) {
        self.pipeline("", "", "columns = ['id']");
    }

    pub fn add(&self, name: &str, ids: Range<i64>) {
        let texts = strings(ids.clone().map(|id| Some(format!("This is the text of row {id}."))));
        let rows = table(vec![("id", Arc::new(Int64Array::from_iter_values(ids))), ("text", texts)]);
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(PART_ROWS)).build();
        self.write_parquet_with(&format!("corpus/{name}"), &rows, properties);
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Changes a file as a failing disk would: its size and mtime stay.
    pub fn overwrite_keeping_mtime(&self, name: &str, offset: u64, bytes: &[u8]) {
        let file = fs::File::options().write(true).open(self.path(name)).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(bytes, offset).unwrap();
        file.set_modified(modified).unwrap();
    }

    pub fn command(&self, command: &str, flags: &str) -> Rocpipe {
        let device = if command == "verify" { "" } else { "--device cpu" };
        let flags = device.split_whitespace().chain(flags.split_whitespace());
        self.rocpipe(&[command, "pipeline.toml", "--json"]).args(flags).envs(Self::variables())
    }

    /// With these, a few rows make several parts and several tasks of a `match` pass.
    pub fn variables() -> [(String, String); 2] {
        [("ROCPIPE_PART_BYTES", "1"), ("ROCPIPE_MATCH_KEYS", "500")].map(|(name, value)| (name.into(), value.into()))
    }

    pub fn run(&self, flags: &str) -> Rocpipe {
        self.command("run", flags)
    }

    /// Runs to the end, and returns the numbers of parts done and skipped.
    #[track_caller]
    pub fn counts(&self, flags: &str) -> (u64, u64) {
        let report = self.run(flags).succeeds().json();
        (report["files_done"].as_u64().unwrap(), report["files_skipped"].as_u64().unwrap())
    }

    /// Starts a run, and waits until it has stopped itself at a step.
    pub fn paused_at(&self, step: &str, flags: &str) -> Paused {
        Self::pause(self.run(flags), &format!("{step}:stop"))
    }

    /// Starts a command with a `ROCPIPE_FAULT` that stops it, and waits until it has.
    pub fn pause(command: Rocpipe, fault: &str) -> Paused {
        let mut paused = Paused(Some(command.env("ROCPIPE_FAULT", fault).spawn()));
        let child = paused.0.as_mut().unwrap();
        wait_until(&format!("a pause at {fault}"), || {
            assert!(child.try_wait().unwrap().is_none(), "the run ended before {fault}");
            fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap().contains(") T ")
        });
        paused
    }

    pub fn outputs(&self) -> Vec<String> {
        self.files("out/data")
    }

    /// The data files, and those of rejected rows.
    pub fn snapshot(&self) -> Snapshot {
        let rejected =
            self.contents("out/_rejected").into_iter().map(|(name, bytes)| (format!("_rejected/{name}"), bytes));
        self.contents("out/data").into_iter().chain(rejected).collect()
    }

    pub fn contents(&self, folder: &str) -> Snapshot {
        let read = |name: String| (name.clone(), fs::read(self.path(folder).join(name)).unwrap());
        self.files(folder).into_iter().map(read).collect()
    }

    /// When each file in a folder was last written.
    pub fn modified(&self, folder: &str) -> BTreeMap<String, SystemTime> {
        let time = |name: &str| fs::metadata(self.path(folder).join(name)).unwrap().modified().unwrap();
        self.files(folder).into_iter().map(|name| (name.clone(), time(&name))).collect()
    }

    /// Copies a folder with its modification times.
    pub fn copy(&self, from: &str, to: &str) {
        assert!(Command::new("cp").arg("-a").args([self.path(from), self.path(to)]).status().unwrap().success());
    }

    /// The ids in all data files, sorted.
    pub fn ids(&self) -> Vec<i64> {
        let tables = self.outputs().into_iter().map(|name| self.read_parquet(format!("out/data/{name}")));
        let mut ids: Vec<i64> = tables.flat_map(|rows| scalar_rows::<Int64Type>(&rows, "id")).flatten().collect();
        ids.sort();
        ids
    }

    pub fn manifest(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path("out/_rocpipe/manifest.json")).unwrap()).unwrap()
    }

    /// Checks that the outputs have exactly these rows, that the manifest agrees, and that no temporary file is left.
    #[track_caller]
    pub fn assert_complete(&self, ids: impl IntoIterator<Item = i64>) {
        let ids: Vec<i64> = ids.into_iter().collect();
        assert_eq!(self.ids(), ids);
        let manifest = self.manifest();
        assert_eq!((&manifest["complete"], &manifest["rows_out"]), (&true.into(), &ids.len().into()), "{manifest:#}");
        assert_eq!(self.files("out/_rocpipe/tmp"), [""; 0]);
    }
}

/// A command that is stopped by SIGSTOP. It is killed if the test ends first.
pub struct Paused(Option<Child>);

impl Paused {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    pub fn resume(mut self) -> Outcome {
        self.signal(Signal::CONT);
        Outcome::of(self.0.take().unwrap())
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_there: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_there() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
