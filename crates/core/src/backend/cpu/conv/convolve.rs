//! Chooses the method for a convolution of any real dtype and layout.

use super::array::{Array, CHANNEL, GROUP, IMAGE, SPACE};
use super::frame::Walk;
use super::plan::Problem;
use super::{depthwise, direct, kernels, weight, winograd};
use crate::backend::cpu::chain::Epilogue;
use crate::backend::cpu::gemm::{MAX_LANES, sums_alike_transposed};
use crate::backend::cpu::product::product_then;
use crate::backend::cpu::scratch::Memory;
use crate::backend::{Axis, Convolution, Role};
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

/// A 1 x 1 convolution is a matrix product if that has this many pixels and channels.
const PRODUCT_PIXELS: usize = 128;
const PRODUCT_CHANNELS: usize = 16;

/// The seam has checked that the operands have the shapes that the convolution gives them.
pub fn convolve(
    convolution: &Convolution,
    unknown: Role,
    operands: [&Snapshot; 3],
    bias: Option<&Snapshot>,
    epilogue: Option<&Epilogue>,
) -> Result<()> {
    if winograd::try_convolve(convolution, unknown, operands, bias, epilogue)?
        || try_product(convolution, unknown, operands, bias, epilogue)?
    {
        return Ok(());
    }
    let problem = problem(convolution, unknown, operands);
    if unknown == Role::Weight {
        // SAFETY: the arrays are those of snapshots, and the operator allocated the unknown.
        return unsafe {
            match problem.dtype {
                DType::F32 => weight::solve::<f32>(problem),
                DType::F64 => weight::solve::<f64>(problem),
                DType::I64 => weight::solve::<i64>(problem),
                _ => weight::solve::<i32>(problem),
            }
        };
    }
    let (channels, mut memory) = (problem.results.sizes[GROUP] * problem.results.sizes[CHANNEL], Memory::default());
    let terms = memory.zeroed::<u64>(channels + MAX_LANES).as_mut_ptr().cast();
    // SAFETY: as above, and the memory has room for a term of any dtype for each channel.
    unsafe {
        if let Some(bias) = bias {
            let to = Array::dense(terms, problem.dtype, [1, 1, 1, 1, 1, channels]);
            to.copy_from(&Array { ptr: bias.ptr(), dtype: bias.dtype(), strides: [bias.strides[0]; 6], ..to });
        }
        let solve = if depthwise::suits(&problem) { depthwise::solve } else { direct::solve };
        solve(problem, terms, operands[1], epilogue)
    }
}

/// Roughly the cycles that each result of a forward pass saves if its images are channels-last. It is minus infinity
/// where the layout would choose another method, and so change bits.
pub fn channels_last_gain(&Convolution { window, groups }: &Convolution, images: usize, weight: &[usize]) -> f32 {
    let ([outputs, inputs], pixels) = ([weight[0], weight[1]], window.count(|axis| axis.output));
    let is_product = groups == 1 && window.0.iter().all(is_pointwise) && inputs.min(outputs) >= PRODUCT_CHANNELS;
    let is_alike = (images == 1 || pixels >= PRODUCT_PIXELS) && sums_alike_transposed(pixels.min(outputs), inputs);
    match () {
        _ if winograd::may_suit(window, groups, weight) && !winograd::takes_channels_last(weight) => f32::NEG_INFINITY,
        _ if is_product && !is_alike => f32::NEG_INFINITY,
        _ if outputs < 8 || groups > 1 && (2..8).contains(&(outputs / groups)) => -1.0,
        _ => 0.5,
    }
}

fn is_pointwise(axis: &Axis) -> bool {
    [axis.kernel, axis.stride, axis.padding + 1] == [1; 3] && axis.input == axis.output
}

pub(super) fn problem(
    &Convolution { window, groups }: &Convolution,
    unknown: Role,
    operands: [&Snapshot; 3],
) -> Problem {
    // Axes of one pixel go first, so that rows are long.
    let mut order = [0, 1, 2];
    order.sort_by_key(|&dim| window.0[dim].input.max(window.0[dim].output) > 1);
    // The dimension that is `grouped` is split in two.
    let array = |operand: &Snapshot, grouped: usize| {
        let (sizes, strides) = (operand.sizes(), operand.strides());
        let mut array = Array {
            ptr: operand.ptr(),
            dtype: operand.dtype(),
            sizes: [sizes[0], groups, sizes[1], 1, 1, 1],
            strides: [
                strides[0],
                strides[grouped].wrapping_mul((sizes[grouped] / groups) as isize),
                strides[1],
                0,
                0,
                0,
            ],
        };
        array.sizes[[IMAGE, CHANNEL][grouped]] /= groups;
        for (at, axis) in order.into_iter().enumerate() {
            if let Some(dim @ 2..) = (operand.ndim() + axis).checked_sub(3) {
                (array.sizes[SPACE + at], array.strides[SPACE + at]) = (sizes[dim], strides[dim]);
            }
        }
        array
    };
    let [input, weight, output] = [array(operands[0], 1), array(operands[1], 0), array(operands[2], 1)];
    let is_transposed = unknown == Role::Input;
    let (source, filters, results) =
        if is_transposed { (output, weight.swapped(IMAGE, CHANNEL), input) } else { (input, weight, output) };
    let (dtype, kernels) = match input.dtype.computed() {
        DType::F32 => (DType::F32, with_vector!(f32, kernels::of())),
        DType::F64 => (DType::F64, with_vector!(f64, kernels::of())),
        DType::I64 | DType::U64 => (DType::I64, with_vector!(i64, kernels::of())),
        _ => (DType::I32, with_vector!(i32, kernels::of())),
    };
    let walks = order.map(|dim| Walk { axis: window.0[dim], is_transposed, is_verbatim: false });
    Problem { walks, source, filters, results, dtype, kernels }
}

/// Finds the images of a 1 x 1 convolution as matrix products, if they lie as large enough matrices.
fn try_product(
    &Convolution { window, groups }: &Convolution,
    unknown: Role,
    [input, weight, output]: [&Snapshot; 3],
    bias: Option<&Snapshot>,
    epilogue: Option<&Epilogue>,
) -> Result<bool> {
    let suits = window.0.iter().all(is_pointwise)
        && groups == 1
        && unknown != Role::Weight
        && weight.sizes()[0].min(weight.sizes()[1]) >= PRODUCT_CHANNELS
        && matches!(weight.dtype(), DType::F32 | DType::F64)
        && [input, output].into_iter().chain(bias).all(|operand| operand.dtype() == weight.dtype());
    if !suits {
        return Ok(false);
    }
    let (images, pixels) = (input.sizes()[0], window.count(|axis| axis.input));
    // Rows of pixels by columns of channels: one matrix if the strides allow it, and otherwise one for each image.
    let matrices = |count: usize| {
        let matrices = |operand: &Snapshot| {
            let mut layout = crate::Geometry::clone(operand);
            layout.pick([0].into_iter().chain(2..operand.ndim()).chain([1]));
            let layout = layout.reshaped(&[count, images * pixels / count, operand.sizes()[1]])?;
            Snapshot::new(operand.buffer().clone(), layout, operand.dtype()).ok()
        };
        Some([matrices(input)?, matrices(output)?])
    };
    let Some([input, output]) = matrices(1).or_else(|| matrices(images).filter(|_| pixels >= PRODUCT_PIXELS)) else {
        return Ok(false);
    };
    let filters = weight.view(|layout| {
        layout.pick(if unknown == Role::Input { [0, 1] } else { [1, 0] }.into_iter());
        Ok(())
    })?;
    let (results, source) = if unknown == Role::Input { (input, output) } else { (output, input) };
    product_then([&results, &source, &filters], bias, 1.into(), epilogue).map(|()| true)
}
