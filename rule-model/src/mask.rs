//! Which columns are masked, and how.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// A way to replace personal values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MaskKind {
    /// NULL.
    Null,
    /// The same value in every row.
    Constant(String),
    /// A keyed hash.
    Hash,
    /// `***`.
    Redact,
    /// An address in a reserved domain.
    Email,
    /// A first name.
    FirstName,
    /// A last name.
    LastName,
    /// A first and a last name.
    FullName,
    /// Other digits, in the same layout.
    Phone,
    /// A house number and a street.
    Street,
    /// A town.
    City,
    /// Other digits and letters, in the same layout.
    Postcode,
    /// A company's name.
    Company,
    /// A UUID of version 4.
    Uuid,
    /// An address of the same family, in a range that is not routed.
    Ip,
    /// The date, moved by up to this many days either way.
    DateShift(u32),
    /// The number, changed by up to this many percent either way.
    Noise(u32),
    /// Filler words of the same length.
    Text,
    /// Digits for digits and letters for letters. Different values stay different.
    Shape,
    /// A kind that a program has given to its runner under this name.
    Custom(String),
}

const PLAIN: [(&str, MaskKind); 16] = [
    ("null", MaskKind::Null),
    ("hash", MaskKind::Hash),
    ("redact", MaskKind::Redact),
    ("email", MaskKind::Email),
    ("first-name", MaskKind::FirstName),
    ("last-name", MaskKind::LastName),
    ("full-name", MaskKind::FullName),
    ("phone", MaskKind::Phone),
    ("street", MaskKind::Street),
    ("city", MaskKind::City),
    ("postcode", MaskKind::Postcode),
    ("company", MaskKind::Company),
    ("uuid", MaskKind::Uuid),
    ("ip", MaskKind::Ip),
    ("text", MaskKind::Text),
    ("shape", MaskKind::Shape),
];
const USUAL_DAYS: u32 = 180;
const USUAL_PERCENT: u32 = 10;

impl FromStr for MaskKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, argument) = text.split_once(':').map_or((text, None), |(name, rest)| (name, Some(rest)));
        let name = name.trim().to_ascii_lowercase().replace(['_', ' '], "-");
        let amount = |usual: u32| {
            let given = argument.map_or(Some(usual), |text| text.trim().trim_end_matches('%').parse().ok());
            given.filter(|amount| (1..=100_000).contains(amount)).ok_or(format!("{name}:N, with N from 1 to 100000"))
        };
        let mut plain = PLAIN.into_iter();
        match (name.as_str(), argument) {
            ("constant", Some(value)) => Ok(Self::Constant(value.to_owned())),
            ("custom", Some(own)) => Ok(Self::Custom(own.to_owned())),
            ("date-shift", _) => amount(USUAL_DAYS).map(Self::DateShift),
            ("noise", _) => amount(USUAL_PERCENT).map(Self::Noise),
            _ => plain.find(|it| it.0 == name && argument.is_none()).map(|it| it.1).ok_or_else(|| {
                let names = PLAIN.map(|(name, _)| name).join(", ");
                format!("one of {names}, constant:VALUE, date-shift[:DAYS], noise[:PERCENT] or custom:NAME")
            }),
        }
    }
}

impl fmt::Display for MaskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(value) => write!(f, "constant:{value}"),
            Self::Custom(name) => write!(f, "custom:{name}"),
            Self::DateShift(days) => write!(f, "date-shift:{days}"),
            Self::Noise(percent) => write!(f, "noise:{percent}"),
            plain => PLAIN.iter().filter(|it| it.1 == *plain).try_for_each(|it| f.write_str(it.0)),
        }
    }
}

impl Serialize for MaskKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Masks some columns, or a place inside them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MaskRule {
    /// `TABLE.COLUMN`, where both may hold `*`. A place inside JSON follows as `->contact.phones[*]`.
    pub column: String,
    /// What the values become.
    pub kind: MaskKind,
}

impl MaskRule {
    /// A rule for `TABLE.COLUMN`, or `TABLE.COLUMN->PATH`.
    pub fn new(column: impl Into<String>, kind: MaskKind) -> Self {
        Self { column: column.into(), kind }
    }
}
