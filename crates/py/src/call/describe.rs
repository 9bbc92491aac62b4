//! The table as text and as Python data, for docstrings, overload resolution, stubs and tests.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};
use rtensor_core::registry::{Kind, Namespace, Param, Returns};

use super::{Callable, Candidate};

/// A `types.SimpleNamespace` of the given fields.
macro_rules! record {
    ($py:ident; $($field:ident: $value:expr),+ $(,)?) => {{
        static NAMESPACE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($field), $value)?;)+
        NAMESPACE.import($py, "types", "SimpleNamespace")?.call((), Some(&fields))
    }};
}

fn annotation(param: &Param) -> String {
    let text = match param.kind {
        Kind::Tensor => "Tensor",
        Kind::Tensors => "Sequence[Tensor]",
        Kind::Operand => "Tensor | Number",
        Kind::Number => "Number",
        Kind::Int => "int",
        Kind::Dim => "int | str",
        Kind::Ints => "int | Sequence[int]",
        Kind::IntList => "Sequence[int]",
        Kind::Dims => "int | str | Sequence[int | str]",
        Kind::NamedSizes => "Sequence[tuple[str | None, int]]",
        Kind::Sizes => "int | Sequence[int | None]",
        Kind::IntLists => "Sequence[Sequence[int]]",
        Kind::Float => "float",
        Kind::Floats => "Sequence[float]",
        Kind::Bool => "bool",
        Kind::Bools => "Sequence[bool]",
        Kind::Str => "str",
        Kind::Names => "Sequence[str | None]",
        Kind::DType => "dtype",
        Kind::Device => "device | str | int",
        Kind::Layout => "layout",
        Kind::MemoryFormat => "memory_format",
        Kind::Generator => "Generator",
        Kind::Storage => "UntypedStorage | TypedStorage",
    };
    [text, if param.optional { " | None" } else { "" }].concat()
}

fn result_annotation(returns: &Returns) -> String {
    match returns {
        Returns::Tensor => "Tensor".to_owned(),
        Returns::Tensors => "tuple[Tensor, ...]".to_owned(),
        Returns::Tuple(count) => format!("tuple[{}]", vec!["Tensor"; *count].join(", ")),
        Returns::Fields(fields) => format!("({})", fields.join(", ")),
        Returns::Other(name) => (*name).to_owned(),
    }
}

/// The parameters after the receiver, each as `describe` gives it.
fn parameters(callable: &Callable, candidate: &Candidate, describe: impl Fn(&Param) -> String) -> String {
    let Candidate { overload, listed } = candidate;
    let mut parts = Vec::new();
    if let Some(listed) = listed {
        parts.extend(
            listed.iter().map(|param| param.name.to_owned()).chain((!listed.is_empty()).then(|| "/".to_owned())),
        );
    } else {
        let mut starred = false;
        for param in &overload.params[usize::from(!matches!(callable.namespace, Namespace::Module(_)))..] {
            if param.keyword_only && !starred {
                parts.push("*".to_owned());
            }
            starred |= param.keyword_only || param.variadic;
            parts.push(format!("{}{}{}", if param.variadic { "*" } else { "" }, param.name, describe(param)));
        }
    }
    parts.join(", ")
}

fn signature(callable: &Callable, candidate: &Candidate) -> String {
    let describe = |param: &Param| {
        format!(": {}{}", annotation(param), param.default.map(|default| format!(" = {default}")).unwrap_or_default())
    };
    let returns = result_annotation(&candidate.overload.returns);
    match callable.namespace {
        Namespace::Property => format!("{}: {returns}", callable.name),
        _ => format!("{}({}) -> {returns}", callable.name, parameters(callable, candidate, describe)),
    }
}

/// The line that `inspect.signature` reads, for a name with one overload. Only literals can be its defaults.
fn text_signature(callable: &Callable) -> Option<String> {
    let [candidate] = &callable.candidates[..] else { return None };
    let is_name = |text: &str| text.trim_start_matches('-').starts_with(char::is_lowercase);
    let describe = |param: &Param| match param.default.filter(|_| !param.variadic) {
        Some(default) => format!("={}", if is_name(default) { "..." } else { default }),
        None => String::new(),
    };
    let receiver = match callable.namespace {
        Namespace::Module(_) => "",
        Namespace::Method => "$self, /, ",
        Namespace::Property => return None,
    };
    let all = [receiver, &parameters(callable, candidate, describe)].concat();
    Some(format!("{}({})\n--\n\n", callable.name, all.trim_end_matches(", ")))
}

pub fn docstring(callable: &Callable) -> String {
    let entry = |candidate: &Candidate| format!("{}\n\n{}", signature(callable, candidate), candidate.overload.doc());
    text_signature(callable).unwrap_or_default()
        + &callable.candidates.iter().map(entry).collect::<Vec<_>>().join("\n\n")
}

/// `rtensor/_C.pyi` declares the fields.
pub fn callable<'py>(py: Python<'py>, callable: &Callable) -> PyResult<Bound<'py, PyAny>> {
    let param = |param: &Param| {
        record!(py;
            name: param.name,
            kind: format!("{:?}", param.kind),
            annotation: annotation(param),
            optional: param.optional,
            default: param.default,
            keyword_only: param.keyword_only,
            variadic: param.variadic,
            is_option: param.is_option,
        )
    };
    let overload = |candidate: &Candidate| {
        let overload = candidate.overload;
        let listed = candidate.listed.map(|listed| listed.iter().map(|param| (param.name, param.letter)));
        record!(py;
            name: overload.name,
            canonical_name: overload.canonical_name(),
            family: overload.family,
            topic: overload.topic,
            doc: overload.doc(),
            signature: signature(callable, candidate),
            params: overload.params.iter().map(param).collect::<PyResult<Vec<_>>>()?,
            listed: listed.map(Vec::from_iter),
            returns: result_annotation(&overload.returns),
            fields: if let Returns::Fields(fields) = &overload.returns { &fields[..] } else { &[] },
            in_place: overload.in_place,
            takes_out: overload.takes_out,
        )
    };
    let (form, module) = match callable.namespace {
        Namespace::Module(module) => ("function", module),
        Namespace::Method => ("method", ""),
        Namespace::Property => ("property", ""),
    };
    let overloads = callable.candidates.iter().map(overload).collect::<PyResult<Vec<_>>>()?;
    record!(py; name: callable.name, form: form, module: module, overloads: overloads)
}
