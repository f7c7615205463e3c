//! What Arrow's types do not carry of a Parquet schema: variants, spatial columns, INT96 and the legacy layout.

use std::ops::Range;
use std::sync::Arc;

use favilla_common::spatial::{self, SpatialKind, WGS84_SRID};
use favilla_common::{DataType, Result};
use parquet::basic::{EdgeInterpolationAlgorithm, LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescriptor, Type, TypePtr};

/// The version of the variant encoding.
const VARIANT_VERSION: i8 = 1;

/// The leaves of each group that is marked as a variant.
pub fn variant_groups(root: &Type) -> Vec<Range<usize>> {
    fn visit(node: &Type, first: usize, found: &mut Vec<Range<usize>>) -> usize {
        if node.is_primitive() {
            return first + 1;
        }
        let end = node.get_fields().iter().fold(first, |next, field| visit(field, next, found));
        if matches!(node.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_))) {
            found.push(first..end);
        }
        end
    }
    let mut found = vec![];
    visit(root, 0, &mut found);
    found
}

/// The type of a column that is marked as a geometry or a geography.
pub fn spatial_type(column: &ColumnDescriptor) -> Option<Result<DataType>> {
    let (kind, crs) = match column.logical_type_ref()? {
        LogicalType::Geometry(geometry) => (SpatialKind::Geometry, &geometry.crs),
        LogicalType::Geography(geography) => match geography.algorithm {
            None | Some(EdgeInterpolationAlgorithm::SPHERICAL) => (SpatialKind::Geography, &geography.crs),
            Some(other) => return Some(Err(spatial::invalid_algorithm(other))),
        },
        _ => return None,
    };
    Some(crs.as_ref().map_or_else(|| kind.of_srid(WGS84_SRID), |crs| kind.of_crs(crs)))
}

/// The forms that old readers need.
#[derive(Clone, Copy)]
pub struct OldForms {
    /// Spark 1.4's names in lists, and its decimals, which are always bytes.
    pub layout: bool,
    pub int96: bool,
}

/// Completes a node that stores `data_type`, and gives it this name.
pub fn annotate(node: &Type, name: &str, data_type: &DataType, old: OldForms) -> Result<TypePtr, ParquetError> {
    let id = |node: &Type| node.get_basic_info().has_id().then(|| node.get_basic_info().id());
    let group = |node: &Type, name: &str, logical: Option<LogicalType>, fields| {
        let info = node.get_basic_info();
        let logical = logical.or(info.logical_type_ref().cloned());
        let group = Type::group_type_builder(name).with_id(id(node)).with_logical_type(logical).with_fields(fields);
        if info.has_repetition() { group.with_repetition(info.repetition()) } else { group }.build().map(Arc::new)
    };
    let leaf = |physical| {
        let column = Type::primitive_type_builder(name, physical).with_id(id(node));
        column.with_repetition(node.get_basic_info().repetition())
    };
    let parent = |node: &Type, name: &str, types: Vec<&DataType>| {
        let fields = node.get_fields().iter().zip(types).map(|(field, of)| annotate(field, field.name(), of, old));
        group(node, name, None, fields.collect::<Result<_, _>>()?)
    };
    match data_type.stored() {
        DataType::Variant => {
            group(node, name, Some(LogicalType::variant(Some(VARIANT_VERSION))), node.get_fields().to_vec())
        }
        DataType::Spatial(kind, srid) => {
            let crs = Some(spatial::crs(*srid));
            let logical = match kind {
                SpatialKind::Geometry => LogicalType::geometry(crs),
                SpatialKind::Geography => LogicalType::geography(crs, Some(EdgeInterpolationAlgorithm::SPHERICAL)),
            };
            leaf(Physical::BYTE_ARRAY).with_logical_type(Some(logical)).build().map(Arc::new)
        }
        DataType::Timestamp if old.int96 => leaf(Physical::INT96).build().map(Arc::new),
        &DataType::Decimal(precision, scale) if old.layout => {
            let bytes = (1..16).find(|bytes| 10u128.pow(precision.into()) <= 1 << (8 * bytes - 1)).unwrap_or(16);
            let column = leaf(Physical::FIXED_LEN_BYTE_ARRAY).with_length(bytes);
            let column = column.with_logical_type(node.get_basic_info().logical_type_ref().cloned());
            column.with_precision(precision.into()).with_scale(scale.into()).build().map(Arc::new)
        }
        // Lists and maps have a repeated group around their parts.
        DataType::Array(array) => {
            let (list, (outer, inner)) =
                (&node.get_fields()[0], if old.layout { ("bag", "array") } else { ("list", "element") });
            let element = annotate(&list.get_fields()[0], inner, &array.element, old)?;
            group(node, name, None, vec![group(list, outer, None, vec![element])?])
        }
        DataType::Map(map) => {
            group(node, name, None, vec![parent(&node.get_fields()[0], "key_value", vec![&map.key, &map.value])?])
        }
        DataType::Struct(fields) => parent(node, name, fields.iter().map(|field| &field.data_type).collect()),
        _ => {
            let mut renamed = leaf(node.get_physical_type());
            if let Type::PrimitiveType { basic_info, type_length, scale, precision, .. } = node {
                renamed = renamed.with_length(*type_length).with_precision(*precision).with_scale(*scale);
                renamed = renamed.with_logical_type(basic_info.logical_type_ref().cloned());
            }
            renamed.build().map(Arc::new)
        }
    }
}
