//! Stratified sampling with probability proportional to size, of files or of row groups.

use std::collections::BinaryHeap;

/// Fixed, so that every preview of the same inputs takes the same sample.
pub const SEED: u64 = 1;

/// Consecutive items, of which one is chosen to stand for all.
#[derive(Debug)]
pub struct Stratum {
    pub chosen: usize,
    /// The size of the whole stratum, divided by that of the chosen item.
    pub weight: f64,
}

/// Cuts the items into `count` strata of similar total size, or one for each item if there are fewer, and returns them
/// in order. Because a stratum is consecutive, inputs that are sorted by source or language are covered in proportion.
///
/// The largest stratum is halved until there are enough. The half with the chosen item keeps it, so a larger `count`
/// chooses every item that a smaller one did.
pub fn stratify(sizes: impl Iterator<Item = u64>, count: usize) -> Vec<Stratum> {
    // An empty item counts as one byte, so that it can be chosen.
    let mut offsets = vec![0u64];
    sizes.for_each(|size| offsets.push(offsets[offsets.len() - 1].saturating_add(size.clamp(1, 1 << 48))));
    let item_at = |byte: u64| offsets.partition_point(|&offset| offset <= byte) - 1;
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut stratum = |start: usize, end: usize, kept: Option<usize>| {
        let mut draw = || item_at(random.u64(offsets[start]..=offsets[end])).clamp(start, end - 1);
        let chosen = kept.filter(|kept| (start..end).contains(kept)).unwrap_or_else(&mut draw);
        // The heap's greatest entry is the largest stratum that has more than one item.
        (end - start > 1, offsets[end] - offsets[start], start, end, chosen)
    };

    let items = offsets.len() - 1;
    let mut heap = BinaryHeap::from_iter((items > 0).then(|| stratum(0, items, None)));
    while heap.len() < count.min(items) {
        let Some((_, size, start, end, chosen)) = heap.pop() else { break };
        let middle = item_at(offsets[start] + size / 2).clamp(start + 1, end - 1);
        heap.extend([stratum(start, middle, Some(chosen)), stratum(middle, end, Some(chosen))]);
    }
    let weighted = |(_, size, _, _, chosen): (bool, u64, usize, usize, usize)| Stratum {
        chosen,
        weight: size as f64 / (offsets[chosen + 1] - offsets[chosen]).max(1) as f64,
    };
    let mut strata: Vec<Stratum> = heap.into_iter().map(weighted).collect();
    strata.sort_by_key(|stratum| stratum.chosen);
    strata
}

/// Like [`stratify`], for items in consecutive groups. No stratum spans two groups. Each group gets its share of `count`
/// by size, but at least `min_count`.
pub fn stratify_groups(groups: &[Vec<u64>], count: usize, min_count: usize) -> Vec<Stratum> {
    let size = |sizes: &Vec<u64>| sizes.iter().map(|&size| u128::from(size.max(1))).sum::<u128>();
    let (total, mut start, mut strata) = (groups.iter().map(size).sum::<u128>(), 0, Vec::new());
    for sizes in groups {
        let share = (count as f64 * (size(sizes) as f64 / total as f64)) as usize;
        let own = stratify(sizes.iter().copied(), share.max(min_count));
        strata.extend(own.into_iter().map(|stratum| Stratum { chosen: start + stratum.chosen, ..stratum }));
        start += sizes.len();
    }
    strata
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_restore_the_total_and_more_strata_keep_earlier_choices() {
        let mut random = fastrand::Rng::with_seed(2);
        let sizes: Vec<u64> = (0..300).map(|_| 1 << random.u32(..30)).collect();
        let mut earlier: Vec<usize> = Vec::new();
        for count in [1, 2, 7, 100, 299, 300, 1000] {
            let strata = stratify(sizes.iter().copied(), count);
            let total: f64 = strata.iter().map(|stratum| stratum.weight * sizes[stratum.chosen] as f64).sum();
            assert_eq!((strata.len(), total.round() as u64), (count.min(300), sizes.iter().sum()));
            let chosen: Vec<usize> = strata.iter().map(|stratum| stratum.chosen).collect();
            assert!(earlier.iter().all(|item| chosen.contains(item)), "{earlier:?} and then {chosen:?}");
            earlier = chosen;
        }
    }
}
