//! The calls of Spark Connect. Each finds its session and hands over to the module that does the work.

use std::sync::Arc;

use favilla_common::Result;
use favilla_proto::artifact_statuses_response::ArtifactStatus;
use favilla_proto::config_request::operation::OpType;
use favilla_proto::get_status_response::OperationStatus;
use favilla_proto::get_status_response::operation_status::OperationState;
use favilla_proto::interrupt_request::{Interrupt, InterruptType};
use favilla_proto::release_execute_request::Release;
use favilla_proto::spark_connect_service_server::SparkConnectService;
use favilla_proto::*;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use crate::artifacts::Upload;
use crate::decode::required;
use crate::operation::Operation;
use crate::sessions::{ClientSession, SessionKey, Sessions};
use crate::status::sessionless;
use crate::{analyze, config, errors, execute};

type Reply<T> = Result<Response<T>, Status>;
type Results = BoxStream<'static, Result<ExecutePlanResponse, Status>>;

pub struct Service {
    pub sessions: Arc<Sessions>,
}

/// Finds the session that a request names. The requests share these fields but no type.
macro_rules! session {
    ($service:ident.$find:ident($request:ident)) => {
        SessionKey::new(&$request.user_context, &$request.session_id)
            .and_then(|key| $service.sessions.$find(key, $request.client_observed_server_side_session_id.as_deref()))
            .map_err(sessionless)?
    };
}

/// Builds a reply that names its session.
macro_rules! reply {
    ($client:ident, $type:ident { $($fields:tt)* }) => {
        Ok(Response::new($type { session_id: $client.id.clone(), server_side_session_id: $client.server_side_id.clone(), $($fields)* }))
    };
}

#[tonic::async_trait]
impl SparkConnectService for Service {
    type ExecutePlanStream = Results;
    type ReattachExecuteStream = Results;

    async fn execute_plan(&self, request: Request<ExecutePlanRequest>) -> Reply<Results> {
        let (headers, _, request) = request.into_parts();
        let client = session!(self.open(request));
        client.mailbox.greet(&headers);
        results(&client, execute::start(client.clone(), request), None)
    }

    async fn reattach_execute(&self, request: Request<ReattachExecuteRequest>) -> Reply<Results> {
        let request = request.into_inner();
        let client = session!(self.existing(request));
        let reattachable = |operation: Arc<Operation>| {
            if operation.reattachable { Ok(operation) } else { Err(errors::not_reattachable()) }
        };
        results(&client, client.operations.get(&request.operation_id).and_then(reattachable), request.last_response_id)
    }

    async fn release_execute(&self, request: Request<ReleaseExecuteRequest>) -> Reply<ReleaseExecuteResponse> {
        let request = request.into_inner();
        let client = session!(self.existing(request));
        let operation = client.operations.get(&request.operation_id).ok();
        match (&operation, request.release) {
            (Some(operation), Some(Release::ReleaseUntil(until))) => operation.release_through(&until.response_id),
            (Some(operation), Some(Release::ReleaseAll(_))) => client.operations.release(&operation.id),
            _ => {}
        }
        reply!(client, ReleaseExecuteResponse { operation_id: operation.map(|operation| operation.id.clone()) })
    }

    async fn analyze_plan(&self, request: Request<AnalyzePlanRequest>) -> Reply<AnalyzePlanResponse> {
        let (headers, _, request) = request.into_parts();
        let client = session!(self.open(request));
        client.mailbox.greet(&headers);
        let control = client.control();
        // Inferring a schema or finding a pivot's values stops when the client hangs up.
        let _stop = control.cancellation.clone().drop_guard();
        let answer = client
            .blocking(control, |decoder| analyze::answer(decoder, required(request.analyze, "a question")?))
            .await;
        let answer = answer.map_err(|error| client.errors.report(client.mailbox.take_into_error(error)))?;
        let reply: Reply<_> = reply!(client, AnalyzePlanResponse { result: Some(answer) });
        let mut reply = reply?;
        client.mailbox.take_into_headers(reply.metadata_mut());
        Ok(reply)
    }

    async fn config(&self, request: Request<ConfigRequest>) -> Reply<ConfigResponse> {
        let request = request.into_inner();
        let client = session!(self.open(request));
        let operation = required(request.operation.and_then(|operation| operation.op_type), "an operation");
        let shows_warnings = matches!(operation, Ok(OpType::Set(_) | OpType::Unset(_)));
        let answer = operation.and_then(|operation| config::answer(&client.session, operation));
        let mut answer = answer.map_err(|error| client.errors.report(error))?;
        if shows_warnings {
            answer.warnings.extend(client.mailbox.take_some());
        }
        reply!(client, ConfigResponse { ..answer })
    }

    async fn add_artifacts(&self, requests: Request<Streaming<AddArtifactsRequest>>) -> Reply<AddArtifactsResponse> {
        let mut requests = requests.into_inner();
        let first = required(requests.message().await?, "an artifact").map_err(sessionless)?;
        let client = session!(self.open(first));
        let report = |error| client.errors.report(error);
        let (mut upload, mut next) = (Upload::default(), Some(first));
        while let Some(request) = next {
            required(request.payload, "a payload")
                .and_then(|payload| upload.receive(payload, &client))
                .map_err(report)?;
            next = requests.message().await?;
        }
        reply!(client, AddArtifactsResponse { artifacts: upload.finish().map_err(report)? })
    }

    async fn artifact_status(&self, request: Request<ArtifactStatusesRequest>) -> Reply<ArtifactStatusesResponse> {
        let request = request.into_inner();
        let client = session!(self.open(request));
        let status = |name: String| {
            (
                name.clone(),
                ArtifactStatus { exists: client.artifacts.contains(&name) || client.session.has_artifact(&name) },
            )
        };
        reply!(client, ArtifactStatusesResponse { statuses: request.names.into_iter().map(status).collect() })
    }

    async fn interrupt(&self, request: Request<InterruptRequest>) -> Reply<InterruptResponse> {
        let request = request.into_inner();
        let client = session!(self.open(request));
        let interrupted_ids = client.operations.interrupt(|operation| match &request.interrupt {
            Some(Interrupt::OperationTag(tag)) => operation.tags.contains(tag),
            Some(Interrupt::OperationId(id)) => operation.id == *id,
            None => request.interrupt_type() == InterruptType::All,
        });
        reply!(client, InterruptResponse { interrupted_ids })
    }

    async fn get_status(&self, request: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        let request = request.into_inner();
        let client = session!(self.existing(request));
        let states = client.operations.states();
        let ids = match request.operation_status {
            Some(asked) if asked.operation_ids.is_empty() => states.keys().cloned().collect(),
            asked => asked.map(|asked| asked.operation_ids).unwrap_or_default(),
        };
        let status = |operation_id: String| {
            let state = states.get(&operation_id).copied().unwrap_or(OperationState::Unknown).into();
            OperationStatus { operation_id, state, extensions: vec![] }
        };
        reply!(
            client,
            GetStatusResponse { operation_statuses: ids.into_iter().map(status).collect(), extensions: vec![] }
        )
    }

    async fn fetch_error_details(
        &self,
        request: Request<FetchErrorDetailsRequest>,
    ) -> Reply<FetchErrorDetailsResponse> {
        let request = request.into_inner();
        let client = session!(self.existing(request));
        let error = client.errors.details(&request.error_id);
        reply!(
            client,
            FetchErrorDetailsResponse {
                root_error_idx: error.as_ref().map(|_| 0),
                errors: error.into_iter().collect()
            }
        )
    }

    async fn clone_session(&self, request: Request<CloneSessionRequest>) -> Reply<CloneSessionResponse> {
        let request = request.into_inner();
        let client = session!(self.open(request));
        let id = request.new_session_id.unwrap_or_else(|| Uuid::new_v4().to_string());
        let clone = SessionKey::new(&request.user_context, &id).and_then(|key| self.sessions.fork(&client, key));
        let new_server_side_session_id = clone.map_err(|error| client.errors.report(error))?.server_side_id.clone();
        reply!(client, CloneSessionResponse { new_session_id: id, new_server_side_session_id })
    }

    async fn release_session(&self, request: Request<ReleaseSessionRequest>) -> Reply<ReleaseSessionResponse> {
        let ReleaseSessionRequest { session_id, user_context, allow_reconnect, .. } = request.into_inner();
        let closed =
            self.sessions.close(SessionKey::new(&user_context, &session_id).map_err(sessionless)?, allow_reconnect);
        let server_side_session_id = closed.map(|client| client.server_side_id.clone()).unwrap_or_default();
        Ok(Response::new(ReleaseSessionResponse { session_id, server_side_session_id }))
    }
}

fn results(
    client: &Arc<ClientSession>,
    operation: Result<Arc<Operation>>,
    last_seen: Option<String>,
) -> Reply<Results> {
    let client = client.clone();
    let report = move |error| client.errors.report(error);
    let responses = operation.and_then(|operation| operation.attach(last_seen)).map_err(&report)?;
    Ok(Response::new(responses.map_err(report).boxed()))
}
