//! `overlaps = "cuts"`: the mean of the sections before each cut, against the mean of those after it.
//!
//! Both back ends write the two means of every cut to scratch arrays, which are then compared like any other operands.
//! Each side is a running sum from its own end of the row, so the time is linear in the number of sections. Taking one
//! side from the total would save a pass, but one huge or infinite value would then spoil both sides.

use super::sections::BatchSections;
use crate::batch::Batch;
use crate::error::Result;
use crate::tensor::{HostValues, LiveRows, RowNumbers};

/// Where the means of one batch's cuts go. Each side has an array, with a vector for each residual.
pub struct CutMeans<'a> {
    batch_sections: &'a BatchSections<'a>,
    rows: &'a LiveRows,
    /// The offsets of the live rows in either array.
    pub offsets: RowNumbers,
}

impl<'a> CutMeans<'a> {
    /// `rows` is the result of [`BatchSections::residual_rows`], so its layout has a value for each cut.
    pub fn plan(batch_sections: &'a BatchSections<'a>, rows: &'a LiveRows) -> Self {
        let lengths = rows.per_row(|row| rows.layout.range(row).len() * batch_sections.width(row, 0));
        Self { batch_sections, rows, offsets: lengths.prefix_sums() }
    }

    /// The number of values in either array.
    pub fn values(&self) -> usize {
        self.offsets.get(self.rows.count()) as usize
    }

    /// The means before the cuts, and those after them.
    pub fn on_host(&self, column: &HostValues, min_sections: usize, batch: &Batch) -> Result<[HostValues; 2]> {
        let side = |from_end| {
            HostValues::new_f32(self.values(), batch, |means| self.fill(column, min_sections, from_end, means, batch))
        };
        Ok([side(false)?, side(true)?])
    }

    /// The kernel `cut_means` adds in the same order, so its means have the same bits.
    fn fill(
        &self,
        column: &HostValues,
        min_sections: usize,
        from_end: bool,
        means: &mut [f32],
        batch: &Batch,
    ) -> Result<()> {
        let (mut sums, mut converted) = (Vec::<f64>::new(), Vec::new());
        let nth = |index: usize, count: usize| if from_end { count - 1 - index } else { index };
        for (&row, offset) in self.rows.indices().iter().zip(self.offsets.iter()) {
            let cuts = self.rows.layout.range(row).len();
            if cuts == 0 {
                continue;
            }
            let (sections, width) = (self.batch_sections.count(row), self.batch_sections.width(row, 0));
            let row_start = self.batch_sections.layouts[0].range(row).start;
            sums.clear();
            sums.resize(width, 0.0);
            for terms in 1..=sections - min_sections {
                batch.cancel().check()?;
                let start = row_start + nth(terms - 1, sections) * width;
                let section = column.as_f32(start..start + width, &mut converted);
                sums.iter_mut().zip(section).for_each(|(sum, &value)| *sum += f64::from(value));
                if terms >= min_sections {
                    let mean = &mut means[offset as usize + nth(terms - min_sections, cuts) * width..][..width];
                    mean.iter_mut().zip(&sums).for_each(|(mean, sum)| *mean = (sum / terms as f64) as f32);
                }
            }
        }
        Ok(())
    }
}
