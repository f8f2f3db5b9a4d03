//! Plays a scenario: Poisson arrivals, through real downstreams, to a modelled backend.
//!
//! The model keeps its own events, to the nanosecond, and moves tokio's paused clock along with them.

mod backend;
mod callers;

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use seawall::{Reason, State};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, advance, sleep_until};

use self::backend::Backend;
use self::callers::{Action, Call, Callers};
use crate::scenario::{MAX_CALLS, MAX_OPEN_CALLS, Phase, Scenario, Suite};
use crate::score::{Score, Tally};
use crate::subject::{Instance, Subject};
use crate::timeline::Timeline;

/// Nanoseconds since the start. Whole numbers order exactly, on any machine.
type Nanos = u64;

/// Tokio's timers fire on whole milliseconds.
const TICK: Nanos = 1_000_000;

fn nanos(seconds: f64) -> Nanos {
    (seconds * 1e9) as Nanos
}

fn seconds(time: Nanos) -> f64 {
    time as f64 / 1e9
}

struct Engine<'a> {
    scenario: &'a Scenario,
    start: Instant,
    now: Nanos,
    end: Nanos,
    /// How many phases have begun.
    phases: usize,
    next_sample: Nanos,
    next_arrival: Nanos,
    /// Arrivals draw from their own generator, so that every subject sees the same calls.
    arrivals: Rng,
    retries: Rng,
    priorities: Rng,
    instances: Vec<Instance>,
    /// Running tokio's timers takes most of a run's time, so it is left out if there are none.
    has_timers: bool,
    callers: Callers,
    backend: Backend,
    tally: Tally,
    timeline: Timeline,
}

/// Plays one scenario with one seed.
pub(crate) fn simulate(
    suite: &Suite,
    scenario: &Scenario,
    subject: &Subject,
    seed: u64,
) -> Result<(Score, Timeline), String> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime with no I/O can always be built").block_on(unconstrained(async {
        let mut rng = Rng::seed_from_u64(seed);
        let instance = |_| {
            let skew = Duration::from_secs_f64(rng.random::<f64>() * scenario.clock_skew);
            subject.instance(rng.random(), SystemTime::UNIX_EPOCH + skew)
        };
        let instances: Vec<_> = (0..scenario.limiters).map(instance).collect();
        let [arrivals, service_times, retries, priorities] =
            [(); 4].map(|()| Rng::seed_from_u64(rng.random()));
        let timeline = Timeline::new(suite.duration);
        let mut engine = Engine {
            scenario,
            start: Instant::now(),
            now: 0,
            end: nanos(suite.duration),
            phases: 0,
            next_sample: nanos(timeline.step()),
            next_arrival: Nanos::MAX,
            arrivals,
            retries,
            priorities,
            callers: Callers::new(instances.iter().map(|it| &it.downstream), scenario.retries),
            instances,
            has_timers: subject.has_timers(),
            backend: Backend::new(scenario.phases[0], service_times),
            tally: Tally::new(suite, scenario),
            timeline,
        };
        engine.run().await?;
        Ok((engine.tally.score(suite, scenario, engine.backend.doomed), engine.timeline))
    }))
}

impl Engine<'_> {
    async fn run(&mut self) -> Result<(), String> {
        loop {
            let next_phase =
                self.scenario.phases.get(self.phases).map_or(Nanos::MAX, |it| nanos(it.at));
            let next_work = self.backend.next_event();
            let next = next_phase.min(self.next_sample).min(next_work).min(self.next_arrival);
            if next > self.end && self.callers.open() == 0 {
                return Ok(());
            }
            if self.reach(next).await {
                match next {
                    now if now == next_phase => self.begin_phase(),
                    now if now == self.next_sample => self.sample(),
                    now if now == next_work => self.backend.step(),
                    _ => self.arrive(),
                }
            }
            while let Some(action) = self.callers.next_action() {
                self.handle(action);
            }
            self.check_size()?;
        }
    }

    /// Moves the clock towards `time`. False if it stopped on the way, to let timers fire.
    async fn reach(&mut self, time: Nanos) -> bool {
        let last_tick = time - time % TICK;
        if !self.has_timers || last_tick <= self.now || self.callers.open() == 0 {
            self.set_clock(time);
            return true;
        }
        // An idle runtime moves the clock by whole ticks, so it must start from one.
        self.set_clock(self.now.next_multiple_of(TICK));
        let mut alarm = pin!(sleep_until(self.start + Duration::from_nanos(last_tick)));
        poll_fn(|cx| match self.callers.poll_woken(cx) {
            Poll::Pending => alarm.as_mut().poll(cx),
            woken => woken,
        })
        .await;
        self.now = self.start.elapsed().as_nanos() as Nanos;
        false
    }

    /// `advance` moves the clock and then yields, for timers to fire. One poll does only the first.
    fn set_clock(&mut self, time: Nanos) {
        advance(Duration::from_nanos(time - self.now)).now_or_never();
        self.now = time;
    }

    fn phase(&self) -> Phase {
        self.scenario.phases[self.phases - 1]
    }

    fn begin_phase(&mut self) {
        self.phases += 1;
        self.draw_arrival();
        self.backend.begin_phase(self.now, self.phase());
    }

    /// Poisson arrivals have no memory, so a new phase can simply draw again.
    fn draw_arrival(&mut self) {
        let Phase { arrival_rate, burst, .. } = self.phase();
        let gap = nanos(self.arrivals.sample::<f64, _>(Exp1) * f64::from(burst) / arrival_rate);
        self.next_arrival = Some(self.now.saturating_add(gap.max(1)))
            .filter(|&at| at < self.end)
            .unwrap_or(Nanos::MAX);
    }

    fn arrive(&mut self) {
        let Phase { burst, active_limiters, error_rate, priorities, .. } = self.phase();
        let active = self.instances.len().min(active_limiters) as u32;
        for _ in 0..burst {
            let instance = self.arrivals.random_range(0..active) as usize;
            let fails = self.arrivals.random::<f64>() < error_rate;
            let priority =
                priorities.map(|it| it.pick(self.priorities.random())).unwrap_or_default();
            let call =
                Call { arrived: self.now, phase: self.phases - 1, instance, priority, fails };
            self.tally.arrival(seconds(self.now), call.phase, (instance, priority));
            self.timeline.arrival();
            self.callers.start(call);
        }
        self.draw_arrival();
    }

    fn handle(&mut self, action: Action) {
        match action {
            Action::Sent(fails, reply) => {
                let error_rate = self.phase().error_rate;
                let fails = fails.unwrap_or_else(|| self.retries.random::<f64>() < error_rate);
                let is_at_risk = self.tally.attempt(seconds(self.now), self.phases - 1);
                self.backend.receive(self.now, fails, is_at_risk, reply);
            }
            Action::Succeeded(call) => self.end_call(call, true),
            Action::Failed(call) => self.end_call(call, false),
            Action::Rejected(call, reason) => {
                let would_fail = call.fails || self.scenario.phases[call.phase].is_down();
                self.tally.rejection(seconds(call.arrived), reason, would_fail);
                if reason == Reason::Open {
                    self.watch_breaker(call.instance);
                }
            }
        }
    }

    fn end_call(&mut self, call: Call, succeeded: bool) {
        let latency = seconds(self.now - call.arrived);
        self.tally.end(
            seconds(call.arrived),
            call.phase,
            (call.instance, call.priority),
            latency,
            succeeded,
        );
        self.timeline.end(latency, succeeded);
        self.watch_breaker(call.instance);
    }

    fn watch_breaker(&mut self, instance: usize) {
        if self.tally.awaits_opening(seconds(self.now))
            && self.instances[instance].breaker().is_some_and(|it| it.state() != State::Closed)
        {
            self.tally.opened(seconds(self.now));
        }
    }

    fn sample(&mut self) {
        let next = self.timeline.sample(&self.instances, self.backend.in_flight());
        self.next_sample = next.map_or(Nanos::MAX, nanos).max(self.now);
    }

    /// A scenario's own size was checked when it was read. A config's queue and retries add to it.
    fn check_size(&self) -> Result<(), String> {
        let problem = if self.backend.received() as f64 > 2.0 * MAX_CALLS {
            format!("made over {} attempts", 2.0 * MAX_CALLS)
        } else if self.callers.open() as f64 > 2.0 * MAX_OPEN_CALLS {
            format!("had over {} calls open", 2.0 * MAX_OPEN_CALLS)
        } else if self.now > Nanos::MAX / 2 {
            "had a call open for centuries".to_owned()
        } else {
            return Ok(());
        };
        let name = &self.scenario.name;
        Err(format!("the scenario {name:?} {problem}: lower the downstream's `queue` or `retry`"))
    }
}
