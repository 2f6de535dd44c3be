use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::cancel::Cancel;

/// Ranks that depend on the row alone. They are often equal, and some are longer than the smallest workspace.
#[derive(Default)]
struct RandomRanks {
    asked: Vec<u64>,
    rank: Vec<u8>,
}

fn rank_of(row: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(row);
    let padding = if row.is_multiple_of(97) { 5000 } else { [0, 0, 10, 50][random.usize(..4)] };
    [(0..random.usize(..4)).map(|_| random.u8(..3)).collect(), vec![1; padding]].concat()
}

impl Ranks for RandomRanks {
    fn rank(&mut self, row: u64) -> Result<&[u8]> {
        self.asked.push(row);
        self.rank = rank_of(row);
        Ok(&self.rank)
    }
}

fn members(
    rows: u64,
    links: &[Link],
    ranks: Option<&mut dyn Ranks>,
    bytes: usize,
    cancel: Cancel,
) -> Result<Vec<Member>> {
    let folder = tempfile::tempdir().unwrap();
    let mut clusters = Clusters::new(rows, &Workspace { bytes, spill_dir: folder.path().into(), cancel });
    links.chunks(700).try_for_each(|links| clusters.add(links))?;
    let mut members = Vec::new();
    clusters.finish(ranks, |member| {
        members.push(member);
        Ok(())
    })?;
    Ok(members)
}

/// The oracle is a depth-first search.
fn searched(links: &[Link], rank: fn(u64) -> Vec<u8>) -> Vec<Member> {
    let mut neighbours = BTreeMap::<u64, BTreeSet<u64>>::new();
    for link in links.iter().filter(|link| link.row != link.other) {
        neighbours.entry(link.row).or_default().insert(link.other);
        neighbours.entry(link.other).or_default().insert(link.row);
    }
    let mut members = Vec::new();
    while let Some(&first) = neighbours.keys().next() {
        let (mut stack, mut cluster) = (vec![first], Vec::new());
        while let Some(row) = stack.pop() {
            if let Some(next) = neighbours.remove(&row) {
                cluster.push(row);
                stack.extend(next);
            }
        }
        let kept = *cluster.iter().min_by_key(|&&row| (rank(row), row)).unwrap();
        members.extend(cluster.iter().map(|&row| Member { row, kept, size: cluster.len() as u64 }));
    }
    members.sort_by_key(|member| member.row);
    members
}

fn assert_matches_search(rows: u64, pairs: impl IntoIterator<Item = (u64, u64)>) {
    let links: Vec<_> = pairs.into_iter().map(|(row, other)| Link { row, other }).collect();
    let (by_row, by_rank) = (searched(&links, |_| Vec::new()), searched(&links, rank_of));
    for bytes in [2 << 10, 9 << 10, 100 << 10, 1 << 34] {
        assert!(members(rows, &links, None, bytes, Cancel::default()).unwrap() == by_row, "{bytes} bytes");
        let mut ranks = RandomRanks::default();
        assert!(members(rows, &links, Some(&mut ranks), bytes, Cancel::default()).unwrap() == by_rank, "{bytes} bytes");
        assert!(ranks.asked.into_iter().eq(by_row.iter().map(|member| member.row)));
    }
}

const ROWS: u64 = 1500;

#[test]
fn stars() {
    for centre in [0, ROWS / 2, ROWS - 1] {
        assert_matches_search(ROWS, (0..ROWS).map(|row| (row, centre)));
    }
}

#[test]
fn chains() {
    assert_matches_search(ROWS, (1..ROWS).map(|row| (row, row - 1)));
    assert_matches_search(ROWS, (1..ROWS).rev().map(|row| (row - 1, row)));
    let (mut rows, mut random) = (Vec::from_iter(0..ROWS), Rng::with_seed(1));
    random.shuffle(&mut rows);
    let mut pairs: Vec<_> = rows.windows(2).map(|pair| (pair[0], pair[1])).collect();
    random.shuffle(&mut pairs);
    assert_matches_search(ROWS, pairs);
}

#[test]
fn random_graphs_with_repeated_links() {
    for count in [0, 1, 20, 400, 800, 3000] {
        let mut random = Rng::with_seed(count);
        let pairs: Vec<_> = (0..count).map(|_| (random.u64(..ROWS), random.u64(..ROWS))).collect();
        assert_matches_search(ROWS, pairs.repeat(3));
    }
}

#[test]
fn few_links_among_twenty_billion_rows() {
    let (rows, mut random) = (20_000_000_000, Rng::with_seed(2));
    let linked: Vec<_> = (0..300).map(|_| random.u64(..rows)).collect();
    let pairs = (0..200).map(|_| (linked[random.usize(..300)], linked[random.usize(..300)]));
    assert_matches_search(rows, pairs.chain([(0, rows - 1)]));
}

#[test]
fn a_row_beyond_the_corpus_is_an_error() {
    assert_matches_search(0, []);
    for (rows, row, other) in [(0, 0, 1), (ROWS, ROWS, 0), (ROWS, 0, u64::MAX)] {
        for bytes in [2 << 10, 1 << 20] {
            let result = members(rows, &[Link { row, other }], None, bytes, Cancel::default());
            assert!(matches!(result, Err(Error::Output(_))));
        }
    }
}

#[test]
fn it_stops_when_cancelled() {
    let links: Vec<_> = (1..ROWS).map(|row| Link { row, other: row / 2 }).collect();
    for checks in [0, 100, 1000, 3000] {
        assert!(matches!(members(ROWS, &links, None, 2 << 10, Cancel::after_checks(checks)), Err(Error::Cancelled)));
    }
}
