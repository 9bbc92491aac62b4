//! Mixed precision: while it is on, some operators convert their floating-point operands first.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

use super::dispatch::{tensors, with_tensors};
use super::row::Form;
use super::{Arg, Overload, Value};
use crate::backend::{Merging, gather};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry};
use crate::record::is_grad_enabled;
use crate::storage::{Device, WeakStorage};
use crate::tensor::{Data, Tensor};

thread_local!(static DTYPES: Cell<[Option<DType>; 2]> = const { Cell::new([None; 2]) });

/// The dtypes that this thread's products are computed in, on the CPU and on GPUs; `None` where autocast is off.
pub fn dtypes() -> [Option<DType>; 2] {
    DTYPES.get()
}

pub fn set_dtypes(dtypes: [Option<DType>; 2]) {
    DTYPES.set(dtypes);
}

#[inline]
pub(super) fn is_on() -> bool {
    dtypes() != [None; 2]
}

/// A copy in another dtype, for as long as something else, usually the graph, keeps it.
struct Conversion {
    source: WeakStorage,
    copy: WeakStorage,
    layout: Geometry,
    stamps: [[u64; 2]; 2],
}

/// The storage, shape, strides, offset and dtype of a tensor, and the dtype of its copy.
type Key = (usize, Dims, Dims<isize>, usize, [DType; 2]);

thread_local!(static CONVERSIONS: RefCell<FxHashMap<Key, Conversion>> = RefCell::default());

/// `tensor` in `dtype`. Uses of the same values share one copy, but each has a node of its own, so that their gradients
/// are summed in full precision.
fn convert(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let Data { storage, geometry, dtype: own, .. } = tensor.data();
    // A graph must convert at each replay, and what it converts has no values before one.
    let is_captured = || rtensor_cuda::Gpu::opened().any(rtensor_cuda::Gpu::has_capture);
    let Some(stamp) = storage.stamp().filter(|_| own != dtype && is_grad_enabled() && !is_captured()) else {
        return tensor.to_dtype(dtype);
    };
    let key = (storage.id(), geometry.sizes, geometry.strides, geometry.offset, [own, dtype]);
    let known = CONVERSIONS.with_borrow(|known| {
        let Conversion { copy, layout, stamps, .. } = known.get(&key)?;
        copy.upgrade().filter(|copy| copy.stamp() == Some(stamps[1]) && stamp == stamps[0]).zip(Some(layout.clone()))
    });
    if let Some((copy, layout)) = known {
        return tensor.record_copy(Tensor::from_storage(copy, dtype, layout)?);
    }
    let copy = tensor.to_dtype(dtype)?;
    CONVERSIONS.with_borrow_mut(|known| {
        if known.len() == known.capacity() {
            known.retain(|_, conversion| conversion.source.is_alive() && conversion.copy.is_alive());
            known.reserve(known.len());
        }
        let (source, kept, layout) = (storage.downgrade(), copy.storage(), copy.geometry());
        known.extend(
            kept.stamp().map(|own| (key, Conversion { source, copy: kept.downgrade(), layout, stamps: [stamp, own] })),
        );
    });
    Ok(copy)
}

fn is_eligible(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

/// The dtype of products, if autocast applies to a tensor like this.
#[inline]
pub(super) fn half_for(dtype: DType, device: Device) -> Option<DType> {
    dtypes()[usize::from(device != Device::Cpu)].filter(|_| is_eligible(dtype) && device != Device::Meta)
}

/// An operand of a product.
pub(super) fn halved(tensor: &Tensor) -> Result<Tensor> {
    Form::CastHalf.converted(tensor, false)
}

impl Form {
    pub(super) fn is_autocast_rule(self) -> bool {
        use Form::*;
        matches!(self, CastHalf | CastHalfOnGpus | CastSingle | CastSingleOnGpus | CastWidest)
    }

    /// An operand as this rule converts it. `are_mixed` tells whether the call's operands differ in dtype.
    fn converted(self, tensor: &Tensor, are_mixed: bool) -> Result<Tensor> {
        let Some(half) = half_for(tensor.dtype(), tensor.device()) else { return Ok(tensor.clone()) };
        match (self, tensor.device() != Device::Cpu) {
            (Form::CastHalf, _) | (Form::CastHalfOnGpus, true) => convert(tensor, half),
            (Form::CastSingle, _) | (Form::CastSingleOnGpus, true) => convert(tensor, DType::F32),
            (Form::CastWidest | Form::CastHalfOnGpus, _) if are_mixed => convert(tensor, DType::F32),
            _ => Ok(tensor.clone()),
        }
    }
}

/// The product that autocast asks for, for an operator that only sometimes multiplies matrices.
pub(super) fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    halved(a)?.matmul(&halved(b)?)
}

impl Overload {
    #[cold]
    pub(super) fn dispatch_autocast(&self, args: &[Arg]) -> Result<Value> {
        let has_out = self.takes_out && !matches!(args.last(), Some(Arg::None));
        let Some(rule) = self.autocast.filter(|_| !has_out) else { return self.dispatch(args) };
        let mut dtypes = tensors(args).map(Tensor::dtype).filter(|&dtype| is_eligible(dtype));
        let are_mixed = dtypes.next().is_some_and(|first| dtypes.any(|dtype| dtype != first));
        let convert = || tensors(args).map(|tensor| rule.converted(tensor, are_mixed)).collect::<Result<Vec<_>>>();
        let converted = gather(Merging::Large, convert)?;
        self.dispatch(&with_tensors(args, &converted))
    }
}
