//! TH's views.

use super::header::Header;
use crate::error::Result;
use crate::geometry::{Dims, Geometry, Shape, broadcast_shapes, infer_sizes};
use crate::tensor::Tensor;

impl Header {
    pub fn narrow(mut self, dim: i64, first: i64, size: i64) -> Result<Header> {
        let dim = self.dim(dim)?;
        let whole = self.geometry.sizes[dim] as i64;
        ensure!(
            first >= 0 && size >= 1 && first <= whole - size,
            Index,
            "expected at least one element within a size of {whole}, got {size} from index {first}"
        );
        self.geometry.narrow(dim, first as usize, size as usize);
        Ok(self)
    }

    pub fn select(self, dim: i64, index: i64) -> Result<Header> {
        ensure!(self.geometry.ndim() > 1, Runtime, "expected at least 2 dimensions, got {}", self.geometry.ndim());
        let mut slice = self.narrow(dim, index, 1)?;
        slice.geometry.remove(dim as usize);
        Ok(slice)
    }

    pub fn transpose(mut self, first: i64, second: i64) -> Result<Header> {
        let (first, second) = (self.dim(first)?, self.dim(second)?);
        self.geometry.transpose(first, second);
        Ok(self)
    }

    pub fn unfold(mut self, dim: i64, size: i64, step: i64) -> Result<Header> {
        let dim = self.dim(dim)?;
        let whole = self.geometry.sizes[dim] as i64;
        ensure!(
            (1..=whole).contains(&size) && step >= 1,
            Runtime,
            "expected a size from 1 to {whole} and a positive step, got {size} and {step}"
        );
        self.geometry.unfold(dim, size as usize, step as usize).map(|()| self)
    }

    pub fn squeeze(mut self) -> Result<Header> {
        let (sizes, was_empty) = (self.geometry.sizes.clone(), self.is_empty());
        self.geometry.pick((0..sizes.len()).filter(|&dim| sizes[dim] != 1));
        if self.is_empty() && !was_empty {
            self.geometry.insert(0, 1, 1);
        }
        Ok(self)
    }

    pub fn squeeze_one(mut self, dim: i64) -> Result<Header> {
        let dim = self.dim(dim)?;
        if self.geometry.sizes[dim] == 1 && self.geometry.ndim() > 1 {
            self.geometry.remove(dim);
        }
        Ok(self)
    }

    pub fn unsqueeze(mut self, dim: i64) -> Result<Header> {
        let ndim = self.geometry.ndim() as i64;
        ensure!(ndim > 0, Runtime, "expected a tensor with elements, got an empty one");
        ensure!((0..=ndim).contains(&dim), Index, "expected a dimension from 0 to {ndim}, got {dim}");
        self.geometry.unsqueeze(dim as usize).map(|()| self)
    }

    pub fn view(mut self, sizes: &[i64]) -> Result<Header> {
        let wanted = infer_sizes(if sizes.is_empty() { &[0] } else { sizes }, self.numel())?;
        if self.is_empty() {
            let is_empty = wanted[0] == 0;
            ensure!(is_empty, Runtime, "expected empty sizes for an empty tensor, got {}", Shape(&wanted));
            return Ok(self);
        }
        let strides = view_strides(&self.geometry, &wanted).ok_or_else(|| {
            error!(Runtime, "expected strides that can show shape {}, got {}", Shape(&wanted), self.geometry)
        })?;
        self.geometry = Geometry::new(&wanted, &strides, self.geometry.offset)?;
        Ok(self)
    }

    pub fn expand(self, sizes: &[i64]) -> Result<Header> {
        let (own, own_strides) = (self.sizes(), self.strides());
        let refusal = || error!(Runtime, "expected sizes that {own:?} expands to, got {sizes:?}");
        let added =
            sizes.len().checked_sub(own.len()).filter(|&added| added == 0 || !own.is_empty()).ok_or_else(refusal)?;
        let (mut expanded, mut strides, mut next) = (sizes.to_vec(), vec![0; sizes.len()], 0);
        for dim in (0..sizes.len()).rev() {
            let old = dim.checked_sub(added);
            let (size, stride) = old.map_or((1, next), |old| (own[old], own_strides[old]));
            (expanded[dim], strides[dim]) = match sizes[dim] {
                -1 if old.is_none() => return Err(refusal()),
                wanted if wanted == -1 || wanted == size => (size, stride),
                wanted if size == 1 => (wanted, 0),
                _ => return Err(refusal()),
            };
            next = expanded[dim].saturating_mul(strides[dim]);
        }
        self.resized(&expanded, Some(&strides))
    }
}

/// Unlike the engine's own rule, TH's lets a last dimension of size 1 pass its stride on, which callers can observe.
fn view_strides(old: &Geometry, sizes: &[usize]) -> Option<Dims<isize>> {
    let mut strides = Dims::from_elem(0, sizes.len());
    let mut unplaced = sizes.iter().zip(&mut strides).rev().peekable();
    let mut dims = old.sizes().iter().zip(old.strides()).rev().peekable();
    while let Some((&size, &step)) = dims.next() {
        // The longest run of old dimensions that steps evenly through memory.
        let mut run = size;
        while let Some((size, _)) = dims.next_if(|&(&size, &own)| size == 1 || own == step.saturating_mul(run as isize))
        {
            run *= size;
        }
        let mut covered = 1;
        while let Some((size, stride)) = unplaced.next_if(|&(&size, _)| covered < run || size == 1) {
            *stride = step.saturating_mul(covered as isize);
            covered *= size;
        }
        if covered != run {
            return None;
        }
    }
    Some(strides)
}

/// Expands each operand to the shape that they broadcast to, in order, so a result may be a later operand.
pub fn expand_together(results: &[Tensor], operands: &[Tensor]) -> Result<()> {
    let headers: Vec<_> = operands.iter().map(Header::of).collect();
    ensure!(!headers.is_empty(), Runtime, "expected at least one operand, got none");
    ensure!(!headers.iter().any(Header::is_empty), Runtime, "expected operands with elements, got an empty one");
    let shape = broadcast_shapes(headers.iter().map(|header| header.geometry.sizes()))?;
    let sizes: Dims<i64> = shape.iter().map(|&size| size as i64).collect();
    for (result, header) in results.iter().zip(headers) {
        header.expand(&sizes)?.grown()?.check_fits(result)?;
    }
    results.iter().zip(operands).try_for_each(|(result, operand)| Header::of(operand).expand(&sizes)?.assign_to(result))
}
