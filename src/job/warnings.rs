//! The warnings at the end of a run that did not fail. A stream and a preview share those that come from counts.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use indicatif::HumanCount;

use super::data_file::DataFile;
use super::name_list::abbreviated;
use super::pending::{PendingReason, PendingReasons};
use super::progress::Progress;
use super::record::Counts;
use super::report::Report;
use super::state::JobState;
use super::status::DatasetStatus;
use super::{failed_audit, megatron_lists};
use crate::batch::{ColumnId, StageCounts};
use crate::plan::{Plan, Verdicts};
use crate::sink::{self, ROWS_WITHOUT_SPLIT_BY, ROWS_WITHOUT_TOKEN_COUNT};
use crate::stages::{
    MESSAGES_LEFT_OUT, MESSAGES_WITH_SPECIAL_TEXT, ROWS_WITH_SPECIAL_TEXT, URLS_WITHOUT_HOST, plain_by_default,
};

/// A stage gets a warning if its text is null, or its URL has no host, in this share of its rows. A few such rows are
/// usual, but so many suggest that the values are in another column.
const SUSPICIOUS_SHARE: f64 = 0.2;

/// What a run and `check` say of the inputs that a global shuffle has rows of.
pub const GONE_INPUTS: &str =
    "inputs that are gone, so the dataset is stale and nothing is written (--prune shuffles it again without them)";

/// Each warning is one line. If the run was to do the whole job, they give every reason why the dataset is incomplete.
pub fn after_run(state: &JobState, report: &Report, progress: &Progress, is_whole_job: bool) -> Vec<String> {
    let JobState { folder, status, planned, .. } = state;
    let inventory = &status.inventory;
    let damaged_records = inventory.records.damaged.iter().map(|id| folder.records.location_of(id).to_string());
    let mut lists = vec![
        match status.gone_inputs() {
            [] => (
                "stale, so the dataset is incomplete (--prune removes outputs whose input is gone)",
                report.stale.clone(),
            ),
            gone => (GONE_INPUTS, gone.to_vec()),
        },
        ("changed since rocpipe wrote them, so the dataset is incomplete", inventory.names(DataFile::is_modified)),
        ("among the data files, but not written by rocpipe", inventory.names(DataFile::is_foreign)),
        ("commit records that were cut short or damaged, and have been removed", damaged_records.collect()),
    ];
    // After one shard or pass of several, pending inputs are expected, and so are their outdated outputs.
    if is_whole_job && status.gone_inputs().is_empty() {
        lists.extend(pending_inputs(status, progress));
        lists.push((
            "stale, so the dataset is incomplete (another run removes them)",
            other_stale_files(status, report),
        ));
    }
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let mut warnings = Vec::from_iter(status.inputs.warning());
    warnings.extend(lists.map(|(what, names)| format!("{what}: {}", abbreviated(&names))));

    let lost_marks = inventory.marks.damaged.iter();
    warnings
        .extend(lost_marks.map(|(_, error)| format!("{error}; run `rocpipe verify` to find the file that it marked")));
    if progress.counts.bad_rows > 0 {
        warnings.push(format!("bad rows were dropped; they are listed in {}", folder.metadata().join("bad_rows")));
    }
    warnings.extend(from_counts(&planned.checked.plan, &progress.counts));
    warnings.extend(failed_audit::doubt_warning(&report.recheck));
    warnings.extend(report.training_set.warnings(report.complete));
    if report.complete && planned.checked.plan.writes_megatron() {
        warnings.extend(
            megatron_lists::warnings(folder, &state.manifest().files).unwrap_or_else(|it| vec![it.to_string()]),
        );
    }
    warnings
}

/// What the counts of a run or a stream say about its stages and its output.
pub fn from_counts(plan: &Plan, counts: &Counts) -> Vec<String> {
    let mut warnings = stage_warnings(plan, counts);
    warnings.extend(sink::warnings(&counts.counters));
    warnings.extend(counts.counters.get(ROWS_WITHOUT_SPLIT_BY).map(|&rows| {
        format!("`split_by` is null in {} rows, so those were split by their file and row number", HumanCount(rows))
    }));
    warnings.extend(counts.counters.get(ROWS_WITHOUT_TOKEN_COUNT).map(|&rows| {
        format!(
            "`mix.column` is null in {} of the rows that were taken, so the mix has their tokens on top of the shares; \
             count those with `tokenize`, or drop the rows with a `filter`",
            HumanCount(rows)
        )
    }));
    warnings
}

/// Tells of the stages that may not have done what the user expects.
pub fn stage_warnings(plan: &Plan, counts: &Counts) -> Vec<String> {
    let mut warnings = nulls_and_drops(plan, &counts.stages);
    warnings.extend(urls_without_host(plan, counts));
    warnings.extend(plain_special_text(plan, counts));
    warnings.extend(matched_special_text(counts));
    warnings.extend(messages_left_out(counts));
    warnings
}

/// Names each stage that read many nulls, or that dropped every row.
fn nulls_and_drops(plan: &Plan, stages: &[StageCounts]) -> Vec<String> {
    // The columns whose nulls need no warning: flags, and those that follow from a column that already has one.
    let mut explained: BTreeSet<_> =
        plan.stages.iter().filter_map(|planned| planned.stage.verdicts().and_then(Verdicts::flag)).collect();
    let mut warnings = Vec::new();
    for (number, (planned, counts)) in
        (1..).zip(plan.stages.iter().zip(stages)).filter(|(_, (_, it))| it.rows_judged() > 0)
    {
        let (stage, rows_in) = (format!("stage {number} ({})", counts.name), HumanCount(counts.rows_judged()));
        let has_many_nulls = counts.rows_null as f64 / counts.rows_judged() as f64 >= SUSPICIOUS_SHARE;
        if let Some(text) = plan.text_read_by(planned).filter(|_| has_many_nulls && !expects_nulls(plan, number)) {
            if explained.insert(text) {
                warnings.push(format!("{stage} reads {}", many_nulls(plan, text, counts)));
            }
            explained.extend(&planned.writes);
        }
        if counts.rows_dropped == counts.rows_judged() {
            let reads: Vec<_> = planned.reads.iter().map(|&id| format!("`{}`", plan.column(id).name)).collect();
            let check = if reads.is_empty() { String::new() } else { format!(" against {}", abbreviated(&reads)) };
            warnings.push(format!("{stage} dropped every row that reached it ({rows_in}); check its settings{check}"));
        }
    }
    warnings
}

/// Templates pass over what they do not know, and a reply that is printed as nothing teaches a model to say nothing.
fn messages_left_out(counts: &Counts) -> Option<String> {
    Some(format!(
        "the chat template left out the text or tool calls of {} of the messages; it may not know their role, tool calls \
         or a `content` that is a list, or their text may be under another key than `content`",
        HumanCount(*counts.counters.get(MESSAGES_LEFT_OUT)?),
    ))
}

/// `transformers` matches them too, so a message can pass for the end of its turn and the start of another.
fn matched_special_text(counts: &Counts) -> Option<String> {
    let messages = *counts.counters.get(MESSAGES_WITH_SPECIAL_TEXT)?;
    Some(format!(
        "{} {} out one of the tokenizer's special tokens, which `chat` encoded as that token, as `transformers` does; a \
         model may take it for the end of a turn",
        HumanCount(messages),
        if messages == 1 { "message spells" } else { "messages spell" },
    ))
}

/// Rendered chat needs its markers matched, and a web page that quotes one does not. Only the user knows which it is.
fn plain_special_text(plan: &Plan, counts: &Counts) -> Option<String> {
    let rows = *counts.counters.get(ROWS_WITH_SPECIAL_TEXT)?;
    let tokens = plan.stages.iter().map(|planned| plain_by_default(&*planned.stage)).find(|it| !it.is_empty())?;
    Some(format!(
        "the text of {} {} spells out one of the tokenizer's special tokens ({}), which was encoded as ordinary text and \
         not as that token; for rendered chat give `tokenize` `special_text = \"match\"`, and for text that only quotes \
         them `special_text = \"plain\"`, which keeps these ids and ends this warning",
        HumanCount(rows),
        if rows == 1 { "row" } else { "rows" },
        abbreviated(tokens),
    ))
}

fn urls_without_host(plan: &Plan, counts: &Counts) -> Option<String> {
    let values = *counts.counters.get(URLS_WITHOUT_HOST)?;
    let blocklists = plan.stages.iter().zip(&counts.stages).filter(|(planned, _)| planned.op == "blocklist");
    let rows = blocklists.map(|(_, counts)| counts.rows_judged()).max().filter(|&rows| rows > 0)?;
    (values as f64 / rows as f64 >= SUSPICIOUS_SHARE).then(|| {
        format!(
            "`blocklist` found no host in {} values, and kept their rows; check that its `input` holds URLs",
            HumanCount(values)
        )
    })
}

fn many_nulls(plan: &Plan, text: ColumnId, counts: &StageCounts) -> String {
    let percent = u128::from(counts.rows_null) * 100 / u128::from(counts.rows_judged());
    let (name, nulls, rows) = (&plan.column(text).name, HumanCount(counts.rows_null), HumanCount(counts.rows_judged()));
    let advice = match plan.stages.iter().position(|planned| planned.writes.contains(&text)) {
        Some(index) => format!("stage {} made it", index + 1),
        None => format!("if some files have it under another name, add `rename` under {}", plan.input_tables.heading()),
    };
    format!("`{name}`, which is null in {percent}% of the rows that reached it ({nulls} of {rows}); {advice}")
}

/// Whether the SQL of the stage with this number deals with nulls itself, as `text IS NOT NULL` does.
fn expects_nulls(plan: &Plan, number: usize) -> bool {
    let sql = ["where", "expression"].into_iter().filter_map(|key| plan.settings.get(&format!("stage.{number}.{key}")));
    let mut words = sql.flat_map(|sql| sql.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.any(|word| ["null", "coalesce", "ifnull", "distinct"].iter().any(|known| word.eq_ignore_ascii_case(known)))
}

/// The inputs that are still not done, by the warning that explains why.
fn pending_inputs(status: &DatasetStatus, progress: &Progress) -> BTreeMap<&'static str, Vec<String>> {
    let reasons = PendingReasons::new(status);
    let mut lists: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for input in status.pending() {
        let is_unreadable = progress.unreadable.contains_key(input) || status.inputs.entry(input).is_none();
        let warning = match reasons.of_input_after_run(input) {
            _ if is_unreadable => "inputs that cannot be read, so the dataset is incomplete",
            PendingReason::InputChanged => {
                "inputs that changed during the run, so the dataset is incomplete (run again)"
            }
            PendingReason::New | PendingReason::OtherPipeline => {
                "inputs that appeared during the run, so the dataset is incomplete (run again)"
            }
            PendingReason::VerdictsChanged => {
                "inputs whose duplicates changed during the run, so the dataset is incomplete (run again)"
            }
            PendingReason::ShuffledAgain => {
                "inputs whose rows the global shuffle needs again, so the dataset is incomplete (run again)"
            }
            PendingReason::OutputMissing => {
                "inputs whose output was removed or replaced during the run, so the dataset is incomplete (run again)"
            }
            PendingReason::OutputDamaged => {
                "inputs whose output was marked as damaged during the run, so the dataset is incomplete (run again)"
            }
        };
        lists.entry(warning).or_default().push(input.clone());
    }
    lists
}

/// The stale files that neither `report.stale` nor a pending input accounts for. Another process committed them late.
fn other_stale_files(status: &DatasetStatus, report: &Report) -> Vec<String> {
    let reported: HashSet<&String> = report.stale.iter().collect();
    let has_pending_input = |file: &DataFile| {
        file.origins().any(|record| match record.gathered {
            Some(_) => status.pending().next().is_some(),
            None => status.has_input(record) && !status.is_done(&record.input.name),
        })
    };
    let files = status.stale().filter(|file| !reported.contains(&file.name) && !has_pending_input(file));
    files.map(|file| file.name.clone()).collect()
}
