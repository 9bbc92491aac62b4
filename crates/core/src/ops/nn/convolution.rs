//! Convolution, its transpose and their gradients, as three passes of one primitive.

use crate::backend::{Axis, Call, Convolution, Primitive, Role, Source, Window, submit};
use crate::dtype::DType;
use crate::error::Result;
use crate::geometry::{Dims, Geometry, MemoryFormat};
use crate::ops::nn::sliding::{per_dim, result_size, span};
use crate::ops::pointwise::unsupported;
use crate::record::{NOTHING, input, record};
use crate::strided::Snapshot;
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub enum Padding<'a> {
    /// On both sides of each spatial dimension.
    Sizes(&'a [i64]),
    /// Enough to keep the input's size. An odd element goes at the end.
    Same,
}

impl Padding<'_> {
    pub fn named(name: &str) -> Result<Padding<'static>> {
        match name {
            "same" => Ok(Padding::Same),
            "valid" => Ok(Padding::Sizes(&[0])),
            _ => bail!(Runtime, "expected padding \"same\" or \"valid\", got {name:?}"),
        }
    }
}

/// How a filter slides, as users give it.
#[derive(Clone, Copy)]
pub struct Sliding<'a> {
    pub stride: &'a [i64],
    pub padding: Padding<'a>,
    pub dilation: &'a [i64],
    pub groups: i64,
    /// What a transposed convolution adds to the end of its result. Any other has none.
    pub output_padding: Option<&'a [i64]>,
}

impl<'a> Sliding<'a> {
    pub fn new(stride: &'a [i64], padding: &'a [i64], dilation: &'a [i64], groups: i64) -> Self {
        Sliding { stride, padding: Padding::Sizes(padding), dilation, groups, output_padding: None }
    }

    pub fn transposed(self, output_padding: &'a [i64]) -> Self {
        Sliding { output_padding: Some(output_padding), ..self }
    }

    fn window(self, images: &[usize], kernel: &[usize]) -> Result<Window> {
        let rank = kernel.len();
        let (stride, dilation) =
            (per_dim("stride", self.stride, rank, 1)?, per_dim("dilation", self.dilation, rank, 1)?);
        let extra = self.output_padding.map(|extra| per_dim("output_padding", extra, rank, 0)).transpose()?;
        let padding = match self.padding {
            Padding::Sizes(sizes) => Some(per_dim("padding", sizes, rank, 0)?),
            Padding::Same => None,
        };
        Window::new(rank, |dim| {
            let (size, kernel, stride, dilation) = (images[dim], kernel[dim], stride[dim], dilation[dim]);
            let span = span(kernel, dilation);
            let axis = Axis { input: size, output: size, kernel, stride, padding: 0, dilation };
            let Some(padding) = padding.as_ref().map(|padding| padding[dim]) else {
                ensure!(stride == 1, Runtime, "expected stride 1 with padding \"same\", got {:?}", self.stride);
                result_size(size as i128 + span, size, span)?;
                return Ok(Axis { padding: (span as usize - 1) / 2, ..axis });
            };
            let overhang = span - 2 * padding as i128;
            let Some(extra) = extra.as_ref().map(|extra| extra[dim]) else {
                let output = result_size((size as i128 - overhang).div_euclid(stride as i128) + 1, size, span)?;
                return Ok(Axis { output, padding, ..axis });
            };
            ensure!(
                extra < stride.max(dilation),
                Runtime,
                "expected output_padding below the stride, {stride}, or the dilation, {dilation}, got {extra}"
            );
            let input = result_size((size as i128 - 1) * stride as i128 + overhang + extra as i128, size, span)?;
            Ok(Axis { input, padding, ..axis })
        })
    }
}

/// A convolution whose arguments have been checked.
#[derive(Clone, Copy)]
struct Checked {
    convolution: Convolution,
    rank: usize,
    batch: usize,
    /// The channels of the input and of the output.
    channels: [usize; 2],
    format: MemoryFormat,
}

/// The roles that are known when one is not, in order.
fn others(unknown: Role) -> [Role; 2] {
    match unknown {
        Role::Input => [Role::Weight, Role::Output],
        Role::Weight => [Role::Input, Role::Output],
        Role::Output => [Role::Input, Role::Weight],
    }
}

impl Checked {
    fn new(images: &Tensor, weight: &Tensor, sliding: Sliding) -> Result<Checked> {
        let (sizes, filters, groups) = (images.sizes(), weight.sizes(), sliding.groups);
        ensure!((3..=5).contains(&filters.len()), Runtime, "expected a weight of 3 to 5 dimensions, got {filters:?}");
        images.check_rank("the input", filters.len())?;
        images.check_same_dtype(weight)?;
        if images.dtype() == DType::Bool {
            return Err(unsupported(DType::Bool, |dtype| dtype != DType::Bool));
        }
        ensure!(groups > 0, Runtime, "expected a positive number of groups, got {groups}");
        let groups = groups as usize;
        ensure!(
            filters[0] > 0 && filters[0].is_multiple_of(groups),
            Runtime,
            "expected a weight whose first size is a positive multiple of the {groups} groups, got shape {filters:?}"
        );
        ensure!(!filters[2..].contains(&0), Runtime, "expected a kernel that is not empty, got shape {filters:?}");
        let channels = [filters[1] * groups, filters[0]];
        let wanted = channels[usize::from(sliding.output_padding.is_some())];
        ensure!(
            sizes[1] == wanted,
            Runtime,
            "expected {wanted} channels for a weight of shape {filters:?} in {groups} groups, got shape {sizes:?}"
        );
        ensure!(
            sizes[..2].contains(&0) || !sizes.contains(&0),
            Runtime,
            "expected only the batch or the channels to be empty, got shape {sizes:?}"
        );
        let convolution = Convolution { window: sliding.window(&sizes[2..], &filters[2..])?, groups };
        let format = images.channels_last_format().or(weight.channels_last_format());
        let format = format.unwrap_or(MemoryFormat::Contiguous);
        Ok(Checked { convolution, rank: sizes.len() - 2, batch: sizes[0], channels, format })
    }

    fn shape(&self, role: Role) -> Dims {
        let (Convolution { window, groups }, [inputs, outputs]) = (self.convolution, self.channels);
        match role {
            Role::Input => window.shape(&[self.batch, inputs], self.rank, |axis| axis.input),
            Role::Weight => window.shape(&[outputs, inputs / groups], self.rank, |axis| axis.kernel),
            Role::Output => window.shape(&[self.batch, outputs], self.rank, |axis| axis.output),
        }
    }

    /// The `unknown` operand from the [`others`], plus a bias for each of its channels. Nothing is conjugated.
    fn solve(self, unknown: Role, [a, b]: [&Tensor; 2], bias: Option<&Tensor>) -> Result<Tensor> {
        if a.dtype().is_complex() {
            return self.solve_by_parts(unknown, [a, b], bias);
        }
        let layout = Geometry::contiguous(&self.shape(unknown))?.packed_as(self.format)?;
        let result = Snapshot::allocate(layout, a.dtype(), a.device())?;
        let (first, second, offsets) = (a.snapshot()?, b.snapshot()?, bias.map(Tensor::snapshot).transpose()?);
        if [&result, &first, &second].iter().all(|operand| operand.numel() > 0) {
            let op = Primitive::Convolve { convolution: &self.convolution, unknown };
            submit(Call::new(op, &[&result], &[(&first).into(), (&second).into(), offsets.as_ref().into()]))?;
        } else if let Some(bias) = bias {
            let sizes: Dims = [bias.numel()].into_iter().chain(std::iter::repeat_n(1, self.rank)).collect();
            result.assign(&bias.detach().reshaped(&sizes)?.snapshot()?)?;
        } else {
            result.assign(Source::Number(0.into()))?;
        }
        let inputs = [a.into(), b.into(), bias.map_or(0.into(), Into::into)];
        let reads = [input(1), input(0), NOTHING];
        record("convolution", &inputs, &reads, Tensor::from_snapshot(result), move |context, which| {
            if which == 2 {
                return context.grad().channel_totals();
            }
            let (roles, other) = (others(unknown), context.input(1 - which)?);
            let comes_first = others(roles[which])[0] == unknown;
            let [grad, other] = match roles[which] {
                Role::Weight => context.with_samples_summed(which, (context.grad().clone(), 0), (other, 0))?,
                _ => [context.grad().clone(), other],
            };
            let batch = if roles[which] == Role::Weight { grad.size(0)? } else { self.batch };
            Checked { batch, ..self }.solve(
                roles[which],
                if comes_first { [&grad, &other] } else { [&other, &grad] },
                None,
            )
        })
    }

    fn solve_by_parts(self, unknown: Role, [a, b]: [&Tensor; 2], bias: Option<&Tensor>) -> Result<Tensor> {
        let ([a_re, a_im], [b_re, b_im]) = ([a.real()?, a.imag()?], [b.real()?, b.imag()?]);
        let (bias_re, bias_im) = (bias.map(Tensor::real).transpose()?, bias.map(Tensor::imag).transpose()?);
        let solve = |a, b, bias: Option<Tensor>| self.solve(unknown, [a, b], bias.as_ref());
        let real = solve(&a_re, &b_re, bias_re)?.sub(&solve(&a_im, &b_im, None)?)?;
        let imaginary = solve(&a_re, &b_im, bias_im)?.add(&solve(&a_im, &b_re, None)?)?;
        real.complex(&imaginary)?.to(a.options(), Some(self.format), false)
    }
}

impl Tensor {
    fn channel_totals(&self) -> Result<Tensor> {
        let dims: Dims<i64> = (0..self.ndim() as i64).filter(|&dim| dim != 1).collect();
        self.sum(&dims, false, Some(self.dtype()))
    }

    /// The convolution of a batch, over as many spatial dimensions as `weight` has.
    pub fn convolution(&self, weight: &Tensor, bias: Option<&Tensor>, sliding: Sliding) -> Result<Tensor> {
        let (images, weight, bias) =
            (&self.private_handle(), &weight.private_handle(), bias.map(Tensor::private_handle));
        let checked = Checked::new(images, weight, sliding)?;
        let (unknown, known, channels) = match sliding.output_padding {
            Some(_) => (Role::Input, [weight, images], checked.channels[0]),
            None => (Role::Output, [images, weight], checked.channels[1]),
        };
        if let Some(bias) = &bias {
            images.check_same_dtype(bias)?;
            let sizes = bias.sizes();
            ensure!(sizes[..] == [channels], Runtime, "expected a bias of shape [{channels}], got {sizes:?}");
        }
        checked.solve(unknown, known, bias.as_ref())
    }

    /// The convolution of a batch or of one image, over `rank` spatial dimensions.
    pub fn convolve(&self, rank: usize, weight: &Tensor, bias: Option<&Tensor>, sliding: Sliding) -> Result<Tensor> {
        weight.check_rank("the weight", rank + 2)?;
        if self.is_batch_of_images(rank)? {
            return self.convolution(weight, bias, sliding);
        }
        self.unsqueeze(0)?.convolution(weight, bias, sliding)?.squeeze(Some(&[0]))
    }

    /// The `wanted` gradients of this input, the weight and the bias of a convolution that is not transposed.
    pub(crate) fn convolution_backward(
        &self,
        grad: &Tensor,
        weight: &Tensor,
        sliding: Sliding,
        wanted: &[bool],
    ) -> Result<[Option<Tensor>; 3]> {
        ensure!(wanted.len() == 3, Runtime, "expected an output_mask of 3 flags, got {}", wanted.len());
        let checked = Checked::new(self, weight, sliding)?;
        self.check_same_dtype(grad)?;
        [weight, grad].into_iter().try_for_each(|other| self.device().check_same(other.device()))?;
        let (shape, sizes) = (checked.shape(Role::Output), grad.sizes());
        ensure!(shape == sizes, Runtime, "expected a gradient of shape {shape:?}, got {sizes:?}");
        Ok([
            wanted[0].then(|| checked.solve(Role::Input, [&weight.conj()?, grad], None)).transpose()?,
            wanted[1].then(|| checked.solve(Role::Weight, [&self.conj()?, grad], None)).transpose()?,
            wanted[2].then(|| grad.channel_totals()).transpose()?,
        ])
    }
}
