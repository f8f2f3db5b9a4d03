//! The `booking` program, run as a user runs it.

#[cfg(unix)]
mod browser;
#[cfg(unix)]
mod dashboard;
mod faults;
mod fleet;
#[cfg(unix)]
mod on_call;
mod operating;
mod process;
mod prometheus;
mod routes;
