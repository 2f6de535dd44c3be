//! The keys of a `chat` stage, with the tokenizer and the templates that they name.

use chrono::{Local, NaiveDate};

use super::variables;
use crate::chat::{ChatTemplate, Variables};
use crate::plan::Table;
use crate::stages::text::tokenize::{
    TokenizerSource, check_revision, loaded, max_text_tokens, parse_tokenizer, read_tokenizer_file,
};
use crate::tokenizer::{ParseOptions, PostProcessor, TemplateFile, Tokenizer, TokenizerConfig, TokenizerFormat};

pub const KEYS: &[&str] = &[
    "op",
    "input",
    "output",
    "labels",
    "text",
    "tokenizer",
    "revision",
    "template",
    "tools",
    "parse_arguments",
    "variables",
    "max_tokens",
    "count",
];

/// The key among a job's pins of the date that templates print.
const DATE_PIN: &str = "chat:date";

pub struct ChatOptions {
    pub tokenizer: Tokenizer,
    /// The `tokenizer.json` that it was parsed from.
    pub json: String,
    pub post_processor: PostProcessor,
    pub templates: Templates,
    pub source: TokenizerSource,
    pub details: Vec<(&'static str, String)>,
    pub warnings: Vec<String>,
}

pub struct Templates {
    pub default: ChatTemplate,
    /// For the conversations that have tools, if the model has a template for those.
    pub tool_use: Option<ChatTemplate>,
}

/// Reports every mistake that it can find, and returns `None` if one of them leaves nothing to run.
pub fn read(table: &Table, input_has_tools: bool) -> Option<ChatOptions> {
    let (variables, max_tokens) = (variables::read(table), table.optional::<usize>("max_tokens"));
    let given = table.has("template").then(|| given_template(table));
    let mut file = read_tokenizer_file(table)?;
    let config = TokenizerConfig::read(&file, &mut table.document().pins());
    let config = loaded(table, config)?;
    if let Some(completed) = config.add_tokens_to(&file.bytes) {
        table.record_content("tokenizer", &completed);
        file.bytes = completed;
    }
    let tokenizer = parse_tokenizer(table, &file, ParseOptions { match_special: true, pattern: None })?;
    if !matches!(tokenizer.format(), TokenizerFormat::Json { .. }) {
        let hint = "a template needs the special tokens that only a tokenizer.json lists";
        table.mistake("tokenizer", format!("`chat` cannot use {}", file.name), hint);
        return None;
    }
    check_revision(table, &file);
    let mut post_processor = PostProcessor::default();
    post_processor.max_text_tokens = max_tokens.and_then(|max| max_text_tokens(table, &post_processor, max));

    let (default, tool_use) = match given {
        Some(given) => (given?, None),
        None => own_templates(table, &config)?,
    };
    let given_variables = variables?;
    let named_tokens = config.named_tokens.iter().map(|(name, text)| (name.clone(), text.into()));
    let variables = named_tokens.chain(given_variables.clone()).collect();
    let mut loader = TemplateLoader {
        table,
        tokenizer: &tokenizer,
        config: &config,
        variables,
        details: Vec::new(),
        warnings: Vec::new(),
    };
    let templates = Templates {
        default: loader.load(["template", "labels"], &default)?,
        tool_use: match tool_use {
            Some(file) => Some(loader.load(["tool_template", "tool_labels"], &file)?),
            None => None,
        },
    };
    loader.check_variables(&templates, &given_variables, input_has_tools);
    let TemplateLoader { details, warnings, .. } = loader;
    let source = TokenizerSource::of(&file);
    let json = String::from_utf8(file.bytes).ok()?;
    Some(ChatOptions { tokenizer, json, post_processor, templates, source, details, warnings })
}

fn given_template(table: &Table) -> Option<TemplateFile> {
    if table.unrecorded::<String>("template")?.contains("{%") {
        table.mistake("template", "`template` names a file", "save this text as chat_template.jinja, and name that");
        return None;
    }
    let (path, bytes) = table.read("template")?;
    let unreadable = |cause| table.unreadable("template", format!("cannot read {}", path.display()), cause);
    TemplateFile::parse(path.display().to_string(), &bytes).map_err(unreadable).ok()
}

fn own_templates(table: &Table, config: &TokenizerConfig) -> Option<(TemplateFile, Option<TemplateFile>)> {
    let default = config.default_template(&mut table.document().pins());
    let Some(default) = loaded(table, default)? else {
        let hint = "it has no chat_template.jinja, and none in a tokenizer_config.json, or HF_HUB_OFFLINE keeps them \
                    away; name the model's instruction-tuned version, or give a file as `template`";
        table.mistake("tokenizer", "this tokenizer has no chat template", hint);
        return None;
    };
    let has_tools = table.has("tools") || table.table_or_empty("variables").has("tools");
    let tool_use = if has_tools { config.tool_template(&mut table.document().pins()) } else { Ok(None) };
    Some(match loaded(table, tool_use)? {
        Some(tool_use) if !table.has("tools") => (tool_use, None),
        tool_use => (default, tool_use),
    })
}

struct TemplateLoader<'a> {
    table: &'a Table<'a>,
    tokenizer: &'a Tokenizer,
    config: &'a TokenizerConfig,
    variables: Variables,
    details: Vec<(&'static str, String)>,
    warnings: Vec<String>,
}

impl TemplateLoader<'_> {
    /// The template's file and its way to labels become the details with these `keys`.
    fn load(&mut self, [file_key, labels_key]: [&'static str; 2], file: &TemplateFile) -> Option<ChatTemplate> {
        let (table, TemplateFile { name, source }) = (self.table, file);
        table.record_content(file_key, source.replace("\r\n", "\n").as_bytes());
        let at = if table.has("template") { "template" } else { "tokenizer" };
        let compiled = ChatTemplate::compile(source, &self.variables, table.has("labels"), || job_date(table));
        let unusable = |cause| table.mistake(at, format!("cannot use the chat template in {name}"), cause);
        let mut template = compiled.map_err(unusable).ok()?;
        self.details.push((file_key, name.clone()));
        if table.has("labels") {
            let unset_token = self.unset_token(&template);
            let not_found = |cause| {
                let tags = "give `template` a copy that has each turn between {% generation %} and {% endgeneration %}";
                let title = format!("cannot find the assistant's turns in {name}");
                table.mistake("labels", title, format!("{cause}; {}", unset_token.as_deref().unwrap_or(tags)));
            };
            let special_tokens = self.tokenizer.special_tokens().iter().map(String::as_str);
            let added_tokens = self.tokenizer.added_tokens().chain(special_tokens).filter(|it| !it.trim().is_empty());
            let labelling = template.find_turns(&Vec::from_iter(added_tokens)).map_err(not_found).ok()?;
            self.details.push((labels_key, labelling.description));
            self.warnings.extend(labelling.warning);
        }
        Some(template)
    }

    /// Jinja prints nothing for a variable that is not set, and ignores one that it does not read.
    fn check_variables(&mut self, templates: &Templates, given: &Variables, input_has_tools: bool) {
        let is_read = |name: &str| templates.default.reads(name) || templates.tool_use.iter().any(|it| it.reads(name));
        for (name, text) in self.config.named_tokens.iter().filter(|(name, _)| is_read(name)) {
            self.table.record(name, text);
        }
        self.warnings.extend(self.unset_token(&templates.default));
        if input_has_tools && is_read("tools") && !self.table.has("tools") && !self.is_set("tools") {
            self.warnings
                .push("the input has `tools`, but the chat template does not get them; add `tools = \"tools\"`".into());
        }
        let given = given.iter().map(|(name, _)| name.as_str()).chain(self.table.has("tools").then_some("tools"));
        let unread = given.filter(|name| !is_read(name));
        self.warnings
            .extend(unread.map(|name| format!("the chat template does not read `{name}`, so it has no effect")));
    }

    /// A model's own configuration may leave a token unset on purpose.
    fn unset_token(&self, template: &ChatTemplate) -> Option<String> {
        let mut names = ["bos_token", "eos_token"].into_iter();
        let name = names.find(|name| !self.config.exists && template.reads(name) && !self.is_set(name))?;
        Some(format!(
            "the chat template reads `{name}`, which is empty because no tokenizer_config.json is beside the tokenizer; \
             name the model's folder, or set it in `variables`"
        ))
    }

    fn is_set(&self, variable: &str) -> bool {
        self.variables.iter().any(|(name, _)| name == variable)
    }
}

/// The local date of the job's first run.
fn job_date(table: &Table) -> NaiveDate {
    let mut pins = table.document().pins();
    let date = pins.get(DATE_PIN).and_then(|date| date.parse().ok()).unwrap_or_else(|| Local::now().date_naive());
    pins.insert(DATE_PIN.to_owned(), date.to_string());
    date
}
