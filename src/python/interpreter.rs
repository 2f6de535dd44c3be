//! Calls the functions of `python` stages, through `_functions.Functions`.

use std::time::Duration;

use arrow_array::{RecordBatch, make_array};
use arrow_data::ArrayData;
use arrow_pyarrow::{FromPyArrow, ToPyArrow};
use arrow_schema::SchemaRef;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::plan::{
    Argument, Arguments, Call, CallError, Function, FunctionRequest, ImportMistake, Interpreter, Module, Returned,
};

pyo3::import_exception!(rocpipe._importing, Mistake);
pyo3::import_exception!(rocpipe._results, WrongResult);
pyo3::import_exception!(rocpipe._functions, Closed);
pyo3::import_exception!(rocpipe._functions, WrongArgs);

pub struct PythonInterpreter(pub Py<PyAny>);

impl Interpreter for PythonInterpreter {
    fn import(&self, request: &FunctionRequest) -> Result<Box<dyn Function>, ImportMistake> {
        let import = |py: Python| {
            let module = match &request.module {
                Module::File(path) => path.into_py_any(py)?,
                Module::Dotted(name) => name.into_py_any(py)?,
            };
            let FunctionRequest { stage, folder, name, is_model, args, outputs, concurrency, .. } = request;
            let arguments = (stage, folder, module, name, is_model, dict(py, args)?, concurrency);
            let object = self.0.call_method1(py, "load", arguments)?;
            Ok(PythonFunction { source: object.getattr(py, "source")?.extract(py)?, object, outputs: outputs.clone() })
        };
        let as_mistake = |py: Python, error: PyErr| {
            let args = error.is_instance_of::<Mistake>(py).then(|| error.value(py).getattr("args")?.extract());
            args.and_then(Result::ok).unwrap_or_else(|| unimportable(&error.to_string()))
        };
        match Python::try_attach(|py| import(py).map_err(|error| as_mistake(py, error))) {
            Some(Ok(function)) => Ok(Box::new(function) as Box<dyn Function>),
            Some(Err(mistake)) => Err(mistake),
            None => Err(unimportable("Python is exiting")),
        }
        .map_err(|(key, title, hint)| ImportMistake { key, title, hint })
    }
}

fn unimportable(cause: &str) -> (String, String, String) {
    ("function".to_owned(), "the function cannot be imported".to_owned(), cause.to_owned())
}

fn dict<'py>(py: Python<'py>, entries: &Arguments) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    entries.iter().try_for_each(|(key, item)| dict.set_item(key, value(py, item)?))?;
    Ok(dict)
}

fn value(py: Python, argument: &Argument) -> PyResult<Py<PyAny>> {
    match argument {
        Argument::Plain(toml::Value::String(text)) => text.into_py_any(py),
        Argument::Plain(toml::Value::Integer(number)) => number.into_py_any(py),
        Argument::Plain(toml::Value::Float(number)) => number.into_py_any(py),
        Argument::Plain(toml::Value::Boolean(flag)) => flag.into_py_any(py),
        Argument::Plain(time) => time.to_string().into_py_any(py),
        Argument::List(items) => items.iter().map(|it| value(py, it)).collect::<PyResult<Vec<_>>>()?.into_py_any(py),
        Argument::Table(entries) => dict(py, entries)?.into_py_any(py),
    }
}

struct PythonFunction {
    object: Py<PyAny>,
    source: Option<Vec<u8>>,
    /// Python gets them only with a call, so that the user's module is imported before pyarrow. conda's PyTorch needs a
    /// newer C++ library than the one that pyarrow's wheel would load.
    outputs: SchemaRef,
}

impl Function for PythonFunction {
    fn source(&self) -> Option<&[u8]> {
        self.source.as_deref()
    }

    fn start(&self, device: &str) -> Result<Option<String>, CallError> {
        with_python(|py| self.object.call_method1(py, "start", (device,))?.extract(py))
    }

    fn submit(&self, rows: RecordBatch) -> Result<Box<dyn Call>, CallError> {
        let call = with_python(|py| {
            self.object.call_method1(py, "submit", (rows.to_pyarrow(py)?, self.outputs.to_pyarrow(py)?))
        })?;
        Ok(Box::new(PythonCall(call)))
    }
}

/// A `_functions.Call`.
struct PythonCall(Py<PyAny>);

impl Call for PythonCall {
    fn wait(&self, timeout: Duration) -> Option<Result<Returned, CallError>> {
        let wait = |py: Python| {
            let returned = self.0.bind(py).call_method1("wait", (timeout.as_secs_f64(),))?;
            let Some((columns, rows_cut)) = returned.extract::<Option<(Vec<Bound<PyAny>>, u64)>>()? else {
                return Ok(None);
            };
            let columns = columns.iter().map(|column| ArrayData::from_pyarrow_bound(column).map(make_array));
            Ok(Some(Returned { columns: columns.collect::<PyResult<_>>()?, rows_cut }))
        };
        with_python(wait).transpose()
    }
}

impl Drop for PythonCall {
    fn drop(&mut self) {
        _ = with_python(|py| self.0.call_method0(py, "cancel"));
    }
}

fn with_python<T>(work: impl FnOnce(Python) -> PyResult<T>) -> Result<T, CallError> {
    let classify = |py: Python, error: PyErr| match error {
        _ if error.is_instance_of::<Closed>(py) => CallError::Closed,
        _ if error.is_instance_of::<WrongArgs>(py) => CallError::WrongArgs(error.value(py).to_string()),
        _ if error.is_instance_of::<WrongResult>(py) => CallError::WrongResult(error.value(py).to_string()),
        _ => {
            let format =
                || py.import("rocpipe._functions")?.call_method1("traceback_of", (error.value(py),))?.extract();
            CallError::Raised { traceback: format().unwrap_or_default(), exception: error.into() }
        }
    };
    Python::try_attach(|py| work(py).map_err(|error| classify(py, error))).unwrap_or(Err(CallError::Closed))
}
