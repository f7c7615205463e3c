//! Spark's data types, and the three ways in which Spark spells them.
//!
//! [`crate::layout`] says how each is held in Arrow, and [`crate::type_json`] gives the JSON form.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::collation::Collation;
use crate::spatial::{ANY_SRID, SpatialKind};
use crate::{Result, errors, names};

pub const MAX_DECIMAL_PRECISION: u8 = 38;

/// How deeply arrays, maps and structs may nest in a type that a user gives.
pub const MAX_TYPE_DEPTH: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    /// The type of a bare `NULL`, which Spark calls void.
    Null,
    Boolean,
    Byte,
    Short,
    Int,
    Long,
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    String,
    /// A string whose collation is not `UTF8_BINARY`.
    Collated(Collation),
    /// Only in declared schemas and cast targets; see [`DataType::without_char_lengths`].
    Char(u32),
    Varchar(u32),
    /// A `char` or `varchar` with a collation, or a string for which `UTF8_BINARY` is written so that no default applies.
    DeclaredText(Arc<DataType>, Collation),
    Binary,
    /// Semi-structured data, in the encoding that Parquet defines.
    Variant,
    /// A geometry or a geography, and the SRID of its values.
    Spatial(SpatialKind, i32),
    Date,
    /// An instant, shown in the session's zone.
    Timestamp,
    TimestampNtz,
    /// A time of day, with this many fractional digits.
    Time(u8),
    /// First and last unit.
    YearMonthInterval(IntervalUnit, IntervalUnit),
    DayTimeInterval(IntervalUnit, IntervalUnit),
    CalendarInterval,
    Array(Arc<ArrayType>),
    Map(Arc<MapType>),
    Struct(Fields),
    UserDefined(Arc<UserDefinedType>),
}

/// A type whose values are objects of some class in Python. To the engine they are opaque values of the `stored` type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UserDefinedType {
    pub python_class: String,
    /// Either this or the pickle, which is in Base64.
    pub jvm_class: Option<String>,
    pub pickled_class: Option<String>,
    pub stored: DataType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum IntervalUnit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ArrayType {
    pub element: DataType,
    pub contains_null: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MapType {
    pub key: DataType,
    pub value: DataType,
    pub value_contains_null: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: Arc<str>,
    pub data_type: DataType,
    pub nullable: bool,
    /// A JSON object.
    pub metadata: Option<Arc<str>>,
}

/// The fields of a struct, or a schema. Names may repeat.
pub type Fields = Arc<[Field]>;

impl Field {
    pub fn new(name: impl Into<Arc<str>>, data_type: DataType, nullable: bool) -> Self {
        Self { name: name.into(), data_type, nullable, metadata: None }
    }
}

impl IntervalUnit {
    pub const YEAR_MONTH: [Self; 2] = [Self::Year, Self::Month];
    pub const DAY_TIME: [Self; 4] = [Self::Day, Self::Hour, Self::Minute, Self::Second];

    pub fn name(self) -> &'static str {
        ["year", "month", "day", "hour", "minute", "second"][self as usize]
    }
}

impl DataType {
    pub const YEAR_TO_MONTH: Self = Self::YearMonthInterval(IntervalUnit::Year, IntervalUnit::Month);
    pub const DAY_TO_SECOND: Self = Self::DayTimeInterval(IntervalUnit::Day, IntervalUnit::Second);

    /// A decimal type from numbers that a user gave.
    pub fn decimal(precision: i64, scale: i64) -> Result<Self> {
        if scale < 0 {
            Err(errors::negative_scale(scale, "spark.sql.legacy.allowNegativeScaleOfDecimal"))
        } else if scale > precision {
            Err(errors::scale_above_precision(scale, precision))
        } else if precision > MAX_DECIMAL_PRECISION.into() {
            Err(errors::precision_too_large(precision, MAX_DECIMAL_PRECISION))
        } else {
            Ok(Self::Decimal(precision as u8, scale as u8))
        }
    }

    pub fn array(element: Self, contains_null: bool) -> Self {
        Self::Array(Arc::new(ArrayType { element, contains_null }))
    }

    pub fn map(key: Self, value: Self, value_contains_null: bool) -> Self {
        Self::Map(Arc::new(MapType { key, value, value_contains_null }))
    }

    pub fn structure(fields: impl IntoIterator<Item = Field>) -> Self {
        Self::Struct(fields.into_iter().collect())
    }

    pub fn is_integral(&self) -> bool {
        matches!(self, Self::Byte | Self::Short | Self::Int | Self::Long)
    }

    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integral() || self.is_floating() || matches!(self, Self::Decimal(..))
    }

    pub fn is_spatial(&self) -> bool {
        matches!(self, Self::Spatial(..))
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(_) | Self::Struct(_))
    }

    /// The type of an array's elements, or of a map's values.
    pub fn entry(&self) -> Option<&Self> {
        match self {
            Self::Array(array) => Some(&array.element),
            Self::Map(map) => Some(&map.value),
            _ => None,
        }
    }

    pub fn is_user_defined(&self) -> bool {
        matches!(self, Self::UserDefined(_))
    }

    /// The type that a user-defined one is stored as, or else this one.
    pub fn stored(&self) -> &Self {
        if let Self::UserDefined(user) = self { user.stored.stored() } else { self }
    }

    /// Whether values can be compared and sorted.
    pub fn is_orderable(&self) -> bool {
        !self.contains(&|t| matches!(t, Self::Map(_) | Self::CalendarInterval | Self::Variant | Self::Spatial(..)))
    }

    /// Whether this type, or one nested in it, passes `test`.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(array) => array.element.contains(test),
                Self::Map(map) => map.key.contains(test) || map.value.contains(test),
                Self::UserDefined(user) => user.stored.contains(test),
                Self::Struct(fields) => fields.iter().any(|field| field.data_type.contains(test)),
                _ => false,
            }
    }

    /// Rewrites each nested type and then this one.
    pub fn transform(&self, rewrite: &impl Fn(Self) -> Self) -> Self {
        rewrite(match self {
            Self::Array(array) => Self::array(array.element.transform(rewrite), array.contains_null),
            Self::Map(map) => {
                Self::map(map.key.transform(rewrite), map.value.transform(rewrite), map.value_contains_null)
            }
            Self::Struct(fields) => {
                Self::structure(fields.iter().map(|f| Field { data_type: f.data_type.transform(rewrite), ..f.clone() }))
            }
            other => other.clone(),
        })
    }

    /// This type with NULL allowed in every element, map value and field.
    pub fn as_nullable(&self) -> Self {
        self.transform(&|t| match t {
            Self::Array(array) => Self::array(array.element.clone(), true),
            Self::Map(map) => Self::map(map.key.clone(), map.value.clone(), true),
            Self::Struct(fields) => Self::structure(fields.iter().map(|f| Field { nullable: true, ..f.clone() })),
            other => other,
        })
    }

    /// This type as expressions see it: `char` and `varchar` are strings.
    pub fn without_char_lengths(&self) -> Self {
        self.transform(&|t| t.collation().map_or(t, Self::string))
    }

    /// Whether the types differ at most in nullability, metadata and (if ignored) the case of field names.
    pub fn same_type(&self, other: &Self, case_sensitive: bool) -> bool {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) => a.element.same_type(&b.element, case_sensitive),
            (Self::Map(a), Self::Map(b)) => {
                a.key.same_type(&b.key, case_sensitive) && a.value.same_type(&b.value, case_sensitive)
            }
            (Self::Struct(a), Self::Struct(b)) => {
                a.len() == b.len()
                    && a.iter().zip(b.iter()).all(|(a, b)| {
                        names::same(&a.name, &b.name, case_sensitive)
                            && a.data_type.same_type(&b.data_type, case_sensitive)
                    })
            }
            // A class need not pickle to the same bytes each time.
            (Self::UserDefined(a), Self::UserDefined(b)) => a.python_class == b.python_class && a.stored == b.stored,
            _ => self == other,
        }
    }

    /// The name in `printSchema` and in JSON: `long`, `decimal(10,2)`, `array`.
    pub fn type_name(&self) -> String {
        let interval = |first: &IntervalUnit, last: &IntervalUnit| match first == last {
            true => format!("interval {}", first.name()),
            false => format!("interval {} to {}", first.name(), last.name()),
        };
        let name = match self {
            Self::Decimal(precision, scale) => return format!("decimal({precision},{scale})"),
            Self::Collated(collation) => return format!("string collate {collation}"),
            Self::DeclaredText(base, collation) => return format!("{base} collate {collation}"),
            Self::Char(length) => return format!("char({length})"),
            Self::Varchar(length) => return format!("varchar({length})"),
            Self::Time(precision) => return format!("time({precision})"),
            Self::YearMonthInterval(first, last) | Self::DayTimeInterval(first, last) => return interval(first, last),
            Self::Spatial(kind, ANY_SRID) => return format!("{}(any)", kind.name()),
            Self::Spatial(kind, srid) => return format!("{}({srid})", kind.name()),
            Self::UserDefined(user) => match user.jvm_class.as_ref().and_then(|class| class.rsplit('.').next()) {
                Some(class) => return class.to_lowercase(),
                None => "pythonuserdefined",
            },
            Self::Null => "void",
            Self::Boolean => "boolean",
            Self::Byte => "byte",
            Self::Short => "short",
            Self::Int => "integer",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::CalendarInterval => "interval",
            Self::Variant => "variant",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Struct(_) => "struct",
        };
        name.into()
    }

    /// The spelling in SQL text and in errors: `BIGINT`, `STRUCT<a: INT NOT NULL>`.
    pub fn sql(&self) -> String {
        match self {
            Self::Array(array) => format!("ARRAY<{}>", array.element.sql()),
            Self::Map(map) => format!("MAP<{}, {}>", map.key.sql(), map.value.sql()),
            Self::Struct(fields) => {
                let field = |f: &Field| {
                    let not_null = if f.nullable { "" } else { " NOT NULL" };
                    format!("{}: {}{not_null}", names::quote_if_needed(&f.name), f.data_type.sql())
                };
                format!("STRUCT<{}>", fields.iter().map(field).join(", "))
            }
            other => other.to_string().to_uppercase(),
        }
    }
}

/// Spark's simple string: `bigint`, `struct<a:int>`.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UserDefined(user) => user.stored.fmt(f),
            Self::Byte => f.write_str("tinyint"),
            Self::Short => f.write_str("smallint"),
            Self::Int => f.write_str("int"),
            Self::Long => f.write_str("bigint"),
            Self::Array(array) => write!(f, "array<{}>", array.element),
            Self::Map(map) => write!(f, "map<{},{}>", map.key, map.value),
            Self::Struct(fields) => {
                write!(f, "struct<{}>", fields.iter().map(|x| format!("{}:{}", x.name, x.data_type)).join(","))
            }
            other => f.write_str(&other.type_name()),
        }
    }
}
