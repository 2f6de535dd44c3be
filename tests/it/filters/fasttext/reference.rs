//! fastText's prediction in its plainest form: every feature is listed, and everything is computed in `f64`.

use super::writer::{Loss, ModelContents};

/// Every label's probability, or `None` if the text has no feature.
pub fn probabilities(model: &ModelContents, text: &str) -> Option<Vec<f64>> {
    let rows = features(model, text);
    let mean =
        |column: usize| rows.iter().map(|&row| f64::from(model.input[row][column])).sum::<f64>() / rows.len() as f64;
    let mean: Vec<f64> = (0..model.output[0].len()).map(mean).collect();
    let logits = model.output.iter().map(|row| row.iter().zip(&mean).map(|(&a, b)| f64::from(a) * b).sum::<f64>());
    let total: f64 = logits.clone().map(f64::exp).sum();
    let from_table = |logit: f64| match logit.abs() > 8.0 {
        true => f64::from(logit > 0.0),
        false => sigmoid(((logit + 8.0) * 32.0).trunc() / 32.0 - 8.0),
    };
    (!rows.is_empty()).then(|| match model.loss {
        Loss::Softmax => logits.map(|logit| logit.exp() / total + 1e-5).collect(),
        Loss::OneVsAll => logits.map(|logit| from_table(logit) + 1e-5).collect(),
        Loss::Hierarchical => down_the_tree(model, logits),
    })
}

fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// Joins the two rarest groups of labels until one is left. Each join uses the next logit.
fn down_the_tree(model: &ModelContents, logits: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut probabilities = vec![1.0; model.labels.len()];
    // Of equal counts, joined groups go first, oldest first, and then single labels, last first.
    let single = |(label, (_, count)): (usize, &(String, u64))| (*count, usize::MAX - label, vec![label]);
    let mut groups: Vec<_> = model.labels.iter().enumerate().map(single).collect();
    for (age, logit) in logits.take(model.labels.len() - 1).enumerate() {
        groups.sort();
        let (first, second) = (groups.remove(0), groups.remove(0));
        first.2.iter().for_each(|&label| probabilities[label] *= 1.0 - sigmoid(logit) + 1e-5);
        second.2.iter().for_each(|&label| probabilities[label] *= sigmoid(logit) + 1e-5);
        groups.push((first.0 + second.0, age, [first.2, second.2].concat()));
    }
    probabilities
}

fn hash(text: &str) -> u32 {
    text.bytes().fold(2_166_136_261, |hash, byte| (hash ^ i32::from(byte as i8) as u32).wrapping_mul(16_777_619))
}

/// The row of the input matrix for each feature.
fn features(model: &ModelContents, text: &str) -> Vec<usize> {
    let known = |word: &str| model.words.iter().position(|known| known == word);
    let is_label = |word: &str| word.starts_with("__label__") || model.labels.iter().any(|(label, _)| label == word);
    let words = text.split([' ', '\n', '\r', '\t', '\x0b', '\x0c', '\0']).take_while(|&word| word != "</s>");
    let words = words.filter(|word| !word.is_empty() && (known(word).is_some() || !is_label(word)));
    let words: Vec<&str> = words.chain(["</s>"]).collect();

    let mut hashes = Vec::new();
    for word in &words[..words.len() - 1] {
        let chars: Vec<char> = format!("<{word}>").chars().collect();
        for n in model.char_ngrams[0].max(1)..=model.char_ngrams[1] {
            let chars = if n == 1 { &chars[1..chars.len() - 1] } else { &chars };
            hashes.extend(chars.windows(n as usize).map(|ngram| u64::from(hash(&String::from_iter(ngram)))));
        }
    }
    for n in 2..=model.word_ngrams as usize {
        let step = |sum: i64, word: &&str| sum.wrapping_mul(116_049_371).wrapping_add((hash(word) as i32).into());
        hashes.extend(words.windows(n).map(|ngram| ngram.iter().fold(0, step) as u64));
    }
    let buckets = hashes.into_iter().map(|hash| (hash % u64::from(model.buckets)) as u32);
    let ngram_rows = buckets.filter_map(|bucket| match &model.kept_buckets {
        Some(kept) => kept.iter().position(|&kept| kept == bucket),
        None => Some(bucket as usize),
    });
    words.iter().filter_map(|word| known(word)).chain(ngram_rows.map(|row| model.words.len() + row)).collect()
}
