//! Folds runs of rows with the loops of the reductions, and spreads a row over each run.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::backend::cpu::elements;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::reduce::ZEROS;
use crate::backend::cpu::tiles::{TILE, tiles};
use crate::backend::{CHECKED_DTYPE, ReduceOp};
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

const _: () = assert!(TILE <= ZEROS.len());

/// The rows of one run. They lie among the `rows` whatever the ends hold.
fn run(ends: &[i64], at: usize, rows: usize) -> Range<usize> {
    let end = ends[at].clamp(0, rows as i64);
    at.checked_sub(1).map_or(0, |before| ends[before].clamp(0, end)) as usize..end as usize
}

pub fn fold(op: &ReduceOp, out: &Snapshot, data: &Snapshot, ends: &Snapshot) -> Result<()> {
    let (kernel, ends) = ((op.cpu)(data.dtype()).expect(CHECKED_DTYPE), elements::<i64>(ends));
    let (rows, columns, count) = (data.sizes[1], data.sizes[2], out.sizes[1]);
    let (source, results) = (&Grid::packed(data.ptr(), data.dtype(), columns), &Grid::flat(out));
    parallel::for_ranges(out.numel(), data.numel().saturating_add(out.numel()), &|range| {
        let mut totals = MaybeUninit::<[u128; TILE]>::uninit();
        let totals = Grid::packed(totals.as_mut_ptr().cast(), kernel.accumulator, 0);
        for tile in tiles(range) {
            let (mut at, mut column) = (tile.start, tile.start % columns);
            let (mut matrix, mut segment) = (at / columns / count, at / columns % count);
            while at < tile.end {
                let (run, width) = (run(&ends[matrix * count..], segment, rows), (columns - column).min(tile.end - at));
                let (fold, first) =
                    (if columns == 1 { kernel.rows } else { kernel.columns }, matrix * rows + run.start);
                let to = totals.at(at - tile.start, 0).ptr;
                // SAFETY: these rows and columns lie within the data, and their results within the tile.
                unsafe { fold(to, source.at(column, first).rows(), ZEROS.as_ptr(), run.len(), width) };
                (at, column) = (at + width, 0);
                (matrix, segment) = if segment + 1 == count { (matrix + 1, 0) } else { (matrix, segment + 1) };
            }
            // SAFETY: the tile lies within the output, and is this task's.
            unsafe { results.at(tile.start, 0).copy_from(totals, tile.len(), 1) };
        }
    });
    Ok(())
}

pub fn spread(out: &Snapshot, table: &Snapshot, ends: &Snapshot) -> Result<()> {
    let (rows, columns, count, ends) = (out.sizes[1], out.sizes[2], table.sizes[1], elements::<i64>(ends));
    if out.numel() == 0 {
        return Ok(());
    }
    let [results, source] = &[out, table].map(|operand| Grid::packed(operand.ptr(), operand.dtype(), columns));
    parallel::for_ranges(out.sizes[0] * rows, out.numel(), &|range| {
        let zero = 0u128;
        let zeros = Grid { ptr: (&raw const zero).cast_mut().cast(), step: 0, pitch: 0, dtype: out.dtype() };
        for matrix in range.start / rows..range.end.div_ceil(rows) {
            let (ends, first) = (&ends[matrix * count..][..count], matrix * rows);
            let (mut row, last) = (range.start.saturating_sub(first), rows.min(range.end - first));
            let mut segment = ends.partition_point(|&end| end <= row as i64);
            while row < last {
                let end = ends.get(segment).map_or(last, |&end| end.clamp(row as i64, last as i64) as usize);
                let from =
                    if segment < count { Grid { pitch: 0, ..source.at(0, matrix * count + segment) } } else { zeros };
                let to = results.at(0, first + row);
                // SAFETY: these rows of the output are this task's, and the source is a row of the table or a zero.
                unsafe {
                    match columns {
                        1 => to.copy_from(Grid { step: 0, ..from }, end - row, 1),
                        _ => to.copy_from(from, columns, end - row),
                    }
                }
                (row, segment) = (end, segment + 1);
            }
        }
    });
    Ok(())
}
