//! The dashboard, in a real browser.

use fantoccini::Locator;
use futures::future::join_all;

use crate::browser::in_browser;
use crate::process::{Booking, TOKEN, until};

const AWKWARD: &str = "<script>alert(1)</script>\"'\n<img src=x>";

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_operator_sees_a_dependency_open_and_overrides_it() {
    const CARD: &str = "[data-name=recommendations]";
    let booking = Booking::start().await;
    in_browser(async |page| {
        page.0.goto(&format!("{}/admin", booking.url)).await.unwrap();
        page.shows(&format!("{CARD} .name"), "recommendations").await;
        page.shows(&format!("{CARD} .in-flight"), "0 of 20 in flight").await;
        assert!(!page.element(".force-open").await.is_displayed().await.unwrap());

        // Set this to a file's path to take the manual's screenshot, with some history in the charts.
        let screenshot = std::env::var_os("SEAWALL_SCREENSHOT");
        let seconds_of_history =
            tokio::time::Duration::from_secs(if screenshot.is_some() { 28 } else { 0 });
        let operate = async {
            tokio::time::sleep(seconds_of_history).await;
            booking.fault("recommendations", "error").await;
            page.shows(&format!("{CARD}[data-state=open] .state"), "Open").await;
            page.shows(&format!("{CARD} .why"), "calls failed").await;
            page.shows("#summary", "1 of 3").await;
            until("rejections in the chart", async || {
                !page
                    .element(&format!("{CARD} span.rejected"))
                    .await
                    .text()
                    .await
                    .unwrap()
                    .starts_with("0.0")
            })
            .await;

            page.element("#token").await.send_keys(&TOKEN[1..]).await.unwrap();
            if let Some(path) = screenshot {
                booking.fault("pricing", "error").await;
                tokio::time::sleep(seconds_of_history).await;
                std::fs::write(path, page.0.screenshot().await.unwrap()).unwrap();
            }
            page.element(&format!("{CARD} .force-closed")).await.click().await.unwrap();
            page.shows(&format!("{CARD} .reply"), "token is missing or wrong").await;

            page.element("#token").await.clear().await.unwrap();
            page.element("#token").await.send_keys(TOKEN).await.unwrap();
            page.element(&format!("{CARD} .force-closed")).await.click().await.unwrap();
            page.shows(&format!("{CARD} .notes"), "Forced closed for 10 minutes more").await;
            assert_eq!(booking.get("/admin/downstreams").await.1[2]["override"], "closed");
            page.element(&format!("{CARD} .clear")).await.click().await.unwrap();
            page.shows(&format!("{CARD} .state"), "Open").await;
        };
        let traffic = async {
            loop {
                join_all((0..3).map(|_| booking.get("/hotels/1"))).await;
            }
        };
        tokio::select! { () = operate => {}, () = traffic => {} }

        booking.signal("STOP").await;
        page.shows("#lost", "Lost the server").await;
        booking.signal("CONT").await;
        until("the warning go", async || {
            !page.element("#lost").await.is_displayed().await.unwrap()
        })
        .await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_name_stays_text() {
    let booking =
        Booking::with_config(&format!("[downstream.{AWKWARD:?}]").replace("\\'", "'")).await;
    in_browser(async |page| {
        page.0.goto(&format!("{}/admin/", booking.url)).await.unwrap();
        page.shows(".name", AWKWARD).await;
        assert!(page.0.find_all(Locator::Css("main script, main img")).await.unwrap().is_empty());

        page.element("#token").await.send_keys(TOKEN).await.unwrap();
        page.element(".force-open").await.click().await.unwrap();
        page.shows(".notes", "Forced open").await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_operator_sees_which_priority_is_shed() {
    let booking = Booking::with_config("[inbound.booking]\nlimit = 1\nqueue = false").await;
    in_browser(async |page| {
        page.0.goto(&format!("{}/admin", booking.url)).await.unwrap();
        page.shows("#inbounds .name", "booking").await;
        page.shows("#inbounds .state", "Serving").await;
        let watch = async {
            page.shows("#inbounds .notes", "% of normal-priority requests.").await;
            page.shows("#summary", "Inbounds shedding: 1 of 1").await;
            page.shows("#summary", "Users of booking: ").await;
            page.shows("#inbounds .leads .name", "booking").await;
        };
        let traffic = async {
            loop {
                join_all(
                    (0..5).map(|_| booking.client.get(format!("{}/hotels/1", booking.url)).send()),
                )
                .await;
            }
        };
        tokio::select! { () = watch => {}, () = traffic => {} }
        page.shows("#inbounds .state", "Serving").await;
    })
    .await;
}
