//! Cross products.

use std::num::Wrapping;
use std::ops::{Mul, Sub};

use crate::dtype::{C64, C128, DType, Element, bf16, f16};
use crate::parallel;
use crate::strided::{Axis, LoopNest, Snapshot};

/// Multiplies a run of vectors, given each operand's first element and the distance between its components.
type Run = unsafe fn([*mut u8; 3], [isize; 3], Axis);

/// # Safety
/// The operands hold `axis.size` vectors of `T` at these strides.
#[inline(always)]
unsafe fn run<T: Element, Wide: Copy + Mul<Output = Wide> + Sub<Output = Wide>>(
    [out, a, b]: [*mut u8; 3],
    apart: [isize; 3],
    axis: Axis,
    widen: impl Fn(T) -> Wide,
    narrow: impl Fn(Wide) -> T,
) {
    for step in 0..axis.size as isize {
        let at = |start: *mut u8, operand: usize, i: isize| {
            start.wrapping_offset(step * axis.strides[operand] + i * apart[operand]).cast::<T>()
        };
        // SAFETY: the caller's promise.
        unsafe {
            let x = [widen(*at(a, 1, 0)), widen(*at(a, 1, 1)), widen(*at(a, 1, 2))];
            let y = [widen(*at(b, 2, 0)), widen(*at(b, 2, 1)), widen(*at(b, 2, 2))];
            at(out, 0, 0).write(narrow(x[1] * y[2] - x[2] * y[1]));
            at(out, 0, 1).write(narrow(x[2] * y[0] - x[0] * y[2]));
            at(out, 0, 2).write(narrow(x[0] * y[1] - x[1] * y[0]));
        }
    }
}

/// The loop for a dtype, if there is one.
pub fn loop_for(dtype: DType) -> Option<Run> {
    macro_rules! through {
        ($type:ty, $widen:expr, $narrow:expr) => {
            // SAFETY: it is called only as a `Run`, whose callers promise this.
            Some(|operands, apart, axis| unsafe { run::<$type, _>(operands, apart, axis, $widen, $narrow) })
        };
    }
    match dtype {
        DType::F16 => through!(f16, Element::cast::<f32>, Element::cast),
        DType::BF16 => through!(bf16, Element::cast::<f32>, Element::cast),
        DType::F32 => through!(f32, |x| x, |x| x),
        DType::F64 => through!(f64, |x| x, |x| x),
        DType::C64 => through!(C64, |x| x, |x| x),
        DType::C128 => through!(C128, |x| x, |x| x),
        DType::I32 => through!(i32, Wrapping, |x| x.0),
        DType::I64 => through!(i64, Wrapping, |x| x.0),
        _ => None,
    }
}

pub fn cross(operands: [&Snapshot; 3], dim: usize) {
    let run = loop_for(operands[0].dtype()).expect(super::CHECKED_DTYPE);
    let apart = operands.map(|operand| operand.strides[dim] * operand.dtype().size() as isize);
    let mut sizes = operands[0].sizes.clone();
    sizes[dim] = 1;
    let nest = LoopNest::new(&sizes, &operands.map(|operand| (&**operand, operand.dtype().size())));
    let count = nest.steps(0);
    parallel::for_ranges(count, count.saturating_mul(8), &|mut range| {
        let inner = nest.axis(0);
        while !range.is_empty() {
            let (offsets, size) =
                (nest.offsets(0, range.start), range.len().min(inner.size - range.start % inner.size));
            let starts = std::array::from_fn(|i| operands[i].ptr().wrapping_offset(offsets[i]));
            // SAFETY: the contract gives all three this dtype and three components, and the run lies within them.
            unsafe { run(starts, apart, Axis { size, ..inner }) };
            range.start += size;
        }
    });
}
