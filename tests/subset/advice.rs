//! Following the advice of `plan`, and nothing else, mends a selection.

use dbsubset::{AdviceKind, Subset, Summary};
use dbsubset_test_support::Engine;

use crate::selection::numbers;
use crate::{SHOP, SHOP_ROWS, germans, shop_with};

/// Takes the advice of one kind until there is no more. Gives the last plan, and the options that were taken.
async fn mend(mut subset: Subset, kind: AdviceKind) -> (Summary, Vec<String>) {
    let mut options = Vec::new();
    for _ in 0..3 {
        let plan = subset.clone().plan().await.unwrap();
        let advice: Vec<_> =
            plan.advice.iter().filter(|advice| advice.kind == kind && advice.option.is_some()).collect();
        if advice.is_empty() {
            return (plan, options);
        }
        options.extend(advice.iter().filter_map(|advice| advice.option.clone()));
        subset = advice.iter().flat_map(|advice| advice.rules.clone()).fold(subset, Subset::rule);
    }
    panic!("the advice does not end: {options:?}");
}

fn rows(plan: &Summary, table: &str) -> u64 {
    plan.table(table).unwrap().rows
}

#[tokio::test]
async fn one_tenant_is_parted_from_the_others() {
    for engine in Engine::ALL {
        let source = engine.database(&format!(
            "CREATE TABLE tenants (id integer PRIMARY KEY, referred_by integer REFERENCES tenants);
             CREATE TABLE users (id integer PRIMARY KEY, tenant_id integer NOT NULL REFERENCES tenants);
             CREATE TABLE docs (id integer PRIMARY KEY, tenant_id integer NOT NULL REFERENCES tenants, updated_by integer REFERENCES users);
             INSERT INTO tenants SELECT n, nullif(n / 2, 0) FROM {};
             INSERT INTO users SELECT n, n % 100 + 1 FROM {};
             INSERT INTO docs SELECT n, n % 100 + 1, CASE WHEN n % 3 = 0 THEN n * 7 / 3 % 500 + 1 ELSE (n - 1) % 500 + 1 END FROM {}",
            numbers(100),
            numbers(500),
            numbers(3000)
        ));
        let subset = Subset::of(source.source()).seed("tenants", "id = 2");
        let copied = subset.clone().copy_to(engine.missing().target()).await.unwrap();
        assert!(
            rows(&copied, "tenants") > 50
                && copied.advice[0].kind == AdviceKind::Large
                && copied.advice[1].kind == AdviceKind::Explosion
        );
        let (plan, options) = mend(subset, AdviceKind::Explosion).await;
        assert_eq!([rows(&plan, "tenants"), rows(&plan, "users"), rows(&plan, "docs")], [1, 5, 30], "{options:?}");
        assert_eq!(options[0], "--skip 'tenants(referred_by)'");
    }
}

#[tokio::test]
async fn small_tables_that_nothing_reaches_are_offered_and_large_ones_only_named() {
    for engine in Engine::ALL {
        let source = engine.database(&shop_with(&format!(
            "CREATE TABLE log (id integer); INSERT INTO log SELECT n FROM {}",
            numbers(2000)
        )));
        let (plan, options) = mend(germans(&source), AdviceKind::Unreached).await;
        assert_eq!((options, rows(&plan, "setting"), rows(&plan, "log")), (vec!["--all setting".to_owned()], 2, 0));
        assert!(plan.advice.iter().any(|advice| advice.message.contains("would bring much: log")));
        let orders = plan.table("orders").unwrap();
        assert!(
            orders.source_rows == 3
                && !orders.estimated
                && (0.66..0.67).contains(&orders.share)
                && orders.bytes > Some(50)
        );
    }
}

#[tokio::test]
async fn needed_rows_get_their_parts() {
    for engine in Engine::ALL {
        let source = engine.database(&shop_with("ALTER TABLE line RENAME TO order_line"));
        let (plan, options) =
            mend(Subset::of(source.source()).seed("product", "id = 102"), AdviceKind::MissingParts).await;
        assert_eq!((options, rows(&plan, "order_line")), (vec!["--follow 'order_line(order_id)'".to_owned()], 2));
    }
}

#[tokio::test]
async fn undeclared_references_are_found_by_name_and_confirmed_by_value() {
    for engine in Engine::ALL {
        let bare = ["customer", "orders", "product"]
            .iter()
            .fold(SHOP.to_owned(), |sql, table| sql.replace(&format!(" REFERENCES {table}"), ""));
        let source = engine.database(&format!(
            "{bare}{SHOP_ROWS} CREATE TABLE card (stripe_customer_id integer); INSERT INTO card VALUES (1), (555)"
        ));
        let (plan, options) = mend(germans(&source), AdviceKind::UndeclaredReference).await;
        assert!(
            options.len() == 3 && options.contains(&"--reference 'line(order_id)' 'orders(id)'".to_owned()),
            "{options:?}"
        );
        assert_eq!(plan.rows(), 7);
    }
}

#[tokio::test]
async fn a_partition_gets_its_siblings_key() {
    let source = Engine::Postgres.database(&shop_with(
        "CREATE TABLE pay (id int, payer int) PARTITION BY LIST (id);
         CREATE TABLE pay_a PARTITION OF pay FOR VALUES IN (1); CREATE TABLE pay_b PARTITION OF pay DEFAULT;
         ALTER TABLE pay_a ADD FOREIGN KEY (payer) REFERENCES customer; INSERT INTO pay VALUES (1, 1), (2, 1), (3, 2)",
    ));
    let (plan, options) = mend(germans(&source), AdviceKind::PartitionKey).await;
    assert_eq!((options, rows(&plan, "pay")), (vec!["--reference 'pay_b(payer)' 'customer(id)'".to_owned()], 2));
}

#[tokio::test]
async fn the_index_that_is_advised_ends_the_advice() {
    for engine in Engine::ALL {
        let source = engine.database(&shop_with(&format!(
            "CREATE TABLE visit (customer_id integer); INSERT INTO visit SELECT 2 FROM {}; ANALYZE",
            numbers(200_000)
        )));
        let subset = germans(&source).reference("visit(customer_id)", "customer");
        let statement = |plan: Summary| plan.advice.into_iter().find_map(|advice| advice.statement);
        source.run(&statement(subset.clone().plan().await.unwrap()).unwrap());
        assert_eq!(statement(subset.plan().await.unwrap()), None);
    }
}
