//! Waking tasks, which runs foreign code and so must wait until no lock is held.

use std::cell::RefCell;
use std::task::Waker;

#[cfg(not(seawall_loom))]
thread_local! {
    /// `Some` while this thread is inside [`defer_wakes`].
    static DEFERRED: RefCell<Option<Vec<Waker>>> = const { RefCell::new(None) };
}

// Loom's threads all run on one of the system's.
#[cfg(seawall_loom)]
loom::thread_local!(static DEFERRED: RefCell<Option<Vec<Waker>>> = RefCell::new(None));

/// Wakes a task now, or at the end of the [`defer_wakes`] that this thread is in.
pub fn wake(waker: Waker) {
    let mut waker = Some(waker);
    // A thread that is ending has no list left.
    _ = DEFERRED.try_with(|it| it.borrow_mut().as_mut().map(|list| list.extend(waker.take())));
    waker.into_iter().for_each(Waker::wake);
}

/// Runs `work`, which takes a lock around code that may [`wake`], and then does that waking.
pub fn defer_wakes<T>(work: impl FnOnce() -> T) -> T {
    struct Scope(Option<Vec<Waker>>);

    impl Drop for Scope {
        fn drop(&mut self) {
            let deferred = DEFERRED.try_with(|it| it.replace(self.0.take()));
            deferred.into_iter().flatten().flatten().for_each(wake);
        }
    }

    let _scope = DEFERRED.try_with(|it| Scope(it.replace(Some(Vec::new()))));
    work()
}
