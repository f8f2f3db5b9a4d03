//! The integrations, on loopback sockets with the real libraries.

mod admin;
mod blame;
mod blame_grpc;
mod clients;
mod downstream;
mod endpoints;
mod game_day;
mod grpc;
mod grpc_retries;
mod inbound;
mod inbound_grpc;
mod keyed;
mod middleware;
mod rates;
mod recording;
mod resending;
mod router;
mod stale;
