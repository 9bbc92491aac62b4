//! A pointwise chain as one kernel, whose text is its calls' expressions spliced together.

use std::fmt::Write;

use parking_lot::Mutex;
use rtensor_cuda::{Address, Arguments, Gpu, Kernel};
use rustc_hash::FxHashSet;

use super::gathering::touching;
use super::launch::{blocks, stored};
use super::map::{PACKED_FROM, PACKET, words};
use crate::backend::CHECKED_DTYPE;
use crate::backend::chain::{Action, Chain, Input, Link, MOST_GPU_LOOPS, Memory, Place};
use crate::dtype::DType;
use crate::error::Result;

/// Each text is kept for good, as its compiled kernel is.
const MOST_KERNELS: usize = 4096;
static TEXTS: Mutex<Option<FxHashSet<&'static str>>> = Mutex::new(None);

fn interned(text: String) -> Option<&'static str> {
    let mut texts = TEXTS.lock();
    let texts = texts.get_or_insert_default();
    if !texts.contains(&*text) && texts.len() < MOST_KERNELS {
        texts.insert(text.clone().leak());
    }
    texts.get(&*text).copied()
}

/// Each tensor's elements are a variable, named for its position among them. Numbers are arguments, not text.
#[derive(Default)]
struct Source<'a> {
    text: String,
    variables: Vec<&'a Place>,
    /// Those that are in memory.
    tensors: Vec<&'a Place>,
    numbers: Vec<[u64; 2]>,
}

impl<'a> Source<'a> {
    /// An expression for element `i` of an input, in `dtype`.
    fn element(&mut self, input: &'a Input, dtype: DType) -> String {
        let (place, wanted) = match *input {
            Input::Tensor(ref place) => (place, stored(dtype)),
            Input::Number(number) => {
                self.numbers.push(words(number, dtype));
                return format!("number<{}>({})", stored(dtype), self.numbers.len() - 1);
            }
        };
        let known = self.variables.iter().position(|own| own.value == place.value && own.lines_up_with(place));
        let variable = known.unwrap_or(self.variables.len());
        if known.is_none() {
            let (kind, tensor) = (stored(place.dtype), self.tensors.len());
            write!(self.text, "auto v{variable} = read<{kind}>({tensor}, offsets, count); ").expect("it is a string");
            self.variables.push(place);
            self.tensors.push(place);
        }
        format!("cast<{wanted}>(v{variable}.at[i])")
    }

    fn add(&mut self, link: &'a Link, is_stored: bool) {
        let out = stored(link.out.dtype);
        let body = match link.action {
            Action::Map(map, compute) => {
                let kernel = (map.cpu)(compute).expect(CHECKED_DTYPE);
                let mut body = format!("using T = Computed<{}>; ", stored(compute));
                for (at, name) in ["x", "y", "z", "w"].into_iter().enumerate() {
                    let dtype = if at == 0 { kernel.inputs[0] } else { compute };
                    let value = link.inputs.get(at).map_or_else(|| "T()".into(), |input| self.element(input, dtype));
                    write!(body, "auto {name} = cast<Computed<{}>>({value}); ", stored(dtype)).expect("it is a string");
                }
                format!("{body}return cast<{out}>(cast<Computed<{}>>({}));", stored(kernel.output), map.cuda)
            }
            _ => match link.inputs[0] {
                Input::Tensor(ref source) if source.dtype != link.out.dtype => {
                    format!("return cast<{out}>({});", self.element(&link.inputs[0], source.dtype.computed()))
                }
                _ => format!("return {};", self.element(&link.inputs[0], link.out.dtype)),
            },
        };
        let variable = self.variables.len();
        write!(self.text, "auto v{variable} = each<{out}>([&](int i) {{ {body} }}); ").expect("it is a string");
        self.variables.push(&link.out);
        if is_stored {
            write!(self.text, "write({}, offsets, count, v{variable}); ", self.tensors.len()).expect("it is a string");
            self.tensors.push(&link.out);
        }
    }
}

/// A chain's kernel and operands.
pub struct Launch<'a> {
    chain: &'a Chain,
    text: &'static str,
    tensors: Vec<&'a Place>,
    numbers: Vec<[u64; 2]>,
}

impl<'a> Launch<'a> {
    /// `None` once there are too many kernels.
    pub fn new(chain: &'a Chain, stored: &[usize]) -> Option<Launch<'a>> {
        let mut source = Source::default();
        chain.links.iter().for_each(|link| source.add(link, stored.contains(&link.out.value)));
        Some(Launch { chain, text: interned(source.text)?, tensors: source.tensors, numbers: source.numbers })
    }

    /// # Safety
    /// The memory is this GPU's, and is as its type describes.
    pub unsafe fn run(&self, gpu: &Gpu, memory: Memory) -> Result<()> {
        let (mut sizes, mut arguments) = (self.chain.loops(), Arguments::default());
        let widest = self.tensors.iter().map(|place| place.dtype.size()).max().unwrap_or(1);
        let (row_len, width) = (sizes[0], (PACKET / widest).min(8));
        let width = if sizes.iter().product::<usize>() >= PACKED_FROM && row_len >= 4 * width { width } else { 1 };
        for place in &self.tensors {
            memory.of(place.value).note_use(gpu)?;
            let address = memory.of(place.value).address() + place.offset;
            arguments.words([address as Address]).strides([place.walk.stride_at(1)]);
        }
        arguments.words(self.numbers.iter().flatten().copied().chain([0; 2])).sizes([row_len]);
        sizes[0] = row_len.div_ceil(width);
        let (threads, mut index) = (sizes.iter().product(), 1);
        arguments.sizes([threads, self.chain.cuts.len()]);
        for level in 0..MOST_GPU_LOOPS {
            let (size, elements) =
                (sizes.get(level).copied().unwrap_or(1), if level == 0 { width as isize } else { 1 });
            arguments.divisor(size).strides(self.tensors.iter().map(|place| place.walk.stride_at(index) * elements));
            index *= if level == 0 { row_len } else { size };
        }
        let kernel = Kernel::new("chain.cuh", "Chain").expression(self.text);
        let kernel = kernel.numbers([width, MOST_GPU_LOOPS, self.tensors.len(), self.numbers.len()]);
        let (writes, reads) = (memory.stored.iter().copied(), self.tensors.iter().map(|place| place.value));
        let buffer = |value: usize| &**memory.of(value);
        // SAFETY: the caller's promise, and the loops are the chain's.
        Ok(touching(writes.map(buffer), reads.map(buffer), None, || unsafe {
            gpu.launch(&kernel, blocks(threads), &arguments)
        })?)
    }
}
