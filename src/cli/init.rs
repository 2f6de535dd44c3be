//! `rocpipe init`.

use std::process::ExitCode;

use super::print;
use crate::error::Result;
use crate::inspect::{Pretraining, pipeline_template};

#[derive(clap::Args)]
pub struct Args {
    /// The input: a file, folder, glob, or s3:// or hf:// URL
    path: String,
    /// Write a whole job, where the default is the smallest pipeline that fits the input
    #[arg(long)]
    recipe: Option<Recipe>,
    /// The file or Hub name to tokenize with [default: GPT-2 for text, SmolLM2 for chat, Qwen 3 for the recipe]
    #[arg(long)]
    tokenizer: Option<String>,
    /// The recipe's fastText model, which must call English `en` [default: lid.176.ftz, from the Hub]
    #[arg(long, value_name = "FILE", requires = "recipe")]
    language_model: Option<String>,
    /// Benchmarks that the recipe keeps out of the output; may be repeated [default: GSM8K and MMLU, from the Hub]
    #[arg(long, value_name = "PATH", requires = "recipe")]
    against: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Recipe {
    /// Keep good English text, deduplicate, decontaminate, tokenize, split, shuffle and pack
    Pretraining,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (language_model, against) = (args.language_model.as_deref(), &args.against);
    let recipe = args.recipe.map(|Recipe::Pretraining| Pretraining { language_model, against });
    let (pipeline, warnings) = pipeline_template(&args.path, args.tokenizer.as_deref(), recipe)?;
    print::out(pipeline.lines())?;
    warnings.iter().for_each(|warning| print::warning(warning));
    Ok(ExitCode::SUCCESS)
}
