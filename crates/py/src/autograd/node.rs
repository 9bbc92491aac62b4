//! Handles to the graph's nodes, from which `rtensor.autograd.graph` makes its `Node`s.

use std::any::Any;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};
use rtensor_core::autograd::{HookStage, Node};

use super::function::PyFormula;
use super::{PyCallback, RemovableHandle, python_object, traverse};
use crate::error::during;
use crate::tensor::{Given, PyTensor, unwrap, wrap, wrap_optional};

#[pyclass(frozen, module = "rtensor._C", name = "_Node")]
pub struct PyNode(Arc<Node>);

/// The one object that stands for `node`.
pub fn node_object(py: Python, node: Arc<Node>) -> PyResult<Bound<PyAny>> {
    static NODE_OF: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    NODE_OF.import(py, "rtensor.autograd._nodes", "node_of")?.call1((PyNode(node),))
}

#[pymethods]
impl PyNode {
    /// The name of the backward step, in PyTorch's style.
    fn name(&self, py: Python) -> PyResult<String> {
        if let Some(context) = self.context(py) {
            return context.bind(py).getattr("_name")?.extract();
        }
        let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
        let name: String = self.0.name().split('_').filter(|word| !word.is_empty()).map(capitalise).collect();
        Ok(if self.0.is_leaf() { name } else { name + "Backward0" })
    }

    fn sequence(&self) -> u64 {
        self.0.sequence()
    }

    /// The `ctx` of a custom function.
    fn context(&self, py: Python) -> Option<Py<PyAny>> {
        Some((self.0.formula()? as &dyn Any).downcast_ref::<PyFormula>()?.context.clone_ref(py))
    }

    fn next<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Option<Bound<'py, PyAny>>, usize)>> {
        let pair = |edge: Option<(&Arc<Node>, usize)>| match edge {
            Some((node, output)) => Ok((Some(node_object(py, node.clone())?), output)),
            None => Ok((None, 0)),
        };
        self.0.next().map(pair).collect()
    }

    fn leaf<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTensor>>> {
        wrap_optional(py, self.0.leaf())
    }

    fn metadata(&self, py: Python) -> Option<Py<PyAny>> {
        let metadata = self.0.metadata_or(Arc::new(PyCallback(PyDict::new(py).into_any().unbind())));
        python_object(&*metadata).map(|dict| dict.clone_ref(py))
    }

    fn add_hook(&self, hook: Py<PyAny>, is_before: bool) -> RemovableHandle {
        let stage = if is_before { HookStage::BeforeNode } else { HookStage::AfterNode };
        RemovableHandle(self.0.register_hook(0, stage, PyCallback(hook)))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.0.visit_own_callbacks(|callback, _| traverse(callback, &visit, |_| ()))
    }
}

/// The node and output that the gradient of `tensor` goes to, and an alias of `values` whose gradient goes there too.
#[pyfunction]
pub fn _gradient_edge<'py>(
    py: Python<'py>,
    tensor: Given,
    values: Given,
) -> PyResult<(Bound<'py, PyAny>, usize, Bound<'py, PyTensor>)> {
    let (node, output, alias) = during(py, "get_gradient_edge", || tensor.0.lend_edge(&values.0))?;
    Ok((node_object(py, node)?, output, wrap(py, alias)?))
}

#[pyfunction]
pub fn _increment_version(tensor: Given) {
    tensor.0.bump_version();
}

/// Whether no view and no graph refers to the tensor.
#[pyfunction]
pub fn _is_unreferenced(tensor: Bound<PyTensor>) -> bool {
    unwrap(&tensor).is_unreferenced()
}
