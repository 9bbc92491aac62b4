//! Views: other ways to look at the same memory.

use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{DimSet, Dims, Geometry, infer_sizes, with_inferred_sizes, wrap_dim, wrap_index};
use crate::record::Out;
use crate::tensor::{Data, Tensor, check_plain};

/// Like `wrap_dim`, for operators that a 0-dim tensor has no meaning for.
#[inline]
pub(crate) fn existing_dim(dim: i64, ndim: usize) -> Result<usize> {
    ensure!(ndim > 0, Index, "expected a tensor with a dimension {dim}, got a 0-dim one");
    wrap_dim(dim, ndim)
}

impl Tensor {
    /// A view of the same elements in the same order.
    #[inline(always)]
    fn regrouped(&self, name: &'static str, change: impl FnOnce(&mut Geometry) -> Result<()>) -> Result<Tensor> {
        let change = |data: &mut Data| change(&mut data.geometry);
        self.viewed(name, change, |context, _| context.grad().reshaped(context.sizes(0)))
    }

    /// One size may be -1.
    #[inline]
    pub fn view(&self, sizes: &[i64]) -> Result<Tensor> {
        self.regrouped("view", |geometry| {
            ensure!(
                geometry.try_regroup(sizes)
                    || with_inferred_sizes(sizes, geometry.numel(), |sizes| Ok(geometry.try_reshape(sizes)))?,
                Runtime,
                "expected a shape that the strides allow, got {sizes:?} for {geometry}; use reshape()"
            );
            Ok(())
        })
    }

    /// A view if the strides allow one, and otherwise a copy. One size may be -1.
    pub fn reshape(&self, sizes: &[i64]) -> Result<Tensor> {
        let mut layout = self.geometry();
        match layout.try_regroup(sizes) {
            true => self.laid_as(layout),
            false => self.reshaped(&infer_sizes(sizes, layout.numel())?),
        }
    }

    pub(crate) fn reshaped(&self, sizes: &[usize]) -> Result<Tensor> {
        let (target, own) = (Geometry::contiguous(sizes)?, self.geometry());
        ensure!(target.numel() == own.numel(), Runtime, "expected a shape of {} elements, got {sizes:?}", own.numel());
        match own.reshaped(sizes) {
            Some(layout) => self.laid_as(layout),
            None => self.contiguous()?.laid_as(target),
        }
    }

    #[inline(always)]
    fn laid_as(&self, layout: Geometry) -> Result<Tensor> {
        self.regrouped("view", |geometry| {
            *geometry = layout;
            Ok(())
        })
    }

    pub fn flat(&self) -> Result<Tensor> {
        self.reshaped(&[self.numel()])
    }

    pub fn flatten(&self, first: i64, last: i64) -> Result<Tensor> {
        let sizes = self.sizes();
        let (first, last) = (wrap_dim(first, sizes.len())?, wrap_dim(last, sizes.len())?);
        ensure!(first <= last, Runtime, "expected start_dim to come no later than end_dim, got {first} and {last}");
        match sizes.len() {
            0 => self.flat(),
            _ if first == last => Ok(self.clone()),
            _ => {
                self.reshaped(&[&sizes[..first], &[sizes[first..=last].iter().product()], &sizes[last + 1..]].concat())
            }
        }
    }

    pub fn unflatten(&self, dim: i64, parts: &[i64]) -> Result<Tensor> {
        let sizes = self.sizes();
        let dim = existing_dim(dim, sizes.len())?;
        ensure!(!parts.is_empty(), Runtime, "expected at least one size, got none");
        self.reshaped(&[&sizes[..dim], &infer_sizes(parts, sizes[dim])?, &sizes[dim + 1..]].concat())
    }

    pub fn unsqueeze(&self, dim: i64) -> Result<Tensor> {
        self.regrouped("unsqueeze", |geometry| geometry.unsqueeze(wrap_dim(dim, geometry.ndim() + 1)?))
    }

    /// Drops those of `dims`, or of all dimensions, whose size is 1.
    pub fn squeeze(&self, dims: Option<&[i64]>) -> Result<Tensor> {
        self.regrouped("squeeze", |geometry| {
            let chosen = dims.map(|dims| DimSet::new(dims, geometry.ndim())).transpose()?;
            for dim in (0..geometry.ndim()).rev() {
                if geometry.sizes[dim] == 1 && chosen.is_none_or(|chosen| chosen.contains(dim)) {
                    geometry.remove(dim);
                }
            }
            Ok(())
        })
    }

    /// This tensor, with leading dimensions of size 1 if it has fewer than `ndim`.
    pub(crate) fn with_rank(&self, ndim: usize) -> Result<Tensor> {
        (self.ndim()..ndim).try_fold(self.clone(), |tensor, _| tensor.unsqueeze(0))
    }

    pub fn broadcast_to(&self, sizes: &[usize]) -> Result<Tensor> {
        let change = |data: &mut Data| data.geometry.expand(sizes);
        self.viewed("expand", change, |context, _| Ok(context.grad().clone()))
    }

    /// Broadcasts to `sizes`, where -1 keeps a size.
    pub fn expand(&self, sizes: &[i64]) -> Result<Tensor> {
        let (own, mut sizes) = (self.sizes(), Dims::from_slice(sizes));
        sizes
            .iter_mut()
            .rev()
            .zip(own.iter().rev())
            .filter(|(size, _)| **size == -1)
            .for_each(|(size, &own)| *size = own as i64);
        self.broadcast_to(&crate::checked_sizes(&sizes)?)
    }

    pub fn transpose(&self, a: i64, b: i64) -> Result<Tensor> {
        let change = |data: &mut Data| {
            let ndim = data.geometry.ndim();
            data.geometry.transpose(wrap_dim(a, ndim)?, wrap_dim(b, ndim)?);
            Ok(())
        };
        self.viewed("transpose", change, move |context, _| context.grad().transpose(a, b))
    }

    pub fn t(&self) -> Result<Tensor> {
        ensure!(self.ndim() <= 2, Runtime, "expected at most 2 dimensions, got {}", self.ndim());
        self.transpose(0, -1)
    }

    /// Transposes each matrix of a batch.
    pub fn mt(&self) -> Result<Tensor> {
        ensure!(self.ndim() != 1, Runtime, "expected a matrix or a batch of matrices, got a vector");
        self.transpose(if self.ndim() == 0 { -1 } else { -2 }, -1)
    }

    /// The conjugate transpose of each matrix.
    pub fn adjoint(&self) -> Result<Tensor> {
        self.mt()?.conj()
    }

    pub fn permute(&self, dims: &[i64]) -> Result<Tensor> {
        let ndim = self.ndim();
        ensure!(dims.len() == ndim, Runtime, "expected an order of all {ndim} dimensions, got {dims:?}");
        DimSet::new(dims, ndim)?;
        self.permuted(dims.iter().map(|&dim| wrap_dim(dim, ndim)).collect::<Result<_>>()?)
    }

    /// `order` must hold each dimension once.
    pub(crate) fn permuted(&self, order: Dims) -> Result<Tensor> {
        let picked = order.clone();
        let change = |data: &mut Data| {
            data.geometry.pick(picked.iter().copied());
            Ok(())
        };
        self.viewed("permute", change, move |context, _| {
            let mut inverse = order.clone();
            order.iter().enumerate().for_each(|(position, &dim)| inverse[dim] = position);
            context.grad().permuted(inverse)
        })
    }

    pub fn movedim(&self, source: &[i64], destination: &[i64]) -> Result<Tensor> {
        ensure!(
            source.len() == destination.len(),
            Runtime,
            "expected a destination for each of {source:?}, got {destination:?}"
        );
        let ndim = self.ndim();
        let (moved, _) = (DimSet::new(source, ndim)?, DimSet::new(destination, ndim)?);
        let mut order: Dims<Option<usize>> = Dims::from_elem(None, ndim.max(1));
        for (&from, &to) in source.iter().zip(destination) {
            order[wrap_dim(to, ndim)?] = Some(wrap_dim(from, ndim)?);
        }
        let mut others = (0..ndim).filter(|&dim| !moved.contains(dim));
        self.permuted(order.into_iter().take(ndim).filter_map(|dim| dim.or_else(|| others.next())).collect())
    }

    pub fn select(&self, dim: i64, index: i64) -> Result<Tensor> {
        self.subview("select", |geometry| {
            let dim = existing_dim(dim, geometry.ndim())?;
            geometry.select(dim, wrap_index(index, geometry.sizes[dim], dim)?);
            Ok(())
        })
    }

    pub fn narrow(&self, dim: i64, start: i64, len: i64) -> Result<Tensor> {
        self.subview("narrow", |geometry| {
            ensure!(geometry.ndim() > 0, Runtime, "expected at least one dimension, got a 0-dim tensor");
            ensure!(len >= 0, Runtime, "expected a non-negative length, got {len}");
            let dim = wrap_dim(dim, geometry.ndim())?;
            let size = geometry.sizes[dim] as i64;
            ensure!((-size..=size).contains(&start), Index, "expected a start from {} to {size}, got {start}", -size);
            let start = if start < 0 { start + size } else { start };
            ensure!(
                len <= size - start,
                Runtime,
                "expected a length of at most {} from {start}, got {len}",
                size - start
            );
            geometry.narrow(dim, start as usize, len as usize);
            Ok(())
        })
    }

    /// A Python slice along `dim`.
    pub fn slice(&self, dim: i64, start: Option<i64>, stop: Option<i64>, step: i64) -> Result<Tensor> {
        ensure!(step > 0, Runtime, "expected a step above zero, got {step}");
        self.subview("slice", |geometry| geometry.slice(existing_dim(dim, geometry.ndim())?, start, stop, step))
    }

    pub fn diagonal(&self, offset: i64, rows: i64, columns: i64) -> Result<Tensor> {
        self.subview("diagonal", |geometry| {
            let (rows, columns) = (wrap_dim(rows, geometry.ndim())?, wrap_dim(columns, geometry.ndim())?);
            ensure!(rows != columns, Runtime, "expected two different dimensions, got {rows} twice");
            geometry.diagonal(offset, rows, columns);
            Ok(())
        })
    }

    /// Sliding windows along `dim`; the position within a window goes last.
    pub fn unfold(&self, dim: i64, window: i64, step: i64) -> Result<Tensor> {
        self.subview("unfold", |geometry| {
            let dim = wrap_dim(dim, geometry.ndim())?;
            let size = geometry.sizes.get(dim).map_or(1, |&size| size as i64);
            ensure!((0..=size).contains(&window), Runtime, "expected a window size from 0 to {size}, got {window}");
            ensure!(step > 0, Runtime, "expected a step above zero, got {step}");
            geometry.unfold(dim, window as usize, step as usize)
        })
    }

    /// Any part of the storage.
    pub fn strided(&self, sizes: &[usize], strides: &[isize], offset: usize) -> Result<Tensor> {
        ensure!(strides.iter().all(|&stride| stride >= 0), Runtime, "expected non-negative strides, got {strides:?}");
        self.restrided("as_strided", |data| {
            Geometry::new(sizes, strides, offset).map(|geometry| data.geometry = geometry)
        })
    }

    /// The conjugate, as a view.
    pub fn conj(&self) -> Result<Tensor> {
        if !self.dtype().is_complex() {
            return Ok(self.clone());
        }
        let change = |data: &mut Data| {
            data.conj = !data.conj;
            Ok(())
        };
        self.viewed("conj", change, |context, _| context.grad().conj())
    }

    /// The real and imaginary parts, side by side in a new last dimension.
    pub fn view_as_real(&self) -> Result<Tensor> {
        let change = |data: &mut Data| {
            ensure!(data.dtype.is_complex(), Runtime, "expected a complex tensor, got {}", data.dtype);
            check_plain(data.conj)?;
            data.dtype = data.dtype.real();
            data.geometry.split_elements(2)
        };
        self.viewed("view_as_real", change, |context, _| {
            context.grad().view_as_complex().or_else(|_| context.grad().packed_copy()?.view_as_complex())
        })
    }

    pub fn view_as_complex(&self) -> Result<Tensor> {
        let change = |data: &mut Data| {
            data.dtype = data.dtype.paired()?;
            data.geometry.join_elements(2)
        };
        self.viewed("view_as_complex", change, |context, _| context.grad().resolve_conj()?.view_as_real())
    }

    pub fn real(&self) -> Result<Tensor> {
        match (self.dtype().is_complex(), self.is_conj()) {
            (false, _) => Ok(self.clone()),
            (true, false) => self.view_as_real()?.select(-1, 0),
            (true, true) => self.conj()?.real(),
        }
    }

    /// A view; or of a conjugate view a copy, which is read-only so that no write is lost.
    pub fn imag(&self) -> Result<Tensor> {
        let part = self.resolve_conj()?.view_as_real()?.select(-1, 1)?;
        if self.is_conj() { part.into_read_only() } else { Ok(part) }
    }

    /// Makes a fresh copy, which a user may take for a view, refuse the writes that would be lost in it.
    pub(crate) fn into_read_only(self) -> Result<Tensor> {
        self.standalone();
        self.repoint(Data { storage: self.storage().read_only()?, ..self.data() })?;
        Ok(self)
    }

    /// Whether this is such a copy, or a view of one.
    pub fn is_read_only_copy(&self) -> bool {
        self.meta().data.storage.is_read_only_copy()
    }

    /// The same bytes as another dtype, with no gradient. The last dimension makes up for a change in size.
    pub fn view_dtype(&self, dtype: DType) -> Result<Tensor> {
        let mut data = self.data();
        if data.dtype == dtype {
            return self.regrouped("view", |_| Ok(()));
        }
        check_plain(data.conj)?;
        let (old, new, geometry) = (data.dtype.size(), dtype.size(), &mut data.geometry);
        if old != new {
            let last = geometry
                .ndim()
                .checked_sub(1)
                .filter(|&last| geometry.strides[last] == 1 && geometry.sizes[last] * old % new == 0);
            let Some(last) = last else {
                bail!(Runtime, "expected a contiguous last dimension of whole {dtype} elements, got {geometry}")
            };
            if old > new {
                geometry.split_elements(old / new)?;
                geometry.sizes[last + 1] *= geometry.sizes[last];
                geometry.remove(last);
            } else {
                geometry.sizes[last] /= new / old;
                geometry.strides[last] = (new / old) as isize;
                geometry.insert(last + 1, new / old, 1);
                geometry.join_elements(new / old)?;
            }
        }
        data.dtype = dtype;
        data.storage.note_dtype(dtype);
        let view = Tensor::new(data, None);
        view.raw_snapshot()?;
        Ok(view)
    }
}

impl Out<'_> {
    /// The in-place form of a view operator: the input takes over the layout of its `view`.
    pub(crate) fn relayout(self, view: Tensor) -> Result<Tensor> {
        if let Out::InPlace(target) = self { target.become_view(&view).map(|()| target.clone()) } else { Ok(view) }
    }
}
