//! A preview says that it cannot estimate `dedup`, and claims nothing that depends on it.

use serde_json::json;

use super::fixture::*;
use crate::support::Scratch;

const DEDUP: &str = "[[stage]]\nop = 'dedup'\ninput = 'text'\ncluster = 'cluster'\n";
const FLAG: &str = "flag = 'duplicate'\n";
const CANNOT: &str = "A sample cannot estimate `dedup` (stage 1)";

/// 40 documents, each in two folders.
fn twice() -> Scratch {
    let scratch = scratch();
    for name in ["in/a/x.jsonl", "in/b/x.jsonl"] {
        scratch.write(name, json_lines(&documents(1, 40, 20..30, 0.0..1.0)));
    }
    scratch
}

/// The terminal's report with single spaces, and the page.
fn reports(scratch: &Scratch, pipeline: &str, rows: &str) -> [String; 2] {
    let text = preview(scratch, pipeline, &["--rows", rows, "--html", "page.html"]).succeeds().stdout;
    let words: Vec<_> = text.split(' ').filter(|word| !word.is_empty()).collect();
    [words.join(" "), std::fs::read_to_string(scratch.path("page.html")).unwrap()]
}

#[test]
fn the_figures_after_a_stage_that_drops_duplicates_are_upper_bounds() {
    let (scratch, pipeline) = (twice(), pipeline(&[DEDUP, TOKENIZE], ""));
    for (rows, rows_out) in [("80", "at most 80"), ("20", "at most about 80")] {
        let reports = reports(&scratch, &pipeline, rows);
        for report in &reports {
            assert!([CANNOT, "are upper bounds", rows_out].iter().all(|it| report.contains(it)), "{report}");
            assert!(["are exact", "No sampled row", "cluster"].iter().all(|it| !report.contains(it)), "{report}");
        }
        let funnel = ["rows read 80 100.0%", "1 dedup (not estimated) ? ≤ 80 ≤ 100.0%", "rows out ≤ 80"];
        assert!(funnel.iter().all(|line| reports[0].contains(line)), "{}", reports[0]);
    }

    let found = preview_json(&scratch, &pipeline, 80);
    assert_eq!(json!([found["every_row"], found["exact"], found["not_estimated"]]), json!([true, false, [1]]));
    assert_eq!(fields(&found["stages"], &["estimated_rows_dropped"]), json!([[null], [0]]));
    assert_eq!(fields(&found["histograms"], &["column"]), json!([["text"], ["input_ids"]]));
    assert!(found["notes"][0].as_str().unwrap().starts_with(CANNOT));
    let (estimates, run) = (&found["estimates"], scratch.run(&pipeline).succeeds().json());
    assert_eq!(estimates["accuracy"], "upper_bound");
    for figure in ["rows_out", "tokens", "bytes_written"] {
        assert!(estimates[figure].as_u64().unwrap() > run[figure].as_u64().unwrap(), "{figure}");
    }
}

#[test]
fn a_stage_that_only_flags_leaves_the_other_figures_as_they_are() {
    let (scratch, pipeline) = (twice(), pipeline(&[DEDUP, FLAG, FILTERS, TOKENIZE], ""));
    let [report, _] = reports(&scratch, &pipeline, "80");
    assert!(report.contains(CANNOT) && report.contains("1 dedup (not estimated) 80 100.0% ?"), "{report}");
    assert!(["at most", "≤", "are exact"].iter().all(|it| !report.contains(it)), "{report}");
    let (estimates, run) =
        (&preview_json(&scratch, &pipeline, 80)["estimates"], scratch.run(&pipeline).succeeds().json());
    assert_eq!(estimates["accuracy"], "estimate");
    assert_eq!([&estimates["rows_out"], &estimates["tokens"]], [&run["rows_out"], &run["tokens"]]);
}

#[test]
fn a_filter_on_the_clusters_is_not_estimated_either_and_sees_the_jobs_names() {
    let compute = "[[stage]]\nop = 'compute'\noutput = 'copies'\nexpression = 'cluster_size - 1'\n";
    let filter = "[[stage]]\nop = 'filter'\nwhere = \"copies > 0 AND cluster <> ''\"\n";
    let (scratch, pipeline) = (twice(), pipeline(&[DEDUP, FLAG, compute, filter], ""));
    let [report, _] = reports(&scratch, &pipeline, "80");
    let expected = ["rows out 0, if no row has a duplicate", "stages 2 and 3", "3 filter (not estimated)"];
    assert!(expected.iter().all(|it| report.contains(it)) && !report.contains('≤'), "{report}");

    let found = preview(&scratch, &pipeline, &["--json", "--examples", "80"]).succeeds().json();
    assert_eq!(json!([found["not_estimated"], found["warnings"]]), json!([[1, 3], []]));
    assert_eq!(found["estimates"]["accuracy"], "without_duplicates");
    assert_eq!(fields(&found["histograms"], &["column"]), json!([["text"]]));
    let names = [0, 47].map(|index| &found["examples"][index]["columns"]["cluster"]);
    assert_eq!(names, ["a/x.jsonl:0", "b/x.jsonl:7"]);
}
