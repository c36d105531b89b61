//! What each kind of mask makes of one value.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use dbsubset_model::{Column, ColumnType, MaskKind};
use fake::locales::{Data, EN};
use jiff::ToSpan;
use jiff::civil::Date;

use super::{Mask, permute};
use crate::backend::Value;
use crate::shape::fit::Misfit;
use crate::shape::number::{Digits, shortest};

/// Five bits each, so that two of a million values share a tag once in 30 million runs.
const TAG_LENGTH: usize = 13;
const DOMAINS: [&str; 3] = ["@example.com", "@example.net", "@example.org"];
const SHORT_DOMAIN: &str = "@x.test";

/// One rule, as it applies to one column and to all that are joined to it.
#[derive(Clone)]
pub(super) struct Masker {
    pub(super) kind: MaskKind,
    pub(super) custom: Option<Arc<dyn Mask>>,
    pub(super) key: [u8; 32],
    /// The most characters that fit.
    pub(super) length: usize,
    /// The digits that a number may have, in all and after the point.
    pub(super) digits: Option<(u16, i16)>,
    pub(super) bits: u8,
    /// Whether different values must stay different.
    pub(super) distinct: bool,
    /// Whether values that differ only in case are the same value.
    pub(super) ignores_case: bool,
    /// Whether values that differ only in the spaces at their ends are.
    pub(super) ignores_padding: bool,
}

/// Whether a column can hold a kind's results.
pub(super) fn takes(column: &Column, kind: &MaskKind) -> bool {
    suits(kind, &column.neutral_type)
        && (!column.is_enumerated || matches!(kind, MaskKind::Null | MaskKind::Constant(_) | MaskKind::Custom(_)))
}

/// Whether a kind's results are of a type.
pub(super) fn suits(kind: &MaskKind, column: &ColumnType) -> bool {
    use {ColumnType as Type, MaskKind as Kind};
    match (kind, column) {
        (Kind::Null | Kind::Constant(_) | Kind::Custom(_), _) | (_, Type::Any { .. } | Type::Json) => true,
        (Kind::Uuid, Type::Text { length }) => length.is_none_or(|it| it >= 36),
        (Kind::Email, Type::Text { length }) => length.is_none_or(|it| it as usize > SHORT_DOMAIN.len()),
        (Kind::Ip, Type::Text { length }) => length.is_none_or(|it| it >= 15),
        (_, Type::Text { .. })
        | (Kind::Hash | Kind::Uuid, Type::Uuid | Type::Bytes)
        | (Kind::Redact | Kind::Shape, Type::Bytes)
        | (Kind::Ip | Kind::Shape, Type::Other)
        | (
            Kind::Hash | Kind::Shape | Kind::Phone | Kind::Postcode | Kind::Noise(_),
            Type::Integer { .. } | Type::Decimal { .. },
        )
        | (Kind::Noise(_), Type::Real { .. })
        | (Kind::DateShift(_), Type::Date | Type::Timestamp { .. }) => true,
        _ => false,
    }
}

/// A keyed hash of a value, from which each choice takes its own part.
struct Seed([u8; 32]);

impl Seed {
    fn word(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.0.as_chunks().0[at])
    }

    fn pick(&self, at: usize, words: &[&'static str]) -> &'static str {
        words[self.word(at) as usize % words.len()]
    }

    fn tag(&self, length: usize) -> impl Iterator<Item = char> {
        self.0
            .iter()
            .rev()
            .take(length)
            .map(|byte| char::from(b"0123456789abcdefghjkmnpqrstvwxyz"[usize::from(byte % 32)]))
    }

    /// From `-most` to `most`, but never 0.
    fn either_way(&self, most: u32) -> i64 {
        i64::from(self.word(0) % most + 1) * if self.word(1).is_multiple_of(2) { 1 } else { -1 }
    }
}

fn truncated(mut text: String, length: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(length).filter(|_| text.len() > length) {
        text.truncate(end);
    }
    text
}

impl Masker {
    /// The bytes that stand for a value, whichever database and type it comes from.
    pub(super) fn canonical<'v>(&self, value: &'v Value) -> Cow<'v, [u8]> {
        match value {
            Value::Text(text) if self.ignores_case => self.unpadded(text).to_lowercase().into_bytes().into(),
            Value::Text(text) => self.unpadded(text).as_bytes().into(),
            Value::RawText(bytes) | Value::Bytes(bytes) => bytes.into(),
            number => shortest(number).unwrap_or_default().into_bytes().into(),
        }
    }

    fn unpadded<'t>(&self, text: &'t str) -> &'t str {
        if self.ignores_padding { text.trim_end_matches(' ') } else { text }
    }

    /// A number or a truth value stays one, as the programs that read the document expect.
    pub(super) fn mask_in_json(&self, value: &Value) -> Result<Value, Misfit> {
        use MaskKind as Kind;
        match (&self.kind, value) {
            (Kind::Constant(text), Value::Boolean(_)) if text.parse::<bool>().is_ok() => {
                Ok(Value::Boolean(text == "true"))
            }
            (Kind::Constant(text), Value::Real(_) | Value::Decimal(_))
                if text.parse::<serde_json::Number>().is_ok() =>
            {
                Ok(Value::Decimal(text.into()))
            }
            (Kind::Null | Kind::Constant(_) | Kind::Custom(_) | Kind::Redact, _)
            | (_, Value::Null | Value::Text(_))
            | (Kind::Noise(_), Value::Real(_) | Value::Decimal(_)) => self.mask(value, false),
            (_, Value::Boolean(_)) => Ok(Value::Boolean(false)),
            _ => self.other_number(value),
        }
    }

    fn other_number(&self, value: &Value) -> Result<Value, Misfit> {
        let text = shortest(value).unwrap_or_default();
        let other = text
            .parse()
            .map_or_else(|_| permute::text(&self.key, &text), |it| permute::integer(&self.key, it).to_string());
        Ok(like(value, Digits::parse(&other).ok_or("it is not a finite number")?.to_string()))
    }

    /// `is_uuid` says that the value's column takes nothing else.
    pub(super) fn mask(&self, value: &Value, is_uuid: bool) -> Result<Value, Misfit> {
        use MaskKind as Kind;
        let input = self.canonical(value);
        let seed = || Seed(blake3::keyed_hash(&self.key, &input).into());
        let is_number = matches!(value, Value::Integer(_) | Value::Real(_) | Value::Decimal(_));
        Ok(match (&self.kind, value) {
            (_, Value::Null) | (Kind::Null, _) => Value::Null,
            (Kind::Constant(text), _) => Value::Text(text.into()),
            (Kind::Custom(_), _) => self.custom.as_ref().map_or(Value::Null, |custom| custom.mask(value, &seed().0)),
            (_, Value::Text(_) | Value::Bytes(_)) if input.is_empty() => value.clone(),
            (Kind::Redact, Value::Bytes(_)) => Value::Bytes(b"***".into()),
            (Kind::Redact, _) => Value::Text(truncated("***".to_owned(), self.length).into()),
            (Kind::Hash, Value::Bytes(_)) => Value::Bytes(seed().0[..16].into()),
            (Kind::Uuid, Value::Bytes(bytes)) => {
                let spelt = uuid::Uuid::from_slice(bytes).map_or_else(|_| hex::encode(bytes), |it| it.to_string());
                Value::Bytes(self.uuid(spelt.as_bytes()).into_bytes().into())
            }
            (Kind::Uuid, _) => Value::Text(self.uuid(&input).to_string().into()),
            (Kind::Hash, _) if is_uuid => Value::Text(self.uuid(&input).to_string().into()),
            (Kind::Hash | Kind::Shape | Kind::Phone | Kind::Postcode, _) if is_number => self.other_number(value)?,
            (Kind::Hash, _) => Value::Text(truncated(hex::encode(&seed().0[..16]), self.length).into()),
            (Kind::Shape, Value::Bytes(bytes)) => Value::Bytes(permute::bytes(&self.key, bytes)),
            (Kind::Phone, _) => Value::Text(permute::phone(&self.key, &String::from_utf8_lossy(&input)).into()),
            (Kind::Shape | Kind::Postcode, _) => {
                Value::Text(permute::text(&self.key, &String::from_utf8_lossy(&input)).into())
            }
            (Kind::Email, Value::Text(text)) if text.chars().any(char::is_uppercase) => {
                Value::Text(self.mixed_case_email(self.unpadded(text)).into())
            }
            (Kind::Email, _) => Value::Text(self.email(&seed()).into()),
            (Kind::Ip, _) => Value::Text(self.ip(&String::from_utf8_lossy(&input), &seed()).into()),
            (Kind::DateShift(days), _) => Value::Text(self.shifted(&value.to_string(), *days)?.into()),
            (Kind::Noise(percent), _) => {
                self.noisy(value, *percent, &seed()).ok_or("it is not a number of up to 30 digits")?
            }
            (_, Value::Text(text)) => Value::Text(self.words(&seed(), self.unpadded(text).chars().count()).into()),
            _ => Value::Text(self.words(&seed(), input.len()).into()),
        })
    }

    fn uuid(&self, input: &[u8]) -> uuid::Uuid {
        uuid::Builder::from_random_bytes(blake3::keyed_hash(&self.key, input).as_bytes().as_chunks().0[0]).into_uuid()
    }

    fn words(&self, seed: &Seed, original: usize) -> String {
        let (first, last) = (seed.pick(0, EN::NAME_FIRST_NAME), seed.pick(1, EN::NAME_LAST_NAME));
        let text = match self.kind {
            MaskKind::FirstName => first.to_owned(),
            MaskKind::LastName => last.to_owned(),
            MaskKind::FullName => [first, " ", last].concat(),
            MaskKind::Street => {
                format!("{} {last} {}", seed.word(3) % 9_999 + 1, seed.pick(2, EN::ADDRESS_STREET_SUFFIX))
            }
            MaskKind::City => [last, seed.pick(2, EN::ADDRESS_CITY_SUFFIX)].concat(),
            MaskKind::Company => [last, " ", seed.pick(2, EN::COMPANY_SUFFIX)].concat(),
            _ => {
                let (mut state, mut text) =
                    (u64::from(seed.word(0)) << 32 | u64::from(seed.word(1)), String::with_capacity(original + 16));
                while text.len() < original {
                    state = xxhash_rust::xxh3::xxh3_64(&state.to_le_bytes());
                    text.extend([EN::LOREM_WORD[usize::from(state.to_le_bytes()[0]) % EN::LOREM_WORD.len()], " "]);
                }
                text.truncate(text[..original].trim_end().len());
                text
            }
        };
        if !self.distinct {
            return truncated(text, self.length);
        }
        let stem = self.length.checked_sub(TAG_LENGTH + 1).map(|room| truncated(text, room) + " ");
        stem.unwrap_or_default().chars().chain(seed.tag(TAG_LENGTH.min(self.length))).collect()
    }

    /// The longest form that fits. Each has a tag, so that an address is unique even where only the application says so.
    fn email(&self, seed: &Seed) -> String {
        let domain =
            Some(seed.pick(2, &DOMAINS)).filter(|it| self.length >= it.len() + TAG_LENGTH).unwrap_or(SHORT_DOMAIN);
        let room = self.length.saturating_sub(domain.len());
        let name =
            seed.pick(0, EN::NAME_FIRST_NAME).chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase());
        let mut email: String = name.take(room.saturating_sub(TAG_LENGTH + 1)).collect();
        email.extend((!email.is_empty()).then_some('.').into_iter().chain(seed.tag(TAG_LENGTH.min(room))));
        email + domain
    }

    /// Addresses that differ only in case give results that do, so it does not matter whether a column minds case.
    fn mixed_case_email(&self, text: &str) -> String {
        let [lower, own] =
            [&text.to_lowercase(), text].map(|it| Seed(blake3::keyed_hash(&self.key, it.as_bytes()).into()));
        let (email, mut capitals) = (self.email(&lower), own.word(0) | 1);
        let (name, domain) = email.split_at(email.find('@').unwrap_or(0));
        let recase = |c: char| {
            let is_capital = capitals % 2 == 1;
            capitals >>= u32::from(c.is_ascii_alphabetic());
            if is_capital { c.to_ascii_uppercase() } else { c }
        };
        name.chars().map(recase).chain(domain.chars()).collect()
    }

    /// A private address. Keys need all of the space, so an IPv4 key may become any address.
    fn ip(&self, text: &str, seed: &Seed) -> String {
        match text.split('/').next().and_then(|it| it.parse().ok()) {
            Some(IpAddr::V6(_)) if self.length >= 39 => {
                Ipv6Addr::from_bits(0xfd << 120 | u128::from_le_bytes(seed.0.as_chunks().0[0]) >> 8).to_string()
            }
            Some(IpAddr::V4(own)) if self.distinct => {
                Ipv4Addr::from(permute::bytes(&self.key, &own.octets()).as_chunks().0[0]).to_string()
            }
            _ => Ipv4Addr::from_bits(10 << 24 | seed.word(0) >> 8).to_string(),
        }
    }

    /// Times of one day move together. Keys all move by the same number of days.
    fn shifted(&self, text: &str, most: u32) -> Result<String, Misfit> {
        if text.ends_with("infinity") {
            return Ok(text.to_owned());
        }
        let parsed = text.split_at_checked(10).and_then(|(day, rest)| Some((day, day.parse::<Date>().ok()?, rest)));
        let (day, date, rest) = parsed.ok_or("it does not start with a date as YYYY-MM-DD")?;
        let days = Seed(blake3::keyed_hash(&self.key, if self.distinct { b"" } else { day.as_bytes() }).into())
            .either_way(most);
        let moved =
            [days, -days].into_iter().find_map(|days| date.checked_add(days.days()).ok().filter(|it| it.year() > 0));
        Ok(format!("{}{rest}", moved.unwrap_or(date)))
    }

    fn noisy(&self, value: &Value, percent: u32, seed: &Seed) -> Option<Value> {
        let change = seed.either_way(percent * 100);
        let places = self.digits.and_then(|(_, places)| usize::try_from(places).ok());
        if let (Value::Real(number), None) = (value, places) {
            let moved = [change, -change].map(|it| number * (1.0 + it as f64 / 1e4));
            let moved = moved.into_iter().find(|it| it.is_finite()).unwrap_or(*number);
            #[expect(clippy::cast_possible_truncation, reason = "the column holds no more")]
            return if self.bits == 32 { (moved as f32).to_string().parse().ok() } else { Some(moved) }
                .map(Value::Real);
        }
        // A number has its column's places, however the database stores it.
        let text = match (value, places) {
            (Value::Real(number), Some(places)) => format!("{number:.places$}"),
            (Value::Integer(number), Some(places @ 1..)) => format!("{number}.{:0places$}", 0),
            _ => value.to_string(),
        };
        let (whole, fraction) = Digits::parse(&text).map(|_| text.split_once('.').unwrap_or((&text, "")))?;
        let (units, places) = (format!("{whole}{fraction}").parse::<i128>().ok()?, fraction.len());
        let spelt = |change: i64| {
            let moved = units.checked_add(units.checked_mul(change.into())? / 10_000)?;
            let digits = format!("{:01$}", moved.unsigned_abs(), places + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places);
            let text =
                format!("{}{whole}{}{fraction}", if moved < 0 { "-" } else { "" }, if places > 0 { "." } else { "" });
            let in_range =
                places > 0 || !matches!(value, Value::Integer(_)) || matches!(moved >> (self.bits - 1), 0 | -1);
            let fits = self.digits.is_none_or(|digits| Digits::parse(&text).is_some_and(|it| it.fits(digits)));
            (in_range && fits && text.len() <= self.length).then_some(text)
        };
        Some(like(value, spelt(change).or_else(|| spelt(-change)).or_else(|| spelt(0))?))
    }
}

/// A number's digits as a value of the same type as another.
fn like(value: &Value, digits: String) -> Value {
    match value {
        Value::Integer(_) => digits.parse().map_or(Value::Decimal(digits.into()), Value::Integer),
        Value::Real(_) => digits.parse().map_or(Value::Decimal(digits.into()), Value::Real),
        Value::Decimal(_) => Value::Decimal(digits.into()),
        _ => Value::Text(digits.into()),
    }
}
