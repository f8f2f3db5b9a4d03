//! The clients.

use std::fmt;
use std::time::Duration;

use http::request::Builder;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use seawall::{BoxError, Priority};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::PATIENCE;
use crate::model::HOTELS;
use crate::net::{HyperClient, hyper_client};

/// Five pages for each price.
const REQUESTS_PER_SECOND: u32 = 1200;

/// One client in this many hangs up, after up to 20 ms.
const IMPATIENT: u32 = 10;

/// One in this many gives a deadline, of up to 50 ms.
const HURRIED: u32 = 5;

/// On a machine that cannot keep up, the load slows down at this many open requests.
const MOST_OPEN: usize = 1200;

#[derive(Debug, Default)]
pub(super) struct Answers {
    ok: u64,
    unavailable: u64,
    over_rate: u64,
    late: u64,
    hung_up: u64,
}

impl Answers {
    fn count(&mut self, answer: Option<StatusCode>) -> Result<(), BoxError> {
        *match answer {
            Some(StatusCode::OK) => &mut self.ok,
            Some(StatusCode::SERVICE_UNAVAILABLE) => &mut self.unavailable,
            Some(StatusCode::TOO_MANY_REQUESTS) => &mut self.over_rate,
            Some(StatusCode::GATEWAY_TIMEOUT) => &mut self.late,
            Some(other) => return Err(format!("a request was answered with {other}").into()),
            None => &mut self.hung_up,
        } += 1;
        Ok(())
    }
}

impl fmt::Display for Answers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ok, unavailable, over_rate, late, hung_up } = self;
        write!(
            f,
            "Requests: {ok} served, {unavailable} told 503, {over_rate} told 429, {late} told 504, and {hung_up} hung up."
        )
    }
}

/// Returns once every request has ended.
pub(super) async fn send(url: &str, time: Duration, answers: &mut Answers) -> Result<(), BoxError> {
    let (client, start, mut open) = (hyper_client(), Instant::now(), JoinSet::new());
    for number in (0..u32::MAX).take_while(|_| start.elapsed() < time) {
        sleep_until(start + Duration::from_secs(1) / REQUESTS_PER_SECOND * number).await;
        let route = if number % 6 == 0 { "/price" } else { "" };
        let head = Request::get(format!("{url}/hotels/{}{route}", fastrand::u32(HOTELS))).header(
            "request-priority",
            Priority::ALL[fastrand::usize(..Priority::ALL.len())].as_str(),
        );
        let deadline = (fastrand::u32(..HURRIED) == 0).then(|| fastrand::u32(..50));
        let head =
            deadline.into_iter().fold(head, |it, time| it.header("request-timeout-ms", time));
        let client = client.clone();
        open.spawn(async move {
            let hangs_up = fastrand::u32(..IMPATIENT) == 0;
            let wait =
                if hangs_up { Duration::from_millis(fastrand::u64(..20)) } else { Duration::MAX };
            timeout(wait, request(&client, head)).await.ok().transpose()
        });
        while let Some(ended) =
            if open.len() < MOST_OPEN { open.try_join_next() } else { open.join_next().await }
        {
            answers.count(ended??)?;
        }
    }
    open.join_all().await.into_iter().try_for_each(|answer| answers.count(answer?))
}

/// It is an error unless a whole answer comes.
pub(super) async fn request(client: &HyperClient, head: Builder) -> Result<StatusCode, BoxError> {
    let request = head.body(Empty::new())?;
    let url = request.uri().clone();
    let exchange = async {
        let (head, body) = client.request(request).await?.into_parts();
        body.collect().await?;
        Ok::<_, BoxError>(head.status)
    };
    let answer = timeout(PATIENCE, exchange).await.unwrap_or_else(|late| Err(late.into()));
    answer.map_err(|error| format!("{url} got no answer: {error:?}").into())
}
