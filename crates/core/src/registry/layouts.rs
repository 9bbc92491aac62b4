//! Calls with a sparse, quantized or mkldnn tensor. Each layout has a rule for the operators that it supports, and
//! every other operator is refused: nothing turns dense unasked.

use super::dispatch::tensors;
use super::row::Form;
use super::{Arg, Overload, Value};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::Layout;
use crate::layouts::sparse;
use crate::record::Out;
use crate::storage::Device;
use crate::tensor::Tensor;
use crate::tensor::repr::{Quantizer, Repr};

/// Functions of one tensor that keep zeros: those that a sum may pass through, and the rest.
const LINEAR: &str = "neg positive deg2rad rad2deg conj resolve_conj real imag";
const ZERO_PRESERVING: &str = "abs angle asin asinh atan atanh ceil erf expm1 floor frac isinf isnan log1p relu round \
    sgn sign signbit sin sinh sqrt square tan tanh trunc";
const CONVERSIONS: &str = "to type_as cpu cuda bool byte char short int long half bfloat16 float double cfloat cdouble";

/// Operators that only move or choose elements, and so serve quantized integers as they are.
const KEEPS_CHANNELS: &str = "clone contiguous cpu cuda";
const VIEWS: &str = "view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze expand expand_as \
    broadcast_to transpose swapaxes t T mT permute movedim select narrow slice diagonal unfold unbind split \
    split_with_sizes chunk";
const MOVES: &str = "narrow_copy flip roll repeat tile channel_shuffle pixel_shuffle pixel_unshuffle \
    index_select gather amax amin max_pool1d max_pool2d max_pool3d";

const MKLDNN: &str = "add sub mul relu sigmoid tanh softmax clone zero_ transpose t permute view reshape flatten \
    linear max_pool1d max_pool2d max_pool3d conv1d conv2d conv3d mkldnn_convolution batch_norm native_batch_norm \
    contiguous cpu to float bfloat16 half";

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

fn is_number(arg: &Arg) -> bool {
    !matches!(arg, Arg::Tensor(tensor) if tensor.ndim() > 0 || tensor.is_special())
}

/// One call, without its `out`.
struct Call<'a> {
    overload: &'a Overload,
    args: &'a [Arg<'a>],
}

impl Call<'_> {
    fn name(&self) -> &'static str {
        self.overload.canonical_name()
    }

    /// Runs the dense operator on other tensors.
    fn run(&self, replacements: &[Tensor]) -> Result<Value> {
        let mut replacements = replacements.iter();
        let replace = |arg| match arg {
            &Arg::Tensor(tensor) => Arg::Tensor(replacements.next().unwrap_or(tensor)),
            other => Arg::clone(other),
        };
        (self.overload.row.run)(&self.args.iter().map(replace).collect::<Vec<_>>(), Out::New)
    }

    fn on(&self, first: &Tensor) -> Result<Tensor> {
        Ok(self.run(std::slice::from_ref(first))?.tensors()[0].clone())
    }

    fn dtype(&self) -> Option<DType> {
        self.args.iter().find_map(|arg| if let Arg::DType(dtype) = arg { Some(*dtype) } else { None })
    }

    fn converted(&self, x: &Tensor) -> Result<Tensor> {
        let values = x.stored_values()?;
        if self.on(&values.narrow(0, 0, 0)?)?.base().is_some() {
            return Ok(x.clone());
        }
        let dtype = self.on(&values.new_zeros(&[0])?)?.dtype();
        let is_linear = dtype == x.dtype() || dtype.is_inexact() && x.dtype().is_inexact();
        x.map_values(is_linear, |values| self.on(values))
    }

    fn sparse(&self) -> Option<Result<Tensor>> {
        use Arg::{Bool, Int, Ints, Number, Tensor as T};
        let name = self.name();
        let negated = |a: &Tensor, b: &Tensor, alpha: Scalar| {
            ensure!(![a, b].iter().any(|x| x.dtype() == DType::Bool), Runtime, "expected numbers, got bool");
            Tensor::from_scalars([alpha].into_iter(), &[], alpha.dtype().widest())?.neg()?.item()
        };
        let scaled = |x: &Tensor| {
            let is_linear = x.dtype().is_inexact() && matches!(self.args.get(2), None | Some(Arg::None));
            x.map_values(
                is_linear || name == "mul" && self.on(&x.stored_values()?.narrow(0, 0, 0)?)?.dtype() == x.dtype(),
                |values| self.on(values),
            )
        };
        Some(match (name, self.args) {
            (_, [T(x), ..]) if lists(LINEAR, name) => x.map_values(x.dtype().is_inexact(), |values| self.on(values)),
            (_, [T(x), ..]) if lists(ZERO_PRESERVING, name) => x.map_values(false, |values| self.on(values)),
            (_, [T(x), ..]) if lists(CONVERSIONS, name) => self.converted(x),
            ("clone", [T(x), ..]) => x.sparse_copy(),
            ("zero_", [T(x)]) => x.sparse_cleared(),
            ("copy_", [T(x), T(source), _]) if x.is_sparse() && source.is_sparse() => x.sparse_overwritten(source),
            ("zeros_like" | "empty_like", [T(x), _, Arg::None, ..]) => {
                x.detach().sparse_cleared().and_then(|cleared| cleared.map_values(true, |values| self.on(values)))
            }
            ("zeros_like" | "empty_like", [T(x), _, Arg::Layout(Layout::Strided), ..]) => {
                x.new_zeros(&[]).and_then(|zero| self.on(&zero.broadcast_to(&x.sizes())?))
            }
            ("nan_to_num", [T(x), ..]) => x.map_values(false, |values| self.on(values)),

            ("add", [T(a), T(b), Number(alpha)]) => sparse::add(a, b, *alpha),
            ("sub", [T(a), T(b), Number(alpha)]) => negated(a, b, *alpha).and_then(|alpha| sparse::add(a, b, alpha)),
            ("mul", [T(a), T(b)]) => sparse::mul(a, b),
            ("mul", [T(x), Number(_)] | [Number(_), T(x)]) => scaled(x),
            ("div" | "true_divide" | "floor_divide", [T(x), divisor, ..]) if is_number(divisor) => {
                if name == "floor_divide" { x.map_values(false, |values| self.on(values)) } else { scaled(x) }
            }
            ("pow", [T(x), Number(power)]) if power.real() > 0.0 => x.map_values(false, |values| self.on(values)),

            ("matmul", [T(a), T(b)]) => sparse::matmul(a, b),
            ("mm", [T(a), T(b)]) => {
                b.check_rank("mat2", 2).and(a.check_rank("input", 2)).and_then(|()| sparse::matmul(a, b))
            }
            ("bmm", [T(a), T(b)]) => sparse::bmm(a, b),
            // These rows take sparse tensors themselves, and come here so that `out` may be one too.
            ("hspmm" | "_sparse_sampled_addmm", [T(x), ..]) => self.on(x),
            ("mv", [T(a), T(b)]) => b.check_rank("vec", 1).and_then(|()| sparse::matmul(a, b)),
            ("addmm" | "addmv", [T(addend), T(a), T(b), Number(beta), Number(alpha)])
                if a.is_sparse() || b.is_sparse() =>
            {
                a.check_rank("the first factor", 2)
                    .and(b.check_rank("the second factor", if name == "addmm" { 2 } else { 1 }))
                    .and_then(|()| addend.add_to_product(&sparse::matmul(a, b)?, *beta, *alpha))
            }
            ("linear", [T(x), T(weight), bias]) if x.is_sparse() || weight.is_sparse() => {
                sparse::linear(x, weight, if let T(bias) = bias { Some(bias) } else { None })
            }

            ("sum", [T(x), _]) => x.sparse_sum(&[], false, self.dtype()),
            ("sum", [T(x), Arg::None, Bool(keepdim), _]) => x.sparse_sum(&[], *keepdim, self.dtype()),
            ("sum", [T(x), Ints(dims), Bool(keepdim), _]) => x.sparse_sum(dims, *keepdim, self.dtype()),
            ("norm" | "any" | "count_nonzero", [T(x), rest @ ..])
                if !rest.iter().any(|arg| {
                    matches!(arg, Ints(_) | Bool(true) | Arg::Str("nuc")) || matches!(arg, Number(p) if p.real() < 0.0)
                }) =>
            {
                // A zero makes a norm of no values defined.
                x.coalesced().and_then(|x| self.on(&crate::ops::cat(&[x.values()?.flat()?, x.new_zeros(&[1])?], 0)?))
            }

            ("t" | "T" | "mT", [T(x)]) if x.ndim() <= 2 => x.sparse_transpose(0, -1),
            ("transpose" | "swapaxes", [T(x), Int(a), Int(b)]) => x.sparse_transpose(*a, *b),
            ("permute", [T(x), Ints(dims)]) => x.sparse_permute(dims),
            ("unsqueeze", [T(x), Int(dim)]) => x.sparse_unsqueeze(*dim),
            ("select", [T(x), Int(dim), Int(index)]) => x.sparse_select(*dim, *index),
            ("narrow_copy", [T(x), Int(dim), Int(start), Int(len)]) => x.sparse_narrow(*dim, *start, *len),
            ("index_select", [T(x), Int(dim), T(index)]) if x.is_sparse() => x.sparse_index_select(*dim, index),
            ("cat", [Arg::Tensors(parts), Int(dim)]) => sparse::cat(parts, *dim),
            ("stack", [Arg::Tensors(parts), Int(dim)]) => sparse::stack(parts, *dim),
            _ => return None,
        })
    }

    fn quantized(&self, x: &Tensor, repr: &Repr) -> Option<Result<Value>> {
        let (name, is_per_tensor) = (self.name(), matches!(repr, Repr::Quantized(Quantizer::PerTensor { .. })));
        let only_moves = self.dtype().is_none() && tensors(self.args).filter(|tensor| tensor.is_special()).count() == 1;
        let is_first = matches!(self.args[0], Arg::Tensor(first) if first.is(x));
        let keeps_dtype = name == "to" && matches!(self.args[1], Arg::Device(_));
        if !is_per_tensor && only_moves && is_first && lists(VIEWS, name) {
            let cut = |x: &Tensor| Ok(self.run(std::slice::from_ref(x))?.tensors().into_iter().cloned().collect());
            let is_one = !lists("unbind split split_with_sizes chunk", name);
            return Some(
                x.per_channel_views(cut).map(|mut views| if is_one { views.remove(0).into() } else { views.into() }),
            );
        }
        let moves = lists(VIEWS, name) || lists(MOVES, name) || lists("max min", name) && self.args.len() == 1;
        let is_supported = keeps_dtype || lists(KEEPS_CHANNELS, name) || is_per_tensor && moves;
        // The indices of a maximum are no quantized values.
        let has_indices = name.starts_with("max_pool") && matches!(self.args.get(6), Some(Arg::Bool(true)));
        (is_supported && only_moves && is_first && !has_indices)
            .then(|| Ok(self.run(&[x.with_repr(None)])?.map(&|integers| integers.with_repr(Some(repr.clone())))))
    }

    /// The first result has the layout of the first argument.
    fn mkldnn(&self) -> Result<Value> {
        let mut dense = tensors(self.args).map(Tensor::unwrapped).collect::<Result<Vec<_>>>()?;
        if self.name() == "zero_" {
            dense[0] = dense[0].copied()?;
        }
        let wrap = |result: &Tensor| {
            if let Some(first) =
                tensors(self.args).next().filter(|_| result.is(&dense[0]) && !self.name().ends_with('_'))
            {
                return Ok(first.clone().into());
            }
            ensure!(
                result.device() == Device::Cpu,
                Runtime,
                "expected the cpu for an mkldnn tensor, got {}",
                result.device()
            );
            let is_view = dense.iter().any(|input| input.storage().id() == result.storage().id());
            if is_view { result.packed_copy()?.wrapped() } else { result.wrapped() }.map(Value::Tensor)
        };
        match self.run(&dense)? {
            dense if tensors(self.args).next().is_some_and(|first| first.layout() != Layout::Mkldnn) => Ok(dense),
            Value::Tensor(result) => wrap(&result),
            Value::Tuple(mut results) => {
                results[0] = wrap(results[0].tensors()[0])?;
                Ok(Value::Tuple(results))
            }
            other => Ok(other),
        }
    }
}

impl Overload {
    /// Whether the row sees to every layout itself, or reads only what all tensors have.
    pub(super) fn suits_any_layout(&self, args: &[Arg]) -> bool {
        let name = self.canonical_name();
        let is_template =
            |position: usize| matches!(args.get(position), Some(Arg::Tensor(tensor)) if !tensor.is_special());
        let no_quantized = !tensors(args).any(Tensor::is_quantized);
        self.has(Form::AnyLayout)
            || no_quantized
                && (lists("result_type new_zeros new_ones new_full new_empty", name)
                    || lists("to type_as", name) && is_template(0))
    }

    #[cold]
    pub(super) fn dispatch_special(&self, args: &[Arg]) -> Result<Value> {
        ensure!(
            !tensors(args).any(Tensor::has_names),
            Runtime,
            "expected tensors without names beside this layout, got a named one"
        );
        if let Some(result) = self.dispatch_grouped(args) {
            return result;
        } else if self.suits_any_layout(args) {
            return self.dispatch(args);
        }
        // In place on the memory alone, it would bypass the tensor's history and its duplicates.
        if let ("relu", &[Arg::Tensor(x), Arg::Bool(true)]) = (self.canonical_name(), args) {
            let result = self.dispatch_special(&[Arg::Tensor(x), Arg::Bool(false)])?;
            return x.take_over(result.tensors()[0]).map(|()| x.clone().into());
        }
        let (given, outs) = args.split_at(args.len() - usize::from(self.takes_out));
        let (call, name) = (Call { overload: self, args: given }, self.canonical_name());
        let special = tensors(args).find(|tensor| tensor.is_special()).expect("that is why the call came here");
        let (repr, out) = (special.repr(), tensors(outs).next());
        let target = tensors(given).next().filter(|_| self.in_place || name.ends_with('_'));
        if out.is_some() {
            Out::check_unrecorded(tensors(args))?;
        }
        let result = match (repr.as_deref(), name, given) {
            _ if !tensors(given).any(Tensor::is_special) => None,
            (_, "item", _) if special.numel() == 1 => {
                let plain = if special.is_quantized() { special.dequantize() } else { special.to_dense() };
                Some(plain?.item().map(Value::from))
            }
            (Some(Repr::Quantized(_)), "is_contiguous", _) => Some(call.run(&[special.with_repr(None)])),
            (Some(Repr::Quantized(_)), "equal", [Arg::Tensor(a), Arg::Tensor(b)]) => {
                Some(a.quantized_equal(b).map(Value::from))
            }
            (Some(Repr::Quantized(_)), "copy_", [Arg::Tensor(x), Arg::Tensor(source), _]) if x.is_quantized() => {
                return x.copy_quantized(source).map(Value::from);
            }
            (Some(Repr::Sparse { .. }), "add", [Arg::Tensor(dense), Arg::Tensor(other), Arg::Number(alpha)])
                if self.in_place && !dense.is_special() =>
            {
                return dense.add_sparse_in_place(other, *alpha).map(Value::from);
            }
            (Some(Repr::Sparse { .. }), ..) => call.sparse().map(|result| result.map(Value::from)),
            (Some(repr @ Repr::Quantized(_)), ..) if out.is_none() => call.quantized(special, repr),
            (Some(Repr::Mkldnn), ..) if lists(MKLDNN, name) => Some(call.mkldnn()),
            _ => None,
        };
        let Some(result) = result.transpose()? else {
            let layouts: Vec<_> = tensors(args).map(Tensor::layout_name).collect();
            let conversion = if special.is_quantized() { "dequantize" } else { "to_dense" };
            bail!(
                Runtime,
                "expected layouts and arguments that it supports, got {}; convert with {conversion}()",
                layouts.join(" and ")
            )
        };
        result.stand_alone();
        if let (Some(Arg::Bool(true)), Value::Tensor(made)) = (self.requires_grad.and_then(|at| args.get(at)), &result)
        {
            made.set_requires_grad(true)?;
        }
        let (Some(destination), Value::Tensor(result)) = (target.or(out), &result) else { return Ok(result) };
        if !destination.is_special() {
            result.check_dense()?;
            let out = if target.is_some() { Out::InPlace(destination) } else { Out::Into(destination) };
            return out.deliver(result.clone()).map(Value::from);
        }
        if target.is_some() && !self.has(Form::Reshapes) {
            destination.check_keeps_shape(&result.sizes())?;
        }
        destination.take_over(result).map(|()| destination.clone().into())
    }
}
