//! Wrong keys are refused, each at its place.

use super::with_rows;

#[track_caller]
fn assert_refused(keys: &str, phrases: &[&str]) {
    let pipeline =
        format!("input.path = 'in.parquet'\noutput.path = 'out'\n[[stage]]\nop = 'quality'\ninput = 'text'\n{keys}");
    with_rows(&[Some("text")]).run(&pipeline).fails(2).says(phrases);
}

#[test]
fn the_list_of_sets_is_checked() {
    assert_refused("", &["`rules` is missing"]);
    assert_refused("rules = []", &["`rules` is empty", "gopher_repetition, gopher_quality, c4, fineweb"]);
    assert_refused("rules = ['c4']\nmin_doc_words = 1", &["`gopher_quality = { min_doc_words = … }`"]);
    assert_refused("rules = 'c4'", &["expected a list"]);
    assert_refused("rules = ['c4', 'finweb', 'c4']", &["pipeline.toml:6:16", "did you mean `fineweb`?", "`c4` twice"]);
    assert_refused(
        "rules = ['c4']\nfineweb = {}",
        &["pipeline.toml:7:11", "`fineweb` has settings, but is not in `rules`"],
    );
}

#[test]
fn the_columns_are_checked() {
    assert_refused("rules = ['fineweb']\noutput = 'clean'", &["only `c4` edits the text"]);
    assert_refused("rules = ['c4']\noutput = 'n'", &["there is already a column `n`"]);
    assert_refused("rules = ['c4']\nsignals = 'text'", &["there is already a column `text`"]);
}

#[test]
fn all_wrong_settings_are_reported_at_once() {
    let keys = "rules = ['gopher_repetition', 'gopher_quality', 'c4', 'fineweb']
        gopher_repetition = { dup_line_frac = 30, top_n_grams = [[0, 0.1], [2, 0.1], [2, 0.2]], dup_n_grams = [5, 0.1] }
        gopher_quality = { min_doc_words = 1.5, min_avg_word_length = 11, stop_words = ['a b'], language = 'de' }
        c4 = { max_word_length = 0, min_num_sentences = true, filter_javascipt = false, exclusion_writer = 'x' }
        fineweb = { new_line_ratio = nan, stop_chars = [''], short_line_length = -1 }";
    let phrases = [
        "pipeline.toml:7:47",
        "give a fraction from 0 to 1, or `false` to switch the rule off",
        "`top_n_grams` has a wrong entry",
        "`top_n_grams` has the size 2 twice",
        "`dup_n_grams` has a wrong entry",
        "`min_doc_words` has a wrong value",
        "`min_avg_word_length` is 11, but `max_avg_word_length` allows only 10",
        "this entry of `stop_words` can never match",
        "`min_stop_words` is 2, but `stop_words` allows only 1",
        "`language` can only be English",
        "`max_word_length` is 0",
        "`min_num_sentences` has a wrong value",
        "did you mean `filter_javascript`?",
        "set `rejected = true`",
        "`new_line_ratio` has a wrong value",
        "`stop_chars` has an empty entry",
        "`short_line_length` has a wrong value",
    ];
    assert_refused(keys, &phrases);
}
