//! The memory behind tensors.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple, PyType};
use rtensor_core::{DType, Device, Geometry, Result, Storage, Tensor};

use crate::constants::{self, PyDType, PyDevice};
use crate::error::{during, engine, within};
use crate::number;
use crate::tensor::{PyTensor, wrap};

/// The bytes that a tensor and its views share. It is made from a size, or from the bytes to copy.
#[pyclass(frozen, module = "rtensor", name = "UntypedStorage")]
pub struct PyStorage(pub Storage);

impl PyStorage {
    fn as_bytes(&self) -> Result<Tensor> {
        Tensor::from_storage(self.0.clone(), DType::U8, Geometry::contiguous(&[self.0.nbytes()])?)
    }
}

fn byte_count(size: i64) -> Result<usize> {
    size.try_into().map_err(|_| rtensor_core::error!(Runtime, "expected a size of at least 0, got {size}"))
}

#[pymethods]
impl PyStorage {
    #[new]
    #[pyo3(signature = (source = None, /, device = None))]
    fn new(py: Python, source: Option<&Bound<PyAny>>, device: Option<&Bound<PyAny>>) -> PyResult<PyStorage> {
        let named = |error| within(py, "UntypedStorage", error);
        let device = device.map_or(Ok(Device::Cpu), constants::device).map_err(named)?;
        let allocate = |size, device| during(py, "UntypedStorage", || Storage::new(byte_count(size)?, device));
        let Some(bytes) = source.and_then(|source| source.cast::<PyBytes>().ok()).map(PyBytesMethods::as_bytes) else {
            return allocate(source.map_or(Ok(0), number::int).map_err(named)?, device).map(PyStorage);
        };
        let storage = PyStorage(allocate(bytes.len() as i64, Device::Cpu)?);
        // SAFETY: the new storage has this length on the host, and nothing else can reach it.
        unsafe { storage.0.data_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        during(py, "UntypedStorage", || Ok(PyStorage(storage.as_bytes()?.to_device(device)?.storage())))
    }

    /// Where the memory lives.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.0.device())
    }

    /// The same for every object that stands for this storage.
    #[getter]
    fn _cdata(&self) -> usize {
        self.0.id()
    }

    /// The size in bytes.
    fn nbytes(&self) -> usize {
        self.0.nbytes()
    }

    /// The size in bytes.
    fn size(&self) -> usize {
        self.0.nbytes()
    }

    /// The address of the first byte.
    fn data_ptr(&self) -> usize {
        self.0.data_ptr() as usize
    }

    /// A copy of the bytes.
    fn clone(&self, py: Python) -> PyResult<PyStorage> {
        during(py, "clone", || Ok(PyStorage(self.as_bytes()?.copied()?.storage())))
    }

    /// Change the size in bytes, keeping the contents that still fit. Every tensor on this storage follows.
    fn resize_(this: Bound<Self>, size: i64) -> PyResult<Bound<Self>> {
        during(this.py(), "resize_", || this.get().0.resize(byte_count(size)?))?;
        Ok(this)
    }

    /// A tensor that shows this storage.
    fn _view<'py>(
        &self,
        dtype: &Bound<'py, PyDType>,
        sizes: Vec<usize>,
        strides: Vec<isize>,
        offset: usize,
    ) -> PyResult<Bound<'py, PyTensor>> {
        let view = || Tensor::from_storage(self.0.clone(), dtype.get().0, Geometry::new(&sizes, &strides, offset)?);
        wrap(dtype.py(), engine(dtype.py(), view)?)
    }

    fn __len__(&self) -> usize {
        self.0.nbytes()
    }

    fn __bytes__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let export = engine(py, || self.as_bytes()?.to_device(Device::Cpu)?.export())?;
        PyBytes::new_with(py, export.geometry.numel(), |bytes| {
            // SAFETY: the export keeps this many contiguous bytes alive.
            unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(export.ptr, bytes.len()) };
            Ok(())
        })
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        let arguments = match self.0.device() {
            Device::Cpu => (self.__bytes__(py)?,).into_pyobject(py)?,
            Device::Meta => (self.0.nbytes(), "meta").into_pyobject(py)?,
            gpu => (self.__bytes__(py)?, gpu.to_string()).into_pyobject(py)?,
        };
        Ok((py.get_type::<PyStorage>(), arguments))
    }

    fn __repr__(&self) -> String {
        format!("<rtensor.UntypedStorage of {} bytes on {}>", self.0.nbytes(), self.0.device())
    }
}

/// A storage, as elements of one dtype. `Tensor.storage` gives one.
#[pyclass(frozen, module = "rtensor", name = "TypedStorage")]
pub struct PyTypedStorage(pub Storage, pub DType);

impl PyTypedStorage {
    fn whole(&self) -> Result<Tensor> {
        Tensor::from_storage(self.0.clone(), self.1, Geometry::contiguous(&[self.size()])?)
    }
}

#[pymethods]
impl PyTypedStorage {
    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDType>> {
        PyDType::object(py, self.1)
    }

    /// Where the memory lives.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.0.device())
    }

    /// The same storage as bytes.
    fn untyped(&self) -> PyStorage {
        PyStorage(self.0.clone())
    }

    /// The number of elements.
    fn size(&self) -> usize {
        self.0.nbytes() / self.1.size()
    }

    /// The address of the first byte.
    fn data_ptr(&self) -> usize {
        self.0.data_ptr() as usize
    }

    /// The elements as a list of Python numbers.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        wrap(py, engine(py, || self.whole())?)?.call_method0("tolist")
    }

    fn __getitem__<'py>(&self, py: Python<'py>, index: i64) -> PyResult<Bound<'py, PyAny>> {
        Ok(number::to_python(py, during(py, "storage", || self.whole()?.select(0, index)?.item())?))
    }

    fn __setitem__(&self, index: i64, value: &Bound<PyAny>) -> PyResult<()> {
        let (py, value) = (value.py(), number::scalar(value)?);
        during(py, "storage", || self.whole()?.select(0, index)?.fill(value).map(drop))
    }

    fn __len__(&self) -> usize {
        self.size()
    }
}
