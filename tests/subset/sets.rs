//! Sets as files, several controllers, expectations and saved extractions.

use dbsubset::model::{Expectation, ExtractionRule, ExtractionSet, LoaderSet, SetFile, TargetController};
use dbsubset::{SavedExtraction, Subset};
use dbsubset_test_support::Engine;

use crate::{GERMANS, germans, notices, refused, shop_ids, shop_with};

fn file(text: &str) -> SetFile {
    SetFile::parse("set.xml", text.to_owned()).unwrap()
}

#[tokio::test]
async fn a_written_rule_joins_two_databases_with_a_condition_and_a_cap() {
    for (first, second) in [(Engine::Postgres, Engine::Sqlite), (Engine::Sqlite, Engine::Postgres)] {
        let shop = first.database(&shop_with(""));
        let help = second.database(
            "CREATE TABLE ticket (id integer PRIMARY KEY, who integer, open integer, product integer); CREATE TABLE reply (id integer, ticket integer REFERENCES ticket);
             INSERT INTO ticket VALUES (1, 1, 1, NULL), (2, 1, 1, 102), (3, 1, 1, NULL), (4, 1, 0, NULL), (5, 2, 1, NULL); INSERT INTO reply VALUES (7, 2), (8, 5)",
        );
        let (small_shop, small_help) = (first.missing(), second.missing());
        let extraction = file(&format!(
            r#"<extraction-set version="1">
                 <controller name="shop" url="{}">
                   <where-clause table="customer">id &lt; 2</where-clause>
                   <all-rows table="setting" enabled="false" comment="not today"/>
                   <table-to-table from="customer" to="ticket" to-controller="help" cap="2" order="id DESC">
                     <on from="id" to="who"/><condition><![CDATA[open <> 0]]></condition>
                   </table-to-table>
                 </controller>
                 <controller name="help" url="{}">
                   <table-to-table from="ticket" to="product" to-controller="shop" reach="needed"><on from="product" to="id"/></table-to-table>
                 </controller>
               </extraction-set>"#,
            shop.source(),
            help.source()
        ));
        let mut loader = LoaderSet::default();
        for (name, target) in [("shop", &small_shop), ("help", &small_help)] {
            let mut controller = TargetController::standard(name, target.target());
            controller.source = Some(name.to_owned());
            loader.controllers.push(controller);
        }
        dbsubset::runner()
            .copy(extraction.extraction().unwrap(), file(&loader.to_xml()).loader().unwrap())
            .await
            .unwrap();
        assert_eq!(
            [shop_ids(&small_shop), small_shop.ids("setting"), small_help.ids("ticket"), small_help.ids("reply")],
            ["1 / 10,11 / 1,2 / 100,101,102", "", "2,3", "7"]
        );
    }
}

#[tokio::test]
async fn a_missed_expectation_is_refused_before_the_load() {
    use Expectation::{All, Between, None, Subset};
    for engine in Engine::ALL {
        let (source, target) = (engine.database(&shop_with("")), engine.missing());
        let expect = |subset: dbsubset::Subset, (table, expected): (&str, _)| {
            subset.rule(ExtractionRule::Expect(table.to_owned(), expected))
        };
        for missed in [("orders", All), ("orders", None), ("setting", Subset), ("orders", Between(3, 9))] {
            refused(expect(germans(&source), missed).copy_to(target.target()), &format!("must get {}", missed.1)).await;
        }
        let met = [("product", All), ("setting", None), ("orders", Subset), ("line", Between(2, 2))];
        met.into_iter().fold(germans(&source).all("product"), expect).copy_to(target.target()).await.unwrap();
    }
}

#[tokio::test]
async fn a_saved_extraction_loads_again_and_again_until_it_is_stale() {
    for engine in Engine::ALL {
        let (keyed, move_rows) = match engine {
            Engine::Postgres => ("", "TRUNCATE note; INSERT INTO note VALUES (1, 1), (2, 2)"),
            Engine::Sqlite => ("WITHOUT ROWID", "UPDATE note SET rowid = 9 WHERE id = 1; VACUUM"),
        };
        let script = shop_with(&format!(
            "CREATE TABLE tag (id text PRIMARY KEY, customer_id integer REFERENCES customer, other integer REFERENCES customer) {keyed};
             INSERT INTO tag VALUES ('z', 1, 1), ('a', 2, 2), ('m', 1, 2);
             CREATE TABLE note (id integer, customer_id integer REFERENCES customer); INSERT INTO note VALUES (0, 2), (1, 1), (2, 2);"
        ));
        let changes = [
            "UPDATE orders SET customer_id = 2 WHERE id = 11",
            "DELETE FROM note WHERE id = 1; VACUUM; INSERT INTO note VALUES (3, 1)",
            move_rows,
            "DELETE FROM tag",
            "ALTER TABLE line ADD COLUMN x text",
        ];
        for change in changes {
            let (source, folder) = (engine.database(&script), tempfile::tempdir().unwrap());
            let (runner, path) = (dbsubset::runner(), folder.path().join("saved"));
            let (_, saved) = runner.extract(germans(&source).cut("tag(other)").into_set()).await.unwrap();
            saved.save(&path, false).unwrap();
            assert!(saved.save(&path, false).unwrap_err().is_refusal());
            let load = async |url: String| {
                runner
                    .load(SavedExtraction::open(&path).unwrap(), LoaderSet::new(TargetController::standard("t", url)))
                    .await
            };
            source.run("INSERT INTO orders VALUES (12, 1); UPDATE customer SET country = 'IT' WHERE id = 2");
            let (first, second) = (engine.missing(), engine.missing());
            load(first.target()).await.unwrap();
            assert_eq!(
                (shop_ids(&first), first.run("SELECT * FROM tag ORDER BY id")),
                (GERMANS.into(), "m|1|\nz|1|1".into())
            );
            source.run(change);
            let error = load(second.target()).await.unwrap_err();
            assert!(error.is_refusal() && error.to_string().contains("stale") && !second.exists(), "{change}: {error}");
        }
    }
}

#[tokio::test]
async fn a_saved_extraction_of_version_1_still_loads() {
    let (source, target) = (Engine::Sqlite.database(&shop_with("")), Engine::Sqlite.missing());
    let saved = include_str!("extraction-v1.json").replace("SOURCE", &source.source());
    let path = source.path().with_extension("json");
    std::fs::write(&path, saved).unwrap();
    dbsubset::runner()
        .load(SavedExtraction::open(path).unwrap(), LoaderSet::new(TargetController::standard("t", target.target())))
        .await
        .unwrap();
    assert_eq!(shop_ids(&target), GERMANS);
}

#[tokio::test]
async fn refresh_follows_the_database_and_keeps_marks_comments_and_layout() {
    for engine in Engine::ALL {
        let (source, target, runner) = (engine.database(&shop_with("")), engine.missing(), dbsubset::runner());
        let (extraction, loader) = germans(&source).copy_to(target.target()).into_sets();
        let [extraction, loader] = runner.init(extraction, loader, "sets".as_ref()).await.unwrap();
        assert!(loader.text().contains(r#"<object table="orders" name="orders_customer"/>"#), "{}", loader.text());
        let mine = r#"<!-- mine --> <object   marked="false" table="product"/>"#;
        let mut loader = file(&loader.text().replace(r#"<object table="product"/>"#, mine).replace('\n', "\r\n"));
        let mut extraction = file(&extraction.text().replace("<primary-key", "<!-- mine --><primary-key"));
        assert!(runner.refresh(Some(&mut extraction), Some(&mut loader)).await.unwrap().is_empty());

        source.run("DROP TABLE setting; CREATE TABLE extra (id integer); ALTER TABLE orders ADD COLUMN day date");
        source.try_run("GRANT SELECT ON extra TO reader").ok();
        assert!(
            notices(&runner.plan(extraction.extraction().unwrap()).await.unwrap())
                .contains("differs from its recorded structure")
        );
        let changes = runner.refresh(Some(&mut extraction), Some(&mut loader)).await.unwrap().join("\n");
        for change in [
            "table orders: added column name=\"day\"",
            "removed table name=\"setting\"",
            "Load Manager: added object table=\"extra\"",
        ] {
            assert!(changes.contains(change), "{changes}");
        }
        assert!(
            loader.text().matches(mine).count() == 2
                && !loader.text().replace("\r\n", "").contains('\n')
                && extraction.text().matches("mine").count() == 4
        );
        assert!(runner.plan(extraction.extraction().unwrap()).await.unwrap().notices.is_empty());

        let mut fresh = file(&LoaderSet::new(TargetController::standard("t", "x.db")).to_xml());
        let exported = file(&loader.export_manager("30-0006").unwrap());
        assert!(fresh.import_manager("20-0004", &exported).is_err());
        fresh.import_manager("30-0006", &exported).unwrap();
        assert_eq!(fresh.export_manager("30-0006").unwrap(), exported.text());
    }
}

#[tokio::test]
async fn check_reports_every_fault_at_once_without_a_connection() {
    let source = Engine::Sqlite.database(&shop_with(""));
    let (extraction, loader): (ExtractionSet, _) =
        Subset::of(source.source()).all("setting").copy_to("none.db").into_sets();
    let [extraction, loader] = dbsubset::runner().init(extraction, loader, "".as_ref()).await.unwrap();
    drop(source);
    let check = async |text: String| {
        dbsubset::runner().check(&file(&text)).await.unwrap().iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let typed = "<all-rows table=\"setings\"/>\n<where-clause tabel=\"x\"/>\n <skipp/>\n<cut key=\"line(produt_id)\"/>";
    let faults = check(extraction.text().replace(r#"<all-rows block="01" table="setting"/>"#, typed)).await;
    let expected = [
        "4:5: rule 01-0001: there is no table setings; did you mean setting?\n    <all-rows",
        "5:1: <where-clause> needs",
        "5:15: <where-clause> has no attribute tabel; did you mean table?",
        "6:2: <skipp> cannot stand in <controller>; did you mean skip?",
        "did you mean line(product_id)?",
    ];
    assert!(
        faults.len() == 5 && faults.iter().zip(expected).all(|(fault, words)| fault.contains(words)),
        "{faults:#?}"
    );
    let faults = check(loader.text().replace("<truncate-manager block=\"20\"", "<truncate-manager block=\"31\"")).await;
    assert!(
        faults.len() == 1 && faults[0].contains("warning: the Truncate Manager does not run before the Load Manager"),
        "{faults:#?}"
    );
}
