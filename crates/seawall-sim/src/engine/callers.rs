//! Calls as real futures, each through its instance's real [`Downstream`].

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::task::AtomicWaker;
use futures::{FutureExt, StreamExt};
use seawall::protocol::ReplayWith;
use seawall::service::DownstreamService;
use seawall::{Downstream, Priority, Reason, Rejectable, Rejected, Scope, TimedOut, Typed};
use tower::{Layer, Service};

use super::Nanos;

#[derive(Debug)]
pub(super) enum Fault {
    Rejected(Rejected),
    TimedOut,
    Failed,
}

impl From<Rejected> for Fault {
    fn from(rejected: Rejected) -> Self {
        Self::Rejected(rejected)
    }
}

impl From<TimedOut> for Fault {
    fn from(_: TimedOut) -> Self {
        Self::TimedOut
    }
}

impl Rejectable for Fault {
    fn rejected(&self) -> Option<&Rejected> {
        if let Self::Rejected(rejected) = self { Some(rejected) } else { None }
    }

    fn is_timeout(&self) -> bool {
        matches!(self, Self::TimedOut)
    }
}

pub(super) type Reply = oneshot::Sender<Result<(), Fault>>;

/// Whether an attempt is one of those that the backend fails. For a retry that is not drawn yet.
type Request = Option<bool>;

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) arrived: Nanos,
    pub(super) phase: usize,
    pub(super) instance: usize,
    pub(super) priority: Priority,
    /// Whether its first attempt is one of those that the backend fails.
    pub(super) fails: bool,
}

/// What the calls did when they were last polled.
pub(super) enum Action {
    Sent(Request, Reply),
    Succeeded(Call),
    Failed(Call),
    /// None of its attempts was sent.
    Rejected(Call, Reason),
}

/// The innermost service, which hands each attempt to the engine.
#[derive(Clone, Default)]
struct Wire(Rc<RefCell<VecDeque<Action>>>);

impl Service<Request> for Wire {
    type Response = ();
    type Error = Fault;
    type Future = futures::future::Map<Answer, fn(<Answer as Future>::Output) -> Result<(), Fault>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let (reply, answer) = oneshot::channel();
        self.0.borrow_mut().push_back(Action::Sent(request, reply));
        answer.map(|answer| answer.expect("the backend ends every attempt"))
    }
}

type Answer = oneshot::Receiver<Result<(), Fault>>;
type Client = DownstreamService<Wire, Typed<Fault>, ReplayWith<Request>>;

pub(super) struct Callers {
    clients: Vec<Client>,
    /// How often a caller tries again by itself.
    retries: u32,
    calls: FuturesUnordered<LocalBoxFuture<'static, Action>>,
    wire: Wire,
    signal: Arc<Signal>,
    waker: Waker,
}

/// Notes that a call is due to be polled. `Relaxed`: a run has one thread.
#[derive(Default)]
struct Signal {
    is_raised: AtomicBool,
    engine: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_raised.store(true, Ordering::Relaxed);
        self.engine.wake();
    }
}

impl Callers {
    pub(super) fn new<'a>(instances: impl Iterator<Item = &'a Downstream>, retries: u32) -> Self {
        let (wire, signal) = (Wire::default(), Arc::<Signal>::default());
        let client = |downstream: &Downstream| {
            downstream.layer(Typed::new()).replay_with(|_: &Request| Some(None)).layer(wire.clone())
        };
        let (clients, waker) = (instances.map(client).collect(), Arc::clone(&signal).into());
        Self { clients, retries, calls: FuturesUnordered::new(), wire, signal, waker }
    }

    pub(super) fn open(&self) -> usize {
        self.calls.len()
    }

    pub(super) fn start(&mut self, call: Call) {
        let (mut client, retries) = (self.clients[call.instance].clone(), self.retries);
        self.signal.wake_by_ref();
        self.calls.push(Box::pin(Scope::new().priority(call.priority).run(async move {
            let (mut request, mut ending) = (Some(call.fails), None);
            for _ in 0..=retries {
                // A downstream is always ready.
                ending = match (client.call(request.take()).await, ending) {
                    (Ok(()), _) => return Action::Succeeded(call),
                    (Err(Fault::Rejected(it)), None) => Some(Action::Rejected(call, it.reason())),
                    (Err(Fault::Rejected(_)), earlier) => earlier,
                    (Err(_), _) => Some(Action::Failed(call)),
                };
            }
            ending.expect("it was tried at least once")
        })));
    }

    /// The next thing that a call does, until none can go on without time passing.
    pub(super) fn next_action(&mut self) -> Option<Action> {
        while self.wire.0.borrow().is_empty()
            && self.signal.is_raised.swap(false, Ordering::Relaxed)
        {
            let cx = &mut Context::from_waker(&self.waker);
            while let Poll::Ready(Some(ending)) = self.calls.poll_next_unpin(cx) {
                self.wire.0.borrow_mut().push_back(ending);
            }
        }
        self.wire.0.borrow_mut().pop_front()
    }

    /// Ready once one of the downstreams' timers has woken a call.
    pub(super) fn poll_woken(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.signal.engine.register(cx.waker());
        if self.signal.is_raised.load(Ordering::Relaxed) { Poll::Ready(()) } else { Poll::Pending }
    }
}
