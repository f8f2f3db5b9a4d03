//! The dashboard: one page, with its style and script inside it.

use axum::extract::State;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{Html, IntoResponse};

use crate::Admin;

const PAGE: &str = concat!(
    include_str!("page.html"),
    "<style>",
    include_str!("style.css"),
    "</style><script type=\"module\">",
    include_str!("words.js"),
    include_str!("page.js"),
    "</script>",
);

/// The page talks to its own server alone, cannot be framed, and cannot turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
    img-src data:; connect-src 'self'; form-action 'none'; base-uri 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(crate) async fn page(State(admin): State<Admin>) -> impl IntoResponse {
    let mode = if admin.token.is_some() {
        ""
    } else {
        "<style>#sign-in { display: none } #read-only { display: block }</style>"
    };
    ([(CONTENT_SECURITY_POLICY, POLICY)], Html([PAGE, mode].concat()))
}
