//! Window functions.

use crate::registry::table::prelude::*;

ops! {
    /// One period of a raised cosine, from 0 to 1 and back. A `periodic` window leaves out the last point.
    hann_window(window_length: i64, periodic: bool = True; options: Options) [Function]
        => Tensor::cosine_window(window_length, periodic, 0.5, 0.5, options);
    /// One period of `alpha - beta * cos`. A `periodic` window leaves out the last point.
    hamming_window(window_length: i64, periodic: bool = True, alpha: f64 = 0.54, beta: f64 = 0.46; options: Options)
        [Function] => Tensor::cosine_window(window_length, periodic, alpha, beta, options);
    /// Blackman's sum of three cosines. A `periodic` window leaves out the last point.
    blackman_window(window_length: i64, periodic: bool = True; options: Options) [Function]
        => Tensor::blackman_window(window_length, periodic, options);
    /// A triangle from 0 to 1 and back. A `periodic` window leaves out the last point.
    bartlett_window(window_length: i64, periodic: bool = True; options: Options) [Function]
        => Tensor::bartlett_window(window_length, periodic, options);
    /// Kaiser's window, which a greater `beta` narrows. A `periodic` window leaves out the last point.
    kaiser_window(window_length: i64, periodic: bool = True, beta: f64 = 12.0; options: Options) [Function]
        => Tensor::kaiser_window(window_length, periodic, beta, options);
}
