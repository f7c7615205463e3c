//! Stores types and collations as Spark spells them, which stays the same when our enums change.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub mod data_type {
    use favilla_common::{DataType, type_json};

    use super::*;

    pub fn serialize<S: Serializer>(data_type: &DataType, serializer: S) -> Result<S::Ok, S::Error> {
        type_json::to_json(data_type).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DataType, D::Error> {
        type_json::from_json(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

pub mod collation {
    use favilla_common::collation::Collation;

    use super::*;

    pub fn serialize<S: Serializer>(collation: &Option<Collation>, serializer: S) -> Result<S::Ok, S::Error> {
        collation.map(|collation| collation.to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Collation>, D::Error> {
        let name = Option::<String>::deserialize(deserializer)?;
        name.as_deref().map(Collation::named).transpose().map_err(D::Error::custom)
    }
}

pub mod columns {
    use favilla_common::DataType;
    use favilla_plan::unresolved::catalog::ColumnDefinition;

    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(remote = "ColumnDefinition")]
    struct Parts {
        name: String,
        #[serde(with = "data_type")]
        data_type: DataType,
        nullable: bool,
        comment: Option<String>,
        default: Option<String>,
        when_absent: Option<String>,
        metadata: Option<String>,
    }

    #[derive(Serialize, Deserialize)]
    struct Column(#[serde(with = "Parts")] ColumnDefinition);

    pub fn serialize<S: Serializer>(columns: &[ColumnDefinition], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(columns.iter().cloned().map(Column))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ColumnDefinition>, D::Error> {
        Ok(Vec::<Column>::deserialize(deserializer)?.into_iter().map(|column| column.0).collect())
    }
}
