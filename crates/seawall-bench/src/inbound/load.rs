//! Open-loop load: requests arrive at random, whether or not earlier ones have been answered.

use std::net::SocketAddr;
use std::time::Duration;

use futures::future::try_join_all;
use seawall::{BoxError, Downstream, Priority, Reqwest, Scope};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep_until, timeout};
use tower::{Layer, ServiceExt};

/// A caller leaves after this long.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Caller {
    client: reqwest::Client,
    url: String,
    posts: bool,
    /// What its requests go through, if anything.
    pub(super) downstream: Option<Downstream>,
    /// The deadline that its requests carry, if any. It waits for the answer all the same.
    pub(super) deadline: Option<Duration>,
}

/// A request, with its latency if it was served.
pub(super) struct Sample {
    /// Since its stretch of load began.
    pub(super) at: Duration,
    pub(super) priority: Priority,
    pub(super) latency: Option<Duration>,
}

impl Caller {
    pub(super) fn new(address: SocketAddr, options: &super::Options) -> reqwest::Result<Self> {
        let builder = reqwest::Client::builder().no_proxy();
        let client =
            if options.http2 { builder.http2_prior_knowledge() } else { builder }.build()?;
        Ok(Self {
            client,
            url: format!("http://{address}/"),
            posts: options.post,
            downstream: None,
            deadline: None,
        })
    }

    async fn request(self, priority: Priority) -> Result<(), BoxError> {
        let request = match self.posts {
            true => self.client.post(&self.url).body("{}"),
            false => self.client.get(&self.url),
        };
        let request = match self.deadline {
            Some(time) => request.header("request-timeout-ms", time.as_millis().to_string()),
            None => request,
        };
        let response = match &self.downstream {
            None => request.header("request-priority", priority.as_str()).send().await?,
            Some(downstream) => {
                let client = downstream.layer(Reqwest::new()).propagate().layer(self.client);
                Scope::new().priority(priority).run(client.oneshot(request.build()?)).await?
            }
        };
        let status = response.status();
        response.bytes().await?;
        if status.is_success() { Ok(()) } else { Err("not served".into()) }
    }

    /// The requests a second that the server answers when it is never idle.
    pub(super) async fn capacity(&self, time: Duration) -> Result<f64, BoxError> {
        let began = Instant::now();
        let one_at_a_time = async |_| {
            let mut answered = 0_u32;
            while began.elapsed() < time {
                self.clone().request(Priority::Normal).await?;
                answered += 1;
            }
            Ok::<_, BoxError>(answered)
        };
        let answered: u32 = try_join_all((0..16).map(one_at_a_time)).await?.into_iter().sum();
        Ok(f64::from(answered) / began.elapsed().as_secs_f64())
    }

    /// Offers each priority its rate for `time`. The samples come once their requests have ended.
    pub(super) async fn offer(
        &self,
        time: Duration,
        rates: [(Priority, f64); 2],
    ) -> JoinHandle<Vec<Sample>> {
        let (began, all, mut calls) = (Instant::now(), rates[0].1 + rates[1].1, JoinSet::new());
        let mut at = Duration::ZERO;
        while at < time {
            sleep_until(began + at).await;
            let priority = rates[usize::from(fastrand::f64() * all >= rates[0].1)].0;
            let call = timeout(PATIENCE, self.clone().request(priority));
            calls.spawn(async move {
                let is_served = matches!(call.await, Ok(Ok(())));
                Sample { at, priority, latency: is_served.then(|| (began + at).elapsed()) }
            });
            at += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / all);
        }
        tokio::spawn(calls.join_all())
    }
}

/// Uploads that stop after a byte, downloads that are never read, and event streams.
pub(super) struct SlowClients {
    _stalled: Vec<TcpStream>,
    streams: Vec<TcpStream>,
}

impl SlowClients {
    pub(super) async fn connect(address: SocketAddr, each: usize) -> Result<Self, BoxError> {
        let open = async |start: &str, end: &str| {
            let send = async |_| {
                let socket = TcpSocket::new_v4()?;
                socket.set_recv_buffer_size(4096)?;
                let mut stream = socket.connect(address).await?;
                stream
                    .write_all(format!("{start} HTTP/1.1\r\nhost: a\r\n{end}").as_bytes())
                    .await?;
                Ok::<_, BoxError>(stream)
            };
            try_join_all((0..each).map(send)).await
        };
        let streams = open("GET /events", "\r\n").await?;
        let mut stalled = open("GET /download", "\r\n").await?;
        stalled.extend(open("POST /", "content-length: 9\r\n\r\n{").await?);
        Ok(Self { _stalled: stalled, streams })
    }

    /// The event streams that still get a new event.
    pub(super) async fn living(self) -> usize {
        let lives = async |mut stream: TcpStream| {
            let mut buffer = [0; 4096];
            _ = stream.read(&mut buffer).await;
            let next = timeout(2 * PATIENCE, stream.read(&mut buffer)).await;
            matches!(next, Ok(Ok(1..)))
        };
        let living = futures::future::join_all(self.streams.into_iter().map(lives)).await;
        living.into_iter().filter(|&lives| lives).count()
    }
}
