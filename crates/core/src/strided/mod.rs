//! Turns operands of any layout into the fewest, best-ordered nested loops.

mod snapshot;

use smallvec::SmallVec;
pub use snapshot::Snapshot;

use crate::geometry::Geometry;

/// One output and up to four inputs.
pub const MAX_OPERANDS: usize = 5;

/// A distance in bytes for each operand.
pub type Offsets = [isize; MAX_OPERANDS];

/// One loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub size: usize,
    pub strides: Offsets,
}

impl Axis {
    const UNIT: Axis = Axis { size: 1, strides: [0; MAX_OPERANDS] };

    /// The first operand that moves along both axes decides.
    fn is_faster_than(&self, other: &Axis) -> bool {
        let mut strides = self.strides.iter().zip(&other.strides).map(|(a, b)| (a.unsigned_abs(), b.unsigned_abs()));
        strides.find(|&(a, b)| a != 0 && b != 0 && a != b).is_some_and(|(a, b)| a < b)
    }

    fn continues_into(&self, outer: &Axis) -> bool {
        self.strides.iter().zip(outer.strides).all(|(inner, outer)| inner.wrapping_mul(self.size as isize) == outer)
    }
}

/// Nested loops, the innermost first.
#[derive(Clone, Debug)]
pub struct LoopNest {
    pub axes: SmallVec<[Axis; 4]>,
}

impl LoopNest {
    /// Loops over `sizes`. Each operand is a geometry that broadcasts to them, with its element size.
    #[inline]
    pub fn new(sizes: &[usize], operands: &[(&Geometry, usize)]) -> LoopNest {
        let mut plan = LoopNest { axes: SmallVec::new() };
        for (from_end, &size) in sizes.iter().rev().enumerate().filter(|(_, size)| **size != 1) {
            let mut axis = Axis { size, ..Axis::UNIT };
            for (stride, &(geometry, element_size)) in axis.strides.iter_mut().zip(operands) {
                if let Some(dim) = geometry.ndim().checked_sub(from_end + 1).filter(|&dim| geometry.sizes[dim] != 1) {
                    *stride = geometry.strides[dim].wrapping_mul(element_size as isize);
                }
            }
            let position = plan.axes.iter().position(|inner| axis.is_faster_than(inner));
            plan.axes.insert(position.unwrap_or(plan.axes.len()), axis);
        }
        plan.merge();
        plan
    }

    /// Joins neighbouring loops that every operand walks as one.
    #[inline]
    pub fn merge(&mut self) {
        self.axes.dedup_by(|outer, inner| {
            let joins = outer.size == 1 || inner.continues_into(outer);
            inner.size *= if joins { outer.size } else { 1 };
            joins
        });
    }

    /// The loop at `depth`, or one of a single step if there are fewer.
    #[inline]
    pub fn axis(&self, depth: usize) -> Axis {
        self.axes.get(depth).copied().unwrap_or(Axis::UNIT)
    }

    /// How many steps the loops from `depth` outwards take together.
    #[inline]
    pub fn steps(&self, depth: usize) -> usize {
        self.axes.iter().skip(depth).map(|axis| axis.size).product()
    }

    /// Where each operand is at one of those steps.
    #[inline]
    pub fn offsets(&self, depth: usize, mut step: usize) -> Offsets {
        let mut offsets = [0; MAX_OPERANDS];
        for axis in self.axes.iter().skip(depth) {
            let index = (step % axis.size) as isize;
            step /= axis.size;
            offsets.iter_mut().zip(axis.strides).for_each(|(offset, stride)| *offset += index * stride);
        }
        offsets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loops(sizes: &[usize], operands: &[(&[usize], &[isize])]) -> Vec<(usize, Vec<isize>)> {
        let geometries: Vec<_> =
            operands.iter().map(|(own, strides)| Geometry::new(own, strides, 0).unwrap()).collect();
        let plan = LoopNest::new(sizes, &geometries.iter().map(|geometry| (geometry, 1)).collect::<Vec<_>>());
        plan.axes.iter().map(|axis| (axis.size, axis.strides[..operands.len()].to_vec())).collect()
    }

    #[test]
    fn operands_permuted_alike_become_one_loop() {
        let permuted: (&[usize], &[isize]) = (&[4, 1, 2, 3], &[1, 7, 12, 4]);
        assert_eq!(loops(&[4, 1, 2, 3], &[permuted, permuted]), [(24, vec![1, 1])]);
    }

    #[test]
    fn a_broadcast_row_stands_still_in_the_outer_loop() {
        let found = loops(&[2, 3, 4], &[(&[2, 3, 4], &[12, 4, 1]), (&[4], &[1])]);
        assert_eq!(found, [(4, vec![1, 1]), (6, vec![4, 0])]);
    }
}
