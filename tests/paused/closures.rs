//! `Downstream::call`, with each kind of error.

use std::cell::Cell;
use std::io;

use seawall::{
    CallError, Downstream, DownstreamBuilder, Outcome, Reason, Rejected, Retries, Scope, TimedOut,
    Typed, Wrapped,
};
use seawall_tests::{HOUR, ms, results, secs};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Status};

fn retrying() -> DownstreamBuilder {
    Downstream::builder("db").timeout(secs(1)).retry(Retries::new())
}

/// Counts an attempt, and gives its number.
fn next(attempts: &Cell<u32>) -> u32 {
    attempts.set(attempts.get() + 1);
    attempts.get()
}

#[tokio::test(start_paused = true)]
async fn a_closure_may_borrow_and_is_run_again_after_a_failure_or_a_timeout() {
    let (db, attempts, text) = (retrying().build().unwrap(), Cell::new(0), String::from("rows"));
    let query = || async {
        match next(&attempts) {
            1 => Err("reset"),
            2 => std::future::pending().await,
            _ => Ok(text.as_str()),
        }
    };
    let (result, took) = db.call(Wrapped::new(), query).with_attempts().await;
    assert_eq!((result.unwrap(), took.count(), took.endpoint()), ("rows", 3, None));
    assert_eq!((results(db.breaker()), db.snapshot().retries), ((1, 2), 2));
}

#[tokio::test(start_paused = true)]
async fn each_ending_has_its_own_variant_and_a_rejection_calls_nothing() {
    let db = Downstream::builder("db").timeout(secs(1)).limit(1).build().unwrap();
    let failed = db.call(Wrapped::new(), || async { Err::<(), _>(7) }).await;
    assert!(matches!(failed, Err(CallError::Failed(7))));

    let hung = db.call(Wrapped::new(), std::future::pending::<Result<(), u8>>);
    let never = || async { unreachable!("it was rejected") as Result<(), u8> };
    let (hung, (rejected, took)) =
        futures::join!(hung, db.call(Wrapped::new(), never).with_attempts());
    assert!(matches!(hung, Err(CallError::TimedOut(_))));
    assert!(matches!(rejected, Err(CallError::Rejected(it)) if it.reason() == Reason::Full));
    assert_eq!(took.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn nothing_happens_before_the_first_poll_or_after_a_drop() {
    let (db, attempts) = (retrying().build().unwrap(), Cell::new(0));
    let query = || {
        next(&attempts);
        std::future::pending::<Result<(), u8>>()
    };
    let call = db.call(Wrapped::new(), query);
    sleep(secs(5)).await;
    assert_eq!((attempts.get(), db.snapshot().bulkhead.in_flight), (0, 0));
    timeout(ms(900), call).await.unwrap_err();
    sleep(secs(5)).await;
    assert_eq!((attempts.get(), db.snapshot().bulkhead.in_flight), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn review_narrows_what_is_run_again() {
    let db = retrying().build().unwrap();
    let protocol = Wrapped::new().review(|result: &Result<(), _>, verdict| match result {
        Err(CallError::TimedOut(_)) => verdict.with_retry(false),
        Err(CallError::Failed("constraint")) => Outcome::Success.into(),
        _ => verdict,
    });
    for (error, attempts) in [(None, 1), (Some("constraint"), 1), (Some("busy"), 3)] {
        let query = || async move {
            sleep(if error.is_some() { ms(1) } else { HOUR }).await;
            error.map_or(Ok(()), Err)
        };
        let (result, took) = db.call(protocol.clone(), query).with_attempts().await;
        assert_eq!((result.is_err(), took.count()), (true, attempts), "{error:?}");
    }
    assert_eq!(results(db.breaker()), (1, 4));
}

#[tokio::test(start_paused = true)]
async fn a_scope_bounds_all_the_attempts() {
    let (db, start) = (retrying().build().unwrap(), Instant::now());
    let call = db.call(Wrapped::new(), std::future::pending::<Result<(), u8>>);
    let (result, took) = Scope::new().timeout(ms(1_500)).run(call.with_attempts()).await;
    assert!(matches!(result, Err(CallError::TimedOut(_))));
    assert_eq!((took.count(), start.elapsed()), (2, ms(1_500)));
}

#[tokio::test(start_paused = true)]
async fn the_question_mark_takes_it_into_anyhow_with_its_cause() {
    async fn read(db: &Downstream, time: std::time::Duration) -> anyhow::Result<()> {
        let query = || async {
            sleep(time).await;
            Err(io::Error::from(io::ErrorKind::BrokenPipe))
        };
        Ok(db.call(Wrapped::new(), query).await?)
    }
    let db = retrying().build().unwrap();
    let error = read(&db, ms(1)).await.unwrap_err();
    assert!(error.chain().any(<dyn std::error::Error>::is::<io::Error>));
    assert_eq!(error.to_string(), "broken pipe");
    let error = read(&db, HOUR).await.unwrap_err();
    assert!(TimedOut::find(error.as_ref()).is_some());
    let error = Scope::new().timeout(ms(0)).run(read(&db, ms(1))).await.unwrap_err();
    assert_eq!(Rejected::find(error.as_ref()).unwrap().reason(), Reason::DeadlinePassed);
}

#[tokio::test(start_paused = true)]
async fn the_question_mark_takes_it_into_a_status() {
    async fn ask(db: &Downstream, time: std::time::Duration) -> Result<(), Status> {
        let query = || async {
            sleep(time).await;
            Err(Status::not_found("no such row"))
        };
        Ok(db.call(Wrapped::new(), query).await?)
    }
    let db = Downstream::builder("db").timeout(secs(1)).limit(1).build().unwrap();
    assert_eq!(ask(&db, ms(1)).await.unwrap_err().code(), Code::NotFound);
    let (hung, rejected) = futures::join!(ask(&db, HOUR), ask(&db, ms(1)));
    assert_eq!(hung.unwrap_err().code(), Code::DeadlineExceeded);
    let rejected = rejected.unwrap_err();
    assert_eq!(rejected.code(), Code::Unavailable);
    assert!(Rejected::find(&rejected).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_typed_status_is_judged_by_its_code_and_its_pushback() {
    for (code, pushback, attempts, failures) in [
        (Code::NotFound, None, 1, 0),
        (Code::Unavailable, None, 3, 3),
        (Code::Unavailable, Some("-1"), 1, 1),
        (Code::Unavailable, Some("700"), 3, 3),
    ] {
        let (db, start) = (retrying().build().unwrap(), Instant::now());
        let mut status = Status::new(code, "as told");
        if let Some(millis) = pushback {
            status.metadata_mut().insert("grpc-retry-pushback-ms", millis.parse().unwrap());
        }
        let query = || async { Err::<(), _>(status.clone()) };
        let (result, took) = db.call(Typed::<Status>::new(), query).with_attempts().await;
        assert_eq!(result.unwrap_err().code(), code);
        assert_eq!((took.count(), results(db.breaker()).1), (attempts, failures), "{code:?}");
        assert_eq!(start.elapsed() == ms(1_400), pushback == Some("700"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_typed_anyhow_error_keeps_its_context_and_can_hold_a_timeout() {
    let db = retrying().build().unwrap();
    let query = || async { Err::<(), _>(anyhow::anyhow!("reset").context("reading a row")) };
    let error = db.call(Typed::<anyhow::Error>::new(), query).await.unwrap_err();
    assert_eq!((format!("{error:#}"), db.snapshot().retries), ("reading a row: reset".into(), 2));
    let hang = std::future::pending::<anyhow::Result<()>>;
    assert!(db.call(Typed::new(), hang).await.unwrap_err().is::<TimedOut>());
}

#[test]
fn a_status_and_anyhows_error_know_a_rejection_and_a_timeout() {
    fn known<E: seawall::Rejectable + From<seawall::TimedOut>>() -> [(bool, bool); 2] {
        let rejected = E::from(seawall::Rejected::new("maps", Reason::Open));
        let timed_out = E::from(seawall::TimedOut::new(secs(1)));
        [rejected, timed_out].map(|it| (it.rejected().is_some(), it.is_timeout()))
    }
    assert_eq!(
        [known::<tonic::Status>(), known::<anyhow::Error>()],
        [[(true, false), (false, true)]; 2]
    );
}
