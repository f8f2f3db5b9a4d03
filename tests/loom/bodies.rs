//! A body's timer runs on whichever thread drives the clock, and races the reader.

use std::convert::Infallible;
use std::future::{pending, poll_fn, ready};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as _, Frame};
use seawall::{Body, BoxError, Boxed, Downstream, HttpClient, TimedOut, Totals};

use crate::{Timers, explore_with_timers, poll_once, race};

const SECOND: Duration = Duration::from_secs(1);

/// Has this many frames ready, and then ends or is silent.
pub(crate) struct Frames(pub(crate) u8, pub(crate) bool);

impl http_body::Body for Frames {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        match *self {
            Self(0, true) => Poll::Ready(None),
            Self(0, false) => Poll::Pending,
            Self(left, _) => {
                self.0 -= 1;
                Poll::Ready(Some(Ok(Frame::data(vec![left].into()))))
            }
        }
    }
}

fn open(frames: Frames) -> (Downstream, Body) {
    let maps = Downstream::builder("maps").timeout(SECOND).build().unwrap();
    let call = maps.run(HttpClient::new(), ready(Ok::<_, Infallible>(http::Response::new(frames))));
    let Poll::Ready(Ok(response)) = poll_once(pin!(call)) else { panic!("no head") };
    (maps, response.into_body())
}

pub(crate) fn read(mut body: Body) -> Result<Vec<u8>, BoxError> {
    let mut all = Vec::new();
    while let Some(frame) = loom::future::block_on(poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)))
    {
        all.extend(frame?.into_data().unwrap());
    }
    Ok(all)
}

/// Its totals, once nothing is in flight.
fn totals(maps: &Downstream) -> Totals {
    assert_eq!(maps.bulkhead().in_flight(), 0);
    maps.snapshot().breaker.totals
}

#[test]
fn a_look_racing_the_reader_loses_no_frame_and_keeps_their_order() {
    explore_with_timers(|timers: &Timers| {
        let (maps, body) = open(Frames(2, true));
        let (all, ()) = race(move || read(body), || timers.run_for(SECOND / 2));
        assert_eq!((all.unwrap(), totals(&maps).successes), (vec![2, 1], 1));
    });
}

#[test]
fn a_timer_racing_the_reader_of_a_silent_body_wakes_it_and_gives_one_verdict() {
    explore_with_timers(|timers| {
        let (maps, body) = open(Frames(0, false));
        let (all, ()) = race(move || read(body), || timers.run_for(SECOND));
        assert!(TimedOut::find(&*all.unwrap_err()).is_some());
        let totals = totals(&maps);
        assert_eq!((totals.failures + totals.successes, totals.cancelled), (1, 0));
    });
}

#[test]
fn a_timer_racing_a_drop_frees_the_permit_once_and_gives_one_verdict() {
    explore_with_timers(|timers| {
        let (maps, body) = open(Frames(0, false));
        race(move || drop(body), || timers.run_for(SECOND));
        let totals = totals(&maps);
        assert_eq!((totals.failures + totals.successes, totals.cancelled), (1, 0));
    });
}

#[test]
fn an_overdue_caller_who_leaves_as_another_succeeds_gets_one_verdict() {
    explore_with_timers(|timers| {
        let maps = Downstream::new("maps");
        let succeed = || {
            assert!(
                poll_once(pin!(maps.run(Boxed::new(), ready(Ok::<_, BoxError>(()))))).is_ready()
            )
        };
        (0..5).for_each(|_| succeed());
        let mut hung = Box::pin(maps.run(Boxed::new(), pending::<Result<(), BoxError>>()));
        assert!(poll_once(hung.as_mut()).is_pending());
        timers.run_for(SECOND);
        assert!(poll_once(hung.as_mut()).is_pending());
        race(move || drop(hung), succeed);
        let totals = totals(&maps);
        assert_eq!((totals.successes, totals.timeouts + totals.cancelled), (6, 1));
    });
}
