//! Runs pointwise calls, reductions and softmax together, a tile at a time through their own kernels, so that what
//! passes between them stays in a core's cache.
//!
//! The links of a chain share one index: the position in memory of a dense result's element. A reduction divides that
//! index into rows, and later links may have one element for each row.

mod instructions;
mod tiles;
mod walk;

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
pub use tiles::knob;
use walk::Walk;

use super::softmax;
use crate::backend::{Primitive, ReduceOp, Softmax, Source};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::formula::Kernel;
use crate::geometry::Geometry;
use crate::storage::Buffer;
use crate::strided::LoopNest;

const MOST_LINKS: usize = 64;
/// The longest row that a tile holds whole.
const LONGEST_ROW: usize = 1 << 13;
/// Vectors run across rows that are shorter than this.
const SHORT_ROW: usize = 16;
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
struct Place {
    value: usize,
    home: usize,
    offset: usize,
    dtype: DType,
    walk: Walk,
}

impl Place {
    fn lines_up_with(&self, other: &Place) -> bool {
        (self.offset, self.dtype, &self.walk) == (other.offset, other.dtype, &other.walk)
    }
}

enum Input {
    Tensor(Place),
    Number(Scalar),
}

#[derive(Clone, Copy)]
enum Action {
    Copy,
    Map(Kernel),
    Softmax(Softmax),
    /// Of each row, which later links may read.
    ReduceRows(&'static ReduceOp, DType),
    /// Of this many elements, in whole tiles. The result is ready only after the chain.
    ReduceTiles(&'static ReduceOp, DType, usize),
}

struct Link {
    action: Action,
    /// Whether it works on one element for each row.
    is_per_row: bool,
    out: Place,
    inputs: SmallVec<[Input; 4]>,
}

impl Link {
    fn reads(&self) -> impl Iterator<Item = &Place> {
        self.inputs.iter().filter_map(|input| if let Input::Tensor(place) = input { Some(place) } else { None })
    }

    fn places(&self) -> impl Iterator<Item = &Place> {
        self.reads().chain([&self.out])
    }
}

#[derive(Default)]
pub struct Chain {
    links: Vec<Link>,
    /// The indices at which some operand's stride changes, in order. Each divides the next, and the last is the total.
    cuts: SmallVec<[usize; 6]>,
    row_len: Option<usize>,
    work: usize,
}

impl Chain {
    pub fn len(&self) -> usize {
        self.links.len()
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
        // Partial results need a packed tile, which short rows do not make.
        let needs_packed = |link: &Link| matches!(link.action, Action::ReduceTiles(..)) && !link.is_per_row;
        let is_packed =
            row_len.is_none_or(|len| len >= SHORT_ROW) || !self.links.iter().chain([&link]).any(needs_packed);
        let fits = is_nested && is_tiled && is_packed && self.links.len() < MOST_LINKS && self.keeps_order(&link);
        if fits {
            let cost = if let Primitive::Map { map, .. } = op { map.cost } else { 2 };
            self.work = self.work.saturating_add(if link.is_per_row { 0 } else { total.saturating_mul(cost) });
            (self.cuts, self.row_len) = (cuts, row_len);
            self.links.push(link);
        }
        fits
    }

    /// Whether running a tile of every link in turn gives what running each link whole does.
    fn keeps_order(&self, new: &Link) -> bool {
        let is_ready = |read: &Place| {
            let maker = self.links.iter().find(|link| link.out.value == read.value);
            maker.is_none_or(|maker| !matches!(maker.action, Action::ReduceTiles(..)) && maker.out.lines_up_with(read))
        };
        let is_late = matches!(new.action, Action::ReduceTiles(..));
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
            Primitive::Map { map, compute } => {
                let is_bf16 = |argument: &Argument| match *argument {
                    Argument::Tensor(tensor) => tensor.dtype == DType::BF16,
                    Argument::Number(number) => super::is_bf16(&Source::Number(number)),
                };
                Action::Map(super::kernel_of(map, compute, out.dtype == DType::BF16 && arguments.iter().all(is_bf16)))
            }
            Primitive::Softmax { form, dim } => {
                let len = out.geometry.sizes()[dim];
                (out.geometry.strides()[dim] == 1 && len >= softmax::SHORT && takes_rows(len)).then_some(())?;
                Action::Softmax(form)
            }
            Primitive::Reduce { op, compute } => {
                let span = result.walk.repeats(out.dtype.size()).filter(|&span| span > scale)?;
                inputs.retain(|input| matches!(input, Input::Tensor(_)));
                match () {
                    _ if nest.axis(0).size == span && takes_rows(span) => Action::ReduceRows(op, compute),
                    _ if inputs.len() == 1 && (span > LONGEST_ROW || span >= 4 * LEAST_TILE && scale > 1) => {
                        Action::ReduceTiles(op, compute, span)
                    }
                    _ => return None,
                }
            }
            _ => Action::Copy,
        };
        Some((Link { action, is_per_row: scale > 1, out: result, inputs }, total, row_len))
    }

    /// The values from outside whose every element is read just where the result of a link would be written.
    pub fn inputs_aligned_with(&self, link: usize) -> impl Iterator<Item = usize> {
        let (out, reads) = (&self.links[link].out, || self.links.iter().flat_map(Link::reads));
        let is_aligned = move |&value: &usize| {
            self.links.iter().all(|link| link.out.value != value)
                && reads().all(|read| read.value != value || read.lines_up_with(out))
        };
        reads().map(|read| read.value).filter(is_aligned)
    }

    /// Runs the chain, and writes the results that are to be `stored`.
    ///
    /// # Safety
    /// `memory` has a host buffer that holds every operand of each such result, and of each input from outside.
    pub unsafe fn run<'a>(&self, memory: &dyn Fn(usize) -> Option<&'a Arc<Buffer>>, stored: &[usize]) -> Result<()> {
        let mut sizes: SmallVec<[usize; 6]> = smallvec![self.cuts[0]];
        sizes.extend(self.cuts.windows(2).map(|pair| pair[1] / pair[0]));
        sizes.resize(sizes.len().max(2), 1);
        let tiling = tiles::Tiling::new(self, sizes);
        let script = instructions::Script::new(self, &tiling, memory, stored)?;
        // SAFETY: the caller's promise.
        unsafe { tiling.run(&script, self.work) };
        script.finish()
    }
}
