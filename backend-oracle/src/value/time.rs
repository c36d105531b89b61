//! Dates, times and intervals as ISO 8601 text.

use oracledb::{OracleIntervalDS, OracleIntervalYM, OracleTimestamp};

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;
/// The most days or years in an interval.
const LONGEST: u32 = 999_999_999;

/// The nanoseconds that the digits after a decimal point stand for.
fn nanoseconds(fraction: &str) -> Option<u32> {
    let digits = fraction.trim_end_matches('0');
    (digits.len() <= 9 && digits.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| format!("{digits:0<9}").parse().ok())?
}

fn fraction(nanoseconds: u32) -> String {
    format!(".{nanoseconds:09}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// A reading of a clock, and what stood after it: an offset, a region or nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Clock {
    /// Negative before the common era. There is no year 0.
    year: i16,
    /// The month, day, hour, minute and second.
    fields: [u8; 5],
    pub(super) nanoseconds: u32,
    pub(super) zone: String,
}

impl Clock {
    /// Reads `YYYY-MM-DD[ HH:MM[:SS[.f]]][ZONE][ BC]`, if that is a date that Oracle has.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let early = text.strip_suffix(" BC").or_else(|| text.strip_prefix('-'));
        let text = early.unwrap_or(text);
        let (date, rest) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
        let (time, zone) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && !":.".contains(c)).unwrap_or(rest.len()));
        let (time, fraction) = time.split_once('.').unwrap_or((time, ""));
        let [year, month, day] = date.split('-').collect::<Vec<_>>()[..] else { return None };
        let (hour, minute, second) = match time.split(':').collect::<Vec<_>>()[..] {
            [hour, minute] => (hour, minute, "0"),
            [hour, minute, second] => (hour, minute, second),
            _ => return None,
        };
        let year = year.parse::<i16>().ok().filter(|&year| year > 0)? * if early.is_some() { -1 } else { 1 };
        let fields =
            [month.parse().ok()?, day.parse().ok()?, hour.parse().ok()?, minute.parse().ok()?, second.parse().ok()?];
        let clock = Self { year, fields, nanoseconds: nanoseconds(fraction)?, zone: zone.trim().to_owned() };
        clock.exists().then_some(clock)
    }

    // The server stores a bound date without checking it. Its calendar is the Julian one before October 1582.
    fn exists(&self) -> bool {
        let (year, [month, day, hour, minute, second]) = (self.year, self.fields);
        let is_leap = year % 4 == 0 && (year < 1582 || year % 100 != 0 || year % 400 == 0);
        let days = match month {
            2 => 28 + u8::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            1..=12 => 31,
            _ => 0,
        };
        (-4712..=9999).contains(&year) && (1..=days).contains(&day) && hour < 24 && minute < 60 && second < 60
    }

    pub(super) fn fetched(it: OracleTimestamp, zone: &str) -> Self {
        let fields = [it.month(), it.day(), it.hour(), it.minute(), it.second()];
        Self { year: it.year(), fields, nanoseconds: it.nanoseconds(), zone: zone.to_owned() }
    }

    pub(super) fn for_driver(&self) -> OracleTimestamp {
        let [month, day, hour, minute, second] = self.fields;
        OracleTimestamp::new_timestamp(self.year, month, day, hour, minute, second, self.nanoseconds)
    }

    fn reading(&self) -> String {
        let [month, day, hour, minute, second] = self.fields;
        format!("{:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}", self.year.abs())
    }

    pub(super) fn neutral(&self) -> String {
        let era = if self.year < 0 { " BC" } else { "" };
        format!("{}{}{}{era}", self.reading(), fraction(self.nanoseconds), self.zone)
    }

    /// As [`REGION_MASK`](super::REGION_MASK) reads it. With no zone it is taken as UTC.
    pub(super) fn with_region(&self) -> String {
        let zone = match self.zone.as_str() {
            "" | "Z" => "+00:00".to_owned(),
            hours if hours.len() == 3 && hours.starts_with(['+', '-']) => format!("{hours}:00"),
            zone => zone.to_owned(),
        };
        format!("{}{}.{:09} {zone}", if self.year < 0 { "-" } else { "" }, self.reading(), self.nanoseconds)
    }
}

/// A length of time. Oracle's two interval types each hold one of the parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    months: i128,
    pub(super) nanoseconds: i128,
}

impl Span {
    /// Reads `P1Y2M3DT4H5M6.7S`, with a sign before the whole or before any part.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let text = text.strip_prefix('P')?;
        let (date, time) = text.split_once('T').unwrap_or((text, ""));
        let mut span = Self::default();
        for (parts, is_time) in [(date, false), (time, true)] {
            for part in parts.split_inclusive(|c: char| c.is_ascii_alphabetic()) {
                let (number, unit) = part.split_at_checked(part.len() - 1)?;
                let (whole, fraction) = number.split_once('.').filter(|_| unit == "S").unwrap_or((number, ""));
                let count = sign * i128::from(whole.parse::<i64>().ok()?);
                let rest = sign * i128::from(nanoseconds(fraction)?) * if whole.starts_with('-') { -1 } else { 1 };
                match (unit, is_time) {
                    ("Y", false) => span.months += 12 * count,
                    ("M", false) => span.months += count,
                    ("W", false) => span.nanoseconds += 7 * DAY * count,
                    ("D", false) => span.nanoseconds += DAY * count,
                    ("H", true) => span.nanoseconds += HOUR * count,
                    ("M", true) => span.nanoseconds += MINUTE * count,
                    ("S", true) => span.nanoseconds += SECOND * count + rest,
                    _ => return None,
                }
            }
        }
        Some(span)
    }

    pub(super) fn of_days(it: OracleIntervalDS) -> Self {
        let parts =
            [(it.days(), DAY), (it.hours().into(), HOUR), (it.minutes().into(), MINUTE), (it.seconds().into(), SECOND)];
        let whole: i128 = parts.into_iter().map(|(count, unit)| i128::from(count) * unit).sum();
        Self { months: 0, nanoseconds: whole + i128::from(it.nanoseconds()) }
    }

    pub(super) fn of_months(it: OracleIntervalYM) -> Self {
        Self { months: 12 * i128::from(it.years()) + i128::from(it.months()), nanoseconds: 0 }
    }

    pub(super) fn as_days(self) -> Option<OracleIntervalDS> {
        let part = |unit, next| i8::try_from(self.nanoseconds % next / unit).ok();
        Some(OracleIntervalDS::new(
            i32::try_from(self.nanoseconds / DAY)
                .ok()
                .filter(|days| self.months == 0 && days.unsigned_abs() <= LONGEST)?,
            part(HOUR, DAY)?,
            part(MINUTE, HOUR)?,
            part(SECOND, MINUTE)?,
            i32::try_from(self.nanoseconds % SECOND).ok()?,
        ))
    }

    pub(super) fn as_months(self) -> Option<OracleIntervalYM> {
        let years = i32::try_from(self.months / 12).ok().filter(|years| years.unsigned_abs() <= LONGEST)?;
        (self.nanoseconds == 0).then_some(OracleIntervalYM::new(years, i8::try_from(self.months % 12).ok()?))
    }

    /// Each part carries the sign, and those that are zero are left out.
    pub(super) fn neutral(self) -> String {
        let part = |count: i128, unit| if count == 0 { String::new() } else { format!("{count}{unit}") };
        let (months, all) = (self.months, self.nanoseconds);
        let date = part(months / 12, 'Y') + &part(months % 12, 'M') + &part(all / DAY, 'D');
        let mut time = part(all % DAY / HOUR, 'H') + &part(all % HOUR / MINUTE, 'M');
        if all % MINUTE != 0 || self == Self::default() {
            let rest = fraction(u32::try_from(all.abs() % SECOND).unwrap_or_default());
            time += &format!("{}{}{rest}S", if all < 0 { "-" } else { "" }, all.abs() % MINUTE / SECOND);
        }
        format!("P{date}{}{time}", if time.is_empty() { "" } else { "T" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_reads_back_or_is_refused() {
        for text in ["2024-02-29 23:59:59.000000001", "0044-03-15 12:00:00 BC", "2026-01-02 03:04:05.5-03:30"] {
            assert_eq!(Clock::parse(text).unwrap().neutral(), text);
        }
        assert_eq!(Clock::parse("2026-01-02").unwrap().neutral(), "2026-01-02 00:00:00");
        assert_eq!(Clock::parse("2026-01-02T03:04+02").unwrap().with_region(), "2026-01-02 03:04:00.000000000 +02:00");
        let region = "-0044-03-15 02:30:00.250000000 EUROPE/ROME CET";
        assert_eq!(Clock::parse(region).unwrap().with_region(), region);
        for text in ["infinity", "2026-02-29", "10000-01-01", "0000-01-01", "2026-01-01 24:00:00", "2026-01-01 é"] {
            assert_eq!(Clock::parse(text), None, "{text}");
        }
    }

    #[test]
    fn an_interval_fits_one_of_the_two_types() {
        for text in ["PT0S", "P3DT4H5M6.789S", "P-1DT-0.5S", "PT-2H"] {
            assert_eq!(Span::of_days(Span::parse(text).unwrap().as_days().unwrap()).neutral(), text);
        }
        assert_eq!(Span::of_months(Span::parse("-P14M").unwrap().as_months().unwrap()).neutral(), "P-1Y-2M");
        let mixed = Span::parse("P1M1D").unwrap();
        assert!(mixed.as_days().is_none() && mixed.as_months().is_none());
        assert!(["1 day", "P1", "P1é", "PT1.5H"].iter().all(|text| Span::parse(text).is_none()));
    }
}
