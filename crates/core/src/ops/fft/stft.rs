//! The short-time Fourier transform and its inverse.

use crate::backend::Fourier;
use crate::error::{Result, warn};
use crate::ops::pointwise::arithmetic::MUL;
use crate::record::{Out, is_recorded, record};
use crate::tensor::Tensor;

/// Where the squared windows add up to less than this, a signal cannot be recovered.
const LEAST_ENVELOPE: f64 = 1e-11;

/// How a signal is cut into frames, and how their spectra are stored.
#[derive(Clone, Copy)]
pub struct Frames<'a> {
    pub n_fft: i64,
    pub hop_length: Option<i64>,
    pub win_length: Option<i64>,
    pub window: Option<&'a Tensor>,
    pub normalized: bool,
    pub onesided: Option<bool>,
}

/// Where the first frame lies.
#[derive(Clone, Copy)]
pub enum Alignment<'a> {
    /// It starts with the signal.
    Frame,
    /// Its window starts with the signal.
    Window,
    /// Its middle is at the start of the signal, which is padded in this mode.
    Centre(&'a str),
}

impl Frames<'_> {
    /// The lengths of a hop and of the window.
    fn lengths(self) -> Result<(i64, i64)> {
        let n_fft = self.n_fft;
        let (hop, width) = (self.hop_length.unwrap_or(n_fft / 4), self.win_length.unwrap_or(n_fft));
        ensure!(n_fft > 0, Runtime, "expected n_fft above zero, got {n_fft}");
        ensure!(hop > 0, Runtime, "expected hop_length above zero, got {hop}");
        ensure!((1..=n_fft).contains(&width), Runtime, "expected win_length from 1 to {n_fft}, got {width}");
        if let Some(sizes) = self.window.map(Tensor::sizes) {
            ensure!(*sizes == [width as usize], Runtime, "expected a window of shape [{width}], got {sizes:?}");
        }
        Ok((hop, width))
    }

    /// The window in the middle of a frame of zeros. Without one, it is `width` ones.
    fn padded_window(self, width: i64, like: &Tensor) -> Result<Tensor> {
        let ones = || Tensor::full(&[width as usize], 1.into(), like.options().with_dtype(like.dtype().real()));
        let window = self.window.map_or_else(ones, |window| window.to_dtype(window.dtype().computed()))?;
        let before = (self.n_fft - width) / 2;
        window.extended(-1, before, self.n_fft - width - before, "constant")
    }

    fn has_complex_window(self) -> bool {
        self.window.is_some_and(|window| window.dtype().is_complex())
    }
}

impl Tensor {
    /// The complex spectra of the frames, one to a column.
    pub fn stft(&self, frames: Frames, alignment: Alignment) -> Result<Tensor> {
        let (dtype, n_fft) = (self.dtype(), frames.n_fft);
        ensure!(dtype.is_inexact(), Runtime, "expected a floating-point or complex signal, got {dtype}");
        ensure!(matches!(self.ndim(), 1 | 2), Runtime, "expected 1 or 2 dimensions, got shape {:?}", self.sizes());
        let (hop, width) = frames.lengths()?;
        let is_complex = dtype.is_complex() || frames.has_complex_window();
        let onesided = frames.onesided.unwrap_or(!is_complex);
        ensure!(!(onesided && is_complex), Runtime, "expected a real signal and window with onesided, got complex");
        let (before, after, mode) = match alignment {
            Alignment::Frame => (0, 0, "constant"),
            Alignment::Window => ((n_fft - width) / 2, n_fft - width - (n_fft - width) / 2, "constant"),
            Alignment::Centre(mode) => (n_fft / 2, n_fft / 2, mode),
        };
        let signal = self.to_dtype(dtype.computed())?.extended(-1, before, after, mode)?;
        let len = signal.size(-1)?;
        ensure!(n_fft as usize <= len, Runtime, "expected n_fft of at most the signal's length, {len}, got {n_fft}");
        let pieces = signal.unfold(-1, n_fft, hop.min(len as i64))?;
        let form =
            if onesided { Fourier::FromReal { len: n_fft as usize } } else { Fourier::Complex { inverse: false } };
        let scale = if frames.normalized { (n_fft as f64).sqrt().recip() } else { 1.0 };
        pieces.tapered_fourier(form, scale, &frames.padded_window(width, &signal)?)?.mt()
    }

    /// `stft` as complex numbers or as pairs of reals. By default it is complex if the signal or window is.
    pub(crate) fn stft_as(&self, frames: Frames, alignment: Alignment, complex: Option<bool>) -> Result<Tensor> {
        let spectra = self.stft(frames, alignment)?;
        let complex = complex.unwrap_or(self.dtype().is_complex() || frames.has_complex_window());
        if complex { Ok(spectra) } else { spectra.view_as_real() }
    }

    /// The signal whose `stft` is nearest to these spectra.
    pub fn istft(&self, frames: Frames, center: bool, length: Option<i64>, complex: bool) -> Result<Tensor> {
        let (dtype, sizes, n_fft) = (self.dtype(), self.sizes(), frames.n_fft);
        ensure!(dtype.is_complex(), Runtime, "expected complex spectra, got {dtype}");
        let has_shape = matches!(sizes.len(), 2 | 3) && self.numel() > 0;
        ensure!(has_shape, Runtime, "expected 2 or 3 dimensions and some elements, got shape {sizes:?}");
        let (hop, width) = frames.lengths()?;
        ensure!(hop <= width, Runtime, "expected hop_length of at most win_length, {width}, got {hop}");
        ensure!(length.is_none_or(|length| length > 0), Runtime, "expected a length above zero, got {length:?}");
        let (bins, count) = (self.size(-2)? as i64, self.size(-1)?);
        let onesided = frames.onesided.unwrap_or(bins != n_fft);
        let wanted = if onesided { n_fft / 2 + 1 } else { n_fft };
        ensure!(bins == wanted, Runtime, "expected {wanted} frequencies for n_fft {n_fft}, got {bins}");
        ensure!(!(complex && onesided), Runtime, "expected two-sided spectra for a complex signal, got one side");
        ensure!(
            complex || !frames.has_complex_window(),
            Runtime,
            "expected a real window for a real signal, got a complex one"
        );

        let scale = if frames.normalized { (n_fft as f64).sqrt() } else { n_fft as f64 }.recip();
        let pieces = match complex {
            true => self.mt()?.fourier(Fourier::Complex { inverse: true }, -1, scale)?,
            false => {
                self.mt()?.narrow(-1, 0, n_fft / 2 + 1)?.fourier(Fourier::ToReal { len: n_fft as usize }, -1, scale)?
            }
        };
        let window = frames.padded_window(width, self)?;
        let is_spare =
            !is_recorded(&[(&pieces).into(), (&window).into()]) && window.dtype().real() == pieces.dtype().real();
        let out = if is_spare { Out::InPlace(&pieces) } else { Out::New };
        let signal = MUL.apply(&[(&pieces).into(), (&window).into()], out)?.overlap_add(hop)?;
        drop(pieces);
        let squares = window.to_dtype(signal.dtype())?.square()?;
        let envelope = squares.broadcast_to(&[count, n_fft as usize])?.overlap_add(hop)?;

        let (start, total) = (if center { n_fft / 2 } else { 0 }, signal.size(-1)? as i64);
        let length = length.unwrap_or(total - 2 * start);
        let covered = length.min(total - start);
        let envelope = envelope.narrow(-1, start, covered)?;
        require!(
            envelope.detach().abs()?.lt(LEAST_ENVELOPE)?.logical_not()?,
            Runtime,
            "expected overlapping windows that cover every sample, got a sample where all are zero"
        );
        if covered < length {
            warn("the frames cover less than the length asked for, and the rest is zeros");
        }
        signal.narrow(-1, start, covered)?.div(&envelope)?.extended(-1, 0, length - covered, "constant")
    }

    /// Adds up the rows of each matrix, each shifted by `hop` from the one before: the adjoint of `unfold`.
    fn overlap_add(&self, hop: i64) -> Result<Tensor> {
        let (pieces, mut sizes) = (self.detach(), self.sizes());
        let (count, width) = (self.size(-2)? as i64, self.size(-1)? as i64);
        sizes.truncate(sizes.len() - 2);
        sizes.push(((count - 1) * hop + width) as usize);
        let total = pieces.new_zeros(&sizes)?;
        let places = total.unfold(-1, width, hop)?;
        // No two rows overlap within a band of `hop` columns.
        for start in (0..width).step_by(hop as usize) {
            let band = |matrices: &Tensor| matrices.narrow(-1, start, hop.min(width - start));
            band(&places)?.add_in_place(&band(&pieces)?)?;
        }
        record("overlap_add", &[self.into()], &[], total, move |context, _| context.grad().unfold(-1, width, hop))
    }
}
