//! Makes the table's names into builtin functions, method descriptors and properties.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::LazyLock;

use pyo3::ffi::{self, Py_ssize_t, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use rtensor_core::registry::{MangledName, Namespace, mangled_names, overload_sets};

use super::{Args, Callable, Candidate, describe};
use crate::error::from_panic;
use crate::tensor::PyTensor;

/// In the order of `overload_sets`.
static CALLABLES: LazyLock<Vec<Callable>> = LazyLock::new(|| overload_sets().iter().map(Callable::from).collect());
static METHODS: LazyLock<Vec<&Callable>> = LazyLock::new(|| members(Namespace::Method).collect());
static MANGLED: LazyLock<BTreeMap<String, Vec<MangledName>>> = LazyLock::new(mangled_names);

fn members(namespace: Namespace) -> impl Iterator<Item = &'static Callable> {
    CALLABLES.iter().filter(move |callable| callable.namespace == namespace)
}

/// A name that the binding relies on the table to have.
pub fn find(namespace: Namespace, name: &str) -> &'static Callable {
    members(namespace).find(|callable| callable.name == name).unwrap_or_else(|| panic!("the table lacks {name}"))
}

/// # Safety
/// The thread must be attached, and the arguments those of a vectorcall. Null stands for no receiver.
#[inline(never)]
unsafe fn enter(
    callable: &Callable,
    receiver: *mut PyObject,
    args: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: the caller's promise.
    let py = unsafe { Python::assume_attached() };
    // SAFETY: the caller's promise.
    let (given, keywords) = unsafe { vectorcall_arguments(py, args, positional, keywords) };
    let count = given.len();
    let (mut on_stack, on_heap);
    // SAFETY: the receiver is alive too.
    let all = match unsafe { Borrowed::from_ptr_or_opt(py, receiver) } {
        None => given,
        Some(receiver) if count < 4 => {
            on_stack = [receiver; 4];
            (0..3).for_each(|position| on_stack[position + 1] = given.get(position).copied().unwrap_or(receiver));
            &on_stack[..=count]
        }
        Some(receiver) => {
            on_heap = [&[receiver], given].concat();
            &on_heap
        }
    };
    boundary(py, || callable.call(py, all, keywords.as_deref()))
}

/// The arguments of a vectorcall, and the names of those that are keywords.
///
/// # Safety
/// The arguments must be those of a vectorcall that lasts for `'a`.
#[inline(always)]
pub unsafe fn vectorcall_arguments<'a, 'py>(
    py: Python<'py>,
    args: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
) -> (&'a Args<'a, 'py>, Option<Borrowed<'a, 'py, PyTuple>>) {
    // SAFETY: the names of the keywords are null or a tuple.
    let keywords = unsafe { Borrowed::from_ptr_or_opt(py, keywords).map(|names| names.cast_unchecked::<PyTuple>()) };
    match positional as usize + keywords.map_or(0, |names| names.len()) {
        0 => (&[], keywords),
        // SAFETY: `Borrowed` is a transparent pointer, and `count` arguments are alive for the whole call.
        count => (unsafe { std::slice::from_raw_parts(args.cast(), count) }, keywords),
    }
}

/// Runs the body of an entry point, and turns its errors and panics into exceptions.
#[inline(always)]
pub fn boundary<'py>(py: Python<'py>, body: impl FnOnce() -> PyResult<Bound<'py, PyAny>>) -> *mut PyObject {
    let raise = |error| raised(py, error);
    let call = || body().map_or_else(raise, Bound::into_ptr);
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| raise(from_panic(payload)))
}

/// What an entry point returns for an exception.
#[cold]
pub fn raised(py: Python, error: PyErr) -> *mut PyObject {
    error.restore(py);
    null_mut()
}

/// The `__self__` of a builtin function, which tells the shared entry point what was called.
#[pyclass(frozen, module = "rtensor._C", name = "_Function")]
struct Function(&'static Callable);

impl Function {
    fn module(&self) -> String {
        match self.0.namespace {
            Namespace::Module(module) if !module.is_empty() => format!("rtensor.{module}"),
            _ => "rtensor".to_owned(),
        }
    }
}

#[pymethods]
impl Function {
    /// A builtin function pickles as an attribute of its `__self__`, so this pickles as the module.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        // Under the drop-in, the package is `torch`.
        let module =
            self.module().replacen("rtensor", &py.get_type::<crate::tensor::PyTensor>().module()?.to_cow()?, 1);
        Ok((py.import("importlib")?.getattr("import_module")?, (module,)))
    }
}

unsafe extern "C" fn function_entry(
    this: *mut PyObject,
    args: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: Python calls this by the fastcall convention, with the `Function` that `function` bound it to.
    unsafe {
        let this = Borrowed::from_ptr(Python::assume_attached(), this).cast_unchecked::<Function>();
        enter(this.get().0, null_mut(), args, positional, keywords)
    }
}

unsafe extern "C" fn method_entry<const HIGH: usize, const LOW: usize>(
    this: *mut PyObject,
    args: *const *mut PyObject,
    positional: Py_ssize_t,
    keywords: *mut PyObject,
) -> *mut PyObject {
    #[inline(never)]
    unsafe extern "C" fn shared(
        this: *mut PyObject,
        args: *const *mut PyObject,
        positional: Py_ssize_t,
        keywords: *mut PyObject,
        index: usize,
    ) -> *mut PyObject {
        // SAFETY: Python calls this by the fastcall convention.
        unsafe { enter(METHODS[index], this, args, positional, keywords) }
    }
    // SAFETY: as above.
    unsafe { shared(this, args, positional, keywords, HIGH * SIDE + LOW) }
}

const SIDE: usize = 36;

static METHOD_ENTRIES: [[ffi::PyCFunctionFastWithKeywords; SIDE]; SIDE] = entry_points!(
    method_entry: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35
);

unsafe extern "C" fn property_entry(this: *mut PyObject, callable: *mut c_void) -> *mut PyObject {
    // SAFETY: the closure is the static `Callable` that `install_members` put in the definition.
    unsafe { enter(&*callable.cast(), this, null_mut(), 0, null_mut()) }
}

/// Definitions and their text are never freed, since Python keeps pointers to them.
pub fn forever(text: &str) -> PyResult<*const c_char> {
    Ok(CString::new(text)?.into_raw())
}

pub fn definition(name: &str, doc: &str, entry: ffi::PyCFunctionFastWithKeywords) -> PyResult<*mut ffi::PyMethodDef> {
    Ok(Box::into_raw(Box::new(ffi::PyMethodDef {
        ml_name: forever(name)?,
        ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: entry },
        ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
        ml_doc: forever(doc)?,
    })))
}

/// A builtin function, whose entry point receives `this`.
pub fn builtin<'py>(
    this: &Bound<'py, PyAny>,
    module: &str,
    name: &str,
    doc: &str,
    entry: ffi::PyCFunctionFastWithKeywords,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, definition) = (this.py(), definition(name, doc, entry)?);
    let module = PyString::new(py, module);
    // SAFETY: the definition lives for ever, and the result is a new reference or null.
    unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyCFunction_NewEx(definition, this.as_ptr(), module.as_ptr())) }
}

fn function<'py>(py: Python<'py>, callable: &'static Callable) -> PyResult<Bound<'py, PyAny>> {
    let this = Bound::new(py, Function(callable))?;
    let new = builtin(&this, &this.get().module(), callable.name, &describe::docstring(callable), function_entry)?;
    Ok(callable.function.get_or_init(|| new.unbind()).bind(py).clone())
}

/// Gives `Tensor` the table's methods and properties, except where the class has its own.
fn install_members(py: Python) -> PyResult<()> {
    let class = py.get_type::<PyTensor>();
    let install = |callable: &Callable, descriptor: *mut PyObject| {
        // SAFETY: both callers pass a new reference or null.
        let descriptor = unsafe { Bound::from_owned_ptr_or_err(py, descriptor) }?;
        if class.hasattr(callable.name)? { Ok(()) } else { class.setattr(callable.name, descriptor) }
    };
    assert!(METHODS.len() <= SIDE * SIDE, "the table has more methods than there are entry points");
    for (callable, &entry) in METHODS.iter().zip(METHOD_ENTRIES.as_flattened()) {
        let definition = definition(callable.name, &describe::docstring(callable), entry)?;
        // SAFETY: the definition lives for ever.
        install(callable, unsafe { ffi::PyDescr_NewMethod(class.as_type_ptr(), definition) })?;
    }
    for callable in members(Namespace::Property) {
        let definition = Box::new(ffi::PyGetSetDef {
            name: forever(callable.name)?,
            get: Some(property_entry),
            set: None,
            doc: forever(&describe::docstring(callable))?,
            closure: std::ptr::from_ref(callable).cast_mut().cast(),
        });
        // SAFETY: the definition lives for ever.
        install(callable, unsafe { ffi::PyDescr_NewGetSet(class.as_type_ptr(), Box::into_raw(definition)) })?;
    }
    Ok(())
}

/// The functions of one module, by name. The package itself is "".
#[pyfunction]
fn _functions<'py>(py: Python<'py>, module: &str) -> PyResult<Bound<'py, PyDict>> {
    let functions = PyDict::new(py);
    for callable in
        CALLABLES.iter().filter(|callable| matches!(callable.namespace, Namespace::Module(own) if own == module))
    {
        functions.set_item(callable.name, function(py, callable)?)?;
    }
    Ok(functions)
}

/// A description of every function, method and property in the table.
#[pyfunction]
fn _table(py: Python) -> PyResult<Vec<Bound<PyAny>>> {
    CALLABLES.iter().map(|callable| describe::callable(py, callable)).collect()
}

#[pyfunction]
fn _native_names() -> Vec<&'static String> {
    MANGLED.keys().collect()
}

/// The function behind a mangled name. The caller keeps it, since what it is made of is never freed.
#[pyfunction]
fn _native_function<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Some((name, meanings)) = MANGLED.get_key_value(name) else { return Ok(None) };
    let candidate =
        |meaning: &'static MangledName| Candidate { overload: &meaning.overload, listed: Some(&meaning.params) };
    let candidates = meanings.iter().map(candidate).collect();
    let callable = Callable::new(Namespace::Module("native"), name, candidates);
    function(py, Box::leak(Box::new(callable))).map(Some)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: _functions, _table, _native_names, _native_function);
    install_members(module.py())
}
