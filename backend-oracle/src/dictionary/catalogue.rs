//! The dictionary in the engine's terms.

use dbsubset_model::{Catalogue, Column, DanglingKey, ForeignKey, Index, KeyEnd, Table, TableId};

use super::{ColumnDef, Dictionary, Rule, Supply, TableDef};
use crate::site::Site;

impl Dictionary {
    /// Tables and columns have the same positions in both.
    pub(crate) fn catalogue(&self, site: &Site) -> Catalogue {
        let mut catalogue = Catalogue::new(site.naming(), self.tables.iter().map(|it| table(it, site)).collect());
        for (at, table) in self.tables.iter().enumerate() {
            for (key, parent) in table.foreign_keys() {
                let Some(columns) = table.positions(&key.columns) else { continue };
                let child = KeyEnd { relation: TableId(at).into(), columns };
                let far = catalogue.find(&parent.table).and_then(|relation| {
                    Some(KeyEnd { relation, columns: self.tables[relation.table.0].positions(&parent.columns)? })
                });
                match far.filter(|far| far.columns.len() == child.columns.len()) {
                    Some(parent) => {
                        catalogue.add_key(ForeignKey { name: key.name.clone(), child, parent, not_valid: !key.holds() })
                    }
                    None => catalogue.add_dangling_key(DanglingKey { child, parent: parent.table.clone() }),
                }
            }
        }
        catalogue
    }
}

fn table(definition: &TableDef, site: &Site) -> Table {
    let mut table = Table::new(definition.name.clone(), definition.columns.iter().map(column).collect());
    let primary = definition.primary_key().filter(|key| key.holds());
    table.primary_key = primary.and_then(|key| definition.positions(&key.columns)).unwrap_or_default();
    for index in definition.indexes.iter().filter(|index| index.is_plain() && index.status != "UNUSABLE") {
        // The index of a deferrable key is not unique itself.
        let unique = index.is_unique
            || definition.constraints.iter().any(|key| {
                matches!(key.rule, Rule::Primary | Rule::Unique) && key.holds() && key.columns == index.columns
            });
        let columns = definition.positions(&index.columns);
        table.indexes.extend(columns.map(|columns| Index { name: index.name.name.clone(), columns, unique }));
    }
    table.obstacle =
        definition.policy.as_ref().filter(|_| !site.privileges.contains("EXEMPT ACCESS POLICY")).map(|policy| {
            format!("the policy {policy} may hide rows of it; GRANT EXEMPT ACCESS POLICY to {}", site.user)
        });
    table
}

fn column(definition: &ColumnDef) -> Column {
    let data_type = &definition.data_type;
    let mut column = Column::new(&definition.name, data_type.neutral.clone(), &data_type.declared);
    column.nullable = definition.nullable;
    column.ignores_padding = ["CHAR(", "NCHAR("].iter().any(|it| data_type.declared.starts_with(it));
    column.has_default = matches!(definition.supply, Supply::Default { .. } | Supply::Identity { .. });
    column.generated = matches!(definition.supply, Supply::Virtual(_));
    column
}
