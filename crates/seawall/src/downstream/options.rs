//! The settings that must see a request, and so belong to a layer and not to its downstream.

/// Gives them to a type whose last parameters are `P` and `C`, and which has a `map_replay`.
macro_rules! request_options {
    ($name:ident $(<$service:ident>)?) => {
        impl<$($service,)? P: seawall_core::Protocol> $name<$($service,)? P> {
            /// Has `copy` say which requests are safe to send again, by copying them. Under `Boxed` and
            /// `Typed`, nothing is [retried](crate::DownstreamBuilder::retry) without this. Under an HTTP protocol, follow it with
            /// [`watch_requests`](Self::watch_requests).
            pub fn replay_with<Req>(
                self,
                copy: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static,
            ) -> $name<$($service,)? P, crate::retry::ReplayWith<Req>> {
                self.map_replay(|_| crate::retry::ReplayWith::new(copy))
            }
        }

        impl<$($service,)? P, Req> $name<$($service,)? P, crate::retry::Marked<Req, crate::retry::ReplayByProtocol, true>> {
            /// The same, after [`hedge_if`](Self::hedge_if).
            pub fn replay_with(
                self,
                copy: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static,
            ) -> $name<$($service,)? P, crate::retry::Marked<Req, crate::retry::ReplayWith<Req>, true>> {
                self.map_replay(|marked| marked.over(crate::retry::ReplayWith::new(copy)))
            }
        }

        impl<$($service,)? P, Req> $name<$($service,)? P, crate::retry::Costed<Req>> {
            /// The same, after [`cost`](Self::cost).
            pub fn replay_with(
                self,
                copy: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static,
            ) -> $name<$($service,)? P, crate::retry::Costed<Req, crate::retry::ReplayWith<Req>>> {
                self.map_replay(|costed| crate::retry::Costed(crate::retry::ReplayWith::new(copy), costed.1))
            }
        }

        #[cfg(feature = "grpc")]
        impl<$($service,)? C> $name<$($service,)? crate::GrpcClient, C> {
            /// Says which gRPC methods are safe to [retry](crate::DownstreamBuilder::retry). Each is a path
            /// such as `/shop.Pricing/Quote`, or `/shop.Pricing` for all of a service's.
            ///
            /// Their requests are [recorded](crate::Retries::record_limit) as they are sent. A call is not
            /// retried once its response's headers have come, or its request has outgrown the recording.
            pub fn retry_methods(
                self,
                methods: impl IntoIterator<Item: AsRef<str>>,
            ) -> $name<$($service,)? crate::GrpcClient, crate::retry::Marked<seawall_http::internal::GrpcRequest, C, false>> {
                self.map_replay(|inner| crate::retry::Marked::new(crate::retry::by_method(methods), inner))
            }
        }

        impl<$($service,)? P, C> $name<$($service,)? P, C> {
            /// Has `is_safe` mark more requests as safe to [hedge](crate::DownstreamBuilder::hedge), and so
            /// to retry. Under an HTTP protocol GET, HEAD and OPTIONS already are, unless `replay_with` does
            /// the copying. Under `Boxed` and `Typed` it also takes `replay_with`.
            pub fn hedge_if<Req>(
                self,
                is_safe: impl Fn(&Req) -> bool + Send + Sync + 'static,
            ) -> $name<$($service,)? P, crate::retry::Marked<Req, C, true>> {
                self.map_replay(|inner| crate::retry::Marked::new(is_safe, inner))
            }

            /// Has `cost` estimate what a request costs. Each of its attempts is charged that against the
            /// [`cost_rate`](crate::DownstreamBuilder::cost_rate), and the response's [`Charge`](crate::Charge)
            /// can settle the true cost.
            pub fn cost<Req>(
                self,
                cost: impl Fn(&Req) -> u64 + Send + Sync + 'static,
            ) -> $name<$($service,)? P, crate::retry::Costed<Req, C>> {
                self.map_replay(|inner| crate::retry::Costed(inner, std::sync::Arc::new(cost)))
            }

            /// Has it look at each request, so that a stalled upload or the caller's own deadline is not held
            /// against the dependency. It is needed under the gRPC protocols, and under any protocol once
            /// `replay_with` is used.
            pub fn watch_requests(self) -> $name<$($service,)? P, crate::retry::Watching<C>> {
                self.map_replay(crate::retry::Watching)
            }

            /// Tells the next hop of each attempt's time and [`Priority`](crate::Priority), in `grpc-timeout` or
            /// `request-timeout-ms`, and `request-priority`. Use it for servers of your own.
            ///
            /// A stream is told only of a deadline for the whole call, and not of the timeout for its head. This
            /// also does what [`watch_requests`](Self::watch_requests) does. Call it after `replay_with`.
            #[cfg(feature = "http")]
            pub fn propagate(self) -> $name<$($service,)? P, crate::retry::Propagating<C>> {
                self.map_replay(crate::retry::Propagating)
            }
        }
    };
}

pub(super) use request_options;
