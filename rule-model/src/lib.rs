//! What a dbsubset job is made of: extraction sets, loader sets, the structure of a database, and the scheduler
//! that runs a set's rules block by block. Nothing here opens a connection.

mod catalogue;
mod column;
mod extraction_rule;
mod extraction_set;
mod key_list;
mod loader_set;
mod loading;
mod lookup;
mod manager;
mod mask;
mod name;
mod rule;
mod schedule;
mod structure;
mod text;
mod url;
mod xml;

pub use catalogue::{Catalogue, DanglingKey, ForeignKey, Index, KeyEnd, KeyId, Partition, Relation, Table, TableId};
pub use column::{Column, ColumnType, TextTest};
pub use extraction_rule::{Cap, Expectation, ExtractionRule, Limits, Reach, Sample, Selector, Stage, TableToTable};
pub use extraction_set::{Budget, ExtractionSet, SchemaScope, SourceController};
pub use key_list::{KeyList, KeyListError, Keys};
pub use loader_set::{LoaderRule, LoaderSet, TargetController};
pub use loading::{Loading, NewValue, Transform, Via};
pub use lookup::{NameError, nearest};
pub use manager::{Listed, Manager, Switch, Task};
pub use mask::{MaskKind, MaskRule};
pub use name::{Case, Naming, TableName, mentions};
pub use rule::{Block, Command, Rule, RuleLabel};
pub use schedule::{Cancelled, Lock, Scheduler, run_graph};
pub use structure::{Fact, Structure};
pub use text::{read_text, write_whole};
pub use url::DatabaseUrl;
pub use xml::{Fault, Faults, Set, SetFile, xsd};
