//! The address of the client, past the proxies that are trusted to report it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Once};

use http::header::FORWARDED;
use http::{Extensions, HeaderName, Request};
use ipnet::{IpNet, Ipv6Net};
use seawall_core::{ConfigError, KeyOf};

/// One customer is given at least a whole network of this size, and can use any address in it.
const IPV6_PREFIX: u8 = 64;

/// The client's IP address. For IPv6 it is the first of the client's /64.
///
/// It is that of the connection's peer, until you [name your proxies](ClientAddress::behind). A tonic server
/// knows its peers. Serve an axum router with `into_make_service_with_connect_info::<SocketAddr>()`, and
/// under any other server put the peer's `SocketAddr` in the request's extensions. Without one, every
/// request goes to the overflow, whose handle is made for `0.0.0.0`, and a warning is logged.
///
/// ```
/// let behind_a_balancer = seawall_http::key::client_address().behind(["10.0.0.0/8"])?;
/// # Ok::<(), seawall_core::ConfigError>(())
/// ```
pub fn client_address() -> ClientAddress {
    let header = HeaderName::from_static("x-forwarded-for");
    ClientAddress { proxies: Vec::new(), header, warning: Arc::new(Once::new()) }
}

/// See [`client_address`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientAddress {
    proxies: Vec<IpNet>,
    header: HeaderName,
    warning: Arc<Once>,
}

impl ClientAddress {
    /// Believes the forwarding header from these proxies, each an address or a network such as
    /// `10.0.0.0/8`. It is read from the right, and the first address that is not one of them is the client's.
    ///
    /// # Errors
    ///
    /// If one is neither an address nor a network.
    pub fn behind(
        mut self,
        proxies: impl IntoIterator<Item: ToString>,
    ) -> Result<Self, ConfigError> {
        for text in proxies.into_iter().map(|it| it.to_string()) {
            let as_address = |_| text.trim().parse().map(|it: IpAddr| it.to_canonical().into());
            let allowed = "an IP address, or a network such as 10.0.0.0/8";
            let network = text.trim().parse().or_else(as_address);
            self.proxies.push(network.map_err(|_| ConfigError::new("behind", &text, allowed))?);
        }
        Ok(self)
    }

    /// The header that your proxies write: `Forwarded`, or any that lists addresses, such as `X-Real-IP`.
    /// No other is read, since they pass on whatever a client puts there. Default: `X-Forwarded-For`.
    pub fn header(self, header: HeaderName) -> Self {
        Self { header, ..self }
    }

    /// A hop that cannot be read ends the search, at the proxy that reported it.
    fn trace<B>(&self, mut client: IpAddr, request: &Request<B>) -> IpAddr {
        let lines = request.headers().get_all(&self.header).iter().rev();
        // Split as bytes, so that nothing that a client wrote can spoil what a proxy added after it.
        let mut hops = lines.flat_map(|line| from_the_right(line.as_bytes(), b','));
        while self.proxies.iter().any(|proxies| proxies.contains(&client))
            && let Some(hop) = hops.find(|hop| !hop.trim_ascii().is_empty())
            && let Some(address) = self.address_in(hop)
        {
            client = address.to_canonical();
        }
        client
    }

    fn address_in(&self, hop: &[u8]) -> Option<IpAddr> {
        let node = if self.header == FORWARDED {
            let mut pairs = from_the_right(hop, b';')
                .filter_map(|it| str::from_utf8(it).ok()?.trim().split_once('='));
            pairs.find(|(name, _)| name.eq_ignore_ascii_case("for"))?.1.trim_matches('"')
        } else {
            str::from_utf8(hop).ok()?.trim()
        };
        let without_port = || match node.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']')?.0.parse().ok(),
            None => node.split_once(':')?.0.parse().ok().map(IpAddr::V4),
        };
        node.parse().ok().or_else(without_port)
    }
}

impl<B> KeyOf<Request<B>, IpAddr> for ClientAddress {
    fn key_of(&self, request: &Request<B>) -> Result<IpAddr, IpAddr> {
        let Some(peer) = peer(request.extensions()) else {
            self.warning.call_once(|| {
                tracing::warn!(
                    "`client_address` finds no peer, so all clients share one key: serve axum with `into_make_service_with_connect_info::<SocketAddr>()`"
                );
            });
            return Err(Ipv4Addr::UNSPECIFIED.into());
        };
        Ok(match self.trace(peer.ip().to_canonical(), request) {
            IpAddr::V6(address) => Ipv6Net::new_assert(address, IPV6_PREFIX).network().into(),
            address => address,
        })
    }
}

/// Splits `text` at each `separator` outside quotes, where a proxy may have copied what a client sent.
fn from_the_right(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut at, mut is_quoted) = (text.len(), false);
    text.rsplit(move |&byte| {
        at -= 1;
        let is_escaped = || text[..at].iter().rev().take_while(|&&it| it == b'\\').count() % 2 == 1;
        is_quoted ^= byte == b'"' && !is_escaped();
        byte == separator && !is_quoted
    })
}

fn peer(extensions: &Extensions) -> Option<SocketAddr> {
    #[cfg(feature = "axum")]
    if let Some(&axum::extract::ConnectInfo(peer)) = extensions.get() {
        return Some(peer);
    }
    #[cfg(feature = "grpc")]
    if let Some(connection) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return connection.remote_addr();
    }
    extensions.get().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(of: &ClientAddress, peer: &str, headers: &[(&str, &[u8])]) -> String {
        let request = Request::builder().extension(SocketAddr::new(peer.parse().unwrap(), 4711));
        let request = headers.iter().fold(request, |it, &(name, value)| it.header(name, value));
        of.key_of(&request.body(()).unwrap()).unwrap().to_string()
    }

    fn proxied() -> ClientAddress {
        client_address().behind(["10.0.0.0/8", " 192.0.2.1", "fd00::/8"]).unwrap()
    }

    #[test]
    fn only_a_named_proxy_is_believed() {
        let claim = [("x-forwarded-for", &b"198.51.100.7"[..])];
        assert_eq!(key(&client_address(), "10.0.0.1", &claim), "10.0.0.1");
        assert_eq!(key(&proxied(), "192.0.2.2", &claim), "192.0.2.2");
        for proxy in ["10.0.0.1", "192.0.2.1", "::ffff:10.0.0.1", "fd00::1"] {
            assert_eq!(key(&proxied(), proxy, &claim), "198.51.100.7");
        }
    }

    #[test]
    fn what_a_client_writes_before_the_proxys_entry_changes_nothing() {
        for forged in [&b"1.1.1.1"[..], b"10.0.0.9", b"\xff\xfe", b"\"", b""] {
            let list = [forged, b", 198.51.100.7:5123 ,, 10.0.0.2"].concat();
            assert_eq!(key(&proxied(), "10.0.0.1", &[("x-forwarded-for", &list)]), "198.51.100.7");
            let lines = [
                ("x-forwarded-for", forged),
                ("x-forwarded-for", b"198.51.100.7"),
                ("forwarded", b"for=1.1.1.1"),
                ("x-real-ip", b"1.1.1.1"),
            ];
            assert_eq!(key(&proxied(), "10.0.0.1", &lines), "198.51.100.7");
        }
    }

    #[test]
    fn a_hop_that_cannot_be_read_leaves_the_proxy_that_reported_it() {
        let list = [("x-forwarded-for", &b"1.1.1.1, unknown, 10.0.0.2"[..])];
        assert_eq!(key(&proxied(), "10.0.0.1", &list), "10.0.0.2");
        assert_eq!(key(&proxied(), "10.0.0.1", &[]), "10.0.0.1");
    }

    #[test]
    fn forwarded_is_read_when_it_is_the_chosen_header() {
        for (value, client) in [
            (r#"for="1.1.1.1, proto=https;For=198.51.100.7;by=10.0.0.1"#, "198.51.100.7"),
            (r#"for="[2001:db8:1:2::7]:4711", for="10.0.0.2:_hidden""#, "2001:db8:1:2::"),
            (r#"for=198.51.100.7;host="x,for=1.1.1.1""#, "198.51.100.7"),
            (r#"host="x;for=1.1.1.1;";for=198.51.100.7;ext="\";for=1.1.1.1;\\""#, "198.51.100.7"),
            ("for=1.1.1.1, for=_hidden", "10.0.0.1"),
        ] {
            let headers = [("forwarded", value.as_bytes()), ("x-forwarded-for", b"1.1.1.1")];
            assert_eq!(key(&proxied().header(FORWARDED), "10.0.0.1", &headers), client);
        }
    }

    #[test]
    fn ipv6_is_grouped_by_its_network_and_mapped_ipv4_is_not() {
        assert_eq!(key(&client_address(), "2001:db8:1:2:aaaa::1", &[]), "2001:db8:1:2::");
        assert_eq!(key(&client_address(), "::ffff:198.51.100.7", &[]), "198.51.100.7");
        let mapped = [("x-forwarded-for", &b"::ffff:198.51.100.8"[..])];
        assert_eq!(key(&proxied(), "10.0.0.1", &mapped), "198.51.100.8");
    }

    #[test]
    fn a_proxy_that_is_no_address_is_refused_by_name() {
        let error = client_address().behind(["10.0.0.0/33"]).unwrap_err();
        assert_eq!((error.field(), error.value()), ("behind", r#""10.0.0.0/33""#));
    }

    #[test]
    fn a_separator_inside_quotes_splits_nothing_even_after_an_escaped_quote() {
        let parts: Vec<_> = from_the_right(br#"a,"b,\",c",d"#, b',').collect();
        assert_eq!(parts, [&b"d"[..], br#""b,\",c""#, b"a"]);
    }
}
