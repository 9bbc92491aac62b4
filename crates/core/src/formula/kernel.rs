//! Turns a function of elements into a vectorised loop behind a plain function pointer.

use super::simd::{Isa, vectorised_for};
use crate::dtype::{DType, Element};
use crate::strided::MAX_OPERANDS;

pub const MAX_INPUTS: usize = MAX_OPERANDS - 1;
pub type Inputs = [*const u8; MAX_INPUTS];

/// A loop over contiguous runs.
#[derive(Clone, Copy)]
pub struct Kernel {
    /// Needs `len` elements of the declared dtypes behind each pointer. The output may be exactly an input.
    pub(crate) run: unsafe fn(out: *mut u8, inputs: Inputs, len: usize),
    /// `run` for a single element behind each input but the first, which then stays in a register.
    pub(crate) run_broadcast: Option<unsafe fn(out: *mut u8, inputs: Inputs, len: usize)>,
    pub inputs: &'static [DType],
    pub output: DType,
    /// Whether the end of a run is padded to a whole block, which makes short runs dear.
    pub is_blocked: bool,
    /// Whether the loops keep their speed when the output is the first input.
    pub updates: bool,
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

/// The dtypes in common use. The rest are not worth the code for every instruction set.
pub(super) const fn is_tuned(dtype: DType) -> bool {
    matches!(dtype, DType::Bool | DType::I32 | DType::I64 | DType::BF16 | DType::F32 | DType::F64 | DType::C64)
}

/// Compiles `body` for its instruction sets if `T` is tuned, and otherwise for the baseline.
#[inline(always)]
pub(crate) fn tuned_for<T: Element, R>(body: impl FnOnce(Isa) -> R) -> R {
    if const { is_tuned(T::DTYPE) } { vectorised_for::<T, R>(body) } else { body(Isa::BASELINE) }
}

impl Kernel {
    #[inline]
    pub(crate) fn of_loop(run: unsafe fn(*mut u8, Inputs, usize), inputs: &'static [DType], output: DType) -> Kernel {
        Kernel { run, run_broadcast: None, inputs, output, is_blocked: false, updates: false }
    }

    /// `T` is the dtype that selects this kernel.
    pub fn new<T: Element, A: Arguments, U: Element, F: Fn(Isa, A) -> U + Copy>(function: F) -> Kernel {
        Kernel::of_function::<T, A, U, F, false>(function)
    }

    /// Like [`Kernel::new`], with loops of its own for a `float32` output that is the first input.
    pub fn updating<T: Element, A: Arguments, U: Element, F: Fn(Isa, A) -> U + Copy>(function: F) -> Kernel {
        if const { matches!(T::DTYPE, DType::F32) } {
            Kernel::of_function::<T, A, U, F, true>(function)
        } else {
            Kernel::of_function::<T, A, U, F, false>(function)
        }
    }

    fn of_function<T: Element, A: Arguments, U: Element, F: Fn(Isa, A) -> U + Copy, const UPDATES: bool>(
        _function: F,
    ) -> Kernel {
        /// With `BROADCAST`, every input but the first is a single element.
        #[inline(always)]
        unsafe fn each<A: Arguments, U, F: Fn(Isa, A) -> U + Copy, const BROADCAST: bool>(
            isa: Isa,
            out: *mut u8,
            inputs: Inputs,
            len: usize,
        ) {
            // SAFETY: `of_function` was given an `F`, and the kernel's caller provides the elements.
            unsafe {
                let given = if BROADCAST { Some(A::read(inputs, 0)) } else { None };
                for i in 0..len {
                    let arguments = match given {
                        Some(given) => given.with_first(inputs, i),
                        None => A::read(inputs, i),
                    };
                    out.cast::<U>().add(i).write(conjure::<F>()(isa, arguments))
                }
            }
        }
        unsafe fn run<
            T: Element,
            A: Arguments,
            U,
            F: Fn(Isa, A) -> U + Copy,
            const BROADCAST: bool,
            const UPDATES: bool,
        >(
            out: *mut u8,
            inputs: Inputs,
            len: usize,
        ) {
            // SAFETY: the caller's promise.
            tuned_for::<T, _>(
                #[inline(always)]
                move |isa| unsafe {
                    // The compiler's vector loop needs operands that are apart, unless it sees that they are the same.
                    if UPDATES && inputs[0] == out {
                        each::<A, U, F, BROADCAST>(isa, out, [out, inputs[1], inputs[2], inputs[3]], len)
                    } else {
                        each::<A, U, F, BROADCAST>(isa, out, inputs, len)
                    }
                },
            )
        }
        // Other dtypes are not worth the code.
        let run_broadcast = if const { matches!(T::DTYPE, DType::F32) && A::DTYPES.len() > 1 } {
            Some(run::<T, A, U, F, true, UPDATES> as _)
        } else {
            None
        };
        let kernel = Kernel::of_loop(run::<T, A, U, F, false, UPDATES>, A::DTYPES, U::DTYPE);
        Kernel { run_broadcast, updates: UPDATES, ..kernel }
    }
}

/// The CPU side of a pointwise operator: `kernels!((x, y) isa: Float => expression, Complex => expression)`.
///
/// The groups are those of `with_element!`, and the first that holds the dtype wins. In an expression `T` is the
/// element type, which arguments have unless annotated. Naming `isa` is optional.
///
/// | Form | For |
/// |---|---|
/// | `Float in place => ...` | The arithmetic of optimisers, whose output is mostly its first input |
/// | `Float in blocks => ...` | A long formula, which then takes less code but more time on a few elements |
/// | `Float => fast; if rare => careful` | The same, with a slow path kept out of the vector loop |
/// | `Integer in lanes => ...` | A formula that iterates: its arguments and its value are whole `Lanes` |
/// | `Double`, `DoubleComplex` | Groups of both widths that share one kernel, in blocks and in double precision |
macro_rules! kernels {
    ($arguments:tt: $($rest:tt)+) => { kernels!($arguments _isa: $($rest)+) };
    ($arguments:tt $isa:ident:
        $($group:ident $(in $form:ident)? => $body:expr $(; if $rare:expr => $careful:expr)?),+ $(,)?
    ) => {
        |dtype: $crate::dtype::DType| None$(.or_else(
            || kernels!(@group dtype $group [$($form)?] $arguments $isa $body $(, $rare, $careful)?)
        ))+
    };
    (@group $dtype:ident Double $($rest:tt)+) => { kernels!(@widened $dtype [f64] $($rest)+) };
    (@group $dtype:ident DoubleComplex $($rest:tt)+) => { kernels!(@widened $dtype [$crate::dtype::C128] $($rest)+) };
    (@group $dtype:ident $group:ident $($rest:tt)+) => {
        $crate::dtype::with_element!($dtype, T: $group => kernels!(@kernel T $($rest)+))
    };
    (@widened $dtype:ident $type:tt [] $($rest:tt)+) => { kernels!(@widened $dtype $type [blocks] $($rest)+) };
    (@widened $dtype:ident [$type:ty] $($rest:tt)+) => {{
        type T = $type;
        $crate::formula::Kernel::widened($dtype, || kernels!(@kernel T $($rest)+))
    }};
    (@kernel $T:ident [] $arguments:tt $isa:ident $body:expr) => { kernels!(@each new $T $arguments $isa $body) };
    (@kernel $T:ident [place] $arguments:tt $isa:ident $body:expr) => {
        kernels!(@each updating $T $arguments $isa $body)
    };
    (@kernel $T:ident [blocks] $arguments:tt $isa:ident $body:expr) => {
        kernels!(@each blocked $T $arguments $isa $body)
    };
    (@kernel $T:ident [lanes] ($($name:ident),+) $isa:ident $body:expr) => {
        $crate::formula::Kernel::of_lanes::<$T, ($(kernels!(@own $T $name),)+), { [$(stringify!($name)),+].len() }, _>(
            |[$($name),+]| $body,
        )
    };
    (@kernel $T:ident [$(blocks)?] ($($name:ident $(: $type:ty)?),+) $isa:ident $body:expr, $rare:expr, $careful:expr) => {
        $crate::formula::Kernel::screened::<$T, ($(kernels!(@type $T $($type)?),)+), _, _, _, _>(
            #[inline(always)]
            #[allow(unused_variables)]
            |$isa, ($($name,)+)| $body,
            #[inline(always)]
            #[allow(unused_variables)]
            |$isa, ($($name,)+)| $rare,
            #[inline(never)]
            #[allow(unused_variables)]
            |($($name,)+)| $careful,
        )
    };
    (@each $new:ident $T:ident ($($name:ident $(: $type:ty)?),+) $isa:ident $body:expr) => {
        $crate::formula::Kernel::$new::<$T, ($(kernels!(@type $T $($type)?),)+), _, _>(
            #[inline(always)]
            #[allow(unused_variables)]
            |$isa, ($($name,)+)| $body,
        )
    };
    (@own $T:ident $name:ident) => { $T };
    (@type $T:ident) => { $T };
    (@type $T:ident $type:ty) => { $type };
}
pub(crate) use kernels;
