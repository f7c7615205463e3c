//! The usual spellings of numbers and times, read and written without the general routines.
//!
//! A reader gives `None` for any other text, and otherwise just what the general routine would.

use favilla_functions::datetime::{self, Civil, MICROS_PER_SECOND, Zone};
use favilla_functions::text;

/// Any number of this many digits fits 64 bits.
const MAX_DIGITS: usize = 18;

const POWERS_OF_TEN: [u64; MAX_DIGITS + 1] = {
    let (mut powers, mut at) = ([1; MAX_DIGITS + 1], 1);
    while at <= MAX_DIGITS {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

/// Digits that may have a minus before them and a point among them.
pub struct Number {
    negative: bool,
    digits: u64,
    scale: usize,
    /// The bytes that it takes.
    pub length: usize,
}

impl Number {
    /// The number at the start of `bytes`.
    #[inline(always)]
    pub fn starting(bytes: &[u8]) -> Option<Self> {
        let negative = bytes.first() == Some(&b'-');
        let (mut at, mut digits) = (usize::from(negative), 0_u64);
        let mut run = |at: &mut usize| {
            let start = *at;
            while let Some(digit @ 0..=9) = bytes.get(*at).map(|byte| byte.wrapping_sub(b'0')) {
                digits = digits.wrapping_mul(10).wrapping_add(digit.into());
                *at += 1;
            }
            (*at > start).then_some(*at - start)
        };
        let (whole, mut scale) = (run(&mut at)?, 0);
        if bytes.get(at) == Some(&b'.') {
            at += 1;
            scale = run(&mut at)?;
        }
        (whole + scale <= MAX_DIGITS).then_some(Self { negative, digits, scale, length: at })
    }

    #[inline(always)]
    pub fn of(text: &str) -> Option<Self> {
        Self::starting(text.as_bytes()).filter(|number| number.length == text.len())
    }

    #[inline]
    pub fn integer(&self) -> Option<i64> {
        (self.scale == 0).then_some(if self.negative { -(self.digits as i64) } else { self.digits as i64 })
    }

    /// Dividing two exact doubles rounds correctly.
    #[inline]
    pub fn double(&self) -> Option<f64> {
        let magnitude =
            (self.digits < 1 << f64::MANTISSA_DIGITS).then(|| self.digits as f64 / POWERS_OF_TEN[self.scale] as f64)?;
        Some(if self.negative { -magnitude } else { magnitude })
    }

    #[inline]
    pub fn decimal(&self, precision: u8, scale: u8) -> Option<i128> {
        let factor = POWERS_OF_TEN.get(usize::from(scale).checked_sub(self.scale)?)?;
        let magnitude = i128::from(self.digits) * i128::from(*factor);
        favilla_functions::decimal::fits(magnitude, precision).then_some(if self.negative {
            -magnitude
        } else {
            magnitude
        })
    }
}

#[inline(always)]
fn digits(bytes: &[u8]) -> Option<u32> {
    bytes.iter().try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + u32::from(byte - b'0')))
}

/// Reads `yyyy-MM-dd`.
#[inline(always)]
pub fn date(text: &[u8]) -> Option<i32> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text else { return None };
    let (year, month, day) = (digits(&text[..4])?, digits(&text[5..7])?, digits(&text[8..10])?);
    if !(1..=12).contains(&month) || day == 0 || (day > 28 && day > datetime::days_in_month(year as i32, month)) {
        return None;
    }
    // Years start in March and 400 years early, so that leap days come last and nothing is negative.
    const DAYS_TO_1970: i32 = 719_468 + 146_097;
    let (year, month) = (year + 400 - u32::from(month < 3), (month + 9) % 12);
    Some((year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 1) as i32 - DAYS_TO_1970)
}

/// Reads a date, `HH:mm:ss`, up to six more digits, and maybe `Z`.
#[inline]
pub fn timestamp(text: &[u8], zone: &Zone) -> Option<i64> {
    let (head, tail) = text.split_first_chunk::<19>()?;
    let [.., b' ' | b'T', _, _, b':', _, _, b':', _, _] = head else { return None };
    let (hour, minute, second) = (digits(&head[11..13])?, digits(&head[14..16])?, digits(&head[17..])?);
    (hour < 24 && minute < 60 && second < 60).then_some(())?;
    let before_utc = tail.strip_suffix(b"Z");
    let fraction = match before_utc.unwrap_or(tail) {
        [] => 0,
        [b'.', rest @ ..] if (1..=6).contains(&rest.len()) => u64::from(digits(rest)?) * POWERS_OF_TEN[6 - rest.len()],
        _ => return None,
    };
    let micros = i64::from(hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND + fraction as i64;
    let days = date(&head[..10])?.into();
    if before_utc.is_some() { datetime::join(days, micros) } else { zone.join(days, micros) }
}

/// Fills `place` with the last digits of `value`.
#[inline(always)]
fn put(place: &mut [u8], mut value: u32) {
    for byte in place.iter_mut().rev() {
        *byte = b'0' + (value % 10) as u8;
        value /= 10;
    }
}

#[inline(always)]
fn push_ascii(bytes: &[u8], out: &mut String) {
    debug_assert!(bytes.is_ascii());
    // SAFETY: the callers in this module pass digits and punctuation.
    out.push_str(unsafe { str::from_utf8_unchecked(bytes) });
}

/// Writes `yyyy-MM-dd`, unless the year needs a sign.
#[inline]
pub fn write_date(days: i32, out: &mut String) -> Option<()> {
    let Civil { year: year @ 1..=9999, month, day } = Civil::from_days(days) else { return None };
    let mut bytes = [b'-'; 10];
    put(&mut bytes[..4], year as u32);
    put(&mut bytes[5..7], month);
    put(&mut bytes[8..], day);
    push_ascii(&bytes, out);
    Some(())
}

/// Writes `yyyy-MM-dd'T'HH:mm:ss.SSS`, unless the year needs a sign.
#[inline]
pub fn write_local_time(micros: i64, out: &mut String) -> Option<()> {
    let (days, micros_of_day) = datetime::split(micros);
    write_date(days, out)?;
    let (mut bytes, millis) = (*b"T00:00:00.000", (micros_of_day / 1000) as u32);
    put(&mut bytes[1..3], millis / 3_600_000);
    put(&mut bytes[4..6], millis / 60_000 % 60);
    put(&mut bytes[7..9], millis / 1000 % 60);
    put(&mut bytes[10..], millis);
    push_ascii(&bytes, out);
    Some(())
}

/// Writes a double as Java does. Most in real data have few decimals, which need no search for the shortest digits.
#[inline]
pub fn write_double(value: f64, out: &mut String) {
    let (magnitude, mut scale) = (value.abs(), 4);
    let mut digits = (magnitude * 1e4 + 0.5) as i64;
    if !(0.1..1e7).contains(&magnitude) || digits as f64 / 1e4 != magnitude {
        return text::write_f64(value, out);
    }
    while scale > 1 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    write_decimal(if value < 0.0 { -digits } else { digits }.into(), scale, out);
}

/// Writes a decimal as Java does.
#[inline]
pub fn write_decimal(unscaled: i128, scale: u8, out: &mut String) {
    let (Ok(mut rest), 1..=6) = (u64::try_from(unscaled.unsigned_abs()), scale) else {
        return text::write_decimal_scientific(unscaled, scale, out);
    };
    let mut bytes = [b'.'; 24];
    let (mut at, point) = (bytes.len(), bytes.len() - 1 - usize::from(scale));
    while rest > 0 || at >= point {
        at -= 1;
        if at != point {
            bytes[at] = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
    }
    if unscaled < 0 {
        at -= 1;
        bytes[at] = b'-';
    }
    push_ascii(&bytes[at..], out);
}

#[cfg(test)]
mod tests {
    use favilla_functions::decimal;
    use favilla_functions::pattern::Pattern;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn short_cuts_agree_with_the_general_routines() {
        let mut random = StdRng::seed_from_u64(5);
        let zone = Zone::parse("Europe/Berlin").unwrap();
        let pattern = Pattern::for_formatting("yyyy-MM-dd'T'HH:mm:ss.SSS").unwrap();
        for _ in 0..20_000 {
            let (unscaled, scale) = (random.random::<i64>() >> random.random_range(0..64), random.random_range(0..9));
            let (mut quick, mut general) = (String::new(), String::new());
            write_decimal(unscaled.into(), scale, &mut quick);
            text::write_decimal_scientific(unscaled.into(), scale, &mut general);
            assert_eq!(quick, general);
            if let Some(number) = Number::of(&general) {
                assert_eq!(number.integer(), general.parse().ok());
                assert!(number.double().is_none_or(|value| Ok(value) == general.parse()));
                assert!(number.decimal(12, 4).is_none_or(|value| Some(value) == decimal::parse(&general, 12, 4).ok()));
            }

            let (mut quick, mut general) = (String::new(), String::new());
            let value = unscaled as f64 / 10_f64.powi(scale.into());
            write_double(value, &mut quick);
            text::write_f64(value, &mut general);
            assert_eq!(quick, general);

            let (year, month, day) =
                (random.random_range(0..=9999), random.random_range(0..14), random.random_range(0..33));
            let spelt = format!("{year:04}-{month:02}-{day:02}");
            assert_eq!(date(spelt.as_bytes()), datetime::parse_date(&spelt), "{spelt}");

            let micros = random.random_range(-60_000_000_000_000_000..250_000_000_000_000_000);
            let (mut quick, mut general) = (String::new(), String::new());
            write_local_time(micros, &mut quick).unwrap();
            pattern.format(micros, &Zone::UTC, &mut general).unwrap();
            assert_eq!(quick, general);
            assert_eq!(date(&general.as_bytes()[..10]), datetime::parse_date(&general));
            general.extend(random.random::<bool>().then_some('Z'));
            assert_eq!(timestamp(general.as_bytes(), &zone), datetime::parse_timestamp(&general, &zone));
        }
    }
}
