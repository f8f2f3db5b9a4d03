//! `booking serve`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use axum::serve::Listener;
use seawall::BoxError;
use seawall_admin::Admin;
use seawall_fleet::Fleet;
use tokio::sync::oneshot;

use crate::backends::Backends;
use crate::protect::{self, Downstreams};
use crate::{app, net, settings};

const TIMEOUT: Duration = Duration::from_secs(1);

/// How long requests in flight get to finish after Ctrl-C.
const GRACE: Duration = Duration::from_secs(3);

/// The arguments of `booking serve`.
#[derive(clap::Args)]
#[allow(missing_debug_implementations, reason = "the fleet's URL may hold a password")]
pub struct Options {
    /// The loopback port to listen on, or 0 for any free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// A TOML file of settings, which is applied whenever it changes, and on SIGHUP
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A Redis or Valkey server, through which to share overrides and outages with other instances
    #[arg(long, value_name = "URL")]
    fleet: Option<String>,
}

/// Serves until Ctrl-C.
pub async fn run(Options { port, config: file, fleet }: Options) -> Result<(), BoxError> {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "could not raise the limit on open files");
    }
    let backends = Backends::start()?;
    let config = settings::load(file.as_deref())?;
    let downstreams =
        Downstreams::new(&config, |downstream| downstream.timeout(TIMEOUT).allow_faults(true))?;
    let registry = &downstreams.registry;
    settings::warn_of_strangers(registry);
    if let Some(file) = &file {
        tokio::spawn(registry.watch(file).strict());
    }
    settings::reload_on_hangup(registry.clone(), file)?;
    if let Some(url) = fleet {
        tokio::spawn(Fleet::join(registry, &url, "booking")?.run());
    }

    let token = std::env::var("SEAWALL_ADMIN_TOKEN").unwrap_or_default();
    // What is merged after the inbound is outside it, so it still works when the service is full.
    let router = app::router(downstreams.clients(&backends)?)
        .layer(protect::inbound(registry))
        .merge(backends.fault_switch())
        .nest_service("/admin", Admin::new(registry).token(token).router());

    let listener = net::listen(port)
        .map_err(|error| format!("cannot listen on port {port}: {error}. Try another --port."))?;
    let interrupted = interrupt()?;
    greet(&format!("http://{}", listener.local_addr()?));

    let (stop, stopped) = oneshot::channel::<()>();
    let server =
        axum::serve(listener, router).with_graceful_shutdown(async { drop(stopped.await) });
    let server = tokio::spawn(server.into_future());
    interrupted.await;
    drop(stop);
    if tokio::time::timeout(GRACE, server).await.is_err() {
        tracing::warn!("closing the connections that are still open");
    }
    tracing::info!("stopped");
    Ok(())
}

/// Listens for Ctrl-C, or a supervisor's SIGTERM, from now on.
#[cfg(unix)]
fn interrupt() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

#[cfg(not(unix))]
fn interrupt() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

fn greet(url: &str) {
    println!(
        r#"Listening on {url}

  curl {url}/hotels/1
  curl {url}/hotels/1/price
  curl {url}/bookings -d '{{"hotel": 1, "nights": 2}}'

Break recommendations, pricing or maps, then ask for the page a few times.
Pricing has the replicas pricing-1 and pricing-2, and can do without one.
The modes are hang, error, flaky, stall-body and healthy.

  curl -X PUT {url}/faults/recommendations -d '{{"mode": "hang"}}'

Watch it at {url}/admin
"#
    );
}
