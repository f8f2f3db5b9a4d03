use std::process::Stdio;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};

const PROGRAM: &str = env!("CARGO_BIN_EXE_booking");

/// Far longer than anything here should take.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) const TOKEN: &str = "open-sesame";

/// A running `booking serve`.
pub(crate) struct Booking {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
    config: Option<NamedTempFile>,
    pub(crate) url: String,
    pub(crate) client: reqwest::Client,
}

impl Booking {
    pub(crate) async fn start() -> Self {
        Self::spawn(Command::new(PROGRAM).args(["--port", "0"])).await
    }

    pub(crate) async fn in_fleet(url: &str) -> Self {
        Self::program_in_fleet(PROGRAM, url).await
    }

    /// Runs the build of an earlier release that `.ci/mixed-fleet` names, or else this one.
    pub(crate) async fn released_in_fleet(url: &str) -> Self {
        let program = std::env::var("SEAWALL_TEST_RELEASE").unwrap_or(PROGRAM.to_owned());
        Self::program_in_fleet(&program, url).await
    }

    async fn program_in_fleet(program: &str, url: &str) -> Self {
        Self::spawn(Command::new(program).args(["serve", "--port", "0", "--fleet", url])).await
    }

    pub(crate) async fn with_config(text: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut command = Command::new(PROGRAM);
        let booking =
            Self::spawn(command.args(["serve", "--port", "0", "--config"]).arg(file.path())).await;
        Self { config: Some(file), ..booking }
    }

    pub(crate) fn save(&self, text: &str) {
        std::fs::write(self.config.as_ref().unwrap(), text).unwrap();
    }

    #[cfg(unix)]
    pub(crate) async fn reload(&self, text: &str) {
        self.save(text);
        self.signal("HUP").await;
    }

    pub(crate) async fn set_override(&self, name: &str, state: &str) -> Value {
        let request = self.client.put(format!("{}/admin/downstreams/{name}/override", self.url));
        let response = request.bearer_auth(TOKEN).json(&json!({ "state": state })).send().await;
        response.unwrap().error_for_status().unwrap().json().await.unwrap()
    }

    pub(crate) async fn inject(&self, name: &str, fault: Value) {
        let request = self.client.put(format!("{}/admin/downstreams/{name}/fault", self.url));
        request.bearer_auth(TOKEN).json(&fault).send().await.unwrap().error_for_status().unwrap();
    }

    async fn spawn(command: &mut Command) -> Self {
        command.env("SEAWALL_ADMIN_TOKEN", TOKEN);
        let command = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        let mut greeting = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut greeting).await.unwrap();
        Self {
            url: greeting.trim().strip_prefix("Listening on ").unwrap().to_owned(),
            log: BufReader::new(child.stderr.take().unwrap()).lines(),
            client: reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap(),
            config: None,
            child,
        }
    }

    pub(crate) async fn send(&self, method: Method, path: &str, body: &str) -> (u16, Value) {
        let request = self.client.request(method, format!("{}{path}", self.url));
        let response = request.body(body.to_owned()).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    pub(crate) async fn get(&self, path: &str) -> (u16, Value) {
        self.send(Method::GET, path, "").await
    }

    pub(crate) async fn fault(&self, service: &str, mode: &str) {
        let body = json!({ "mode": mode }).to_string();
        assert_eq!(self.send(Method::PUT, &format!("/faults/{service}"), &body).await.0, 200);
    }

    /// Reads the log up to a line that holds `text`.
    pub(crate) async fn logged(&mut self, text: &str) {
        let found = async { while !self.log.next_line().await.unwrap().unwrap().contains(text) {} };
        tokio::time::timeout(PATIENCE, found)
            .await
            .unwrap_or_else(|_| panic!("no {text:?} in the log"));
    }

    #[cfg(unix)]
    pub(crate) async fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }
}

/// Repeats `attempt` until it is true.
pub(crate) async fn until(what: &str, mut attempt: impl AsyncFnMut() -> bool) {
    let repeat = async {
        while !attempt().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, repeat).await.unwrap_or_else(|_| panic!("never saw {what}"));
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_stops_it_cleanly() {
    let mut booking = Booking::start().await;
    booking.get("/hotels/1").await;
    booking.signal("INT").await;
    booking.logged("stopped").await;
    assert!(booking.child.wait().await.unwrap().success());
}

#[tokio::test]
async fn a_port_in_use_is_a_clear_error() {
    let first = Booking::start().await;
    let port = first.url.rsplit(':').next().unwrap();
    let output = Command::new(PROGRAM).args(["serve", "--port", port]).output().await.unwrap();
    assert!(!output.status.success());
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains(&format!("cannot listen on port {port}"))
    );
}

#[cfg(unix)]
#[tokio::test]
async fn the_replay_stops_if_it_cannot_have_enough_files() {
    let limited = ["-c", r#"ulimit -n 256 && exec "$0" replay"#, PROGRAM];
    let output = Command::new("sh").args(limited).output().await.unwrap();
    assert!(!output.status.success());
    assert!(
        String::from_utf8(output.stderr).unwrap().contains("file descriptors, but may open 256")
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn it_raises_its_soft_limit_on_files() {
    let limited = ["-c", r#"ulimit -Sn 256 && exec "$0" --port 0"#, PROGRAM];
    let booking = Booking::spawn(Command::new("sh").args(limited)).await;
    let limits =
        std::fs::read_to_string(format!("/proc/{}/limits", booking.child.id().unwrap())).unwrap();
    let files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let soft_and_hard: Vec<_> = files.split_whitespace().collect();
    assert_eq!(soft_and_hard[0], soft_and_hard[1]);
}
