use std::sync::{Arc, Condvar, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use flow_host::lock;

/// Wakes the scheduler. A call is not lost if it comes before the wait.
#[derive(Clone, Default)]
pub struct Wakeup(Arc<Inner>);

#[derive(Default)]
struct Inner {
    has_rung: Mutex<bool>,
    changed: Condvar,
}

impl Wakeup {
    pub fn wake(&self) {
        self.0.wake_by_ref();
    }

    pub fn waker(&self) -> Waker {
        Arc::clone(&self.0).into()
    }

    pub(super) fn wait(&self, timeout: Duration) {
        let has_rung = lock(&self.0.has_rung);
        if let Ok((mut has_rung, _)) =
            self.0.changed.wait_timeout_while(has_rung, timeout, |rung| !*rung)
        {
            *has_rung = false;
        }
    }
}

impl Wake for Inner {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !std::mem::replace(&mut *lock(&self.has_rung), true) {
            self.changed.notify_one();
        }
    }
}
