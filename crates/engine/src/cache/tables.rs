//! Caches tables and views by name: `CACHE TABLE` and the calls of `spark.catalog`.

use favilla_analyzer::Analyzed;
use favilla_common::Result;
use favilla_plan::StorageLevel;
use favilla_plan::unresolved::{CacheCommand, RelationKind};

use super::Purpose;
use crate::Context;

impl Context {
    pub fn run_cache_command(&self, command: CacheCommand) -> Result<()> {
        match command {
            CacheCommand::Cache { name, query, level, lazy } => {
                query.map(|query| self.create_frame_view(&name, false, false, self.analyze(&query)?)).transpose()?;
                let table = self.whole_table(&name)?;
                self.persist(&table, level)?;
                if !lazy {
                    self.with_cached_rows(&self.with_current_files(table.plan())?, Purpose::Run)?;
                }
            }
            CacheCommand::Uncache { name, if_exists } => match self.whole_table(&name) {
                Err(error) if if_exists && error.is("TABLE_OR_VIEW_NOT_FOUND") => {}
                table => self.unpersist(&table?, !self.is_temporary(&name))?,
            },
            CacheCommand::Clear => self.cache().entries.lock().clear(),
        }
        Ok(())
    }

    pub(crate) fn is_cached(&self, name: &[String]) -> Result<bool> {
        Ok(self.storage_level(&self.whole_table(name)?)? != StorageLevel::NONE)
    }

    /// For an object that is about to be dropped. One that can no longer be read cannot be looked up, and stays.
    pub(crate) fn forget_cached(&self, name: &[String]) {
        if !self.cache().entries.lock().is_empty() {
            self.run_cache_command(CacheCommand::Uncache { name: name.to_vec(), if_exists: true }).ok();
        }
    }

    /// In a new context, which sees a view that this one has just made.
    fn whole_table(&self, name: &[String]) -> Result<Analyzed> {
        let table = RelationKind::Table { name: name.to_vec(), options: Default::default() };
        Self::new(self.session.clone(), self.control.clone()).analyze(&table.into())
    }
}
