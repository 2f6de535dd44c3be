//! Plans a pipeline for its inputs, and decides whether it continues the output folder's claim or needs a new one.

use super::claim::Claim;
use super::inputs::InputFiles;
use super::schema_source::SchemaSource;
use crate::error::Result;
use crate::pipeline::{CheckedPipeline, PipelineFile};

/// A checked pipeline and the claim that it runs under.
pub struct PlannedJob {
    pub checked: CheckedPipeline,
    /// The folder's claim if it is for the same pipeline, and otherwise a new one.
    pub claim: Claim,
    /// Whether `claim` is new, and so still has to be stored.
    pub has_new_claim: bool,
    /// If the folder belongs to a different pipeline and may not be taken over, how the two differ.
    pub conflicts: Vec<String>,
}

/// Whether a run may take over a folder that a different pipeline has claimed.
#[derive(Clone, Copy, PartialEq)]
pub enum Takeover {
    Never,
    /// Only if nothing was written there. A pipeline that was corrected after a failed start then needs no flag.
    IfEmpty,
    Overwrite,
}

impl Takeover {
    /// A folder that another process has just claimed is in use, even if nothing is written there yet.
    pub fn after_losing_a_race(self) -> Self {
        if self == Self::IfEmpty { Self::Never } else { self }
    }
}

/// Plans the pipeline as a first run would, for the first of `inputs` that has columns. It reads no output folder.
pub fn plan(pipeline: &PipelineFile, inputs: &InputFiles) -> Result<CheckedPipeline> {
    Ok(PlannedJob::new(pipeline, inputs, None, Takeover::Never)?.checked)
}

impl PlannedJob {
    /// `existing` is the folder's claim. Pass [`Takeover::IfEmpty`] only for a folder that is known to be empty.
    pub fn new(
        pipeline: &PipelineFile,
        inputs: &InputFiles,
        existing: Option<&Claim>,
        takeover: Takeover,
    ) -> Result<Self> {
        let plan_for = |schema_source| Self::for_schema(pipeline, inputs, schema_source, existing, takeover);
        let first_readable = || SchemaSource::first_readable(inputs, pipeline.on_error());
        // A run that may take over the folder is bound to the claim's schema only while that file is unchanged.
        let claimed = existing.map(|claim| &claim.schema_source);
        let Some(claimed) = claimed.filter(|claimed| takeover == Takeover::Never || claimed.is_unchanged_in(inputs))
        else {
            return plan_for(first_readable()?);
        };
        let with_claimed_schema = plan_for(claimed.clone());
        if with_claimed_schema.as_ref().is_ok_and(|planned| !planned.has_new_claim) {
            return with_claimed_schema;
        }
        // The pipeline has changed, perhaps together with its inputs, so their present schema decides.
        match first_readable()? {
            first if first.schema == claimed.schema && claimed.is_unchanged_in(inputs) => with_claimed_schema,
            first => plan_for(first),
        }
    }

    fn for_schema(
        pipeline: &PipelineFile,
        inputs: &InputFiles,
        schema_source: SchemaSource,
        existing: Option<&Claim>,
        takeover: Takeover,
    ) -> Result<Self> {
        let name = &schema_source.name;
        let shown = inputs.entry(name).map_or(name.clone(), |file| file.location.to_string());
        let mut pins = existing.map(|claim| claim.pins.clone()).unwrap_or_default();
        pins.extend(inputs.pins.clone());
        let checked = pipeline.plan(schema_source.schema.0.clone(), &shown, pins)?;

        let differences = existing.map(|claim| claim.differences(&checked)).unwrap_or_default();
        if let Some(claim) = existing.filter(|_| differences.is_empty()) {
            return Ok(Self { checked, claim: claim.clone(), has_new_claim: false, conflicts: Vec::new() });
        }
        let claim = Claim::new(existing, &checked, schema_source, takeover == Takeover::Overwrite);
        let conflicts = if takeover == Takeover::Never { differences } else { Vec::new() };
        Ok(Self { checked, claim, has_new_claim: true, conflicts })
    }
}
