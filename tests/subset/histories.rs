//! A prepared target whose migration history is behind the source's.

use dbsubset::ErrorKind;
use dbsubset_test_support::Engine;

use crate::{GERMANS, SHOP, germans, refused, shop_ids, shop_with};

const RAILS: &str = "schema_migrations (version text)";
const DJANGO: &str = "django_migrations (id integer, app text, name text, applied text)";
const FLYWAY: &str = "flyway_schema_history (installed_rank integer, version text, success boolean)";
const PRISMA: &str = "_prisma_migrations (migration_name text, rolled_back_at text)";
const GO: &str = "schema_migrations (version bigint, dirty integer)";

#[tokio::test]
async fn only_a_history_that_is_an_earlier_state_of_the_source_s_is_refused() {
    let django = "(1, 'shop', '0001', 'a'), (2, 'shop', '0002', 'a'), (3, 'auth', '0001', 'a')";
    for engine in Engine::ALL {
        for (table, source_rows, target_rows, missing) in [
            (RAILS, "('8'), ('9'), ('10')", "('8'), ('9')", Some("applied: 10\n")),
            (RAILS, "('8'), ('9'), ('10')", "('8')", Some("applied: 10, 9\n")),
            (RAILS, "('8'), ('9'), ('10')", "('8'), ('10')", None),
            (RAILS, "('8'), ('9')", "('8'), ('9'), ('10')", None),
            (RAILS, "('8'), ('9')", "('8'), ('7')", None),
            (RAILS, "('8'), ('9')", "", None),
            (DJANGO, django, "(7, 'shop', '0001', 'b'), (8, 'shop', '0002', 'b')", Some("applied: auth 0001\n")),
            (DJANGO, django, "(7, 'auth', '0001', 'b')", None),
            (FLYWAY, "(1, '1', true), (2, '2', true)", "(1, '1', true), (2, '2', false)", Some("applied: 2\n")),
            (PRISMA, "('1_a', NULL), ('2_b', '2020-01-01')", "('1_a', NULL)", None),
            (GO, "(12, 0)", "(9, 0)", Some("applied: 12\n")),
            (GO, "(12, 0)", "(13, 0)", None),
        ] {
            let name = table.split(' ').next().unwrap();
            let fill = |rows: &str| {
                format!(
                    "CREATE TABLE {table}; {}",
                    if rows.is_empty() { String::new() } else { format!("INSERT INTO {name} VALUES {rows}") }
                )
            };
            let (source, target) = (
                engine.database(&shop_with(&fill(source_rows))),
                engine.database(&format!("{SHOP} {}", fill(target_rows))),
            );
            let mut job = germans(&source).copy_to(target.target());
            if let Some(missing) = missing {
                assert_eq!(refused(job.clone(), missing).await.kind(), ErrorKind::Mismatch);
                refused(job.clone().merge(true), missing).await;
                job = job.keep(name);
            }
            job.await.unwrap();
            assert_eq!(shop_ids(&target), GERMANS);
        }
    }
}
