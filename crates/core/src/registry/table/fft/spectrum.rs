//! Discrete Fourier transforms.

use crate::ops::{Signal, Transform, frequencies};
use crate::registry::table::prelude::*;

const FFT: Transform = Transform { signal: Signal::Complex, inverse: false };
const IFFT: Transform = Transform { signal: Signal::Complex, inverse: true };
const RFFT: Transform = Transform { signal: Signal::RealInput, inverse: false };
const IRFFT: Transform = Transform { signal: Signal::RealOutput, inverse: true };
const HFFT: Transform = Transform { signal: Signal::RealOutput, inverse: false };
const IHFFT: Transform = Transform { signal: Signal::RealInput, inverse: true };

fn along(transform: Transform, input: &Tensor, len: Option<i64>, dim: i64, norm: Option<&str>) -> Result<Tensor> {
    ensure!(len != Some(-1), Runtime, "expected at least one point, got -1");
    transform.over(input, Some(&[len.unwrap_or(-1)]), Some(&[dim]), norm)
}

ops! {
    /// The discrete Fourier transform, of `n` points along `dim`.
    fft_fft(input: Tensor, n: Option<i64> = None, dim: i64 = -1, norm: Option<Str> = None) [Function, Out, CastSingle]
        => along(FFT, input, n, dim, norm);
    /// `fft` over two dimensions.
    fft_fft2(input: Tensor, s: Option<Ints> = None, dim: Ints = [-2, -1], norm: Option<Str> = None)
        [Function, Out, CastSingle]
        => FFT.over(input, s, Some(dim), norm);
    /// `fft` over several dimensions, by default all.
    fft_fftn(input: Tensor, s: Option<Ints> = None, dim: Option<Ints> = None, norm: Option<Str> = None)
        [Function, Out, CastSingle] => FFT.over(input, s, dim, norm);
    /// The inverse of `fft`, of `n` points along `dim`.
    fft_ifft(input: Tensor, n: Option<i64> = None, dim: i64 = -1, norm: Option<Str> = None) [Function, Out, CastSingle]
        => along(IFFT, input, n, dim, norm);
    /// `ifft` over two dimensions.
    fft_ifft2(input: Tensor, s: Option<Ints> = None, dim: Ints = [-2, -1], norm: Option<Str> = None)
        [Function, Out, CastSingle]
        => IFFT.over(input, s, Some(dim), norm);
    /// `ifft` over several dimensions, by default all.
    fft_ifftn(input: Tensor, s: Option<Ints> = None, dim: Option<Ints> = None, norm: Option<Str> = None)
        [Function, Out, CastSingle] => IFFT.over(input, s, dim, norm);
    /// Half of the `fft` of real values, of `n` points along `dim`.
    fft_rfft(input: Tensor, n: Option<i64> = None, dim: i64 = -1, norm: Option<Str> = None) [Function, Out, CastSingle]
        => along(RFFT, input, n, dim, norm);
    /// `rfft` over two dimensions.
    fft_rfft2(input: Tensor, s: Option<Ints> = None, dim: Ints = [-2, -1], norm: Option<Str> = None)
        [Function, Out, CastSingle]
        => RFFT.over(input, s, Some(dim), norm);
    /// `rfft` over several dimensions, by default all.
    fft_rfftn(input: Tensor, s: Option<Ints> = None, dim: Option<Ints> = None, norm: Option<Str> = None)
        [Function, Out, CastSingle] => RFFT.over(input, s, dim, norm);
    /// The inverse of `rfft`, of `n` points along `dim`.
    fft_irfft(input: Tensor, n: Option<i64> = None, dim: i64 = -1, norm: Option<Str> = None) [Function, Out, CastSingle]
        => along(IRFFT, input, n, dim, norm);
    /// `irfft` over two dimensions.
    fft_irfft2(input: Tensor, s: Option<Ints> = None, dim: Ints = [-2, -1], norm: Option<Str> = None)
        [Function, Out, CastSingle]
        => IRFFT.over(input, s, Some(dim), norm);
    /// `irfft` over several dimensions, by default all.
    fft_irfftn(input: Tensor, s: Option<Ints> = None, dim: Option<Ints> = None, norm: Option<Str> = None)
        [Function, Out, CastSingle] => IRFFT.over(input, s, dim, norm);
    /// The real `fft` of a Hermitian signal, from half of it, of `n` points along `dim`.
    fft_hfft(input: Tensor, n: Option<i64> = None, dim: i64 = -1, norm: Option<Str> = None) [Function, Out, CastSingle]
        => along(HFFT, input, n, dim, norm);
    /// `hfft` over two dimensions.
    fft_hfft2(input: Tensor, s: Option<Ints> = None, dim: Ints = [-2, -1], norm: Option<Str> = None)
        [Function, Out, CastSingle]
        => HFFT.over(input, s, Some(dim), norm);
    /// `hfft` over several dimensions, by default all.
    fft_hfftn(input: Tensor, s: Option<Ints> = None, dim: Option<Ints> = None, norm: Option<Str> = None)
        [Function, Out, CastSingle] => HFFT.over(input, s, dim, norm);
    /// The inverse of `hfft`, of `n` points along `dim`.
    fft_ihfft(input: Tensor, n: Option<i64> = None, dim: i64 = -1, norm: Option<Str> = None) [Function, Out, CastSingle]
        => along(IHFFT, input, n, dim, norm);
    /// `ihfft` over two dimensions.
    fft_ihfft2(input: Tensor, s: Option<Ints> = None, dim: Ints = [-2, -1], norm: Option<Str> = None)
        [Function, Out, CastSingle]
        => IHFFT.over(input, s, Some(dim), norm);
    /// `ihfft` over several dimensions, by default all.
    fft_ihfftn(input: Tensor, s: Option<Ints> = None, dim: Option<Ints> = None, norm: Option<Str> = None)
        [Function, Out, CastSingle] => IHFFT.over(input, s, dim, norm);
    /// The frequency of each bin of `fft`, for `n` points that are `d` apart.
    fft_fftfreq(n: i64, d: f64 = 1.0; options: Options) [Function, Out] => frequencies(n, d, Signal::Complex, options);
    /// The frequency of each bin of `rfft`.
    fft_rfftfreq(n: i64, d: f64 = 1.0; options: Options) [Function, Out]
        => frequencies(n, d, Signal::RealInput, options);
    /// Rolls the zero frequency to the middle.
    fft_fftshift(input: Tensor, dim: Option<Ints> = None) [Function, ImageFormat] => input.fftshift(dim);
    /// The inverse of `fftshift`.
    fft_ifftshift(input: Tensor, dim: Option<Ints> = None) [Function, ImageFormat] => input.ifftshift(dim);
}
