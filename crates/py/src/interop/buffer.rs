//! Memory that arrives through Python's buffer protocol.

use std::ffi::{CStr, c_char};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use rtensor_core::ops::Options;
use rtensor_core::{DType, Device, Dims, Tensor};

use super::Foreign;
use crate::constants::PyDType;
use crate::error::{engine, within};
use crate::tensor::{PyTensor, wrap};

/// Keeps the exporter alive, and its memory in place. It is boxed because it may point into itself.
struct View(Box<ffi::Py_buffer>);

// SAFETY: the description is only read, and is released on an attached thread.
unsafe impl Send for View {}
// SAFETY: as above.
unsafe impl Sync for View {}

impl View {
    fn new(object: &Bound<PyAny>, flags: i32) -> PyResult<View> {
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: both pointers are valid.
        match unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *view, flags) } {
            0 => Ok(View(view)),
            _ => Err(PyErr::fetch(object.py())),
        }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the view was filled in, and is released once. Once the interpreter has gone there is no need to.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&mut *self.0) });
    }
}

/// An array of numbers.
pub struct Buffer<'py> {
    py: Python<'py>,
    view: View,
    dtype: DType,
    byte_swapped: bool,
}

/// The dtype of a `struct` format, and whether its byte order is not this machine's.
fn parse_format(format: &[u8], size: usize) -> Option<(DType, bool)> {
    use DType::*;
    let (order, code) = match format {
        [order @ (b'@' | b'=' | b'^' | b'<' | b'>' | b'!'), code @ ..] => (*order, code),
        code => (b'@', code),
    };
    let family: &[DType] = match code {
        b"?" => &[Bool],
        b"b" | b"h" | b"i" | b"l" | b"q" | b"n" => &[I8, I16, I32, I64],
        b"B" | b"H" | b"I" | b"L" | b"Q" | b"N" => &[U8, U16, U32, U64],
        b"e" | b"f" | b"d" => &[F16, F32, F64],
        b"Zf" | b"Zd" | b"F" | b"D" => &[C64, C128],
        _ => &[],
    };
    let swapped = if cfg!(target_endian = "little") { matches!(order, b'>' | b'!') } else { order == b'<' };
    family.iter().find(|dtype| dtype.size() == size).map(|&dtype| (dtype, swapped && size > 1))
}

impl<'py> Buffer<'py> {
    pub fn open(array: &Bound<'py, PyAny>) -> PyResult<Buffer<'py>> {
        let parse = |view: View| {
            // SAFETY: a format was asked for; it is a C string that lives as long as the view, or null for bytes.
            let format = if view.0.format.is_null() { c"B" } else { unsafe { CStr::from_ptr(view.0.format) } };
            let (dtype, byte_swapped) = parse_format(format.to_bytes(), view.0.itemsize as usize)?;
            Some(Buffer { py: array.py(), view, dtype, byte_swapped })
        };
        View::new(array, ffi::PyBUF_RECORDS_RO).ok().and_then(parse).ok_or_else(|| {
            let dtype = array.getattr("dtype").map_or_else(|_| "another".to_owned(), |dtype| dtype.to_string());
            PyTypeError::new_err(format!("expected an array of a bool, integer, float or complex dtype, got {dtype}"))
        })
    }

    fn per_dim(&self, values: *const isize) -> &[isize] {
        match self.view.0.ndim {
            0 => &[],
            // SAFETY: the shape and strides were asked for, and each has an entry for every dimension.
            ndim => unsafe { std::slice::from_raw_parts(values, ndim as usize) },
        }
    }

    pub fn sizes(&self) -> Dims {
        self.per_dim(self.view.0.shape).iter().map(|&size| size as usize).collect()
    }

    /// Why a tensor cannot show this memory as it is.
    pub fn obstacle(&self) -> Option<&'static str> {
        let steps = self.per_dim(self.view.0.shape).iter().zip(self.per_dim(self.view.0.strides));
        let mut followed = steps.filter(|(size, _)| **size > 1).map(|(_, &stride)| stride);
        match () {
            _ if self.byte_swapped => Some("another byte order than this machine's"),
            _ if self.view.0.len == 0 => None,
            _ if !Foreign::is_aligned(self.view.0.buf.cast(), self.dtype) => Some("unaligned memory"),
            _ if followed.clone().any(|stride| stride % self.view.0.itemsize != 0) => {
                Some("a stride that splits elements")
            }
            _ if followed.any(|stride| stride < 0) => Some("a negative stride"),
            _ => None,
        }
    }

    /// The values, and whether they are shared.
    pub fn shared_or_copied(self) -> PyResult<(Tensor, bool)> {
        if self.obstacle().is_some() {
            return Ok((self.copied()?, false));
        }
        let (sizes, view) = (self.sizes(), &self.view.0);
        let strides: Dims<isize> = self.per_dim(view.strides).iter().map(|stride| stride / view.itemsize).collect();
        let memory = Foreign {
            first: view.buf.cast(),
            device: Device::Cpu,
            dtype: self.dtype,
            sizes: &sizes,
            strides: &strides,
            writable: view.readonly == 0,
        };
        // SAFETY: the view keeps the memory that it describes alive.
        Ok((unsafe { memory.adopt(self.py, Box::new(self.view)) }?, true))
    }

    fn copied(&self) -> PyResult<Tensor> {
        let copy = engine(self.py, || {
            Tensor::empty(&self.sizes(), Options::default().with_dtype(self.dtype).with_device(Device::Cpu))
        })?;
        let (target, length) = (engine(self.py, || copy.export())?.ptr, self.view.0.len);
        assert_eq!(length as usize, copy.numel() * self.dtype.size());
        // SAFETY: the new tensor is contiguous, has that many bytes, and is not yet shared.
        let bytes = unsafe {
            if ffi::PyBuffer_ToContiguous(target.cast(), &raw const *self.view.0, length, b'C' as c_char) < 0 {
                return Err(PyErr::fetch(self.py));
            }
            std::slice::from_raw_parts_mut(target, length as usize)
        };
        if self.byte_swapped {
            bytes.chunks_exact_mut(self.dtype.real().size()).for_each(<[u8]>::reverse);
        }
        Ok(copy)
    }
}

/// A vector that shares `count` elements of a buffer's bytes, or all that there are, from byte `offset`.
#[pyfunction]
#[pyo3(signature = (buffer, *, dtype, count = -1, offset = 0, requires_grad = false))]
pub fn frombuffer<'py>(
    buffer: &Bound<'py, PyAny>,
    dtype: &PyDType,
    count: isize,
    offset: isize,
    requires_grad: bool,
) -> PyResult<Bound<'py, PyTensor>> {
    let (py, dtype) = (buffer.py(), dtype.0);
    let share = || {
        let view = View::new(buffer, ffi::PyBUF_SIMPLE)?;
        let (length, size) = (view.0.len, dtype.size() as isize);
        let refuse = |wanted: &str| {
            Err(PyValueError::new_err(format!("expected {wanted}, got {length} bytes and offset {offset}")))
        };
        let first = view.0.buf.cast::<u8>().wrapping_offset(offset);
        let count = match count {
            _ if !(0..=length).contains(&offset) => return refuse("an offset inside the buffer"),
            _ if !Foreign::is_aligned(first, dtype) && length > 0 => {
                return refuse(&format!("memory aligned for {dtype}"));
            }
            ..0 if (length - offset) % size == 0 => (length - offset) / size,
            ..0 => return refuse(&format!("a whole number of {dtype} elements")),
            _ if count <= (length - offset) / size => count,
            _ => return refuse(&format!("room for {count} {dtype} elements")),
        };
        let writable = view.0.readonly == 0;
        let memory = Foreign { first, device: Device::Cpu, dtype, sizes: &[count as usize], strides: &[1], writable };
        // SAFETY: the elements lie inside the memory that the view keeps alive.
        let tensor = unsafe { memory.adopt(py, Box::new(view)) }?;
        engine(py, || tensor.set_requires_grad(requires_grad))?;
        wrap(py, tensor)
    };
    share().map_err(|error| within(py, "frombuffer", error))
}
