//! Selects a column in a form that the driver fetches whole, and reads that as a neutral value.

use dbsubset_engine::backend::Value;
use dbsubset_engine::{Error, ErrorKind, Result};
use oracledb::{FromDbValue, Row};

use super::REGION_MASK;
use super::time::{Clock, Span};
use crate::dictionary::ColumnDef;
use crate::error::explain;
use crate::types::Kind;

/// What is read of the zone of a TIMESTAMP WITH TIME ZONE. The driver alone would lose it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zones {
    Offset,
    Region,
    /// Nothing: the moment comes in UTC.
    Utc,
}

/// One value of each row of a query.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    /// Its part of the select list.
    pub(crate) sql: String,
    source: Origin,
}

#[derive(Clone, Debug)]
enum Origin {
    Column(Kind),
    /// The result tells its type.
    Expression,
    /// It takes no place in the select list.
    Constant(Value),
}

pub(crate) fn untransportable(column: &ColumnDef) -> Error {
    let message = format!("column {} is {}, which the driver cannot carry", column.name, column.data_type.declared);
    Error::new(ErrorKind::Unsupported, message).advise("Leave the column out, or copy within one database.")
}

impl Field {
    /// `sql` names the column.
    pub(crate) fn column(column: &ColumnDef, sql: &str, zones: Zones) -> Result<Self> {
        let kind = match column.data_type.kind {
            Kind::Zoned(digits) if zones == Zones::Utc => Kind::LocalZoned(digits),
            kind => kind,
        };
        let sql = match kind {
            Kind::Opaque => return Err(untransportable(column)),
            // An empty LOB is fetched as NULL.
            Kind::Clob | Kind::Blob => format!("{sql}, CASE WHEN {sql} IS NULL THEN 0 ELSE 1 END"),
            Kind::Zoned(_) if zones == Zones::Region => format!("TO_CHAR({sql}, '{REGION_MASK}')"),
            Kind::Zoned(_) => format!("TO_CHAR({sql}, 'SYYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM')"),
            Kind::LocalZoned(_) => format!("SYS_EXTRACT_UTC({sql})"),
            Kind::Json => format!("JSON_SERIALIZE({sql} RETURNING CLOB)"),
            Kind::Xml => format!("XMLSERIALIZE(CONTENT {sql} AS CLOB)"),
            _ => sql.to_owned(),
        };
        Ok(Self { sql, source: Origin::Column(kind) })
    }

    pub(crate) fn expression(sql: String) -> Self {
        Self { sql, source: Origin::Expression }
    }

    pub(crate) fn constant(value: Value) -> Self {
        Self { sql: String::new(), source: Origin::Constant(value) }
    }

    pub(crate) fn is_large(&self) -> bool {
        matches!(self.source, Origin::Column(kind) if kind.is_large())
    }

    /// Reads the value at position `at`, and moves that past it.
    pub(crate) fn read(&self, row: &mut Row, at: &mut usize) -> Result<Value> {
        let kind = match &self.source {
            Origin::Constant(value) => return Ok(value.clone()),
            Origin::Column(kind) => *kind,
            Origin::Expression => result_kind(row, *at),
        };
        let value = value(kind, row, *at)?;
        *at += 1 + usize::from(kind.is_lob());
        Ok(match (value, kind) {
            (Some(value), _) => value,
            (None, Kind::Clob) if take::<u8>(row, *at - 1)? == Some(1) => Value::Text(String::new().into()),
            (None, Kind::Blob) if take::<u8>(row, *at - 1)? == Some(1) => Value::Bytes(Vec::new()),
            (None, _) => Value::Null,
        })
    }
}

fn take<T: for<'r> FromDbValue<'r>>(row: &mut Row, at: usize) -> Result<Option<T>> {
    row.take(at).map_err(explain)
}

fn value(kind: Kind, row: &mut Row, at: usize) -> Result<Option<Value>> {
    let clock = |it, zone| Value::Text(Clock::fetched(it, zone).neutral().into());
    Ok(match kind {
        Kind::Whole => {
            take(row, at)?.map(|text: String| text.parse().map_or(Value::Decimal(text.into()), Value::Integer))
        }
        Kind::Number => take(row, at)?.map(|text: String| Value::Decimal(text.into())),
        // By its shortest digits, as other databases give it: 0.1 stays 0.1.
        Kind::Float => take::<f32>(row, at)?.map(|it| Value::Real(it.to_string().parse().unwrap_or(it.into()))),
        Kind::Double => take(row, at)?.map(Value::Real),
        Kind::Raw | Kind::Blob | Kind::LongRaw => take(row, at)?.map(Value::Bytes),
        Kind::Date | Kind::Timestamp(_) => take(row, at)?.map(|it| clock(it, "")),
        Kind::LocalZoned(_) => take(row, at)?.map(|it| clock(it, "+00:00")),
        Kind::Zoned(_) => take(row, at)?
            .map(|text: String| Value::Text(Clock::parse(&text).map_or(text.into(), |it| it.neutral().into()))),
        Kind::Days(_) => take(row, at)?.map(|it| Value::Text(Span::of_days(it).neutral().into())),
        Kind::Months => take(row, at)?.map(|it| Value::Text(Span::of_months(it).neutral().into())),
        Kind::Boolean => take(row, at)?.map(Value::Boolean),
        _ => take(row, at)?.map(|text: String| Value::Text(text.into())),
    })
}

fn result_kind(row: &Row, at: usize) -> Kind {
    match row.columns().get(at).map(oracledb::Metadata::db_type) {
        Some(oracledb::DB_TYPE_NUMBER) => Kind::Whole,
        Some(oracledb::DB_TYPE_BINARY_FLOAT) => Kind::Float,
        Some(oracledb::DB_TYPE_BINARY_DOUBLE) => Kind::Double,
        Some(oracledb::DB_TYPE_RAW | oracledb::DB_TYPE_LONG_RAW | oracledb::DB_TYPE_BLOB) => Kind::Raw,
        Some(oracledb::DB_TYPE_DATE | oracledb::DB_TYPE_TIMESTAMP) => Kind::Timestamp(9),
        Some(oracledb::DB_TYPE_TIMESTAMP_TZ) => Kind::LocalZoned(9),
        Some(oracledb::DB_TYPE_INTERVAL_DS) => Kind::Days(9),
        Some(oracledb::DB_TYPE_INTERVAL_YM) => Kind::Months,
        Some(oracledb::DB_TYPE_BOOLEAN) => Kind::Boolean,
        _ => Kind::Text,
    }
}
