//! The statements that a small schema gives, kept as text. `scripts/test-oracle` has an Oracle grammar parse them.
//!
//! Run with `UPDATE_SNAPSHOTS=1` to accept a change.

use std::collections::HashSet;
use std::sync::Arc;

use dbsubset_backend_sql::Dialect;
use dbsubset_engine::backend::{Direction, Filter, KeyAction, KeyTiming, Link, Object, Output, RowSet, Value};
use dbsubset_model::{ColumnType, KeyId, TableId, TableName};
use itertools::Itertools;

use crate::dictionary::{
    ALWAYS, ColumnDef, Constraint, Dictionary, IndexDef, Parent, Rule, Sequence, Supply, TableDef,
};
use crate::session::count_up_to;
use crate::site::Site;
use crate::source::{Schema, Snapshot};
use crate::target::{backup, create, design, likeness, objects, pull, toggle, write};
use crate::types::DataType;
use crate::value::Zones;

const CUSTOMER: TableId = TableId(0);
const TAG: TableId = TableId(1);

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

fn column(name: &str, declared: &str) -> ColumnDef {
    ColumnDef::new(name, DataType::new(declared))
}

fn customer() -> TableDef {
    let identity = Supply::Identity { mode: ALWAYS, sequence: "ISEQ$$_7".into() };
    let default = |sql: &str, on_null| Supply::Default { sql: sql.into(), on_null };
    let index = |name: &str, kind: &str, columns| IndexDef {
        name: TableName::qualified("CRM", name),
        kind: kind.into(),
        is_unique: false,
        status: "VALID".into(),
        columns: names(columns),
    };
    TableDef {
        columns: vec![
            ColumnDef { nullable: false, supply: identity, ..column("ID", "NUMBER(10)") },
            ColumnDef { supply: default("'x' -- unknown", true), ..column("Mixed name", "VARCHAR2(9 CHAR)") },
            ColumnDef { supply: default(r#""CRM"."CARDS"."NEXTVAL""#, false), ..column("CARD", "NUMBER") },
            column("NOTES", "CLOB"),
            column("SEEN", "TIMESTAMP(6) WITH TIME ZONE"),
            column("MET", "TIMESTAMP(6) WITH LOCAL TIME ZONE"),
            ColumnDef { is_invisible: true, ..column("BORN", "DATE") },
            column("DOCUMENT", "XMLTYPE"),
            column("EXTRA", "JSON"),
            ColumnDef { supply: Supply::Virtual(r#""ID"*2"#.into()), ..column("TWICE", "NUMBER") },
        ],
        constraints: vec![
            Constraint { is_named: false, ..Constraint::new("SYS_C001", Rule::Primary, names(&["ID"])) },
            Constraint {
                is_validated: false,
                ..Constraint::new("POSITIVE", Rule::Check("card > 0".into()), Vec::new())
            },
            Constraint { is_enabled: false, ..Constraint::new("ONE_CARD", Rule::Unique, names(&["CARD"])) },
        ],
        indexes: vec![index("BY_BIRTH", "BITMAP", &["BORN"]), index("BY_NAME", "FUNCTION-BASED NORMAL", &["SYS_NC1$"])],
        triggers: vec![(TableName::qualified("AUDIT", "WATCH"), true), (TableName::qualified("CRM", "ASLEEP"), false)],
        segments: vec![73_194],
        ..TableDef::new(TableName::qualified("CRM", "CUSTOMER"))
    }
}

fn tag() -> TableDef {
    let parent = Parent { table: customer().name, columns: names(&["ID"]), on_delete: KeyAction::Cascade };
    let key = Constraint::new("TAG_CUSTOMER", Rule::References(parent), names(&["CUSTOMER_ID"]));
    TableDef {
        columns: vec![column("CUSTOMER_ID", "NUMBER(10)"), column("DAY", "DATE"), column("WORD", "CHAR(3 BYTE)")],
        constraints: vec![
            Constraint::new("TAG_PK", Rule::Primary, names(&["CUSTOMER_ID", "DAY"])),
            Constraint { is_relied_on: true, timing: KeyTiming::Deferred, ..key },
        ],
        is_index_organized: true,
        ..TableDef::new(TableName::qualified("SALES", "TAG"))
    }
}

fn dictionary() -> Dictionary {
    let sequence = |name, cache| Sequence {
        name: TableName::qualified("CRM", name),
        min: 1,
        max: 9_999,
        step: 1,
        cache,
        next: 1,
        cycles: false,
    };
    let sequences = vec![sequence("CARDS", 0), sequence("ISEQ$$_7", 20)];
    Dictionary { tables: vec![customer(), tag()], sequences, others: Vec::new() }
}

fn site() -> Site {
    Site { user: "CRM".into(), home: "CRM".into(), release: 19, ..Site::default() }
}

fn snapshot() -> Snapshot {
    Snapshot::new(Arc::new(Schema::new(site(), dictionary())), &dictionary(), Some(4_200), vec![CUSTOMER, TAG]).unwrap()
}

fn switches(objects: Vec<Object>) -> Vec<String> {
    objects.into_iter().flat_map(|it| [it.definition.on, it.definition.off]).filter(|sql| !sql.is_empty()).collect()
}

#[track_caller]
fn assert_snapshot(name: &str, statements: impl IntoIterator<Item = String>) {
    let path = format!("{}/snapshots/{name}.sql", env!("CARGO_MANIFEST_DIR"));
    let text = statements.into_iter().map(|sql| sql + "\n/\n").join("");
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert_eq!(text, std::fs::read_to_string(path).unwrap());
}

#[test]
fn reading() {
    let snapshot = snapshot();
    let among = |table, rows: RowSet, alias: &str| snapshot.ids(table).packed(&rows, alias).unwrap().sql;
    let key = snapshot.ids(TAG).id(&[Value::Integer(1), Value::Text("2026-01-02".into())]);
    let (down, outputs) = (Link::along(snapshot.catalogue(), KeyId(0), Direction::Down), (0..10).map(Output::Column));
    let outputs = outputs.chain([Output::Null, Output::Expression("id + 1 -- next".into())]).collect_vec();
    let filters = [Filter::Predicate("card > 5 -- gold"), Filter::NotNull(&[1, 2]), Filter::Equals(1, "it's")];
    let selections = filters.map(|it| snapshot.select_query(CUSTOMER.into(), &snapshot.filter(CUSTOMER.into(), it)));
    let reads = [Zones::Offset, Zones::Region].map(|zones| {
        let fields = snapshot.fields(CUSTOMER, &outputs, zones).unwrap();
        snapshot.read_query(CUSTOMER, &fields, &among(CUSTOMER, (1..2).collect(), r#""CUSTOMER""#))
    });
    let others = [
        snapshot.link_query(&down, false, Some(&among(CUSTOMER, (1..4).collect(), "n"))),
        snapshot.link_query(&down, false, Some(&among(CUSTOMER, (0..1_001).collect(), "n"))),
        snapshot.link_query(&down.reversed(), true, Some(&among(TAG, [key].into_iter().collect(), "n"))),
        snapshot.link_query(&down, true, None),
        snapshot.lookup_query(CUSTOMER, &[4, 6], 2),
        snapshot.distinct(CUSTOMER.into(), 1, 50),
        count_up_to(&snapshot.relation(TAG.into()), &names(&["WORD"]), 501),
    ];
    assert_snapshot("reading", selections.into_iter().chain(reads).chain(others));
}

#[test]
fn creating() {
    let (wanted, left_out) = likeness::likeness(&dictionary(), &[("CRM".into(), "TEST".into())], false);
    assert_eq!(
        left_out,
        ["trigger WATCH on CRM.CUSTOMER", "trigger ASLEEP on CRM.CUSTOMER", "index BY_NAME on CRM.CUSTOMER"]
    );
    assert_snapshot("creating", switches(create::objects(&wanted, &Dictionary::default())));
}

#[test]
fn a_key_finds_the_index_that_it_had_and_no_column_calls_a_function() {
    let (mut source, mut table) = (Dictionary::default(), customer());
    table.constraints[0].index = Some("BY_BIRTH".into());
    (table.indexes[0].kind, table.indexes[0].columns) = ("NORMAL".into(), names(&["ID", "BORN"]));
    table.columns[9].supply = Supply::Virtual(r#""CRM"."DOUBLED"("ID")"#.into());
    source.tables.push(table);
    let (wanted, left_out) = likeness::likeness(&source, &[], false);
    assert!(left_out.iter().any(|it| it.starts_with("column CRM.CUSTOMER.TWICE")), "{left_out:?}");
    let objects = create::objects(&wanted, &Dictionary::default()).into_iter().sorted_by_key(|it| (it.kind, it.stage));
    let script = switches(objects.collect()).concat();
    let [index, key] = ["CREATE INDEX", "ADD PRIMARY KEY"].map(|words| script.find(words).unwrap());
    assert!(index < key && !script.contains("TWICE"), "{script}");
}

#[test]
fn a_user_is_not_asked_to_grant_to_itself() {
    let any = ["CREATE ANY TABLE", "CREATE ANY INDEX", "ALTER ANY TABLE", "INSERT ANY TABLE", "DROP ANY TABLE"];
    let room = |user: &str, reading: &str| {
        let mut site = Site { user: user.into(), schemas: names(&["CRM", "SALES"]), ..site() };
        site.privileges = any.into_iter().chain([reading]).map(str::to_owned).collect();
        create::check_room(&dictionary(), &Dictionary::default(), &site).map_err(|error| error.to_string())
    };
    assert_eq!(room("CRM", "READ ANY TABLE"), Ok(()));
    assert!(room("CRM", "").unwrap_err().contains("without SELECT ANY TABLE"));
    assert!(room("SALES", "READ ANY TABLE").unwrap_err().contains("grant that to itself"));
}

#[test]
fn switching() {
    let objects =
        [customer(), tag()].iter().flat_map(|it| objects::switchable(it, &site(), &HashSet::new())).collect_vec();
    let blocked = objects.iter().filter(|object| object.obstacle.is_some()).map(|object| &object.label).collect_vec();
    assert_eq!(blocked, ["WATCH", "TAG_CUSTOMER"], "they are other users'");
    let orphans = toggle::orphan_queries(objects.last().unwrap().key.as_ref().unwrap(), &names(&["ID"]));
    let backup = backup::build_backup(&customer(), &TableName::qualified("CRM", "DBSUBSET_BACKUP_0A1B2C3D_0"));
    let fingerprint = backup::build_fingerprint_query(&customer().name);
    assert_snapshot("switching", switches(objects).into_iter().chain(orphans).chain(backup).chain([fingerprint]));
}

#[test]
fn loading() {
    let shape = |table, columns| write::Shape::new(&table, &names(columns), &site()).unwrap();
    let (customer, tag) =
        (shape(customer(), &["ID", "NOTES", "SEEN", "BORN"]), shape(tag(), &["CUSTOMER_ID", "DAY", "WORD"]));
    let mut statements = vec![customer.insert_statement(&customer.order(), &[false, true, false, false])];
    statements.extend(customer.merge_statements(&[0]).into_iter().chain(tag.merge_statements(&[0, 1])));
    let (snapshot, outputs) =
        (snapshot(), [Output::Column(0), Output::Column(3), Output::Null, Output::Text("it's".into())]);
    let (table, columns) = (TableName::qualified("TEST", "CUSTOMER"), names(&["ID", "NOTES", "CARD", "Mixed name"]));
    for (link, rows) in [(None, 2), (None, 1_001), (Some("prod.example"), 2)] {
        let pull = pull::Pull { from: CUSTOMER, outputs: &outputs, link, into: &table, columns: &columns };
        statements.push(pull.statement(&snapshot, &(0..rows).collect()).unwrap().sql);
    }
    assert_snapshot("loading", statements);
}

#[test]
fn a_neutral_type_becomes_one_that_holds_its_values() {
    let text = |length| ColumnType::Text { length };
    for (neutral, key_bytes, declared) in [
        (ColumnType::Boolean, None, "NUMBER(1)"),
        (ColumnType::Integer { bits: 64 }, None, "NUMBER(19)"),
        (ColumnType::Decimal { digits: Some((50, 2)) }, None, "NUMBER"),
        (text(Some(1_000)), None, "VARCHAR2(1000 CHAR)"),
        (text(Some(1_001)), None, "CLOB"),
        (text(None), Some(3_000), "VARCHAR2(3000 BYTE)"),
        (ColumnType::Bytes, Some(6_000), "RAW(2000)"),
        (ColumnType::Timestamp { zoned: true }, Some(6_000), "TIMESTAMP(9) WITH LOCAL TIME ZONE"),
    ] {
        assert_eq!(design::spell(&neutral, key_bytes, &site()), declared);
    }
}
