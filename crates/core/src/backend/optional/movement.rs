//! Copies that follow a pattern, with no index tensor.

use std::cell::Cell;
use std::ops::Range;

use smallvec::SmallVec;

use crate::backend::{Combiner, IndexedDim};
use crate::dtype::Scalar;
use crate::geometry::Dims;
use crate::strided::Snapshot;

/// Each comment starts with its `writes <- reads`.
pub enum Movement {
    /// `windows... <- sources...`: copies each source, a number or a tensor of its window's shape. The windows are
    /// parts of one fresh tensor that have elements and share none.
    Assemble,
    /// `windows... <- sources...`: `Assemble`, but a row is pieced together from runs of a tensor's, which may have
    /// another length. All rows are contiguous, and of one dtype.
    Splice { runs: SmallVec<[Run; 3]>, constant: Scalar },
    /// `out <- parts...`: lays parts of its own dtype side by side in the contiguous `out`. Each is evenly spaced rows, whose
    /// contiguous elements are those of its dimensions from `dim` on.
    Concatenate { dim: usize },
    /// `table <- table, index, values`: `Scatter` of whole slices of a narrow dtype, which combines them in that of
    /// kernels, and rounds each place once.
    CombineSlices(IndexedDim, Combiner),
    /// `total <- values`: adds values of the same shape and inexact dtype of kernels. Elements of `total` may share
    /// an address, which then gets all their values.
    Accumulate,
    /// `out <- values, counts`: repeats each value as often as its `int64` count says, which must fill `out`. All are
    /// contiguous vectors.
    Repeat,
    /// `<- values, mask`: the values where the mask is true. Both are contiguous, and have equally many elements. The
    /// device allocates the result and leaves it here.
    Compress(Cell<Option<Snapshot>>),
    /// `out <- values, mask`: the reverse of `Compress`, from the leading values. If they are too few, it refuses.
    Expand,
    /// `out <- indices...`: the row-major positions of coordinates, each along a dimension of this number and size.
    /// All are contiguous `int64` tensors with equally many elements. It refuses an index that Python would.
    Positions(Dims<(usize, usize)>),
    /// `<- index`: has a GPU report an `int64` index that Python would refuse for a dimension of this number and size.
    Check { dim: usize, size: usize },
    /// `out <- values`: each choice of a vector's elements, as a row of the contiguous `out`, in lexicographic order.
    Combinations { with_replacement: bool },
    /// `out <- [values]`: zeros what lies outside a triangle of each matrix, and copies `values` to the rest.
    Triangle(TriangleCut),
    /// `out <-`: the rows, and then the columns, of the elements in a triangle of a matrix of `sizes`. They fill the
    /// contiguous `int64` matrix `out`.
    TriangleIndices { cut: TriangleCut, sizes: [usize; 2] },
}

/// A stretch of a padded dimension.
#[derive(Clone, Copy)]
pub struct Run {
    pub start: usize,
    pub len: usize,
    /// Where its first element is in the input, and the step to the next; or none for the constant.
    pub source: Option<(usize, isize)>,
}

/// The elements on and above a diagonal, or on and below it.
#[derive(Clone, Copy)]
pub struct TriangleCut {
    pub upper: bool,
    pub diagonal: i64,
}

impl TriangleCut {
    /// Which of a row's `len` elements it holds.
    #[inline]
    pub fn columns(self, row: usize, len: usize) -> Range<usize> {
        let edge = (row as i64 + i64::from(!self.upper)).saturating_add(self.diagonal).clamp(0, len as i64) as usize;
        if self.upper { edge..len } else { 0..edge }
    }

    /// The same elements of the transposed matrix.
    pub fn transposed(self) -> TriangleCut {
        TriangleCut { upper: !self.upper, diagonal: self.diagonal.saturating_neg() }
    }
}
