//! The `fasttext` op: a text column in, each row's label and score out. The classifier is [`crate::fasttext`].

mod device;
mod host;
pub mod self_test;

use std::sync::Arc;

use self::host::FastText;
use crate::batch::{DType, TensorType};
use crate::fasttext::Model;
use crate::plan::{ColumnKind, Located, Scope, Stage, Table, suggestion};
use crate::tensor::weights;

/// How many of a model's labels a mistake lists.
const LABELS_SHOWN: usize = 12;

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(&["op", "input", "output", "model", "label"]);
    scope.keep_inputs();
    let text = Scope::name(table, "input").and_then(|name| scope.text(&name));
    let outputs = Scope::name(table, "output").and_then(|name| {
        let label = scope.define(&name, ColumnKind::Text)?;
        let name = Located { value: format!("{}_score", name.value), ..name };
        Some((label, scope.define(&name, ColumnKind::Tensor(TensorType::scalar(DType::F32)))?))
    });
    let scored_name = table.optional::<String>("label");

    let (path, bytes) = table.read("model")?;
    let model = weights::report(table, "model", &path, Model::load(bytes))?;
    tracing::debug!(?path, labels = model.labels().len(), loss = model.loss_name(), "loaded a fastText model");
    let scored = match scored_name {
        Some(name) => Some(find_label(table, &model, &name)?),
        None => None,
    };
    let (label, score) = outputs?;
    Some(Box::new(FastText { model: Arc::new(model), scored, text: text?, label, score }))
}

fn find_label(table: &Table, model: &Model, name: &str) -> Option<usize> {
    model.find_label(name).or_else(|| {
        let labels = model.labels();
        let mut hint = format!("its labels are {}", labels[..labels.len().min(LABELS_SHOWN)].join(", "));
        hint.extend((labels.len() > LABELS_SHOWN).then(|| format!(" and {} more", labels.len() - LABELS_SHOWN)));
        // Models spell one language as `en`, `eng` or `eng_Latn`, so a label that goes on from the name comes first.
        let longer = labels.iter().find(|label| label.starts_with(name));
        let nearest = suggestion(name, longer.map_or(labels, std::slice::from_ref).iter().map(String::as_str));
        hint.extend(nearest.map(|nearest| format!("; {nearest}")));
        table.mistake("label", format!("the model has no label `{name}`"), hint);
        None
    })
}
