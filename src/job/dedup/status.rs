//! How far the passes of one `dedup` stage are.

use std::sync::Arc;

use serde_json::json;

use super::corpus::Corpus;
use super::earlier::EarlierOutput;
use super::matching;
use super::verdicts::Clustered;
use crate::dedup::Method;
use crate::error::Result;
use crate::job::folder::OutputFolder;
use crate::job::passes::scan::ScanStatus;
use crate::job::passes::store::{PassFolder, TaskResult, task_key};
use crate::job::passes::{DedupStep, Pass};
use crate::stages::{Dedup, DedupOutputs};

pub struct DedupStatus {
    /// Its position among the `dedup` stages.
    pub nth: usize,
    pub method: Method,
    pub outputs: DedupOutputs,
    pub earlier: Arc<[EarlierOutput]>,
    /// The status of the `sign` pass.
    pub scan: ScanStatus,
    /// Empty until all inputs are signed.
    pub matches: Vec<MatchTask>,
    pub clustered: Option<Arc<TaskResult<Clustered>>>,
}

pub struct MatchTask {
    pub key: String,
    pub result: Option<Arc<TaskResult<()>>>,
}

impl DedupStatus {
    pub fn read(
        nth: usize,
        dedup: &Dedup,
        scan: ScanStatus,
        earlier: Arc<[EarlierOutput]>,
        folder: &OutputFolder,
    ) -> Result<Self> {
        let (method, outputs) = (dedup.method, dedup.outputs.clone());
        let mut status = Self { nth, method, outputs, earlier, scan, matches: Vec::new(), clustered: None };
        if status.scan.pending.is_empty() {
            status.read_clusters(folder)?;
        }
        Ok(status)
    }

    pub fn pass(&self, step: DedupStep) -> Pass {
        Pass::Dedup(self.nth, step)
    }

    /// The first of its passes that has tasks to do.
    pub fn waiting_for(&self) -> Option<Pass> {
        Some(self.pass(match self.clustered {
            Some(_) => return None,
            None if !self.scan.pending.is_empty() => DedupStep::Sign,
            None if self.matches.iter().any(|task| task.result.is_none()) => DedupStep::Match,
            None => DedupStep::Cluster,
        }))
    }

    pub fn cluster_key(&self) -> String {
        let earlier = Vec::from_iter(self.earlier.iter().map(|output| [&output.name, &output.digest]));
        task_key(json!([self.scan.fingerprint, self.scan.index, self.scan.file_names(), earlier]))
    }

    fn read_clusters(&mut self, folder: &OutputFolder) -> Result<()> {
        let cluster_key = self.cluster_key();
        let keys = matching::task_keys(&Corpus::new(self), &cluster_key)?;
        // The links are removed after the clusters are stored, so reading in this order cannot miss both.
        let is_wanted = |key: &str| keys.iter().any(|wanted| wanted == key);
        let done = PassFolder::new(folder, self.pass(DedupStep::Match)).results(is_wanted)?;
        self.clustered = PassFolder::new(folder, self.pass(DedupStep::Cluster)).result(&cluster_key)?;
        let task = |key: String| MatchTask { result: done.iter().find(|result| result.key == key).cloned(), key };
        self.matches = keys.into_iter().map(task).collect();
        Ok(())
    }
}
