//! Lists the files that `against` names, by the rules for a pipeline's input.

use std::io::{self, ErrorKind};

use crate::cancel::Cancel;
use crate::discovery::{self, Selection, Unfinished};
use crate::error::{Error, Result};
use crate::plan::{Table, expand_home};
use crate::source;
use crate::store::{self, Entry, FindOptions, Location};

pub const KEY: &str = "against";

#[derive(Default)]
pub struct BenchmarkFiles {
    /// Sorted by name, which is a file's path below the folder that all paths share.
    pub files: Vec<(String, Entry)>,
    /// The names of the other files under those paths.
    pub not_read: Vec<String>,
}

impl BenchmarkFiles {
    pub fn list(table: &Table) -> Option<Self> {
        let item = table.required_item(KEY)?;
        let paths: Vec<String> = if item.is_list() { item.unrecorded()? } else { vec![item.unrecorded()?] };
        if paths.is_empty() || paths.iter().any(String::is_empty) {
            item.mistake("`against` is empty", "name a benchmark's file, a folder or a glob");
            return None;
        }
        let found: Result<Vec<Selection>> = paths.iter().map(|path| select(table, path)).collect();
        let found = found.map_err(|error| report(table, &error)).ok()?;
        if let Some((path, empty)) = paths.iter().zip(&found).find(|(_, found)| found.files.is_empty()) {
            item.mistake(format!("no benchmark files in {path}"), why_none(&empty.ignored));
            return None;
        }
        Self::merge(found).map_err(|error| report(table, &error)).ok()
    }

    fn merge(found: Vec<Selection>) -> Result<Self> {
        let folder = |found: &Selection| Ok(format!("{}/", found.root.absolute()?.to_string().trim_end_matches('/')));
        let folders = found.iter().map(folder).collect::<Result<Vec<_>>>()?;
        let ends = folders[0].match_indices('/').map(|(slash, _)| slash + 1);
        let shared = ends.take_while(|&end| folders.iter().all(|other| other.starts_with(&folders[0][..end]))).last();

        let mut all = Self::default();
        for (found, folder) in found.into_iter().zip(&folders) {
            let prefix = folder[shared.unwrap_or(0)..].trim_start_matches('/');
            for (name, file) in found.files {
                all.files.push((format!("{prefix}{name}"), file?));
            }
            all.not_read.extend(found.ignored.iter().chain(&found.unlisted).map(|name| format!("{prefix}{name}")));
        }
        all.files.sort_by(|a, b| a.0.cmp(&b.0));
        all.files.dedup_by(|a, b| a.0 == b.0);
        all.not_read.retain(|name| all.files.binary_search_by(|(read, _)| read.cmp(name)).is_err());
        Ok(all)
    }
}

fn select(table: &Table, written: &str) -> Result<Selection> {
    let document = table.document();
    let (base, path) = expand_home(document.folder(), written);
    let (pins, wanted) = (document.pins().clone(), |name: &str| source::output_stem(name).is_some());
    let options = FindOptions { wanted: &wanted, except: &[], pins: &pins, cancel: &Cancel::default() };
    let mut found = discovery::select(store::find(&base, path, &options)?, &base, path, &options, Unfinished::Refuse)?;
    document.pins().extend(found.pins.clone());

    let named = if Location::is_url(path) { Location::parse(path)? } else { Location::Local(base.join(path)) };
    if named.absolute()?.to_string() == found.root.absolute()?.to_string() {
        found.ignore_metadata();
    }
    Ok(found)
}

fn why_none(ignored: &[String]) -> String {
    let refusal = ignored.iter().find_map(|name| Some(format!("{name}: {}", source::refusal_by_name(name)?)));
    refusal.unwrap_or_else(|| match ignored.first() {
        Some(name) => format!("names must end in .parquet, .jsonl, .json or .arrow; found {name}"),
        None => "nothing is there".to_owned(),
    })
}

/// Reports that a benchmark cannot be listed or read.
pub fn report(table: &Table, error: &Error) {
    // The kind tells an outage of the Hub from a mistake in the pipeline.
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    let cause = io::Error::new(cause.map_or(ErrorKind::Other, io::Error::kind), error.to_string());
    table.unreadable(KEY, "a benchmark cannot be read".to_owned(), cause);
}
