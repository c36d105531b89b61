//! Reads a database's schema.

use std::collections::HashMap;

use dbsubset_engine::backend::WORK_TABLE_PREFIX;
use dbsubset_model::{
    Case, Catalogue, Column, ColumnType, DanglingKey, ForeignKey, Index, KeyEnd, Naming, Table, TableId, TableName,
};
use itertools::Itertools;
use rusqlite::{Connection, Row};

use crate::error::{Outcome, message};
use crate::value::{Affinity, classify, intended};

pub(crate) const JOURNAL: &str = "dbsubset_journal";
const ROWID_NAMES: [&str; 3] = ["rowid", "_rowid_", "oid"];

/// A row of `sqlite_schema` that a user made.
pub(crate) struct Entry {
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) table: String,
    pub(crate) sql: String,
}

/// A column of an index, and its collation in upper case.
pub(crate) type IndexColumn = (usize, String);

/// What the neutral catalogue does not say of a table.
#[derive(Default)]
pub(crate) struct Layout {
    /// The column that is the rowid. Without one, rows are known by `key`.
    pub(crate) rowid: Option<usize>,
    /// The primary key's index.
    pub(crate) key: Vec<IndexColumn>,
    pub(crate) indexes: Vec<Vec<IndexColumn>>,
    pub(crate) affinities: Vec<Affinity>,
    pub(crate) collations: Vec<String>,
    pub(crate) autoincrement: bool,
    pub(crate) is_virtual: bool,
    pub(crate) sql: String,
}

/// What a virtual table is to a load.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Module {
    /// It stores rows that can be read and written.
    Rows { full_text: bool },
    /// A full-text index of another table, which is rebuilt from that.
    ExternalContent,
    /// A full-text index that keeps no text.
    Contentless,
    /// A view of something else.
    Computed,
    /// This SQLite cannot open it.
    Unavailable(String),
}

pub(crate) struct Schema {
    pub(crate) catalogue: Catalogue,
    pub(crate) layouts: Vec<Layout>,
    /// For each foreign key, the collation in which each of its columns is compared.
    pub(crate) key_collations: Vec<Vec<String>>,
    /// In order of creation, which is also the order in which triggers fire.
    pub(crate) entries: Vec<Entry>,
    pub(crate) modules: HashMap<String, Module>,
}

impl Schema {
    /// The statements that give a new FTS5 table the options that were set on this one after its creation.
    pub(crate) fn full_text_options(db: &Connection, table: &str) -> String {
        let (name, config) =
            (dbsubset_backend_sql::quote(table), dbsubset_backend_sql::quote(&format!("{table}_config")));
        let query = format!(
            "SELECT group_concat(?1 || quote(k) || ', ' || quote(v) || ');', '') FROM main.{config} WHERE k <> 'version'"
        );
        // No other kind of table has that shadow.
        db.query_row(&query, [format!(";INSERT INTO main.{name} ({name}, rank) VALUES (")], |row| row.get(0))
            .unwrap_or_default()
    }
}

pub(crate) fn naming() -> Naming {
    Naming { case: Case::Ignored, search_path: vec!["main".to_owned()] }
}

pub(crate) fn pragma<T>(
    db: &Connection,
    name: &str,
    subject: &str,
    read: impl Fn(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    db.prepare(&format!("PRAGMA main.{name}({})", dbsubset_backend_sql::literal(subject)))?
        .query_map([], read)?
        .collect()
}

impl Schema {
    pub(crate) fn read(db: &Connection) -> Outcome<Self> {
        let mut traits = HashMap::new();
        db.pragma_query(Some("main"), "table_list", |row| {
            let about = (row.get::<_, String>(2)? == "shadow", row.get::<_, bool>(4)?, row.get::<_, bool>(5)?);
            traits.insert(row.get::<_, String>(1)?, about);
            Ok(())
        })?;
        let sql = "SELECT type, name, tbl_name, sql FROM main.sqlite_schema \
                   WHERE sql NOT NULL AND name NOT LIKE 'sqlite!_%' ESCAPE '!' AND name <> ?1 ORDER BY rowid";
        let entry =
            |row: &Row| Ok(Entry { kind: row.get(0)?, name: row.get(1)?, table: row.get(2)?, sql: row.get(3)? });
        let mut entries: Vec<Entry> = db.prepare(sql)?.query_map([JOURNAL], entry)?.try_collect()?;
        entries.retain(|entry| !entry.table.starts_with(WORK_TABLE_PREFIX));
        entries.retain(|entry| !(entry.kind == "table" && traits.get(&entry.name).is_some_and(|about| about.0)));

        let unique = entries
            .iter()
            .filter(|it| it.sql.starts_with("CREATE UNIQUE"))
            .into_group_map_by(|it| it.table.to_ascii_lowercase());
        let (mut tables, mut layouts, mut modules) = (Vec::new(), Vec::new(), HashMap::new());
        for entry in entries.iter().filter(|entry| entry.kind == "table").sorted_by_key(|entry| &entry.name) {
            let (_, without_rowid, strict) = traits.get(&entry.name).copied().unwrap_or_default();
            let module = module(db, entry);
            modules.extend(module.clone().map(|module| (entry.name.clone(), module)));
            if matches!(module, None | Some(Module::Rows { .. })) {
                let (mut table, layout) = read_table(db, entry, without_rowid, strict, module.is_some())?;
                table.is_search_index = module == Some(Module::Rows { full_text: true });
                let others = unique
                    .get(&entry.name.to_ascii_lowercase())
                    .into_iter()
                    .flatten()
                    .filter(|it| table.indexes.iter().all(|own| own.name != it.name));
                table.unique_expressions = others
                    .filter_map(|it| Some(it.sql.split_once('(')?.1.to_lowercase().split("where").next()?.to_owned()))
                    .collect();
                if table.columns.iter().enumerate().any(|(at, it)| it.generated && table.keeps_apart(at, None)) {
                    table.unique_expressions.extend(generations(&entry.sql));
                }
                tables.push(table);
                layouts.push(layout);
            }
        }
        let mut schema =
            Self { catalogue: Catalogue::new(naming(), tables), layouts, key_collations: Vec::new(), entries, modules };
        (0..schema.layouts.len()).try_for_each(|table| schema.read_keys(db, TableId(table)))?;
        Ok(schema)
    }

    fn read_keys(&mut self, db: &Connection, table: TableId) -> Outcome<()> {
        let read = |row: &Row| {
            Ok((
                row.get::<_, i64>(0)?,
                row.get::<_, String>(2)?,
                row.get::<_, String>(3)?,
                row.get::<_, Option<String>>(4)?,
            ))
        };
        let rows = pragma(db, "foreign_key_list", &self.catalogue[table].name.name, read)?;
        for key in rows.chunk_by(|a, b| a.0 == b.0).rev() {
            let columns = key.iter().filter_map(|part| self.catalogue.find_column(table, &part.2)).collect_vec();
            let (child, name) = (KeyEnd { relation: table.into(), columns }, TableName::bare(&key[0].1));
            let named = key.iter().map(|part| part.3.as_deref()).collect::<Option<Vec<_>>>();
            match self.parent_key(&name, named).filter(|(_, collations)| collations.len() == child.columns.len()) {
                Some((parent, collations)) => {
                    self.catalogue.add_key(ForeignKey { name: String::new(), child, parent, not_valid: false });
                    self.key_collations.push(collations);
                }
                None => self.catalogue.add_dangling_key(DanglingKey { child, parent: name }),
            }
        }
        Ok(())
    }

    /// A key that names no columns means the primary key, in the collations of its index.
    fn parent_key(&self, table: &TableName, named: Option<Vec<&str>>) -> Option<(KeyEnd, Vec<String>)> {
        let relation = self.catalogue.find(table)?;
        let layout = &self.layouts[relation.table.0];
        let own = |column: usize| (column, layout.collations[column].clone());
        let parts: Vec<IndexColumn> = match named {
            Some(names) => names
                .iter()
                .map(|name| self.catalogue.find_column(relation.table, name).map(own))
                .collect::<Option<_>>()?,
            None if layout.key.is_empty() => {
                self.catalogue[relation.table].primary_key.iter().copied().map(own).collect()
            }
            None => layout.key.clone(),
        };
        let (columns, collations) = parts.into_iter().unzip();
        Some((KeyEnd { relation, columns }, collations))
    }
}

/// The expressions of all generated columns, which no pragma gives.
fn generations(create_table: &str) -> Vec<String> {
    let sql = create_table.to_lowercase().split_whitespace().join(" ").replace("as (", "as(");
    let enclosed = |(at, _): (usize, _)| {
        let mut depth = 1;
        let is_open = |c: &char| {
            depth += i32::from(*c == '(') - i32::from(*c == ')');
            depth > 0
        };
        sql[at + " as(".len()..].chars().take_while(is_open).collect()
    };
    sql.match_indices(" as(").map(enclosed).collect()
}

fn module(db: &Connection, entry: &Entry) -> Option<Module> {
    entry.sql.starts_with("CREATE VIRTUAL").then_some(())?;
    if let Err(error) = pragma(db, "table_xinfo", &entry.name, |_| Ok(())) {
        return Some(Module::Unavailable(message(&error)));
    }
    let sql = entry.sql.to_ascii_lowercase().replace(|c: char| c.is_whitespace() || "'\"`[]".contains(c), "");
    let uses = |modules: &[&str]| {
        modules
            .iter()
            .any(|module| sql.contains(&format!("using{module}(")) || sql.ends_with(&format!("using{module}")))
    };
    let full_text = uses(&["fts3", "fts4", "fts5"]);
    let content = sql.split(['(', ',', ')']).find_map(|argument| argument.strip_prefix("content="));
    Some(match content.filter(|_| full_text) {
        Some("") => Module::Contentless,
        Some(_) => Module::ExternalContent,
        None if full_text || uses(&["rtree", "rtree_i32"]) => Module::Rows { full_text },
        None => Module::Computed,
    })
}

fn read_table(
    db: &Connection,
    entry: &Entry,
    without_rowid: bool,
    strict: bool,
    is_virtual: bool,
) -> Outcome<(Table, Layout)> {
    let mut table = Table::new(TableName::bare(&entry.name), Vec::new());
    let mut layout = Layout { is_virtual, sql: entry.sql.clone(), ..Layout::default() };
    let described = pragma(db, "table_xinfo", &entry.name, |row| {
        let declared: String = row.get(2)?;
        let (affinity, neutral_type) = classify(&declared, strict);
        let mut column = Column::new(row.get::<_, String>(1)?, neutral_type, declared);
        column.intended_type = match column.neutral_type {
            ColumnType::Any { .. } => intended(&column.native_type),
            ColumnType::Text { .. } => intended(&column.native_type).filter(|it| *it == ColumnType::Json),
            _ => None,
        };
        column.nullable = !row.get::<_, bool>(3)?;
        column.has_default = row.get_ref(4)? != rusqlite::types::ValueRef::Null;
        column.generated = row.get::<_, i64>(6)? > 1;
        // Of a full-text table's hidden columns, only a language id that the user has named holds data.
        let internal = row.get::<_, i64>(6)? == 1
            && [entry.name.as_str(), "rank", "docid", "__langid"].contains(&column.name.as_str());
        Ok((column, affinity, row.get::<_, i64>(5)?, internal))
    })?;
    let mut key = Vec::new();
    for (mut column, affinity, key_position, _) in described.into_iter().filter(|(.., internal)| !internal) {
        let (_, collation, _, _, autoincrement) =
            db.column_metadata(Some("main"), entry.name.as_str(), column.name.as_str())?;
        layout.collations.push(collation.map_or("BINARY".into(), |name| name.to_string_lossy().to_ascii_uppercase()));
        [column.ignores_case, column.ignores_padding] =
            ["NOCASE", "RTRIM"].map(|name| layout.collations.last().is_some_and(|it| it == name));
        layout.affinities.push(affinity);
        layout.autoincrement |= autoincrement;
        key.extend((key_position > 0).then_some((key_position, table.columns.len())));
        table.columns.push(column);
    }
    table.primary_key = key.into_iter().sorted().map(|(_, column)| column).collect();
    read_indexes(db, &mut table, &mut layout)?;

    let is_free = |name: &&str| !table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    match (&table.primary_key[..], ROWID_NAMES.into_iter().find(is_free)) {
        _ if without_rowid => {}
        (&[alias], _) if layout.key.is_empty() && !is_virtual => {
            layout.rowid = Some(alias);
            table.columns[alias].has_default = true;
        }
        (_, Some(name)) => {
            let mut column = Column::new(name, ColumnType::Integer { bits: 64 }, "INTEGER");
            column.hidden = true;
            layout.rowid = Some(table.columns.len());
            layout.affinities.push(Affinity::Numeric);
            layout.collations.push("BINARY".to_owned());
            table.columns.push(column);
        }
        (key, None) if !key.is_empty() && key.iter().all(|&column| !table.columns[column].nullable) => {}
        _ => {
            table.obstacle =
                Some("its columns hide all three names of the rowid, and it has no NOT NULL key; rename one".to_owned())
        }
    }
    Ok((table, layout))
}

fn read_indexes(db: &Connection, table: &mut Table, layout: &mut Layout) -> Outcome<()> {
    let read = |row: &Row| {
        Ok((row.get::<_, String>(1)?, row.get::<_, bool>(2)?, row.get::<_, String>(3)?, row.get::<_, bool>(4)?))
    };
    for (name, unique, origin, _) in
        pragma(db, "index_list", &table.name.name, read)?.into_iter().filter(|(.., partial)| !partial)
    {
        let read = |row: &Row| Ok((row.get::<_, i64>(1)?, row.get::<_, String>(4)?, row.get::<_, bool>(5)?));
        let parts = pragma(db, "index_xinfo", &name, read)?.into_iter().filter(|(.., is_key)| *is_key).collect_vec();
        let plain = |(column, collation, _): &(i64, String, bool)| {
            Some((usize::try_from(*column).ok()?, collation.to_ascii_uppercase()))
        };
        let columns = parts.iter().map_while(plain).collect_vec();
        if origin == "pk" {
            layout.key.clone_from(&columns);
        }
        if columns.len() == parts.len() {
            // Under another collation, two rows that the column takes for equal can both be there.
            let unique = unique && columns.iter().all(|(column, collation)| *collation == layout.collations[*column]);
            table.indexes.push(Index { name, columns: columns.iter().map(|(column, _)| *column).collect(), unique });
        }
        layout.indexes.push(columns);
    }
    Ok(())
}
