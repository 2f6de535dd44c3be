//! A sketch of a distribution: quantiles and histogram bins of any number of values, in little memory.
//!
//! Each distinct value has a [`Bucket`] until there are too many, and then values that are nearly equal share one. The
//! [`Bin`]s of a histogram are chosen afterwards, once the range is known, and each takes whole buckets.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

/// About how many bins a terminal and `--json` show.
pub(super) const SUMMARY_BINS: usize = 14;

/// The percentiles that are shown, to choose a threshold from.
pub(super) const PERCENTILES: [u8; 7] = [1, 10, 25, 50, 75, 90, 99];

/// Beyond this many buckets, neighbours are joined. A fixed precision would not do: all dates of a month, such as
/// 20240131, agree in their first 19 bits.
const MAX_BUCKETS: usize = 8192;
/// Joining stops when 12 bits of mantissa are left, so that every value is right to 0.03%.
const MAX_DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 12;
/// Bits are dropped this many at a time, to join buckets less often.
const DROP_STEP: u32 = 2;
/// Values that span more than this factor may get logarithmic bins.
const LINEAR_SPAN: f64 = 20.0;
/// Logarithmic bins reach at most this factor below the largest value. The first bin takes all smaller values.
const LOGARITHMIC_SPAN: f64 = 1e8;

#[derive(Clone, Default)]
pub struct Distribution {
    /// The key is a value's sign, exponent and leading mantissa bits, so keys sort as the values do.
    buckets: BTreeMap<i64, Bucket>,
    /// How many of the mantissa's last bits are not in the keys.
    dropped_bits: u32,
    /// The number of finite values.
    pub count: u64,
    /// The sum of the finite values.
    pub sum: f64,
    pub not_finite: u64,
}

#[derive(Clone, Copy)]
struct Bucket {
    min: f64,
    max: f64,
    count: u64,
}

/// Counts the values in `from..to`.
#[derive(Debug, PartialEq, Serialize)]
pub struct Bin {
    pub from: f64,
    pub to: f64,
    pub count: u64,
}

impl Distribution {
    pub fn add(&mut self, value: f64) {
        self.add_repeated(value, 1);
    }

    /// Adds `value` as if it occurred `count` times, which must be at least once.
    pub fn add_repeated(&mut self, value: f64, count: u64) {
        if !value.is_finite() {
            self.not_finite += count;
            return;
        }
        self.put(Bucket { min: value, max: value, count });
        self.limit_buckets();
        self.count += count;
        self.sum += value * count as f64;
    }

    pub fn merge(&mut self, other: Self) {
        if other.dropped_bits > self.dropped_bits {
            self.drop_bits(other.dropped_bits);
        }
        other.buckets.into_values().for_each(|bucket| self.put(bucket));
        self.limit_buckets();
        self.count += other.count;
        self.sum += other.sum;
        self.not_finite += other.not_finite;
    }

    fn put(&mut self, more: Bucket) {
        let magnitude = (more.min.abs().to_bits() >> self.dropped_bits) as i64;
        let key = if more.min < 0.0 { -magnitude } else { magnitude };
        let bucket = self.buckets.entry(key).or_insert(Bucket { count: 0, ..more });
        bucket.min = bucket.min.min(more.min);
        bucket.max = bucket.max.max(more.max);
        bucket.count += more.count;
    }

    /// Drops no more bits than the values need, so the result does not depend on the order in which they came.
    fn limit_buckets(&mut self) {
        while self.buckets.len() > MAX_BUCKETS && self.dropped_bits < MAX_DROPPED_BITS {
            self.drop_bits(self.dropped_bits + DROP_STEP);
        }
    }

    fn drop_bits(&mut self, dropped_bits: u32) {
        self.dropped_bits = dropped_bits;
        std::mem::take(&mut self.buckets).into_values().for_each(|bucket| self.put(bucket));
    }

    /// The smallest and the largest finite value.
    pub fn range(&self) -> Option<(f64, f64)> {
        Some((self.buckets.first_key_value()?.1.min, self.buckets.last_key_value()?.1.max))
    }

    /// A value that at least `share` of the finite values do not exceed.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut missing = (share * self.count as f64).ceil() as u64;
        let completes = |bucket: &&Bucket| {
            missing = missing.saturating_sub(bucket.count);
            missing == 0
        };
        self.buckets.values().find(completes).map(|bucket| bucket.max)
    }

    /// The value at each of [`PERCENTILES`]. There are none if there is no finite value.
    pub fn percentiles(&self) -> impl Iterator<Item = (u8, f64)> {
        PERCENTILES.into_iter().filter_map(|rank| Some((rank, self.quantile(f64::from(rank) / 100.0)?)))
    }

    pub fn count_up_to(&self, limit: f64) -> u64 {
        self.buckets.values().take_while(|bucket| bucket.min <= limit).map(|bucket| bucket.count).sum()
    }

    /// Returns about `wanted` bins or fewer, with round edges. There are none if all values are the same.
    pub fn bins(&self, wanted: usize) -> Vec<Bin> {
        let Some((min, max)) = self.range().filter(|(min, max)| min < max) else { return Vec::new() };
        let all_whole = self.buckets.values().all(|bucket| bucket.min.fract() == 0.0);
        let min_positive = self.buckets.values().map(|bucket| bucket.min).find(|&value| value > 0.0);
        let start = min_positive.unwrap_or(max).max(max / LOGARITHMIC_SPAN);
        // Data that reaches zero always has a value far smaller than the rest, so the range alone would call it
        // skewed. The median tells whether most of the values are small.
        let skewed = self.quantile(0.5).is_some_and(|median| median < max / 10.0);
        let edges = if min >= 0.0 && skewed && max > start * LINEAR_SPAN {
            logarithmic_edges(min, start, max, wanted, all_whole)
        } else {
            linear_edges(min, max, wanted, all_whole)
        };
        let mut bins: Vec<Bin> = edges.windows(2).map(|ends| Bin { from: ends[0], to: ends[1], count: 0 }).collect();
        for bucket in self.buckets.values() {
            let after = bins.partition_point(|bin| bin.from <= bucket.min);
            if let Some(bin) = bins.get_mut(after.saturating_sub(1)) {
                bin.count += bucket.count;
            }
        }
        bins
    }
}

/// A summary: the counts, the range, the median, the mean, the percentiles and the bins.
impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (min, max) = self.range().unzip();
        let mean = (self.count > 0).then(|| self.sum / self.count as f64);
        let percentiles: BTreeMap<_, _> = self.percentiles().collect();
        let summary = serde_json::json!({
            "count": self.count, "not_finite": self.not_finite, "min": min, "median": self.quantile(0.5), "mean": mean,
            "max": max, "percentiles": percentiles, "bins": self.bins(SUMMARY_BINS),
        });
        summary.serialize(serializer)
    }
}

/// Evenly spaced edges, whose step is 1, 2 or 5 times a power of ten.
fn linear_edges(min: f64, max: f64, wanted: usize, all_whole: bool) -> Vec<f64> {
    let rough = max / wanted as f64 - min / wanted as f64;
    let power = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&step| step >= rough);
    let step = step.unwrap_or(10.0 * power).max(if all_whole { 1.0 } else { f64::MIN_POSITIVE });
    let first = (min / step).floor();
    let edges = (0..=wanted + 2).map(|index| round_to_digits((first + index as f64) * step, 15));
    up_to_first_above(max, edges)
}

/// Edges at the powers of ten from `start` on, and at equal ratios between them.
fn logarithmic_edges(min: f64, start: f64, max: f64, wanted: usize, all_whole: bool) -> Vec<f64> {
    let per_decade = (wanted as f64 / (max / start).log10()).floor().clamp(1.0, 20.0);
    let digits = if per_decade > 10.0 { 3 } else { 2 };
    let first = (start.log10() * per_decade).floor();
    let edge = |index: usize| round_to_digits(10f64.powf((first + index as f64) / per_decade), digits);
    let edges = (0..=wanted + 2).map(edge).map(|edge| if all_whole { edge.ceil() } else { edge });
    let mut edges = up_to_first_above(max, edges);
    if min < edges[0] {
        edges.insert(0, 0.0);
    }
    edges
}

/// The distinct `edges`, up to the first one above `max`.
fn up_to_first_above(max: f64, edges: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut edges: Vec<f64> = edges.collect();
    edges.dedup();
    edges.truncate(edges.partition_point(|&edge| edge <= max) + 1);
    edges
}

/// Rounds to `digits` significant digits.
pub fn round_to_digits(value: f64, digits: usize) -> f64 {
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
    fn values_in_a_narrow_range_are_told_apart() {
        let mut random = fastrand::Rng::with_seed(1);
        let dates: Vec<f64> = (0..3100).map(|row| f64::from(20_240_101 + row % 31)).collect();
        let unix_times = (0..50_000).map(|_| f64::from(1_700_000_000 + random.i32(0..86_400))).collect();
        let probabilities = (0..50_000).map(|_| 1.0 - random.f64() / 500.0).collect();
        for mut values in [dates, unix_times, probabilities] {
            let mut merged = Distribution::default();
            values.rchunks(20_000).for_each(|chunk| merged.merge(of(chunk.iter().copied())));
            let bins = of(values.clone()).bins(16);
            assert!(merged.bins(16) == bins && bins.len() >= 7 && merged.buckets.len() <= MAX_BUCKETS, "{bins:?}");

            let tolerance = values.len() / 1000;
            for bin in bins {
                let within = values.iter().filter(|value| (bin.from..bin.to).contains(value)).count();
                assert!(within.abs_diff(bin.count as usize) <= tolerance, "{bin:?} should count {within}");
            }
            values.sort_by(f64::total_cmp);
            let middle = values.len() / 2 - 1;
            assert!((values[middle]..=values[middle + tolerance]).contains(&merged.quantile(0.5).unwrap()));
        }
    }

    #[test]
    fn extreme_values_lose_no_row() {
        for values in [[f64::MIN, f64::MAX], [0.0, f64::MAX], [0.0, f64::MIN_POSITIVE]] {
            assert_eq!(of(values).bins(16).iter().map(|bin| bin.count).sum::<u64>(), 2, "{values:?}");
        }
    }
}
