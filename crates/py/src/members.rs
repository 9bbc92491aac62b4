//! The descriptors through which a layer's `forward` reads its members and its function.

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyType};
use pyo3::{PyTraverseError, PyVisit, intern};

/// `Module.__getattr__`, as the package defines it.
static PLAIN_GETATTR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

/// Gives what the class's `__getattr__` does, and skips that where it is the plain one.
#[pyclass(frozen, module = "rtensor._C", name = "_Member")]
struct Member(PyOnceLock<Py<PyString>>);

#[pymethods]
impl Member {
    #[new]
    fn new() -> Member {
        Member(PyOnceLock::new())
    }

    #[staticmethod]
    fn set_plain_getattr(function: Bound<PyAny>) {
        PLAIN_GETATTR.get_or_init(function.py(), || function.clone().unbind());
    }

    fn __set_name__(&self, _owner: &Bound<PyAny>, name: Bound<PyString>) {
        self.0.get_or_init(name.py(), || name.clone().unbind());
    }

    fn __get__<'py>(&self, module: &Bound<'py, PyAny>, owner: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyAny>> {
        let py = module.py();
        let name = self.0.get(py).ok_or_else(|| PyAttributeError::new_err("expected a member of a class"))?;
        if module.is_none() {
            return Err(PyAttributeError::new_err(format!(
                "type object '{}' has no attribute '{name}'",
                owner.name()?
            )));
        }
        let getattr = owner.getattr(intern!(py, "__getattr__"))?;
        if PLAIN_GETATTR.get(py).is_some_and(|plain| getattr.is(plain))
            && let Ok(state) = module.getattr(intern!(py, "__dict__"))?.cast_exact::<PyDict>()
        {
            for registry in [intern!(py, "_parameters"), intern!(py, "_buffers")] {
                let members = state.get_item(registry)?;
                let Some(Ok(members)) = members.as_ref().map(Bound::cast_exact::<PyDict>) else { break };
                if let Some(member) = members.get_item(name)? {
                    return Ok(member);
                }
            }
        }
        getattr.call1((module, name))
    }
}

/// Gives an attribute of another object, as that is at each use.
#[pyclass(frozen, module = "rtensor._C", name = "_Forwarded")]
struct Forwarded(Py<PyAny>, Py<PyString>);

#[pymethods]
impl Forwarded {
    #[new]
    fn new(holder: Py<PyAny>, name: Py<PyString>) -> Forwarded {
        Forwarded(holder, name)
    }

    fn __get__<'py>(&self, instance: &Bound<'py, PyAny>, _owner: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.0.bind(instance.py()).getattr(&self.1)
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.0)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Member>()?;
    module.add_class::<Forwarded>()
}
