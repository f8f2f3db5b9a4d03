//! The deadline and the priority that a task's calls share.

use std::cell::Cell;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project::pin_project;
use tokio::time::Instant;

use crate::internal::deadline_after;

thread_local! {
    /// Set only while a [`Scoped`] future is being polled, which makes it local to a task.
    static CURRENT: Cell<Scope> = const { Cell::new(Scope::new()) };
}

/// How much a call matters. A queue serves the highest first, and sheds the lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// Work that can be done later, such as a batch job or a prefetch.
    Low,
    /// What a call has unless its [`Scope`] says otherwise.
    #[default]
    Normal,
    /// Work that should go ahead of the usual.
    High,
    /// Work that must be the last to fail, such as a checkout.
    Critical,
}

impl Priority {
    /// Every priority, from the lowest to the highest.
    pub const ALL: [Self; 4] = [Self::Low, Self::Normal, Self::High, Self::Critical];

    /// That of the scope that this code runs in.
    pub fn current() -> Self {
        Scope::current().rank()
    }

    /// Its name in headers and metrics: `low`, `normal`, `high` or `critical`.
    pub fn as_str(self) -> &'static str {
        ["low", "normal", "high", "critical"][self as usize]
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A deadline and a [`Priority`] for every call that a future makes.
///
/// ```
/// # use std::time::Duration;
/// # use seawall_core::{Priority, Scope};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let batch = Scope::new().timeout(Duration::from_millis(300)).priority(Priority::Low);
/// batch.run(async {
///     // A scope does not cross a spawn by itself.
///     let left = tokio::spawn(Scope::current().run(async { Scope::current().remaining() }));
///     assert_eq!(left.await.unwrap(), Some(Duration::from_millis(300)));
/// })
/// .await;
/// # }
/// ```
///
/// A scope inside another takes the earlier deadline, and inherits the priority unless it sets one.
/// It bounds calls, and does not cancel other work.
#[derive(Clone, Copy)]
#[must_use = "a scope does nothing until it runs a future"]
pub struct Scope {
    deadline: Option<Instant>,
    /// The deadline without a server's own timeout, which leaves streams alone.
    stream_deadline: Option<Instant>,
    priority: Option<Priority>,
    is_detached: bool,
    /// How many scopes the code is in.
    depth: u8,
}

impl Scope {
    /// A scope that changes nothing yet.
    pub const fn new() -> Self {
        Self { deadline: None, stream_deadline: None, priority: None, is_detached: false, depth: 0 }
    }

    /// A scope that is free of the deadline around it, for work that must outlive its caller. It
    /// still inherits the priority.
    pub const fn detached() -> Self {
        Self { is_detached: true, ..Self::new() }
    }

    /// The scope that this code runs in. Outside any, it has no deadline.
    #[inline]
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// Ends it `timeout` from now, unless it ends sooner. `Duration::MAX` means never.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.until(deadline_after(Instant::now(), timeout))
    }

    /// Gives its calls this priority.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// The time until its deadline, if it has one. It is zero once that has passed.
    pub fn remaining(&self) -> Option<Duration> {
        self.deadline.map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// Runs `future` in this scope.
    pub fn run<F: IntoFuture>(self, future: F) -> Scoped<F::IntoFuture> {
        // A detached one is often spawned, and then has no scope around it to inherit from.
        let scope =
            if self.is_detached { Self { is_detached: true, ..self.nested() } } else { self };
        Scoped { future: future.into_future(), scope }
    }
}

#[doc(hidden)]
impl Scope {
    #[inline]
    pub fn until(self, at: Option<Instant>) -> Self {
        Self { stream_deadline: earlier(self.stream_deadline, at), ..self.head_by(at) }
    }

    /// A deadline that ends when a response's head has gone.
    #[inline]
    pub fn head_by(self, at: Option<Instant>) -> Self {
        Self { deadline: earlier(self.deadline, at), ..self }
    }

    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// What is left of it once a response's head has gone.
    #[inline]
    pub fn after_head(self) -> Self {
        Self { deadline: self.stream_deadline, ..self }
    }

    #[inline]
    pub fn rank(&self) -> Priority {
        self.priority.unwrap_or_default()
    }

    #[inline]
    pub fn is_entered(&self) -> bool {
        self.depth > 0
    }

    /// For the first poll of a call that was made in this scope. If it has since been put in one of
    /// its own, as in `scope.run(service.call(request))`, this becomes that one.
    #[inline]
    pub fn refresh(&mut self) -> bool {
        let is_deeper = CURRENT.get().depth > self.depth;
        if is_deeper {
            *self = CURRENT.get();
        }
        is_deeper
    }

    /// What this comes to inside the current scope.
    #[inline]
    pub fn nested(self) -> Self {
        let outer = CURRENT.get();
        let inner = Self {
            priority: self.priority.or(outer.priority),
            is_detached: false,
            depth: outer.depth.max(self.depth).saturating_add(1),
            ..self
        };
        match self.is_detached {
            true => inner,
            false => inner.head_by(outer.deadline).until(outer.stream_deadline),
        }
    }

    /// Runs `work` in this scope.
    #[inline]
    pub fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Scope);

        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }

        let _outer = Restore(CURRENT.replace(self.nested()));
        work()
    }
}

#[inline]
fn earlier(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    if let (Some(one), Some(other)) = (one, other) { Some(one.min(other)) } else { one.or(other) }
}

impl Default for Scope {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Scope").field("remaining", &self.remaining()))
            .field("priority", &self.priority)
            .finish_non_exhaustive()
    }
}

/// The future of [`Scope::run`].
#[pin_project]
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Scoped<F> {
    #[pin]
    future: F,
    scope: Scope,
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.scope.enter(|| this.future.poll(cx))
    }
}
