//! The nodes of custom `Function`s, which keep the objects that were saved.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyWeakrefReference};
use pyo3::{PyTraverseError, PyVisit};
use rtensor_core::autograd::{self, Context, CustomCall, Formula, Gradients};
use rtensor_core::{Error, Result, Tensor, drop_link};

use super::{optional, plain, tuple_of};
use crate::error::during;
use crate::tensor::{Given, PyTensor, known, unwrap, wrap, wrap_as};

thread_local! {
    /// Whether the running pass leaves a graph in each leaf's `grad`. If that graph held the leaf, neither would die.
    pub static IS_RECORDING_GRADS: Cell<bool> = const { Cell::new(false) };
}

/// The object of a saved tensor.
enum Original {
    Strong(Py<PyTensor>),
    Weak(Py<PyWeakrefReference>),
}

impl Original {
    fn new(object: &Bound<PyTensor>) -> PyResult<Original> {
        Ok(match IS_RECORDING_GRADS.get() && (unwrap(object).is_leaf() || unwrap(object).base().is_some()) {
            true => Original::Weak(PyWeakrefReference::new(object)?.unbind()),
            false => Original::Strong(object.clone().unbind()),
        })
    }

    fn object<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyTensor>> {
        match self {
            Original::Strong(object) => Some(object.bind(py).clone()),
            Original::Weak(reference) => reference.bind(py).upgrade()?.cast_into().ok(),
        }
    }
}

pub struct PyFormula {
    pub context: Py<PyAny>,
    /// For each saved tensor, until the graph is freed. The lock is never held while Python code runs.
    originals: Mutex<Vec<Option<Original>>>,
}

impl PyFormula {
    fn originals(&self) -> MutexGuard<'_, Vec<Option<Original>>> {
        self.originals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn traverse(&self, visit: &PyVisit, mut note_saved: impl FnMut(&Py<PyTensor>)) -> Result<(), PyTraverseError> {
        for original in self.originals().iter().flatten() {
            if let Original::Strong(object) = original {
                visit.call(object)?;
                note_saved(object);
            }
        }
        visit.call(&self.context)
    }

    fn run(&self, py: Python, context: &Context) -> Result<PyResult<Gradients>> {
        let objects: Vec<_> = self.originals().iter().map(|original| original.as_ref()?.object(py)).collect();
        // Holding on to them anew weakens the hold where this pass requires it.
        let kept = objects.iter().filter(|_| !context.is_last).map(|object| object.as_ref().map(Original::new));
        let kept = kept.map(Option::transpose).collect::<PyResult<_>>().map_err(Error::foreign)?;
        let _former = std::mem::replace(&mut *self.originals(), kept);

        let (saved, mut objects) = (context.saved_tensors()?, objects.into_iter());
        let call = || {
            let saved = saved.into_iter().map(|alias| objects.next().flatten().map_or_else(|| wrap(py, alias), Ok));
            let saved = PyTuple::new(py, saved.collect::<PyResult<Vec<_>>>()?)?;
            let args = (saved, tuple_of(py, context.grads().iter().cloned())?);
            Ok(optional(self.context.bind(py).call_method1("_run_backward", args)?.extract()?).into())
        };
        Ok(call())
    }
}

impl Drop for PyFormula {
    fn drop(&mut self) {
        // A saved input holds the node before this one, and so on.
        drop_link(std::mem::take(&mut *self.originals()));
    }
}

impl Formula for PyFormula {
    fn backward(&self, context: &Context) -> Result<Gradients> {
        Python::attach(|py| self.run(py, context)?.map_err(Error::foreign))
    }

    fn tangents(&self, _context: &Context, given: &[Option<Tensor>]) -> Option<Result<Gradients>> {
        let call = |py: Python| {
            let found = self.context.bind(py).call_method1("_run_jvp", (tuple_of(py, given.iter().cloned())?,))?;
            Ok(optional(found.extract()?).into())
        };
        Some(Python::attach(call).map_err(|error: PyErr| Error::foreign(error)))
    }

    fn label(&self) -> Option<String> {
        Python::attach(|py| self.context.bind(py).getattr("_name").ok()?.extract().ok())
    }
}

/// Whether the node of `call` becomes the history of `tensor` or of its base, so that holding it would make a cycle.
fn leads_to_node(call: &CustomCall, tensor: &Tensor) -> bool {
    let root = |tensor: &Tensor| tensor.base().unwrap_or_else(|| tensor.clone());
    let among = |tensors: &[Option<Tensor>], tensor: &Tensor| tensors.iter().flatten().any(|other| other.is(tensor));
    let is_result = |tensor: &Tensor| among(call.outputs, tensor) && !among(call.inputs, tensor);
    let own_root = root(tensor);
    is_result(tensor) || is_result(&own_root) || call.dirty.iter().any(|dirty| root(dirty).is(&own_root))
}

#[pyfunction]
pub fn _record_function<'py>(
    context: Bound<'py, PyAny>,
    inputs: Vec<Option<Given>>,
    outputs: Vec<Option<Bound<'py, PyTensor>>>,
    saved: Vec<Bound<'py, PyTensor>>,
    dirty: Vec<Given>,
    non_differentiable: Vec<Given>,
) -> PyResult<Vec<Option<Bound<'py, PyTensor>>>> {
    let (py, tensor_of) = (context.py(), |object| unwrap(object).clone());
    let call = CustomCall {
        inputs: &optional(inputs),
        outputs: &outputs.iter().map(|output| output.as_ref().map(tensor_of)).collect::<Vec<_>>(),
        saved: &saved.iter().map(tensor_of).collect::<Vec<_>>(),
        dirty: &plain(dirty),
        non_differentiable: &plain(non_differentiable),
    };
    let is_kept = |object| !autograd::is_packing() && !leads_to_node(&call, unwrap(object));
    let originals = saved.iter().map(|object| is_kept(object).then(|| Original::new(object)).transpose());
    let formula = PyFormula { context: context.unbind(), originals: Mutex::new(originals.collect::<PyResult<_>>()?) };
    let recorded = during(py, "Function.apply", || autograd::record_custom(call, formula))?;
    // A tensor that stands in for an output has the class that a view of it would have.
    let result = |tensor: Tensor, output: &Bound<'py, PyTensor>| match known(py, &tensor) {
        None if crate::overrides::defines_handler(output) => wrap_as(&output.get_type(), tensor),
        _ => wrap(py, tensor),
    };
    let pairs = recorded.into_iter().zip(&outputs).map(|(tensor, output)| tensor.zip(output.as_ref()));
    pairs.map(|pair| pair.map(|(tensor, output)| result(tensor, output)).transpose()).collect()
}
