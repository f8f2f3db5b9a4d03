//! The dashboard: one page, with its style and script inside it.

use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{Html, IntoResponse};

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

pub(crate) async fn page() -> impl IntoResponse {
    ([(CONTENT_SECURITY_POLICY, POLICY)], Html(PAGE))
}
