use super::*;

const EMPTY: Backlog = Backlog { frames: 0, bytes: 0 };
const FULL: Backlog = Backlog { frames: 1, bytes: MAX_BACKLOG_BYTES };

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn error(millis: u64) -> TimedOut {
    TimedOut::new(ms(millis))
}

/// A body whose head came at the moment that is returned, with a deadline and an idle timeout in ms.
fn reading(
    side: Side,
    deadline: Option<u64>,
    idle: Option<u64>,
) -> (Reading, impl Fn(u64) -> Instant) {
    let start = Instant::now();
    let mut reading = Reading::new(side, start);
    let deadline = deadline.map(|millis| (start + ms(millis), error(millis)));
    reading.add_limit(&BodyLimit { deadline, idle: idle.map(error) });
    (reading, move |millis| start + ms(millis))
}

#[test]
fn the_stricter_of_two_limits_stands() {
    let (mut body, at) = reading(Side::Client, Some(900), Some(500));
    body.add_limit(&BodyLimit { deadline: Some((at(700), error(700))), idle: Some(error(600)) });
    assert_eq!(body.end(EMPTY), Some((at(500), &error(500))));
    body.heard(at(400));
    assert_eq!(body.end(EMPTY), Some((at(700), &error(700))));
}

#[test]
fn silence_runs_from_the_readers_wait_and_stops_for_a_full_backlog() {
    let (mut body, at) = reading(Side::Client, None, Some(500));
    assert_eq!(body.end(FULL), None);
    assert_eq!(body.end(Backlog { frames: MAX_BACKLOG_FRAMES, bytes: 0 }), None);
    body.polled(false, at(300));
    body.polled(false, at(400));
    assert_eq!((body.waiting_since(), body.end(EMPTY).unwrap().0), (Some(at(300)), at(800)));
    body.polled(true, at(700));
    assert_eq!((body.waiting_since(), body.end(EMPTY).unwrap().0), (None, at(1_200)));
}

#[test]
fn a_servers_stream_ends_if_its_client_stops_reading_and_is_not_blamed() {
    let (mut body, at) = reading(Side::Server, None, Some(500));
    assert_eq!([499, 500].map(|it| body.should_look(EMPTY, at(it))), [false, true]);
    body.polled(true, at(100));
    assert_eq!((body.end(FULL).unwrap().0, body.should_look(EMPTY, at(600))), (at(600), false));
    assert!(!body.blames_dependency(EMPTY, &error(500), at(600)));
}

#[test]
fn looks_halve_the_time_that_is_left_and_follow_data_closely() {
    let (body, at) = reading(Side::Client, Some(1_000), None);
    let next = |backlog, found, now| body.next_look(backlog, found, at(now)).unwrap();
    assert_eq!([0, 994, 996].map(|now| next(EMPTY, false, now)), [at(500), at(997), at(1_000)]);
    assert_eq!([next(EMPTY, true, 500), next(FULL, true, 500)], [at(501), at(1_000)]);
}

#[test]
fn a_reader_that_is_woken_and_stays_away_is_no_longer_waiting() {
    let (mut body, at) = reading(Side::Client, Some(1_000), None);
    body.polled(false, at(0));
    let is_gone = [500, 599, 600].map(|now| {
        body.check_reader(at(now));
        body.should_look(EMPTY, at(now))
    });
    assert_eq!(is_gone, [false, false, true]);
}

#[test]
fn a_waiting_reader_blames_the_dependency_if_it_kept_up_or_has_waited_half_the_time() {
    for (away, blames) in [
        (&[(0, 50), (850, 900)][..], true),
        (&[(0, 51), (850, 900)], false),
        (&[(0, 500)], true),
        (&[(0, 501)], false),
    ] {
        let (mut body, at) = reading(Side::Client, Some(1_000), None);
        for &(from, to) in away {
            body.polled(true, at(from));
            body.polled(false, at(to));
        }
        assert_eq!(body.blames_dependency(EMPTY, &error(1_000), at(1_000)), blames, "{away:?}");
    }
}

#[test]
fn with_no_reader_the_dependency_is_blamed_only_if_it_had_stopped_sending() {
    let (mut body, at) = reading(Side::Client, Some(1_000), None);
    let blames = |body: &Reading, frames, bytes| {
        body.blames_dependency(Backlog { frames, bytes }, &error(1_000), at(1_000))
    };
    assert_eq!([4_095, 4_096].map(|bytes| blames(&body, 1, bytes)), [true, false]);
    assert!(!blames(&body, MAX_BACKLOG_FRAMES, 0));
    body.polled(true, at(10));
    assert_eq!([0, 1].map(|bytes| blames(&body, bytes, bytes)), [true, false]);
}

#[test]
fn a_deadline_that_ends_a_stream_blames_nobody() {
    let (mut body, at) = reading(Side::Client, Some(1_000), Some(5_000));
    body.polled(false, at(0));
    assert!(body.is_stream() && !body.blames_dependency(EMPTY, &error(1_000), at(1_000)));
    assert!(body.blames_dependency(EMPTY, &error(5_000), at(5_000)));
}
