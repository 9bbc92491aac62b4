//! What a tensor says about its layout and its history.

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use rtensor_core::autograd::HookStage;
use rtensor_core::{Device, Layout, Name};

use super::{Given, PyTensor, unwrap, wrap, wrap_optional};
use crate::autograd::{RemovableHandle, add_hook, node_object};
use crate::constants::{PyDType, PyDevice, PyLayout, PyQuantizedDType, QUANTIZED};
use crate::error::{during, engine, within};
use crate::storage::{PyStorage, PyTypedStorage};
use crate::{number, tuples};

impl PyTensor {
    fn check_strided(&self, py: Python, operation: &'static str) -> PyResult<()> {
        let is_strided = !self.tensor().is_special() || self.tensor().is_quantized();
        if is_strided { Ok(()) } else { during(py, operation, || self.tensor().check_dense()) }
    }

    /// A dimension given by its position or its name.
    fn position(&self, operation: &'static str, dim: &Bound<PyAny>) -> PyResult<i64> {
        match dim.cast::<PyString>().map(PyStringMethods::to_str) {
            Ok(Ok(name)) => during(dim.py(), operation, || self.tensor().dim_named(name)),
            _ => number::int(dim).map_err(|error| within(dim.py(), operation, error)),
        }
    }
}

#[pymethods]
impl PyTensor {
    /// The size of each dimension.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        tuples::size(py, &self.tensor().sizes())
    }

    // The table has the next five too, but programs ask so often that they skip its binding of arguments.

    /// The number of dimensions.
    fn dim(&self) -> usize {
        self.tensor().ndim()
    }

    /// The number of dimensions.
    #[getter]
    fn ndim(&self) -> usize {
        self.tensor().ndim()
    }

    /// The number of elements.
    fn numel(&self) -> usize {
        self.tensor().numel()
    }

    /// The bytes in one element.
    fn element_size(&self) -> usize {
        self.tensor().dtype().size()
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.element_size()
    }

    /// The shape, or the size of one dimension.
    #[pyo3(signature = (dim = None))]
    fn size<'py>(&self, py: Python<'py>, dim: Option<&Bound<PyAny>>) -> PyResult<Bound<'py, PyAny>> {
        let Some(dim) = dim else { return self.shape(py) };
        let dim = self.position("size", dim)?;
        Ok(number::to_python(py, during(py, "size", || self.tensor().size(dim))?.into()))
    }

    /// The step in elements along each dimension, or along one.
    #[pyo3(signature = (dim = None))]
    fn stride<'py>(&self, py: Python<'py>, dim: Option<&Bound<PyAny>>) -> PyResult<Bound<'py, PyAny>> {
        self.check_strided(py, "stride")?;
        let Some(dim) = dim else { return Ok(PyTuple::new(py, self.tensor().geometry().strides())?.into_any()) };
        let dim = self.position("stride", dim)?;
        Ok(during(py, "stride", || self.tensor().stride(dim))?.into_pyobject(py)?.into_any())
    }

    /// The name of each dimension, or None for one without.
    #[getter]
    fn names<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.tensor().names())
    }

    #[setter]
    fn set_names(&self, py: Python, names: Option<Vec<Name>>) -> PyResult<()> {
        during(py, "names", || self.tensor().clone().named(names.as_deref()).map(drop))
    }

    /// Whether any dimension has a name.
    fn has_names(&self) -> bool {
        self.tensor().has_names()
    }

    /// A view with other names.
    fn _with_names<'py>(&self, py: Python<'py>, names: Option<Vec<Name>>) -> PyResult<Bound<'py, PyTensor>> {
        wrap(py, during(py, "names", || self.tensor().broadcast_to(&self.tensor().sizes())?.named(names.as_deref()))?)
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (tensor, dtype) = (self.tensor(), self.tensor().dtype());
        match QUANTIZED.iter().position(|&integers| tensor.is_special() && integers == dtype && tensor.is_quantized()) {
            Some(position) => PyQuantizedDType::object(py, position).map(Bound::into_any),
            None => PyDType::object(py, dtype).map(Bound::into_any),
        }
    }

    /// Where the memory lives.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.tensor().device())
    }

    /// Whether it is on the CPU.
    #[getter]
    fn is_cpu(&self) -> bool {
        self.tensor().device() == Device::Cpu
    }

    /// Whether it is on a GPU.
    #[getter]
    fn is_cuda(&self) -> bool {
        matches!(self.tensor().device(), Device::Cuda(_))
    }

    /// Whether it is on `meta`, and so has no values.
    #[getter]
    fn is_meta(&self) -> bool {
        self.tensor().device() == Device::Meta
    }

    /// How the elements are stored.
    #[getter]
    fn layout<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyLayout>> {
        PyLayout::object(py, self.tensor().layout())
    }

    /// Whether its layout is `sparse_coo`.
    #[getter]
    fn is_sparse(&self) -> bool {
        self.tensor().layout() == Layout::SparseCoo
    }

    /// Whether its layout is `sparse_csr`.
    #[getter]
    fn is_sparse_csr(&self) -> bool {
        self.tensor().layout() == Layout::SparseCsr
    }

    /// Whether it has the mkldnn layout.
    #[getter]
    fn is_mkldnn(&self) -> bool {
        self.tensor().layout() == Layout::Mkldnn
    }

    /// Whether its dtype is a quantized one.
    #[getter]
    fn is_quantized(&self) -> bool {
        self.tensor().is_quantized()
    }

    /// 4 or 8 for a weight from `quantize_`, and otherwise None.
    #[getter]
    fn _bits(&self) -> Option<usize> {
        self.tensor().grouped_bits()
    }

    /// The bytes that this tensor shares with its views.
    fn untyped_storage(&self, py: Python) -> PyResult<PyStorage> {
        self.check_strided(py, "untyped_storage").map(|()| self.tensor().storage().into())
    }

    /// The whole storage, as elements of this tensor's dtype.
    fn storage(&self, py: Python) -> PyResult<PyTypedStorage> {
        self.check_strided(py, "storage").map(|()| PyTypedStorage(self.tensor().storage(), self.tensor().dtype()))
    }

    /// The address of the first element.
    fn data_ptr(&self, py: Python) -> PyResult<usize> {
        during(py, "data_ptr", || Ok(self.tensor().data_ptr()? as usize))
    }

    #[getter]
    fn _version(&self) -> u64 {
        self.tensor().version()
    }

    #[getter]
    fn _base<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTensor>>> {
        wrap_optional(py, self.tensor().base())
    }

    /// The same memory, with no history, and with writes that autograd does not notice.
    #[getter]
    fn data<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTensor>> {
        wrap(py, engine(py, || self.tensor().untracked().named_like(self.tensor()))?)
    }

    #[setter]
    fn set_data(&self, py: Python, data: Given) -> PyResult<()> {
        during(py, "data", || self.tensor().set_data(&data.0))
    }

    /// The gradient that backward passes have added up, or None.
    #[getter]
    fn grad<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTensor>>> {
        let grad = wrap_optional(py, self.tensor().grad())?;
        self.grad.set(py, grad.clone());
        Ok(grad)
    }

    #[setter]
    fn set_grad(&self, py: Python, grad: Option<Given>) -> PyResult<()> {
        during(py, "grad", || self.tensor().set_grad(grad.map(|grad| grad.0)))
    }

    #[deleter]
    fn delete_grad(&self, py: Python) -> PyResult<()> {
        self.set_grad(py, None)
    }

    /// The recorded operation that made this tensor, or None for a leaf.
    #[getter]
    fn grad_fn<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        engine(py, || Ok(self.tensor().grad_fn()))?.map(|(node, _)| node_object(py, node)).transpose()
    }

    /// Whether no recorded operation made this tensor.
    #[getter]
    fn is_leaf(&self) -> bool {
        self.tensor().is_leaf()
    }

    /// Whether operations on this tensor are recorded.
    #[getter]
    fn requires_grad(&self) -> bool {
        self.tensor().requires_grad()
    }

    #[setter]
    fn set_requires_grad(&self, py: Python, required: bool) -> PyResult<()> {
        during(py, "requires_grad", || self.tensor().set_requires_grad(required))
    }

    /// Set `requires_grad`, and return the tensor.
    #[pyo3(signature = (requires_grad = true))]
    fn requires_grad_(this: Bound<Self>, requires_grad: bool) -> PyResult<Bound<Self>> {
        during(this.py(), "requires_grad_", || unwrap(&this).set_requires_grad(requires_grad))?;
        Ok(this)
    }

    /// Whether `retain_grad` was called on this non-leaf.
    #[getter]
    fn retains_grad(&self) -> bool {
        self.tensor().retains_grad()
    }

    /// Make backward passes fill in `grad` although this tensor is not a leaf.
    fn retain_grad(&self, py: Python) -> PyResult<()> {
        during(py, "retain_grad", || self.tensor().retain_grad())
    }

    /// Call `hook` with each gradient of this tensor. It may return another to use instead.
    fn register_hook(this: &Bound<Self>, hook: Bound<PyAny>) -> PyResult<RemovableHandle> {
        add_hook("register_hook", unwrap(this), HookStage::Gradient, hook)
    }

    /// Call `hook` with this leaf each time its `grad` has been updated.
    fn register_post_accumulate_grad_hook(this: &Bound<Self>, hook: Bound<PyAny>) -> PyResult<RemovableHandle> {
        add_hook("register_post_accumulate_grad_hook", unwrap(this), HookStage::Accumulated, hook)
    }
}
