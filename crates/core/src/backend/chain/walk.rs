//! How an operand moves through memory as a chain's index grows.

use smallvec::SmallVec;

/// Sizes and strides in bytes, the innermost first. No two neighbours could be one, so equal walks compare equal.
#[derive(Clone, PartialEq, Eq)]
pub struct Walk(SmallVec<[(usize, isize); 4]>);

impl Walk {
    /// Stays on each element of these loops for `hold` indices.
    pub fn new(hold: usize, loops: impl Iterator<Item = (usize, isize)>) -> Walk {
        let mut merged = SmallVec::<[(usize, isize); 4]>::new();
        for (size, stride) in [(hold, 0)].into_iter().chain(loops).filter(|&(size, _)| size > 1) {
            match merged.last_mut() {
                Some((inner, step)) if step.wrapping_mul(*inner as isize) == stride => *inner *= size,
                _ => merged.push((size, stride)),
            }
        }
        Walk(merged)
    }

    /// The index at which each loop has run once.
    pub fn cuts(&self) -> impl Iterator<Item = usize> {
        self.0.iter().scan(1, |index, &(size, _)| {
            *index *= size;
            Some(*index)
        })
    }

    /// The distance from the first element to that of an index that every earlier cut divides.
    pub fn stride_at(&self, mut index: usize) -> isize {
        for &(size, stride) in &self.0 {
            if index < size {
                return stride * index as isize;
            }
            index /= size;
        }
        0
    }

    /// For how many indices it stays on each element, if it takes dense elements of `size` bytes in order.
    pub fn repeats(&self, size: usize) -> Option<usize> {
        match self.0[..] {
            [(hold, 0)] => Some(hold),
            [(hold, 0), (_, step)] if step == size as isize => Some(hold),
            _ => None,
        }
    }

    /// Whether it is transposed, so that a flat tile would use little of each cache line.
    pub fn is_crosswise(&self) -> bool {
        let Some((&(size, step), outer)) = self.0.split_first() else { return false };
        size >= 32 && outer.iter().any(|&(_, stride)| stride != 0 && stride.unsigned_abs() < step.unsigned_abs())
    }
}
