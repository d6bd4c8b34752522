//! Decides whom to answer, by a request's `Host`, `Origin` and key.
//!
//! Any web page can make a browser send requests to loopback. They carry an `Origin`, or, once the
//! page's name has been pointed at this machine, that name as their `Host`.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ring::digest::{SHA256, digest};

use super::error::{ApiError, Result};
use super::listener::LocalIp;
use super::options::{Options, bare};

pub async fn guard(
    State(options): State<Arc<Options>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let headers = request.headers();
    let local = request.extensions().get::<LocalIp>().map(|local| local.0);
    check_host(&options, headers, local)?;
    let origin = allowed_origin(&options, headers)?;
    let mut response = if origin.is_some() && request.method() == Method::OPTIONS {
        preflight(headers)
    } else if let Err(error) = check_key(&options, headers) {
        error.into_response()
    } else {
        next.run(request).await
    };
    if let Some(origin) = origin {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response.headers_mut().insert(header::VARY, HeaderValue::from_static("origin"));
    }
    Ok(response)
}

fn check_host(options: &Options, headers: &HeaderMap, local: Option<IpAddr>) -> Result<()> {
    let name_in = |text: &str| Some(bare(text.parse::<Authority>().ok()?.host()).to_lowercase());
    let name = headers.get(header::HOST).and_then(|host| name_in(host.to_str().ok()?));
    let name = name.unwrap_or_default();
    let is_own = name == "localhost"
        || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || Some(ip) == local);
    let is_named = |allowed: &String| {
        allowed == "*" || name_in(allowed).as_deref().unwrap_or(allowed.as_str()) == name
    };
    if is_own || options.allow_hosts.iter().chain([&options.host]).any(is_named) {
        return Ok(());
    }
    let message = format!(
        "the host {name:?} is not allowed; use this machine's address, or add the name with \
         --allow-host or to allow-hosts under [serve]"
    );
    Err(ApiError::new(StatusCode::FORBIDDEN, "host_not_allowed", message))
}

/// `None` for a client that is not a browser.
fn allowed_origin(options: &Options, headers: &HeaderMap) -> Result<Option<HeaderValue>> {
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(None) };
    let is_it = |allowed: &String| {
        allowed.trim_end_matches('/').as_bytes().eq_ignore_ascii_case(origin.as_bytes())
    };
    if options.allow_origins.iter().any(|allowed| allowed == "*" || is_it(allowed)) {
        return Ok(Some(origin.clone()));
    }
    let message = format!(
        "the origin {origin:?} is not allowed; add it with --allow-origin or to allow-origins \
         under [serve]"
    );
    Err(ApiError::new(StatusCode::FORBIDDEN, "origin_not_allowed", message))
}

/// A browser sends this question without the key.
fn preflight(headers: &HeaderMap) -> Response {
    let wanted = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let wanted = wanted.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names)]);
    let methods = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST")];
    (StatusCode::NO_CONTENT, wanted, methods, ()).into_response()
}

fn check_key(options: &Options, headers: &HeaderMap) -> Result<()> {
    let Some(key) = &options.key else { return Ok(()) };
    let given = headers.get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, secret) = str::from_utf8(value.as_bytes()).ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(secret.trim())
    });
    // Digests are compared, so that the time taken says nothing about the key.
    let hash = |secret: &str| digest(&SHA256, secret.as_bytes());
    if given.is_some_and(|given| hash(given).as_ref() == hash(key).as_ref()) {
        return Ok(());
    }
    let message = "the key is missing or wrong; send the server's NKEEP_API_KEY as a bearer token";
    Err(ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message))
}
