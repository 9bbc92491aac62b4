//! Sources of random numbers.

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rtensor_core::{DType, Device, Generator, Scalar, Tensor};

use crate::constants::{self, PyDevice};
use crate::error::{during, expected, within};
use crate::number::Number;
use crate::tensor::{PyTensor, wrap};

/// A seeded source of random numbers, for any device. On the CPU it has the same stream as PyTorch's.
#[pyclass(frozen, weakref, module = "rtensor", name = "Generator")]
pub struct PyGenerator(pub Generator, pub Device);

#[pymethods]
impl PyGenerator {
    #[new]
    #[pyo3(signature = (device = None))]
    fn new(py: Python, device: Option<&Bound<PyAny>>) -> PyResult<PyGenerator> {
        let device = device.map(constants::device).transpose().map_err(|error| within(py, "Generator", error))?;
        if let Some(device @ (Device::Cuda(_) | Device::Foreign(..))) = device {
            during(py, "Generator", || device.gpu())?;
        }
        Ok(PyGenerator(Generator::default(), device.unwrap_or_default()))
    }

    /// The device whose numbers it draws.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.1)
    }

    /// Restart the stream from `seed`, an int of 64 bits, and return the generator.
    fn manual_seed<'py>(this: Bound<'py, Self>, seed: &Bound<PyAny>) -> PyResult<Bound<'py, Self>> {
        let refuse = |error| Err(within(this.py(), "manual_seed", error));
        match Number::of(seed)? {
            Some(Number::Python(Scalar::Int(seed)) | Number::Typed(Scalar::Int(seed), _)) => {
                this.get().0.manual_seed(seed as u64);
                Ok(this)
            }
            Some(Number::Huge(_)) => refuse(PyRuntimeError::new_err(format!("expected a seed of 64 bits, got {seed}"))),
            _ => refuse(expected("an int", seed)),
        }
    }

    /// Restart the stream from an unpredictable seed, and return that seed.
    fn seed(&self) -> u64 {
        let seed = Generator::fresh_seed();
        self.0.manual_seed(seed);
        seed
    }

    /// The seed that the stream started from.
    fn initial_seed(&self) -> u64 {
        self.0.initial_seed()
    }

    /// The position in the stream, as a uint8 tensor in the format of PyTorch's CPU generator.
    fn get_state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTensor>> {
        let state = self.0.state();
        wrap(py, during(py, "get_state", || Tensor::from_slice(&state, &[state.len()]))?)
    }

    /// Go back to a state that `get_state` gave, here or in PyTorch, and return the generator.
    fn set_state<'py>(this: Bound<'py, Self>, new_state: &PyTensor) -> PyResult<Bound<'py, Self>> {
        let dtype = new_state.tensor().dtype();
        if dtype != DType::U8 {
            return Err(PyTypeError::new_err(format!("set_state: expected a uint8 tensor, got a {dtype} one")));
        }
        during(this.py(), "set_state", || this.get().0.set_state(&new_state.tensor().to_vec()?, this.get().1))?;
        Ok(this)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let state = (self.initial_seed(), py.None(), self.get_state(py)?);
        (py.get_type::<PyGenerator>(), (self.device(),), state).into_pyobject(py)
    }

    /// PyTorch's form repeats parts of the state in front of it. Pickles of format version 1 hold the state alone.
    fn __setstate__(this: Bound<Self>, state: Bound<PyAny>) -> PyResult<()> {
        let state = if state.is_instance_of::<PyTuple>() { state.get_item(-1)? } else { state };
        PyGenerator::set_state(this, state.cast::<PyTensor>()?.get()).map(drop)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyGenerator>()?;
    module.add("default_generator", PyGenerator(Generator::global().clone(), Device::Cpu))
}
