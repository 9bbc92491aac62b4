//! Brings the convolutions that suit Winograd's method to its passes, which take dense `float32` images.

mod interleaved;
mod passes;
mod transforms;

use super::convolve::problem;
use super::{Shared, parts};
use crate::backend::cpu::chain::Epilogue;
use crate::backend::cpu::gemm::MAX_LANES;
use crate::backend::{Convolution, Role, Source, Window};
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::simd::Level;
use crate::geometry::MemoryFormat;
use crate::strided::Snapshot;

/// Operands that need converting go a few images at a time: about this many elements.
const CONVERTED: usize = 1 << 20;
/// With fewer outputs, transforming the filters costs more than it saves; with fewer channels, transforming the images.
const LEAST_POSITIONS: usize = 48;
const LEAST_CHANNELS: usize = 24;
/// Images that are not contiguous have to be rearranged as well.
const LEAST_REARRANGED_CHANNELS: usize = 96;
/// The weight's sums run along the tiles, so it needs more of them.
const LEAST_SUMMED_POSITIONS: usize = 512;
/// Bounds the working memory, and the length of a sum.
const MOST_CHANNELS: usize = 1024;

/// Contiguous operands, none of them empty. Every unsafe function that takes one needs valid memory behind it, the
/// unknown operand apart from the others, and the instruction set of its vector.
struct Problem {
    window: Window,
    images: usize,
    inputs: usize,
    outputs: usize,
    input: Shared<f32>,
    /// When the input is the unknown, it is transposed to `(inputs * taps, outputs)`.
    weight: Shared<f32>,
    /// The tensor there.
    filters: Snapshot,
    output: Shared<f32>,
    bias: Option<Shared<f32>>,
    /// When the weight is the unknown, it is added to these.
    totals: Shared<f64>,
}

impl Problem {
    fn work(&self) -> usize {
        (self.images * self.window.count(|axis| axis.output)).saturating_mul(self.inputs * self.outputs)
    }

    /// # Safety
    /// The unknown operand has this channel.
    #[inline(always)]
    unsafe fn bias(&self, channel: usize) -> f32 {
        // SAFETY: the caller's promise.
        self.bias.as_ref().map_or(0.0, |bias| unsafe { *bias.at(channel) })
    }
}

/// Whether some layout and batch would suit.
pub fn may_suit(Window([depth, axes @ ..]): Window, groups: usize, weight: &[usize]) -> bool {
    axes.iter().all(|axis| [axis.kernel, axis.stride, axis.dilation] == [3, 1, 1] && axis.output > 2)
        && [depth.input, depth.kernel, depth.output, groups, depth.padding + 1] == [1; 5]
        && weight[..2].iter().all(|count| (LEAST_CHANNELS..=MOST_CHANNELS).contains(count))
}

/// Whether the passes for the images take those of this weight channels-last too.
pub fn takes_channels_last(weight: &[usize]) -> bool {
    weight.len() == 4 && weight[..2].iter().all(|count| count.is_multiple_of(MAX_LANES))
}

/// The layout in which the passes should have the images, if the method suits.
fn format_for(
    &Convolution { window, groups }: &Convolution,
    unknown: Role,
    [input, weight, output]: [&Snapshot; 3],
) -> Option<MemoryFormat> {
    let (format, channels) = match () {
        _ if input.is_contiguous() && output.is_contiguous() => (MemoryFormat::Contiguous, LEAST_CHANNELS),
        _ if unknown != Role::Weight && takes_channels_last(weight.sizes()) => {
            (MemoryFormat::ChannelsLast, LEAST_CHANNELS)
        }
        _ => (MemoryFormat::Contiguous, LEAST_REARRANGED_CHANNELS),
    };
    let least = if unknown == Role::Weight { LEAST_SUMMED_POSITIONS } else { LEAST_POSITIONS };
    let suits = may_suit(window, groups, weight.sizes())
        && weight.sizes()[..2].iter().all(|count| *count >= channels)
        && input.sizes()[0] * window.count(|axis| axis.output) >= least
        && weight.dtype().computed() == DType::F32
        && Level::current() > Level::Baseline;
    suits.then_some(format)
}

fn is_ready(operand: &Snapshot, format: MemoryFormat) -> bool {
    operand.dtype() == DType::F32 && operand.has_format(format)
}

/// `operand` if the passes take it, or else a stand-in, with its values if they are `needed`.
fn staged(operand: &Snapshot, format: MemoryFormat, needed: bool) -> Result<Snapshot> {
    if is_ready(operand, format) {
        return Ok(operand.clone());
    }
    let stage = Snapshot::allocate(operand.packed_as(format)?, DType::F32, operand.device())?;
    if needed {
        stage.assign(operand)?;
    }
    Ok(stage)
}

/// Finds the unknown, unless the problem is of another kind, a tap is 0, or the result is not finite: differences would
/// turn an infinity into NaN. The operands have the shapes that the convolution gives them.
pub fn try_convolve(
    convolution: &Convolution,
    unknown: Role,
    [input, weight, output]: [&Snapshot; 3],
    bias: Option<&Snapshot>,
    epilogue: Option<&Epilogue>,
) -> Result<bool> {
    let (images, inputs, outputs) = (input.sizes()[0], weight.sizes()[1], weight.sizes()[0]);
    let Some(format) = format_for(convolution, unknown, [input, weight, output]) else { return Ok(false) };
    let (per_image, is_planar) = (input.numel().max(output.numel()) / images, format == MemoryFormat::Contiguous);
    let are_ready = is_ready(input, format) && is_ready(output, format);
    let at_once = if are_ready { images } else { (CONVERTED / per_image).clamp(1, images) };
    let bias = bias.map(|bias| staged(bias, MemoryFormat::Contiguous, true)).transpose()?;
    let filters = match unknown {
        _ if !is_planar => weight.clone(),
        Role::Output => staged(weight, format, true)?,
        Role::Input => {
            let transposed = weight.view(|geometry| {
                geometry.pick((1..weight.ndim()).chain([0]));
                Ok(())
            });
            staged(&transposed?, format, true)?
        }
        Role::Weight => {
            let totals = weight.new_empty(weight.sizes(), DType::F64)?;
            totals.assign(Source::Number(0.into())).map(|()| totals)?
        }
    };
    let result = if unknown == Role::Input { input } else { output };
    let epilogue = epilogue.filter(|_| !is_planar && at_once == images && is_ready(result, format));
    let tail = epilogue.and_then(|epilogue| epilogue.tail(result.sizes()[1]));
    for images in parts(0..images, images.div_ceil(images.div_ceil(at_once))) {
        let (input, output) = (input.narrowed(0, images.clone())?, output.narrowed(0, images.clone())?);
        let stages =
            [staged(&input, format, unknown != Role::Input)?, staged(&output, format, unknown != Role::Output)?];
        let is_solved = if is_planar {
            let problem = Problem {
                window: convolution.window,
                images: images.len(),
                inputs,
                outputs,
                input: Shared::of(&stages[0]),
                weight: Shared::of(&filters),
                filters: filters.clone(),
                output: Shared::of(&stages[1]),
                bias: bias.as_ref().map(Shared::of),
                totals: Shared::of(&filters),
            };
            // SAFETY: the shapes agree, the operator allocated the unknown, and the vector is one that the processor has.
            unsafe { with_vector!(f32, passes::try_solve(&problem, unknown)) }
        } else {
            let problem = problem(convolution, unknown, [&stages[0], weight, &stages[1]]);
            let (bias, tail) = (bias.as_ref().map(|bias| bias.ptr().cast()), tail.unwrap_or_default());
            // SAFETY: as above; there is a tail only if the stage is the whole result.
            unsafe { with_vector!(f32, interleaved::try_solve(problem, weight, bias, tail)) }
        };
        if !is_solved? {
            return Ok(false);
        }
        match unknown {
            Role::Input if !is_ready(&input, format) => input.assign(&stages[0])?,
            Role::Output if !is_ready(&output, format) => output.assign(&stages[1])?,
            _ => {}
        }
    }
    if unknown == Role::Weight {
        weight.assign(&filters)?;
    }
    epilogue.filter(|_| tail.is_some()).inspect(|epilogue| epilogue.mark_taken());
    Ok(true)
}
