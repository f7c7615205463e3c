//! The HTTP server. Every request must carry its token.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

use crate::pages;
use crate::routes::{Request, Site, encoded};

/// How many ports after the wanted one are tried, before any free one.
const MORE_PORTS: u16 = 16;

const PROTECTIONS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
    /// Only this user can read it, and it goes with the server.
    token_file: NamedTempFile,
}

struct Guard {
    site: Site,
    token: String,
    /// Browsers share cookies among the ports of a host.
    cookie: String,
    token_path: String,
}

impl Server {
    /// With `may_move`, a port that is taken gives way to the next.
    pub fn bind(host: &str, port: u16, may_move: bool, token: String) -> io::Result<Self> {
        let mut others = (1..=MORE_PORTS).filter_map(|step| port.checked_add(step)).chain([0]).filter(|_| may_move);
        let mut bound = TcpListener::bind((host, port));
        while bound.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
            && let Some(port) = others.next()
        {
            bound = TcpListener::bind((host, port));
        }
        let listener = bound.map_err(|error| io::Error::other(format!("cannot listen on {host}:{port}: {error}")))?;
        listener.set_nonblocking(true)?;
        let mut token_file = NamedTempFile::with_prefix("favilla-ui-token-")?;
        writeln!(token_file, "{token}")?;
        Ok(Self { address: listener.local_addr()?, listener, token, token_file })
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Says how to reach the pages at `url`. The token goes only to a terminal, since other output ends up in logs.
    pub fn invitation(&self, url: &str, output: &impl IsTerminal) -> String {
        match output.is_terminal() {
            true => format!("{url}/?token={}", encoded(&self.token)),
            false => format!("{url} (its token is in {})", self.token_file.path().display()),
        }
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, site: Site) -> io::Result<()> {
        let (cookie, token_path) = (format!("favilla-{}", self.port()), self.token_file.path().display().to_string());
        let Self { listener, token, token_file: _removed_at_end, .. } = self;
        let router = Router::new().fallback(answer).with_state(Arc::new(Guard { site, token, cookie, token_path }));
        axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
    }
}

async fn answer(
    State(guard): State<Arc<Guard>>,
    method: Method,
    uri: Uri,
    Query(parameters): Query<HashMap<String, String>>,
    headers: HeaderMap,
) -> Response {
    let work = move || guard.answer(&method, &headers, &Request::new(&uri, parameters));
    let response = tokio::task::spawn_blocking(work).await;
    let mut response = response.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response());
    response.headers_mut().extend(PROTECTIONS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl Guard {
    fn answer(&self, method: &Method, headers: &HeaderMap, request: &Request) -> Response {
        let text = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        let is_token = |given: &str| bool::from(given.trim().as_bytes().ct_eq(self.token.as_bytes()));
        let mut cookies = text(header::COOKIE).into_iter().flat_map(|all| all.split(';'));
        let in_cookie =
            cookies.any(|own| own.trim().split_once('=').is_some_and(|own| own.0 == self.cookie && is_token(own.1)));
        let in_header = text(header::AUTHORIZATION).and_then(|own| own.strip_prefix("Bearer ")).is_some_and(is_token);
        let in_link = request.parameter("token").is_some_and(is_token);
        let is_own_page = text(header::ORIGIN).and_then(|own| Some(own.split_once("://")?.1)) == text(header::HOST);
        let mut response = match *method {
            _ if request.path == ["style.css"] => return pages::style(),
            _ if !in_cookie && !in_header && !in_link => {
                return (StatusCode::UNAUTHORIZED, pages::sign_in(&self.token_path)).into_response();
            }
            // A browser's address bar and history should not keep the token.
            Method::GET if in_link && text(header::HeaderName::from_static("sec-fetch-mode")) == Some("navigate") => {
                Redirect::to(&request.link(&[])).into_response()
            }
            Method::GET | Method::HEAD => self.site.get(request),
            // Another page could make the browser send the cookie.
            Method::POST if in_header || in_link || is_own_page => self.site.post(request),
            Method::POST => StatusCode::FORBIDDEN.into_response(),
            _ => StatusCode::METHOD_NOT_ALLOWED.into_response(),
        };
        let cookie = format!("{}={}; Path=/; HttpOnly; SameSite=Lax", self.cookie, self.token);
        response
            .headers_mut()
            .extend(HeaderValue::try_from(cookie).ok().filter(|_| in_link).map(|own| (header::SET_COOKIE, own)));
        response
    }
}
