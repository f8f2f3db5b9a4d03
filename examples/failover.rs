//! One reqwest client over three servers. One of them hangs and one fails, and every call succeeds.

use std::time::Duration;

use axum::Router;
use axum::handler::Handler;
use http::{Method, StatusCode};
use seawall::{BoxError, Downstream, Endpoints, Reqwest, Retries};
use tower::ServiceExt;

const TIMEOUT: Duration = Duration::from_secs(1);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let hung = serve(std::future::pending::<()>).await?;
    let urls = [hung, serve(StatusCode::SERVICE_UNAVAILABLE).await?, serve("hello").await?];
    let reqwest = reqwest::Client::builder().no_proxy().build()?;

    let maps = Downstream::builder("maps").timeout(TIMEOUT).retry(Retries::new()).build()?;
    let client = maps.balance(Reqwest::new(), Endpoints::origins(reqwest, urls)?);

    let request = reqwest::Request::new(Method::GET, "http://maps/hotels/7".parse()?);
    let get = || client.clone().oneshot(request.try_clone().expect("it has no body"));
    for _ in 0..10 {
        for response in futures::future::try_join_all((0..5).map(|_| get())).await? {
            assert_eq!(response.text().await?, "hello");
        }
    }
    for endpoint in maps.snapshot().endpoints {
        println!("{}: {} of {} failed", endpoint.name, endpoint.failures, endpoint.attempts);
    }
    Ok(())
}

async fn serve<T: 'static>(handler: impl Handler<T, ()>) -> Result<String, BoxError> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
    Ok(url)
}

#[test]
fn runs() -> Result<(), BoxError> {
    main()
}
