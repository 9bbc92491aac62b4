//! Factorisations that run on the host.

use crate::backend::{Call, Factor, Primitive, Source, submit};
use crate::error::Result;
use crate::geometry::MemoryFormat;
use crate::storage::Device;
use crate::strided::Snapshot;

/// Runs `factor` on copies of its operands. Of those that it writes, it reads only the first.
pub fn factor(factor: Factor, writes: &[&Snapshot], reads: &[&Snapshot]) -> Result<()> {
    let twin = |own: &&Snapshot| Snapshot::allocate(own.packed_as(MemoryFormat::Preserve)?, own.dtype(), Device::Cpu);
    let results = writes.iter().map(twin).collect::<Result<Vec<_>>>()?;
    let inputs = reads.iter().map(twin).collect::<Result<Vec<_>>>()?;
    results[0].receive(writes[0], false, false)?;
    inputs.iter().zip(reads).try_for_each(|(copy, own)| copy.receive(own, false, false))?;
    let sources: Vec<Source> = inputs.iter().map(Source::Tensor).collect();
    submit(Call::new(Primitive::Factor(factor), &results.iter().collect::<Vec<_>>(), &sources))?;
    writes.iter().zip(&results).try_for_each(|(own, found)| own.receive(found, false, false))
}
