//! Runs an overload, and gives every operator its `out=` and in-place forms.

use super::row::Form;
use super::{Arg, Kind, Overload, Returns, Value};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::record::Out;
use crate::tensor::Tensor;

#[inline(always)]
fn has_unusual(arg: &Arg) -> bool {
    let is_unusual = |tensor: &Tensor| tensor.has_names() | tensor.is_special();
    match arg {
        Arg::Tensor(tensor) => is_unusual(tensor),
        Arg::Tensors(tensors) => tensors.iter().any(is_unusual),
        _ => false,
    }
}

impl Overload {
    /// [`Overload::call`] for a host. One tensor comes back in a register, and any other result in `other`.
    #[inline(always)]
    pub fn call_into(&self, args: &[Arg], other: &mut Option<Value>) -> Result<Option<Tensor>> {
        rtensor_cuda::name_operation(self.name);
        let is_given = |at: usize| !matches!(args.get(at), Some(Arg::None | Arg::Bool(false)));
        let has_options = self.takes_out && is_given(args.len() - 1)
            || self.requires_grad.is_some_and(is_given)
            || self.inplace_flag.is_some_and(is_given);
        let is_cast = self.autocast.is_some() && super::autocast::is_on();
        let out = match args.first() {
            _ if has_options || is_cast || self.may_loop || args.iter().any(has_unusual) => None,
            Some(&Arg::Tensor(target)) if self.in_place && self.row.writes_directly => Some(Out::InPlace(target)),
            _ => (!self.writes).then_some(Out::New),
        };
        match out.map_or_else(|| self.call(args), |out| (self.row.run)(args, out)) {
            Ok(Value::Tensor(tensor)) => {
                match out {
                    Some(Out::New) if !self.row.writes_directly => tensor.standalone(),
                    Some(Out::InPlace(_)) => tensor.note_writer(self.name),
                    _ => {}
                }
                Ok(Some(tensor))
            }
            // Moving the whole value just after its parts were written would stall the processor.
            Ok(Value::Number(Scalar::Int(number))) => {
                *other = Some(Value::Number(Scalar::Int(number)));
                Ok(None)
            }
            Ok(value) => {
                other.insert(value).stand_alone();
                Ok(None)
            }
            Err(error) => Err(error.during(self.name)),
        }
    }

    /// Takes an argument of the right kind for each parameter.
    #[inline(never)]
    pub fn call(&self, args: &[Arg]) -> Result<Value> {
        let result = self.route(args);
        if (self.writes || self.inplace_flag.is_some_and(|at| matches!(args[at], Arg::Bool(true))))
            && let Ok(Value::Tensor(written)) = &result
        {
            written.note_writer(self.name);
        } else if self.takes_out && result.is_ok() {
            tensors(&args[args.len() - 1..]).for_each(|out| out.note_writer(self.name));
        }
        result.map_err(|error| error.during(self.name))
    }

    #[inline]
    pub(super) fn route(&self, args: &[Arg]) -> Result<Value> {
        match args.iter().any(has_unusual) {
            false if self.autocast.is_some() && super::autocast::is_on() => self.dispatch_autocast(args),
            false if self.may_loop && crate::storage::batch::is_in_use() => self.dispatch_or_loop(args),
            false => self.dispatch(args),
            true if tensors(args).any(Tensor::is_special) => self.dispatch_special(args),
            true => self.dispatch_named(args),
        }
    }

    #[inline]
    pub(super) fn dispatch(&self, args: &[Arg]) -> Result<Value> {
        let (run, directly) = (self.row.run, self.row.writes_directly);
        if self.takes_out
            && let Some(&Arg::Tensor(out)) = args.last()
            && self.has(Form::OutExact)
        {
            check_out_dtype(tensors(args).next().unwrap_or(out).dtype(), out.dtype())?;
        }
        let requires_grad = matches!(self.requires_grad.and_then(|at| args.get(at)), Some(Arg::Bool(true)));
        if requires_grad && let (true, Some(Arg::Tensor(out))) = (self.takes_out, args.last()) {
            // Whether it can is found out on a stand-in, before `out` is written.
            out.new_zeros(&[0])?.set_requires_grad(true)?;
        }
        let result = match (args.first(), args.last()) {
            (Some(&Arg::Tensor(target)), _) if self.in_place && directly => run(args, Out::InPlace(target)),
            (Some(&Arg::Tensor(target)), _) if self.in_place => self.overwrite(target, args),
            (_, Some(&Arg::Tensor(out))) if self.takes_out && directly => run(args, Out::Into(out)),
            (_, Some(&Arg::Tensor(out))) if self.takes_out => self.copy_out(std::slice::from_ref(out), args),
            (_, Some(Arg::Tensors(outs))) if self.takes_out => self.copy_out(outs, args),
            _ if directly => run(args, Out::New),
            _ => run(args, Out::New).inspect(Value::stand_alone),
        }?;
        if requires_grad && let Value::Tensor(tensor) = &result {
            tensor.set_requires_grad(true)?;
        }
        Ok(result)
    }

    fn overwrite(&self, target: &Tensor, args: &[Arg]) -> Result<Value> {
        // The gradient may read the old values, so every argument that shows them is replaced by a copy.
        let recorded = tensors(args).any(Tensor::is_tracked);
        let copy = |arg: &Arg| match arg {
            Arg::Tensor(tensor) if recorded && tensor.storage().id() == target.storage().id() => {
                tensor.copied().map(Some)
            }
            _ => Ok(None),
        };
        let copies = args.iter().map(copy).collect::<Result<Vec<_>>>()?;
        let args: Vec<Arg> = args
            .iter()
            .zip(&copies)
            .map(|(arg, copy)| copy.as_ref().map_or_else(|| arg.clone(), Arg::Tensor))
            .collect();
        let result = (self.row.run)(&args, Out::New)?;
        Out::InPlace(target).deliver(result.tensors()[0].clone()).map(Value::Tensor)
    }

    fn copy_out(&self, outs: &[Tensor], args: &[Arg]) -> Result<Value> {
        let is_list = self.returns == Returns::Tensors;
        let check_count = |count: usize| -> Result<()> {
            ensure!(outs.len() == count, Type, "expected {count} tensors for out, got {}", outs.len());
            Ok(())
        };
        if !is_list {
            check_count(self.returns.count())?;
        }
        Out::check_unrecorded(tensors(args))?;
        let mut args = args.to_vec();
        // A `dtype` argument and the dtype of `out` say the same thing.
        for (param, arg) in
            self.params.iter().zip(&mut args).filter(|(param, _)| param.kind == Kind::DType && param.name == "dtype")
        {
            match (&*arg, outs[0].dtype()) {
                (Arg::None, dtype) if param.is_option || self.has(Form::OutDType) => *arg = Arg::DType(dtype),
                // A norm computed in a complex dtype is real.
                (&Arg::DType(wanted), dtype) if wanted.real() != dtype => check_out_dtype(wanted, dtype)?,
                _ => {}
            }
        }
        for (param, arg) in self.params.iter().zip(&mut args) {
            if param.is_option && param.kind == Kind::Device && matches!(arg, Arg::None) {
                *arg = Arg::Device(outs[0].device());
            }
        }
        let result = (self.row.run)(&args, Out::New)?;
        let results = result.tensors();
        if is_list {
            check_count(results.len())?;
        }
        check_outs(outs, &results)?;
        // A result that is a view of an input could be changed by the write of an earlier one.
        let results = results
            .into_iter()
            .map(|result| if result.base().is_some() { result.copied() } else { Ok(result.clone()) });
        for (out, result) in outs.iter().zip(results.collect::<Result<Vec<_>>>()?) {
            Out::Into(out).deliver(result)?;
        }
        Ok(if outs.len() == 1 && !is_list { outs[0].clone().into() } else { outs.to_vec().into() })
    }
}

pub(super) fn check_out_dtype(wanted: DType, dtype: DType) -> Result<()> {
    ensure!(wanted == dtype, Runtime, "expected out to have dtype {wanted}, got {dtype}");
    Ok(())
}

/// Checks that each of `outs` can take its result, and changes nothing.
pub(super) fn check_outs(outs: &[Tensor], results: &[&Tensor]) -> Result<()> {
    for (out, result) in outs.iter().zip(results) {
        if outs.len() != 1 {
            check_out_dtype(result.dtype(), out.dtype())?;
        }
        out.check_out(&result.sizes(), result.dtype(), result.device())?;
    }
    Ok(())
}

/// Every tensor among the arguments.
pub(super) fn tensors<'a>(args: &'a [Arg]) -> impl Iterator<Item = &'a Tensor> {
    args.iter().flat_map(|arg| match arg {
        Arg::Tensor(tensor) => std::slice::from_ref(*tensor),
        Arg::Tensors(tensors) => tensors,
        _ => &[],
    })
}

/// The same arguments with other [`tensors`].
pub(super) fn with_tensors<'a>(args: &[Arg<'a>], replacements: &'a [Tensor]) -> Vec<Arg<'a>> {
    let mut rest = replacements.iter();
    let replace = |arg: &Arg<'a>| match arg {
        &Arg::Tensor(tensor) => Arg::Tensor(rest.next().unwrap_or(tensor)),
        Arg::Tensors(list) => Arg::Tensors(rest.by_ref().take(list.len()).cloned().collect()),
        other => Arg::clone(other),
    };
    args.iter().map(replace).collect()
}
