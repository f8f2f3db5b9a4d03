//! Has `cargo test` compile and run the Rust snippets in the README and the manual.

macro_rules! pages {
    ($($name:ident: $path:literal,)+) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )+};
}

pages! {
    readme: "README.md",
    adaptive: "docs/adaptive.md",
    blame: "docs/blame.md",
    config: "docs/config.md",
    fleet: "docs/fleet.md",
    operations: "docs/operations.md",
    breaker: "docs/breaker.md",
    bulkhead: "docs/bulkhead.md",
    downstream: "docs/downstream.md",
    endpoints: "docs/endpoints.md",
    fallback: "docs/fallback.md",
    clients: "docs/clients.md",
    inbound: "docs/inbound.md",
    isolation: "docs/isolation.md",
    rates: "docs/rates.md",
    retries: "docs/retries.md",
    stale: "docs/stale.md",
    stacking: "docs/stacking.md",
    telemetry: "docs/telemetry.md",
    timeouts: "docs/timeouts.md",
    tutorial: "docs/tutorial.md",
}
