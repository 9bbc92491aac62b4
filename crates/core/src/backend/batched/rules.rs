//! How each primitive takes the samples of one level: as a leading dimension, [folded](super::folds) into one that it
//! has, or at worst in a loop.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smallvec::SmallVec;

use super::{folds, rewrite};
use crate::backend::{Call, IndexedDim, Primitive, Sequence, Source, Spatial};
use crate::error::Result;
use crate::storage::batch::{Level, Levels};
use crate::strided::Snapshot;

static LOOPS: AtomicUsize = AtomicUsize::new(0);

/// How many calls have run a sample at a time, for want of a rule.
pub fn count_loops() -> usize {
    LOOPS.load(Relaxed)
}

pub fn note_loop() {
    LOOPS.fetch_add(1, Relaxed);
}

pub(super) type Writes = SmallVec<[Snapshot; 2]>;
pub(super) type Reads = SmallVec<[Option<Snapshot>; 4]>;

/// A call whose operands are taken apart along one level.
pub(super) struct Samples<'a> {
    pub call: Call<'a>,
    pub level: &'a Level,
}

impl Samples<'_> {
    /// The samples come first.
    pub fn writes(&self) -> Result<Writes> {
        let all = |written: &&Snapshot| {
            let samples = written.unbatched(self.level, 0)?.expect("what is written has gained the level");
            ensure!(
                samples.strides[0] != 0 || samples.sizes[0] == 1 || samples.numel() == 0,
                Runtime,
                "expected samples that each have their own memory, got an expanded batch; clone it first"
            );
            Ok(samples)
        };
        self.call.writes.iter().map(all).collect()
    }

    pub fn is_shared(&self, index: usize) -> bool {
        self.call.optional(index).is_none_or(|read| !read.buffer().levels().contains(self.level))
    }

    /// The samples come first. An operand that they share is expanded.
    pub fn read(&self, index: usize) -> Result<Option<Snapshot>> {
        let Some(read) = self.call.optional(index) else { return Ok(None) };
        let expand = || read.view(|geometry| geometry.expand(&[&[self.level.size], read.sizes()].concat())).map(Some);
        read.unbatched(self.level, 0)?.map_or_else(expand, |samples| Ok(Some(samples)))
    }

    pub fn reads(&self) -> Result<Reads> {
        (0..self.call.reads.len()).map(|index| self.read(index)).collect()
    }

    /// For operands that broadcast against the first that is written.
    pub fn broadcast_reads(&self) -> Result<Reads> {
        let aligned = |source: &Source| {
            let Some(read) = source.tensor() else { return Ok(None) };
            let Some(samples) = read.unbatched(self.level, 0)? else { return Ok(Some(read.clone())) };
            match read.ndim()..self.call.writes[0].ndim() {
                missing if missing.is_empty() => Ok(Some(samples)),
                mut missing => samples.view(|geometry| missing.try_for_each(|_| geometry.unsqueeze(1))).map(Some),
            }
        };
        self.call.reads.iter().map(aligned).collect()
    }

    /// Runs `op` on these operands in place of the call's tensors.
    pub fn run(&self, op: Primitive, writes: &[Snapshot], reads: &[Option<Snapshot>]) -> Result<()> {
        let writes: SmallVec<[&Snapshot; 4]> = writes.iter().collect();
        let reads: SmallVec<[Source; 4]> =
            reads.iter().zip(self.call.reads).map(|(read, &own)| read.as_ref().map_or(own, Source::Tensor)).collect();
        rewrite(Call::new(op, &writes, &reads), Levels::default())
    }

    fn one_by_one(&self) -> Result<()> {
        note_loop();
        let (writes, reads) = (self.writes()?, self.reads()?);
        (0..self.level.size).try_for_each(|at| {
            crate::parallel::check_interrupt()?;
            let sample = |samples: &Snapshot| {
                samples.view(|geometry| {
                    geometry.select(0, at);
                    Ok(())
                })
            };
            let writes = writes.iter().map(sample).collect::<Result<Writes>>()?;
            let reads = reads.iter().map(|read| read.as_ref().map(sample).transpose()).collect::<Result<Reads>>()?;
            self.run(self.call.op, &writes, &reads)
        })
    }
}

pub(super) fn over(level: &Level, call: Call) -> Result<()> {
    let samples = Samples { call, level };
    let later = |along: IndexedDim| IndexedDim { dim: along.dim + 1, ..along };
    let (op, reads) = match call.op {
        Primitive::Copy { .. } | Primitive::Map { .. } | Primitive::Factor(_) => (call.op, samples.broadcast_reads()?),
        Primitive::Generate(Sequence::Uniform { .. } | Sequence::Normal { .. } | Sequence::Integers { .. }) => {
            (call.op, Reads::new())
        }
        Primitive::Reduce { .. } => {
            let (shape, centre) = (samples.writes()?[0].sizes.clone(), samples.broadcast_reads()?.into_iter().nth(1));
            let centre = centre.flatten().map(|centre| centre.view(|geometry| geometry.expand(&shape))?.packed());
            (call.op, [samples.read(0)?, centre.transpose()?].into_iter().collect())
        }
        Primitive::Scan { scan, dim } => (Primitive::Scan { scan, dim: dim + 1 }, samples.reads()?),
        Primitive::Sort { op, dim } => (Primitive::Sort { op, dim: dim + 1 }, samples.reads()?),
        Primitive::Softmax { form, dim } => (Primitive::Softmax { form, dim: dim + 1 }, samples.reads()?),
        Primitive::Fft { form, scale, dim } if samples.is_shared(1) => {
            let reads = [samples.read(0)?, call.optional(1).cloned()];
            (Primitive::Fft { form, scale, dim: dim + 1 }, reads.into_iter().collect())
        }
        Primitive::Gather(along) => (Primitive::Gather(later(along)), samples.reads()?),
        Primitive::Scatter(along, how) => (Primitive::Scatter(later(along), how), samples.reads()?),
        Primitive::Transfer { overlap } => {
            return samples.writes()?[0].receive(&samples.read(0)?.expect("it has a source"), false, overlap);
        }
        Primitive::Gemm { .. } => return folds::product(&samples),
        Primitive::Convolve { convolution, unknown } => return folds::convolve(&samples, convolution, unknown),
        Primitive::Search { .. } => return folds::search(&samples),
        Primitive::Spmm if (0..3).all(|index| samples.is_shared(index)) => return folds::sparse_product(&samples),
        Primitive::MaxPool(_) | Primitive::Distances { .. } => return folds::into_first_dims(&samples),
        Primitive::Spatial(Spatial::Linear { .. } | Spatial::Unpool) => return folds::into_images(&samples),
        _ => return samples.one_by_one(),
    };
    samples.run(op, &samples.writes()?, &reads)
}
