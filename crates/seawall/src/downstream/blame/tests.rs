use super::Blame::*;
use super::End::*;
use super::*;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// It has waited `millis`, awake, for a dependency whose slowest success took 100 ms.
fn waited(millis: u64) -> Facts {
    let time = ms(millis);
    Facts {
        elapsed: time,
        silence: time,
        witnessed: time,
        slowest: Some(ms(100)),
        ..Facts::default()
    }
}

#[test]
fn a_caller_who_leaves_counts_only_after_twice_the_slowest_and_100_ms() {
    assert_eq!([199, 200].map(|it| whose_fault(Abandoned, &waited(it))), [Caller, Dependency]);
    let quick = |millis| Facts { slowest: Some(ms(1)), ..waited(millis) };
    assert_eq!([99, 100].map(|it| whose_fault(Abandoned, &quick(it))), [Caller, Dependency]);
}

#[test]
fn nothing_is_overdue_that_was_overtaken_or_unwitnessed_or_has_nothing_to_go_by() {
    let long = waited(9_000);
    for facts in [
        Facts { is_overtaken: true, ..long },
        Facts { witnessed: ms(199), ..long },
        Facts { slowest: None, ..long },
    ] {
        assert_eq!(whose_fault(Abandoned, &facts), Caller, "{facts:?}");
        assert_eq!(whose_fault(TimedOut, &facts), Dependency, "{facts:?}");
    }
}

#[test]
fn a_reported_timeout_counts_unless_it_may_be_the_callers_deadline() {
    let deadline = |millis| Carried::Deadline(ms(millis));
    for (carried, millis, fault) in [
        (Carried::None, 20, Dependency),
        (Carried::Unseen, 100, Caller),
        (Carried::Unseen, 101, Dependency),
        (deadline(150), 150, Caller),
        (deadline(300), 150, Caller),
        (deadline(302), 150, Dependency),
        (deadline(200), 1, Caller),
        (deadline(201), 1, Dependency),
        (deadline(200), 200, Dependency),
    ] {
        let facts = Facts { carried, ..waited(millis) };
        assert_eq!(whose_fault(ReportedTimeout, &facts), fault, "{facts:?}");
        assert_eq!(whose_fault(ReportedTimeout, &Facts { slowest: None, ..facts }), Dependency);
    }
}

#[test]
fn an_upload_that_broke_or_is_awaited_explains_every_end_that_is_about_time() {
    for end in [TimedOut, ReportedTimeout, Abandoned] {
        assert_eq!(whose_fault(end, &Facts { is_upload_awaited: true, ..waited(900) }), Upload);
        assert_eq!(whose_fault(end, &Facts { has_upload_broken: true, ..waited(900) }), Upload);
    }
    assert_eq!(whose_fault(Failed, &Facts { has_upload_broken: true, ..waited(1) }), Upload);
}

#[test]
fn a_failure_is_the_uploads_only_if_that_stalled_for_100_ms_and_half_the_time() {
    for (uploading, millis, fault) in
        [(0, 99, Dependency), (0, 100, Upload), (501, 1_000, Dependency), (500, 1_000, Upload)]
    {
        let facts = Facts { elapsed: ms(millis), ..waited(millis - uploading) };
        assert_eq!(whose_fault(Failed, &Facts { is_upload_awaited: true, ..facts }), fault);
        assert_eq!(whose_fault(Failed, &facts), Dependency);
        let duplex = Facts { is_upload_awaited: true, is_duplex: true, ..facts };
        assert_eq!(whose_fault(Failed, &duplex), Dependency);
    }
}

#[test]
fn a_timeout_counts_only_if_enough_of_the_time_was_the_dependencys() {
    for (lost, slowest, counts) in [
        (100, Some(2_000), true),
        (101, Some(2_000), false),
        (500, Some(499), true),
        (500, Some(500), false),
        (500, None, true),
        (501, None, false),
        (800, Some(100), true),
        (801, Some(100), false),
    ] {
        let (elapsed, slowest) = (ms(1_000), slowest.map(ms));
        let facts = Facts { elapsed, slowest, ..waited(1_000 - lost) };
        let faults = [Facts { uploading: ms(lost), ..facts }, Facts { paused: ms(lost), ..facts }]
            .map(|facts| whose_fault(TimedOut, &facts));
        assert_eq!(faults, if counts { [Dependency; 2] } else { [Upload, Process] }, "{lost}");
    }
}

#[test]
fn a_timeout_that_the_deadline_cut_short_never_counts() {
    assert_eq!(whose_fault(TimedOut, &Facts { is_short: true, ..waited(900) }), Caller);
}

#[test]
fn a_librarys_timeout_of_a_body_that_nobody_was_reading_never_counts() {
    assert_eq!(
        whose_fault(ReportedTimeout, &Facts { is_reader_away: true, ..waited(900) }),
        Caller
    );
}

#[test]
fn what_a_scope_ends_counts_only_if_it_was_overdue_or_had_half_its_time_and_more_than_ever() {
    for (usual, millis, slowest, fault) in [
        (10_000, 199, Some(100), Caller),
        (10_000, 200, Some(100), Dependency),
        (300, 149, Some(100), Caller),
        (300, 150, Some(100), Dependency),
        (300, 150, Some(150), Caller),
        (300, 150, None, Dependency),
        (300, 149, None, Caller),
    ] {
        let facts = Facts { cut_from: Some(ms(usual)), slowest: slowest.map(ms), ..waited(millis) };
        for end in [Failed, TimedOut, ReportedTimeout, Abandoned] {
            assert_eq!(whose_fault(end, &facts), fault, "{end:?} {facts:?}");
        }
    }
}
