//! `against`: finds the keys and the verdicts that other jobs have kept in their output folders.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::verdicts::Clustered;
use crate::dedup::Method;
use crate::error::{Error, Result};
use crate::job::folder::OutputFolder;
use crate::job::json::Stored;
use crate::job::manifest::Manifest;
use crate::job::passes::scan::{Scanned, ScannedPart};
use crate::job::passes::scratch::ScratchFile;
use crate::job::passes::store::{PassFolder, task_key};
use crate::job::passes::{DedupStep, Pass};
use crate::plan::Plan;
use crate::stages::Dedup;
use crate::store::Location;

/// For each `dedup` stage, the outputs that its `against` names.
#[derive(Default)]
pub struct EarlierOutputs(Vec<Arc<[EarlierOutput]>>);

pub struct EarlierOutput {
    /// The folder as `against` writes it.
    pub name: String,
    /// A digest of its keys and its verdicts.
    pub digest: String,
    pub parts: Vec<ScannedPart>,
    pub verdicts: ScratchFile,
}

impl EarlierOutputs {
    pub fn read(plan: &Plan, own: &OutputFolder) -> Result<Self> {
        let of_stage = |(_, dedup): (usize, &Dedup)| {
            let outputs = dedup.against.iter().map(|folder| EarlierOutput::read(folder, dedup, plan, own));
            let (mut outputs, mut seen) = (outputs.collect::<Result<Vec<_>>>()?, HashSet::new());
            // The rows of an output that is named twice would count twice towards their clusters' sizes.
            outputs.retain(|output| seen.insert(output.verdicts.name().to_owned()));
            Ok(outputs.into())
        };
        Dedup::all(plan).into_iter().map(of_stage).collect::<Result<_>>().map(Self)
    }

    pub fn parts(&self) -> usize {
        self.0.iter().flat_map(|outputs| outputs.iter()).map(|output| output.parts.len()).sum()
    }

    pub fn of(&self, nth: usize) -> Arc<[EarlierOutput]> {
        self.0.get(nth).cloned().unwrap_or_default()
    }
}

impl EarlierOutput {
    fn read((name, root): &(String, Location), dedup: &Dedup, plan: &Plan, own: &OutputFolder) -> Result<Self> {
        let refuse = |why: &str| Error::usage(format!("`against` names {root}, {why}"));
        // Before the first run there is no folder to compare, only its name.
        let [theirs, ours] = [root, &own.root].map(|folder| std::path::absolute(folder.to_string()).ok());
        if theirs == ours || (root.is_within(&own.root) && own.root.is_within(root)) {
            return Err(refuse("which is this pipeline's own output; a job compares all of its inputs anyway"));
        }
        let folder = OutputFolder::new(root, &own.cancel);
        let manifest = match Manifest::read_from(&folder)? {
            Stored::Intact(manifest) if manifest.complete => manifest,
            Stored::Intact(_) => return Err(refuse("which is not complete; finish its job first")),
            Stored::Absent => return Err(refuse("which has no _rocpipe/manifest.json; name a job's output folder")),
            Stored::Damaged(error) => return Err(error.with_line("Run its pipeline again, which writes it anew.")),
        };
        // Keys that were made in any other way would match nothing, and nobody would notice.
        let ours = describe(&plan.column(dedup.input).name, dedup.method, dedup.within().as_deref());
        let theirs = manifest.duplicates.iter().map(|it| describe(&it.input, it.method, it.within.as_deref()));
        let theirs: Vec<String> = theirs.collect();
        let Some(nth) = theirs.iter().rposition(|theirs| *theirs == ours) else {
            let theirs = if theirs.is_empty() { "no `dedup` stage".to_owned() } else { theirs.join("; ") };
            return Err(refuse("which was not deduplicated with the same settings")
                .with_line(format!("  This stage:  {ours}"))
                .with_line(format!("  That output: {theirs}"))
                .with_line(
                    "If only a column's name or type differs, `rename` or `types` under [input] can change it.",
                ));
        };

        let lacks_keys = || refuse("whose keys in _rocpipe/passes/ are not all there; run its pipeline again");
        let pass = |step| PassFolder::new(&folder, Pass::Dedup(nth, step));
        let clustered = pass(DedupStep::Cluster).result::<Clustered>(&manifest.duplicates[nth].task)?;
        let clustered = clustered.ok_or_else(lacks_keys)?;
        let signed = pass(DedupStep::Sign).results::<Scanned>(|_| true)?;
        // The folder's cache holds the results too, so it must go before they can be unwrapped.
        drop(folder);
        let signed = signed.into_iter().filter_map(Arc::into_inner);
        let mut by_file: HashMap<String, _> = signed.map(|part| (part.file.name().to_owned(), part)).collect();
        let read_only = |file: &ScratchFile| ScratchFile { record: None, ..file.clone() };
        let parts = clustered.facts.parts.iter().map(|part| {
            let signed = by_file.remove(&part.signed_file).ok_or_else(lacks_keys)?;
            Ok(ScannedPart { file: read_only(&signed.file), ..signed })
        });
        let (parts, verdicts) = (parts.collect::<Result<_>>()?, read_only(&clustered.file));
        Ok(Self { name: name.clone(), digest: task_key(json!(clustered.facts.parts)), parts, verdicts })
    }
}

fn describe(input: &str, method: Method, within: Option<&str>) -> String {
    format!("{method}, on `{input}`{}", within.map_or(String::new(), |column| format!(", within {column}")))
}
