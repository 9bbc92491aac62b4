//! Softmax, its logarithms and their gradients.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{WithLoops, address, address_or_null, check, depth, lanes, packet_width, step, stored};
use super::teams::Teams;
use crate::backend::Softmax;
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

pub fn softmax(gpu: &Gpu, form: Softmax, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    if out.numel() == 0 {
        return Ok(());
    }
    let (lanes, operands) = (lanes([input, out], dim), [input, out]);
    let width = packet_width(&operands[..if form == Softmax::LogSumExp { 1 } else { 2 }], dim);
    let (len, steps) = (input.sizes()[dim] / width, operands.map(|operand| step(operand, dim) * width as isize));
    let (teams, depth) = (Teams::new(gpu, &lanes, len, step(input, dim)), depth(lanes.axes.len())?);
    let [parts, part_length] = teams.parts(gpu, len);
    let totals = (parts > 1).then(|| out.new_empty(&[lanes.steps(0), parts, 3], DType::F64)).transpose()?;
    let kernel = Kernel::new("softmax.cuh", "Softmax").numbers([width, depth, form as usize]);
    let kernel = kernel.types([input.dtype(), out.dtype()].map(stored));
    for target in [0, address(gpu, out)?].into_iter().skip(usize::from(parts == 1)) {
        let mut arguments = Arguments::default();
        arguments.words([address(gpu, input)?, target, address_or_null(gpu, totals.as_ref())?]).sizes(teams.fields());
        arguments.divisor(parts).sizes([len, part_length]).strides(steps).loops(&lanes, depth, 0..2);
        // SAFETY: the lanes were planned from these snapshots, and there is a total for each part.
        unsafe { gpu.launch(&kernel, teams.blocks(parts), &arguments) }?;
    }
    Ok(())
}

/// A team takes a whole lane, so a few long ones are left to the reductions, which cut them up.
pub fn supports_backward(grad: &Snapshot, dim: usize) -> bool {
    const LONG_LANE: usize = 1 << 17;
    grad.numel() > 0 && grad.dtype().is_float() && (grad.sizes[dim] < LONG_LANE || grad.numel() / grad.sizes[dim] >= 64)
}

/// The operands are the gradient of the output, the output, and the result.
pub fn backward(gpu: &Gpu, is_log: bool, operands @ [grad, _, out]: [&Snapshot; 3], dim: usize) -> Result<()> {
    check(dim < out.ndim() && operands.iter().all(|x| (x.sizes(), x.dtype()) == (out.sizes(), out.dtype())))?;
    let (lanes, width, mut arguments) = (lanes(operands, dim), packet_width(&operands, dim), Arguments::default());
    let (len, depth) = (out.sizes()[dim] / width, depth(lanes.axes.len())?);
    let teams = Teams::new(gpu, &lanes, len, step(grad, dim));
    for operand in operands {
        arguments.words([address(gpu, operand)?]);
    }
    arguments.strides(operands.map(|operand| step(operand, dim) * width as isize)).sizes(teams.fields()).sizes([len]);
    arguments.loops(&lanes, depth, 0..3);
    let kernel = Kernel::new("softmax.cuh", "SoftmaxBackward").numbers([width, depth, is_log.into()]);
    // SAFETY: the lanes were planned from these snapshots.
    Ok(unsafe { gpu.launch(&kernel.types([stored(out.dtype())]), teams.blocks(1), &arguments) }?)
}
