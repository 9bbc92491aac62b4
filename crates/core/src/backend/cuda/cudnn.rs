//! Lays a convolution out for cuDNN.

use rtensor_cuda::Gpu;

use super::launch::address;
use super::map::{PACKET, copy, map};
use super::matrices::precision;
use crate::backend::{Axis, Convolution, Role, Source};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Geometry, MemoryFormat};
use crate::strided::Snapshot;

/// Tells whether cuDNN took it.
pub fn try_convolve(
    gpu: &Gpu,
    &Convolution { window, groups }: &Convolution,
    unknown: Role,
    operands @ [input, ..]: [&Snapshot; 3],
    bias: Option<&Snapshot>,
) -> Result<bool> {
    let (dtype, ndim, out) = (input.dtype(), input.ndim(), operands[unknown as usize]);
    // It pads both ends alike, and takes the output's size from that.
    let is_even = |axis: &Axis| {
        let reach = (axis.input + 2 * axis.padding).checked_sub((axis.kernel - 1) * axis.dilation + 1);
        reach.is_some_and(|reach| reach / axis.stride + 1 == axis.output)
            && axis.padding.max(axis.stride).max(axis.dilation) < 1 << 30
    };
    let suits = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
        && (3..=5).contains(&ndim)
        && operands.iter().all(|x| x.numel() < 1 << 31 && x.dtype() == dtype)
        && window.0.iter().all(is_even);
    if !suits || !gpu.has_cudnn() {
        return Ok(false);
    }
    let last = if ndim == 5 { MemoryFormat::ChannelsLast3d } else { MemoryFormat::ChannelsLast };
    let format = (ndim > 3 && !out.is_contiguous() && out.has_format(last)).then_some(last);
    let arranged = |operand: &Snapshot| -> Result<Snapshot> {
        let is_ready = format.map_or(operand.is_contiguous(), |format| operand.has_format(format));
        if is_ready && operand.address().is_multiple_of(PACKET) {
            return Ok(operand.clone());
        }
        let own = Snapshot::allocate(Geometry::in_format(operand.sizes(), format)?, dtype, operand.device())?;
        if std::ptr::eq(operand, out) { Ok(own) } else { copy(gpu, &own, Source::Tensor(operand), false).map(|()| own) }
    };
    let arranged = [arranged(operands[0])?, arranged(operands[1])?, arranged(operands[2])?];
    // One spatial dimension counts as the second of two.
    let (rank, axes) = (ndim.max(4), &window.0[5 - ndim.max(4)..]);
    let sizes = operands.map(|x| {
        let size = |dim: usize| if ndim == 3 && dim >= 2 { [1, x.sizes[2]][dim % 2] } else { x.sizes[dim] };
        std::array::from_fn(|dim| if dim < rank { size(dim) as i32 } else { 1 })
    });
    let each = |field: fn(&Axis) -> usize| std::array::from_fn(|at| axes.get(at).map_or(1, field) as i32);
    let convolution = rtensor_cuda::Convolution {
        precision: precision(dtype),
        rank,
        sizes,
        is_channels_last: format.is_some(),
        padding: each(|axis| axis.padding),
        stride: each(|axis| axis.stride),
        dilation: each(|axis| axis.dilation),
        groups: groups as i32,
        unknown: unknown as usize,
    };
    let addresses = [address(gpu, &arranged[0])?, address(gpu, &arranged[1])?, address(gpu, &arranged[2])?];
    // SAFETY: `submit` has checked the shapes, and the operands have just been arranged.
    if !unsafe { gpu.convolve(&convolution, addresses) }? {
        return Ok(false);
    }
    let result = &arranged[unknown as usize];
    match bias {
        Some(bias) => {
            let bias = bias.view(|layout| (1..ndim - 1).try_for_each(|dim| layout.unsqueeze(dim)))?;
            map(gpu, "x + y", [dtype.computed(); 3], out, &[result.into(), (&bias).into()])?
        }
        None if result.address() != out.address() => copy(gpu, out, Source::Tensor(result), false)?,
        None => {}
    }
    Ok(true)
}
