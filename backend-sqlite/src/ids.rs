//! Row ids: a rowid as it is, and a number for each primary key that is met in a table without one.

use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use dbsubset_engine::backend::{RowId, RowSet, locked};
use dbsubset_model::TableId;
use indexmap::IndexSet;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::Value;
use rusqlite::vtab::array::{self, Array};
use rusqlite::{Connection, Row};

use crate::catalogue::Schema;
use crate::keys;
use crate::value::Bound;

/// Flipping the sign bit keeps negative rowids before positive ones.
const SIGN: u64 = 1 << 63;
/// The most ids that are bound at once.
const CHUNK: usize = 1 << 15;

pub(crate) fn to_sql(id: RowId) -> i64 {
    (id ^ SIGN).cast_signed()
}

/// Ids as the parameter of [`Schema::by_ids`].
pub(crate) fn array(ids: impl Iterator<Item = RowId>) -> Array {
    Rc::new(ids.map(|id| Value::Integer(to_sql(id))).collect())
}

/// The ids of a set as such parameters of bounded size.
pub(crate) fn chunks(rows: &RowSet) -> impl Iterator<Item = Array> {
    let mut ids = rows.iter();
    std::iter::repeat_with(move || array(ids.by_ref().take(CHUNK))).take_while(|chunk| !chunk.is_empty())
}

type Numbered = Mutex<IndexSet<Box<[u8]>>>;

pub(crate) struct Ids {
    /// For each table without a rowid: how many columns its key has, and the keys that have been given numbers.
    interned: Vec<Option<(usize, Numbered)>>,
}

impl Ids {
    pub(crate) fn new(schema: &Schema) -> Arc<Self> {
        let interned =
            schema.layouts.iter().map(|layout| layout.rowid.is_none().then(|| (layout.key.len(), Mutex::default())));
        Arc::new(Self { interned: interned.collect() })
    }

    /// The id of the row whose [`Dialect::row_id`](dbsubset_backend_sql::Dialect::row_id) starts at column `at`.
    pub(crate) fn read(&self, table: TableId, row: &Row, at: usize) -> rusqlite::Result<RowId> {
        let Some((width, known)) = &self.interned[table.0] else {
            return Ok(row.get::<_, i64>(at)?.cast_unsigned() ^ SIGN);
        };
        let mut key = Vec::new();
        keys::encode(row, at..at + width, &mut key)?;
        Ok(locked(known).insert_full(key.into()).0 as u64 ^ SIGN)
    }

    /// Lets a connection find rows by id.
    pub(crate) fn install(self: &Arc<Self>, db: &Connection) -> rusqlite::Result<()> {
        array::load_module(db)?;
        let ids = AssertUnwindSafe(self.clone());
        let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_DIRECTONLY;
        db.create_scalar_function("dbsubset_key", 3, flags, move |call| {
            let argument = |at| usize::try_from(call.get::<i64>(at).ok()?).ok();
            let part = || {
                let (_, known) = ids.interned.get(argument(0)?)?.as_ref()?;
                keys::decode(locked(known).get_index(argument(1)?)?).nth(argument(2)?)
            };
            Ok(part().map(Bound))
        })
    }
}
