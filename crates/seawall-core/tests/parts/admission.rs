//! The future of a call through a gate.

use std::future::ready;
use std::sync::Arc;

use seawall_core::Outcome::{Failure, Ignored, Success};
use seawall_core::internal::Admitted;
use seawall_core::{BoxError, Boxed};

use crate::door::Door;
use crate::door::Heard::{Admit, Record, Refuse, Release};
use crate::{is_rejection, rejected};

#[tokio::test(start_paused = true)]
async fn a_call_is_judged_and_another_layers_rejection_is_not() {
    let results: [Result<u8, BoxError>; 3] = [Ok(1), Err("down".into()), Err(rejected().into())];
    for (result, outcome) in results.into_iter().zip([Success, Failure, Ignored]) {
        let door = Door::open();
        let result = Admitted::ask(Boxed::new(), &door, || ready(result)).await;
        assert_eq!(result.ok(), (outcome == Success).then_some(1));
        assert_eq!(door.heard(), [Admit, Record(outcome), Release]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lazy_call_asks_at_its_first_poll() {
    let door = Door::open();
    let lazy = || Admitted::lazy(Boxed::new(), Arc::clone(&door), ready(Ok::<_, BoxError>(1)));
    let (early, late) = (lazy(), lazy());
    assert_eq!(door.heard(), []);

    assert_eq!(early.await.unwrap(), 1);
    door.shut_for(1);
    assert!(is_rejection(late.await));
    assert_eq!(door.heard(), [Admit, Record(Success), Release, Refuse]);
}

#[tokio::test(start_paused = true)]
async fn a_loop_of_rejections_lets_other_tasks_run() {
    let door = Door::open();
    door.shut_for(1);
    let other = tokio::spawn(async {});
    for _ in 0..1_000 {
        let call = Admitted::ask(Boxed::new(), &door, || ready(Ok::<(), BoxError>(())));
        assert!(is_rejection(call.await));
    }
    assert!(other.is_finished());
}
