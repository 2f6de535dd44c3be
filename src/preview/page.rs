//! Puts a [`Preview`] into words, as a [`Page`].

use indicatif::{DecimalBytes, HumanCount};

use super::dedup::Accuracy;
use super::fate::DropPoint;
use super::report::{ExampleRow, Preview, Reason};
use super::scores::{Measure, ScoreHistogram};
use crate::render::{
    Body, Histogram, LabelledShare, Page, Section, number, number_among, percent, plural, round_to_digits,
};

impl Preview {
    pub fn page(&self) -> Page {
        let estimated = if self.every_row { "" } else { ", estimated for the whole job" };
        let funnel = self.estimates.funnel.section(&format!("Rows kept by each stage{estimated}"));
        let keeps_all = funnel.is_none().then(|| "No sampled row is dropped or flagged.".to_owned());
        let mut sections = Vec::from_iter(funnel);
        sections.extend(self.reasons.iter().map(|reason| self.judged_rows(reason)));
        sections.extend(self.labelled.iter().map(LabelledShare::section));
        sections.extend(self.histograms.iter().map(|histogram| self.histogram(histogram)));
        let sample = match self.every_row {
            true if self.exact => "The preview ran on every row, so these figures are exact.".to_owned(),
            true if self.not_estimated.is_empty() => {
                "The preview ran on every row, but did not split or shuffle the rows across files.".to_owned()
            }
            true => "The preview ran on every row, but did not compare the rows with each other.".to_owned(),
            false => format!(
                "Estimated from {} in {} of {}. Histograms count the whole job's rows.",
                plural(self.sample.rows_in, "row"),
                HumanCount(self.files_sampled),
                plural(self.files, "file")
            ),
        };
        Page {
            command: "preview",
            title: format!("Preview of {}", self.pipeline),
            totals: self.totals(),
            notes: [sample].into_iter().chain(keeps_all).chain(self.notes.clone()).collect(),
            warnings: self.warnings.clone(),
            errors: self.unreadable.clone(),
            sections,
        }
    }

    fn totals(&self) -> Vec<(String, String)> {
        let (estimates, about) = (&self.estimates, |is_exact| if is_exact { "" } else { "about " });
        let count = |count| format!("{}{}", about(self.every_row), self.estimate(count));
        let mix = if estimates.before_mix { ", before the mix" } else { "" };
        let qualified = |figure: String| match estimates.accuracy {
            Accuracy::Estimate => format!("{figure}{mix}"),
            Accuracy::UpperBound => format!("at most {figure}{mix}"),
            Accuracy::WithoutDuplicates => format!("{figure}{mix}, if no row has a duplicate"),
        };
        // Each file is packed by itself, so other files give a few more or fewer rows.
        let is_repacked = estimates.is_packed && self.every_row && !self.exact && self.not_estimated.is_empty();
        let totals = [
            Some(("input", format!("{}, {}", plural(self.files, "file"), DecimalBytes(self.input_bytes)))),
            Some(("rows in", count(estimates.funnel.rows_in))),
            Some(("rows out", qualified(format!("{}{}", about(!is_repacked), count(estimates.funnel.rows_out))))),
            (estimates.tokens > 0).then(|| ("tokens", qualified(count(estimates.tokens)))),
            Some(("output", qualified(format!("{}{}", about(self.exact), DecimalBytes(estimates.bytes_written))))),
        ];
        totals.into_iter().flatten().map(|(label, value)| (label.to_owned(), value)).collect()
    }

    /// An estimate has three significant digits, so that it claims no more than it knows.
    fn estimate(&self, count: u64) -> HumanCount {
        HumanCount(if self.every_row { count } else { round_to_digits(count as f64, 3) as u64 })
    }

    fn share_of_job(&self, estimated_rows: u64) -> String {
        percent(estimated_rows as f64 / self.estimates.funnel.rows_in.max(1) as f64)
    }

    /// Such as "stage 2 (english)".
    fn describe(&self, point: DropPoint) -> String {
        match point {
            DropPoint::Input => "the reader".to_owned(),
            DropPoint::Stage(index) => format!("stage {} ({})", index + 1, self.stages[index].counts.name),
            DropPoint::Output => "the output".to_owned(),
        }
    }

    fn judged_rows(&self, reason: &Reason) -> Section {
        let rows = plural(reason.rows, if reason.bad { "bad row" } else { "row" });
        let share = self.share_of_job(reason.estimated_rows);
        let amount = if self.every_row {
            format!("{rows}, {share}")
        } else {
            format!("{rows} of the sample, {share} of the job")
        };
        let verb = if reason.flagged { "Flagged" } else { "Dropped" };
        let is_estimated = reason.stage.is_none_or(|stage| !self.not_estimated.contains(&stage));
        let condition = if is_estimated { "" } else { ", if no row has a duplicate" };
        let heading = format!("{verb} by {} as `{}`: {amount}{condition}", self.describe(reason.point), reason.reason);
        let captioned = |ExampleRow { place, cause, excerpt, .. }: &ExampleRow| {
            let cause = cause.as_ref().map_or(String::new(), |cause| format!(": {cause}"));
            (format!("{}, {place}{cause}", excerpt.file), excerpt.cells.clone())
        };
        let key = (reason.stage, reason.reason, reason.flagged);
        let examples = self.examples.iter().filter(|row| (row.stage, row.reason, row.flagged) == key);
        Section::new(heading, Body::Excerpts(examples.map(captioned).collect()))
    }

    fn histogram(&self, histogram: &ScoreHistogram) -> Section {
        let ScoreHistogram { column, labels, fields, .. } = histogram;
        let stage = self.describe(DropPoint::Stage(histogram.stage - 1));
        let unit = match histogram.measure {
            Measure::Value if fields.is_empty() => "",
            Measure::Value => "percentiles of each field, ",
            Measure::Tokens => "tokens a row, ",
            Measure::Bytes => "bytes a row, ",
            Measure::Items => "items a row, ",
        };
        let rows = if histogram.has_dropped_rows { "the rows that reach" } else { "after" };
        let body = if !fields.is_empty() {
            fields.table()
        } else if labels.distinct() > 0 {
            labels.chart(histogram.nulls, |rows| self.estimate(rows).to_string())
        } else {
            self.numbers(histogram)
        };
        Section::new(format!("{column}: {unit}{rows} {stage}"), body)
    }

    fn numbers(&self, ScoreHistogram { numbers, nulls, condition, .. }: &ScoreHistogram) -> Body {
        let percentile = |(rank, value)| format!("  {rank}%: {}", number_among(numbers, value));
        let spread = match numbers.range() {
            None => "no values".to_owned(),
            Some((min, max)) if min == max => format!("always {}", number(min)),
            Some(_) => format!("percentiles{}", numbers.percentiles().map(percentile).collect::<String>()),
        };
        let missing = [(numbers.not_finite, "NaN or infinite"), (*nulls, "null")];
        let missing = missing.into_iter().filter(|&(count, _)| count > 0);
        let mut notes = vec![spread];
        notes.extend(missing.map(|(count, what)| format!("{what}: {}", self.estimate(count))));
        notes.extend(condition.iter().map(|(key, value)| format!("the filter has {key} = {value}")));
        let markers = condition.iter().filter_map(|(key, value)| Some((*key, value.parse().ok()?))).collect();
        Body::Histogram(Histogram { values: numbers.clone(), markers, notes })
    }
}
