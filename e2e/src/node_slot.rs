//! Lets as many real nodes run as there are cores. With more, their pods starve and lose their Leases.

use std::thread::available_parallelism;

use parking_lot::{Condvar, Mutex};

static TAKEN: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

/// Held for as long as a node runs.
pub(crate) struct NodeSlot(());

impl NodeSlot {
    pub(crate) fn wait_for_one() -> Self {
        let cores = available_parallelism().unwrap().get();
        let mut taken = TAKEN.lock();
        FREED.wait_while(&mut taken, |taken| *taken >= cores);
        *taken += 1;
        Self(())
    }
}

impl Drop for NodeSlot {
    fn drop(&mut self) {
        *TAKEN.lock() -= 1;
        FREED.notify_one();
    }
}
