//! What `compiler` needs of the engine's queue.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use rtensor_core::queue;

use crate::error::during;

/// `function(*args, **kwargs)`, with this thread's calls queued or not.
#[pyfunction]
fn _call_queued<'py>(
    queues: bool,
    function: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    kwargs: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = function.py();
    let (result, flushed) = during(py, "compile", || {
        Ok(queue::scope(queues, || function.call(args, Some(kwargs).filter(|kwargs| !kwargs.is_empty()))))
    })?;
    result.and_then(|result| during(py, "compile", || flushed).map(|()| result))
}

/// For each run of the queue: why it ran, and each of its passes' calls, shape, stored results and seconds.
type Log = Vec<(&'static str, Vec<(Vec<&'static str>, Vec<usize>, usize, f64)>)>;

/// How the queue ran during `body()`.
#[pyfunction]
fn _log_queue(body: &Bound<PyAny>) -> PyResult<Log> {
    let flush = || during(body.py(), "explain", || queue::flush_own("the function returned"));
    flush()?;
    let outer = queue::replace_log(Some(Vec::new()));
    let outcome = body.call0().and_then(|_| flush());
    let runs = queue::replace_log(outer).into_iter().flatten();
    let group = |group: queue::Group| (group.calls, group.sizes.to_vec(), group.stored, group.time.as_secs_f64());
    outcome.map(|()| runs.map(|run| (run.reason, run.groups.into_iter().map(group).collect())).collect())
}

/// Sets from how many elements a call is queued, and gives the former number.
#[pyfunction]
fn _set_queue_threshold(numel: usize) -> usize {
    queue::set_threshold(numel)
}

/// The memory that packed weights take.
#[pyfunction]
fn _packed_bytes() -> usize {
    rtensor_core::packed_bytes()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: _call_queued, _log_queue, _set_queue_threshold, _packed_bytes);
    Ok(())
}
