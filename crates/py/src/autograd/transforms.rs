//! The levels of `vmap` and of forward mode. `rtensor.func` and `rtensor.autograd.forward_ad` are the interface.

use std::sync::Arc;

use pyo3::prelude::*;
use rtensor_core::autograd::{self, DualLevel};
use rtensor_core::{Level, Randomness};

use super::plain;
use crate::error::during;
use crate::tensor::{Given, PyTensor, wrap, wrap_optional};

type Wrapped<'py> = PyResult<Bound<'py, PyTensor>>;

/// One call of `vmap`.
#[pyclass(frozen, module = "rtensor._C", name = "_Level")]
struct PyLevel(Arc<Level>);

#[pymethods]
impl PyLevel {
    #[new]
    fn new(size: usize, randomness: &str) -> PyLevel {
        PyLevel(match randomness {
            "same" => Level::new(size, Randomness::Same),
            "different" => Level::new(size, Randomness::Different),
            _ => Level::new(size, Randomness::Error),
        })
    }

    /// The newest level of any of the tensors.
    #[staticmethod]
    fn innermost(tensors: Vec<Given>) -> Option<PyLevel> {
        tensors.iter().filter_map(|tensor| tensor.0.innermost_level()).max_by_key(|level| level.id).map(PyLevel)
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size
    }

    #[getter]
    fn randomness(&self) -> &str {
        match self.0.randomness {
            Randomness::Error => "error",
            Randomness::Same => "same",
            Randomness::Different => "different",
        }
    }

    fn enter(&self) {
        self.0.enter();
    }

    fn leave(&self) {
        self.0.leave();
    }

    fn end(&self) {
        self.0.end();
    }

    fn holds(&self, tensor: Given) -> bool {
        tensor.0.has_level(&self.0)
    }

    fn batch<'py>(&self, py: Python<'py>, tensor: Given, dim: i64) -> Wrapped<'py> {
        wrap(py, during(py, "vmap", || tensor.0.to_samples(&self.0, dim))?)
    }

    /// With `is_last`, the caller promises to use `tensor` no more.
    #[pyo3(signature = (tensor, dim, is_last = false))]
    fn unbatch<'py>(&self, py: Python<'py>, tensor: Given, dim: i64, is_last: bool) -> Wrapped<'py> {
        wrap(py, during(py, "vmap", || tensor.0.to_whole(&self.0, dim, is_last))?)
    }
}

/// One direction of forward mode, which is open from its making.
#[pyclass(frozen, module = "rtensor._C", name = "_DualLevel")]
struct PyDualLevel(Arc<DualLevel>);

#[pymethods]
impl PyDualLevel {
    #[new]
    fn new(py: Python, is_recorded: bool) -> PyResult<PyDualLevel> {
        during(py, "dual_level", || DualLevel::open(is_recorded)).map(PyDualLevel)
    }

    fn close(&self, py: Python) -> PyResult<()> {
        during(py, "dual_level", || self.0.close())
    }

    fn make_dual<'py>(&self, py: Python<'py>, primal: Given, tangent: Given) -> Wrapped<'py> {
        wrap(py, during(py, "make_dual", || self.0.make_dual(&primal.0, &tangent.0))?)
    }

    fn primal<'py>(&self, py: Python<'py>, dual: Given) -> Wrapped<'py> {
        wrap(py, during(py, "unpack_dual", || self.0.primal(&dual.0))?)
    }

    fn tangent<'py>(&self, py: Python<'py>, dual: Given) -> PyResult<Option<Bound<'py, PyTensor>>> {
        wrap_optional(py, during(py, "unpack_dual", || self.0.tangent(&dual.0))?)
    }
}

/// Chooses the dual levels whose tangents this thread carries along, a bit for each, and returns the former choice.
#[pyfunction]
fn _set_forward_levels(bits: u32) -> u32 {
    autograd::set_forward_levels(bits)
}

#[pyfunction]
fn _has_tangent(tensor: Given) -> bool {
    tensor.0.has_tangent()
}

#[pyfunction]
fn _is_batched(tensor: Given) -> bool {
    tensor.0.is_batched()
}

/// The values of all the samples, whose levels become leading dimensions.
#[pyfunction]
fn _across_batch(py: Python, tensor: Given) -> Wrapped {
    wrap(py, during(py, "vmap", || tensor.0.across_batch())?)
}

/// How many kernel calls under `vmap` have run a sample at a time.
#[pyfunction]
fn _count_vmap_loops() -> usize {
    rtensor_core::count_loops()
}

/// The same memory with a node of its own.
#[pyfunction]
fn _stand_in(py: Python, tensor: Given) -> Wrapped {
    wrap(py, during(py, "func", || tensor.0.stand_in())?)
}

/// A stand-in that requires grad.
#[pyfunction]
fn _variable(py: Python, tensor: Given) -> Wrapped {
    wrap(py, during(py, "func", || tensor.0.variable())?)
}

#[pyfunction]
fn _leads_beyond(outputs: Vec<Given>, ends: Vec<Given>, running: Vec<Given>) -> bool {
    autograd::leads_beyond(&plain(outputs), &plain(ends), &plain(running))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: _set_forward_levels, _has_tangent, _is_batched, _across_batch, _count_vmap_loops);
    add_functions!(module: _stand_in, _variable, _leads_beyond);
    module.add_class::<PyLevel>()?;
    module.add_class::<PyDualLevel>()
}
