//! `dedup` with no hashes: it compares every row with every other.

use serde_json::{Value, json};

pub type Matches = fn(&Value, &Value) -> bool;

pub fn same_bytes(a: &Value, b: &Value) -> bool {
    a["text"].is_string() && a["text"] == b["text"]
}

pub fn same_words(a: &Value, b: &Value) -> bool {
    fn letters(row: &Value) -> impl Iterator<Item = char> {
        let text = row["text"].as_str().unwrap_or_default();
        text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    same_bytes(a, b) || (letters(a).next().is_some() && letters(a).eq(letters(b)))
}

/// For the rows of [`super::chain_link`].
pub fn overlap(a: &Value, b: &Value) -> bool {
    a["link"].as_u64().unwrap().abs_diff(b["link"].as_u64().unwrap()) <= 1
}

/// `keep` and `within`. An empty name is no column.
#[derive(Clone, Copy, Debug, Default)]
pub struct Choice<'a> {
    pub max: &'a str,
    pub min: &'a str,
    pub within: &'a str,
}

impl Choice<'_> {
    pub const FIRST: Self = Self { max: "", min: "", within: "" };

    pub fn keys(self) -> String {
        let all = [("keep.max", self.max), ("keep.min", self.min), ("within", self.within)];
        let given = all.iter().filter(|(_, column)| !column.is_empty());
        Vec::from_iter(given.map(|(key, column)| format!("{key} = '{column}'"))).join(", ")
    }

    fn prefers(self, a: &Value, b: &Value) -> bool {
        let is_less = |a: &Value, b: &Value| (a.as_f64(), a.as_str()) < (b.as_f64(), b.as_str());
        let [a, b] = [a, b].map(|row| field(row, if self.max.is_empty() { self.min } else { self.max }));
        !a.is_null() && (b.is_null() || if self.max.is_empty() { is_less(a, b) } else { is_less(b, a) })
    }
}

/// A column's value, or a nested field's. A list of one value counts as that value.
fn field<'a>(row: &'a Value, path: &str) -> &'a Value {
    let value = path.split('.').fold(row, |value, name| &value[name]);
    value.get(0).unwrap_or(value)
}

/// For each of `rows`, its `id` and the columns of [`super::SHOW`]. `earlier` are the rows that earlier outputs kept.
pub fn verdicts(earlier: &[Value], rows: &[Value], matches: Matches, choice: Choice) -> Vec<Value> {
    let all = Vec::from_iter(earlier.iter().chain(rows));
    let groups = Vec::from_iter(all.iter().map(|row| field(row, choice.within)));
    let mut labels = Vec::from_iter(0..all.len());
    for (a, b) in (0..all.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let (old, new) = (labels[a], labels[b]);
        if old != new && groups[a] == groups[b] && matches(all[a], all[b]) {
            labels.iter_mut().filter(|label| **label == old).for_each(|label| *label = new);
        }
    }
    let verdict = |row: usize| {
        let members = Vec::from_iter((0..all.len()).filter(|&other| labels[other] == labels[row]));
        let better = |a: usize, b: usize| if a >= earlier.len() && choice.prefers(all[b], all[a]) { b } else { a };
        let kept = members.iter().copied().reduce(better).unwrap();
        json!([all[row]["id"], (kept != row).then_some("dedup"), all[kept]["id"], members.len()])
    };
    (earlier.len()..all.len()).map(verdict).collect()
}

/// Those of `rows` that are not duplicates by `verdicts`.
pub fn kept(rows: &[Value], verdicts: &[Value]) -> Vec<Value> {
    rows.iter().zip(verdicts).filter(|(_, verdict)| verdict[1].is_null()).map(|(row, _)| row.clone()).collect()
}

/// Checks the rows that a stage with [`super::SHOW`] has written.
#[track_caller]
pub fn assert_verdicts(written: &[Value], expected: &[Value], case: &str) {
    assert!(expected.iter().any(|verdict| !verdict[1].is_null()), "{case} has no duplicates");
    for (row, expected) in written.iter().zip(expected) {
        assert_eq!(&json!([row["id"], row["duplicate"], row["cluster"], row["cluster_size"]]), expected, "{case}");
    }
    assert_eq!(written.len(), expected.len(), "{case}");
}
