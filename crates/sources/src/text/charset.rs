//! The encodings of text files.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use favilla_common::{Options, Result, raw_text};

use super::errors::unknown_encoding;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Charset {
    /// One of the WHATWG Encoding Standard.
    Web(&'static Encoding),
    /// UTF-8 that keeps stray bytes.
    Raw,
    /// The web's names for these two mean `windows-1252`.
    Latin1,
    Ascii,
    /// Big-endian after a byte-order mark, unless that says otherwise.
    Utf16,
    Utf32 {
        is_little: bool,
    },
}

impl Charset {
    pub const UTF_8: Self = Self::Web(UTF_8);

    pub fn given(options: &Options) -> Result<Option<Self>> {
        let find = |label| Self::named(label).ok_or_else(|| unknown_encoding(label));
        options.get("encoding").or(options.get("charset")).map(find).transpose()
    }

    pub fn of(options: &Options) -> Result<Self> {
        Ok(Self::given(options)?.unwrap_or(Self::UTF_8))
    }

    /// UTF-8 as [`Self::Raw`], and any other encoding as it is.
    pub fn keeping_bytes(self) -> Self {
        if self == Self::UTF_8 { Self::Raw } else { self }
    }

    fn named(label: &str) -> Option<Self> {
        Some(match label.to_lowercase().replace(['-', '_'], "").as_str() {
            "iso88591" | "latin1" => Self::Latin1,
            "usascii" | "ascii" => Self::Ascii,
            "utf16" => Self::Utf16,
            "utf32" | "utf32be" => Self::Utf32 { is_little: false },
            "utf32le" => Self::Utf32 { is_little: true },
            _ => Self::Web(Encoding::for_label_no_replacement(label.as_bytes())?),
        })
    }

    pub fn by_mark(head: &[u8]) -> Option<Self> {
        match head {
            [0xFF, 0xFE, 0, 0, ..] => Some(Self::Utf32 { is_little: true }),
            [0, 0, 0xFE, 0xFF, ..] => Some(Self::Utf32 { is_little: false }),
            _ => Encoding::for_bom(head).map(|(encoding, _)| Self::Web(encoding)),
        }
    }

    /// That of a JSON or XML document, which starts with an ASCII character and may name its encoding.
    pub fn of_document(head: &[u8]) -> Self {
        let declared = || {
            let declaration = head.strip_prefix(b"<?xml")?.split(|byte| *byte == b'>').next()?;
            let (_, value) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
            Self::named(value.split(['"', '\'']).nth(1)?).filter(|charset| charset.extends_ascii())
        };
        Self::by_mark(head).unwrap_or_else(|| match head {
            [0, 0, 0, _, ..] => Self::Utf32 { is_little: false },
            [_, 0, 0, 0, ..] => Self::Utf32 { is_little: true },
            [0, _, ..] => Self::Web(UTF_16BE),
            [_, 0, ..] => Self::Web(UTF_16LE),
            _ => declared().unwrap_or(Self::UTF_8),
        })
    }

    /// Whether a line feed is the byte that it is in ASCII, and no other character has that byte.
    pub fn extends_ascii(self) -> bool {
        match self {
            Self::Web(encoding) => encoding.is_ascii_compatible(),
            other => !matches!(other, Self::Utf16 | Self::Utf32 { .. }),
        }
    }

    pub fn is_single_byte(self) -> bool {
        matches!(self, Self::Latin1 | Self::Ascii) || matches!(self, Self::Web(encoding) if encoding.is_single_byte())
    }

    /// What a written file starts with.
    pub fn mark(self) -> &'static [u8] {
        if self == Self::Utf16 { &[0xFE, 0xFF] } else { &[] }
    }

    /// A character that the encoding lacks becomes what `substitute` gives, in ASCII.
    pub fn encode(self, text: &str, mut substitute: impl FnMut(char) -> String) -> Cow<'_, [u8]> {
        let mut bytes = Vec::new();
        match self {
            Self::Raw => return raw_text::to_bytes(text),
            _ if self == Self::UTF_8 || (self.extends_ascii() && text.is_ascii()) => return text.as_bytes().into(),
            Self::Latin1 | Self::Ascii => {
                for character in text.chars() {
                    match u8::try_from(character).ok().filter(|byte| self == Self::Latin1 || byte.is_ascii()) {
                        Some(byte) => bytes.push(byte),
                        None => bytes.extend(substitute(character).bytes()),
                    }
                }
            }
            Self::Utf32 { is_little } => {
                let order = if is_little { u32::to_le_bytes } else { u32::to_be_bytes };
                bytes.extend(text.chars().flat_map(|character| order(character.into())));
            }
            _ if self == Self::Web(UTF_16LE) => bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            Self::Web(encoding) if encoding != UTF_16BE => {
                let (mut encoder, mut rest) = (encoding.new_encoder(), text);
                loop {
                    bytes.reserve(rest.len() + 16);
                    let (outcome, read) = encoder.encode_from_utf8_to_vec_without_replacement(rest, &mut bytes, true);
                    rest = &rest[read..];
                    match outcome {
                        encoding_rs::EncoderResult::InputEmpty => break,
                        encoding_rs::EncoderResult::OutputFull => {}
                        encoding_rs::EncoderResult::Unmappable(character) => {
                            bytes.extend(substitute(character).bytes())
                        }
                    }
                }
            }
            Self::Web(_) | Self::Utf16 => bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        }
        bytes.into()
    }
}

pub struct Decoder {
    charset: Charset,
    web: Option<encoding_rs::Decoder>,
}

impl Decoder {
    pub fn new(charset: Charset) -> Self {
        let web = match charset {
            Charset::Web(encoding) => Some(encoding.new_decoder_without_bom_handling()),
            Charset::Utf16 => Some(UTF_16BE.new_decoder_without_bom_handling()),
            _ => None,
        };
        Self { charset, web }
    }

    pub fn charset(&self) -> Charset {
        self.charset
    }

    /// Takes `bytes`, but for the start of a character at their end. Gives whether any of them were no text.
    pub fn decode(&mut self, bytes: &mut Vec<u8>, are_last: bool, out: &mut String) -> bool {
        let (start, mut taken) = (out.len(), bytes.len());
        let has_errors = match (&mut self.web, self.charset) {
            (Some(decoder), _) => {
                out.reserve(decoder.max_utf8_buffer_length(taken).expect("a chunk is far smaller than memory"));
                decoder.decode_to_string(bytes, out, are_last).2
            }
            (_, Charset::Raw) => {
                let lead = bytes.iter().rev().take(3).position(|byte| *byte >= 0xC0);
                taken -= lead.filter(|_| !are_last).map_or(0, |from_end| from_end + 1);
                let text = raw_text::from_bytes(&bytes[..taken]);
                out.push_str(&text);
                text.len() != taken && str::from_utf8(&bytes[..taken]).is_err()
            }
            (_, Charset::Utf32 { is_little }) => {
                taken -= if are_last { 0 } else { taken % 4 };
                let order = if is_little { u32::from_le_bytes } else { u32::from_be_bytes };
                let character = |unit: &[u8]| char::from_u32(order(unit.try_into().ok()?));
                out.extend(bytes[..taken].chunks(4).map(|unit| character(unit).unwrap_or(char::REPLACEMENT_CHARACTER)));
                out[start..].contains(char::REPLACEMENT_CHARACTER)
            }
            (_, Charset::Ascii) if !bytes.is_ascii() => {
                out.extend(
                    bytes
                        .iter()
                        .map(|byte| if byte.is_ascii() { char::from(*byte) } else { char::REPLACEMENT_CHARACTER }),
                );
                true
            }
            _ => {
                out.push_str(&encoding_rs::mem::decode_latin1(bytes));
                false
            }
        };
        bytes.drain(..taken);
        has_errors
    }
}
