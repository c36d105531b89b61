//! The SQL that databases share, over a small [`Dialect`]. Nothing here opens a connection.

mod design;
mod dialect;
mod quoting;
mod script;
mod template;
mod transactions;

pub use design::{
    create_index, create_table, default_clause, key_constraint, key_timings, lost_counters, parse_default,
    timing_clause,
};
pub use dialect::{Dialect, count_up_to, violation_queries};
pub use quoting::{literal, qualified, quote, quoted_list};
pub use script::{Flavour, Statement, statements};
pub use template::Template;
pub use transactions::{ScriptTransaction, TransactionEnd, split_transactions};

/// A PostgreSQL query for the checks that a script has off while its rows come in, with no semicolon.
///
/// It gives the oids `relation` and `domain`, of which one is 0, and the statements `switch_off` and `switch_on`.
pub const CALLING_CHECKS: &str = include_str!("calling_checks.sql");
