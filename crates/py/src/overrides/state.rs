//! Each thread's function modes, and how much of `__torch_function__` it has turned off.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// Who is offered calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Enabled {
    None,
    Modes,
    All,
}

/// The modes of all threads, and one more while the profiler is on. While there are none, a call looks no further.
static MODE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// The innermost is last.
struct Modes(Vec<Py<PyAny>>);

impl Drop for Modes {
    fn drop(&mut self) {
        MODE_COUNT.fetch_sub(self.0.len(), Relaxed);
    }
}

thread_local! {
    static ENABLED: Cell<Enabled> = const { Cell::new(Enabled::All) };
    static MODES: RefCell<Modes> = const { RefCell::new(Modes(Vec::new())) };
}

pub fn enabled() -> Enabled {
    ENABLED.get()
}

pub fn set_enabled(enabled: Enabled) {
    ENABLED.set(enabled);
}

/// Returns the former setting.
pub fn restrict(most: Enabled) -> Enabled {
    ENABLED.replace(enabled().min(most))
}

/// Sends every call the way that it takes under a mode, or ends that.
pub fn force_detour(is_forced: bool) {
    _ = if is_forced { MODE_COUNT.fetch_add(1, Relaxed) } else { MODE_COUNT.fetch_sub(1, Relaxed) };
}

/// Whether any thread has a mode, or the profiler is on.
#[inline(always)]
pub fn any_mode() -> bool {
    MODE_COUNT.load(Relaxed) > 0
}

/// Whether this thread has a mode that is offered calls.
#[pyfunction(name = "_is_torch_function_mode_enabled")]
pub fn has_mode() -> bool {
    any_mode() && enabled() != Enabled::None && _len_torch_function_stack() > 0
}

/// Runs `body` on the innermost mode, with only the outer ones in force.
pub fn with_mode_removed<'py, T>(py: Python<'py>, body: impl FnOnce(&Bound<'py, PyAny>) -> T) -> Option<T> {
    let mode = has_mode().then(_pop_torch_function_stack)?.ok()?.into_bound(py);
    let result = body(&mode);
    _push_on_torch_function_stack(mode.unbind());
    Some(result)
}

#[pyfunction]
fn _push_on_torch_function_stack(mode: Py<PyAny>) {
    MODES.with_borrow_mut(|modes| modes.0.push(mode));
    MODE_COUNT.fetch_add(1, Relaxed);
}

#[pyfunction]
fn _pop_torch_function_stack() -> PyResult<Py<PyAny>> {
    let mode = MODES.with_borrow_mut(|modes| modes.0.pop());
    mode.inspect(|_| _ = MODE_COUNT.fetch_sub(1, Relaxed))
        .ok_or_else(|| PyRuntimeError::new_err("expected a function mode to leave, got none on this thread"))
}

#[pyfunction]
fn _len_torch_function_stack() -> usize {
    MODES.try_with(|modes| modes.borrow().0.len()).unwrap_or(0)
}

/// Whether arguments are offered calls.
#[pyfunction]
fn _is_torch_function_enabled() -> bool {
    enabled() == Enabled::All
}

/// Whether modes are offered calls, whether arguments are, and the modes from the outermost on.
type State = (bool, bool, Vec<Py<PyAny>>);

#[pyfunction]
fn _torch_function_state(py: Python) -> State {
    let modes = MODES.with_borrow(|modes| modes.0.iter().map(|mode| mode.clone_ref(py)).collect());
    (enabled() >= Enabled::Modes, enabled() == Enabled::All, modes)
}

#[pyfunction]
fn _set_torch_function_state(state: State) {
    let (asks_modes, asks_arguments, modes) = state;
    set_enabled(match (asks_modes, asks_arguments) {
        (false, _) => Enabled::None,
        (true, false) => Enabled::Modes,
        (true, true) => Enabled::All,
    });
    MODE_COUNT.fetch_add(modes.len(), Relaxed);
    let _former = MODES.replace(Modes(modes));
}

macro_rules! restriction {
    ($class:ident, $most:expr, $doc:literal) => {
        #[doc = $doc]
        #[pyclass(frozen, module = "rtensor._C")]
        struct $class(Mutex<Vec<Enabled>>);

        #[pymethods]
        impl $class {
            #[new]
            fn new() -> Self {
                Self(Mutex::default())
            }

            fn __enter__(&self) {
                self.0.lock().unwrap_or_else(PoisonError::into_inner).push(restrict($most));
            }

            #[pyo3(signature = (*_exception))]
            fn __exit__(&self, _exception: &Bound<PyTuple>) {
                self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().into_iter().for_each(set_enabled);
            }
        }
    };
}

restriction!(DisableTorchFunction, Enabled::None, "Within it, this thread calls no `__torch_function__`.");
restriction!(DisableTorchFunctionSubclass, Enabled::Modes, "Within it, only modes are offered this thread's calls.");

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module: has_mode, _is_torch_function_enabled, _torch_function_state, _set_torch_function_state);
    add_functions!(module: _push_on_torch_function_stack, _pop_torch_function_stack, _len_torch_function_stack);
    // Set, not added, so that they stay out of `__all__`.
    module.setattr("DisableTorchFunction", module.py().get_type::<DisableTorchFunction>())?;
    module.setattr("DisableTorchFunctionSubclass", module.py().get_type::<DisableTorchFunctionSubclass>())
}
