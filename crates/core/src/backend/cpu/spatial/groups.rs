//! Sums over the channels of some images, and affine maps of them: the passes that every normalisation is made of.

use std::ops::Range;
use std::slice;
use std::sync::OnceLock;

use super::group_loops::{BAND, Brain, Stored, add_across, add_brain, for_parts, line, map_line, sum_along};
use super::planes::{Block, Planes, Room, transfer};
use crate::backend::cpu::gemm::{Matrix, blocks};
use crate::backend::cpu::grid::Grid;
use crate::dtype::{Element, bf16};
use crate::formula::simd::vectorised;
use crate::formula::vmath::Real;
use crate::parallel;

/// The elements that are converted at a time.
const TILE: usize = 1 << 13;
/// Sums are taken in pieces of at least this many elements, and in no more than so many pieces.
const PIECE: usize = 1 << 16;
const MOST_PIECES: usize = 64;
/// A unit of at most this many elements stays in the cache from one pass to the next.
const CACHED: usize = 1 << 16;
/// A piece has sums of its own for every channel, which this many rows repay.
const PIECE_ROWS: usize = 128;

/// Some channels of some images, whose statistics need no others.
pub struct Unit {
    pub images: Range<usize>,
    pub channels: Range<usize>,
    pub pixels: usize,
    /// If the vectors run across the channels, how many of the operands' neighbouring channels make up one of these.
    pub interleaved: Option<usize>,
    /// Otherwise the centres are 0, and the first of each pair of sums may be left out.
    pub is_centred: bool,
}

/// How a unit is cut into tiles, and those into lines for the vector loops.
struct Tiles<'a> {
    unit: &'a Unit,
    /// The operands' channels.
    channels: Range<usize>,
    /// The channels and pixels of a tile, and the tiles that cover those of an image.
    steps: [usize; 2],
    counts: [usize; 2],
    /// The short rows of an interleaved tile that make one line.
    fold: usize,
}

impl Unit {
    fn numel(&self) -> usize {
        self.images.len() * self.channels.len() * self.interleaved.unwrap_or(1) * self.pixels
    }

    fn tiles(&self) -> Tiles<'_> {
        let repeat = self.interleaved.unwrap_or(1);
        let channels = self.channels.start * repeat..self.channels.end * repeat;
        let (width, mut fold) = (channels.len(), 1);
        let steps = if self.interleaved.is_some() {
            fold = (256 / width).min(self.pixels / 16).max(1);
            [width, (TILE / width).max(16).next_multiple_of(if fold == 1 { BAND } else { fold })]
        } else {
            [(TILE / self.pixels).max(1), TILE]
        };
        Tiles { unit: self, channels, steps, counts: [width.div_ceil(steps[0]), self.pixels.div_ceil(steps[1])], fold }
    }

    /// Stands for an operand within this unit. If it has to be converted and is small, that is done once, for all passes.
    ///
    /// # Safety
    /// The operand has this unit. The result is valid until `room` is used again.
    pub unsafe fn staged<T: Element>(&self, operand: &Planes, room: &mut Room) -> Planes {
        let (channels, is_interleaved) = (self.tiles().channels, self.interleaved.is_some());
        let block = |image: usize| operand.block(image, &channels, &(0..self.pixels), is_interleaved);
        let first = block(self.images.start);
        let is_usable = first.rows::<T>(false).is_some() || !is_interleaved && first.rows::<bf16>(false).is_some();
        if self.numel() > CACHED || is_usable {
            return *operand;
        }
        let rows = Grid::packed(room.bytes(self.numel(), T::DTYPE), T::DTYPE, first.width);
        let image = rows.pitch * first.height as isize;
        for (at, own) in self.images.clone().enumerate() {
            // SAFETY: the caller's promise, and there is room for every image.
            unsafe { transfer(rows.shifted(at as isize * image), block(own).grid, first.width, first.height) };
        }
        let grid = if is_interleaved { rows.transposed() } else { rows };
        let before = self.images.start as isize * image + channels.start as isize * grid.pitch;
        Planes { grid: grid.shifted(-before), image, ..*operand }
    }

    /// For each channel, with `gap` for a value less the channel's centre: the sums of `gap` and its square, or those
    /// of `grad` and its product with `gap`. The order of the terms depends only on the unit.
    ///
    /// # Safety
    /// The operands have this unit.
    pub unsafe fn sums<T: Real + Element>(
        &self,
        values: &Planes,
        grad: Option<&Planes>,
        centres: &[f64],
    ) -> Vec<[f64; 2]> {
        let tiles = self.tiles();
        let least = if self.interleaved.is_some() { PIECE.max(PIECE_ROWS * tiles.channels.len()) } else { PIECE };
        let step = tiles.count().div_ceil((self.numel() / least).clamp(1, MOST_PIECES));
        let piece = |at: usize| at * step..tiles.count().min((at + 1) * step);
        // SAFETY: the caller's promise.
        let sums = |at: usize| unsafe { tiles.sums::<T>(piece(at), values, grad, centres) };
        if step == tiles.count() {
            return sums(0);
        }
        let pieces: Vec<_> = (0..tiles.count().div_ceil(step)).map(|_| OnceLock::new()).collect();
        parallel::run(pieces.len(), 2 * self.numel(), &|at| _ = pieces[at].set(sums(at)));
        let pieces = pieces.into_iter().filter_map(OnceLock::into_inner);
        let add = |mut totals: Vec<[f64; 2]>, piece: Vec<[f64; 2]>| {
            totals.iter_mut().zip(piece).for_each(|(total, [a, b])| *total = [total[0] + a, total[1] + b]);
            totals
        };
        pieces.reduce(add).expect("there are several")
    }

    /// Writes `(values - centre) * slope + shift + grad * scale`, with those four factors for each channel.
    ///
    /// # Safety
    /// The operands have this unit, and that of `out` is the caller's to write.
    pub unsafe fn map<T: Real + Element>(
        &self,
        out: &Planes,
        values: &Planes,
        grad: Option<&Planes>,
        factors: &[[T; 4]],
    ) {
        let tiles = self.tiles();
        // Halving is exact, and keeps the difference in range.
        let scales = [-0.5, 2.0, 1.0, 1.0].map(T::nearest);
        let columns = [0, 1, 2, 3].map(|at| match at < 3 || grad.is_some() {
            true => tiles.spread(|channel| factors[channel][at] * scales[at]),
            false => Vec::new(),
        });
        // The next unit arrives while this one is written.
        let fetches = self.images.len() == 1 && (TILE..=CACHED).contains(&self.numel());
        let next = values.grid.pitch * self.channels.len() as isize;
        parallel::for_ranges(tiles.count(), 2 * self.numel(), &|own| {
            let mut rooms = <[Room; 3]>::default();
            for index in own {
                let (first, block) = tiles.tile(index);
                let (target, packed) = (block(out), tiles.fold > 1);
                let (blocks, ahead) = ([target, block(values), block(grad.unwrap_or(values))], fetches.then_some(next));
                // SAFETY: the caller's promise, and each task has its own tiles.
                unsafe {
                    if const { size_of::<T>() == size_of::<f32>() }
                        && let Some(rows) = tiles.brain_rows::<T, 3>(blocks)
                    {
                        tiles.map::<T, Brain>((first, target), rows.map(Matrix::cast), grad.is_some(), &columns, ahead);
                        continue;
                    }
                    let (results, inputs) = (rooms[0].rows_for::<T>(target, packed), rooms[1].read(blocks[1], packed));
                    let grads = if grad.is_some() { rooms[2].read(blocks[2], packed) } else { inputs };
                    tiles.map::<T, T>((first, target), [results, inputs, grads], grad.is_some(), &columns, ahead);
                    target.copy_from(results);
                }
            }
        });
    }
}

impl Tiles<'_> {
    fn count(&self) -> usize {
        self.unit.images.len() * self.counts[0] * self.counts[1]
    }

    /// A tile's first channel within the unit, and what finds the tile in an operand.
    #[inline]
    fn tile(&self, index: usize) -> (usize, impl Fn(&Planes) -> Block + use<>) {
        let (rest, pixel) = (index / self.counts[1], index % self.counts[1] * self.steps[1]);
        let (image, first) = (self.unit.images.start + rest / self.counts[0], rest % self.counts[0] * self.steps[0]);
        let start = self.channels.start + first;
        let channels = start..self.channels.end.min(start + self.steps[0]);
        let (pixels, interleaved) =
            (pixel..self.unit.pixels.min(pixel + self.steps[1]), self.unit.interleaved.is_some());
        (first, move |planes: &Planes| planes.block(image, &channels, &pixels, interleaved))
    }

    /// [`Unit::map`] on one tile. It fetches the values that lie so many bytes `ahead`.
    ///
    /// # Safety
    /// The matrices have the tile's shape, and the first is the caller's to write.
    unsafe fn map<T: Real, S: Stored<T>>(
        &self,
        (first, tile): (usize, Block),
        [results, inputs, grads]: [Matrix<S>; 3],
        has_grad: bool,
        columns: &[Vec<T>; 4],
        ahead: Option<isize>,
    ) {
        let ([a, b, c, _], d) = (columns, &columns[2 + usize::from(has_grad)]);
        let (lines, is_interleaved) = (self.lines(tile), self.unit.interleaved.is_some());
        vectorised(
            #[inline(always)]
            |isa| {
                for (row, len) in lines {
                    // SAFETY: the caller's promise.
                    let (out, values, grads) = unsafe {
                        let grads = has_grad.then(|| line(grads, row, len));
                        (slice::from_raw_parts_mut(results.at(row, 0), len), line(inputs, row, len), grads)
                    };
                    if is_interleaved {
                        let (a, b, c, d) = (&a[..len], &b[..len], &c[..len], &d[..len]);
                        map_line(isa, out, values, grads, |at| [a[at], b[at], c[at]], |at| d[at]);
                        continue;
                    }
                    let (own, scale) = ([a[first + row], b[first + row], c[first + row]], d[first + row]);
                    for_parts(
                        len,
                        ahead.map(|bytes| values.as_ptr().wrapping_byte_offset(bytes)).as_slice(),
                        #[inline(always)]
                        |part| {
                            let grads = grads.map(|grads| &grads[part.clone()]);
                            map_line(isa, &mut out[part.clone()], &values[part], grads, |_| own, |_| scale)
                        },
                    );
                }
            },
        )
    }

    /// Adds the sums of each row, which is part of one channel.
    ///
    /// # Safety
    /// The matrices have a row of `len` elements for each centre.
    unsafe fn add_rows<T: Real, S: Stored<T>>(
        [firsts, seconds]: [&mut [f64]; 2],
        rows: [Matrix<S>; 2],
        len: usize,
        centres: &[f64],
        has_grad: bool,
    ) {
        vectorised(
            #[inline(always)]
            |isa| {
                for (at, &centre) in centres.iter().enumerate() {
                    // SAFETY: the caller's promise.
                    let (values, grads) = unsafe { (line(rows[0], at, len), line(rows[1], at, len)) };
                    let [a, b] = match has_grad {
                        true => sum_along::<T, S, true>(isa, values, grads, centre),
                        false => sum_along::<T, S, false>(isa, values, grads, centre),
                    };
                    (firsts[at], seconds[at]) = (firsts[at] + a, seconds[at] + b);
                }
            },
        )
    }

    /// The rows of some blocks, if each is one line of `bfloat16`.
    #[inline]
    fn brain_rows<T, const N: usize>(&self, blocks: [Block; N]) -> Option<[Matrix<bf16>; N]> {
        let rows = blocks.map(|block| block.rows::<bf16>(false));
        let suits = size_of::<T>() == size_of::<f32>() && self.fold == 1;
        (suits && rows.iter().all(Option::is_some)).then(|| rows.map(Option::unwrap))
    }

    /// The first row and the length of each line of a tile.
    #[inline(always)]
    fn lines(&self, Block { width, height, .. }: Block) -> impl Iterator<Item = (usize, usize)> + use<> {
        blocks(height, self.fold).map(move |(row, rows)| (row, rows * width))
    }

    /// A value for each channel, repeated for each of its places in a line if the channels are interleaved.
    #[inline]
    fn spread<T: Copy>(&self, value: impl Fn(usize) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.channels.len() * self.fold);
        match self.unit.interleaved {
            None | Some(1) => values.extend((0..self.channels.len()).map(value)),
            Some(repeat) => (0..self.unit.channels.len()).for_each(|at| values.resize((at + 1) * repeat, value(at))),
        }
        (1..self.fold).for_each(|_| values.extend_from_within(..self.channels.len()));
        values
    }

    /// # Safety
    /// As for [`Unit::sums`].
    unsafe fn sums<T: Real + Element>(
        &self,
        own: Range<usize>,
        values: &Planes,
        grad: Option<&Planes>,
        centres: &[f64],
    ) -> Vec<[f64; 2]> {
        let (centres, mut rooms) = (self.spread(|channel| centres[channel]), <[Room; 2]>::default());
        let mut sums = vec![0.0; 2 * centres.len()];
        let (firsts, seconds) = sums.split_at_mut(centres.len());
        for index in own {
            let ((first, block), packed) = (self.tile(index), self.fold > 1);
            let operands @ [Block { width, height, .. }, _] = [block(values), block(grad.unwrap_or(values))];
            let (brain_rows, has_grad) = (self.brain_rows::<T, 2>(operands), grad.is_some());
            // SAFETY: the caller's promise.
            unsafe {
                let mut read = || {
                    let inputs = rooms[0].read::<T>(operands[0], packed);
                    [inputs, if has_grad { rooms[1].read(operands[1], packed) } else { inputs }]
                };
                if self.unit.interleaved.is_none() {
                    let (sums, centres) = ([&mut firsts[first..], &mut seconds[first..]], &centres[first..][..height]);
                    match brain_rows {
                        Some(rows) if const { size_of::<T>() == size_of::<f32>() } => {
                            Self::add_rows::<T, Brain>(sums, rows.map(Matrix::cast), width, centres, has_grad)
                        }
                        _ => Self::add_rows::<T, T>(sums, read(), width, centres, has_grad),
                    }
                    continue;
                }
                if let Some(rows) = brain_rows.filter(|_| height.is_multiple_of(BAND)) {
                    add_brain([firsts, seconds], rows, height, &centres, has_grad, self.unit.is_centred);
                    continue;
                }
                let (lines, rows, banded) =
                    (self.lines(operands[0]), read(), if packed { 0 } else { height / BAND * BAND });
                vectorised(
                    #[inline(always)]
                    |isa| {
                        let from = |row: usize| rows.map(|rows| rows.starting_at(row, 0));
                        for row in (0..banded).step_by(BAND) {
                            let sums = [&mut *firsts, &mut *seconds];
                            match has_grad {
                                true => add_across::<T, T, true, BAND>(isa, sums, from(row), &centres, |x| x),
                                false => add_across::<T, T, false, BAND>(isa, sums, from(row), &centres, |x| x),
                            }
                        }
                        for (row, len) in lines.filter(|&(row, _)| row >= banded) {
                            let (sums, centres) = ([&mut *firsts, &mut *seconds], &centres[..len]);
                            match has_grad {
                                true => add_across::<T, T, true, 1>(isa, sums, from(row), centres, |x| x),
                                false => add_across::<T, T, false, 1>(isa, sums, from(row), centres, |x| x),
                            }
                        }
                    },
                );
            }
        }
        let (repeat, width) = (self.unit.interleaved.unwrap_or(1), self.channels.len());
        let mut totals = vec![[0.0; 2]; self.unit.channels.len()];
        for line in 0..self.fold {
            for (channel, total) in totals.iter_mut().enumerate() {
                for at in line * width + channel * repeat..line * width + (channel + 1) * repeat {
                    *total = [total[0] + firsts[at], total[1] + seconds[at]];
                }
            }
        }
        totals
    }
}
