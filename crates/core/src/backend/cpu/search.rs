//! Binary search in sorted rows.

use super::elements;
use super::sort::{Keyed, with_keyed};
use crate::parallel;
use crate::strided::Snapshot;

pub fn search(out: &Snapshot, sorted: &Snapshot, values: &Snapshot, right: bool) {
    let (len, count) = (sorted.sizes()[1], values.sizes()[1]);
    let work = values.numel().saturating_mul(4 * (len + 1).ilog2() as usize + 1);
    with_keyed!(sorted.dtype(), T => parallel::for_ranges(values.numel(), work, &|range| {
        let (sorted, values) = (elements::<T>(sorted), elements::<T>(values));
        let (mut found, mut row, mut column) = (0, range.start / count.max(1), range.start % count.max(1));
        let mut repeats = false;
        for i in range {
            let (lane, key) = (&sorted[row * len..][..len], values[i].key());
            let precedes = |entry: &T| if right { entry.key() <= key } else { entry.key() < key };
            // Values in order mostly have the place of the one before.
            let stays = repeats && lane[..found].last().is_none_or(precedes) && !lane.get(found).is_some_and(precedes);
            if !stays {
                let before = std::mem::replace(&mut found, lane.partition_point(precedes));
                repeats = before == found;
            }
            (row, column) = if column + 1 == count { (row + 1, 0) } else { (row, column + 1) };
            // SAFETY: the fresh output has an `int64` for each value.
            unsafe { out.ptr().cast::<i64>().add(i).write(found as i64) };
        }
    }))
}
