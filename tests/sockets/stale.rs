//! Stale answers behind real clients, which follow redirects and speak two versions of HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::{Method, StatusCode};
use seawall::{Axum, BoxError, Reqwest, StaleLayer};
use seawall_tests::{reqwest_client, serve};
use tower::{Layer, ServiceExt};

/// A GET gives its own path. The header `go` redirects, except after a redirect.
async fn site(State(is_down): State<Arc<AtomicBool>>, request: Request) -> Response {
    let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap());
    let path = request.uri().path();
    match (header("status"), header("go")) {
        (_, Some(to)) if request.method() != Method::GET => Redirect::to(to).into_response(),
        _ if path == "/me" => Redirect::to("/alice").into_response(),
        (_, Some(to)) if path != to => Redirect::to(to).into_response(),
        (Some(status), _) => status.parse::<StatusCode>().unwrap().into_response(),
        _ if is_down.load(Ordering::SeqCst) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        _ => path.to_owned().into_response(),
    }
}

struct Visitor {
    client: reqwest::Client,
    layer: StaleLayer<Reqwest>,
    url: String,
    is_down: Arc<AtomicBool>,
}

impl Visitor {
    async fn start() -> Self {
        let is_down = Arc::default();
        let url = serve(Router::new().fallback(site).with_state(Arc::clone(&is_down))).await;
        Self { client: reqwest_client(), layer: StaleLayer::new(Reqwest::new()), url, is_down }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
    ) -> Result<String, BoxError> {
        let request = self.client.request(method, format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |all, &(name, value)| all.header(name, value));
        let response = self.layer.layer(self.client.clone()).oneshot(request.build()?).await?;
        Ok(response.text().await?)
    }

    async fn get(&self, path: &str) -> String {
        self.send(Method::GET, path, &[]).await.unwrap()
    }

    async fn holds(&self, path: &str) -> bool {
        self.is_down.store(true, Ordering::SeqCst);
        let page = self.get(path).await;
        self.is_down.store(false, Ordering::SeqCst);
        !page.is_empty()
    }
}

/// A port that refuses connections for as long as this is kept.
fn dead_end() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    (socket, url)
}

#[tokio::test]
async fn a_write_removes_its_page_however_the_redirect_after_it_ends() {
    let (visitor, (_socket, nowhere)) = (Visitor::start().await, dead_end());
    for (to, status) in
        [("/done", "500"), ("/done", "400"), ("/page", "500"), ("/page", "404"), (&nowhere, "200")]
    {
        visitor.get("/page").await;
        assert!(visitor.holds("/page").await);
        _ = visitor.send(Method::POST, "/page", &[("go", to), ("status", status)]).await;
        assert!(!visitor.holds("/page").await, "{to} {status}");
    }
    visitor.get("/page").await;
    visitor.send(Method::POST, "/page", &[("status", "422")]).await.unwrap();
    assert!(visitor.holds("/page").await);
}

#[tokio::test]
async fn a_refused_connection_may_have_followed_a_redirect_so_the_page_goes() {
    let (layer, (_socket, url)) = (StaleLayer::new(Reqwest::new()), dead_end());
    let request = |method| reqwest::Request::new(method, url.parse().unwrap());
    let by_hand = tower::service_fn(async |_| {
        Ok::<_, BoxError>(reqwest::Response::from(http::Response::new("page")))
    });
    layer.layer(by_hand).oneshot(request(Method::GET)).await.unwrap().text().await.unwrap();

    let client = layer.layer(reqwest_client());
    let page = client.clone().oneshot(request(Method::GET)).await.unwrap();
    assert_eq!(page.text().await.unwrap(), "page");
    client.clone().oneshot(request(Method::DELETE)).await.unwrap_err();
    client.oneshot(request(Method::GET)).await.unwrap_err();
}

#[tokio::test]
async fn a_page_that_now_redirects_is_removed_and_so_is_one_that_is_gone_behind_it() {
    let visitor = Visitor::start().await;
    for (status, is_other_kept) in [("200", true), ("503", true), ("404", false)] {
        visitor.get("/page").await;
        visitor.get("/other").await;
        let page =
            visitor.send(Method::GET, "/page", &[("go", "/other"), ("status", status)]).await;
        assert_eq!(page.unwrap(), "");
        assert_eq!(
            (visitor.holds("/page").await, visitor.holds("/other").await),
            (false, is_other_kept)
        );
    }
}

#[tokio::test]
async fn a_404_that_was_made_an_error_removes_the_page() {
    let visitor = Visitor::start().await;
    visitor.get("/page").await;
    let strict = reqwest_client()
        .map_result(|result: reqwest::Result<reqwest::Response>| result?.error_for_status());
    let request = visitor.client.get(format!("{}/page", visitor.url)).header("status", 404);
    visitor.layer.layer(strict).oneshot(request.build().unwrap()).await.unwrap_err();
    assert!(!visitor.holds("/page").await);
}

#[cfg(unix)]
#[tokio::test]
async fn a_redirect_is_seen_over_a_unix_socket() {
    let (mut visitor, folder) = (Visitor::start().await, tempfile::tempdir().unwrap());
    let path = folder.path().join("socket");
    let router = Router::new().fallback(site).with_state(Arc::clone(&visitor.is_down));
    tokio::spawn(axum::serve(tokio::net::UnixListener::bind(&path).unwrap(), router).into_future());
    visitor.client = reqwest::Client::builder().no_proxy().unix_socket(path).build().unwrap();

    assert_eq!([visitor.get("/me").await, visitor.get("/page").await], ["/alice", "/page"]);
    assert!(visitor.holds("/page").await);
    let down = tower::service_fn(async |_| Err::<reqwest::Response, _>("down"));
    let me = visitor.client.get(format!("{}/me", visitor.url)).build().unwrap();
    visitor.layer.layer(down).oneshot(me).await.unwrap_err();
}

#[tokio::test]
async fn a_server_knows_a_page_by_both_versions_of_http() {
    let is_down = Arc::<AtomicBool>::default();
    let router = Router::new().fallback(site).with_state(Arc::clone(&is_down));
    let url = serve(router.layer(StaleLayer::new(Axum::new()))).await + "/page";
    let http2 = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    for [first, second] in [[reqwest_client(), http2.clone()], [http2, reqwest_client()]] {
        let status = async |client: &reqwest::Client, method, down| {
            is_down.store(down, Ordering::SeqCst);
            let response = client.request(method, &url).send().await.unwrap();
            let status = response.status();
            response.text().await.map(|_| status).unwrap()
        };
        status(&first, Method::GET, false).await;
        assert_eq!(status(&second, Method::GET, true).await, 200);
        status(&second, Method::DELETE, false).await;
        assert_eq!(status(&first, Method::GET, true).await, 503);
    }
}
