//! Remembers that a dataset has been complete, after new inputs have made it incomplete again.
//!
//! Training may be reading such a dataset, so a run does not rewrite it unless it is told to.

use super::claim::Claim;
use super::folder::OutputFolder;
use super::json::Stored;
use super::manifest::Manifest;
use crate::error::Result;
use crate::store::{IfPresent, Location};

/// Call this before the manifest starts or stops saying complete.
pub fn mark(folder: &OutputFolder, fingerprint: &str) -> Result<()> {
    folder.write_json(&location(folder, fingerprint), &serde_json::json!({}), IfPresent::Keep).map(drop)
}

pub fn was_complete(folder: &OutputFolder, claim: &Claim) -> Result<bool> {
    // The mark is written before the manifest changes, so reading in this order cannot miss both.
    let says_complete = match Manifest::read_from(folder)? {
        Stored::Intact(manifest) => manifest.complete && manifest.fingerprint == claim.fingerprint,
        _ => false,
    };
    Ok(says_complete || location(folder, &claim.fingerprint).lookup()?.is_some())
}

fn location(folder: &OutputFolder, fingerprint: &str) -> Location {
    folder.metadata().join(&format!("completed/{}.json", super::json::digest(fingerprint)))
}
