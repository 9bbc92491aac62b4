//! The memory behind tensors.

use std::ffi::c_int;
use std::fs::File;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList, PyRange, PyTuple, PyType};
use rtensor_core::{DType, Deferred, Device, Geometry, Result, Storage, Tensor};

use crate::constants::{self, PyDType, PyDevice};
use crate::error::{during, engine, within};
use crate::number;
use crate::tensor::{PyTensor, wrap};

/// The bytes that a tensor and its views share. It is made from a size, or from the bytes to copy.
#[pyclass(frozen, module = "rtensor", name = "UntypedStorage")]
pub struct PyStorage {
    whole: OnceLock<Storage>,
    /// The file that stands in for it, until all of it is needed.
    file: Mutex<Option<Arc<Deferred>>>,
}

impl From<Storage> for PyStorage {
    fn from(storage: Storage) -> PyStorage {
        PyStorage { whole: storage.into(), file: Mutex::default() }
    }
}

impl PyStorage {
    fn unread_file(&self) -> Option<Arc<Deferred>> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The storage, unless it is a file that has not been read.
    pub fn in_memory(&self) -> Option<&Storage> {
        self.whole.get()
    }

    /// The storage, for which a file is read to its end and closed.
    pub fn storage(&self) -> Result<&Storage> {
        if let Some(file) = self.unread_file() {
            let whole = file.slice(0..file.nbytes())?;
            self.whole.get_or_init(|| whole);
            self.file.lock().unwrap_or_else(PoisonError::into_inner).take();
        }
        Ok(self.in_memory().expect("a storage that has no file is in memory"))
    }

    fn as_bytes(&self) -> Result<Tensor> {
        elements(self.storage()?, DType::U8)
    }
}

fn elements(storage: &Storage, dtype: DType) -> Result<Tensor> {
    Tensor::from_storage(storage.clone(), dtype, Geometry::contiguous(&[storage.nbytes() / dtype.size()])?)
}

/// If `object` is a storage, a tensor that shows all of it. An untyped one is read as `dtype`, by default as bytes.
pub fn as_elements(object: &Bound<PyAny>, dtype: Option<DType>) -> PyResult<Option<Tensor>> {
    let shown = match (object.cast::<PyStorage>(), object.cast::<PyTypedStorage>()) {
        (Ok(untyped), _) => untyped.get().storage().and_then(|storage| elements(storage, dtype.unwrap_or(DType::U8))),
        (_, Ok(typed)) => typed.get().whole(),
        _ => return Ok(None),
    };
    engine(object.py(), || shown).map(Some)
}

/// The contents that `source` gives a new storage, unless it is a size.
fn contents<'py>(source: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let is_listed = source.is_instance_of::<PyList>()
        || source.is_instance_of::<PyTuple>()
        || source.is_instance_of::<PyRange>()
        || source.is_instance_of::<PyByteArray>();
    if is_listed {
        return Ok(Some(source.py().get_type::<PyBytes>().call1((source,))?.cast_into()?));
    }
    Ok(source.cast::<PyBytes>().ok().cloned())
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
        let given = source.map_or(Ok(None), contents).map_err(named)?;
        let Some(bytes) = given.as_ref().map(PyBytesMethods::as_bytes) else {
            return allocate(source.map_or(Ok(0), number::int).map_err(named)?, device).map(Into::into);
        };
        let storage = allocate(bytes.len() as i64, Device::Cpu)?;
        // SAFETY: the new storage has this length on the host, and nothing else can reach it.
        unsafe { (storage.address() as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        during(py, "UntypedStorage", || Ok(elements(&storage, DType::U8)?.to_device(device)?.storage().into()))
    }

    /// The first `size` bytes of a file, read when they are asked for. It takes over the descriptor, or
    /// on Windows the handle.
    #[staticmethod]
    fn _of_file(py: Python, descriptor: c_int, name: String, size: usize) -> PyResult<PyStorage> {
        // SAFETY: the caller gives up a descriptor that it has just opened.
        #[cfg(unix)]
        let file: File = unsafe { std::os::fd::FromRawFd::from_raw_fd(descriptor) };
        // SAFETY: as above; a handle has 32 bits that count.
        #[cfg(windows)]
        let file: File = unsafe { std::os::windows::io::FromRawHandle::from_raw_handle(descriptor as _) };
        let file = during(py, "from_file", || Deferred::of_file(file, name, size))?;
        Ok(PyStorage { whole: OnceLock::new(), file: Some(file).into() })
    }

    /// A storage that shares the bytes from `start` up to `end`.
    fn _slice(&self, py: Python, start: usize, end: usize) -> PyResult<PyStorage> {
        let slice = || match self.unread_file() {
            Some(file) => file.slice(start..end),
            None => self.storage()?.slice(start..end),
        };
        during(py, "storage", slice).map(Into::into)
    }

    /// Where the memory lives.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.in_memory().map_or(Device::Cpu, Storage::device))
    }

    /// The same for every object that stands for this storage.
    #[getter]
    fn _cdata(&self, py: Python) -> PyResult<usize> {
        during(py, "storage", || self.storage().map(Storage::id))
    }

    /// The size in bytes.
    fn nbytes(&self) -> usize {
        self.unread_file().map_or_else(|| self.in_memory().map_or(0, Storage::nbytes), |file| file.nbytes())
    }

    /// The size in bytes.
    fn size(&self) -> usize {
        self.nbytes()
    }

    /// The address of the first byte.
    fn data_ptr(&self, py: Python) -> PyResult<usize> {
        during(py, "data_ptr", || Ok(self.storage()?.data_ptr()? as usize))
    }

    /// `data_ptr` for comparing, or for use while the memory is exported.
    fn _address(&self, py: Python) -> PyResult<usize> {
        during(py, "data_ptr", || Ok(self.storage()?.address()))
    }

    /// Whether `resize_` may change the size.
    fn resizable(&self) -> bool {
        self.in_memory().is_none_or(Storage::is_resizable)
    }

    /// A copy of the bytes.
    fn clone(&self, py: Python) -> PyResult<PyStorage> {
        during(py, "clone", || Ok(self.as_bytes()?.copied()?.storage().into()))
    }

    /// Change the size in bytes, keeping the contents that still fit. Every tensor on this storage follows.
    fn resize_(this: Bound<Self>, size: i64) -> PyResult<Bound<Self>> {
        during(this.py(), "resize_", || this.get().storage()?.resize(byte_count(size)?))?;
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
        let view =
            || Tensor::from_storage(self.storage()?.clone(), dtype.get().0, Geometry::new(&sizes, &strides, offset)?);
        wrap(dtype.py(), engine(dtype.py(), view)?)
    }

    fn __len__(&self) -> usize {
        self.nbytes()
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
        let arguments = match self.device().0 {
            Device::Cpu => (self.__bytes__(py)?,).into_pyobject(py)?,
            Device::Meta => (self.nbytes(), "meta").into_pyobject(py)?,
            gpu => (self.__bytes__(py)?, gpu.to_string()).into_pyobject(py)?,
        };
        Ok((py.get_type::<PyStorage>(), arguments))
    }

    fn __repr__(&self) -> String {
        format!("<rtensor.UntypedStorage of {} bytes on {}>", self.nbytes(), self.device().0)
    }
}

/// A storage, as elements of one dtype. `Tensor.storage` gives one.
#[pyclass(frozen, dict, module = "rtensor", name = "TypedStorage")]
pub struct PyTypedStorage(pub Storage, pub DType);

impl PyTypedStorage {
    fn whole(&self) -> Result<Tensor> {
        elements(&self.0, self.1)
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
        self.0.clone().into()
    }

    /// The number of elements.
    fn size(&self) -> usize {
        self.0.nbytes() / self.1.size()
    }

    /// The address of the first byte.
    fn data_ptr(&self, py: Python) -> PyResult<usize> {
        during(py, "data_ptr", || Ok(self.0.data_ptr()? as usize))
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
