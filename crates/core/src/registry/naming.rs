//! Calls with named tensors: names become positions, the operator runs as usual, and a rule names its results.

use super::dispatch::tensors;
use super::row::Form;
use super::{Arg, Kind, Overload, Returns, Value};
use crate::error::Result;
use crate::geometry::DimSet;
use crate::record::Out;
use crate::tensor::Tensor;
use crate::tensor::names::{Name, check_names, show};

/// Where the names of a result come from, as the `Names` forms describe.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Own,
    Keep,
    Unify,
    Reduce,
    Squeeze,
    Diagonal,
    Permute,
    Contract,
    Linear,
}

fn rule(overload: &Overload) -> Option<Rule> {
    let declared = overload.row.forms.iter().find_map(|form| match form {
        Form::NamesOwn => Some(Rule::Own),
        Form::NamesKeep => Some(Rule::Keep),
        Form::NamesUnify => Some(Rule::Unify),
        Form::NamesReduce => Some(Rule::Reduce),
        Form::NamesSqueeze => Some(Rule::Squeeze),
        Form::NamesDiagonal => Some(Rule::Diagonal),
        Form::NamesPermute => Some(Rule::Permute),
        Form::NamesContract => Some(Rule::Contract),
        Form::NamesLinear => Some(Rule::Linear),
        _ => None,
    });
    declared.or(matches!(overload.returns, Returns::Other(name) if name != "Any").then_some(Rule::Own))
}

fn unify(a: &[Name], b: &[Name]) -> Result<Vec<Name>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut unified = long.to_vec();
    for (slot, name) in unified.iter_mut().rev().zip(short.iter().rev()).filter(|(_, name)| name.is_some()) {
        let agrees = slot == name || slot.is_none() && !long.contains(name);
        ensure!(
            agrees,
            Runtime,
            "expected names that match from the last dimension on, got {} and {}",
            show(a),
            show(b)
        );
        slot.clone_from(name);
    }
    Ok(unified)
}

fn contract(a: &[Name], b: &[Name]) -> Result<Vec<Name>> {
    let batch = |names: &[Name]| names[..names.len().saturating_sub(2)].to_vec();
    let mut names = unify(&batch(a), &batch(b))?;
    names.extend(a.len().checked_sub(2).map(|rows| a[rows].clone()));
    names.extend(b.last().filter(|_| b.len() > 1).cloned());
    Ok(names)
}

/// One call, with its names resolved.
struct Call<'a> {
    overload: &'a Overload,
    args: Vec<Arg<'a>>,
}

impl Call<'_> {
    fn argument(&self, name: &str) -> Option<&Arg<'_>> {
        self.overload.params.iter().position(|param| param.name == name).map(|position| &self.args[position])
    }

    /// The dimensions that an argument lists, which are none if it is absent.
    fn dims(&self, name: &str) -> &[i64] {
        match self.argument(name) {
            Some(Arg::Int(dim)) => std::slice::from_ref(dim),
            Some(Arg::Ints(dims)) => dims,
            _ => &[],
        }
    }

    /// Runs the view on a stand-in whose strides are its dimensions' positions, to see where each goes.
    fn permuted(&self, input: &Tensor, names: &[Name]) -> Result<Vec<Name>> {
        let positions: Vec<isize> = (0..names.len() as isize).collect();
        let stand_in = input.new_zeros(&[])?.strided(&vec![1; names.len()], &positions, 0)?;
        let args = [&[Arg::Tensor(&stand_in)], &self.args[1..]].concat();
        let moved = (self.overload.row.run)(&args, Out::New)?.tensors()[0].geometry();
        Ok(moved.strides().iter().map(|&dim| names[dim as usize].clone()).collect())
    }

    fn result_names(&self, rule: Rule, inputs: &[&Tensor]) -> Result<Vec<Name>> {
        let Some(first) = inputs.first() else { return Ok(Vec::new()) };
        let (names, sizes) = (first.names(), first.sizes());
        let without = |dropped: &dyn Fn(usize) -> bool| {
            (0..names.len()).filter(|&dim| !dropped(dim)).map(|dim| names[dim].clone()).collect()
        };
        let chosen = || DimSet::or_all(self.dims("dim"), names.len());
        match rule {
            Rule::Own | Rule::Keep => Ok(names),
            Rule::Unify => inputs.iter().try_fold(Vec::new(), |names, input| unify(&names, &input.names())),
            Rule::Reduce if matches!(self.argument("keepdim"), Some(Arg::Bool(true))) => Ok(names),
            Rule::Reduce => chosen().map(|dims| without(&|dim| dims.contains(dim))),
            Rule::Squeeze => chosen().map(|dims| without(&|dim| dims.contains(dim) && sizes[dim] == 1)),
            Rule::Diagonal => {
                let dims = DimSet::new(&[self.dims("dim1"), self.dims("dim2")].concat(), names.len())?;
                Ok([without(&|dim| dims.contains(dim)), vec![None]].concat())
            }
            Rule::Permute => self.permuted(first, &names),
            Rule::Contract | Rule::Linear => {
                let all: Vec<_> = inputs.iter().map(|input| input.names()).collect();
                match (rule, &all[..]) {
                    (Rule::Linear, [input, weight, bias @ ..]) => {
                        let transposed: Vec<_> = weight.iter().rev().cloned().collect();
                        unify(&contract(input, &transposed)?, &bias.concat())
                    }
                    (_, [addend @ .., a, b]) => unify(&contract(a, b)?, &addend.concat()),
                    _ => unreachable!("a product has two factors"),
                }
            }
        }
    }
}

impl Overload {
    /// Every name is checked before the operator can write anything.
    #[cold]
    pub(super) fn dispatch_named(&self, args: &[Arg]) -> Result<Value> {
        let (given, outs) = args.split_at(args.len() - usize::from(self.takes_out));
        let inputs: Vec<&Tensor> = tensors(given).collect();
        let Some(rule) = rule(self).or(inputs.is_empty().then_some(Rule::Keep)) else {
            bail!(
                Runtime,
                "expected tensors without names, which this operator does not support; drop them with rename(None)"
            )
        };
        let position = |name: &str| {
            let owner = inputs.iter().find(|input| input.has_names()).or(inputs.first());
            owner.expect("an operator with a dimension has a tensor").dim_named(name)
        };
        let mut call = Call { overload: self, args: args.to_vec() };
        for (param, arg) in self.params.iter().zip(&mut call.args) {
            match (param.kind, &*arg) {
                (Kind::Dim, Arg::Str(name)) => *arg = Arg::Int(position(name)?),
                (Kind::Dims, Arg::Names(names)) => {
                    *arg = Arg::Ints(
                        names.iter().map(|name| position(name.as_deref().unwrap_or("None"))).collect::<Result<_>>()?,
                    );
                }
                _ => {}
            }
        }
        if rule == Rule::Own {
            return self.dispatch(&call.args);
        }
        let names = call.result_names(rule, &inputs)?;
        check_names(&names, names.len())?;
        for out in tensors(outs).filter(|out| out.has_names()) {
            let own = out.names();
            let fits = own == names || inputs.is_empty();
            ensure!(
                fits,
                Runtime,
                "expected out to have no names, or the result's {}, got {}",
                show(&names),
                show(&own)
            );
        }
        let result = self.dispatch(&call.args)?;
        for tensor in result.tensors().into_iter().filter(|_| !inputs.is_empty()) {
            let added = tensor.ndim().checked_sub(names.len());
            tensor.clone().named(added.map(|added| [vec![None; added], names.clone()].concat()).as_deref())?;
        }
        Ok(result)
    }
}
