//! Turns a function of elements into a vectorised loop behind a plain function pointer.

use super::simd::{Isa, vectorised};
use crate::dtype::{DType, Element};
use crate::strided::MAX_OPERANDS;

pub const MAX_INPUTS: usize = MAX_OPERANDS - 1;
pub type Inputs = [*const u8; MAX_INPUTS];

/// Elements screened at a time for rare values: few enough to be in cache for the second pass.
const SCREENED: usize = 512;

/// A loop over contiguous runs.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// Needs `len` elements of the declared dtypes behind each pointer. The output may be exactly an input.
    pub(crate) run: unsafe fn(out: *mut u8, inputs: Inputs, len: usize),
    /// `run` for a single element behind each input but the first, which then stays in a register.
    pub(crate) run_broadcast: Option<unsafe fn(out: *mut u8, inputs: Inputs, len: usize)>,
    pub inputs: &'static [DType],
    pub output: DType,
}

/// A tuple with one element from each input.
pub trait Arguments: Copy {
    const DTYPES: &'static [DType];

    /// # Safety
    /// Each input holds more than `index` elements of its dtype.
    unsafe fn read(inputs: Inputs, index: usize) -> Self;

    /// With another element of the first input.
    ///
    /// # Safety
    /// As for `read`.
    unsafe fn with_first(self, inputs: Inputs, index: usize) -> Self;
}

macro_rules! arguments {
    ($(($($T:ident $slot:tt),+))+) => {$(
        impl<$($T: Element),+> Arguments for ($($T,)+) {
            const DTYPES: &'static [DType] = &[$($T::DTYPE),+];

            #[inline(always)]
            unsafe fn read(inputs: Inputs, index: usize) -> Self {
                // SAFETY: the caller's promise.
                unsafe { ($(inputs[$slot].cast::<$T>().add(index).read(),)+) }
            }

            #[inline(always)]
            unsafe fn with_first(mut self, inputs: Inputs, index: usize) -> Self {
                // SAFETY: the caller's promise.
                self.0 = unsafe { inputs[0].cast::<A>().add(index).read() };
                self
            }
        }
    )+};
}
arguments!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// A closure that captures nothing, from its type alone.
///
/// # Safety
/// A value of `F` must have existed.
#[inline(always)]
pub(crate) unsafe fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "a kernel cannot capture variables") };
    // SAFETY: this copies the value that existed, which has no bytes.
    unsafe { std::mem::zeroed() }
}

/// Compiles `body` for every instruction set if `T` is a dtype in common use; the rest are not worth the code.
#[inline(always)]
pub(crate) fn tuned_for<T: Element, R>(body: impl FnOnce(Isa) -> R) -> R {
    if const {
        matches!(T::DTYPE, DType::Bool | DType::I32 | DType::I64 | DType::BF16 | DType::F32 | DType::F64 | DType::C64)
    } {
        vectorised(body)
    } else {
        body(Isa::BASELINE)
    }
}

impl Kernel {
    /// `T` is the dtype that selects this kernel.
    pub fn new<T: Element, A: Arguments, U: Element, F: Fn(Isa, A) -> U + Copy>(_function: F) -> Kernel {
        unsafe fn run<T: Element, A: Arguments, U: Element, F: Fn(Isa, A) -> U + Copy>(
            out: *mut u8,
            inputs: Inputs,
            len: usize,
        ) {
            tuned_for::<T, _>(
                #[inline(always)]
                move |isa| {
                    for i in 0..len {
                        // SAFETY: `new` was given an `F`, and the pointers hold `len` elements.
                        unsafe { out.cast::<U>().add(i).write(conjure::<F>()(isa, A::read(inputs, i))) }
                    }
                },
            )
        }
        unsafe fn run_broadcast<A: Arguments, U: Element, F: Fn(Isa, A) -> U + Copy>(
            out: *mut u8,
            inputs: Inputs,
            len: usize,
        ) {
            // SAFETY: `new` was given an `F`; the output and the first input hold `len` elements, and the rest one.
            vectorised(
                #[inline(always)]
                move |isa| unsafe {
                    let given = A::read(inputs, 0);
                    for i in 0..len {
                        out.cast::<U>().add(i).write(conjure::<F>()(isa, given.with_first(inputs, i)))
                    }
                },
            )
        }
        // Other dtypes are not worth the code.
        let run_broadcast = if const { matches!(T::DTYPE, DType::F32) && A::DTYPES.len() > 1 } {
            Some(run_broadcast::<A, U, F> as _)
        } else {
            None
        };
        Kernel { run: run::<T, A, U, F>, run_broadcast, inputs: A::DTYPES, output: U::DTYPE }
    }

    /// Like [`Kernel::new`], but elements that are `rare` go to `careful`, which need not vectorise.
    pub fn screened<T: Element, A: Arguments, U: Element, F, R, C>(_fast: F, _rare: R, _careful: C) -> Kernel
    where
        F: Fn(Isa, A) -> U + Copy,
        R: Fn(A) -> bool + Copy,
        C: Fn(A) -> U + Copy,
    {
        // SAFETY: this function was given an `F`, an `R` and a `C`, and the pointers hold `len` elements.
        let run: unsafe fn(*mut u8, Inputs, usize) = |out, inputs, len| unsafe {
            tuned_for::<T, _>(
                #[inline(always)]
                move |isa| {
                    let (out, fast, rare, careful) = (out.cast::<U>(), conjure::<F>(), conjure::<R>(), conjure::<C>());
                    for start in (0..len).step_by(SCREENED) {
                        let block = start..len.min(start + SCREENED);
                        let mut rare_count = 0u32;
                        for i in block.clone() {
                            rare_count += u32::from(rare(A::read(inputs, i)));
                        }
                        if rare_count == 0 {
                            for i in block {
                                out.add(i).write(fast(isa, A::read(inputs, i)));
                            }
                        } else {
                            for i in block {
                                let arguments = A::read(inputs, i);
                                out.add(i).write(if rare(arguments) {
                                    careful(arguments)
                                } else {
                                    fast(isa, arguments)
                                });
                            }
                        }
                    }
                },
            )
        };
        Kernel { run, run_broadcast: None, inputs: A::DTYPES, output: U::DTYPE }
    }
}

/// The CPU side of a pointwise operator: `kernels!((x, y) isa: Float => expression, Complex => expression)`.
///
/// The groups are those of `with_element!`, and the first that holds the dtype wins. In an expression `T` is the
/// element type, which arguments have unless annotated. Naming `isa` is optional. `fast; if rare => careful`
/// keeps a slow path out of the vector loop.
macro_rules! kernels {
    ($arguments:tt: $($rest:tt)+) => { kernels!($arguments _isa: $($rest)+) };
    ($arguments:tt $isa:ident: $($group:ident => $body:expr $(; if $rare:expr => $careful:expr)?),+ $(,)?) => {
        |dtype: $crate::dtype::DType| None$(.or_else(|| $crate::dtype::with_element!(
            dtype, T: $group => kernels!(@kernel T $arguments $isa $body $(, $rare, $careful)?)
        )))+
    };
    (@kernel $T:ident ($($name:ident $(: $type:ty)?),+) $isa:ident $body:expr) => {
        $crate::formula::Kernel::new::<$T, ($(kernels!(@type $T $($type)?),)+), _, _>(
            #[inline(always)]
            #[allow(unused_variables)]
            |$isa, ($($name,)+)| $body,
        )
    };
    (@kernel $T:ident ($($name:ident $(: $type:ty)?),+) $isa:ident $body:expr, $rare:expr, $careful:expr) => {
        $crate::formula::Kernel::screened::<$T, ($(kernels!(@type $T $($type)?),)+), _, _, _, _>(
            #[inline(always)]
            #[allow(unused_variables)]
            |$isa, ($($name,)+)| $body,
            #[inline(always)]
            #[allow(unused_variables)]
            |($($name,)+)| $rare,
            #[allow(unused_variables)]
            |($($name,)+)| $careful,
        )
    };
    (@type $T:ident) => { $T };
    (@type $T:ident $type:ty) => { $type };
}
pub(crate) use kernels;
