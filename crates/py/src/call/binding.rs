//! How calls of one shape are carried out.

use std::mem::MaybeUninit;
use std::ops::Range;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple, PyType};
use rtensor_core::Scalar;
use rtensor_core::registry::{Arg, Kind, Overload, Param, Value};

use super::convert::{put, put_argument, put_spread};
use super::{Args, Callable, Tag, convert, describe};
use crate::error::{engine, within};
use crate::tensor::wrap;
use crate::tuples;

pub struct Binding {
    overload: &'static Overload,
    /// With the position of each parameter, but for those that stay `None`. A factory has many of those.
    sources: Vec<(usize, Source)>,
    named_tuple: Option<Py<PyType>>,
}

enum Source {
    Given(usize),
    /// A list made of consecutive arguments.
    Spread(Range<usize>),
    /// An entry of the dict of options at this position.
    Entry(usize),
    Default(Arg<'static>),
}

/// The arguments of one call. Dropping only those that were filled, and only if they may own memory, saves a call for each.
struct Slots<'s, 'a>(&'s mut [Arg<'a>], &'s [(usize, Source)]);

impl<'s, 'a> Slots<'s, 'a> {
    #[inline(always)]
    fn new(memory: &'s mut [MaybeUninit<Arg<'a>>], sources: &'s [(usize, Source)]) -> Self {
        memory.iter_mut().for_each(|slot| _ = slot.write(Arg::None));
        // SAFETY: every element has just been written.
        Slots(unsafe { &mut *(std::ptr::from_mut(memory) as *mut [Arg<'a>]) }, sources)
    }
}

impl Drop for Slots<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        let is_plain = |arg: &Arg| match arg {
            Arg::Ints(ints) => !ints.spilled(),
            _ => matches!(arg, Arg::None | Arg::Tensor(_) | Arg::Number(_) | Arg::Int(_) | Arg::Bool(_)),
        };
        for &(at, _) in self.1 {
            if !is_plain(&self.0[at]) {
                self.0[at] = Arg::None;
            }
        }
    }
}

/// What `rtensor._overloads.resolve` returns.
#[derive(FromPyObject)]
struct Resolution<'py> {
    index: usize,
    sources: Vec<(String, Bound<'py, PyAny>)>,
    named_tuple: Option<Py<PyType>>,
    suits_any_tensor: bool,
}

impl Binding {
    /// Asks the Python rules. Also tells whether their answer holds whatever the shapes and dtypes of the tensors.
    pub fn resolve<'py>(
        py: Python<'py>,
        callable: &Callable,
        args: &Args<'_, 'py>,
        keywords: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<(Binding, bool)> {
        static RESOLVE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        convert::check_room_for(py, Kind::Tensors, args.len())?;
        let tags: Vec<_> = args.iter().map(|arg| format!("{:?}", Tag::in_detail(arg))).collect();
        let keywords = keywords.cloned().unwrap_or_else(|| PyTuple::empty(py));
        let question = (describe::callable(py, callable)?, tags, keywords, PyTuple::new(py, args.iter().copied())?);
        let answer: Resolution = RESOLVE.import(py, "rtensor._overloads", "resolve")?.call1(question)?.extract()?;

        let overload = callable.candidates[answer.index].overload;
        let source = |(param, (how, what)): (&Param, &(String, Bound<PyAny>))| {
            Ok(match how.as_str() {
                "given" => Source::Given(what.extract()?),
                "spread" => what.extract().map(|(start, stop)| Source::Spread(start..stop))?,
                "entry" => Source::Entry(what.extract()?),
                _ => Source::Default(owned(convert::argument(param.kind, what)?)?),
            })
        };
        let sources = overload.params.iter().zip(&answer.sources).map(source).collect::<PyResult<Vec<_>>>()?;
        let is_filled = |(_, source): &(usize, Source)| !matches!(source, Source::Default(Arg::None));
        let sources = sources.into_iter().enumerate().filter(is_filled).collect();
        Ok((Binding { overload, sources, named_tuple: answer.named_tuple }, answer.suits_any_tensor))
    }

    #[inline(never)]
    pub fn run<'py>(&self, py: Python<'py>, given: &Args<'_, 'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut other = None;
        let tensor = {
            let (mut on_stack, mut on_heap) = ([const { MaybeUninit::uninit() }; 12], None);
            let count = self.overload.params.len();
            let args = match on_stack.get_mut(..count) {
                Some(memory) => Slots::new(memory, &self.sources),
                None => Slots(on_heap.insert(vec![Arg::None; count]), &self.sources),
            };
            self.fill(py, args.0, given)?;
            engine(py, || self.overload.call_into(args.0, &mut other))?
        };
        if let Some(tensor) = tensor {
            return wrap(py, tensor).map(Bound::into_any);
        }
        if let Some(Value::Number(Scalar::Int(number))) = other {
            return Ok(crate::number::to_python(py, Scalar::Int(number)));
        }
        match (other, &self.named_tuple) {
            (Some(Value::Tuple(values)), Some(class)) => {
                tuples::instance(class.bind(py), convert::results(py, values)?)
            }
            (value, _) => convert::result(py, value.unwrap_or(Value::None)),
        }
    }

    #[inline(always)]
    fn fill<'a>(&self, py: Python, slots: &mut [Arg<'a>], given: &'a Args) -> PyResult<()> {
        for (at, source) in &self.sources {
            let (param, slot) = (&self.overload.params[*at], &mut slots[*at]);
            let blame = |error| self.blame(py, param, error);
            match source {
                Source::Given(position) => put_argument(slot, param.kind, &given[*position]).map_err(blame)?,
                Source::Spread(range) => put_spread(slot, param.kind, &given[range.clone()]).map_err(blame)?,
                Source::Entry(position) => put(slot, self.entry(param, &given[*position]).map_err(blame)?),
                Source::Default(Arg::Bool(value)) => put(slot, Arg::Bool(*value)),
                Source::Default(Arg::Number(Scalar::Int(value))) => put(slot, Arg::Number(Scalar::Int(*value))),
                Source::Default(arg) => put(slot, arg.clone()),
            }
        }
        Ok(())
    }

    #[cold]
    fn blame(&self, py: Python, param: &Param, error: PyErr) -> PyErr {
        within(py, &format!("{}: argument '{}'", self.overload.name, param.name), error)
    }

    #[cold]
    fn entry(&self, param: &Param, options: &Bound<PyAny>) -> PyResult<Arg<'static>> {
        let options = options.cast::<PyDict>()?;
        let is_option =
            |key: &str| self.overload.params.iter().any(|param| param.is_option && param.optional && param.name == key);
        if let Some(key) = options.keys().iter().find(|key| !key.extract().is_ok_and(is_option)) {
            return Err(PyTypeError::new_err(format!(
                "expected dtype, layout, device or pin_memory, got the key {key:?}"
            )));
        }
        options.get_item(param.name)?.map_or(Ok(Arg::None), |value| owned(convert::argument(param.kind, &value)?))
    }
}

/// An argument that outlives the object that it was read from. Only defaults hold text, and bindings are few.
fn owned(arg: Arg) -> PyResult<Arg<'static>> {
    Ok(match arg {
        Arg::None => Arg::None,
        Arg::Tensors(x) => Arg::Tensors(x),
        Arg::Number(x) => Arg::Number(x),
        Arg::Int(x) => Arg::Int(x),
        Arg::Ints(x) => Arg::Ints(x),
        Arg::Float(x) => Arg::Float(x),
        Arg::Floats(x) => Arg::Floats(x),
        Arg::Bool(x) => Arg::Bool(x),
        Arg::Bools(x) => Arg::Bools(x),
        Arg::Str(x) => Arg::Str(x.to_owned().leak()),
        Arg::Names(x) => Arg::Names(x),
        Arg::NamedSizes(x) => Arg::NamedSizes(x),
        Arg::IntLists(x) => Arg::IntLists(x),
        Arg::DType(x) => Arg::DType(x),
        Arg::Device(x) => Arg::Device(x),
        Arg::Layout(x) => Arg::Layout(x),
        Arg::MemoryFormat(x) => Arg::MemoryFormat(x),
        Arg::Tensor(_) | Arg::Generator(_) | Arg::Storage(..) => {
            return Err(PyTypeError::new_err("expected a constant"));
        }
    })
}
