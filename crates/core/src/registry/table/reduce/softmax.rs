//! Softmax and its logarithms.

use crate::Out;
use crate::ops::pointwise::arithmetic::NEG;
use crate::ops::pointwise::division::DIV;
use crate::ops::pointwise::elementary::LOG;
use crate::registry::table::prelude::*;

fn implicit_dim(input: &Tensor) -> i64 {
    crate::error::warn("choosing the dimension of a softmax implicitly is deprecated; pass dim");
    i64::from(!matches!(input.ndim(), 0 | 1 | 3))
}

ops! {
    /// `log(sum(exp(input)))` over `dim`, without overflow.
    logsumexp | special_logsumexp(input: Tensor, dim: Dims, keepdim: bool = False)
        [Function, Method, Out, CastSingleOnGpus, NamesReduce]
        => input.logsumexp(dim, keepdim);
    /// Exponentials, scaled to sum to 1 along `dim`.
    softmax | special_softmax(input: Tensor, dim: Dim, dtype: Option<DType> = None)
        [Function, Method, Functional, Out, CastSingleOnGpus, NamesKeep]
        => input.softmax(dim, dtype);
    /// The logarithm of `softmax`, without underflow.
    log_softmax | special_log_softmax(input: Tensor, dim: Dim, dtype: Option<DType> = None)
        [Function, Method, Functional, Out, CastSingleOnGpus, NamesKeep]
        => input.log_softmax(dim, dtype);
    /// `softmax`, by default along the dimension that is most likely to hold the classes.
    softmax(input: Tensor, dim: Option<i64> = None; dtype: Option<DType> = None)
        [Functional, CastSingleOnGpus, NamesKeep]
        => input.softmax(dim.unwrap_or_else(|| implicit_dim(input)), dtype);
    /// `log_softmax`, by default along the dimension that is most likely to hold the classes.
    log_softmax(input: Tensor, dim: Option<i64> = None; dtype: Option<DType> = None)
        [Functional, CastSingleOnGpus, NamesKeep]
        => input.log_softmax(dim.unwrap_or_else(|| implicit_dim(input)), dtype);
    /// `log_softmax`, which with `half_to_float` takes float16 and gives float32.
    _log_softmax(input: Tensor, dim: i64, half_to_float: bool) [Function, Out, NamesKeep] => {
        ensure!(!half_to_float || input.dtype() == DType::F16, Runtime, "expected float16 with half_to_float, got {}",
            input.dtype());
        input.log_softmax(dim, half_to_float.then_some(DType::F32))
    };
    /// The gradient of the input of `softmax`.
    _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: i64, input_dtype: DType) [Function, Out]
        => {
        let is_widened = input_dtype != grad_output.dtype();
        let grad = if is_widened { grad_output.upcast()? } else { grad_output.clone() };
        grad.softmax_backward(output, dim)?.to_dtype(input_dtype)
    };
    /// The gradient of the input of `log_softmax`.
    _log_softmax_backward_data(grad_output: Tensor, output: Tensor, dim: i64, input_dtype: DType) [Function, Out]
        => grad_output.log_softmax_backward(output, dim)?.to_dtype(input_dtype);
    /// `softmax` of the negated input.
    softmin(input: Tensor, dim: Option<i64> = None; dtype: Option<DType> = None) [Functional, NamesKeep]
        => input.neg()?.softmax(dim.unwrap_or_else(|| implicit_dim(input)), dtype);
    /// A differentiable sample of the classes. A `hard` one is one-hot, with the gradient of the soft one.
    gumbel_softmax(logits: Tensor, tau: f64 = 1, hard: bool = False, _eps: f64 = 1e-10, dim: i64 = -1)
        [Functional, NamesKeep] => {
        // The steps work in place, so that two temporaries are the most there are.
        let like = Tensor::empty(&logits.sizes(), logits.options().with_dtype(logits.dtype().computed()))?;
        let mut soft = Generator::global().exponential(&like, 1.0)?;
        drop(like);
        LOG.apply(&[(&soft).into()], Out::InPlace(&soft))?;
        NEG.apply(&[(&soft).into()], Out::InPlace(&soft))?.add_in_place(logits)?;
        DIV.apply(&[(&soft).into(), tau.into()], Out::InPlace(&soft))?;
        soft = soft.softmax(dim, None)?;
        if !hard {
            return soft.to_dtype(logits.dtype()).map(Value::from);
        }
        let winners = soft.argmax(Some(dim), true)?;
        let chosen = soft.new_zeros(&soft.sizes())?.scatter_in_place(dim, &winners, 1.into(), false)?;
        soft.sub(&soft.detach())?.add(&chosen)?.to_dtype(logits.dtype())
    };
}
