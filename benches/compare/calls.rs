//! Times each command beside its library call, on a tiny and a large database. It needs a release build of the binary.

use std::path::Path;
use std::process::Command;

use dbsubset::model::SetFile;
use dbsubset::report::Recorder;
use dbsubset::{Result, SavedExtraction, Subset, runner};
use dbsubset_test_support::{Engine, Server, output};
use tempfile::TempDir;

use crate::{ROUNDS, build, median, seconds, workloads};

const COMMANDS: [&str; 11] =
    ["init", "check", "refresh", "scan", "plan", "why", "report", "copy", "verify", "extract", "load"];

/// A source and a target, and the folder that has their sets.
struct Job<'j> {
    source: String,
    target: String,
    seed: (&'j str, &'j str),
    folder: &'j Path,
}

impl Job<'_> {
    async fn by_library(&self, command: &str) -> Result<()> {
        let [extraction, loader, saved, page] =
            ["extraction.xml", "loader.xml", "saved.json", "page.html"].map(|name| self.folder.join(name));
        let subset = || Subset::of(&self.source).seed(self.seed.0, self.seed.1);
        let job = || subset().copy_to(&self.target).replace(true);
        let (rows, load) = job().into_sets();
        match command {
            "init" => runner().init(rows, load, self.folder).await?.iter().for_each(|file| file.save().unwrap()),
            "check" => assert!(runner().check(&SetFile::open(extraction)?).await?.is_empty()),
            "refresh" => {
                drop(runner().refresh(Some(&mut SetFile::open(extraction)?), Some(&mut SetFile::open(loader)?)).await?)
            }
            "scan" => drop(subset().scan().await?),
            "plan" => drop(subset().plan().await?),
            "why" => drop(subset().why(self.seed.0, self.seed.1).await?),
            "report" => {
                drop(Recorder::default().write(page).run(runner(), async |runner| runner.plan(rows).await).await?)
            }
            "copy" => drop(job().await?),
            "verify" => assert!(job().verify().await?.is_equal()),
            "extract" => runner().extract(rows).await?.1.save(saved, true)?,
            _ => drop(runner().load(SavedExtraction::open(saved)?, load).await?),
        }
        Ok(())
    }

    fn by_binary(&self, command: &str) {
        let (rows, to) = (["--from", &self.source, "--where", self.seed.0, self.seed.1], ["--to", &self.target]);
        let words: &[&[&str]] = match command {
            "init" => &[&rows, &to, &["--replace", "--out", "."]],
            "check" => &[&["extraction.xml"]],
            "refresh" => &[&["extraction.xml", "loader.xml"]],
            "scan" => &[&rows[..2]],
            "plan" => &[&rows],
            "why" => &[&rows, &["--row"], &rows[3..]],
            "report" => &[&rows, &["--out", "page.html"]],
            "copy" => &[&rows, &to, &["--replace"]],
            "verify" => &[&rows, &to],
            "extract" => &[&["extraction.xml", "--save", "saved.json", "--replace"]],
            _ => &[&["loader.xml", "--extraction", "saved.json"]],
        };
        let binary = concat!(env!("CARGO_MANIFEST_DIR"), "/target/release/dbsubset");
        output(Command::new(binary).current_dir(self.folder).arg(command).args(words.concat()), b"").unwrap();
    }
}

pub(crate) async fn compare(server: &Server) {
    let (tpch, shop) = (workloads::all().into_iter().find(|it| it.name == "tpch").unwrap(), Engine::Sqlite.missing());
    dbsubset::demo::create_shop(&shop.path()).await.unwrap();
    println!("{:26}{:>10}{:>10}", "", "library", "command");
    for engine in Engine::ALL {
        let missing = || if engine == Engine::Postgres { server.missing() } else { engine.missing() };
        let tiny = missing();
        Subset::of(shop.source()).everything().copy_to(tiny.target()).await.unwrap();
        for (name, source, seed) in
            [("demo", tiny, ("customer", "country = 'DE'")), ("tpch", build(missing(), engine, &tpch), tpch.seed)]
        {
            let (target, folder) = (missing(), TempDir::new().unwrap());
            let job = Job { source: source.target(), target: target.target(), seed, folder: folder.path() };
            for command in COMMANDS {
                let mut times = [Vec::new(), Vec::new()];
                for _ in 0..ROUNDS {
                    times[0].push(seconds(async { job.by_library(command).await.unwrap() }).await);
                    times[1].push(seconds(async { job.by_binary(command) }).await);
                }
                let [library, binary] = times.map(median);
                println!("{:26}{library:>8.3} s{binary:>8.3} s", format!("{engine:?}/{name} {command}"));
            }
        }
    }
}
