//! What each `dedup` stage of an output found: the sizes of its clusters, and examples of what matched what.
//!
//! The manifest has the counts, and names some pairs of rows. A dropped row is not in the output, so [`texts`] reads
//! both rows from the job's inputs, and a [`Pair`] quotes them with their [`overlap`]. [`page`] puts the
//! [`DuplicateReport`] into words.

mod overlap;
mod page;
mod pair;
mod texts;

use serde::Serialize;

use self::pair::Pair;
use self::texts::InputTexts;
use super::InspectOptions;
use crate::dedup::Method;
use crate::interned::Interned;
use crate::job::{ClusterSummary, Duplicates, Example, Manifest, SourceColumn};

/// The fields that the manifest has too mean the same here.
#[derive(Serialize)]
pub struct DuplicateReport {
    stage: usize,
    name: Interned,
    input: String,
    source: Option<SourceColumn>,
    #[serde(flatten)]
    method: Method,
    rows: u64,
    /// The rows that match no other.
    unique_rows: u64,
    duplicates: u64,
    duplicates_of_earlier_outputs: u64,
    largest_size: Option<u64>,
    sizes: Vec<SizeCount>,
    examples: Vec<Pair>,
}

#[derive(Serialize)]
struct SizeCount {
    min_size: u64,
    max_size: u64,
    clusters: u64,
    rows: u64,
}

impl DuplicateReport {
    pub fn all(manifest: &Manifest, options: &InspectOptions) -> Vec<Self> {
        manifest.duplicates.iter().map(|stage| Self::new(stage, manifest, options)).collect()
    }

    fn new(stage: &Duplicates, manifest: &Manifest, options: &InspectOptions) -> Self {
        let &ClusterSummary { duplicates, duplicates_of_earlier_outputs, ref sizes, ref largest } = &stage.clusters;
        let examples = choose_examples(&stage.clusters, options.rows);
        let rows = examples.iter().flat_map(|example| [&example.kept, &example.duplicate]);
        let texts = InputTexts::read(rows, stage, manifest, options.all);
        let matched_rows =
            sizes.iter().map(|class| class.rows).fold(duplicates_of_earlier_outputs, u64::saturating_add);
        let sizes = sizes.iter().map(|it| SizeCount {
            min_size: it.min_size,
            max_size: it.max_size,
            clusters: it.clusters,
            rows: it.rows,
        });
        Self {
            stage: stage.stage,
            name: stage.name,
            input: stage.input.clone(),
            source: stage.source.clone(),
            method: stage.method,
            rows: stage.rows,
            unique_rows: stage.rows.saturating_sub(matched_rows),
            duplicates,
            duplicates_of_earlier_outputs,
            largest_size: largest.as_ref().map(|largest| largest.size),
            sizes: sizes.collect(),
            examples: examples.into_iter().map(|example| Pair::new(example, &texts, stage.method)).collect(),
        }
    }
}

/// Each is of another cluster. The largest comes first. Then the size classes take turns, from the smallest up.
fn choose_examples(ClusterSummary { sizes, largest, .. }: &ClusterSummary, count: usize) -> Vec<&Example> {
    let turns = sizes.iter().map(|class| class.examples.len()).max().unwrap_or(0);
    let others = (0..turns).flat_map(|turn| sizes.iter().filter_map(move |class| class.examples.get(turn)));
    let others = others.filter(|other| largest.as_ref().is_none_or(|largest| largest.kept != other.kept));
    largest.iter().chain(others).take(count).collect()
}

/// A note for each `dedup` stage that has no report.
pub fn unfinished_stages(manifest: &Manifest) -> impl Iterator<Item = String> {
    let ops = (1..).map_while(|number| Some((number, manifest.settings.get(&format!("stage.{number}.op"))?)));
    let has_report = |number: usize| manifest.duplicates.iter().any(|done| done.stage == number);
    ops.filter(move |&(number, op)| op == "\"dedup\"" && !has_report(number))
        .map(|(number, _)| format!("The duplicates of stage {number} are not known yet; run the job to its end."))
}
