//! Spells a subset as a script for `sqlite3`.

use std::io::Write;

use async_trait::async_trait;
use dbsubset_engine::Result;
use dbsubset_engine::backend::{Counter, ObjectKind, SchemaPlan, Scribe, Transfer, Value};
use dbsubset_model::TableName;

use crate::snapshot::Snapshot;
use crate::write;

#[async_trait]
impl Scribe for Snapshot {
    fn frame(&self) -> [String; 2] {
        [".bail on\nPRAGMA foreign_keys = OFF;\nBEGIN;\n".to_owned(), "COMMIT;\n".to_owned()]
    }

    async fn plan_schema(&self) -> Result<SchemaPlan> {
        let mut plan = Self::plan_schema(self);
        plan.objects.retain(|object| object.kind != ObjectKind::ForeignKey);
        for sql in plan.objects.iter_mut().map(|object| &mut object.definition.on).filter(|sql| !sql.ends_with(';')) {
            // It may end in a comment.
            *sql += if sql.lines().last().is_some_and(|line| line.contains("--")) { "\n;" } else { ";" };
        }
        Ok(plan)
    }

    /// The source's own rows may break its checks.
    fn around_rows(&self, transfer: &Transfer) -> [String; 2] {
        [transfer.is_verbatim(), false].map(|ignore| format!("PRAGMA ignore_check_constraints = {ignore};\n"))
    }

    fn rows(&self, transfer: &Transfer, rows: &[Vec<Value>], out: &mut Vec<u8>) {
        let start = write::insert_into(transfer) + " VALUES ";
        for row in rows {
            out.extend_from_slice(start.as_bytes());
            for (at, value) in row.iter().enumerate() {
                out.push(if at == 0 { b'(' } else { b',' });
                // Writing to memory cannot fail.
                let _ = spell(value, out);
            }
            out.extend_from_slice(b");\n");
        }
    }

    async fn settle(&self, _: &[TableName], counters: &[Counter]) -> Result<String> {
        Ok(write::counter_statements(&self.schema, counters) + &write::full_text_statements(&self.schema, None, &[]))
    }
}

fn spell(value: &Value, out: &mut Vec<u8>) -> std::io::Result<()> {
    match value {
        Value::Null | Value::Integer(_) | Value::Boolean(_) => write!(out, "{value}"),
        Value::Real(number) => spell_real(*number, out),
        Value::Bytes(bytes) => write!(out, "X'{}'", hex::encode(bytes)),
        Value::RawText(bytes) => write!(out, "CAST(X'{}' AS TEXT)", hex::encode(bytes)),
        // The program reads lines, and would lose these.
        Value::Text(text) if text.bytes().any(|byte| matches!(byte, 0 | b'\r')) => {
            write!(out, "CAST(X'{}' AS TEXT)", hex::encode(text))
        }
        Value::Text(text) if !text.contains('\'') => {
            [b"'", text.as_bytes(), b"'"].iter().try_for_each(|part| out.write_all(part))
        }
        other => out.write_all(dbsubset_backend_sql::literal(&other.to_string()).as_bytes()),
    }
}

/// SQLite may misread the last bit of a long decimal, so that is written as its mantissa and exponent.
fn spell_real(number: f64, out: &mut Vec<u8>) -> std::io::Result<()> {
    let (bits, sign) = (number.to_bits(), if number < 0.0 { "-" } else { "" });
    let (fraction, exponent) = (bits & ((1 << 52) - 1), (bits >> 52 & 0x7ff).cast_signed());
    match number.abs() {
        f64::INFINITY => write!(out, "{sign}9e999"),
        size if size < 1e11 && (size * 1e4).round() / 1e4 == size => write!(out, "{number:?}"),
        _ if exponent == 0 => write!(out, "ieee754({sign}{fraction}, -1074)"),
        _ => write!(out, "ieee754({sign}{}, {})", fraction | 1 << 52, exponent - 1075),
    }
}
