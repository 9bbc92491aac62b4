//! Hands images to the [`Spatial`] primitives, which take them as `(batch, channels, pixels)`.

use smallvec::SmallVec;

use crate::backend::{Call, LinearMap, Primitive, Resampled, Source, Spatial, submit, supports};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry, MemoryFormat};
use crate::record::{NOTHING, input, only_tangent, record_rule, with_tangent};
use crate::strided::Snapshot;
use crate::tensor::graph::Context;
use crate::tensor::{Operand, Tensor};

/// The shape and format of some images, whose last `rank` dimensions are spatial.
#[derive(Clone)]
pub(super) struct Images {
    pub sizes: Dims,
    pub rank: usize,
    pub format: MemoryFormat,
}

impl Images {
    /// They are channels-last if the strides of `tensor` suggest it, and otherwise contiguous.
    pub fn like(tensor: &Tensor, rank: usize) -> Images {
        let sizes = tensor.sizes();
        let format = tensor.channels_last_format().filter(|_| sizes.len() == rank + 2);
        Images { sizes, rank, format: format.unwrap_or(MemoryFormat::Contiguous) }
    }

    pub fn plane(&self) -> &[usize] {
        &self.sizes[self.sizes.len().saturating_sub(self.rank)..]
    }

    pub fn with_plane(&self, plane: impl IntoIterator<Item = usize>) -> Images {
        let leading = &self.sizes[..self.sizes.len().saturating_sub(self.rank)];
        Images { sizes: leading.iter().copied().chain(plane).collect(), ..*self }
    }

    pub fn contiguous_if(self, condition: bool) -> Images {
        Images { format: if condition { MemoryFormat::Contiguous } else { self.format }, ..self }
    }

    /// A fresh tensor on the device of `neighbour`, and its planes.
    pub fn allocate(&self, dtype: DType, neighbour: &Snapshot) -> Result<(Tensor, Snapshot)> {
        let mut layout = Geometry::contiguous(&self.sizes)?;
        if self.format != MemoryFormat::Contiguous {
            layout = layout.packed_as(self.format)?;
        }
        let images = Snapshot::allocate(layout, dtype, neighbour.device())?;
        let planes = as_planes(&images, self.rank)?.expect("the pixels of a packed layout are evenly spaced");
        Ok((Tensor::from_snapshot(images), planes))
    }
}

fn as_planes(images: &Snapshot, rank: usize) -> Result<Option<Snapshot>> {
    ensure!(images.ndim() > rank, Runtime, "expected more than {rank} dimensions, got shape {}", images.shape());
    let (batch, rest) = images.sizes().split_at(images.ndim() - rank - 1);
    let layout = images.reshaped(&[batch.iter().product(), rest[0], rest[1..].iter().product()]);
    layout.map(|layout| Snapshot::new(images.buffer().clone(), layout, images.dtype())).transpose()
}

impl Tensor {
    /// These images for a primitive to read. They are copied if their pixels are not evenly spaced.
    pub(super) fn planes(&self, rank: usize) -> Result<Snapshot> {
        let images = self.snapshot()?;
        if let Some(planes) = as_planes(&images, rank)? {
            return Ok(planes);
        }
        let packed = Images { sizes: images.sizes.clone(), ..Images::like(self, rank) };
        let (copy, planes) = packed.allocate(images.dtype(), &images)?;
        copy.snapshot()?.assign(&images).map(|()| planes)
    }
}

impl Spatial {
    pub(super) fn takes(&self, images: &Tensor) -> Result<bool> {
        supports(&Call::new(Primitive::Spatial(self), &[], &[(&images.raw_snapshot()?.0).into()]))
    }

    pub(super) fn run(&self, writes: &[Option<&Snapshot>], reads: &[Option<&Snapshot>]) -> Result<()> {
        let writes: SmallVec<[_; 3]> = writes.iter().copied().flatten().collect();
        let reads: SmallVec<[Source; 6]> = reads.iter().map(|&operand| operand.into()).collect();
        submit(Call::new(Primitive::Spatial(self), &writes, &reads))
    }
}

/// A linear map between images, or its transpose. Each is the other's gradient, to any order.
#[derive(Clone)]
pub(super) struct Linear {
    pub name: &'static str,
    pub map: LinearMap,
    pub is_transposed: bool,
    pub from: Images,
    pub to: Images,
}

/// The last of three axes, which `axis` gives for each spatial dimension.
pub(super) fn last_axes(rank: usize, axis: impl Fn(usize) -> Resampled) -> [Resampled; 3] {
    [0, 1, 2].map(|at| if at + rank < 3 { Resampled::UNIT } else { axis(at + rank - 3) })
}

impl Linear {
    /// Its result has the format of the images.
    pub fn resize(name: &'static str, from: Images, axes: [Resampled; 3]) -> Linear {
        let to = from.with_plane(axes[3 - from.rank..].iter().map(|axis| axis.output));
        Linear { name, map: LinearMap::Resize(axes), is_transposed: false, from, to }
    }

    pub fn contiguous_if(self, condition: bool) -> Linear {
        Linear { to: self.to.contiguous_if(condition), ..self }
    }

    fn op(&self) -> Spatial {
        Spatial::Linear { map: self.map, is_transposed: self.is_transposed }
    }

    pub fn takes(&self, images: &Tensor) -> Result<bool> {
        Ok(!self.to.sizes.contains(&0) && self.op().takes(images)?)
    }

    /// Gives `None` if the operator is to be composed instead.
    pub fn try_apply(self, images: &Tensor, indices: Option<&Tensor>) -> Result<Option<Tensor>> {
        self.takes(images)?.then(|| self.apply_as(&self.op(), images, indices)).transpose()
    }

    /// Runs `op`, which has the gradient of this map.
    pub fn apply_as(&self, op: &Spatial, images: &Tensor, indices: Option<&Tensor>) -> Result<Tensor> {
        let planes = images.planes(self.from.rank)?;
        let places = indices.map(|indices| indices.planes(self.from.rank)).transpose()?;
        let (result, out) = self.to.allocate(planes.dtype(), &planes)?;
        op.run(&[Some(&out)], &[Some(&planes), places.as_ref()])?;
        if !images.is_tracked() {
            return Ok(result);
        }
        let (from, to, has_indices) = (self.to.clone(), self.from.clone(), indices.is_some());
        let transposed = Linear { is_transposed: !self.is_transposed, from, to, ..*self };
        let inputs = [images.into(), indices.map_or(Operand::from(0), Into::into)];
        let indices = move |context: &Context| has_indices.then(|| context.input(1)).transpose();
        let gradient = move |context: &Context, _| {
            transposed.apply_as(&transposed.op(), context.grad(), indices(context)?.as_ref())
        };
        // Where unpooling is given one place twice, it keeps one value, which the transpose of its gradient would not.
        let (own, unpools) = (self.clone(), matches!(op, Spatial::Unpool));
        let tangent = move |context: &Context, given: &[Option<Tensor>]| {
            let op = if unpools { Spatial::Unpool } else { own.op() };
            own.apply_as(&op, only_tangent(given), indices(context)?.as_ref())
        };
        let reads = [if has_indices { input(1) } else { NOTHING }];
        record_rule(self.name, &inputs, &reads, result, || with_tangent(gradient, tangent))
    }
}
