//! All that a command knows before it changes anything.

use super::claim::{Claim, Planned, Takeover};
use super::folder::Folder;
use super::inputs::Inputs;
use super::ledger::Ledger;
use super::manifest::Manifest;
use super::standing::Standing;
use crate::error::Result;
use crate::pipeline::PipelineFile;

pub struct Survey<'a> {
    pub pipeline: &'a PipelineFile,
    pub folder: &'a Folder,
    pub planned: Planned,
    pub standing: Standing,
}

impl<'a> Survey<'a> {
    /// `held` is the folder's claim. [`Takeover::Vacant`] is granted only if the folder proves to be so.
    pub fn take(
        pipeline: &'a PipelineFile,
        folder: &'a Folder,
        held: Option<&Claim>,
        takeover: Takeover,
    ) -> Result<Self> {
        let ledger = Ledger::read(folder)?;
        let inputs = Inputs::find(pipeline, folder)?;
        let is_vacant = || Ok(ledger.records.sound.is_empty() && !folder.staging.is_in_use()?);
        let takeover = if takeover == Takeover::Vacant && !is_vacant()? { Takeover::Refused } else { takeover };
        let planned = Planned::new(pipeline, &inputs, held, takeover)?;
        let standing = Standing::new(ledger, inputs, &planned.claim.fingerprint);
        Ok(Self { pipeline, folder, planned, standing })
    }

    /// Reads the folder and lists the inputs again.
    pub fn refresh(&mut self) -> Result<()> {
        let ledger = Ledger::read(self.folder)?;
        let inputs = Inputs::list(self.pipeline, self.folder)?;
        self.standing = Standing::new(ledger, inputs, &self.planned.claim.fingerprint);
        Ok(())
    }

    pub fn manifest(&self) -> Manifest {
        Manifest::derive(&self.standing, &self.planned, self.pipeline)
    }

    /// Saves the manifest. Another shard may have saved a later one just before, so we look again afterwards: whoever
    /// writes last then writes the truth. While others go on committing, only `complete` has to be right.
    pub fn publish_manifest(&mut self, mut last_run: impl FnMut(&Self) -> Option<serde_json::Value>) -> Result<()> {
        const EXACT_ROUNDS: usize = 3;
        let mut saved = self.manifest();
        for round in 1.. {
            self.planned.claim.check_held(self.folder)?;
            if !saved.save(self.folder, last_run(self))? {
                break;
            }
            self.refresh()?;
            let now = self.manifest();
            if now == saved || (round >= EXACT_ROUNDS && now.complete == saved.complete) {
                break;
            }
            saved = now;
        }
        Ok(())
    }
}
