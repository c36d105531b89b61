//! The library against real databases of both engines.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod advice;
mod atomicity;
mod cases;
mod closure;
mod delivery;
mod engines;
mod faults;
#[path = "../support/faulty.rs"]
mod faulty;
mod files;
mod histories;
mod keys;
mod leaks;
mod managers;
mod masking;
mod merging;
mod postgres;
mod recovery;
mod recreation;
mod rules;
mod safety;
mod scanning;
mod selection;
mod sets;
mod sqlite;
mod targets;
mod transforms;
mod verifying;
mod ways;
mod world;

use dbsubset::{CopyJob, Error, Event, Runner, Subset};
use dbsubset_test_support::Db;

/// A shop whose SQL both engines take. Customer 1 has orders 10 and 11, with products 100 and 101.
const SHOP: &str = "
    CREATE TABLE product (id integer PRIMARY KEY, name text);
    CREATE TABLE customer (id integer PRIMARY KEY, country text);
    CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer NOT NULL REFERENCES customer);
    CREATE TABLE line (id integer PRIMARY KEY, order_id integer NOT NULL REFERENCES orders, product_id integer REFERENCES product);
    CREATE TABLE setting (id integer PRIMARY KEY);
    CREATE INDEX orders_customer ON orders (customer_id);";
const SHOP_ROWS: &str = "
    INSERT INTO product VALUES (100, 'a'), (101, 'b'), (102, 'c');
    INSERT INTO customer VALUES (1, 'DE'), (2, 'FR');
    INSERT INTO orders VALUES (10, 1), (11, 1), (20, 2);
    INSERT INTO line VALUES (1, 10, 100), (2, 11, 101), (3, 20, 102), (4, 20, 100);
    INSERT INTO setting VALUES (1), (2);";

fn shop_with(more: &str) -> String {
    format!("{SHOP}{SHOP_ROWS}{more}")
}

fn germans(source: &Db) -> Subset {
    Subset::of(source.source()).seed("customer", "country = 'DE'")
}

/// The ids of customers, orders, lines and products.
fn shop_ids(db: &Db) -> String {
    ["customer", "orders", "line", "product"].map(|table| db.ids(table)).join(" / ")
}

const GERMANS: &str = "1 / 10,11 / 1,2 / 100,101";
const EVERYONE: &str = "1,2 / 10,11,20 / 1,2,3,4 / 100,101,102";
const NOBODY: &str = " /  /  / ";

/// Runs a job that must be refused with nothing changed, for a reason that holds `words`.
async fn refused(job: CopyJob, words: &str) -> Error {
    let error = job.await.expect_err(words);
    assert!(error.is_refusal() && error.to_string().contains(words), "{error} ({:?})", error.kind());
    error
}

/// A runner that does something once, at the first event of a kind.
fn at_first(is_it: fn(&Event) -> bool, action: impl FnOnce() + Send + 'static) -> Runner {
    let action = std::sync::Mutex::new(Some(action));
    dbsubset::runner().on_event(move |event| {
        action.lock().unwrap().take_if(|_| is_it(&event)).into_iter().for_each(|action| action())
    })
}

fn notices(summary: &dbsubset::Summary) -> String {
    summary.notices.iter().map(|notice| format!("{notice}\n")).collect()
}
