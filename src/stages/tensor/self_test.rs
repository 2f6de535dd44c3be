//! Small stages that between them reach every path of the tensor kernels, each run on the device and on the CPU.

use std::fs;
use std::io;
use std::path::Path;

use half::{bf16, f16};
use safetensors::tensor::TensorView;

use crate::batch::{Element, HostColumn, LayoutBuilder};
use crate::error::Result;
use crate::gpu::Precision::{Bf16, F16, F32};
use crate::gpu::SelfTestCase;
use crate::stages::self_test::Fixture;

const ROWS: usize = 6;

/// Each case's op, subjects and keys. [`columns`] and [`write_files`] make the columns and files that the keys name.
const CASES: &[(&str, &[&str], &str)] = &[
    ("gemm", SelfTestCase::products(F32), "input = 'f32', weights = 'w', prefix = 'wide', activation = 'relu'"),
    ("gemm", SelfTestCase::products(F16), "input = 'f32', weights = 'w', prefix = 'wide', precision = 'f16'"),
    ("gemm", SelfTestCase::products(Bf16), "input = 'f16', weights = 'w', prefix = 'wide', precision = 'bf16'"),
    ("gemm", SelfTestCase::products(F32), "input = 'odd', weights = 'w', prefix = 'odd'"),
    ("gemm", &["tensor"], "input = 'bf16', weights = 'w', prefix = 'thin', precision = 'f16'"),
    ("gemm", &["tensor"], "input = 'odd', weights = 'map', precision = 'bf16'"),
    ("sheaf", &["sheaf"], "sections = ['stack'], tolerance = 20.0, glue = 'glued'"),
    ("sheaf", &["sheaf"], "sections = ['stack'], overlaps = 'all', metric = 'cosine'"),
    ("sheaf", &["sheaf"], "sections = ['stack'], overlaps = 'cuts'"),
    ("sheaf", &["sheaf"], "sections = ['windows'], overlaps = 'cuts', min_sections = 3, metric = 'cosine'"),
    ("sheaf", &["sheaf"], "sections = ['f32', 'special'], metric = 'l2'"),
    ("sheaf", &["sheaf"], "sections = ['bf16', 'bf16', 'f16', 'special'], overlaps = 'all', metric = 'linf'"),
    ("sheaf", &["sheaf"], "sections = ['f16', 'f32', 'special'], metric = 'ulp'"),
    ("sheaf", &["sheaf"], "sections = ['i64', 'u64', 'f16', 'special'], metric = 'padic', prime = 3"),
    ("sheaf", &["sheaf"], "sections = ['i64', 'u64']"),
    (
        "sheaf",
        &["sheaf"],
        "sections = ['odd', 'f32'], glue = 'glued', overlaps = [{ pair = [0, 1], left = [6, 0], right = '3..5' }]",
    ),
    (
        "sheaf",
        &["sheaf"],
        "sections = ['odd', 'f16'], overlaps = [{ pair = [0, 1], left_map = 'map', right = [9, 1] }]",
    ),
    ("embed", &["embed"], "input = 'ids', table = 'model/model.safetensors', window = 150, stride = 100"),
    ("embed", &["embed"], "input = 'ids', table = 'model'"),
    ("embed", &["embed"], "input = 'text', table = 'model'"),
    ("nearest", &["nearest"], "input = 'odd', references = 'w', column = 'many', k = 3"),
    ("nearest", &["nearest"], "input = 'special', references = 'w', column = 'wide.weight', metric = 'l2', k = 2"),
    ("nearest", &["nearest"], "input = 'f16', references = 'w', column = 'wide.weight', metric = 'dot'"),
    ("relu", &["tensor"], "input = 'special'"),
    ("add", &["layers/add"], "input = 'stack', other = 'f32'"),
    ("normalize", &["layers/normalize"], "input = 'stack'"),
    ("batch_norm", &["layers/batch_norm"], "input = 'image', weights = 'w', prefix = 'norm'"),
    (
        "conv2d",
        &["layers/im2col", "layers/channels_first"],
        "input = 'image', weights = 'w', prefix = 'conv', stride = [2, 1], padding = 1",
    ),
];

const TOKENIZER: &str = r###"{"pre_tokenizer": {"type": "BertPreTokenizer"}, "model": {
    "type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9,
    "vocab": {"a": 0, "b": 1, "?": 2, "é": 3}
}}"###;
const PHRASE: &str = "a é b z ";

const TENSORS: &[(&str, &[usize])] = &[
    ("wide.weight", &[16, 24]),
    ("wide.bias", &[16]),
    ("odd.weight", &[5, 7]),
    ("odd.bias", &[5]),
    ("thin.weight", &[1, 24]),
    ("thin.bias", &[1]),
    ("many", &[600, 7]),
    ("norm.running_mean", &[2]),
    ("norm.running_var", &[2]),
    ("conv.weight", &[5, 2, 3, 2]),
];

const FIXTURE: Fixture = Fixture { write_files, columns };

pub fn cases() -> Vec<SelfTestCase> {
    CASES.iter().map(|&(op, subjects, keys)| FIXTURE.case(op, subjects, format!("{keys}, output = 'y'"))).collect()
}

fn write_files(folder: &Path) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut save = |name: &str, tensors: &[(&str, &[usize])]| {
        let mut fill = |shape: &[usize]| (0..shape.iter().product()).map(|_| random.f32()).collect();
        let values: Vec<Vec<f32>> = tensors.iter().map(|(_, shape)| fill(shape)).collect();
        let views = tensors.iter().zip(&values).map(|(&(name, shape), values)| {
            Ok((name, TensorView::new(safetensors::Dtype::F32, shape.to_vec(), bytemuck::cast_slice(values))?))
        });
        let bytes = views.collect::<Result<Vec<_>, _>>().and_then(|views| safetensors::serialize(views, None));
        fs::write(folder.join(name), bytes.map_err(io::Error::other)?)
    };
    fs::create_dir(folder.join("model"))?;
    save("w", TENSORS)?;
    save("map", &[("weight", &[2, 7])])?;
    save("model/model.safetensors", &[("embeddings", &[9, 261]), ("weights", &[9])])?;
    fs::write(folder.join("model/config.json"), r#"{"normalize": true, "max_length": 70}"#)?;
    fs::write(folder.join("model/tokenizer.json"), TOKENIZER)
}

/// A column in which row `null` is null.
fn column<T: Element>(
    null: usize,
    shape: impl Fn(usize) -> Vec<usize>,
    value: impl FnMut() -> T,
) -> Result<HostColumn> {
    let mut layout = LayoutBuilder::new(shape(0).len(), ROWS);
    (0..ROWS).for_each(|row| if row == null { layout.push_null() } else { layout.push(&shape(row)) });
    let layout = layout.finish()?;
    let values = std::iter::repeat_with(value).take(layout.values()).collect();
    Ok(HostColumn::from_vec(layout, values))
}

fn columns() -> Result<Vec<(&'static str, HostColumn)>> {
    let (mut random, mut integers) = (fastrand::Rng::with_seed(2), fastrand::Rng::with_seed(3));
    let mut float = || random.f32() * 2.0 - 1.0;
    let (vector, mut place) = (|_| vec![24], 0);
    let mut text = PHRASE.bytes().cycle();
    let special = || {
        place += 1;
        [(3, f32::NAN), (30, f32::INFINITY), (60, 1e30)]
            .into_iter()
            .find(|(at, _)| *at == place)
            .map_or(-0.5, |(_, x)| x)
    };
    Ok(vec![
        ("f32", column(1, vector, &mut float)?),
        ("f16", column(2, vector, || f16::from_f32(float()))?),
        ("bf16", column(ROWS, vector, || bf16::from_f32(float()))?),
        ("special", column(ROWS, vector, special)?),
        // One row is of the wrong width.
        ("odd", column(0, |row| vec![if row == 3 { 2 } else { 7 }], || f64::from(float()))?),
        ("stack", column(4, |row| vec![row, 24], || f16::from_f32(float()))?),
        ("image", column(1, |row| vec![2, 3 + row / 4, 5], || integers.u8(..4))?),
        ("ids", column(1, |row| vec![row * 61], || integers.u16(..9))?),
        ("text", column(2, |row| vec![row * 5 * PHRASE.len()], || text.next().unwrap_or_default())?),
        ("i64", column(ROWS, vector, || integers.i64(i64::MIN / 9..0) * 9)?),
        ("u64", column(ROWS, vector, || integers.u64(..u64::MAX / 9) * 9)?),
        ("windows", column(2, |row| vec![row * 4, 3 + row % 2], &mut float)?),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Batch;
    use crate::cancel::Cancel;
    use crate::error::Error;
    use crate::gpu::HostPool;

    /// Runs one stage on the CPU, on a batch that `prepare` has set up.
    fn run(op: &str, keys: &str, prepare: impl FnOnce(&mut Batch)) -> Result<()> {
        let case = FIXTURE.build(op, &format!("output = 'y', {keys}")).unwrap();
        let mut batch = case.batch(&HostPool::new(0));
        prepare(&mut batch);
        case.stage.run(&mut batch)
    }

    /// These ops look at the flag only in their inner loops, so a loop without a check would run to its end.
    #[test]
    fn the_inner_loops_of_long_ops_stop_when_the_run_is_cancelled() {
        let cancel = Cancel::default();
        cancel.request();
        for (op, _, keys) in
            CASES.iter().filter(|(op, ..)| ["gemm", "sheaf", "embed", "nearest", "conv2d"].contains(op))
        {
            let outcome = run(op, keys, |batch| batch.set_cancel(&cancel));
            assert!(matches!(outcome, Err(Error::Cancelled)), "{op}, {keys}: {outcome:?}");
        }
    }

    /// In each case the outputs are within the limit, and the scratch memory is not.
    #[test]
    fn scratch_memory_counts_against_the_batch_limit() {
        let long_selection = format!("{:?}", [0; 100]);
        let gathered = format!(
            "sections = ['f32'], overlaps = [{{ pair = [0, 0], left = {long_selection}, right = {long_selection} }}]"
        );
        for (op, keys, limit) in [
            ("gemm", "input = 'f16', weights = 'w', prefix = 'thin'", 100),
            ("nearest", "input = 'f16', references = 'w', column = 'wide.weight'", 100),
            ("conv2d", "input = 'image', weights = 'w', prefix = 'conv', stride = 9", 200),
            ("sheaf", &gathered, 100),
            ("sheaf", "sections = ['stack'], overlaps = 'cuts'", 100),
            ("sheaf", "sections = ['f32', 'special'], glue = 'glued'", 600),
        ] {
            let outcome = run(op, keys, |batch| batch.set_max_array_bytes(limit));
            assert!(matches!(outcome, Err(Error::TooLarge { .. })), "{op}, {keys}: {outcome:?}");
            run(op, keys, |batch| batch.set_max_array_bytes(4000)).unwrap();
        }
    }
}
