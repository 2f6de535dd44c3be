//! The arguments that `run` and `check` share, so that `check` can describe any run. `preview` takes some of them.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::engine::{DeviceChoice, Resources, cores};
use crate::error::Result;
use crate::job::{self, Shard};
use crate::pipeline::{PipelineFile, ReadOptions};
use crate::plan::Interpreter;
use crate::size::parse_size;

/// Set if Python has started the command.
pub static INTERPRETER: OnceLock<Arc<dyn Interpreter>> = OnceLock::new();

pub fn read_options(input: Vec<String>, output: Option<String>) -> ReadOptions {
    ReadOptions { input, output, interpreter: INTERPRETER.get().cloned(), ..ReadOptions::default() }
}

/// Which pipeline to run, and with what resources.
#[derive(clap::Args)]
pub struct PipelineOptions {
    /// The pipeline's TOML file
    file: PathBuf,
    /// auto, cpu, hip[:N,..] or cuda[:N,..]; auto takes HIP, then CUDA, then the CPU
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// Worker threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Host memory to stay within [default: 3GiB, or more for over 16 threads]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Memory to stay within on each GPU [default: what the batches need]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    device_memory: Option<u64>,
    /// Batches on each GPU at once [default: 8]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroUsize>,
    /// Read this file, folder, glob, or s3:// or hf:// URL instead of the pipeline's; may be repeated
    #[arg(long, value_name = "PATH")]
    input: Vec<String>,
    /// Write to this folder or s3:// URL instead of the pipeline's
    #[arg(long, value_name = "PATH")]
    output: Option<String>,
}

#[derive(clap::Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub common: PipelineOptions,
    /// Do only shard I (from 0) of N; auto reads Slurm's or Kubernetes's variables
    #[arg(long, value_name = "I/N|auto")]
    shard: Option<Shard>,
    /// Do only this pass of a job that has several; `check` lists them [default: every pass that is ready]
    #[arg(long, value_name = "NAME")]
    pass: Option<String>,
    /// Replace what a different pipeline wrote to the output folder
    #[arg(long)]
    overwrite: bool,
    /// Remove outputs whose input is gone
    #[arg(long)]
    prune: bool,
    /// Prune even if the input roots changed or more than half of the outputs would be removed
    #[arg(long, requires = "prune")]
    force: bool,
    /// Print the result as one JSON object on stdout
    #[arg(long)]
    pub json: bool,
}

impl PipelineOptions {
    pub fn pipeline(&self, needs_no_output: bool) -> Result<PipelineFile> {
        let options = read_options(self.input.clone(), self.output.clone());
        PipelineFile::read(&self.file, ReadOptions { needs_no_output, ..options })
    }

    pub fn resources(&self) -> Resources {
        Resources {
            device: self.device.clone(),
            threads: self.threads.map(usize::from),
            memory: self.memory,
            device_memory: self.device_memory,
            slots: self.slots.map(usize::from),
        }
    }

    /// Makes the shared thread pool obey `--threads`. Call it before anything uses the pool.
    pub fn limit_threads(&self) {
        if let Some(threads) = self.threads {
            // This fails only if the global pool exists already.
            let _ = rayon::ThreadPoolBuilder::new().num_threads(threads.get().min(cores())).build_global();
        }
    }
}

impl RunOptions {
    pub fn pipeline(&self) -> Result<PipelineFile> {
        self.common.pipeline(false)
    }

    pub fn job(&self) -> job::Options {
        let &Self { shard, overwrite, prune, force, .. } = self;
        job::Options { resources: self.common.resources(), shard, pass: self.pass.clone(), overwrite, prune, force }
    }
}
