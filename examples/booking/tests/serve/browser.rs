use std::process::Stdio;

use fantoccini::{Client, ClientBuilder, Locator};
use futures::FutureExt;
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::process::until;

/// Runs `test` in headless Chromium, and closes that even if the test fails.
pub(crate) async fn in_browser(test: impl AsyncFnOnce(Page)) {
    let mut driver = Command::new("chromedriver");
    let mut driver =
        driver.arg("--port=0").stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines();
    let port = loop {
        let line = lines.next_line().await.unwrap().unwrap();
        if let Some((_, port)) = line.split_once("successfully on port ") {
            break port.trim_end_matches('.').to_owned();
        }
    };
    let mut flags = vec![
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-dev-shm-usage",
        "--window-size=1340,900",
    ];
    if Command::new("id").arg("-u").output().await.unwrap().stdout == b"0\n" {
        flags.push("--no-sandbox");
    }
    let options = [("goog:chromeOptions".to_owned(), json!({ "args": flags }))];
    let browser = ClientBuilder::new(HttpConnector::new())
        .capabilities(options.into_iter().collect())
        .connect(&format!("http://127.0.0.1:{port}"))
        .await
        .unwrap();
    let result = std::panic::AssertUnwindSafe(test(Page(browser.clone()))).catch_unwind().await;
    browser.close().await.unwrap();
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

pub(crate) struct Page(pub(crate) Client);

impl Page {
    pub(crate) async fn shows(&self, selector: &str, text: &str) {
        until(&format!("{text:?} in {selector}"), async || {
            let Ok(element) = self.0.find(Locator::Css(selector)).await else { return false };
            element.text().await.unwrap().contains(text)
        })
        .await;
    }

    pub(crate) async fn element(&self, selector: &str) -> fantoccini::elements::Element {
        self.0.find(Locator::Css(selector)).await.unwrap()
    }

    pub(crate) async fn text(&self, selector: &str) -> String {
        self.element(selector).await.text().await.unwrap()
    }

    pub(crate) async fn run(&self, script: &str) -> Value {
        self.0.execute(script, Vec::new()).await.unwrap()
    }
}
