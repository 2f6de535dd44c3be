//! The lists in `_rocpipe/` that tell Megatron which `.bin` and `.idx` pairs to train on. docs/loaders.md says which
//! list goes with which of its flags.
//!
//! Megatron and the shell cut a plain list at whitespace. So a pair that has some in its name is listed through links in
//! `_rocpipe/links/`, where the output is a local folder.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::symlink;

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::folder::OutputFolder;
use super::json::{self, digest};
use super::manifest::ManifestFile;
use super::name_list::abbreviated;
use crate::error::{Error, Result};
use crate::quality::is_space;
use crate::sink::TRAIN_NAME;
use crate::store::{IfPresent, Location};

const PREFIXES: &str = "data-path.txt";
const WEIGHTED: &str = "data-args.txt";
const PER_SPLIT: &str = "data-args.json";
const LINKS: &str = "links";

/// The first of these splits that an output has is what Megatron calls `valid`.
const VALIDATION_NAMES: [&str; 4] = ["validation", "valid", "val", "dev"];

/// Megatron numbers the pairs of a blend in 16 bits, and asserts that there are at most this many.
const MAX_PAIRS: usize = 32_766;
/// Megatron's `--split` divides each pair on its own, and 1% of a pair with fewer documents may be none.
const MIN_DOCUMENTS_TO_SPLIT: u64 = 100;

const FEW_EVEN_FILES: &str =
    "`shuffle = { seed = 1, scope = \"global\", files = N }` writes N even files with plain names";

/// A pair that has documents. Megatron cannot open the others.
struct Pair<'a> {
    /// The `.bin`.
    file: &'a ManifestFile,
    /// Its absolute path, or that of its link, without the suffix.
    prefix: String,
}

/// The file for `--per-split-data-args-path`. Each list has a weight and a prefix for each pair.
#[derive(Serialize, Deserialize)]
struct PerSplit {
    train: Option<Vec<String>>,
    valid: Option<Vec<String>>,
    test: Option<Vec<String>>,
    /// The other lists. Megatron ignores this key, and it spares each run a listing of `_rocpipe/` to find the old ones.
    lists: Vec<String>,
}

/// Brings the lists up to date with `files`, and removes those that no longer apply.
pub fn save(folder: &OutputFolder, files: &[ManifestFile]) -> Result<()> {
    let splits = pairs_by_split(folder, files)?;
    let mut lists = BTreeMap::new();
    for (&split, pairs) in &splits {
        let prefixes: String = pairs.iter().map(|pair| format!("{}\n", pair.prefix)).collect();
        if split == TRAIN_NAME {
            lists.insert(PREFIXES.to_owned(), prefixes.clone());
            lists.insert(WEIGHTED.to_owned(), pairs.iter().map(|pair| pair.weighted().join(" ") + "\n").collect());
        }
        if pairs[0].file.split.is_some() {
            lists.insert(format!("data-path-{split}.txt"), prefixes);
        }
    }
    let blend = |split: &str| Some(splits.get(split)?.iter().flat_map(Pair::weighted).collect());
    let valid = VALIDATION_NAMES.into_iter().find_map(blend);
    let per_split =
        PerSplit { train: blend(TRAIN_NAME), valid, test: blend("test"), lists: lists.keys().cloned().collect() };

    // `PER_SPLIT` names a list before it is written and until it is removed, so a kill leaves none behind.
    let stored = folder.metadata().join(PER_SPLIT).contents()?;
    let old = stored.and_then(|text| serde_json::from_slice::<PerSplit>(&text).ok());
    let old_lists = old.map_or_else(|| vec![PREFIXES.to_owned()], |old| old.lists);
    for name in old_lists.iter().filter(|name| !lists.contains_key(*name) && is_list_name(name)) {
        replace(folder, name, None)?;
    }
    let text = serde_json::to_string_pretty(&per_split).map_err(json::encoding_failed)? + "\n";
    replace(folder, PER_SPLIT, (!lists.is_empty()).then_some(text))?;
    lists.into_iter().try_for_each(|(name, text)| replace(folder, &name, Some(text)))?;
    remove_unused_links(folder, splits.values().flatten())
}

/// Says which lists Megatron will not take, and what to do.
pub fn warnings(folder: &OutputFolder, files: &[ManifestFile]) -> Result<Vec<String>> {
    let splits = pairs_by_split(folder, files)?;
    let names = |has_fault: fn(&Pair) -> bool| {
        let pairs = splits.values().flatten().filter(|pair| has_fault(pair));
        Some(abbreviated(&pairs.map(|pair| pair.file.name.clone()).collect::<Vec<_>>())).filter(|it| !it.is_empty())
    };
    let mut warnings = Vec::new();
    let most_pairs = splits.values().map(Vec::len).max().unwrap_or(0);
    if most_pairs > MAX_PAIRS {
        let (limit, found) = (HumanCount(MAX_PAIRS as u64), HumanCount(most_pairs as u64));
        warnings
            .push(format!("Megatron takes at most {limit} pairs of files, and there are {found}; {FEW_EVEN_FILES}"));
    }
    if let Some(names) = names(|pair| pair.prefix.ends_with(is_space)) {
        warnings.push(format!("Megatron cannot open a name that ends in whitespace: {names}; {FEW_EVEN_FILES}"));
    } else if let Some(names) = names(|pair| pair.prefix.contains(is_space)) {
        let list = folder.metadata().join(PER_SPLIT);
        warnings.push(format!(
            "Megatron cuts {PREFIXES} and {WEIGHTED} at the whitespace in the paths of {names}; \
             give it `--per-split-data-args-path` with {list}"
        ));
    }
    let is_tiny = |pair: &Pair| pair.file.split.is_none() && pair.file.rows < MIN_DOCUMENTS_TO_SPLIT;
    if let Some(names) = names(is_tiny).filter(|_| most_pairs > 1) {
        warnings.push(format!(
            "Megatron's `--split` may fail or hang on files of under {MIN_DOCUMENTS_TO_SPLIT} documents: {names}; \
             hold rows out with `split` and use {PER_SPLIT}, or make larger files: {FEW_EVEN_FILES}"
        ));
    }
    Ok(warnings)
}

impl Pair<'_> {
    /// All ids of an output have one width, so the size of a `.bin` is in proportion to its tokens.
    fn weighted(&self) -> [String; 2] {
        [self.file.bytes.to_string(), self.prefix.clone()]
    }
}

/// An output that has no splits is all `train`. Makes the links that are missing.
fn pairs_by_split<'a>(folder: &OutputFolder, files: &'a [ManifestFile]) -> Result<BTreeMap<&'a str, Vec<Pair<'a>>>> {
    let (data, links) = (folder.data().absolute()?, folder.metadata().join(LINKS).absolute()?);
    let mut splits: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in files.iter().filter(|file| file.rows > 0) {
        let Some(name) = file.name.strip_suffix(".bin") else { continue };
        // The shell would also expand a wildcard.
        let needs_link = name.contains(is_space) || name.contains(['*', '?', '[']);
        let prefix = needs_link.then(|| link(&links, name)).flatten().unwrap_or_else(|| data.join(name).to_string());
        splits.entry(file.split.as_deref().unwrap_or(TRAIN_NAME)).or_default().push(Pair { file, prefix });
    }
    Ok(splits)
}

/// The prefix of the links to a pair. `None` if the store or the file system has no links; [`warnings`] then says so.
fn link(links: &Location, name: &str) -> Option<String> {
    let Location::Local(links) = links else { return None };
    let prefix = links.join(digest(name));
    fs::create_dir_all(links).ok()?;
    let is_linked = |suffix| {
        let link = prefix.with_extension(suffix);
        symlink(format!("../../data/{name}.{suffix}"), &link).is_ok() || link.is_symlink()
    };
    ["bin", "idx"].into_iter().all(is_linked).then(|| prefix.display().to_string())
}

fn remove_unused_links<'a>(folder: &OutputFolder, pairs: impl Iterator<Item = &'a Pair<'a>>) -> Result<()> {
    let Location::Local(links) = folder.metadata().join(LINKS).absolute()? else { return Ok(()) };
    let used: HashSet<&str> = pairs.map(|pair| pair.prefix.as_str()).collect();
    for entry in fs::read_dir(&links).into_iter().flatten() {
        let link = entry.map_err(|error| Error::io("list", links.display(), error))?.path();
        if link.is_symlink() && !used.contains(&*link.with_extension("").to_string_lossy()) {
            Location::Local(link).remove()?;
        }
    }
    Ok(())
}

/// The names come from a file that anyone may have edited, and nothing but a list is to be removed.
fn is_list_name(name: &str) -> bool {
    name.starts_with("data-") && name.ends_with(".txt") && !name.contains('/')
}

/// Gives the list this text, or removes it. A list that is right already is not touched.
fn replace(folder: &OutputFolder, name: &str, text: Option<String>) -> Result<()> {
    let list = folder.metadata().join(name);
    match text {
        _ if list.contents()?.as_deref() == text.as_ref().map(String::as_bytes) => Ok(()),
        Some(text) => folder.temp.put(&list, text.into_bytes(), IfPresent::Replace).map(drop),
        None => list.remove(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cancel::Cancel;

    fn bin(name: &str, rows: u64) -> ManifestFile {
        let split = name.split_once('/').map(|(split, _)| split.to_owned());
        let (name, checksum, input) = (format!("{name}.bin"), String::new(), String::new());
        ManifestFile { name, bytes: rows * 10, checksum, input, split, rows, tokens: rows * 5 }
    }

    #[test]
    fn each_split_has_its_list_until_it_is_gone() {
        let root = tempfile::tempdir().unwrap();
        let folder = OutputFolder::new(&Location::Local(root.path().into()), &Cancel::default());
        let data = format!("{}/", folder.data());
        let saved = |files: &[ManifestFile]| {
            save(&folder, files).unwrap();
            let paths = fs::read_dir(root.path().join("_rocpipe")).unwrap().map(|entry| entry.unwrap().path());
            let named_text = |path: std::path::PathBuf| {
                Some((path.file_name()?.to_str()?.to_owned(), fs::read_to_string(&path).ok()?.replace(&data, "")))
            };
            paths.filter_map(named_text).collect::<BTreeMap<_, _>>()
        };

        let files = [("train/a", 3), ("train/b", 4), ("validation/a", 1), ("test/a", 0), ("probe/a", 2)];
        let files = files.map(|(name, rows)| bin(name, rows));
        let mut lists = saved(&files);
        let per_split: PerSplit = serde_json::from_str(&lists.remove(PER_SPLIT).unwrap()).unwrap();
        assert_eq!(per_split.train.unwrap(), ["30", "train/a", "40", "train/b"]);
        assert_eq!(per_split.valid.unwrap(), ["10", "validation/a"]);
        assert_eq!(per_split.test, None);
        let expected = [
            ("data-args.txt", "30 train/a\n40 train/b\n"),
            ("data-path-probe.txt", "probe/a\n"),
            ("data-path-train.txt", "train/a\ntrain/b\n"),
            ("data-path-validation.txt", "validation/a\n"),
            ("data-path.txt", "train/a\ntrain/b\n"),
        ];
        assert_eq!(lists, expected.map(|(name, text)| (name.to_owned(), text.to_owned())).into());
        assert_eq!(warnings(&folder, &files).unwrap(), [""; 0]);

        assert_eq!(Vec::from_iter(saved(&[bin("a", 3)]).keys()), [PER_SPLIT, WEIGHTED, PREFIXES]);
        assert!(saved(&[]).is_empty());
    }

    #[test]
    fn more_pairs_than_megatron_takes_get_a_warning() {
        let folder = OutputFolder::new(&Location::Local("/out".into()), &Cancel::default());
        let files: Vec<_> = (0..32_767).map(|index| bin(&index.to_string(), 100)).collect();
        assert_eq!(warnings(&folder, &files[1..]).unwrap(), [""; 0]);
        assert!(warnings(&folder, &files).unwrap()[0].contains("at most 32,766 pairs of files, and there are 32,767"));
    }
}
