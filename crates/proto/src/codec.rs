//! Decodes messages that nest far deeper than protobuf's usual limit of 100, as plans built in loops do.
//!
//! The decoder recurses, so a pass that does not measures the depth first.

use std::marker::PhantomData;

use prost::Message;
use prost::bytes::{Buf, Bytes};
use prost::encoding::{WireType, decode_key, decode_varint};
use tonic::Status;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

/// Each step of a DataFrame chain takes two levels.
pub const MAX_DEPTH: usize = 20_000;

pub fn decode<M: Message + Default>(bytes: Bytes) -> Result<M, String> {
    if nests_too_deeply(&bytes) {
        return Err(format!("the message nests more than {MAX_DEPTH} levels deep"));
    }
    M::decode(bytes).map_err(|error| error.to_string())
}

/// Without the schema, any length-delimited field may be a message, so each is read as one until that fails.
fn nests_too_deeply(bytes: &[u8]) -> bool {
    // The unread rest of each open field, and the number of groups open in it.
    let mut open = vec![(bytes, 0)];
    let mut depth = 0_usize;
    while let Some((rest, groups)) = open.last_mut() {
        match next_field(rest) {
            Some(Field::Flat) => {}
            Some(Field::Nested(inner)) => {
                depth += 1;
                open.push((inner, 0));
            }
            Some(Field::Group) => {
                depth += 1;
                *groups += 1;
            }
            None => {
                depth = depth.saturating_sub(1 + *groups);
                open.pop();
            }
        }
        if depth > MAX_DEPTH {
            return true;
        }
    }
    false
}

enum Field<'a> {
    Flat,
    Nested(&'a [u8]),
    /// Counted as never closing: Spark Connect has none, but the decoder recurses to skip one.
    Group,
}

fn next_field<'a>(rest: &mut &'a [u8]) -> Option<Field<'a>> {
    if rest.is_empty() {
        return None;
    }
    match decode_key(rest).ok()?.1 {
        WireType::Varint => decode_varint(rest).ok().map(|_| Field::Flat),
        WireType::SixtyFourBit => rest.split_off(..8).map(|_| Field::Flat),
        WireType::ThirtyTwoBit => rest.split_off(..4).map(|_| Field::Flat),
        WireType::LengthDelimited => {
            let length = usize::try_from(decode_varint(rest).ok()?).ok()?;
            rest.split_off(..length).map(Field::Nested)
        }
        WireType::StartGroup => Some(Field::Group),
        WireType::EndGroup => Some(Field::Flat),
    }
}

pub struct DepthLimitedCodec<E, D>(PhantomData<(E, D)>);

impl<E, D> Default for DepthLimitedCodec<E, D> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<E: Message + Send + 'static, D: Message + Default + Send + 'static> Codec for DepthLimitedCodec<E, D> {
    type Encode = E;
    type Decode = D;
    type Encoder = ProstEncoder<E>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::default())
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<E, D: Message + Default> Decoder for DepthLimitedCodec<E, D> {
    type Item = D;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<D>, Status> {
        decode(source.copy_to_bytes(source.remaining())).map(Some).map_err(Status::invalid_argument)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(levels: usize) -> Vec<u8> {
        (0..levels).fold(vec![], |inner, _| {
            let mut outer = vec![];
            prost::encoding::bytes::encode(1, &inner, &mut outer);
            outer
        })
    }

    #[test]
    fn the_limit_is_on_depth_and_not_on_width() {
        assert!(!nests_too_deeply(&nested(MAX_DEPTH)));
        assert!(nests_too_deeply(&nested(MAX_DEPTH + 1)));
        assert!(!nests_too_deeply(&nested(3).repeat(MAX_DEPTH)));
    }
}
