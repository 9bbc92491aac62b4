//! Lists of a table's rows, and the kernels that only rearrange their items.

use std::ops::Range;
use std::sync::OnceLock;

use super::elements_mut;
use crate::backend::Call;
use crate::backend::cpu::elements;
use crate::backend::cpu::gemm::prefetch;
use crate::backend::cpu::grid::Grid;
use crate::dtype::DType;
use crate::error::Result;
use crate::strided::Snapshot;

/// How many items ahead the rows of a large table are fetched.
pub const AHEAD: usize = 16;

#[derive(Clone, Copy)]
pub enum Items<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

pub struct Lists<'a> {
    starts: &'a [i64],
    pub items: Items<'a>,
    /// The number of items in all, and of rows that they may name.
    pub len: usize,
    pub rows: usize,
    skipped: Option<i64>,
    /// An item out of range. Items are checked as they are used, which spares a pass over them.
    stray: OnceLock<i64>,
}

impl<'a> Lists<'a> {
    pub fn new([starts, items]: [&'a Snapshot; 2], count: usize, rows: usize, skipped: Option<i64>) -> Result<Self> {
        let (starts, len) = (elements::<i64>(starts), items.numel());
        let rises = starts.is_sorted();
        let fits = starts.len() >= count && starts.first().is_none_or(|&first| first == 0);
        ensure!(
            rises && fits && starts.last() <= Some(&(len as i64)),
            Runtime,
            "expected offsets that rise from 0 to at most {len}, got others"
        );
        let items =
            if items.dtype() == DType::I32 { Items::Narrow(elements(items)) } else { Items::Wide(elements(items)) };
        Ok(Lists { starts, items, len, rows, skipped, stray: OnceLock::new() })
    }

    /// The positions of a list's items. They are in range, even if another thread has written the starts.
    #[inline(always)]
    pub fn positions(&self, list: usize) -> Range<usize> {
        let end = self.starts.get(list + 1).map_or(self.len, |&end| (end as usize).min(self.len));
        (self.starts[list] as usize).min(end)..end
    }

    #[inline(always)]
    fn item(&self, position: usize) -> i64 {
        match self.items {
            Items::Narrow(items) => items[position].into(),
            Items::Wide(items) => items[position],
        }
    }

    /// Whether the table is unlikely to be in a core's own cache.
    pub fn are_far(&self, table: Grid) -> bool {
        self.rows.saturating_mul(table.pitch.unsigned_abs()) > 1 << 19
    }

    /// The items, if they are `int64` and none is skipped.
    pub fn all_wide(&self) -> Option<&'a [i64]> {
        if let (Items::Wide(items), None) = (self.items, self.skipped) { Some(items) } else { None }
    }

    /// Asks for the start of a later item's row of `len` elements. The processor fetches the rest by itself.
    #[inline(always)]
    pub fn fetch_ahead(&self, position: usize, table: Grid, len: usize) {
        let row = (self.item((position + AHEAD).min(self.len - 1)) as usize).min(self.rows);
        let (start, last) = (table.at(0, row).ptr, (len - 1).wrapping_mul(table.step as usize));
        for line in 0..4 {
            prefetch(start.wrapping_add(last.min(64 * line)));
        }
    }

    /// The row that an item names, unless it takes no part.
    #[inline(always)]
    pub fn row(&self, position: usize) -> Option<usize> {
        let item = self.item(position);
        if item as u64 >= self.rows as u64 {
            self.refuse(item);
            return None;
        }
        (Some(item) != self.skipped).then_some(item as usize)
    }

    #[cold]
    pub fn refuse(&self, item: i64) {
        self.stray.get_or_init(|| item);
    }

    pub fn finish(self) -> Result<()> {
        let Some(item) = self.stray.into_inner() else { return Ok(()) };
        bail!(Index, "index {item} is out of bounds for dimension 0 of size {}", self.rows)
    }
}

/// A matrix, and its height and width.
pub fn matrix(operand: &Snapshot) -> Result<(Grid, [usize; 2])> {
    let &[height, width] = operand.sizes() else { bail!(Runtime, "expected a matrix, got shape {}", operand.shape()) };
    let bytes = |dim: usize| operand.strides[dim].wrapping_mul(operand.dtype().size() as isize);
    Ok((Grid { step: bytes(1), pitch: bytes(0), ..Grid::flat(operand) }, [height, width]))
}

pub fn group(count: usize, skipped: Option<i64>, call: &Call) -> Result<()> {
    // SAFETY: the results are fresh.
    let [ends, positions, owners] =
        [0, 1, 2].map(|at| call.writes.get(at).map(|result| unsafe { elements_mut(result) }));
    let ends: &mut [i64] = ends.expect("it has a result");
    let lists = Lists::new([call.read(0), call.read(1)], count, ends.len() - 1, skipped)?;
    ends.fill(0);
    let ends = &mut ends[1..];
    let used = count.checked_sub(1).map_or(0, |last| lists.positions(last).end);
    for position in 0..used {
        if let Some(row) = lists.row(position) {
            ends[row] += 1;
        }
    }
    // With items to place, each end is at first where its list starts, and moves on as the list fills.
    let mut total = 0;
    for end in ends.iter_mut() {
        let start = total;
        total += *end;
        *end = if positions.is_some() { start } else { total };
    }
    let (Some(positions), owners) = (positions, owners.unwrap_or_default()) else { return lists.finish() };
    for placed in [&mut *positions, &mut *owners] {
        placed.iter_mut().skip(total as usize).for_each(|unused| *unused = 0);
    }
    for list in 0..count {
        for position in lists.positions(list) {
            let Some(row) = lists.row(position) else { continue };
            let place = ends[row] as usize;
            ends[row] += 1;
            if let Some(slot) = positions.get_mut(place) {
                *slot = position as i64;
            }
            if let Some(slot) = owners.get_mut(place) {
                *slot = list as i64;
            }
        }
    }
    lists.finish()
}

pub fn owners(call: &Call) {
    // SAFETY: the result is fresh.
    let (ends, owners) = (elements::<i64>(call.read(0)), unsafe { elements_mut::<i64>(call.writes[0]) });
    let (mut start, len) = (0, owners.len());
    for (list, &end) in ends.iter().chain([&i64::MAX]).enumerate() {
        let end = (end.max(0) as usize).clamp(start, len);
        owners[start..end].fill(list as i64);
        start = end;
    }
}

pub fn merge(call: &Call) -> Result<()> {
    let [left, right] = [0, 1].map(|at| elements::<i64>(call.read(at)));
    // SAFETY: the results are fresh.
    let [left_places, right_places] = [0, 1].map(|at| unsafe { elements_mut::<i64>(call.writes[at]) });
    let fits = [left_places.len(), right_places.len()] == [left.len(), right.len()];
    ensure!(fits, Runtime, "expected a place for each key, got other numbers");
    let (mut i, mut j, mut place) = (0, 0, 0);
    // Both get this place, and the one that is not yet due is overwritten later. So there is no branch to mispredict.
    while i < left.len() && j < right.len() {
        (left_places[i], right_places[j]) = (place, place);
        (i, j, place) = (i + usize::from(left[i] <= right[j]), j + usize::from(right[j] <= left[i]), place + 1);
    }
    for slot in left_places[i..].iter_mut().chain(&mut right_places[j..]) {
        (*slot, place) = (place, place + 1);
    }
    Ok(())
}
