//! The databases of the comparison, and the subset that is taken from each.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use dbsubset_test_support::Engine;
use tpchgen::csv::{CustomerCsv, LineItemCsv, NationCsv, OrderCsv, PartCsv, PartSuppCsv, RegionCsv, SupplierCsv};
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};

pub(crate) struct Workload {
    pub(crate) name: &'static str,
    /// Its tables. A comment that holds a table's name marks where SQLite takes that table's keys.
    tables: String,
    /// A table, and one of its foreign keys.
    keys: Vec<(String, String)>,
    /// Indexes, and any rows that SQL makes.
    rest: String,
    /// Writes a CSV file for each table that SQL does not fill.
    pub(crate) write_files: fn(&Path),
    pub(crate) seed: (&'static str, &'static str),
    /// The rows of the right subset, which were counted without dbsubset.
    pub(crate) rows: u64,
}

impl Workload {
    /// What comes before the files are loaded, and what after. PostgreSQL gets its keys last, which is far quicker.
    pub(crate) fn scripts(&self, engine: Engine) -> (String, String) {
        let (mut tables, mut rest) = (self.tables.clone(), self.rest.clone());
        for (table, key) in &self.keys {
            match engine {
                Engine::Postgres => rest += &format!("ALTER TABLE {table} ADD FOREIGN KEY {key};\n"),
                Engine::Sqlite => {
                    tables = tables.replace(&format!("/* {table} */"), &format!(", FOREIGN KEY {key} /* {table} */"))
                }
            }
        }
        (tables, rest)
    }
}

fn numbers(count: u32) -> String {
    format!(
        "(WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n + 1 < {count}) SELECT n FROM up) numbers"
    )
}

fn write_tpch(folder: &Path) {
    fn write(path: &Path, rows: impl Iterator<Item = impl Display>) {
        let mut file = BufWriter::new(File::create(path).unwrap());
        rows.for_each(|row| writeln!(file, "{row}").unwrap());
    }
    write(&folder.join("region"), RegionGenerator::new(1.0, 1, 1).iter().map(RegionCsv::new));
    write(&folder.join("nation"), NationGenerator::new(1.0, 1, 1).iter().map(NationCsv::new));
    write(&folder.join("part"), PartGenerator::new(1.0, 1, 1).iter().map(PartCsv::new));
    write(&folder.join("supplier"), SupplierGenerator::new(1.0, 1, 1).iter().map(SupplierCsv::new));
    write(&folder.join("partsupp"), PartSuppGenerator::new(1.0, 1, 1).iter().map(PartSuppCsv::new));
    write(&folder.join("customer"), CustomerGenerator::new(1.0, 1, 1).iter().map(CustomerCsv::new));
    write(&folder.join("orders"), OrderGenerator::new(1.0, 1, 1).iter().map(OrderCsv::new));
    write(&folder.join("lineitem"), LineItemGenerator::new(1.0, 1, 1).iter().map(LineItemCsv::new));
}

/// TPC-H at scale 1, and every twentieth customer.
fn tpch() -> Workload {
    let keys = [
        ("nation", "(n_regionkey) REFERENCES region"),
        ("supplier", "(s_nationkey) REFERENCES nation"),
        ("customer", "(c_nationkey) REFERENCES nation"),
        ("partsupp", "(ps_partkey) REFERENCES part"),
        ("partsupp", "(ps_suppkey) REFERENCES supplier"),
        ("orders", "(o_custkey) REFERENCES customer"),
        ("lineitem", "(l_orderkey) REFERENCES orders"),
        ("lineitem", "(l_partkey, l_suppkey) REFERENCES partsupp"),
    ];
    Workload {
        name: "tpch",
        tables: include_str!("tpch.sql").to_owned(),
        keys: keys.map(|(table, key)| (table.to_owned(), key.to_owned())).into(),
        rest: "CREATE INDEX by_customer ON orders (o_custkey); CREATE INDEX by_supplier ON partsupp (ps_suppkey);
               CREATE INDEX by_offer ON lineitem (l_partkey, l_suppkey);"
            .to_owned(),
        write_files: write_tpch,
        seed: ("customer", "c_custkey % 20 = 0"),
        rows: 800_963,
    }
}

/// A tree of 1,000 tables of 1,000 rows, which all reference one lookup table too.
fn wide() -> Workload {
    let mut tables = "CREATE TABLE state (id integer PRIMARY KEY, label text);\n".to_owned();
    let (mut rest, mut keys) =
        (format!("INSERT INTO state SELECT n, 'state ' || n FROM {};\n", numbers(10)), Vec::new());
    for number in 0..1000 {
        let table = format!("node{number}");
        tables += &format!(
            "CREATE TABLE {table} (id integer PRIMARY KEY, owner int, state int, label text /* {table} */);\n"
        );
        rest += &format!("INSERT INTO {table} SELECT n, n, n % 7, 'item ' || n FROM {};\n", numbers(1000));
        rest += &format!("CREATE INDEX {table}_owner ON {table} (owner);\n");
        keys.extend((number > 0).then(|| (table.clone(), format!("(owner) REFERENCES node{}", (number - 1) / 4))));
        keys.push((table, "(state) REFERENCES state".to_owned()));
    }
    Workload {
        name: "wide",
        tables,
        keys,
        rest,
        write_files: |_| {},
        seed: ("node0", "id % 20 = 0"),
        rows: 1000 * 50 + 7,
    }
}

/// Ten interleaved chains of 100,000 rows, and one row in the middle of one.
fn deep() -> Workload {
    Workload {
        name: "deep",
        tables: "CREATE TABLE step (id integer PRIMARY KEY, earlier int, label text /* step */);".to_owned(),
        keys: vec![("step".to_owned(), "(earlier) REFERENCES step".to_owned())],
        rest: format!(
            "INSERT INTO step SELECT n, CASE WHEN n >= 10 THEN n - 10 END, 'step ' || n FROM {}; CREATE INDEX by_earlier ON step (earlier);",
            numbers(1_000_000)
        ),
        write_files: |_| {},
        seed: ("step", "id = 500000"),
        rows: 100_000,
    }
}

pub(crate) fn all() -> [Workload; 3] {
    [tpch(), wide(), deep()]
}
