//! Times a copy through the library beside a dump and restore of a database that already holds its result.
//!
//! Arguments pick comparisons by name, such as `sqlite` or `postgres/deep`. `ways` times each way of delivering rows
//! instead, `masks` each kind of mask, and `calls` each command beside its library call.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::print_stdout)]

mod calls;
mod ways;
mod workloads;

use std::process::Command;
use std::time::Instant;

use dbsubset::Subset;
use dbsubset_test_support::{Db, Engine, Server, output, program};
use tempfile::TempDir;
use workloads::Workload;

const ROUNDS: usize = 5;

fn sqlite3(db: &Db, script: &str) {
    output(Command::new("sqlite3").arg("-bail").arg(db.path()), script.as_bytes()).unwrap();
}

fn build<'s>(source: Db<'s>, engine: Engine, workload: &Workload) -> Db<'s> {
    let (folder, (tables, rest)) = (TempDir::new().unwrap(), workload.scripts(engine));
    (workload.write_files)(folder.path());
    let load = |file: std::fs::DirEntry| match engine {
        Engine::Postgres => format!("\\copy {} FROM '{}' CSV\n", file.file_name().display(), file.path().display()),
        Engine::Sqlite => format!(".import --csv '{}' {}\n", file.path().display(), file.file_name().display()),
    };
    let loads: String = folder.path().read_dir().unwrap().map(|file| load(file.unwrap())).collect();
    match engine {
        Engine::Postgres => source.created(&format!("{tables}\n{loads}{rest} RESET ROLE; VACUUM ANALYZE; CHECKPOINT")),
        Engine::Sqlite => {
            sqlite3(&source, &format!("PRAGMA cache_size = -500000; BEGIN; {tables}\n{loads}{rest} COMMIT;"));
            source
        }
    }
}

fn restore(answer: &Db, target: &Db, engine: Engine) {
    if engine == Engine::Sqlite {
        let pipe = r#"sqlite3 "$0" .dump | sqlite3 -bail "$1""#;
        output(Command::new("sh").args(["-c", pipe]).args([answer.path(), target.path()]), b"").unwrap();
        return;
    }
    let folder = TempDir::new().unwrap();
    output(program("pg_dump").args(["-Fd", "-j2", "-Z0", "--no-sync", &answer.target(), "-f"]).arg(folder.path()), b"")
        .unwrap();
    output(program("pg_restore").args(["-j2", "-d", &target.target()]).arg(folder.path()), b"").unwrap();
}

async fn seconds(work: impl Future<Output = ()>) -> f64 {
    let start = Instant::now();
    work.await;
    start.elapsed().as_secs_f64()
}

fn median(mut times: Vec<f64>) -> f64 {
    *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
}

async fn compare(server: &Server, engine: Engine, workload: &Workload) -> [f64; 3] {
    let missing = || if engine == Engine::Postgres { server.missing() } else { engine.missing() };
    let (source, answer) = (build(missing(), engine, workload), missing());
    let copy = async |target: &Db| {
        let job = Subset::of(source.source()).seed(workload.seed.0, workload.seed.1).copy_to(target.target());
        assert_eq!(job.replace(true).await.unwrap().rows(), workload.rows);
    };
    copy(&answer).await;
    let mut times = [(); 3].map(|()| Vec::new());
    for _ in 0..ROUNDS {
        let (restored, copied) = (missing().created(""), missing().created(""));
        times[0].push(seconds(async { restore(&answer, &restored, engine) }).await);
        times[1].push(seconds(copy(&copied)).await);
        times[2].push(seconds(copy(&copied)).await);
    }
    times.map(median)
}

#[tokio::main]
async fn main() {
    Command::new("sqlite3").arg("-version").output().expect("the comparison needs the sqlite3 program");
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let server = Server::start(&["shared_buffers=2GB", "max_wal_size=8GB"]);
    match wanted.first().map(String::as_str) {
        Some("ways") => return ways::deliveries(&server).await,
        Some("calls") => return calls::compare(&server).await,
        Some("masks") => return ways::masks().await,
        _ => {}
    }
    println!("{:16}{:>10}{:>10}{:>8}{:>10}{:>8}", "", "restore", "copy", "ratio", "replace", "ratio");
    for engine in Engine::ALL {
        for workload in workloads::all() {
            let name = format!("{engine:?}/{}", workload.name).to_lowercase();
            if wanted.is_empty() || wanted.iter().any(|word| name.contains(word)) {
                let [restore, copy, replace] = compare(&server, engine, &workload).await;
                println!(
                    "{name:16}{restore:>8.3} s{copy:>8.3} s{:>8.2}{replace:>8.3} s{:>8.2}",
                    copy / restore,
                    replace / restore
                );
            }
        }
    }
}
