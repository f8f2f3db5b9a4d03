//! A request that may change a page. Unless it is known to have changed nothing, the page goes.

use std::sync::Arc;

use http::header::{CONTENT_LOCATION, LOCATION};
use seawall_core::{Degraded, Verdict};

use super::request::Target;
use super::store::ResponseCache;
use super::url::Url;
use crate::message::Message;

/// It removes its pages as it is dropped, so that a write whose caller left does too.
#[allow(unreachable_pub, reason = "a hidden public type holds it")]
pub struct Write {
    store: Arc<ResponseCache>,
    target: Target,
    is_delete: bool,
    may_have_landed: bool,
}

seawall_core::__debug_by_name!(Write);

impl Write {
    pub(super) fn new(store: Arc<ResponseCache>, target: Target, is_delete: bool) -> Self {
        Self { store, target, is_delete, may_have_landed: true }
    }

    pub(super) fn ended<M: Message, E>(&mut self, verdict: Option<Verdict>, result: &Result<M, E>) {
        self.may_have_landed = match (verdict, result) {
            (None, _) => false,
            // Even a refused connection may have followed a redirect, or an attempt that landed.
            (Some(_), Err(_)) => true,
            (Some(verdict), Ok(response)) => verdict.ran_out() || !self.is_refused_by(response),
        };
        let Ok(response) = result else { return };
        let mut others =
            Vec::from_iter(response.redirect_from(&self.target.as_sent).and_then(Url::parse));
        if response.status().is_success() || response.status().is_redirection() {
            let named = [LOCATION, CONTENT_LOCATION].map(|name| response.headers().get(name));
            let base = others.first().unwrap_or(&self.target.url).clone();
            others.extend(named.into_iter().filter_map(|it| base.join(it?.to_str().ok()?)));
        }
        self.target.aliases.extend(others);
    }

    fn is_refused_by<M: Message>(&self, response: &M) -> bool {
        let status = response.status();
        let is_own = response.extensions().get::<Degraded>().is_none()
            && response.redirect_from(&self.target.as_sent).is_none();
        is_own
            && match status.as_u16() {
                100..=399 | 408 | 410 | 504 => false,
                404 if self.is_delete => false,
                // These may be the answer to a GET, after a 303 to the write's own URL.
                401 | 403 | 404 | 429 | 500.. => !M::FOLLOWS_REDIRECTS,
                _ => true,
            }
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        if self.may_have_landed {
            self.store.invalidate(&self.target.url);
            self.target.aliases.iter().for_each(|url| self.store.invalidate(url));
        }
    }
}
