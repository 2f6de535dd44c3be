//! Runs rows through the binary and through `tokenizers`, and compares them.

use std::str::FromStr;

use serde_json::Value;
use tokenizers::Tokenizer;

use crate::support::{Rocpipe, Scratch, data};

pub type Ids = Vec<Option<Vec<i32>>>;

/// A folder with an input of text rows.
pub struct Job {
    pub scratch: Scratch,
    pub rows: Vec<Option<String>>,
}

impl Job {
    pub fn new(rows: Vec<Option<String>>) -> Self {
        let scratch = Scratch::new();
        scratch
            .write_parquet("in.parquet", &data::table(vec![("text", data::strings(rows.iter().map(Option::as_ref)))]));
        Self { scratch, rows }
    }

    /// A run on the CPU into a fresh output. `keys` are more lines of the stage.
    pub fn command(&self, tokenizer: &str, keys: &str) -> Rocpipe {
        self.scratch.run(&pipeline(tokenizer, keys)).afresh()
    }

    /// As [`Job::command`], with `file` as the `tokenizer.json`.
    pub fn with_json(&self, file: &Value, keys: &str) -> Rocpipe {
        self.scratch.write("tokenizer.json", file.to_string());
        self.command("tokenizer.json", keys)
    }

    /// What the last run wrote.
    pub fn ids(&self) -> Ids {
        data::token_rows(&self.scratch.read_parquet("out/data/in.parquet"), "ids")
    }

    pub fn expected(&self, oracle: &Tokenizer, add_special_tokens: bool) -> Ids {
        let encode = |text: &String| oracle.encode_fast(text.as_str(), add_special_tokens).unwrap();
        let ids = |text| encode(text).get_ids().iter().map(|&id| id as i32).collect();
        self.rows.iter().map(|row| row.as_ref().map(ids)).collect()
    }

    /// Checks the last run, and shows the first difference.
    #[track_caller]
    pub fn assert_ids(&self, expected: &Ids, case: &str) {
        let found = self.ids();
        assert_eq!(found.len(), expected.len(), "{case}");
        let Some(row) = found.iter().zip(expected).position(|(found, expected)| found != expected) else { return };
        let (Some(found), Some(expected)) = (&found[row], &expected[row]) else {
            panic!("{case}: row {row} is wrongly null")
        };
        let at = found.iter().zip(expected).take_while(|(found, expected)| found == expected).count();
        let [found, expected] = [found, expected].map(|ids| &ids[at..ids.len().min(at + 8)]);
        let text: String = self.rows[row].iter().flat_map(|text| text.chars()).take(600).collect();
        panic!("{case}: row {row} from token {at} has {found:?}, not {expected:?}: {text:?}");
    }
}

pub fn pipeline(tokenizer: &str, keys: &str) -> String {
    format!(
        "[input]\npath = 'in.parquet'\n[output]\npath = 'out'\n\
         [[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'ids'\ntokenizer = '{tokenizer}'\n{keys}\n"
    )
}

/// `tokenizers` itself, set to treat special tokens as `special_text` does.
pub fn oracle(json: &str, special_text: &str) -> Tokenizer {
    let mut tokenizer = Tokenizer::from_str(json).unwrap();
    tokenizer.set_encode_special_tokens(special_text == "plain");
    tokenizer
}

/// Checks that `file` gets `engine` and the oracle's ids, in batches of a few rows.
#[track_caller]
pub fn assert_exact(job: &Job, case: &str, file: &Value, special_text: &str, engine: &str) -> Value {
    let report = job.with_json(file, &format!("special_text = '{special_text}'")).batch_bytes(4000).succeeds().json();
    assert_eq!(report["stages"][0]["engine"], engine, "{case}: {}", report["stages"][0]);
    job.assert_ids(&job.expected(&oracle(&file.to_string(), special_text), false), case);
    report
}
