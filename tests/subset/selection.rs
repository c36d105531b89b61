//! Samples, key lists, parameters, polymorphic keys, budgets and `why`.

use dbsubset::Subset;
use dbsubset::model::{Budget, KeyList};
use dbsubset_test_support::{Db, Engine};

use crate::{germans, notices, refused, shop_with};

pub(crate) fn numbers(count: u32) -> String {
    format!(
        "(WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {count}) SELECT n FROM up) numbers"
    )
}

/// 400 customers, who have from 0 to 8 orders each.
fn crowd(engine: Engine) -> Db<'static> {
    engine.database(&format!(
        "CREATE TABLE customer (id integer PRIMARY KEY, name text); CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer REFERENCES customer);
         INSERT INTO customer SELECT n, 'name ' || n FROM {} ORDER BY n * 7 % 11;
         INSERT INTO orders SELECT n, n / 9 FROM {} WHERE n / 9 BETWEEN 1 AND 400 AND n % 9 < n / 9 % 9",
        numbers(400),
        numbers(4000)
    ))
}

async fn customers(engine: Engine, subset: Subset) -> Vec<String> {
    let target = engine.missing();
    subset.copy_to(target.target()).await.unwrap();
    target.run("SELECT id FROM customer ORDER BY id").lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn a_sample_repeats_on_both_engines_and_a_larger_one_contains_it() {
    let mut samples = Vec::new();
    for engine in Engine::ALL {
        let source = crowd(engine);
        let all = || Subset::of(source.source());
        let (small, large) = (
            customers(engine, all().percent("customer", 7.0)).await,
            customers(engine, all().limit("customer", 90)).await,
        );
        assert!(small.len() == 28 && large.len() == 90 && small.iter().all(|id| large.contains(id)));
        assert_ne!(small, customers(engine, all().percent("customer", 7.0).sample_seed(1)).await);
        let of_seeds = customers(engine, all().percent("customer", 50.0).seed("customer", "id <= 10")).await;
        assert!(of_seeds.len() == 5 && of_seeds.iter().all(|id| id.parse::<u32>().unwrap() <= 10));
        samples.push(small);
    }
    assert_eq!(samples[0], samples[1]);
}

#[tokio::test]
async fn a_budget_is_filled_but_never_passed() {
    for engine in Engine::ALL {
        let source = crowd(engine);
        let plan = |budget| Subset::of(source.source()).seed("customer", "true").budget(budget).plan();
        for most in [100, 777, 1500] {
            let rows = plan(Budget::Rows(most)).await.unwrap().rows();
            assert!(
                (most * 9 / 10..=most).contains(&rows) && rows == plan(Budget::Rows(most)).await.unwrap().rows(),
                "{rows} of {most}"
            );
        }
        let everything = plan(Budget::Rows(u64::MAX)).await.unwrap();
        assert_eq!(plan(Budget::Rows(everything.rows())).await.unwrap().rows(), everything.rows());
        let sized = plan(Budget::Bytes(30_000)).await.unwrap();
        assert!(
            (25_000..31_000).contains(&sized.tables.iter().filter_map(|table| table.bytes).sum::<u64>())
                && notices(&sized).contains("of the 400 seeds")
        );
        assert!(plan(Budget::Rows(0)).await.unwrap_err().to_string().contains("times the budget"));
    }
}

#[tokio::test]
async fn a_key_list_is_read_as_people_save_it_and_its_misses_are_reported() {
    for engine in Engine::ALL {
        let (source, file) = (crowd(engine), tempfile::NamedTempFile::new().unwrap());
        let text = "\u{feff}Customers to copy\r\n\r\nID;Name\r\n7;name 7\r\n 8.0 ; name 8\r\n;\r\n9;other\r\n99999999999;x\r\n";
        std::fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()).unwrap();
        let subset = Subset::of(source.source()).keys("customer", file.path());
        assert!(notices(&subset.clone().plan().await.unwrap()).contains("match no row: 2, such as 9, other on line 7"));
        assert_eq!(customers(engine, subset.clone()).await, ["7", "8"]);
        std::fs::write(&file, "id\n1\n1.000\n").unwrap();
        refused(subset.copy_to(engine.missing().target()), "line 3: 1.000 does not fit column id").await;
    }
}

#[tokio::test]
async fn parameters_are_values_and_never_sql() {
    for engine in Engine::ALL {
        let source = crowd(engine);
        let seed = |predicate: &str| Subset::of(source.source()).seed("customer", predicate);
        assert!(customers(engine, seed("name = :name").param("name", "x' OR '1' = '1")).await.is_empty());
        let ranges = KeyList::Rows(
            vec!["low".into(), "high".into()],
            vec![vec!["1".into(), "3".into()], vec!["50".into(), "51".into()]],
        );
        let subset = seed("id BETWEEN :low AND :high AND name <> :not").param("not", "name 2").keys("customer", ranges);
        assert_eq!(customers(engine, subset).await, ["1", "3", "50", "51"]);
        refused(seed("id = :id").copy_to(engine.missing().target()), ":id has no value").await;
        refused(
            seed("id = :id").param("id", 1).param("idd", 2).copy_to(engine.missing().target()),
            "no placeholder idd",
        )
        .await;
    }
}

#[tokio::test]
async fn polymorphic_names_are_placed_as_rails_and_laravel_spell_them() {
    for engine in Engine::ALL {
        let tables = ["people", "categories", "line_items", "admin_users", "users", "statuses", "posts"];
        let names = ["Person", "Category", "App\\Models\\LineItem", "Admin::User", "user", "Status", "Article"];
        let mut script = "CREATE TABLE notes (id integer, on_type text, on_id text);".to_owned();
        for (n, (table, name)) in tables.iter().zip(names).enumerate() {
            script += &format!(
                "CREATE TABLE {table} (id integer PRIMARY KEY); INSERT INTO {table} VALUES ({n}), (99); INSERT INTO notes VALUES ({n}, '{name}', '{n}');"
            );
        }
        let (source, target) = (engine.database(&script), engine.missing());
        let subset = Subset::of(source.source()).seed("notes", "true").polymorphic("notes(on_type, on_id)");
        refused(subset.clone().copy_to(target.target()), "holds the type Article").await;
        subset.polymorphic_type("Article", "posts").copy_to(target.target()).await.unwrap();
        assert_eq!(tables.map(|table| target.ids(table)), ["0", "1", "2", "3", "4", "5", "6"]);
    }
}

#[tokio::test]
async fn why_gives_a_shortest_chain_or_says_that_there_is_none() {
    for engine in Engine::ALL {
        let source = engine.database(&shop_with(""));
        let chain = async |subset: Subset| {
            let chain = subset.why("product", "id = 100").await.unwrap().chain;
            chain.iter().map(|link| format!("{} {}", link.table, link.key)).collect::<Vec<_>>()
        };
        assert_eq!(
            chain(germans(&source)).await,
            ["customer id = 1", "orders id = 10", "line id = 1", "product id = 100"]
        );
        assert_eq!(chain(germans(&source).seed("line", "id = 4")).await, ["line id = 4", "product id = 100"]);
        let absent = germans(&source).why("product", "id = 102").await.unwrap();
        assert_eq!((absent.matched, absent.chosen, absent.chain.len()), (1, 0, 0));
        let error =
            refused(germans(&source).never("product").copy_to(engine.missing().target()), "must get no rows").await;
        assert!(error.to_string().contains("-> line (id = 1): orders(id) down to line(order_id)"), "{error}");
    }
}
