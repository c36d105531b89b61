//! Oracle's column types: how each is spelt, what it is in neutral terms, and how its values travel.

use dbsubset_model::ColumnType;

/// How the values of a type travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A NUMBER whose values are read as integers where they are such.
    Whole,
    Number,
    Float,
    Double,
    /// Text that is padded with spaces to a length.
    Padded {
        length: usize,
        in_bytes: bool,
    },
    Text,
    Clob,
    Long,
    Raw,
    Blob,
    LongRaw,
    Date,
    /// Each of these has so many digits after the second.
    Timestamp(u32),
    Zoned(u32),
    LocalZoned(u32),
    Days(u32),
    Months,
    Boolean,
    Json,
    Xml,
    /// An object, a collection, a BFILE or a vector. Only the server can copy it.
    Opaque,
}

impl Kind {
    pub(crate) fn is_lob(self) -> bool {
        matches!(self, Self::Clob | Self::Blob)
    }

    pub(crate) fn is_long(self) -> bool {
        matches!(self, Self::Long | Self::LongRaw)
    }

    /// Whether a value may be of any size, and so cannot be compared in SQL.
    pub(crate) fn is_large(self) -> bool {
        self.is_lob() || self.is_long() || matches!(self, Self::Json | Self::Xml)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DataType {
    /// As in CREATE TABLE.
    pub(crate) declared: String,
    pub(crate) kind: Kind,
    pub(crate) neutral: ColumnType,
}

impl DataType {
    /// The type that ALL_TAB_COLS describes by DATA_TYPE, DATA_LENGTH, DATA_PRECISION, DATA_SCALE, CHAR_LENGTH and
    /// CHAR_USED.
    pub(crate) fn described([name, bytes, precision, scale, characters, unit]: [&str; 6]) -> Self {
        Self::new(match (name, precision, scale) {
            ("NUMBER", "", "") => name.to_owned(),
            ("NUMBER", "", "0") => "NUMBER(38)".to_owned(),
            ("NUMBER", "", _) => format!("NUMBER(38,{scale})"),
            ("NUMBER" | "FLOAT", _, "" | "0") if !precision.is_empty() => format!("{name}({precision})"),
            ("NUMBER", ..) => format!("NUMBER({precision},{scale})"),
            ("CHAR" | "VARCHAR2", ..) => format!("{name}({characters} {})", if unit == "C" { "CHAR" } else { "BYTE" }),
            ("NCHAR" | "NVARCHAR2", ..) => format!("{name}({characters})"),
            ("RAW" | "UROWID", ..) => format!("{name}({bytes})"),
            _ => name.to_owned(),
        })
    }

    pub(crate) fn new(declared: impl Into<String>) -> Self {
        let declared = declared.into();
        let (name, rest) = declared.split_once('(').unwrap_or((&declared, ""));
        let numbers: Vec<i16> = rest.split(['(', ')', ',', ' ']).filter_map(|word| word.parse().ok()).collect();
        let size = numbers.first().map(|size| size.unsigned_abs());
        let digits = numbers.last().map_or(6, |digits| digits.unsigned_abs().into());
        let (text, moment) = (ColumnType::Text { length: size.map(u32::from) }, ColumnType::Timestamp { zoned: true });
        let (kind, neutral) = match (name, &numbers[..]) {
            ("NUMBER", [1..=4]) => (Kind::Whole, ColumnType::Integer { bits: 16 }),
            ("NUMBER", [5..=9]) => (Kind::Whole, ColumnType::Integer { bits: 32 }),
            ("NUMBER", [10..=18]) => (Kind::Whole, ColumnType::Integer { bits: 64 }),
            ("NUMBER", _) => {
                let scale = numbers.get(1).copied().unwrap_or(0);
                (Kind::Number, ColumnType::Decimal { digits: size.map(|size| (size, scale)) })
            }
            ("FLOAT", _) => (Kind::Number, ColumnType::Decimal { digits: None }),
            ("BINARY_FLOAT", _) => (Kind::Float, ColumnType::Real { bits: 32 }),
            ("BINARY_DOUBLE", _) => (Kind::Double, ColumnType::Real { bits: 64 }),
            ("CHAR" | "NCHAR", _) => {
                (Kind::Padded { length: size.unwrap_or(1).into(), in_bytes: rest.contains("BYTE") }, text)
            }
            ("VARCHAR2" | "NVARCHAR2" | "ROWID" | "UROWID", _) => (Kind::Text, text),
            ("CLOB" | "NCLOB", _) => (Kind::Clob, text),
            ("LONG", _) => (Kind::Long, text),
            ("RAW", _) => (Kind::Raw, ColumnType::Bytes),
            ("BLOB", _) => (Kind::Blob, ColumnType::Bytes),
            ("LONG RAW", _) => (Kind::LongRaw, ColumnType::Bytes),
            ("DATE", _) => (Kind::Date, ColumnType::Timestamp { zoned: false }),
            ("TIMESTAMP", _) if rest.ends_with("LOCAL TIME ZONE") => (Kind::LocalZoned(digits), moment),
            ("TIMESTAMP", _) if rest.ends_with("TIME ZONE") => (Kind::Zoned(digits), moment),
            ("TIMESTAMP", _) => (Kind::Timestamp(digits), ColumnType::Timestamp { zoned: false }),
            ("INTERVAL DAY", _) => (Kind::Days(digits), ColumnType::Interval),
            ("INTERVAL YEAR", _) => (Kind::Months, ColumnType::Interval),
            ("BOOLEAN", _) => (Kind::Boolean, ColumnType::Boolean),
            ("JSON", _) => (Kind::Json, ColumnType::Json),
            ("XMLTYPE", _) => (Kind::Xml, ColumnType::Other),
            _ => (Kind::Opaque, ColumnType::Other),
        };
        Self { declared, kind, neutral }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dictionary_s_columns_give_a_declaration() {
        for (row, declared, kind) in [
            (["NUMBER", "22", "", "", "0", ""], "NUMBER", Kind::Number),
            (["NUMBER", "22", "", "0", "0", ""], "NUMBER(38)", Kind::Number),
            (["NUMBER", "22", "38", "0", "0", ""], "NUMBER(38)", Kind::Number),
            (["NUMBER", "22", "10", "0", "0", ""], "NUMBER(10)", Kind::Whole),
            (["NUMBER", "22", "5", "-2", "0", ""], "NUMBER(5,-2)", Kind::Number),
            (["FLOAT", "22", "126", "", "0", ""], "FLOAT(126)", Kind::Number),
            (["VARCHAR2", "40", "", "", "10", "C"], "VARCHAR2(10 CHAR)", Kind::Text),
            (["CHAR", "3", "", "", "3", "B"], "CHAR(3 BYTE)", Kind::Padded { length: 3, in_bytes: true }),
            (["TIMESTAMP(3) WITH TIME ZONE", "13", "", "3", "0", ""], "TIMESTAMP(3) WITH TIME ZONE", Kind::Zoned(3)),
            (["INTERVAL DAY(2) TO SECOND(0)", "11", "2", "0", "0", ""], "INTERVAL DAY(2) TO SECOND(0)", Kind::Days(0)),
            (["SDO_GEOMETRY", "1", "", "", "0", ""], "SDO_GEOMETRY", Kind::Opaque),
        ] {
            let found = DataType::described(row);
            assert_eq!((found.declared.as_str(), found.kind), (declared, kind));
        }
    }
}
