//! The types that a row can give its parameters, and how each is unpacked.

use std::marker::PhantomData;
use std::slice::Iter;

use super::{Arg, Param};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::geometry::{Layout, MemoryFormat};
use crate::ops::Options;
use crate::storage::{Device, Storage};
use crate::tensor::{self, Tensor};

/// What a parameter accepts. Unless said otherwise it takes the [`Arg`] of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Tensor,
    Tensors,
    /// `Arg::Tensor` or `Arg::Number`.
    Operand,
    Number,
    Int,
    /// A single integer stands for a list of one.
    Ints,
    /// `Arg::Ints`, given as a list.
    IntList,
    /// `Arg::Int`, or `Arg::Str` for a name.
    Dim,
    /// `Arg::Ints` or `Arg::Names`. A single dimension stands for a list of one.
    Dims,
    Float,
    Floats,
    Bool,
    Bools,
    Str,
    Names,
    NamedSizes,
    DType,
    Device,
    Layout,
    MemoryFormat,
    Generator,
    Storage,
    /// `Arg::Ints`, in which [`UNCHANGED`] stands for `None`.
    Sizes,
    IntLists,
}

/// In place of a size: that of the input.
pub const UNCHANGED: i64 = i64::MIN;

/// A type in a row's parameter list.
pub trait Declared {
    /// What the row's body sees.
    type Unpacked<'a>;

    /// Appends the parameters that it stands for.
    fn declare(param: Param, params: &mut Vec<Param>);

    fn unpack<'a>(args: &mut Iter<'a, Arg<'a>>) -> Result<Self::Unpacked<'a>>;
}

pub struct Tensors;
pub struct Operand;
pub struct Ints;
pub struct Dim;
pub struct Dims;
pub struct Floats;
pub struct Bools;
pub struct Str;
pub struct Names;
pub struct Sizes;
pub struct IntLists;
pub struct NamedSizes;
/// A list of integers that a single integer does not stand for.
pub struct IntList;
/// A list that may also be given as separate positional arguments.
pub struct Spread<List>(PhantomData<List>);

#[cold]
fn mismatch(kind: Kind, arg: Option<&Arg>) -> crate::Error {
    match arg {
        Some(Arg::Str(_) | Arg::Names(_)) => {
            error!(Runtime, "expected a dimension's position, got a name that the tensor does not have")
        }
        _ => error!(Type, "expected an argument of kind {kind:?}, got another"),
    }
}

macro_rules! declared {
    ($($type:ty: $kind:ident => $unpacked:ty { $($pattern:pat => $value:expr),+ })+) => {$(
        impl Declared for $type {
            type Unpacked<'a> = $unpacked;

            fn declare(param: Param, params: &mut Vec<Param>) {
                params.push(Param { kind: Kind::$kind, ..param });
            }

            #[inline]
            fn unpack<'a>(args: &mut Iter<'a, Arg<'a>>) -> Result<$unpacked> {
                match args.next() {
                    $(Some($pattern) => Ok($value),)+
                    other => Err(mismatch(Kind::$kind, other)),
                }
            }
        }
    )+};
}

declared! {
    Tensor: Tensor => &'a Tensor { &Arg::Tensor(x) => x }
    Tensors: Tensors => &'a [Tensor] { Arg::Tensors(x) => x }
    Operand: Operand => tensor::Operand<'a> { &Arg::Tensor(x) => x.into(), &Arg::Number(x) => x.into() }
    Scalar: Number => Scalar { &Arg::Number(x) => x }
    i64: Int => i64 { &Arg::Int(x) => x }
    Ints: Ints => &'a [i64] { Arg::Ints(x) => x }
    IntList: IntList => &'a [i64] { Arg::Ints(x) => x }
    Sizes: Sizes => &'a [i64] { Arg::Ints(x) => x }
    IntLists: IntLists => &'a [Vec<i64>] { Arg::IntLists(x) => x }
    Dim: Dim => i64 { &Arg::Int(x) => x }
    Dims: Dims => &'a [i64] { Arg::Ints(x) => x }
    f64: Float => f64 { &Arg::Float(x) => x }
    Floats: Floats => &'a [f64] { Arg::Floats(x) => x }
    bool: Bool => bool { &Arg::Bool(x) => x }
    Bools: Bools => &'a [bool] { Arg::Bools(x) => x }
    Str: Str => &'a str { &Arg::Str(x) => x }
    Names: Names => &'a [Option<String>] { Arg::Names(x) => x }
    NamedSizes: NamedSizes => &'a [(Option<String>, i64)] { Arg::NamedSizes(x) => x }
    DType: DType => DType { &Arg::DType(x) => x }
    Device: Device => Device { &Arg::Device(x) => x }
    Layout: Layout => Layout { &Arg::Layout(x) => x }
    MemoryFormat: MemoryFormat => MemoryFormat { &Arg::MemoryFormat(x) => x }
    crate::Generator: Generator => &'a crate::Generator { &Arg::Generator(x) => x }
    Storage: Storage => (&'a Storage, Option<DType>) { &Arg::Storage(x, dtype) => (x, dtype) }
}

impl<T: Declared> Declared for Option<T> {
    type Unpacked<'a> = Option<T::Unpacked<'a>>;

    fn declare(param: Param, params: &mut Vec<Param>) {
        T::declare(Param { optional: true, ..param }, params);
    }

    #[inline]
    fn unpack<'a>(args: &mut Iter<'a, Arg<'a>>) -> Result<Self::Unpacked<'a>> {
        if let [Arg::None, ..] = args.as_slice() {
            args.next();
            return Ok(None);
        }
        T::unpack(args).map(Some)
    }
}

impl<T: Declared> Declared for Spread<T> {
    type Unpacked<'a> = T::Unpacked<'a>;

    fn declare(param: Param, params: &mut Vec<Param>) {
        T::declare(Param { variadic: true, ..param }, params);
    }

    #[inline]
    fn unpack<'a>(args: &mut Iter<'a, Arg<'a>>) -> Result<Self::Unpacked<'a>> {
        T::unpack(args)
    }
}

/// The keywords that every factory shares. The dispatcher applies `requires_grad` to the result.
impl Declared for Options {
    type Unpacked<'a> = Options;

    fn declare(param: Param, params: &mut Vec<Param>) {
        let keyword = Param { optional: true, default: Some("None"), keyword_only: true, is_option: true, ..param };
        let kinds =
            [("dtype", Kind::DType), ("layout", Kind::Layout), ("device", Kind::Device), ("pin_memory", Kind::Bool)];
        params.extend(kinds.map(|(name, kind)| Param { name, kind, ..keyword }));
        params.push(Param {
            name: "requires_grad",
            kind: Kind::Bool,
            optional: false,
            default: Some("False"),
            ..keyword
        });
    }

    // Its bytes are written singly, and a caller that read them as one word would stall.
    #[inline(always)]
    fn unpack<'a>(args: &mut Iter<'a, Arg<'a>>) -> Result<Options> {
        let (dtype, layout) = (Option::<DType>::unpack(args)?, Option::<Layout>::unpack(args)?);
        let (device, pin_memory) = (Option::<Device>::unpack(args)?, Option::<bool>::unpack(args)?);
        bool::unpack(args)?;
        Ok(Options {
            dtype,
            device,
            layout: layout.unwrap_or_default(),
            pin_memory: pin_memory == Some(true),
            non_blocking: false,
        })
    }
}

/// The `out=` tensors of a row with several results and a side effect, which must wait until they are checked. It
/// declares no parameter, and comes last.
pub struct Outs;

impl Declared for Outs {
    type Unpacked<'a> = &'a [Tensor];

    fn declare(_: Param, _: &mut Vec<Param>) {}

    fn unpack<'a>(args: &mut Iter<'a, Arg<'a>>) -> Result<&'a [Tensor]> {
        Ok(if let Some(Arg::Tensors(outs)) = args.next() { outs } else { &[] })
    }
}
