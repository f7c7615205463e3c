//! Turns the settings of Hadoop's ABFS and WASB connectors, and Azure's variables, into a client's recipe.

use favilla_common::Result;
use favilla_common::errors::unsupported;

use super::hadoop::{Recipe, Settings, class_name, parsed};
use super::no_credentials;

pub const VARIABLES: &[&str] = &[
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_ENDPOINT",
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_TENANT_ID",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_AUTHORITY_HOST",
];

/// `authority` is `container@account.dfs.core.windows.net`.
pub fn recipe(scheme: &str, authority: &str, settings: &Settings) -> Result<Recipe> {
    let (container, host) = authority.split_once('@').unwrap_or_default();
    let account = host.split('.').next().unwrap_or_default();
    let get = |key: &str| {
        settings.get(&format!("fs.azure.{key}.{host}")).or_else(|| settings.get(&format!("fs.azure.{key}")))
    };
    let mut recipe = Recipe::default();
    recipe.set("container_name", container);
    recipe.set("account_name", account);

    let sas = get(&format!("sas.fixed.token.{container}")).or_else(|| get("sas.fixed.token"));
    let sas = sas.or_else(|| get(&format!("sas.{container}")));
    let found = match get("account.auth.type").map(str::to_lowercase).as_deref() {
        None | Some("sharedkey") => {
            recipe.set_all([("access_key", get("account.key"))]) || recipe.set_all([("sas_key", sas)])
        }
        Some("sas") => recipe.set_all([("sas_key", sas)]),
        Some("oauth") => oauth(&mut recipe, |key| get(&format!("account.{key}")))?,
        Some(_) => return Err(unsupported("a fs.azure.account.auth.type but SharedKey, SAS or OAuth")),
    };
    if !found && !from_variables(&mut recipe, settings) {
        let advice =
            format!("Set fs.azure.account.key.{host}, or fs.azure.account.auth.type and what that type needs.");
        return Err(no_credentials(format_args!("the storage account {account}"), advice));
    }

    let endpoint = match get("abfs.endpoint").or_else(|| settings.variable("AZURE_STORAGE_ENDPOINT")) {
        Some(url) if url.contains("://") => url.into(),
        Some(address) => {
            format!("{}://{address}/{account}", if matches!(scheme, "abfs" | "wasb") { "http" } else { "https" })
        }
        None => format!("https://{}", host.replacen(".dfs.", ".blob.", 1)),
    };
    recipe.set_endpoint("endpoint", &endpoint, "fs.azure.abfs.endpoint")?;
    recipe.retries = parsed("fs.azure.io.retry.max.retries", get("io.retry.max.retries"))?.unwrap_or(recipe.retries);
    Ok(recipe)
}

fn oauth<'a>(recipe: &mut Recipe, get: impl Fn(&str) -> Option<&'a str>) -> Result<bool> {
    let client = ("client_id", get("oauth2.client.id"));
    Ok(match get("oauth.provider.type").map(class_name) {
        None | Some("ClientCredsTokenProvider") => {
            // The endpoint is `https://login.microsoftonline.com/TENANT/oauth2/token`.
            let tenant_url = get("oauth2.client.endpoint").and_then(|url| url.split("/oauth2").next());
            let (host, tenant) = tenant_url.and_then(|url| url.rsplit_once('/')).unzip();
            let secret = ("client_secret", get("oauth2.client.secret"));
            recipe.set_all([client, secret, ("tenant_id", tenant), ("authority_host", host)])
        }
        Some("WorkloadIdentityTokenProvider") => {
            let file = get("oauth2.token.file").unwrap_or("/var/run/secrets/azure/tokens/azure-identity-token");
            recipe.set_all([client, ("tenant_id", get("oauth2.msi.tenant")), ("federated_token_file", Some(file))])
        }
        Some("MsiTokenProvider") => {
            recipe.set_if_given(client.0, client.1);
            recipe.set_if_given("msi_endpoint", get("oauth2.msi.endpoint"));
            true
        }
        Some(other) => return Err(unsupported(format_args!("the token provider {other}"))),
    })
}

fn from_variables(recipe: &mut Recipe, settings: &Settings) -> bool {
    let variable = |name| settings.variable(name);
    let (client, tenant) = (("client_id", variable("AZURE_CLIENT_ID")), ("tenant_id", variable("AZURE_TENANT_ID")));
    recipe.set_if_given("authority_host", variable("AZURE_AUTHORITY_HOST").map(|host| host.trim_end_matches('/')));
    recipe.set_all([("access_key", variable("AZURE_STORAGE_ACCOUNT_KEY").or_else(|| variable("AZURE_STORAGE_KEY")))])
        || recipe.set_all([("sas_key", variable("AZURE_STORAGE_SAS_TOKEN"))])
        || recipe.set_all([client, tenant, ("client_secret", variable("AZURE_CLIENT_SECRET"))])
        || recipe.set_all([client, tenant, ("federated_token_file", variable("AZURE_FEDERATED_TOKEN_FILE"))])
}
