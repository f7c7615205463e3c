//! Answers the `AnalyzePlan` call.

use favilla_common::{DataType, Field, Result, SPARK_VERSION, names, type_json};
use favilla_engine::{Analyzed, Context, schema_tree};
use favilla_plan::Node;
use favilla_plan::unresolved::ExplainMode;
use favilla_proto as proto;
use favilla_proto::analyze_plan_request::Analyze;
use favilla_proto::analyze_plan_request::explain::ExplainMode as Mode;
use favilla_proto::analyze_plan_response::{self as reply, Result as Answer};
use favilla_proto::relation::RelType;
use itertools::Itertools;

use crate::decode::{Decoder, decode_message, frame_id, required};
use crate::errors::invalid_request;
use crate::{stored, types};

pub fn answer(mut decoder: Decoder, request: Analyze) -> Result<Answer> {
    let context = decoder.context;
    let mut analyze = |plan| -> Result<Analyzed> {
        let root = decoder.root(plan)?;
        decoder.analyze(root)
    };
    Ok(match request {
        Analyze::Schema(request) => Answer::Schema(reply::Schema { schema: Some(schema(decoder, request.plan)?) }),
        Analyze::Explain(request) => {
            let mode = match request.explain_mode() {
                Mode::Unspecified | Mode::Simple => ExplainMode::Simple,
                Mode::Extended => ExplainMode::Extended,
                Mode::Codegen => ExplainMode::Codegen,
                Mode::Cost => ExplainMode::Cost,
                Mode::Formatted => ExplainMode::Formatted,
            };
            let root = decoder.root(request.plan)?;
            let frame = frame_id(&root);
            Answer::Explain(reply::Explain { explain_string: context.explain(&decoder.analyze(root)?, frame, mode)? })
        }
        Analyze::TreeString(request) => {
            let levels = request.level.filter(|level| *level > 0).map_or(usize::MAX, |level| level as usize);
            Answer::TreeString(reply::TreeString { tree_string: schema_tree(&analyze(request.plan)?.schema(), levels) })
        }
        Analyze::IsLocal(request) => {
            Answer::IsLocal(reply::IsLocal { is_local: matches!(analyze(request.plan)?.plan().node(), Node::Local(_)) })
        }
        Analyze::IsStreaming(request) => {
            Answer::IsStreaming(analyze(request.plan).map(|_| reply::IsStreaming { is_streaming: false })?)
        }
        Analyze::InputFiles(request) => Answer::InputFiles(reply::InputFiles {
            files: Context::input_files(analyze(request.plan)?.plan()).into_iter().collect(),
        }),
        Analyze::SparkVersion(_) => Answer::SparkVersion(reply::SparkVersion { version: SPARK_VERSION.into() }),
        Analyze::DdlParse(request) => {
            let parsed = favilla_sql::parse_schema(&request.ddl_string, context.config())?;
            Answer::DdlParse(reply::DdlParse { parsed: Some(types::encode(&parsed)) })
        }
        Analyze::JsonToDdl(request) => match type_json::from_json(&request.json_string)? {
            DataType::Struct(fields) => {
                Answer::JsonToDdl(reply::JsonToDdl { ddl_string: fields.iter().map(column_ddl).join(",") })
            }
            other => return Err(invalid_request(format_args!("{other} is not a schema"))),
        },
        Analyze::SameSemantics(request) => Answer::SameSemantics(reply::SameSemantics {
            result: analyze(request.target_plan)?.fingerprint() == analyze(request.other_plan)?.fingerprint(),
        }),
        Analyze::SemanticHash(request) => {
            Answer::SemanticHash(reply::SemanticHash { result: analyze(request.plan)?.fingerprint() as i32 })
        }
        Analyze::Persist(call) => decoder.persist(call).map(|()| Answer::Persist(reply::Persist {}))?,
        Analyze::Unpersist(call) => decoder.unpersist(call).map(|()| Answer::Unpersist(reply::Unpersist {}))?,
        Analyze::GetStorageLevel(call) => {
            Answer::GetStorageLevel(reply::GetStorageLevel { storage_level: Some(decoder.storage_level(call)?) })
        }
    })
}

/// The plan's schema. This call also stores plans; see [`stored`].
fn schema(mut decoder: Decoder, plan: Option<proto::Plan>) -> Result<proto::DataType> {
    let root = decoder.root(plan)?;
    let request = match &root.rel_type {
        Some(RelType::Extension(any)) if [stored::STORE, stored::STORE_QUIETLY].contains(&any.type_url.as_str()) => any,
        _ => return Ok(types::encode_schema(&decoder.analyze(root)?.schema())),
    };
    let proto::SubqueryAlias { input, alias: id, .. } = decode_message(request.value.clone().into())?;
    let relation = stored::pinned(decoder.relation(*required(input, "a plan to store")?)?);
    let fields =
        if request.type_url == stored::STORE { decoder.context.analyze(&relation)?.schema() } else { [].into() };
    decoder.client.stored.insert(id, stored::StoredPlan { relation, observed: decoder.observations.seen });
    Ok(types::encode_schema(&fields))
}

fn column_ddl(field: &Field) -> String {
    format!(
        "{} {}{}",
        names::quote_if_needed(&field.name),
        field.data_type.sql(),
        if field.nullable { "" } else { " NOT NULL" }
    )
}
