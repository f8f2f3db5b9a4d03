//! A reload's work grows in step with the downstreams. It is counted in instructions, not timed.

use std::process::Command;

use seawall::{Bulkhead, Downstream, Pool, Registry};

const NAME: &str = "ten_times_the_downstreams_take_about_ten_times_the_work";

/// Changes the limits of `count` downstreams of each kind that were built in code, and of as many
/// that were made by a config, and then leaves them all out.
fn reload(count: usize) {
    let (registry, shared) = (Registry::new(), Bulkhead::new("shared", 1));
    let mut config = "pool.all.shared = 1\n".to_owned();
    for n in 0..count {
        let pool = Pool::builder(n).partition("only", 1).build().unwrap();
        registry.add_pool(&pool).unwrap();
        let bulkheads = [Bulkhead::new(n, 1), shared.clone(), pool.bulkhead("only").unwrap()];
        for (kind, bulkhead) in ["own", "shared", "pooled"].into_iter().zip(bulkheads) {
            let downstream = Downstream::builder(format!("{kind}{n}")).bulkhead(bulkhead).build();
            registry.add(&downstream.unwrap()).unwrap();
            config += &format!("downstream.{kind}{n}.limit = 5\n");
        }
        config += &format!("downstream.made{n}.pool = 'all'\n");
    }
    assert!(registry.apply(&config.parse().unwrap()).unwrap().len() >= 4 * count);
    assert!(registry.apply(&"".parse().unwrap()).unwrap().len() >= 3 * count);
}

/// Runs this test again under valgrind, to make one reload.
fn instructions(count: usize) -> f64 {
    let output = Command::new("valgrind")
        .args(["--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"])
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", NAME])
        .env("SEAWALL_TEST_RELOAD", count.to_string())
        .output()
        .unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{report}");
    let (_, total) = report.split_once("refs:").expect(&report);
    total.lines().next().unwrap().trim().replace(',', "").parse().unwrap()
}

#[test]
#[ignore = "needs valgrind"]
fn ten_times_the_downstreams_take_about_ten_times_the_work() {
    if let Ok(count) = std::env::var("SEAWALL_TEST_RELOAD") {
        return reload(count.parse().unwrap());
    }
    let ratio = instructions(1_000) / instructions(100);
    println!("{ratio:.2} times the instructions");
    assert!((9.0..11.0).contains(&ratio), "{ratio}");
}
