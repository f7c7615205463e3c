//! Answers the `Config` call.

use favilla_common::Result;
use favilla_engine::Session;
use favilla_proto::config_request::operation::OpType;
use favilla_proto::{ConfigResponse, KeyValue};

use crate::decode::required;

pub fn answer(session: &Session, operation: OpType) -> Result<ConfigResponse> {
    let config = session.config();
    let mut response = ConfigResponse::default();
    let mut reply = |key: String, value: Option<String>| response.pairs.push(KeyValue { key, value });
    match operation {
        OpType::Set(set) => {
            for KeyValue { key, value } in set.pairs {
                match session.set(&key, &required(value, "a setting's value")?) {
                    // A builder sets its options silently. A refused value must still stop the program.
                    Err(error) if set.silent == Some(true) && error.condition.starts_with("CANNOT_MODIFY") => {
                        response.warnings.push(error.to_string());
                    }
                    outcome => outcome?,
                }
            }
        }
        OpType::Get(get) => {
            for key in get.keys {
                let value = session.setting(&key)?;
                reply(key, value);
            }
        }
        OpType::GetWithDefault(get) => {
            for KeyValue { key, value: fallback } in get.pairs {
                let value = config.explicit(&key).map(String::from).or(fallback);
                reply(key, value);
            }
        }
        OpType::GetOption(get) => {
            get.keys.into_iter().for_each(|key| reply(key.clone(), config.text(&key).map(String::from)))
        }
        OpType::GetAll(get) => {
            let prefix = get.prefix.unwrap_or_default();
            let under_prefix = config.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value)));
            under_prefix.for_each(|(key, value)| reply(key.into(), Some(value.into())));
        }
        OpType::Unset(unset) => unset.keys.iter().try_for_each(|key| session.reset(Some(key)))?,
        OpType::IsModifiable(ask) => {
            ask.keys.into_iter().for_each(|key| reply(key.clone(), Some(Session::is_modifiable(&key).to_string())))
        }
    }
    Ok(response)
}
