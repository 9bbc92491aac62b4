//! Fourier transforms. cuFFT takes dense lanes, and other operands pass through a copy.

use rtensor_cuda::{Direction, Gpu, Transform};

use super::launch::{address, address_or_null};
use super::map::{copy, map};
use super::matrices::parts;
use crate::backend::{Fourier, Source};
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

/// The operand with `dim` moved to `place`.
fn moved(operand: &Snapshot, dim: usize, place: usize) -> Result<Snapshot> {
    operand.view(|geometry| {
        let (size, stride) = geometry.remove(dim);
        geometry.insert(place, size, stride);
        Ok(())
    })
}

/// For lanes along the last dimension that cuFFT can use where they are, whether they are interleaved. Only a complex
/// transform is given such lanes.
fn as_lanes(form: Fourier, operand: &Snapshot) -> Result<Option<bool>> {
    Ok(if !operand.address().is_multiple_of(operand.dtype().complex().size()) {
        None
    } else if operand.is_contiguous() {
        Some(false)
    } else {
        (matches!(form, Fourier::Complex { .. }) && moved(operand, operand.ndim() - 1, 0)?.is_contiguous())
            .then_some(true)
    })
}

pub fn fft(
    gpu: &Gpu,
    form: Fourier,
    mut scale: f64,
    taper: Option<&Snapshot>,
    out: &Snapshot,
    input: &Snapshot,
    dim: usize,
) -> Result<()> {
    [Some(out), Some(input), taper].into_iter().try_for_each(|operand| address_or_null(gpu, operand).map(drop))?;
    if out.numel() == 0 {
        return Ok(());
    }
    let (last, real) = (out.ndim() - 1, out.dtype().real());
    let (out, mut input) = (moved(out, dim, last)?, moved(input, dim, last)?);
    let (direction, dtype) = match form {
        Fourier::FromReal { .. } => (Direction::Forward, real),
        Fourier::Complex { inverse: false } => (Direction::Forward, real.complex()),
        Fourier::Complex { inverse: true } | Fourier::ToReal { .. } => (Direction::Inverse, real.complex()),
    };
    // That transform destroys its input.
    let is_to_real = matches!(form, Fourier::ToReal { .. });
    if is_to_real || taper.is_some() || input.dtype() != dtype || as_lanes(form, &input)?.is_none() {
        let staged = input.new_empty(input.sizes(), dtype)?;
        stage(gpu, &staged, &input, taper, &mut scale)?;
        input = staged;
    }
    let len = out.sizes()[last].max(input.sizes()[last]);
    if is_to_real {
        drop_impossible_parts(gpu, &input, len)?;
    }

    let is_staged = as_lanes(form, &out)?.is_none();
    let result = if is_staged { out.new_empty(out.sizes(), out.dtype())? } else { out.clone() };
    let transform = Transform {
        len,
        count: out.numel() / out.sizes()[last],
        is_double: real == DType::F64,
        is_real: dtype != out.dtype(),
        direction,
        interleaved: [&input, &result].map(|side| !side.is_contiguous()),
    };
    // SAFETY: both sides are snapshots, dense and aligned, and the result is fresh.
    unsafe { gpu.transform(transform, address(gpu, &result)?, address(gpu, &input)?) }?;
    if scale != 1.0 {
        let reals = parts(&result)?;
        map(gpu, "x * y", [real; 3], &reals, &[Source::Tensor(&reals), Source::Number(scale.into())])?;
    }
    if is_staged { copy(gpu, &out, Source::Tensor(&result), false) } else { Ok(()) }
}

/// Copies the input, and takes over the `scale` unless the copy transposes.
fn stage(gpu: &Gpu, staged: &Snapshot, input: &Snapshot, taper: Option<&Snapshot>, scale: &mut f64) -> Result<()> {
    let (dtypes, values) = ([staged.dtype(); 3], Source::Tensor(input));
    if taper.is_none() && (*scale == 1.0 || input.strides().last() != Some(&1)) {
        return copy(gpu, staged, values, false);
    }
    let factor = Source::Number(std::mem::replace(scale, 1.0).into());
    match taper {
        Some(taper) => map(gpu, "x * y * z", dtypes, staged, &[values, Source::Tensor(taper), factor]),
        None if staged.dtype().is_complex() => map(gpu, "x * y.re", dtypes, staged, &[values, factor]),
        None => map(gpu, "x * y", dtypes, staged, &[values, factor]),
    }
}

/// Zeros the imaginary parts that the spectrum of `len` real points cannot have.
fn drop_impossible_parts(gpu: &Gpu, spectrum: &Snapshot, len: usize) -> Result<()> {
    let last = spectrum.ndim() - 1;
    let impossible = parts(spectrum)?.view(|geometry| {
        geometry.select(last + 1, 1);
        geometry.slice(last, None, None, len.div_ceil(2) as i64)
    })?;
    copy(gpu, &impossible, Source::Number(0.into()), false)
}
