//! The sum of a pointwise function, a tile at a time, so that its values are never all held.

use std::slice;

use super::write_one;
use crate::backend::cpu::CHECKED_DTYPE;
use crate::backend::cpu::gemm::Matrix;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::map::Tiling;
use crate::backend::cpu::scratch::{Memory, Scratch};
use crate::backend::small::repeat;
use crate::backend::{Call, Map, Source};
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::kernel::MAX_INPUTS;
use crate::formula::reduce::{fold_lanes, grouped_sum};
use crate::formula::simd::vectorised;
use crate::formula::vmath::Real;
use crate::geometry::{Geometry, broadcast_shapes};
use crate::parallel;
use crate::strided::{LoopNest, MAX_OPERANDS};

/// The tiles of one partial sum. Their number is fixed, so that threads do not change the order of the additions.
const TILES: usize = 4;

pub fn total(map: &Map, compute: DType, divisor: f64, call: &Call) -> Result<()> {
    let (kernel, inputs) = ((map.cpu)(compute).expect(CHECKED_DTYPE), call.reads);
    assert!(inputs.len() == kernel.inputs.len() && kernel.output == compute && compute.is_float());
    let sizes = broadcast_shapes(inputs.iter().filter_map(|input| Some(input.tensor()?.sizes())))?;
    let (single, numel) = (Geometry::default(), Geometry::contiguous(&sizes)?.numel());
    let mut layouts = [(&single, 0); MAX_INPUTS];
    for (layout, input) in layouts.iter_mut().zip(inputs) {
        *layout = input.tensor().map_or(*layout, |tensor| (&**tensor, tensor.dtype().size()));
    }
    let tiling = Tiling::new(LoopNest::new(&sizes, &layouts));
    let (mut memory, count) = (Memory::default(), tiling.count());
    let sums = memory.zeroed::<f64>(count.div_ceil(TILES));
    let slots = Matrix::row_major(sums.as_mut_ptr(), 1);
    // No tile is larger than the first. The odd lines keep stages out of each other's cache sets.
    let mut stage_bytes = 0;
    tiling
        .for_each(0..1, |_, width, height| stage_bytes = (width * height * compute.size()).next_multiple_of(64) + 320);
    parallel::for_ranges(sums.len(), numel.saturating_mul(map.cost + 1), &|parts| {
        let mut scratch = Scratch::new(MAX_OPERANDS * stage_bytes);
        let (out, mut staged) = (scratch.ptr::<u8>(), [None; MAX_INPUTS]);
        for part in parts {
            // SAFETY: the tiling was planned for these operands, a stage holds any tile, and the slot is this task's.
            tiling.for_each(part * TILES..count.min((part + 1) * TILES), |offsets, width, height| unsafe {
                let (mut starts, len) = ([std::ptr::null(); MAX_INPUTS], width * height);
                for (at, (input, &dtype)) in inputs.iter().zip(kernel.inputs).enumerate() {
                    let stage = Grid::packed(out.add((at + 1) * stage_bytes), dtype, width);
                    // A broadcast input often shows the same elements to tile after tile.
                    let is_new = staged[at].replace((offsets[at], width, height)) != Some((offsets[at], width, height));
                    starts[at] = stage.ptr.cast_const();
                    match *input {
                        Source::Tensor(tensor) => {
                            let grid = tiling.grid(at, tensor.ptr(), tensor.dtype()).shifted(offsets[at]);
                            if grid.dtype == dtype && grid.is_packed(width, height) {
                                starts[at] = grid.ptr;
                            } else if is_new {
                                stage.copy_from(grid, width, height);
                            }
                        }
                        Source::Number(value) if is_new => repeat(stage.ptr, value, dtype, len),
                        Source::Number(_) => {}
                    }
                }
                (kernel.run)(out, starts, len);
                *slots.at(part, 0) += match compute {
                    DType::F32 => sum(slice::from_raw_parts(out.cast::<f32>(), len)),
                    _ => sum(slice::from_raw_parts(out.cast::<f64>(), len)),
                };
            });
        }
    });
    // SAFETY: the result is fresh, and has one element.
    unsafe { write_one(Grid::flat(call.writes[0]), sum(sums) / divisor) };
    Ok(())
}

#[inline(never)]
pub fn sum<T: Real>(values: &[T]) -> f64 {
    let total = vectorised(
        #[inline(always)]
        |_| grouped_sum(values, |x| x),
    );
    // A group may overflow although the whole sum does not.
    if total.is_finite() { total } else { fold_lanes(values, 0.0, T::as_f64, |a, b| a + b) }
}
