//! A gateway to a streaming API that meters tokens. Each client has a limit, calls wait for the quota, a
//! stream's true cost is settled at its end, and a standby takes over when the provider says to pause.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use reqwest::Client;
use seawall::key::client_address;
use seawall::{
    Axum, BoxError, Charge, Downstream, Endpoints, Inbound, Keyed, Origin, Rate, RateLimitLayer,
    RateLimiter, Reqwest, Retries,
};
use tower::ServiceExt;

/// What a call is charged until its true cost is known.
const MOST_TOKENS: u64 = 1_000;

fn gateway(http: Client, primary: &str, standby: &str) -> Result<(Router, Downstream), BoxError> {
    let llm = Downstream::builder("llm")
        .rate(Rate::per_minute(500).burst(20))
        .cost_rate(Rate::per(3_000, Duration::from_secs(3_600)))
        .follow_rate_headers(true)
        .queue(100, Duration::from_secs(30))
        .idle_timeout(Duration::from_secs(30))
        .retry(Retries::new().any_method())
        .build()?;
    let standby = [("standby", Origin::new(http.clone(), standby)?)];
    let providers = Endpoints::new([("primary", Origin::new(http.clone(), primary)?)]);
    let client = llm.balance(Reqwest::new(), providers.standby(standby)).cost(|_| MOST_TOKENS);
    let chat = async move |prompt: String| {
        let request = http.post("http://llm/chat").body(prompt).build().expect("it is valid");
        client.oneshot(request).await.map(relay).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
    };
    let clients =
        Keyed::new(10_000, client_address(), |ip| RateLimiter::new(ip, Rate::per_minute(5)));
    let api = Inbound::new("api").layer(Axum::new()).rate_per_key(clients);
    Ok((Router::new().route("/chat", post(chat)).layer(api), llm))
}

/// Passes a stream on. This API sends a token on each line, so the true cost is known at the end.
fn relay(response: reqwest::Response) -> Response {
    let (status, charge) = (response.status(), response.extensions().get::<Charge>().cloned());
    let chunks = Body::new(reqwest::Body::from(response)).into_data_stream();
    let counted = stream::try_unfold((chunks, 0, charge), async |(mut chunks, tokens, charge)| {
        let Some(chunk) = chunks.try_next().await? else {
            charge.iter().for_each(|charge| charge.settle(tokens));
            return Ok::<_, BoxError>(None);
        };
        let tokens = tokens + chunk.iter().filter(|&&byte| byte == b'\n').count() as u64;
        Ok(Some((chunk, (chunks, tokens, charge))))
    });
    (status, Body::from_stream(counted)).into_response()
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let http = Client::builder().no_proxy().build()?;
    let (primary, standby) = (provider("primary", 2).await?, provider("standby", 100).await?);
    let (router, llm) = gateway(http.clone(), &primary, &standby)?;
    let url = serve(router).await? + "/chat";

    for expected in ["primary", "primary", "standby", "standby", "standby", "Too Many Requests"] {
        let response = http.post(&url).body("three more tokens").send().await?;
        let (status, text) = (response.status(), response.text().await?);
        let tokens = llm.snapshot().rate.and_then(|it| it.cost).map_or(0.0, |it| it.available);
        println!("{status}, with {tokens:.0} tokens left: {text:?}");
        assert!(text.contains(expected));
    }
    Ok(())
}

/// A mock that streams its name and then the prompt, and answers 429 when its quota is spent.
async fn provider(name: &'static str, calls_a_minute: u64) -> Result<String, BoxError> {
    let chat = async move |prompt: String| {
        let lines: Vec<_> =
            [name].into_iter().chain(prompt.split(' ')).map(|it| format!("{it}\n")).collect();
        Body::from_stream(stream::iter(lines).map(Ok::<_, Infallible>))
    };
    let quota = RateLimiter::new(name, Rate::per_minute(calls_a_minute));
    serve(Router::new().route("/chat", post(chat)).layer(RateLimitLayer::new(Axum::new(), quota)))
        .await
}

async fn serve(router: Router) -> Result<String, BoxError> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let service = router.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, service).into_future());
    Ok(url)
}

#[test]
fn runs() -> Result<(), BoxError> {
    main()
}
