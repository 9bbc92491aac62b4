//! Finds the pointwise calls, reductions and softmax that can run as one pass over memory.
//!
//! The links of a chain share one index: the position in memory of a dense result's element. A reduction divides that
//! index into rows, and later links may have one element for each row.

mod walk;

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use walk::Walk;

use super::cpu::reduce::{Method, SHORT_ROW};
use super::{Map, Primitive, ReduceOp, Softmax};
use crate::dtype::{DType, Scalar};
use crate::geometry::Geometry;
use crate::storage::Buffer;
use crate::strided::LoopNest;

const MOST_LINKS: usize = 64;
/// What the arguments of a GPU's kernel can hold.
const MOST_GPU_LINKS: usize = 16;
pub const MOST_GPU_LOOPS: usize = 4;
/// A shorter lane's softmax leaves too many exponentials to a scalar tail, so its vectors run across the lanes.
pub const SHORT_LANE: usize = 32;
/// The longest row that a tile holds whole.
const LONGEST_ROW: usize = 1 << 13;
/// The two innermost loops must make a tile of this many elements.
const LEAST_TILE: usize = 256;

/// Elements of a value.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    pub value: usize,
    /// The same for values that may be stored in one buffer.
    pub home: usize,
    pub geometry: &'a Geometry,
    pub dtype: DType,
}

pub enum Argument<'a> {
    Tensor(Tensor<'a>),
    Number(Scalar),
}

/// The element of a value at each index.
#[derive(Clone)]
pub struct Place {
    pub value: usize,
    pub home: usize,
    pub offset: usize,
    pub dtype: DType,
    pub walk: Walk,
}

impl Place {
    pub fn lines_up_with(&self, other: &Place) -> bool {
        (self.offset, self.dtype, &self.walk) == (other.offset, other.dtype, &other.walk)
    }
}

pub enum Input {
    Tensor(Place),
    Number(Scalar),
}

#[derive(Clone, Copy)]
pub enum Action {
    Copy,
    Map(&'static Map, DType),
    Softmax(Softmax),
    /// Of each row, which later links may read.
    ReduceRows(&'static ReduceOp, DType),
    /// Of longer runs, a chunk at a time. The result is ready only after the chain.
    ReduceChunks(&'static ReduceOp, DType, Chunks),
}

/// The indices that make one result of a reduction, and those that make one of its partial results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Chunks {
    pub span: usize,
    pub len: usize,
}

pub struct Link {
    pub action: Action,
    /// Whether it works on one element for each row.
    pub is_per_row: bool,
    pub out: Place,
    pub inputs: SmallVec<[Input; 4]>,
}

impl Link {
    pub fn reads(&self) -> impl Iterator<Item = &Place> {
        self.inputs.iter().filter_map(|input| if let Input::Tensor(place) = input { Some(place) } else { None })
    }

    fn places(&self) -> impl Iterator<Item = &Place> {
        self.reads().chain([&self.out])
    }
}

#[derive(Default)]
pub struct Chain {
    is_on_gpu: bool,
    pub links: Vec<Link>,
    /// The indices at which some operand's stride changes, in order. Each divides the next, and the last is the total.
    pub cuts: SmallVec<[usize; 6]>,
    pub row_len: Option<usize>,
    pub chunks: Option<Chunks>,
    pub work: usize,
}

impl Chain {
    /// A GPU's chain is pointwise, and has no tiles to suit.
    pub fn new(is_on_gpu: bool) -> Chain {
        Chain { is_on_gpu, ..Chain::default() }
    }

    pub fn len(&self) -> usize {
        self.links.len()
    }

    /// The most leading links that are all joined by the values which they share.
    pub fn connected_len(&self) -> usize {
        let (mut groups, mut longest) = (SmallVec::<[usize; MOST_GPU_LINKS]>::new(), 0);
        for (at, link) in self.links.iter().enumerate() {
            groups.push(at);
            for (earlier, other) in self.links[..at].iter().enumerate() {
                if link.reads().any(|read| other.places().any(|place| place.value == read.value)) {
                    let joined = groups[earlier];
                    groups.iter_mut().filter(|group| **group == joined).for_each(|group| *group = at);
                }
            }
            longest = if groups.iter().all(|&group| group == at) { at + 1 } else { longest };
        }
        longest
    }

    pub fn takes(op: Primitive) -> bool {
        matches!(
            op,
            Primitive::Copy { conjugate: false }
                | Primitive::Map { .. }
                | Primitive::Reduce { .. }
                | Primitive::Softmax { form: Softmax::Plain | Softmax::Log, .. }
        )
    }

    /// Adds a call, unless it does not fit the others.
    pub fn try_push(&mut self, op: Primitive, out: Tensor, arguments: &[Argument]) -> bool {
        let Some((link, total, row_len)) = self.link(op, out, arguments) else { return false };
        let mut cuts = self.cuts.clone();
        cuts.extend(link.places().flat_map(|place| place.walk.cuts()).chain([total]).chain(row_len));
        cuts.sort_unstable();
        cuts.dedup();
        let is_nested = cuts.windows(2).all(|pair| pair[1].is_multiple_of(pair[0]));
        let is_tiled = cuts[1.min(cuts.len() - 1)] >= LEAST_TILE.min(total) && row_len.is_none_or(|len| len == cuts[0]);
        // Threads share out one kind of chunk, and a tile has whole rows.
        let chunks = if let Action::ReduceChunks(.., chunks) = link.action { Some(chunks) } else { self.chunks };
        let is_chunked = self.chunks.is_none_or(|own| chunks == Some(own))
            && chunks.zip(row_len).is_none_or(|(chunks, len)| chunks.len.is_multiple_of(len));
        // Chunks pass through a stage, which pays only for elements that the chain has at hand anyway.
        let is_at_hand = |read: &Place| self.links.iter().flat_map(Link::places).any(|own| own.value == read.value);
        let gains = !matches!(link.action, Action::ReduceChunks(..)) || link.reads().any(is_at_hand);
        let suits = match self.is_on_gpu {
            true => {
                matches!(link.action, Action::Copy | Action::Map(..))
                    && self.len() < MOST_GPU_LINKS
                    && cuts.len() <= MOST_GPU_LOOPS
            }
            false => is_tiled && is_chunked && gains && self.len() < MOST_LINKS,
        };
        let fits = is_nested && suits && self.keeps_order(&link);
        if fits {
            let cost = if let Primitive::Map { map, .. } = op { map.cost } else { 2 };
            self.work = self.work.saturating_add(if link.is_per_row { 0 } else { total.saturating_mul(cost) });
            (self.cuts, self.row_len, self.chunks) = (cuts, row_len, chunks);
            self.links.push(link);
        }
        fits
    }

    /// Whether running a tile of every link in turn gives what running each link whole does.
    fn keeps_order(&self, new: &Link) -> bool {
        let is_ready = |read: &Place| {
            let maker = self.links.iter().find(|link| link.out.value == read.value);
            maker.is_none_or(|maker| !matches!(maker.action, Action::ReduceChunks(..)) && maker.out.lines_up_with(read))
        };
        let is_late = matches!(new.action, Action::ReduceChunks(..));
        let mut earlier = self.links.iter().chain([new]).flat_map(Link::places);
        new.reads().all(is_ready)
            && (is_late || earlier.all(|place| place.home != new.out.home || place.lines_up_with(&new.out)))
    }

    /// The call in terms of the chain's index, and the total and the row length that it implies.
    fn link(&self, op: Primitive, out: Tensor, arguments: &[Argument]) -> Option<(Link, usize, Option<usize>)> {
        let tensors = arguments.iter().filter_map(|x| if let Argument::Tensor(x) = x { Some(*x) } else { None });
        let mut operands: SmallVec<[Tensor; 5]> = [out].into_iter().chain(tensors).collect();
        // The operand whose order in memory is the index comes first.
        let leader = usize::from(matches!(op, Primitive::Reduce { .. }));
        operands.swap(0, leader);
        let layouts: SmallVec<[_; 5]> = operands.iter().map(|x| (x.geometry, x.dtype.size())).collect();
        let nest = LoopNest::new(operands[0].geometry.sizes(), &layouts);
        let (numel, total) = (nest.steps(0), self.cuts.last().copied().unwrap_or(nest.steps(0)));
        let scale =
            if numel == total { 1 } else { self.row_len.filter(|&len| numel.checked_mul(len) == Some(total))? };
        let place = |(at, x): (usize, &Tensor)| Place {
            value: x.value,
            home: x.home,
            offset: x.geometry.offset() * x.dtype.size(),
            dtype: x.dtype,
            walk: Walk::new(scale, nest.axes.iter().map(|axis| (axis.size, axis.strides[at]))),
        };
        let mut places: SmallVec<[Place; 5]> = operands.iter().enumerate().map(place).collect();
        places.swap(0, leader);
        if !Chain::takes(op) || places.iter().any(|place| place.walk.is_crosswise()) {
            return None;
        }
        let (mut places, mut row_len) = (places.into_iter(), self.row_len);
        let result = places.next()?;
        let input = |argument: &Argument| match *argument {
            Argument::Tensor(_) => places.next().map(Input::Tensor),
            Argument::Number(number) => Some(Input::Number(number)),
        };
        let mut inputs: SmallVec<[_; 4]> = arguments.iter().map(input).collect::<Option<_>>()?;
        let mut takes_rows = |len: usize| {
            let fits =
                scale == 1 && (2..=LONGEST_ROW).contains(&len) && self.cuts.first().is_none_or(|&cut| cut >= len);
            fits && *row_len.get_or_insert(len) == len
        };
        let action = match op {
            Primitive::Map { map, compute } => Action::Map(map, compute),
            Primitive::Softmax { form, dim } => {
                let len = out.geometry.sizes()[dim];
                (out.geometry.strides()[dim] == 1 && len >= SHORT_LANE && takes_rows(len)).then_some(())?;
                Action::Softmax(form)
            }
            Primitive::Reduce { op, compute } => {
                let span = result.walk.repeats(out.dtype.size()).filter(|&span| span > scale)?;
                inputs.retain(|input| matches!(input, Input::Tensor(_)));
                // It is fused only where the reduction's own order of additions can be kept.
                let loops @ [(len, _), _] = [0, 1].map(|depth| (nest.axis(depth).size, nest.axis(depth).strides[0]));
                let Method { by_rows, chunk } = Method::new(loops, operands[0].dtype, compute);
                match () {
                    _ if len * scale != span => return None,
                    _ if len <= chunk && by_rows == (len >= SHORT_ROW) && takes_rows(len) => {
                        Action::ReduceRows(op, compute)
                    }
                    _ if by_rows && inputs.len() == 1 && span >= 4 * LEAST_TILE => {
                        Action::ReduceChunks(op, compute, Chunks { span, len: chunk.min(len) * scale })
                    }
                    _ => return None,
                }
            }
            _ => Action::Copy,
        };
        Some((Link { action, is_per_row: scale > 1, out: result, inputs }, total, row_len))
    }

    /// The values that it reads and does not make.
    pub fn inputs(&self) -> Vec<usize> {
        let reads = self.links.iter().flat_map(Link::reads).map(|read| read.value);
        reads.filter(|&value| self.links.iter().all(|link| link.out.value != value)).collect()
    }

    /// Whether every element of a value is read just where the result of a link would be written.
    pub fn is_aligned(&self, link: usize, value: usize) -> bool {
        let mut reads = self.links.iter().flat_map(Link::reads).filter(|read| read.value == value);
        reads.all(|read| read.lines_up_with(&self.links[link].out))
    }

    /// The sizes of its loops, the innermost first. There are at least two.
    pub fn loops(&self) -> SmallVec<[usize; 6]> {
        let mut sizes: SmallVec<_> = smallvec![self.cuts[0]];
        sizes.extend(self.cuts.windows(2).map(|pair| pair[1] / pair[0]));
        sizes.resize(sizes.len().max(2), 1);
        sizes
    }

    pub fn is_pointwise(&self) -> bool {
        self.links.iter().all(|link| matches!(link.action, Action::Copy | Action::Map(..)))
    }

    /// The elements from one row of `width` indices to the next, if those are contiguous: the width, or 0 for a repeated row.
    pub fn pitch_of(&self, place: &Place, width: usize) -> Option<usize> {
        let (rows, size) = (self.cuts.last()? / width, place.dtype.size() as isize);
        let walk = |pitch: usize| Walk::new(1, [(width, size), (rows, pitch as isize * size)].into_iter());
        [width, 0].into_iter().find(|&pitch| place.walk == walk(pitch))
    }

    /// Whether some link reads a value, and each reads all of it in the order of the index.
    pub fn follows(&self, value: usize, bytes: usize) -> bool {
        let total = self.cuts.last().copied().unwrap_or(0);
        let is_in_order = |read: &Place| {
            let size = read.dtype.size();
            read.offset == 0 && total * size == bytes && read.walk == Walk::new(1, [(total, size as isize)].into_iter())
        };
        let mut reads = self.links.iter().flat_map(Link::reads).filter(|read| read.value == value).peekable();
        reads.peek().is_some() && reads.all(is_in_order)
    }
}

/// Where a chain's values are.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    /// Has a buffer that holds every operand of each input from outside, and of each result that is `stored`.
    pub buffers: &'a [Option<Arc<Buffer>>],
    pub stored: &'a [usize],
}

impl Memory<'_> {
    pub fn of(&self, value: usize) -> &Arc<Buffer> {
        self.buffers[value].as_ref().expect("it is stored")
    }
}
