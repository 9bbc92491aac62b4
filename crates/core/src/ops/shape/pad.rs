//! Padding, as copies of blocks.

use smallvec::SmallVec;

use crate::backend::{Call, Movement, Primitive, Run, Source, submit, supports};
use crate::dtype::Scalar;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Geometry, MemoryFormat};
use crate::ops::pointwise::arithmetic::ADD;
use crate::ops::shape::view::existing_dim;
use crate::record::record;
use crate::strided::Snapshot;
use crate::tensor::Tensor;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Constant,
    Reflect,
    Replicate,
    Circular,
}

impl std::str::FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Mode> {
        Ok(match name {
            "constant" => Mode::Constant,
            "reflect" => Mode::Reflect,
            "replicate" => Mode::Replicate,
            "circular" => Mode::Circular,
            _ => bail!(NotImplemented, "expected the mode constant, reflect, replicate or circular, got {name:?}"),
        })
    }
}

/// How one dimension is padded.
#[derive(Clone)]
struct Margins {
    dim: usize,
    padded_len: usize,
    /// None is empty, and that of the input's own elements is the first.
    runs: SmallVec<[Run; 3]>,
}

/// What is left of `len` elements once the negative amounts are cut off.
fn cropped_len(len: i128, before: i128, after: i128) -> Result<i128> {
    let left = len + before.min(0) + after.min(0);
    ensure!(left >= 0, Runtime, "expected to cut at most {len} elements, got padding of {before} and {after}");
    Ok(left)
}

impl Margins {
    fn new(dim: usize, len: usize, amounts: [i64; 2], name: &str) -> Result<Margins> {
        let (mode, [mut before, mut after], mut len, mut first) =
            (name.parse()?, amounts.map(i128::from), len as i128, 0);
        // These cut before they pad. The others may mirror or repeat what they cut.
        if matches!(mode, Mode::Constant | Mode::Circular) {
            (len, first) = (cropped_len(len, before, after)?, -before.min(0));
            (before, after) = (before.max(0), after.max(0));
        }
        let most = match mode {
            Mode::Reflect => len - 1,
            Mode::Circular => len,
            Mode::Replicate if len == 0 => 0,
            _ => i128::MAX,
        };
        let wanted = before.max(after);
        ensure!(
            wanted <= most.max(0),
            Runtime,
            "expected {name} padding of at most {most} for a size of {len}, got {wanted}"
        );
        let padded_len = cropped_len(len + before.max(0) + after.max(0), before, after)?;
        // Here positions count from the input's first element.
        let (low, high, mut runs) = (-before, len + after, SmallVec::new());
        for (start, end) in [(low.max(0), high.min(len)), (low, high.min(0)), (low.max(len), high)] {
            let source = match mode {
                _ if start >= end => continue,
                _ if (0..len).contains(&start) => Some((start, 1)),
                Mode::Constant => None,
                Mode::Reflect => Some((if start < 0 { -start } else { 2 * (len - 1) - start }, -1)),
                Mode::Replicate => Some((start.clamp(0, len - 1), 0)),
                Mode::Circular => Some((if start < 0 { start + len } else { start - len }, 1)),
            };
            let source = source.map(|(position, step)| ((first + position) as usize, step));
            runs.push(Run { start: (start - low) as usize, len: (end - start) as usize, source });
        }
        Ok(Margins { dim, padded_len: padded_len.try_into().unwrap_or(usize::MAX), runs })
    }
}

/// Visits each block of the padded tensor, with where its elements lie in the input, unless they are the constant.
fn for_each_block(
    margins: &[Margins],
    [padded, input]: [Geometry; 2],
    visit: &mut dyn FnMut(Geometry, Option<Geometry>) -> Result<()>,
) -> Result<()> {
    let Some((&Margins { dim, ref runs, .. }, inner)) = margins.split_first() else {
        return visit(padded, Some(input));
    };
    for run in runs {
        let (mut window, mut part) = (padded.clone(), input.clone());
        window.narrow(dim, run.start, run.len);
        let Some((first, step)) = run.source else {
            visit(window, None)?;
            continue;
        };
        part.narrow(dim, first, run.len);
        part.strides[dim] *= step;
        for_each_block(inner, [window, part], visit)?;
    }
    Ok(())
}

/// Adds a block of a padded tensor to the elements that it copies, which it may show backwards or repeated.
fn add_block(total: &Snapshot, mut part: Geometry, mut values: Snapshot) -> Result<()> {
    let repeated: Dims = (0..part.ndim()).filter(|&dim| part.strides[dim] == 0 && part.sizes[dim] > 1).collect();
    if !repeated.is_empty() {
        repeated.iter().for_each(|&dim| part.sizes[dim] = 1);
        values = Tensor::from_snapshot(values).sum_to(part.sizes())?.snapshot()?;
    }
    let mut layout = Geometry::clone(&values);
    for dim in 0..part.ndim() {
        if part.strides[dim] < 0 {
            part.reverse(dim);
            layout.reverse(dim);
        }
    }
    let (total, values) = (total.laid_out(part)?, values.laid_out(layout)?);
    if total.try_movement(Movement::Accumulate, &[(&values).into()])? {
        return Ok(());
    }
    let add = Primitive::Map { map: &ADD.map, compute: total.dtype().computed() };
    submit(Call::new(add, &[&total], &[(&total).into(), (&values).into()]))
}

/// The padding of tensors of one shape.
#[derive(Clone)]
struct Padding {
    sizes: Dims,
    /// From the outermost dimension inwards, so that the constant fills long runs.
    margins: Vec<Margins>,
}

impl Padding {
    fn padded_sizes(&self) -> Dims {
        let mut sizes = self.sizes.clone();
        self.margins.iter().for_each(|margins| sizes[margins.dim] = margins.padded_len);
        sizes
    }

    fn snapshot_of(tensor: &Tensor, sizes: &[usize]) -> Result<Snapshot> {
        let values = tensor.snapshot()?;
        ensure!(values.sizes() == sizes, Runtime, "expected a tensor of shape {sizes:?}, got {}", values.shape());
        Ok(values)
    }

    fn write(&self, result: &Snapshot, values: &Snapshot, constant: Scalar) -> Result<()> {
        // A kernel may take over the margins of contiguous rows, and leave only blocks of whole ones.
        let (mut margins, mut splice) = (&self.margins[..], None);
        if let [outer @ .., last] = margins
            && result.strides[last.dim..] == [1]
        {
            let movement = Movement::Splice { runs: last.runs.clone(), constant };
            if supports(&Call::new(Primitive::Movement(&movement), &[], &[values.into()]))? {
                (margins, splice) = (outer, Some(movement));
            }
        }
        let count = margins.iter().fold(1, |count: usize, margins| count.saturating_mul(margins.runs.len()));
        // The constant's blocks are not cut any further.
        let has_constant = margins.iter().flat_map(|margins| &margins.runs).any(|run| run.source.is_none());
        let count = if has_constant { 2 * margins.len() + 1 } else { count };
        crate::storage::check_room(count, 3 * size_of::<Snapshot>())?;
        let (mut windows, mut parts) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for_each_block(margins, [Geometry::clone(result), Geometry::clone(values)], &mut |window, part| {
            windows.push(result.laid_out(window)?);
            parts.push(part.map(|part| values.laid_out(part)).transpose()?);
            Ok(())
        })?;
        let sources = parts.iter().map(|part| part.as_ref().map_or(Source::Number(constant), Source::Tensor));
        let Some(splice) = &splice else { return Snapshot::assign_all(&windows, sources) };
        let (writes, reads): (SmallVec<[_; 9]>, SmallVec<[_; 9]>) = (windows.iter().collect(), sources.collect());
        submit(Call::new(Primitive::Movement(splice), &writes, &reads))
    }

    fn apply(self, input: &Tensor, value: Scalar, format: Option<MemoryFormat>) -> Result<Tensor> {
        let values = Padding::snapshot_of(input, &self.sizes)?;
        value.check_fits(values.dtype())?;
        let layout = Geometry::in_format(&self.padded_sizes(), format)?;
        let result = Snapshot::allocate(layout, values.dtype(), values.device())?;
        if result.numel() > 0 && input.has_values() {
            self.write(&result, &values, value)?;
        }
        record("pad", &[input.into()], &[], Tensor::from_snapshot(result), move |context, _| {
            self.clone().fold(context.grad())
        })
    }

    /// The adjoint: adds each element of a padded tensor to the one that it copies.
    fn fold(self, padded: &Tensor) -> Result<Tensor> {
        let (values, format) = (Padding::snapshot_of(padded, &self.padded_sizes())?, padded.channels_last_format());
        let layout = Geometry::in_format(&self.sizes, format)?;
        let total = Snapshot::allocate(layout.clone(), values.dtype(), values.device())?;
        let mut is_empty = true;
        if values.numel() > 0 && padded.has_values() {
            for_each_block(&self.margins, [Geometry::clone(&values), layout], &mut |window, part| {
                let (Some(part), block) = (part, values.laid_out(window)?) else { return Ok(()) };
                if std::mem::take(&mut is_empty) {
                    let is_copy = part.strides().iter().all(|&stride| stride > 0);
                    if !is_copy || part.numel() < total.numel() {
                        total.assign(Source::Number(0.into()))?;
                    }
                    if is_copy {
                        return total.laid_out(part)?.assign(&block);
                    }
                }
                add_block(&total, part, block)
            })?;
        }
        if is_empty {
            total.assign(Source::Number(0.into()))?;
        }
        record("pad", &[padded.into()], &[], Tensor::from_snapshot(total), move |context, _| {
            self.clone().apply(context.grad(), false.into(), format)
        })
    }
}

impl Tensor {
    /// Pads one dimension at both ends; a constant is 0. With nothing to add, the result is a view.
    pub(crate) fn extended(&self, dim: i64, before: i64, after: i64, mode: &str) -> Result<Tensor> {
        let sizes = self.sizes();
        let axis = existing_dim(dim, sizes.len())?;
        let margins = Margins::new(axis, sizes[axis], [before, after], mode)?;
        match before.max(after) {
            1.. => Padding { sizes, margins: vec![margins] }.apply(self, false.into(), None),
            _ if margins.padded_len == sizes[axis] => Ok(self.clone()),
            _ => self.narrow(dim, -before, margins.padded_len as i64),
        }
    }

    /// A contiguous copy with a pair of `amounts` around each dimension, from the last backwards. Negative ones cut.
    pub(crate) fn pad(&self, amounts: &[i64], mode: &str, value: Scalar) -> Result<Tensor> {
        self.pad_as(amounts, mode, value, None)
    }

    /// [`Tensor::pad`], in another memory format.
    pub(crate) fn pad_as(
        &self,
        amounts: &[i64],
        mode: &str,
        value: Scalar,
        format: Option<MemoryFormat>,
    ) -> Result<Tensor> {
        let (sizes, (pairs, odd)) = (self.sizes(), amounts.as_chunks());
        let ndim = sizes.len();
        ensure!(
            odd.is_empty() && pairs.len() <= ndim,
            Runtime,
            "expected up to {ndim} pairs of amounts, got {amounts:?}"
        );
        ensure!(
            mode == "constant" || !value.is_nonzero(),
            Runtime,
            "expected no value with the mode {mode:?}, got {value}"
        );
        let mut margins = Vec::with_capacity(pairs.len());
        for (dim, &pair) in (0..ndim).rev().zip(pairs) {
            let found = Margins::new(dim, sizes[dim], pair, mode)?;
            if pair != [0, 0] {
                margins.push(found);
            }
        }
        margins.reverse();
        Padding { sizes, margins }.apply(self, value, format)
    }
}
