//! The loss of connectionist temporal classification.

use crate::ops::Ctc;
use crate::registry::table::prelude::*;

fn vector(lengths: &[i64]) -> Result<Tensor> {
    Tensor::from_scalars(lengths.iter().map(|&len| len.into()), &[lengths.len()], DType::I64)
}

ops! {
    /// The loss of connectionist temporal classification, of (time, batch, classes) results of `log_softmax`.
    ctc_loss(
        log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor,
        blank: i64 = 0, reduction: Str = "mean", zero_infinity: bool = False
    ) [Functional, CastSingle] => {
        let (input_lengths, target_lengths) = (input_lengths, target_lengths);
        Ctc { targets, input_lengths, target_lengths, blank, zero_infinity }.loss(log_probs, reduction.parse()?)
    };
    /// The loss of connectionist temporal classification, of (time, batch, classes) results of `log_softmax`.
    ctc_loss(
        log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Ints,
        blank: i64 = 0, reduction: Str = "mean", zero_infinity: bool = False
    ) [Functional, CastSingle] => {
        let (input_lengths, target_lengths) = (input_lengths, &vector(target_lengths)?);
        Ctc { targets, input_lengths, target_lengths, blank, zero_infinity }.loss(log_probs, reduction.parse()?)
    };
    /// The loss of connectionist temporal classification, of (time, batch, classes) results of `log_softmax`.
    ctc_loss(
        log_probs: Tensor, targets: Tensor, input_lengths: Ints, target_lengths: Tensor,
        blank: i64 = 0, reduction: Str = "mean", zero_infinity: bool = False
    ) [Functional, CastSingle] => {
        let (input_lengths, target_lengths) = (&vector(input_lengths)?, target_lengths);
        Ctc { targets, input_lengths, target_lengths, blank, zero_infinity }.loss(log_probs, reduction.parse()?)
    };
    /// The loss of connectionist temporal classification, of (time, batch, classes) results of `log_softmax`.
    ctc_loss(
        log_probs: Tensor, targets: Tensor, input_lengths: Ints, target_lengths: Ints,
        blank: i64 = 0, reduction: Str = "mean", zero_infinity: bool = False
    ) [Functional, CastSingle] => {
        let (input_lengths, target_lengths) = (&vector(input_lengths)?, &vector(target_lengths)?);
        Ctc { targets, input_lengths, target_lengths, blank, zero_infinity }.loss(log_probs, reduction.parse()?)
    };
}
