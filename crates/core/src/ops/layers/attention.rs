//! Scaled dot-product attention.

use crate::backend::Generator;
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub(crate) struct Attention<'a> {
    /// True where a query may see a key, or else numbers that are added to the scores.
    pub mask: Option<&'a Tensor>,
    pub dropout: f64,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
    pub scale: Option<f64>,
    /// Whether a head of keys and values may serve several heads of queries.
    pub shares_heads: bool,
}

impl Attention<'_> {
    fn check(self, [queries, keys, values]: [&Tensor; 3]) -> Result<()> {
        queries.dtype().check_float()?;
        queries.check_same_dtype(keys).and(queries.check_same_dtype(values))?;
        let shapes = [queries, keys, values].map(Tensor::sizes);
        let slices = shapes.each_ref().map(|sizes| &sizes[..]);
        let fits = matches!(slices, [[.., _, a], [.., m, b], [.., n, _]] if a == b && m == n);
        ensure!(fits, Runtime, "expected queries as wide as the keys, and a value for each key, got shapes {shapes:?}");
        ensure!((0.0..=1.0).contains(&self.dropout), Runtime, "expected dropout_p from 0 to 1, got {}", self.dropout);
        let dtype = self.mask.map_or(DType::Bool, Tensor::dtype);
        let fits = [DType::Bool, DType::F32, queries.dtype()].contains(&dtype);
        ensure!(fits, Runtime, "expected a mask of bool, float32 or {}, got {dtype}", queries.dtype());
        Ok(())
    }

    /// Keys or values with a head for each head of the queries.
    fn with_heads_of(self, queries: &Tensor, shared: &Tensor) -> Result<Tensor> {
        if !self.shares_heads {
            return Ok(shared.clone());
        }
        let (wanted, given) = (queries.size(-3)?, shared.size(-3)?);
        ensure!(
            given > 0 && wanted % given == 0,
            Runtime,
            "expected heads that divide the queries' {wanted}, got {given}"
        );
        if wanted == given { Ok(shared.clone()) } else { shared.repeat_each((wanted / given) as i64, -3) }
    }

    /// A query that may see no key gives zeros.
    pub fn apply(self, queries: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
        self.check([queries, keys, values])?;
        let (keys, values) = (self.with_heads_of(queries, keys)?, self.with_heads_of(queries, values)?);
        let scale = self.scale.unwrap_or((queries.size(-1)?.max(1) as f64).sqrt().recip());
        let mut scores = queries.widened()?.mul(scale)?.matmul(&keys.widened()?.mt()?)?;
        if self.is_causal {
            let [rows, columns] = [-2, -1].map(|dim| Tensor::positions(scores.size(dim)?, queries));
            scores = columns?.le(&rows?.unsqueeze(1)?)?.select_from(&scores, f64::NEG_INFINITY)?;
        }
        let mut weights = match self.mask.filter(|_| scores.numel() > 0) {
            None => scores.softmax(-1, None)?,
            Some(mask) => {
                mask.geometry().expand(&scores.sizes())?;
                scores = match mask.dtype() {
                    DType::Bool => mask.select_from(&scores, f64::NEG_INFINITY)?,
                    _ => scores.add(mask)?,
                };
                let is_blind = scores.detach().extreme(true, &[-1], true)?.eq(f64::NEG_INFINITY)?;
                scores.masked_fill(&is_blind, 0)?.softmax(-1, None)?.masked_fill(&is_blind, 0)?
            }
        };
        if self.dropout > 0.0 {
            weights = weights.dropout(self.dropout, Generator::global())?;
        }
        weights.matmul(&values.widened()?)?.to_dtype(queries.dtype())
    }
}
