//! Window functions.

use std::f64::consts::TAU;

use crate::dtype::DType;
use crate::error::Result;
use crate::ops::Options;
use crate::tensor::Tensor;

impl Tensor {
    /// `alpha - beta * cos(phase)` over one period, whose last point a `periodic` window leaves out.
    pub fn cosine_window(len: i64, periodic: bool, alpha: f64, beta: f64, options: Options) -> Result<Tensor> {
        let dtype = options.chosen_dtype();
        ensure!(len >= 0, Runtime, "expected a non-negative window_length, got {len}");
        ensure!(dtype.is_float(), Runtime, "expected a floating-point dtype, got {dtype}");
        if len <= 1 {
            return Tensor::full(&[len as usize], 1.into(), options);
        }
        let steps = Tensor::arange(0.into(), len.into(), 1.into(), options.with_dtype(DType::F64))?;
        steps.mul(TAU / (len - i64::from(!periodic)) as f64)?.cos()?.mul(-beta)?.add(alpha)?.to_dtype(dtype)
    }
}
