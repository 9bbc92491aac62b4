//! Puts the test for `__torch_function__` in front of the members and factories that are not in the table, so that
//! none of them has to make it.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use pyo3::ffi::{self, Py_ssize_t, PyObject};
use pyo3::prelude::*;

use super::{Handlers, Object, any_mode, is_plain, member, split_arguments};
use crate::call::{Args, boundary, builtin, definition, forever, vectorcall_arguments};
use crate::tensor::PyTensor;

/// Private names are not offered to handlers either, except for these.
const OFFERED: [&str; 2] = ["_base", "_version"];
const NOT_OFFERED: [&str; 2] = ["__dict__", "as_subclass"];
/// Those that do work, which the profiler shows.
const PROFILED: [&str; 9] = ["as_tensor", "asarray", "cpu", "cuda", "item", "numpy", "tensor", "to", "tolist"];

/// A method or a factory, as PyO3 made it.
struct Function {
    name: String,
    original: Py<PyAny>,
    is_method: bool,
    pointer: ffi::PyCFunction,
    flags: c_int,
}

static FUNCTIONS: [OnceLock<Function>; SIDE * SIDE] = [const { OnceLock::new() }; SIDE * SIDE];
const SIDE: usize = 8;
static ENTRIES: [[ffi::PyCFunctionFastWithKeywords; SIDE]; SIDE] = entry_points!(entry: 0 1 2 3 4 5 6 7);

unsafe extern "C" fn entry<const HIGH: usize, const LOW: usize>(
    this: *mut PyObject,
    args: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: Python calls this by the fastcall convention, and `guard` filled the slot before it gave out the entry
    // point. The flags say which signature the pointer really has.
    unsafe {
        let function = FUNCTIONS[HIGH * SIDE + LOW].get().unwrap_unchecked();
        if !any_mode() && (!function.is_method || is_plain(&Borrowed::from_ptr(Python::assume_attached(), this))) {
            if function.flags == ffi::METH_FASTCALL | ffi::METH_KEYWORDS {
                let pointer =
                    std::mem::transmute::<ffi::PyCFunction, ffi::PyCFunctionFastWithKeywords>(function.pointer);
                return pointer(this, args, positional, keywords);
            }
            if function.flags == ffi::METH_NOARGS && positional == 0 && keywords.is_null() {
                return (function.pointer)(this, null_mut());
            }
        }
        offer_call(this, args, positional, keywords, function)
    }
}

/// # Safety
/// The thread must be attached, and the arguments those of a vectorcall.
#[cold]
#[inline(never)]
unsafe fn offer_call(
    this: *mut PyObject,
    args: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
    function: &Function,
) -> *mut PyObject {
    // SAFETY: the caller's promise.
    let (py, this, (given, keywords)) = unsafe {
        let py = Python::assume_attached();
        (py, Borrowed::from_ptr(py, this), vectorcall_arguments(py, args, positional, keywords))
    };
    boundary(py, || {
        let receiver: &Args = if function.is_method { &[this] } else { &[] };
        let (args, kwargs) = split_arguments(py, &[receiver, given].concat(), keywords.as_deref())?;
        match Handlers::among(&super::with_items(receiver, |_| false))? {
            Some(handlers) if function.is_method => handlers.call(&member(py, &function.name)?, &args, &kwargs),
            Some(handlers) => handlers.call(&this.getattr(&*function.name)?, &args, &kwargs),
            None => {
                let is_profiled = PROFILED.contains(&&*function.name);
                let _span = is_profiled.then(|| crate::profiler::operator(&function.name, &[receiver, given].concat()));
                function.original.bind(py).call(args, Some(&kwargs))
            }
        }
    })
}

/// The entry point and the docstring that stand for `original`. `bound` is it as a builtin function.
fn guard(name: &str, original: &Object, bound: &Object) -> PyResult<(ffi::PyCFunctionFastWithKeywords, String)> {
    // SAFETY: both calls check that the object is a builtin function.
    let (pointer, flags) =
        unsafe { (ffi::PyCFunction_GetFunction(bound.as_ptr()), ffi::PyCFunction_GetFlags(bound.as_ptr())) };
    let pointer = pointer.ok_or_else(|| PyErr::fetch(bound.py()))?;
    let index = FUNCTIONS.iter().position(|slot| slot.get().is_none()).expect("there are enough entry points");
    let (is_method, flags) = (!original.is(bound), flags & !ffi::METH_STATIC);
    let function = Function { name: name.to_owned(), original: original.clone().unbind(), is_method, pointer, flags };
    FUNCTIONS[index].get_or_init(|| function);
    let signature = text(original, "__text_signature__")?.map(|signature| format!("{name}{signature}\n--\n\n"));
    let doc = signature.unwrap_or_default() + &text(original, "__doc__")?.unwrap_or_default();
    Ok((ENTRIES.as_flattened()[index], doc))
}

fn text(object: &Object, attribute: &str) -> PyResult<Option<String>> {
    object.getattr(attribute)?.extract()
}

/// A property, as PyO3 made it.
struct Property {
    name: String,
    original: Py<PyAny>,
    get: ffi::descrgetfunc,
}

impl Property {
    /// `accessor` is `__get__`, `__set__` or `__delete__`.
    #[cold]
    #[inline(never)]
    fn offer<'py>(&self, accessor: &str, args: &Args<'_, 'py>) -> *mut PyObject {
        let py = args[0].py();
        boundary(py, || match Handlers::among(std::slice::from_ref(&*args[0]))? {
            Some(handlers) => handlers.call_with(&member(py, &self.name)?.getattr(accessor)?, args, None),
            None => self.original.bind(py).call_method1(accessor, split_arguments(py, args, None)?.0),
        })
    }
}

unsafe extern "C" fn get(this: *mut PyObject, property: *mut c_void) -> *mut PyObject {
    // SAFETY: Python passes a live object, and the closure that `guard_property` leaked.
    unsafe {
        let (object, property) = (Borrowed::from_ptr(Python::assume_attached(), this), &*property.cast::<Property>());
        match is_plain(&object) && !any_mode() {
            true => (property.get)(property.original.as_ptr(), this, null_mut()),
            false => property.offer("__get__", &[object]),
        }
    }
}

unsafe extern "C" fn set(this: *mut PyObject, value: *mut PyObject, property: *mut c_void) -> c_int {
    // SAFETY: as for `get`, and the value is alive or null. A property's type has the slot, with that signature, and
    // `offer` returns a new reference or null.
    unsafe {
        let py = Python::assume_attached();
        let (object, property) = (Borrowed::from_ptr(py, this), &*property.cast::<Property>());
        if is_plain(&object) && !any_mode() {
            let slot = ffi::PyType_GetSlot(ffi::Py_TYPE(property.original.as_ptr()), ffi::Py_tp_descr_set);
            return std::mem::transmute::<*mut c_void, ffi::descrsetfunc>(slot)(
                property.original.as_ptr(),
                this,
                value,
            );
        }
        let result = match Borrowed::from_ptr_or_opt(py, value) {
            Some(value) => property.offer("__set__", &[object, value]),
            None => property.offer("__delete__", &[object]),
        };
        Bound::from_owned_ptr_or_opt(py, result).map_or(-1, |_| 0)
    }
}

fn guard_property(name: &str, original: &Object) -> PyResult<*mut ffi::PyGetSetDef> {
    // SAFETY: a property's type has the slot, with that signature.
    let getter = unsafe {
        let slot = ffi::PyType_GetSlot(original.get_type_ptr(), ffi::Py_tp_descr_get);
        std::mem::transmute::<*mut c_void, ffi::descrgetfunc>(slot)
    };
    let property = Property { name: name.to_owned(), original: original.clone().unbind(), get: getter };
    Ok(Box::into_raw(Box::new(ffi::PyGetSetDef {
        name: forever(name)?,
        get: Some(get),
        set: Some(set),
        doc: text(original, "__doc__")?.map_or(Ok(std::ptr::null()), |doc| forever(&doc))?,
        closure: Box::into_raw(Box::new(property)).cast(),
    })))
}

/// To be called before `Tensor` gets the table's members, which make the test themselves.
pub fn guard_members(py: Python) -> PyResult<()> {
    let class = py.get_type::<PyTensor>();
    // SAFETY: all zeros is an object with no tensor. Methods are only bound to it, never called.
    let blank = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_GenericAlloc(class.as_type_ptr(), 0)) }?;
    let members = class.getattr("__dict__")?.call_method0("items")?.try_iter()?.collect::<PyResult<Vec<_>>>()?;
    for item in members {
        let (name, original): (String, Object) = item.extract()?;
        let is_private = name.starts_with('_') && !name.ends_with("__") && !OFFERED.contains(&&*name);
        let descriptor = match original.get_type().name()?.to_str()? {
            _ if is_private || NOT_OFFERED.contains(&&*name) => continue,
            "method_descriptor" => {
                let (entry, doc) = guard(&name, &original, &blank.getattr(&*name)?)?;
                // SAFETY: the definition lives for ever.
                unsafe { ffi::PyDescr_NewMethod(class.as_type_ptr(), definition(&name, &doc, entry)?) }
            }
            // SAFETY: the definition lives for ever.
            "getset_descriptor" => unsafe {
                ffi::PyDescr_NewGetSet(class.as_type_ptr(), guard_property(&name, &original)?)
            },
            _ => continue,
        };
        // SAFETY: it is a new reference or null.
        class.setattr(name, unsafe { Bound::from_owned_ptr_or_err(py, descriptor) }?)?;
    }
    Ok(())
}

/// Lets modes see these functions of `module`. Their arguments are data, and are not offered the call.
pub fn guard_factories(module: &Bound<PyModule>, names: &[&str]) -> PyResult<()> {
    names.iter().try_for_each(|&name| {
        let original = module.getattr(name)?;
        let (entry, doc) = guard(name, &original, &original)?;
        module.setattr(name, builtin(module, "rtensor", name, &doc, entry)?)
    })
}
