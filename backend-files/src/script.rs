//! One script that the source's own client restores. The source says how each part is spelt.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use dbsubset_engine::backend::{
    Capabilities, Design, Intent, Object, ObjectKind, SchemaPlan, Scribe, Source, Transfer, Value, locked,
};
use dbsubset_engine::{Error, ErrorKind, Result};
use dbsubset_model::Naming;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use itertools::Itertools;

use crate::target::{Layout, Load, blocking};

const FIRST_LINE: &str = "-- A subset, written by dbsubset. Restore it into an empty database.\n";

pub(crate) struct Script {
    scribe: Arc<dyn Scribe>,
    is_compressed: bool,
    /// The place of each object's definition in the source's own order.
    order: Mutex<HashMap<String, usize>>,
}

impl Script {
    pub(crate) fn new(source: &dyn Source, is_compressed: bool) -> Result<Self> {
        let scribe = source.scribe().ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, "its source's kind of database cannot be written as a script")
                .advise("Write `csv:DIR` or `sqlldr:DIR`.")
        })?;
        Ok(Self { scribe, is_compressed, order: Mutex::default() })
    }
}

#[async_trait]
impl Layout for Script {
    fn terms(&self, usual: Capabilities, source: &Naming) -> (Capabilities, Naming) {
        (Capabilities { orders_by_row_number: true, runs_commands: true, ..usual }, source.clone())
    }

    fn is_ours(&self, path: &Path) -> bool {
        let mut start = [0; FIRST_LINE.len()];
        let read = File::open(path).and_then(|mut file| {
            if self.is_compressed { GzDecoder::new(file).read_exact(&mut start) } else { file.read_exact(&mut start) }
        });
        read.is_ok() && start == FIRST_LINE.as_bytes()
    }

    async fn plan_schema(&self, _: Option<&Design>) -> Result<SchemaPlan> {
        let plan = self.scribe.plan_schema().await?;
        *locked(&self.order) = plan.objects.iter().map(|object| object.definition.on.clone()).zip(0..).collect();
        Ok(plan)
    }

    fn check(&self, intent: Intent<'_>) -> Result<()> {
        self.scribe.check(intent)
    }

    fn around_rows(&self, transfer: &Transfer) -> [String; 2] {
        self.scribe.around_rows(transfer)
    }

    fn rows(&self, transfer: &Transfer, rows: &[Vec<Value>], out: &mut Vec<u8>) -> Result<()> {
        self.scribe.rows(transfer, rows, out);
        Ok(())
    }

    async fn finish(&self, Load { tables, mut objects, commands, settled }: Load, draft: &Path) -> Result<()> {
        let order = std::mem::take(&mut *locked(&self.order));
        objects.sort_by_key(|object| (object.kind, object.stage, order.get(&object.definition.on)));
        let section = |is_late: bool| {
            let is_due = |object: &&Object| (object.kind != ObjectKind::Schema) == is_late;
            objects.iter().filter(is_due).map(|object| format!("{}\n", object.definition.on.trim())).join("")
        };
        let scripts = |is_late: bool| {
            commands.iter().filter(|it| it.1 == is_late).map(|(script, _)| format!("{script}\n;\n")).join("")
        };
        let settling = match &settled {
            Some((tables, counters)) => self.scribe.settle(tables, counters).await?,
            None => String::new(),
        };
        let [opening, closing] = self.scribe.frame();
        let (head, tail) = (
            [FIRST_LINE, &opening, &section(false), &scripts(false)].concat(),
            [section(true), settling, scripts(true), closing].concat(),
        );
        let (transfers, mut parts): (Vec<Transfer>, Vec<PathBuf>) = tables.into_iter().unzip();
        let attachments = draft.with_file_name("attachments");
        self.scribe
            .attachments(&transfers, &mut File::create_new(&attachments).map_err(|error| Error::writing(draft, error))?)
            .await?;
        parts.push(attachments);
        let (path, is_compressed) = (draft.to_owned(), self.is_compressed);
        blocking(draft, move || {
            let mut file = File::create_new(path)?;
            match is_compressed {
                true => join(&head, &parts, &tail, GzEncoder::new(&file, flate2::Compression::fast()))?
                    .finish()
                    .map(drop)?,
                false => join(&head, &parts, &tail, &mut file).map(drop)?,
            }
            file.sync_all()
        })
        .await
    }
}

fn join<W: Write>(head: &str, parts: &[PathBuf], tail: &str, mut out: W) -> io::Result<W> {
    out.write_all(head.as_bytes())?;
    for part in parts {
        io::copy(&mut io::BufReader::with_capacity(1 << 20, File::open(part)?), &mut out)?;
        std::fs::remove_file(part)?;
    }
    out.write_all(tail.as_bytes()).map(|()| out)
}
