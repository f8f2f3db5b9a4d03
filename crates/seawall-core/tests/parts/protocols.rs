//! How `Boxed` and `Typed` judge.

use std::time::Duration;

use seawall_core::Outcome::{Failure, Ignored, Success};
use seawall_core::protocol::{Judges, Replays};
use seawall_core::{BoxError, Boxed, Rejectable, Rejected, TimedOut, Typed, Verdict};

use crate::{rejected, secs};

#[derive(Debug)]
enum DbError {
    Rejected(Rejected),
    TimedOut,
    Down,
}

impl From<Rejected> for DbError {
    fn from(rejected: Rejected) -> Self {
        Self::Rejected(rejected)
    }
}

impl Rejectable for DbError {
    fn rejected(&self) -> Option<&Rejected> {
        if let Self::Rejected(rejected) = self { Some(rejected) } else { None }
    }

    fn is_timeout(&self) -> bool {
        matches!(self, Self::TimedOut)
    }
}

fn boxed_results() -> [Result<(), BoxError>; 4] {
    [Ok(()), Err("down".into()), Err(TimedOut::new(secs(1)).into()), Err(rejected().into())]
}

fn typed_results() -> [Result<(), DbError>; 4] {
    [Ok(()), Err(DbError::Down), Err(DbError::TimedOut), Err(rejected().into())]
}

#[test]
fn an_error_is_a_failure_or_a_timeout_and_a_rejection_is_neither() {
    let verdicts = [Success.into(), Failure.into(), Verdict::TIMEOUT, Ignored.into()];
    assert_eq!(boxed_results().map(|result| Boxed::new().verdict(&result)), verdicts);
    assert_eq!(typed_results().map(|result| Typed::new().verdict(&result)), verdicts);
    assert_eq!(verdicts.map(Verdict::is_timeout), [false, false, true, false]);
}

#[test]
fn a_closure_overrules_all_but_a_rejection_and_only_a_failure_stays_a_timeout() {
    let lenient = Boxed::new().classify(|_| Success);
    let verdicts = [Success, Success, Success, Ignored].map(Verdict::from);
    assert_eq!(boxed_results().map(|result| lenient.verdict(&result)), verdicts);

    let harsh = Typed::new().classify(|_| Failure);
    let verdicts = [Failure.into(), Failure.into(), Verdict::TIMEOUT, Ignored.into()];
    assert_eq!(typed_results().map(|result| harsh.verdict(&result)), verdicts);
}

#[test]
fn a_rejection_can_be_the_whole_error_type() {
    assert_eq!(Typed::<Rejected>::new().verdict(&Err::<(), _>(rejected())), Ignored.into());
    assert!(!rejected().is_timeout());
}

#[test]
fn a_failure_is_described_with_its_causes() {
    let [_, _, timed_out, rejected] = boxed_results().map(|result| Boxed::new().describe(&result));
    assert_eq!(timed_out, "the call timed out: it had not ended after 1s");
    assert!(rejected.ends_with("the bulkhead is full: it was never sent"), "{rejected}");
    assert_eq!(Typed::new().describe(&Err::<(), _>(DbError::Down)), "Down");
}

#[test]
fn neither_knows_which_requests_are_safe_to_repeat() {
    assert_eq!(Boxed::new().replay(&1, true), None);
    assert_eq!(Typed::<DbError>::new().replay(&1, true), None);
}

#[test]
fn a_retry_after_is_rounded_up_and_capped() {
    let kept = |wait| Verdict::TIMEOUT.with_retry_after(wait).retry_after();
    assert_eq!(kept(Duration::ZERO), None);
    assert_eq!(kept(Duration::from_nanos(1)), Some(Duration::from_millis(1)));
    assert_eq!(kept(Duration::MAX), Some(Duration::from_millis(u32::MAX.into())));
}
