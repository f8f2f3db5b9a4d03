//! The config file, its reload, and the admin routes.

use serde_json::{Value, json};

use crate::process::Booking;

async fn limits(booking: &Booking) -> Value {
    let (_, all) = booking.get("/admin/downstreams").await;
    all.as_array().unwrap().iter().map(|it| json!([it["name"], it["limit"]])).collect()
}

#[cfg(unix)]
#[tokio::test]
async fn sighup_reloads_the_file_and_a_bad_one_changes_nothing() {
    let mut booking = Booking::with_config("[downstream.pricing]\nlimit = 5").await;
    assert_eq!(
        limits(&booking).await,
        json!([["maps", 60], ["pricing", 5], ["recommendations", 20]])
    );
    booking.set_override("recommendations", "open").await;

    let reloaded = json!([["maps", 7], ["pricing", 80], ["recommendations", 20]]);
    booking.reload("[downstream.maps]\r\nlimit = 7").await;
    booking.logged("downstream.maps.limit: 60 -> 7").await;
    assert_eq!(limits(&booking).await, reloaded);

    booking.reload("[downstream.maps]\nlimit = 8\ntimeout = 500").await;
    booking.logged("line 3, `downstream.maps.timeout`").await;
    assert_eq!(limits(&booking).await, reloaded);
    assert_eq!(booking.get("/hotels/1").await.1["degraded"], json!(["recommendations"]));
}

#[tokio::test]
async fn saving_the_file_applies_it_unless_a_name_is_misspelt() {
    let mut booking = Booking::with_config("[downstream.pricing]\nlimit = 5").await;
    booking.save("[downstream.pricing]\nlimit = 6\n[inbound.booking]\nlimit = 9");
    booking.logged("downstream.pricing.limit: 5 -> 6").await;
    booking.save("[downstream.pricng]\nlimit = 7");
    booking.logged("the program has no such downstream").await;
    assert_eq!(
        limits(&booking).await,
        json!([["maps", 60], ["pricing", 6], ["recommendations", 20]])
    );
}

#[tokio::test]
async fn bookings_are_critical_pages_are_normal_and_the_admin_routes_are_not_counted() {
    let booking = Booking::with_config("[inbound.booking]\nlimit = 7").await;
    booking.get("/hotels/1").await;
    booking.send(http::Method::POST, "/bookings", r#"{"hotel": 1, "nights": 2}"#).await;
    booking.get("/admin/downstreams").await;
    let own = &booking.get("/admin/inbounds").await.1[0];
    let served = ["critical", "normal"].map(|priority| &own["priorities"][priority]["served"]);
    assert_eq!(json!([own["limit"], own["totals"]["served"], served]), json!([7, 2, [1, 1]]));
}

#[tokio::test]
async fn the_sample_config_loads() {
    let booking = Booking::with_config(include_str!("../../seawall.toml")).await;
    assert_eq!(booking.get("/hotels/1/price").await.0, 200);
}

#[tokio::test]
async fn a_misspelt_downstream_gets_a_warning() {
    Booking::with_config("[downstream.pricng]").await.logged("never called name=\"pricng\"").await;
}

#[tokio::test]
async fn the_dashboard_is_there_with_or_without_a_slash() {
    let booking = Booking::start().await;
    for path in ["/admin", "/admin/"] {
        let page = booking.client.get(format!("{}{path}", booking.url)).send().await.unwrap();
        assert!(page.text().await.unwrap().contains("<title>Seawall</title>"));
    }
}
