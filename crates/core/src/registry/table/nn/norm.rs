//! Normalising each sample by its own statistics.

use crate::ops::{Affine, Running};
use crate::registry::table::prelude::*;

ops! {
    /// Scales down each slice along `dim` whose `p`-norm is above `maxnorm`.
    renorm(input: Tensor, p: f64, dim: i64, maxnorm: f64) [Function, Method, Out, InPlace, Contiguous]
        => input.renorm(p, dim, maxnorm);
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
    /// Normalises each channel of each sample, by its own statistics or by the running ones.
    instance_norm(
        input: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, running_mean: Option<Tensor>,
        running_var: Option<Tensor>, use_input_stats: bool, momentum: f64, eps: f64, _cudnn_enabled: bool
    ) [Function, Contiguous] => {
        let running = Running { mean: running_mean, variance: running_var, momentum };
        input.instance_norm(Affine { weight, bias }, running, use_input_stats, eps)
    };
    /// `layer_norm`, with the means and inverse standard deviations, which have no gradients.
    native_layer_norm(input: Tensor, normalized_shape: Ints, weight: Option<Tensor>, bias: Option<Tensor>, eps: f64)
        -> (_, _, _) [Function, CastSingleOnGpus]
        => input.layer_norm_with_statistics(normalized_shape, Affine { weight, bias }, eps);
    /// `group_norm` of `N` samples of `C` channels of `HxW` elements, with the means and inverse standard deviations.
    native_group_norm(
        input: Tensor, weight: Option<Tensor>, bias: Option<Tensor>, N: i64, C: i64, HxW: i64, group: i64, eps: f64
    ) -> (_, _, _) [Function] => {
        let (affine, shape) = (Affine { weight, bias }, checked_sizes(&[N, C, HxW])?);
        let is_shaped = input.sizes().starts_with(&shape[..2]) && input.sizes()[2..].iter().product::<usize>() == shape[2];
        let samples = if is_shaped { input.clone() } else { input.reshape(&[N, C, HxW])? };
        let [result, mean, invstd] = samples.group_norm_with_statistics(group, affine, eps)?;
        let result = if is_shaped { result } else { result.reshaped(&input.sizes())? };
        Ok([result.in_image_format_of(input)?, mean, invstd])
    };
    /// Scales each slice of `v` along `dim`, or the whole of it for -1, to its length in `g`.
    _weight_norm(v: Tensor, g: Tensor, dim: i64 = 0) [Function] => v.weight_norm(g, dim);
    /// Divides by the `p`-norm over `dim`, or by `eps` if that is greater.
    normalize(input: Tensor, p: f64 = 2.0, dim: Ints = 1, eps: f64 = 1e-12) [Functional, Out, CastSingleOnGpus]
        => input.normalize(p, dim, eps);
}
