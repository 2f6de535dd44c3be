//! Which results are right besides the CPU's.

use super::host::first_worst;
use super::metric::MetricKind;
use super::stage::Sheaf;
use crate::error::Result;
use crate::plan::Disagreement;

/// `_worst` and `_ok` may differ from the CPU's if they are what the device's own residuals give.
pub fn allows(sheaf: &Sheaf, disagreement: &Disagreement) -> Result<bool> {
    let &Disagreement { on_device, column, row, .. } = disagreement;
    if has_chaotic_residuals(sheaf) && [sheaf.residual, sheaf.max].contains(&column) {
        return Ok(true);
    }
    let found = first_worst(on_device.host(sheaf.residual)?.row(row));
    let decided = on_device.host(column)?;
    Ok(match sheaf.ok {
        Some((ok, tolerance)) if column == ok => {
            decided.row::<u8>(row) == [u8::from(found.map_or(0.0, |(_, max)| max) <= tolerance)]
        }
        _ => column == sheaf.worst && decided.row::<i32>(row) == found.map(|(index, _)| index as i32).as_slice(),
    })
}

/// The last bit of a mapped value can move a p-adic distance from 0 to 1, its whole range, so no two devices need agree.
fn has_chaotic_residuals(sheaf: &Sheaf) -> bool {
    sheaf.metric.kind == MetricKind::Padic
        && sheaf.overlaps.listed().iter().flat_map(|overlap| &overlap.sides).any(|side| side.map.is_some())
}
