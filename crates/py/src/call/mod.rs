//! Calls through the table of overloads.
//!
//! The rules that choose an overload are Python code, in `rtensor._overloads`. They see only the [`Tag`] of each
//! argument and the names of the keywords, so their answer, a [`Binding`], is remembered under those.

mod binding;
mod convert;
mod describe;
mod expose;
mod tag;

use std::sync::OnceLock;

use binding::Binding;
pub use expose::{boundary, builtin, definition, find, forever, raised, register, vectorcall_arguments};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rtensor_core::registry::{MangledParam, Namespace, Overload, OverloadSet};
pub use tag::Tag;

use crate::overrides::{self, Handlers};

/// Names that only describe a tensor, and so are no operators to `__torch_dispatch__`.
const QUERIES: [&str; 15] = [
    "dim",
    "element_size",
    "get_device",
    "is_complex",
    "is_conj",
    "is_contiguous",
    "is_floating_point",
    "is_signed",
    "itemsize",
    "nbytes",
    "ndim",
    "ndimension",
    "nelement",
    "numel",
    "storage_offset",
];

/// Varargs calls come in endless shapes; those beyond this many are resolved each time.
const MOST_BINDINGS: usize = 96;

/// A receiver if there is one, then the positional arguments, then the values of the keywords.
pub type Args<'a, 'py> = [Borrowed<'a, 'py, PyAny>];

/// One name, and the overloads that it stands for.
pub struct Callable {
    namespace: Namespace,
    pub name: &'static str,
    candidates: Vec<Candidate>,
    bindings: Link,
    /// The builtin function, once it has been made.
    function: OnceLock<Py<PyAny>>,
}

struct Candidate {
    overload: &'static Overload,
    /// The positional parameters of a mangled name.
    listed: Option<&'static [MangledParam]>,
}

/// A list that only grows, so that it is read without a lock.
type Link = OnceLock<Box<Remembered>>;

struct Remembered {
    tags: u128,
    keywords: Option<Py<PyTuple>>,
    binding: Binding,
    next: Link,
}

impl From<&'static OverloadSet> for Callable {
    fn from(set: &'static OverloadSet) -> Callable {
        let candidates = set.overloads.iter().map(|overload| Candidate { overload, listed: None }).collect();
        Callable::new(set.namespace, set.name, candidates)
    }
}

impl Callable {
    fn new(namespace: Namespace, name: &'static str, candidates: Vec<Candidate>) -> Callable {
        Callable { namespace, name, candidates, bindings: Link::new(), function: OnceLock::new() }
    }

    #[inline]
    pub fn call<'py>(
        &self,
        py: Python<'py>,
        args: &Args<'_, 'py>,
        keywords: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match self.recall(Tag::pack(args, Tag::screened), keywords) {
            Some(binding) if !overrides::any_mode() => binding.run(py, args),
            _ => self.offer(py, args, keywords),
        }
    }

    /// A call that a mode or an argument may take over.
    #[cold]
    fn offer<'py>(
        &self,
        py: Python<'py>,
        args: &Args<'_, 'py>,
        keywords: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let is_unusual = |arg: &Bound<PyAny>| matches!(Tag::screened(arg), Tag::Subclass | Tag::Other);
        if !overrides::any_mode() && !args.iter().any(|arg| is_unusual(arg)) {
            return self.call_slowly(py, args, keywords);
        }
        let operands = overrides::with_items(args, is_unusual);
        if let Some(handlers) = Handlers::among(&operands)? {
            let func = match (self.function.get(), self.namespace) {
                (Some(function), _) => function.bind(py).clone(),
                (None, Namespace::Property) => overrides::member(py, self.name)?.getattr("__get__")?,
                (None, _) => overrides::member(py, self.name)?,
            };
            return match self.namespace {
                Namespace::Module("nn.functional") => handlers.call_with_options(&func, args, keywords),
                _ => handlers.call_with(&func, args, keywords),
            };
        }
        if !QUERIES.contains(&self.name) {
            overrides::check_no_dispatch(self.name, &operands)?;
        }
        let is_query = QUERIES.contains(&self.name) || self.name == "size" || self.name == "stride";
        let is_work = !is_query && !matches!(self.namespace, Namespace::Property);
        let _span = is_work.then(|| crate::profiler::operator(self.name, args));
        match self.recall(Tag::pack(args, Tag::of), keywords) {
            Some(binding) => binding.run(py, args),
            None => self.call_slowly(py, args, keywords),
        }
    }

    fn remembered(&self) -> impl Iterator<Item = &Remembered> {
        std::iter::successors(self.bindings.get(), |entry| entry.next.get()).map(|entry| &**entry)
    }

    #[inline]
    fn recall(&self, tags: Option<u128>, keywords: Option<&Bound<PyTuple>>) -> Option<&Binding> {
        let tags = tags?;
        let same_keywords = |known: &Option<Py<PyTuple>>| match (known, keywords) {
            (Some(known), Some(given)) => given.is(known) || given.eq(known).unwrap_or(false),
            (known, given) => known.is_none() && given.is_none(),
        };
        self.remembered().find(|entry| entry.tags == tags && same_keywords(&entry.keywords)).map(|entry| &entry.binding)
    }

    /// A call of a new shape, or one in which a tensor stands for a number.
    #[cold]
    fn call_slowly<'py>(
        &self,
        py: Python<'py>,
        args: &Args<'_, 'py>,
        keywords: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if let Some(binding) = self.recall(Tag::pack(args, Tag::in_detail), keywords) {
            return binding.run(py, args);
        }
        let (binding, suits_any_tensor) = Binding::resolve(py, self, args, keywords)?;
        let tags = Tag::pack(args, if suits_any_tensor { Tag::of } else { Tag::in_detail });
        let Some(tags) = tags.filter(|_| self.remembered().count() < MOST_BINDINGS) else {
            return binding.run(py, args);
        };
        let keywords = keywords.map(|keywords| keywords.clone().unbind());
        // No Python code runs between finding the end and filling it, so no other thread gets there first.
        let end = self.remembered().last().map_or(&self.bindings, |entry| &entry.next);
        end.get_or_init(|| Box::new(Remembered { tags, keywords, binding, next: Link::new() })).binding.run(py, args)
    }
}
