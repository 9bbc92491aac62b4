//! Brings convolutions of every real dtype and layout to the kernels, which take contiguous operands of one type.

use std::any::Any;
use std::ops::Range;

use super::{Shared, depthwise, parts, patches, winograd};
use crate::backend::cpu::gemm::{GemmElement, Vector};
use crate::backend::{Convolution, Role, Source, Window};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::strided::Snapshot;

/// Operands that need converting go a few images at a time: about this many elements.
const CONVERTED: usize = 1 << 20;
/// A weight's gradient is summed in up to this many shares of the batch, whatever the number of threads.
const MAX_SHARES: usize = 32;
/// The most elements that those shares hold together, and the least work that each is worth.
const SHARED_TOTALS: usize = 1 << 18;
const SHARE_WORK: usize = 1 << 18;

pub type Wide<T> = <T as GemmElement>::Wide;

/// Contiguous operands, none of them empty. Every unsafe function that takes one needs valid memory behind it, the
/// unknown operand apart from the others, and the instruction set of its vector.
pub struct Problem<T: GemmElement> {
    pub window: Window,
    pub images: usize,
    pub groups: usize,
    /// The channels of one group.
    pub inputs: usize,
    pub outputs: usize,
    /// The elements of one channel of the input, the weight and the output.
    pub pixels: usize,
    pub taps: usize,
    pub positions: usize,
    pub input: Shared<T>,
    /// When the input is the unknown, each group's matrix is transposed to `(inputs * taps, outputs)`.
    pub weight: Shared<T>,
    pub output: Shared<T>,
    pub bias: Option<Shared<T>>,
    /// When the weight is the unknown, it is added to these `shares` copies of it.
    pub totals: Shared<Wide<T>>,
    pub shares: usize,
}

impl<T: GemmElement> Problem<T> {
    pub fn step(&self) -> usize {
        self.window.0[2].stride
    }

    pub fn weights(&self) -> usize {
        self.groups * self.outputs * self.inputs * self.taps
    }

    pub fn work(&self) -> usize {
        let patches = (self.images * self.groups * self.positions).saturating_mul(self.inputs * self.taps);
        (patches / 2).saturating_mul(1 + self.outputs / 4)
    }

    /// One share of `0..len`.
    pub fn share(&self, len: usize, share: usize) -> Range<usize> {
        len * share / self.shares..len * (share + 1) / self.shares
    }

    /// # Safety
    /// The unknown operand has this channel.
    #[inline(always)]
    pub unsafe fn bias(&self, channel: usize) -> T {
        // SAFETY: the caller's promise.
        self.bias.as_ref().map_or(T::ZERO, |bias| unsafe { *bias.at(channel) })
    }
}

pub fn convolve(
    convolution: &Convolution,
    unknown: Role,
    operands: [&Snapshot; 3],
    bias: Option<&Snapshot>,
) -> Result<()> {
    match operands[0].dtype().computed() {
        DType::F32 => in_type::<f32>(convolution, unknown, operands, bias),
        DType::F64 => in_type::<f64>(convolution, unknown, operands, bias),
        _ => in_type::<i64>(convolution, unknown, operands, bias),
    }
}

fn is_ready(operand: &Snapshot, dtype: DType) -> bool {
    operand.dtype() == dtype && operand.is_contiguous()
}

/// `operand` if it is contiguous and of `dtype`, or else such a stand-in, with its values if they are `needed`.
fn staged(operand: &Snapshot, dtype: DType, needed: bool) -> Result<Snapshot> {
    if is_ready(operand, dtype) {
        return Ok(operand.clone());
    }
    let stage = operand.new_empty(operand.sizes(), dtype)?;
    if needed {
        stage.assign(operand)?;
    }
    Ok(stage)
}

fn deliver(operand: &Snapshot, stage: &Snapshot) -> Result<()> {
    if !is_ready(operand, stage.dtype()) {
        operand.assign(stage)?;
    }
    Ok(())
}

fn in_type<T: GemmElement<Wide: Element> + Element>(
    &Convolution { window, groups }: &Convolution,
    unknown: Role,
    [input, weight, output]: [&Snapshot; 3],
    bias: Option<&Snapshot>,
) -> Result<()> {
    let (images, inputs, outputs) = (input.sizes()[0], weight.sizes()[1], weight.sizes()[0] / groups);
    let (pixels, taps, positions) = (window.count(|x| x.input), window.count(|x| x.kernel), window.count(|x| x.output));
    let per_image = groups * (inputs * pixels).max(outputs * positions);
    let ready = is_ready(input, T::DTYPE) && is_ready(output, T::DTYPE);
    let at_once = if ready { images } else { (CONVERTED / per_image).clamp(1, images) };

    let bias = bias.map(|bias| staged(bias, T::DTYPE, true)).transpose()?;
    let mut filters = staged(weight, T::DTYPE, unknown != Role::Weight)?;
    if unknown == Role::Input {
        let transposed = filters.view(|geometry| {
            *geometry = geometry.reshaped(&[groups, outputs, inputs * taps]).expect("it is contiguous");
            geometry.transpose(1, 2);
            Ok(())
        })?;
        filters = staged(&transposed, T::DTYPE, true)?;
    }
    let worth = (at_once * positions).saturating_mul(weight.numel()) / SHARE_WORK;
    let shares = (SHARED_TOTALS / weight.numel()).min(worth).clamp(1, MAX_SHARES);
    // A power of two divides evenly among the usual numbers of threads.
    let shares = if unknown == Role::Weight { 1 << shares.ilog2() } else { 0 };
    let totals = weight.new_empty(&[shares, weight.numel()], Wide::<T>::DTYPE)?;
    totals.assign(Source::Number(0.into()))?;

    for images in parts(0..images, at_once) {
        let (input, output) = (input.narrowed(0, images.clone())?, output.narrowed(0, images.clone())?);
        let input_stage = staged(&input, T::DTYPE, unknown != Role::Input)?;
        let output_stage = staged(&output, T::DTYPE, unknown != Role::Output)?;
        let problem = Problem::<T> {
            window,
            images: images.len(),
            groups,
            inputs,
            outputs,
            pixels,
            taps,
            positions,
            input: Shared::of(&input_stage),
            weight: Shared::of(&filters),
            output: Shared::of(&output_stage),
            bias: bias.as_ref().map(Shared::of),
            totals: Shared::of(&totals),
            shares,
        };
        // SAFETY: the operator checked the shapes and allocated the unknown; the vector is one that the processor has.
        unsafe {
            let single = (&problem as &dyn Any).downcast_ref::<Problem<f32>>();
            if !single.map_or(Ok(false), |single| with_vector!(f32, winograd::try_solve(single, unknown)))? {
                with_vector!(T, solve(&problem, unknown))?;
            }
        }
        match unknown {
            Role::Input => deliver(&input, &input_stage)?,
            Role::Output => deliver(&output, &output_stage)?,
            Role::Weight => {}
        }
    }
    if unknown == Role::Weight {
        let (totals, results, count) = (Shared::<Wide<T>>::of(&totals), Shared::<T>::of(&filters), weight.numel());
        // SAFETY: both are contiguous, with `shares` times and once that many elements.
        unsafe {
            for share in 1..shares {
                (0..count).for_each(|i| *totals.at(i) = (*totals.at(i)).plus(*totals.at(share * count + i)));
            }
            (0..count).for_each(|i| results.at(i).write(T::narrow(*totals.at(i))));
        }
        deliver(weight, &filters)?;
    }
    Ok(())
}

unsafe fn solve<V: Vector>(problem: &Problem<V::Element>, unknown: Role) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match (unknown, problem.inputs == 1 && problem.outputs == 1) {
            (Role::Output, false) => return patches::output::<V>(problem),
            (Role::Input, false) => return patches::input::<V>(problem),
            (Role::Weight, false) => return patches::weight::<V>(problem),
            (Role::Output, true) => depthwise::output::<V>(problem),
            (Role::Input, true) => depthwise::input::<V>(problem),
            (Role::Weight, true) => depthwise::weight::<V>(problem),
        }
    }
    Ok(())
}
