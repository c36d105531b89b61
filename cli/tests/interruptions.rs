//! The binary under real signals and concurrent writes. `SOAK_RUNS` sets how many runs are cut short.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use dbsubset_test_support::{Db, Engine, Proxy, Server, program};

const TOOL: &str = env!("CARGO_BIN_EXE_dbsubset");
/// Whatever the moment, an account's balance is the sum of its entries, and each has twenty.
const IS_TRUE_AT_ONE_MOMENT: &str =
    "SELECT count(*) FROM account a JOIN (SELECT account_id, sum(amount) AS total, count(*) AS entries
    FROM entry GROUP BY account_id) e ON e.account_id = a.id WHERE balance = total AND entries = 20";

fn bank(engine: Engine) -> Db<'static> {
    let numbers = |count| {
        format!(
            "(WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n + 1 < {count}) SELECT n FROM up) numbers"
        )
    };
    let (mode, trigger) = match engine {
        Engine::Postgres => (
            "",
            "CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; CREATE TRIGGER t AFTER INSERT ON entry EXECUTE FUNCTION nothing()",
        ),
        Engine::Sqlite => ("PRAGMA journal_mode = WAL;", "CREATE TRIGGER t AFTER INSERT ON entry BEGIN SELECT 1; END"),
    };
    engine.database(&format!(
        "{mode} CREATE TABLE account (id integer PRIMARY KEY, balance integer); CREATE TABLE entry (id integer PRIMARY KEY, account_id integer REFERENCES account, amount integer);
         INSERT INTO account SELECT n, 0 FROM {}; INSERT INTO entry SELECT n, n % 2000, 0 FROM {}; CREATE INDEX by_account ON entry (account_id); {trigger}",
        numbers(2000),
        numbers(40_000)
    ))
}

fn write_until(source: &Db, stop: &AtomicBool) {
    let (mut session, mut rng) = (source.session(), fastrand::Rng::with_seed(1));
    while !stop.load(Ordering::Relaxed) {
        let (id, amount) = (rng.u32(..40_000), rng.u32(1..9));
        session.run(&format!(
            "BEGIN; UPDATE account SET balance = balance + {amount} - (SELECT amount FROM entry WHERE id = {id}) WHERE id = {id} % 2000;
             DELETE FROM entry WHERE id = {id}; INSERT INTO entry VALUES ({id}, {id} % 2000, {amount}); COMMIT"
        ));
        if id % 100 == 0 && matches!(source, Db::Postgres(..)) {
            session.run("VACUUM entry");
        }
        thread::sleep(Duration::from_millis(2));
    }
}

struct SetOnDrop<'f>(&'f AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn get_run_count() -> usize {
    std::env::var("SOAK_RUNS").map_or(15, |runs| runs.parse().unwrap())
}

fn send_signal(signal: &str, process: &Child) {
    Command::new("sh").args(["-c", &format!("kill {signal} {}", process.id())]).status().unwrap();
}

fn soak(engine: Engine) {
    let runs = get_run_count();
    let (source, stop, mut rng) = (bank(engine), AtomicBool::new(false), fastrand::Rng::with_seed(2));
    let schema = source.schema();
    let copy = |target: &Db, replace: bool| {
        let mut command = Command::new(TOOL);
        command.args([
            "copy",
            "--from",
            &source.source(),
            "--to",
            &target.target(),
            "--where",
            "account",
            "id % 2 = 0",
        ]);
        command.args(replace.then_some("--replace")).stdout(Stdio::null()).stderr(Stdio::piped());
        command
    };
    let finish = |target: &Db, replace| {
        let done = copy(target, replace).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        assert_eq!((target.run(IS_TRUE_AT_ONE_MOMENT), target.schema()), ("1000".to_owned(), schema.clone()));
    };
    thread::scope(|scope| {
        let _stop = SetOnDrop(&stop);
        scope.spawn(|| write_until(&source, &stop));
        let (full, start) = (engine.missing(), Instant::now());
        assert!(copy(&full, false).status().unwrap().success());
        let (whole_run, mut cut_short) = (start.elapsed(), 0);
        for run in 0..runs {
            let fresh = if run % 4 == 0 { engine.missing() } else { engine.database("") };
            let (target, replace) = if run % 2 == 0 { (&fresh, false) } else { (&full, true) };
            let (child, signal) = (copy(target, replace).spawn().unwrap(), ["-INT", "-TERM", "-KILL"][run % 3]);
            thread::sleep(whole_run.mul_f64(rng.f64()));
            send_signal(signal, &child);
            let done = child.wait_with_output().unwrap();
            let message = String::from_utf8_lossy(&done.stderr);
            assert!(matches!(done.status.code(), None | Some(0 | 130)), "run {run}: {message}");
            cut_short += usize::from(!done.status.success());
            if done.status.code() == Some(130) {
                assert!(message.contains("target") && !message.contains("partly loaded"), "{message}");
                assert!(!replace || target.schema() == schema);
            }
            // A target that looks complete must be.
            let looks_complete =
                target.exists() && target.schema() == schema && target.run("SELECT count(*) FROM account") != "0";
            assert!(!looks_complete || target.run(IS_TRUE_AT_ONE_MOMENT) == "1000", "run {run}");
            finish(target, replace || looks_complete);
        }
        assert!(cut_short > 0);
    });
}

#[test]
fn postgres_loses_nothing_when_killed_at_random() {
    soak(Engine::Postgres);
}

#[test]
fn sqlite_loses_nothing_when_killed_at_random() {
    soak(Engine::Sqlite);
}

/// The number of the source's accounts and entries in the target, and the sum of those accounts' parities.
const LOADED_ROWS: &str =
    "SELECT count(*), (SELECT count(*) FROM entry WHERE id < 1000000), sum(id % 2) FROM account WHERE id < 1000000";

fn describe_loaded_rows(parity: usize) -> String {
    format!("1000|20000|{}", parity * 1000)
}

/// Interrupts `--replace` runs, each of the half of the accounts that the target lacks, beside a reader and a writer.
fn soak_replace(engine: Engine, script: Option<&str>) {
    let (source, target, directory) = (bank(engine), engine.missing(), tempfile::tempdir().unwrap());
    let (proxy, script_path) = (Proxy::start(Server::shared().port), directory.path().join("after.sql"));
    let start_copy = |parity: usize| {
        let mut command = Command::new(TOOL);
        command.args([
            "copy",
            "--replace",
            "--from",
            &proxy.redirect(&source.source()),
            "--to",
            &proxy.redirect(&target.target()),
        ]);
        command.args(["--where", "account", &format!("id % 2 = {parity}")]).arg("--after").arg(&script_path);
        command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    fs::write(&script_path, script.unwrap_or("SELECT 1")).unwrap();
    assert!(start_copy(1).wait().unwrap().success());
    let start = Instant::now();
    assert!(start_copy(0).wait().unwrap().success());
    let (mut duration, schema, mut rng) = (start.elapsed(), target.schema(), fastrand::Rng::with_seed(3));
    // The accounts that the writer has committed since the last load that did.
    let (written_ids, stop) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    thread::scope(|scope| {
        let _stop = SetOnDrop(&stop);
        scope.spawn(|| {
            for id in (1_000_000..).take_while(|_| !stop.load(Ordering::Relaxed)) {
                let mut ids = written_ids.lock().unwrap();
                ids.extend(
                    target.try_run(&format!("INSERT INTO account VALUES ({id}, 0)")).ok().map(|_| id.to_string()),
                );
                drop(ids);
                thread::sleep(Duration::from_millis(10));
            }
        });
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                let rows = target.try_run(LOADED_ROWS).ok();
                // Only a load in one transaction hides its progress.
                assert!(
                    script.is_some()
                        || rows.as_ref().is_none_or(|rows| [0, 1].map(describe_loaded_rows).contains(rows)),
                    "{rows:?}"
                );
                thread::sleep(Duration::from_millis(10));
            }
        });
        let (mut parity, mut uncommitted_count) = (0, 0);
        for run in 0..get_run_count() {
            let child = start_copy(1 - parity);
            thread::sleep(duration.mul_f64(rng.f64() * 1.5));
            match run % 3 {
                0 if engine == Engine::Postgres => proxy.cut_connections(),
                1 => send_signal("-HUP", &child),
                _ => send_signal("-KILL", &child),
            }
            let done = child.wait_with_output().unwrap();
            let message = format!("run {run}: {}: {}", done.status, String::from_utf8_lossy(&done.stderr));
            let mut ids = written_ids.lock().unwrap();
            if script.is_some() && (done.status.code().is_none() || message.contains("repair")) {
                let repair = Command::new(TOOL).args(["repair", "--to", &target.target()]).output().unwrap();
                assert!(repair.status.success(), "{message}{}", String::from_utf8_lossy(&repair.stderr));
            }
            let rows = target.run(LOADED_ROWS);
            let is_committed = rows == describe_loaded_rows(1 - parity);
            assert!(
                (is_committed || rows == describe_loaded_rows(parity)) && target.schema() == schema,
                "{rows} after {message}"
            );
            let is_reported = done.status.success() || message.contains("The load is committed");
            assert!(done.status.code().is_none() || is_reported == is_committed, "{message}");
            let present = target.run("SELECT id FROM account WHERE id >= 1000000 ORDER BY id");
            // About one run in five commits, whatever the machine's load, so the interruptions reach every phase.
            duration = duration.mul_f64(if is_committed { 0.85 } else { 1.04 });
            if is_committed {
                (parity, *ids) = (1 - parity, present.lines().map(str::to_owned).collect());
            } else {
                assert_eq!(present, ids.join("\n"), "{message}");
                uncommitted_count += 1;
            }
        }
        assert!(uncommitted_count > 0);
        println!("{engine:?}, {script:?}: {uncommitted_count} of {} runs did not commit", get_run_count());
    });
}

#[test]
fn an_interrupted_replace_in_one_transaction_loses_no_row() {
    soak_replace(Engine::Postgres, None);
}

#[test]
fn an_interrupted_journaled_replace_loses_no_row() {
    soak_replace(Engine::Postgres, Some("VACUUM entry"));
}

#[test]
fn an_interrupted_replace_of_sqlite_loses_no_row() {
    soak_replace(Engine::Sqlite, None);
}

#[test]
fn a_hangup_cancels_a_load_unless_it_is_ignored() {
    let (source, directory) =
        (Engine::Postgres.database("CREATE TABLE t (id int); INSERT INTO t VALUES (1)"), tempfile::tempdir().unwrap());
    fs::write(directory.path().join("sleep.sql"), "SELECT pg_sleep(1.5)").unwrap();
    for (launcher, expected) in [("env", (Some(130), "7")), ("nohup", (Some(0), "1"))] {
        let target = Engine::Postgres.database("CREATE TABLE t (id int); INSERT INTO t VALUES (7)");
        let mut command = Command::new(launcher);
        command.args((launcher == "env").then_some("--default-signal=HUP"));
        command.args([
            TOOL,
            "copy",
            "--from",
            &source.source(),
            "--to",
            &target.target(),
            "--everything",
            "--replace",
            "--after",
            "sleep.sql",
        ]);
        let mut child = command.current_dir(&directory).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let sleepers = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
        while target.run(sleepers).is_empty() && child.try_wait().unwrap().is_none() {}
        send_signal("-HUP", &child);
        assert_eq!((child.wait().unwrap().code(), target.ids("t").as_str()), expected);
    }
}

#[test]
fn a_summary_that_cannot_be_printed_does_not_deny_the_load() {
    let (source, target) =
        (Engine::Sqlite.database("CREATE TABLE t (id int); INSERT INTO t VALUES (1)"), Engine::Sqlite.missing());
    let mut command = Command::new(TOOL);
    command.args(["copy", "--from", &source.source(), "--to", &target.target(), "--everything"]);
    let done = command.stdout(fs::File::create("/dev/full").unwrap()).output().unwrap();
    assert!(
        done.status.success() && String::from_utf8_lossy(&done.stderr).contains("committed") && target.ids("t") == "1"
    );
}

#[test]
fn a_wal_database_on_read_only_media_is_a_source() {
    let (source, out) = (bank(Engine::Sqlite), tempfile::tempdir().unwrap());
    let (folder, tool) = (source.path().parent().unwrap().to_owned(), out.path().join("dbsubset"));
    // Root may write anywhere, so it runs the binary as someone else, from where that one can reach it.
    assert!(Command::new("cp").arg(TOOL).arg(&tool).status().unwrap().success());
    let mut command = Command::new(tool);
    if fs::metadata(&folder).unwrap().uid() == 0 {
        command.uid(65_534);
    }
    let set = |path: &std::path::Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    set(out.path(), 0o777);
    set(&folder, 0o555);
    let done = command
        .args(["copy", "--from", &source.source(), "--all", "account", "--to", "small.db"])
        .current_dir(&out)
        .output()
        .unwrap();
    set(&folder, 0o755);
    assert!(
        done.status.success() && fs::read_dir(folder).unwrap().count() == 1,
        "{}",
        String::from_utf8_lossy(&done.stderr)
    );
}

#[test]
fn no_password_is_among_the_arguments_of_pg_dump() {
    let (source, target, folder) = (
        Engine::Postgres.database("CREATE TABLE t (id int)"),
        Engine::Postgres.missing(),
        tempfile::tempdir().unwrap(),
    );
    let spy = format!(
        "#!/bin/sh\necho \"$@\" > \"$0.arguments\"\nexec '{}' \"$@\"\n",
        program("pg_dump").get_program().display()
    );
    let made = Command::new("sh")
        .args(["-c", r#"printf %s "$0" > pg_dump; chmod +x pg_dump"#, &spy])
        .current_dir(&folder)
        .status();
    assert!(made.unwrap().success());
    let [from, to] = [source.source(), target.target()].map(|url| url.replace('@', ":s3cret@"));
    let done = Command::new(TOOL)
        .args(["copy", "--from", &from, "--to", &to, "--all", "t", "--dry-run"])
        .env("PG_BIN", folder.path())
        .output()
        .unwrap();
    let seen = [fs::read(folder.path().join("pg_dump.arguments")).unwrap(), done.stdout, done.stderr].concat();
    let seen = String::from_utf8_lossy(&seen);
    assert!(
        seen.contains("--snapshot")
            && seen.contains("CREATE TABLE public.t")
            && !seen.contains("s3cret")
            && !target.exists(),
        "{seen}"
    );
}
