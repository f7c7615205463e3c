//! Binds the port, and lets through only calls that carry the token.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use favilla_common::Result;
use favilla_engine::Engine;
use favilla_proto::spark_connect_service_server::SparkConnectServiceServer;
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, lookup_host};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{self, Identity, ServerTlsConfig};
use tonic::{Request, Status};

use crate::errors::cannot_serve;
use crate::service::Service;
use crate::sessions::Sessions;
use crate::settings::MAX_REQUEST_SIZE;

/// How long cancelled writes get to remove their files when the server stops.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

pub struct ServerOptions {
    pub host: String,
    /// Zero picks a free port.
    pub port: u16,
    pub token: String,
    pub tls: Option<Tls>,
}

pub struct Tls {
    pub certificate_pem: Vec<u8>,
    pub key_pem: Vec<u8>,
}

pub struct Server {
    listener: TcpListener,
    port: u16,
    transport: transport::Server,
    token: String,
    engine: Arc<Engine>,
}

pub fn new_token() -> String {
    rand::random::<[u8; 24]>().iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Server {
    pub async fn bind(options: ServerOptions, engine: Arc<Engine>) -> Result<Self> {
        let ServerOptions { host, port, token, tls } = options;
        let unusable = |error| cannot_serve(format_args!("{host}:{port}: {error}"));
        if token.is_empty() {
            return Err(cannot_serve("the token is empty"));
        }
        let addresses: Vec<SocketAddr> = lookup_host((host.as_str(), port)).await.map_err(unusable)?.collect();
        let mut transport = transport::Server::builder();
        match tls {
            Some(tls) => {
                let config = ServerTlsConfig::new().identity(Identity::from_pem(tls.certificate_pem, tls.key_pem));
                transport = transport
                    .tls_config(config)
                    .map_err(|_| cannot_serve("the TLS certificate and key are not a PEM pair"))?;
            }
            None if addresses.iter().all(|address| address.ip().is_loopback()) => {}
            None => {
                return Err(cannot_serve(format_args!(
                    "{host} is not loopback, so it needs a TLS certificate and key"
                )));
            }
        }
        let listener = TcpListener::bind(addresses.as_slice()).await.map_err(unusable)?;
        let port = listener.local_addr().map_err(unusable)?.port();
        Ok(Self { listener, port, transport, token, engine })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub async fn serve(mut self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let limit = usize::try_from(self.engine.config().get(MAX_REQUEST_SIZE).0).unwrap_or(usize::MAX);
        let sessions = Arc::new(Sessions::new(self.engine));
        let service =
            SparkConnectServiceServer::new(Service { sessions: sessions.clone() }).max_decoding_message_size(limit);
        let expected: Arc<str> = format!("Bearer {}", self.token).into();
        let guarded = InterceptedService::new(service, move |request| authenticate(request, &expected));
        let incoming = TcpIncoming::from(self.listener).with_nodelay(Some(true));
        let outcome = tokio::select! {
            served = self.transport.add_service(guarded).serve_with_incoming(incoming) => served.map_err(cannot_serve),
            () = sessions.expire_for_ever() => Ok(()),
            () = shutdown => Ok(()),
        };
        if tokio::time::timeout(SHUTDOWN_GRACE, sessions.close_all()).await.is_err() {
            tracing::warn!("Some queries were still stopping when the server exited");
        }
        outcome
    }
}

fn authenticate(request: Request<()>, expected: &str) -> Result<Request<()>, Status> {
    match request.metadata().get("authorization") {
        Some(given) if given.as_bytes().ct_eq(expected.as_bytes()).into() => Ok(request),
        Some(_) => Err(Status::unauthenticated("The token is wrong.")),
        None => Err(Status::unauthenticated("This server needs a token: sc://localhost:PORT/;token=...")),
    }
}
