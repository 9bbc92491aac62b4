//! `__torch_function__`: handing a call to this thread's mode, or to an argument that asks for it.
//!
//! Each entry point first makes a test of a few instructions, [`any_mode`] and [`is_plain`], and only then looks for
//! [`Handlers`]. `rtensor.overrides` is the interface.

mod guards;
mod state;

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub use guards::{guard_factories, guard_members};
use pyo3::exceptions::{PyNotImplementedError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyInt, PyList, PyString, PyTuple, PyType};
use pyo3::{ffi, intern};
use state::{Enabled, enabled, has_mode};
pub use state::{any_mode, force_detour};

use crate::call::Args;
use crate::tensor::{PyTensor, as_tensor};

type Object<'py> = Bound<'py, PyAny>;

/// `Tensor`, `Parameter` and `Buffer`. A reference to each is never given back.
static PLAIN_CLASSES: [AtomicPtr<ffi::PyTypeObject>; 3] = [const { AtomicPtr::new(null_mut()) }; 3];
/// The values of `__torch_function__` and `__torch_dispatch__` that stand for none.
static NO_FUNCTION: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
static NO_DISPATCH: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

/// Whether `object` is a tensor of a class that is known to override nothing.
#[inline(always)]
pub fn is_plain(object: &Bound<PyAny>) -> bool {
    let class = object.get_type_ptr();
    PLAIN_CLASSES.iter().any(|plain| plain.load(Relaxed) == class)
}

/// False for plain tensors, and for static types such as Python's and NumPy's own.
#[inline(always)]
pub fn may_override(object: &Bound<PyAny>) -> bool {
    // SAFETY: the type of a live object is alive.
    let is_heap_type = || unsafe { ffi::PyType_HasFeature(object.get_type_ptr(), ffi::Py_TPFLAGS_HEAPTYPE) } != 0;
    !object.is_exact_instance_of::<PyInt>() && !is_plain(object) && is_heap_type()
}

/// Whether `test` holds for an item of a tuple or a list.
#[inline]
pub fn any_item<'py>(object: &Object<'py>, mut test: impl FnMut(&Object<'py>) -> bool) -> bool {
    match object.cast::<PyTuple>() {
        Ok(tuple) => tuple.iter_borrowed().any(|item| test(&item)),
        Err(_) => object.cast::<PyList>().is_ok_and(|list| list.iter().any(|item| test(&item))),
    }
}

fn defines(object: &Bound<PyAny>, name: &Bound<PyString>, none: &PyOnceLock<Py<PyAny>>) -> bool {
    object.get_type().getattr(name).is_ok_and(|found| none.get(object.py()).is_none_or(|none| !found.is(none)))
}

/// Whether the class of `object` has a `__torch_function__` to call.
pub fn defines_handler(object: &Bound<PyAny>) -> bool {
    may_override(object) && defines(object, intern!(object.py(), "__torch_function__"), &NO_FUNCTION)
}

/// Whether `object` would be handed a call now.
pub fn overrides(object: &Bound<PyAny>) -> bool {
    may_override(object) && enabled() == Enabled::All && defines_handler(object)
}

/// Refuses an operand whose class expects to see PyTorch's inner operators.
pub fn check_no_dispatch(operation: &str, operands: &[Object]) -> PyResult<()> {
    let dispatches = |operand: &&Object| {
        may_override(operand)
            && as_tensor(operand).is_some()
            && defines(operand, intern!(operand.py(), "__torch_dispatch__"), &NO_DISPATCH)
    };
    let Some(operand) = operands.iter().find(dispatches) else { return Ok(()) };
    Err(PyNotImplementedError::new_err(format!(
        "{operation}: expected a tensor whose class does not define __torch_dispatch__, which is not supported, got a \
         {}; use __torch_function__",
        operand.get_type().name()?
    )))
}

/// `objects`, and the items of those that `is_searched` picks among the tuples and lists.
pub fn with_items<'py>(objects: &Args<'_, 'py>, is_searched: impl Fn(&Object) -> bool) -> Vec<Object<'py>> {
    let mut all = Vec::new();
    for object in objects {
        all.push(Borrowed::to_owned(*object));
        if is_searched(object) {
            any_item(object, |item| {
                all.extend(may_override(item).then(|| item.clone()));
                false
            });
        }
    }
    all
}

/// Those who are to be offered a call: this thread's mode, and then one argument of each class.
pub struct Handlers<'py>(Vec<Object<'py>>);

impl<'py> Handlers<'py> {
    /// `None` if the call is to run as usual.
    pub fn among(arguments: &[Object<'py>]) -> PyResult<Option<Self>> {
        let handlers = Handlers::in_order(arguments.iter().filter(|argument| overrides(argument)))?;
        Ok((has_mode() || !handlers.0.is_empty()).then_some(handlers))
    }

    /// From left to right, but with a subclass before its bases.
    fn in_order<'a>(arguments: impl Iterator<Item = &'a Object<'py>>) -> PyResult<Self>
    where
        'py: 'a,
    {
        let mut ordered: Vec<Object> = Vec::new();
        for argument in arguments {
            if ordered.iter().all(|other| other.get_type_ptr() != argument.get_type_ptr()) {
                let mut place = 0;
                while place < ordered.len() && !argument.is_instance(&ordered[place].get_type())? {
                    place += 1;
                }
                ordered.insert(place, argument.clone());
            }
        }
        Ok(Handlers(ordered))
    }

    /// The first answer that is not `NotImplemented`.
    fn call(
        &self,
        func: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Object<'py>> {
        let py = func.py();
        let types = PyTuple::new(py, self.0.iter().map(Bound::get_type))?;
        let offer = |handler: &Object<'py>| -> PyResult<Option<Object<'py>>> {
            let result = handler.call_method1(intern!(py, "__torch_function__"), (func, &types, args, kwargs))?;
            Ok((!result.is(py.NotImplemented())).then_some(result))
        };
        let mut asked = Vec::new();
        let offer_to_mode = |mode: &Object<'py>| {
            asked.push(mode.get_type());
            offer(mode)
        };
        if let Some(result) = state::with_mode_removed(py, offer_to_mode).transpose()?.flatten() {
            return Ok(result);
        }
        for handler in &self.0 {
            if let Some(result) = offer(handler)? {
                return Ok(result);
            }
            asked.push(handler.get_type());
        }
        let names = asked.iter().map(|class| Ok(class.name()?.to_string())).collect::<PyResult<Vec<_>>>()?;
        Err(PyTypeError::new_err(format!(
            "{}: expected a __torch_function__ that implements it, got NotImplemented from [{}]",
            func.getattr("__name__").unwrap_or_else(|_| func.clone()),
            names.join(", ")
        )))
    }

    /// The last of `args` are the values of `keywords`.
    pub fn call_with(
        &self,
        func: &Object<'py>,
        args: &Args<'_, 'py>,
        keywords: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<Object<'py>> {
        let (args, kwargs) = split_arguments(func.py(), args, keywords)?;
        self.call(func, &args, &kwargs)
    }

    /// The same, but a handler gets by keyword each parameter that has a default, given or not.
    pub fn call_with_options(
        &self,
        func: &Object<'py>,
        args: &Args<'_, 'py>,
        keywords: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<Object<'py>> {
        let (args, kwargs) = split_arguments(func.py(), args, keywords)?;
        let dispatch = func.py().import("rtensor._dispatch")?;
        let arranged = dispatch.call_method1("options_by_keyword", (func, args, kwargs))?;
        let (args, kwargs) = (arranged.get_item(0)?, arranged.get_item(1)?);
        self.call(func, args.cast::<PyTuple>()?, kwargs.cast::<PyDict>()?)
    }
}

fn split_arguments<'py>(
    py: Python<'py>,
    args: &Args<'_, 'py>,
    keywords: Option<&Bound<'py, PyTuple>>,
) -> PyResult<(Bound<'py, PyTuple>, Bound<'py, PyDict>)> {
    let (positional, values) = args.split_at(args.len() - keywords.map_or(0, |names| names.len()));
    let kwargs = PyDict::new(py);
    keywords.into_iter().flatten().zip(values).try_for_each(|(name, value)| kwargs.set_item(name, value))?;
    Ok((PyTuple::new(py, positional.iter().copied())?, kwargs))
}

/// What `Tensor` has under `name`.
pub fn member<'py>(py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
    py.get_type::<PyTensor>().getattr(name)
}

/// Offers a call of the method `name` that has no argument but `this`.
#[inline(always)]
pub fn offer_method<'py>(name: &str, this: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    #[cold]
    fn offer<'py>(name: &str, this: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        let call = |handlers: Handlers<'py>| handlers.call_with(&member(this.py(), name)?, &[this.as_borrowed()], None);
        Handlers::among(std::slice::from_ref(this))?.map(call).transpose()
    }
    if is_plain(this) && !any_mode() { Ok(None) } else { offer(name, this) }
}

/// Whether a call with these arguments is to go to `handle_torch_function`.
#[pyfunction]
fn _has_torch_function(relevant_args: &Bound<PyAny>) -> PyResult<bool> {
    for argument in relevant_args.try_iter()? {
        if _has_torch_function_unary(&argument?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `has_torch_function` for one argument.
#[pyfunction]
fn _has_torch_function_unary(argument: &Bound<PyAny>) -> bool {
    overrides(argument) || has_mode()
}

/// `has_torch_function` for arguments that are given one by one.
#[pyfunction]
#[pyo3(signature = (*arguments))]
fn _has_torch_function_variadic(arguments: &Bound<PyTuple>) -> bool {
    any_item(arguments, _has_torch_function_unary)
}

/// Whether a call is to be handed over, for a mode or for one of `arguments` or of their items.
#[pyfunction]
#[pyo3(signature = (*arguments))]
fn _is_overridden(arguments: &Bound<PyTuple>) -> bool {
    has_mode() || any_item(arguments, |argument| overrides(argument) || any_item(argument, overrides))
}

/// In a function that is written in Python a plain `Tensor` is among the types too, as in PyTorch.
#[pyfunction]
fn _handle_torch_function<'py>(
    func: &Object<'py>,
    relevant: Vec<Object<'py>>,
    args: &Bound<'py, PyTuple>,
    kwargs: &Bound<'py, PyDict>,
) -> PyResult<Object<'py>> {
    let is_asked =
        |object: &&Object| overrides(object) || object.is_exact_instance_of::<PyTensor>() && enabled() == Enabled::All;
    Handlers::in_order(relevant.iter().filter(is_asked))?.call(func, args, kwargs)
}

/// As a class's `__torch_function__`, it makes instances count as plain tensors.
#[pyfunction]
#[pyo3(signature = (func, types, args = None, kwargs = None))]
fn _disabled_torch_function_impl<'py>(
    func: &Object<'py>,
    types: &Object<'py>,
    args: Option<Vec<Object<'py>>>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    // No argument is asked, whatever its type.
    let _ = types;
    let args = PyTuple::new(func.py(), args.unwrap_or_default())?;
    let former = state::restrict(Enabled::Modes);
    let result = func.call(args, kwargs);
    state::set_enabled(former);
    result
}

/// The `__torch_dispatch__` of a class that defines none. It declines every call.
#[pyfunction]
#[pyo3(signature = (*_args, **_kwargs))]
fn _disabled_torch_dispatch_impl(_args: &Bound<PyTuple>, _kwargs: Option<&Bound<PyDict>>) -> Py<PyAny> {
    _args.py().NotImplemented()
}

#[pyfunction]
fn _set_plain_classes(parameter: Bound<PyType>, buffer: Bound<PyType>) -> PyResult<()> {
    for (slot, class) in PLAIN_CLASSES[1..].iter().zip([parameter, buffer]) {
        if !class.is_subclass_of::<PyTensor>()? {
            return Err(PyTypeError::new_err(format!("expected a subclass of Tensor, got {class}")));
        }
        slot.store(class.into_ptr().cast(), Relaxed);
    }
    Ok(())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    PLAIN_CLASSES[0].store(py.get_type::<PyTensor>().into_ptr().cast(), Relaxed);
    add_functions!(module: _has_torch_function, _has_torch_function_unary, _has_torch_function_variadic);
    add_functions!(module: _is_overridden, _handle_torch_function, _set_plain_classes);
    add_functions!(module: _disabled_torch_function_impl, _disabled_torch_dispatch_impl);
    NO_FUNCTION.get_or_try_init(py, || module.getattr("_disabled_torch_function_impl").map(Bound::unbind))?;
    NO_DISPATCH.get_or_try_init(py, || module.getattr("_disabled_torch_dispatch_impl").map(Bound::unbind))?;
    state::register(module)
}
