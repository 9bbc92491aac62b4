//! Calls with a weight from `quantize_`. Layers, conversions and copies work on its codes. Any other operator reads a copy of
//! its values, since the model's own code may do anything with a weight.

use super::dispatch::tensors;
use super::{Arg, Overload, Value, autocast};
use crate::error::Result;
use crate::layouts::grouped::Weight;
use crate::record::Out;
use crate::tensor::Tensor;

const CONVERSIONS: [&str; 10] =
    ["to", "type_as", "cpu", "cuda", "half", "bfloat16", "float", "double", "clone", "contiguous"];

fn linear(x: &Tensor, weight: Weight, bias: Option<&Tensor>) -> Result<Tensor> {
    if let Some(half) = autocast::half_for(weight.dtype, weight.bytes.device()) {
        let (x, bias) = (autocast::halved(x)?, bias.map(autocast::halved).transpose()?);
        check_dtype(&x, half)?;
        return weight.linear(&x, bias.as_ref());
    }
    check_dtype(x, weight.dtype).and_then(|()| weight.linear(x, bias))
}

fn check_dtype(x: &Tensor, dtype: crate::DType) -> Result<()> {
    ensure!(x.dtype() == dtype, Runtime, "expected tensors of the same dtype, got {} and {dtype}", x.dtype());
    Ok(())
}

impl Overload {
    /// `None` if no argument is such a weight, or the row sees to it.
    pub(super) fn dispatch_grouped(&self, args: &[Arg]) -> Option<Result<Value>> {
        use Arg::Tensor as T;
        let weight = tensors(args).filter(|tensor| tensor.is_special()).find_map(Tensor::as_weight)?;
        let is_plain = |arg: &Arg| !matches!(arg, T(tensor) if tensor.is_special());
        let rows = weight.packing.rows as i64;
        let is_row = |arg: &Arg| !matches!(arg, Arg::Int(row) if !(-rows..rows).contains(row));
        let result = match (self.canonical_name(), args) {
            ("linear", [T(x), _, bias, Arg::None]) if is_plain(&args[0]) && is_plain(bias) => {
                linear(x, weight, if let T(bias) = bias { Some(bias) } else { None })
            }
            ("embedding", [T(indices), _, padding, Arg::None, ..]) if is_plain(&args[0]) && is_row(padding) => {
                weight.look_up(indices)
            }
            ("copy_", [T(target), T(source), _]) if target.grouped_bits().is_some() => {
                weight.assign(source).map(|()| (*target).clone())
            }
            ("copy_", [T(target), Arg::Number(number), _]) => {
                Tensor::full(&[], *number, weight.bytes.options().with_dtype(weight.dtype))
                    .and_then(|source| weight.assign(&source))
                    .map(|()| (*target).clone())
            }
            (name, [T(own), ..]) if CONVERSIONS.contains(&name) && own.grouped_bits().is_some() => {
                self.convert(own, &weight, args)
            }
            ("is_contiguous", _) => return Some(Ok(true.into())),
            ("nbytes", _) => return Some(Ok(weight.packing.bytes().into())),
            _ if self.suits_any_layout(args) => return None,
            _ => return Some(self.on_values(args)),
        };
        Some(result.map(Value::from))
    }

    /// Finds what is wanted by converting a stand-in. Another kind of dtype gets the values.
    fn convert(&self, own: &Tensor, weight: &Weight, args: &[Arg]) -> Result<Tensor> {
        let stand_in = own.new_zeros(&[0, 0])?;
        let converted = (self.row.run)(&[&[Arg::Tensor(&stand_in)], &args[1..]].concat(), Out::New)?;
        match converted.tensors()[0] {
            same if same.is(&stand_in) => Ok(own.clone()),
            like if like.dtype().is_float() && !like.dtype().is_float8() => {
                weight.copied(like.dtype(), like.device())?.tensor()
            }
            _ => Ok(self.on_values(args)?.tensors()[0].clone()),
        }
    }

    /// The copies are read-only, so that no write is lost in them or in a view of them.
    fn on_values(&self, args: &[Arg]) -> Result<Value> {
        let is_written = self.in_place || self.canonical_name().ends_with('_');
        let written = [args.first().filter(|_| is_written), args.last().filter(|_| self.takes_out)];
        ensure!(
            !written
                .into_iter()
                .flatten()
                .any(|arg| tensors(std::slice::from_ref(arg)).any(|x| x.grouped_bits().is_some())),
            Runtime,
            "expected a plain tensor to write to, got a weight from quantize_; first set weight.data = weight.to_dense()"
        );
        let values =
            |tensor: &Tensor| tensor.as_weight().map_or(Ok(tensor.clone()), |own| own.values()?.into_read_only());
        let plain = tensors(args).map(values).collect::<Result<Vec<_>>>()?;
        self.route(&super::dispatch::with_tensors(args, &plain))
    }
}
