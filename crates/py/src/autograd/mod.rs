//! Backward passes, and the Python callbacks that they run. `rtensor.autograd` is the interface.

mod function;
mod node;
mod transforms;

use function::{IS_RECORDING_GRADS, PyFormula};
pub use node::node_object;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit};
use rtensor_core::autograd::{
    self, Callback, Gradients, Hook, HookHandle, HookStage, Journal, Pack, Pass, Root, Unpack,
};
use rtensor_core::{Error, Result, Tensor};

use crate::error::{during, engine, expected, within};
use crate::tensor::{Given, PyTensor, known, wrap, wrap_optional};

/// A hook, or what gives a packed tensor back.
struct PyCallback(Py<PyAny>);

fn python_object(callback: Callback<'_>) -> Option<&Py<PyAny>> {
    callback.downcast_ref::<PyCallback>().map(|callback| &callback.0)
}

/// Shows the collector the objects that `callback` holds, and `note_saved` those that are saved tensors.
pub fn traverse(
    callback: Callback,
    visit: &PyVisit,
    note_saved: impl FnMut(&Py<PyTensor>),
) -> Result<(), PyTraverseError> {
    match callback.downcast_ref::<PyFormula>() {
        Some(formula) => formula.traverse(visit, note_saved),
        None => visit.call(python_object(callback)),
    }
}

fn plain(given: Vec<Given>) -> Vec<Tensor> {
    given.into_iter().map(|given| given.0).collect()
}

fn optional(given: Vec<Option<Given>>) -> Vec<Option<Tensor>> {
    given.into_iter().map(|given| Some(given?.0)).collect()
}

fn tuple_of(py: Python, tensors: impl IntoIterator<Item = Option<Tensor>>) -> PyResult<Bound<PyTuple>> {
    PyTuple::new(py, tensors.into_iter().map(|tensor| wrap_optional(py, tensor)).collect::<PyResult<Vec<_>>>()?)
}

impl Hook for PyCallback {
    fn call(&self, tensor: &Tensor) -> Result<Option<Tensor>> {
        let call = |py: Python| {
            let returned = self.0.bind(py).call1((wrap(py, tensor.clone())?,))?;
            let replacement = returned.extract::<Option<Given>>();
            Ok(replacement.map_err(|_| expected("a hook to return a Tensor or None", &returned))?.map(|given| given.0))
        };
        Python::attach(call).map_err(|error: PyErr| Error::foreign(error))
    }

    fn call_on_node(&self, gradients: &[&[Option<Tensor>]]) -> Result<Option<Gradients>> {
        let call = |py: Python| {
            let args = gradients.iter().map(|grads| tuple_of(py, grads.iter().cloned()));
            let returned = self.0.bind(py).call1(PyTuple::new(py, args.collect::<PyResult<Vec<_>>>()?)?)?;
            let wrong = || expected("a node's hook to return a tuple of gradients or None", &returned);
            if returned.is_instance_of::<PyTensor>() {
                return Err(wrong());
            }
            let replacements = returned.extract::<Option<Vec<Option<Given>>>>().map_err(|_| wrong())?;
            Ok(replacements.map(|given| optional(given).into()))
        };
        Python::attach(call).map_err(|error: PyErr| Error::foreign(error))
    }
}

impl Pack for PyCallback {
    fn pack(&self, tensor: Tensor) -> Result<Box<dyn Unpack>> {
        let call = |py: Python| {
            let args = (wrap(py, tensor.detach())?, known(py, &tensor));
            autograd::unrecorded(|| self.0.call1(py, args))
        };
        Ok(Box::new(PyCallback(Python::attach(call).map_err(|error: PyErr| Error::foreign(error))?)))
    }
}

impl Unpack for PyCallback {
    fn unpack(&self) -> Result<Tensor> {
        let call = |py: Python| {
            let returned = self.0.bind(py).call0()?;
            Ok(returned.extract::<Given>().map_err(|_| expected("the unpack hook to return a Tensor", &returned))?.0)
        };
        Python::attach(call).map_err(|error: PyErr| Error::foreign(error))
    }
}

/// From now on this thread's graphs keep `hook(alias, leaf)`, and call that to get the tensor back. The alias has no
/// history, and `leaf` is the saved tensor itself or None. Returns the former hook.
#[pyfunction]
fn _set_pack_hook(py: Python, hook: Option<Py<PyAny>>) -> Option<Py<PyAny>> {
    let former = autograd::set_pack_hook(hook.map(|hook| Box::new(PyCallback(hook)) as _))?;
    python_object(&*former).map(|hook| hook.clone_ref(py))
}

/// What a stretch of code did to the tensors that existed before it.
#[pyclass(frozen, module = "rtensor._C", name = "_Journal")]
struct PyJournal(Journal);

#[pymethods]
impl PyJournal {
    #[staticmethod]
    fn open(is_replay: bool) {
        Journal::open(is_replay)
    }

    #[staticmethod]
    fn close(py: Python) -> PyResult<PyJournal> {
        engine(py, Journal::close).map(PyJournal)
    }

    fn is_new(&self, tensor: Given) -> bool {
        self.0.is_new(&tensor.0)
    }

    fn undo(&self, py: Python) -> PyResult<()> {
        during(py, "checkpoint", || self.0.undo())
    }
}

#[pyfunction]
fn _checksum(py: Python, tensor: Given) -> PyResult<Bound<PyTensor>> {
    wrap(py, during(py, "checkpoint", || tensor.0.checksum())?)
}

/// Removes a hook, on request or at the end of a `with` block.
#[pyclass(frozen, module = "rtensor._C", name = "_RemovableHandle")]
pub struct RemovableHandle(HookHandle);

#[pymethods]
impl RemovableHandle {
    fn remove(&self) {
        self.0.remove();
    }

    fn __enter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<PyTuple>) {
        self.0.remove();
    }
}

pub fn add_hook(
    operation: &'static str,
    tensor: &Tensor,
    stage: HookStage,
    hook: Bound<PyAny>,
) -> PyResult<RemovableHandle> {
    let py = hook.py();
    if !hook.is_callable() {
        return Err(within(py, operation, expected("a callable", &hook)));
    }
    during(py, operation, || tensor.register_hook(stage, PyCallback(hook.unbind()))).map(RemovableHandle)
}

type Outputs = Vec<(Given, Option<Given>)>;

fn roots(outputs: Outputs) -> Vec<Root> {
    outputs.into_iter().map(|(output, grad)| (output.0, grad.map(|grad| grad.0))).collect()
}

#[pyfunction]
fn _backward(py: Python, outputs: Outputs, inputs: Vec<Given>, retain_graph: bool, create_graph: bool) -> PyResult<()> {
    let outer = IS_RECORDING_GRADS.replace(create_graph || IS_RECORDING_GRADS.get());
    let result =
        engine(py, || autograd::backward(&roots(outputs), &plain(inputs), Pass { retain_graph, create_graph }));
    IS_RECORDING_GRADS.set(outer);
    result
}

#[pyfunction]
fn _grad(
    py: Python,
    outputs: Outputs,
    inputs: Vec<Given>,
    retain_graph: bool,
    create_graph: bool,
    allow_unused: bool,
) -> PyResult<Bound<PyTuple>> {
    let pass = Pass { retain_graph, create_graph };
    tuple_of(py, engine(py, || autograd::grad(&roots(outputs), &plain(inputs), pass, allow_unused))?)
}

/// Whether this thread records operations for autograd.
#[pyfunction]
fn is_grad_enabled() -> bool {
    autograd::is_grad_enabled()
}

/// Returns the previous setting.
#[pyfunction]
fn _set_grad_enabled(enabled: bool) -> bool {
    let previous = autograd::is_grad_enabled();
    autograd::set_grad_enabled(enabled);
    previous
}

/// Whether a backward pass fails at the first gradient that holds NaN.
#[pyfunction]
fn is_anomaly_enabled() -> bool {
    autograd::is_anomaly_enabled()
}

/// Returns the previous setting.
#[pyfunction]
fn _set_anomaly_enabled(enabled: bool) -> bool {
    let previous = autograd::is_anomaly_enabled();
    autograd::set_anomaly_enabled(enabled);
    previous
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: _backward, _grad, function::_record_function, _set_pack_hook, _checksum);
    module.add_class::<PyJournal>()?;
    transforms::register(module)?;
    add_functions!(module: is_grad_enabled, _set_grad_enabled, is_anomaly_enabled, _set_anomaly_enabled);
    add_functions!(module: node::_gradient_edge, node::_increment_version, node::_is_unreferenced);
    module.add_class::<node::PyNode>()?;
    module.add_class::<RemovableHandle>()
}
