//! The stages and the output of `rocpipe init --recipe pretraining`: FineWeb's steps, and decontamination.
//!
//! `pipelines/pretraining.toml` is the same job on the sample data, and a test keeps the two alike.

use super::template::quoted;

pub const TOKENIZER: &str = "Qwen/Qwen3-8B";
/// fastText's own model, which its authors publish on their site. This is a copy on the Hub.
const LANGUAGE_MODEL: &str = "hf://julien-c/fasttext-language-id/lid.176.ftz";
const BENCHMARKS: &str = r#"# The test sets of GSM8K and MMLU. List every benchmark that you will report; files of yours serve too.
against = ["hf://datasets/openai/gsm8k/main/test-*.parquet", "hf://datasets/cais/mmlu/all/test-*.parquet"]
columns = ["question", "choices", "answer"]"#;

pub const OUTPUT: &str = r#"split = { validation = 0.001 }
shuffle = { seed = 1, scope = "global" }
pack = { length = 4096, mode = "best_fit" }
rejected = true  # writes each dropped row to _rejected/, with its reason
# provenance = true  # says which input file and row each document is from
"#;

/// What the user gives in place of the published files.
pub struct Pretraining<'a> {
    pub language_model: Option<&'a str>,
    pub against: &'a [String],
}

impl Pretraining<'_> {
    /// The stages before `tokenize`. `quality` makes `edited` of `text`, and `language` is a new column.
    pub(super) fn filters(&self, text: &str, edited: &str, language: &str) -> String {
        let (text, edited) = (quoted(text), quoted(edited));
        let output = if edited == text { String::new() } else { format!("output = {edited}\n") };
        let model = quoted(self.language_model.unwrap_or(LANGUAGE_MODEL));
        let benchmarks = match self.against {
            [] => BENCHMARKS.to_owned(),
            paths => format!(
                "against = [{}]\n# columns = [\"question\", \"answer\"]  # name yours; the default is all that hold text",
                paths.iter().map(|path| quoted(path)).collect::<Vec<_>>().join(", ")
            ),
        };
        format!(
            r#"[[stage]]
op = "fasttext"
input = {text}
output = "{language}"
model = {model}  # on the Hub, or a file of yours

[[stage]]
op = "filter"
name = "english"
where = "{language} = 'en' AND {language}_score >= 0.65"

# These rules are made for English prose.
[[stage]]
op = "quality"
input = {text}
{output}rules = ["gopher_repetition", "gopher_quality", "c4", "fineweb"]
c4 = {{ filter_no_terminal_punct = false }}

[[stage]]
op = "dedup"  # exact and near copies, by MinHash
input = {edited}

[[stage]]
op = "decontaminate"
input = {edited}
{benchmarks}
"#
        )
    }
}
