//! The dashboard answers the questions of whoever is on call, and does not mislead them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse};
use futures::future::join_all;
use http::StatusCode;
use seawall::{Boxed, Cooldown, Downstream, Override, Pool, Registry, Trip};
use seawall_admin::Admin;
use seawall_tests::{HOUR, Store, serve};
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};

use crate::browser::{Page, in_browser};
use crate::process::{Booking, TOKEN, until};

async fn with_visitors(booking: &Booking, test: impl Future<Output = ()>) {
    let visitors = async {
        loop {
            join_all((0..5).map(|_| booking.get("/hotels/1"))).await;
        }
    };
    tokio::select! { () = test => {}, () = visitors => {} }
}

async fn call(downstream: &Downstream, answer: &str) {
    _ = downstream.run(Boxed::new(), async { answer.parse::<u8>() }).await;
}

fn registry_of<'a>(downstreams: impl IntoIterator<Item = &'a Downstream>) -> Registry {
    let registry = Registry::new();
    downstreams.into_iter().for_each(|it| registry.add(it).unwrap());
    registry
}

/// Where each of a chart's bars begins, in seconds from now.
async fn bars(page: &Page, selector: &str) -> Vec<f64> {
    let shapes = page.element(selector).await.attr("d").await.unwrap().unwrap_or_default();
    shapes.split('M').filter_map(|bar| bar.split_once(',')?.0.parse().ok()).collect()
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn it_says_who_is_hurt_and_why_and_a_page_that_is_opened_later_says_when() {
    let booking = Booking::start().await;
    in_browser(async |page| {
        let url = format!("{}/admin", booking.url);
        with_visitors(&booking, async {
            page.0.goto(&url).await.unwrap();
            page.shows("[data-name=maps] .latency", "ms, timeout 1 s").await;
            booking.fault("maps", "hang").await;
            page.shows("[data-name=maps] span.timed_out", "timed out").await;
            booking.fault("pricing", "error").await;
            page.shows("#cards > :first-child[data-name=pricing] .health", "Down").await;
            page.shows("[data-name=pricing] .hurt", "% of calls get an error").await;
            page.shows("[data-name=pricing] .why", "Last error").await;
            page.shows("[data-name=maps] .health", "Degraded").await;
            page.shows("[data-name=maps] .hurt", "% of calls get a fallback").await;
            page.shows("[data-name=maps] .since", "Since ").await;
            page.shows("[data-name=recommendations] .health", "OK").await;
            assert_eq!(page.text("[data-name=pricing] span.timed_out").await, "");

            booking.fault("maps", "healthy").await;
            page.shows("[data-name=maps] .health", "OK").await;
        })
        .await;
        page.0.goto(&url).await.unwrap();
        page.shows("[data-name=maps] .since", "Last trouble: from").await;
        page.shows("[data-name=maps] .scale", "up to").await;
        assert!(!bars(&page, "[data-name=maps] path.timed_out").await.is_empty());
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_sick_one_of_sixty_is_first_and_the_filter_finds_any() {
    let all: Vec<_> = (0..60).map(|at| Downstream::new(format!("service-{at:02}"))).collect();
    let url = serve(Admin::new(&registry_of(&all)).router()).await;
    in_browser(async |page| {
        page.0.goto(&url).await.unwrap();
        page.shows("#cards > :first-child .name", "service-00").await;
        all[50].set_override(Override::Open, HOUR);
        page.shows("#cards > :first-child .name", "service-50").await;
        page.shows("#summary", "Down: service-50").await;

        page.element("#filter").await.send_keys("CE-07").await.unwrap();
        let shown = "return [...document.querySelectorAll('article:not([hidden])')].map(it => it.dataset.name)";
        assert_eq!(page.run(shown).await, serde_json::json!(["service-07"]));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn one_that_serves_nobody_is_down_whatever_its_breaker_says() {
    let pool = Pool::builder("outbound").partition("hog", 1).partition("starved", 0).shared(6);
    let pool = pool.build().unwrap();
    let [hog, starved] = ["hog", "starved"].map(|name| {
        Downstream::builder(name).bulkhead(pool.bulkhead(name).unwrap()).build().unwrap()
    });
    let _held = [(); 7].map(|()| hog.bulkhead().try_acquire().unwrap());
    let [forced, left] = ["forced", "left"].map(Downstream::new);
    forced.set_override(Override::Closed, HOUR);
    let shadow = Downstream::builder("shadow")
        .breaker(|it| it.trip(Trip::consecutive(1)).cooldown(Cooldown::fixed(HOUR)));
    let shadow = shadow.build().unwrap();
    shadow.set_shadow(true);
    let registry = registry_of([&hog, &starved, &forced, &left, &shadow]);
    registry.add_pool(&pool).unwrap();
    let url = serve(Admin::new(&registry).router()).await;

    in_browser(async |page| {
        let callers = async {
            loop {
                join_all([&starved, &forced, &shadow].map(|it| call(it, "x"))).await;
                let hang = left.run(Boxed::new(), std::future::pending::<std::io::Result<()>>());
                timeout(Duration::from_millis(20), hang).await.unwrap_err();
            }
        };
        let watch = async {
            page.0.goto(&url).await.unwrap();
            for name in ["starved", "forced", "left", "shadow"] {
                page.shows(&format!("[data-name={name}] .health"), "Down").await;
            }
            page.shows("[data-name=starved] .why", "the limit is full").await;
            page.shows("[data-name=starved] .parts", "6 of 6 shared permits are taken. hog").await;
            page.shows("[data-name=left] .hurt", "given up").await;
            page.shows("[data-name=shadow] .state", "Shadow breaker: Open").await;
            page.shows("[data-name=shadow] span.failed", "/s failed").await;
        };
        tokio::select! { () = watch => {}, () = callers => {} }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver and redis-server"]
async fn it_says_that_an_override_reaches_the_fleet_and_a_warning_goes_when_the_store_is_back() {
    let mut store = Store::start().await;
    let booking = Booking::in_fleet(&store.url()).await;
    in_browser(async |page| {
        page.0.goto(&format!("{}/admin", booking.url)).await.unwrap();
        page.element("#token").await.send_keys(TOKEN).await.unwrap();
        page.shows("[data-name=maps] .reach", "every instance").await;

        store.kill();
        page.shows("[data-name=maps] .fleet", "out of touch").await;
        page.element("[data-name=maps] .force-open").await.click().await.unwrap();
        page.shows("[data-name=maps] .reply", "only locally").await;
        store.restart().await;
        until("the warning go", async || page.text("[data-name=maps] .reply").await.is_empty())
            .await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_lost_server_is_a_warning_in_view_and_then_a_gap() {
    let config: String = (0..30).map(|at| format!("[downstream.spare-{at}]\n")).collect();
    let booking = Booking::with_config(&config).await;
    booking.get("/hotels/1").await;
    in_browser(async |page| {
        page.0.goto(&format!("{}/admin", booking.url)).await.unwrap();
        page.shows("[data-name=maps] .scale", "up to").await;
        assert_ne!(page.run("scrollTo(0, 2000); return scrollY").await, 0);
        booking.signal("STOP").await;
        page.shows("#lost", "Lost the server").await;
        let top =
            page.run("return document.querySelector('#lost').getBoundingClientRect().top").await;
        assert!((0.0..100.0).contains(&top.as_f64().unwrap()), "{top}");

        sleep(Duration::from_secs(10)).await;
        booking.signal("CONT").await;
        until("a gap", async || {
            booking.get("/hotels/1").await;
            let bars = bars(&page, "[data-name=maps] path.succeeded").await;
            bars.windows(2).any(|pair| pair[1] - pair[0] > 9.0)
        })
        .await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_poll_from_before_an_override_does_not_undo_it() {
    // While the gate is locked, it holds each answer that has no override in it.
    let (maps, gate, held) =
        (Downstream::new("maps"), Arc::new(Mutex::new(())), Arc::new(Notify::new()));
    let state = (maps.clone(), Arc::clone(&gate), Arc::clone(&held));
    let admin = Admin::new(&registry_of([&maps])).token(TOKEN).router().layer(from_fn(
        move |request: Request, next: Next| {
            let (maps, gate, held) = state.clone();
            async move {
                let is_old = request.uri().path() == "/downstreams"
                    && maps.snapshot().breaker.overridden.is_none();
                let response = next.run(request).await;
                if is_old && gate.try_lock().is_err() {
                    held.notify_one();
                    drop(gate.lock().await);
                }
                response
            }
        },
    ));
    let url = serve(admin).await;
    in_browser(async |page| {
        page.0.goto(&url).await.unwrap();
        page.element("#token").await.send_keys(TOKEN).await.unwrap();
        page.shows(".state", "Closed").await;
        page.run(
            "const card = document.querySelector('article'); window.states = [];
            new MutationObserver(() => states.push(card.dataset.state)).observe(card, {attributeFilter: ['data-state']})",
        )
        .await;
        let locked = gate.lock().await;
        held.notified().await;
        page.element(".force-open").await.click().await.unwrap();
        page.shows(".state", "Open").await;
        drop(locked);

        let since_it_opened = "return states.slice(states.indexOf('open'))";
        until("two more polls", async || page.run(since_it_opened).await[2].is_string()).await;
        assert!(page.run(since_it_opened).await.as_array().unwrap().iter().all(|it| it == "open"));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn what_cannot_work_is_said_in_plain_words() {
    let (registry, is_broken) =
        (registry_of(&["maps", ".."].map(Downstream::new)), Arc::new(AtomicBool::new(false)));
    let read_only = serve(Admin::new(&registry).router()).await;
    let broken = Arc::clone(&is_broken);
    let proxy = from_fn(move |request: Request, next: Next| {
        let is_broken = broken.load(Ordering::Relaxed);
        async move {
            let bad_gateway = (StatusCode::BAD_GATEWAY, Html("<h1>Bad Gateway</h1>"));
            if is_broken { bad_gateway.into_response() } else { next.run(request).await }
        }
    });
    let url = serve(Admin::new(&registry).token(TOKEN).router().layer(proxy)).await;
    in_browser(async |page| {
        page.0.goto(&read_only).await.unwrap();
        page.shows("#read-only", "given no token").await;
        assert!(!page.element("#token").await.is_displayed().await.unwrap());

        page.0.goto(&url).await.unwrap();
        page.element("#token").await.send_keys(&format!("“{TOKEN}”")).await.unwrap();
        page.shows("[data-name='..'] .unreachable", "curl").await;
        assert!(!page.element("[data-name='..'] .force-open").await.is_displayed().await.unwrap());
        page.element("[data-name=maps] .force-open").await.click().await.unwrap();
        page.shows("[data-name=maps] .reply", "curly quote").await;

        is_broken.store(true, Ordering::Relaxed);
        page.shows("#lost", "in its place, with status 502").await;
        page.element("[data-name=maps] .force-open").await.click().await.unwrap();
        page.shows("[data-name=maps] .reply", "may not have made the change").await;
        is_broken.store(false, Ordering::Relaxed);
        until("the server back", async || page.text("#lost").await.is_empty()).await;
        assert!(page.text("[data-name=maps] .reply").await.ends_with("with status 502."));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_keyboard_a_screen_reader_and_a_thumb_can_work_it() {
    let [first, maps] = ["first", "maps"].map(Downstream::new);
    maps.set_override(Override::Open, HOUR * 24 * 7);
    let url = serve(Admin::new(&registry_of([&first, &maps])).token(TOKEN).router()).await;
    in_browser(async |page| {
        page.0.goto(&url).await.unwrap();
        page.element("#token").await.send_keys(TOKEN).await.unwrap();
        page.shows("[data-name=maps] .notes", "for 7 days more").await;
        let controls = "return [...document.querySelectorAll('[data-name=maps] :is(button, select):not([hidden])')]
            .map(it => it.ariaLabel.endsWith(': maps') && Math.min(it.offsetWidth, it.offsetHeight) >= 44)";
        assert_eq!(page.run(controls).await, serde_json::json!([true, true, true, true]));

        page.element("[data-name=maps] .clear").await.send_keys(" ").await.unwrap();
        page.shows("#cards > :first-child .name", "first").await;
        assert_eq!(page.run("return document.activeElement.closest('article')?.dataset.name").await, "maps");
    })
    .await;
}
