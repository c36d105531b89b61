//! The files that `report`, `copy --report` and a set's runs leave. What a browser does with a page is tested by
//! `scripts/test-report`.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::process::Command;

use dbsubset_test_support::Engine;
use tempfile::TempDir;

const GERMANS: &str = "--from shop.db --where customer \"country = 'DE'\"";

struct Folder(TempDir);

impl Folder {
    fn with_shop() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.run(0, "demo --out .");
        folder
    }

    /// Gives all that the command printed.
    #[track_caller]
    fn run(&self, status: i32, words: &str) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dbsubset"));
        let done = command.args(shlex::split(words).unwrap()).current_dir(&self.0).output().unwrap();
        let printed = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
        assert_eq!(done.status.code(), Some(status), "{printed}");
        printed
    }

    fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn write_set(&self, name: &str, customers: u32) {
        let rule = format!(r#"<where-clause table="customer">id BETWEEN 1 AND {customers}</where-clause>"#);
        let controller = format!(r#"<controller name="shop" url="shop.db">{rule}</controller>"#);
        self.write(name, &format!(r#"<extraction-set version="1">{controller}</extraction-set>"#));
    }
}

#[test]
fn one_run_writes_each_format_and_the_next_replaces_them() {
    let folder = Folder::with_shop();
    let outputs = "--out a.html --out a.mmd --out a.dot";
    assert!(folder.run(0, &format!("report {GERMANS} {outputs}")).contains("wrote a.html"));
    assert!(folder.read("a.mmd").contains("[[\"customer<br>100 rows · 10.0#37;\"]]"));
    assert!(folder.read("a.dot").contains("[label=\"1,200\", penwidth=5.5"));
    folder.run(0, &format!("report --from shop.db --where customer 'id = 1' {outputs}"));
    assert!(["a.html", "a.mmd", "a.dot"].iter().all(|name| folder.read(name).contains("1 row · 0.1")));
}

#[test]
fn a_page_that_cannot_be_written_refuses_the_run_before_it_starts() {
    let folder = Folder::with_shop();
    folder.write("mine.html", "<p>mine");
    fs::create_dir(folder.0.path().join("folder.html")).unwrap();
    for (page, words) in [
        ("mine.html --replace", "not an earlier report"),
        ("missing/a.html", "its folder exists"),
        ("folder.html --replace", "not a plain file"),
        ("shop.db --replace", "gives no format"),
    ] {
        let printed = folder.run(2, &format!("copy {GERMANS} --to new.db --report {page}"));
        assert!(printed.contains(words) && !folder.has("new.db"), "{printed}");
    }
    assert_eq!(folder.read("mine.html"), "<p>mine");
    folder.run(0, &format!("report {GERMANS} --out mine.html --replace"));
    assert!(folder.read("mine.html").contains("Subset from customer"));
}

#[test]
fn a_page_never_replaces_the_target_of_its_own_run() {
    let folder = Folder::with_shop();
    let printed = folder.run(0, &format!("copy {GERMANS} --to both.html --report both.html --replace"));
    assert!(printed.contains("both.html exists"), "{printed}");
    for command in
        [format!("copy {GERMANS} --to both.html --report"), "report --from both.html --all setting --out".into()]
    {
        assert!(folder.run(2, &format!("{command} both.html --replace")).contains("not a text file"));
    }
    assert!(folder.run(0, "plan --from both.html --all customer").contains("customer"));
}

#[test]
fn each_run_of_a_set_says_what_changed_since_the_last() {
    let folder = Folder::with_shop();
    folder.write_set("set.xml", 10);
    assert!(!folder.run(0, "plan --set set.xml").contains("last run"));
    assert!(folder.run(0, "plan --set set.xml").contains("no count has changed"));
    for (customers, command, change) in [
        (25, "extract set.xml --save saved.json", "+15  10 seed -> 25 seed"),
        (20, "copy --set set.xml --to new.db", "-5  25 seed -> 20 seed"),
        (21, "report --set set.xml --out a.html", "+1  20 seed -> 21 seed"),
    ] {
        folder.write_set("set.xml", customers);
        let printed = folder.run(0, command);
        assert!(printed.contains(change), "{printed}");
    }
    let counts = folder.read("set.counts.json");
    folder.write_set("set.xml", 5);
    folder.run(1, "copy --set set.xml --to broken.db --keep address");
    assert_eq!(folder.read("set.counts.json"), counts);
}

#[test]
fn counts_that_cannot_be_kept_fail_no_run() {
    let folder = Folder::with_shop();
    folder.write_set("set.xml", 10);
    let later = r#"{"format": "dbsubset-counts", "version": 2}"#;
    folder.write("set.counts.json", later);
    assert!(folder.run(0, "plan --set set.xml").contains("format version 2"));
    assert_eq!(folder.read("set.counts.json"), later);

    // Rights do not stop root, but a name that becomes too long does.
    let long = format!("{}.xml", "x".repeat(250));
    folder.write_set(&long, 10);
    let printed = folder.run(0, &format!("plan --set {long}"));
    assert!(printed.contains("not kept: cannot write"), "{printed}");
}

#[test]
fn no_value_or_password_reaches_a_file() {
    let script = "CREATE TABLE parent (id text PRIMARY KEY); CREATE TABLE child (id text PRIMARY KEY, parent_id text REFERENCES parent);
                  INSERT INTO parent VALUES ('s3cret-parent'); INSERT INTO child VALUES ('s3cret-child', 's3cret-parent')";
    for engine in Engine::ALL {
        let (folder, source, target) = (Folder(TempDir::new().unwrap()), engine.database(script), engine.missing());
        let to = target.target().replacen("app@", "app:s3cret-password@", 1);
        folder.write("keys.csv", "id\ns3cret-child\ns3cret-unmatched\n");
        let rows = format!("--from '{}' --keys child keys.csv --where child \"id = 's3cret-child'\"", source.source());

        let printed = folder.run(1, &format!("copy {rows} --to '{to}' --keep parent --report failed.html"));
        assert!(printed.contains("s3cret-parent") && printed.contains("s3cret-unmatched"), "{printed}");
        let page = folder.read("failed.html");
        assert!(page.contains("Rows break a foreign key") && page.contains("that match no row: 1"), "{page}");

        folder.run(0, &format!("copy {rows} --to '{to}' --replace --report loaded.html"));
        folder.run(0, &format!("copy {rows} --to '{to}' --replace --dry-run --report dry.html"));
        assert!(folder.read("dry.html").contains("This was a dry run"));
        for name in ["failed.html", "loaded.html", "dry.html"] {
            assert!(!folder.read(name).contains("s3cret"), "{name}");
        }
    }
}

#[test]
fn a_load_with_a_permitted_error_shows_the_rows_that_each_target_kept() {
    let folder = Folder::with_shop();
    let table = "CREATE TABLE a (id integer PRIMARY KEY); CREATE TABLE b (id integer PRIMARY KEY";
    let rows = "INSERT INTO a VALUES (1), (9000000000); INSERT INTO b VALUES (1), (2), (3)";
    let source = Engine::Sqlite.database(&format!("{table}); {rows}"));
    let target = Engine::Sqlite.database(&format!("{table} CHECK (id < 3))"));
    folder.run(0, &format!("init --from {} --to {} --everything --out .", source.source(), target.target()));
    folder.write("loader.xml", &folder.read("loader.xml").replace("<load-manager ", r#"<load-manager errors="all" "#));
    folder.run(0, "extract extraction.xml --save saved.json");
    folder.run(1, "load loader.xml --extraction saved.json --report page.html");
    let page = folder.read("page.html");
    let written = page.split(r#"id="written""#).nth(1).unwrap().split("</table>").next().unwrap();
    assert!(written.contains(r#"data-n="2""#) && !written.contains(r#"data-n="3""#), "{written}");
    assert!(page.contains("of 5 rows"));
}
