//! Watching a real file. Paused time stands still while it is read.

use std::fs;
use std::path::PathBuf;

use seawall::{Config, Registry};
use seawall_tests::Logs;
use tempfile::TempDir;

use super::*;

struct Rig {
    registry: Registry,
    pricing: Downstream,
    path: PathBuf,
    folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("seawall.toml");
        fs::write(&path, "[downstream.pricing]\nlimit = 5\n").unwrap();
        let built_in = [Downstream::builder("pricing").limit(80)];
        let registry = Registry::from_config_over(&Config::load(&path).unwrap(), built_in).unwrap();
        Self { pricing: registry.downstream("pricing").unwrap(), registry, path, folder }
    }

    fn watched() -> Self {
        let rig = Self::new();
        tokio::spawn(rig.registry.watch(&rig.path));
        rig
    }

    /// The limit, `time` after the file has come to hold `text`.
    async fn limit_after(&self, text: impl AsRef<[u8]>, time: Duration) -> usize {
        fs::write(&self.path, text).unwrap();
        sleep(time).await;
        self.pricing.bulkhead().limit()
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_is_applied_within_two_seconds_but_not_while_the_file_is_still_being_written() {
    let rig = Rig::watched();
    for part in [
        "[downstream.pricing]\n",
        "[downstream.pricing]\nlimit = 1",
        "[downstream.pricing]\nlimit = 12",
    ] {
        assert_eq!(rig.limit_after(part, ms(900)).await, 5);
    }
    assert_eq!(rig.limit_after("[downstream.pricing]\nlimit = 123", secs(2)).await, 123);
    assert_eq!(rig.registry.events().len(), 1);
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn a_swapped_link_is_a_change() {
    use std::os::unix::fs::symlink;
    let rig = Rig::watched();
    let inside = |name: &str| rig.folder.path().join(name);
    fs::remove_file(&rig.path).unwrap();
    symlink("..data/seawall.toml", &rig.path).unwrap();
    for limit in [6, 7] {
        fs::create_dir(inside(&format!("..{limit}"))).unwrap();
        fs::write(
            inside(&format!("..{limit}/seawall.toml")),
            format!("downstream.pricing.limit = {limit}"),
        )
        .unwrap();
        symlink(format!("..{limit}"), inside("..data_tmp")).unwrap();
        fs::rename(inside("..data_tmp"), inside("..data")).unwrap();
        sleep(secs(2)).await;
        assert_eq!(rig.pricing.bulkhead().limit(), limit);
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_empty_bad_or_gone_changes_nothing_and_is_logged_once() {
    let (logs, rig) = (Logs::capture(tracing::Level::ERROR), Rig::watched());
    for text in [&b""[..], b"\xef\xbb\xbf \r\n# Settings\r\n", b"[downstream.pricing", b"\xff"] {
        assert_eq!(rig.limit_after(text, secs(9)).await, 5);
    }
    fs::remove_file(&rig.path).unwrap();
    sleep(secs(9)).await;
    assert_eq!(logs.text().matches("nothing changed").count(), 5, "{}", logs.text());
    assert_eq!(rig.limit_after("[defaults]", secs(2)).await, 80);
}

#[tokio::test(start_paused = true)]
async fn an_unchanged_file_does_not_undo_set_shadow_even_if_it_is_saved_again() {
    let rig = Rig::new();
    rig.pricing.set_shadow(true);
    tokio::spawn(rig.registry.watch(&rig.path));
    let text = fs::read(&rig.path).unwrap();
    for text in [&text[..], b"", &text] {
        rig.limit_after(text, secs(5)).await;
        assert!(rig.pricing.snapshot().breaker.shadow);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_from_before_the_watch_began_is_applied() {
    let rig = Rig::new();
    rig.limit_after("downstream.pricing.limit = 9", secs(0)).await;
    tokio::spawn(rig.registry.watch(&rig.path));
    sleep(secs(2)).await;
    assert_eq!(rig.pricing.bulkhead().limit(), 9);
}

#[tokio::test(start_paused = true)]
async fn a_strict_watch_refuses_a_name_that_the_program_does_not_know() {
    let rig = Rig::new();
    tokio::spawn(rig.registry.watch(&rig.path).strict());
    for kind in ["downstream", "inbound", "pool"] {
        assert_eq!(rig.limit_after(format!("\n[{kind}.pricng]"), secs(2)).await, 5);
        let detail = rig.registry.events().pop().unwrap().detail;
        assert!(
            detail.contains(&format!("line 2, `{kind}.pricng`: the program has no such {kind}")),
            "{detail}"
        );
    }
    assert_eq!(rig.limit_after("downstream.pricing.limit = 9", secs(2)).await, 9);
}

#[tokio::test(start_paused = true)]
async fn undoing_a_bad_edit_ends_the_failure() {
    let rig = Rig::watched();
    let good = fs::read(&rig.path).unwrap();
    rig.limit_after("[downstream", secs(2)).await;
    rig.limit_after(good, secs(2)).await;
    let kinds: Vec<_> = rig.registry.events().iter().map(|it| it.kind.to_string()).collect();
    assert_eq!(kinds, ["reload_failed", "reload"]);
}
