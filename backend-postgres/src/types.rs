//! What PostgreSQL's types are in neutral terms, and which may travel in binary.

use std::collections::HashMap;

use dbsubset_model::ColumnType;
use serde::Deserialize;

pub(crate) type Oid = u32;

pub(crate) const TEXT: Oid = 25;
pub(crate) const UUID: Oid = 2950;
pub(crate) const OID_TYPE: Oid = 26;
/// Types below this have the same oid, and the same binary form, on every server.
const FIRST_GENERATED_OID: Oid = 10_000;
/// Stands for any enum, whose binary form is its label.
const ENUM: Oid = 3500;

#[derive(Deserialize)]
pub(crate) struct TypeRow {
    pub(crate) oid: Oid,
    name: String,
    is_enum: bool,
    labels: Vec<String>,
    has_binary: bool,
    /// The type under a domain, and its modifier.
    base: Oid,
    modifier: i32,
    /// The element of an array.
    pub(crate) element: Oid,
    /// The type of the bounds of a range or a multirange.
    pub(crate) bound: Option<Oid>,
    /// The fields of a composite type, with their modifiers.
    pub(crate) fields: Option<Vec<(Oid, i32)>>,
}

impl TypeRow {
    /// Empty for a type of the user's, which may have any name.
    pub(crate) fn built_in_name(&self) -> &str {
        if self.oid < FIRST_GENERATED_OID { &self.name } else { "" }
    }
}

pub(crate) struct Types(pub(crate) HashMap<Oid, TypeRow>);

impl Types {
    /// Looks through domains.
    pub(crate) fn base(&self, mut oid: Oid, mut modifier: i32) -> (Oid, i32) {
        while let Some(domain) = self.0.get(&oid).filter(|row| row.base != 0) {
            (oid, modifier) = (domain.base, domain.modifier);
        }
        (oid, modifier)
    }

    /// Something that is equal for two types with one binary form, or `None` if the type must travel as text.
    ///
    /// Other binary forms hold oids of this database (arrays of our own types, `regclass`), depend on an
    /// extension's version, or name an encoding.
    pub(crate) fn wire(&self, oid: Oid) -> Option<Oid> {
        let row = self.0.get(&self.base(oid, -1).0)?;
        let portable =
            row.oid < FIRST_GENERATED_OID && row.has_binary && !row.name.starts_with("reg") && row.name != "xml";
        match row {
            TypeRow { is_enum: true, .. } => Some(ENUM),
            TypeRow { element: 0, .. } => portable.then_some(row.oid),
            TypeRow { element, .. } => self.wire(*element).filter(|_| portable).map(|_| row.oid),
        }
    }

    /// The name of the type under any domains.
    pub(crate) fn base_name(&self, oid: Oid) -> &str {
        self.0.get(&self.base(oid, -1).0).map_or("", |row| &row.name)
    }

    pub(crate) fn is_enum(&self, oid: Oid) -> bool {
        self.0.get(&self.base(oid, -1).0).is_some_and(|row| row.is_enum)
    }

    /// The labels of an enum, or of the enum that an array holds.
    pub(crate) fn labels(&self, oid: Oid) -> Vec<String> {
        let row = self.0.get(&self.base(oid, -1).0);
        row.map(|row| if row.element == 0 { row.labels.clone() } else { self.labels(row.element) }).unwrap_or_default()
    }

    pub(crate) fn neutral(&self, oid: Oid, modifier: i32) -> ColumnType {
        let (oid, modifier) = self.base(oid, modifier);
        let Some(row) = self.0.get(&oid) else { return ColumnType::Other };
        let limit = u32::try_from(modifier - 4).ok();
        match row.name.as_str() {
            _ if row.element != 0 => ColumnType::Array(Box::new(self.neutral(row.element, modifier))),
            _ if row.is_enum => ColumnType::Text { length: None },
            "text" | "citext" => ColumnType::Text { length: None },
            _ if oid >= FIRST_GENERATED_OID => ColumnType::Other,
            "varchar" | "bpchar" => ColumnType::Text { length: limit },
            "bool" => ColumnType::Boolean,
            "int2" => ColumnType::Integer { bits: 16 },
            "int4" => ColumnType::Integer { bits: 32 },
            "int8" => ColumnType::Integer { bits: 64 },
            "float4" => ColumnType::Real { bits: 32 },
            "float8" => ColumnType::Real { bits: 64 },
            "numeric" => ColumnType::Decimal { digits: limit.and_then(digits) },
            "bytea" => ColumnType::Bytes,
            "date" => ColumnType::Date,
            "time" => ColumnType::Time,
            "timestamp" => ColumnType::Timestamp { zoned: false },
            "timestamptz" => ColumnType::Timestamp { zoned: true },
            "interval" => ColumnType::Interval,
            "uuid" => ColumnType::Uuid,
            "json" | "jsonb" => ColumnType::Json,
            _ => ColumnType::Other,
        }
    }
}

/// The precision is in the upper half of the modifier, and the scale is a signed 11 bits of the lower.
fn digits(modifier: u32) -> Option<(u16, i16)> {
    Some((u16::try_from(modifier >> 16).ok()?, (i16::try_from(modifier & 0x7ff).ok()? ^ 1024) - 1024))
}

/// Whether it is one of the whole-number types, or `numeric`.
pub(crate) fn is_number(oid: Oid) -> bool {
    matches!(oid, 20 | 21 | 23 | 1700)
}

/// Whether it is `text` or `varchar`, whose indexes both compare text.
pub(crate) fn is_string(oid: Oid) -> bool {
    matches!(oid, TEXT | 1043)
}

/// Whether it is a range or multirange of `timestamptz`, or an array of those.
pub(crate) fn is_range_of_moments(oid: Oid) -> bool {
    matches!(oid, 3910 | 3911 | 4534 | 6153)
}

/// Whether its binary form is its text: `text`, `varchar`, `char` and `json`.
pub(crate) fn is_plain_text(oid: Oid) -> bool {
    is_string(oid) || matches!(oid, 1042 | 114)
}

/// The width of a whole-number type.
pub(crate) fn integer_bytes(oid: Oid) -> Option<usize> {
    [(21, 2), (23, 4), (20, 8)].into_iter().find(|it| it.0 == oid).map(|it| it.1)
}
