//! Sampling images at points that a tensor gives, from -1 at one edge to 1 at the other.

use super::planes::Images;
use crate::backend::{Interpolation, Padding, Sampling, Spatial};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Geometry, MemoryFormat, checked_sizes};
use crate::ops::stack;
use crate::record::{input, record};
use crate::strided::Snapshot;
use crate::tensor::Tensor;

/// A pixel that each point reads: its position, its weight, and whether it exists.
type Tap = [Tensor; 3];

/// The composite, which serves GPUs and higher derivatives.
impl Sampling {
    /// Brings positions outside `len` pixels back, unless the padding is zeros. Also tells which ones it mirrored.
    fn padded(self, len: usize, places: &Tensor) -> Result<(Tensor, Option<Tensor>)> {
        let last = (len - 1) as f64;
        let (edge, span) = if self.align_corners { (0.0, last) } else { (-0.5, last + 1.0) };
        Ok(match self.padding {
            Padding::Zeros => (places.clone(), None),
            Padding::Reflection if span > 0.0 => {
                let folded = places.sub(edge)?.remainder(2.0 * span)?;
                let is_mirrored = folded.gt(span)?;
                let places = is_mirrored.where_(&folded.neg()?.add(2.0 * span)?, &folded)?;
                (places.add(edge)?.hardtanh(0, last)?, Some(is_mirrored))
            }
            _ => (places.hardtanh(0, last)?, None),
        })
    }

    /// Along `len` pixels. With `slopes`, each weight gives way to its derivative by the coordinate.
    fn taps(self, len: usize, coordinates: &Tensor, slopes: bool) -> Result<Vec<Tap>> {
        let (last, polynomials) = (len - 1, self.interpolation.weights());
        let scale = if self.align_corners { last } else { len } as f64 / 2.0;
        let places = coordinates.add(1)?.mul(scale)?;
        let places = if self.align_corners { places } else { places.sub(0.5)? };
        let pads_taps = self.interpolation == Interpolation::Cubic;
        let (places, is_mirrored) = if pads_taps { (places, None) } else { self.padded(len, &places)? };
        let is_nearest = self.interpolation == Interpolation::Nearest;
        let left = if is_nearest { places.detach().round()? } else { places.detach().floor()? };
        let (beyond, mut speed) = (places.sub(&left)?, places.new_full(&[], scale.into())?);
        if let Some(is_mirrored) = is_mirrored.filter(|_| slopes) {
            speed = is_mirrored.where_(-scale, &speed)?;
        }
        if slopes && !pads_taps && self.padding != Padding::Zeros {
            speed = speed.mul(&places.gt(0)?.mul(&places.lt(last)?)?)?;
        }
        let tap = |(at, &[a, b, c, d]): (usize, &[f64; 4])| {
            let pixel = left.add(at as i64 - (polynomials.len() as i64 - 1) / 2)?;
            let pixel = if pads_taps { self.padded(len, &pixel)?.0 } else { pixel };
            // Even a constant weight is made of the coordinates, so that the grid gets a gradient.
            let [a, b, c, d] = if slopes { [b, 2.0 * c, 3.0 * d, 0.0] } else { [a, b, c, d] };
            let weight = match pads_taps {
                true => beyond.mul(d)?.add(c)?.mul(&beyond)?.add(b)?.mul(&beyond)?.add(a)?,
                false => beyond.mul(b)?.add(a)?,
            };
            let (inside, weight) = (pixel.clamp(0, last)?, if slopes { weight.mul(&speed)? } else { weight });
            Ok([inside.to_dtype(DType::I64)?.clamp(0, last)?, weight, inside.eq(&pixel)?])
        };
        polynomials.iter().enumerate().map(tap).collect()
    }

    /// The taps in flattened planes, with their weights' derivatives by one dimension's coordinate if that is given.
    fn corners(self, grid: &Tensor, derivative: Option<usize>) -> Result<Vec<Tap>> {
        let points = grid.upcast()?.flatten(1, -2)?.unsqueeze(1)?;
        let along = |dim: usize| {
            self.taps(self.sizes[dim], &points.select(-1, (self.rank - 1 - dim) as i64)?, derivative == Some(dim))
        };
        (1..self.rank).try_fold(along(0)?, |corners, dim| {
            let taps = along(dim)?;
            let pairs = corners.iter().flat_map(|corner| taps.iter().map(move |tap| (corner, tap)));
            let join = |(a, b): (&Tap, &Tap)| {
                Ok([b[0].add_product(&a[0], self.sizes[dim])?, a[1].mul(&b[1])?, a[2].mul(&b[2])?])
            };
            pairs.map(join).collect()
        })
    }

    /// The samples or a derivative of them, with the points flattened, in the dtype of kernels.
    fn composed(self, images: &Tensor, grid: &Tensor, derivative: Option<usize>) -> Result<Tensor> {
        let planes = images.upcast()?.flatten(2, -1)?;
        self.corners(grid, derivative)?.iter().try_fold(planes.new_zeros(&[])?, |sum, [places, weights, exists]| {
            let flat = [planes.size(0)?, planes.size(1)?, places.size(2)?];
            let pixels = planes.gather_found(2, &places.broadcast_to(&flat)?)?;
            sum.add_product(&exists.where_(&pixels, 0)?, &exists.where_(weights, 0)?)
        })
    }

    fn composed_gradient(self, grad: &Tensor, sizes: &[usize], grid: &Tensor) -> Result<Tensor> {
        let grad = grad.upcast()?.flatten(2, -1)?;
        let planes = grad.new_zeros(&[sizes[0], sizes[1], sizes[2..].iter().product()])?;
        for [places, weights, exists] in self.corners(grid, None)? {
            let terms = exists.where_(&grad, 0)?.mul(&exists.where_(&weights, 0)?)?;
            planes.scatter_in_place(2, &places.broadcast_to(&grad.sizes())?, (&terms).into(), true)?;
        }
        planes.reshaped(sizes)
    }

    fn composed_grid_gradient(self, grad: &Tensor, images: &Tensor, grid: &Tensor) -> Result<Tensor> {
        let grad = grad.flatten(2, -1)?;
        let along = |dim: usize| self.composed(images, grid, Some(dim))?.mul(&grad)?.sum(&[1], false, None);
        stack(&(0..self.rank).rev().map(along).collect::<Result<Vec<_>>>()?, -1)?.reshaped(&grid.sizes())
    }
}

/// A grid as images with a channel for each coordinate.
fn coordinate_planes(grid: &Tensor) -> Result<Snapshot> {
    let grid = grid.snapshot()?;
    let &[batch, ref points @ .., rank] = grid.sizes() else {
        bail!(Runtime, "expected a grid of points, got shape {}", grid.shape())
    };
    let sizes = [batch, points.iter().product(), rank];
    let (grid, mut layout) = match grid.reshaped(&sizes) {
        Some(layout) => (grid, layout),
        None => {
            let copy = grid.new_empty(grid.sizes(), grid.dtype())?;
            copy.assign(&grid)?;
            (copy, Geometry::contiguous(&sizes)?)
        }
    };
    layout.transpose(1, 2);
    Snapshot::new(grid.buffer().clone(), layout, grid.dtype())
}

impl Sampling {
    fn fused(self, images: &Tensor, grid: &Tensor, samples: Images) -> Result<Tensor> {
        let (planes, like) = (images.planes(self.rank)?, Images::like(images, self.rank));
        let (result, out) = samples.allocate(planes.dtype(), &planes)?;
        Spatial::Sample(self).run(&[Some(&out)], &[Some(&planes), Some(&coordinate_planes(grid)?)])?;
        let (inputs, reads) = ([images.into(), grid.into()], [input(1), input(0) | input(1)]);
        record("grid_sample", &inputs, &reads, result, move |context, which| {
            let (grad, grid) = (context.grad(), context.input(1)?);
            match which {
                0 if context.differentiable => self.composed_gradient(grad, &like.sizes, &grid),
                0 => {
                    let (grad, grid) = (grad.planes(self.rank)?, coordinate_planes(&grid)?);
                    let (result, out) = like.allocate(grad.dtype(), &grad)?;
                    Spatial::SampleBackward(self).run(&[Some(&out)], &[Some(&grad), Some(&grid)]).map(|()| result)
                }
                _ if context.differentiable => self.composed_grid_gradient(grad, &context.input(0)?, &grid),
                _ if self.interpolation == Interpolation::Nearest => grid.new_zeros(&grid.sizes()),
                _ => {
                    let result = Tensor::empty(&grid.sizes(), grid.options().with_dtype(grid.dtype().computed()))?;
                    let reads =
                        [context.input(0)?.planes(self.rank)?, coordinate_planes(&grid)?, grad.planes(self.rank)?];
                    let out = coordinate_planes(&result)?;
                    Spatial::SampleGridBackward(self).run(&[Some(&out)], &reads.each_ref().map(Some)).map(|()| result)
                }
            }
        })
    }
}

impl Tensor {
    pub(crate) fn grid_sample(&self, grid: &Tensor, mode: &str, padding: &str, align_corners: bool) -> Result<Tensor> {
        let interpolation = match mode {
            "bilinear" => Interpolation::Linear,
            "nearest" => Interpolation::Nearest,
            "bicubic" => Interpolation::Cubic,
            _ => bail!(Value, "expected the mode bilinear, nearest or bicubic, got {mode:?}"),
        };
        let padding = match padding {
            "zeros" => Padding::Zeros,
            "border" => Padding::Border,
            "reflection" => Padding::Reflection,
            _ => bail!(Value, "expected the padding_mode zeros, border or reflection, got {padding:?}"),
        };
        let (sizes, shape) = (self.sizes(), grid.sizes());
        let rank = sizes.len().saturating_sub(2);
        let fits =
            (2..=3).contains(&rank) && shape.len() == rank + 2 && shape[0] == sizes[0] && shape[rank + 1] == rank;
        ensure!(
            fits && !sizes[2..].contains(&0),
            Runtime,
            "expected a batch of 2-D or 3-D images and a grid for each, got {sizes:?} and {shape:?}"
        );
        self.dtype().check_float().and(self.check_same_dtype(grid))?;
        let plane = [2, 3, 4].map(|dim| sizes.get(dim).copied().unwrap_or(1));
        let sampling = Sampling { sizes: plane, rank, interpolation, padding, align_corners };
        let sizes = sizes[..2].iter().chain(&shape[1..=rank]).copied().collect();
        if !shape.contains(&0) && Spatial::Sample(sampling).takes(self)? {
            return sampling.fused(self, grid, Images { sizes, rank, format: MemoryFormat::Contiguous });
        }
        sampling.composed(self, grid, None)?.reshaped(&sizes)?.to_dtype(self.dtype())
    }

    /// The grid that these affine maps make of the pixels of images of `sizes`.
    ///
    /// A row of it is the central row plus a multiple of one constant row for each other coordinate. So it is a product of
    /// a few long rows with those coordinates, and the pixels' own coordinates are never listed.
    pub(crate) fn affine_grid(&self, sizes: &[i64], align_corners: bool) -> Result<Tensor> {
        let (rank, own) = (sizes.len().saturating_sub(2), self.sizes());
        let fits = (2..=3).contains(&rank)
            && sizes.iter().all(|&size| size > 0)
            && *own == [sizes[0] as usize, rank, rank + 1];
        ensure!(
            fits && self.dtype().is_float(),
            Value,
            "expected floating-point maps for images of {sizes:?}, got {} of {own:?}",
            self.dtype()
        );
        let (maps, sizes) = (self.upcast()?, checked_sizes(sizes)?);
        let centres = |len: usize| {
            let span = if align_corners { (len - 1).max(1) } else { len };
            Tensor::arange((1 - len as i64).into(), len.into(), 2.into(), maps.options())?.div(span)
        };
        // A row of points is a blend of `rank` rows: its own along the width, and one for each other coordinate.
        let (depth, height, width) = (if rank == 3 { sizes[2] } else { 1 }, sizes[rank], sizes[rank + 1]);
        let others = maps.new_full(&[depth, height, rank], 1.into())?;
        others.select(2, 1)?.copy_from(&centres(height)?)?;
        if rank == 3 {
            others.select(2, 2)?.copy_from(&centres(depth)?.unsqueeze(1)?)?;
        }
        let basis = maps.new_zeros(&[rank, width, rank + 1])?;
        basis.diagonal(0, 0, 2)?.fill(1)?;
        let own = basis.select(0, 0)?;
        own.select(1, 0)?.copy_from(&centres(width)?)?;
        own.select(1, -1)?.fill(1)?;
        let (others, basis) = (others.flatten(0, 1)?, basis.flatten(0, 1)?);
        let rows = basis.matmul(&maps.mt()?)?.reshaped(&[sizes[0], rank, width * rank])?;
        let points = others.broadcast_to(&[sizes[0], depth * height, rank])?.matmul(&rows)?;
        points.reshaped(&[&sizes[..1], &sizes[2..], &[rank]].concat())?.to_dtype(self.dtype())
    }
}
