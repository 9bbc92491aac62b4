//! Pointwise operators and copies.

use rtensor_cuda::{Arguments, Gpu, Kernel, Writer};

use super::gathering::touching;
use super::launch::{WithLoops, address, blocks, check, depth, layout, opaque, plan, stored};
use crate::backend::Source;
use crate::backend::{Merging, gather};
use crate::dtype::{DType, Element, Scalar, with_element};
use crate::error::Result;
use crate::geometry::Geometry;
use crate::strided::{LoopNest, MAX_OPERANDS, Snapshot};

/// The widest load, in bytes.
pub const PACKET: usize = 16;
/// With fewer elements, a thread for each one ends sooner.
pub const PACKED_FROM: usize = 1 << 9;
/// The side of a tile of `Transpose`.
const TILE: usize = 32;

/// A number as an element of `dtype`.
pub fn words(number: Scalar, dtype: DType) -> [u64; 2] {
    let mut words = [0u64; 2];
    // SAFETY: two words are as large, and as aligned, as any element.
    with_element!(dtype, T => unsafe { words.as_mut_ptr().cast::<T>().write(T::from_scalar(number)) });
    words
}

/// Evaluates a CUDA expression. Its dtypes are those of its value, of the first input, and of the other inputs.
pub fn map(gpu: &Gpu, expression: &'static str, dtypes: [DType; 3], out: &Snapshot, inputs: &[Source]) -> Result<()> {
    let (single, count) = (Geometry::default(), inputs.len());
    let mut layouts = [layout(out); MAX_OPERANDS];
    for (slot, input) in layouts[1..].iter_mut().zip(inputs) {
        *slot = if let Source::Tensor(tensor) = input { layout(tensor) } else { (&single, 0) };
    }
    let mut plan = LoopNest::new(out.sizes(), &layouts[..=count]);
    let (inner, depth) = (plan.axis(0), depth(plan.axes.len())?);

    let mut arguments = Arguments::default();
    arguments.words([address(gpu, out)?]);
    for (i, input) in inputs.iter().enumerate() {
        arguments.words(match *input {
            Source::Tensor(tensor) => [address(gpu, tensor)?, inner.strides[i + 1] as u64],
            Source::Number(number) => words(number, dtypes[if i == 0 { 1 } else { 2 }]),
        });
    }
    let widest = layouts.iter().map(|(_, size)| *size).max().unwrap_or(1);
    let width = (PACKET / widest).min(8);
    let packs =
        out.numel() >= PACKED_FROM && inner.size >= 4 * width && inner.strides[0] == out.dtype().size() as isize;
    let width = if packs { width } else { 1 };
    if packs {
        plan.axes[0].size = inner.size.div_ceil(width);
        plan.axes[0].strides = inner.strides.map(|stride| stride * width as isize);
    }
    arguments.sizes([inner.size]).loops(&plan, depth, 0..count + 1);
    let kinds =
        inputs.iter().map(|input| if let Source::Tensor(tensor) = input { stored(tensor.dtype()) } else { "Number" });
    let kernel = Kernel::new("map.cuh", "Map").expression(expression).numbers([width, depth]);
    let kernel = kernel.types([stored(out.dtype())]).types(dtypes.map(stored)).types(kinds);
    // SAFETY: the loops were planned from these snapshots.
    Ok(unsafe { gpu.launch(&kernel, blocks(plan.steps(0)), &arguments) }?)
}

pub fn copy(gpu: &Gpu, out: &Snapshot, source: Source, conjugate: bool) -> Result<()> {
    let dtype = out.dtype();
    let as_opaque = |operand: &Snapshot| operand.view_as(opaque(dtype), |_| Ok(()));
    let source = match source {
        Source::Tensor(source) => source,
        Source::Number(number) => {
            let bits = if dtype == DType::C128 { number } else { Scalar::Int(words(number, dtype)[0].into()) };
            return convert(gpu, "x", opaque(dtype), &as_opaque(out)?, Source::Number(bits));
        }
    };
    if source.dtype() != dtype || conjugate {
        let expression = if conjugate { "conj(x)" } else { "x" };
        return convert(gpu, expression, source.dtype().computed(), out, Source::Tensor(source));
    }
    let (mut plan, size) = (plan([out, source]), dtype.size() as isize);
    let (to, from, inner) = (address(gpu, out)?, address(gpu, source)?, plan.axis(0));
    let across =
        (1..plan.axes.len()).find(|&level| plan.axes[level].strides[1] == size && plan.axes[level].size >= TILE / 2);
    let is_transposed = inner.strides[0] == size && inner.strides[1] > size && inner.size >= TILE / 2;
    let Some(level) = across.filter(|_| is_transposed) else {
        return convert(gpu, "x", opaque(dtype), &as_opaque(out)?, Source::Tensor(&as_opaque(source)?));
    };
    let down = plan.axes.remove(level);
    plan.axes.remove(0);
    let (tiles, depth) = ([inner.size, down.size].map(|size| size.div_ceil(TILE)), depth(plan.axes.len())?);
    let mut arguments = Arguments::default();
    arguments.words([to, from]).sizes([down.size, inner.size]).strides([down.strides[0], inner.strides[1]]);
    arguments.divisor(tiles[0]).divisor(tiles[1]).loops(&plan, depth, 0..2);
    let kernel = Kernel::new("transpose.cuh", "Transpose").numbers([depth]).types([stored(opaque(dtype))]);
    // SAFETY: the two axes and the other loops are those planned from these snapshots.
    Ok(unsafe { gpu.launch(&kernel, tiles[0] * tiles[1] * plan.steps(0), &arguments) }?)
}

/// Fills each window from its source. Those that take one kernel take one launch.
pub fn assemble(gpu: &Gpu, windows: &[&Snapshot], sources: &[Source]) -> Result<()> {
    let writer = Some(Writer::unique());
    let fill = |(&window, &source): (&&Snapshot, &Source)| {
        check(source.tensor().is_none_or(|values| values.sizes() == window.sizes()))?;
        let reads = source.tensor().map(|values| &**values.buffer()).into_iter();
        touching([&**window.buffer()].into_iter(), reads, writer, || copy(gpu, window, source, false))
    };
    gather(Merging::Alike, || windows.iter().zip(sources).try_for_each(fill))
}

fn convert(gpu: &Gpu, expression: &'static str, compute: DType, out: &Snapshot, source: Source) -> Result<()> {
    map(gpu, expression, [compute; 3], out, &[source])
}
