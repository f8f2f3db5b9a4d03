use seawall_core::internal::Quota;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn quota(id: u64, remaining: u64) -> Quota {
    Quota { id, unit: Unit::Calls, remaining, reset: 10 * SECOND, limit: None, window: None }
}

fn answer(provider: &Arc<Provider>, quotas: &[Quota], is_complete: bool, now: Instant) {
    let notice = Notice { quotas: quotas.to_vec(), refusal: None, is_complete };
    provider.send(1, now).end(Some(&notice), now);
}

fn known(provider: &Provider) -> Vec<(u64, u64)> {
    provider.0.lock().allowances.iter().map(|it| (it.quota().id, it.quota().remaining)).collect()
}

#[test]
fn a_cost_is_held_against_the_quota_until_its_call_ends() {
    let (provider, now) = (Arc::default(), Instant::now());
    answer(&provider, &[Quota { unit: Unit::Cost, ..quota(0, 100) }], true, now);
    let wait = || provider.wait(Need { cost: 60, has_waited: false }, now);
    let flight = provider.send(60, now);
    assert_eq!(wait(), 10 * SECOND);
    flight.end(None, now);
    assert_eq!(wait(), Duration::ZERO);
}

#[test]
fn a_quota_that_is_not_listed_is_kept_only_while_it_may_still_hold_calls_back() {
    for (listed, is_complete, after, expected) in [
        (&[quota(2, 4)][..], true, 1, &[(1, 0), (2, 4)][..]),
        (&[quota(3, 9)], true, 1, &[(1, 0), (3, 9)]),
        (&[quota(3, 9)], true, 10, &[(3, 9)]),
        (&[], true, 1, &[(1, 0), (2, 4)]),
        (&[], false, 11, &[(1, 0), (2, 4)]),
        (&[], true, 11, &[]),
    ] {
        let (provider, start) = (Arc::default(), Instant::now());
        answer(&provider, &[quota(1, 0), quota(2, 5)], true, start);
        assert_eq!(
            [start, start + 10 * SECOND].map(|now| provider.remaining(now)),
            [Some(0), None]
        );
        answer(&provider, listed, is_complete, start + after * SECOND);
        assert_eq!(known(&provider), expected, "{listed:?} after {after} s");
    }
}

#[test]
fn only_so_many_quotas_are_followed() {
    let provider = Arc::default();
    answer(&provider, &Vec::from_iter((0..100).map(|id| quota(id, 5))), true, Instant::now());
    assert_eq!(known(&provider).len(), MOST_ALLOWANCES);
}

#[test]
fn a_rate_that_a_refusal_tells_paces_the_line_and_then_everyone_until_a_quota_is_listed() {
    let (provider, start) = (Arc::<Provider>::default(), Instant::now());
    let refuse = |now| {
        let spent = Quota { reset: SECOND, limit: Some(10), window: Some(10), ..quota(0, 0) };
        let notice = Notice { quotas: vec![spent], refusal: Some(SECOND), is_complete: false };
        provider.send(1, now).end(Some(&notice), now);
    };
    let waits = |now| {
        let wait = |has_waited| provider.wait(Need { cost: 1, has_waited }, now);
        [false, true].map(|it| (wait(it).as_secs_f64() * 10.0).round() / 10.0)
    };
    refuse(start);
    assert_eq!(waits(start + SECOND), [0.0, 0.5]);
    refuse(start + 2 * SECOND);
    assert_eq!(waits(start + 3 * SECOND), [0.5, 0.5]);
    answer(&provider, &[quota(0, 5)], true, start + 3 * SECOND);
    assert_eq!(waits(start + 3 * SECOND), [0.0, 0.0]);
}
