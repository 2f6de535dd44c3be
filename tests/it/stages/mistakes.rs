//! A stage that does not fit the schema or its weights is refused before the run, at its line of the pipeline file.

use arrow_schema::DataType;

use super::tensor::{Tensor, safetensors, to_arrow};
use crate::support::data::{strings, table};
use crate::support::{Scratch, repository};

/// A stage as an inline table, and what its mistake must say. `v` is [4], `w` is [3], `m` is [2, 2] and `image` [1, 2,
/// 2].
const MISTAKES: &[(&str, &str)] = &[
    ("op = 'gemm', input = 'w', weights = 'layer'", "its last axis must be 4"),
    ("op = 'gemm', input = 'v', weights = 'absent'", "cannot read"),
    ("op = 'gemm', input = 'v', weights = 'cut'", "neither .npy nor a whole safetensors file"),
    ("op = 'gemm', input = 'v', weights = 'cut.npy'", "is the file whole?"),
    ("op = 'gemm', input = 'v', weights = 'model'", "the layers that `prefix` can pick are conv, fc"),
    (
        "op = 'gemm', input = 'v', weights = 'model', prefix = 'fc'",
        "`fc.bias` has the wrong shape: expected [2], found [4]",
    ),
    ("op = 'gemm', input = 'v', weights = 'model', prefix = 'conv'", "expected [out, in], found [1, 1, 3, 3]"),
    ("op = 'gemm', input = 'v', weights = 'model', prefix = 'cnov'", "are conv, fc; did you mean `conv`?"),
    ("op = 'gemm', input = 'v', weights = 'layer', prefix = 'fc'", "but it has `weight`; remove `prefix`"),
    ("op = 'gemm', input = 'v', weights = 'renamed'", "only weights_t [2, 4]; save the one that you mean as `weight`"),
    (
        "op = 'sheaf', sections = ['v', 'w'], overlaps = [{ pair = [0, 1], left_map = 'model' }]",
        "fc.weight [2, 4]; save the one that you mean as `weight`",
    ),
    ("op = 'embed', input = 'ids', table = 'bert'", "add `prefix = \"embeddings.word_embeddings\"`"),
    ("op = 'embed', input = 'ids', table = 'bert/model.safetensors'", "this is a transformer"),
    ("op = 'embed', input = 'ids', table = 'model'", "the layers that `prefix` can pick are conv, fc"),
    ("op = 'embed', input = 'ids', table = 'renamed'", "save the one that you mean as `embeddings`"),
    (
        "op = 'nearest', input = 'v', references = 'model', column = 'fc'",
        "are fc.weight [2, 4]; did you mean `fc.weight`?",
    ),
    ("op = 'nearest', input = 'v', references = 'huge.npy', column = 'x'", "remove `column`"),
    ("op = 'gemm', input = 'v', weights = 'huge.npy', precision = 'f16'", "overflows"),
    ("op = 'gemm', input = 'v', weights = 'layer', activation = 'gelu'", "unknown activation"),
    ("op = 'sheaf', sections = ['v', 'w']", "expected 4, found 3"),
    ("op = 'sheaf', sections = ['v']", "a lone column must be [K, D]"),
    ("op = 'sheaf', sections = ['v', 'm']", "each must be one vector"),
    ("op = 'sheaf', sections = []", "there are no sections"),
    ("op = 'sheaf', sections = ['m'], overlaps = [[0, 2]]", "too few sections: expected 3, found 2"),
    ("op = 'sheaf', sections = ['m'], overlaps = [[0, 1, 1]]", "an overlap is of two sections"),
    ("op = 'sheaf', sections = ['m'], overlaps = 'chian'", "did you mean `chain`?"),
    ("op = 'sheaf', sections = ['v', 'w'], overlaps = [{ pair = [0, 1], left = '2..5' }]", "at least 5, found 4"),
    ("op = 'sheaf', sections = ['v', 'w'], overlaps = [{ pair = [0, 1], left = '3..1' }]", "selects no values"),
    ("op = 'sheaf', sections = ['v', 'w'], overlaps = [{ pair = [0, 1], right_map = 'huge.npy' }]", "gives its map"),
    ("op = 'sheaf', sections = ['v', 'w'], overlaps = [{ pair = [0, 1], left_map = 'layer' }]", "a map has no `bias`"),
    (
        "op = 'sheaf', sections = ['v'], glue = 'g', overlaps = [{ pair = [0, 0], left_map = 'huge.npy', right = [0, 1] }]",
        "glued",
    ),
    ("op = 'sheaf', sections = ['v', 'v'], overlaps = 'cuts'", "separate columns cannot be cut"),
    ("op = 'sheaf', sections = ['m'], overlaps = 'cuts', min_sections = 0", "use 1 or more"),
    ("op = 'sheaf', sections = ['m'], overlaps = 'cuts', glue = 'mean'", "cuts cannot be glued"),
    ("op = 'sheaf', sections = ['m'], min_sections = 2", "goes with `overlaps = \"cuts\"`"),
    ("op = 'sheaf', sections = ['m'], metric = 'padic', prime = 9", "9 is not a prime"),
    ("op = 'sheaf', sections = ['m'], metric = 'padic', digits = 0", "use 8 or 16"),
    ("op = 'sheaf', sections = ['m'], prime = 3", "goes with `metric = \"padic\"`"),
    ("op = 'sheaf', sections = ['m'], tolerance = nan", "use 0 or more"),
    ("op = 'embed', input = 'v', table = 'huge.npy'", "a list of token ids"),
    ("op = 'embed', input = 'text', table = 'huge.npy'", "put a `tokenize` stage first"),
    ("op = 'embed', input = 'ids', table = 'huge.npy'", "the table has 2 rows"),
    ("op = 'embed', input = 'ids', table = '.'", "a Model2Vec folder has"),
    ("op = 'embed', input = 'ids', table = 'huge.npy', window = 0", "`window` cannot be 0"),
    ("op = 'embed', input = 'ids', table = 'huge.npy', stride = 2", "add `window`"),
    ("op = 'nearest', input = 'v', references = 'huge.npy', k = 3", "use 1 to 2"),
    ("op = 'nearest', input = 'w', references = 'huge.npy'", "the references are [2, 4]"),
    ("op = 'nearest', input = 'v', references = 'nan.npy'", "row 0 holds NaN"),
    ("op = 'nearest', input = 'v', references = 'layer'", "it has bias, weight"),
    ("op = 'nearest', input = 'v', references = 'in.parquet'", "set `column`"),
    ("op = 'nearest', input = 'v', references = 'cut.parquet'", "damaged Parquet"),
    ("op = 'add', input = 'v', other = 'w'", "one shape must equal or end with the other"),
    ("op = 'batch_norm', input = 'v', weights = 'layer'", "no tensor `running_mean`"),
    ("op = 'conv2d', input = 'v', weights = 'model', prefix = 'conv'", "it must be [1, H, W]"),
    ("op = 'conv2d', input = 'image', weights = 'model', prefix = 'conv'", "smaller than the kernel"),
    ("op = 'conv2d', input = 'image', weights = 'model', prefix = 'conv', stride = 0", "a number from 1"),
    ("op = 'filter', column = 'text'", "a filter needs one condition"),
    ("op = 'filter', column = 'text', min = 1", "it holds text"),
    ("op = 'filter', column = 'count', equals = 'one'", "it holds numbers"),
    ("op = 'filter', column = 'count', min = 2, max = 1", "`max` is below `min`"),
    ("op = 'filter', column = 'ids', min = 2", "one value a row"),
];

#[test]
fn each_mistake_is_shown_at_its_line() {
    let scratch = Scratch::new();
    let filled = |shape: &[usize], value| Tensor::new(shape, vec![value; shape.iter().product()]);
    let vector = |len| to_arrow(&[Some(filled(&[len], 1.0))], &DataType::Float32);
    let columns = [("v", 4), ("w", 3), ("m", 4), ("image", 4)].map(|(name, len)| (name, vector(len)));
    scratch.write_parquet("in.parquet", &table([&columns[..], &[("text", strings([Some("a")]))]].concat()));
    let (matrix, kernel) = (filled(&[2, 4], 1e6), filled(&[1, 1, 3, 3], 1.0));
    let layer = safetensors(&[("weight", &matrix), ("bias", &filled(&[2], 1.0))]);
    scratch.write("cut", &layer[..layer.len() - 1]);
    scratch.write("layer", layer);
    scratch.write(
        "model",
        safetensors(&[("fc.weight", &matrix), ("fc.bias", &filled(&[4], 1.0)), ("conv.weight", &kernel)]),
    );
    scratch.write("renamed", safetensors(&[("weights_t", &matrix)]));
    let bert = ["position_ids", "position_embeddings.weight", "word_embeddings.weight"]
        .map(|name| format!("embeddings.{name}"));
    scratch.write("bert/model.safetensors", safetensors(&bert.each_ref().map(|name| (name.as_str(), &matrix))));
    scratch.write("bert/config.json", "{}");
    scratch.write("bert/tokenizer.json", "{}");
    scratch.write("huge.npy", matrix.npy());
    scratch.write("cut.npy", matrix.npy().split_last().unwrap().1);
    scratch.write("nan.npy", filled(&[2, 4], f64::NAN).npy());
    scratch.write("cut.parquet", "PAR1 and no more");

    let tokenizer = repository("sample-data/tokenizer.json");
    let mut pipeline = format!(
        "input.path = 'in.parquet'\noutput.path = 'out'
        input.tensors = {{ v.shape = [4], w.shape = [3], m.shape = [2, 2], image.shape = [1, 2, 2] }}
        stage = [{{ op = 'tokenize', input = 'text', output = 'ids', count = 'count', tokenizer = {tokenizer:?} }},\n"
    );
    let first_line = pipeline.lines().count() + 1;
    for (index, (keys, _)) in MISTAKES.iter().enumerate() {
        let output = if keys.contains("'filter'") { String::new() } else { format!(", output = 'y{index}'") };
        pipeline += &format!("{{ {keys}{output} }},\n");
    }
    let report = scratch.run(&(pipeline + "]")).fails(2).stderr;
    for ((keys, message), line) in MISTAKES.iter().zip(first_line..) {
        let place = format!("pipeline.toml:{line}:");
        let found = report.split("\n\n").any(|mistake| mistake.contains(&place) && mistake.contains(message));
        assert!(found, "{keys} should give {message:?} at line {line}:\n{report}");
    }
    assert_eq!(scratch.files("out"), [""; 0]);
}
