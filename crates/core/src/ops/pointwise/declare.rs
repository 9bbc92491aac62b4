//! The macro that declares pointwise operators.

/// Declares a [`Pointwise`](super::Pointwise) static, and optionally a method of `Tensor`:
///
/// ```text
/// STATIC method(x, y): Promote, cost [kernels] "CUDA" [|g, y| gradient of x, |g, x, out| gradient of y];
/// ```
///
/// The kernels are those of `kernels!`, and one CUDA expression serves all their dtypes (see `math.cuh`).
/// Inputs are called `x`, `y`, `z` and `w`, and the result `out`; a gradient
/// names the ones that it reads, and just those are saved. An input with no gradient listed gets zeros.
///
/// A gradient of several steps may end in `=> [formula]` or `=> [isa: formula]`: the same for one real element, which
/// the CPU then runs in one pass unless a higher derivative is being recorded.
macro_rules! pointwise {
    ($(
        $(#[$meta:meta])*
        $STATIC:ident $($method:ident)? ($($arguments:tt)+): $promote:ident, $cost:literal
        [$($kernels:tt)+] $cuda:literal
        [$(|$g:ident $(, $read:ident)*| $gradient:expr $(=> $fused:tt)?),* $(,)?];
    )+) => {$(
        pub(crate) static $STATIC: $crate::ops::pointwise::Pointwise = $crate::ops::pointwise::Pointwise {
            promote: $crate::ops::pointwise::Promote::$promote,
            map: $crate::backend::Map {
                name: pointwise!(@name $($method)? $STATIC),
                cost: $cost,
                cpu: pointwise!(@kernels ($($arguments)+) $($kernels)+),
                cuda: $cuda,
            },
            reads: &[$($crate::record::NOTHING $(| pointwise!(@reads $read))*),*],
            gradient: |context, input| {
                let rules: &[fn(&$crate::tensor::graph::Context) -> $crate::Result<$crate::Tensor>] = &[$(|context| {
                    pointwise!(@try context $promote $cost ($g $(, $read)*) $($fused)?);
                    let $g = context.grad();
                    $(let $read = pointwise!(@saved context $read)?;)*
                    $gradient
                }),*];
                rules.get(input).map_or_else(|| context.grad().zero_gradient(), |rule| rule(context))
            },
        };
        pointwise!(@method [$(#[$meta])*] $STATIC [$($method)?] $($arguments)+);
    )+};
    (@name $name:ident $($unused:ident)?) => { stringify!($name) };
    (@kernels $arguments:tt $isa:ident: $($rest:tt)+) => { kernels!($arguments $isa: $($rest)+) };
    (@kernels $arguments:tt $($rest:tt)+) => { kernels!($arguments: $($rest)+) };
    (@try $context:ident $promote:ident $cost:literal $arguments:tt) => {};
    (@try $context:ident $promote:ident $cost:literal ($g:ident $(, $read:ident)*) [$($formula:tt)+]) => {
        static STEP: $crate::ops::pointwise::Pointwise =
            $crate::ops::pointwise::Pointwise::gradient_step($cost, pointwise!(@fused ($g $(, $read)*) $($formula)+));
        let (reads, promote) = ([$(pointwise!(@reads $read)),*], $crate::ops::pointwise::Promote::$promote);
        if let Some(gradient) = STEP.fused_gradient($context, &reads, promote)? {
            return Ok(gradient);
        }
    };
    (@fused $arguments:tt $isa:ident: $($rest:tt)+) => { kernels!($arguments $isa: Float in blocks => $($rest)+) };
    (@fused $arguments:tt $($rest:tt)+) => { kernels!($arguments: Float in blocks => $($rest)+) };
    (@reads out) => { $crate::record::OUTPUT };
    (@reads $input:ident) => { $crate::record::input(pointwise!(@index $input)) };
    (@saved $context:ident out) => { $context.output() };
    (@saved $context:ident $input:ident) => { $context.input(pointwise!(@index $input)) };
    (@index x) => { 0 };
    (@index y) => { 1 };
    (@index z) => { 2 };
    (@index w) => { 3 };
    (@method $meta:tt $STATIC:ident [] $($arguments:tt)+) => {};
    (@method [$(#[$meta:meta])*] $STATIC:ident [$method:ident] $x:ident $(, $other:ident)*) => {
        impl $crate::Tensor {
            $(#[$meta])*
            #[allow(clippy::extra_unused_lifetimes)]
            pub fn $method<'a>(&self, $($other: impl Into<$crate::Operand<'a>>),*) -> $crate::Result<$crate::Tensor> {
                $STATIC.apply(&[self.into() $(, $other.into())*], $crate::Out::New)
            }
        }
    };
}
