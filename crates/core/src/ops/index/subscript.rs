//! Python's `tensor[...]`: basic, advanced and boolean indexing.

use std::ops::Range;

use smallvec::SmallVec;

use super::gather::places::{Coordinate, Places, subscript_positions};
use crate::backend::{Combiner, IndexedDim};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::geometry::{Dims, Geometry, broadcast_shapes, wrap_index};
use crate::record::Out;
use crate::storage::Device;
use crate::tensor::{Operand, Tensor};

/// One item between the brackets.
#[derive(Clone, Debug)]
pub enum Index {
    Int(i64),
    Slice {
        start: Option<i64>,
        stop: Option<i64>,
        step: i64,
    },
    NewAxis,
    Ellipsis,
    Bool(bool),
    /// Integer positions, or a mask over as many dimensions as it has.
    Tensor(Tensor),
}

impl Index {
    pub const ALL: Index = Index::Slice { start: None, stop: None, step: 1 };

    fn is_advanced(&self) -> bool {
        matches!(self, Index::Bool(_) | Index::Tensor(_))
    }

    fn makes_view(&self) -> bool {
        !matches!(self, Index::Bool(_) | Index::Tensor(_) | Index::Slice { step: ..0, .. })
    }

    /// How many dimensions of the indexed tensor it takes.
    #[inline]
    fn consumes(&self) -> usize {
        match self {
            Index::Tensor(mask) if mask.dtype() == DType::Bool => mask.ndim(),
            Index::Int(_) | Index::Slice { .. } | Index::Tensor(_) => 1,
            Index::NewAxis | Index::Ellipsis | Index::Bool(_) => 0,
        }
    }

    /// Makes every mask a `bool` tensor, and a 0-dim integer tensor an integer.
    fn normalised(&self, like: &Tensor) -> Result<Index> {
        // As in PyTorch, an index in host memory serves a tensor on any device.
        let beside = |index: &Tensor, dtype| -> Result<Index> {
            if index.device() != Device::Cpu && index.ndim() > 0 {
                like.device().check_same(index.device())?;
            }
            // A mask keeps its values beside `meta`, since they give the size of the result.
            let device = if dtype == DType::Bool && !like.has_values() { index.device() } else { like.device() };
            Ok(Index::Tensor(index.to(like.options().with_dtype(dtype).with_device(device), None, false)?.detach()))
        };
        Ok(match self {
            &Index::Bool(value) => {
                let device = if like.has_values() { like.device() } else { Device::Cpu };
                Index::Tensor(Tensor::full(
                    &[],
                    value.into(),
                    like.options().with_dtype(DType::Bool).with_device(device),
                )?)
            }
            Index::Tensor(tensor) => match tensor.dtype() {
                DType::Bool | DType::U8 => beside(tensor, DType::Bool)?,
                dtype if dtype.is_inexact() => {
                    bail!(Index, "expected an integer or bool tensor as an index, got {dtype}")
                }
                DType::U64 if crate::ops::host::is_violated(&tensor.le(i64::MAX)?)? => {
                    bail!(Index, "expected indices below 2^63, got a larger one")
                }
                _ if tensor.ndim() == 0 && !tensor.is_batched() => {
                    Index::Int(tensor.item_for(like)?.map_or(0, i64::from_scalar))
                }
                _ => beside(tensor, DType::I64)?,
            },
            basic => basic.clone(),
        })
    }
}

/// The elements of a slice with a negative step, in their own order.
#[cold]
fn slice_forwards(geometry: &mut Geometry, dim: usize, start: Option<i64>, stop: Option<i64>, step: i64) -> Result<()> {
    let (size, step) = (geometry.sizes[dim] as i64, step.saturating_neg());
    let bounded = |bound: i64| (if bound < 0 { bound + size } else { bound }).clamp(-1, size - 1);
    let (last, before) = (start.map_or(size - 1, bounded), stop.map_or(-1, bounded));
    let first = if last > before { last - (last - before - 1) / step * step } else { last + 1 };
    geometry.slice(dim, Some(first), Some(last + 1), step)
}

/// Applies the basic indices, but for the order of a negative step. `unfinished` learns which dimensions each such
/// slice, and each tensor index, is left with.
#[inline(always)]
fn apply_basic(
    geometry: &mut Geometry,
    indices: &[Index],
    mut unfinished: impl FnMut(Range<usize>, &Index),
) -> Result<()> {
    let (ndim, consumed) = (geometry.ndim(), indices.iter().map(Index::consumes).sum::<usize>());
    ensure!(consumed <= ndim, Index, "expected at most {ndim} indices for shape {}, got {consumed}", geometry.shape());
    let (mut dim, mut original, mut unclaimed) = (0, 0, Some(ndim - consumed));
    for index in indices {
        let (taken, left) = match index {
            &Index::Int(position) => {
                geometry.select(dim, wrap_index(position, geometry.sizes[dim], original)?);
                (1, 0)
            }
            &Index::Slice { start, stop, step } if step < 0 => {
                unfinished(dim..dim + 1, index);
                slice_forwards(geometry, dim, start, stop, step).map(|()| (1, 1))?
            }
            &Index::Slice { start, stop, step } => geometry.slice(dim, start, stop, step).map(|()| (1, 1))?,
            Index::NewAxis | Index::Bool(_) => geometry.unsqueeze(dim).map(|()| (0, 1))?,
            Index::Ellipsis => match unclaimed.take() {
                Some(count) => (count, count),
                None => bail!(Index, "expected at most one ellipsis, got more"),
            },
            Index::Tensor(_) => {
                unfinished(dim..dim + index.consumes(), index);
                (index.consumes(), index.consumes())
            }
        };
        (original, dim) = (original + taken, dim + left);
    }
    Ok(())
}

/// The tensor indices of a subscript, reduced to one tensor of positions.
struct Selection {
    /// A view in which the indexed dimensions are neighbours.
    view: Tensor,
    places: Places,
    positions: Tensor,
    /// The shape of the selected values.
    sizes: Dims,
    /// Their dimensions that run backwards.
    reversed: Dims<i64>,
}

/// A subscript after its basic indices.
struct Partial {
    view: Tensor,
    sizes: Dims,
    advanced: Vec<(Range<usize>, Tensor)>,
    /// The view's dimensions that should run backwards.
    reversed: Dims<i64>,
}

fn are_adjacent(advanced: &[(Range<usize>, Tensor)]) -> bool {
    advanced.windows(2).all(|pair| pair[0].0.end == pair[1].0.start)
}

fn flipped(tensor: Tensor, dims: &[i64]) -> Result<Tensor> {
    if dims.is_empty() { Ok(tensor) } else { tensor.flip(dims) }
}

impl Partial {
    fn new(tensor: &Tensor, indices: &[Index]) -> Result<Partial> {
        let indices = indices.iter().map(|index| index.normalised(tensor)).collect::<Result<Vec<_>>>()?;
        let (whole, mut advanced, mut reversed) = (tensor.geometry(), Vec::new(), Dims::new());
        let mut part = whole.clone();
        apply_basic(&mut part, &indices, |dims, index| match index {
            Index::Tensor(index) => advanced.push((dims, index.clone())),
            _ => reversed.push(dims.start as i64),
        })?;
        // A view of everything would only cost the gradient a copy.
        let needs_view = part != whole || advanced.is_empty() || !are_adjacent(&advanced);
        let view =
            if needs_view { tensor.basic_index(&indices)? } else { tensor.check_dense().map(|()| tensor.clone())? };
        let sizes = part.sizes;
        ensure!(view.sizes() == sizes, Runtime, "expected a tensor that keeps its shape during the call, got another");
        for (dims, mask) in advanced.iter().filter(|(_, index)| index.dtype() == DType::Bool) {
            let covered = &sizes[dims.clone()];
            ensure!(*mask.sizes() == *covered, Index, "expected a mask of shape {covered:?}, got {:?}", mask.sizes());
        }
        Ok(Partial { view, sizes, advanced, reversed })
    }

    /// `assigned` is the shape of the values to be written, which tells how many elements a mask on `meta` selects.
    fn select(self, assigned: Option<&[usize]>) -> Result<Selection> {
        let Partial { view, sizes, advanced, reversed } = self;
        // Indices that stand side by side keep their place; otherwise their dimensions go first.
        let are_adjacent = are_adjacent(&advanced);
        let indexed: Dims = advanced.iter().flat_map(|(dims, _)| dims.clone()).collect();
        let others: Dims = (0..sizes.len()).filter(|dim| !indexed.contains(dim)).collect();
        let dim = if are_adjacent { advanced[0].0.start } else { 0 };
        let assumed = assigned.map(|sizes| sizes.iter().rev().nth(others.len() - dim).copied().unwrap_or(1));
        let mut coordinates: SmallVec<[Coordinate; 3]> = SmallVec::new();
        for (dims, index) in &advanced {
            let index = match index.dtype() {
                DType::Bool => assumed
                    .map_or_else(|| index.true_positions(), |count| index.true_positions_or(count))?
                    .to_device(view.device())?,
                _ => index.clone(),
            };
            coordinates.push(Coordinate { dim: dims.start, size: sizes[dims.clone()].iter().product(), index });
        }
        let shapes = || coordinates.iter().map(|coordinate| coordinate.index.sizes());
        let shape = broadcast_shapes(shapes()).map_err(|_| {
            error!(Index, "expected indices that broadcast together, got shapes {:?}", shapes().collect::<Vec<_>>())
        })?;
        let along = IndexedDim::subscript(dim);
        let (positions, along) = match &coordinates[..] {
            [only] if advanced[0].1.dtype() == DType::Bool => (only.index.clone(), along.trusted()),
            [only] => (only.index.clone(), along),
            several => subscript_positions(several, &shape, along)?,
        };
        let view = if are_adjacent { view } else { view.permuted(indexed.iter().chain(&others).copied().collect())? };
        let reversed = (0..others.len()).filter(|&at| reversed.contains(&(others[at] as i64)));
        let reversed = reversed.map(|at| (if at < dim { at } else { at + shape.len() }) as i64).collect();
        let mut sizes: Dims = others.iter().map(|&dim| sizes[dim]).collect();
        sizes.insert_from_slice(dim, &shape);
        Ok(Selection { view, places: along.joining(indexed.len()), positions, sizes, reversed })
    }
}

/// As in NumPy, an assigned value may have surplus leading dimensions of size 1.
fn without_surplus_dims(value: &Tensor, ndim: usize) -> Result<Tensor> {
    let sizes = value.sizes();
    let surplus = sizes.iter().take(sizes.len().saturating_sub(ndim)).take_while(|&&size| size == 1).count();
    if surplus == 0 { Ok(value.clone()) } else { value.reshaped(&sizes[surplus..]) }
}

impl Tensor {
    #[inline(always)]
    fn basic_index(&self, indices: &[Index]) -> Result<Tensor> {
        let name = if matches!(indices, [Index::Int(_)]) { "select" } else { "slice" };
        self.subview(name, |geometry| apply_basic(geometry, indices, |_, _| {}))
    }

    /// A view if all the indices are basic and no step is negative, and otherwise a copy.
    /// One that NumPy would make a view is read-only.
    #[inline]
    pub fn index(&self, indices: &[Index]) -> Result<Tensor> {
        if self.has_names() { self.index_named(indices) } else { self.index_unnamed(indices) }
    }

    #[cold]
    fn index_named(&self, indices: &[Index]) -> Result<Tensor> {
        let indices = indices.iter().map(|index| index.normalised(self)).collect::<Result<Vec<_>>>()?;
        let is_basic = !indices.iter().any(Index::is_advanced);
        ensure!(
            is_basic,
            Runtime,
            "expected ints and slices for a tensor with names, got a tensor or list; use rename(None)"
        );
        let (view, mut own, mut names) = (self.index_unnamed(&indices)?, self.names().into_iter(), Vec::new());
        let unclaimed = own.len() - indices.iter().map(Index::consumes).sum::<usize>();
        for index in &indices {
            match index {
                Index::Int(_) => drop(own.next()),
                Index::NewAxis => names.push(None),
                Index::Ellipsis => names.extend(own.by_ref().take(unclaimed)),
                _ => names.extend(own.next()),
            }
        }
        names.extend(own);
        view.named(Some(&names))
    }

    /// [`Tensor::index`] with one integer, for a tensor with no names.
    #[inline]
    pub fn row(&self, position: i64) -> Result<Tensor> {
        self.subview("select", |geometry| match geometry.sizes.first() {
            Some(&size) => wrap_index(position, size, 0).map(|position| geometry.select(0, position)),
            None => apply_basic(geometry, &[Index::Int(position)], |_, _| {}),
        })
    }

    #[inline]
    fn index_unnamed(&self, indices: &[Index]) -> Result<Tensor> {
        if indices.iter().all(Index::makes_view) {
            return self.basic_index(indices);
        }
        let partial = Partial::new(self, indices)?;
        if partial.advanced.is_empty() {
            let is_view = partial.reversed.is_empty();
            return if is_view { Ok(partial.view) } else { partial.view.flip(&partial.reversed)?.into_read_only() };
        }
        if let [(dims, mask)] = &partial.advanced[..]
            && mask.dtype() == DType::Bool
            && dims.len() == partial.sizes.len()
            && partial.view.has_values()
        {
            return partial.view.masked_select(mask);
        }
        let Selection { view, places, positions, sizes, reversed } = partial.select(None)?;
        let selected = places.select(&view, &positions, &sizes)?;
        selected.standalone();
        flipped(selected, &reversed)
    }

    pub fn assign(&self, indices: &[Index], value: Operand) -> Result<()> {
        self.index_put(indices, value, false).inspect(|()| self.note_writer("an assignment to its elements"))
    }

    /// Writes `value` to the indexed elements, or adds it to them once for each time that they are indexed.
    pub fn index_put(&self, indices: &[Index], value: Operand, accumulate: bool) -> Result<()> {
        let partial = match indices.iter().all(Index::makes_view) {
            false => Partial::new(self, indices)?,
            true => {
                let view = self.basic_index(indices)?;
                Partial { sizes: view.sizes(), view, advanced: Vec::new(), reversed: Dims::new() }
            }
        };
        let view = &partial.view;
        let is_one = |value: &Tensor, mask: &Tensor| mask.is_batched() && value.numel() == 1;
        match (&partial.advanced[..], value, accumulate) {
            ([], Operand::Tensor(value), _) if !partial.reversed.is_empty() => {
                let value = without_surplus_dims(value, view.ndim())?.broadcast_to(&view.sizes())?;
                return view.index_put(&[], (&value.flip(&partial.reversed)?).into(), accumulate);
            }
            ([], _, true) => return view.add_in_place(value).map(drop),
            ([], Operand::Number(_), _) => return view.fill(value).map(drop),
            ([], Operand::Tensor(value), _) => {
                return view.copy_from(&without_surplus_dims(value, view.ndim())?).map(drop);
            }
            ([(dims, mask)], _, false)
                if mask.dtype() == DType::Bool && value.tensor().is_none_or(|one| is_one(one, mask)) =>
            {
                let single = value.tensor().map(|value| value.reshaped(&[])).transpose()?;
                let value = single.as_ref().map_or(value, Operand::from);
                let mask =
                    (dims.end..view.ndim()).try_fold(mask.to_device(view.device())?, |mask, _| mask.unsqueeze(-1))?;
                return view.masked_fill_into(&mask, value, Out::InPlace(view)).map(drop);
            }
            _ => {}
        }
        let Selection { view, places, positions, sizes, reversed } =
            partial.select(Some(&value.tensor().map(Tensor::sizes).unwrap_or_default()))?;
        let values = match value {
            Operand::Tensor(values) => {
                let device = if values.numel() == 1 { self.device() } else { values.device() };
                without_surplus_dims(values, sizes.len())?.to(self.options().with_device(device), None, false)?
            }
            number => self.fill_value(number)?,
        };
        let values = flipped(if values.sizes() == sizes { values } else { values.broadcast_to(&sizes)? }, &reversed)?;
        places.update(&view, &positions, &values, if accumulate { Combiner::Add } else { Combiner::Replace }).map(drop)
    }
}
