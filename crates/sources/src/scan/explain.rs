//! Describes a scan in the words of Spark's plans.

use favilla_common::DataType;
use favilla_events::ScannedFiles;
use favilla_plan::{Column, Comparison, Expr, Kind};
use itertools::Itertools;

use super::{ScanSpec, Source, nested};

const MAX_ROOTS_SHOWN: usize = 3;

type Describe<'a> = &'a dyn Fn(&Expr) -> String;

impl ScanSpec {
    /// The heading in a formatted plan.
    pub fn title(&self) -> String {
        format!("Scan {}", self.format.to_lowercase())
    }

    /// The scan on one line.
    pub fn describe(&self, describe: Describe) -> String {
        let columns = self.columns.iter().map(|(column, _)| column).join(",");
        let details = self.details(describe).into_iter().map(|(name, text)| format!("{name}: {text}")).join(", ");
        format!("FileScan {} [{columns}] {details}", self.format.to_lowercase())
    }

    pub fn details(&self, describe: Describe) -> Vec<(&'static str, String)> {
        let list = |filters: &[Expr]| format!("[{}]", filters.iter().map(describe).join(", "));
        let more = if self.roots.len() > MAX_ROOTS_SHOWN { ", ..." } else { "" };
        let roots = self.roots.iter().take(MAX_ROOTS_SHOWN).join(", ");
        let pushed = self.filters.iter().filter_map(|filter| source_filter(filter, describe)).join(", ");
        let mut details = vec![("Batched", "true".into())];
        details.extend(self.bucket_keys.as_ref().map(|_| ("Bucketed", "true".into())));
        details.extend([
            ("DataFilters", list(&self.filters)),
            ("Format", self.format.clone()),
            ("Location", format!("InMemoryFileIndex({} paths)[{roots}{more}]", self.roots.len())),
            ("PartitionFilters", list(&self.partition_filters)),
            ("PushedFilters", format!("[{pushed}]")),
            ("ReadSchema", self.read_schema().to_string()),
        ]);
        details
            .extend(self.selected_buckets.map(|(some, all)| ("SelectedBucketsCount", format!("{some} out of {all}"))));
        details
    }

    pub fn files(&self) -> ScannedFiles {
        let files = self.partitions.iter().flatten().map(|split| &split.file).unique_by(|file| &file.url).collect_vec();
        let folders = files.iter().map(|file| &file.partition_values).filter(|values| !values.is_empty());
        let partitions = Some(folders.unique().count()).filter(|count| *count > 0);
        ScannedFiles { count: files.len(), bytes: self.bytes(), partitions }
    }

    /// The stored columns, with the fields that the query uses.
    fn read_schema(&self) -> DataType {
        let full = DataType::Struct(self.data_schema.clone());
        let part = |(column, source): &(Column, Source)| match source {
            Source::Stored(path) => Some(nested::enclosing(&full, path, &column.data_type)),
            _ => None,
        };
        let parts = self.columns.iter().filter_map(part).collect_vec();
        nested::union(&full, &full, &parts.iter().collect_vec())
    }
}

/// How Spark spells a filter that statistics can decide, if this is one.
fn source_filter(filter: &Expr, describe: Describe) -> Option<String> {
    let name = |expr: &Expr| expr.as_column().map(|column| column.name.clone());
    let value = |expr: &Expr| expr.as_literal().map(|_| describe(expr));
    Some(match (filter.kind(), filter.args()) {
        (Kind::IsNull, [column]) => format!("IsNull({})", name(column)?),
        (Kind::Not, [test]) if test.kind() == &Kind::IsNull => format!("IsNotNull({})", name(&test.args()[0])?),
        (Kind::Not, [test]) => format!("Not({})", source_filter(test, describe)?),
        (Kind::Compare(comparison), [left, right]) => {
            let (comparison, column, literal) = if left.as_column().is_some() {
                (*comparison, left, right)
            } else {
                (comparison.flipped(), right, left)
            };
            let operands = format!("({},{})", name(column)?, value(literal)?);
            match comparison {
                Comparison::Eq => format!("EqualTo{operands}"),
                Comparison::NotEq => format!("Not(EqualTo{operands})"),
                Comparison::NullSafeEq => format!("EqualNullSafe{operands}"),
                Comparison::Lt => format!("LessThan{operands}"),
                Comparison::LtEq => format!("LessThanOrEqual{operands}"),
                Comparison::Gt => format!("GreaterThan{operands}"),
                Comparison::GtEq => format!("GreaterThanOrEqual{operands}"),
            }
        }
        (Kind::In, [column, values @ ..]) => {
            format!("In({}, [{}])", name(column)?, values.iter().map(value).collect::<Option<Vec<_>>>()?.join(","))
        }
        (Kind::And | Kind::Or, terms) => {
            let terms = terms.iter().map(|term| favilla_common::stack::grow(|| source_filter(term, describe)));
            format!("{:?}({})", filter.kind(), terms.collect::<Option<Vec<_>>>()?.join(","))
        }
        _ => return None,
    })
}
