//! Recognises the tables in which migration tools record what they have applied.

use dbsubset_model::{Catalogue, TableId};

const NAMES: &[&str] = &[
    "__diesel_schema_migrations",
    "__drizzle_migrations",
    "__efmigrationshistory",
    "_prisma_migrations",
    "_sqlx_migrations",
    "alembic_version",
    "ar_internal_metadata",
    "atlas_schema_revisions",
    "databasechangelog",
    "databasechangeloglock",
    "django_migrations",
    "doctrine_migration_versions",
    "flyway_schema_history",
    "goose_db_version",
    "gorp_migrations",
    "knex_migrations",
    "knex_migrations_lock",
    "kysely_migration",
    "kysely_migration_lock",
    "mikro_orm_migrations",
    "pgmigrations",
    "refinery_schema_history",
    "schema_migrations",
    "schema_version",
    "seaql_migrations",
    "sequelizemeta",
];

/// An application may have a `migrations` table of its own, so Laravel's and TypeORM's are known by their columns.
const MIGRATIONS_COLUMNS: [[&str; 3]; 2] = [["id", "migration", "batch"], ["id", "timestamp", "name"]];

/// Whether a table is a migration history. One that has a foreign key, or is referenced by one, is data.
pub(crate) fn is_migration_history(catalogue: &Catalogue, table: TableId) -> bool {
    let name = catalogue[table].name.name.to_ascii_lowercase();
    let columns = || catalogue[table].columns.iter().filter(|column| !column.hidden).map(|column| column.name.as_str());
    let known = NAMES.contains(&name.as_str())
        || name == "migrations" && MIGRATIONS_COLUMNS.iter().any(|expected| columns().eq(*expected));
    known && catalogue.keys().all(|(_, key)| key.child.table() != table && key.parent.table() != table)
}
