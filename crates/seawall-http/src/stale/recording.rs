//! Copying a body as it streams past.

use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::Stale;
use super::entry::Entry;
use super::store::Read;
use crate::message::{AnyBody, Message, declared_len};

/// An answer that will be stored if its body arrives whole.
pub(super) struct Draft {
    read: Read,
    entry: Entry,
    body: Vec<u8>,
    declared_len: Option<u64>,
    claim: Claim,
}

/// A draft's share of the bound on answers that are still streaming.
struct Claim {
    stale: Stale,
    bytes: usize,
}

impl Claim {
    fn grow(&mut self, more: usize) -> bool {
        let within =
            |held: usize| held.checked_add(more).filter(|&sum| sum <= self.stale.max_bytes);
        let granted =
            self.stale.store.streaming.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within);
        self.bytes += if granted.is_ok() { more } else { 0 };
        granted.is_ok()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.stale.store.streaming.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Draft {
    pub(super) fn new(stale: Stale, read: Read, entry: Entry) -> Self {
        Self { read, entry, body: Vec::new(), declared_len: None, claim: Claim { stale, bytes: 0 } }
    }

    /// Gives `response` a body that fills this draft as it is read.
    pub(super) fn record<M: Message>(mut self, response: M) -> M {
        if !self.claim.grow(self.entry.size() + self.read.size()) {
            self.claim.stale.forget(&self.read);
            return response;
        }
        let response = response.into_http();
        self.declared_len = declared_len(response.body().size_hint().exact(), response.headers());
        M::from_http(response.map(|body| {
            let mut recording = Recording { body, draft: Some(Box::new(self)) };
            recording.finish_if(false);
            recording
        }))
    }

    /// False if the draft must be given up.
    fn append(&mut self, data: &[u8]) -> bool {
        let (len, capacity) = (self.body.len() + data.len(), self.body.capacity());
        if len > self.claim.stale.max_entry_bytes {
            return false;
        }
        if len > capacity {
            let wanted = len.max(capacity * 2).min(self.claim.stale.max_entry_bytes);
            if !self.claim.grow(wanted - capacity) {
                return false;
            }
            self.body.reserve_exact(wanted - self.body.len());
        }
        self.body.extend_from_slice(data);
        true
    }

    fn is_declared_len(&self) -> Option<bool> {
        self.declared_len.map(|len| len == self.body.len() as u64)
    }

    fn store(mut self) {
        self.entry.body = self.body.into_boxed_slice().into();
        self.claim.stale.put(&self.read, self.entry);
    }
}

struct Recording<B> {
    body: B,
    draft: Option<Box<Draft>>,
}

impl<B: AnyBody> Recording<B> {
    /// A server stops polling at the declared length or the last frame, so those are the end too.
    fn finish_if(&mut self, ended: bool) {
        let ended = ended || self.body.is_end_stream();
        if let Some(draft) =
            self.draft.take_if(|draft| ended || draft.is_declared_len() == Some(true))
            && draft.is_declared_len() != Some(false)
        {
            draft.store();
        }
    }
}

impl<B: AnyBody> Body for Recording<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        match frame.as_ref().map(|frame| frame.as_ref().map(Frame::data_ref)) {
            Some(Ok(Some(data))) => {
                if let Some(draft) = self.draft.take_if(|draft| !draft.append(data)) {
                    draft.claim.stale.forget(&draft.read);
                }
                self.finish_if(false);
            }
            Some(Ok(None)) | None => self.finish_if(true),
            Some(Err(_)) => self.draft = None,
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
