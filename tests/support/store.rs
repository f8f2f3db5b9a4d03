use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use redis::FromRedisValue;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

/// A real `redis-server` on a free loopback port, or the server that `SEAWALL_TEST_STORE` names.
/// It saves nothing, so it starts empty each time.
#[derive(Debug)]
pub struct Store {
    port: u16,
    arguments: Vec<String>,
    server: Option<Child>,
    folder: TempDir,
}

impl Store {
    /// Starts one with the default settings.
    pub async fn start() -> Self {
        Self::start_with(&["--port", "PORT"]).await
    }

    /// Starts one with `arguments`, in which `PORT` stands for its port, `BUS` for a second free
    /// one, and `FILE` for an empty config file.
    pub async fn start_with(arguments: &[&str]) -> Self {
        loop {
            let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let [port, bus] = free.map(|it| it.local_addr().unwrap().port());
            let mut store = Self {
                port,
                arguments: arguments.iter().map(|it| it.replace("BUS", &bus.to_string())).collect(),
                server: None,
                folder: TempDir::new().unwrap(),
            };
            if store.launch().await {
                return store;
            }
        }
    }

    /// False if something else has taken the port.
    async fn launch(&mut self) -> bool {
        let program = std::env::var("SEAWALL_TEST_STORE").unwrap_or("redis-server".to_owned());
        std::fs::write(self.folder.path().join("FILE"), "").unwrap();
        let mut server = Command::new(program)
            .args(self.arguments.iter().map(|it| it.replace("PORT", &self.port.to_string())))
            .args(["--bind", "127.0.0.1", "--save", ""])
            .current_dir(&self.folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = tokio::process::ChildStdout::from_std(server.stdout.take().unwrap());
        self.server = Some(server);
        let mut log = BufReader::new(output.unwrap()).lines();
        loop {
            match log.next_line().await.unwrap().expect("the server stopped") {
                line if line.contains("Ready to accept") || line.contains("Sentinel ID is") => {
                    tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
                    return true;
                }
                line if line.contains("already in use") => return false,
                _ => {}
            }
        }
    }

    /// Its URL.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Its port.
    pub fn port(&self) -> String {
        self.port.to_string()
    }

    /// Kills it.
    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    /// Starts it again on the same port, empty.
    pub async fn restart(&mut self) {
        crate::eventually("the port free", async || {
            self.kill();
            self.launch().await
        })
        .await;
    }

    /// Sends it a signal, such as `STOP` or `CONT`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.server.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Runs one command whose words hold no space, and drops its reply.
    pub async fn run(&self, command: &str) {
        self.ask::<()>(&command.split_whitespace().collect::<Vec<_>>()).await;
    }

    /// Runs one command.
    pub async fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let config = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let client = redis::Client::open(self.url()).unwrap();
        let mut connection =
            client.get_multiplexed_async_connection_with_config(&config).await.unwrap();
        redis::Cmd::new().arg(words).query_async(&mut connection).await.unwrap()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.kill();
    }
}
