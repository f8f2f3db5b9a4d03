//! The servers that a URL names, and a connection to the one that holds the fleet's keys.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
use redis::sentinel::{Sentinel, SentinelNodeConnectionInfo};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, FromRedisValue, IntoConnectionInfo,
    RedisResult,
};

const SENTINEL_PORT: u16 = 26379;

/// A frozen node of a cluster must leave time to ask the others, within one round.
const NODE_TIMEOUT: Duration = Duration::from_millis(700);

/// Enough to follow a slot that is moving. They come within 100 ms of each other, so that an error is
/// reported before the round gives up.
const REDIRECTIONS: u32 = 3;

/// It has no `Debug`, since it holds passwords.
pub(super) enum Servers {
    One(Client),
    Sentinels {
        sentinels: Vec<ConnectionInfo>,
        master: String,
        login: SentinelNodeConnectionInfo,
    },
    /// The client is only settings, which a panic cannot change, so a `Fleet` stays `UnwindSafe`.
    Cluster(AssertUnwindSafe<Box<ClusterClient>>),
}

pub(super) enum Connection {
    One(MultiplexedConnection),
    /// Every command goes to the primary of the keys' slot, so that they all see one clock.
    Cluster(ClusterConnection, Route),
}

/// The parts of `scheme://login@hosts/path?query`. A URL library would not take several hosts.
struct Parts<'a> {
    scheme: &'a str,
    login: &'a str,
    hosts: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn new(scheme: &'a str, rest: &'a str) -> Self {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        Self { scheme, login, hosts, path, query }
    }

    fn option(&self, name: &str) -> &'a str {
        let mut pairs = self.query.split('&').filter_map(|pair| pair.split_once('='));
        pairs.find(|&(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// Each host as a plain URL would give it.
    fn servers(&self, default_port: Option<u16>) -> RedisResult<Vec<ConnectionInfo>> {
        let Self { scheme, login, path, query, .. } = self;
        let server = |host: &str| {
            let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
            let port = default_port.filter(|_| !has_port).map(|port| format!(":{port}"));
            let port = port.unwrap_or_default();
            format!("{scheme}://{login}@{host}{port}/{path}?{query}").into_connection_info()
        };
        self.hosts.split(',').map(str::trim).map(server).collect()
    }
}

impl Servers {
    /// Also returns each login that the URL gives, as the `redis` crate has read it.
    pub(super) fn parse(url: &str) -> Result<(Self, Vec<ConnectionInfo>), String> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let explain = |error: redis::RedisError| error.to_string();
        match scheme.split_once(['+', '-']) {
            Some((scheme, "cluster")) => {
                let nodes = Parts::new(scheme, rest).servers(None).map_err(explain)?;
                let cluster = ClusterClient::builder(nodes.clone()).retries(REDIRECTIONS);
                let cluster =
                    cluster.connection_timeout(NODE_TIMEOUT).min_retry_wait(10).max_retry_wait(100);
                let cluster = Box::new(cluster.build().map_err(explain)?);
                Ok((Self::Cluster(AssertUnwindSafe(cluster)), nodes))
            }
            Some((scheme, "sentinel")) => {
                let parts = Parts::new(scheme, rest);
                let (master, path) = parts.path.split_once('/').unwrap_or((parts.path, ""));
                if master.is_empty() {
                    return Err("it does not name the master".to_owned());
                }
                let mut logins = Parts { path, ..parts }.servers(None).map_err(explain)?;
                let mut login = SentinelNodeConnectionInfo::default()
                    .set_redis_connection_info(logins[0].redis_settings().clone());
                if matches!(logins[0].addr(), redis::ConnectionAddr::TcpTls { .. }) {
                    login = login.set_tls_mode(redis::TlsMode::Secure);
                }
                let own = ["sentinel_username", "sentinel_password"].map(|it| parts.option(it));
                let own = Parts { login: &own.join(":"), path: "", query: "", ..parts };
                let sentinels = own.servers(Some(SENTINEL_PORT)).map_err(explain)?;
                logins.extend_from_slice(&sentinels);
                Ok((Self::Sentinels { sentinels, master: master.to_owned(), login }, logins))
            }
            _ => {
                let server = url.into_connection_info().map_err(explain)?;
                Ok((Self::One(Client::open(server.clone()).map_err(explain)?), vec![server]))
            }
        }
    }

    /// The caller's one timeout covers this and every command.
    pub(super) async fn connect(&self, key: &str) -> RedisResult<Connection> {
        let client = match self {
            Self::One(client) => client.clone(),
            Self::Sentinels { sentinels, master, login } => {
                // The first that answers is believed, so one that is out of date must not always be first.
                let mut sentinels = sentinels.clone();
                fastrand::shuffle(&mut sentinels);
                Sentinel::build(sentinels)?.async_master_for(master, Some(login)).await?
            }
            Self::Cluster(cluster) => {
                let route = Route::with_key(key, SlotAddr::Master);
                return Ok(Connection::Cluster(cluster.get_async_connection().await?, route));
            }
        };
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        client.get_multiplexed_async_connection_with_config(&config).await.map(Connection::One)
    }
}

impl Connection {
    pub(super) async fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        match self {
            Self::One(connection) => command.query_async(connection).await,
            Self::Cluster(connection, route) => {
                let to = RoutingInfo::SingleNode(SingleNodeRoutingInfo::SpecificNode(*route));
                let reply = connection.route_command(command.clone(), to).await?;
                Ok(T::from_redis_value(reply.extract_error()?)?)
            }
        }
    }
}
