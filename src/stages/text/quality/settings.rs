//! Reads `rules` and each set's table. The keys and their defaults are the arguments of datatrove 0.10's filters.

use std::cell::RefCell;

use super::values::{self, Numbers};
use crate::plan::{Table, suggestion};
use crate::quality::{C4, FineWeb, GopherQuality, GopherRepetition, RuleSet, is_space};

pub const SET_NAMES: [&str; 4] = ["gopher_repetition", "gopher_quality", "c4", "fineweb"];
const READERS: [fn(&Settings) -> RuleSet; 4] = [gopher_repetition, gopher_quality, c4, fineweb];

/// The names that datatrove has for English.
const ENGLISH: [&str; 4] = ["en", "eng", "eng_Latn", "english"];

pub fn read_sets(stage: &Table) -> Option<Vec<RuleSet>> {
    let entries = stage.required_item("rules")?.list()?;
    let choices = format!("the sets are {}", SET_NAMES.join(", "));
    if entries.is_empty() {
        stage.mistake("rules", "`rules` is empty", &choices);
    }
    let (mut names, mut sets) = (Vec::new(), Vec::new());
    for entry in &entries {
        let Some(name) = entry.get::<String>() else { continue };
        match SET_NAMES.iter().position(|known| *known == name) {
            Some(_) if names.contains(&name) => {
                entry.mistake(format!("`rules` has `{name}` twice"), "keep one of them")
            }
            Some(index) => sets.push(Settings::read(stage.table_or_empty(&name), READERS[index])),
            None => entry
                .mistake(format!("unknown rule set `{name}`"), suggestion(&name, SET_NAMES).unwrap_or(choices.clone())),
        }
        names.push(name);
    }
    if entries.is_empty() || sets.len() < entries.len() {
        return None;
    }
    for unused in SET_NAMES.iter().filter(|set| stage.has(set) && !names.iter().any(|name| name == *set)) {
        let hint = format!("add \"{unused}\" to `rules`, or remove these settings");
        stage.mistake(unused, format!("`{unused}` has settings, but is not in `rules`"), hint);
    }
    Some(sets)
}

/// Reports the settings that are written in the stage itself, and returns their keys.
pub fn report_misplaced(stage: &Table) -> Vec<&'static str> {
    let mut misplaced = Vec::new();
    for (set, reader) in SET_NAMES.iter().zip(READERS) {
        let defaults = Settings { table: stage.empty(), known: RefCell::default() };
        reader(&defaults);
        for key in defaults.known.take().into_iter().filter(|key| stage.has(key)) {
            stage.unknown_key(key, format!("it belongs in its set's table: `{set} = {{ {key} = … }}`"));
            misplaced.push(key);
        }
    }
    misplaced
}

/// One set's table. It notes the keys that are asked for, so that it can refuse the others.
struct Settings<'a> {
    table: Table<'a>,
    known: RefCell<Vec<&'static str>>,
}

impl<'a> Settings<'a> {
    fn read(table: Table<'a>, reader: fn(&Settings) -> RuleSet) -> RuleSet {
        let settings = Self { table, known: RefCell::default() };
        let set = reader(&settings);
        let language = settings.table.unrecorded::<String>(settings.key("language"));
        if language.is_some_and(|language| !ENGLISH.contains(&language.as_str())) {
            let hint = "words are always found by the rule for English; remove this key to use that rule on your text";
            settings.table.mistake("language", "`language` can only be English (\"en\")", hint);
        }
        if settings.table.has("exclusion_writer") {
            let hint = "set `rejected = true` under [output] to write the dropped rows";
            settings.table.mistake(settings.key("exclusion_writer"), "`exclusion_writer` is not supported", hint);
        }
        settings.table.allow(&settings.known.borrow());
        set
    }

    fn key(&self, key: &'static str) -> &'static str {
        self.known.borrow_mut().push(key);
        key
    }

    fn switch(&self, key: &'static str, default: bool) -> bool {
        self.table.or(self.key(key), default)
    }

    /// A threshold of Gopher's, which 0 switches off.
    fn gopher(&self, key: &'static str, default: Option<f64>, numbers: Numbers) -> Option<f64> {
        values::threshold(&self.table, self.key(key), default, numbers, Some(0.0))
    }

    /// A threshold of C4's, which -1 switches off.
    fn c4(&self, key: &'static str, default: Option<u32>) -> Option<u32> {
        let threshold =
            values::threshold(&self.table, self.key(key), default.map(f64::from), Numbers::Whole, Some(-1.0));
        threshold.map(|whole| whole as u32)
    }

    /// A threshold of FineWeb's, for which 0 is an ordinary value.
    fn fineweb(&self, key: &'static str, default: Option<f64>, numbers: Numbers) -> Option<f64> {
        values::threshold(&self.table, self.key(key), default, numbers, None)
    }

    /// Refuses a least value that is above the most that a row may or can have.
    fn check_order(&self, (min_key, least): (&str, Option<f64>), (max_key, most): (&str, Option<f64>)) {
        if let Some((least, most)) = least.zip(most).filter(|(least, most)| least > most) {
            let title = format!("`{min_key}` is {least}, but `{max_key}` allows only {most}");
            let key = if self.table.has(min_key) { min_key } else { max_key };
            self.table.mistake(key, title, "no row could pass; change one of the two");
        }
    }
}

fn gopher_repetition(settings: &Settings) -> RuleSet {
    let default = GopherRepetition::default();
    let fraction = |key, default| settings.gopher(key, default, Numbers::Fraction);
    let n_grams = |key, default| values::n_gram_limits(&settings.table, settings.key(key), default);
    RuleSet::GopherRepetition(GopherRepetition {
        dup_line_frac: fraction("dup_line_frac", default.dup_line_frac),
        dup_para_frac: fraction("dup_para_frac", default.dup_para_frac),
        dup_line_char_frac: fraction("dup_line_char_frac", default.dup_line_char_frac),
        dup_para_char_frac: fraction("dup_para_char_frac", default.dup_para_char_frac),
        top_n_grams: n_grams("top_n_grams", default.top_n_grams),
        dup_n_grams: n_grams("dup_n_grams", default.dup_n_grams),
    })
}

fn gopher_quality(settings: &Settings) -> RuleSet {
    let default = GopherQuality::default();
    let whole = |key, default| settings.gopher(key, default, Numbers::Whole);
    let number = |key, default| settings.gopher(key, default, Numbers::Positive);
    let fraction = |key, default| settings.gopher(key, default, Numbers::Fraction);
    let set = GopherQuality {
        min_doc_words: whole("min_doc_words", default.min_doc_words),
        max_doc_words: whole("max_doc_words", default.max_doc_words),
        min_avg_word_length: number("min_avg_word_length", default.min_avg_word_length),
        max_avg_word_length: number("max_avg_word_length", default.max_avg_word_length),
        max_symbol_word_ratio: number("max_symbol_word_ratio", default.max_symbol_word_ratio),
        max_bullet_lines_ratio: fraction("max_bullet_lines_ratio", default.max_bullet_lines_ratio),
        max_ellipsis_lines_ratio: fraction("max_ellipsis_lines_ratio", default.max_ellipsis_lines_ratio),
        max_non_alpha_words_ratio: fraction("max_non_alpha_words_ratio", default.max_non_alpha_words_ratio),
        min_stop_words: whole("min_stop_words", default.min_stop_words),
        stop_words: values::strings(&settings.table, settings.key("stop_words"), default.stop_words, is_space),
    };
    settings.check_order(("min_doc_words", set.min_doc_words), ("max_doc_words", set.max_doc_words));
    settings.check_order(
        ("min_avg_word_length", set.min_avg_word_length),
        ("max_avg_word_length", set.max_avg_word_length),
    );
    let stop_words = set.stop_words.strings().len() as f64;
    settings.check_order(("min_stop_words", set.min_stop_words), ("stop_words", Some(stop_words)));
    RuleSet::GopherQuality(set)
}

fn c4(settings: &Settings) -> RuleSet {
    let default = C4::default();
    let set = C4 {
        split_paragraph: settings.switch("split_paragraph", default.split_paragraph),
        remove_citations: settings.switch("remove_citations", default.remove_citations),
        filter_no_terminal_punct: settings.switch("filter_no_terminal_punct", default.filter_no_terminal_punct),
        min_num_sentences: settings.c4("min_num_sentences", default.min_num_sentences),
        min_words_per_line: settings.c4("min_words_per_line", default.min_words_per_line),
        max_word_length: settings.c4("max_word_length", default.max_word_length),
        filter_lorem_ipsum: settings.switch("filter_lorem_ipsum", default.filter_lorem_ipsum),
        filter_javascript: settings.switch("filter_javascript", default.filter_javascript),
        filter_curly_bracket: settings.switch("filter_curly_bracket", default.filter_curly_bracket),
        filter_policy: settings.switch("filter_policy", default.filter_policy),
    };
    if set.max_word_length == Some(0) {
        let hint = "that would remove every line; give `false` to switch the rule off";
        settings.table.mistake("max_word_length", "`max_word_length` is 0", hint);
    }
    RuleSet::C4(set)
}

fn fineweb(settings: &Settings) -> RuleSet {
    let default = FineWeb::default();
    let fraction = |key, default| settings.fineweb(key, default, Numbers::Fraction);
    let is_newline = |character| character == '\n';
    RuleSet::FineWeb(FineWeb {
        line_punct_thr: fraction("line_punct_thr", default.line_punct_thr),
        line_punct_exclude_zero: settings.switch("line_punct_exclude_zero", default.line_punct_exclude_zero),
        stop_chars: values::strings(&settings.table, settings.key("stop_chars"), default.stop_chars, is_newline),
        short_line_thr: fraction("short_line_thr", default.short_line_thr),
        short_line_length: settings.table.or(settings.key("short_line_length"), default.short_line_length),
        char_duplicates_ratio: fraction("char_duplicates_ratio", default.char_duplicates_ratio),
        new_line_ratio: settings.fineweb("new_line_ratio", default.new_line_ratio, Numbers::Positive),
    })
}
