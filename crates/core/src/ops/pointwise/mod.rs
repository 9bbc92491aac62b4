//! Pointwise operators: what they all share, from type promotion to `out=`.

#![allow(clippy::needless_range_loop)] // only plain loops are sure to vectorise

#[macro_use]
mod declare;

pub(crate) mod activation;
pub(crate) mod arithmetic;
pub(crate) mod bessel;
pub(crate) mod compare;
mod complex;
mod direct;
pub(crate) mod division;
pub(crate) mod elementary;
pub(crate) mod gamma;
pub(crate) mod gaussian;
mod gradient;
mod integer;
pub(crate) mod logic;
mod math;
pub(crate) mod parts;
pub(crate) mod polynomial;
pub(crate) mod special;
mod spread;

use smallvec::SmallVec;

use crate::backend::{Call, Map, Primitive, Source, submit};
use crate::dtype::{DType, Promotion, Scalar};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Geometry, broadcast_shapes, stride_order};
use crate::record::{Out, Reads};
use crate::storage::Device;
use crate::strided::{MAX_OPERANDS, Snapshot};
use crate::tensor::graph::Context;
use crate::tensor::{Operand, Tensor};

const MAX_INPUTS: usize = MAX_OPERANDS - 1;

/// How the inputs' dtypes choose the one to compute in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Promote {
    Common,
    /// The common dtype, which every number must fit.
    Exact,
    /// The common dtype, or the default floating-point one in place of an integer.
    Float,
    /// Floats round to the common dtype; integers never wrap.
    Compare,
    /// Every input counts as true or false.
    Logical,
    /// `Exact`, but the first input is a mask.
    Masked,
}

pub(crate) struct Pointwise {
    pub promote: Promote,
    pub map: Map,
    pub reads: &'static [Reads],
    pub gradient: fn(&Context, usize) -> Result<Tensor>,
}

/// The dtype that an arithmetic operator gives these operands.
pub fn result_type(operands: &[Operand]) -> Result<DType> {
    let mut promotion = Promotion::default();
    for operand in operands {
        match *operand {
            Operand::Tensor(tensor) => promotion.add_tensor(tensor.dtype(), tensor.ndim())?,
            Operand::Number(number) => promotion.add_number(number)?,
        }
    }
    Ok(promotion.result())
}

/// The inputs of one call. Each slot holds a tensor, or else its number counts.
struct Arguments {
    tensors: [Option<Snapshot>; MAX_INPUTS],
    numbers: [Scalar; MAX_INPUTS],
    count: usize,
}

impl Arguments {
    fn tensors(&self) -> impl Iterator<Item = &Snapshot> + Clone {
        self.tensors[..self.count].iter().flatten()
    }

    /// The common case, which needs no promotion or broadcasting: contiguous floating-point tensors of one dtype and
    /// shape, and real numbers. Gives one of the tensors.
    #[inline(always)]
    fn alike(&self, promote: Promote) -> Option<&Snapshot> {
        let first = self.tensors[0].as_ref().filter(|first| first.dtype().is_float() && first.is_contiguous())?;
        let matches = |i: usize| match &self.tensors[i] {
            Some(other) => {
                other.dtype() == first.dtype() && other.sizes().iter().eq(first.sizes()) && other.is_contiguous()
            }
            None => !matches!(self.numbers[i], Scalar::Complex(_)),
        };
        (matches!(promote, Promote::Common | Promote::Float) && (1..self.count).all(matches)).then_some(first)
    }

    /// The dtype that the inputs meet in.
    #[inline(never)]
    fn promote(&mut self, promote: Promote) -> Result<DType> {
        if promote == Promote::Logical {
            return Ok(DType::Bool);
        }
        let (first, mut promotion) = (usize::from(promote == Promote::Masked), Promotion::default());
        for i in first..self.count {
            match &self.tensors[i] {
                Some(tensor) => promotion.add_tensor(tensor.dtype(), tensor.ndim())?,
                None => promotion.add_number(self.numbers[i])?,
            }
        }
        let common = promotion.result();
        match promote {
            Promote::Float => return Ok(common.or_float()),
            Promote::Compare => return self.make_comparable(common),
            _ => {}
        }
        for number in (first..self.count).filter(|&i| self.tensors[i].is_none()).map(|i| self.numbers[i]) {
            let fits = match promote {
                Promote::Common => !common.is_integer() || number.fits(DType::I64) || number.fits(DType::U64),
                _ => number.fits(common),
            };
            ensure!(fits, Runtime, "expected a value that fits {common} without overflow, got {number}");
        }
        Ok(common)
    }

    fn make_comparable(&mut self, mut common: DType) -> Result<DType> {
        if common.is_integer() {
            common = self.tensors().fold(common, |common, tensor| common.promote(tensor.dtype()).unwrap_or(common));
        }
        let mut compared = common;
        for (tensor, number) in self.tensors.iter_mut().zip(&mut self.numbers).take(self.count) {
            match tensor {
                Some(tensor) if common != common.computed() => *tensor = tensor.clone().converted(common)?,
                Some(_) => {}
                // Beyond the dtype's range a number compares as an infinity does.
                None if common.is_integer() && !number.fits(common) => {
                    (*number, compared) = (Scalar::Float(f64::INFINITY.copysign(number.real())), DType::F64);
                }
                None => *number = number.cast(common),
            }
        }
        Ok(compared)
    }

    /// The broadcast shape, packed in the inputs' order of dimensions.
    #[inline(never)]
    fn layout(&self) -> Result<Geometry> {
        let sizes = broadcast_shapes(self.tensors().map(|tensor| tensor.sizes()))?;
        if self.tensors().all(|tensor| tensor.is_contiguous()) {
            return Geometry::contiguous(&sizes);
        }
        let mut strides: SmallVec<[Dims<isize>; MAX_INPUTS]> = SmallVec::new();
        for tensor in self.tensors() {
            let mut expanded = Geometry::clone(tensor);
            expanded.expand(&sizes)?;
            strides.push(expanded.strides);
        }
        let strides: SmallVec<[&[isize]; MAX_INPUTS]> = strides.iter().map(|strides| &strides[..]).collect();
        Geometry::packed(&sizes, stride_order(&sizes, &strides))
    }

    /// Where the operation runs. Beside a GPU's tensors, a 0-dim one in host memory becomes a number.
    #[inline(always)]
    fn gather_on_one_device(&mut self, out: Out) -> Result<Device> {
        let on_gpu = self.tensors().map(Snapshot::device).find(|&device| device != Device::Cpu);
        let device = match (on_gpu, out) {
            (Some(device), _) => device,
            (None, Out::Into(target)) => target.device(),
            (None, _) => return Ok(Device::Cpu),
        };
        for (slot, number) in self.tensors.iter_mut().zip(&mut self.numbers) {
            if let Some(tensor) = slot.take_if(|tensor| tensor.device() != device) {
                if tensor.ndim() > 0 || tensor.device() != Device::Cpu {
                    device.check_same(tensor.device())?;
                }
                *number = tensor.only_value()?;
            }
        }
        Ok(device)
    }

    /// Copies the inputs that writing to `out` could change. A plain partial overlap is refused, as in PyTorch.
    #[inline]
    fn separate_from(&mut self, out: &Snapshot, refuse: bool) -> Result<()> {
        for input in self.tensors[..self.count].iter_mut().flatten() {
            if input.may_overlap(out) && !input.coincides(out) {
                ensure!(
                    !(refuse && input.is_dense() && out.is_dense()) || input.is_batched() || out.is_batched(),
                    Runtime,
                    "expected an input that is the output or lies apart from it, got an overlapping one; clone it"
                );
                *input = input.duplicate(input.dtype(), false)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn run(&self, map: &'static Map, compute: DType, out: &Snapshot) -> Result<()> {
        let mut sources = [Source::Tensor(out); MAX_INPUTS];
        for (i, source) in sources[..self.count].iter_mut().enumerate() {
            match &self.tensors[i] {
                Some(tensor) => *source = Source::Tensor(tensor),
                None => *source = Source::Number(self.numbers[i]),
            }
        }
        submit(Call::new(Primitive::Map { map, compute }, &[out], &sources[..self.count]))
    }
}

/// The dtype of a result, given a kernel's: what half precision computes in is rounded back to it.
#[inline]
fn stored_dtype(output: DType, common: DType) -> DType {
    match output {
        same if same == common.computed() => common,
        part if part == common.computed().real() => common.real(),
        other => other,
    }
}

/// Says which kinds of dtype an operator takes.
#[cold]
pub(super) fn unsupported(dtype: DType, supports: impl Fn(DType) -> bool) -> Error {
    let kinds =
        [(DType::Bool, "bool"), (DType::I64, "integer"), (DType::F64, "floating-point"), (DType::C128, "complex")];
    let names: Vec<_> = kinds.into_iter().filter(|(dtype, _)| supports(*dtype)).map(|(_, name)| name).collect();
    error!(Runtime, "expected {} values, got {dtype}", names.join(" or "))
}

impl Pointwise {
    #[inline(never)]
    pub fn apply(&'static self, inputs: &[Operand], out: Out) -> Result<Tensor> {
        let small = self.apply_directly(inputs, out).or_else(|| self.apply_spread(inputs, out));
        small.unwrap_or_else(|| self.apply_by_plan(inputs, out))
    }

    /// For an operator with no derivative, whose result is outside the graph.
    pub fn apply_detached(&'static self, inputs: &[Operand], out: Out) -> Result<Tensor> {
        let detached: Vec<_> = inputs.iter().map(|input| input.tensor().map(Tensor::detach)).collect();
        let inputs = inputs.iter().zip(&detached).map(|(&input, tensor)| tensor.as_ref().map_or(input, Into::into));
        self.apply(&inputs.collect::<Vec<_>>(), out)
    }

    #[inline(never)]
    fn apply_by_plan(&'static self, inputs: &[Operand], out: Out) -> Result<Tensor> {
        let mut arguments = Arguments {
            tensors: [const { None }; MAX_INPUTS],
            numbers: [Scalar::Bool(false); MAX_INPUTS],
            count: inputs.len(),
        };
        for (i, input) in inputs.iter().enumerate() {
            match *input {
                Operand::Tensor(tensor) => arguments.tensors[i] = Some(tensor.snapshot()?),
                Operand::Number(number) => arguments.numbers[i] = number,
            }
        }
        let (common, layout) = match arguments.alike(self.promote) {
            Some(first) => (first.dtype(), Geometry::contiguous(first.sizes())?),
            None => (arguments.promote(self.promote)?, arguments.layout()?),
        };
        let compute = common.computed();
        let Some(kernel) = (self.map.cpu)(compute) else {
            return Err(unsupported(common, |dtype| (self.map.cpu)(dtype).is_some()));
        };
        let dtype = stored_dtype(kernel.output, common);
        let device = arguments.gather_on_one_device(out)?;
        match out {
            Out::New => {
                let result = Snapshot::allocate(layout, dtype, device)?;
                arguments.run(&self.map, compute, &result)?;
                self.record(inputs, Tensor::from_snapshot(result))
            }
            Out::Into(target) => {
                Out::check_unrecorded(inputs.iter().filter_map(|input| input.tensor()).chain([target]))?;
                target.check_out(layout.sizes(), dtype, device)?;
                let keeps_shape = *target.sizes() == *layout.sizes();
                target.resize_out(&layout)?;
                target.write(|memory| {
                    arguments
                        .separate_from(memory, keeps_shape)
                        .and_then(|()| arguments.run(&self.map, compute, memory))
                })?;
                Ok(target.clone())
            }
            Out::InPlace(target) => {
                let kernel = |memory: &Snapshot| {
                    memory.device().check_same(device)?;
                    if memory.sizes().iter().ne(layout.sizes()) || memory.dtype() != dtype {
                        target.check_keeps_shape(layout.sizes())?;
                        target.check_takes(dtype)?;
                        let loses_kind = dtype.is_float() && memory.dtype().is_complex();
                        ensure!(
                            !loses_kind,
                            Runtime,
                            "expected a real tensor for a real result, got {}",
                            memory.dtype()
                        );
                    }
                    arguments.separate_from(memory, true).and_then(|()| arguments.run(&self.map, compute, memory))
                };
                target.mutate(self.map.name, inputs, self.reads, kernel, || self.rule())?;
                Ok(target.clone())
            }
        }
    }
}
