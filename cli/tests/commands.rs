//! The built binary, as a user runs it.
#![allow(clippy::unwrap_used)]

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// The exit status, standard output and standard error.
fn run(folder: &TempDir, words: &str) -> (i32, String, String) {
    let done = Command::new(env!("CARGO_BIN_EXE_dbsubset"))
        .args(shlex::split(words).unwrap())
        .current_dir(folder)
        .env("SHOP_URL", "shop.db")
        .env("DEV_URL", "dev.db")
        .env("DBSUBSET_MASK_KEY", "secret")
        .output()
        .unwrap();
    (done.status.code().unwrap(), String::from_utf8(done.stdout).unwrap(), String::from_utf8(done.stderr).unwrap())
}

fn json(folder: &TempDir, words: &str) -> Value {
    let (status, out, errors) = run(folder, &format!("{words} --json"));
    assert_eq!(status, 0, "{errors}");
    serde_json::from_str(&out).unwrap()
}

fn table<'v>(summary: &'v Value, name: &str) -> &'v Value {
    summary["tables"].as_array().unwrap().iter().find(|table| table["table"] == name).unwrap()
}

fn with_shop() -> TempDir {
    let folder = TempDir::new().unwrap();
    assert_eq!(run(&folder, "demo --out .").0, 0);
    folder
}

#[test]
fn the_demo_shows_a_command_that_works_again_with_replace() {
    let folder = TempDir::new().unwrap();
    let (status, out, _) = run(&folder, "demo --out 'a b'");
    assert!(
        status == 0 && out.lines().any(|line| line.split_whitespace().eq(["customer", "100", "0", "0", "100"])),
        "{out}"
    );
    let command = out.lines().find_map(|line| line.trim().strip_prefix("dbsubset ")).unwrap();
    let (status, _, errors) = run(&folder, command);
    assert!(status == 2 && errors.contains("--replace") && errors.contains("No target was changed"), "{errors}");
    assert_eq!(run(&folder, &format!("{command} --replace")).0, 0);
}

#[test]
fn copy_takes_every_option_and_answers_in_json() {
    let folder = with_shop();
    let options =
        "--where customer '-id > -3' --all category --skip order_line --schema main --keep address --threads 2";
    let (status, _, errors) = run(&folder, &format!("copy --from shop.db --to broken.db {options}"));
    assert!(
        status == 1 && errors.contains("customer(home_id)") && !folder.path().join("broken.db").exists(),
        "{errors}"
    );
    let summary = json(
        &folder,
        &format!("copy --from sqlite:shop.db --to a.db --to b.db {}", options.replace("address", "setting")),
    );
    assert_eq!(
        ["customer", "orders", "order_line", "category"].map(|name| &table(&summary, name)["rows"]),
        [2, 8, 0, 40]
    );
    assert_eq!(summary["targets"].as_array().unwrap().len(), 2);
}

#[test]
fn an_empty_selection_says_so_and_succeeds() {
    let (status, out, _) = run(&with_shop(), "copy --from shop.db --to none.db --where customer 'id < 0'");
    assert!(
        status == 0 && out.contains("the seeds select no rows") && out.contains("Empty in the subset: address"),
        "{out}"
    );
}

#[test]
fn failures_have_their_status_and_hide_passwords() {
    let folder = with_shop();
    assert_eq!(run(&folder, "copy --from shop.db --to x.db").0, 2);
    assert_eq!(json(&folder, "repair --to small.db")["needed"], false);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (from, expected) in [
        (format!("postgres://me:s3cret@{closed}/db"), 1),
        (format!("postgres://me:s3cret/x@{closed}/db"), 2),
        ("mysql://me:s3cret@db/db".to_owned(), 2),
        ("host=db password=s3cret".to_owned(), 2),
    ] {
        let (status, out, errors) = run(&folder, &format!("copy --from '{from}' --to x.db --all t --json"));
        assert!(
            status == expected && out.contains("\"error\"") && !(out + &errors).contains("s3cret"),
            "{from}: {errors}"
        );
    }
}

#[test]
fn plan_and_why_take_the_selection_options() {
    let folder = with_shop();
    std::fs::write(folder.path().join("keys.csv"), "ID\n1\n2\n3\n4\n").unwrap();
    let rows = |options: &str, name| {
        table(&json(&folder, &format!("plan --from shop.db {options}")), name)["rows"].as_u64().unwrap()
    };
    assert_eq!(rows("--keys customer keys.csv --percent customer 50% --seed 3 --never setting", "customer"), 2);
    assert_eq!(rows("--tenant customer 'id = :id' --param id=7 --all-small 2", "setting"), 2);
    assert_eq!(rows("--limit product 1 --skip order_line --cut 'category(parent_id)'", "category"), 1);
    assert_eq!(rows("--where order_line 'order_id = 1 AND line = 1' --follow 'order_line(order_id)'", "order_line"), 3);
    assert_eq!(
        rows(
            "--where customer 'id = 1' --reference 'product(id)' 'customer(id)' --skip orders --skip order_line",
            "product"
        ),
        1
    );
    assert!(
        rows("--percent customer 100 --max-rows 500", "customer") < 30
            && rows("--percent customer 100 --max-size 50kB", "customer") < 60
    );

    let (_, out, _) = run(&folder, "plan --from shop.db --where customer 'id = 1'");
    assert!(
        out.contains("source rows")
            && out.contains("down to orders(customer_id)")
            && out.contains("\n    --all setting"),
        "{out}"
    );
    let (_, out, _) = run(&folder, "why --from shop.db --where customer 'id = 8' --row orders 'id = 1'");
    assert!(out.contains("customer (id = 8): selected by") && out.contains("-> orders (id = 1)"), "{out}");
    assert_eq!(json(&folder, "why --from shop.db --where customer 'id = 8' --row orders 'id = 2'")["chosen"], 0);
}

#[test]
fn init_writes_sets_that_do_what_the_options_do() {
    let folder = with_shop();
    std::fs::write(folder.path().join("keys.csv"), "id\n1\n2\n").unwrap();
    std::fs::write(
        folder.path().join("after.sql"),
        "\u{feff}BEGIN;\r\nINSERT INTO setting VALUES ('a;', '');\r\nCOMMIT;",
    )
    .unwrap();
    let options = "--from shop.db --keys customer keys.csv --cut 'category(parent_id)' --after after.sql";
    let direct = json(&folder, &format!("copy {options} --to direct.db"));
    assert_eq!(run(&folder, &format!("init {options} --to sets.db --out sets")).0, 0);
    assert_eq!(run(&folder, &format!("init {options} --to sets.db --out sets --replace")).0, 2);
    assert_eq!(run(&folder, &format!("init {options} --to sets.db --out sets --overwrite")).0, 0);
    assert!(!std::fs::read_to_string(folder.path().join("sets/loader.xml")).unwrap().contains("replace=\"true"));
    assert!(run(&folder, "plan --set sets/extraction.xml").1.contains(r#"    <all-rows table="setting"/>"#));
    assert_eq!(run(&folder, "check sets/extraction.xml sets/loader.xml").1, "No faults.\n");
    assert_eq!(json(&folder, "copy --set sets/extraction.xml --loader sets/loader.xml")["tables"], direct["tables"]);
    assert_eq!(table(&json(&folder, "plan --from sets.db --all setting"), "setting")["rows"], 1);
    assert_eq!(run(&folder, "refresh sets/extraction.xml sets/loader.xml").1, "Nothing has changed.\n");

    let (_, exported, _) = run(&folder, "export sets/loader.xml 30-0006");
    std::fs::write(
        folder.path().join("load.xml"),
        exported.replace("\"order_line\"", "\"order_line\" marked=\"false\""),
    )
    .unwrap();
    assert_eq!(run(&folder, "import sets/loader.xml 30-0006 load.xml").0, 0);
    json(&folder, "copy --set sets/extraction.xml --loader sets/loader.xml --replace");
    assert_eq!(table(&json(&folder, "plan --from sets.db --all order_line"), "order_line")["rows"], 0);
    assert_eq!(run(&folder, "check keys.csv").0, 2);
}

#[test]
fn the_example_sets_extract_once_and_load_twice() {
    let (folder, sets) = (with_shop(), concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/sets"));
    assert_eq!(run(&folder, &format!("check '{sets}/extraction.xml' '{sets}/loader.xml'")).1, "No faults.\n");
    json(&folder, &format!("extract '{sets}/extraction.xml' --save saved.json"));
    assert!(std::fs::read_to_string(folder.path().join("saved.json")).unwrap().contains("${SHOP_URL}"));
    for _ in 0..2 {
        assert_eq!(
            table(&json(&folder, &format!("load '{sets}/loader.xml' --extraction saved.json")), "orders")["rows"],
            40
        );
    }
    let (status, ..) = run(&folder, &format!("extract '{sets}/extraction.xml' --save none.json --param country=XX"));
    assert_eq!(status, 2, "no order is expected of that country");
    let (status, _, errors) = run(&folder, &format!("extract '{sets}/extraction.xml' --save shop.db --replace"));
    assert!(status == 2 && errors.contains("not a saved extraction"), "{errors}");
    json(&folder, &format!("extract '{sets}/extraction.xml' --save saved.json --replace"));
}

#[test]
fn completions_and_man_pages_know_every_option() {
    let folder = TempDir::new().unwrap();
    assert!(
        ["bash", "zsh", "fish"]
            .iter()
            .all(|shell| run(&folder, &format!("completions {shell}")).1.contains("mask-strict"))
    );
    assert_eq!(run(&folder, "man --out man").0, 0);
    assert!(std::fs::read_to_string(folder.path().join("man/dbsubset-copy.1")).unwrap().contains(r"\-\-map\-schema"));
}

#[test]
fn a_scan_writes_masks_that_a_copy_and_a_verification_go_by() {
    let folder = with_shop();
    let rows = "--from shop.db --where customer 'id < 9'";
    json(&folder, &format!("init {rows} --to dev.db --out ."));
    let (_, out, _) = run(&folder, "scan --from shop.db --loader loader.xml");
    assert!(
        out.contains("--mask customer.name full-name")
            && out.contains("--mask address.street street")
            && !out.contains("High"),
        "{out}"
    );
    assert_eq!(json(&folder, "scan --from shop.db --loader loader.xml")["added"], 0);
    json(&folder, "copy --set extraction.xml --loader loader.xml");
    assert_eq!(json(&folder, "verify --set extraction.xml --loader loader.xml")["equal"], true);
    let (status, out, _) = run(&folder, &format!("verify {rows} --to dev.db"));
    assert!(status == 1 && out.contains("customer: 8 changed, such as (id = 1), (id = 2), (id = 3)"), "{out}");
}

#[test]
fn an_extraction_in_work_tables_is_listed_merged_and_dropped() {
    let folder = with_shop();
    json(&folder, "copy --from shop.db --to dev.db --where customer 'id = 1'");
    json(&folder, "init --from shop.db --to dev.db --where customer 'id = 2' --out .");
    json(&folder, "extract extraction.xml --work-schema proxy");
    assert_eq!(run(&folder, "extract extraction.xml --work-schema proxy").0, 2);
    let work = "--from shop.db --work-schema proxy";
    assert_eq!(run(&folder, &format!("work-tables {work}")).1, "subset\n");
    json(&folder, &format!("load loader.xml {work} --merge --batch 5"));
    assert_eq!(run(&folder, "verify --from shop.db --to dev.db --where customer 'id < 3'").0, 0);
    assert_eq!(json(&folder, &format!("work-tables {work} --drop subset"))["extractions"], serde_json::json!([]));
    json(&folder, "copy --from shop.db --everything --to all.sql --to csv:all");
}

fn sql(folder: &TempDir, file: &str, script: &str) -> String {
    let done = Command::new("sqlite3").args(["-bail", file, script]).current_dir(folder).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap().trim().to_owned()
}

#[test]
fn transformations_fit_the_rows_to_a_prepared_target_whose_triggers_may_fire() {
    let folder = TempDir::new().unwrap();
    sql(
        &folder,
        "a.db",
        "CREATE TABLE t (id integer PRIMARY KEY, old text, n int, gone text); INSERT INTO t VALUES (1, 'x', 2, 'y')",
    );
    sql(
        &folder,
        "b.db",
        "CREATE TABLE u (id integer PRIMARY KEY, new text, n int, added text); CREATE TABLE log (id);
         CREATE TRIGGER log AFTER INSERT ON u BEGIN INSERT INTO log VALUES (NEW.id); END",
    );
    let copy = "copy --from a.db --to b.db --everything --replace --rename-table t u --rename-column t.old new \
                --drop-column t.gone --replace-value t.n '-n' --add-column t.added 'upper(gone)'";
    json(&folder, copy);
    assert_eq!(sql(&folder, "b.db", "SELECT *, (SELECT count(*) FROM log) FROM u"), "1|x|-2|Y|0");
    json(&folder, &format!("{copy} --fire-triggers"));
    assert_eq!(sql(&folder, "b.db", "SELECT * FROM log"), "1");
}

#[test]
fn a_target_is_recreated_by_the_way_asked_unless_that_passes_a_mask() {
    let folder = with_shop();
    sql(&folder, "dev.db", "CREATE TABLE outdated (id); INSERT INTO outdated VALUES (1)");
    let copy = "copy --from shop.db --to dev.db --limit address 1 --skip customer --recreate";
    for (options, words) in [
        ("", "--replace"),
        ("--replace --via pigeon", "link:NAME"),
        ("--replace --via direct --mask address.street street", "masked"),
        ("--replace --mask-strict", "address.street"),
    ] {
        let (status, _, errors) = run(&folder, &format!("{copy} {options}"));
        assert!(status == 2 && errors.contains(words), "{options}: {errors}");
    }
    json(&folder, &format!("{copy} --replace --via direct"));
    json(&folder, &format!("{copy} --replace --mask-strict --unmasked 'address.*' --unmasked 'customer.*'"));
    assert_eq!(
        sql(&folder, "dev.db", "SELECT count(*) > 0 FROM address; SELECT * FROM pragma_table_list('outdated')"),
        "1"
    );
}

#[test]
fn empty_text_becomes_null_for_oracle_only_when_allowed() {
    let folder = TempDir::new().unwrap();
    sql(&folder, "a.db", "CREATE TABLE t (id integer PRIMARY KEY, v text); INSERT INTO t VALUES (1, '')");
    let copy = "copy --from a.db --everything --to sqlldr:out";
    assert!(run(&folder, copy).2.contains("--empty-as-null"));
    json(&folder, &format!("{copy} --empty-as-null"));
    assert_eq!(std::fs::read_to_string(folder.path().join("out/T.dat")).unwrap(), "0000000041,,\n");
}

#[test]
fn a_schema_is_mapped_onto_another_of_its_database() {
    let db = dbsubset_test_support::Engine::Postgres.database(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2); CREATE SCHEMA dev; CREATE TABLE dev.t (id int PRIMARY KEY)",
    );
    let copy = format!("copy --from {0} --to {0} --schema public --map-schema public dev --where t id=2", db.target());
    json(&TempDir::new().unwrap(), &copy);
    assert_eq!((db.ids("t"), db.ids("dev.t")), ("1,2".into(), "2".into()));
}

#[test]
fn options_that_would_be_lost_are_refused_beforehand() {
    let folder = with_shop();
    std::fs::write(folder.path().join("after.sql"), "SELECT 1").unwrap();
    for (options, words) in [
        ("--to csv:out --after after.sql", "cannot run a script"),
        ("--to out.csv", "csv:DIR"),
        ("--to out.db --skip orders", "--everything"),
    ] {
        let (status, _, errors) = run(&folder, &format!("copy --from shop.db --everything {options}"));
        assert!(status == 2 && errors.contains(words), "{errors}");
    }
}
