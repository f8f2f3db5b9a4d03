//! A provider with a quota that it tells only in its headers.

use std::time::UNIX_EPOCH;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use seawall_tests::secs;
use tower::Service;

use super::*;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Window,
    /// Its reset is when it will be full.
    Bucket,
    /// Its reset is when it will next have room for a call.
    Drip,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Dialect {
    Draft6,
    Draft7,
    Draft10,
    Draft12,
    GitHub,
    OpenAi,
    OpenAiTokens,
    Anthropic,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Quota {
    pub(super) kind: Kind,
    pub(super) dialect: Dialect,
    pub(super) limit: u64,
    pub(super) period: Duration,
    /// A call's way there and back each take from half of this to all of it.
    pub(super) delay: Duration,
}

/// A request's body is its cost, which is 1 unless the dialect counts tokens.
#[derive(Clone)]
pub(super) struct Provider(Quota, Instant, Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    spent: f64,
    at: f64,
    served: u64,
    attempts: u64,
    refused: u64,
    rng: Option<fastrand::Rng>,
}

impl Provider {
    pub(super) fn new(quota: Quota) -> Self {
        Self(quota, Instant::now(), Arc::default())
    }

    /// The cost that it served, the attempts that came, and those that it refused.
    pub(super) fn counts(&self) -> (u64, u64, u64) {
        let books = self.2.lock().unwrap();
        (books.served, books.attempts, books.refused)
    }

    fn delay(&self) -> Duration {
        let mut books = self.2.lock().unwrap();
        let rng = books.rng.get_or_insert_with(|| fastrand::Rng::with_seed(1));
        self.0.delay.mul_f64(0.5 + rng.f64() / 2.0)
    }

    fn answer(&self, cost: u64) -> Response<String> {
        let (Quota { kind, limit, period, .. }, books) = (self.0, &mut *self.2.lock().unwrap());
        let (now, period, whole) =
            (self.1.elapsed().as_secs_f64(), period.as_secs_f64(), limit as f64);
        books.spent = match kind {
            Kind::Window if (now / period).floor() > (books.at / period).floor() => 0.0,
            Kind::Window => books.spent,
            _ => (books.spent - (now - books.at) * whole / period).max(0.0),
        };
        let fits = books.spent + cost as f64 <= whole + 1e-9;
        books.spent += if fits { cost as f64 } else { 0.0 };
        books.served += if fits { cost } else { 0 };
        (books.at, books.attempts, books.refused) =
            (now, books.attempts + 1, books.refused + u64::from(!fits));
        let reset = match kind {
            Kind::Window => period - now % period,
            Kind::Bucket => books.spent * period / whole,
            Kind::Drip => (books.spent + 1.0 - whole).max(0.0) * period / whole,
        };
        let status = match self.0.dialect {
            _ if fits => 200,
            Dialect::GitHub => 403,
            _ => 429,
        };
        let headers = self.headers((whole - books.spent + 1e-9) as u64, reset, now);
        let response =
            headers.iter().fold(Response::builder(), |it, (name, value)| it.header(name, value));
        response.status(status).body(String::new()).unwrap()
    }

    fn headers(&self, left: u64, reset: f64, now: f64) -> Vec<(String, String)> {
        let (Quota { limit, period, .. }, t) = (self.0, reset.ceil());
        let (now, then) = (1_700_000_000 + now as u64, 1_700_000_000 + (now + reset).ceil() as u64);
        let date = ("date".to_owned(), httpdate::fmt_http_date(UNIX_EPOCH + secs(now)));
        let three = |name: &str, reset: String| {
            let values =
                [("limit", limit.to_string()), ("remaining", left.to_string()), ("reset", reset)];
            values
                .map(|(part, value)| (name.replace('*', part), value))
                .into_iter()
                .chain([date.clone()])
                .collect()
        };
        let one = |value: String| vec![("ratelimit".to_owned(), value)];
        let policy =
            ("ratelimit-policy".to_owned(), format!(r#""a";q={limit};w={}"#, period.as_secs()));
        let millis = format!("{}ms", (reset * 1e3).ceil());
        match self.0.dialect {
            Dialect::Draft6 => three("ratelimit-*", t.to_string()),
            Dialect::Draft7 => one(format!("limit={limit}, remaining={left}, reset={t}")),
            Dialect::Draft10 => one(format!(r#""a";r={left};t={t}"#)),
            Dialect::Draft12 => [one(format!(r#""a";a={left};w={t}"#)), vec![policy]].concat(),
            Dialect::GitHub => three("x-ratelimit-*", then.to_string()),
            Dialect::OpenAi => three("x-ratelimit-*-requests", millis),
            Dialect::OpenAiTokens => three("x-ratelimit-*-tokens", millis),
            Dialect::Anthropic => {
                let moment = humantime::format_rfc3339(UNIX_EPOCH + secs(then));
                three("anthropic-ratelimit-requests-*", moment.to_string())
            }
        }
    }
}

impl Service<Request<u64>> for Provider {
    type Response = Response<String>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<String>, BoxError>>;

    fn poll_ready(
        &mut self,
        _: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Result<(), BoxError>> {
        Ok(()).into()
    }

    fn call(&mut self, request: Request<u64>) -> Self::Future {
        let provider = self.clone();
        async move {
            sleep(provider.delay()).await;
            let response = provider.answer(*request.body());
            sleep(provider.delay()).await;
            Ok(response)
        }
        .boxed()
    }
}
