//! Days and times as text, in any year.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;

/// The calendar repeats after this many years.
const CYCLE: i32 = 400;

/// A reading of a clock, from `YYYY-MM-DD[ TIME[OFFSET]][ BC]`.
pub(crate) struct Moment {
    /// In a year that has the same days as its own, which may be too distant for the type.
    clock: DateTime,
    /// How far its own year is after the clock's.
    years_ahead: i32,
    /// In seconds.
    pub(super) offset: Option<i32>,
}

impl Moment {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let early = text.strip_suffix(" BC");
        let (digits, rest) = early.unwrap_or(text).split_once('-')?;
        let written = digits
            .parse::<i32>()
            .ok()
            .filter(|&it| it > 0 && (4..10).contains(&digits.len()) && !digits.contains('+'))?;
        let year = if early.is_some() { 1 - written } else { written };
        let (near, years_ahead) = match year {
            1..9999 if digits.len() == 4 => (Cow::Borrowed(text), 0),
            _ => {
                let twin = 2000 + year.rem_euclid(CYCLE);
                (format!("{twin}-{rest}").into(), year - twin)
            }
        };
        // The parser would pass over the name of a zone.
        if rest.contains('[') || rest.get("MM-DD ".len()..).is_some_and(has_leap_second) {
            return None;
        }
        let pieces = Pieces::parse(near.as_ref()).ok()?;
        let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Some(Self { clock, years_ahead, offset: pieces.to_numeric_offset().map(|offset| offset.seconds()) })
    }

    /// The year, in which 0 is 1 BC, the month and the day.
    pub(super) fn day(&self) -> (i32, i8, i8) {
        (self.years_ahead.saturating_add(self.clock.year().into()), self.clock.month(), self.clock.day())
    }

    pub(super) fn time(&self) -> Time {
        self.clock.time()
    }

    /// Its day, with `rest` before the era.
    pub(super) fn spelt(&self, rest: impl std::fmt::Display) -> String {
        let (year, month, day) = self.day();
        let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
        format!("{year:04}-{month:02}-{day:02}{rest}{era}")
    }
}

/// The parser would make second 59 of it.
fn has_leap_second(time: &str) -> bool {
    time.bytes().filter(|&byte| byte != b':').take_while(u8::is_ascii_digit).nth(4) == Some(b'6')
}

/// Reads `HH:MM[:SS[.FRACTION]]`, which every database reads alike.
pub(super) fn time_of_day(text: &str) -> Option<Time> {
    let is_plain = text.as_bytes().get(2) == Some(&b':') && text.bytes().all(|it| b"0123456789:.".contains(&it));
    text.parse().ok().filter(|_| is_plain && !has_leap_second(text))
}

/// A moment with the offset `+00`, or `None` if the text is no moment with an offset.
pub fn in_utc(text: &str) -> Option<String> {
    let mut moment = Moment::parse(text)?;
    moment.clock = moment.clock.checked_sub(SignedDuration::from_secs(moment.offset?.into())).ok()?;
    Some(moment.spelt(format_args!(" {}+00", moment.time())))
}
