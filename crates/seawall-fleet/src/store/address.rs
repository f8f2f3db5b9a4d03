//! Where a fleet's store is, and who this instance is there.

use seawall::internal::brief;

use super::servers::Servers;
use super::{Store, StoreError, format};
use crate::JoinError;

/// All that the fleet and its scripts run, as an ACL rule.
const COMMANDS: &str = "+evalsha +script|load +time +hmget +hget +hset +hdel +hincrby +hkeys \
    +zadd +zrangebyscore +zrem +del";

const FORMS: &str = "redis://[user:password@]host:port, with the password percent-encoded, \
    or redis+sentinel://host:port,host:port/master, or redis+cluster://host:port,host:port";

/// It has no `Debug`, since it holds passwords.
pub(crate) struct Address {
    servers: Servers,
    passwords: Vec<String>,
    fleet: String,
    instance: String,
}

impl Address {
    pub(crate) fn new(url: &str, fleet: &str) -> Result<Self, JoinError> {
        let refuse = |why: &str| Err(JoinError(why.to_owned()));
        if fleet.is_empty() {
            return refuse("the fleet's name must not be empty");
        }
        let (servers, logins) = Servers::parse(url.trim()).map_err(|error| {
            JoinError(format!("the fleet's URL cannot be used ({}): write {FORMS}", brief(error)))
        })?;
        // The keys' hash tag would be empty, which would put them in different slots.
        if matches!(servers, Servers::Cluster(_)) && fleet.starts_with('}') {
            return refuse("in a cluster, the fleet's name must not begin with `}`");
        }
        #[cfg(feature = "tls")]
        if matches!(logins[0].addr(), redis::ConnectionAddr::TcpTls { .. })
            && rustls::crypto::CryptoProvider::get_default().is_none()
        {
            return refuse(
                "TLS needs a crypto provider: call rustls's `install_default` on one first",
            );
        }
        let passwords = logins.iter().filter_map(|it| it.redis_settings().password());
        let mut passwords: Vec<_> = passwords.filter(|it| !it.is_empty()).map(Into::into).collect();
        passwords.dedup();
        let instance = format!("{:016x}", fastrand::u64(..));
        Ok(Self { servers, passwords, fleet: fleet.to_owned(), instance })
    }

    pub(crate) fn fleet(&self) -> &str {
        &self.fleet
    }

    pub(crate) fn instance(&self) -> &str {
        &self.instance
    }

    pub(crate) async fn connect(&self) -> Result<Store, StoreError> {
        let keys = format::keys(&self.fleet);
        Store::open(self.servers.connect(&keys[0]).await?, keys, &self.instance).await
    }

    /// A server's error can quote the command, and so the password or the start of it.
    pub(crate) fn describe(&self, error: &StoreError) -> String {
        let StoreError::Failed(text) = error else { return "it does not answer".to_owned() };
        // Before a login, the server refuses a long command as a fault in the protocol.
        if text.contains("unauthenticated") {
            return "it needs a password, as in redis://:password@host:port".to_owned();
        }
        let text = text.split_once(", with args").map_or(&**text, |(before, _)| before);
        let hidden =
            self.passwords.iter().fold(text.to_owned(), |it, word| it.replace(word, "***"));
        let (hidden, says) = (brief(hidden), |word| text.to_lowercase().contains(word));
        if says("permission") || says("can't run this command") {
            let more = match self.servers {
                Servers::One(_) => "+select",
                Servers::Sentinels { .. } => {
                    "+select +role, and a sentinel's +role +sentinel|masters"
                }
                Servers::Cluster(_) => "+cluster|slots +ping +asking",
            };
            format!("{hidden}. Its user needs ~seawall:1:* {COMMANDS} {more}")
        } else if says("moved") && matches!(self.servers, Servers::One(_)) {
            format!("{hidden}. It is a node of a cluster, so write its URL with redis+cluster://")
        } else {
            hidden
        }
    }
}
