//! Reads the keys of `dedup` that name no column.

use crate::dedup::{Method, MinHash};
use crate::plan::{Item, Table};
use crate::store::Location;

pub const MINHASH_KEYS: [&str; 4] = ["ngram", "bands", "band_size", "seed"];

pub fn method(table: &Table) -> Option<Method> {
    if table.choice("method", &[("minhash", false), ("exact", true)]) {
        for key in MINHASH_KEYS.into_iter().filter(|key| table.has(key)) {
            table.mistake(key, format!("`{key}` has no effect"), "the exact method compares bytes; remove this key");
        }
        return Some(Method::Exact);
    }
    let count = |key, default: usize, max: usize| {
        let count = table.or(key, default);
        if !(1..=max).contains(&count) {
            table.mistake(
                key,
                format!("`{key}` cannot be {count}"),
                format!("use 1 to {max}; the default is {default}"),
            );
            return None;
        }
        Some(count)
    };
    let (default, max) = (MinHash::DEFAULT, MinHash::MAX_HASHES);
    let ngram = count("ngram", default.ngram, MinHash::MAX_NGRAM);
    let (bands, band_size) = (count("bands", default.bands, max), count("band_size", default.band_size, max));
    let minhash = MinHash { seed: table.or("seed", default.seed), ngram: ngram?, bands: bands?, band_size: band_size? };
    let hashes = minhash.bands * minhash.band_size;
    if hashes > max {
        let key = if table.has("bands") { "bands" } else { "band_size" };
        table.mistake(
            key,
            format!("`bands` × `band_size` is {hashes}"),
            format!("a signature has at most {max} hashes"),
        );
        return None;
    }
    Some(Method::MinHash(minhash))
}

/// These folders are inputs, and no settings: the job follows when they change.
pub fn against(table: &Table) -> Option<Vec<(String, Location)>> {
    let items = match table.item("against") {
        None => Vec::new(),
        Some(item) if item.is_list() => item.list()?,
        Some(item) => vec![item],
    };
    Vec::from_iter(items.iter().map(|item| output_folder(item, table))).into_iter().collect()
}

fn output_folder(item: &Item, table: &Table) -> Option<(String, Location)> {
    let name: String = item.unrecorded()?;
    let path = table.document().resolve(&name);
    let location = if Location::is_url(&name) {
        Location::parse(&name).map_err(|error| item.mistake("this URL cannot be used", error.to_string())).ok()?
    } else if name.is_empty() || path.is_file() {
        let what = if name.is_empty() { "has an empty path" } else { "names a file" };
        item.mistake(format!("`against` {what}"), "name a job's output folder");
        return None;
    } else {
        Location::Local(path)
    };
    Some((name.trim_end_matches('/').to_owned(), location))
}
