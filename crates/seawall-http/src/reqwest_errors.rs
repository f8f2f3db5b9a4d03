//! What reqwest's errors say, given that it follows redirects below our layers.

use std::error::Error;
use std::fmt;
use std::net::SocketAddr;

use seawall_core::internal::{Ending, causes};
use seawall_core::{BoxError, Outcome, Verdict};

use crate::judge::judge_status;
use crate::message::Side;

/// The verdict on `cause`, if it is reqwest's error and says more than that the call failed.
pub(crate) fn judge(cause: &(dyn Error + 'static)) -> Option<Verdict> {
    let failure = Verdict::from(Outcome::Failure);
    // Another attempt would be sent the same way round.
    let bad_redirect = failure.with_retry(false);
    if cause.is::<BadRedirect>() {
        return Some(bad_redirect);
    }
    match cause.downcast_ref::<reqwest::Error>()? {
        error if error.is_timeout() && error.is_connect() => Some(Verdict::TIMEOUT),
        error if error.is_timeout() => Some(Verdict::REPORTED_TIMEOUT),
        error if error.is_redirect() => Some(bad_redirect),
        error if error.is_builder() => Some(Outcome::Ignored.into()),
        error if is_first_hop_refused(error) => Some(failure.ended(Ending::Unconnected)),
        error if error.is_connect() => Some(failure),
        error => error.status().map(|status| judge_status(status, Side::Client)),
    }
}

/// Whether the address that could not be reached may be that of the request's own URL. The error has
/// that URL even after a redirect, and hyper-util shows the address only in its `Debug` text.
fn is_first_hop_refused(error: &reqwest::Error) -> bool {
    let address = causes(error).find_map(|cause| {
        let text = format!("{cause:?}");
        let rest = text.strip_prefix(r#"ConnectError("tcp connect error", "#)?;
        rest.split(", ").next()?.parse::<SocketAddr>().ok()
    });
    address.zip(error.url()).is_some_and(|(address, url)| {
        let literal = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
        url.port_or_known_default() == Some(address.port())
            && literal.is_none_or(|ip: std::net::IpAddr| ip == address.ip())
    })
}

/// reqwest reports a redirect to a URL that is not HTTP as if the caller had asked for that URL.
/// Call this for a request whose own URL was.
pub(crate) fn blame_redirect(error: &mut BoxError) {
    let inner = error.downcast_ref::<reqwest::Error>();
    #[cfg(feature = "reqwest-middleware")]
    let inner = inner.or_else(|| match error.downcast_ref()? {
        reqwest_middleware::Error::Reqwest(error) => Some(error),
        _ => None,
    });
    let url = inner.filter(|error| error.is_builder()).and_then(reqwest::Error::url);
    if url.is_some_and(|url| !matches!(url.scheme(), "http" | "https")) {
        *error = Box::new(BadRedirect(std::mem::replace(error, "".into())));
    }
}

#[derive(Debug)]
struct BadRedirect(BoxError);

impl fmt::Display for BadRedirect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server redirected to a URL that is not HTTP")
    }
}

impl Error for BadRedirect {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_redirect_keeps_its_cause() {
        assert_eq!(BadRedirect("bad scheme".into()).source().unwrap().to_string(), "bad scheme");
    }
}
