//! Shares lanes among the threads of a launch. See `teams.cuh`.

use rtensor_cuda::{BLOCK, Gpu};

use super::launch::{blocks, saturation};
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::{LoopNest, Snapshot};

const WARP: usize = 32;
/// A team has a thread for each so many steps of its lane, and a part gives each thread at least four times as many.
const STEPS_PER_THREAD: usize = 4;
const MAX_PARTS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Teams {
    stride: usize,
    size: usize,
    lanes: usize,
}

impl Teams {
    /// For lanes of `len` steps, `step` bytes apart. The first operand of `lanes` has their starts.
    pub fn new(gpu: &Gpu, lanes: &LoopNest, len: usize, step: isize) -> Teams {
        let (beside, count) = (lanes.axis(0), lanes.steps(0));
        let useful = (len / STEPS_PER_THREAD).clamp(1, BLOCK).next_power_of_two();
        // Neighbouring threads should read neighbouring memory: along a lane, or across lanes.
        if beside.size == 1 || step.unsigned_abs() <= beside.strides[0].unsigned_abs() {
            return Teams { stride: 1, size: useful, lanes: count };
        }
        let needed = saturation(gpu).div_ceil(count).next_power_of_two();
        let size = useful.min(needed).min(BLOCK / beside.size.min(WARP).next_power_of_two());
        Teams { stride: BLOCK / size, size, lanes: count }
    }

    /// The fields of the kernel's `Teams`.
    pub fn fields(self) -> [usize; 2] {
        [self.stride, self.size]
    }

    /// How many parts to cut each lane into, for want of lanes, and their length.
    pub fn parts(self, gpu: &Gpu, len: usize) -> [usize; 2] {
        let round = STEPS_PER_THREAD * self.size;
        let wanted = (2 * saturation(gpu) / self.lanes.saturating_mul(self.size)).min(len / (4 * round));
        let length = len.div_ceil(wanted.clamp(1, MAX_PARTS)).next_multiple_of(round).max(round);
        [len.div_ceil(length).max(1), length]
    }

    pub fn blocks(self, parts: usize) -> usize {
        blocks(self.lanes.saturating_mul(parts * self.size))
    }

    /// Room for the total of each part, if there are several.
    pub fn totals(self, like: &Snapshot, parts: usize) -> Result<Option<Snapshot>> {
        (parts > 1).then(|| like.new_empty(&[parts, self.lanes], DType::C128)).transpose()
    }
}
