//! A paused clock is never late, so these go by the real one, with attempts that are dated back.

use super::*;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// An attempt that was sent 5 s ago, and the moments of its life.
fn sent() -> (Sent, impl Fn(u64) -> Instant) {
    let at = Instant::now() - ms(5_000);
    (Sent::new(at, ms(60_000), false), move |millis| at + ms(millis))
}

fn facts(sent: &Sent, request: Option<&Watched>) -> Facts {
    sent.facts(&Latencies::new(seawall_core::internal::Clock::start()), request)
}

#[test]
fn a_look_that_is_on_time_is_a_witness() {
    let (mut sent, at) = sent();
    assert_eq!(sent.silent_for(ms(4_000), UploadState::default()), Some(at(4_000)));
    assert_eq!(sent.look(at(3_600_000), at(4_000)), None);
    assert_eq!((facts(&sent, None).witnessed, facts(&sent, None).paused), (ms(4_000), ms(0)));
    assert_eq!(sent.silent_for(ms(4_000), UploadState::default()), None);
}

#[test]
fn a_look_that_is_far_too_late_is_a_pause_and_the_silence_starts_afresh() {
    let (mut sent, at) = sent();
    assert_eq!(sent.look(at(100), at(5_000)), Some(at(5_002)));
    let Facts { paused, witnessed, .. } = facts(&sent, None);
    assert!(paused >= ms(5_000) && witnessed.is_zero());
    assert_eq!(sent.silent_for(ms(100), UploadState::default()), Some(at(100) + paused));

    let lost = sent.answered(Time::ZERO + paused + ms(7), None);
    assert_eq!((lost, sent.longest_silence()), (paused, Time::ZERO + ms(7)));
}

#[test]
fn of_an_upload_the_dependency_answers_for_its_start_and_its_longest_stop() {
    for (start, gap, silence) in [(300, 20, 300), (20, 300, 300), (20, 30, 50)] {
        let (mut sent, at) = sent();
        let (started_at, moved_at) = (Some(at(start)), Some(at(950)));
        let upload =
            UploadState { started_at, moved_at, longest_gap: ms(gap), ..Default::default() };
        assert_eq!(
            sent.answered_after_delay(Time::ZERO + ms(1_000), upload),
            ms(950 - start - gap)
        );
        assert_eq!(sent.longest_silence(), Time::ZERO + ms(silence));
    }
}

#[test]
fn a_body_is_silent_only_while_its_reader_waits() {
    let (mut sent, at) = sent();
    assert!(!sent.has_heard_since_head());
    sent.enter_body();
    assert_eq!((sent.has_heard_since_head(), facts(&sent, None).silence), (true, ms(0)));
    sent.reader_waits(Some(at(1_000)));
    assert!(!sent.has_heard_since_head() && facts(&sent, None).witnessed >= ms(4_000));
    sent.reader_waits(None);
    assert!(sent.longest_silence() >= Time::ZERO + ms(4_000));
}

#[test]
fn what_a_request_shows_depends_on_its_protocol_once_the_head_has_come() {
    let seen = |is_grpc, deadline, is_in_body| {
        let request = Watched { is_grpc, deadline, ..Watched::default() };
        let facts = facts(&Sent { is_in_body, ..sent().0 }, Some(&request));
        (facts.carried, facts.is_duplex)
    };
    assert_eq!(seen(false, None, false), (Carried::None, false));
    assert_eq!(seen(false, None, true), (Carried::Unseen, false));
    assert_eq!(seen(true, None, false), (Carried::None, false));
    assert_eq!(seen(true, None, true), (Carried::None, true));
    assert_eq!(seen(false, Some(ms(9)), true), (Carried::Deadline(ms(9)), false));
}

#[test]
fn a_reader_is_away_only_from_an_http_body_that_has_a_timer_and_that_it_does_not_wait_for() {
    let is_away = |is_grpc, is_waiting: bool, time| {
        let (mut sent, at) = sent();
        sent.time = time;
        sent.enter_body();
        sent.reader_waits(is_waiting.then(|| at(1)));
        facts(&sent, Some(&Watched { is_grpc, ..Watched::default() })).is_reader_away
    };
    assert!(is_away(false, false, ms(9)));
    assert!(!is_away(true, false, ms(9)) && !is_away(false, true, ms(9)));
    assert!(!is_away(false, false, Duration::MAX));
}

#[test]
fn a_scope_that_ends_with_its_timeout_does_not_cut_it() {
    let is_cut = |deadline| {
        let (mut sent, at) = sent();
        sent.cut_by_scope(at(deadline));
        sent.is_cut_by_scope()
    };
    assert_eq!([59_999, 60_000].map(is_cut), [true, false]);
}

#[test]
fn a_silence_in_its_body_counts_once_data_has_ended_it() {
    let (mut sent, at) = sent();
    sent.enter_body();
    sent.reader_waits(Some(at(1_000)));
    sent.reader_waits(Some(at(1_000)));
    assert_eq!(sent.longest_silence(), Time::ZERO);
    sent.reader_waits(None);
    assert!(sent.longest_silence() >= Time::ZERO + ms(4_000));
}
