//! `CACHE TABLE`, `UNCACHE TABLE` and `CLEAR CACHE`.

use favilla_common::Result;
use favilla_plan::StorageLevel;
use favilla_plan::unresolved::CacheCommand;

use crate::parser::Parser;

favilla_common::conditions! {
    unknown_level(name: Text) = IllegalArgument, "_LEGACY_ERROR_TEMP_3260", "",
        "There is no storage level {name}. Write one such as MEMORY_AND_DISK or DISK_ONLY.";
}

impl Parser<'_> {
    pub(super) fn cache_command(&mut self) -> Result<CacheCommand> {
        if self.eat("CLEAR") {
            return self.expect("CACHE").map(|_| CacheCommand::Clear);
        } else if self.eat("UNCACHE") {
            self.expect("TABLE")?;
            let if_exists = self.eat("IF EXISTS");
            return Ok(CacheCommand::Uncache { name: self.object_name()?, if_exists });
        }
        self.expect("CACHE")?;
        let lazy = self.eat("LAZY");
        self.expect("TABLE")?;
        let name = self.object_name()?;
        let options = self.after("OPTIONS", Self::properties)?.unwrap_or_default();
        let level = match options.iter().find(|(key, _)| key.eq_ignore_ascii_case("storageLevel")) {
            Some((_, name)) => StorageLevel::named(name).ok_or_else(|| unknown_level(name))?,
            None => StorageLevel::MEMORY_AND_DISK,
        };
        let query = (self.eat("AS") || self.at("(") || self.starts_query(0)).then(|| self.query()).transpose()?;
        Ok(CacheCommand::Cache { name, query, level, lazy })
    }
}
