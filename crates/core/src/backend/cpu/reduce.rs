//! The reduction engine. Each stage folds one loop, in chunks whose size is fixed, and the next stage combines the
//! partial results. The tree therefore depends on the layout alone, never on the thread count.

use super::CHECKED_DTYPE;
use super::grid::Grid;
use super::scratch::Scratch;
use crate::backend::ReduceOp;
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::Geometry;
use crate::parallel;
use crate::storage::{Buffer, Device};
use crate::strided::{Axis, LoopNest, Snapshot};

const INPUT: usize = 0;
const OUT: usize = 1;
const CENTRE: usize = 2;

/// Vectors run across rows that are shorter than this.
pub const SHORT_ROW: usize = 32;
pub const ROW_CHUNK: usize = 4096;
/// For narrow elements that are read where they lie: they need no stage, and their accumulators have digits to spare.
const NARROW_ROW_CHUNK: usize = 1 << 15;
pub const COLUMN_CHUNK: usize = 128;
/// The most results, and staged elements, in one task.
const RESULTS: usize = 1024;
const STAGED: usize = 8192;

/// The centres of a reduction that has none.
pub static ZEROS: [f64; RESULTS] = [0.0; RESULTS];

/// How a stage folds its loop, which decides the bits of its results.
pub struct Method {
    /// Whether vectors run along that loop.
    pub by_rows: bool,
    pub chunk: usize,
}

impl Method {
    /// From the size and the input's stride of the folded loop, and of the innermost other one.
    #[inline]
    pub fn new([(len, step), (others, pitch)]: [(usize, isize); 2], input: DType, compute: DType) -> Method {
        // Vectors run along the folded loop if it is the contiguous one and long enough, or if the other is too short.
        let by_rows = len > others && others < 8 || step.unsigned_abs() <= pitch.unsigned_abs() && len >= SHORT_ROW;
        let is_narrow_run = compute.size() <= 4 && input == compute && step == compute.size() as isize;
        let chunk = match (by_rows, is_narrow_run) {
            (true, true) => NARROW_ROW_CHUNK,
            (true, false) => ROW_CHUNK,
            (false, _) => COLUMN_CHUNK,
        };
        Method { by_rows, chunk }
    }
}

pub fn reduce(
    fold: &ReduceOp,
    compute: DType,
    out: &Snapshot,
    input: &Snapshot,
    centre: Option<&Snapshot>,
) -> Result<()> {
    if out.numel() == 0 {
        return Ok(());
    }
    let single = Geometry::default();
    let layouts = [(&**input, input.dtype().size()), (out, out.dtype().size()), (centre.map_or(&single, |c| c), 8)];
    let mut plan = LoopNest::new(input.sizes(), &layouts);
    if input.numel() == 0 {
        plan.axes.retain(|axis| axis.strides[OUT] != 0);
        plan.axes.iter_mut().for_each(|axis| axis.strides[INPUT] = 0);
        plan.axes.push(Axis { size: 0, strides: Default::default() });
    }
    let centre = centre.map_or(Grid::packed(ZEROS.as_ptr().cast_mut().cast(), DType::F64, 0), Grid::flat);
    // SAFETY: the plan was made from these operands, which are snapshots.
    unsafe { fold_all(fold, compute, plan, [Grid::flat(input), Grid::flat(out), centre]) }
}

/// # Safety
/// `plan` addresses only valid elements of the operands, whose origins and dtypes are given.
unsafe fn fold_all(fold: &ReduceOp, compute: DType, mut plan: LoopNest, mut operands: [Grid; 3]) -> Result<()> {
    let kernel = (fold.cpu)(compute).expect(CHECKED_DTYPE);
    let is_folded = |axis: &Axis| axis.strides[OUT] == 0;
    let longest = (0..plan.axes.len()).filter(|&i| is_folded(&plan.axes[i])).max_by_key(|&i| plan.axes[i].size);
    let folded = longest.map_or(Axis { size: 1, strides: Default::default() }, |depth| plan.axes.remove(depth));
    let beside = plan.axis(0);
    let loops = [folded, beside].map(|axis| (axis.size, axis.strides[INPUT]));
    let Method { by_rows, chunk } = Method::new(loops, operands[INPUT].dtype, compute);
    let chunks = folded.size.div_ceil(chunk).max(1);

    let (mut chunk_stride, mut next) = (0, None);
    if chunks > 1 || plan.axes.iter().any(is_folded) {
        let mut rest = plan.clone();
        let chunk_depth = if by_rows { 0 } else { rest.axes.len() };
        rest.axes.insert(chunk_depth, Axis { size: chunks, strides: Default::default() });
        let mut bytes = kernel.accumulator.size();
        for axis in &mut rest.axes {
            axis.strides[INPUT] = bytes as isize;
            bytes = bytes.saturating_mul(axis.size);
        }
        let partials = Buffer::new(bytes, Device::Cpu)?;
        chunk_stride = rest.axes[chunk_depth].strides[INPUT];
        for (axis, partial) in plan.axes.iter_mut().zip(&rest.axes[usize::from(by_rows)..]) {
            axis.strides[OUT] = partial.strides[INPUT];
        }
        rest.axes.retain(|axis| axis.size > 1);
        rest.merge();
        let grid = Grid::packed(partials.ptr(), kernel.accumulator, 0);
        next = Some((rest, [grid, std::mem::replace(&mut operands[OUT], grid), operands[CENTRE]], partials));
    }

    let beside = plan.axis(0);
    let [source, results, centres] = [INPUT, OUT, CENTRE].map(|i| Grid { step: beside.strides[i], ..operands[i] });
    let source = Grid { pitch: folded.strides[INPUT], ..source };
    let len = chunk.min(folded.size);
    let bf16_columns = kernel
        .bf16_columns
        .filter(|_| !by_rows && source.dtype == DType::BF16 && source.has_contiguous_rows(beside.size));
    let direct = (source.dtype == compute || bf16_columns.is_some())
        && if by_rows { source.transposed().has_contiguous_rows(len) } else { source.has_contiguous_rows(beside.size) };
    // Columns are staged a piece of each row at a time, which for half precision would be too short to pay.
    let staged =
        if !by_rows && source.dtype.size() == 2 { STAGED * size_of::<u128>() / compute.size() } else { STAGED };
    let batch = if direct && !by_rows { RESULTS } else { (staged / len.max(1)).clamp(1, RESULTS) }.min(beside.size);
    let batches = beside.size.div_ceil(batch);
    let work = plan.steps(0).saturating_mul(folded.size);

    parallel::for_ranges(chunks * batches * plan.steps(1), work, &|tasks| {
        let mut scratch = Scratch::new((2 * RESULTS + STAGED) * size_of::<u128>());
        let [totals, staged_centres, stage] = [0, 1, 2].map(|i| scratch.ptr::<u128>().wrapping_add(i * RESULTS).cast());
        let (totals, staged_centres) =
            (Grid::packed(totals, kernel.accumulator, 0), Grid::packed(staged_centres, DType::F64, 0));
        for task in tasks {
            let (part, first) = match by_rows {
                true => (task % chunks, task / chunks % batches * batch),
                false => (task / batches % chunks, task % batches * batch),
            };
            let offsets = plan.offsets(1, task / (chunks * batches));
            let (len, count) = (chunk.min(folded.size - part * chunk), batch.min(beside.size - first));
            let source = source.shifted(offsets[INPUT]).at(first, part * chunk);
            let (run, mut source, width, height) = match by_rows {
                true => (kernel.rows, source.transposed(), len, count),
                false => (bf16_columns.unwrap_or(kernel.columns), source, count, len),
            };
            // SAFETY: the task covers `count` results and `len` elements of each, which fit the scratch areas.
            unsafe {
                if !direct {
                    let strided = std::mem::replace(&mut source, Grid::packed(stage, compute, width));
                    source.copy_from(strided, width, height);
                }
                let mut centres = centres.shifted(offsets[CENTRE]).at(first, 0);
                if centres.ptr.cast_const() != ZEROS.as_ptr().cast() {
                    staged_centres.copy_from(std::mem::replace(&mut centres, staged_centres), count, 1);
                }
                run(totals.ptr, source.rows(), centres.ptr.cast(), len, count);
                results.shifted(offsets[OUT] + part as isize * chunk_stride).at(first, 0).copy_from(totals, count, 1);
            }
        }
    });
    match next {
        // SAFETY: this plan addresses the partial results just written, and the output as before.
        Some((rest, operands, _partials)) => unsafe { fold_all(fold.combine, kernel.accumulator, rest, operands) },
        None => Ok(()),
    }
}
