//! Naming a kernel, and its arguments.
//!
//! A kernel is a struct template in `kernels`. Its fields are the launch's arguments, all of them 64-bit words, and
//! every thread calls its `run`.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

/// The threads in every block; `BLOCK` in the kernels.
pub const BLOCK: usize = 256;
pub(crate) const MAX_BLOCKS: usize = i32::MAX as usize;

/// Constant text, compared by address so that a launch need not read it.
#[derive(Clone, Copy)]
struct Text(&'static str);

impl PartialEq for Text {
    fn eq(&self, other: &Text) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Parameter {
    Type(Text),
    Number(usize),
}

/// One instance of a template.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Kernel {
    header: Text,
    template: Text,
    expression: Option<Text>,
    parameters: SmallVec<[Parameter; 12]>,
}

impl Kernel {
    #[inline]
    pub fn new(header: &'static str, template: &'static str) -> Kernel {
        Kernel { header: Text(header), template: Text(template), expression: None, parameters: SmallVec::new() }
    }

    /// The code that the template's `EXPRESSION` stands for.
    #[inline]
    pub fn expression(self, code: &'static str) -> Kernel {
        Kernel { expression: Some(Text(code)), ..self }
    }

    /// Appends types to the template's parameters.
    #[inline]
    pub fn types(mut self, names: impl IntoIterator<Item = &'static str>) -> Kernel {
        self.parameters.extend(names.into_iter().map(|name| Parameter::Type(Text(name))));
        self
    }

    /// Appends numbers to the template's parameters.
    #[inline]
    pub fn numbers(mut self, values: impl IntoIterator<Item = usize>) -> Kernel {
        self.parameters.extend(values.into_iter().map(Parameter::Number));
        self
    }

    /// Whether `merged.cuh` can take it: its header is included by no other, and it needs little shared memory.
    pub(crate) fn can_merge(&self) -> bool {
        ["chain.cuh", "generate.cuh", "indexed.cuh", "map.cuh", "norm.cuh", "reduce.cuh"].contains(&self.header.0)
    }

    /// The lines that define its template, and the name of the instance.
    fn definition(&self) -> [String; 2] {
        let parameters = self.parameters.iter().map(|parameter| match parameter {
            Parameter::Type(name) => name.0.to_owned(),
            Parameter::Number(value) => value.to_string(),
        });
        let parameters = Some(parameters.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty());
        let parameters = parameters.map(|list| format!("<{list}>")).unwrap_or_default();
        let expression = self.expression.map(|code| format!("#define EXPRESSION {}\n", code.0)).unwrap_or_default();
        [format!("{expression}#include \"{}\"\n", self.header.0), format!("{}{parameters}", self.template.0)]
    }

    pub(crate) fn source(&self) -> Source {
        let [definition, instance] = self.definition();
        Source::new(definition, self.template.0, &instance)
    }

    /// An instance of a template of `merged.cuh`, whose parameters are these kernels and then `more`.
    pub(crate) fn merged(template: &'static str, kernels: &[Kernel], more: Option<usize>) -> Source {
        // Each kernel has a namespace for its own `EXPRESSION`, and what they share comes before all of those.
        let (mut shared, mut own, mut parameters) = ("#include \"merged.cuh\"\n".to_owned(), String::new(), Vec::new());
        for (at, kernel) in kernels.iter().enumerate() {
            let (header, [definition, instance]) = (crate::compile::header(kernel.header.0), kernel.definition());
            let includes = header.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with("#include"));
            shared.extend(includes.flat_map(|line| [line, "\n"]));
            own += &format!("namespace k{at} {{\n{definition}#undef EXPRESSION\nusing Kernel = {instance};\n}}\n");
            parameters.push(format!("k{at}::Kernel"));
        }
        parameters.extend(more.map(|number| number.to_string()));
        Source::new(shared + &own, template, &format!("{template}<{}>", parameters.join(", ")))
    }
}

/// A program for the compiler, and the name of its entry point.
pub(crate) struct Source {
    pub text: String,
    pub entry: String,
}

impl Source {
    fn new(definitions: String, template: &str, instance: &str) -> Source {
        Source { text: format!("{definitions}KERNEL({template}, {instance})\n"), entry: format!("rtensor_{template}") }
    }
}

/// The fields of a kernel's struct, in order.
#[derive(Clone, Default)]
pub struct Arguments(pub(crate) SmallVec<[u64; 64]>);

impl Arguments {
    /// What one launch can take.
    pub(crate) const MOST_WORDS: usize = 4095;

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn append(&mut self, fields: &Arguments) -> &mut Arguments {
        self.0.extend_from_slice(&fields.0);
        self
    }

    #[inline]
    pub fn words(&mut self, words: impl IntoIterator<Item = u64>) -> &mut Arguments {
        self.0.extend(words);
        self
    }

    #[inline]
    pub fn sizes(&mut self, sizes: impl IntoIterator<Item = usize>) -> &mut Arguments {
        self.words(sizes.into_iter().map(|size| size as u64))
    }

    #[inline]
    pub fn strides(&mut self, strides: impl IntoIterator<Item = isize>) -> &mut Arguments {
        self.words(strides.into_iter().map(|stride| stride as u64))
    }

    #[inline]
    pub fn floats(&mut self, values: impl IntoIterator<Item = f64>) -> &mut Arguments {
        self.words(values.into_iter().map(f64::to_bits))
    }

    /// A `Divisor`: a size, with the multiplier and the shift that divide any number below 2^63 by it.
    #[inline]
    pub fn divisor(&mut self, size: usize) -> &mut Arguments {
        let size = size.max(1) as u64;
        let excess = size.next_power_of_two() - size;
        let multiplier = if excess == 0 { 0 } else { ((u128::from(excess) << 64) / u128::from(size)) as u64 + 1 };
        self.words([size, multiplier, (size + excess).ilog2().into()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_divisor_is_exact_up_to_the_largest_index() {
        let largest = i64::MAX as u64;
        for size in [1, 2, 3, 7, 255, 256, 641, (1 << 31) - 1, (1 << 31) + 1, (1 << 32) + 3, 1 << 62, largest] {
            let [_, multiplier, shift] = Arguments::default().divisor(size as usize).0[..] else { panic!() };
            let last_multiple = largest / size * size;
            for index in [0, 1, size - 1, size, 1 << 31, (1 << 32) + 5, last_multiple - 1, last_multiple, largest] {
                let high = ((u128::from(index) * u128::from(multiplier)) >> 64) as u64;
                assert_eq!((high + index) >> shift, index / size, "{index} / {size}");
            }
        }
    }
}
