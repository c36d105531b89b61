//! Copies the German customers of a shop, with all that they need, to a new database.

use dbsubset::Subset;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    // Any URL will do here, such as "postgres://reader@prod/shop".
    let (shop, small) = (folder.path().join("shop.db"), folder.path().join("small.db"));
    dbsubset::demo::create_shop(&shop).await?;

    let summary = Subset::of(&shop).seed("customer", "country = 'DE'").all("setting").copy_to(&small).await?;

    #[expect(clippy::print_stdout, reason = "a program may print")]
    for table in &summary.tables {
        println!("{}: {} rows", table.table, table.rows);
    }
    Ok(())
}
