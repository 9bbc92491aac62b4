//! Order statistics with their values, counts, sets, segments, and the gradients of functions of lanes.

use std::cell::Cell;

use crate::backend::{ReduceOp, SortOp};
use crate::strided::Snapshot;

/// Each comment starts with its `writes <- reads`. The operands are real, unless it says otherwise.
pub enum Tally {
    /// `positions, [values] <- input`
    Choose { choice: Choice, dim: usize },
    /// `order <- matrix`: the stable, lexicographic order of a contiguous matrix's rows, in a dtype that `Sort` computes in.
    OrderRows,
    /// `[inverse] <- vector`: finds the distinct values in order, and if `is_counted` their counts, unless there are
    /// too many for hashing to pay, or a NaN. The vector has any stride.
    Distinct { groups: Groups, is_counted: bool },
    /// `[inverse] <- vector`: finds the first value of each run of equal ones, and if `is_counted` the runs' lengths.
    Runs { groups: Groups, is_counted: bool },
    /// `found <- vector, candidates`: whether each element equals one of a vector of its dtype, or if `invert` none.
    Members { invert: bool },
    /// `totals <- points, [weights], edges...`: counts the points in each cell, or adds up their weights. The totals are
    /// contiguous, and have any dtype.
    Histogram(Binning),
    /// `out <- data, ends`: folds runs of rows in each of a batch of matrices. A row of the `int64` matrix `ends` tells
    /// where one's runs end. All are contiguous, and the data are in a dtype of kernels.
    Segments(&'static ReduceOp),
    /// `out <- table, ends`: the reverse, which repeats each row of the table over its run. Any further rows are zero.
    Spread,
    /// `out <- grad, output`: the gradient of softmax, or of its logarithm.
    SoftmaxBackward { is_log: bool, dim: usize },
    /// `out <- grad, input`: the gradient of a running product, which may be complex. The input is conjugated already.
    CumprodBackward { dim: usize },
}

/// Positions chosen along a lane.
#[derive(Clone, Copy)]
pub enum Choice {
    Sorted(SortOp),
    /// That of this rank in the stable order, counted from 0.
    Rank(usize),
    /// Those of the ranks that the positions hold beforehand. They are contiguous, and the dimension is the last.
    GivenRanks,
    /// The last of the least of the most frequent values.
    Mode,
    /// That of the latest extreme so far.
    Running {
        largest: bool,
    },
}

/// The value of each group of elements, and how many it has. The number of groups depends on the values, so the device
/// allocates these and leaves them here. The values may be in a wider dtype than the elements.
pub type Groups = Cell<Option<(Snapshot, Option<Snapshot>)>>;

/// How a point finds its cell. A point that has none is left out.
#[derive(Clone, Copy)]
pub enum Binning {
    /// The points are a vector of the cells' numbers.
    Direct,
    /// They are a vector of values, and the cells are equal parts of this range.
    Even { low: f64, high: f64 },
    /// They are the rows of a matrix, with a contiguous vector of edges in its dtype of kernels for each column. The last
    /// bin along each axis includes its far edge.
    Edges,
}
