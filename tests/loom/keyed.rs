use seawall::{Bulkhead, CircuitBreaker, Keyed, Outcome, Trip};

use crate::{explore, race};

fn room_for_one() -> Keyed<u32, u32, Bulkhead> {
    Keyed::new(1, u32::clone, |key| Bulkhead::new(key, 1)).reject_overflow()
}

#[test]
fn an_eviction_racing_a_lookup_never_takes_a_leased_key() {
    explore(|| {
        let keyed = room_for_one();
        drop(keyed.lease(1));
        let other = keyed.clone();
        let (old, new) = race(move || other.lease(1), || keyed.lease(2));
        assert_ne!(old.is_ok(), new.is_ok());
        assert_eq!((keyed.get(&1).is_some(), keyed.get(&2).is_some()), (old.is_ok(), new.is_ok()));
    });
}

#[test]
fn a_key_whose_last_call_ends_during_an_eviction_can_be_evicted_later() {
    explore(|| {
        let keyed = room_for_one();
        let lease = keyed.lease(1).unwrap();
        race(|| drop(lease), || drop(keyed.lease(2)));
        assert!(keyed.lease(3).is_ok());
        assert_eq!(keyed.snapshot().keys, 1);
    });
}

#[test]
fn a_key_whose_last_call_trips_it_during_an_eviction_is_kept() {
    explore(|| {
        let touchy =
            |key: &u32| CircuitBreaker::builder(key).trip(Trip::consecutive(1)).build().unwrap();
        let keyed = Keyed::new(1, u32::clone, touchy).reject_overflow();
        let lease = keyed.lease(1).unwrap();
        let fails = move || lease.try_acquire().unwrap().record(Outcome::Failure);
        assert!(race(fails, || keyed.lease(2)).1.is_err());
    });
}
