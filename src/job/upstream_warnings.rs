//! Warns of what the manifests of other pipelines' outputs tell about using them as inputs.

use std::collections::BTreeSet;

use super::inputs::InputFiles;
use super::manifest::Manifest;
use super::name_list::abbreviated;
use super::work::ROWS_REPEATED;
use crate::pipeline::CheckedPipeline;
use crate::plan::ColumnKind;

pub fn upstream_warnings(inputs: &InputFiles, CheckedPipeline { plan, sink, .. }: &CheckedPipeline) -> Vec<String> {
    let has_own_tokens = plan.columns.iter().any(|column| matches!(column.kind, ColumnKind::Tokens { .. }));
    let joins_tokens = inputs.outputs.len() > 1 && !has_own_tokens;
    let splits_by_row = sink.splits.count() > 1 && sink.splits.column().is_none();
    let (mut warnings, mut tokenizers, mut described) = (Vec::new(), BTreeSet::new(), Vec::new());
    for output in inputs.outputs.iter().filter(|_| joins_tokens || splits_by_row) {
        // Listing the output's files has already reported a manifest that cannot be read.
        let Ok(Some(manifest)) = Manifest::read(output) else { continue };
        if splits_by_row && manifest.counts.counters.contains_key(ROWS_REPEATED) {
            warnings.push(format!(
                "{output} is a mix that repeats documents, so their copies can be in different splits; \
                 add `split_by` with a column that tells documents apart"
            ));
        }
        // These settings are hashes of the tokenizers' files.
        let hashes = manifest.settings.into_iter().filter(|(key, _)| key.ends_with(".tokenizer")).map(|(_, hash)| hash);
        if !manifest.tokenizers.is_empty() {
            tokenizers.insert(BTreeSet::from_iter(hashes));
            described
                .push(format!("{output} with {}", Vec::from_iter(manifest.tokenizers.into_values()).join(" and ")));
        }
    }
    if joins_tokens && tokenizers.len() > 1 {
        let warning = "the inputs were made with different tokenizers, so equal ids may mean different tokens";
        warnings.push(format!("{warning}: {}", abbreviated(&described)));
    }
    warnings
}
