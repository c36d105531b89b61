//! Random schemas with rows, held both as SQL and as plain Rust values.

use std::collections::BTreeSet;

use dbsubset::Subset;
use dbsubset_test_support::Engine;
use fastrand::Rng;
use itertools::Itertools;

/// A table and a row's `n`.
pub(crate) type Row = (usize, usize);

/// Row `n` has the key `(a, b) = (n / 3, n % 3)`, and `n` itself is unique too. Without keys, each row is there twice.
#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) rows: usize,
    pub(crate) shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    PrimaryKey,
    UniqueOnly,
    /// Partitioned in PostgreSQL, WITHOUT ROWID in SQLite.
    Exotic,
    NoKeys,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Single,
    Composite,
    /// A type name and an `n`.
    Polymorphic,
}

#[derive(Debug)]
pub(crate) struct Key {
    pub(crate) child: usize,
    parent: usize,
    form: Form,
    declared: bool,
    /// How many of its columns an index on the child covers.
    indexed: usize,
    /// For each child row, its parent's table and row.
    pub(crate) targets: Vec<Option<Row>>,
    /// The child rows in which it has been cut.
    blanked: Vec<usize>,
}

impl Key {
    fn columns(&self, number: usize) -> Vec<String> {
        let suffixes: &[&str] = match self.form {
            Form::Single => &[""],
            Form::Composite => &["b", "a"],
            Form::Polymorphic => &["type", "id"],
        };
        suffixes.iter().map(|suffix| format!("f{number}{suffix}")).collect()
    }

    /// The key as an option takes it.
    pub(crate) fn written(&self, number: usize) -> String {
        format!("t{}({})", self.child, self.columns(number).join(", "))
    }

    fn referenced(&self) -> String {
        format!("t{}({})", self.parent, if self.form == Form::Composite { "b, a" } else { "n" })
    }

    /// The tables that it leads to.
    pub(crate) fn parents(&self) -> Vec<usize> {
        if self.form == Form::Polymorphic {
            self.targets.iter().flatten().map(|row| row.0).unique().collect()
        } else {
            vec![self.parent]
        }
    }

    /// Tells a subset of the key, if the schema does not.
    pub(crate) fn introduce(&self, number: usize, subset: Subset) -> Subset {
        match self.form {
            _ if self.declared => subset,
            Form::Polymorphic => subset.polymorphic(self.written(number)),
            _ => subset.reference(self.written(number), self.referenced()),
        }
    }

    pub(crate) fn blank_unless(&mut self, is_chosen: impl Fn(Row) -> bool) {
        self.blanked =
            self.targets.iter().positions(|target| target.is_some_and(|parent| !is_chosen(parent))).collect();
    }

    fn values(&self, row: usize) -> String {
        match (self.targets[row].filter(|_| !self.blanked.contains(&row)), self.form) {
            (Some((_, n)), Form::Single) => n.to_string(),
            (Some((_, n)), Form::Composite) => format!("{}, {}", n % 3, n / 3),
            (Some((table, n)), Form::Polymorphic) => format!("'App::T{table}', {n}"),
            (None, Form::Single) => "NULL".to_owned(),
            // One NULL is enough to reference nothing.
            (None, Form::Composite) if self.targets[row].is_none() => {
                ["NULL, 0", "0, NULL", "NULL, NULL"][row % 3].to_owned()
            }
            (None, _) => "NULL, NULL".to_owned(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct World {
    pub(crate) tables: Vec<Table>,
    pub(crate) keys: Vec<Key>,
}

impl World {
    pub(crate) fn random(rng: &mut Rng) -> Self {
        // Long chains make the search leave its plain rounds.
        let (long, shapes) = (rng.bool(), [Shape::PrimaryKey, Shape::UniqueOnly, Shape::Exotic, Shape::NoKeys]);
        let table = |at| Table {
            rows: if long { 120 } else { rng.usize(1..25) },
            shape: shapes[rng.usize(..if at == 0 { 3 } else { 4 })],
        };
        let tables =
            (0..6).map(table).collect_vec().into_iter().take(rng.usize(1..=if long { 3 } else { 6 })).collect_vec();
        let parents = tables.iter().positions(|table| table.shape != Shape::NoKeys).collect_vec();
        let mut keys = Vec::new();
        let by_number = tables.iter().positions(|table| table.shape == Shape::PrimaryKey).collect_vec();
        for _ in 0..rng.usize(1..=tables.len() * 2) {
            let (child, parent) = (rng.usize(..tables.len()), *rng.choice(&parents).unwrap());
            let form = match rng.u8(..8) {
                0 if !by_number.is_empty() => Form::Polymorphic,
                1..4 if tables[parent].shape != Shape::Exotic => Form::Single,
                _ => Form::Composite,
            };
            let (nulls, step) = ([0.0, 0.02, 0.5][rng.usize(..if long { 2 } else { 3 })], rng.usize(1..3) * 2);
            let target = |row: usize| {
                let table = if form == Form::Polymorphic { *rng.choice(&by_number).unwrap() } else { parent };
                (rng.f64() >= nulls).then(|| {
                    (table, if long { row.checked_sub(step).unwrap_or(row) } else { rng.usize(..tables[table].rows) })
                })
            };
            let targets = (0..tables[child].rows).map(target).collect();
            let declared = form != Form::Polymorphic && rng.u8(..5) > 0;
            keys.push(Key { child, parent, form, declared, indexed: rng.usize(..3), targets, blanked: Vec::new() });
        }
        Self { tables, keys }
    }

    fn keys_of(&self, table: usize) -> impl Iterator<Item = (usize, &Key)> + Clone {
        self.keys.iter().enumerate().filter(move |(_, key)| key.child == table)
    }

    /// The tables, keys, and all or `only` some rows. Keys without a NULL are NOT NULL, and none is deferrable.
    pub(crate) fn sql(&self, engine: Engine, only: Option<&BTreeSet<Row>>) -> String {
        let (mut script, mut later) = (String::new(), String::new());
        for (at, table) in self.tables.iter().enumerate() {
            let mut parts = vec!["n integer NOT NULL, a integer NOT NULL, b integer NOT NULL".to_owned()];
            let mut constraints = Vec::new();
            for (number, key) in self.keys_of(at) {
                let (columns, required) =
                    (key.columns(number), if key.targets.contains(&None) { "" } else { " NOT NULL" });
                parts.extend(
                    columns
                        .iter()
                        .map(|it| format!("{it} {}{required}", if it.ends_with("type") { "text" } else { "integer" })),
                );
                let constraint = format!("FOREIGN KEY ({}) REFERENCES {}", columns.join(", "), key.referenced());
                match engine {
                    _ if !key.declared => {}
                    Engine::Sqlite => constraints.push(constraint),
                    Engine::Postgres => later += &format!("ALTER TABLE t{at} ADD {constraint};\n"),
                }
                if key.indexed > 0 {
                    later += &format!(
                        "CREATE INDEX i{number} ON t{at} ({});\n",
                        columns.iter().take(key.indexed).join(", ")
                    );
                }
            }
            let partitions = format!(
                "PARTITION BY RANGE (a); CREATE TABLE t{at}_low PARTITION OF t{at} FOR VALUES FROM (0) TO (3); CREATE TABLE t{at}_rest PARTITION OF t{at} DEFAULT"
            );
            let (own, suffix) = match (table.shape, engine) {
                (Shape::PrimaryKey, _) => (Some("PRIMARY KEY (n), UNIQUE (a, b)"), ""),
                (Shape::UniqueOnly, _) => (Some("UNIQUE (n), UNIQUE (b, a)"), ""),
                (Shape::Exotic, Engine::Postgres) => (Some("PRIMARY KEY (a, b)"), partitions.as_str()),
                (Shape::Exotic, Engine::Sqlite) => (Some("PRIMARY KEY (a, b)"), "WITHOUT ROWID"),
                (Shape::NoKeys, _) => (None, ""),
            };
            script += &format!(
                "CREATE TABLE t{at} ({}) {suffix};\n",
                parts.into_iter().chain(own.map(str::to_owned)).chain(constraints).join(", ")
            );
            let row = |n: usize| {
                format!(
                    "({n}, {}, {}{})",
                    n / 3,
                    n % 3,
                    self.keys_of(at).map(|(_, key)| format!(", {}", key.values(n))).join("")
                )
            };
            let rows =
                (0..table.rows).rev().filter(|&n| only.is_none_or(|only| only.contains(&(at, n)))).map(row).join(", ");
            script += &format!("INSERT INTO t{at} VALUES {rows};\n").repeat(if rows.is_empty() {
                0
            } else {
                self.copies(at)
            });
        }
        script + &later
    }

    /// Every reference: its key, the child row and the parent row.
    pub(crate) fn references(&self) -> Vec<(usize, Row, Row)> {
        let of_key = |(at, key): (usize, &Key)| {
            key.targets
                .iter()
                .enumerate()
                .filter_map(|(n, target)| Some((at, (key.child, n), (*target)?)))
                .collect_vec()
        };
        self.keys.iter().enumerate().flat_map(of_key).collect()
    }

    pub(crate) fn has_primary_key(&self, table: usize) -> bool {
        matches!(self.tables[table].shape, Shape::PrimaryKey | Shape::Exotic)
    }

    pub(crate) fn copies(&self, table: usize) -> usize {
        if self.tables[table].shape == Shape::NoKeys { 2 } else { 1 }
    }
}
