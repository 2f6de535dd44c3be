//! Everything that a command knows about a job: its plan, its inputs and what its output folder holds.

use super::claim::Claim;
use super::dedup::EarlierOutputs;
use super::folder::OutputFolder;
use super::input_pool::InputPool;
use super::inputs::InputFiles;
use super::inventory::Inventory;
use super::manifest::Manifest;
use super::passes::status::PassStatus;
use super::planning::{PlannedJob, Takeover};
use super::shuffle::LeftOut;
use super::status::DatasetStatus;
use super::{failpoint, gc};
use crate::engine::Observer;
use crate::error::Result;
use crate::pipeline::PipelineFile;

pub struct JobState<'a> {
    pub pipeline: &'a PipelineFile,
    pub folder: &'a OutputFolder,
    pub pool: &'a InputPool,
    pub planned: PlannedJob,
    pub status: DatasetStatus,
    /// The outputs that `against` names. They are read once, so that all passes of a run compare with the same rows.
    pub earlier: EarlierOutputs,
}

impl<'a> JobState<'a> {
    /// Writes nothing. `claim` is the result of [`Claim::latest`], which must be called before this.
    pub fn load(
        pipeline: &'a PipelineFile,
        folder: &'a OutputFolder,
        pool: &'a InputPool,
        claim: Option<Claim>,
        takeover: Takeover,
    ) -> Result<Self> {
        failpoint::reached("started")?;
        let inventory = Inventory::read(folder)?;
        let pins = claim.as_ref().map(|claim| claim.pins.clone()).unwrap_or_default();
        let inputs = InputFiles::find(pipeline, &pins, &folder.cancel)?;
        let has_no_output = || Result::<_>::Ok(inventory.records.intact.is_empty() && !folder.temp.is_in_use()?);
        let is_empty = || {
            Result::<_>::Ok(
                has_no_output()? && (claim.is_none() || folder.passes().list_names(&folder.cancel)?.is_empty()),
            )
        };
        let allowed = if takeover == Takeover::IfEmpty && !is_empty()? { Takeover::Never } else { takeover };
        let mut planned = PlannedJob::new(pipeline, &inputs, claim.as_ref(), allowed, pool)?;
        // A mix that could not be drawn has left only its counts, which are just as good for other weights.
        let has_same_scans = claim.as_ref().is_some_and(|it| it.scan_fingerprint() == planned.claim.scan_fingerprint());
        if !planned.conflicts.is_empty() && takeover == Takeover::IfEmpty && has_same_scans && has_no_output()? {
            planned.conflicts.clear();
        }

        // Another process may have claimed the folder after `claim` was read. If it runs this pipeline written in
        // another way, its records have another fingerprint, and only its claim shows that they are ours too.
        if planned.has_new_claim
            && let Some(latest) = planned.claim.stored_instead(folder)?
        {
            drop((inventory, inputs, planned));
            return Self::load(pipeline, folder, pool, Some(latest), takeover.after_losing_a_race());
        }
        let earlier = EarlierOutputs::read(&planned.checked.plan, folder)?;
        let mut state = Self { pipeline, folder, pool, planned, status: DatasetStatus::default(), earlier };
        state.set_status(inventory, inputs)?;
        Ok(state)
    }

    /// Reads the output folder and lists the inputs again. If it fails, `status` is left empty.
    pub fn refresh(&mut self) -> Result<()> {
        // The old status goes first, so that a job of many files does not hold two.
        let pins = std::mem::take(&mut self.status).inputs.pins;
        let inventory = Inventory::read(self.folder)?;
        let inputs = InputFiles::list(self.pipeline, &pins, &self.folder.cancel)?;
        self.set_status(inventory, inputs)
    }

    /// Reads only the results of the passes again. If it fails, `status` is left as it was.
    pub fn refresh_passes(&mut self) -> Result<()> {
        let passes = PassStatus::read(self.folder, &self.planned, &self.status.inputs, &self.earlier)?;
        let DatasetStatus { inventory, inputs, left_out, .. } = std::mem::take(&mut self.status);
        self.status = DatasetStatus::new(inventory, inputs, passes, left_out, &self.planned);
        Ok(())
    }

    /// The passes for the inputs and the earlier outputs as they are now. `None` if an earlier output cannot be used.
    pub fn present_passes(&self) -> Result<Option<(PassStatus, EarlierOutputs)>> {
        let inputs = InputFiles::list(self.pipeline, &self.status.inputs.pins, &self.folder.cancel)?;
        let Ok(earlier) = EarlierOutputs::read(&self.planned.checked.plan, self.folder) else { return Ok(None) };
        Ok(Some((PassStatus::read(self.folder, &self.planned, &inputs, &earlier)?, earlier)))
    }

    /// Goes over to the verdicts that another run has made for newer inputs, if there are any. Call it once this run's
    /// own are stored: the other run removes those before its manifest says complete, but only if they were there first.
    pub fn adopt_newer_verdicts(&mut self) -> Result<()> {
        let Some((present, earlier)) = self.present_passes()? else { return Ok(()) };
        let file = |passes: &PassStatus| Some(passes.last_done()?.file()?.name().to_owned());
        if present.are_done() && file(&present) != file(&self.status.passes) {
            self.earlier = earlier;
            self.refresh()?;
        }
        Ok(())
    }

    /// Keeps slower runs from publishing outdated files into a complete dataset. Call it after removing the scratch files.
    ///
    /// A run publishes its record, and then checks its input and the scratch files that it read. So it either fails that
    /// check, or its record is found here.
    pub fn revoke_outdated_files(&mut self) -> Result<()> {
        if !self.status.is_complete() || self.folder.temp.names()?.is_empty() {
            return Ok(());
        }
        // This lists the records before the inputs, so one that is not wanted is older than the dataset, and never newer.
        self.refresh()?;
        let status = &self.status;
        let records = status.inventory.records.intact.iter();
        let outdated = Vec::from_iter(records.filter(|it| status.is_this_pipeline(it) && !status.is_wanted(it)));
        if outdated.is_empty() || !status.is_complete() {
            return Ok(());
        }
        gc::revoke_unpublished(self.folder, outdated.iter().flat_map(|record| &record.files))?;
        // One may have been published just before.
        self.refresh()
    }

    fn set_status(&mut self, inventory: Inventory, inputs: InputFiles) -> Result<()> {
        let passes = PassStatus::read(self.folder, &self.planned, &inputs, &self.earlier)?;
        let left_out = LeftOut::read(self.folder, &self.planned, &inputs)?;
        self.status = DatasetStatus::new(inventory, inputs, passes, left_out, &self.planned);
        Ok(())
    }

    pub fn manifest(&self) -> Manifest {
        Manifest::new(&self.status, &self.planned, self.pipeline)
    }

    /// Saves the manifest before the dataset changes, since the stored one may say complete. If another pipeline has taken
    /// over, that is its manifest, and stays.
    pub fn mark_incomplete(&self, observer: &dyn Observer) -> Result<()> {
        let mut manifest = self.manifest();
        self.planned.claim.check_in_force(self.folder)?;
        manifest.save(self.folder, None, observer).map(drop)
    }

    /// Saves the manifest at the end of a run. `last_run` gives the run's report for the present state.
    ///
    /// The write may replace a newer manifest that another shard has just saved. So the folder is read again afterwards,
    /// and the manifest is saved again if it differs: whichever shard writes last leaves it right. While other shards
    /// keep committing it would never settle, so after a few rounds only `complete` has to be right.
    pub fn publish_manifest(
        &mut self,
        observer: &dyn Observer,
        mut last_run: impl FnMut(&Self) -> Option<serde_json::Value>,
    ) -> Result<()> {
        const EXACT_ROUNDS: usize = 3;
        let mut saved = self.manifest();
        for round in 1.. {
            self.status.inventory.check_readable()?;
            self.planned.claim.check_in_force(self.folder)?;
            if !saved.save(self.folder, last_run(self), observer)? {
                break;
            }
            self.refresh()?;
            let mut now = self.manifest();
            now.last_run = saved.last_run.clone();
            if now == saved || (round >= EXACT_ROUNDS && now.complete == saved.complete) {
                break;
            }
            saved = now;
        }
        self.status.inventory.check_readable()
    }
}
