//! A temporary folder for one test, in which the binary runs.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use arrow_array::{RecordBatch, RecordBatchReader};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::WriterProperties;

use super::{Outcome, Rocpipe, needed};

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A copy of a folder in `tests/released/`. Git does not keep the inputs' modification time, so the copy gets it anew.
    pub fn frozen(name: &str) -> Self {
        let (scratch, root) = (Self::new(), super::repository("tests/released").join(name));
        for file in scratch.files(root.to_str().unwrap()) {
            let copy = fs::File::options().write(true).open(scratch.write(&file, fs::read(root.join(&file)).unwrap()));
            copy.unwrap().set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000)).unwrap();
        }
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes a file that can be run.
    pub fn write_script(&self, name: &str, script: &str) -> PathBuf {
        let path = self.write(name, script);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn write_parquet(&self, name: &str, rows: &RecordBatch) {
        self.write_parquet_with(name, rows, WriterProperties::default());
    }

    pub fn write_parquet_with(&self, name: &str, rows: &RecordBatch, properties: WriterProperties) {
        let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
        writer.write(rows).unwrap();
        self.write(name, writer.into_inner().unwrap());
    }

    /// Reads a whole file with the `parquet` crate's reader, which is independent of our own page decoder.
    #[track_caller]
    pub fn read_parquet(&self, name: impl AsRef<Path>) -> RecordBatch {
        let path = self.path(name);
        let file = File::open(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap();
        let schema = reader.schema();
        arrow_select::concat::concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>().unwrap()).unwrap()
    }

    /// The files below `folder`, relative to it and sorted. The list is empty if there is no such folder.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let root = self.path(folder);
        let entries = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|entry| entry.path().strip_prefix(&root).unwrap().to_str().unwrap().to_owned()).collect()
    }

    /// The binary, started in this folder, with a kernel cache that all tests share.
    pub fn rocpipe(&self, args: &[&str]) -> Rocpipe {
        self.program(super::binary().as_ref(), args)
    }

    /// Like [`Self::rocpipe`], for another build of the command.
    pub fn program(&self, program: &Path, args: &[&str]) -> Rocpipe {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).args(args).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command.env_remove("ROCPIPE_LOG");
        Rocpipe::new(command)
    }

    /// `rocpipe run pipeline.toml --json` on `device`, with `pipeline` as that file.
    pub fn run_on(&self, device: &str, pipeline: &str) -> Rocpipe {
        self.write("pipeline.toml", pipeline);
        self.rocpipe(&["run", "pipeline.toml", "--json", "--device", device])
    }

    pub fn run(&self, pipeline: &str) -> Rocpipe {
        self.run_on("cpu", pipeline)
    }

    /// Runs `pipeline.toml` on the CPU, and returns the process's peak memory.
    #[track_caller]
    pub fn peak_bytes(&self, flags: &[&str]) -> usize {
        let binary = super::binary();
        let command = [&[&binary, "run", "pipeline.toml", "--json", "--device", "cpu"], flags].concat();
        self.python(&super::repository("bench/measure.py"), &command).json()["peak_bytes"].as_u64().unwrap() as usize
    }

    /// Runs a Python script in this folder, and checks that it succeeds.
    #[track_caller]
    pub fn python(&self, script: &Path, args: &[&str]) -> Outcome {
        self.python_from("ROCPIPE_TEST_PYTHON", script, args)
    }

    /// As [`Scratch::python`], with the interpreter that `variable` names.
    #[track_caller]
    pub fn python_from(&self, variable: &str, script: &Path, args: &[&str]) -> Outcome {
        let mut command = Command::new(needed(variable));
        Outcome::from(command.arg(script).args(args).current_dir(self.0.path()).output().unwrap()).exited(0)
    }
}
