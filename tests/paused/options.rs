//! The options of a downstream's layer work in any order.

use std::sync::{Arc, Mutex};

use http::{Request, Response};
use seawall::{Body, BoxError, Downstream, HttpClient, Rate};
use seawall_tests::{HOUR, feed, results, secs, text};
use tower::{Layer, ServiceExt, service_fn};

/// Checks that a layer with these options propagates, charges its cost, and watches an upload.
macro_rules! check {
    ($($option:ident($($argument:expr)?)).+) => {{
        let llm = Downstream::builder("llm").timeout(secs(1)).cost_rate(Rate::per(100, 100 * HOUR));
        let (llm, seen) = (llm.build().unwrap(), Arc::new(Mutex::new(None)));
        let server = service_fn(async |request: Request<Body>| {
            *seen.lock().unwrap() = request.headers().get("request-timeout-ms").cloned();
            Ok::<_, BoxError>(Response::new(text(Response::new(request.into_body())).await?))
        });
        let client = llm.layer(HttpClient::new())$(.$option($($argument)?))+.layer(server);
        let (_stalled, upload) = feed();
        client.oneshot(Request::post("/").body(upload).unwrap()).await.unwrap_err();

        let left = llm.snapshot().rate.unwrap().cost.unwrap().available.round();
        let found = (seen.lock().unwrap().take().unwrap(), left, results(llm.breaker()));
        assert_eq!(found, (1000.into(), 70.0, (0, 0)), stringify!($($option).+));
    }};
}

#[tokio::test(start_paused = true)]
async fn none_hides_one_that_came_before_it() {
    let (cost, never) = (|_: &Request<Body>| 30, |_: &Request<Body>| false);
    check!(propagate().cost(cost));
    check!(propagate().cost(cost).hedge_if(never));
    check!(propagate().cost(cost).watch_requests());
    check!(hedge_if(never).cost(cost).propagate());
}
