//! Triangles of matrices: their elements, and their positions.

use super::check;
use crate::backend::TriangleCut;
use crate::backend::cpu::grid::Grid;
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::geometry::Geometry;
use crate::parallel;
use crate::strided::{LoopNest, Snapshot};

/// The first matrix of a batch, and the layout of the first elements of all.
fn matrices(operand: &Snapshot) -> (Grid, Geometry) {
    let (mut batch, dtype) = (Geometry::clone(operand), operand.dtype());
    let [step, pitch] = [(); 2].map(|()| batch.remove(batch.ndim() - 1).1.wrapping_mul(dtype.size() as isize));
    (Grid { ptr: operand.ptr(), step, pitch, dtype }, batch)
}

pub fn keep(cut: TriangleCut, out: &Snapshot, values: Option<&Snapshot>) -> Result<()> {
    check(
        out.ndim() >= 2 && values.is_none_or(|values| (values.sizes(), values.dtype()) == (out.sizes(), out.dtype())),
    )?;
    if out.numel() == 0 {
        return Ok(());
    }
    let ((to, batch), (from, sources)) = (matrices(out), matrices(values.unwrap_or(out)));
    let (size, rows, len) = (out.dtype().size(), out.sizes[batch.ndim()], out.sizes[batch.ndim() + 1]);
    let plan = LoopNest::new(batch.sizes(), &[(&batch, size), (&sources, size)]);
    let (cut, to, from, rows, len) = match rows > 1 && to.pitch.unsigned_abs() < to.step.unsigned_abs() {
        true => (cut.transposed(), to.transposed(), from.transposed(), len, rows),
        false => (cut, to, from, rows, len),
    };
    let work = if out.may_overlap_itself() { 0 } else { out.numel() };
    parallel::for_ranges(plan.steps(0) * rows, work, &|range| {
        let mut zero = 0u128;
        let zeros = Grid { ptr: (&raw mut zero).cast(), step: 0, pitch: 0, dtype: out.dtype() };
        for matrix in range.start / rows..range.end.div_ceil(rows) {
            let (at, first) = (plan.offsets(0, matrix), matrix * rows);
            let (to, from) = (to.shifted(at[0]), from.shifted(at[1]));
            for row in range.start.saturating_sub(first)..rows.min(range.end - first) {
                let kept = cut.columns(row, len);
                let cleared = to.at(if cut.upper { 0 } else { kept.end }, row);
                let (to, from) = (to.at(kept.start, row), from.at(kept.start, row));
                // SAFETY: both ranges lie within this row.
                unsafe {
                    match values {
                        Some(_) if to.step == from.step && to.step == size as isize => {
                            to.ptr.copy_from(from.ptr, kept.len() * size)
                        }
                        Some(_) => to.copy_from(from, kept.len(), 1),
                        None => {}
                    }
                    match cleared.has_contiguous_rows(len) {
                        true => cleared.ptr.write_bytes(0, (len - kept.len()) * size),
                        false => cleared.copy_from(zeros, len - kept.len(), 1),
                    }
                }
            }
        }
    });
    Ok(())
}

pub fn indices(cut: TriangleCut, [rows, len]: [usize; 2], out: &Snapshot) -> Result<()> {
    check(out.dtype() == DType::I64 && out.is_contiguous() && matches!(out.sizes(), [2, _]))?;
    let total = out.sizes[1];
    // The rows of a lower triangle before this one are empty, and may be very many.
    let first = if cut.upper { 0 } else { cut.diagonal.min(0).unsigned_abs() as usize };
    let coordinates = Grid::packed(out.ptr(), DType::I64, total);
    parallel::run(2, 2 * total, &|dim| {
        let (to, mut at, step) = (coordinates.at(0, dim).ptr.cast::<i64>(), 0, dim as i64);
        vectorised(
            #[inline(always)]
            move |_| {
                for row in first..rows {
                    if at == total {
                        break;
                    }
                    let columns = cut.columns(row, len);
                    let (mut value, count) = (if dim == 0 { row } else { columns.start } as i64, columns.len());
                    for _ in 0..count.min(total - at) {
                        // SAFETY: each row of `out` has `total` elements.
                        unsafe { to.add(at).write(value) };
                        (at, value) = (at + 1, value + step);
                    }
                }
            },
        )
    });
    Ok(())
}
