//! The server's sessions, by user and id, and their expiry.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_engine::{Context, Engine, QueryControl, Session};
use favilla_events::notice::Notices;
use favilla_proto::UserContext;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::artifacts::Artifacts;
use crate::decode::Decoder;
use crate::errors;
use crate::mailbox::Mailbox;
use crate::operation::Operations;
use crate::settings::{DETACHED_TIMEOUT, SESSION_TIMEOUT};
use crate::status::RecentErrors;
use crate::stored::StoredPlans;

const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
/// A client of an older closed session is still refused, because it names the server-side id that it knew.
const CLOSED_SESSIONS_KEPT: usize = 1000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SessionKey {
    user: String,
    pub id: String,
}

impl SessionKey {
    pub fn new(user: &Option<UserContext>, id: &str) -> Result<Self> {
        check_uuid(id)?;
        Ok(Self { user: user.as_ref().map(|user| user.user_id.clone()).unwrap_or_default(), id: id.into() })
    }
}

pub fn check_uuid(id: &str) -> Result<()> {
    Uuid::parse_str(id).map(drop).map_err(|_| errors::invalid_handle(id))
}

/// An engine session and what the protocol keeps beside it.
pub struct ClientSession {
    pub id: String,
    /// Tells the client whether this is still the session that it knew.
    pub server_side_id: String,
    pub session: Arc<Session>,
    pub operations: Operations,
    pub artifacts: Artifacts,
    pub stored: StoredPlans,
    pub errors: RecentErrors,
    pub mailbox: Arc<Mailbox>,
    last_used: Mutex<Instant>,
    work: TaskTracker,
}

impl ClientSession {
    /// For one call, whose notices go to this session.
    pub fn control(&self) -> QueryControl {
        let mailbox = self.mailbox.clone();
        QueryControl { notices: Notices::to(move |notice| mailbox.receive(notice)), ..QueryControl::default() }
    }

    /// Runs analysis or a query on a thread that may block. A panic fails this call alone.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        control: QueryControl,
        work: impl FnOnce(Decoder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (client, notices) = (self.clone(), control.notices.clone());
        let task = self.work.spawn_blocking(move || {
            notices.enter(|| work(Decoder::new(&client, &Context::new(client.session.clone(), control))))
        });
        task.await.map_err(internal)?
    }
}

pub struct Sessions {
    engine: Arc<Engine>,
    table: Mutex<Table>,
    work: TaskTracker,
}

#[derive(Default)]
struct Table {
    open: HashMap<SessionKey, Arc<ClientSession>>,
    closed: VecDeque<SessionKey>,
}

impl Sessions {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, table: Mutex::default(), work: TaskTracker::new() }
    }

    /// The session, which is started if the client has not used it before.
    pub fn open(&self, key: SessionKey, observed_id: Option<&str>) -> Result<Arc<ClientSession>> {
        let mut table = self.table.lock();
        let client = match table.open.get(&key) {
            Some(client) if observed_id.is_none_or(|id| id == client.server_side_id) => client.clone(),
            None if table.closed.contains(&key) => return Err(errors::session_closed(key.id)),
            None if observed_id.is_none() => {
                let client = self.start(&key, Session::new(self.engine.clone()), Artifacts::default());
                table.open.entry(key).or_insert(client).clone()
            }
            _ => return Err(errors::session_changed(key.id)),
        };
        *client.last_used.lock() = Instant::now();
        Ok(client)
    }

    pub fn existing(&self, key: SessionKey, observed_id: Option<&str>) -> Result<Arc<ClientSession>> {
        let unknown = {
            let table = self.table.lock();
            !table.open.contains_key(&key) && !table.closed.contains(&key)
        };
        if unknown { Err(errors::session_not_found(key.id)) } else { self.open(key, observed_id) }
    }

    pub fn fork(&self, source: &ClientSession, key: SessionKey) -> Result<Arc<ClientSession>> {
        let mut table = self.table.lock();
        if table.open.contains_key(&key) || table.closed.contains(&key) {
            return Err(errors::session_exists(key.id));
        }
        let client = self.start(&key, source.session.fork(), source.artifacts.fork());
        Ok(table.open.entry(key).or_insert(client).clone())
    }

    pub fn close(&self, key: SessionKey, allow_reconnect: bool) -> Option<Arc<ClientSession>> {
        let mut table = self.table.lock();
        let client = table.open.remove(&key)?;
        client.operations.interrupt(|_| true);
        if !allow_reconnect {
            table.closed.truncate(CLOSED_SESSIONS_KEPT - 1);
            table.closed.push_front(key);
        }
        Some(client)
    }

    pub async fn close_all(&self) {
        for (key, _) in self.snapshot() {
            self.close(key, false);
        }
        self.work.close();
        self.work.wait().await;
    }

    pub async fn expire_for_ever(&self) {
        let config = self.engine.config();
        let (idle_limit, detached_limit) = (config.get(SESSION_TIMEOUT).0, config.get(DETACHED_TIMEOUT).0);
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            for (key, client) in self.snapshot() {
                client.operations.expire(detached_limit.unwrap_or(Duration::MAX));
                if client.operations.any_attached() {
                    *client.last_used.lock() = Instant::now();
                } else if idle_limit.is_some_and(|limit| client.last_used.lock().elapsed() > limit) {
                    tracing::info!("Closing the idle session {}", key.id);
                    self.close(key, false);
                }
            }
        }
    }

    fn snapshot(&self) -> HashMap<SessionKey, Arc<ClientSession>> {
        self.table.lock().open.clone()
    }

    fn start(&self, key: &SessionKey, session: Arc<Session>, artifacts: Artifacts) -> Arc<ClientSession> {
        Arc::new(ClientSession {
            id: key.id.clone(),
            server_side_id: Uuid::new_v4().to_string(),
            session,
            operations: Operations::default(),
            artifacts,
            stored: StoredPlans::default(),
            errors: RecentErrors::default(),
            mailbox: Arc::default(),
            last_used: Mutex::new(Instant::now()),
            work: self.work.clone(),
        })
    }
}
