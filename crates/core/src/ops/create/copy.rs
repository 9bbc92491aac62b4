//! Copies, conversions, and pointing a tensor at other memory.

use crate::backend::Source;
use crate::dtype::DType;
use crate::error::{Result, warn};
use crate::geometry::{Geometry, MemoryFormat, stride_order};
use crate::ops::Options;
use crate::record::{Out, per_input, record};
use crate::storage::{Device, Storage};
use crate::strided::Snapshot;
use crate::tensor::{Data, Operand, Tensor};

fn warn_if_imaginary_part_is_lost(from: DType, to: DType) {
    if from.is_complex() && !to.is_complex() && to != DType::Bool {
        warn("casting complex values to real discards the imaginary part");
    }
}

impl Tensor {
    /// A copy, laid out in `format` or else in this tensor's order.
    pub fn copied_as(&self, options: Options, format: Option<MemoryFormat>) -> Result<Tensor> {
        let (values, conj) = self.raw_snapshot()?;
        let (dtype, device) = (options.dtype.unwrap_or(values.dtype()), options.device.unwrap_or(values.device()));
        let is_queued = options.non_blocking && device == Device::Cpu && values.device() != Device::Cpu;
        let chosen =
            Options { pin_memory: options.pin_memory || is_queued, ..options.with_dtype(dtype).with_device(device) };
        let copy = chosen.allocate(values.packed_as(format.unwrap_or(MemoryFormat::Preserve))?)?;
        warn_if_imaginary_part_is_lost(values.dtype(), dtype);
        copy.receive(&values, conj, options.non_blocking)?;
        self.record_copy(Tensor::from_snapshot(copy))
    }

    pub fn copied(&self) -> Result<Tensor> {
        self.copied_as(Options::default(), None)
    }

    /// This tensor itself if it is as asked already, and otherwise a copy.
    pub fn to(&self, options: Options, format: Option<MemoryFormat>, always_copy: bool) -> Result<Tensor> {
        let fits = options.layout == crate::Layout::Strided
            && options.dtype.is_none_or(|dtype| dtype == self.dtype())
            && options.device.is_none_or(|device| device.resolved() == self.device())
            && (!options.pin_memory || self.storage().is_page_locked())
            && format.is_none_or(|format| format == MemoryFormat::Preserve || self.has_format(format));
        if fits && !always_copy { Ok(self.clone()) } else { self.copied_as(options, format) }
    }

    pub fn to_dtype(&self, dtype: DType) -> Result<Tensor> {
        self.to(Options::default().with_dtype(dtype), None, false)
    }

    /// In the dtype that kernels compute in, so that a composite rounds half precision only once.
    pub(crate) fn upcast(&self) -> Result<Tensor> {
        self.to_dtype(self.dtype().computed())
    }

    /// Where the next step may put its result: over this tensor, if that is an unrecorded copy of `original`.
    pub(crate) fn as_spare_for(&self, original: &Tensor) -> Out<'_> {
        if self.is(original) || self.is_tracked() { Out::New } else { Out::InPlace(self) }
    }

    pub fn to_device(&self, device: Device) -> Result<Tensor> {
        self.to(Options::default().with_device(device), None, false)
    }

    pub fn contiguous(&self) -> Result<Tensor> {
        self.to(Options::default(), Some(MemoryFormat::Contiguous), false)
    }

    /// This tensor, or a copy, packed with its dimensions in the order of `model`'s.
    pub(crate) fn in_order_of(&self, model: &Geometry) -> Result<Tensor> {
        let (values, conj) = self.raw_snapshot()?;
        let layout = Geometry::packed(values.sizes(), stride_order(model.sizes(), &[model.strides()]))?;
        if (0..values.ndim()).all(|dim| values.sizes[dim] <= 1 || values.strides[dim] == layout.strides[dim]) {
            return Ok(self.clone());
        }
        let copy = Snapshot::allocate(layout, values.dtype(), values.device())?;
        copy.receive(&values, conj, false)?;
        self.record_copy(Tensor::from_snapshot(copy))
    }

    /// Makes `copy`, which has this tensor's values and no history, pass its gradient back.
    pub(crate) fn record_copy(&self, copy: Tensor) -> Result<Tensor> {
        record("clone", &[self.into()], &[], copy, |context, _| Ok(context.grad().clone()))
    }

    /// This tensor, or a plain copy of a conjugate view.
    pub fn resolve_conj(&self) -> Result<Tensor> {
        self.to(Options::default(), None, self.is_conj())
    }

    /// Overwrites the values with those of `source`, broadcast and converted.
    pub fn copy_from<'a>(&self, source: impl Into<Operand<'a>>) -> Result<Tensor> {
        self.copy_with(source.into(), false)
    }

    /// If `non_blocking`, a copy between a GPU and page-locked memory is only queued.
    #[inline]
    pub fn copy_with(&self, source: Operand, non_blocking: bool) -> Result<Tensor> {
        let kernel = |memory: &Snapshot| {
            let tensor = match source {
                Operand::Tensor(tensor) => tensor,
                Operand::Number(number) => {
                    number.check_fits(memory.dtype())?;
                    return memory.assign(Source::Number(number));
                }
            };
            let (values, conj) = tensor.raw_snapshot()?;
            Geometry::clone(&values).expand(memory.sizes())?;
            warn_if_imaginary_part_is_lost(values.dtype(), memory.dtype());
            memory.receive(&values.apart_from(memory)?, conj, non_blocking && !self.is_conj())
        };
        let rule = || {
            per_input(
                |context, input| if input == 0 { context.grad().zero_gradient() } else { Ok(context.grad().clone()) },
            )
        };
        self.mutate("copy", &[self.into(), source], &[], kernel, rule)?;
        Ok(self.clone())
    }

    /// Sets every element to a number, or to the value of a 0-dim tensor.
    pub fn fill<'a>(&self, value: impl Into<Operand<'a>>) -> Result<Tensor> {
        let mut target = self.clone();
        if self.geometry().is_expanded() {
            // Elements that share an address get the same value, so one of them stands for all.
            target = self.restrided("as_strided", |data| {
                let Geometry { sizes, strides, .. } = &mut data.geometry;
                sizes.iter_mut().zip(strides).filter(|(_, stride)| **stride == 0).for_each(|(size, _)| *size = 1);
                Ok(())
            })?;
        }
        match value.into() {
            number @ Operand::Number(_) => target.copy_from(number)?,
            tensor => target.copy_from(&self.fill_value(tensor)?)?,
        };
        Ok(self.clone())
    }

    /// A single value for this tensor, as a 0-dim tensor of its dtype and device.
    pub(crate) fn fill_value(&self, value: Operand) -> Result<Tensor> {
        match value {
            Operand::Number(number) => self.new_full(&[], number),
            Operand::Tensor(tensor) => {
                ensure!(
                    tensor.ndim() == 0,
                    Runtime,
                    "expected a 0-dim tensor as the value, got shape {:?}",
                    tensor.sizes()
                );
                if tensor.dtype() != self.dtype() {
                    let all = tensor.across_batch()?;
                    if all.has_values() {
                        all.scalars()?.try_for_each(|value| value.check_fits(self.dtype()))?;
                    }
                }
                tensor.to(self.options(), None, false)
            }
        }
    }

    /// Shows `geometry` of `storage` from now on, growing the storage if need be.
    pub fn set_storage(&self, storage: Storage, geometry: Geometry) -> Result<Tensor> {
        ensure!(
            geometry.strides().iter().all(|&stride| stride >= 0),
            Runtime,
            "expected non-negative strides, got {geometry}"
        );
        self.device().check_same(storage.device())?;
        self.check_replaceable()?;
        storage.note_dtype(self.dtype());
        self.repoint(Data { storage, geometry, conj: false, ..self.data() })?;
        self.bump_version();
        Ok(self.clone())
    }

    /// Shows what `source` shows from now on.
    pub fn set_to(&self, source: &Tensor) -> Result<Tensor> {
        self.check_same_dtype(source)?;
        self.device().check_same(source.device())?;
        self.check_replaceable()?;
        self.repoint(source.data())?;
        self.bump_version();
        Ok(self.clone())
    }

    fn check_replaceable(&self) -> Result<()> {
        let recorded = crate::record::is_grad_enabled() && self.requires_grad();
        ensure!(
            !recorded,
            Runtime,
            "expected a tensor that does not require grad, got one that does; do it under no_grad()"
        );
        Ok(())
    }

    /// Packs `sizes` from the same first element. Elements that the storage did not have are uninitialised.
    pub fn resize(&self, sizes: &[usize], format: Option<MemoryFormat>) -> Result<Tensor> {
        let data = self.data();
        let keeps_shape = data.geometry.sizes() == sizes;
        ensure!(
            keeps_shape || !self.has_names(),
            Runtime,
            "expected a tensor without names to change shape, got a named one"
        );
        if keeps_shape && format.is_none() {
            return Ok(self.clone());
        }
        ensure!(
            keeps_shape || !self.requires_grad(),
            Runtime,
            "expected a tensor that does not require grad, got one that does"
        );
        let packed = Geometry::contiguous(sizes)?.packed_as(format.unwrap_or(MemoryFormat::Contiguous))?;
        self.repoint(Data { geometry: Geometry { offset: data.geometry.offset, ..packed }, ..data })?;
        self.bump_version();
        Ok(self.clone())
    }
}

impl Out<'_> {
    /// Copies a result that was computed apart to where it belongs.
    pub(crate) fn deliver(self, result: Tensor) -> Result<Tensor> {
        match self {
            Out::New => Ok(result),
            Out::Into(target) => {
                Out::check_unrecorded([target, &result])?;
                target.check_out(&result.sizes(), result.dtype(), result.device())?;
                target.resize_out(&result.layout_like(None)?)?;
                target.copy_from(&result)
            }
            Out::InPlace(target) => {
                target.check_keeps_shape(&result.sizes())?;
                target.check_takes(result.dtype())?;
                target.device().check_same(result.device())?;
                target.copy_from(&result)
            }
        }
    }

    /// The tensor for an update of `input` to write to: itself if in place, and otherwise a copy.
    pub(crate) fn update(self, input: &Tensor, update: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        match self {
            Out::InPlace(target) => update(target).map(|_| target.clone()),
            _ => {
                let copy = input.copied()?;
                update(&copy)?;
                self.deliver(copy)
            }
        }
    }
}
