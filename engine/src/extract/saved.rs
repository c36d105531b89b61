//! An extraction that is kept for later loads, and the check that its rows are still what they were.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;

use dbsubset_model::{DatabaseUrl, ExtractionSet, Scheduler, SourceController, Table, TableName, write_whole};
use futures_util::future::try_join_all;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::extraction::Chosen;
use super::{Extraction, Node, Sources, Spot};
use crate::backend::{Filter, RowId, RowSet, Select, Value};
use crate::{Error, Result};

const FORMAT: &str = "dbsubset extraction";
const VERSION: u32 = 1;

/// The chosen rows of an extraction set, by id, with a hash of their values. It holds no password.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedExtraction {
    format: String,
    version: u32,
    controllers: Vec<SavedController>,
    tables: Vec<SavedTable>,
    lacks_seeds: bool,
    /// Pairs of columns, each as its controller, table and name.
    joins: Vec<[(usize, TableName, String); 2]>,
    gained: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SavedController {
    name: String,
    url: String,
    schemas: Vec<String>,
    excluded_schemas: Vec<String>,
    /// The URL with its password, for as long as it stays in memory.
    #[serde(skip)]
    live: Option<DatabaseUrl>,
}

/// Sets of numbers are roaring bitmaps in hexadecimal.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct SavedTable {
    controller: usize,
    name: TableName,
    /// Its columns and partitions, on which ids and positions depend.
    shape: Vec<String>,
    /// Its ids; or else, where ids do not last, a hash of each row's primary key. A key itself may be personal.
    ids: Option<String>,
    keys: Vec<String>,
    /// How many rows there are, and the sum of their hashes.
    digest: (u64, String),
    seed: u64,
    owned: u64,
    history: bool,
    /// The columns of each cut key, and the positions among the rows of those in which it is NULL.
    cuts: Vec<(Vec<usize>, String)>,
}

fn shape(table: &Table) -> Vec<String> {
    let columns = table.columns.iter().map(|column| format!("{} {}", column.name, column.native_type));
    columns.chain(table.partitions.iter().map(|partition| format!("partition {}", partition.name))).collect()
}

/// `bytes` is room to work in.
fn hash<'v>(id: RowId, values: impl IntoIterator<Item = &'v Value>, bytes: &mut Vec<u8>) -> u128 {
    bytes.clear();
    bytes.extend(id.to_le_bytes());
    values.into_iter().for_each(|value| value.encode(bytes));
    xxh3_128(bytes)
}

fn rows_of(text: &str) -> Result<RowSet> {
    hex::decode(text)
        .ok()
        .and_then(|bytes| RowSet::from_bytes(&bytes))
        .ok_or_else(|| Error::invalid("the saved extraction is damaged").advise("Extract again."))
}

/// The digest of some rows as they are now, and the hashes of their keys if their ids do not last.
async fn inspect(sources: &Sources, node: Node, rows: &RowSet) -> Result<((u64, String), Vec<u128>)> {
    let (table, lasting) = (sources.table(node), sources.source(node).has_lasting_ids(sources.locate(node).1));
    let (mut count, mut sum, mut keys, mut bytes) = (0, 0_u128, Vec::new(), Vec::new());
    let each = |id: RowId, values: Vec<Value>| {
        (count, sum) = (count + 1, sum.wrapping_add(hash(if lasting { id } else { 0 }, &values, &mut bytes)));
        keys.extend((!lasting).then(|| hash(0, identifying(table).iter().map(|&column| &values[column]), &mut bytes)));
    };
    sources.read(node, rows, &(0..table.columns.len()).collect_vec(), each).await?;
    Ok(((count, format!("{sum:032x}")), keys))
}

fn identifying(table: &Table) -> Vec<usize> {
    if table.primary_key.is_empty() { (0..table.columns.len()).collect() } else { table.primary_key.clone() }
}

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u32,
}

fn unreadable(place: &str, cause: &dyn std::fmt::Display) -> Error {
    Error::invalid(format!("{place}: {cause}")).advise("Name what `extract` saved.")
}

impl SavedExtraction {
    /// Reads a file that [`SavedExtraction::save`] wrote.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let place = path.as_ref().display().to_string();
        Self::from_json(&std::fs::read(&path).map_err(|error| unreadable(&place, &error))?, &place)
    }

    /// Fails if [`SavedExtraction::save`] would refuse this path, which is better known before the search.
    pub fn check_free(path: impl AsRef<Path>, replace: bool) -> Result<()> {
        let path = path.as_ref();
        let header = || serde_json::from_reader::<_, Header>(BufReader::new(File::open(path).ok()?)).ok();
        match path.metadata() {
            Ok(file) if !file.is_file() || file.len() > 0 && header().is_none_or(|it| it.format != FORMAT) => {
                Err(Error::refused(format!("{} exists, and is not a saved extraction", path.display()))
                    .advise("Name another file."))
            }
            Ok(_) if !replace => Err(Error::writing(path, std::io::ErrorKind::AlreadyExists.into())),
            _ => Ok(()),
        }
    }

    /// Writes it to a file. An earlier saved extraction is overwritten if `replace` is set, and no other file ever.
    pub fn save(&self, path: impl AsRef<Path>, replace: bool) -> Result<()> {
        Self::check_free(&path, replace)?;
        write_whole(path.as_ref(), self.to_json()?.as_bytes(), replace)
            .map_err(|error| Error::writing(path.as_ref(), error))
    }

    pub(super) fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|error| Error::failed(format!("cannot save the extraction: {error}")))
    }

    pub(super) fn from_json(bytes: &[u8], place: &str) -> Result<Self> {
        match serde_json::from_slice(bytes) {
            Ok(Header { format, version: VERSION }) if format == FORMAT => {
                serde_json::from_slice(bytes).map_err(|error| unreadable(place, &error))
            }
            Ok(Header { format, version }) if format == FORMAT => {
                Err(unreadable(place, &format!("its format version, {version}, needs a later dbsubset")))
            }
            _ => Err(unreadable(place, &"it is not a saved extraction, or not a whole one")),
        }
    }

    /// Makes its first source the database at this URL, for when the saved one lacks a password or has moved.
    pub fn reached_by(mut self, source: impl Into<DatabaseUrl>) -> Self {
        if let Some(first) = self.controllers.first_mut() {
            first.live = Some(source.into());
        }
        self
    }

    pub(crate) async fn capture(
        set: &ExtractionSet,
        sources: &Sources,
        scheduler: &Scheduler,
        extraction: &Extraction,
    ) -> Result<Self> {
        let mut tables = Vec::new();
        for (node, chosen) in extraction.tables.iter().enumerate().filter(|(_, chosen)| !chosen.rows.is_empty()) {
            tables.push(async move {
                let (digest, keys) = scheduler.operation(inspect(sources, node, &chosen.rows)).await?;
                let positions = |cut: &RowSet| {
                    (0..)
                        .zip(chosen.rows.iter())
                        .filter(|(_, id)| cut.contains(*id))
                        .map(|(at, _)| at)
                        .collect::<RowSet>()
                };
                let cuts = chosen
                    .cuts
                    .iter()
                    .map(|(columns, cut)| (columns.clone(), hex::encode(positions(cut).to_bytes())))
                    .collect();
                let (table, ids) = (sources.table(node), keys.is_empty().then(|| hex::encode(chosen.rows.to_bytes())));
                let (controller, name, Chosen { seed, owned, history, .. }) =
                    (sources.locate(node).0, table.name.clone(), chosen);
                Ok::<_, Error>(SavedTable {
                    controller,
                    name,
                    shape: shape(table),
                    ids,
                    keys: keys.iter().map(|hash| format!("{hash:032x}")).collect(),
                    digest,
                    seed: *seed,
                    owned: *owned,
                    history: *history,
                    cuts,
                })
            });
        }
        let controller = |it: &SourceController| SavedController {
            name: it.name.clone(),
            url: it.url.for_file(),
            schemas: it.schemas.include.clone(),
            excluded_schemas: it.schemas.exclude.clone(),
            live: Some(it.url.clone()),
        };
        let name = |(node, column): Spot| {
            (sources.locate(node).0, sources.table(node).name.clone(), sources.table(node).columns[column].name.clone())
        };
        let (controllers, tables) = (set.controllers.iter().map(controller).collect(), try_join_all(tables).await?);
        Ok(Self {
            format: FORMAT.to_owned(),
            version: VERSION,
            controllers,
            tables,
            lacks_seeds: extraction.lacks_seeds,
            joins: extraction.joins.iter().map(|pair| pair.map(name)).collect(),
            gained: extraction.gained.clone(),
        })
    }

    /// A set that opens the same sources, and has no rules.
    pub(crate) fn controllers(&self) -> Result<ExtractionSet> {
        let mut set = ExtractionSet::default();
        for it in &self.controllers {
            let url =
                it.live.clone().map_or_else(|| DatabaseUrl::from(&it.url).expand(), Ok).map_err(Error::invalid)?;
            let mut controller = SourceController::new(&it.name, url);
            (controller.schemas.include, controller.schemas.exclude) =
                (it.schemas.clone(), it.excluded_schemas.clone());
            set.controllers.push(controller);
        }
        Ok(set)
    }

    pub(crate) async fn pin(&self, sources: &Sources) -> Result<()> {
        let mut marked = vec![false; sources.node_count()];
        for table in &self.tables {
            marked[table.node(sources)?] = true;
        }
        // Telling a source's orphans from others takes a look at the parents.
        for (controller, source) in sources.list.iter().enumerate() {
            let keys = source
                .catalogue()
                .keys()
                .map(|(_, key)| [&key.child, &key.parent].map(|end| sources.node(controller, end.table())));
            keys.filter(|[child, _]| marked[*child])
                .collect_vec()
                .into_iter()
                .for_each(|[_, parent]| marked[parent] = true);
        }
        sources.pin(&marked).await
    }

    pub(crate) async fn restore(&self, sources: &Sources, scheduler: &Scheduler) -> Result<Extraction> {
        let mut tables = (0..sources.node_count()).map(|_| Chosen::default()).collect_vec();
        let restoring = self.tables.iter().map(|table| scheduler.operation(table.restore(sources))).collect_vec();
        try_join_all(restoring).await?.into_iter().for_each(|(node, chosen)| tables[node] = chosen);
        let find = |(controller, table, column): &(usize, TableName, String)| {
            let catalogue = sources.list.get(*controller)?.catalogue();
            let table = catalogue.find(table)?.table;
            Some((sources.node(*controller, table), catalogue.find_column(table, column)?))
        };
        let joins = self.joins.iter().filter_map(|[near, far]| Some([find(near)?, find(far)?])).collect();
        Ok(Extraction { tables, lacks_seeds: self.lacks_seeds, joins, gained: self.gained.clone() })
    }
}

impl SavedTable {
    fn stale(&self, cause: &str) -> Error {
        Error::refused(format!("the extraction is stale: {cause}")).in_table(&self.name).advise("Extract again.")
    }

    fn node(&self, sources: &Sources) -> Result<Node> {
        let catalogue = sources.list.get(self.controller).map(|source| source.catalogue());
        let found = catalogue
            .and_then(|catalogue| catalogue.find(&self.name).filter(|it| shape(&catalogue[it.table]) == self.shape));
        found
            .map(|it| sources.node(self.controller, it.table))
            .ok_or_else(|| self.stale("the table is gone, or has other columns or partitions"))
    }

    async fn restore(&self, sources: &Sources) -> Result<(Node, Chosen)> {
        let node = self.node(sources)?;
        let mut by_key = vec![0; self.keys.len()];
        if !self.keys.is_empty() {
            let hashes = self.keys.iter().filter_map(|text| u128::from_str_radix(text, 16).ok());
            let (mut wanted, all) =
                (hashes.zip(0..).into_group_map(), Select::new(sources.locate(node).1, Filter::All));
            let place = |id, key: Vec<Value>| {
                wanted
                    .get_mut(&hash(0, &key, &mut Vec::new()))
                    .and_then(Vec::pop)
                    .into_iter()
                    .for_each(|at: usize| by_key[at] = id)
            };
            sources
                .read(node, &sources.readable(node)?.select(all).await?, &identifying(sources.table(node)), place)
                .await?;
        }
        let rows = self.ids.as_deref().map_or_else(|| Ok(by_key.iter().copied().collect()), rows_of)?;
        if inspect(sources, node, &rows).await?.0 != self.digest || self.seed > self.owned || self.owned > rows.len() {
            return Err(self.stale("a chosen row has changed, moved or gone"));
        }
        let mut cuts = Vec::new();
        for (columns, positions) in &self.cuts {
            let (positions, in_order) =
                (rows_of(positions)?, self.ids.iter().flat_map(|_| rows.iter()).chain(by_key.iter().copied()));
            cuts.push((
                columns.clone(),
                (0..).zip(in_order).filter(|(at, _)| positions.contains(*at)).map(|(_, id)| id).collect(),
            ));
        }
        let Self { seed, owned, history, .. } = *self;
        Ok((node, Chosen { rows: Arc::new(rows), seed, owned, history, cuts, is_whole: false }))
    }
}
