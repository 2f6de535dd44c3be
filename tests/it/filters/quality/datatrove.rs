//! Compares verdicts, rules, text and signals with datatrove's filters, through `oracle.py`.

use serde_json::{Value, json};

use super::text::{awkward_rows, real_rows};
use super::{ALL_SETS, fineweb_recipe, pipeline, side_by_side, unusual_settings, with_rows};
use crate::support::repository;

fn compare(how: &str, rows: &[Option<String>], cases: &[Value]) -> Value {
    let scratch = with_rows(rows);
    scratch.run(&pipeline(&side_by_side(cases))).succeeds();
    scratch.python(&repository("tests/it/filters/quality/oracle.py"), &[how]).json()
}

#[test]
#[ignore = "needs datatrove in ROCPIPE_TEST_PYTHON"]
fn every_rule_and_setting_gives_datatroves_result_on_awkward_text() {
    let by_sentence = json!({"rules": ["c4", "fineweb"], "c4": {"split_paragraph": false, "min_num_sentences": 2}});
    let mut cases = unusual_settings();
    cases.extend(ALL_SETS.map(|set| json!({"rules": [set]})));
    cases.extend([fineweb_recipe(), by_sentence]);
    let reasons = compare("exact", &awkward_rows(1, 1500), &cases);

    let rules = "empty dup_para_frac dup_para_char_frac dup_line_frac dup_line_char_frac top_2_gram top_3_gram top_4_gram \
        duplicated_5_n_grams duplicated_6_n_grams duplicated_7_n_grams duplicated_8_n_grams duplicated_9_n_grams \
        duplicated_10_n_grams gopher_short_doc gopher_long_doc gopher_below_avg_threshold gopher_above_avg_threshold \
        gopher_too_many_hashes gopher_too_many_ellipsis gopher_too_many_bullets gopher_too_many_end_ellipsis \
        gopher_below_alpha_threshold gopher_enough_stop_words lorem_ipsum curly_bracket too_few_sentences \
        line_punct_ratio short_line_ratio char_dup_ratio list_ratio";
    let unseen: Vec<&str> = rules.split(' ').filter(|rule| reasons.get(format!("quality.{rule}")).is_none()).collect();
    assert!(unseen.is_empty(), "no row failed {unseen:?}: {reasons}");
    assert!(reasons["kept"].as_u64().unwrap() > 1500 && reasons["undefined"].as_u64() < Some(30), "{reasons}");
}

#[test]
#[ignore = "needs datatrove in ROCPIPE_TEST_PYTHON"]
fn each_signal_is_the_threshold_at_which_datatroves_verdict_changes() {
    let mut case = fineweb_recipe();
    case["rules"] = json!(["gopher_repetition", "gopher_quality", "fineweb", "c4"]);
    let checked = compare("signals", &awkward_rows(2, 500), &[case]);
    let checked = checked.as_object().unwrap();
    assert!(checked.len() == 25 && checked.values().all(|rows| rows.as_u64().unwrap() >= 10), "{checked:?}");
}

#[test]
#[ignore = "needs datatrove in ROCPIPE_TEST_PYTHON, and ROCPIPE_TEST_FILTER_DATA"]
fn real_text_gets_datatroves_result() {
    let rows = [real_rows("prose", 400_000), real_rows("mails", 600_000)].concat();
    let reasons = compare("exact", &rows, &[fineweb_recipe(), json!({"rules": ["c4", "fineweb"]})]);
    assert!(reasons["kept"].as_u64().unwrap() > 100 && reasons.as_object().unwrap().len() > 10, "{reasons}");
}

#[test]
#[ignore = "needs datatrove and spaCy in ROCPIPE_TEST_PYTHON, and ROCPIPE_TEST_FILTER_DATA"]
fn the_verdict_is_that_of_spacys_words_on_98_percent_of_real_rows() {
    for name in ["prose", "mails"] {
        let agreement = compare("spacy", &real_rows(name, 400_000), &[fineweb_recipe()]);
        assert!(agreement["same_verdict"].as_f64().unwrap() >= 0.98, "{name}: {agreement}");
    }
}
