//! Ramps and random numbers. Each random tensor is a Philox stream of its own, whose key the generator supplies.

use rtensor_cuda::{Arguments, Gpu, Kernel};
use smallvec::{SmallVec, smallvec};

use super::launch::{address, blocks, stored};
use super::map::PACKET;
use super::sort::sort;
use crate::backend::{Generator, Sequence, SortOp};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::strided::Snapshot;

pub fn generate(gpu: &Gpu, out: &Snapshot, sequence: Sequence) -> Result<()> {
    let keyed = |generator: &Generator, [a, b]: [u64; 2]| {
        let generator = generator.serving(out.device());
        gpu.random_key(move || generator.next_key()).map(|[value, place]| SmallVec::from([value, place, a, b]))
    };
    let float = out.dtype().computed();
    let (name, made, fields): (_, _, SmallVec<[u64; 4]>) = match sequence {
        Sequence::Ramp { start: Scalar::Int(start), step: Scalar::Int(step), first } => {
            ("IntegerRamp", DType::I64, smallvec![start as u64, step as u64, first as u64])
        }
        Sequence::Ramp { start, step, first } => {
            ("FloatRamp", DType::F64, smallvec![start.real().to_bits(), step.real().to_bits(), first as u64])
        }
        Sequence::Uniform { generator, low, high } => {
            ("Uniform", float, keyed(generator, [low.to_bits(), high.to_bits()])?)
        }
        Sequence::Normal { generator, mean, std, .. } => {
            ("Normal", float, keyed(generator, [mean.to_bits(), std.to_bits()])?)
        }
        Sequence::Integers { generator, low, count, .. } => {
            ("Integers", DType::I64, keyed(generator, [low as u64, count])?)
        }
        Sequence::Permutation { generator } => {
            let keys = out.new_empty(out.sizes(), DType::I64)?;
            generate(gpu, &keys, Sequence::Integers { generator, low: 0, count: 0, wide: true })?;
            return sort(gpu, SortOp::Leading { descending: false }, out, &keys, 0);
        }
    };
    let mut arguments = Arguments::default();
    arguments.words([address(gpu, out)?]).sizes([out.numel()]).words(fields);
    let kernel = Kernel::new("generate.cuh", "Generate").types([name, stored(out.dtype())]);
    // SAFETY: the fresh output is this many dense elements.
    Ok(unsafe { gpu.launch(&kernel, blocks(out.numel().div_ceil(PACKET / made.size())), &arguments) }?)
}
