//! `sheaf`: how far a row's sections disagree where they overlap.
//!
//! [`Sections`] says where the vectors are, [`Overlaps`] which parts of them are compared, and [`Metric`] how. Both
//! back ends take one listed overlap at a time over all rows, or a whole pattern at once, and then summarise each row.
//! For cuts they first compute the means that are compared, as [`cuts::CutMeans`] lays them out.

mod cuts;
mod device;
mod glue;
mod host;
mod metric;
mod overlap;
mod sections;
mod stage;
mod ties;

use std::sync::Arc;

use self::device::DeviceSheaf;
use self::glue::GlueClasses;
use self::metric::Metric;
use self::overlap::Overlaps;
use self::sections::Sections;
use self::stage::Sheaf;
use crate::batch::{Batch, DType, TensorType};
use crate::error::Result;
use crate::gpu::{Gpu, Slot};
use crate::plan::{ColumnKind, Disagreement, Located, Scope, Stage, Table};
use crate::tensor::{self, TensorOp};

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(&[
        "op",
        "sections",
        "output",
        "overlaps",
        "min_sections",
        "metric",
        "prime",
        "digits",
        "tolerance",
        "glue",
    ]);
    let (sections, overlaps, metric) = (Sections::read(table, scope), Overlaps::read(table), Metric::read(table));
    let tolerance = table.optional::<f64>("tolerance");
    if tolerance.is_some_and(|tolerance| tolerance.is_nan() || tolerance < 0.0) {
        table.mistake("tolerance", "no residual can be within this tolerance", "use 0 or more");
    }
    let glue = table.item("glue").and_then(|item| item.located::<String>());
    let output = Scope::name(table, "output");
    let checked = sections.zip(overlaps).and_then(|(sections, overlaps)| check(table, sections, overlaps));
    let Some(((sections, overlaps), output)) = checked.zip(output) else {
        glue.into_iter().for_each(|name| scope.mark_unbuilt(name.value));
        return None;
    };

    let mut define = |name: &Located<String>, suffix: &str, tensor| {
        let name = Located { value: format!("{}{suffix}", name.value), span: name.span.clone() };
        scope.define(&name, ColumnKind::Tensor(tensor))
    };
    let count = match &overlaps {
        Overlaps::Listed(listed) => Some(listed.len()),
        pattern => sections.count().map(|sections| pattern.count(sections)),
    };
    let residual = define(&output, "", TensorType::vector(DType::F32, count))?;
    let max = define(&output, "_max", TensorType::scalar(DType::F32))?;
    let worst = define(&output, "_worst", TensorType::scalar(DType::I32))?;
    let ok = match tolerance {
        Some(tolerance) => Some((define(&output, "_ok", TensorType::scalar(DType::Bool))?, tolerance as f32)),
        None => None,
    };
    let glue = match glue {
        Some(name) => {
            Some(define(&name, "", TensorType::vector(DType::F32, GlueClasses::glued_len(&sections, &overlaps)))?)
        }
        None => None,
    };
    Some(tensor::stage(Sheaf { sections, overlaps, metric, residual, max, worst, ok, glue }))
}

/// Reports each overlap that no row of this schema could fit.
fn check(table: &Table, sections: Sections, overlaps: Overlaps) -> Option<(Sections, Overlaps)> {
    let overlaps = if sections.is_stacked() { overlaps } else { overlaps.into_listed(sections.columns.len()) };
    let entries = table.item("overlaps").filter(|item| item.is_list()).and_then(|item| item.list());
    let mut fits = true;
    if matches!(overlaps, Overlaps::Cuts { .. }) {
        if !sections.is_stacked() {
            let hint = "name one column of shape [K, D], such as the windows from `embed`";
            table.mistake("sections", "separate columns cannot be cut", hint);
            fits = false;
        }
        if table.has("glue") {
            table.mistake(
                "glue",
                "cuts cannot be glued",
                "for the mean of the sections, glue them in a second `sheaf` stage",
            );
            fits = false;
        }
    }
    for (index, overlap) in overlaps.listed().iter().enumerate() {
        if let Err(cause) = overlap.check(sections.count(), |section| sections.width(section)) {
            match &entries {
                Some(entries) => entries[index].mistake("this overlap does not fit the sections", cause),
                None => table.mistake("sections", "these sections cannot be compared", cause),
            }
            fits = false;
        }
        if table.has("glue") && overlap.sides.iter().any(|side| side.map.is_some()) {
            table.mistake("glue", "sections with maps cannot be glued", "apply the maps in `gemm` stages first");
            fits = false;
        }
    }
    fits.then_some((sections, overlaps))
}

impl TensorOp for Sheaf {
    type DeviceState = DeviceSheaf;

    fn run(&self, batch: &mut Batch) -> Result<()> {
        host::run(self, batch)
    }

    fn allows(&self, disagreement: &Disagreement) -> Result<bool> {
        ties::allows(self, disagreement)
    }

    fn prepare(&self, gpu: &Arc<Gpu>) -> Result<Self::DeviceState> {
        DeviceSheaf::new(self, gpu)
    }

    fn run_on_device(&self, device: &Self::DeviceState, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        device.run(self, batch, slot)
    }
}
