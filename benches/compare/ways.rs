//! Times each way of delivering TPC-H's subset beside a plain copy, and each kind of mask.

use dbsubset::{CopyJob, MaskKind, Subset, Via};
use dbsubset_test_support::{Db, Engine, Server};
use tempfile::TempDir;

use crate::{ROUNDS, build, median, seconds, workloads};

const MASKS: [(&str, MaskKind); 5] = [
    ("customer.c_name", MaskKind::FullName),
    ("customer.c_address", MaskKind::Street),
    ("customer.c_phone", MaskKind::Phone),
    ("orders.o_clerk", MaskKind::Hash),
    ("orders.o_comment", MaskKind::Text),
];

/// Each way's times, in the order of their first round.
#[derive(Default)]
struct Times(Vec<(&'static str, Vec<f64>)>);

impl Times {
    async fn take<T>(&mut self, way: &'static str, work: impl IntoFuture<Output = dbsubset::Result<T>>) {
        let time = seconds(async { drop(work.await.unwrap()) }).await;
        match self.0.iter_mut().find(|it| it.0 == way) {
            Some((_, times)) => times.push(time),
            None => self.0.push((way, vec![time])),
        }
    }
}

pub(crate) async fn deliveries(server: &Server) {
    let workload = workloads::all().into_iter().find(|it| it.name == "tpch").unwrap();
    for engine in Engine::ALL {
        let missing = |engine: Engine| if engine == Engine::Postgres { server.missing() } else { engine.missing() };
        let (source, mut times) = (build(missing(engine), engine, &workload), Times::default());
        let subset = || {
            Subset::of(source.source()).seed(workload.seed.0, workload.seed.1).runner(dbsubset::runner().mask_key("k"))
        };
        let subset = || if engine == Engine::Postgres { subset().schema("public") } else { subset() };
        let to = |target: &Db| subset().copy_to(target.target());
        if engine == Engine::Postgres {
            let schema = source.schema_script().replace("public.", "dev.");
            source.run(&format!("SET ROLE app; CREATE SCHEMA dev; {schema}"));
        }
        for _ in 0..ROUNDS {
            let ([plain, masked, streamed, merged, loaded], other) = (
                [(); 5].map(|()| missing(engine).created("")),
                missing(Engine::ALL[usize::from(engine == Engine::Postgres)]).created(""),
            );
            times.take("copy", to(&plain)).await;
            times
                .take("five masks", MASKS.into_iter().fold(to(&masked), |job, (column, kind)| job.mask(column, kind)))
                .await;
            times.take("verify", to(&plain).verify()).await;
            times.take("--recreate", to(&plain).recreate(true).replace(true)).await;
            if engine == Engine::Postgres {
                let beside = |via: Via| to(&source).map_schema("public", "dev").via(via);
                for (way, via) in [("schema, direct", Via::Direct), ("schema, stream", Via::Stream)] {
                    source.run("SELECT 'TRUNCATE ' || string_agg('dev.' || tablename, ', ') FROM pg_tables WHERE schemaname = 'dev' \\gexec");
                    times.take(way, beside(via)).await;
                }
                streamed.add_link(&source, server.port);
                times.take("link", to(&streamed).via(Via::Link("production".into()))).await;
            } else {
                times.take("stream", to(&streamed).via(Via::Stream)).await;
            }
            merged.run(&if engine == Engine::Postgres {
                format!("SET ROLE app; {}", plain.schema_script())
            } else {
                plain.schema_script()
            });
            times.take("--merge, new rows", to(&merged).merge(true)).await;
            times.take("--merge, again", to(&merged).merge(true)).await;
            times
                .take(
                    "by work tables",
                    by_work_tables(&source, to(&loaded), if engine == Engine::Postgres { "public" } else { "work" }),
                )
                .await;
            times.take("other engine", to(&other)).await;
            times.take("verify across", to(&other).verify()).await;
            let folder = TempDir::new().unwrap();
            for (way, url) in [
                ("script", "{}/a.sql"),
                ("script, gzip", "{}/a.sql.gz"),
                ("csv", "csv:{}/csv"),
                ("sqlldr", "sqlldr:{}/ldr"),
            ] {
                times.take(way, subset().copy_to(url.replace("{}", folder.path().to_str().unwrap()))).await;
            }
        }
        let copy = median(times.0[0].1.clone());
        for (way, times) in times.0 {
            let time = median(times);
            println!("{:10}{way:20}{time:>8.3} s{:>8.2}", format!("{engine:?}"), time / copy);
        }
    }
}

async fn by_work_tables(source: &Db<'_>, job: CopyJob, schema: &str) -> dbsubset::Result<()> {
    let (runner, (extraction, loader)) = (dbsubset::runner(), job.into_sets());
    let mut tables = runner.work_tables(source.target(), schema).await?;
    tables.save("subset", &runner.extract(extraction).await?.1, true).await?;
    runner.load(tables.open("subset").await?, loader).await.map(drop)
}

/// The seconds that this process has spent on a processor. Linux counts them in hundredths.
fn processor_seconds() -> f64 {
    let status = std::fs::read_to_string("/proc/self/stat").unwrap();
    status
        .rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}

/// A dry run reads and masks every value, and writes nothing. One with the cheapest mask is the baseline.
pub(crate) async fn masks() {
    const VALUES: f64 = 4e6;
    let source = Engine::Sqlite.database(
        "CREATE TABLE t AS WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 4000000)
         SELECT '+49 30 ' || (10000000 + n) AS word, date(2440000 + n % 20000) AS day, n * 37 AS number FROM up",
    );
    let spent = async |column: &str, kind: &str| {
        let (target, start) = (Engine::Sqlite.missing(), processor_seconds());
        let subset = Subset::of(source.source()).everything().runner(dbsubset::runner().dry_run(true));
        subset.copy_to(target.target()).mask(column, kind.parse().unwrap()).await.unwrap();
        processor_seconds() - start
    };
    let baseline = spent("t.word", "redact").await;
    let words =
        ["hash", "email", "first-name", "full-name", "phone", "street", "city", "company", "uuid", "ip", "text"];
    for (column, kind) in words.map(|kind| ("t.word", kind)).into_iter().chain([
        ("t.day", "date-shift"),
        ("t.number", "noise"),
        ("t.number", "shape"),
    ]) {
        println!("{kind:12}{:>6.1} million values a second", VALUES / 1e6 / (spent(column, kind).await - baseline));
    }
}
