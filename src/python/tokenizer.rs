//! Our tokenizer on the CPU, for the models of `rocpipe.models`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, Int32Array, LargeListArray, LargeStringArray, make_array};
use arrow_buffer::OffsetBuffer;
use arrow_data::ArrayData;
use arrow_pyarrow::PyArrowType;
use arrow_schema::DataType;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::batch::item;
use crate::cancel::Cancel;
use crate::engine::cores;
use crate::memory::MIB;
use crate::tokenizer::{self, ParseOptions, PostProcessor, RowOutcome, Tokenizer};

const CACHE_BYTES: usize = 4 * MIB;
const ROWS_PER_TASK: usize = 64;

#[pyclass(frozen)]
pub struct ModelTokenizer {
    tokenizer: Tokenizer,
    post_processor: PostProcessor,
}

#[pymethods]
impl ModelTokenizer {
    /// `json` is a `tokenizer.json`. As in `transformers`, special tokens are added, and matched in the text.
    #[new]
    fn load(py: Python, json: &str, max_tokens: Option<usize>) -> PyResult<Self> {
        let load = || {
            let options = ParseOptions { match_special: true, pattern: None };
            let tokenizer =
                tokenizer::parse("tokenizer.json", json.as_bytes(), options).map_err(|it| it.to_string())?;
            let mut post_processor = tokenizer.post_processor()?;
            post_processor.max_text_tokens = max_tokens.map(|max| max.saturating_sub(post_processor.special_tokens()));
            match post_processor.max_text_tokens {
                Some(0) => Err("`max_tokens` leaves no room for text beside the special tokens".to_owned()),
                _ => Ok(Self { tokenizer, post_processor }),
            }
        };
        py.detach(load).map_err(PyValueError::new_err)
    }

    /// The special tokens that end every row.
    #[getter]
    fn suffix(&self) -> Vec<u32> {
        self.post_processor.suffix.clone()
    }

    /// Takes large strings. Returns their ids, of which a null has none, and the number of rows that were cut.
    fn encode(&self, py: Python, texts: PyArrowType<ArrayData>) -> PyResult<(PyArrowType<ArrayData>, usize)> {
        let texts = make_array(texts.0);
        let texts = texts.as_string_opt::<i64>().ok_or_else(|| PyValueError::new_err("expected large strings"))?;
        let encode = || {
            let starts = (0..texts.len()).into_par_iter().step_by(ROWS_PER_TASK);
            let slices = starts.map(|start| texts.slice(start, ROWS_PER_TASK.min(texts.len() - start)));
            // The global pool would have no threads after a fork. These give way to the thread that feeds the GPU.
            let pool = rayon::ThreadPoolBuilder::new().num_threads(cores().div_ceil(2));
            let pool = pool.start_handler(|_| _ = rustix::process::nice(10)).build().map_err(|it| it.to_string())?;
            let tasks = pool.install(|| slices.map(|texts| self.encode_rows(&texts)).collect::<Result<Vec<_>, _>>())?;
            let offsets = OffsetBuffer::from_lengths(tasks.iter().flat_map(|task| task.lengths.iter().copied()));
            let ids = Int32Array::from_iter_values(tasks.iter().flat_map(|task| task.ids.iter().map(|&id| id as i32)));
            let lists = LargeListArray::new(item(DataType::Int32), offsets, Arc::new(ids), None);
            Ok((PyArrowType(lists.into_data()), tasks.iter().map(|task| task.rows_cut).sum()))
        };
        py.detach(encode).map_err(|cause: String| PyValueError::new_err(cause))
    }
}

#[derive(Default)]
struct EncodedRows {
    ids: Vec<u32>,
    lengths: Vec<usize>,
    rows_cut: usize,
}

impl ModelTokenizer {
    fn encode_rows(&self, texts: &LargeStringArray) -> Result<EncodedRows, String> {
        let (cancel, mut rows) = (Cancel::default(), EncodedRows::default());
        let mut encoder = self.tokenizer.encoder(CACHE_BYTES, &cancel);
        for text in texts {
            let start = rows.ids.len();
            match text.map(|text| encoder.encode(text, &mut rows.ids)).transpose().map_err(|it| it.to_string())? {
                Some(RowOutcome::Encoded { .. }) => {
                    rows.rows_cut += usize::from(self.post_processor.apply(&mut rows.ids, start))
                }
                Some(RowOutcome::Unencodable(cause) | RowOutcome::NeedsMemory(cause)) => {
                    return Err(format!("the tokenizer cannot encode a row: {cause}"));
                }
                None => {}
            }
            rows.lengths.push(rows.ids.len() - start);
        }
        Ok(rows)
    }
}
