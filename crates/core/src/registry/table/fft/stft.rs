//! The short-time Fourier transform and its inverse.

use crate::ops::{Alignment, Frames};
use crate::registry::table::prelude::*;

/// Complex numbers as they are, and pairs of reals joined.
fn as_complex(input: &Tensor) -> Result<Tensor> {
    if input.dtype().is_complex() {
        return Ok(input.clone());
    }
    let sizes = input.sizes();
    ensure!(sizes.last() == Some(&2), Runtime, "expected complex numbers or pairs of reals, got shape {sizes:?}");
    input.to_dtype(input.dtype().computed())?.packed_copy()?.view_as_complex()
}

ops! {
    /// The spectra of overlapping, windowed frames of a signal, one to a column.
    stft(
        input: Tensor, n_fft: i64, hop_length: Option<i64> = None, win_length: Option<i64> = None,
        window: Option<Tensor> = None, center: bool = True, pad_mode: Str = "reflect", normalized: bool = False,
        onesided: Option<bool> = None, return_complex: Option<bool> = None, align_to_window: Option<bool> = None
    ) [Function, Method, CastSingle] => {
        let is_complex = [Some(input), window].into_iter().flatten().any(|x| x.dtype().is_complex());
        ensure!(is_complex || return_complex.is_some(), Runtime, "expected return_complex for real input, got None");
        let alignment = match (center, align_to_window) {
            (true, None) => Alignment::Centre(pad_mode),
            (true, Some(align)) => bail!(Runtime, "expected no align_to_window with center, got {align}"),
            (false, Some(true)) => Alignment::Window,
            (false, _) => Alignment::Frame,
        };
        input.stft_as(Frames { n_fft, hop_length, win_length, window, normalized, onesided }, alignment, return_complex)
    };
    /// `stft` with no padding, which by default gives real input's spectra as pairs of reals.
    stft(
        input: Tensor, n_fft: i64, hop_length: Option<i64> = None, win_length: Option<i64> = None,
        window: Option<Tensor> = None, normalized: bool = False, onesided: Option<bool> = None,
        return_complex: Option<bool> = None
    ) [Method, Hidden, CastSingle] => {
        let frames = Frames { n_fft, hop_length, win_length, window, normalized, onesided };
        input.stft_as(frames, Alignment::Frame, return_complex)
    };
    /// `istft`, which also takes spectra as pairs of reals.
    istft(
        input: Tensor, n_fft: i64, hop_length: Option<i64> = None, win_length: Option<i64> = None,
        window: Option<Tensor> = None, center: bool = True, normalized: bool = False, onesided: Option<bool> = None,
        length: Option<i64> = None, return_complex: bool = False
    ) [Method, Hidden] => {
        let frames = Frames { n_fft, hop_length, win_length, window, normalized, onesided };
        as_complex(input)?.istft(frames, center, length, return_complex)
    };
    /// The signal whose `stft` is nearest to these spectra.
    istft(
        input: Tensor, n_fft: i64, hop_length: Option<i64> = None, win_length: Option<i64> = None,
        window: Option<Tensor> = None, center: bool = True, normalized: bool = False, onesided: Option<bool> = None,
        length: Option<i64> = None, return_complex: bool = False
    ) [Function, Method] => {
        let frames = Frames { n_fft, hop_length, win_length, window, normalized, onesided };
        input.istft(frames, center, length, return_complex)
    };
}
