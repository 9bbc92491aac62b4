//! Gives results the strides and the batch that PyTorch's have, where a row asks for that.

use super::dispatch::tensors;
use super::row::Form;
use super::{Arg, Value};
use crate::error::Result;
use crate::geometry::MemoryFormat;
use crate::tensor::Tensor;

impl Form {
    pub(super) const fn layout_among(forms: &[Form]) -> Option<Form> {
        match forms {
            [] => None,
            [form @ (Form::Contiguous | Form::ImageFormat | Form::InputOrder | Form::BatchedAlike), ..] => Some(*form),
            [_, rest @ ..] => Form::layout_among(rest),
        }
    }

    #[inline(never)]
    pub(super) fn lay_out(self, result: Value, args: &[Arg]) -> Result<Value> {
        let Some(input) = tensors(args).next() else { return Ok(result) };
        match result {
            Value::Tensor(tensor) => self.laid_out(&tensor, input).map(Value::Tensor),
            Value::Tuple(values) => {
                values.into_iter().map(|value| self.lay_out(value, args)).collect::<Result<_>>().map(Value::Tuple)
            }
            other => Ok(other),
        }
    }

    fn laid_out(self, result: &Tensor, input: &Tensor) -> Result<Tensor> {
        match self {
            Form::InputOrder if !input.has_format(MemoryFormat::Contiguous) => result.in_order_of(&input.geometry()),
            Form::BatchedAlike => result.batch_like(input).map(|()| result.clone()),
            Form::ImageFormat => result.in_image_format_of(input),
            _ => result.contiguous(),
        }
    }
}
