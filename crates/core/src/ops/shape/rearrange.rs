//! Copies whose elements are repeated, reordered or replaced.

use smallvec::SmallVec;

use crate::backend::Source;
use crate::error::Result;
use crate::geometry::{DimSet, Dims, Geometry, MemoryFormat, checked_sizes, wrap_dim};
use crate::ops::Options;
use crate::record::record;
use crate::strided::Snapshot;
use crate::tensor::Tensor;
use crate::tensor::graph::Context;

/// Copies `source` into `out`, rotated along each dimension by its shift, in two blocks for each that has one.
fn copy_rolled(out: &Snapshot, source: &Snapshot, shifts: &[usize]) -> Result<()> {
    let rolled = || shifts.iter().copied().enumerate().filter(|(_, shift)| *shift > 0);
    // There are no more blocks than elements.
    let count = 1usize << rolled().count();
    crate::storage::check_room(count, 2 * size_of::<Snapshot>())?;
    let (mut windows, mut parts) = (SmallVec::<[_; 2]>::new(), SmallVec::<[_; 2]>::new());
    for block in 0..count {
        let (mut window, mut part) = (Geometry::clone(out), Geometry::clone(source));
        for (bit, (dim, shift)) in rolled().enumerate() {
            let rest = out.sizes[dim] - shift;
            let (to, from, len) = if block >> bit & 1 == 0 { (shift, 0, rest) } else { (0, rest, shift) };
            window.narrow(dim, to, len);
            part.narrow(dim, from, len);
        }
        windows.push(out.laid_out(window)?);
        parts.push(source.laid_out(part)?);
    }
    Snapshot::assign_all(&windows, parts.iter().map(Source::Tensor))
}

/// The same elements with some dimensions split, which any strides allow.
fn split_as(values: &Snapshot, sizes: &[usize]) -> Result<Geometry> {
    let fits = Geometry::contiguous(sizes)?.numel() == values.numel();
    let layout = values.reshaped(sizes).filter(|_| fits);
    layout.ok_or_else(|| error!(Runtime, "expected a shape that splits into {sizes:?}, got {}", values.shape()))
}

impl Tensor {
    /// A contiguous copy, even of a contiguous tensor.
    pub(crate) fn packed_copy(&self) -> Result<Tensor> {
        self.copied_as(Options::default(), Some(MemoryFormat::Contiguous))
    }

    /// `reshaped`, with no view if it has that shape already.
    pub(crate) fn in_shape(&self, sizes: &[usize]) -> Result<Tensor> {
        if *self.sizes() == *sizes { Ok(self.clone()) } else { self.reshaped(sizes) }
    }

    /// A contiguous copy of `self` in the shape `single`, broadcast to `repeated`, in the shape `sizes`.
    pub(super) fn spread(&self, single: &[usize], repeated: &[usize], sizes: &[usize]) -> Result<Tensor> {
        if repeated.contains(&0) {
            let zeros = |context: &Context, _| context.grad().new_zeros(context.sizes(0));
            return record("repeat", &[self.into()], &[], Tensor::empty(sizes, self.options())?, zeros);
        }
        // A transpose costs more than a copy, so it is done once and not for each repeat.
        let layout = self.geometry();
        let is_transposed = layout.strides().last().is_some_and(|&step| step > 1) && layout.is_dense();
        let source = if is_transposed { self.contiguous()? } else { self.clone() };
        source.reshaped(single)?.broadcast_to(repeated)?.packed_copy()?.reshaped(sizes)
    }

    pub fn flip(&self, dims: &[i64]) -> Result<Tensor> {
        self.flip_into(dims, MemoryFormat::Preserve)
    }

    fn flip_into(&self, dims: &[i64], format: MemoryFormat) -> Result<Tensor> {
        let values = self.snapshot()?;
        let flipped = DimSet::new(dims, values.ndim())?;
        let result = Snapshot::allocate(values.packed_as(format)?, values.dtype(), values.device())?;
        let reversed = values.view(|geometry| {
            (0..geometry.ndim()).filter(|&dim| flipped.contains(dim)).for_each(|dim| geometry.reverse(dim));
            Ok(())
        })?;
        result.assign(&reversed)?;
        // The gradient of a contiguous input ends up contiguous, so one pass both flips and reorders it.
        let format = if values.is_contiguous() { MemoryFormat::Contiguous } else { MemoryFormat::Preserve };
        let (dims, result) = (Dims::from_slice(dims), Tensor::from_snapshot(result));
        record("flip", &[self.into()], &[], result, move |context, _| context.grad().flip_into(&dims, format))
    }

    /// With no `dims`, rolls the flattened elements.
    pub fn roll(&self, shifts: &[i64], dims: &[i64]) -> Result<Tensor> {
        if dims.is_empty() && shifts.len() == 1 {
            return self.in_shape(&[self.numel()])?.roll(shifts, &[0])?.in_shape(&self.sizes());
        }
        ensure!(
            !shifts.is_empty() && shifts.len() == dims.len(),
            Runtime,
            "expected a shift for each of {dims:?}, got {shifts:?}"
        );
        let values = self.snapshot()?;
        let mut totals = Dims::from_elem(0, values.ndim());
        for (&shift, &dim) in shifts.iter().zip(dims) {
            let dim = crate::ops::shape::view::existing_dim(dim, values.ndim())?;
            let size = values.sizes[dim].max(1);
            totals[dim] = (totals[dim] + shift.rem_euclid(size as i64) as usize) % size;
        }
        let layout = Geometry::in_format(values.sizes(), self.channels_last_format())?;
        let result = Snapshot::allocate(layout, values.dtype(), values.device())?;
        if result.numel() > 0 && self.has_values() {
            copy_rolled(&result, &values, &totals)?;
        }
        record("roll", &[self.into()], &[], Tensor::from_snapshot(result), move |context, _| {
            let (dims, back): (Dims<_>, Dims<_>) = (0..).zip(totals.iter().map(|&shift| -(shift as i64))).unzip();
            context.grad().roll(&back, &dims)
        })
    }

    /// Turns by `k` quarters, from the first of `dims` towards the second.
    pub fn rot90(&self, k: i64, dims: &[i64]) -> Result<Tensor> {
        let ndim = self.ndim();
        let plane = <[i64; 2]>::try_from(dims).ok().filter(|_| ndim >= 2 && DimSet::new(dims, ndim).is_ok());
        let Some([a, b]) = plane else {
            bail!(Runtime, "expected two different dimensions of the {ndim} there are, got {dims:?}")
        };
        match k.rem_euclid(4) {
            0 => self.packed_copy(),
            1 => self.flip(&[b])?.transpose(a, b),
            2 => self.flip(dims),
            _ => self.flip(&[a])?.transpose(a, b),
        }
    }

    pub fn repeat(&self, repeats: &[i64]) -> Result<Tensor> {
        ensure!(
            repeats.len() >= self.ndim(),
            Runtime,
            "expected a count for each of {} dimensions, got {repeats:?}",
            self.ndim()
        );
        let (repeats, sizes) = (checked_sizes(repeats)?, self.with_rank(repeats.len())?.sizes());
        let (mut single, mut tiled) = (Dims::new(), Dims::new());
        for (&count, &size) in repeats.iter().zip(&sizes) {
            for (own, total) in [(1, count), (size, size)].into_iter().filter(|(_, total)| *total != 1) {
                single.push(own);
                tiled.push(total);
            }
        }
        Geometry::contiguous(&tiled)?;
        let result: Dims = repeats.iter().zip(&sizes).map(|(count, size)| count * size).collect();
        self.spread(&single, &tiled, &result)
    }

    /// Like `repeat`, but missing leading counts are 1.
    pub fn tile(&self, repeats: &[i64]) -> Result<Tensor> {
        self.repeat(&[&vec![1; self.ndim().saturating_sub(repeats.len())], repeats].concat())
    }

    /// Matrices with the last dimension's values on a diagonal, and zeros elsewhere.
    pub fn diag_embed(&self, offset: i64, rows: i64, columns: i64) -> Result<Tensor> {
        let mut sizes = self.sizes();
        let Some(len) = sizes.pop() else { bail!(Index, "expected at least one dimension, got a 0-dim tensor") };
        let (a, b) = (wrap_dim(rows, sizes.len() + 2)?, wrap_dim(columns, sizes.len() + 2)?);
        ensure!(a != b, Runtime, "expected two different dimensions, got {a} twice");
        [a.min(b), a.max(b)]
            .into_iter()
            .for_each(|dim| sizes.insert(dim, len.saturating_add(offset.unsigned_abs() as usize)));
        let result = self.new_zeros(&sizes)?;
        result.diagonal(offset, rows, columns)?.copy_from(&self.detach())?;
        record("diag_embed", &[self.into()], &[], result, move |context, _| {
            context.grad().diagonal(offset, rows, columns)
        })
    }

    /// A matrix from a vector, or a copy of a matrix's diagonal.
    pub fn diag(&self, offset: i64) -> Result<Tensor> {
        match self.ndim() {
            1 => self.diag_embed(offset, -2, -1),
            2 => self.diagonal(offset, 0, 1)?.copied(),
            ndim => bail!(Runtime, "expected a vector or a matrix, got {ndim} dimensions"),
        }
    }

    /// Writes to all of this part of a fresh tensor.
    fn replace_by(&self, source: &Tensor) -> Result<()> {
        self.device().check_same(source.device())?;
        let (own, given) = (self.sizes(), source.sizes());
        ensure!(own == given, Runtime, "expected src of shape {own:?}, got {given:?}");
        self.copy_from(source).map(drop)
    }

    /// A copy in which `source` replaces the part that `part` views. Of a gradient, it is given a contiguous
    /// copy to write to, or the gradient itself to read.
    pub(crate) fn with_part(
        &self,
        source: &Tensor,
        part: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let result = self.detach().copied()?;
        part(&result)?.replace_by(&source.detach())?;
        record("slice_scatter", &[self.into(), source.into()], &[], result, move |context, input| match input {
            0 => context.grad().packed_copy().and_then(|kept| part(&kept)?.fill(0).map(|_| kept)),
            _ => part(context.grad()),
        })
    }

    /// A copy in which `source` replaces a part of the storage. An `offset` of `None` is this tensor's own.
    pub(crate) fn with_strided_part(
        &self,
        source: &Tensor,
        sizes: &[usize],
        strides: &[isize],
        offset: Option<usize>,
    ) -> Result<Tensor> {
        let whole = if self.geometry().may_overlap_itself() { self.packed_copy()? } else { self.clone() };
        let own = whole.geometry();
        let part = whole.detach().strided(sizes, strides, offset.unwrap_or(own.offset()))?.geometry();
        // A stand-in for the stretch of the storage that either reaches.
        let end = [&own, &part].map(|layout| layout.span().map_or(0, |span| span.end)).into_iter().max().unwrap_or(0);
        let start = own.offset().min(part.offset());
        let lay = |memory: &Tensor, layout: &crate::Geometry| {
            memory.strided(layout.sizes(), layout.strides(), layout.offset() - start)
        };
        if own.is_contiguous() && own.span() == Some(start..end) {
            return whole.with_part(source, move |whole| {
                let whole = whole.contiguous()?;
                whole.strided(part.sizes(), part.strides(), whole.geometry().offset() + part.offset() - start)
            });
        }
        let memory = self.new_zeros(&[end.saturating_sub(start)])?;
        lay(&memory, &own)?.copy_from(&whole)?;
        lay(&memory, &part)?.replace_by(source)?;
        lay(&memory, &own)?.copied()
    }

    /// Splits the dimensions into `parts`, reorders those, and joins them again as `joined`, in this image format.
    fn rearranged(&self, parts: &[usize], order: Dims, joined: &[usize]) -> Result<Tensor> {
        let values = self.snapshot()?;
        let mut source = split_as(&values, parts)?;
        source.pick(order.iter().copied());
        let layout = Geometry::in_format(joined, self.channels_last_format())?;
        let (result, parts) = (Snapshot::allocate(layout, values.dtype(), values.device())?, source.sizes.clone());
        result.laid_out(split_as(&result, &parts)?)?.assign(&values.laid_out(source)?)?;
        record("shuffle", &[self.into()], &[], Tensor::from_snapshot(result), move |context, _| {
            let mut inverse = order.clone();
            order.iter().enumerate().for_each(|(position, &dim)| inverse[dim] = position);
            context.grad().rearranged(&parts, inverse, context.sizes(0))
        })
    }

    /// [`Tensor::rearranged`] for the last three dimensions.
    fn shuffled(&self, parts: [usize; 5], order: [usize; 5], joined: [usize; 3]) -> Result<Tensor> {
        let sizes = self.sizes();
        let batch = &sizes[..sizes.len().saturating_sub(3)];
        let order = (0..batch.len()).chain(order.map(|dim| batch.len() + dim)).collect();
        self.rearranged(&[batch, &parts].concat(), order, &[batch, &joined].concat())
    }

    fn image_sizes(&self, factor: i64) -> Result<[usize; 4]> {
        let [.., channels, height, width] = self.sizes()[..] else {
            bail!(Runtime, "expected at least 3 dimensions, got {}", self.ndim())
        };
        ensure!((1..1 << 31).contains(&factor), Runtime, "expected a factor from 1 to 2^31, got {factor}");
        Ok([channels, height, width, factor as usize])
    }

    /// Trades channels for `factor` times the height and width.
    pub fn pixel_shuffle(&self, factor: i64) -> Result<Tensor> {
        let [channels, height, width, r] = self.image_sizes(factor)?;
        ensure!(channels % (r * r) == 0, Runtime, "expected channels divisible by {}, got {channels}", r * r);
        let joined = [channels / (r * r), height.saturating_mul(r), width.saturating_mul(r)];
        self.shuffled([joined[0], r, r, height, width], [0, 3, 1, 4, 2], joined)
    }

    pub fn pixel_unshuffle(&self, factor: i64) -> Result<Tensor> {
        let [channels, height, width, r] = self.image_sizes(factor)?;
        ensure!(
            height % r == 0 && width % r == 0,
            Runtime,
            "expected a height and width divisible by {r}, got {height} and {width}"
        );
        let joined = [channels.saturating_mul(r * r), height / r, width / r];
        self.shuffled([channels, height / r, r, width / r, r], [0, 2, 4, 1, 3], joined)
    }

    /// Interleaves the channels of `groups` groups.
    pub fn channel_shuffle(&self, groups: i64) -> Result<Tensor> {
        let sizes = self.sizes();
        ensure!(sizes.len() > 2, Runtime, "expected at least 3 dimensions, got {}", sizes.len());
        let channels = sizes[1] as i64;
        ensure!(
            groups > 0 && channels % groups == 0,
            Runtime,
            "expected groups that divide {channels} channels, got {groups}"
        );
        let parts = [&[sizes[0], groups as usize, (channels / groups) as usize], &sizes[2..]].concat();
        self.rearranged(&parts, [0, 2, 1].into_iter().chain(3..parts.len()).collect(), &sizes)
    }
}
