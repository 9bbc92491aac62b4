//! Layers.

use super::activation::{SELU_FLOOR, destination};
use super::prelude::*;
use crate::ops::{Affine, Attention, Bags, Embedding, Patches, Reducer, Resampling, Running};

/// The elements that share one draw are those behind the first `own_dims` dimensions.
fn dropout(input: &Tensor, p: f64, training: bool, inplace: bool, own_dims: usize, is_alpha: bool) -> Result<Tensor> {
    ensure!((0.0..=1.0).contains(&p), Value, "expected a probability from 0 to 1, got {p}");
    if !training || p == 0.0 {
        return Ok(input.clone());
    }
    input.dtype().check_inexact()?;
    let first = |part: Tensor, dim: usize| part.slice(dim as i64, None, Some(1), 1);
    let kept = Generator::global().chance(&(own_dims..input.ndim()).try_fold(input.detach(), first)?, 1.0 - p)?;
    let variance = if is_alpha { (1.0 - p) * (1.0 + p * SELU_FLOOR * SELU_FLOOR) } else { (1.0 - p) * (1.0 - p) };
    let scale = if p < 1.0 { variance.sqrt().recip() } else { 0.0 };
    let result = match is_alpha {
        true => kept.where_(input, -SELU_FLOOR)?.add(p * SELU_FLOOR)?.mul(scale)?,
        false => input.mul(&kept)?.mul(scale)?,
    };
    destination(input, inplace).deliver(result)
}

/// The dimensions up to the channels, of images with `rank` spatial ones. As in PyTorch, 3 dimensions are a batch.
fn up_to_channels(input: &Tensor, rank: usize) -> usize {
    1 + usize::from(input.ndim() >= rank + 2 || rank == 2)
}

fn embedding(padding: Option<i64>, max_norm: Option<f64>, order: f64, by_frequency: bool, sparse: bool) -> Embedding {
    Embedding {
        padding,
        max_norm: max_norm.map(|limit| [limit, order]),
        scale_by_frequency: by_frequency,
        sparse: sparse.then_some(|indices, values, sizes| Tensor::sparse_coo(indices, values, Some(sizes), false)),
    }
}

ops! {
    /// `input @ weight.T + bias`.
    linear(input: Tensor, weight: Tensor, bias: Option<Tensor> = None) [Functional, CastHalf]
        => input.linear(weight, bias);
    /// `input1 @ weight[i] @ input2 + bias[i]` for each `i`.
    bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Option<Tensor> = None)
        [Function, Functional, CastHalfOnGpus]
        => input1.bilinear(input2, weight, bias);
    /// Rows with a 1 at each class index. With `num_classes` -1, the greatest index decides their length.
    one_hot(input: Tensor, num_classes: i64 = -1) [Functional] => input.one_hot(num_classes);
    /// The rows of `weight` that `input` lists. `max_norm` scales them down in `weight` itself.
    embedding(
        input: Tensor, weight: Tensor, padding_idx: Option<i64> = None, max_norm: Option<f64> = None,
        norm_type: f64 = 2.0, scale_grad_by_freq: bool = False, sparse: bool = False
    ) [Functional] => embedding(padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse).look_up(weight, input);
    /// The "sum", "mean" or "max" of each bag of rows: each row of `input`, or each run from one of `offsets`.
    embedding_bag(
        input: Tensor, weight: Tensor, offsets: Option<Tensor> = None, max_norm: Option<f64> = None, norm_type: f64 = 2,
        scale_grad_by_freq: bool = False, mode: Str = "mean", sparse: bool = False,
        per_sample_weights: Option<Tensor> = None, include_last_offset: bool = False, padding_idx: Option<i64> = None
    ) [Functional] => {
        let reducer = match mode {
            "sum" => Reducer::Sum,
            "mean" => Reducer::Mean,
            "max" => Reducer::Max,
            other => bail!(Value, "expected the mode sum, mean or max, got {other:?}"),
        };
        let is_swapped = weight.dtype() == DType::I64 && input.dtype().is_float();
        if is_swapped {
            crate::error::warn("passing the weight before the input is deprecated");
        }
        let (input, weight) = if is_swapped { (weight, input) } else { (input, weight) };
        let bags = Bags { offsets, has_last_offset: include_last_offset, reducer, weights: per_sample_weights };
        embedding(padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse).merge(weight, input, bags)
    };
    /// `softmax(scale * query @ key.mT + mask) @ value`. A bool mask is true where a query may see a key.
    scaled_dot_product_attention(
        query: Tensor, key: Tensor, value: Tensor, attn_mask: Option<Tensor> = None, dropout_p: f64 = 0.0,
        is_causal: bool = False; scale: Option<f64> = None, enable_gqa: bool = False
    ) [Functional, CastHalf] => {
        let attention = Attention { mask: attn_mask, dropout: dropout_p, is_causal, scale, shares_heads: enable_gqa };
        attention.apply(query, key, value)
    };

    /// In training, zeros each element with probability `p` and scales the rest to keep the mean.
    dropout(input: Tensor, p: f64 = 0.5, training: bool = True, inplace: bool = False) [Functional]
        => dropout(input, p, training, inplace, usize::MAX, false);
    /// `dropout` of whole channels with 1 spatial dimension.
    dropout1d(input: Tensor, p: f64 = 0.5, training: bool = True, inplace: bool = False) [Functional] => {
        ensure!(matches!(input.ndim(), 2 | 3), Runtime, "expected 2 or 3 dimensions, got shape {:?}", input.sizes());
        dropout(input, p, training, inplace, up_to_channels(input, 1), false)
    };
    /// `dropout` of whole channels with 2 spatial dimensions.
    dropout2d(input: Tensor, p: f64 = 0.5, training: bool = True, inplace: bool = False) [Functional]
        => dropout(input, p, training, inplace, up_to_channels(input, 2), false);
    /// `dropout` of whole channels with 3 spatial dimensions.
    dropout3d(input: Tensor, p: f64 = 0.5, training: bool = True, inplace: bool = False) [Functional]
        => dropout(input, p, training, inplace, up_to_channels(input, 3), false);
    /// The dropout that keeps the mean and variance of the results of `selu`.
    alpha_dropout(input: Tensor, p: f64 = 0.5, training: bool = False, inplace: bool = False) [Functional]
        => dropout(input, p, training, inplace, usize::MAX, true);
    /// `alpha_dropout` of whole channels.
    feature_alpha_dropout(input: Tensor, p: f64 = 0.5, training: bool = False, inplace: bool = False) [Functional]
        => dropout(input, p, training, inplace, 2, true);
    /// `nn.functional.dropout`.
    dropout(input: Tensor, p: f64, train: bool) [Function] => dropout(input, p, train, false, usize::MAX, false);

    /// Brings the last dimensions to a mean of 0 and a variance of 1, then scales and shifts each element.
    layer_norm(
        input: Tensor, normalized_shape: Ints, weight: Option<Tensor> = None, bias: Option<Tensor> = None,
        eps: f64 = 1e-5
    ) [Function, Functional, CastSingleOnGpus] => input.layer_norm(normalized_shape, Affine { weight, bias }, eps);
    /// Divides by the root mean square of the last dimensions, then scales each element.
    rms_norm(input: Tensor, normalized_shape: Ints, weight: Option<Tensor> = None, eps: Option<f64> = None)
        [Function, Functional, ImageFormat] => input.rms_norm(normalized_shape, weight, eps);
    /// Normalises each group of each sample's channels, then scales and shifts each channel.
    group_norm(
        input: Tensor, num_groups: i64, weight: Option<Tensor> = None, bias: Option<Tensor> = None, eps: f64 = 1e-5
    ) [Function, Functional, CastSingleOnGpus, ImageFormat]
        => input.group_norm(num_groups, Affine { weight, bias }, eps);
    /// Normalises each channel of each sample, by its own statistics or by the running ones.
    instance_norm(
        input: Tensor, running_mean: Option<Tensor> = None, running_var: Option<Tensor> = None,
        weight: Option<Tensor> = None, bias: Option<Tensor> = None, use_input_stats: bool = True, momentum: f64 = 0.1,
        eps: f64 = 1e-5
    ) [Functional, Contiguous] => {
        let running = Running { mean: running_mean, variance: running_var, momentum };
        input.instance_norm(Affine { weight, bias }, running, use_input_stats, eps)
    };
    /// Divides by a power of the mean square of `size` neighbouring channels.
    local_response_norm(input: Tensor, size: i64, alpha: f64 = 1e-4, beta: f64 = 0.75, k: f64 = 1.0) [Functional]
        => input.local_response_norm(size, alpha, beta, k);
    /// Divides by the `p`-norm over `dim`, or by `eps` if that is greater.
    normalize(input: Tensor, p: f64 = 2.0, dim: Ints = 1, eps: f64 = 1e-12) [Functional, CastSingleOnGpus]
        => input.normalize(p, dim, eps);

    /// Adds a pair of margins to each dimension, from the last: "constant", "reflect", "replicate" or "circular".
    pad(input: Tensor, pad: IntList, mode: Str = "constant", value: Option<Scalar> = None) [Functional] => {
        let padded = input.pad(pad, mode, value.unwrap_or(0.into()))?;
        if mode == "circular" { padded.contiguous() } else { padded.in_image_format_of(input) }
    };
    /// Resizes the dimensions after the channels: "nearest", "nearest-exact", "linear", "bilinear", "bicubic",
    /// "trilinear" or "area".
    interpolate(
        input: Tensor, size: Option<Ints> = None, scale_factor: Option<Floats> = None, mode: Str = "nearest",
        align_corners: Option<bool> = None, recompute_scale_factor: Option<bool> = None, antialias: bool = False
    ) [Functional] => {
        let recompute_scale = recompute_scale_factor == Some(true);
        let images = Resampling { mode, align_corners, antialias, recompute_scale }.apply(input, size, scale_factor)?;
        if mode == "area" && input.ndim() == 5 { images.contiguous() } else { images.in_image_format_of(input) }
    };
    /// Samples images at the points of `grid`, whose coordinates run from -1 to 1, the last dimension's first.
    grid_sample(
        input: Tensor, grid: Tensor, mode: Str = "bilinear", padding_mode: Str = "zeros",
        align_corners: Option<bool> = None
    ) [Functional, CastSingle] => input.grid_sample(grid, mode, padding_mode, align_corners == Some(true));
    /// The grid for `grid_sample` that a batch of affine maps makes of images of shape `size`.
    affine_grid(theta: Tensor, size: IntList, align_corners: Option<bool> = None) [Functional]
        => theta.affine_grid(size, align_corners == Some(true));
    /// The patches of images, one to a column.
    im2col | unfold(input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1)
        [Functional] => Patches::new(kernel_size, dilation, padding, stride)?.unfold(input);
    /// Adds columns of patches up into images.
    fold(input: Tensor, output_size: Ints, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1)
        [Functional] => Patches::new(kernel_size, dilation, padding, stride)?.fold(input, output_size);
}
