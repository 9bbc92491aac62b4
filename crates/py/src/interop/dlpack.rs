//! DLPack capsules, in both the versioned form and the older one.

use std::ffi::{CStr, c_void};

use pyo3::exceptions::{PyBufferError, PyRuntimeError};
use pyo3::ffi;
use pyo3::prelude::*;
use rtensor_core::ops::Options;
use rtensor_core::{DType, Device, Dims, Export, ExportGuard, Geometry, MAX_DIMS, Tensor, checked_sizes};

use super::Foreign;
use super::streams::Stream;
use crate::error::{engine, within};
use crate::tensor::{PyTensor, wrap};

const VERSION: [u32; 2] = [1, 0];
const CPU: i32 = 1;
const CUDA: i32 = 2;
const PINNED: i32 = 3;
const MANAGED: i32 = 13;
/// The stream of a consumer that orders its work itself.
const UNORDERED: i64 = -1;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

#[repr(C)]
struct Description {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

type Deleter<T> = Option<unsafe extern "C" fn(*mut T)>;

#[repr(C)]
struct Unversioned {
    description: Description,
    context: *mut c_void,
    deleter: Deleter<Self>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Self>,
    flags: u64,
    description: Description,
}

/// What the two forms share.
trait Managed: Sized + 'static {
    const NAME: &CStr;
    const USED_NAME: &CStr;

    fn new(description: Description, flags: u64, deleter: Deleter<Self>) -> Self;
    fn deleter(&self) -> Deleter<Self>;
    /// The description and flags, unless they are of a version that is laid out differently.
    fn contents(&self) -> Option<(&Description, u64)>;
}

impl Managed for Unversioned {
    const NAME: &CStr = c"dltensor";
    const USED_NAME: &CStr = c"used_dltensor";

    fn new(description: Description, _flags: u64, deleter: Deleter<Self>) -> Self {
        Unversioned { description, context: std::ptr::null_mut(), deleter }
    }

    fn deleter(&self) -> Deleter<Self> {
        self.deleter
    }

    fn contents(&self) -> Option<(&Description, u64)> {
        Some((&self.description, 0))
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
    const USED_NAME: &CStr = c"used_dltensor_versioned";

    fn new(description: Description, flags: u64, deleter: Deleter<Self>) -> Self {
        Versioned { version: VERSION, context: std::ptr::null_mut(), deleter, flags, description }
    }

    fn deleter(&self) -> Deleter<Self> {
        self.deleter
    }

    fn contents(&self) -> Option<(&Description, u64)> {
        (self.version[0] == VERSION[0]).then_some((&self.description, self.flags))
    }
}

/// A device's type and index.
type Place = (i32, i32);

fn place_of(device: Device) -> Place {
    device.index().map_or((CPU, 0), |index| (CUDA, index.into()))
}

fn place_of_memory(tensor: &Tensor) -> PyResult<Place> {
    match tensor.device() {
        Device::Meta => Err(refuse("a tensor with memory, got one on the meta device")),
        device => Ok(place_of(device)),
    }
}

fn device_at(place: Place) -> PyResult<Device> {
    match (place.0, place.1.try_into()) {
        (CPU | PINNED, _) => Ok(Device::Cpu),
        (CUDA | MANAGED, Ok(index)) => Ok(Device::Cuda(Some(index))),
        _ => Err(refuse(format!("the host or a CUDA GPU, got the device {place:?}"))),
    }
}

fn refuse(problem: impl std::fmt::Display) -> PyErr {
    PyBufferError::new_err(format!("expected {problem}"))
}

fn type_code(dtype: DType) -> (u8, u8) {
    let code = match dtype {
        DType::Bool => 6,
        DType::BF16 => 4,
        DType::E4M3Fn => 10,
        DType::E4M3Fnuz => 11,
        DType::E5M2 => 12,
        DType::E5M2Fnuz => 13,
        DType::E8M0Fnu => 14,
        _ if dtype.is_complex() => 5,
        _ if dtype.is_float() => 2,
        _ if dtype.is_signed() => 0,
        _ => 1,
    };
    (code, 8 * dtype.size() as u8)
}

/// A managed tensor, then all that it points to.
#[repr(C)]
struct Lent<M> {
    managed: M,
    _shape: Vec<i64>,
    _strides: Vec<i64>,
    _guard: ExportGuard,
}

unsafe extern "C" fn take_back<M>(managed: *mut M) {
    // SAFETY: this is the first field of the box that `lend` leaked, and a consumer calls the deleter once.
    drop(unsafe { Box::from_raw(managed.cast::<Lent<M>>()) });
}

unsafe extern "C" fn destroy_capsule<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its first name was never consumed, so it still owns the box.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            take_back::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast());
        }
    }
}

fn lend<M: Managed>(py: Python, export: Export, place: Place, flags: u64) -> PyResult<Bound<PyAny>> {
    let shape: Vec<i64> = export.geometry.sizes().iter().map(|&size| size as i64).collect();
    let strides: Vec<i64> = export.geometry.strides().iter().map(|&stride| stride as i64).collect();
    let (code, bits) = type_code(export.dtype);
    let description = Description {
        data: export.ptr.cast(),
        device_type: place.0,
        device_id: place.1,
        ndim: shape.len() as i32,
        code,
        bits,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let managed = M::new(description, flags, Some(take_back::<M>));
    let lent = Box::into_raw(Box::new(Lent { managed, _shape: shape, _strides: strides, _guard: export.guard }));
    // SAFETY: the capsule takes over the box; if it cannot be made, the box is freed here.
    unsafe {
        let capsule = ffi::PyCapsule_New(lent.cast(), M::NAME.as_ptr(), Some(destroy_capsule::<M>));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| take_back::<M>(lent.cast()))
    }
}

/// `tensor` at `place`, and whether that took a copy.
fn brought_to(py: Python, tensor: &Tensor, place: Place, copy: Option<bool>) -> PyResult<(Export, bool)> {
    let (device, pin_memory) = (device_at(place)?, place.0 == PINNED);
    let moves = device != tensor.device() || pin_memory && !tensor.storage().is_page_locked();
    let copied = copy.unwrap_or(moves);
    if tensor.requires_grad() {
        Err(refuse("a tensor that does not require grad; call detach() first"))
    } else if tensor.is_conj() && !copied {
        Err(refuse("plain memory, got a conjugate view; call resolve_conj() first"))
    } else if !pin_memory && place != place_of(device) {
        Err(refuse(format!("the device {:?}, got {place:?}", place_of(device))))
    } else if moves && !copied {
        Err(refuse(format!("the device {:?}, since copy=False, got {place:?}", place_of(tensor.device()))))
    } else {
        let options = Options { pin_memory, ..Options::default().with_device(device) };
        Ok((engine(py, || tensor.to(options, None, copied)?.export_from_any_device())?, copied))
    }
}

#[pymethods]
impl PyTensor {
    /// A DLPack capsule that shares this tensor's memory. Work that `stream` is given afterwards sees its values.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i64>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<Place>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let share = || {
            // As in PyTorch, a capsule calls pinned memory the host's unless asked, since all consumers know that.
            let place = dl_device.unwrap_or(place_of_memory(self.tensor())?);
            // An older consumer cannot be told that memory is read-only, but `x[::-1]` is a copy anyway.
            let is_old = !matches!(max_version, Some((1.., _)));
            let copy = copy.or((is_old && self.tensor().is_read_only_copy()).then_some(true));
            let (export, copied) = brought_to(py, self.tensor(), place, copy)?;
            let unnamed = matches!(export.device, Device::Cuda(_)).then_some(Stream::LEGACY.number() as i64);
            if let Some(stream) = stream.or(unnamed).filter(|&stream| stream != UNORDERED) {
                let gpu = match export.device {
                    Device::Cpu if place.0 == PINNED || self.__dlpack_device__()?.0 == PINNED => Device::Cuda(None),
                    Device::Cpu => return Err(refuse(format!("no stream for host memory, got {stream}"))),
                    gpu => gpu,
                };
                Stream::new(stream)?.follow(py, Stream::ours(py, gpu)?, gpu)?;
            }
            let flags = if export.writable { 0 } else { READ_ONLY } | if copied { IS_COPIED } else { 0 };
            match max_version {
                Some((1.., _)) => lend::<Versioned>(py, export, place, flags),
                _ if export.writable => lend::<Unversioned>(py, export, place, flags),
                _ => Err(refuse("a consumer of DLPack 1.0 or later, since the memory is read-only")),
            }
        };
        share().map_err(|error| within(py, "__dlpack__", error))
    }

    fn __dlpack_device__(&self) -> PyResult<Place> {
        if self.tensor().storage().is_page_locked() { Ok((PINNED, 0)) } else { place_of_memory(self.tensor()) }
    }
}

/// A producer's tensor, which it gets back when this is dropped.
struct Borrowing<M: Managed>(*mut M);

// SAFETY: DLPack lets the deleter run on any thread, and nothing else is done with the pointer.
unsafe impl<M: Managed> Send for Borrowing<M> {}
// SAFETY: as above.
unsafe impl<M: Managed> Sync for Borrowing<M> {}

impl<M: Managed> Drop for Borrowing<M> {
    fn drop(&mut self) {
        // SAFETY: the capsule was renamed, so this is the only owner. Some deleters assume an attached thread.
        Python::try_attach(|_| unsafe { (*self.0).deleter().map(|deleter| deleter(self.0)) });
    }
}

/// `None` if the capsule holds no `M`.
fn consume<M: Managed>(capsule: &Bound<PyAny>, may_copy: bool) -> PyResult<Option<Tensor>> {
    let (py, raw) = (capsule.py(), capsule.as_ptr());
    // SAFETY: the check accepts any object.
    if unsafe { ffi::PyCapsule_IsValid(raw, M::NAME.as_ptr()) } == 0 {
        return Ok(None);
    }
    // SAFETY: the name says what the capsule holds.
    let managed = unsafe { ffi::PyCapsule_GetPointer(raw, M::NAME.as_ptr()) }.cast::<M>();
    // SAFETY: as above.
    let (given, flags) = unsafe { &*managed }.contents().ok_or_else(|| refuse("DLPack 1, got a later version"))?;
    let device = device_at((given.device_type, given.device_id))?;
    if !(0..=MAX_DIMS as i32).contains(&given.ndim) {
        return Err(refuse(format!("at most {MAX_DIMS} dimensions, got {}", given.ndim)));
    }
    let code = (given.code, given.bits);
    let dtype = DType::ALL.iter().find(|&&dtype| type_code(dtype) == code && given.lanes == 1);
    let &dtype =
        dtype.ok_or_else(|| refuse(format!("a dtype that rtensor has, got code {} with {} bits", code.0, code.1)))?;
    // SAFETY: the shape, and the strides unless they are null, have an entry for every dimension.
    let per_dim = |values: *const i64| (0..given.ndim as usize).map(move |dim| unsafe { values.add(dim).read() });
    let sizes = engine(py, || checked_sizes(&per_dim(given.shape).collect::<Dims<_>>()))?;
    let strides: Dims<isize> = match given.strides.is_null() {
        true => engine(py, || Geometry::contiguous(&sizes))?.strides().into(),
        false => per_dim(given.strides).map(|stride| stride as isize).collect(),
    };
    let (first, writable) = (given.data.cast::<u8>().wrapping_add(given.byte_offset as usize), flags & READ_ONLY == 0);
    let memory = Foreign { first, device, dtype, sizes: &sizes, strides: &strides, writable };
    if !may_copy && memory.runs_backwards() {
        return Err(refuse("memory that can be shared, since copy=False, got a negative stride"));
    }
    // SAFETY: renaming the capsule makes this the owner, and the producer keeps the memory until its deleter runs.
    unsafe {
        ffi::PyCapsule_SetName(raw, M::USED_NAME.as_ptr());
        memory.adopt(py, Box::new(Borrowing(managed))).map(Some)
    }
}

#[pyfunction]
pub fn _from_capsule<'py>(capsule: &Bound<'py, PyAny>, may_copy: bool) -> PyResult<Bound<'py, PyTensor>> {
    let tensor = consume::<Versioned>(capsule, may_copy)
        .transpose()
        .or_else(|| consume::<Unversioned>(capsule, may_copy).transpose());
    let tensor = tensor.unwrap_or_else(|| {
        let got = capsule.get_type().name()?;
        Err(PyRuntimeError::new_err(format!(
            "expected an object with __dlpack__ or a capsule not yet consumed, got {got}"
        )))
    });
    wrap(capsule.py(), tensor.map_err(|error| within(capsule.py(), "from_dlpack", error))?)
}
