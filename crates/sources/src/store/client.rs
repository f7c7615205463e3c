//! The clients of stores. One is shared only by callers whose settings for its store, keys included, are all equal.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use favilla_common::{Config, Error, Result};
use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::aws::{AmazonS3Builder, resolve_bucket_region};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::list::PaginatedListStore;
use object_store::{ClientOptions, ObjectStore, RetryConfig, StaticCredentialProvider};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::hadoop::{Recipe, Settings, is_credential};
use super::location::{Bucket, Kind};
use super::threads::{runtime, wait};
use super::{access_denied, azure, gcs, s3};
use crate::errors;

/// Past this many, as when sessions keep bringing new temporary keys, the cache starts afresh.
const MAX_CLIENTS: usize = 64;
const MAX_TRANSFERS: usize = 96;
const RETRY_FOR: Duration = Duration::from_secs(180);
const MAX_REASON_CHARS: usize = 600;

pub struct Client {
    pub kind: Kind,
    pub store: Arc<dyn ObjectStore>,
    pub pages: Option<Arc<dyn PaginatedListStore>>,
    /// Bounds the reads and uploads that run in the background.
    pub transfers: Semaphore,
    pub part_bytes: usize,
    pub has_conditional_put: bool,
    /// Whether the store has been seen to refuse a conditional write.
    pub is_known_exclusive: AtomicBool,
    secrets: Vec<String>,
}

impl Client {
    pub fn shared(bucket: &Bucket, config: &Config) -> Result<Arc<Self>> {
        type Clients = HashMap<(String, Settings), Arc<Client>>;
        static CLIENTS: LazyLock<Mutex<Clients>> = LazyLock::new(Default::default);
        let key = (bucket.to_string(), Settings::new(config, |name| std::env::var(name).ok()));
        if let Some(client) = CLIENTS.lock().get(&key) {
            return Ok(client.clone());
        }
        let client = Arc::new(Self::new(bucket, &key.1)?);
        let mut clients = CLIENTS.lock();
        if clients.len() == MAX_CLIENTS {
            clients.clear();
        }
        Ok(clients.entry(key).or_insert(client).clone())
    }

    fn new(bucket: &Bucket, settings: &Settings) -> Result<Self> {
        let recipe = match bucket.kind {
            Kind::S3 => s3::recipe(&bucket.authority, settings)?,
            Kind::Azure => azure::recipe(&bucket.scheme, &bucket.authority, settings)?,
            Kind::Gcs => gcs::recipe(&bucket.authority, settings)?,
            Kind::Hdfs => Recipe::default(),
        };
        let secrets = recipe.options.iter().filter(|(key, _)| is_credential(key));
        let secrets: Vec<_> = secrets.map(|(_, value)| value.clone()).collect();
        let (store, pages) =
            connect(bucket, &recipe, settings).map_err(|error| errors::storage(bucket, reason(&error, &secrets)))?;
        Ok(Self {
            kind: bucket.kind,
            store,
            pages,
            transfers: Semaphore::new(MAX_TRANSFERS),
            part_bytes: recipe.part_bytes,
            has_conditional_put: recipe.has_conditional_put,
            is_known_exclusive: AtomicBool::new(false),
            secrets,
        })
    }

    pub fn failed(&self, path: impl std::fmt::Display, error: &object_store::Error) -> Error {
        use object_store::Error::{PermissionDenied, Unauthenticated};
        let reason = reason(error, &self.secrets);
        // The errors of listings keep their status only as text.
        if matches!(error, PermissionDenied { .. } | Unauthenticated { .. }) || reason.contains("403 Forbidden") {
            access_denied(path, reason)
        } else {
            errors::storage(path, reason)
        }
    }
}

type Connected = (Arc<dyn ObjectStore>, Option<Arc<dyn PaginatedListStore>>);

fn connect(bucket: &Bucket, recipe: &Recipe, settings: &Settings) -> object_store::Result<Connected> {
    fn paged(store: impl ObjectStore + PaginatedListStore) -> Connected {
        let store = Arc::new(store);
        (store.clone(), Some(store))
    }
    macro_rules! builder {
        ($builder:ty) => {{
            let retry = RetryConfig { max_retries: recipe.retries, retry_timeout: RETRY_FOR, ..Default::default() };
            let mut builder = <$builder>::new().with_retry(retry);
            for (key, value) in &recipe.options {
                builder = builder.with_config(key.parse()?, value);
            }
            builder
        }};
    }
    Ok(match bucket.kind {
        Kind::S3 if recipe.options.contains_key("region") => paged(builder!(AmazonS3Builder).build()?),
        Kind::S3 => {
            let region = wait(resolve_bucket_region(&bucket.authority, &ClientOptions::new()))?;
            paged(builder!(AmazonS3Builder).with_region(region).build()?)
        }
        Kind::Azure => paged(builder!(MicrosoftAzureBuilder).build()?),
        Kind::Gcs if recipe.options.contains_key("skip_signature") => {
            // Without a provider of its own, the library would fall back on the machine's metadata service.
            let nobody = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
            paged(builder!(GoogleCloudStorageBuilder).with_credentials(Arc::new(nobody)).build()?)
        }
        Kind::Gcs => paged(builder!(GoogleCloudStorageBuilder).build()?),
        Kind::Hdfs => {
            let builder = HdfsObjectStoreBuilder::new().with_config(settings.all()).with_io_runtime(runtime().clone());
            let builder = if bucket.authority.is_empty() { builder } else { builder.with_url(bucket.to_string()) };
            (Arc::new(builder.build()?), None)
        }
    })
}

/// What went wrong, with its innermost cause.
fn reason(error: &object_store::Error, secrets: &[String]) -> String {
    let text = error.to_string();
    let causes = std::iter::successors(std::error::Error::source(error), |error| error.source());
    match causes.last().map(ToString::to_string).filter(|cause| !text.contains(cause)) {
        Some(cause) => scrubbed(&format!("{text}: {cause}"), secrets),
        None => scrubbed(&text, secrets),
    }
}

/// Leaves out what may hold credentials: a response's echo of the request, the queries of URLs, and the keys themselves.
pub(super) fn scrubbed(text: &str, secrets: &[String]) -> String {
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let before_body = text.split('<').next().unwrap_or_default();
    let words = [Some(before_body), element("Code"), element("Message")].into_iter().flatten();
    let words = words.flat_map(str::split_whitespace).map(|word| match word.split_once('?') {
        Some((url, _)) if url.contains("://") => url,
        _ => word,
    });
    let mut text = words.collect::<Vec<_>>().join(" ");
    for secret in secrets.iter().filter(|secret| secret.len() > 3) {
        text = text.replace(secret, "(redacted)");
    }
    text.trim_end_matches(['.', ':']).chars().take(MAX_REASON_CHARS).collect()
}
