//! The fallbacks around a service that answers as each request says.

mod handlers;
mod last_good;

use std::time::Duration;

use seawall_core::protocol::ByClosure;
use seawall_core::{BoxError, Boxed, Outcome, Reason, Rejected, TimedOut};
use seawall_fallback::FallbackCounter;
use tower::{Service, service_fn};

/// What the service does with a request.
#[derive(Clone, Copy, Debug)]
enum Do {
    Answer(&'static str),
    AnswerLate(&'static str),
    Fail(&'static str),
    Reject,
    TimeOut,
}

type Answer = Result<&'static str, BoxError>;

fn backend() -> impl Service<Do, Response = &'static str, Error = BoxError, Future: Send> + Clone {
    service_fn(async |request| match request {
        Do::Answer(text) => Ok(text),
        Do::AnswerLate(text) => {
            tokio::time::sleep(secs(1)).await;
            Ok(text)
        }
        Do::Fail(text) => Err(text.into()),
        Do::Reject => Err(Rejected::new("test", Reason::Full).into()),
        Do::TimeOut => Err(TimedOut::new(secs(1)).into()),
    })
}

/// The answer "busy" is a failure and "odd" is ignored, and the error "gone" is a success.
fn protocol() -> Boxed<ByClosure<Boxed, &'static str>> {
    Boxed::new().classify(|result: &Answer| match result {
        Ok("busy") => Some(Outcome::Failure),
        Ok("odd") => Some(Outcome::Ignored),
        Err(error) if error.to_string() == "gone" => Some(Outcome::Success),
        _ => None,
    })
}

/// The answer, or the error's text after a `!`.
fn text(answer: Answer) -> String {
    answer.map_or_else(|error| format!("!{error}"), str::to_owned)
}

fn counts(counter: &FallbackCounter) -> (u64, u64) {
    (counter.answered(), counter.unanswered())
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
