//! Kernels that work on whole blocks of elements. A long formula then exists once for each instruction set, with no
//! scalar copy for the end of a run, which is padded instead.

#![allow(clippy::needless_range_loop)] // only plain loops are sure to be inlined

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use super::kernel::{Arguments, Inputs, Kernel, MAX_INPUTS, conjure, is_tuned};
use super::simd::{Isa, baseline_into, vectorised, vectorised_into};
use crate::dtype::{DType, Element};

/// Elements in a block.
pub const LANES: usize = 32;
/// A block of one operand, for a formula that iterates on all its elements in step.
pub type Lanes<T = f64> = [T; LANES];

/// Working memory that starts on a cache line. A loop whose vectors straddle lines may take twice the time.
#[repr(align(64))]
pub struct Aligned<T>(pub T);

impl<T> Deref for Aligned<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// An aligned block of one value, for the state of an iteration.
#[inline(always)]
pub fn filled<T: Copy>(value: T) -> Aligned<Lanes<T>> {
    Aligned([value; LANES])
}

/// `array::from_fn` for a block, in a loop that is sure to be inlined.
#[inline(always)]
pub fn lanes<T: Copy>(element: impl Fn(usize) -> T) -> Lanes<T> {
    let mut block = MaybeUninit::<Lanes<T>>::uninit();
    // SAFETY: each element is written.
    unsafe {
        for i in 0..LANES {
            block.as_mut_ptr().cast::<T>().add(i).write(element(i));
        }
        block.assume_init()
    }
}

/// Blocks screened at a time for rare values: few, since one such value has them all looked at again.
const SCREENED: usize = 4;

/// Computes `len` elements, in operands that go on to the end of a block. The output overlaps no input.
type Step<'a> = &'a dyn Fn(*mut u8, Inputs, usize);

/// # Safety
/// As for a kernel's own loop, with these dtypes.
unsafe fn run_blocks(step: Step, dtypes: &[DType], output: DType, out: *mut u8, inputs: Inputs, len: usize) {
    let is_in_place = inputs[..dtypes.len()].contains(&out.cast_const());
    let whole = if is_in_place { 0 } else { len / LANES * LANES };
    if whole > 0 {
        step(out, inputs, whole);
    }
    for start in (whole..len).step_by(LANES) {
        let count = LANES.min(len - start);
        let (mut stages, mut staged) = ([const { MaybeUninit::<Lanes<u128>>::uninit() }; MAX_INPUTS], inputs);
        let mut results = MaybeUninit::<Lanes<u128>>::uninit();
        // SAFETY: a stage holds a block of any dtype, and `count` elements follow `start` in each operand.
        unsafe {
            for i in 0..dtypes.len() {
                let (stage, size) = (stages[i].as_mut_ptr().cast::<u8>(), dtypes[i].size());
                stage.write_bytes(0, LANES * size);
                stage.copy_from_nonoverlapping(inputs[i].add(start * size), count * size);
                staged[i] = stage;
            }
            step(results.as_mut_ptr().cast(), staged, count);
            out.add(start * output.size()).copy_from_nonoverlapping(results.as_ptr().cast(), count * output.size());
        }
    }
}

/// Runs a kernel of `f64` or `C128` on operands of half that width, a tile at a time.
///
/// # Safety
/// As for the kernel's own loop, but in single precision.
unsafe fn run_widened(kernel: Kernel, out: *mut u8, inputs: Inputs, len: usize) {
    const TILE: usize = 8 * LANES;
    let parts = kernel.output.size() / size_of::<f64>();
    let mut tiles = MaybeUninit::<Aligned<[[f64; TILE]; MAX_INPUTS + 1]>>::uninit();
    let first = tiles.as_mut_ptr().cast::<f64>();
    let tile = |operand: usize| first.wrapping_add(operand * TILE);
    for start in (0..len * parts).step_by(TILE) {
        let count = TILE.min(len * parts - start);
        // SAFETY: `count` floats follow `start` in each operand and fit a tile, which is written before it is read.
        vectorised(
            #[inline(always)]
            |_| unsafe {
                for (operand, input) in inputs[..kernel.inputs.len()].iter().enumerate() {
                    let (to, from) = (tile(operand + 1), input.cast::<f32>().add(start));
                    for i in 0..count {
                        to.add(i).write(from.add(i).read().into());
                    }
                }
                (kernel.run)(
                    first.cast(),
                    [tile(1).cast(), tile(2).cast(), tile(3).cast(), tile(4).cast()],
                    count / parts,
                );
                let to = out.cast::<f32>().add(start);
                for i in 0..count {
                    to.add(i).write(first.add(i).read() as f32);
                }
            },
        )
    }
}

/// Gives `body` the blocks that cover `len` elements of the output. `T` is the dtype that selects the kernel.
///
/// # Safety
/// As for a [`Step`].
#[inline(always)]
unsafe fn fill<T: Element, U>(out: *mut u8, len: usize, body: impl FnOnce(Isa, &mut [MaybeUninit<U>])) {
    // SAFETY: the caller's promise.
    let out = unsafe { std::slice::from_raw_parts_mut(out.cast(), len.next_multiple_of(LANES)) };
    if const { is_tuned(T::DTYPE) || matches!(T::DTYPE, DType::C128) } {
        vectorised_into::<T, _>(out, body)
    } else {
        baseline_into(out, body)
    }
}

impl Kernel {
    /// `step` is a [`Step`] for these dtypes.
    fn of_step<A: Arguments, U: Element, S: Fn(*mut u8, Inputs, usize) + Copy>(_step: S) -> Kernel {
        // SAFETY: this function was given an `S`, and a kernel's caller provides the elements.
        let run = |out, inputs, len| unsafe { run_blocks(&conjure::<S>(), A::DTYPES, U::DTYPE, out, inputs, len) };
        Kernel { is_blocked: true, ..Kernel::of_loop(run, A::DTYPES, U::DTYPE) }
    }

    /// Like [`Kernel::new`], in less code.
    pub fn blocked<T: Element, A: Arguments, U: Element, F: Fn(Isa, A) -> U + Copy>(function: F) -> Kernel {
        // SAFETY: a step's operands hold whole blocks.
        Kernel::of_step::<A, U, _>(move |out, inputs, len| unsafe {
            fill::<T, U>(
                out,
                len,
                #[inline(always)]
                move |isa, out| {
                    for i in 0..out.len() / LANES * LANES {
                        out.get_unchecked_mut(i).write(function(isa, A::read(inputs, i)));
                    }
                },
            )
        })
    }

    /// Like [`Kernel::blocked`], but elements that are `rare` are redone by `careful`, which need not vectorise.
    pub fn screened<T: Element, A: Arguments, U: Element, F, R, C>(fast: F, rare: R, careful: C) -> Kernel
    where
        F: Fn(Isa, A) -> U + Copy,
        R: Fn(Isa, A) -> bool + Copy,
        C: Fn(A) -> U + Copy,
    {
        // SAFETY: a step's operands hold whole blocks.
        Kernel::of_step::<A, U, _>(move |out, inputs, len| unsafe {
            fill::<T, U>(
                out,
                len,
                #[inline(always)]
                move |isa, out| {
                    let (blocks, mut done) = (out.len() / LANES, 0);
                    while done < blocks {
                        let (start, count) = (done * LANES, SCREENED.min(blocks - done) * LANES);
                        let mut common = 0u32;
                        for i in 0..count {
                            common = common.wrapping_add(u32::from(!rare(isa, A::read(inputs, start + i))));
                        }
                        if common > 0 {
                            for i in 0..count {
                                out.get_unchecked_mut(start + i).write(fast(isa, A::read(inputs, start + i)));
                            }
                        }
                        if common < count as u32 {
                            for i in start..len.min(start + count) {
                                let arguments = A::read(inputs, i);
                                if rare(isa, arguments) {
                                    out.get_unchecked_mut(i).write(careful(arguments));
                                }
                            }
                        }
                        done += SCREENED;
                    }
                },
            )
        })
    }

    /// From a function of one block of each input, whose dtypes `A` lists. Zeros fill the end of a short block.
    pub fn of_lanes<T: Element, A: Arguments, const N: usize, F>(function: F) -> Kernel
    where
        F: Fn([&Lanes<T>; N]) -> Lanes<T> + Copy,
    {
        assert!(A::DTYPES == [T::DTYPE; N]);
        Kernel::of_step::<A, T, _>(move |out, inputs, len| {
            for block in 0..len.div_ceil(LANES) {
                // SAFETY: a step's operands hold whole blocks, and the output is apart from the inputs.
                unsafe {
                    let mut arguments = [&*inputs[0].cast::<Lanes<T>>(); N];
                    for i in 0..N {
                        arguments[i] = &*inputs[i].cast::<Lanes<T>>().add(block);
                    }
                    out.cast::<Lanes<T>>().add(block).write(function(arguments));
                }
            }
        })
    }

    /// The kernel that `double` makes, whose operands all have one dtype, if that is `dtype` or twice as wide.
    pub fn widened<K: Fn() -> Kernel + Copy>(dtype: DType, double: K) -> Option<Kernel> {
        let kernel = double();
        assert!(kernel.inputs.iter().all(|&input| input == kernel.output));
        let singles: &[DType] = match (dtype, kernel.output) {
            (DType::F32, DType::F64) => &[DType::F32; MAX_INPUTS],
            (DType::C64, DType::C128) => &[DType::C64; MAX_INPUTS],
            _ => return (dtype == kernel.output).then_some(kernel),
        };
        // SAFETY: this function was given a `K`, and a kernel's caller provides the elements.
        let run = |out, inputs, len| unsafe { run_widened(conjure::<K>()(), out, inputs, len) };
        Some(Kernel { run, run_broadcast: None, inputs: &singles[..kernel.inputs.len()], output: dtype, ..kernel })
    }
}
