//! Window functions.

use std::f64::consts::TAU;

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Geometry;
use crate::ops::Options;
use crate::ops::create::pieces::{pieces, write_piece};
use crate::tensor::Tensor;

/// `make` is given the position of the end, which a `periodic` window leaves out.
fn checked(len: i64, periodic: bool, options: Options, make: &dyn Fn(i64) -> Result<Tensor>) -> Result<Tensor> {
    let dtype = options.chosen_dtype();
    ensure!(len >= 0, Runtime, "expected a non-negative window_length, got {len}");
    ensure!(dtype.is_float(), Runtime, "expected a floating-point dtype, got {dtype}");
    if len <= 1 { Tensor::full(&[len as usize], 1.into(), options) } else { make(len - i64::from(!periodic)) }
}

/// `shape` is given each point's position and that of the end. The points past the middle mirror those before it.
fn window(len: i64, periodic: bool, options: Options, shape: &dyn Fn(Tensor, f64) -> Result<Tensor>) -> Result<Tensor> {
    checked(len, periodic, options, &|end| {
        let (result, rising) = (options.allocate(Geometry::contiguous(&[len as usize])?)?, end as usize / 2 + 1);
        for (first, count) in pieces(rising, result.device()) {
            let steps = Tensor::arange(first.into(), (first + count).into(), 1.into(), options.with_dtype(DType::F64))?;
            let values = shape(steps, end as f64)?.to_dtype(result.dtype())?.snapshot()?;
            write_piece(&result, first, &values)?;
            // The first point of a periodic window has no image.
            let skipped = usize::from(periodic && first == 0);
            let mirrored = values.view(|geometry| {
                geometry.narrow(0, skipped, count - skipped);
                geometry.reverse(0);
                Ok(())
            })?;
            write_piece(&result, end as usize + 1 - first - count, &mirrored)?;
        }
        Ok(Tensor::from_snapshot(result))
    })
}

impl Tensor {
    /// `alpha - beta * cos(phase)` over one period, whose last point a `periodic` window leaves out.
    pub fn cosine_window(len: i64, periodic: bool, alpha: f64, beta: f64, options: Options) -> Result<Tensor> {
        window(len, periodic, options, &|steps, end| steps.mul(TAU / end)?.cos()?.mul(-beta)?.add(alpha))
    }

    /// Three terms of a cosine series, as a polynomial in Hann's window.
    pub fn blackman_window(len: i64, periodic: bool, options: Options) -> Result<Tensor> {
        window(len, periodic, options, &|steps, end| {
            let hann = steps.mul(TAU / end)?.cos()?.mul(-0.5)?.add(0.5)?;
            hann.mul(0.64)?.add(0.36)?.mul(&hann)
        })
    }

    /// A triangle from 0 to 1 and back.
    pub fn bartlett_window(len: i64, periodic: bool, options: Options) -> Result<Tensor> {
        checked(len, periodic, options, &|end| {
            let (rising, step) = (end / 2 + 1, 2.0 / end as f64);
            options.ramps([(rising as usize, 0.0, step, 0), ((len - rising) as usize, 0.0, -step, rising - end)])
        })
    }

    /// `i0(beta * sqrt(1 - t²)) / i0(beta)` for `t` from -1 to 1.
    pub fn kaiser_window(len: i64, periodic: bool, beta: f64, options: Options) -> Result<Tensor> {
        window(len, periodic, options, &|steps, end| {
            let x = steps.mul(&steps.neg()?.add(end)?)?.sqrt()?.div(end / 2.0)?.mul(beta.abs())?;
            let peak = Tensor::full(&[], beta.abs().into(), x.options())?;
            x.i0e()?.div(&peak.i0e()?)?.mul(&x.sub(&peak)?.exp()?)
        })
    }
}
