//! Dropout.

use crate::registry::table::pointwise::activation::destination;
use crate::registry::table::prelude::*;

type Dropout = fn(&Tensor, f64, usize, &Generator) -> Result<Tensor>;

fn dropout(kind: Dropout, input: &Tensor, p: f64, training: bool, inplace: bool, own_dims: usize) -> Result<Tensor> {
    ensure!((0.0..=1.0).contains(&p), Value, "expected a probability from 0 to 1, got {p}");
    if !training || p == 0.0 {
        return Ok(input.clone());
    }
    destination(input, inplace).deliver(kind(input, p, own_dims, Generator::global())?)
}

/// The dimensions up to the channels, of images with `rank` spatial ones. As in PyTorch, 3 dimensions are a batch.
fn up_to_channels(input: &Tensor, rank: usize) -> usize {
    1 + usize::from(input.ndim() >= rank + 2 || rank == 2)
}

fn is_in_place(out: crate::Out) -> bool {
    matches!(out, crate::Out::InPlace(_))
}

ops! {
    /// In training, zeros each element with probability `p` and scales the rest to keep the mean.
    dropout(input: Tensor, p: f64 = 0.5, training: bool = True, inplace: bool = False) [Functional, NamesKeep]
        => dropout(Tensor::feature_dropout, input, p, training, inplace, input.ndim());
    /// `dropout` of whole channels with 1 spatial dimension.
    dropout1d(input: Tensor, p: f64 = 0.5, training: bool = True, inplace: bool = False) [Functional] => {
        ensure!(matches!(input.ndim(), 2 | 3), Runtime, "expected 2 or 3 dimensions, got shape {:?}", input.sizes());
        dropout(Tensor::feature_dropout, input, p, training, inplace, up_to_channels(input, 1))
    };
    /// `dropout` of whole channels with 2 spatial dimensions.
    dropout2d(input: Tensor, p: f64 = 0.5, training: bool = True, inplace: bool = False) [Functional]
        => dropout(Tensor::feature_dropout, input, p, training, inplace, up_to_channels(input, 2));
    /// `dropout` of whole channels with 3 spatial dimensions.
    dropout3d(input: Tensor, p: f64 = 0.5, training: bool = True, inplace: bool = False) [Functional]
        => dropout(Tensor::feature_dropout, input, p, training, inplace, up_to_channels(input, 3));
    /// The dropout that keeps the mean and variance of the results of `selu`.
    alpha_dropout(input: Tensor, p: f64 = 0.5, training: bool = False, inplace: bool = False) [Functional]
        => dropout(Tensor::alpha_dropout, input, p, training, inplace, input.ndim());
    /// `alpha_dropout` of whole channels.
    feature_alpha_dropout(input: Tensor, p: f64 = 0.5, training: bool = False, inplace: bool = False) [Functional]
        => dropout(Tensor::alpha_dropout, input, p, training, inplace, 2);
    /// `nn.functional.dropout`.
    dropout(input: Tensor, p: f64, train: bool) [Function, InPlace, NamesKeep]
        into out => dropout(Tensor::feature_dropout, input, p, train, is_in_place(out), input.ndim());
    /// `dropout` of whole channels.
    feature_dropout(input: Tensor, p: f64, train: bool) [Function, InPlace]
        into out => dropout(Tensor::feature_dropout, input, p, train, is_in_place(out), 2);
    /// `nn.functional.alpha_dropout`.
    alpha_dropout(input: Tensor, p: f64, train: bool) [Function, InPlace]
        into out => dropout(Tensor::alpha_dropout, input, p, train, is_in_place(out), input.ndim());
    /// `nn.functional.feature_alpha_dropout`.
    feature_alpha_dropout(input: Tensor, p: f64, train: bool) [Function, InPlace]
        into out => dropout(Tensor::alpha_dropout, input, p, train, is_in_place(out), 2);
    /// `dropout`, and the mask of the elements that it kept.
    native_dropout(input: Tensor, p: f64, train: Option<bool>) -> (_, _) [Function] => {
        ensure!((0.0..=1.0).contains(&p), Value, "expected a probability from 0 to 1, got {p}");
        if train == Some(false) {
            Ok([input.copied()?, Tensor::full(&input.sizes(), true.into(), input.options().with_dtype(DType::Bool))?])
        } else {
            let kept = input.dropout_mask(p, input.ndim(), Generator::global())?;
            Ok([input.keeping_only(&kept, p)?, kept])
        }
    };
}
