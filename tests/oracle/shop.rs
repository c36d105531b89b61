//! A shop in two schemas, with a cycle across them, a composite key, an index-organized table and LOBs.

use dbsubset::{CopyJob, Subset};

use crate::server::{Server, Session, User};

/// What any source needs, and what gives it an SCN.
pub(crate) const READING: &[&str] = &["SELECT ANY TABLE", "SELECT ANY SEQUENCE"];
pub(crate) const FLASHBACK: &[&str] = &["SELECT ANY DICTIONARY", "FLASHBACK ANY TABLE"];
/// What it takes to create and load other users' schemas.
const LOADING: &[&str] = &[
    "CREATE ANY TABLE",
    "ALTER ANY TABLE",
    "DROP ANY TABLE",
    "INSERT ANY TABLE",
    "UPDATE ANY TABLE",
    "DELETE ANY TABLE",
    "CREATE ANY INDEX",
    "ALTER ANY INDEX",
    "CREATE ANY SEQUENCE",
    "ALTER ANY SEQUENCE",
    "DROP ANY SEQUENCE",
    "ALTER ANY TRIGGER",
    "GRANT ANY OBJECT PRIVILEGE",
    "CREATE DATABASE LINK",
];

/// Each table, with the rows that the customer Zoë brings.
const EXPECTED: [(&str, &str); 6] = [
    ("{crm}.region", "id IN (1, 2)"),
    ("{crm}.customer", "id IN (1, 2, 3)"),
    ("{sales}.orders", "id IN (20, 21, 30)"),
    ("{sales}.item", "order_id IN (20, 21)"),
    ("{sales}.parcel", "order_id IN (20, 21) AND n IS NOT NULL"),
    ("{sales}.tag", "order_id IN (20, 21)"),
];

/// Two schemas, and a third user who reads or loads them.
pub(crate) struct Shop<'s> {
    pub(crate) crm: User<'s>,
    pub(crate) sales: User<'s>,
    pub(crate) user: User<'s>,
    pub(crate) db: Session,
}

impl<'s> Shop<'s> {
    fn bare(server: &'s Server, privileges: &[&[&str]]) -> Self {
        let user = server.user("USER", &privileges.concat());
        Self { crm: server.user("CRM", &[]), sales: server.user("SALES", &[]), user, db: server.administrator() }
    }

    /// One order has so many items.
    pub(crate) fn source(server: &'s Server, items: u32, privileges: &[&[&str]]) -> Self {
        let shop = Self::bare(server, privileges).with_tables();
        shop.run(&include_str!("shop_rows.sql").replace("{items}", &items.to_string()));
        let (notes, photo) =
            ("größer als 32 kB 🙂 ".repeat(5_000), (0..=255).cycle().take(100_000).collect::<Vec<u8>>());
        let sql = shop.spell("UPDATE {crm}.customer SET notes = :1, photo = :2 WHERE id = 2");
        shop.db.0.execute(&sql, &[&notes, &photo]).unwrap();
        shop.db.0.commit().unwrap();
        shop
    }

    pub(crate) fn empty(server: &'s Server) -> Self {
        Self::bare(server, &[READING, &["FLASHBACK ANY TABLE"], LOADING])
    }

    /// The same schemas in another database, with no tables.
    pub(crate) fn namesake<'o>(&self, other: &'o Server) -> Shop<'o> {
        let [crm, sales] = [&self.crm, &self.sales].map(|schema| other.user_named(&schema.name, &[]));
        Shop { crm, sales, user: other.user("USER", &[READING, LOADING].concat()), db: other.administrator() }
    }

    pub(crate) fn with_tables(self) -> Self {
        self.run(include_str!("shop.sql"));
        self
    }

    pub(crate) fn spell(&self, sql: &str) -> String {
        sql.replace("{crm}", &self.crm.name).replace("{sales}", &self.sales.name)
    }

    #[track_caller]
    pub(crate) fn run(&self, script: &str) {
        self.db.run(&self.spell(script));
    }

    #[track_caller]
    pub(crate) fn list(&self, sql: &str) -> String {
        self.db.list(&self.spell(sql))
    }

    pub(crate) fn subset(&self) -> Subset {
        Subset::of(self.user.url()).schema(&self.crm.name).schema(&self.sales.name).threads(2)
    }

    pub(crate) fn zoe(&self) -> Subset {
        self.subset().seed("customer", "name = 'Zoë'")
    }

    /// A job that loads a subset of `source` into these schemas, in the same database.
    pub(crate) fn job(&self, source: &Shop, subset: Subset) -> CopyJob {
        let job = subset.copy_to(self.user.url());
        job.map_schema(&source.crm.name, &self.crm.name).map_schema(&source.sales.name, &self.sales.name)
    }

    /// It holds Zoë's rows of `source`, value for value, and no others.
    #[track_caller]
    pub(crate) fn assert_has_zoe_of(&self, source: &Shop) {
        for (table, condition) in EXPECTED {
            let expected = source.db.rows(&source.spell(&format!("SELECT * FROM {table} WHERE {condition}")));
            assert!(!expected.is_empty(), "{table}");
            assert!(self.db.rows(&self.spell(&format!("SELECT * FROM {table}"))) == expected, "{table} differs");
        }
        assert_eq!(self.list("SELECT id FROM {crm}.customer WHERE notes IS NOT NULL AND photo IS NOT NULL"), "1,2");
    }

    /// The state of every definition, and whatever a load has left in its user's schema.
    pub(crate) fn definitions(&self) -> Vec<String> {
        let queries = [
            "SELECT table_name, iot_type FROM all_tables WHERE iot_type = 'IOT' AND owner",
            "SELECT table_name, column_name, data_type, data_precision, data_scale, char_length, nullable, virtual_column \
             FROM all_tab_cols WHERE owner",
            "SELECT constraint_name, status, validated, delete_rule FROM all_constraints WHERE generated = 'USER NAME' AND owner",
            "SELECT index_name, status FROM all_indexes WHERE index_type = 'NORMAL' AND owner",
            "SELECT trigger_name, status FROM all_triggers WHERE owner",
            "SELECT table_name, generation_type FROM all_tab_identity_cols WHERE owner",
        ];
        let owners = [&self.crm, &self.sales, &self.user].map(|user| &user.name[..]).join("', '");
        queries.iter().flat_map(|query| self.db.rows(&format!("{query} IN ('{owners}')"))).collect()
    }
}
