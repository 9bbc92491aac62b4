//! Adding gradients up, reusing their memory when nothing else can see it.

use parking_lot::Mutex;

use crate::error::Result;
use crate::geometry::MemoryFormat;
use crate::parallel;
use crate::record::is_recording;
use crate::tensor::Tensor;

/// `Ok` with a tensor that alone reaches the memory, or `Err` with one that shows the same values.
pub fn claim(grad: Tensor) -> Result<Tensor, Tensor> {
    if is_recording() || !grad.is_sole_handle() || grad.is_special() {
        return Err(grad);
    }
    // Dropping the original lets go of a base that only it kept alive.
    let detached = grad.detach();
    drop(grad);
    let exclusive =
        matches!(&detached.meta().data, data if data.storage.is_exclusive() && data.geometry.is_dense() && !data.conj);
    if exclusive { Ok(detached) } else { Err(detached) }
}

pub fn sum(total: &mut Option<Tensor>, grad: Tensor) -> Result<()> {
    *total = Some(match total.take().map(claim) {
        None => grad,
        Some(Ok(other) | Err(other)) if other.is_special() || grad.is_special() => other.add_any_layouts(&grad)?,
        Some(Ok(own)) => own.add_in_place(&grad)?,
        Some(Err(shared)) => shared.add(&grad)?,
    });
    Ok(())
}

pub fn add_to_grad(tensor: &Tensor, grad: Tensor) -> Result<()> {
    // Threads may run passes that end in the same leaf.
    static UPDATING: Mutex<()> = Mutex::new(());

    grad.check_is_gradient_of(&tensor.sizes(), tensor.dtype())?;
    tensor.device().check_same(grad.device())?;
    tensor.check_keeps_levels_of(&grad)?;
    // Only a sparse tensor's own places have a gradient.
    let claimed = claim(if tensor.is_sparse() && !grad.is_sparse() { grad.sparse_mask(tensor)? } else { grad });
    let (Ok(grad) | Err(grad)) = &claimed;
    let (_keep, updating) = (parallel::keep_host_lock(), UPDATING.lock());
    let old = tensor.grad();
    let new = match &old {
        Some(old) if old.is_special() || grad.is_special() => old.add_any_layouts(grad)?,
        None if grad.is_sparse() => grad.sparse_copy()?,
        None if grad.is_special() => grad.unwrapped()?.copied()?.wrapped()?,
        Some(old) if is_recording() || old.geometry().is_expanded() => old.add(grad)?,
        Some(old) => old.add_in_place(grad)?,
        None if claimed.is_ok()
            && grad.geometry().strides == tensor.geometry().packed_as(MemoryFormat::Preserve)?.strides =>
        {
            grad.clone()
        }
        None => tensor.empty_like(tensor.dtype(), MemoryFormat::Preserve)?.copy_from(grad)?,
    };
    tensor.journal_metadata();
    let is_replaced = old.as_ref().is_some_and(|old| !old.is(&new));
    tensor.meta().grad = Some(new);
    drop(updating);
    if is_replaced {
        tensor.relink();
    }
    Ok(())
}
