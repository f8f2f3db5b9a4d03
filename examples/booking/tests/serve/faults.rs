//! With any one dependency broken in any way, the others answer, and it recovers by itself.

use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};

use crate::process::{Booking, until};

const SERVICES: [&str; 3] = ["recommendations", "pricing", "maps"];

/// What a page must look like while `service` does not answer.
fn degraded(healthy: &Value, service: &str) -> Value {
    let mut page = healthy.clone();
    page["degraded"] = json!([service]);
    match service {
        "recommendations" => page["recommendations"] = json!([1, 2, 3]),
        "pricing" => page["price"] = Value::Null,
        _ => {}
    }
    page
}

async fn breaks_and_recovers(service: &str, mode: &str) {
    let mut booking = Booking::start().await;
    let (_, healthy) = booking.get("/hotels/7").await;
    booking.fault(service, mode).await;

    // Five failures make the verdict bad, and one more after the sustain time opens the breaker.
    for _ in 0..2 {
        for page in join_all((0..5).map(|_| booking.get("/hotels/7"))).await {
            assert_eq!(page, (200, degraded(&healthy, service)), "{service}");
        }
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
    }
    booking.logged(&format!(r#"name="{service}" from=closed to=open"#)).await;

    let price = booking.get("/hotels/7/price").await;
    let made = booking.send(Method::POST, "/bookings", r#"{"hotel": 7, "nights": 1}"#).await;
    if service == "pricing" {
        assert_eq!((price.0, made.0), (503, 503));
        assert!(made.1["error"].as_str().unwrap().starts_with("pricing is unavailable"));
    } else {
        assert_eq!((price.0, made.0), (200, 201));
    }

    booking.fault(service, "healthy").await;
    until("a healthy page", async || booking.get("/hotels/7").await.1 == healthy).await;
    booking.logged("to=closed").await;
}

#[tokio::test]
async fn it_outlives_a_hang() {
    join_all(SERVICES.map(|service| breaks_and_recovers(service, "hang"))).await;
}

#[tokio::test]
async fn it_outlives_errors() {
    join_all(SERVICES.map(|service| breaks_and_recovers(service, "error"))).await;
}

#[tokio::test]
async fn it_outlives_a_stalled_body() {
    join_all(SERVICES.map(|service| breaks_and_recovers(service, "stall-body"))).await;
}

#[tokio::test]
async fn it_survives_losing_either_replica_of_pricing() {
    let lose = async |replica, mode| {
        let booking = Booking::start().await;
        let (_, healthy) = booking.get("/hotels/7").await;
        booking.fault(replica, mode).await;
        for _ in 0..4 {
            for page in join_all((0..8).map(|_| booking.get("/hotels/7"))).await {
                assert_eq!(page, (200, healthy.clone()), "{replica} {mode}");
            }
        }
        let (_, downstreams) = booking.get("/admin/downstreams").await;
        let endpoints = downstreams[1]["endpoints"].as_array().unwrap();
        let lost = endpoints.iter().find(|it| it["name"] == replica).unwrap();
        assert!(lost["failures"].as_u64() > Some(0) && downstreams[1]["state"] == "closed");
    };
    tokio::join!(
        lose("pricing-1", "hang"),
        lose("pricing-2", "error"),
        lose("pricing-2", "stall-body")
    );
}

#[tokio::test]
async fn a_flaky_dependency_costs_only_its_failed_calls() {
    let booking = Booking::start().await;
    let (_, healthy) = booking.get("/hotels/7").await;
    for service in SERVICES {
        booking.fault(service, "flaky").await;
        let mut pages = Vec::new();
        for _ in 0..50 {
            pages.push(booking.get("/hotels/7").await.1);
        }
        let count = |like: &Value| pages.iter().filter(|page| *page == like).count();
        assert_eq!((count(&healthy), count(&degraded(&healthy, service))), (40, 10));
        booking.fault(service, "healthy").await;
    }
}

#[tokio::test]
async fn a_hotel_never_seen_has_no_map_to_fall_back_on() {
    let booking = Booking::start().await;
    booking.get("/hotels/1").await;
    booking.fault("maps", "error").await;
    let (status, page) = booking.get("/hotels/2").await;
    assert_eq!((status, &page["map"], &page["degraded"]), (200, &Value::Null, &json!(["maps"])));
}
