//! The two [passes](super::passes) of a mix.
//!
//! ```text
//! inputs ─► count ─► a key and the tokens of each document ─► mix ─► each input's draws ─► scatter
//! ```
//!
//! `count` is a [scan](super::passes::scan) through all stages. `mix` is one task: it gives each input its [`quota`] of
//! tokens, and [`draw`]s the documents that fill it. It reads only the few keys near the last one taken, so it does not
//! grow with the number of documents. The next pass then drops the other rows as it loads them, before any stage runs.

mod draw;
mod keys;
mod quota;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use keys::{KEY_SHAPE, sampling_keys};
pub use quota::{MixedInput, quotas};

use super::claim::Claim;
use super::folder::OutputFolder;
use super::json::digest;
use super::memory;
use super::passes::Pass;
use super::passes::scan::ScanStatus;
use super::passes::scratch::ScratchFile;
use super::passes::store::{PassFolder, TaskResult, task_key};
use super::passes::verdicts::VerdictSource;
use super::runner::Runner;
use super::state::JobState;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::sink::{Draws, Mix};
use crate::source::Reader;
use keys::InputKeys;

/// How far the passes of a mix are.
pub struct MixStatus {
    mix: Mix,
    /// The status of the `count` pass.
    scan: ScanStatus,
    key: String,
    pub mixed: Option<Arc<TaskResult<Vec<DrawnInput>>>>,
}

/// What the `mix` pass records for one `[[input]]` table.
#[derive(Serialize, Deserialize)]
pub struct DrawnInput {
    summary: MixedInput,
    draws: Draws,
    /// A digest of `draws`.
    digest: String,
}

/// For each `[[input]]` table, its keys, the tokens that it has, and those that it is to give.
pub struct Supply<'a> {
    keys: Vec<InputKeys<'a>>,
    available: Vec<u64>,
    quotas: Vec<u64>,
}

impl MixStatus {
    pub fn read(mix: &Mix, scan: ScanStatus, claim: &Claim, folder: &OutputFolder) -> Result<Self> {
        let key = task_key(json!([claim.fingerprint, mix.shares, mix.max_epochs, scan.file_names()]));
        let mixed = if scan.pending.is_empty() { PassFolder::new(folder, Pass::Mix).result(&key)? } else { None };
        Ok(Self { mix: mix.clone(), scan, key, mixed })
    }

    /// The first of its passes that has tasks to do.
    pub fn waiting_for(&self) -> Option<Pass> {
        self.mixed.is_none().then_some(if self.scan.pending.is_empty() { Pass::Mix } else { Pass::Count })
    }

    /// Empty until the draws are known.
    pub fn summary(&self) -> Vec<MixedInput> {
        self.mixed.iter().flat_map(|mixed| &mixed.facts).map(|input| input.summary.clone()).collect()
    }

    /// Fails if the inputs do not have the tokens for the mix. All tasks of `count` must be done.
    pub fn supply<'a>(&'a self, cancel: &'a Cancel) -> Result<Supply<'a>> {
        let (Self { mix, scan, .. }, tables) = (self, self.scan.tables.all());
        let keys = (0..tables.len()).map(|table| {
            let parts = scan.parts.iter().filter(|part| scan.tables.index_of(&part.facts.input) == table);
            InputKeys::read(parts.map(Arc::as_ref), cancel)
        });
        let keys: Vec<InputKeys> = keys.collect::<Result<_>>()?;
        let available: Vec<u64> = keys.iter().map(|keys| keys.sums.iter().sum()).collect();
        let quotas = quotas(mix, &available);
        quota::check(mix, tables, &available, &quotas)?;
        Ok(Supply { keys, available, quotas })
    }

    fn input_of(&self, position: usize) -> Option<&DrawnInput> {
        let table = self.scan.tables.of(&self.scan.parts[position].facts.input);
        self.mixed.as_ref()?.facts.iter().find(|input| input.summary.name == table.name)
    }
}

impl VerdictSource for MixStatus {
    fn scan(&self) -> &ScanStatus {
        &self.scan
    }

    fn file(&self) -> Option<&ScratchFile> {
        self.mixed.as_ref().map(|mixed| &mixed.file)
    }

    fn digest(&self, position: usize) -> String {
        let (part, draws) = (&self.scan.parts[position], self.input_of(position).map(|input| &input.digest));
        digest(json!([part.key, part.facts.rows.drops_digest, part.facts.rows.keys_digest, draws]).to_string())
    }

    fn apply(&self, position: usize, reader: Box<dyn Reader>) -> Result<Box<dyn Reader>> {
        let draws = self.draws(position).ok_or_else(|| Error::internal("the draws are not known"))?;
        keys::drop_undrawn(&self.scan.parts[position], draws, reader)
    }

    fn draws(&self, position: usize) -> Option<&Draws> {
        self.input_of(position).map(|input| &input.draws)
    }
}

/// The `mix` pass. All tasks of `count` must be done.
pub fn run(state: &JobState, status: &MixStatus, runner: &Runner) -> Result<()> {
    let (MixStatus { mix, scan, key, .. }, cancel) = (status, &state.folder.cancel);
    runner.on_host(state, Pass::Mix, 1, 0, 0, || {
        let tables = scan.tables.all();
        let Supply { keys, available, quotas } = status.supply(cancel)?;

        let mut inputs = Vec::new();
        for (table, keys) in keys.iter().enumerate() {
            let (draws, taken) =
                draw::fill(quotas[table], keys.documents, &keys.sums, |range, each| keys.visit(range, each))?;
            let summary =
                MixedInput::new(&tables[table].name, mix.shares[table], available[table], quotas[table], taken);
            inputs.push(DrawnInput { summary, digest: digest(json!(draws).to_string()), draws });
        }
        let folder = PassFolder::new(state.folder, Pass::Mix);
        let task = folder.begin(key.clone(), &memory::upload_limit(state, runner.resources()))?;
        let written = folder.commit(task, inputs, &state.planned.claim)?;
        runner.progress.lock().add_task(Pass::Mix, 0, written);
        Ok(())
    })
}
