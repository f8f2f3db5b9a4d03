//! Endpoints that serve only while the others cannot.

use http::{Request, Response};
use seawall::HttpClient;
use tower::{ServiceExt, service_fn};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_standby_takes_over_within_a_second_and_hands_back() {
    let (plain, patient) = (
        || Downstream::new("maps"),
        || Downstream::builder("maps").retry(Retries::new()).build().unwrap(),
    );
    for maps in [retrying, plain, patient] {
        for (seed, death) in [(1, Do::ERR), (2, Do::Fail(ms(50))), (3, Do::Hang)] {
            fastrand::seed(seed);
            let (maps, standby) = (maps(), Replica::new(Do::Succeed(ms(5))));
            let (primaries, endpoints) = replicas([HEALTHY; 2]);
            let client = balance(&maps, &endpoints.standby([("spare", standby.clone())]));
            offer(&client, secs(5)).await.await;
            assert_eq!(standby.calls(), 0);

            primaries.iter().for_each(|it| it.set(death));
            drop(offer(&client, secs(1)).await);
            let fates = offer(&client, secs(20)).await.await;
            let taken = share(&fates, |it| it.is_ok && it.took < ms(100));
            assert!(taken > 0.98, "{death:?}: {taken}");

            primaries.iter().for_each(|it| it.set(HEALTHY));
            drop(offer(&client, secs(25)).await);
            let calls = standby.calls();
            let fates = offer(&client, secs(5)).await.await;
            assert_eq!((standby.calls(), share(&fates, |it| it.is_ok)), (calls, 1.0), "{death:?}");
            assert_eq!(maps.totals().opened, 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_holds_for_the_endpoint_that_gave_it_and_no_other() {
    for status in [429, 503] {
        let answering = |status: u16| {
            service_fn(move |_: Request<String>| async move {
                let response = Response::builder().status(status).header("retry-after", "20");
                response.body(String::new())
            })
        };
        let endpoints = Endpoints::new([("main", answering(status))]);
        let endpoints = endpoints.standby([("spare", answering(200))]);
        let (client, start) =
            (retrying().balance(HttpClient::new(), endpoints.clone()), Instant::now());
        for _ in 0..1_000 {
            let response = client.clone().oneshot(Request::default()).await.unwrap();
            assert_eq!(response.extensions().get::<Attempts>().unwrap().endpoint(), Some("spare"));
            sleep(ms(5)).await;
        }
        assert_eq!(start.elapsed(), secs(5));
        assert!(endpoints.snapshot()[0].attempts <= 5, "{:?}", endpoints.snapshot());
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_primary_at_all_the_standby_serves() {
    let endpoints = Endpoints::default().standby([("spare", Replica::new(HEALTHY))]);
    let fates = offer(&balance(&retrying(), &endpoints), secs(1)).await.await;
    assert_eq!(share_of(&fates, "spare"), 1.0);
}

#[tokio::test(start_paused = true)]
async fn it_takes_over_from_a_hang_though_it_is_far_slower_or_nothing_has_ever_succeeded() {
    for (warm_up, takes) in [(secs(5), ms(300)), (secs(0), ms(5))] {
        let maps = Downstream::builder("maps").retry(Retries::new()).build().unwrap();
        let ([primary], endpoints) = replicas([HEALTHY]);
        let client =
            balance(&maps, &endpoints.standby([("spare", Replica::new(Do::Succeed(takes)))]));
        offer(&client, warm_up).await.await;
        primary.set(Do::Hang);
        drop(offer(&client, secs(1)).await);
        let fates = offer(&client, secs(8)).await.await;
        assert_eq!(share(&fates, |it| it.is_ok && it.took == takes), 1.0, "{takes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_long_ago_does_not_keep_it_from_taking_a_retry_at_once() {
    let (([primary], endpoints), standby) = (replicas([Do::ERR]), Replica::new(Do::ERR));
    let client = balance(&retrying(), &endpoints.standby([("spare", standby.clone())]));
    client.clone().oneshot(()).await.unwrap_err();
    [&primary, &standby].iter().for_each(|it| it.set(Do::OK));
    offer(&client, secs(20)).await.await;
    primary.set(Do::ERR);
    let start = Instant::now();
    assert!(client.oneshot(()).await.is_ok() && start.elapsed().is_zero());
}
