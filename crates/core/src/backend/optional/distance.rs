//! Distances within one set of points, and the gradients of distances.

/// Each comment starts with its `writes <- reads`. Points are contiguous batches of matrices with some elements, in
/// `float32` or `float64`.
pub enum Distance {
    /// `out <- points`: the `p`-norm distance from each point to each later one, for a batch of one.
    Condensed { p: f64 },
    /// `out <- rows, columns, grad, distances`: the gradient of the rows, for a `p` above 0. The last two are batches of
    /// matrices, or contiguous vectors as `Condensed` gives them, if the columns are the rows. `may_multiply` is as
    /// for `Distances`.
    Gradient { p: f64, may_multiply: bool },
}
