//! Attention.

use crate::ops::Attention;
use crate::registry::table::prelude::*;

ops! {
    /// `softmax(scale * query @ key.mT + mask) @ value`. A bool mask is true where a query may see a key.
    scaled_dot_product_attention(
        query: Tensor, key: Tensor, value: Tensor, attn_mask: Option<Tensor> = None, dropout_p: f64 = 0.0,
        is_causal: bool = False; scale: Option<f64> = None, enable_gqa: bool = False
    ) [Functional, CastHalf] => {
        let attention = Attention { mask: attn_mask, dropout: dropout_p, is_causal, scale, shares_heads: enable_gqa };
        attention.apply(query, key, value)
    };
}
