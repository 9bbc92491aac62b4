//! Batches of matrices, which are the last two dimensions, as NVIDIA's libraries address them.

use rtensor_cuda::{Address, Gpu, Matrices, Precision};

use super::launch::{address, layout};
use super::map::copy;
use crate::backend::{CHECKED_DTYPE, Source};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Dims;
use crate::strided::{LoopNest, Snapshot};

pub fn precision(dtype: DType) -> Precision {
    match dtype {
        DType::F16 => Precision::F16,
        DType::BF16 => Precision::BF16,
        DType::F32 => Precision::F32,
        DType::F64 => Precision::F64,
        DType::C64 => Precision::C64,
        DType::C128 => Precision::C128,
        _ => unreachable!("{CHECKED_DTYPE}"),
    }
}

/// The rows and columns of each matrix.
#[inline]
pub fn shape(operand: &Snapshot) -> [usize; 2] {
    *operand.sizes().last_chunk().expect("operands are matrices")
}

/// The sizes of the batch of `operand`, followed by `last`.
pub fn with_shape(operand: &Snapshot, last: [usize; 2]) -> Dims {
    operand.sizes()[..operand.ndim() - 2].iter().copied().chain(last).collect()
}

/// Loops over the first operand's batch. The longest is innermost, since one call takes that.
#[inline]
pub fn batch<const N: usize>(operands: [&Snapshot; N]) -> LoopNest {
    let mut plan = LoopNest::new(&with_shape(operands[0], [1, 1]), &operands.map(layout));
    plan.axes.sort_by_key(|axis| std::cmp::Reverse(axis.size));
    plan
}

/// The first matrix where it is, if the libraries can follow the operand's strides.
#[inline]
pub fn in_place(gpu: &Gpu, operand: &Snapshot) -> Result<Option<Matrices>> {
    let (address, sizes) = (address(gpu, operand)?, shape(operand));
    let strides = &operand.strides()[operand.ndim() - 2..];
    let stored = |transposed: bool| {
        let (down, across) = (usize::from(transposed), usize::from(!transposed));
        let leading = if sizes[across] == 1 { sizes[down] } else { strides[across] as usize };
        let fits = (sizes[down] == 1 || strides[down] == 1) && (sizes[down]..=i32::MAX as usize).contains(&leading);
        fits.then_some(Matrices { address, leading, step: 0, transposed })
    };
    Ok(stored(true).or_else(|| stored(false)).filter(|_| operand.strides().iter().all(|&stride| stride >= 0)))
}

/// A contiguous copy, broadcast to `sizes`.
pub fn packed(gpu: &Gpu, operand: &Snapshot, sizes: &[usize]) -> Result<Snapshot> {
    let packed = operand.new_empty(sizes, operand.dtype())?;
    copy(gpu, &packed, Source::Tensor(operand), false).map(|()| packed)
}

/// A copy that is `in_place`. A matrix that the batch repeats is copied once.
pub fn rearranged(gpu: &Gpu, operand: &Snapshot) -> Result<Snapshot> {
    let distinct = operand.view(|geometry| {
        for dim in (0..operand.ndim() - 2).filter(|&dim| operand.strides()[dim] == 0) {
            geometry.narrow(dim, 0, 1);
        }
        Ok(())
    })?;
    packed(gpu, &distinct, distinct.sizes())
}

/// The real numbers of an operand, with a new last dimension for the one or two of each element.
pub fn parts(operand: &Snapshot) -> Result<Snapshot> {
    let (whole, real) = (operand.dtype(), operand.dtype().real());
    operand.view_as(real, |geometry| geometry.split_elements(whole.size() / real.size()))
}

/// The matrices of each operand that the innermost loop of `plan` visits, at one `position` of the other loops.
#[inline]
pub fn along<const N: usize>(mut first: [Matrices; N], plan: &LoopNest, position: usize) -> [Matrices; N] {
    let (offsets, steps) = (plan.offsets(1, position), plan.axis(0).strides);
    for (i, matrices) in first.iter_mut().enumerate() {
        matrices.address += offsets[i] as Address;
        matrices.step = steps[i] as usize;
    }
    first
}
