//! Powers and exponentials of square matrices, and other operators made of matrix products.

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::broadcast_shapes;
use crate::ops::cat;
use crate::record::{input, is_recorded, record};
use crate::tensor::Tensor;

/// The Taylor series is a polynomial in this power of the matrix, whose coefficients combine the lower powers.
const STRIDE: usize = 4;
/// Entries below 2 to this power keep the `STRIDE`th power finite.
const SAFE_EXPONENT: f64 = 200.0;

/// How many halvings bring `magnitudes` to `2^exponent` or below; none where they are not finite.
fn halvings(magnitudes: &Tensor, exponent: f64) -> Result<Tensor> {
    magnitudes.log2()?.sub(exponent)?.ceil()?.nan_to_num(None, Some(0.0), Some(0.0))?.clamp_min(0)
}

/// Matrices, and perhaps their derivatives in some direction.
#[derive(Clone)]
struct Dual {
    value: Tensor,
    tangent: Option<Tensor>,
}

impl Dual {
    /// Applies a function that is linear in both.
    fn combine(&self, other: &Dual, function: impl Fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Dual> {
        let tangents = self.tangent.as_ref().zip(other.tangent.as_ref());
        let tangent = tangents.map(|(own, others)| function(own, others)).transpose()?;
        Ok(Dual { value: function(&self.value, &other.value)?, tangent })
    }

    fn map(&self, function: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Dual> {
        self.combine(self, |own, _| function(own))
    }

    fn matmul(&self, other: &Dual) -> Result<Dual> {
        let by_parts = |(own, others): (&Tensor, &Tensor)| own.matmul(&other.value)?.add(&self.value.matmul(others)?);
        let tangent = self.tangent.as_ref().zip(other.tangent.as_ref()).map(by_parts).transpose()?;
        Ok(Dual { value: self.value.matmul(&other.value)?, tangent })
    }

    /// `exp(A / 2^s)` from its series, squared `s` times, with an `s` for each matrix. It records nothing.
    fn exp(&self) -> Result<Dual> {
        // Each squaring doubles the error, so single precision is carried in double, with a shorter series.
        let dtype = self.value.dtype();
        let terms = if dtype.real() == DType::F64 { 20 } else { 12 };
        let wide = self.map(|part| part.detach().to_dtype(dtype.widest()))?;
        let early = halvings(&wide.value.greatest_entries()?, SAFE_EXPONENT)?;
        let factor = early.neg()?.exp2()?;
        let mut powers = vec![wide.map(|part| part.mul(&factor))?];
        for k in 1..STRIDE {
            powers.push(powers[k - 1].matmul(&powers[0])?);
        }
        // The roots of the norms of two consecutive powers bound the series' remainder. For a matrix that is far from
        // normal they are much less than its own norm, which saves squarings and their rounding.
        let root = |k: usize| powers[k - 1].value.abs()?.sum(&[-2], true, None)?.amax(&[-1], true)?.pow(1.0 / k as f64);
        let late = halvings(&root(STRIDE - 1)?.maximum(&root(STRIDE)?)?, 0.0)?;
        for (k, power) in powers.iter_mut().enumerate() {
            let factor = late.mul(-1.0 - k as f64)?.exp2()?;
            *power = power.map(|part| part.mul(&factor))?;
        }

        let coefficient = |k: usize| (1..=k).map(|factor| factor as f64).product::<f64>().recip();
        let mut result = wide.map(|part| part.new_zeros(&part.sizes()))?;
        for first in (0..terms).step_by(STRIDE).rev() {
            for k in (1..STRIDE).rev() {
                result = result.combine(&powers[k - 1], |sum, power| sum.add_product(power, coefficient(first + k)))?;
            }
            result.value.diagonal(0, -2, -1)?.add_in_place(coefficient(first))?;
            if first > 0 {
                result = result.matmul(&powers[STRIDE - 1])?;
            }
        }
        drop(powers);

        let squarings = early.add(&late)?;
        let fewest = -squarings.neg()?.known_greatest()?.unwrap_or(0);
        for done in 0..squarings.known_greatest()?.unwrap_or(0) {
            let squared = result.matmul(&result)?;
            let choose = |new: &Tensor, old: &Tensor| squarings.gt(done)?.where_(new, old);
            result = if done < fewest { squared } else { squared.combine(&result, choose)? };
        }
        result.map(|part| part.to_dtype(dtype))
    }
}

impl Tensor {
    /// The side of these square matrices.
    fn square_size(&self) -> Result<usize> {
        match *self.sizes() {
            [.., rows, columns] if rows == columns => Ok(rows),
            ref sizes => bail!(Runtime, "expected a square matrix or a batch of them, got shape {sizes:?}"),
        }
    }

    /// The greatest magnitude in each matrix, with no history.
    fn greatest_entries(&self) -> Result<Tensor> {
        self.detach().abs()?.amax(&[-2, -1], true)
    }

    pub fn matrix_power(&self, exponent: i64) -> Result<Tensor> {
        let size = self.square_size()?;
        match exponent {
            0 if self.numel() > 0 => return self.packed_copy()?.copy_from(&Tensor::eye(size, size, self.options())?),
            0 | 1 => return self.packed_copy(),
            _ => {}
        }
        let mut base = self.to_dtype(self.dtype().computed())?;
        if exponent < 0 {
            base = base.inv()?;
        }
        let (count, mut power) = (exponent.unsigned_abs(), base.clone());
        for bit in (0..count.ilog2()).rev() {
            power = power.matmul(&power)?;
            if count >> bit & 1 == 1 {
                power = power.matmul(&base)?;
            }
        }
        power.to_dtype(self.dtype())
    }

    pub fn matrix_exp(&self) -> Result<Tensor> {
        let dtype = self.dtype();
        dtype.check_inexact()?;
        if self.square_size()? == 1 || self.numel() == 0 {
            return self.exp();
        }
        let result = Dual { value: self.clone(), tangent: None }.exp()?.value;
        record("matrix_exp", &[self.into()], &[input(0)], result, |context, _| {
            context.input(0)?.matrix_exp_backward(context.grad())
        })
    }

    /// The gradient of these matrices: the derivative of the exponential at `Aᴴ` in the direction `grad`.
    pub fn matrix_exp_backward(&self, grad: &Tensor) -> Result<Tensor> {
        let (size, sizes, dtype) = (self.square_size()? as i64, self.sizes(), self.dtype());
        dtype.check_inexact()?;
        ensure!(grad.sizes() == sizes, Runtime, "expected a gradient of shape {sizes:?}, got {:?}", grad.sizes());
        self.check_same_dtype(grad)?;
        if self.numel() == 0 {
            return grad.copied();
        }
        let (adjoint, grad) = (self.adjoint()?.to_dtype(dtype.computed())?, grad.to_dtype(dtype.computed())?);
        // The result is linear in the gradient, whose size should therefore not decide the number of squarings.
        let scale = grad.greatest_entries()?;
        let scale = scale.isfinite()?.logical_and(&scale)?.where_(&scale, 1)?;
        let direction = grad.div(&scale)?;
        if !is_recorded(&[(&adjoint).into(), (&direction).into()]) {
            let found = Dual { value: adjoint, tangent: Some(direction) }.exp()?;
            return found.tangent.expect("it was given one").mul(&scale)?.to_dtype(dtype);
        }
        // It is also the upper right block of the exponential of `[[Aᴴ, grad], [0, Aᴴ]]`, which has a gradient itself.
        let upper = cat(&[adjoint.clone(), direction], -1)?;
        let lower = cat(&[adjoint.new_zeros(&sizes)?, adjoint], -1)?;
        let corner = cat(&[upper, lower], -2)?.matrix_exp()?.narrow(-2, 0, size)?.narrow(-1, size, size)?;
        corner.mul(&scale)?.to_dtype(dtype)
    }

    /// The gradients of the factors that `mask` asks for, from this gradient of `a @ b`.
    pub fn matmul_backward(&self, a: &Tensor, b: &Tensor, mask: &[bool]) -> Result<[Option<Tensor>; 2]> {
        ensure!(mask.len() == 2, Runtime, "expected a mask of 2 flags, got {}", mask.len());
        let (left, right) = (a.with_rank(2)?, if b.ndim() == 1 { b.unsqueeze(1)? } else { b.clone() });
        let (left_sizes, right_sizes) = (left.sizes(), right.sizes());
        let mut sizes = match (&*left_sizes, &*right_sizes) {
            ([a_batch @ .., m, k], [b_batch @ .., inner, n]) if k == inner && a.ndim() > 0 => {
                [&*broadcast_shapes([a_batch, b_batch])?, &[*m, *n]].concat()
            }
            _ => bail!(Runtime, "expected shapes that can be multiplied, got {:?} and {:?}", a.sizes(), b.sizes()),
        };
        let matrices = sizes.clone();
        if a.ndim() == 1 {
            sizes.remove(sizes.len() - 2);
        }
        if b.ndim() == 1 {
            sizes.pop();
        }
        ensure!(*self.sizes() == *sizes, Runtime, "expected a gradient of shape {sizes:?}, got {:?}", self.sizes());
        let grad = self.reshaped(&matrices)?;
        let of_left = || grad.matmul(&right.adjoint()?)?.sum_to(&left_sizes)?.reshaped(&a.sizes())?.to_dtype(a.dtype());
        let of_right =
            || left.adjoint()?.matmul(&grad)?.sum_to(&right_sizes)?.reshaped(&b.sizes())?.to_dtype(b.dtype());
        Ok([mask[0].then(of_left).transpose()?, mask[1].then(of_right).transpose()?])
    }

    /// Slice `i` of the result is the sum over `j` of `coefficients[i, j] * self[j]`.
    pub fn linear_combination(&self, coefficients: &Tensor) -> Result<Tensor> {
        coefficients.check_rank("the coefficients", 2)?;
        let (mut sizes, dtype, given) = (self.sizes(), self.dtype(), coefficients.dtype());
        ensure!(!sizes.is_empty(), Runtime, "expected a tensor with at least one dimension, got a 0-dim one");
        let is_compatible = given == dtype || given == dtype.real();
        ensure!(is_compatible, Runtime, "expected coefficients of dtype {}, got {given}", dtype.real());
        let slices = self.reshaped(&[sizes[0], sizes[1..].iter().product()])?;
        sizes[0] = coefficients.size(0)?;
        coefficients.to_dtype(dtype)?.matmul(&slices)?.reshaped(&sizes)
    }
}
