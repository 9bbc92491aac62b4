//! Dropping chains whose length the user controls, on a bounded stack.

use std::any::Any;
use std::cell::{Cell, RefCell};

const MOST_NESTED: usize = 16;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static POSTPONED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Drops one link of a chain. Deep inside other such calls, it leaves that to the outermost.
pub fn drop_link<T: 'static>(link: T) {
    let depth = DEPTH.get();
    if depth >= MOST_NESTED {
        let _dropped_if_exiting = POSTPONED.try_with(|links| links.borrow_mut().push(Box::new(link)));
        return;
    }
    DEPTH.set(depth + 1);
    drop(link);
    while let (0, Ok(Some(next))) = (depth, POSTPONED.try_with(|links| links.borrow_mut().pop())) {
        drop(next);
    }
    DEPTH.set(depth);
}
