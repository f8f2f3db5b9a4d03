/// Gives a service the accessors that Tower's own have, and forwards its load to a balancer.
/// The first type parameter is the inner service, found at the given field path.
#[doc(hidden)]
#[macro_export]
macro_rules! __wraps_a_service {
    (impl<$s:ident $(, $param:ident $(: $bound:path)?)*> $service:ty, at $($field:tt).+) => {
        impl<$s $(, $param $(: $bound)?)*> $service {
            /// The inner service.
            pub fn get_ref(&self) -> &$s {
                &self.$($field).+
            }

            /// The inner service.
            pub fn get_mut(&mut self) -> &mut $s {
                &mut self.$($field).+
            }

            /// Removes this layer, and returns the inner service.
            pub fn into_inner(self) -> $s {
                self.$($field).+
            }
        }

        impl<$s: $crate::internal::Load $(, $param $(: $bound)?)*> $crate::internal::Load
            for $service
        {
            type Metric = $s::Metric;

            fn load(&self) -> Self::Metric {
                self.$($field).+.load()
            }
        }
    };
}

/// Implements `Debug` as the type's name alone, for types that hold closures or futures.
#[doc(hidden)]
#[macro_export]
macro_rules! __debug_by_name {
    ($name:ident $(<$($param:ident $(: $bound:path)?),+>)?) => {
        impl$(<$($param $(: $bound)?),+>)? ::std::fmt::Debug for $name$(<$($param),+>)? {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

/// Has the compiler say how to make a layer of a handle, when one is used as a layer.
#[doc(hidden)]
#[macro_export]
macro_rules! __not_a_layer {
    ($handle:ty) => {
        #[doc(hidden)]
        impl<S> $crate::internal::Layer<S> for $handle
        where
            // The lifetime puts off the error until the impl is used.
            for<'never> $handle: $crate::internal::GivenAProtocolToMakeALayer,
        {
            type Service = S;

            fn layer(&self, inner: S) -> S {
                inner
            }
        }
    };
}

/// Makes a struct a keyed layer, for services with the given bound. `Clone` and `Debug` cannot be
/// derived, since that would demand them of the request.
#[doc(hidden)]
#[macro_export]
macro_rules! __keyed_layer {
    ($name:ident<P, Req $(, $param:ident)?> { $($field:ident),+ } $(for $bound:path)?) => {
        $crate::__debug_by_name!($name<P, Req $(, $param)?>);

        impl<P, Req $(, $param)?> $crate::internal::Sealed for $name<P, Req $(, $param)?> {}

        impl<P: Clone, Req $(, $param: Clone)?> Clone for $name<P, Req $(, $param)?> {
            fn clone(&self) -> Self {
                Self { $($field: self.$field.clone()),+ }
            }
        }

        impl<S $(: $bound)?, P: Clone, Req $(, $param: Clone)?> $crate::internal::Layer<S>
            for $name<P, Req $(, $param)?>
        {
            type Service = $crate::KeyedService<S, Self>;

            fn layer(&self, inner: S) -> Self::Service {
                $crate::KeyedService::new(inner, self.clone())
            }
        }
    };
}
