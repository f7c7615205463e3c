//! Avro's binary encoding of single values.

use favilla_common::{Error, Result};

use super::errors::malformed;
use super::schema::{Id, Kind, Schema};
use crate::{put_varint, take_varint, unzigzag, zigzag};

/// How many values that take no bytes, such as nulls in an array, one batch may hold.
pub const MAX_EMPTY_VALUES: usize = 1 << 24;
/// How deeply the values of a recursive schema may nest.
const MAX_VALUE_DEPTH: usize = 1000;

/// Bytes that are being decoded.
pub struct Input<'a> {
    pub rest: &'a [u8],
    /// The values so far that took no bytes, whose number the input's size does not bound.
    pub empty_values: usize,
}

#[cold]
fn ended() -> Error {
    malformed("it ends in the middle of a value")
}

impl<'a> Input<'a> {
    pub fn new(rest: &'a [u8]) -> Self {
        Self { rest, empty_values: 0 }
    }

    #[inline]
    pub fn long(&mut self) -> Result<i64> {
        take_varint(&mut self.rest).map(unzigzag).ok_or_else(ended)
    }

    #[inline]
    pub fn int(&mut self) -> Result<i32> {
        self.long()?.try_into().map_err(|_| malformed("an int has more than 32 bits"))
    }

    #[inline]
    pub fn fixed(&mut self, size: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..size).ok_or_else(ended)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.fixed(N)?.try_into().map_err(|_| ended())
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let size = self.long()?;
        self.fixed(size as usize)
    }

    /// Reads the number of a union's branch or an enum's symbol.
    #[inline]
    pub fn choose<'b, T>(&mut self, choices: &'b [T]) -> Result<&'b T> {
        choices.get(self.long()? as usize).ok_or_else(|| malformed("a union or an enum has no such member"))
    }

    /// Calls `read` for each item of an array or a map.
    #[inline]
    pub fn items(&mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            } else if count < 0 {
                // A negative count is followed by the size of its items.
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                self.counted(&mut read)?;
            }
        }
    }

    #[inline]
    fn counted(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let before = self.rest.len();
        read(self)?;
        self.empty_values += usize::from(self.rest.len() == before);
        if self.empty_values > MAX_EMPTY_VALUES {
            return Err(malformed(format_args!("it claims more than {MAX_EMPTY_VALUES} values that take no space")));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn skip(&mut self, schema: &Schema, id: Id, depth: usize) -> Result<()> {
        let mut kind = &schema[id].kind;
        if let Kind::Union(branches) = kind {
            kind = &schema[*self.choose(branches)?].kind;
        }
        match kind {
            Kind::Null => Ok(()),
            Kind::Boolean => self.fixed(1).map(drop),
            Kind::Int | Kind::Long | Kind::Enum { .. } => self.long().map(drop),
            Kind::Float => self.fixed(4).map(drop),
            Kind::Double => self.fixed(8).map(drop),
            Kind::Bytes | Kind::String => self.bytes().map(drop),
            Kind::Fixed(size) => self.fixed(*size).map(drop),
            nested => favilla_common::stack::grow(|| self.skip_nested(schema, nested, depth + 1)),
        }
    }

    fn skip_nested(&mut self, schema: &Schema, kind: &Kind, depth: usize) -> Result<()> {
        match kind {
            _ if depth > MAX_VALUE_DEPTH => Err(malformed(format_args!("it nests more than {MAX_VALUE_DEPTH} deep"))),
            Kind::Array(item) => self.items(|input| input.skip(schema, *item, depth)),
            Kind::Map(value) => self.items(|input| input.bytes().and_then(|_| input.skip(schema, *value, depth))),
            Kind::Record(fields) => {
                self.counted(|input| fields.iter().try_for_each(|field| input.skip(schema, field.id, depth)))
            }
            _ => Err(malformed("a union holds another")),
        }
    }
}

#[inline]
pub fn put_long(value: i64, out: &mut Vec<u8>) {
    put_varint(zigzag(value), out);
}

#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}
