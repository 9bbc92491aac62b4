//! The reductions that backends run. Sums and products are carried in the widest dtype of their kind.

use crate::backend::ReduceOp;
use crate::dtype::{Bool, C128, DType, Element, greater, lesser, with_element};
use crate::formula::ReduceKernel;
use crate::formula::extremum::Extreme;

/// `Group => accumulator type: empty, |element, centre| lifted, |a, b| merged;` for each group of dtypes.
macro_rules! reductions {
    ($($group:ident => $A:ty: $empty:expr, $lift:expr, $merge:expr;)+) => {
        |dtype: DType| None$(.or_else(|| with_element!(
            dtype, T: $group => ReduceKernel::new::<T, $A, _, _, _>(|| $empty, $lift, $merge)
        )))+
    };
}

pub static SUM: ReduceOp = ReduceOp {
    combine: &SUM,
    cuda: "Sum",
    cpu: reductions! {
        Float => f64: 0.0, |x, _| x.cast(), |a, b| a + b;
        Complex => C128: C128::ZERO, |x, _| x.cast(), |a, b| a + b;
        Ordered => i64: 0, |x, _| x.cast(), i64::wrapping_add;
    },
};

/// A sum that is as accurate as a pairwise one, where [`SUM`] is all but exact.
pub static QUICK_SUM: ReduceOp = ReduceOp {
    combine: &SUM,
    cuda: "Sum",
    cpu: |dtype| (SUM.cpu)(dtype).map(|kernel| if dtype == DType::F32 { kernel.with_groups() } else { kernel }),
};

/// The sum of all but NaN. It and the next are as accurate as a pairwise one.
pub static NAN_SUM: ReduceOp = ReduceOp {
    combine: &SUM,
    cuda: "NanSum",
    cpu: |dtype| {
        let kernel = reductions! {
            Float => f64: 0.0, |x, _| (if x.is_nan() { 0.0 } else { x }).cast(), |a, b| a + b;
        };
        let kernel = kernel(dtype)?;
        Some(if dtype == DType::F32 { kernel.with_grouped_terms(|x| if x.is_nan() { 0.0 } else { x }) } else { kernel })
    },
};

pub static MAGNITUDES: ReduceOp = ReduceOp {
    combine: &SUM,
    cuda: "Magnitudes",
    cpu: |dtype| {
        let kernel = reductions! {
            Float => f64: 0.0, |x, _| x.abs().cast(), |a, b| a + b;
        };
        kernel(dtype).map(|kernel| if dtype == DType::F32 { kernel.with_grouped_terms(f32::abs) } else { kernel })
    },
};

/// How many elements equal the centre, where NaN equals NaN.
pub static TIES: ReduceOp = ReduceOp {
    combine: &SUM,
    cuda: "Ties",
    cpu: reductions! {
        Float => i32: 0, |x, centre| i32::from((x == centre as T) | x.is_nan() & centre.is_nan()), |a, b| a + b;
    },
};

/// How many elements are not zero. Dtypes that have no loop here are counted as `bool`.
pub static NONZEROS: ReduceOp = ReduceOp {
    combine: &SUM,
    cuda: "Nonzeros",
    cpu: |dtype| {
        let kernel = reductions! {
            Float => i32: 0, |x, _| i32::from(x != 0.0), |a, b| a + b;
            Bool => i32: 0, |x, _| i32::from(x.get()), |a, b| a + b;
        };
        match dtype {
            DType::I64 => Some(ReduceKernel::new::<i64, i64, _, _, _>(|| 0, |x, _| i64::from(x != 0), |a, b| a + b)),
            _ => kernel(dtype),
        }
    },
};

/// The exclusive or of the bits of `float64` or `int64` elements.
pub static XOR: ReduceOp = ReduceOp {
    combine: &XOR,
    cuda: "Xor",
    cpu: |dtype| match dtype {
        DType::F64 => Some(ReduceKernel::new::<f64, i64, _, _, _>(|| 0, |x, _| x.to_bits() as i64, |a, b| a ^ b)),
        DType::I64 => Some(ReduceKernel::new::<i64, i64, _, _, _>(|| 0, |x, _| x, |a, b| a ^ b)),
        _ => None,
    },
};

pub static PRODUCT: ReduceOp = ReduceOp {
    combine: &PRODUCT,
    cuda: "Product",
    cpu: |dtype| {
        let kernels = reductions! {
            Float => f64: 1.0, |x, _| x.cast(), |a, b| a * b;
            Complex => C128: C128::ONE, |x, _| x.cast(), |a, b| a * b;
            Ordered => i64: 1, |x, _| x.cast(), i64::wrapping_mul;
        };
        kernels(dtype).map(|kernel| with_element!(dtype, T: Float => kernel.with_product_rows::<T>()).unwrap_or(kernel))
    },
};

/// The sum of squared distances from the centre.
pub static SQUARES: ReduceOp = ReduceOp {
    combine: &SUM,
    cuda: "Squares",
    cpu: reductions! {
        Float => f64: 0.0, |x, centre| (x.cast::<f64>() - centre) * (x.cast::<f64>() - centre), |a, b| a + b;
        Complex => f64: 0.0, |x, centre| (x.cast::<C128>() - centre).norm_sqr(), |a, b| a + b;
    },
};

/// To [`SQUARES`] about zero what [`QUICK_SUM`] is to [`SUM`].
pub static QUICK_SQUARES: ReduceOp = ReduceOp {
    cpu: |dtype| {
        (SQUARES.cpu)(dtype).map(|kernel| if dtype == DType::F32 { kernel.with_grouped_squares() } else { kernel })
    },
    ..SQUARES
};

/// A hash of integers and their places in a contiguous vector. Its value is the device's own affair.
pub static CHECKSUM: ReduceOp = ReduceOp {
    combine: &CHECKSUM,
    cuda: "Checksum",
    cpu: |dtype| {
        with_element!(dtype, T: Integer => (SUM.cpu)(dtype)?.with_rows(
                   #[inline(always)]
                   |row: &[T]| {
        let terms = row.iter().enumerate().map(|(place, &x)| i64::from(scrambled(x.cast(), place as u32)));
        terms.fold(0, i64::wrapping_add) }
               ))
    },
};

#[inline(always)]
fn scrambled(value: i64, place: u32) -> u32 {
    let word = (value as u32).wrapping_add(place.wrapping_mul(0x9e37_79b1)) ^ (value >> 32) as u32;
    let word = (word ^ word >> 15).wrapping_mul(0x85eb_ca6b);
    word ^ word >> 13
}

fn with_extreme_rows<const LARGEST: bool>(dtype: DType, kernel: Option<ReduceKernel>) -> Option<ReduceKernel> {
    with_element!(dtype, T: Float => kernel?.with_extreme_rows::<T, LARGEST>()).or(kernel)
}

pub static MAX: ReduceOp = ReduceOp {
    combine: &MAX,
    cuda: "Max",
    cpu: |dtype| {
        let kernel = reductions! {
            Float => T: T::NEG_INFINITY, |x, _| x, greater;
            Integer => T: T::MIN, |x, _| x, greater;
            Bool => T: Bool::new(false), |x, _| x, |a, b| Bool::new(a.get() | b.get());
        };
        with_extreme_rows::<true>(dtype, kernel(dtype))
    },
};

pub static MIN: ReduceOp = ReduceOp {
    combine: &MIN,
    cuda: "Min",
    cpu: |dtype| {
        let kernel = reductions! {
            Float => T: T::INFINITY, |x, _| x, lesser;
            Integer => T: T::MAX, |x, _| x, lesser;
            Bool => T: Bool::new(true), |x, _| x, |a, b| Bool::new(a.get() & b.get());
        };
        with_extreme_rows::<false>(dtype, kernel(dtype))
    },
};

/// The least and the greatest of some floats, as the parts of one number. It and the next never run on a GPU.
pub static FLOAT_BOUNDS: ReduceOp = ReduceOp {
    combine: &FLOAT_BOUNDS,
    cuda: "",
    cpu: |dtype| {
        const EMPTY: C128 = C128::new(f64::INFINITY, f64::NEG_INFINITY);
        let join = |a: C128, b: C128| C128::new(lesser(a.re, b.re), greater(a.im, b.im));
        let of_floats = with_element!(dtype, T: Float => {
            ReduceKernel::new::<T, _, _, _, _>(|| EMPTY, |x, _| C128::new(x.cast(), x.cast()), join).with_rows(
                #[inline(always)]
                |row: &[T]| match row.is_empty() {
                    true => EMPTY,
                    false => C128::new(T::extreme(row, false).cast(), T::extreme(row, true).cast()),
                },
            )
        });
        of_floats.or((dtype == DType::C128).then(|| ReduceKernel::new::<C128, _, _, _, _>(|| EMPTY, |x, _| x, join)))
    },
};

/// The same for wide integers. The parts hold the bits of `int64`.
pub static INTEGER_BOUNDS: ReduceOp = ReduceOp {
    combine: &INTEGER_BOUNDS,
    cuda: "",
    cpu: |dtype| {
        fn pair(least: i64, greatest: i64) -> C128 {
            C128::new(f64::from_bits(least as u64), f64::from_bits(greatest as u64))
        }
        fn join(a: C128, b: C128) -> C128 {
            let bits = |part: f64| part.to_bits() as i64;
            pair(bits(a.re).min(bits(b.re)), bits(a.im).max(bits(b.im)))
        }
        fn of<T: Element + Ord + Into<i64>>() -> ReduceKernel {
            ReduceKernel::new::<T, _, _, _, _>(|| pair(i64::MAX, i64::MIN), |x, _| pair(x.into(), x.into()), join)
                .with_rows(
                    #[inline(always)]
                    |row: &[T]| {
                        let Some(&first) = row.first() else { return pair(i64::MAX, i64::MIN) };
                        let (least, greatest) = row.iter().fold((first, first), |(a, b), &x| (a.min(x), b.max(x)));
                        pair(least.into(), greatest.into())
                    },
                )
        }
        match dtype {
            DType::I32 => Some(of::<i32>()),
            DType::I64 => Some(of::<i64>()),
            DType::C128 => Some(ReduceKernel::new::<C128, _, _, _, _>(|| pair(i64::MAX, i64::MIN), |x, _| x, join)),
            _ => None,
        }
    },
};

/// Magnitudes order as their bits do, and there NaN is the greatest.
pub static MAX_MAGNITUDE: ReduceOp = ReduceOp {
    combine: &MAX,
    cuda: "MaxMagnitude",
    cpu: reductions! {
        Float => T: 0.0, |x, _| x.abs(), |a, b| T::from_bits(a.to_bits().max(b.to_bits()));
    },
};

pub static MIN_MAGNITUDE: ReduceOp = ReduceOp {
    combine: &MIN,
    cuda: "MinMagnitude",
    cpu: reductions! {
        Float => T: T::INFINITY, |x, _| x.abs(), lesser;
    },
};
