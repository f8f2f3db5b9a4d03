//! The integrations, on loopback sockets with the real libraries.

mod admin;
mod blame;
mod blame_grpc;
mod clients;
mod downstream;
mod grpc;
mod inbound;
mod inbound_grpc;
mod keyed;
mod middleware;
mod resending;
mod router;
mod stale;
