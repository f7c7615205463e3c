//! `format_string`, which follows Java's `Formatter`.
//!
//! Spark hands the formatter its internal values, so a date is its number of days and a timestamp its microseconds.

use std::fmt::Write;
use std::iter::repeat_n;

use favilla_common::Error;
use favilla_common::errors::unsupported;
use favilla_functions::prelude::*;
use favilla_functions::rows::{self, Prepared, Reader};
use favilla_functions::text;
use itertools::Itertools;

use super::digits::{Digits, Tie};
use crate::string::{check_length, errors};

enum Piece {
    Text(String),
    Field(Specifier),
}

struct Specifier {
    /// `None` for `%%`.
    argument: Option<usize>,
    /// See [`flag_bit`].
    flags: u32,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    errors::illegal_argument(format_args!("The format string {problem}"))
}

/// Every flag lies within 32 places of the space.
fn flag_bit(flag: char) -> u32 {
    1 << (flag as u8 - b' ')
}

fn take<'a>(rest: &mut &'a str, wanted: impl Fn(&u8) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.bytes().take_while(wanted).count());
    taken
}

fn take_number(rest: &mut &str) -> Result<Option<usize>> {
    let digits = take(rest, u8::is_ascii_digit);
    let number = (!digits.is_empty()).then(|| digits.parse::<i32>()).transpose();
    Ok(number.map_err(|_| invalid(format_args!("has the too large number {digits}")))?.map(|number| number as usize))
}

fn parse(format: &str) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest, mut ordinary, mut previous) = (Vec::new(), format, 0.., None);
    while let Some((text, specifier)) = rest.split_once('%') {
        pieces.push(Piece::Text(text.into()));
        rest = specifier;
        let explicit = take_number(&mut rest)?.filter(|_| rest.starts_with('$'));
        rest = if explicit.is_some() { &rest[1..] } else { specifier };
        let (flags, width) = (take(&mut rest, |byte| b"-#+ 0,(<".contains(byte)), take_number(&mut rest)?);
        let mut precision = None;
        if let Some(after) = rest.strip_prefix('.') {
            rest = after;
            precision = Some(take_number(&mut rest)?.ok_or_else(|| invalid("has a point without a precision"))?);
        }
        let conversion = rest.chars().next().ok_or_else(|| invalid("ends inside a conversion"))?;
        rest = &rest[conversion.len_utf8()..];
        let argument = match explicit {
            _ if matches!(conversion, '%' | 'n') => None,
            _ if flags.contains('<') => Some(previous.ok_or_else(|| invalid("starts with `<`"))?),
            Some(index) => Some(index.checked_sub(1).ok_or_else(|| invalid("has the argument number 0"))?),
            None => ordinary.next(),
        };
        previous = argument.or(previous);
        let bits = flags.chars().fold(0, |bits, flag| bits | flag_bit(flag));
        let specifier = Specifier { argument, flags: bits, width: width.unwrap_or(0), precision, conversion };
        specifier.check(flags)?;
        pieces.push(Piece::Field(specifier));
    }
    pieces.push(Piece::Text(rest.into()));
    Ok(pieces)
}

/// One value, as the formatter sees it.
enum Argument<'a> {
    Null,
    Boolean(bool),
    /// With its width in bits.
    Integer(i64, u32),
    Float(f32),
    Double(f64),
    Decimal(i128, u8),
    String(&'a str),
    /// Spark prints the name and address of a Java object, or its bytes in memory.
    Opaque(&'a DataType),
}

impl Specifier {
    fn has(&self, flag: char) -> bool {
        self.flags & flag_bit(flag) != 0
    }

    fn check(&self, written_flags: &str) -> Result<()> {
        let (flags, takes_precision) = match self.conversion {
            's' | 'S' | 'b' | 'B' => ("-<", true),
            'c' | 'C' | '%' => ("-<", false),
            'n' => ("", false),
            'd' => ("-<+ 0,(", false),
            'o' | 'x' | 'X' => ("-<#0", false),
            'e' | 'E' => ("-<#+ 0(", true),
            'f' => ("-<#+ 0,(", true),
            'g' | 'G' => ("-<+ 0,(", true),
            'a' | 'A' | 'h' | 'H' | 't' | 'T' => {
                return Err(unsupported(format_args!("%{} in a format string", self.conversion)));
            }
            other => return Err(invalid(format_args!("has the unknown conversion %{other}"))),
        };
        let repeats = self.flags.count_ones() as usize != written_flags.len();
        let conflicts = (self.has('-') && self.has('0')) || (self.has('+') && self.has(' ')) || repeats;
        let lacks_width = self.width == 0 && (self.has('-') || self.has('0'));
        if conflicts
            || lacks_width
            || !written_flags.chars().all(|flag| flags.contains(flag))
            || (self.precision.is_some() && !takes_precision)
        {
            return Err(invalid(format_args!("has flags or a precision that do not suit %{}", self.conversion)));
        }
        Ok(())
    }

    fn write(&self, argument: &Argument, out: &mut String) -> Result<()> {
        let start = out.len();
        check_length(start + self.width.max(self.precision.unwrap_or(0)))?;
        match (self.conversion.to_ascii_lowercase(), argument) {
            ('%', _) => out.push('%'),
            ('n', _) => out.push('\n'),
            ('b', _) => {
                self.write_text(&Argument::Boolean(!matches!(argument, Argument::Null | Argument::Boolean(false))), out)
            }
            ('s', Argument::Opaque(data_type)) => {
                return Err(unsupported(format_args!(
                    "%s for a value of type {}; cast it to a string",
                    data_type.sql()
                )));
            }
            ('s', _) | (_, Argument::Null) => self.write_text(argument, out),
            ('c', &Argument::Integer(code, ..=32)) => {
                out.push(
                    u32::try_from(code)
                        .ok()
                        .and_then(char::from_u32)
                        .ok_or_else(|| invalid("got no character for %c"))?,
                );
            }
            ('d', &Argument::Integer(value, _)) => {
                self.write_signed(value < 0, out, |out| {
                    Digits::of_decimal(value.into(), 0).write_whole(1, self.group(), out)
                });
            }
            (radix @ ('o' | 'x'), &Argument::Integer(value, bits)) => {
                self.write_bits(radix, value as u64 & (u64::MAX >> (64 - bits)), out)
            }
            ('e' | 'f' | 'g', &Argument::Float(value)) => self.write_double(value.into(), out),
            ('e' | 'f' | 'g', &Argument::Double(value)) => self.write_double(value, out),
            ('e' | 'f' | 'g', Argument::Decimal(..)) => {
                return Err(invalid(format_args!(
                    "has %{}, which takes no decimal. Cast it to DOUBLE",
                    self.conversion
                )));
            }
            _ => {
                return Err(invalid(format_args!("has %{}, which does not suit its argument's type", self.conversion)));
            }
        }
        if self.conversion.is_ascii_uppercase() {
            let upper = out[start..].to_uppercase();
            out.replace_range(start.., &upper);
        }
        self.fill(start, if self.has('-') { out.len() } else { start }, ' ', out);
        Ok(())
    }

    /// Brings what was written since `start` to the width, by inserting at `at`.
    fn fill(&self, start: usize, at: usize, filler: char, out: &mut String) {
        const FEW: usize = 8;
        match self.width.saturating_sub(out[start..].encode_utf16().take(self.width).count()) {
            missing @ ..=FEW => (0..missing).for_each(|_| out.insert(at, filler)),
            missing => out.insert_str(at, &String::from_iter(repeat_n(filler, missing))),
        }
    }

    fn group(&self) -> i64 {
        if self.has(',') { 3 } else { 0 }
    }

    fn write_text(&self, argument: &Argument, out: &mut String) {
        let start = out.len();
        match *argument {
            Argument::Null | Argument::Opaque(_) => out.push_str("null"),
            Argument::Boolean(value) => out.push_str(if value { "true" } else { "false" }),
            Argument::Integer(value, _) => text::write_integer(value, out),
            Argument::Float(value) => text::write_f32(value, out),
            Argument::Double(value) => text::write_f64(value, out),
            Argument::Decimal(value, scale) => text::write_decimal_scientific(value, scale, out),
            Argument::String(value) => out.push_str(value),
        }
        if let Some((end, _)) = self.precision.and_then(|length| out[start..].char_indices().nth(length)) {
            out.truncate(start + end);
        }
    }

    fn write_bits(&self, radix: char, bits: u64, out: &mut String) {
        let start = out.len();
        if self.has('#') {
            out.push_str(if radix == 'o' { "0" } else { "0x" });
        }
        let digits = out.len();
        let _ = if radix == 'o' { write!(out, "{bits:o}") } else { write!(out, "{bits:x}") };
        if self.has('0') {
            self.fill(start, digits, '0', out);
        }
    }

    /// Writes a magnitude with its sign, and returns where the magnitude starts.
    fn write_sign_around(&self, negative: bool, out: &mut String, magnitude: impl FnOnce(&mut String)) -> usize {
        let bracketed = negative && self.has('(');
        out.extend(if negative {
            Some(if bracketed { '(' } else { '-' })
        } else {
            "+ ".chars().find(|flag| self.has(*flag))
        });
        let digits = out.len();
        magnitude(out);
        out.extend(bracketed.then_some(')'));
        digits
    }

    fn write_signed(&self, negative: bool, out: &mut String, magnitude: impl FnOnce(&mut String)) {
        let start = out.len();
        let digits = self.write_sign_around(negative, out, magnitude);
        if self.has('0') {
            self.fill(start, digits, '0', out);
        }
    }

    fn write_double(&self, value: f64, out: &mut String) {
        if value.is_nan() {
            out.push_str("NaN");
        } else if value.is_infinite() {
            self.write_sign_around(value < 0.0, out, |out| out.push_str("Infinity"));
        } else {
            self.write_digits(Digits::of_double(value, out), out);
        }
    }

    fn write_digits(&self, mut number: Digits, out: &mut String) {
        let precision = self.precision.unwrap_or(6) as i64;
        let (scientific, scale) = match self.conversion.to_ascii_lowercase() {
            'f' => (false, precision),
            'e' => (true, precision),
            _ => {
                let significant = precision.max(1);
                number.round(significant - number.point, || Tie::Up);
                let point = if number.is_zero() { 1 } else { number.point };
                if (-3..=significant).contains(&point) { (false, significant - point) } else { (true, significant - 1) }
            }
        };
        number.round(if scientific { scale + 1 - number.point } else { scale }, || Tie::Up);
        let exponent = if scientific && !number.is_zero() { std::mem::replace(&mut number.point, 1) - 1 } else { 0 };
        self.write_signed(number.negative, out, |out| {
            number.write_whole(1, self.group(), out);
            number.write_fraction(scale, out);
            out.extend((scale == 0 && self.has('#')).then_some('.'));
            if scientific {
                let _ = write!(out, "e{exponent:+03}");
            }
        });
    }
}

/// Fills a format such as `%s has %,.2f` with the other arguments, as Java's `printf` does.
///
/// ```sql
/// SELECT format_string('%-4s|%03d', 'ash', 7); -- ash |007
/// ```
#[resolver("format_string", "printf")]
fn format_string(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..)?;
    call.coerce(0, &DataType::String)?;
    if call.expr(0).as_literal().and_then(Value::as_str).is_some_and(|format| format.contains("%0$")) {
        return Err(errors::zero_argument_index("strfmt", call.name));
    }
    for position in call.all() {
        if matches!(call.data_type(position), DataType::CalendarInterval | DataType::Variant) {
            call.cast(position, &DataType::String)?;
        }
    }
    Ok(call.build("format_string", DataType::String, call.nullable(0)))
}

type Column<'a> = Box<dyn Fn(usize) -> Option<Argument<'a>> + 'a>;

fn column<'a>(args: &Args<'a>, position: usize) -> Column<'a> {
    fn read<'a, T: rows::Parameter<'a> + 'a>(
        values: Reader<'a, Option<T>>,
        wrap: impl Fn(T) -> Argument<'a> + 'a,
    ) -> Column<'a> {
        Box::new(move |row| values.get(row).map(&wrap))
    }
    match *args.data_type(position) {
        DataType::Null => Box::new(|_| None),
        DataType::Boolean => read(args.reader(position), Argument::Boolean),
        DataType::Byte => read(args.reader(position), |value: i8| Argument::Integer(value.into(), 8)),
        DataType::Short => read(args.reader(position), |value: i16| Argument::Integer(value.into(), 16)),
        DataType::Int | DataType::Date | DataType::YearMonthInterval(..) => {
            read(args.reader(position), |value: i32| Argument::Integer(value.into(), 32))
        }
        DataType::Float => read(args.reader(position), Argument::Float),
        DataType::Double => read(args.reader(position), Argument::Double),
        DataType::Decimal(_, scale) => read(args.reader(position), move |value| Argument::Decimal(value, scale)),
        DataType::String | DataType::Char(_) | DataType::Varchar(_) => read(args.reader(position), Argument::String),
        ref other if other.is_nested() || matches!(other, DataType::Binary | DataType::Spatial(..)) => {
            let nulls = args.nulls_of(&[position]);
            Box::new(move |row| {
                nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(Argument::Opaque(other))
            })
        }
        _ => read(args.reader(position), |value| Argument::Integer(value, 64)),
    }
}

#[kernel("format_string", prepare)]
fn format_strings(_: &Expr) -> Result<Kernel> {
    let prepared = Prepared::default();
    Ok(Box::new(move |args| {
        let mut formats = prepared.reader(args, 0);
        let columns = (1..args.values.len()).map(|position| column(args, position)).collect_vec();
        rows::write(args, args.nulls_of(&[0]), |row, out: &mut String| {
            for piece in formats.get(row, parse)? {
                match piece {
                    Piece::Text(text) => out.push_str(text),
                    Piece::Field(specifier) => {
                        let column =
                            specifier.argument.map(|at| columns.get(at).ok_or_else(|| invalid("needs more arguments")));
                        specifier.write(
                            &column.transpose()?.and_then(|column| column(row)).unwrap_or(Argument::Null),
                            out,
                        )?;
                    }
                }
            }
            Ok(Some(()))
        })
    }))
}
