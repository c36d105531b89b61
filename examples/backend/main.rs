//! A backend of one's own: it passes the conformance suite, and then serves its URL scheme beside the built-in ones.

mod harness;
mod memory;

use dbsubset::{Subset, conformance};

#[tokio::main]
#[expect(clippy::print_stdout, reason = "a program may print")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let memory = memory::Memory::default();
    let verdict = conformance::check(memory.clone(), &memory).await;
    println!("{verdict}");
    if !verdict.is_kept() {
        return Err("the backend breaks a contract".into());
    }

    // The suite has left its databases behind. The first has rows, and the second has the same tables.
    let runner = dbsubset::runner().backend(memory);
    let summary =
        Subset::of("memory:0").seed("person", "id = 5").runner(runner).copy_to("memory:1").replace(true).await?;
    println!("Copied {} rows from memory:0 to memory:1.", summary.rows());
    Ok(())
}
