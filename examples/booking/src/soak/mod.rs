//! The service under ten times the replay's load, while everything that can go wrong does.

mod chaos;
mod load;
mod wire;

use std::time::Duration;

use http::Request;
use seawall::{BoxError, Config, State};
use tokio::time::{Instant, sleep};

use self::chaos::Chaos;
use self::load::Answers;
use self::wire::Condition;
use crate::backends::Backends;
use crate::protect::{self, Downstreams};
use crate::{app, net};

/// Far longer than any answer or recovery should take.
const PATIENCE: Duration = Duration::from_secs(60);

/// Room for tables that grow to a peak and stay there. Over ten minutes it is under a byte a call.
const MOST_HEAP_GROWTH: usize = 512 * 1024;

const FILES_NEEDED: u64 = 4096;

/// Runs the booking service under load and random faults, and checks that nothing is lost or leaked.
#[derive(Debug, clap::Parser)]
pub struct Options {
    /// How long to send the load
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Chooses the faults and the reloads
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// The first fifth of the time fills the caches, and the heap is judged from there.
pub async fn run(
    Options { seconds, seed }: Options,
    heap_bytes: fn() -> usize,
) -> Result<(), BoxError> {
    let files = rlimit::increase_nofile_limit(u64::MAX)?;
    if files < FILES_NEEDED {
        return Err(
            format!("it needs {FILES_NEEDED} file descriptors, but may open {files}").into()
        );
    }
    let downstreams =
        Downstreams::new(&Config::default(), |downstream| downstream.allow_faults(true))?;
    let (mut chaos, backends) = Chaos::new(&downstreams, Backends::start()?, seed)?;
    let own = downstreams.registry.inbound_or_new(protect::INBOUND);
    let router = app::router(downstreams.clients(&backends)?);
    let address =
        net::spawn_server(router.layer(protect::inbound(&downstreams.registry).trust_priority()))?;
    let url = format!("http://{address}");

    let (files_at_start, fifth) = (open_files()?, Duration::from_secs(seconds.into()) / 5);
    let (mut answers, mut heaps) = (Answers::default(), Vec::new());
    for time in [fifth, fifth * 4] {
        tokio::try_join!(load::send(&url, time, &mut answers), chaos.play(time))?;

        // A client's pool lets go of its dead connections only at its next call, hence twice.
        for _ in 0..2 {
            chaos.set_all(Condition::Healthy);
            until("a breaker did not close", async || {
                load::request(&net::hyper_client(), Request::get(format!("{url}/hotels/1")))
                    .await?;
                Ok(downstreams.all().iter().all(|it| it.breaker().state() == State::Closed))
            })
            .await?;
            until("a permit was not freed", async || {
                let now = own.snapshot();
                Ok(now.in_flight + now.waiting + now.uploads + now.streams == 0
                    && downstreams.all().iter().all(|it| it.bulkhead().in_flight() == 0))
            })
            .await?;
            // This closes the connections that the clients keep for later.
            chaos.set_all(Condition::Reset);
            until("a file descriptor was not closed", async || Ok(open_files()? <= files_at_start))
                .await?;
        }
        chaos.set_all(Condition::Healthy);
        heaps.push(heap_bytes());
    }

    println!("{answers}\n{chaos}");
    println!("File descriptors: {files_at_start} at the start, {} at the end.", open_files()?);
    println!(
        "Heap: {} KiB after the first fifth, {} at the end.",
        heaps[0] / 1024,
        heaps[1] / 1024
    );
    if heaps[1] > heaps[0] + MOST_HEAP_GROWTH {
        return Err("the heap grew".into());
    }
    chaos.check_that_all_was_used()?;
    println!("Every request that waited was answered, no limit was passed, and nothing is held.");
    Ok(())
}

async fn until(
    otherwise: &str,
    mut condition: impl AsyncFnMut() -> Result<bool, BoxError>,
) -> Result<(), BoxError> {
    let deadline = Instant::now() + PATIENCE;
    while !condition().await? {
        if Instant::now() > deadline {
            return Err(otherwise.into());
        }
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

fn open_files() -> Result<usize, BoxError> {
    Ok(std::fs::read_dir("/dev/fd").map_err(|error| format!("/dev/fd: {error}"))?.count())
}
