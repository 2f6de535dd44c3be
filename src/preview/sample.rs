//! Chooses the rows of the sample, and gives each a weight: the number of the job's rows that it stands for.

use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::sync::Arc;

use super::span::{Coverage, RowSpan, SpanLimits};
use super::strata::{SEED, stratify_groups};
use crate::error::{Error, Result};
use crate::job;
use crate::plan::{InputTables, Plan};
use crate::store::Entry;

/// The number of files or row groups that a sample of 400 to 10,000 rows is spread over.
const USUAL_STRATA: usize = 100;
/// Rows are taken in clusters of at most this many neighbours, since decoding a row decodes its neighbours too.
const MAX_CLUSTER_ROWS: usize = 16;
/// Clusters are made smaller where that is needed to have this many.
const MIN_CLUSTERS: usize = 512;

pub struct Sample {
    /// In the order of the inputs.
    pub spans: Vec<SampledSpan>,
    /// Whether the sample is every row of every readable input.
    pub is_everything: bool,
    /// By the input's name.
    pub unreadable: BTreeMap<String, Error>,
}

pub struct SampledSpan {
    /// The input's name.
    pub name: String,
    pub file: Entry,
    pub span: RowSpan,
    /// How many files the span's file stands for.
    pub file_weight: f64,
    /// How many rows the span's file has.
    pub file_rows: f64,
    /// The chosen rows' numbers within the file, ascending.
    pub rows: Arc<[u64]>,
    /// The sum of their weights.
    total_weight: u64,
}

impl Sample {
    /// Takes `wanted` rows, or all if there are no more. It opens only the files that it takes rows from.
    pub fn choose(inputs: &job::InputFiles, plan: &Arc<Plan>, wanted: usize, pool: &job::InputPool) -> Result<Self> {
        let listed = inputs.files.iter();
        let mut unreadable: BTreeMap<_, _> =
            listed.clone().filter_map(|(name, file)| Some((name.clone(), file.as_ref().err()?.clone()))).collect();
        let files: Vec<(&String, &Entry)> =
            listed.filter_map(|(name, file)| Some((name, file.as_ref().ok()?))).collect();
        // A table's files have one prefix, so they are consecutive.
        let table_of = |name: &str| plan.input_tables.index_of(name);
        let tables = files.chunk_by(|a, b| table_of(a.0) == table_of(b.0));
        let sizes: Vec<Vec<u64>> = tables.map(|files| files.iter().map(|(_, file)| file.size).collect()).collect();
        let all_bytes = inputs.bytes().max(1) as f64;
        let first_strata = (wanted / 4).clamp(1, USUAL_STRATA).max(wanted / USUAL_STRATA);

        // Each round doubles the strata and the size of the spans, until the spans hold enough rows.
        let mut found: BTreeMap<usize, Result<Vec<RowSpan>>> = BTreeMap::new();
        let mut growth = 1usize;
        loop {
            let count = first_strata.saturating_mul(growth);
            let strata = stratify_groups(&sizes, count, growth);
            let new: Vec<_> = strata.iter().filter(|stratum| !found.contains_key(&stratum.chosen)).collect();
            let results = pool.map(&new, |stratum| {
                let (name, file) = files[stratum.chosen];
                let limits = SpanLimits { share: stratum.weight * file.size as f64 / all_bytes, strata: count, growth };
                RowSpan::find(file, &plan.for_input(name), &limits, &pool.cancel)
            })?;
            found.extend(new.iter().map(|stratum| stratum.chosen).zip(results));

            let is_whole =
                |spans: &Result<Vec<RowSpan>>| spans.iter().flatten().all(|span| span.coverage == Coverage::Part);
            let rows = found.values().flatten().flatten().map(RowSpan::len).fold(0, u64::saturating_add);
            let covers_all = strata.len() == files.len() && found.values().all(is_whole);
            tracing::debug!(files = found.len(), rows, "looked for rows to sample");
            if rows <= wanted as u64 && !covers_all {
                found.retain(|_, spans| is_whole(spans));
                growth = growth.saturating_mul(2);
                continue;
            }

            let mut spans = Vec::new();
            for (stratum, result) in strata.iter().zip(found.into_values()) {
                let (name, file) = files[stratum.chosen];
                match result {
                    Ok(of_file) => spans.extend(SampledSpan::all(name, file, stratum.weight, of_file)),
                    Err(error) => _ = unreadable.insert(name.clone(), error),
                }
            }
            choose_rows(&mut spans, wanted, &plan.input_tables);
            return Ok(Self { spans, is_everything: rows <= wanted as u64, unreadable });
        }
    }
}

impl SampledSpan {
    /// The spans of one file, with no rows chosen yet.
    fn all(name: &str, file: &Entry, file_weight: f64, spans: Vec<RowSpan>) -> impl Iterator<Item = Self> {
        let file_rows = spans.iter().map(|span| span.represented_rows).sum();
        spans.into_iter().map(move |span| {
            let (name, file) = (name.to_owned(), file.clone());
            Self { name, file, span, file_weight, file_rows, rows: Arc::new([]), total_weight: 0 }
        })
    }

    /// The weight of a row of the file, or `None` if it is not in the sample.
    ///
    /// Weights are whole numbers that differ by at most 1 within a span, so that estimated counts add up exactly.
    pub fn weight(&self, row: u64) -> Option<u64> {
        let index = self.rows.binary_search(&row).ok()? as u64;
        let weight_before = |index| fraction_of(self.total_weight, index, self.rows.len() as u64);
        Some(weight_before(index + 1) - weight_before(index))
    }

    pub fn mean_weight(&self) -> f64 {
        self.total_weight as f64 / self.rows.len().max(1) as f64
    }

    /// Whether the sample has every row of a part, and so gives just what a run would for it.
    pub fn is_whole_part(&self) -> bool {
        self.span.coverage == Coverage::Part && self.rows.len() as u64 == self.span.len()
    }

    fn represented_rows(&self) -> f64 {
        self.file_weight * self.span.represented_rows
    }

    fn represented_bytes(&self) -> f64 {
        self.file_weight * self.span.share_of_file * self.file.size as f64
    }
}

fn choose_rows(spans: &mut Vec<SampledSpan>, wanted: usize, tables: &InputTables) {
    let all_rows: f64 = spans.iter().map(SampledSpan::represented_rows).sum();
    let cluster_rows = (wanted / MIN_CLUSTERS).clamp(1, MAX_CLUSTER_ROWS) as u64;
    let mut random = fastrand::Rng::with_seed(SEED);
    let counts = allocate(spans, wanted, all_rows, tables);
    for (sampled, count) in spans.iter_mut().zip(counts) {
        sampled.rows = clusters(&sampled.span.rows, count, cluster_rows, &mut random).into();
    }
    // If there are more spans than wanted rows, some get none, and the others stand for those too.
    spans.retain(|sampled| !sampled.rows.is_empty() || sampled.is_whole_part());
    let scale = all_rows / spans.iter().map(SampledSpan::represented_rows).sum::<f64>().max(1.0);
    // Rounding the running total keeps the rounding errors from adding up.
    let mut total = 0f64;
    for sampled in spans {
        let before = total.round();
        total += scale * sampled.represented_rows();
        sampled.total_weight = ((total.round() - before) as u64).max(sampled.rows.len() as u64);
    }
}

/// Divides `wanted` rows among the spans: one for each first, and then by the mean of a span's share of the bytes and
/// its share of the rows. Bytes decide the tokens and the output's size, and rows decide what the filters keep.
///
/// Several input tables share a third of the rows evenly, so that a small one shows too.
fn allocate(spans: &[SampledSpan], wanted: usize, all_rows: f64, tables: &InputTables) -> Vec<u64> {
    let mut table_rows = vec![0.0; tables.all().len()];
    spans.iter().for_each(|sampled| table_rows[tables.index_of(&sampled.name)] += sampled.represented_rows());
    let even_share = |sampled: &SampledSpan| match table_rows.len() {
        1 => 0.0,
        count => sampled.represented_rows() / table_rows[tables.index_of(&sampled.name)].max(1.0) / count as f64,
    };
    let all_bytes = spans.iter().map(SampledSpan::represented_bytes).sum::<f64>().max(1.0);
    // Every span's first row has the same priority. If some spans get none, they must not be those at one end.
    let mut random = fastrand::Rng::with_seed(SEED);
    let tie_breaks: Vec<u64> = spans.iter().map(|_| random.u64(..)).collect();
    let priority = |index: usize, count: u64| {
        let sampled = &spans[index];
        let share =
            sampled.represented_bytes() / all_bytes + sampled.represented_rows() / all_rows + even_share(sampled);
        // The bits of floats that are not negative sort as the floats do.
        (count < sampled.span.len()).then(|| ((share / count as f64).to_bits(), tie_breaks[index], index))
    };
    let mut counts = vec![0; spans.len()];
    let mut queue: BinaryHeap<_> = (0..spans.len()).filter_map(|index| priority(index, 0)).collect();
    for _ in 0..wanted {
        let Some((.., index)) = queue.pop() else { break };
        counts[index] += 1;
        queue.extend(priority(index, counts[index]));
    }
    counts
}

/// Chooses `count` of `rows`. They are cut into equal segments, and each gives one cluster at a random offset, so that
/// data which repeats with a period cannot line up with the sample.
fn clusters(rows: &Range<u64>, count: u64, cluster_rows: u64, random: &mut fastrand::Rng) -> Vec<u64> {
    let (segments, skipped) = (count.div_ceil(cluster_rows), rows.end - rows.start - count);
    let cluster = |segment: u64| {
        let within = |total| fraction_of(total, segment, segments)..fraction_of(total, segment + 1, segments);
        let (taken, skipped) = (within(count), within(skipped));
        let offset = rows.start + random.u64(skipped.start..=skipped.end);
        offset + taken.start..offset + taken.end
    };
    (0..segments).flat_map(cluster).collect()
}

/// `total * numerator / denominator`, rounded down, without overflow.
fn fraction_of(total: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(total) * u128::from(numerator) / u128::from(denominator)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_are_distinct_rows_of_the_range() {
        let mut random = fastrand::Rng::with_seed(3);
        for count in 0..=100 {
            let rows = clusters(&(50..150), count, 7, &mut random);
            assert_eq!(rows.len() as u64, count);
            assert!(rows.is_sorted_by(|a, b| a < b) && rows.iter().all(|row| (50..150).contains(row)), "{rows:?}");
        }
    }
}
