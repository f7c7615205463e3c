//! Recognizes a job that points at a catalog which we cannot open. It must not be told that there are no tables.

use std::env;
use std::path::{Path, PathBuf};

use favilla_common::errors::unsupported;
use favilla_common::{Config, Result};
use favilla_sql::settings::{CATALOG_KIND, CatalogKind};

use super::CATALOG;
use super::settings::CATALOG_PATH;
use crate::Context;

/// Hadoop's settings that name a metastore, with or without the prefix `spark.hadoop.` or `spark.`.
const METASTORE_KEYS: [(&str, &str); 5] = [
    ("hive.metastore.uris", "a Hive metastore"),
    ("javax.jdo.option.ConnectionURL", "a Hive metastore"),
    ("hive.metastore.client.factory.class", "the Glue Data Catalog"),
    ("hive.imetastoreclient.factory.class", "the Glue Data Catalog"),
    ("hive.metastore.glue.catalogid", "the Glue Data Catalog"),
];

const PLUGIN_PREFIX: &str = "spark.sql.catalog.";

/// The file or folder through which Spark would reach a metastore. Naming a catalog of ours overrides it.
pub fn ambient_metastore(config: &Config) -> Option<PathBuf> {
    if config.get(CATALOG_KIND) != CatalogKind::Hive || config.get(CATALOG_PATH).is_some() {
        return None;
    }
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let folders = ["SPARK_CONF_DIR", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "HIVE_CONF_DIR"].map(variable);
    let folders = folders.into_iter().chain([variable("SPARK_HOME").map(|home| home.join("conf"))]).flatten();
    let mut places = folders.map(|folder| folder.join("hive-site.xml")).chain(["metastore_db".into()]);
    let shipped = config.text("spark.files").unwrap_or_default().split(',').map(Path::new);
    let shipped = shipped.into_iter().find(|file| file.ends_with("hive-site.xml")).map(PathBuf::from);
    shipped.or_else(|| std::path::absolute(places.find(|place| place.exists())?).ok())
}

impl Context {
    pub(crate) fn refuse_metastore(&self) -> Result<()> {
        if let Some(place) = &self.shared().ambient_metastore {
            let (place, key) = (place.display(), CATALOG_PATH.key());
            return Err(unsupported(format_args!(
                "the Hive metastore of {place} (set {key} to start a catalog of Favilla's instead)"
            )));
        }
        refuse_named_metastore(self.config()).and_then(|()| refuse_plugin(self.config(), CATALOG))
    }
}

/// Refuses any catalog that the settings name, whether or not the job would use it.
pub fn refuse_other_catalogs(config: &Config) -> Result<()> {
    let mut names =
        config.iter().filter_map(|(key, _)| key.strip_prefix(PLUGIN_PREFIX).filter(|name| !name.contains('.')));
    refuse_named_metastore(config).and_then(|()| names.try_for_each(|name| refuse_plugin(config, name)))
}

fn refuse_named_metastore(config: &Config) -> Result<()> {
    for (key, _) in config.iter().filter(|(_, value)| !value.trim().is_empty()) {
        let bare = key.strip_prefix("spark.hadoop.").or(key.strip_prefix("spark.")).unwrap_or(key);
        if let Some((_, what)) = METASTORE_KEYS.iter().find(|(known, _)| *known == bare) {
            return Err(unsupported(format_args!("{what}, which {key} names")));
        }
    }
    Ok(())
}

/// Refuses a name that a setting gives to a catalog in a JVM, such as Iceberg's. Delta's is built in.
pub fn refuse_plugin(config: &Config, name: &str) -> Result<()> {
    let key = format!("{PLUGIN_PREFIX}{name}");
    match config.explicit(&key).map(str::trim) {
        None | Some("builtin" | "") => Ok(()),
        Some(class) if name == CATALOG && class.ends_with(".DeltaCatalog") => Ok(()),
        Some(class) => Err(unsupported(format_args!("the catalog {class}, which {key} names"))),
    }
}
