//! The `seawall-sim` program, run as a user runs it.

mod config;
mod draws;
mod files;
mod formats;
mod model;
mod pipeline;
mod random;
mod size;

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

/// What it prints, or what it complains of.
fn sim(arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_seawall-sim")).args(arguments).output().unwrap();
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!error.contains("panicked"), "{error}");
    if output.status.success() { Ok(out) } else { Err(error) }
}

/// A new file that holds `text`.
fn file(text: impl AsRef<[u8]>) -> String {
    static FILES: AtomicU32 = AtomicU32::new(0);
    let name = format!("{}-{}", std::process::id(), FILES.fetch_add(1, Ordering::Relaxed));
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, text).unwrap();
    path.to_str().unwrap().to_owned()
}

fn scores(path: &str, options: &[&str]) -> Vec<Value> {
    let lines = sim(&[&["run", path, "--json"], options].concat()).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn shipped(name: &str) -> String {
    format!("{}/scenarios/{name}.toml", env!("CARGO_MANIFEST_DIR"))
}

fn figure(score: &Value, name: &str) -> f64 {
    score[name].as_f64().unwrap_or_else(|| panic!("no {name} in {score}"))
}

/// Four workers at twice their capacity.
const SMALL: &str = "duration_s = 300
warmup_s = 30
seeds = [1, 2, 3]

[[scenario]]
name = \"small\"
workers = 4
service_median_ms = 200
service_sigma = 0.5
arrivals_per_s = 35
timeout_ms = 3000
";
