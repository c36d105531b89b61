//! Finds the personal columns of a shop, masks them on the way, and checks the copy.
#![expect(clippy::print_stdout, reason = "a program may print")]

use dbsubset::backend::Value;
use dbsubset::{Mask, MaskKind, Subset};
use sqlx::SqlitePool;

/// A kind of mask of our own. `seed` comes from the key and the value, so equal values are masked alike.
struct TestLane;

impl Mask for TestLane {
    fn mask(&self, _original: &Value, seed: &[u8; 32]) -> Value {
        Value::Text(format!("{} Test Lane", seed[0]).into())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let shop = folder.path().join("shop.db");
    dbsubset::demo::create_shop(&shop).await?;

    let subset = Subset::of(&shop).limit("customer", 3).runner(dbsubset::runner().mask_kind("test-lane", TestLane));
    for finding in subset.clone().scan().await? {
        println!("{} looks personal: {}", finding.rule.column, finding.reason);
    }

    let masked = SqlitePool::connect("sqlite::memory:").await?;
    let job = subset
        .copy_to(&masked)
        .mask("customer.name", MaskKind::FullName)
        .mask("address.street", MaskKind::Custom("test-lane".to_owned()))
        .mask("orders.placed", MaskKind::DateShift(30))
        // The same key gives the same values. Keep a real one secret, in DBSUBSET_MASK_KEY.
        .mask_key("an example")
        // Any other text column now stops the run, so that a new one cannot slip through.
        .mask_strict(true)
        .unmasked("customer.country")
        .unmasked("product.name")
        .unmasked("category.name");
    job.clone().await?;
    assert!(job.verify().await?.is_equal());

    let query = "SELECT name, street FROM customer JOIN address ON address.id = home_id";
    for (name, street) in sqlx::query_as::<_, (String, String)>(query).fetch_all(&masked).await? {
        assert!(!name.starts_with("Customer") && street.ends_with("Test Lane"));
        println!("{name}, {street}");
    }
    Ok(())
}
