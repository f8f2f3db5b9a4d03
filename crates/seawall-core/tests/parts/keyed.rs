//! Which key makes way for a new one.

use std::sync::Arc;

use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Activity, Sealed};
use seawall_core::{Keyable, Keyed, Reason};
use tokio::time::advance;

use crate::secs;

/// A handle whose activity is set by hand.
#[derive(Clone, Debug)]
struct Handle(u32, Arc<Mutex<Activity>>);

impl Handle {
    fn new(key: &u32) -> Self {
        Self(*key, Arc::new(Mutex::new(Activity::Idle)))
    }

    fn set(&self, activity: Activity) {
        *self.1.lock() = activity;
    }
}

impl Sealed for Handle {}

impl Keyable for Handle {
    type Snapshot = Activity;

    fn label(&self) -> &str {
        "handle"
    }

    fn take_snapshot(&self) -> Activity {
        self.activity()
    }

    fn activity(&self) -> Activity {
        *self.1.lock()
    }
}

fn sharing_an_overflow(max_keys: usize) -> Keyed<u32, u32, Handle> {
    Keyed::new(max_keys, u32::clone, Handle::new)
}

fn keyed(max_keys: usize) -> Keyed<u32, u32, Handle> {
    sharing_an_overflow(max_keys).reject_overflow()
}

fn keys(keyed: &Keyed<u32, u32, Handle>) -> Vec<u32> {
    let mut keys: Vec<_> = keyed.snapshots().into_iter().map(|(key, _)| key).collect();
    keys.sort_unstable();
    keys
}

#[test]
fn the_least_recently_used_key_makes_way_and_a_look_is_no_use() {
    let keyed = keyed(3);
    [1, 2, 3, 1].into_iter().for_each(|key| drop(keyed.lease(key).unwrap()));
    assert_eq!(keyed.get(&2).unwrap().0, 2);
    [4, 5].into_iter().for_each(|key| drop(keyed.lease(key).unwrap()));

    assert_eq!(keys(&keyed), [1, 4, 5]);
    let snapshot = keyed.snapshot();
    assert_eq!((snapshot.keys, snapshot.evicted, snapshot.overflowed), (3, 2, 0));
}

#[test]
fn a_key_is_pinned_until_its_last_lease_ends_and_then_makes_way_in_any_shard() {
    let keyed = keyed(256);
    let mut leases: Vec<_> = (0..256).map(|key| (keyed.lease(key), keyed.lease(key))).collect();
    let mut newcomers = Vec::new();
    while let Some((first, second)) = leases.pop() {
        let (old, new) = (leases.len() as u32, 1_000 + leases.len() as u32);
        assert!(keyed.lease(new).is_err());
        drop(first);
        assert!(keyed.lease(new).is_err());
        drop(second);
        newcomers.push(keyed.lease(new).unwrap());
        assert!(keyed.get(&old).is_none());
    }
}

#[test]
fn a_busy_handle_with_no_lease_is_looked_at_again() {
    let keyed = keyed(1);
    keyed.lease(1).unwrap().set(Activity::Busy);
    assert!(keyed.lease(2).is_err() && keyed.lease(2).is_err());
    keyed.get(&1).unwrap().set(Activity::Idle);
    assert!(keyed.lease(2).is_ok());
}

#[test]
fn a_key_that_was_found_pinned_keeps_its_handle_and_is_recent_once_used_again() {
    let keyed = keyed(2);
    let pinned = keyed.lease(1).unwrap();
    [2, 3].into_iter().for_each(|key| drop(keyed.lease(key).unwrap()));
    assert!(Arc::ptr_eq(&keyed.lease(1).unwrap().1, &pinned.1));
    drop(pinned);
    drop(keyed.lease(4).unwrap());
    assert_eq!(keys(&keyed), [1, 4]);
}

#[test]
fn a_pinned_key_that_is_used_again_stays_pinned_by_its_first_lease() {
    let keyed = keyed(1);
    let first = keyed.lease(1).unwrap();
    assert!(keyed.lease(2).is_err());
    drop(keyed.lease(1).unwrap());
    assert!(keyed.lease(2).is_err());
    drop(first);
    assert!(keyed.lease(2).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_tripped_handle_is_kept_until_nobody_has_asked_for_long_enough() {
    for (keyed, kept) in [(keyed(1), 600), (keyed(1).keep_tripped_for(secs(5)), 5)] {
        keyed.lease(1).unwrap().set(Activity::Tripped);
        for _ in 0..2 {
            advance(secs(kept - 1)).await;
            assert!(keyed.lease(2).is_err());
            drop(keyed.lease(1).unwrap());
        }
        assert!(keyed.lease(2).is_err());
        advance(secs(kept)).await;
        assert!(keyed.lease(2).is_ok());
    }
}

#[test]
fn the_overflow_is_made_for_the_first_key_or_given_or_refused() {
    let made = sharing_an_overflow(0);
    assert!(made.overflow().is_none());
    assert_eq!([7, 8].map(|key| made.lease(key).unwrap().0), [7, 7]);
    assert_eq!((made.overflow().unwrap().0, made.snapshot().overflowed), (7, 2));

    let given = sharing_an_overflow(0).overflow_to(Handle::new(&99));
    assert_eq!(given.lease(7).unwrap().0, 99);
    for (refusing, name) in [(keyed(0), "(overflow)"), (given.reject_overflow(), "handle")] {
        let rejected = refusing.lease(7).unwrap_err();
        assert_eq!((rejected.name(), rejected.reason()), (name, Reason::Overflow));
    }
}

#[test]
fn a_string_key_is_found_by_a_str() {
    let keyed = Keyed::new(256, String::clone, |_| Handle::new(&1));
    drop(keyed.lease("acme".to_owned()).unwrap());
    assert_eq!(["acme", "other"].map(|key| keyed.get(key).is_some()), [true, false]);
}
