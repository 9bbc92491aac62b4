//! Fourier transforms over several dimensions, with NumPy's conventions for sizes and scales.

use crate::backend::Fourier;
use crate::error::Result;
use crate::geometry::Dims;
use crate::ops::Options;
use crate::ops::shape::view::existing_dim;
use crate::tensor::Tensor;

/// Which side of a transform is real, so that the other keeps half of its last dimension.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    Complex,
    RealInput,
    RealOutput,
}

#[derive(Clone, Copy)]
pub(crate) struct Transform {
    pub signal: Signal,
    pub inverse: bool,
}

impl Transform {
    /// Each transformed dimension and its number of points. A size of -1 stands for the input's.
    fn axes(self, input: &Tensor, sizes: Option<&[i64]>, dims: Option<&[i64]>) -> Result<Vec<(i64, i64)>> {
        let ndim = input.ndim();
        let count = dims.or(sizes).map_or(ndim, <[i64]>::len);
        let is_paired = sizes.is_none_or(|sizes| sizes.len() == count);
        ensure!(is_paired, Runtime, "expected a size for each dimension, got {sizes:?} for {dims:?}");
        ensure!(dims.is_some() || count <= ndim, Runtime, "expected at most {ndim} sizes, got {count}");
        let mut axes = Vec::<(i64, i64)>::new();
        for at in 0..count {
            let dim = existing_dim(dims.map_or(at as i64 - count as i64, |dims| dims[at]), ndim)? as i64;
            ensure!(axes.iter().all(|axis| axis.0 != dim), Runtime, "expected distinct dimensions, got {dim} twice");
            let own = input.size(dim)? as i64;
            let own =
                if self.signal == Signal::RealOutput && at + 1 == count { (own - 1).saturating_mul(2) } else { own };
            let len = sizes.map(|sizes| sizes[at]).filter(|&len| len != -1).unwrap_or(own);
            ensure!(len > 0, Runtime, "expected at least one point in dimension {dim}, got {len}");
            axes.push((dim, len));
        }
        ensure!(count > 0 || self.signal == Signal::Complex, Runtime, "expected a dimension to transform, got none");
        Ok(axes)
    }

    pub fn over(
        self,
        input: &Tensor,
        sizes: Option<&[i64]>,
        dims: Option<&[i64]>,
        norm: Option<&str>,
    ) -> Result<Tensor> {
        let power = match (norm.unwrap_or("backward"), self.inverse) {
            ("backward", false) | ("forward", true) => 0.0,
            ("backward" | "forward", _) => -1.0,
            ("ortho", _) => -0.5,
            (other, _) => bail!(Runtime, "expected norm to be \"backward\", \"forward\" or \"ortho\", got {other:?}"),
        };
        let mut axes = self.axes(input, sizes, dims)?;
        let half = if self.signal == Signal::Complex { None } else { axes.pop() };
        let step = |mut values: Tensor, form, (dim, len): (i64, i64)| {
            let held = if let Fourier::ToReal { .. } = form { len / 2 + 1 } else { len };
            values = values.extended(dim, 0, held - values.size(dim)? as i64, "constant")?;
            values.fourier(form, dim, (len as f64).powf(power))
        };
        // What a later step would cut off is not worth transforming.
        let last = half.map(|(dim, len)| (dim, if self.signal == Signal::RealOutput { len / 2 + 1 } else { len }));
        let mut values = input.clone();
        for (dim, len) in axes.iter().copied().chain(last) {
            values = if len < input.size(dim)? as i64 { values.narrow(dim, 0, len)? } else { values };
        }
        values = values.to_dtype(input.dtype().or_float().computed())?;
        if let (Signal::RealInput, Some((dim, len))) = (self.signal, half) {
            values = values.fourier(Fourier::FromReal { len: len as usize }, dim, (len as f64).powf(power))?;
        } else if axes.is_empty() && half.is_none() {
            return values.copied_as(values.options().with_dtype(values.dtype().complex()), None);
        }
        // The kernels for real values go one way each, and the other way is the conjugate.
        let is_conjugated = self.inverse && self.signal == Signal::RealInput;
        for &axis in axes.iter().rev() {
            values = step(values, Fourier::Complex { inverse: self.inverse && !is_conjugated }, axis)?;
        }
        if is_conjugated {
            return values.conj()?.resolve_conj();
        }
        let (Signal::RealOutput, Some(axis)) = (self.signal, half) else { return Ok(values) };
        step(if self.inverse { values } else { values.conj()? }, Fourier::ToReal { len: axis.1 as usize }, axis)
    }
}

/// The frequency of each bin of a transform of `len` points that are `spacing` apart.
pub(crate) fn frequencies(len: i64, spacing: f64, signal: Signal, options: Options) -> Result<Tensor> {
    let one_sided = !matches!(signal, Signal::Complex);
    ensure!(len >= 0, Runtime, "expected a non-negative number of points, got {len}");
    options.chosen_dtype().check_inexact()?;
    let (step, len) = ((len as f64 * spacing).recip(), len as usize);
    let (positive, negative) = if one_sided { (len / 2 + 1, 0) } else { (len.div_ceil(2), len / 2) };
    options.ramps([(positive, 0.0, step, 0), (negative, 0.0, step, -(negative as i64))])
}

impl Tensor {
    /// Rolls the zero frequency to the middle of `dims`, or of all.
    pub(crate) fn fftshift(&self, dims: Option<&[i64]>) -> Result<Tensor> {
        self.roll_by_half(dims, 1)
    }

    pub(crate) fn ifftshift(&self, dims: Option<&[i64]>) -> Result<Tensor> {
        self.roll_by_half(dims, -1)
    }

    fn roll_by_half(&self, dims: Option<&[i64]>, sign: i64) -> Result<Tensor> {
        let dims: Dims<i64> = dims.map_or_else(|| (0..self.ndim() as i64).collect(), Dims::from_slice);
        let shift = |&dim: &i64| Ok(self.size(dim)? as i64 / 2 * sign);
        if dims.is_empty() {
            self.copied()
        } else {
            self.roll(&dims.iter().map(shift).collect::<Result<Vec<_>>>()?, &dims)
        }
    }
}
