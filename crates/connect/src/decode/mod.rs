//! Protobuf plans to unresolved plans.
//!
//! Decoding also carries out what a plan asks to be done at once: a SQL command, a catalog call, `show`.
//! Start reading at [`Decoder::relation`].

mod aggregate;
mod cache;
mod catalog;
mod command;
mod delta;
mod expression;
mod frame;
mod literal;
mod parse;
mod python;
mod relation;
mod source;
mod sql;

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::io::Read;

use bytes::Bytes;
use favilla_common::errors::limit_exceeded;
use favilla_common::{Config, Origin, Result};
use favilla_engine::{Analyzed, Context};
use favilla_plan::unresolved::{PlanId, Relation};
use favilla_proto as proto;
use favilla_proto::plan::compressed_operation::OpType as Compressed;
use favilla_proto::plan::{CompressedOperation, OpType};

use crate::errors::invalid_request;
use crate::observed::Observations;
use crate::sessions::ClientSession;
use crate::settings::MAX_REQUEST_SIZE;

pub struct Decoder<'a> {
    pub client: &'a ClientSession,
    pub context: &'a Context,
    /// The DataFrames that subquery expressions name.
    references: HashMap<PlanId, Relation>,
    pub observations: Observations,
}

pub enum Operand {
    Relation(Box<proto::Relation>),
    Command(Box<proto::Command>),
}

impl Operand {
    /// False for a command that only keeps its plan, as a view does.
    pub fn runs_its_plan(&self) -> bool {
        use proto::command::CommandType::{WriteOperation, WriteOperationV2};
        match self {
            Self::Relation(_) => true,
            Self::Command(command) => matches!(command.command_type, Some(WriteOperation(_) | WriteOperationV2(_))),
        }
    }
}

impl<'a> Decoder<'a> {
    pub fn new(client: &'a ClientSession, context: &'a Context) -> Self {
        Self { client, context, references: HashMap::new(), observations: Observations::default() }
    }

    pub fn operand(&self, plan: proto::Plan) -> Result<Operand> {
        Ok(match required(plan.op_type, "a relation or a command")? {
            OpType::Root(relation) => Operand::Relation(relation.into()),
            OpType::Command(command) => Operand::Command(command.into()),
            OpType::CompressedOperation(compressed) if compressed.op_type() == Compressed::Command => {
                Operand::Command(decode_message(self.decompress(&compressed)?)?)
            }
            OpType::CompressedOperation(compressed) => {
                Operand::Relation(decode_message(self.decompress(&compressed)?)?)
            }
        })
    }

    pub fn root(&self, plan: Option<proto::Plan>) -> Result<proto::Relation> {
        match self.operand(required(plan, "a plan")?)? {
            Operand::Relation(relation) => Ok(*relation),
            Operand::Command(_) => Err(invalid_request("a command cannot be analyzed")),
        }
    }

    pub fn analyze(&mut self, relation: proto::Relation) -> Result<Analyzed> {
        self.context.analyze(&self.relation(relation)?)
    }

    fn config(&self) -> &'a Config {
        self.context.config()
    }

    fn decompress(&self, compressed: &CompressedOperation) -> Result<Bytes> {
        let limit = self.config().get(MAX_REQUEST_SIZE).0 as u64;
        let mut plan = vec![];
        zstd::Decoder::new(&compressed.data[..])
            .and_then(|decoder| decoder.take(limit.saturating_add(1)).read_to_end(&mut plan))
            .map_err(|error| invalid_request(format_args!("its plan cannot be decompressed ({error})")))?;
        if plan.len() as u64 > limit {
            return Err(limit_exceeded("size of the plan", format_args!("{limit} bytes ({})", MAX_REQUEST_SIZE.key())));
        }
        Ok(plan.into())
    }
}

pub fn decode_message<M: prost::Message + Default>(bytes: Bytes) -> Result<M> {
    proto::codec::decode(bytes).map_err(invalid_request)
}

pub fn required<T>(part: Option<T>, what: &str) -> Result<T> {
    part.ok_or_else(|| invalid_request(format_args!("it lacks {what}")))
}

/// The name of a `oneof`'s variant, without formatting its content.
pub fn variant_name(variant: &impl fmt::Debug) -> String {
    struct FirstWord(String);

    impl Write for FirstWord {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 = text.into();
            Err(fmt::Error)
        }
    }

    let mut word = FirstWord(String::new());
    let _ = write!(word, "{variant:?}");
    word.0
}

fn origin(origin: Option<proto::Origin>) -> Origin {
    match origin.and_then(|origin| origin.function) {
        Some(proto::origin::Function::PythonOrigin(python)) => Origin::data_frame(python.fragment, python.call_site),
        _ => Origin::default(),
    }
}

/// The client's id of the DataFrame that `relation` stands for.
pub fn frame_id(relation: &proto::Relation) -> Option<favilla_plan::unresolved::PlanId> {
    relation.common.as_ref()?.plan_id
}
