//! Writes `sample-data/`, the same bytes every time: `cargo run --example make_sample_data [FOLDER]`.
//!
//! The text comes from the phrases below. The tokenizer and the language model are trained on it. The other "models"
//! are made to fit it: a token's vector points toward the subjects that use it.

mod chat;
mod crawl;
#[allow(dead_code, reason = "the sample model needs only the simplest kind")]
#[path = "../../src/fasttext/writer.rs"]
mod fasttext_writer;
mod languages;
mod pages;
mod web;

use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, BooleanArray, FixedSizeListArray, Int64Array, RecordBatch, StringArray};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use safetensors::tensor::TensorView;
use tokenizers::models::TrainerWrapper;
use tokenizers::models::bpe::{BPE, BpeTrainer};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{AddedToken, Tokenizer};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;
type Vector = Vec<f32>;

const DOCUMENTS: usize = 400;
const FILES: usize = 2;
const PAIRS: usize = 200;
const VOCABULARY: usize = 1024;
const WIDTH: usize = 32;
const OLD_WIDTH: usize = 48;

/// A sentence takes one phrase from each of the four lists. The last subject is spam.
const SUBJECTS: [(&str, [&str; 4]); 5] = [
    (
        "cooking",
        [
            "The baker|A hungry cook|Our pastry chef|The café owner|An apprentice",
            "kneads|simmers|seasons|whisks|roasts|tastes",
            "rye dough|onion soup|crème brûlée|garlic butter|ripe tomatoes|lemon custard",
            "in a copper pan|before supper|with salt and thyme|over low heat|at 180 °C",
        ],
    ),
    (
        "astronomy",
        [
            "The astronomer|A space probe|Our observatory|The radio dish|An orbiting camera",
            "tracks|photographs|measures|catalogues|detects|observes",
            "faint comets|spiral galaxies|Saturn's rings|binary stars|distant quasars|α Centauri",
            "through a telescope|after midnight|near the zenith|in infrared light|during an eclipse",
        ],
    ),
    (
        "gardening",
        [
            "The gardener|A patient grower|Our neighbour|The allotment club|An old botanist",
            "prunes|waters|sows|mulches|transplants|weeds",
            "climbing roses|runner beans|tulip bulbs|apple saplings|young ferns|the hedge",
            "in damp soil|each spring|behind the greenhouse|with rich compost|along the trellis",
        ],
    ),
    (
        "sailing",
        [
            "The skipper|A tired deckhand|Our navigator|The harbour pilot|An island crew",
            "hoists|reefs|trims|lashes|lowers|hauls",
            "the mainsail|a storm jib|the anchor|wet ropes|the spinnaker|a dinghy",
            "in a rising gale|off the headland|at slack tide|on the port tack|beside the quay",
        ],
    ),
    (
        "spam",
        [
            "CLICK HERE|BUY NOW|WINNER!!!|Act fast 🎉|Dear friend",
            "claim|unlock|grab|download|win|order",
            "FREE prizes|cheap pills|$1000 bonus|casino chips|secret deals|VIP coupons",
            "today only|100% guaranteed|no credit check|limited offer|subscribe now",
        ],
    ),
];
const TOPICS: usize = SUBJECTS.len() - 1;
const SPAM: usize = TOPICS;

struct Document {
    subject: usize,
    kind: &'static str,
    text: String,
}

fn main() -> Result<()> {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("sample-data");
    let folder = std::env::args_os().nth(1).map_or(default, PathBuf::from);
    fs::create_dir_all(folder.join("documents"))?;
    let random = &mut Rng::with_seed(1);

    let documents: Vec<Document> = (0..DOCUMENTS).map(|id| document(id, random)).collect();
    let model = Model::fit(&documents, random)?;
    model.tokenizer.save(folder.join("tokenizer.json"), false)?;
    write_safetensors(&folder.join("embeddings.safetensors"), "embeddings", &model.vectors, None)?;

    let spam_head = [scaled(&direction(SPAM), -1.0)];
    write_safetensors(&folder.join("quality.safetensors"), "weight", &spam_head, Some(&[1.0]))?;
    write_npy(&folder.join("topics.npy"), &(0..TOPICS).map(direction).collect::<Vec<_>>())?;
    write_whitening(&folder)?;
    write_documents(&folder, &documents, random)?;
    write_benchmark(&folder, &documents)?;
    write_pairs(&folder, &model, random)?;
    pages::write(&folder, random)?;
    crawl::write(&folder, random)?;
    chat::write(&folder, random)?;
    languages::write_model(&folder, random)?;
    web::write(&folder, random)
}

fn sentences(subject: usize, count: usize, random: &mut Rng) -> String {
    sentences_from(&SUBJECTS[subject].1, count, random)
}

fn sentences_from(phrases: &[&str; 4], count: usize, random: &mut Rng) -> String {
    let mut sentence = || {
        let phrases = phrases.map(|list| list.split('|').collect::<Vec<_>>());
        phrases.map(|list| list[random.u32(..list.len() as u32) as usize]).join(" ") + "."
    };
    (0..count).map(|_| sentence()).collect::<Vec<_>>().join(" ")
}

fn document(id: usize, random: &mut Rng) -> Document {
    let (subject, length) = (random.u32(..TOPICS as u32) as usize, random.u32(6..10) as usize);
    let text = sentences(subject, length, random);
    match id % 20 {
        3 => Document { subject: SPAM, kind: "spam", text: sentences(SPAM, length, random) },
        7 => Document { subject, kind: "spliced", text: text + "\n" + &sentences((subject + 1) % TOPICS, 6, random) },
        11 if id < 100 => Document { subject, kind: "benchmark", text },
        _ => Document { subject, kind: "clean", text },
    }
}

fn train_tokenizer(texts: Vec<&str>, special_tokens: &[&str]) -> Result<Tokenizer> {
    let mut tokenizer = Tokenizer::new(BPE::default());
    let bytes = ByteLevel::default().add_prefix_space(false);
    tokenizer.with_pre_tokenizer(Some(bytes)).with_decoder(Some(bytes));
    let trainer = BpeTrainer::builder()
        .show_progress(false)
        .vocab_size(VOCABULARY)
        .initial_alphabet(ByteLevel::alphabet().into_iter().collect())
        .special_tokens(special_tokens.iter().map(|&text| AddedToken::from(text, true)).collect());
    tokenizer.train(&mut TrainerWrapper::from(trainer.build()), texts.into_iter())?;
    Ok(tokenizer)
}

struct Model {
    tokenizer: Tokenizer,
    vectors: Vec<Vector>,
}

impl Model {
    fn fit(documents: &[Document], random: &mut Rng) -> Result<Self> {
        let texts = documents.iter().map(|document| document.text.as_str()).collect();
        let tokenizer = train_tokenizer(texts, &["<|endoftext|>"])?;

        let mut uses = vec![[false; SUBJECTS.len()]; tokenizer.get_vocab_size(true)];
        for document in documents.iter().filter(|document| document.kind != "spliced") {
            for &id in tokenizer.encode(document.text.as_str(), false)?.get_ids() {
                uses[id as usize][document.subject] = true;
            }
        }
        let vectors = uses.iter().map(|used| {
            let subjects: Vec<usize> = (0..SUBJECTS.len()).filter(|&subject| used[subject]).collect();
            // A token that several subjects use says nothing of any.
            let meaning = if let [only] = subjects[..] { direction(only) } else { vec![0.0; WIDTH] };
            noisy(&meaning, 0.25, random)
        });
        Ok(Self { vectors: vectors.collect(), tokenizer })
    }

    fn embed(&self, text: &str) -> Result<Vector> {
        let encoding = self.tokenizer.encode(text, false)?;
        let sum = |i| encoding.get_ids().iter().map(|&id| self.vectors[id as usize][i]).sum::<f32>();
        Ok((0..WIDTH).map(|i| sum(i) / encoding.len() as f32).collect())
    }
}

/// Unit vectors at right angles, one for each subject.
fn direction(subject: usize) -> Vector {
    (0..WIDTH).map(|i| if i / 4 == subject { 0.5 } else { 0.0 }).collect()
}

fn scaled(vector: &[f32], factor: f32) -> Vector {
    vector.iter().map(|value| value * factor).collect()
}

fn noisy(vector: &[f32], amount: f32, random: &mut Rng) -> Vector {
    vector.iter().map(|value| value + amount * (2.0 * random.f32() - 1.0)).collect()
}

/// With the vectors of an "old" and a "new" model, which a projection relates except in the rows that drifted.
fn write_documents(folder: &Path, documents: &[Document], random: &mut Rng) -> Result<()> {
    let projection: Vec<Vector> = (0..WIDTH).map(|_| noisy(&[0.0; OLD_WIDTH], 0.2, random)).collect();
    let bias = noisy(&[0.0; WIDTH], 0.1, random);
    write_safetensors(&folder.join("projection.safetensors"), "weight", &projection, Some(&bias))?;

    for (file, documents) in documents.chunks(DOCUMENTS / FILES).enumerate() {
        let ids: Vec<i64> = (file * documents.len()..).take(documents.len()).map(|id| id as i64).collect();
        let drifted: Vec<bool> = ids.iter().map(|id| id % 25 == 9).collect();
        let old: Vec<Vector> = ids.iter().map(|_| noisy(&[0.0; OLD_WIDTH], 1.0, random)).collect();
        let new = old.iter().zip(&drifted).map(|(old, &drifted)| {
            let dot = |row: &Vector| row.iter().zip(old).map(|(w, x)| w * x).sum::<f32>();
            let projected: Vector = projection.iter().zip(&bias).map(|(row, bias)| dot(row) + bias).collect();
            noisy(&projected, if drifted { 0.5 } else { 0.01 }, random)
        });
        let new: Vec<Vector> = new.collect();
        let columns = vec![
            ("id", Arc::new(Int64Array::from(ids)) as ArrayRef),
            ("text", strings(documents.iter().map(|document| document.text.as_str()))),
            ("embedding", vectors(&old)),
            ("reference", vectors(&new)),
            ("subject", strings(documents.iter().map(|document| SUBJECTS[document.subject].0))),
            ("kind", strings(documents.iter().map(|document| document.kind))),
            ("drifted", Arc::new(BooleanArray::from(drifted))),
        ];
        write_parquet(&folder.join(format!("documents/part-{file}.parquet")), columns)?;
    }
    Ok(())
}

fn write_benchmark(folder: &Path, documents: &[Document]) -> Result<()> {
    let texts = documents.iter().filter(|document| document.kind == "benchmark").map(|document| document.text.as_str());
    write_parquet(&folder.join("benchmark.parquet"), vec![("text", strings(texts))])
}

/// A real model's layer is fitted to its windows. These vectors need less: the layer keeps the subjects' directions,
/// and subtracts their mean.
fn write_whitening(folder: &Path) -> Result<()> {
    let subjects: Vec<Vector> = (0..SUBJECTS.len()).map(direction).collect();
    let bias = [-1.0 / SUBJECTS.len() as f32; SUBJECTS.len()];
    write_safetensors(&folder.join("whitening.safetensors"), "weight", &subjects, Some(&bias))
}

/// An "image" is the vector of a sentence, a little disturbed. One caption in ten is of something else.
fn write_pairs(folder: &Path, model: &Model, random: &mut Rng) -> Result<()> {
    let mismatched: Vec<bool> = (0..PAIRS).map(|id| id % 10 == 4).collect();
    let (mut captions, mut caption_vectors, mut image_vectors) = (Vec::new(), Vec::new(), Vec::new());
    for (id, &mismatched) in mismatched.iter().enumerate() {
        let shown = sentences(id % TOPICS, 1, random);
        image_vectors.push(noisy(&model.embed(&shown)?, 0.05, random));
        let caption = if mismatched { sentences((id + 1) % TOPICS, 1, random) } else { shown };
        caption_vectors.push(model.embed(&caption)?);
        captions.push(caption);
    }
    let columns = vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..PAIRS as i64)) as ArrayRef),
        ("caption", strings(captions.iter().map(String::as_str))),
        ("caption_embedding", vectors(&caption_vectors)),
        ("image_embedding", vectors(&image_vectors)),
        ("mismatched", Arc::new(BooleanArray::from(mismatched))),
    ];
    write_parquet(&folder.join("pairs.parquet"), columns)
}

fn strings<'a>(rows: impl Iterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(rows))
}

fn vectors(rows: &[Vector]) -> ArrayRef {
    let lists = rows.iter().map(|row| Some(row.iter().copied().map(Some)));
    Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(lists, rows[0].len() as i32))
}

fn write_parquet(path: &Path, columns: Vec<(&str, ArrayRef)>) -> Result<()> {
    let rows = RecordBatch::try_from_iter(columns)?;
    let properties = WriterProperties::builder()
        .set_created_by("rocpipe sample data".to_owned())
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false);
    let mut writer = ArrowWriter::try_new(File::create(path)?, rows.schema(), Some(properties.build()))?;
    writer.write(&rows)?;
    writer.close()?;
    Ok(())
}

fn write_safetensors(path: &Path, name: &str, matrix: &[Vector], bias: Option<&[f32]>) -> Result<()> {
    let view = |shape, values| TensorView::new(safetensors::Dtype::F32, shape, bytemuck::cast_slice(values));
    let values = matrix.concat();
    let mut tensors = vec![(name, view(vec![matrix.len(), matrix[0].len()], &values)?)];
    if let Some(bias) = bias {
        tensors.push(("bias", view(vec![bias.len()], bias)?));
    }
    Ok(fs::write(path, safetensors::serialize(tensors, None)?)?)
}

fn write_npy(path: &Path, matrix: &[Vector]) -> Result<()> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {WIDTH}), }}", matrix.len());
    // With the ten bytes before it, this puts the values at 128.
    let header = format!("{header:117}\n");
    let values = matrix.concat();
    let length = (header.len() as u16).to_le_bytes();
    Ok(fs::write(path, [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), bytemuck::cast_slice(&values)].concat())?)
}
