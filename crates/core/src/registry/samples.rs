//! Under `vmap`, runs a row a sample at a time if it needs to know values, as a histogram does for its range.

use std::sync::Arc;

use super::dispatch::tensors;
use super::{Arg, Overload, Value};
use crate::backend::batched::note_loop;
use crate::error::Result;
use crate::ops::stack;
use crate::storage::batch::{Level, Levels};
use crate::tensor::Tensor;

/// One result from those of the samples, which have one structure.
fn joined(results: Vec<Value>, level: &Arc<Level>) -> Result<Value> {
    let lists: Vec<_> = results.iter().map(Value::tensors).collect();
    let join = |at: usize| {
        let column: Vec<Tensor> = lists.iter().map(|list| list[at].clone()).collect();
        if let Some(other) = column.iter().find(|other| other.sizes() != column[0].sizes()) {
            let (first, other) = (column[0].sizes(), other.sizes());
            bail!(Runtime, "expected a result of one shape for every sample of vmap, got {first:?} and {other:?}");
        }
        stack(&column, 0)?.batched(level, 0)
    };
    let wholes = std::cell::RefCell::new((0..lists[0].len()).map(join).collect::<Result<Vec<_>>>()?.into_iter());
    let first = results.into_iter().next().expect("there is a sample");
    Ok(first.map(&|_| wholes.borrow_mut().next().expect("there is one for each")))
}

impl Overload {
    #[cold]
    pub(super) fn dispatch_or_loop(&self, args: &[Arg]) -> Result<Value> {
        let levels = tensors(args).fold(Levels::default(), |all, tensor| all.union(&tensor.levels()));
        let (result, has_out) = (self.dispatch(args), self.takes_out && !matches!(args.last(), Some(Arg::None)));
        let (Err(_), Some(level), false) = (&result, levels.as_slice().last(), has_out) else { return result };
        if level.size == 0 {
            return result;
        }
        note_loop();
        let of_sample = |at: usize| {
            let sample = |tensor: &Tensor| match tensor.has_level(level) {
                true => tensor.unbatched(level, 0)?.select(0, at as i64),
                false => Ok(tensor.clone()),
            };
            let samples = tensors(args).map(sample).collect::<Result<Vec<_>>>()?;
            let mut rest = samples.iter();
            let replace = |arg| match arg {
                Arg::Tensor(_) => Arg::Tensor(rest.next().expect("there is one for each")),
                Arg::Tensors(list) => Arg::Tensors(rest.by_ref().take(list.len()).cloned().collect()),
                other => other,
            };
            self.dispatch_or_loop(&args.iter().cloned().map(replace).collect::<Vec<_>>())
        };
        joined((0..level.size).map(of_sample).collect::<Result<_>>()?, level)
    }
}
