//! Tests on PostgreSQL with sqlx, whose rows come from a committed fixture. They need no source.
//!
//!     DATABASE_URL=postgres://localhost/tests cargo test --example sqlx_test
//!
//! The program itself saves the fixture anew, at the path that it is given:
//!
//!     cargo run --example sqlx_test -- examples/sqlx_test/germans.sqlite

use dbsubset::fixtures::Fixture;
use dbsubset::{MaskKind, Subset};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("name the file to save")?;
    let folder = tempfile::tempdir()?;
    let production = folder.path().join("shop.db");
    dbsubset::demo::create_shop(&production).await?;

    let germans = Subset::of(&production).seed("customer", "country = 'DE'").limit("customer", 5).skip("order_line");
    let masked = germans.into_job().mask("customer.name", MaskKind::FullName).mask_key("an example");
    Fixture::new("germans", masked).save(path).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use sqlx::PgPool;

    use super::Fixture;

    #[sqlx::test(migrations = "examples/sqlx_test/migrations")]
    async fn a_new_order_joins_those_of_the_fixture(pool: PgPool) -> Result<(), Box<dyn std::error::Error>> {
        Fixture::saved("examples/sqlx_test/germans.sqlite").load_into(&pool).await?;

        // The sequence stands past the loaded keys, so the application's own inserts work.
        let insert = "INSERT INTO orders (customer_id, placed) SELECT min(id), current_date FROM customer";
        sqlx::query(insert).execute(&pool).await?;

        let orders: i64 = sqlx::query_scalar("SELECT count(*) FROM orders").fetch_one(&pool).await?;
        assert_eq!(orders, 21);
        Ok(())
    }
}
