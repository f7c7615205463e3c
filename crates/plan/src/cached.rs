//! Rows that an earlier query computed and a backend keeps.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::{Column, TableStatistics};

/// One use of cached rows.
#[derive(Clone, Debug)]
pub struct Cached {
    pub rows: Arc<CachedRows>,
    /// One for each column of the rows.
    pub columns: Vec<Column>,
}

/// The rows are freed when this is dropped.
pub struct CachedRows {
    pub partitions: usize,
    pub statistics: TableStatistics,
    /// In a rehearsal, how many times more rows there would be.
    pub growth: f64,
    /// What the backend finds them by.
    pub place: Box<dyn Any + Send + Sync>,
}

impl fmt::Debug for CachedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows in {} partitions", self.statistics.rows, self.partitions)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StorageLevel {
    pub disk: bool,
    pub memory: bool,
    pub off_heap: bool,
    pub deserialized: bool,
    pub replication: i32,
}

impl StorageLevel {
    pub const NONE: Self = Self { disk: false, memory: false, off_heap: false, deserialized: false, replication: 1 };
    pub const MEMORY_AND_DISK: Self = Self { disk: true, memory: true, deserialized: true, ..Self::NONE };

    /// The level that Spark calls `name`, in any case.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_uppercase();
        let copies = [("_2", 2), ("_3", 3)].into_iter().find_map(|(end, count)| Some((name.strip_suffix(end)?, count)));
        let (name, replication) = copies.unwrap_or((&name, 1));
        let level = match (name, replication) {
            ("NONE", 1) => Self::NONE,
            ("OFF_HEAP", 1) => Self { off_heap: true, deserialized: false, ..Self::MEMORY_AND_DISK },
            ("DISK_ONLY", _) => Self { disk: true, ..Self::NONE },
            ("MEMORY_ONLY", ..3) => Self { disk: false, ..Self::MEMORY_AND_DISK },
            ("MEMORY_ONLY_SER", ..3) => Self { memory: true, ..Self::NONE },
            ("MEMORY_AND_DISK", ..3) => Self::MEMORY_AND_DISK,
            ("MEMORY_AND_DISK_SER", ..3) => Self { deserialized: false, ..Self::MEMORY_AND_DISK },
            _ => return None,
        };
        Some(Self { replication, ..level })
    }
}
