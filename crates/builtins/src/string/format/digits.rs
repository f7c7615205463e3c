//! A number as decimal digits, which can be rounded and written with separators.

use favilla_functions::text::write_f64;

/// The magnitude is `0.d1 d2 ..` times ten to the power `point`. Zero has no digits.
pub struct Digits {
    pub negative: bool,
    pub point: i64,
    digits: [u8; Self::CAPACITY],
    length: usize,
}

/// Where a number goes that lies halfway between two results.
#[derive(Clone, Copy)]
pub enum Tie {
    Up,
    Down,
    Even,
}

impl Digits {
    const CAPACITY: usize = 40;

    pub fn of_decimal(unscaled: i128, scale: i64) -> Self {
        let mut number = Self { negative: unscaled < 0, point: 0, digits: [0; Self::CAPACITY], length: 0 };
        for (slot, digit) in number.digits.iter_mut().zip(itoa::Buffer::new().format(unscaled.unsigned_abs()).bytes()) {
            *slot = digit - b'0';
            number.length += 1;
        }
        number.point = number.length as i64 - scale;
        number.trim();
        number
    }

    /// The digits with which this finite value prints. `scratch` is left as it was.
    pub fn of_double(value: f64, scratch: &mut String) -> Self {
        let start = scratch.len();
        write_f64(value.abs(), scratch);
        let (mantissa, exponent) = scratch[start..].split_once('E').unwrap_or((&scratch[start..], "0"));
        let fraction = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64);
        let digits =
            mantissa.chars().filter_map(|c| c.to_digit(10)).fold(0, |digits, digit| digits * 10 + i128::from(digit));
        let number = Self::of_decimal(digits, fraction - exponent.parse::<i64>().unwrap_or(0));
        scratch.truncate(start);
        Self { negative: value.is_sign_negative(), ..number }
    }

    fn trim(&mut self) {
        self.length = self.digits[..self.length].iter().rposition(|digit| *digit != 0).map_or(0, |last| last + 1);
        if self.length == 0 {
            self.point = 0;
        }
    }

    pub fn is_zero(&self) -> bool {
        self.length == 0
    }

    /// How many digits follow the point.
    pub fn scale(&self) -> i64 {
        (self.length as i64 - self.point).max(0)
    }

    /// The digit that is worth ten to the power `place`.
    pub fn at(&self, place: i64) -> char {
        let index = usize::try_from(self.point - 1 - place).ok().filter(|index| *index < self.length);
        char::from(b'0' + index.map_or(0, |index| self.digits[index]))
    }

    /// Keeps `scale` digits after the point. `tie` is asked only if it matters.
    pub fn round(&mut self, scale: i64, tie: impl FnOnce() -> Tie) {
        let Ok(kept) = usize::try_from(self.point + scale) else {
            self.length = 0;
            return self.trim();
        };
        if kept >= self.length {
            return;
        }
        let up = match self.digits[kept] {
            5 if kept + 1 == self.length => match tie() {
                Tie::Up => true,
                Tie::Down => false,
                Tie::Even => kept > 0 && self.digits[kept - 1] % 2 == 1,
            },
            next => next >= 5,
        };
        self.length = kept;
        match self.digits[..kept].iter().rposition(|digit| *digit != 9) {
            _ if !up => self.trim(),
            Some(last) => (self.digits[last], self.length) = (self.digits[last] + 1, last + 1),
            None => (self.digits[0], self.length, self.point) = (1, 1, self.point + 1),
        }
    }

    /// Writes at least `least` digits before the point, with a comma after each `group` from the right unless that is 0.
    pub fn write_whole(&self, least: i64, group: i64, out: &mut String) {
        for place in (0..self.point.max(least)).rev() {
            out.push(self.at(place));
            out.extend((place > 0 && group > 0 && place % group == 0).then_some(','));
        }
    }

    /// Writes the point and `scale` digits, unless that is 0.
    pub fn write_fraction(&self, scale: i64, out: &mut String) {
        out.extend((scale > 0).then_some('.'));
        out.extend((1..=scale).map(|place| self.at(-place)));
    }
}
