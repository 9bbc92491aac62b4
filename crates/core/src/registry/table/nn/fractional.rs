//! Max pooling over windows that are placed at random.

use crate::registry::table::prelude::*;

/// The size of the result, as it is given or as ratios to the input's.
type Shrinking<'a> = (Option<&'a [i64]>, Option<&'a [f64]>);

fn pool(rank: usize, input: &Tensor, kernel: &[i64], to: Shrinking, samples: Option<&Tensor>) -> Result<[Tensor; 2]> {
    input.is_batch_of_images(rank)?;
    let plane = &input.sizes()[input.ndim() - rank..];
    let sizes = match to {
        (Some(sizes), _) => sizes.to_vec(),
        (None, Some(ratios)) => {
            ensure!([1, rank].contains(&ratios.len()), Value, "expected one output_ratio or {rank}, got {ratios:?}");
            plane.iter().zip(ratios.iter().cycle()).map(|(&size, ratio)| (size as f64 * ratio) as i64).collect()
        }
        (None, None) => bail!(Value, "expected an output_size or an output_ratio, got neither"),
    };
    input.fractional_max_pool(rank, kernel, &sizes, samples)
}

fn chosen([values, indices]: [Tensor; 2], return_indices: bool) -> Value {
    if return_indices { [values, indices].into() } else { values.into() }
}

ops! {
    /// The maxima of windows at random steps over two dimensions. `_random_samples` stands in for the draws.
    fractional_max_pool2d(
        input: Tensor, kernel_size: Ints, output_size: Option<Ints> = None, output_ratio: Option<Floats> = None,
        return_indices: bool = False, __random_samples: Option<Tensor> = None
    ) -> Any [Functional, CastSingle]
        => pool(2, input, kernel_size, (output_size, output_ratio), __random_samples)
            .map(|both| chosen(both, return_indices));
    /// With one ratio for every dimension.
    fractional_max_pool2d(
        input: Tensor, kernel_size: Ints, output_size: Option<Ints> = None, output_ratio: Option<f64> = None,
        return_indices: bool = False, __random_samples: Option<Tensor> = None
    ) -> Any [Functional, CastSingle]
        => pool(2, input, kernel_size, (output_size, Some(output_ratio.as_slice())), __random_samples)
            .map(|both| chosen(both, return_indices));
    /// The maxima, and where each is among the flattened spatial dimensions.
    fractional_max_pool2d_with_indices(
        input: Tensor, kernel_size: Ints, output_size: Option<Ints> = None, output_ratio: Option<Floats> = None,
        _return_indices: bool = False, __random_samples: Option<Tensor> = None
    ) -> (_, _) [Functional, CastSingle]
        => pool(2, input, kernel_size, (output_size, output_ratio), __random_samples);
    /// With one ratio for every dimension.
    fractional_max_pool2d_with_indices(
        input: Tensor, kernel_size: Ints, output_size: Option<Ints> = None, output_ratio: Option<f64> = None,
        _return_indices: bool = False, __random_samples: Option<Tensor> = None
    ) -> (_, _) [Functional, CastSingle]
        => pool(2, input, kernel_size, (output_size, Some(output_ratio.as_slice())), __random_samples);
    /// The maxima of windows at random steps over three dimensions. `_random_samples` stands in for the draws.
    fractional_max_pool3d(
        input: Tensor, kernel_size: Ints, output_size: Option<Ints> = None, output_ratio: Option<Floats> = None,
        return_indices: bool = False, __random_samples: Option<Tensor> = None
    ) -> Any [Functional, CastSingle]
        => pool(3, input, kernel_size, (output_size, output_ratio), __random_samples)
            .map(|both| chosen(both, return_indices));
    /// With one ratio for every dimension.
    fractional_max_pool3d(
        input: Tensor, kernel_size: Ints, output_size: Option<Ints> = None, output_ratio: Option<f64> = None,
        return_indices: bool = False, __random_samples: Option<Tensor> = None
    ) -> Any [Functional, CastSingle]
        => pool(3, input, kernel_size, (output_size, Some(output_ratio.as_slice())), __random_samples)
            .map(|both| chosen(both, return_indices));
    /// The maxima, and where each is among the flattened spatial dimensions.
    fractional_max_pool3d_with_indices(
        input: Tensor, kernel_size: Ints, output_size: Option<Ints> = None, output_ratio: Option<Floats> = None,
        _return_indices: bool = False, __random_samples: Option<Tensor> = None
    ) -> (_, _) [Functional, CastSingle]
        => pool(3, input, kernel_size, (output_size, output_ratio), __random_samples);
    /// With one ratio for every dimension.
    fractional_max_pool3d_with_indices(
        input: Tensor, kernel_size: Ints, output_size: Option<Ints> = None, output_ratio: Option<f64> = None,
        _return_indices: bool = False, __random_samples: Option<Tensor> = None
    ) -> (_, _) [Functional, CastSingle]
        => pool(3, input, kernel_size, (output_size, Some(output_ratio.as_slice())), __random_samples);
}
