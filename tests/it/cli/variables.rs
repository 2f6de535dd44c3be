//! The docs list every environment variable of ours, and no other.

use std::collections::BTreeSet;
use std::fs;

use crate::support::repository;

const PREFIX: &str = "ROCPIPE_";

/// Every word in `text` that starts with [`PREFIX`], except patterns, which end with an underscore.
fn variables_in(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with(PREFIX) && !word.ends_with('_')).map(str::to_owned)
}

/// The variables in the first cell of a page's table rows.
fn listed_in(page: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(repository(page)).unwrap();
    text.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next()).flat_map(variables_in).collect()
}

/// The variables in all files of the repository, apart from Markdown.
fn used() -> BTreeSet<String> {
    // A packaged crate has no `.ci` and no `bench`.
    let places =
        [".ci", "bench", "build.rs", "deploy", "docs", "examples", "hip", "pipelines", "python", "src", "tests"];
    let entries = places.map(repository).into_iter().filter(|place| place.exists()).flat_map(walkdir::WalkDir::new);
    let files = entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    let code = files.filter(|path| path.extension().is_none_or(|extension| extension != "md"));
    let texts: Vec<_> = code.filter_map(|path| String::from_utf8(fs::read(path).unwrap()).ok()).collect();
    texts.iter().flat_map(|text| variables_in(text)).collect()
}

#[test]
fn the_docs_list_exactly_the_variables_that_are_used() {
    let (for_tests, for_users): (BTreeSet<_>, _) =
        used().into_iter().partition(|name| name.starts_with("ROCPIPE_TEST_"));
    for (page, used) in [("docs/environment.md", for_users), ("docs/testing.md", for_tests)] {
        let listed = listed_in(page);
        let (missing, unused): (Vec<_>, Vec<_>) =
            (used.difference(&listed).collect(), listed.difference(&used).collect());
        assert!(!used.is_empty() && used == listed, "{page} lacks {missing:?}, and lists the unused {unused:?}");
    }
}
