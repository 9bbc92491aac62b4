//! Neither running a graph nor dropping it may recurse on its depth.

use rtensor_core::{Result, Tensor, autograd};

const NODES: usize = 1_000_000;
const STACK_BYTES: usize = 256 << 10;

fn on_a_small_stack<T: Send + 'static>(body: fn() -> Result<T>) -> T {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(body).unwrap().join().unwrap().unwrap()
}

/// A leaf that holds 1, and its power `NODES + 1`. Each node saves its inputs, and through them their history.
fn chain() -> Result<(Tensor, Tensor)> {
    let leaf = Tensor::from_slice(&[1f64], &[])?;
    leaf.set_requires_grad(true)?;
    let end = (0..NODES).try_fold(leaf.clone(), |power, _| power.mul(&leaf))?;
    Ok((leaf, end))
}

#[test]
fn a_long_chain_is_differentiated() {
    let gradient = on_a_small_stack(|| {
        let (leaf, end) = chain()?;
        autograd::backward(&[(end, None)], &[], autograd::Pass::default())?;
        leaf.grad().unwrap().to_vec::<f64>()
    });
    assert_eq!(gradient, [(NODES + 1) as f64]);
}

#[test]
fn a_long_chain_is_dropped_with_its_saved_values() {
    let released = on_a_small_stack(|| {
        let (leaf, end) = chain()?;
        drop(end);
        Ok(leaf.is_sole_handle())
    });
    assert!(released);
}
