//! One declaration per overload.

use super::{Arg, Param, Value};
use crate::error::Result;
use crate::record::Out;

/// Where a row is offered, in which forms, and what the dispatcher does around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// At the top level, or in the submodule that a prefix such as `linalg_` names.
    Function,
    Method,
    Property,
    /// In `nn.functional`.
    Functional,
    /// The function takes `out=`.
    Out,
    /// Without a `dtype` argument it computes in the dtype of `out`, as factories always do.
    OutDType,
    /// `out` must have the dtype of the first tensor, where otherwise the result would be converted.
    OutExact,
    /// There is a form with a trailing underscore that writes to the first argument.
    InPlace,
    /// As `InPlace`, where the plain name belongs to another row.
    InPlaceOnly,
    /// The in-place form, but not the plain one, is in `nn.functional` too.
    InPlaceFunctional,
    /// Only under its mangled names.
    Hidden,
    /// Under autocast its operands are converted to the half-precision dtype.
    CastHalf,
    /// As `CastHalf` on GPUs, and as `CastWidest` on the CPU.
    CastHalfOnGpus,
    /// Under autocast its operands are converted to `float32`.
    CastSingle,
    CastSingleOnGpus,
    /// Under autocast its operands may differ in dtype, and are converted to the widest.
    CastWidest,
    /// The result is contiguous, whatever the operands are. Programs call `view` on what PyTorch lays out so.
    Contiguous,
    /// The result is channels-last if the first operand is, and otherwise contiguous.
    ImageFormat,
    /// The result's dimensions lie in the order of the first operand's.
    InputOrder,
    /// Under `vmap` the result is batched as the first operand is, although its values do not depend on that.
    BatchedAlike,
    /// Under `vmap` it runs a sample at a time if it cannot take the batch whole.
    MayLoop,
    /// The expression sees to sparse, quantized and mkldnn tensors itself, or reads only what all tensors have.
    AnyLayout,
    /// The in-place form may change its tensor's shape.
    Reshapes,
    /// The operator sees to the names of dimensions itself, or its result has none. A row that returns tensors and has
    /// no `Names` form refuses named ones.
    NamesOwn,
    /// The result has the first tensor's names, aligned at the last dimension.
    NamesKeep,
    /// Those of all the tensors, aligned at the last dimension, where they must agree.
    NamesUnify,
    /// The first tensor's, less `dim` unless `keepdim`.
    NamesReduce,
    /// The first tensor's, less those of `dim` whose size is 1.
    NamesSqueeze,
    /// The first tensor's, less `dim1` and `dim2`, and an unnamed one last.
    NamesDiagonal,
    /// The first tensor's, reordered as its dimensions are.
    NamesPermute,
    /// Those of the last two tensors, less the dimension that their product sums over, unified with any addend's.
    NamesContract,
    /// As `NamesContract`, for an input, a transposed weight and a bias.
    NamesLinear,
}

pub struct Row {
    /// The name, then its aliases.
    pub names: &'static [&'static str],
    pub doc: &'static str,
    pub params: fn(&mut Vec<Param>),
    pub returns: &'static str,
    pub forms: &'static [Form],
    /// Whether `run` honours its `Out`. Otherwise the dispatcher copies the result there.
    pub writes_directly: bool,
    pub run: for<'a> fn(&'a [Arg<'a>], Out<'a>) -> Result<Value>,
}

/// Declares a topic's `ROWS`:
///
/// ```text
/// /// What it does.
/// name | alias(positional: Type, other: Type = default; keyword_only: Type = default) -> returns
///     [Forms] => expression;
/// ```
///
/// Defaults are Python literals. `returns` is left out for one tensor, and is otherwise `(values, indices)` for a named
/// tuple, `(_, _)` for a plain one, `[_]` for any number of tensors, or a Python type. `[Forms] into out => ...` binds
/// the destination for an operator that writes there itself.
///
/// The expression must use every parameter. One that cannot change the result is declared with a leading underscore,
/// which callers do not see; so a name that does begin with one, such as `_random_samples`, is declared with two.
macro_rules! ops {
    ($(
        $(#[doc = $doc:literal])+
        $($name:ident)|+ (
            $($param:ident: $type:ty $(= $default:expr)?),*
            $(; $($keyword:ident: $keyword_type:ty $(= $keyword_default:expr)?),+)?
        ) $(-> $returns:tt)? [$($form:ident),+] $(into $out:ident)? => $body:expr;
    )+) => {
        pub static ROWS: &[Row] = &[$(Row {
            names: &[$(stringify!($name)),+],
            doc: concat!($($doc),+),
            params: |_params| {
                $(<$type>::declare(Param::new(stringify!($param), concat!($(stringify!($default))?), false), _params);)*
                $($(<$keyword_type>::declare(Param::new(stringify!($keyword),
                    concat!($(stringify!($keyword_default))?), true), _params);)+)?
            },
            returns: concat!($(stringify!($returns))?),
            forms: &[$(Form::$form),+],
            writes_directly: !concat!($(stringify!($out))?).is_empty(),
            #[deny(unused_variables)]
            #[allow(non_snake_case)] // some of PyTorch's parameters are capitals
            run: |args, _out| {
                let _args = &mut args.iter();
                $(let $param = <$type>::unpack(_args)?;)*
                $($(let $keyword = <$keyword_type>::unpack(_args)?;)+)?
                $(let $out = _out;)?
                let result: Result<_> = $body;
                match const { Form::layout_among(&[$(Form::$form),+]) } {
                    Some(layout) if matches!(_out, crate::Out::New) => layout.lay_out(result?.into(), args),
                    _ => result.map(Value::from),
                }
            },
        }),+];
    };
}
pub(super) use ops;
