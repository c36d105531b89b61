//! Names tables and columns by diesel's `table!` types, and takes seeds from diesel queries.
//!
//! [`table`], [`column()`] and [`key`] give the text that any method of [`Subset`] or [`CopyJob`](crate::CopyJob) takes.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let shop = folder.path().join("shop.db");
//! # dbsubset::block_on(dbsubset::demo::create_shop(&shop))?;
//! use dbsubset::diesel::{column, key};
//! use dbsubset::{MaskKind, Subset, block_on};
//! use diesel::prelude::*;
//!
//! diesel::table! { customer { id -> Integer, name -> Text, country -> Text } }
//! diesel::table! { orders { id -> Integer, customer_id -> Integer } }
//!
//! let mut source = SqliteConnection::establish(&shop.to_string_lossy())?;
//! let germans = customer::table.filter(customer::country.eq("DE"));
//! let subset = Subset::of(&shop).seed_query(customer::table, germans, &mut source)?.skip(key(orders::customer_id));
//!
//! let mut memory = SqliteConnection::establish(":memory:")?;
//! block_on(subset.into_job().mask(column(customer::name), MaskKind::FullName).fill(&mut memory))?;
//! assert_eq!(customer::table.count().get_result(&mut memory), Ok(100_i64));
//! assert_eq!(orders::table.count().get_result(&mut memory), Ok(0_i64));
//! # Ok(()) }
//! ```
//!
//! Once a migration has renamed a column, code that names it no longer compiles:
//!
//! ```compile_fail,E0425
//! diesel::table! { customer { id -> Integer, full_name -> Text } }
//!
//! dbsubset::diesel::column(customer::name);
//! ```

use dbsubset_backend_sql::quote;
use dbsubset_engine::{Error, Result};
use dbsubset_model::KeyList;
use diesel::dsl::{Select, sql};
use diesel::expression::{AsExpression, SqlLiteral};
use diesel::query_dsl::methods::{LoadQuery, SelectDsl};
use diesel::query_source::NamedTable;
use diesel::sql_types::{IntoNullable, SqlType, Text};
use diesel::{Column, Connection, Expression, RunQueryDsl};

use crate::Subset;
use crate::connection::Lend;
use crate::driver::sqlite_error;

/// A table's name, with its schema if `table!` gives one.
pub fn table(table: impl NamedTable) -> String {
    table.schema().into_iter().chain([table.table()]).map(quote).collect::<Vec<_>>().join(".")
}

/// A column as `table.column`, for masks and transformations.
pub fn column<C: Column<Table: NamedTable + Default>>(_column: C) -> String {
    format!("{}.{}", table(C::Table::default()), quote(C::NAME))
}

/// A column, or a tuple of columns, as the key `table(column, ...)`.
pub fn key<C: Columns<Shape>, Shape>(_columns: C) -> String {
    let names: Vec<_> = C::NAMES.iter().copied().map(quote).collect();
    format!("{}({})", table(C::Table::default()), names.join(", "))
}

/// One column, or a tuple of two to five columns of one table. The compiler works `Shape` out.
pub trait Columns<Shape> {
    /// Their table.
    type Table: NamedTable + Default;
    /// Their SQL types, whether or not they are nullable.
    type Types;
    /// Their names.
    const NAMES: &'static [&'static str];
}

type Nullable<C> = <<C as Expression>::SqlType as IntoNullable>::Nullable;

impl<C: Column<Table: NamedTable + Default, SqlType: IntoNullable>> Columns<[(); 1]> for C {
    type Table = C::Table;
    type Types = Nullable<C>;
    const NAMES: &'static [&'static str] = &[C::NAME];
}

macro_rules! tuple_of_columns {
    ($count:literal: $($column:ident),*) => {
        impl<T: NamedTable + Default, $($column: Column<Table = T, SqlType: IntoNullable>),*> Columns<[(); $count]>
            for ($($column,)*)
        {
            type Table = T;
            type Types = ($(Nullable<$column>,)*);
            const NAMES: &'static [&'static str] = &[$($column::NAME),*];
        }
    };
}

tuple_of_columns!(2: A, B);
tuple_of_columns!(3: A, B, C);
tuple_of_columns!(4: A, B, C, D);
tuple_of_columns!(5: A, B, C, D, E);

/// A diesel backend whose queries can give seeds.
pub trait SeedBackend {
    /// SQL for a JSON array that has each column's value as a key list spells it.
    #[doc(hidden)]
    fn spell(columns: &[String]) -> String;
}

impl SeedBackend for diesel::pg::Pg {
    fn spell(columns: &[String]) -> String {
        format!("json_build_array({}::text)::text", columns.join("::text, "))
    }
}

impl SeedBackend for diesel::sqlite::Sqlite {
    fn spell(columns: &[String]) -> String {
        let text = |it| format!("CASE typeof({it}) WHEN 'blob' THEN hex({it}) ELSE CAST({it} AS text) END");
        format!("json_array({})", columns.iter().map(text).collect::<Vec<_>>().join(", "))
    }
}

impl Subset {
    /// Takes as seeds the rows of `seeded` that a diesel query finds. The query may join, order and limit.
    ///
    /// It runs now, on the caller's connection to the source, and the subset keeps the primary keys that it gives.
    pub fn seed_query<'query, T, Q, C, Shape>(self, seeded: T, query: Q, source: &mut C) -> Result<Self>
    where
        T: NamedTable<PrimaryKey: Columns<Shape>>,
        // The first bound proves that the query reads the table.
        Q: SelectDsl<T::PrimaryKey> + SelectDsl<SqlLiteral<Text>>,
        Select<Q, SqlLiteral<Text>>: LoadQuery<'query, C, String>,
        C: Connection<Backend: SeedBackend>,
    {
        let (name, header) = (table(seeded), T::PrimaryKey::NAMES);
        let columns: Vec<_> = header.iter().map(|column| format!("{name}.{}", quote(column))).collect();
        let failed = |cause: &dyn std::fmt::Display| Error::failed(format!("the seed query failed: {cause}"));
        let lines: Vec<String> = SelectDsl::select(query, sql::<Text>(&C::Backend::spell(&columns)))
            .load(source)
            .map_err(|error| failed(&error).in_table(&name).caused_by(error))?;
        let mut rows = Vec::new();
        for line in lines {
            let values: Vec<Option<String>> = serde_json::from_str(&line).map_err(|error| failed(&error))?;
            // An outer join gives NULL where it finds no row.
            rows.extend(values.into_iter().collect::<Option<Vec<_>>>());
        }
        Ok(self.keys(name, KeyList::Rows(header.iter().map(ToString::to_string).collect(), rows)))
    }

    /// Takes as seeds the rows that have one of these values in a column, such as those that diesel-async has loaded.
    pub fn seed_values<C, V>(self, _column: C, values: impl IntoIterator<Item = V>) -> Self
    where
        C: Column<Table: NamedTable + Default, SqlType: SqlType + diesel::expression::TypedExpressionType>,
        V: AsExpression<C::SqlType> + ToString,
    {
        self.keys(table(C::Table::default()), KeyList::of(C::NAME, values))
    }

    /// Adds a foreign key that the schema does not declare, between columns or tuples of columns of the same types.
    ///
    /// ```
    /// diesel::table! { customer { id -> Integer, name -> Text } }
    /// diesel::table! { note { id -> Integer, author_id -> Nullable<Integer> } }
    ///
    /// let subset = dbsubset::Subset::of("shop.db").reference_columns(note::author_id, customer::id);
    /// ```
    ///
    /// ```compile_fail,E0271
    /// # diesel::table! { customer { id -> Integer, name -> Text } }
    /// # diesel::table! { note { id -> Integer, author_id -> Nullable<Integer> } }
    /// let subset = dbsubset::Subset::of("shop.db").reference_columns(note::author_id, customer::name);
    /// ```
    pub fn reference_columns<Child, Parent, Shape>(self, child: Child, parent: Parent) -> Self
    where
        Child: Columns<Shape>,
        Parent: Columns<Shape, Types = Child::Types>,
    {
        self.reference(key(child), key(parent))
    }
}

impl Lend for diesel::SqliteConnection {
    async fn lend<T: Send>(&mut self, work: impl FnOnce(&mut rusqlite::Connection) -> Result<T> + Send) -> Result<T> {
        let borrow = |borrower: rusqlite::Result<_>| work(&mut borrower.map_err(sqlite_error)?);
        #[expect(unsafe_code, reason = "the backup API is the only way into a private in-memory database")]
        // SAFETY: the borrower is dropped inside the callback. It does not close the handle, and leaves diesel's
        // statements and transactions alone.
        unsafe {
            self.with_raw_connection(|handle| borrow(rusqlite::Connection::from_handle(handle)))
        }
    }
}
