//! Turns the settings of Hadoop's connector for Google Cloud Storage into a client's recipe.

use favilla_common::Result;
use favilla_common::errors::unsupported;

use super::hadoop::{Recipe, Settings, parsed};
use super::no_credentials;

pub const VARIABLES: &[&str] = &["GOOGLE_APPLICATION_CREDENTIALS"];

pub fn recipe(bucket: &str, settings: &Settings) -> Result<Recipe> {
    let get =
        |key: &str| settings.get(&format!("fs.gs.{key}")).or_else(|| settings.get(&format!("google.cloud.{key}")));
    let mut recipe = Recipe::default();
    recipe.set("bucket", bucket);
    for key in ["auth.impersonation.service.account", "encryption.key"] {
        if get(key).is_some() {
            return Err(unsupported(format_args!("the setting fs.gs.{key}")));
        }
    }
    let key_file = ("service_account_path", get("auth.service.account.json.keyfile"));
    let default_file = ("application_credentials", settings.variable("GOOGLE_APPLICATION_CREDENTIALS"));
    let found = match get("auth.type").map(str::to_uppercase).as_deref() {
        None => recipe.set_all([key_file]) || recipe.set_all([default_file]),
        Some("SERVICE_ACCOUNT_JSON_KEYFILE") => recipe.set_all([key_file]),
        Some("UNAUTHENTICATED") => recipe.set_all([("skip_signature", Some("true"))]),
        Some("APPLICATION_DEFAULT") => {
            recipe.set_if_given(default_file.0, default_file.1);
            true
        }
        Some("COMPUTE_ENGINE") => true,
        Some(other) => return Err(unsupported(format_args!("fs.gs.auth.type={other}"))),
    };
    if !found {
        let advice = "Set fs.gs.auth.service.account.json.keyfile or GOOGLE_APPLICATION_CREDENTIALS, or set \
                      fs.gs.auth.type to APPLICATION_DEFAULT, COMPUTE_ENGINE or UNAUTHENTICATED.";
        return Err(no_credentials(format_args!("the bucket {bucket}"), advice));
    }
    if let Some(url) = get("storage.root.url") {
        recipe.set_endpoint("base_url", url, "fs.gs.storage.root.url")?;
    }
    recipe.retries = parsed("fs.gs.http.max.retry", get("http.max.retry"))?.unwrap_or(recipe.retries);
    Ok(recipe)
}
