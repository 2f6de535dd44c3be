//! Finds the files that two `[[input]]` tables both list.

use std::collections::HashMap;

use super::inputs::InputFiles;
use super::name_list::abbreviated;
use crate::plan::InputTables;
use crate::store::{Entry, Location};

/// An overlap is only a warning, because two inputs may take different rows of one file, through filters with `only`.
pub fn overlap_warning(inputs: &InputFiles, tables: &InputTables) -> Option<String> {
    if tables.all().len() == 1 {
        return None;
    }
    // Following links takes calls to the system, so it is done only for sizes that several tables have.
    let mut by_size: HashMap<u64, Vec<(&str, &Entry)>> = HashMap::new();
    inputs.readable().for_each(|(name, file)| by_size.entry(file.size).or_default().push((name, file)));
    let differ = |a: &str, b: &str| tables.index_of(a) != tables.index_of(b);
    let mut pairs = Vec::new();
    for files in by_size.values().filter(|files| files.iter().any(|(name, _)| differ(name, files[0].0))) {
        let mut first_names = HashMap::new();
        for &(name, file) in files {
            let first = *first_names.entry(real_place(&file.location)).or_insert(name);
            pairs.extend(differ(first, name).then(|| format!("{first} is {name}")));
        }
    }
    pairs.sort();
    let warning = "two [[input]] tables list the same files, so their rows are read twice, and can be in two splits";
    (!pairs.is_empty()).then(|| format!("{warning}: {}", abbreviated(&pairs)))
}

fn real_place(location: &Location) -> String {
    match location {
        Location::Local(path) if let Ok(real) = path.canonicalize() => real.display().to_string(),
        other => other.to_string(),
    }
}
