//! Loads the embedding table of `embed`, from a weights file or from a Model2Vec folder, which has settings of its own.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::Path;

use serde_json::Value;

use crate::plan::Table;
use crate::store::{ModelFile, ModelPath};
use crate::tensor::weights::{self, TensorFile, WeightTensor};
use crate::tensor::{HostValues, Number};

/// The counter of rows whose end a Model2Vec model leaves out.
pub const ROWS_OVER_MAX_LENGTH: &str = "rows_over_max_length";

/// Model2Vec's `max_length` where the configuration names none.
const DEFAULT_MAX_LENGTH: u64 = 512;

/// The folder layouts of a saved model: the name of its configuration, and the subfolder of its other files. Sentence
/// Transformers writes the last two.
const LAYOUTS: [(&str, &str); 3] = [
    ("config.json", ""),
    ("config_sentence_transformers.json", ""),
    ("config_sentence_transformers.json", "0_StaticEmbedding"),
];

/// What the table may be called: by Sentence Transformers, by Model2Vec, and by `torch.nn.Embedding`.
const TENSOR_NAMES: [&str; 3] = ["embedding.weight", "embeddings", "weight"];

/// What the common transformers call their layer of token vectors.
const TOKEN_LAYERS: [&str; 7] =
    ["word_embeddings", "embed_tokens", "tok_embeddings", "token_embedding", "embed_in", "wte", "shared"];

/// What a Model2Vec model does besides taking a mean. The default is a plain mean.
#[derive(Default)]
pub struct Model2VecRules {
    /// The id of the unknown token, which is left out of the mean.
    pub unknown: Option<u32>,
    /// Only this many ids at the start of a row are used.
    pub max_tokens: Option<usize>,
    pub normalize: bool,
    pub tokenizer: Option<ModelTokenizer>,
}

pub struct ModelTokenizer {
    /// A path or URL, as a `tokenize` stage takes it.
    pub name: String,
    /// Before it tokenizes, Model2Vec cuts text to this many characters for each token that it will keep.
    pub median_token_chars: usize,
}

/// A vector for each id, with any mapping and weights already applied.
pub struct EmbeddingTable {
    pub count: usize,
    pub width: usize,
    /// The distance between vectors: `width` rounded up, so that a GPU thread loads four values at once.
    pub stride: usize,
    pub values: Vec<f32>,
}

impl EmbeddingTable {
    pub fn load(table: &Table) -> Option<(Self, Model2VecRules)> {
        let path = table.model_path("table")?;
        if !path.is_folder() {
            return Some((weights::load_layer(table, "table", Self::read)?, Model2VecRules::default()));
        }
        let files = read_model(table, &path)?;
        weights::report(table, "table", Path::new(&path.to_string()), load_model(table, files))
    }

    fn read(file: &TensorFile) -> Result<Self, String> {
        let embeddings = find_vectors(file)?;
        let [rows, width] = embeddings.axes("[vocabulary, width]")?;
        let mapping = file.optional("mapping")?.map(|mapping| mapping.values);
        let count = mapping.as_ref().map_or(rows, HostValues::len);
        let weights = file.vector("weights", count)?;
        let stride = width.next_multiple_of(4);
        let mut values = Vec::new();
        values
            .try_reserve_exact(count.saturating_mul(stride))
            .map_err(|_| format!("[{count}, {width}] is too large"))?;
        values.resize(count * stride, 0.0);
        for (id, vector) in values.chunks_exact_mut(stride).enumerate() {
            let row = match mapping.as_ref().map(|mapping| mapping.get(id)) {
                None => id,
                Some(Number::Integer(row)) if (0..rows as i128).contains(&row) => row as usize,
                Some(row) => return Err(format!("`mapping` sends id {id} to row {}, of {rows}", row.to_f64())),
            };
            embeddings.values.convert(row * width, &mut vector[..width]);
            if let Some(weights) = &weights {
                vector[..width].iter_mut().for_each(|value| *value *= weights[id]);
            }
        }
        Ok(Self { count, width, stride, values })
    }

    pub fn vector(&self, id: u32) -> &[f32] {
        &self.values[id as usize * self.stride..][..self.width]
    }
}

fn find_vectors(file: &TensorFile) -> Result<WeightTensor, String> {
    if let Some(found) = TENSOR_NAMES.iter().find_map(|name| file.optional(name).transpose()) {
        return found;
    }
    let layers = file.layers_with("weight");
    let holds_tokens = |layer: &&String| layer.rsplit('.').next().is_some_and(|last| TOKEN_LAYERS.contains(&last));
    match layers.iter().find(holds_tokens) {
        Some(layer) => Err(format!(
            "this is a transformer, and `embed` only averages token vectors; use a Model2Vec model, or add \
             `prefix = {layer:?}` to average this one's input vectors, which are weaker than its output"
        )),
        None => file.main(if layers.is_empty() { "embeddings" } else { "weight" }),
    }
}

/// A model's configuration, tokenizer and tensors.
type ModelFiles = [(ModelPath, ModelFile); 3];

/// Reads the first of the [`LAYOUTS`] that `folder` has all the files of.
fn read_model(table: &Table, folder: &ModelPath) -> Option<ModelFiles> {
    let read = |path: ModelPath| match path.read(&mut table.document().pins()) {
        Ok(file) => Ok((path, file)),
        Err(error) => Err((path.to_string(), error)),
    };
    for (config, inner) in LAYOUTS {
        let inner = folder.join(inner);
        let paths = [folder.join(config), inner.join("tokenizer.json"), inner.join("model.safetensors")];
        match paths.into_iter().map(&read).collect::<Result<Vec<_>, _>>() {
            Ok(files) => return files.try_into().ok(),
            Err((_, error)) if error.kind() == ErrorKind::NotFound => {}
            Err((path, error)) => {
                table.unreadable("table", format!("cannot read {path}"), error);
                return None;
            }
        }
    }
    let hint = "a Model2Vec folder has config.json, model.safetensors and tokenizer.json";
    table.mistake("table", format!("cannot use {folder}"), hint);
    None
}

fn load_model(table: &Table, files: ModelFiles) -> Result<(EmbeddingTable, Model2VecRules), String> {
    let [config, tokenizer, (_, ModelFile { bytes, .. })] = files;
    table.record_content("table", &bytes);
    let prefix = weights::read_prefix(table);
    let is_one_layer = !prefix.is_empty();
    let mut vectors = EmbeddingTable::read(&TensorFile::parse(bytes, Some(prefix))?)?;
    // The folder's settings are those of the whole model, so they do not apply to one of its layers.
    if is_one_layer {
        return Ok((vectors, Model2VecRules::default()));
    }

    let config = parse_json(&config)?;
    let max_tokens = match config.get("max_length") {
        None => Some(DEFAULT_MAX_LENGTH),
        Some(Value::Null) => None,
        Some(other) => Some(other.as_u64().filter(|&max| max > 0).ok_or("its `max_length` is not a positive number")?),
    };
    let description = parse_json(&tokenizer)?;
    let name = tokenizer.0.exact_name(&tokenizer.1);
    let rules = Model2VecRules {
        unknown: unknown_id(&description["model"]),
        max_tokens: max_tokens.map(|max| max.min(u32::MAX.into()) as usize),
        normalize: config["normalize"] == true,
        tokenizer: Some(ModelTokenizer { name, median_token_chars: median_token_chars(&description) }),
    };
    table.record("table_rules", serde_json::json!([rules.unknown, rules.max_tokens, rules.normalize]));
    if let Some(vector) = rules.unknown.and_then(|id| vectors.values.chunks_mut(vectors.stride).nth(id as usize)) {
        vector.fill(0.0);
    }
    Ok((vectors, rules))
}

fn parse_json((path, file): &(ModelPath, ModelFile)) -> Result<Value, String> {
    serde_json::from_slice(&file.bytes).map_err(|error| format!("{path} is damaged: {error}"))
}

/// The unknown token's id. A Unigram model's file gives the id itself, and the others give the token's text.
fn unknown_id(model: &Value) -> Option<u32> {
    let id = model["unk_token"].as_str().map_or(&model["unk_id"], |token| &model["vocab"][token]);
    id.as_u64()?.try_into().ok()
}

fn median_token_chars(tokenizer: &Value) -> usize {
    let vocabulary = &tokenizer["model"]["vocab"];
    let entries = |list| Value::as_array(list).into_iter().flatten();
    let mut tokens: HashSet<&str> =
        vocabulary.as_object().into_iter().flat_map(|ids| ids.keys().map(String::as_str)).collect();
    tokens.extend(entries(vocabulary).filter_map(|scored| scored[0].as_str()));
    tokens.extend(entries(&tokenizer["added_tokens"]).filter_map(|added| added["content"].as_str()));
    let mut lengths: Vec<usize> = tokens.iter().map(|token| token.chars().count()).collect();
    lengths.sort_unstable();
    if lengths.is_empty() { 0 } else { (lengths[(lengths.len() - 1) / 2] + lengths[lengths.len() / 2]) / 2 }
}
