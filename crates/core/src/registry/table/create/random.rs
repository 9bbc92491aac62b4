//! Random tensors.

use crate::registry::dispatch::check_out_dtype;
use crate::registry::table::create::factory::new_named;
use crate::registry::table::prelude::*;

fn randint(low: i64, high: i64, size: &[i64], generator: Option<&Generator>, options: Options) -> Result<Tensor> {
    Generator::or_global(generator).integers(
        Geometry::contiguous(&checked_sizes(size)?)?,
        options.or_dtype(DType::I64),
        low,
        high,
    )
}

fn integers_like(
    input: &Tensor,
    [low, high]: [i64; 2],
    generator: Option<&Generator>,
    options: Options,
    memory_format: Option<MemoryFormat>,
) -> Result<Tensor> {
    Generator::or_global(generator).integers(input.layout_like(memory_format)?, options.or_like(input), low, high)
}

/// Fills with a function of uniform values from 0 up to 1, in double precision.
fn fill_by_inversion(
    input: &Tensor,
    generator: Option<&Generator>,
    quantile: impl Fn(Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    input.copy_from(&Generator::or_global(generator).by_inversion(input, input.dtype(), &quantile)?)
}

ops! {
    /// Uniform values from 0 up to, but not including, 1.
    rand(size: Spread<Ints>; generator: Option<Generator> = None, options: Options) [Function, Out]
        => Generator::or_global(generator).rand(&checked_sizes(size)?, options);
    /// Standard normal values.
    randn(size: Spread<Ints>; generator: Option<Generator> = None, options: Options) [Function, Out]
        => Generator::or_global(generator).randn(&checked_sizes(size)?, options);
    /// Integers from 0 up to, but not including, `high`.
    randint(high: i64, size: Ints; low: i64 = 0, generator: Option<Generator> = None, options: Options) [Function, Out]
        => randint(low, high, size, generator, options);
    /// Integers from `low` up to, but not including, `high`.
    randint(low: i64, high: i64, size: Ints; generator: Option<Generator> = None, options: Options) [Function, Out]
        => randint(low, high, size, generator, options);
    /// The integers below `n`, shuffled.
    randperm(n: i64; generator: Option<Generator> = None, options: Options) [Function, Out]
        => Generator::or_global(generator).randperm(checked_sizes(&[n])?[0], options);
    /// Uniform values, like `input` in whatever is not given.
    rand_like(
        input: Tensor; generator: Option<Generator> = None, options: Options, memory_format: Option<MemoryFormat> = None
    ) [Function, BatchedAlike, NamesKeep]
        => Generator::or_global(generator).uniform(input.layout_like(memory_format)?, options.or_like(input), 0.0, 1.0);
    /// Standard normal values, like `input` in whatever is not given.
    randn_like(
        input: Tensor; generator: Option<Generator> = None, options: Options, memory_format: Option<MemoryFormat> = None
    ) [Function, BatchedAlike, NamesKeep] => {
        let layout = input.layout_like(memory_format)?;
        let is_contiguous = layout.is_contiguous();
        Generator::or_global(generator).normal(layout, options.or_like(input), [0.0, 1.0], is_contiguous)
    };
    /// Normal values of the given shape.
    normal(mean: f64, std: f64, size: Ints; generator: Option<Generator> = None, options: Options)
        [Function, Out, NamesUnify]
        => Generator::or_global(generator).normal(Geometry::contiguous(&checked_sizes(size)?)?, options, [mean, std],
            true);
    /// Normal values, each with its own mean or standard deviation.
    normal(mean: Operand, std: Operand = 1.0; generator: Option<Generator> = None) [Function, Out, NamesUnify]
        => Generator::or_global(generator).normal_about(mean, std);
    /// 1 with each element's probability, and otherwise 0.
    bernoulli(input: Tensor; generator: Option<Generator> = None) [Function, Method, Out, NamesKeep]
        => Generator::or_global(generator).bernoulli(input, Geometry::contiguous(&input.sizes())?)?.to_dtype(input.dtype());
    /// Draws `num_samples` indices for each row of weights.
    multinomial(input: Tensor, num_samples: i64, replacement: bool = False; generator: Option<Generator> = None)
        [Function, Method, Out, NamesOwn] into out => {
        if let crate::record::Out::Into(indices) = out {
            check_out_dtype(DType::I64, indices.dtype())?;
        }
        out.deliver(Generator::or_global(generator).multinomial(input, num_samples, replacement)?)
    };
    /// Fills with uniform values from `a` up to, but not including, `to`.
    uniform_(input: Tensor, a: f64 = 0.0, to: f64 = 1.0; generator: Option<Generator> = None) [Method, NamesKeep]
        => input.copy_from(&Generator::or_global(generator).uniform(input.layout_like(None)?, input.options(), a, to)?);
    /// Fills with normal values.
    normal_(input: Tensor, mean: f64 = 0.0, std: f64 = 1.0; generator: Option<Generator> = None)
        [Method, NamesKeep] => {
        let is_contiguous = input.has_format(MemoryFormat::Contiguous);
        input.copy_from(&Generator::or_global(generator).normal(input.layout_like(None)?, input.options(), [mean, std],
            is_contiguous)?)
    };
    /// Fills with 1 with probability `p`, and otherwise 0.
    bernoulli_(input: Tensor, p: Operand = 0.5; generator: Option<Generator> = None)
    [Method, NamesKeep] => input.copy_from(&match p {
        crate::Operand::Number(p) => Generator::or_global(generator).chance_in(DType::F64, input, p.real())?,
        crate::Operand::Tensor(p) => {
            Generator::or_global(generator).bernoulli(&p.broadcast_to(&input.sizes())?, input.layout_like(None)?)?
        }
    });
    /// Fills with exponentially distributed values of rate `lambd`.
    exponential_(input: Tensor, lambd: f64 = 1.0; generator: Option<Generator> = None) [Method, NamesKeep]
        => input.copy_from(&Generator::or_global(generator).exponential(input, lambd)?);
    /// Integers from 0 up to, but not including, `high`, like `input` in whatever is not given.
    randint_like(input: Tensor, high: i64; low: i64 = 0, generator: Option<Generator> = None, options: Options,
        memory_format: Option<MemoryFormat> = None)
        [Function, BatchedAlike, NamesKeep] => integers_like(input, [low, high], generator, options, memory_format);
    /// Integers from `low` up to, but not including, `high`, like `input` in whatever is not given.
    randint_like(input: Tensor, low: i64, high: i64; generator: Option<Generator> = None, options: Options,
        memory_format: Option<MemoryFormat> = None)
        [Function, BatchedAlike, NamesKeep] => integers_like(input, [low, high], generator, options, memory_format);
    /// Fills with integers from 0 up to `to`, or up to where the dtype stops holding them all.
    random_(input: Tensor, to: Option<i64> = None; generator: Option<Generator> = None) [Method, NamesKeep]
        => input.copy_from(&match to {
            Some(high) => integers_like(input, [0, high], generator, input.options(), None)?,
            None => Generator::or_global(generator).any_integers(input)?,
        });
    /// Fills with integers from `a` up to, but not including, `to`.
    random_(input: Tensor, a: i64, to: i64; generator: Option<Generator> = None) [Method, NamesKeep]
        => input.copy_from(&integers_like(input, [a, to], generator, input.options(), None)?);
    /// Fills with values whose logarithms are normal.
    log_normal_(input: Tensor, mean: f64 = 1.0, std: f64 = 2.0; generator: Option<Generator> = None)
        [Method, NamesKeep] => {
        ensure!(std > 0.0, Runtime, "expected a positive std, got {std}");
        let options = input.dtype().check_float().map(|()| input.options().with_dtype(DType::F64))?;
        let piece = |_, len| {
            Generator::or_global(generator).normal(Geometry::contiguous(&[len])?, options, [mean, std], false)?.exp()
        };
        input.copy_from(&input.options().in_pieces(input.layout_like(None)?, &piece)?)
    };
    /// Fills with Cauchy-distributed values.
    cauchy_(input: Tensor, median: f64 = 0.0, sigma: f64 = 1.0; generator: Option<Generator> = None)
        [Method, NamesKeep] => {
        ensure!(sigma > 0.0, Runtime, "expected a positive sigma, got {sigma}");
        input.dtype().check_float()?;
        fill_by_inversion(input, generator, |u| u.sub(0.5)?.mul(std::f64::consts::PI)?.tan()?.mul(sigma)?.add(median))
    };
    /// Fills with the number of trials up to the first success.
    geometric_(input: Tensor, p: f64; generator: Option<Generator> = None) [Method, NamesKeep] => {
        ensure!(p > 0.0 && p < 1.0, Runtime, "expected a probability between 0 and 1, got {p}");
        let most = if input.dtype().is_integer() { input.dtype().integer_range().1 as f64 } else { f64::INFINITY };
        // A draw of 0 counts as half of the next one. A count saturates, since wrapping would make it small or negative.
        fill_by_inversion(input, generator, |u| {
            u.clamp(f64::EPSILON / 4.0, 1.0)?.log()?.div((-p).ln_1p())?.ceil()?.clamp_max(most)
        })
    };
    /// A Poisson count for each rate.
    poisson(input: Tensor, generator: Option<Generator> = None) [Function, NamesKeep]
        => Generator::or_global(generator).poisson(input);
    /// The logarithm of a standard gamma deviate for each concentration.
    _log_standard_gamma(input: Tensor, generator: Option<Generator> = None) [Function, NamesKeep]
        => Generator::or_global(generator).log_gamma(input);
    /// A standard gamma deviate for each concentration, no less than the dtype's smallest normal number.
    _standard_gamma(input: Tensor, generator: Option<Generator> = None) [Function, NamesKeep]
        => Generator::or_global(generator).gamma(input);
    /// A Dirichlet deviate for each vector of concentrations along the last dimension. It has no gradient.
    _sample_dirichlet(input: Tensor, generator: Option<Generator> = None) [Function, NamesKeep]
        => Generator::or_global(generator).dirichlet(input);
    /// The number of successes in `count` trials, each of which has the chance `prob`.
    binomial(count: Tensor, prob: Tensor, generator: Option<Generator> = None) [Function, NamesUnify]
        => Generator::or_global(generator).binomial(count, prob);
    /// Uniform values with named dimensions.
    rand(size: Spread<Ints>; generator: Option<Generator> = None, names: Option<Names>, options: Options) [Function]
        => new_named(size, names, |sizes| Generator::or_global(generator).rand(sizes, options));
    /// Standard normal values with named dimensions.
    randn(size: Spread<Ints>; generator: Option<Generator> = None, names: Option<Names>, options: Options) [Function]
        => new_named(size, names, |sizes| Generator::or_global(generator).randn(sizes, options));
}
