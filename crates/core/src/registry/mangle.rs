//! ATen's documented names: the operator, its form, and a letter for each positional parameter.

use std::collections::BTreeMap;

use super::overload::OVERLOADS;
use super::row::Form;
use super::{Kind, Overload, Param, Returns};

/// A positional parameter of a mangled name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MangledParam {
    /// The overload's parameter that it fills. Each output is `"out"`, and the dict of shared keywords `"options"`.
    pub name: &'static str,
    pub letter: char,
}

/// One meaning of a mangled name. The overload's other parameters keep their defaults.
pub struct MangledName {
    pub params: Vec<MangledParam>,
    pub overload: Overload,
}

fn letters(param: &Param) -> &'static str {
    match param.kind {
        _ if param.is_option => "o",
        Kind::Tensor => "t",
        Kind::Operand => "ts",
        Kind::Int | Kind::Ints | Kind::IntList | Kind::Tensors => "l",
        Kind::Dim => "ln",
        Kind::Dims => "lN",
        Kind::Number | Kind::DType | Kind::Str => "s",
        Kind::Float => "d",
        Kind::Bool => "b",
        Kind::Floats | Kind::Bools | Kind::NamedSizes | Kind::Sizes | Kind::IntLists => "a",
        Kind::Names => "N",
        Kind::Device => "D",
        Kind::Layout => "L",
        Kind::MemoryFormat => "M",
        Kind::Storage => "S",
        Kind::Generator => "",
    }
}

/// Every way to give each parameter one of its letters. A list of names never mixes with positions.
fn spellings(params: &[&Param]) -> Vec<Vec<MangledParam>> {
    params.iter().fold(vec![Vec::new()], |prefixes, param| {
        let name = if param.is_option { "options" } else { param.name };
        let extended =
            |prefix: &Vec<MangledParam>, letter| [prefix.as_slice(), &[MangledParam { name, letter }]].concat();
        prefixes.iter().flat_map(|prefix| letters(param).chars().map(move |letter| extended(prefix, letter))).collect()
    })
}

/// The letters are lossy, so a name may stand for several overloads.
pub fn mangled_names() -> BTreeMap<String, Vec<MangledName>> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    let mut add = |stem: &str, skipped: usize, params: Vec<MangledParam>, overload: &Overload| {
        let suffix: String = params[skipped..].iter().map(|param| param.letter).collect();
        let name = if suffix.is_empty() { stem.to_owned() } else { format!("{stem}_{suffix}") };
        names.entry(name).or_default().push(MangledName { params, overload: overload.clone() });
    };
    for overload in OVERLOADS.iter() {
        // `size_average` and `reduce` are only an older way to say `reduction`.
        let has_old_reduction = overload.params.iter().any(|param| param.name == "size_average");
        let is_old = |param: &Param| has_old_reduction && matches!(param.name, "size_average" | "reduce");
        let mut listed: Vec<&Param> =
            overload.params.iter().filter(|param| param.kind != Kind::Generator && !is_old(param)).collect();
        listed.dedup_by(|next, previous| next.is_option && previous.is_option);
        if overload.has(Form::Method) {
            for params in spellings(&listed).into_iter().filter(|params| params[0].letter == 't') {
                add(&format!("tensor_{}", overload.name), 1, params, overload);
            }
        }
        if !overload.has(Form::Function) && !overload.has(Form::Functional) {
            continue;
        }
        let function = overload.as_function();
        let outputs = vec![MangledParam { name: "out", letter: 't' }; overload.returns.count()];
        let required = listed.iter().rposition(|param| param.default.is_none()).map_or(0, |last| last + 1);
        for params in (required..=listed.len()).flat_map(|count| spellings(&listed[..count])) {
            if function.takes_out
                && overload.returns != Returns::Tensors
                && params.iter().all(|param| param.letter != 'o')
            {
                add(&format!("{}_out", overload.name), 0, [outputs.as_slice(), &params].concat(), &function);
            }
            add(overload.name, 0, params, &function);
        }
    }
    names
}
