//! The order in which listeners hear of events.

use std::sync::{Arc, mpsc};

use seawall_core::internal::Outbox;

#[test]
fn an_event_that_a_listener_causes_waits_its_turn_and_a_panic_stops_nothing() {
    let outbox = Arc::new(Outbox::new(vec![Arc::new(|_: &u8| panic!("told to"))]));
    let (same, (hear, heard)) = (Arc::downgrade(&outbox), mpsc::channel());
    outbox.listen(Arc::new(move |&event| {
        if event == 1 {
            let outbox = same.upgrade().unwrap();
            outbox.post([3]);
            outbox.deliver(|_| {});
        }
        hear.send(event).unwrap();
    }));

    outbox.post([1, 2]);
    outbox.deliver(|_| {});
    outbox.post([4]);
    outbox.deliver(|_| {});
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), [1, 2, 3, 4]);
}
