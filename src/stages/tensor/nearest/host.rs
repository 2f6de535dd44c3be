//! `nearest` on the CPU.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::key::RankKey;
use super::search::{Nearest, NearestMetric, References, Tile};
use crate::batch::{Batch, DType};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::tensor::{HostValues, OutputColumn, multiply, simd};

/// The sides of a tile of products, which takes 4 MB.
const TILE_QUERIES: usize = 1024;
const TILE_REFERENCES: usize = 1024;

/// The best references so far for one query, with the worst of them on top.
type Candidates = BinaryHeap<Reverse<RankKey>>;

pub fn run(nearest: &Nearest, batch: &mut Batch) -> Result<()> {
    let input = batch.host(nearest.input.id)?;
    let rows = nearest.rows(batch, &input.layout)?;
    let (mut indices, mut scores) = (OutputColumn::new(batch, &rows.layout)?, OutputColumn::new(batch, &rows.layout)?);
    let mut places = indices.values().iter_mut().zip(scores.values());
    let (all, width) = (HostValues::live(&input, &rows, batch)?, nearest.references.width);
    let step = TILE_QUERIES * width;
    if all.dtype != DType::F32 {
        batch.check_size(all.len().min(step) * size_of::<f32>())?;
    }
    let (mut converted, mut products) = (Vec::new(), Vec::new());
    for start in (0..all.len()).step_by(step) {
        let queries = all.as_f32(start..all.len().min(start + step), &mut converted);
        let candidates = screen(nearest, queries, &mut products, batch.cancel())?;
        for (query, candidates) in queries.chunks_exact(width).zip(candidates) {
            batch.cancel().check()?;
            for (key, (index, score)) in rank(nearest, query, candidates).into_iter().zip(&mut places) {
                *index = key.index() as i32;
                *score = if nearest.metric == NearestMetric::L2 { key.similarity().abs() } else { key.similarity() };
            }
        }
    }
    indices.put(batch, nearest.indices);
    scores.put(batch, nearest.scores);
    Ok(())
}

/// Finds each query's candidates by `f32` products.
fn screen(nearest: &Nearest, queries: &[f32], products: &mut Vec<f32>, cancel: &Cancel) -> Result<Vec<Candidates>> {
    let References { width, ref values, ref adjustments, .. } = nearest.references;
    let mut kept =
        vec![BinaryHeap::from(vec![Reverse(RankKey::default()); nearest.candidates()]); queries.len() / width];
    let (len, tiles) = nearest.references.tiles(TILE_REFERENCES);
    products.resize(kept.len() * len, 0.0);
    for Tile { first, seen } in tiles {
        cancel.check()?;
        multiply(queries, &values[first * width..][..len * width], width, products);
        for (kept, products) in kept.iter_mut().zip(products.chunks_exact(len)) {
            let mut floor = f32::NEG_INFINITY;
            for (index, (product, adjustment)) in
                (first + seen..).zip(products[seen..].iter().zip(&adjustments[first + seen..]))
            {
                let similarity =
                    if nearest.metric == NearestMetric::Cosine { product * adjustment } else { product + adjustment };
                if similarity < floor {
                    continue;
                }
                if let Some(mut worst) = kept.peek_mut() {
                    floor = worst.0.similarity();
                    worst.0 = worst.0.max(RankKey::new(similarity, index));
                }
            }
        }
    }
    Ok(kept)
}

/// The best `k` candidates by their exact similarity, best first. A query that holds NaN or an infinity gets the first
/// references, with NaN scores.
fn rank(nearest: &Nearest, query: &[f32], candidates: Candidates) -> Vec<RankKey> {
    if !simd::dot(query, query).is_finite() {
        return (0..nearest.k).map(|index| RankKey::new(f32::NAN, index)).collect();
    }
    let rescore =
        |Reverse(key): Reverse<RankKey>| RankKey::new(nearest.similarity(query, key.index()) as f32, key.index());
    let mut keys: Vec<RankKey> = candidates.into_iter().map(rescore).collect();
    keys.sort_unstable_by_key(|&key| Reverse(key));
    keys.truncate(nearest.k);
    keys
}
