//! Attention on tensor cores. See `attention_tiles.cuh`.

use rtensor_cuda::{Arguments, Gpu, Kernel};

use super::launch::{address, address_or_null, blocks, check, step, stored};
use super::map::{PACKET, copy};
use crate::backend::{Call, Scores, Source};
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

/// The rows that a block holds in registers.
const BLOCK_ROWS: usize = 128;
/// The kernels are compiled for rows of these many elements.
const WIDTHS: [usize; 2] = [64, 128];
/// A part of the keys is a multiple of this, which is one of every tile's length.
const PART_UNIT: usize = 128;
/// As in `attention_backward.cuh`.
const OF_KEYS: usize = 1;
const OF_VALUES: usize = 2;

/// The batch, heads, rows and width of an operand of up to four dimensions.
fn shape(operand: &Snapshot) -> [usize; 4] {
    [4, 3, 2, 1].map(|back| operand.ndim().checked_sub(back).map_or(1, |dim| operand.sizes[dim]))
}

fn steps(operand: &Snapshot) -> [isize; 4] {
    [4, 3, 2, 1].map(|back| operand.ndim().checked_sub(back).map_or(0, |dim| step(operand, dim)))
}

fn suits(gpu: &Gpu, operands @ [queries, ..]: [&Snapshot; 3]) -> bool {
    let ([batch, heads, len, depth], [own_batch, own_heads, keys, own_depth], of_values) = operands.map(shape).into();
    gpu.capability >= (8, 0)
        && matches!(queries.dtype(), DType::F16 | DType::BF16 | DType::F32)
        && operands.iter().all(|x| x.ndim() <= 4 && x.numel() > 0 && x.dtype() == queries.dtype())
        && (batch, depth) == (own_batch, own_depth)
        && of_values[..3] == [batch, own_heads, keys]
        && heads.is_multiple_of(own_heads)
        && depth.max(of_values[3]) <= WIDTHS[1]
        && (heads * len.max(batch)).max(keys) < 1 << 30
}

pub fn supports(gpu: &Gpu, call: &Call) -> bool {
    suits(gpu, [0, 1, 2].map(|at| call.read(at)))
}

/// An operand with rows that can be read as tiles, which is a copy only if it must be.
fn tiled(gpu: &Gpu, operand: &Snapshot) -> Result<Snapshot> {
    let ([outer @ .., inner], size, last) = (steps(operand), operand.dtype().size(), operand.ndim() - 1);
    let (width, mut sizes) = (operand.sizes[last], operand.sizes.clone());
    let bytes = outer.map(isize::unsigned_abs).into_iter().chain([address(gpu, operand)? as usize, width * size]);
    if inner == size as isize && bytes.into_iter().all(|bytes| bytes.is_multiple_of(PACKET)) {
        return Ok(operand.clone());
    }
    sizes[last] = width.next_multiple_of(PACKET / size);
    let padded = operand.new_empty(&sizes, operand.dtype())?;
    if sizes[last] > width {
        copy(gpu, &padded, Source::Number(0.into()), false)?;
    }
    let rows = padded.narrowed(last, 0..width)?;
    copy(gpu, &rows, Source::Tensor(operand), false).map(|()| rows)
}

/// Appends a `Heads` for each operand.
fn add_heads<'a>(gpu: &Gpu, arguments: &mut Arguments, all: impl IntoIterator<Item = &'a Snapshot>) -> Result<()> {
    for operand in all {
        arguments
            .words([address(gpu, operand)?])
            .strides(steps(operand).into_iter().take(3))
            .sizes([shape(operand)[3]]);
    }
    Ok(())
}

struct Problem {
    /// Those of a `Problem`, and the copies that they refer to.
    fields: Arguments,
    _tiled: [Snapshot; 3],
    dtype: DType,
    /// The heads of keys in the whole batch, and the rows of queries that attend to each.
    heads: usize,
    rows: usize,
    keys: usize,
    width: usize,
}

impl Problem {
    /// The queries are read number `first`, and the others follow.
    fn new(gpu: &Gpu, scores: Scores, call: &Call, first: usize, [out, statistics]: [&Snapshot; 2]) -> Result<Problem> {
        let (given, mask, seed) =
            ([0, 1, 2].map(|at| call.read(first + at)), call.optional(first + 3), call.optional(first + 4));
        let ([batch, heads, len, depth], [_, key_heads, keys, _], [.., width]) = given.map(shape).into();
        let (dtype, is_like) =
            (given[0].dtype(), |x: &Snapshot, last| shape(x) == [batch, heads, len, last] && x.ndim() <= 4);
        let kind = mask.map_or(Some(0), |mask| {
            [DType::Bool, DType::F32, dtype].iter().position(|&own| own == mask.dtype()).map(|at| at + 1)
        });
        check(
            suits(gpu, given)
                && is_like(out, width)
                && is_like(statistics, 2)
                && (out.dtype(), statistics.dtype(), steps(statistics)[3]) == (dtype, DType::F32, 4)
                && mask.is_none_or(|mask| is_like(mask, keys) && kind.is_some())
                && seed.is_none_or(|seed| seed.numel() == 1 && seed.dtype() == DType::I64),
        )?;
        let (operands, mut fields) =
            ([tiled(gpu, given[0])?, tiled(gpu, given[1])?, tiled(gpu, given[2])?], Arguments::default());
        let (sharers, mask) = (heads / key_heads, mask.unwrap_or(statistics));
        add_heads(gpu, &mut fields, operands.iter().chain([mask]))?;
        fields.strides([steps(mask)[3]]).sizes([kind.unwrap_or(0), scores.is_causal.into()]);
        fields.divisor(sharers).divisor(key_heads).sizes([sharers * len, keys]);
        fields.floats([scores.scale, scores.dropout]).words([address_or_null(gpu, seed)?]);
        let width = WIDTHS[usize::from(depth.max(width) > WIDTHS[0])];
        Ok(Problem { fields, _tiled: operands, dtype, heads: batch * key_heads, rows: sharers * len, keys, width })
    }

    fn arguments(&self, gpu: &Gpu, more: &[&Snapshot]) -> Result<Arguments> {
        let mut arguments = self.fields.clone();
        add_heads(gpu, &mut arguments, more.iter().copied()).map(|()| arguments)
    }

    fn kernel(&self, header: &'static str, template: &'static str) -> Kernel {
        Kernel::new(header, template).types([stored(self.dtype)]).numbers([self.width])
    }
}

pub fn forward(gpu: &Gpu, scores: Scores, call: &Call) -> Result<()> {
    let results @ [out, statistics] = [call.writes[0], call.writes[1]];
    let problem @ Problem { heads, rows, keys, .. } = &Problem::new(gpu, scores, call, 0, results)?;
    let (row_blocks, columns) = (rows.div_ceil(BLOCK_ROWS), shape(out)[3]);
    // A few queries, as in decoding, keep the GPU busy only if their keys are shared out.
    let wanted = (2 * gpu.multiprocessors / (heads * row_blocks)).clamp(1, (keys / PART_UNIT).max(1));
    let part_length = keys.div_ceil(wanted).next_multiple_of(PART_UNIT);
    let parts = keys.div_ceil(part_length);
    let partial = |width| out.new_empty(&[parts, *heads, *rows, width], DType::F32);
    let partials = if parts > 1 { Some([partial(columns)?, partial(2)?]) } else { None };

    let mut arguments = problem.arguments(gpu, &partials.as_ref().map_or(results, <[_; 2]>::each_ref))?;
    arguments.divisor(parts).divisor(row_blocks).sizes([part_length]);
    // SAFETY: the shapes have been checked, and the results are fresh and dense.
    unsafe { gpu.launch(&problem.kernel("attention.cuh", "Attention"), parts * row_blocks * heads, &arguments) }?;
    let Some([part_out, part_statistics]) = &partials else { return Ok(()) };
    let mut arguments = problem.arguments(gpu, &[out, statistics, part_out, part_statistics])?;
    arguments.divisor(columns).divisor(*rows).sizes([parts, out.numel()]);
    let kernel = Kernel::new("attention.cuh", "JoinParts").types([stored(problem.dtype)]);
    // SAFETY: as above.
    Ok(unsafe { gpu.launch(&kernel, blocks(out.numel()), &arguments) }?)
}

pub fn backward(gpu: &Gpu, scores: Scores, call: &Call) -> Result<()> {
    let ([grad, out, statistics], gradients) = ([0, 1, 2].map(|at| call.read(at)), call.writes);
    let problem @ Problem { heads, rows, keys, .. } = &Problem::new(gpu, scores, call, 3, [out, statistics])?;
    let mut pairs = gradients.iter().copied().zip([3, 4, 5].map(|at| call.read(at))).chain([(grad, out)]);
    check(pairs.all(|(a, b)| (a.sizes(), a.dtype()) == (b.sizes(), b.dtype())))?;
    let (grad, out, notes) = (tiled(gpu, grad)?, tiled(gpu, out)?, out.new_empty(&[*heads, *rows], DType::C128)?);
    let launch = |kernel: Kernel, more: &[&Snapshot], held: usize| -> Result<()> {
        let (mut arguments, count) = (problem.arguments(gpu, more)?, held.div_ceil(BLOCK_ROWS));
        arguments.words([address(gpu, &notes)?]).divisor(count);
        // SAFETY: the shapes have been checked, the gradients are fresh and dense, and there is a note for each query.
        Ok(unsafe { gpu.launch(&kernel, count * heads, &arguments) }?)
    };
    let kernel = |template| problem.kernel("attention_backward.cuh", template);
    launch(kernel("QueryGradient"), &[&grad, &out, statistics, gradients[0]], *rows)?;
    let passes: &[usize] = if problem.width == WIDTHS[0] { &[OF_KEYS | OF_VALUES] } else { &[OF_KEYS, OF_VALUES] };
    passes.iter().try_for_each(|&wanted| {
        launch(kernel("KeyGradient").numbers([wanted]), &[&grad, gradients[1], gradients[2]], *keys)
    })
}
