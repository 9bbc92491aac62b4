//! Expands rows into the overload sets that a host language exposes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::Kind;
use super::row::{Form, Row};
use super::table::FAMILIES;

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
    /// Whether it takes `None`.
    pub optional: bool,
    /// A Python literal.
    pub default: Option<&'static str>,
    pub keyword_only: bool,
    /// Whether the list may be given as the remaining positional arguments.
    pub variadic: bool,
    /// Whether it is one of the keywords that factories share, which ATen calls `TensorOptions`.
    pub is_option: bool,
}

impl Param {
    pub(super) fn new(name: &'static str, default: &'static str, keyword_only: bool) -> Param {
        let default = Some(default).filter(|default| !default.is_empty());
        let name = name.strip_prefix('_').unwrap_or(name).trim_start_matches("r#");
        Param { name, kind: Kind::Tensor, optional: false, default, keyword_only, variadic: false, is_option: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Returns {
    Tensor,
    /// A tuple of any number of tensors.
    Tensors,
    /// A tuple of this many results.
    Tuple(usize),
    /// A named tuple of tensors.
    Fields(Vec<&'static str>),
    /// The name of a Python type: `bool`, `int`, `float`, `Number`, `dtype`, or `Any` if the arguments decide.
    Other(&'static str),
}

impl Returns {
    fn parse(text: &'static str) -> Returns {
        let fields: Vec<_> = text.trim_matches(['(', ')']).split(',').map(str::trim).collect();
        match text {
            "" => Returns::Tensor,
            "[_]" => Returns::Tensors,
            _ if fields[0] == "_" => Returns::Tuple(fields.len()),
            _ if fields.len() > 1 => Returns::Fields(fields),
            _ => Returns::Other(text),
        }
    }

    pub(super) fn count(&self) -> usize {
        match self {
            Returns::Tuple(count) => *count,
            Returns::Fields(fields) => fields.len(),
            _ => 1,
        }
    }
}

/// Where a set of overloads is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Namespace {
    /// A module's path below the package, which is empty for the package itself.
    Module(&'static str),
    /// The first parameter is the receiver.
    Method,
    /// A read-only attribute. The only parameter is the receiver.
    Property,
}

/// One signature. It is called with an argument for each of `params`, in order.
#[derive(Clone)]
pub struct Overload {
    /// The ATen name, with any prefix and the underscore of an in-place form.
    pub name: &'static str,
    pub params: Vec<Param>,
    pub returns: Returns,
    /// The folder and the file of its row, for documentation and tests.
    pub family: &'static str,
    pub topic: &'static str,
    pub in_place: bool,
    /// Whether the last parameter is `out`.
    pub takes_out: bool,
    pub(super) row: &'static Row,
    pub(super) requires_grad: Option<usize>,
    /// Whether it may write to the tensor that it returns.
    pub(super) writes: bool,
    /// The position of a flag `inplace`, with which it does so.
    pub(super) inplace_flag: Option<usize>,
    pub(super) autocast: Option<Form>,
    pub(super) may_loop: bool,
}

pub struct OverloadSet {
    pub namespace: Namespace,
    pub name: &'static str,
    /// In the table's order, which breaks ties.
    pub overloads: Vec<Overload>,
}

const SUBMODULES: [&str; 3] = ["linalg", "fft", "special"];

impl Overload {
    pub fn doc(&self) -> &'static str {
        self.row.doc.trim()
    }

    /// The row's own name, which its aliases and its in-place form share.
    pub fn canonical_name(&self) -> &'static str {
        self.row.names[0].trim_start_matches("r#")
    }

    pub(super) fn has(&self, form: Form) -> bool {
        self.row.forms.contains(&form)
    }

    /// As a function, which may take `out=`.
    pub(super) fn as_function(&self) -> Overload {
        let mut function = self.clone();
        if self.has(Form::Out) && !self.in_place {
            let is_list = self.returns.count() > 1 || self.returns == Returns::Tensors;
            let kind = if is_list { Kind::Tensors } else { Kind::Tensor };
            function.params.push(Param { kind, optional: true, ..Param::new("out", "None", true) });
            function.takes_out = true;
        }
        function
    }
}

/// The submodule that a name's prefix stands for, and the rest of the name.
fn submodule_of(name: &str) -> Option<(&str, &str)> {
    name.split_once('_').filter(|(prefix, _)| SUBMODULES.contains(prefix))
}

fn in_place_name(name: &str) -> &'static str {
    name.strip_prefix("__").map_or_else(|| format!("{name}_"), |operator| format!("__i{operator}")).leak()
}

/// Each row under each of its names, and their in-place forms.
pub(super) static OVERLOADS: LazyLock<Vec<Overload>> = LazyLock::new(|| {
    let mut overloads = Vec::new();
    let topics = FAMILIES.iter().flat_map(|&(family, topics)| topics.iter().map(move |topic| (family, topic)));
    for (family, topic, row) in
        topics.flat_map(|(family, &(topic, rows))| rows.iter().map(move |row| (family, topic, row)))
    {
        let mut params = Vec::new();
        (row.params)(&mut params);
        let requires_grad = params.iter().position(|param| param.is_option && param.name == "requires_grad");
        let inplace_flag = params.iter().position(|param| param.name == "inplace");
        let autocast = row.forms.iter().copied().find(|form| form.is_autocast_rule());
        for name in row.names.iter().map(|name| name.trim_start_matches("r#")) {
            let writes = name.ends_with('_') && !name.ends_with("__");
            let (params, returns) = (params.clone(), Returns::parse(row.returns));
            let plain = Overload {
                name,
                params,
                returns,
                family,
                topic,
                in_place: false,
                takes_out: false,
                row,
                requires_grad,
                writes,
                inplace_flag,
                autocast,
                may_loop: row.forms.contains(&Form::MayLoop),
            };
            if (plain.has(Form::InPlace) || plain.has(Form::InPlaceOnly)) && submodule_of(name).is_none() {
                let name = in_place_name(name);
                let mut in_place = Overload { name, in_place: true, writes: true, autocast: None, ..plain.clone() };
                in_place.params[0].kind = Kind::Tensor;
                overloads.push(in_place);
            }
            if !plain.has(Form::InPlaceOnly) {
                overloads.push(plain);
            }
        }
    }
    overloads
});

/// Every public name, sorted by namespace and name.
pub fn overload_sets() -> &'static [OverloadSet] {
    static SETS: LazyLock<Vec<OverloadSet>> = LazyLock::new(|| {
        let mut sets = BTreeMap::<_, Vec<Overload>>::new();
        for overload in OVERLOADS.iter().filter(|overload| !overload.has(Form::Hidden)) {
            let (module, short_name) = submodule_of(overload.name).unwrap_or(("", overload.name));
            for form in overload.row.forms {
                let (key, overload) = match form {
                    Form::Function => ((Namespace::Module(module), short_name), overload.as_function()),
                    _ if !module.is_empty() => continue,
                    Form::Functional => ((Namespace::Module("nn.functional"), overload.name), overload.as_function()),
                    Form::InPlaceFunctional if overload.in_place => {
                        ((Namespace::Module("nn.functional"), overload.name), overload.clone())
                    }
                    Form::Method => ((Namespace::Method, overload.name), overload.clone()),
                    Form::Property => ((Namespace::Property, overload.name), overload.clone()),
                    _ => continue,
                };
                sets.entry(key).or_default().push(overload);
            }
        }
        sets.into_iter().map(|((namespace, name), overloads)| OverloadSet { namespace, name, overloads }).collect()
    });
    &SETS
}
