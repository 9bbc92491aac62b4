//! The small value types: dtypes, layouts, memory formats and devices.

use std::cell::RefCell;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyString, PyTuple, PyType};
use rtensor_core::{DType, Device, Layout, MemoryFormat, QScheme};

use crate::error::{during, expected, within};
use crate::number;

/// Declares a class that has one instance for each value. They pickle by name, so `is` always holds.
macro_rules! singletons {
    ($(#[$doc:meta])+ $class:ident($value:ty) as $name:literal: $values:expr, $name_of:expr) => {
        $(#[$doc])+
        #[pyclass(frozen, module = "rtensor", name = $name)]
        pub struct $class(pub $value);

        impl $class {
            fn all(py: Python<'_>) -> PyResult<&'static Vec<Py<$class>>> {
                static ALL: PyOnceLock<Vec<Py<$class>>> = PyOnceLock::new();
                ALL.get_or_try_init(py, || $values.iter().map(|&value| Py::new(py, $class(value))).collect())
            }

            #[allow(dead_code, clippy::unnecessary_cast)]
            pub fn object(py: Python<'_>, value: $value) -> PyResult<Bound<'_, $class>> {
                Ok($class::all(py)?[value as usize].bind(py).clone())
            }

            fn register(module: &Bound<PyModule>) -> PyResult<()> {
                module.add_class::<$class>()?;
                $class::all(module.py())?.iter().try_for_each(|object| module.add(object.get().__reduce__(), object))
            }
        }

        #[pymethods]
        impl $class {
            /// The drop-in renames the class's module to `torch`.
            fn __repr__(this: &Bound<Self>) -> PyResult<String> {
                Ok(format!("{}.{}", this.get_type().module()?, this.get().__reduce__()))
            }

            fn __reduce__(&self) -> &'static str {
                let name_of: fn($value) -> &'static str = $name_of;
                name_of(self.0)
            }
        }
    };
}

singletons! {
    /// The type of a tensor's elements.
    PyDType(DType) as "dtype": DType::ALL, DType::name
}

singletons! {
    /// How a tensor stores its elements.
    PyLayout(Layout) as "layout": Layout::ALL, Layout::name
}

singletons! {
    /// Whether a quantized tensor has one scale, or one for each channel.
    PyQScheme(QScheme) as "qscheme": [
        QScheme::PerTensorAffine,
        QScheme::PerChannelAffine,
        QScheme::PerTensorSymmetric,
        QScheme::PerChannelSymmetric,
        QScheme::PerChannelAffineFloatQParams,
    ],
    |scheme| [
        "per_tensor_affine",
        "per_channel_affine",
        "per_tensor_symmetric",
        "per_channel_symmetric",
        "per_channel_affine_float_qparams",
    ][scheme as usize]
}

/// The dtypes of the integers of quantized tensors.
pub const QUANTIZED: [DType; 3] = [DType::U8, DType::I8, DType::I32];

singletons! {
    /// The type of a quantized tensor's elements. No dense operator takes one.
    PyQuantizedDType(usize) as "quantized_dtype": [0, 1, 2], |position| ["quint8", "qint8", "qint32"][position]
}

#[pymethods]
impl PyQuantizedDType {
    #[classattr]
    fn is_floating_point() -> bool {
        false
    }

    #[classattr]
    fn is_complex() -> bool {
        false
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        QUANTIZED[self.0].size()
    }
}

singletons! {
    /// The order of a tensor's dimensions in memory.
    PyMemoryFormat(MemoryFormat) as "memory_format":
        [MemoryFormat::Contiguous, MemoryFormat::Preserve, MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d],
        |format| ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"][format as usize]
}

#[pymethods]
impl PyDType {
    /// Whether it holds real floating-point numbers.
    #[getter]
    fn is_floating_point(&self) -> bool {
        self.0.is_float()
    }

    /// Whether it holds complex numbers.
    #[getter]
    fn is_complex(&self) -> bool {
        self.0.is_complex()
    }

    /// Whether it holds negative numbers.
    #[getter]
    fn is_signed(&self) -> bool {
        self.0.is_signed()
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.size()
    }

    /// The dtype of each part of a complex dtype; any other dtype itself.
    fn to_real<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDType>> {
        PyDType::object(py, self.0.real())
    }
}

/// A dtype, or the Python number type that stands for one.
pub fn dtype(object: &Bound<PyAny>) -> PyResult<DType> {
    if let Ok(dtype) = object.cast::<PyDType>() {
        return Ok(dtype.get().0);
    }
    let py = object.py();
    let types = [
        (py.get_type::<PyBool>(), DType::Bool),
        (py.get_type::<PyInt>(), DType::I64),
        (py.get_type::<PyFloat>(), DType::F64),
        (py.get_type::<PyComplex>(), DType::C128),
    ];
    types.iter().find(|(class, _)| object.is(class)).map(|&(_, dtype)| dtype).ok_or_else(|| expected("a dtype", object))
}

/// Where a tensor's memory lives: `device("cpu")`, `device("cuda:1")` or `device("cuda", 1)`.
///
/// In a `with` block, it is the default device of that thread.
#[pyclass(frozen, eq, hash, module = "rtensor", name = "device")]
#[derive(PartialEq, Hash)]
pub struct PyDevice(pub Device);

thread_local! {
    /// The default device outside each open `with` block.
    static DISPLACED: RefCell<Vec<Device>> = const { RefCell::new(Vec::new()) };
}

#[pymethods]
impl PyDevice {
    #[new]
    #[pyo3(signature = (r#type, index = None))]
    fn new(py: Python, r#type: &Bound<PyAny>, index: Option<i64>) -> PyResult<PyDevice> {
        let device = device(r#type).map_err(|error| within(py, "device", error))?;
        let Some(index) = index else { return Ok(PyDevice(device)) };
        during(py, "device", || format!("{device}:{index}").parse()).map(PyDevice)
    }

    /// The name without its index.
    #[getter]
    fn r#type(&self) -> &'static str {
        self.0.kind()
    }

    /// Which GPU, or None if none is named.
    #[getter]
    fn index(&self) -> Option<u8> {
        self.0.index()
    }

    fn __enter__(this: Bound<Self>) -> Bound<Self> {
        DISPLACED.with_borrow_mut(|displaced| displaced.push(Device::for_new_tensors()));
        this.get().0.use_for_new_tensors();
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<PyTuple>) {
        if let Some(device) = DISPLACED.with_borrow_mut(Vec::pop) {
            device.use_for_new_tensors();
        }
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        let index = self.0.index().map(|index| format!(", index={index}"));
        format!("device(type='{}'{})", self.0.kind(), index.unwrap_or_default())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (String,)) {
        (py.get_type::<PyDevice>(), (self.__str__(),))
    }
}

/// A device, its name, or the index of a GPU.
pub fn device(object: &Bound<PyAny>) -> PyResult<Device> {
    if let Ok(device) = object.cast::<PyDevice>() {
        return Ok(device.get().0);
    }
    let name = match object.cast::<PyString>() {
        Ok(name) => name.to_str()?.to_owned(),
        Err(_) => format!("cuda:{}", number::int(object).map_err(|_| expected("a device", object))?),
    };
    name.parse().map_err(|error: rtensor_core::Error| PyRuntimeError::new_err(error.to_string()))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    PyDType::register(module)?;
    PyLayout::register(module)?;
    PyQScheme::register(module)?;
    PyQuantizedDType::register(module)?;
    PyMemoryFormat::register(module)?;
    module.add_class::<PyDevice>()
}
