//! Runs of sums, differences, products and quotients as one loop, whose running value stays in vector registers.
//!
//! Each operation is rounded on its own, as the operators' kernels round it.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use std::mem::MaybeUninit;

use smallvec::SmallVec;

use crate::backend::cpu::gemm::{Dividing, GemmElement, MAX_LANES, blocks};
use crate::backend::cpu::grid::Grid;
use crate::dtype::DType;

/// The vectors that the running value has.
const VECTORS: usize = 8;
/// Shorter lines do not repay setting up.
pub const LEAST_LEN: usize = VECTORS * MAX_LANES;
/// The operands and the values that are set aside, of one formula.
pub const MOST_CELLS: usize = 24;

/// What is done to the running value `x` with an operand `y`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Load,
    Add,
    Multiply,
    Subtract,
    /// `y - x`.
    SubtractFrom,
    Divide,
    /// `y / x`.
    DivideInto,
    /// These two take no operand.
    Square,
    Cube,
    /// Sets `y` to `x`.
    Save,
}

impl Op {
    /// For the name of a map: what takes its other operand if the running value is its first, and if that is its second.
    pub fn of(name: &str, dtype: DType) -> Option<[Op; 2]> {
        let ops = match name {
            "add" => [Op::Add; 2],
            "mul" => [Op::Multiply; 2],
            "sub" => [Op::Subtract, Op::SubtractFrom],
            "div" => [Op::Divide, Op::DivideInto],
            "square" => [Op::Square; 2],
            "CUBE" => [Op::Cube; 2],
            _ => return None,
        };
        matches!(dtype, DType::F32 | DType::F64).then_some(ops)
    }
}

/// Operations on cells. The first cells are the instruction's inputs, and the rest hold values that were set aside.
pub struct Formula(pub Vec<(Op, usize)>);

/// An operation on the elements at `first`, which move along with the line by the bits of `mask`: all or none.
#[derive(Clone, Copy)]
struct Term<T> {
    op: Op,
    first: *mut T,
    mask: usize,
}

impl Formula {
    /// # Safety
    /// The grids have `lines` lines of `len` elements of the output's dtype. Each line is contiguous or, in an input, one
    /// repeated element. An input is exactly the output, or apart from it.
    pub unsafe fn run(&self, out: Grid, inputs: &[Grid], len: usize, lines: usize) {
        // SAFETY: the caller's promise, and the vector is one that the processor has.
        unsafe {
            match out.dtype {
                DType::F32 => with_vector!(f32, Formula::run_lines(self, out, inputs, len, lines)),
                _ => with_vector!(f64, Formula::run_lines(self, out, inputs, len, lines)),
            }
        }
    }

    unsafe fn run_lines<V: Dividing>(&self, out: Grid, inputs: &[Grid], len: usize, lines: usize) {
        let mut cells = [const { MaybeUninit::<[V; VECTORS]>::uninit() }; MOST_CELLS];
        let cells = cells.as_mut_ptr();
        let mut terms = SmallVec::<[Term<V::Element>; 32]>::new();
        // SAFETY: the caller's promise. A cell is written before it is read.
        unsafe {
            V::compiled(
                #[inline(always)]
                || {
                    for line in 0..lines {
                        for (cell, input) in inputs.iter().enumerate().filter(|(_, input)| input.step == 0) {
                            cells.add(cell).write(MaybeUninit::new([V::splat(*input.at(0, line).ptr.cast()); VECTORS]));
                        }
                        terms.clear();
                        for &(op, cell) in &self.0 {
                            terms.push(match inputs.get(cell).filter(|input| input.step != 0) {
                                Some(input) => Term { op, first: input.at(0, line).ptr.cast(), mask: usize::MAX },
                                None => Term { op, first: cells.add(cell).cast(), mask: 0 },
                            });
                        }
                        run_line::<V>(&terms, out.at(0, line).ptr.cast(), len);
                    }
                },
            )
        }
    }
}

#[inline(always)]
unsafe fn run_line<V: Dividing>(terms: &[Term<V::Element>], out: *mut V::Element, len: usize) {
    let step = VECTORS * V::LANES;
    // SAFETY: the caller's promise; only `len` elements are touched.
    unsafe {
        if len < step {
            for (at, lanes) in blocks(len, V::LANES) {
                evaluate::<V, 1>(terms, at, lanes)[0].store_first(out.add(at), lanes);
            }
            return;
        }
        // The last vectors reach back. The output may be an input, so they are found before those that they overlap, and
        // stored after them. Finding them any sooner would break the streams that the processor fetches ahead.
        let (mut last, count) = (MaybeUninit::<[V; VECTORS]>::uninit(), len.div_ceil(step));
        let turn = if len.is_multiple_of(step) { count - 1 } else { count - 2 };
        for next in 0..count {
            let at = if next == turn { len - step } else { next.min(turn) * step };
            let to = if next == turn { last.as_mut_ptr().cast::<V::Element>() } else { out.add(at) };
            let values = evaluate::<V, VECTORS>(terms, at, V::LANES);
            for vector in 0..VECTORS {
                values[vector].store(to.add(vector * V::LANES));
            }
        }
        out.add(len - step).cast::<[V; VECTORS]>().write_unaligned(last.assume_init());
    }
}

/// The formula's value from element `at` on. A single vector may have only its first `lanes`.
#[inline(always)]
unsafe fn evaluate<V: Dividing, const N: usize>(terms: &[Term<V::Element>], at: usize, lanes: usize) -> [V; N] {
    // SAFETY: the caller's promise.
    unsafe {
        let mut values = [V::splat(GemmElement::ZERO); N];
        for &Term { op, first, mask } in terms {
            let first = first.add(at & mask);
            macro_rules! each {
                (|$x:pat_param, $y:ident| $value:expr) => {
                    for vector in 0..N {
                        let from = first.add(vector * V::LANES);
                        let ($x, $y) =
                            (values[vector], if N == 1 { V::load_first(from, lanes) } else { V::load(from) });
                        values[vector] = $value;
                    }
                };
            }
            match op {
                Op::Load => each!(|_, y| y),
                Op::Add => each!(|x, y| x.plus(y)),
                Op::Multiply => each!(|x, y| x.times(y)),
                Op::Subtract => each!(|x, y| x.minus(y)),
                Op::SubtractFrom => each!(|x, y| y.minus(x)),
                Op::Divide => each!(|x, y| x.over(y)),
                Op::DivideInto => each!(|x, y| y.over(x)),
                Op::Square => {
                    for vector in 0..N {
                        values[vector] = values[vector].times(values[vector]);
                    }
                }
                Op::Cube => {
                    for vector in 0..N {
                        values[vector] = values[vector].times(values[vector]).times(values[vector]);
                    }
                }
                Op::Save => {
                    for vector in 0..N {
                        values[vector].store(first.add(vector * V::LANES));
                    }
                }
            }
        }
        values
    }
}
