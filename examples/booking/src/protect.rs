//! How the service is protected from its callers, and from each dependency.

use seawall::InboundLayer;
use seawall::{
    Axum, BoxError, Config, Downstream, DownstreamBuilder, Endpoints, FallbackLayer, HttpClient,
    LoadError, Origin, Priority, Registry, Reqwest, Retries, StaleLayer, WholeBodyLayer,
};
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceBuilder};

use crate::backends::{Backends, PRICING_REPLICAS};
use crate::clients::Clients;
use crate::net::{hyper_client, reqwest_client};

/// The service's own name, in the config and the metrics.
pub(crate) const INBOUND: &str = "booking";

/// Each dependency, and the calls that it may hold unless the config says otherwise.
pub(crate) const LIMITS: [(&str, usize); 3] =
    [("recommendations", 20), ("pricing", 80), ("maps", 60)];

/// What everyone is recommended when the real list cannot be had.
const POPULAR_HOTELS: &str = "[1, 2, 3]";

/// Far more than any dependency sends.
const MAX_BODY: usize = 64 * 1024;

/// Under overload, pages are shed so that bookings can still be made. A booking's call to pricing
/// is critical too, since a handler's calls take its priority.
pub(crate) fn inbound(registry: &Registry) -> InboundLayer<Axum> {
    let layer = registry.inbound_or_new(INBOUND).layer(Axum::new());
    layer.priority(|request| match request.uri.path() {
        "/bookings" => Priority::Critical,
        _ => Priority::Normal,
    })
}

/// A breaker, a bulkhead and a timeout for each dependency.
pub(crate) struct Downstreams {
    pub(crate) registry: Registry,
    pub(crate) recommendations: Downstream,
    pricing: Downstream,
    maps: Downstream,
}

impl Downstreams {
    /// `common` applies the built-in settings that all three share. The config overrules them.
    pub(crate) fn new(
        config: &Config,
        common: impl Fn(DownstreamBuilder) -> DownstreamBuilder,
    ) -> Result<Self, LoadError> {
        let [recommendations, pricing, maps] =
            LIMITS.map(|(name, limit)| common(Downstream::builder(name).limit(limit)));
        let built_in = [recommendations, pricing.retry(Retries::new().attempts(2)), maps];
        let registry = Registry::from_config_over(config, built_in)?;
        let [recommendations, pricing, maps] =
            LIMITS.map(|(name, _)| registry.downstream(name).expect("it is built in"));
        Ok(Self { registry, recommendations, pricing, maps })
    }

    pub(crate) fn all(&self) -> [&Downstream; 3] {
        [&self.recommendations, &self.pricing, &self.maps]
    }

    pub(crate) fn clients(&self, backends: &Backends) -> Result<Clients, BoxError> {
        // A default list is nearly as good as a personal one. Reading the whole body inside the
        // call lets one that stalls fall back too.
        let popular = |_failure| async { Ok(http::Response::new(POPULAR_HOTELS).into()) };
        let recommendations = ServiceBuilder::new()
            .layer(
                FallbackLayer::new(Reqwest::new(), popular)
                    .count_in(self.recommendations.fallback_counter()),
            )
            .layer(self.recommendations.layer(Reqwest::new()))
            .layer(WholeBodyLayer::new(Reqwest::new(), MAX_BODY))
            .service(reqwest_client()?);

        // A price is never guessed, so pricing has no fallback. A call that one replica fails goes
        // to the other, unless it got a 500: that is a bug, which both of them have.
        let mut replicas = Vec::new();
        for (name, replica) in PRICING_REPLICAS.iter().zip(&backends.pricing) {
            let origin = Origin::new(hyper_client(), &format!("http://{}", replica.address))?;
            replicas.push((name, WholeBodyLayer::new(HttpClient::new(), MAX_BODY).layer(origin)));
        }
        let protocol = HttpClient::new().review(|result, verdict| match result {
            Ok(response) if response.status() == 500 => verdict.with_retry(false),
            _ => verdict,
        });
        let pricing = self.pricing.balance(protocol, Endpoints::new(replicas));

        // Hotels do not move, so an old map is a good map.
        let maps = ServiceBuilder::new()
            .layer(StaleLayer::new(Reqwest::new()).count_in(self.maps.fallback_counter()))
            .layer(self.maps.layer(Reqwest::new()))
            .layer(WholeBodyLayer::new(Reqwest::new(), MAX_BODY))
            .service(reqwest_client()?);

        Ok(Clients {
            backends: backends.clone(),
            recommendations: BoxCloneSyncService::new(recommendations),
            pricing: BoxCloneSyncService::new(pricing),
            maps: BoxCloneSyncService::new(maps),
        })
    }
}
