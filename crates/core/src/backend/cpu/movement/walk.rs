//! Cuts nested loops into rectangles, for kernels that work on their operands where they lie.

use std::ops::Range;

use smallvec::SmallVec;

use crate::backend::cpu::grid::Grid;
use crate::dtype::DType;
use crate::geometry::Dims;
use crate::strided::{Axis, LoopNest, MAX_OPERANDS, Offsets};

/// Elements in a rectangle of long rows.
const AREA: usize = 8192;
/// Elements in one that uses only part of each cache line at a time, and so must keep those lines in the cache.
const SCATTERED_AREA: usize = 2048;
/// A rectangle over a transposed operand is this high, so that it uses whole cache lines of that operand.
const TRANSPOSED_HEIGHT: usize = 32;
/// A smaller rectangle does not repay a call.
const LEAST_AREA: usize = 96;
const SHORT_ROW: usize = 8;

pub struct Walk {
    /// The loops along a rectangle's rows and down its columns, and how many steps of each a whole one has.
    sides: [(Axis, usize); 2],
    /// The loops from one rectangle to the next, the innermost first. A single rectangle needs none.
    loops: SmallVec<[Axis; 4]>,
    /// Which of those goes across. The next goes down.
    across: usize,
}

impl Walk {
    /// The loop along which some operand moves less than along the innermost.
    pub fn transposed_depth(plan: &LoopNest) -> Option<usize> {
        let (inner, outer) = plan.axes.split_first()?;
        (0..MAX_OPERANDS).find_map(|operand| {
            let strides = outer.iter().map(|axis| axis.strides[operand].unsigned_abs()).zip(1..);
            let shorter = strides.filter(|(stride, _)| (1..inner.strides[operand].unsigned_abs()).contains(stride));
            shorter.min().map(|(_, depth)| depth)
        })
    }

    /// The innermost loop stays that of the rows. The plan must not be empty.
    #[inline]
    pub fn new(plan: &LoopNest) -> Walk {
        let (row, column) = (plan.axis(0), plan.axis(1));
        if plan.axes.len() <= 2 && row.size * column.size <= SCATTERED_AREA {
            return Walk { sides: [(row, row.size), (column, column.size)], loops: SmallVec::new(), across: 0 };
        }
        Walk::of_several(plan)
    }

    fn of_several(plan: &LoopNest) -> Walk {
        let (len, transposed) = (plan.axis(0).size, Walk::transposed_depth(plan));
        let is_enough = |depth: &usize| len * plan.axis(*depth).size >= LEAST_AREA;
        let longest = || (1..plan.axes.len()).rev().max_by_key(|&depth| plan.axes[depth].size);
        let down = transposed.into_iter().chain(1..plan.axes.len()).find(is_enough).or_else(longest).unwrap_or(1);
        let area = if transposed.is_some() || len < SHORT_ROW { SCATTERED_AREA } else { AREA };
        let width = if transposed.is_some() { area / plan.axis(down).size.min(TRANSPOSED_HEIGHT) } else { area };
        Walk::with_sides(plan, down, width, area / width.min(len))
    }

    /// Rectangles of at most `width` steps of the innermost loop by `height` of that at depth `down`.
    pub fn with_sides(plan: &LoopNest, down: usize, width: usize, height: usize) -> Walk {
        let side = |axis: Axis, most: usize| (axis, axis.size.min(most));
        let sides = [side(plan.axis(0), width), side(plan.axis(down), height)];
        let others = || plan.axes.iter().enumerate().skip(1).filter(|(depth, _)| *depth != down);
        // Short loops that were passed over share cache lines with the rectangle, so they go before its neighbours.
        let is_short = |depth: usize, axis: &Axis| depth < down && plan.axis(0).size * axis.size < LEAST_AREA;
        let mut loops = SmallVec::new();
        others().filter(|&(depth, axis)| is_short(depth, axis)).for_each(|(_, axis)| loops.push(*axis));
        let across = loops.len();
        for (Axis { size, strides }, len) in sides {
            let strides = strides.map(|stride| stride.wrapping_mul(len as isize));
            loops.push(Axis { size: if len == size { 1 } else { size.div_ceil(len) }, strides });
        }
        others().filter(|&(depth, axis)| !is_short(depth, axis)).for_each(|(_, axis)| loops.push(*axis));
        Walk { sides, loops, across }
    }

    /// Exchanges the rows with the columns if they are short, since a short loop costs more than a strided one.
    #[inline]
    pub fn along_longer_side(mut self) -> Walk {
        if self.sides[0].1 < SHORT_ROW.min(self.sides[1].1) {
            self.sides.swap(0, 1);
            if let Some(both) = self.loops.get_mut(self.across..self.across + 2) {
                both.reverse();
            }
        }
        self
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.loops.iter().map(|axis| axis.size).product()
    }

    /// An operand as a grid whose origin is its first element.
    #[inline]
    pub fn grid(&self, operand: usize, ptr: *mut u8, dtype: DType) -> Grid {
        Grid { ptr, step: self.sides[0].0.strides[operand], pitch: self.sides[1].0.strides[operand], dtype }
    }

    /// Visits rectangles, giving each one's offsets, width and height.
    pub fn for_each(&self, rectangles: Range<usize>, visit: &mut dyn FnMut(&Offsets, usize, usize)) {
        #[inline(always)]
        fn advance(offsets: &mut Offsets, axis: &Axis, steps: isize) {
            for (operand, offset) in offsets.iter_mut().enumerate() {
                *offset = offset.wrapping_add(axis.strides[operand].wrapping_mul(steps));
            }
        }
        let [(row, width), (column, height)] = &self.sides;
        if self.loops.is_empty() {
            return rectangles.for_each(|_| visit(&[0; MAX_OPERANDS], *width, *height));
        }
        let (loops, mut counters) = (&self.loops[..], Dims::from_elem(0, self.loops.len()));
        let (counters, mut offsets, mut rest) = (&mut counters[..], [0; MAX_OPERANDS], rectangles.start);
        for (counter, axis) in counters.iter_mut().zip(loops) {
            if rest > 0 {
                (*counter, rest) = (rest % axis.size, rest / axis.size);
                advance(&mut offsets, axis, *counter as isize);
            }
        }
        for _ in rectangles {
            let (left, top) = (counters[self.across] * width, counters[self.across + 1] * height);
            visit(&offsets, (row.size - left).min(*width), (column.size - top).min(*height));
            for (depth, axis) in loops.iter().enumerate() {
                if counters[depth] + 1 < axis.size {
                    counters[depth] += 1;
                    advance(&mut offsets, axis, 1);
                    break;
                }
                advance(&mut offsets, axis, -(std::mem::take(&mut counters[depth]) as isize));
            }
        }
    }
}
