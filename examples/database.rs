//! Retries for a database driver, with its own error type. SQLite is busy for a moment, so the insert
//! is tried again. A broken constraint is the caller's mistake, so it is not.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode};
use seawall::{CallError, Downstream, Outcome, Retries, Wrapped};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let (path, other) = (file.path(), Connection::open(file.path())?);
    other.execute_batch("create table guests (name text unique); begin exclusive")?;

    let db = Downstream::builder("db").retry(Retries::new()).build()?;
    let sqlite = Wrapped::new().classify(|result| is_mistake(result).then_some(Outcome::Success));
    let add = |name| db.call(sqlite.clone(), move || insert(path, name));

    let (rows, ()) = tokio::try_join!(async { Ok(add("Ada").await?) }, unlock(&other, &db))?;
    println!("{rows} row added, after {} retry", db.snapshot().retries);

    let (added, attempts) = add("Ada").with_attempts().await;
    println!("{}, after {} attempt", added.unwrap_err(), attempts.count());
    assert_eq!((attempts.count(), db.snapshot().retries), (1, 1));
    Ok(())
}

fn is_mistake(result: &Result<usize, CallError<rusqlite::Error>>) -> bool {
    let Err(CallError::Failed(error)) = result else { return false };
    error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation)
}

async fn insert(path: &Path, name: &str) -> rusqlite::Result<usize> {
    let connection = Connection::open(path)?;
    // SQLite's own wait for a lock would block the thread.
    connection.busy_timeout(Duration::ZERO)?;
    connection.execute("insert into guests values (?)", [name])
}

/// Ends the other connection's transaction, once it has been in the way.
async fn unlock(other: &Connection, db: &Downstream) -> anyhow::Result<()> {
    while db.totals().failures == 0 {
        tokio::task::yield_now().await;
    }
    Ok(other.execute_batch("commit")?)
}

#[test]
fn runs() -> anyhow::Result<()> {
    main()
}
