//! One rate across a fleet on a real store, as instances join and die.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use seawall::{BoxError, Boxed, Downstream, Rate, Registry};
use seawall_fleet::Fleet;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

const WINDOW: Duration = Duration::from_secs(10);
const STRETCH: Duration = Duration::from_secs(15);

/// Of the traffic, one instance takes this share and the others the rest.
const BUSIEST: f64 = 0.8;

const LEAST_USE: f64 = 0.9;
const MOST_USE: f64 = 1.05;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The store, such as redis://127.0.0.1:6379
    url: String,
    /// The fleet's calls a second
    #[arg(long, default_value_t = 200)]
    rate: u64,
    /// The traffic, as a multiple of the rate
    #[arg(long, default_value_t = 2.0)]
    load: f64,
}

type Sent = Arc<Mutex<Vec<Instant>>>;

pub(crate) fn run(options: &Options) -> Result<bool, BoxError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let fleets = [2, 5, 20].map(|instances| measure(options, instances));
    let rows = runtime.block_on(futures::future::try_join_all(fleets))?;
    println!(
        "instances | used: half have joined, all have | most in 10 s | a dead share is in use after"
    );
    rows.iter().for_each(|(row, _)| println!("{row}"));
    Ok(rows.iter().all(|&(_, is_met)| is_met))
}

/// Half of the instances start, then the rest with the busiest among them, and then that one dies.
async fn measure(options: &Options, instances: usize) -> Result<(String, bool), BoxError> {
    let (fleet, sent, rate) =
        (format!("bench-{}", fastrand::u64(..)), Sent::default(), options.rate as f64);
    let start =
        |traffic: f64| instance(options, &fleet, instances, traffic * options.load * rate, &sent);
    let used = |from: Instant, time: Duration| {
        let sent = sent.lock().expect("nothing panics");
        let count =
            sent.partition_point(|&at| at < from + time) - sent.partition_point(|&at| at < from);
        count as f64 / (rate * time.as_secs_f64())
    };
    let (half, mut uses) = (instances / 2, Vec::new());

    let mut all = (0..half).map(|_| start(1.0 / half as f64)).collect::<Result<Vec<_>, _>>()?;
    sleep(STRETCH).await;
    uses.push(used(Instant::now() - WINDOW, WINDOW));

    let small = (1.0 - BUSIEST) / (instances - 1) as f64 * options.load * rate;
    all.iter().for_each(|it| it.set_traffic(small));
    for _ in half + 1..instances {
        all.push(start(small / options.load / rate)?);
    }
    let busiest = start(BUSIEST)?;
    sleep(STRETCH).await;
    uses.push(used(Instant::now() - WINDOW, WINDOW));

    drop(busiest);
    all.iter().for_each(|it| it.set_traffic(small / (1.0 - BUSIEST)));
    let died = Instant::now();
    sleep(STRETCH).await;
    let second = Duration::from_secs(1);
    let back = (1..=100)
        .map(|tenths| second * tenths / 10)
        .find(|&it| used(died + it, second) >= LEAST_USE);

    let starts = sent.lock().expect("nothing panics").clone();
    let burst = second.div_duration_f64(WINDOW);
    let most = starts.iter().map(|&from| used(from, WINDOW) - burst).fold(0.0, f64::max);
    let row =
        format!("{instances:>9} | {:>22.3}, {:>7.3} | {most:>12.3} | {back:?}", uses[0], uses[1]);
    Ok((row, uses.iter().all(|&it| it >= LEAST_USE) && most <= MOST_USE && back.is_some()))
}

/// Dropping it is its death.
struct Instance {
    traffic: Arc<Mutex<f64>>,
    _tasks: JoinSet<()>,
}

impl Instance {
    fn set_traffic(&self, each_second: f64) {
        *self.traffic.lock().expect("nothing panics") = each_second;
    }
}

/// Its calls come at random, and it has no queue.
fn instance(
    options: &Options,
    fleet: &str,
    of: usize,
    traffic: f64,
    sent: &Sent,
) -> Result<Instance, BoxError> {
    let llm = Downstream::builder("llm").rate(Rate::per_second(options.rate));
    let (llm, registry) = (llm.fleet_share(1.0 / of as f64).build()?, Registry::new());
    registry.add(&llm)?;
    let (traffic, sent, mut tasks) =
        (Arc::new(Mutex::new(traffic)), Arc::clone(sent), JoinSet::new());
    tasks.spawn(Fleet::join(&registry, &options.url, fleet)?.run());
    let each_second = Arc::clone(&traffic);
    tasks.spawn(async move {
        let mut next = Instant::now();
        loop {
            let gap = -(1.0 - fastrand::f64()).ln() / *each_second.lock().expect("nothing panics");
            next += Duration::from_secs_f64(gap);
            sleep_until(next).await;
            let call = async {
                sent.lock().expect("nothing panics").push(Instant::now());
                Ok::<_, BoxError>(())
            };
            _ = llm.run(Boxed::new(), call).await;
        }
    });
    Ok(Instance { traffic, _tasks: tasks })
}
