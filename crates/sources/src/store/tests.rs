//! Names, settings and the planning of requests. No client is made here, so nothing reaches a network.

use std::collections::BTreeMap;

use favilla_common::{Config, Options, Result};

use super::client::scrubbed;
use super::hadoop::{Recipe, Settings};
use super::ranges::coalesce;
use super::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const KEYS: [(&str, &str); 2] = [("fs.s3a.access.key", "id"), ("fs.s3a.secret.key", "hush")];
const HOST: &str = "box@acct.dfs.core.windows.net";

fn config(pairs: Pairs) -> Config {
    let mut config = Config::default();
    pairs.iter().for_each(|(key, value)| config.set(key, value).unwrap());
    config
}

fn settings(pairs: Pairs, variables: Pairs) -> Settings {
    let variables: BTreeMap<_, _> = variables.iter().copied().collect();
    Settings::new(&config(pairs), |name| variables.get(name).map(|value| value.to_string()))
}

/// An empty value stands for an option that is not set.
#[track_caller]
fn assert_options(recipe: Result<Recipe>, expected: Pairs) {
    let options = recipe.unwrap().options;
    for (key, value) in expected {
        assert_eq!(options.get(key).map_or("", String::as_str), *value, "{key}");
    }
}

#[track_caller]
fn assert_refused(recipe: Result<Recipe>, condition: &str) {
    assert!(recipe.is_err_and(|error| error.is(condition) && !error.message.contains("hush")));
}

#[test]
fn urls_are_normalized_and_keep_their_scheme() {
    let file = Location::parse("S3A://bucket/a//b/../c d#1/").unwrap();
    assert_eq!(file.to_string(), "s3a://bucket/a/c d#1");
    assert_eq!(file.escaped(), "s3a://bucket/a/c%20d%231");
    assert_eq!(file.ancestors().last().unwrap().to_string(), "s3a://bucket/");
    assert_eq!(file.relative_to(&Location::parse("s3://bucket/a").unwrap()), Some("c d#1"));
    for other in ["s3://other/a", "gs://bucket/a", "/a"] {
        assert_eq!(file.relative_to(&Location::parse(other).unwrap()), None);
    }
}

#[test]
fn a_url_with_credentials_is_refused_without_showing_them() {
    for url in ["s3a://id:hush@bucket/a", "s3a://id:hush/more@bucket/a", "abfss://box:hush@acct/a", "gs:///a"] {
        let error = Location::parse(url).unwrap_err();
        assert!(error.is("FAVILLA_INVALID_PATH") && !error.to_string().contains("hush"), "{url}");
    }
    let location = Location::of("s3a://bucket/a", &config(&KEYS)).unwrap();
    assert!(!format!("{location:?} {location}").contains("hush"));
}

#[test]
fn bare_paths_follow_the_default_file_system() {
    let config = config(&[("spark.hadoop.fs.defaultFS", "hdfs://name:8020")]);
    assert_eq!(Location::of("/a", &config).unwrap().to_string(), "hdfs://name:8020/a");
    assert_eq!(Location::of("file:/a", &config).unwrap().to_string(), "file:/a");
}

#[test]
fn options_override_the_session_which_overrides_the_prefixed_settings() {
    let session = config(&[("spark.hadoop.fs.a", "1"), ("spark.hadoop.fs.b", "1"), ("fs.b", "2"), ("fs.Cc", "2")]);
    let options: Options = [("fs.Cc", "3"), ("header", "true")].into_iter().collect();
    let settings = Settings::new(&configured(&session, &options), |_| None);
    assert_eq!(
        ["fs.a", "fs.b", "fs.Cc", "header"].map(|key| settings.get(key)),
        [Some("1"), Some("2"), Some("3"), None]
    );
}

#[test]
fn s3_keys_come_from_the_bucket_the_settings_or_the_environment() {
    let variables = [("AWS_ACCESS_KEY_ID", "e"), ("AWS_SECRET_ACCESS_KEY", "f"), ("AWS_SESSION_TOKEN", "g")];
    let own = [KEYS[0], KEYS[1], ("fs.s3a.bucket.b.access.key", "own")];
    let recipe = |bucket, pairs: Pairs| s3::recipe(bucket, &settings(pairs, &variables));
    assert_options(
        recipe("b", &own),
        &[("access_key_id", "own"), ("secret_access_key", "hush"), ("session_token", "")],
    );
    assert_options(recipe("c", &own), &[("access_key_id", "id")]);
    assert_options(recipe("c", &[]), &[("access_key_id", "e"), ("session_token", "g")]);
    let provider = |name| [KEYS[0], KEYS[1], ("fs.s3a.aws.credentials.provider", name)];
    assert_options(
        recipe("c", &provider("com.amazonaws.auth.EnvironmentVariableCredentialsProvider")),
        &[("access_key_id", "e")],
    );
    assert_options(recipe("c", &provider("a.b.AnonymousAWSCredentialsProvider")), &[("skip_signature", "true")]);
    assert_refused(recipe("c", &provider("com.example.Vault")), "FAVILLA_UNSUPPORTED");
    assert_refused(recipe("c", &KEYS[1..]), "FAVILLA_INVALID_STORE_SETTING");
}

#[test]
fn no_store_falls_back_on_the_machines_identity() {
    let none = settings(&[], &[("AWS_ROLE_ARN", "half"), ("AZURE_CLIENT_ID", "half")]);
    for recipe in [s3::recipe("b", &none), azure::recipe("abfss", HOST, &none), gcs::recipe("b", &none)] {
        assert_refused(recipe, "FAVILLA_NO_CREDENTIALS");
    }
}

#[test]
fn s3_endpoints_are_addressed_as_hadoop_does() {
    let recipe = |more: Pairs| s3::recipe("b", &settings(&[&KEYS, more].concat(), &[]));
    let endpoint = |url| ("fs.s3a.endpoint", url);
    assert_options(
        recipe(&[endpoint("s3.eu-west-1.amazonaws.com")]),
        &[("endpoint", "https://b.s3.eu-west-1.amazonaws.com"), ("region", "eu-west-1"), ("allow_http", "false")],
    );
    assert_options(
        recipe(&[
            endpoint("store.example:9000"),
            ("fs.s3a.connection.ssl.enabled", "false"),
            ("fs.s3a.path.style.access", "true"),
        ]),
        &[("endpoint", "http://store.example:9000"), ("virtual_hosted_style_request", ""), ("region", "us-east-1")],
    );
    assert_options(recipe(&[endpoint("http://127.0.0.1:9/")]), &[("endpoint", "http://127.0.0.1:9")]);
    assert_options(recipe(&[("fs.s3a.endpoint.region", "r")]), &[("endpoint", ""), ("region", "r")]);
    assert_refused(recipe(&[endpoint("https://id:hush@store.example")]), "FAVILLA_INVALID_STORE_SETTING");
    assert_refused(recipe(&[("fs.s3a.multipart.size", "hush")]), "FAVILLA_INVALID_STORE_SETTING");
    assert_refused(recipe(&[("fs.s3a.encryption.algorithm", "CSE-KMS")]), "FAVILLA_UNSUPPORTED");
}

#[test]
fn azure_takes_a_key_a_signature_or_a_principal() {
    let recipe = |pairs: Pairs| azure::recipe("abfss", HOST, &settings(pairs, &[]));
    assert_options(
        recipe(&[("fs.azure.account.key.acct.dfs.core.windows.net", "k"), ("fs.azure.account.key", "other")]),
        &[("access_key", "k"), ("container_name", "box"), ("endpoint", "https://acct.blob.core.windows.net")],
    );
    assert_options(
        recipe(&[("fs.azure.account.auth.type", "SAS"), ("fs.azure.sas.fixed.token", "sig=1")]),
        &[("sas_key", "sig=1")],
    );
    let principal = [
        ("fs.azure.account.auth.type", "OAuth"),
        ("fs.azure.account.oauth2.client.id", "c"),
        ("fs.azure.account.oauth2.client.secret", "hush"),
        ("fs.azure.account.oauth2.client.endpoint", "https://login.example/t/oauth2/token"),
    ];
    assert_options(recipe(&principal), &[("tenant_id", "t"), ("authority_host", "https://login.example")]);
    assert_refused(recipe(&principal[..3]), "FAVILLA_NO_CREDENTIALS");
}

#[test]
fn gcs_takes_a_key_file() {
    let variables = [("GOOGLE_APPLICATION_CREDENTIALS", "/default.json")];
    let file = [("spark.hadoop.google.cloud.auth.service.account.json.keyfile", "/key.json")];
    assert_options(gcs::recipe("b", &settings(&file, &variables)), &[("service_account_path", "/key.json")]);
    assert_options(gcs::recipe("b", &settings(&[], &variables)), &[("application_credentials", "/default.json")]);
}

#[test]
fn errors_lose_whatever_may_be_a_credential() {
    let text =
        "GET https://h/c/f?sig=abc failed for AKID: <Error><Code>Bad</Code><Message>No.</Message><Token>t</Token>";
    assert_eq!(scrubbed(text, &["AKID".into()]), "GET https://h/c/f failed for (redacted): Bad No");
}

#[test]
fn near_ranges_are_joined_and_long_ones_cut() {
    const MB: u64 = 1 << 20;
    let ranges = vec![30 * MB..99 * MB, 100..200, 0..10, 5..5, 2 * MB..3 * MB];
    assert_eq!(coalesce(ranges, 40 * MB), [0..200, 2 * MB..3 * MB, 30 * MB..38 * MB, 38 * MB..40 * MB]);
}
