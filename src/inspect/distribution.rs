//! The spread of any number of values, in little memory.

use std::collections::BTreeMap;

/// Values that agree in this many bits of mantissa count as one: whole numbers to 8,192 are exact, the rest to 0.03%.
const PRECISION: u32 = 12;
/// Values that span more than this factor get bins of equal ratio.
const LINEAR_SPAN: f64 = 20.0;
/// Bins of equal ratio reach at most this far below the largest value; the first bin takes the rest.
const LOGARITHMIC_SPAN: f64 = 1e8;

#[derive(Clone, Default)]
pub struct Distribution {
    /// By a key that sorts as the values do.
    buckets: BTreeMap<i64, Bucket>,
    /// Of the finite values.
    pub count: u64,
    pub sum: f64,
    pub not_finite: u64,
}

#[derive(Clone, Copy)]
struct Bucket {
    least: f64,
    most: f64,
    count: u64,
}

/// The values from `from` up to, but without, `to`.
#[derive(Debug, PartialEq)]
pub struct Bin {
    pub from: f64,
    pub to: f64,
    pub count: u64,
}

impl Distribution {
    pub fn add(&mut self, value: f64) {
        if !value.is_finite() {
            self.not_finite += 1;
            return;
        }
        let magnitude = (value.abs().to_bits() >> (f64::MANTISSA_DIGITS - 1 - PRECISION)) as i64;
        self.put(if value < 0.0 { -magnitude } else { magnitude }, Bucket { least: value, most: value, count: 1 });
        self.sum += value;
    }

    pub fn merge(&mut self, other: Self) {
        other.buckets.into_iter().for_each(|(key, bucket)| self.put(key, bucket));
        self.sum += other.sum;
        self.not_finite += other.not_finite;
    }

    fn put(&mut self, key: i64, more: Bucket) {
        let bucket = self.buckets.entry(key).or_insert(Bucket { count: 0, ..more });
        bucket.least = bucket.least.min(more.least);
        bucket.most = bucket.most.max(more.most);
        bucket.count += more.count;
        self.count += more.count;
    }

    /// The least and the largest finite value.
    pub fn range(&self) -> Option<(f64, f64)> {
        Some((self.buckets.first_key_value()?.1.least, self.buckets.last_key_value()?.1.most))
    }

    /// A value that at least `share` of the finite values do not exceed.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut missing = (share * self.count as f64).ceil() as u64;
        let completes = |bucket: &&Bucket| {
            missing = missing.saturating_sub(bucket.count);
            missing == 0
        };
        self.buckets.values().find(completes).map(|bucket| bucket.most)
    }

    pub fn count_up_to(&self, limit: f64) -> u64 {
        self.buckets.values().take_while(|bucket| bucket.least <= limit).map(|bucket| bucket.count).sum()
    }

    /// About `wanted` bins or fewer, with round edges. None if all values are the same.
    pub fn bins(&self, wanted: usize) -> Vec<Bin> {
        let Some((least, most)) = self.range().filter(|(least, most)| least < most) else { return Vec::new() };
        let whole = self.buckets.values().all(|bucket| bucket.least.fract() == 0.0);
        let least_positive = self.buckets.values().map(|bucket| bucket.least).find(|&value| value > 0.0);
        let start = least_positive.unwrap_or(most).max(most / LOGARITHMIC_SPAN);
        // Near zero there is always a value far smaller than the rest, so go by the bulk.
        let skewed = self.quantile(0.5).is_some_and(|median| median < most / 10.0);
        let edges = if least >= 0.0 && skewed && most > start * LINEAR_SPAN {
            logarithmic_edges(least, start, most, wanted, whole)
        } else {
            linear_edges(least, most, wanted, whole)
        };
        let mut bins: Vec<Bin> = edges.windows(2).map(|ends| Bin { from: ends[0], to: ends[1], count: 0 }).collect();
        for bucket in self.buckets.values() {
            let after = bins.partition_point(|bin| bin.from <= bucket.least);
            if let Some(bin) = bins.get_mut(after.saturating_sub(1)) {
                bin.count += bucket.count;
            }
        }
        bins
    }
}

/// Multiples of 1, 2 or 5 times a power of ten.
fn linear_edges(least: f64, most: f64, wanted: usize, whole: bool) -> Vec<f64> {
    let rough = most / wanted as f64 - least / wanted as f64;
    let power = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&step| step >= rough);
    let step = step.unwrap_or(10.0 * power).max(if whole { 1.0 } else { f64::MIN_POSITIVE });
    let first = (least / step).floor();
    let edges = (0..=wanted + 2).map(|index| rounded((first + index as f64) * step, 12));
    up_to_first_above(most, edges)
}

/// Powers of ten, with equal ratios between them.
fn logarithmic_edges(least: f64, start: f64, most: f64, wanted: usize, whole: bool) -> Vec<f64> {
    let per_decade = (wanted as f64 / (most / start).log10()).floor().clamp(1.0, 20.0);
    let digits = if per_decade > 10.0 { 3 } else { 2 };
    let first = (start.log10() * per_decade).floor();
    let edge = |index: usize| rounded(10f64.powf((first + index as f64) / per_decade), digits);
    let edges = (0..=wanted + 2).map(edge).map(|edge| if whole { edge.ceil() } else { edge });
    let mut edges = up_to_first_above(most, edges);
    if least < edges[0] {
        edges.insert(0, 0.0);
    }
    edges
}

fn up_to_first_above(most: f64, edges: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut edges: Vec<f64> = edges.collect();
    edges.dedup();
    edges.truncate(edges.partition_point(|&edge| edge <= most) + 1);
    edges
}

/// To so many significant digits.
pub fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = f64>) -> Distribution {
        let mut distribution = Distribution::default();
        values.into_iter().for_each(|value| distribution.add(value));
        distribution
    }

    #[test]
    fn quantiles_of_merged_halves_are_those_of_the_whole() {
        let mut all = of((1..=500).map(f64::from));
        all.merge(of((501..=1000).map(f64::from).chain([f64::NAN, f64::INFINITY])));
        assert_eq!([0.0, 0.5, 0.99, 1.0].map(|share| all.quantile(share).unwrap()), [1.0, 500.0, 990.0, 1000.0]);
        assert_eq!((all.count, all.not_finite, all.sum, all.count_up_to(250.0)), (1000, 2, 500_500.0, 250));
    }

    #[test]
    fn each_bin_counts_the_values_between_its_edges() {
        let cases: [Vec<f64>; 5] = [
            (0..100).map(f64::from).collect(),
            (-40..25).map(|tenths| f64::from(tenths) / 10.0).collect(),
            (0..17).map(|power| f64::from(1 << power) - 1.0).collect(),
            (0..30).map(|power| 0.3f64.powi(power)).collect(),
            vec![3.0, 4.0, 4.0],
        ];
        for values in cases {
            let bins = of(values.clone()).bins(16);
            assert!((2..=19).contains(&bins.len()), "{bins:?}");
            assert_eq!(bins.iter().map(|bin| bin.count).sum::<u64>(), values.len() as u64);
            for bin in bins {
                let within = values.iter().filter(|value| (bin.from..bin.to).contains(value)).count();
                assert_eq!(bin.count, within as u64, "{bin:?}");
            }
        }
    }

    #[test]
    fn extreme_values_lose_no_row() {
        for values in [[f64::MIN, f64::MAX], [0.0, f64::MAX], [0.0, f64::MIN_POSITIVE]] {
            assert_eq!(of(values).bins(16).iter().map(|bin| bin.count).sum::<u64>(), 2, "{values:?}");
        }
    }
}
