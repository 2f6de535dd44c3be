//! Looks above a path for a table or an output that it is a data folder of, as `table/lang=en` and `out/data` are.
//!
//! Each look is a request, so a folder is looked into only if the path below it is one where it could keep data.

use std::io::ErrorKind;

use super::markers::{Kind, Marker};
use super::output;
use super::table_format::TABLE_FORMATS;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::store::Location;

/// `entrance` is an absolute folder, and `prefix` is what the names of its files start with.
pub fn markers(entrance: &Location, prefix: &str, cancel: &Cancel) -> Result<Vec<Marker>> {
    let mut markers = Vec::new();
    let (mut folder, mut inner) = (entrance.with_cancel(cancel), String::new());
    while !folder.file_name().is_empty() && folder.parent() != folder {
        (inner, folder) = (format!("{}/{inner}", folder.file_name()), folder.parent());
        let marker = |kind| Marker { kind, folder: folder.clone(), prefix: prefix.into(), inner: inner.clone() };
        if inner.starts_with(output::DATA) && unless_forbidden(output::is_output(&folder, cancel), &folder)? {
            markers.push(marker(Kind::Output));
        }
        for format in &TABLE_FORMATS {
            if format.log.as_ref().is_some_and(|log| (log.may_hold_data)(&inner))
                && unless_forbidden(format.has_log_in(&folder, cancel), &folder)?
            {
                markers.push(marker(Kind::Table(format)));
            }
        }
    }
    Ok(markers)
}

/// Access is often granted to one folder alone, so a folder above it that may not be read counts as having no marker.
fn unless_forbidden(has_marker: Result<bool>, folder: &Location) -> Result<bool> {
    let Err(error) = has_marker else { return has_marker };
    let is_forbidden = |error: &Error| error.is_io(ErrorKind::PermissionDenied);
    // The S3 client tells a refusal from other failures only when it reads an object, and not when it lists.
    if is_forbidden(&error) || output::manifest_location(folder).contents().is_err_and(|error| is_forbidden(&error)) {
        tracing::info!(folder = ?folder.to_string(), "may not look above the path for a table of contents");
        return Ok(false);
    }
    Err(error)
}
