//! Runs the extraction set and the loader set in `examples/sets`, from a program that has no async runtime.
//!
//! The sets take their databases from two variables. Here `SHOP_URL` is the path at which to create the demo's shop:
//!
//!     SHOP_URL=shop.db DEV_URL=dev.db cargo run --example sets_from_xml
#![expect(clippy::print_stdout, reason = "a program may print")]

use std::path::Path;

use dbsubset::{Subset, block_on};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sets = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/sets");
    // Code can add to what a file says. This overrides the set's own value of the parameter.
    let subset = Subset::from_file(sets.join("extraction.xml"))?.param("country", "FR");
    let job = subset.load_with(sets.join("loader.xml"))?;

    block_on(dbsubset::demo::create_shop(Path::new(&std::env::var("SHOP_URL")?)))?;
    for rule in block_on(job)?.rules {
        println!("{} {}: {} rows", rule.rule, rule.description, rule.rows);
    }
    Ok(())
}
