//! Losses, fused with their gradients.

use crate::backend::Map;
use crate::dtype::DType;

/// Each comment starts with its `writes <- reads`.
pub enum Loss {
    /// `total <- inputs...`: the sum, over `divisor`, of what a `Map` would write.
    Total { map: &'static Map, compute: DType, divisor: f64 },
    /// `losses, [copy], [statistics] <- scores, [partner], [targets], [weights]`. The scores have their classes in
    /// dimension 1, or are one vector; the partner and their copy have their shape. The others are contiguous. There is
    /// a target for each sample, and a weight in the dtype of kernels for each class.
    Rows(RowLoss, Reduction),
    /// The gradients of `scores, [partner] <- scores, [partner], [targets], [weights], [statistics], grad`.
    RowsBackward(RowLoss, Reduction),
    /// `losses, [slopes] <- log_probs, targets, input_lengths, target_lengths`: the loss of each sequence, and its
    /// gradient. All but `log_probs` are contiguous, and the reads `int64`.
    Ctc { blank: i64, zero_infinity: bool },
}

/// How the losses of single elements become the result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    None,
    Mean,
    Sum,
}

/// A loss of one sample's scores. Targets are `int64` classes, unless said otherwise.
#[derive(Clone, Copy)]
pub enum RowLoss {
    /// The target's score, negated.
    Likelihood {
        ignored: i64,
    },
    /// Its statistics are each sample's greatest score, and the logarithm of its sum of exponentials from there.
    CrossEntropy {
        ignored: i64,
        smoothing: f64,
    },
    /// The partner holds the probability of each class, and there are no targets.
    SoftCrossEntropy {
        smoothing: f64,
    },
    Margin {
        is_squared: bool,
        margin: f64,
    },
    /// The partner holds `int64` labels, and there are no targets.
    MultilabelMargin,
    /// Of the scores with the partner. The targets are `float64` signs.
    Cosine {
        margin: f64,
    },
}
