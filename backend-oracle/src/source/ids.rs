//! Row ids, and the conditions that find rows by them.
//!
//! A ROWID has 80 bits, of which the data object number takes 32. A table has few such numbers, so an id holds the
//! position of that number among the table's, and stays the same from run to run. An index-organized table's logical
//! ROWID holds a guess at the row's block, so that one row may have several: its primary key is used instead.

use std::sync::Mutex;

use dbsubset_backend_sql::quote;
use dbsubset_engine::backend::{RowId, RowSet, Value, locked};
use dbsubset_engine::{Error, Result};
use indexmap::IndexSet;
use itertools::Itertools;
use oracledb::Row;

use crate::dictionary::{ColumnDef, TableDef};
use crate::types::{DataType, Kind};
use crate::value::{Bind, Field, Placeholders, Zones, native};

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const ROWID_LENGTH: usize = 18;
const SLOT_BITS: u32 = 16;
const BLOCK_BITS: u32 = 22;
/// Set where the block's address starts with a file number. A bigfile tablespace has none, but longer block numbers.
const HAS_FILE: u64 = 1 << 32;
const SEGMENT_SHIFT: u32 = 49;
/// The ids from here on are numbered as they are met.
const NUMBERED: u64 = u64::MAX << SEGMENT_SHIFT;

/// Oracle's limit on an IN list.
pub(crate) const LIST: usize = 1_000;
/// The driver reserves four bytes for a character, and a parameter of more than 4,000 would be a LONG.
const PER_STRING: usize = 55;
/// The most rows in one packed condition.
const PACKED: usize = LIST * PER_STRING;

fn pack(segments: &[u64], rowid: &str) -> Option<RowId> {
    let number = |range| {
        let digits: &[u8] = rowid.as_bytes().get(range)?;
        digits.iter().try_fold(0, |sum, digit| Some(sum << 6 | DIGITS.iter().position(|it| it == digit)? as u64))
    };
    let (object, file, block, slot) = (number(0..6)?, number(6..9)?, number(9..15)?, number(15..18)?);
    let place = match file {
        0 if block < HAS_FILE => block,
        1..1024 if block >> BLOCK_BITS == 0 => HAS_FILE | file << BLOCK_BITS | block,
        _ => return None,
    };
    let segment = segments.binary_search(&object).ok()? as u64;
    let fits = rowid.len() == ROWID_LENGTH && slot >> SLOT_BITS == 0 && segment < NUMBERED >> SEGMENT_SHIFT;
    fits.then_some(segment << SEGMENT_SHIFT | place << SLOT_BITS | slot)
}

fn unpack(segments: &[u64], id: RowId) -> Option<String> {
    let low = |number: u64, bits: u32| number & ((1 << bits) - 1);
    let object = *segments.get(usize::try_from(id >> SEGMENT_SHIFT).ok()?)?;
    let place = low(id, SEGMENT_SHIFT) >> SLOT_BITS;
    let (file, block) =
        if place < HAS_FILE { (0, place) } else { ((place - HAS_FILE) >> BLOCK_BITS, low(place, BLOCK_BITS)) };
    let spell = |(number, width): (u64, u32)| {
        (0..width).rev().map(move |at| char::from(DIGITS[usize::from((number >> (6 * at)).to_le_bytes()[0] & 63)]))
    };
    Some([(object, 6), (file, 3), (block, 6), (low(id, SLOT_BITS), 3)].into_iter().flat_map(spell).collect())
}

/// A condition that some rows meet, with its parameters.
pub(crate) struct Among {
    pub(crate) sql: String,
    pub(crate) binds: Vec<Bind>,
}

/// The ids of one table.
pub(crate) struct Ids {
    /// The columns that identify a row, or `None` for its ROWID.
    key: Option<Vec<ColumnDef>>,
    segments: Vec<u64>,
    fields: Vec<Field>,
    /// Keys, and ROWIDs of segments that appeared during the run.
    numbered: Mutex<IndexSet<Vec<u8>>>,
}

impl Ids {
    pub(crate) fn new(table: &TableDef) -> Result<Self> {
        let names = table.primary_key().filter(|_| table.is_index_organized).map(|key| &key.columns);
        let key = names.map(|names| names.iter().filter_map(|name| table.column(name)).cloned().collect());
        let mut ids = Self { key, segments: table.segments.clone(), fields: Vec::new(), numbered: Mutex::default() };
        ids.fields = ids.fields("t")?;
        Ok(ids)
    }

    fn fields(&self, alias: &str) -> Result<Vec<Field>> {
        let field = |column: &ColumnDef| Field::column(column, &format!("{alias}.{}", quote(&column.name)), Zones::Utc);
        match &self.key {
            Some(key) => key.iter().map(field).collect(),
            None => {
                let rowid = ColumnDef::new("ROWID", DataType::new("ROWID"));
                Ok(vec![Field::column(&rowid, &format!("ROWIDTOCHAR({alias}.ROWID)"), Zones::Utc)?])
            }
        }
    }

    /// The select list that [`Ids::read`] reads.
    pub(crate) fn select_list(&self, alias: &str) -> String {
        // The same fields were made once already, with another alias.
        self.fields(alias).unwrap_or_default().into_iter().map(|field| field.sql).join(", ")
    }

    pub(crate) fn read(&self, row: &mut Row, at: &mut usize) -> Result<RowId> {
        let values: Vec<Value> = self.fields.iter().map(|field| field.read(row, at)).try_collect()?;
        Ok(self.id(&values))
    }

    pub(crate) fn id(&self, values: &[Value]) -> RowId {
        if let (None, [Value::Text(rowid)]) = (&self.key, values)
            && let Some(id) = pack(&self.segments, rowid)
        {
            return id;
        }
        NUMBERED | locked(&self.numbered).insert_full(native::encode(values)).0 as u64
    }

    fn values(&self, id: RowId) -> Result<Vec<Value>> {
        let found = match id.checked_sub(NUMBERED).and_then(|at| usize::try_from(at).ok()) {
            Some(at) => locked(&self.numbered).get_index(at).map(|bytes| native::decode(bytes)),
            None => unpack(&self.segments, id).map(|rowid| Ok(vec![Value::Text(rowid.into())])),
        };
        found.ok_or_else(|| Error::refused("a chosen row has moved or gone").advise("Extract again."))?
    }

    /// An IN list of up to [`LIST`] rows. It comes in few lengths, so that the server parses few statements.
    pub(crate) fn listed(&self, rows: &RowSet, alias: &str) -> Result<Among> {
        let length = [1, 4, 16, 64, 256].into_iter().find(|&it| rows.len() <= it as u64).unwrap_or(LIST);
        let (mut placeholders, mut binds, mut items) = (Placeholders::default(), Vec::new(), Vec::new());
        for id in rows.iter().collect_vec().into_iter().cycle().take(length) {
            let values = self.values(id)?.into_iter();
            match &self.key {
                None => {
                    items.push(format!("CHARTOROWID({})", placeholders.next(Kind::Text)));
                    binds.extend(values.map(|rowid| Bind::Text(Some(rowid.to_string()))));
                }
                Some(key) => {
                    items.push(tuple(key.iter().map(|column| placeholders.next(column.data_type.kind))));
                    key.iter()
                        .zip(values)
                        .try_for_each(|(column, it)| Bind::of(column, it).map(|it| binds.push(it)))?;
                }
            }
        }
        let subject = self.key.as_ref().map_or(format!("{alias}.ROWID"), |key| {
            tuple(key.iter().map(|column| format!("{alias}.{}", quote(&column.name))))
        });
        Ok(Among { sql: format!("{subject} IN ({})", items.join(", ")), binds })
    }

    /// How many rows [`Ids::packed`] takes.
    pub(crate) fn most_packed(&self) -> usize {
        if self.key.is_some() { LIST } else { PACKED }
    }

    /// A condition for many rows, for a statement that should run only once. The driver cannot bind a collection,
    /// so the ROWIDs go end to end in strings, which the server cuts up again.
    pub(crate) fn packed(&self, rows: &RowSet, alias: &str) -> Result<Among> {
        if rows.len() <= LIST as u64 {
            return self.listed(rows, alias);
        }
        let rowids: Vec<String> =
            rows.iter().map(|id| Ok::<_, Error>(self.values(id)?.iter().join(""))).try_collect()?;
        let binds = rowids.chunks(PER_STRING).map(|rowids| Bind::Text(Some(rowids.concat()))).collect_vec();
        let strings = (1..=binds.len()).map(|number| format!("SELECT :{number} AS ids FROM dual")).join(" UNION ALL ");
        let sql = format!(
            "{alias}.ROWID IN (SELECT CHARTOROWID(SUBSTR(packed.ids, {ROWID_LENGTH} * (places.n - 1) + 1, {ROWID_LENGTH})) \
             FROM ({strings}) packed JOIN (SELECT LEVEL AS n FROM dual CONNECT BY LEVEL <= {PER_STRING}) places \
             ON {ROWID_LENGTH} * places.n <= LENGTH(packed.ids))"
        );
        Ok(Among { sql, binds })
    }
}

fn tuple(items: impl Iterator<Item = String>) -> String {
    items.exactly_one().unwrap_or_else(|mut items| format!("({})", items.join(", ")))
}

#[cfg(test)]
mod tests {
    use dbsubset_model::TableName;

    use super::*;

    #[test]
    fn any_rowid_comes_back_from_its_id() {
        let table = TableDef { segments: vec![73_194, 73_196], ..TableDef::new(TableName::bare("T")) };
        let ids = Ids::new(&table).unwrap();
        let id = |rowid: &str| ids.id(&[Value::Text(rowid.into())]);
        // A bigfile's last block, two small files, a second partition, and one that the catalogue does not know.
        let rowids = [
            "AAAR3qAAAD/////P//",
            "AAAR3qAAEAAAACHAAA",
            "AAAR3qAP/AAP///AAB",
            "AAAR3sAAEAAAACXAAA",
            "AAAR3zAAEAAAACXAAA",
        ];
        for rowid in rowids {
            assert_eq!(ids.values(id(rowid)).unwrap(), [Value::Text(rowid.into())]);
        }
        assert!(rowids.map(id).is_sorted());
        assert_eq!(rowids.map(|rowid| id(rowid) >= NUMBERED), [false, false, false, false, true]);
        assert!(ids.values(NUMBERED + 1).is_err() && ids.values(2 << SEGMENT_SHIFT).is_err());
    }
}
