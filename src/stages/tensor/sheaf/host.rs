//! `sheaf` on the CPU.

use super::cuts::CutMeans;
use super::glue::GlueClasses;
use super::metric::{ConversionBuffers, ValueRange};
use super::overlap::{Overlaps, Pairing, Side};
use super::sections::BatchSections;
use super::stage::Sheaf;
use crate::batch::{Batch, DType, HostColumn};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::tensor::{HostValues, LiveRows, OutputColumn, RowNumbers};

pub fn run(sheaf: &Sheaf, batch: &mut Batch) -> Result<()> {
    let batch_sections = sheaf.sections.locate(batch)?;
    let columns = sheaf.sections.columns.iter().map(|column| Ok(HostValues::from(&batch.host(column.id)?)));
    let columns: Vec<HostValues> = columns.collect::<Result<_>>()?;
    let rows = batch_sections.residual_rows(batch, &sheaf.overlaps)?;
    let cancel = batch.cancel().clone();
    let work = HostBatch { sheaf, batch_sections: &batch_sections, columns: &columns, rows: &rows, cancel: &cancel };

    let mut residual = OutputColumn::new(batch, &rows.layout)?;
    let widths = || rows.per_row(|row| batch_sections.width(row, 0));
    match &sheaf.overlaps {
        Overlaps::Pattern(pairing) => {
            let all = Operand { values: columns[0].clone(), starts: rows.starts(&batch_sections.layouts[0]) };
            work.compare([&all, &all], &widths(), *pairing, 0, &mut residual)?;
        }
        &Overlaps::Cuts { min_sections } => {
            let means = CutMeans::plan(&batch_sections, &rows);
            let sides = means.on_host(&columns[0], min_sections, batch)?;
            let operands = sides.map(|values| Operand { values, starts: means.offsets.clone() });
            work.compare(operands.each_ref(), &widths(), Pairing::InStep, 0, &mut residual)?;
        }
        Overlaps::Listed(overlaps) => {
            for (place, overlap) in overlaps.iter().enumerate() {
                let [left, right] = &overlap.sides;
                let operands = [&work.operand(left, batch)?, &work.operand(right, batch)?];
                work.compare(
                    operands,
                    &batch_sections.compared_widths(&rows, left),
                    Pairing::Single,
                    place,
                    &mut residual,
                )?;
            }
        }
    }
    work.summarize(&mut residual, batch)?;
    residual.put(batch, sheaf.residual);

    if let Some(output) = sheaf.glue {
        let classes = GlueClasses::plan(batch, &batch_sections, &rows, &sheaf.overlaps)?;
        let mut glued = OutputColumn::new(batch, &classes.rows.layout)?;
        classes.apply(&batch_sections, &columns, glued.values(), &cancel)?;
        glued.put(batch, output);
    }
    Ok(())
}

/// One side of an overlap: where its values start in each live row.
struct Operand {
    values: HostValues,
    starts: RowNumbers,
}

/// One batch's sections on the host.
struct HostBatch<'a> {
    sheaf: &'a Sheaf,
    batch_sections: &'a BatchSections<'a>,
    columns: &'a [HostValues],
    rows: &'a LiveRows,
    cancel: &'a Cancel,
}

impl HostBatch<'_> {
    fn operand(&self, side: &Side, batch: &Batch) -> Result<Operand> {
        let column = &self.columns[self.sheaf.sections.column(side.section)];
        let gather = self.batch_sections.gather(self.rows, side)?;
        if side.is_in_place() {
            return Ok(Operand { values: column.clone(), starts: gather.starts });
        }
        let selected = column.gather(&gather, side.selection.indices(), batch)?;
        let Some(map) = &side.map else { return Ok(Operand { values: selected, starts: gather.offsets }) };
        let count = self.rows.count();
        let values = HostValues::new_f32(count * map.outputs, batch, |mapped| map.apply(&selected, mapped, batch))?;
        Ok(Operand { values, starts: RowNumbers::multiples(map.outputs, count) })
    }

    /// Computes each row's residuals, and writes them from index `place` of the row on.
    fn compare(
        &self,
        operands: [&Operand; 2],
        widths: &RowNumbers,
        pairing: Pairing,
        place: usize,
        out: &mut OutputColumn<f32>,
    ) -> Result<()> {
        let mut scratch = ConversionBuffers::default();
        for (live, &row) in self.rows.indices().iter().enumerate() {
            let width = widths.get(live) as usize;
            let section_of = |side: usize, section: usize| {
                let start = operands[side].starts.get(live) as usize + section * width;
                ValueRange { values: &operands[side].values, range: start..start + width }
            };
            for (out, (i, j)) in out.row(row)[place..].iter_mut().zip(pairing.pairs(self.batch_sections.count(row))) {
                *out = self.sheaf.metric.distance(section_of(0, i), section_of(1, j), &mut scratch, self.cancel)?;
            }
        }
        Ok(())
    }

    fn summarize(&self, residual: &mut OutputColumn<f32>, batch: &mut Batch) -> Result<()> {
        let (mut largest, mut worst) = (Vec::new(), Vec::new());
        for &row in self.rows.indices() {
            let found = first_worst(residual.row(row));
            largest.push(found.map_or(0.0, |(_, value)| value));
            worst.extend(found.map(|(index, _)| index as i32));
        }
        let scalars = self.rows.scalars(|_| true)?;
        if let Some((output, tolerance)) = self.sheaf.ok {
            let ok = largest.iter().map(|&value| u8::from(value <= tolerance)).collect();
            batch
                .put_host(output, HostColumn { dtype: DType::Bool, ..HostColumn::from_vec::<u8>(scalars.clone(), ok) });
        }
        batch.put_host(self.sheaf.max, HostColumn::from_vec(scalars, largest));
        let with_overlaps = self.rows.scalars(|row| !self.rows.layout.range(row).is_empty())?;
        batch.put_host(self.sheaf.worst, HostColumn::from_vec(with_overlaps, worst));
        Ok(())
    }
}

/// The index and value of the first NaN, or else of the first of the largest residuals.
pub fn first_worst(residuals: &[f32]) -> Option<(usize, f32)> {
    residuals
        .iter()
        .copied()
        .enumerate()
        .reduce(|worst, next| if worst.1.is_nan() || next.1 <= worst.1 { worst } else { next })
}
