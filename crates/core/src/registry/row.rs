//! One declaration per overload.

use super::{Arg, Param, Value};
use crate::error::Result;
use crate::record::Out;

/// Where a row is offered, and in which forms.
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
    /// Only under its mangled names.
    Hidden,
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

/// Declares a family's `ROWS`:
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
            #[allow(non_snake_case)] // some of PyTorch's parameters are capitals
            run: |args, _out| {
                let _args = &mut args.iter();
                $(#[allow(unused_variables)] let $param = <$type>::unpack(_args)?;)*
                $($(#[allow(unused_variables)] let $keyword = <$keyword_type>::unpack(_args)?;)+)?
                $(let $out = _out;)?
                let result: Result<_> = $body;
                result.map(Value::from)
            },
        }),+];
    };
}
pub(super) use ops;
