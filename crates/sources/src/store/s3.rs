//! Turns the settings of Hadoop's S3A connector, and the variables of AWS, into a client's recipe.

use favilla_common::Result;
use favilla_common::config::{Bytes, Millis, SettingValue};
use favilla_common::errors::unsupported;

use super::hadoop::{Recipe, Settings, class_name, parsed};
use super::{invalid_store_setting, no_credentials};

pub const VARIABLES: &[&str] = &[
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

const PART_BYTES: std::ops::RangeInclusive<i64> = 5 << 20..=1 << 30;

/// Where credentials may come from.
#[derive(Clone, Copy)]
enum Source {
    Settings,
    Variables,
    WebIdentity,
    Container,
    /// The metadata service of EC2.
    Machine,
    Anonymous,
}

struct S3<'a> {
    bucket: &'a str,
    settings: &'a Settings,
    recipe: Recipe,
}

pub fn recipe(bucket: &str, settings: &Settings) -> Result<Recipe> {
    let mut s3 = S3 { bucket, settings, recipe: Recipe::default() };
    s3.recipe.set("bucket", bucket);
    s3.credentials()?;
    s3.address()?;
    s3.encryption()?;
    s3.transfers()?;
    Ok(s3.recipe)
}

impl<'a> S3<'a> {
    fn get(&self, key: &str) -> Option<&'a str> {
        let own = self.settings.get(&format!("fs.s3a.bucket.{}.{key}", self.bucket));
        own.or_else(|| self.settings.get(&format!("fs.s3a.{key}")))
    }

    fn parsed<T: SettingValue>(&self, key: &str) -> Result<Option<T>> {
        parsed(&format!("fs.s3a.{key}"), self.get(key))
    }

    fn credentials(&mut self) -> Result<()> {
        use Source::*;
        if self.get("access.key").is_some() != self.get("secret.key").is_some() {
            return Err(invalid_store_setting("fs.s3a.access.key", "set together with fs.s3a.secret.key"));
        }
        for provider in self.get("aws.credentials.provider").unwrap_or_default().split(',') {
            let sources: &[Source] = match class_name(provider).replace("AWS", "").as_str() {
                "" => &[Settings, Variables, WebIdentity, Container],
                "SimpleCredentialsProvider" | "TemporaryCredentialsProvider" => &[Settings],
                "EnvironmentVariableCredentialsProvider" => &[Variables],
                "WebIdentityTokenCredentialsProvider" | "WebIdentityTokenFileCredentialsProvider" => &[WebIdentity],
                "ContainerCredentialsProvider" => &[Container],
                "InstanceProfileCredentialsProvider" => &[Machine],
                "IAMInstanceCredentialsProvider" | "EC2ContainerCredentialsProviderWrapper" => &[Container, Machine],
                "DefaultCredentialsProviderChain" | "DefaultCredentialsProvider" => {
                    &[Settings, Variables, WebIdentity, Container, Machine]
                }
                "AnonymousCredentialsProvider" => &[Anonymous],
                _ => return Err(unsupported(format_args!("the credentials provider {}", provider.trim()))),
            };
            if sources.iter().any(|source| self.take_credentials(*source)) {
                return Ok(());
            }
        }
        Err(no_credentials(
            format_args!("the bucket {}", self.bucket),
            "Set fs.s3a.access.key and fs.s3a.secret.key, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For the \
             machine's role, set fs.s3a.aws.credentials.provider to IAMInstanceCredentialsProvider; for a public \
             bucket, to AnonymousAWSCredentialsProvider.",
        ))
    }

    /// Returns false if the source has none.
    fn take_credentials(&mut self, source: Source) -> bool {
        let settings = self.settings;
        let variable = |name| settings.variable(name);
        let [id, secret, token] = match source {
            Source::Settings => ["access.key", "secret.key", "session.token"].map(|key| self.get(key)),
            Source::Variables => ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(variable),
            Source::WebIdentity => {
                self.recipe.set_if_given("role_session_name", variable("AWS_ROLE_SESSION_NAME"));
                let file = ("web_identity_token_file", variable("AWS_WEB_IDENTITY_TOKEN_FILE"));
                return self.recipe.set_all([file, ("role_arn", variable("AWS_ROLE_ARN"))]);
            }
            Source::Container => {
                let ecs = ("container_credentials_relative_uri", variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"));
                let eks = [
                    ("container_credentials_full_uri", variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")),
                    ("container_authorization_token_file", variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")),
                ];
                return self.recipe.set_all([ecs]) || self.recipe.set_all(eks);
            }
            Source::Machine => return true,
            Source::Anonymous => {
                self.recipe.set("skip_signature", "true");
                // Never sent. Without keys, the library would fall back on the machine's metadata service.
                [Some("-"), Some("-"), None]
            }
        };
        let found = self.recipe.set_all([("access_key_id", id), ("secret_access_key", secret)]);
        self.recipe.set_if_given("session_token", token.filter(|_| found));
        found
    }

    /// With neither an endpoint nor a region, the client asks AWS for the bucket's region.
    fn address(&mut self) -> Result<()> {
        let settings = self.settings;
        let variable = |names: [&str; 2]| names.into_iter().find_map(|name| settings.variable(name));
        let own = self.get("endpoint").filter(|endpoint| *endpoint != "s3.amazonaws.com");
        let region = self.get("endpoint.region");
        let is_path_style = self.parsed("path.style.access")?.unwrap_or(false) || self.bucket.contains(['.', '_']);
        let Some(endpoint) = own.or_else(|| variable(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])) else {
            self.recipe.set_if_given("region", region.or_else(|| variable(["AWS_REGION", "AWS_DEFAULT_REGION"])));
            self.recipe.set("virtual_hosted_style_request", (!is_path_style).to_string());
            return Ok(());
        };
        let scheme = if self.parsed("connection.ssl.enabled")?.unwrap_or(true) { "https" } else { "http" };
        let url = if endpoint.contains("://") { endpoint.into() } else { format!("{scheme}://{endpoint}") };
        let url = self.recipe.set_endpoint("endpoint", &url, "fs.s3a.endpoint")?;
        let host = url.domain().unwrap_or_default();
        let named = host.strip_suffix(".amazonaws.com").and_then(|rest| rest.rsplit('.').next());
        let named = named.map(|part| part.trim_start_matches("s3-")).filter(|part| part.contains('-'));
        let region = region.or(named).or_else(|| variable(["AWS_REGION", "AWS_DEFAULT_REGION"]));
        self.recipe.set("region", region.unwrap_or("us-east-1"));
        if own.is_some() && !is_path_style && host.contains('.') {
            let hosted = url.as_str().trim_end_matches('/').replacen("://", &format!("://{}.", self.bucket), 1);
            self.recipe.set("endpoint", hosted);
            self.recipe.set("virtual_hosted_style_request", "true");
        }
        Ok(())
    }

    fn encryption(&mut self) -> Result<()> {
        let algorithm = self.get("encryption.algorithm").or_else(|| self.get("server-side-encryption-algorithm"));
        let key = self.get("encryption.key").or_else(|| self.get("server-side-encryption.key"));
        let (method, key_option) = match algorithm.map(str::to_uppercase).as_deref() {
            None => return Ok(()),
            Some("AES256") => ("AES256", None),
            Some("SSE-KMS") => ("aws:kms", Some("sse_kms_key_id")),
            Some("DSSE-KMS") => ("aws:kms:dsse", Some("sse_kms_key_id")),
            Some("SSE-C") => ("sse-c", Some("sse_customer_key_base64")),
            Some(_) => return Err(unsupported("a fs.s3a.encryption.algorithm but AES256, SSE-KMS, DSSE-KMS or SSE-C")),
        };
        self.recipe.set("server_side_encryption", method);
        key_option.into_iter().for_each(|option| self.recipe.set_if_given(option, key));
        Ok(())
    }

    fn transfers(&mut self) -> Result<()> {
        if self.get("acl.default").is_some() {
            return Err(unsupported("the setting fs.s3a.acl.default"));
        }
        let retries = self.parsed("retry.limit")?.or(self.parsed("attempts.maximum")?);
        self.recipe.retries = retries.unwrap_or(self.recipe.retries);
        self.recipe.has_conditional_put = self.parsed("create.conditional.enabled")?.unwrap_or(true);
        if let Some(Bytes(bytes)) = self.parsed("multipart.size")? {
            self.recipe.part_bytes = bytes.clamp(*PART_BYTES.start(), *PART_BYTES.end()) as usize;
        }
        for (key, option) in
            [("connection.establish.timeout", "connect_timeout"), ("connection.request.timeout", "timeout")]
        {
            if let Some(time) = self.parsed::<Millis>(key)?.filter(|time| !time.0.is_zero()) {
                self.recipe.set(option, format!("{}ms", time.0.as_millis()));
            }
        }
        if self.parsed("requester.pays.enabled")? == Some(true) {
            self.recipe.set("request_payer", "true");
        }
        if let Some(host) = self.get("proxy.host") {
            let login = self.get("proxy.username").zip(self.get("proxy.password"));
            let escape = |text| super::percent_escape(text, " %/:?#@");
            let login = login.map(|(user, password)| format!("{}:{}@", escape(user), escape(password)));
            let port = self.parsed::<usize>("proxy.port")?.unwrap_or(80);
            self.recipe.set("proxy_url", format!("http://{}{host}:{port}", login.unwrap_or_default()));
        }
        Ok(())
    }
}
