//! Raw shards of a crawl, with something for every stage of `pipelines/pretraining.toml` to drop, and the benchmark
//! that some of their pages quote.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::languages::LANGUAGES;
use crate::{Result, SPAM, TOPICS, sentences, sentences_from};

const PAGES: usize = 600;
const SHARDS: usize = 3;
const QUESTIONS: usize = 12;

pub fn write(folder: &Path, random: &mut Rng) -> Result<()> {
    let questions: Vec<[String; 2]> = (0..QUESTIONS).map(question).collect();
    let items = questions.iter().map(|[question, answer]| json!({ "question": question, "answer": answer }));
    fs::create_dir_all(folder.join("evals"))?;
    fs::write(folder.join("evals/arithmetic.jsonl"), json_lines(items))?;

    let (mut clean, mut rows) = (Vec::new(), Vec::new());
    for id in 0..PAGES {
        let (kind, text) = page(id, &clean, &questions, random);
        rows.push(json!({ "id": id, "kind": kind, "text": text, "url": format!("https://example.org/notes/{id}") }));
        if kind == "clean" {
            clean.push(text);
        }
    }
    fs::create_dir_all(folder.join("web"))?;
    for (shard, rows) in rows.chunks(PAGES / SHARDS).enumerate() {
        let compressed = zstd::encode_all(json_lines(rows.iter().cloned()).as_bytes(), 19)?;
        fs::write(folder.join(format!("web/shard-{shard}.jsonl.zst")), compressed)?;
    }
    Ok(())
}

/// A page's kind and text. A copy is of one of the `earlier` pages.
fn page(id: usize, earlier: &[String], questions: &[[String; 2]], random: &mut Rng) -> (&'static str, String) {
    let lines: Vec<String> = (0..TOPICS).map(|line| sentences((id + line) % TOPICS, 3, random)).collect();
    let text = format!("Notes of the week, number {id}.\n{}", lines.join("\n"));
    let original = |random: &mut Rng| &earlier[random.u32(..earlier.len() as u32) as usize];
    match id % 50 {
        4 | 14 | 24 | 34 => ("german", sentences_from(&LANGUAGES[1].1, 12, random)),
        9 | 29 | 44 => ("french", sentences_from(&LANGUAGES[2].1, 12, random)),
        6 | 26 | 46 => ("short", lines[0].clone()),
        11 | 31 => ("repetitive", text + &format!("\n{}", sentences(SPAM, 1, random)).repeat(8)),
        16 => ("code", text + "\nfunction show(menu) { menu.hidden = false; }"),
        21 | 41 => ("headlines", text.replace(". ", "\n").replace('.', "")),
        2 | 22 | 42 => ("cookie_banner", format!("Home\nThis site uses cookies to count its readers.\n{text}")),
        13 | 33 | 48 => ("copy", original(random).clone()),
        18 | 28 | 38 => ("near_copy", format!("{}\nThis was read {id} times.", original(random))),
        36 => ("benchmark", format!("{text}\n{}", questions[id / 50 % QUESTIONS].join(" "))),
        _ => ("clean", text),
    }
}

fn question(id: usize) -> [String; 2] {
    let (trays, rolls, sold) = (3 + id, 12 + id % 5, 7 + 2 * id);
    let question = format!("A shop bakes {trays} trays of {rolls} rolls and sells {sold} by noon. How many are left?");
    [question, format!("Multiply and then subtract, which leaves the shop {} rolls.", trays * rolls - sold)]
}

fn json_lines(rows: impl Iterator<Item = Value>) -> String {
    rows.map(|row| format!("{row}\n")).collect()
}
