//! Copies, conversions, and pointing a tensor at other memory.

use crate::Storage;
use crate::registry::table::prelude::*;

fn converted(input: &Tensor, dtype: DType, format: Option<MemoryFormat>) -> Result<Tensor> {
    input.to(Options::default().with_dtype(dtype), format, false)
}

fn is_accelerator(device: Option<Device>) -> bool {
    matches!(device, None | Some(Device::Cuda(_)))
}

/// Host memory that `device` can use directly.
fn page_locked(device: Option<Device>) -> Result<Options> {
    ensure!(is_accelerator(device), Runtime, "expected a GPU to pin memory for, got {}", device.unwrap_or_default());
    Ok(Options { pin_memory: true, ..Options::default() })
}

fn storage_for(input: &Tensor, (storage, dtype): (&Storage, Option<DType>)) -> Result<Storage> {
    let (own, dtype) = (input.dtype(), dtype.unwrap_or(input.dtype()));
    ensure!(own == dtype, Runtime, "expected a storage of {own}, got one of {dtype}");
    Ok(storage.clone())
}

/// An empty list of strides means contiguous ones.
pub(crate) fn geometry(sizes: &[i64], strides: &[i64], offset: i64) -> Result<Geometry> {
    ensure!(offset >= 0, Runtime, "expected a non-negative storage offset, got {offset}");
    let (sizes, strides): (_, crate::Dims<isize>) =
        (checked_sizes(sizes)?, strides.iter().map(|&stride| stride as isize).collect());
    ensure!(strides.iter().all(|&stride| stride >= 0), Runtime, "expected non-negative strides, got {strides:?}");
    let packed = Geometry::contiguous(&sizes)?;
    Geometry::new(&sizes, if strides.is_empty() { packed.strides() } else { &strides }, offset as usize)
}

ops! {
    /// The same memory, with no history.
    detach(input: Tensor) [Function, Method, NamesKeep, AnyLayout] => Ok(input.detach());
    /// Forgets the history.
    detach_(input: Tensor) [Function, Method, NamesKeep, AnyLayout] => input.detach_in_place().map(|()| input.clone());
    /// A copy, through which gradients flow.
    clone(input: Tensor; memory_format: Option<MemoryFormat> = None) [Function, Method, NamesKeep]
        => input.copied_as(Options::default(), memory_format);
    /// The tensor itself if it is contiguous, and otherwise a copy that is.
    contiguous(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => input.to(Options::default(), memory_format.or(Some(MemoryFormat::Contiguous)), input.is_read_only_copy());
    /// The tensor itself, or a plain copy of a conjugate view.
    resolve_conj(input: Tensor) [Function, Method, NamesKeep] => input.resolve_conj();
    /// The tensor itself, since rtensor has no negated views.
    resolve_neg(input: Tensor) [Function, Method, NamesKeep, AnyLayout] => Ok(input.clone());
    /// A tensor like `input` in which every element is `value`.
    fill(input: Tensor, value: Operand) [Function, NamesKeep]
        => input.record_copy(input.empty_like(input.dtype(), MemoryFormat::Preserve)?)?.fill(value);
    /// Overwrites the values with those of `src`, broadcast and converted.
    copy_(input: Tensor, src: Operand, non_blocking: bool = False) [Method, NamesUnify]
        => input.copy_with(src, non_blocking);
    /// Sets every element to `value`.
    fill_(input: Tensor, value: Operand) [Function, Method, NamesKeep] => input.fill(value);
    /// Sets every element to zero.
    zero_(input: Tensor) [Function, Method, NamesKeep] => input.fill(0);
    /// Converts the device, dtype or memory format. Unless `copy`, a tensor that needs no change is returned itself.
    to(
        input: Tensor, device: Option<Device> = None, dtype: Option<DType> = None, non_blocking: bool =
            False, copy: bool = False;
        memory_format: Option<MemoryFormat> = None
    ) [Method, NamesKeep]
        => input.to(Options { dtype, device, non_blocking, ..Options::default() }, memory_format, copy);
    /// Converts the dtype.
    to(input: Tensor, dtype: DType, _non_blocking: bool = False, copy: bool = False;
        memory_format: Option<MemoryFormat> = None)
        [Method, NamesKeep] => input.to(Options::default().with_dtype(dtype), memory_format, copy);
    /// Converts to the dtype and device of `tensor`.
    to(input: Tensor, tensor: Tensor, non_blocking: bool = False, copy: bool = False;
        memory_format: Option<MemoryFormat> = None)
        [Method, NamesKeep] => input.to(Options { non_blocking, ..tensor.options() }, memory_format, copy);
    /// Converts as the options say.
    to(input: Tensor; options: Options, non_blocking: bool = False, copy: bool =
        False, memory_format: Option<MemoryFormat> = None)
        [Method, Hidden, NamesKeep] => input.to(Options { non_blocking, ..options }, memory_format, copy);
    /// Converts to the dtype and device of `other`.
    type_as(input: Tensor, other: Tensor) [Method, NamesKeep] => input.to(other.options(), None, false);
    /// The tensor in host memory.
    cpu(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => input.to(Options::default().with_device(Device::Cpu), memory_format, false);
    /// The tensor on a GPU.
    cuda(
        input: Tensor, device: Option<Device> = None, non_blocking: bool = False;
        memory_format: Option<MemoryFormat> = None
    ) [Method, NamesKeep]
        => {
        let device = device.unwrap_or(Device::Cuda(None));
        ensure!(matches!(device, Device::Cuda(_)), Runtime, "expected a cuda device, got {device}");
        input.to(Options { non_blocking, ..Options::default().with_device(device) }, memory_format, false)
    };
    /// A copy in host memory that GPUs can use directly. With no GPU it is an ordinary copy.
    _pin_memory(input: Tensor, device: Option<Device> = None) [Function, NamesKeep]
        => input.to(page_locked(device)?, None, true);
    /// The tensor itself if it is in host memory that GPUs can use directly, and otherwise a copy there.
    pin_memory(input: Tensor, device: Option<Device> = None) [Method, NamesKeep]
        => input.to(page_locked(device)?, None, false);
    /// Whether the tensor is in host memory that GPUs can use directly.
    is_pinned(input: Tensor, device: Option<Device> = None) -> bool [Method]
        => Ok(is_accelerator(device) && input.storage().is_page_locked());
    /// Converts to bool.
    bool(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::Bool, memory_format);
    /// Converts to uint8.
    byte(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::U8, memory_format);
    /// Converts to int8.
    char(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::I8, memory_format);
    /// Converts to int16.
    short(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::I16, memory_format);
    /// Converts to int32.
    int(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::I32, memory_format);
    /// Converts to int64.
    long(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::I64, memory_format);
    /// Converts to float16.
    half(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::F16, memory_format);
    /// Converts to bfloat16.
    bfloat16(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::BF16, memory_format);
    /// Converts to float32.
    float(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::F32, memory_format);
    /// Converts to float64.
    double(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::F64, memory_format);
    /// Converts to complex32.
    chalf(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::C32, memory_format);
    /// Converts to complex64.
    cfloat(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::C64, memory_format);
    /// Converts to complex128.
    cdouble(input: Tensor; memory_format: Option<MemoryFormat> = None) [Method, NamesKeep]
        => converted(input, DType::C128, memory_format);
    /// Converts float32 to the dtype given for the tensor's device, if that device is enabled.
    _autocast_to_reduced_precision(
        input: Tensor, cuda_enabled: bool, cpu_enabled: bool, cuda_dtype: DType, cpu_dtype: DType
    ) [Method, NamesKeep] => {
        let (enabled, dtype) = if input.device() == Device::Cpu { (cpu_enabled, cpu_dtype) }
            else { (cuda_enabled && input.has_values(), cuda_dtype) };
        input.to_dtype(if enabled && input.dtype() == DType::F32 { dtype } else { input.dtype() })
    };
    /// Converts half precision to float32, if the tensor's device is enabled.
    _autocast_to_full_precision(input: Tensor, cuda_enabled: bool, cpu_enabled: bool) [Method, NamesKeep] => {
        let enabled = if input.device() == Device::Cpu { cpu_enabled } else { cuda_enabled && input.has_values() };
        input.to_dtype(if enabled { input.dtype().computed() } else { input.dtype() })
    };
    /// Packs `size` from the same first element. Elements that the storage did not have are uninitialised.
    resize_(input: Tensor, size: Spread<Ints>; memory_format: Option<MemoryFormat> = None) [Method, NamesOwn]
        => input.resize(&checked_sizes(size)?, memory_format);
    /// Resizes to the shape of `the_template`.
    resize_as_(input: Tensor, the_template: Tensor; memory_format: Option<MemoryFormat> = None)
        [Function, Method, NamesOwn] => {
        let formats = [MemoryFormat::Contiguous, MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d];
        let its_own = formats.into_iter().find(|&format| the_template.has_format(format));
        let format = if memory_format == Some(MemoryFormat::Preserve) { its_own } else { memory_format };
        let resized = input.resize(&the_template.sizes(), format)?;
        if resized.has_names() { Ok(resized) } else { resized.named_like(the_template) }
    };
    /// Lets go of the storage, and becomes empty.
    set_(input: Tensor) [Method] => input.set_to(&Tensor::empty(&[0], input.options())?);
    /// Shows the same memory as `source` from now on.
    set_(input: Tensor, source: Tensor) [Method] => input.set_to(source);
    /// Shows part of the storage of a contiguous tensor from now on, counting from its first element.
    set_(input: Tensor, source: Tensor, storage_offset: i64, size: Ints, stride: Ints = []) [Method] => {
        let (own, storage) = (source.geometry(), source.storage());
        ensure!(own.is_contiguous(), Runtime, "expected a contiguous source, got {own}");
        let layout = geometry(size, stride, storage_offset.saturating_add(own.offset() as i64))?;
        input.set_storage(storage_for(input, (&storage, Some(source.dtype())))?, layout)
    };
    /// Shows the whole of a storage from now on.
    set_(input: Tensor, source: Storage) [Method]
        => input.set_storage(storage_for(input, source)?,
            Geometry::contiguous(&[source.0.nbytes() / input.dtype().size()])?);
    /// Shows part of a storage from now on, which grows if need be.
    set_(input: Tensor, source: Storage, storage_offset: i64, size: Ints, stride: Ints = []) [Method]
        => input.set_storage(storage_for(input, source)?, geometry(size, stride, storage_offset)?);
}
