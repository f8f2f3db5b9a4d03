//! Who was the slow one, when a deadline passes while nobody is waiting on the body.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::{Body, Frame};

use super::tracked::Tracked;
use crate::message::AnyBody;

/// A server that stalls has often sent a little first. hyper reads about twice this much at once
/// from one that is still sending.
const STILL_SENDING_BYTES: usize = 4096;

/// Ends the look at a body that yields only empty frames.
const MAX_FRAMES: usize = 256;

/// What had arrived, and not been read.
pub(super) enum Backlog {
    /// Nothing to speak of: the dependency was the slow one.
    None,
    /// The reader was behind.
    Some,
    /// All the rest of the body.
    Whole(VecDeque<Frame<Bytes>>),
}

impl Backlog {
    /// Reads what is ready, without waiting. Unless `any_data` is a backlog, a little is not.
    pub(super) fn of<B: AnyBody>(body: &mut Tracked<B>, any_data: bool) -> Self {
        let enough = if any_data { 1 } else { STILL_SENDING_BYTES };
        // This runs in the runtime's timer, which a body's panic must not reach.
        catch_unwind(AssertUnwindSafe(|| Self::read(body, enough))).unwrap_or(Self::None)
    }

    fn read<B: AnyBody>(body: &mut Tracked<B>, enough: usize) -> Self {
        let (mut frames, mut bytes) = (VecDeque::new(), 0);
        while bytes < enough && frames.len() < MAX_FRAMES {
            match Pin::new(&mut *body).poll_frame(&mut Context::from_waker(Waker::noop())) {
                Poll::Pending | Poll::Ready(Some(Err(_))) => return Self::None,
                Poll::Ready(Some(Ok(frame))) => {
                    bytes += frame.data_ref().map_or(0, Bytes::len);
                    frames.push_back(frame);
                }
                Poll::Ready(None) => {}
            }
            if body.call().has_ended() {
                return Self::Whole(frames);
            }
        }
        Self::Some
    }
}
