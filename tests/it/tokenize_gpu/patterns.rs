//! Split patterns that have no name.

use super::{WAVES, assert_exact};
use crate::tokenize::fixtures;
use crate::tokenize::harness::Job;
use crate::tokenize::patterns::{is_native, long_rows, random_tokenizers, short_rows};

#[test]
fn random_patterns_are_exact() {
    let jobs = [Job::new(short_rows()), Job::new(long_rows())];
    let with_jobs = random_tokenizers(2).map(|(file, allows_long_rows)| (file, &jobs[usize::from(allows_long_rows)]));
    for (index, (file, job)) in with_jobs.filter(|(file, job)| is_native(job, file)).take(12).enumerate() {
        let case = file["pre_tokenizer"].to_string();
        let on_host = assert_exact(job, WAVES[index % 2], &case, &file.to_string(), "match");
        assert!(on_host <= job.rows.len() / 10, "{case} left {on_host} rows to the host");
    }
}

/// A thread that never learned its state would leave the previous one to walk too far, and the row to the host.
#[test]
fn threads_learn_their_state_in_text_with_no_spaces() {
    let rows = ["中文的句子没有空格，只有标点。", "日本語のカタカナと漢字、", "第12章：", "a1", "\u{200b}x"];
    let job = Job::new(rows.map(|text| Some(text.repeat(3000))).into());
    for (name, wave) in ["deepseek", "qwen35", "kimi"].into_iter().zip(WAVES.into_iter().cycle()) {
        assert_eq!(assert_exact(&job, wave, name, &fixtures::tokenizer(name).to_string(), "plain"), 0, "{name}");
    }
}
