"""Plays the statements of real Oracle that seerdb's Mirror does not know."""

import itertools
import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psycopg
from seerdb.common.datatypes import IntervalYM
from seerdb.server.backend import BackendError, Result
from seerdb.server.backends.postgres import PostgresBackend

DICTIONARY = Path(__file__).with_name("dictionary.sql").read_text(encoding="utf-8")
PLAYED_VIEWS = re.findall(r"CREATE (?:VIEW|TABLE) played\.(all_\w+|session_privs|global_name)", DICTIONARY)
# Each of these only changes the spelling.
REWRITES = [
    (r'"([A-Z][A-Z0-9_]*)"', r"\1"),
    (rf"\b(FROM|JOIN) ({'|'.join(PLAYED_VIEWS)})\b", r"\1 played.\2"),
    (r"/\*\+.*?\*/ ", ""),
    (r"CHARTOROWID\((:\d+)\)", r"\1"),
    (r"CHARTOROWID\(", "("),
    (r"\(SELECT LEVEL AS n FROM dual CONNECT BY LEVEL <= (\d+)\) (\w+)", r"generate_series(1, \1) \2 (n)"),
    (r"TO_CHAR\((\w+\.\w+)\)", r"(\1)::text"),
    (r"TO_CHAR\(([\w.]+), 'SYYYY[^']*'\)", r"played.zoned_text(\1)"),
    (r"TO_TIMESTAMP_TZ\((:\d+), 'SYYYY[^']*'\)", r"played.zoned(\1)"),
    (
        r"(SELECT COUNT\(\*\) FROM) (.*)ROWNUM <= (\d+)$",
        r"\1 (SELECT 1 FROM \2 1 = 1 FETCH FIRST \3 ROWS ONLY) counted",
    ),
    (r"NVL\(SUM\(ORA_HASH\(ROWID\)\), 0\)", "coalesce(sum(hashtext(ctid::text)), 0)"),
    (r"SYS_EXTRACT_UTC\(", "played.utc("),
    (r"DECODE\(([\w.]+), ([\w.]+), 0, 1\) = 1", r"\1 IS DISTINCT FROM \2"),
    (r"WHEN MATCHED THEN (UPDATE SET .*) WHERE (.*) WHEN NOT", r"WHEN MATCHED AND (\2) THEN \1 WHEN NOT"),
    (r"\bt\.(\w+ = s\.v\d+)(?=,| WHEN NOT)", r"\1"),
    (r" CASCADE CONSTRAINTS PURGE$", " CASCADE"),
    (r"(-?[\d.]+e-?\d+)d\b", r"CAST('\1' AS BINARY_DOUBLE)"),
    (r"\) VIRTUAL\b", ") STORED"),
    (r"(CREATE (?:UNIQUE )?INDEX) \w+\.", r"\1 "),
    (r"SYS_CONTEXT\('USERENV', '(DBID|CON_NAME|DB_UNIQUE_NAME)'\)", "upper(current_database()::text)"),
    (r"SYS_CONTEXT\('USERENV', '(SERVER_HOST|INSTANCE_NAME)'\)", "'stand-in'"),
    (r"SYS_CONTEXT\('USERENV', 'DATABASE_ROLE'\)", "'PRIMARY'"),
    (r"SYS_CONTEXT\('USERENV', 'LANGUAGE'\)", "'AMERICAN_AMERICA.AL32UTF8'"),
]
ORA_OF_SQLSTATE = {"23503": 2298, "23514": 2293, "42P01": 942, "55P03": 54}
STATE = "(ENABLE VALIDATE|ENABLE NOVALIDATE|DISABLE)"
IDENTITY = "GENERATED (ALWAYS|BY DEFAULT) AS IDENTITY"

Play = Callable[..., Result | None]
PLAYS: list[tuple[re.Pattern[str], Play]] = []
LINKS: set[str] = set()
DISABLED_CHECKS: dict[tuple[str, str], str] = {}
NUMBERS = itertools.count(9_000_000)
# For each of the latest SCNs, a snapshot and the connection that holds it.
MOMENTS: dict[int, tuple[str, psycopg.Connection[Any]]] = {}
MOMENTS_KEPT = 8
LOG_LOCK = threading.Lock()


def plays(pattern: str) -> Callable[[Play], Play]:
    """Gives a method each statement that a pattern matches in full, as the pattern's groups."""

    def register(play: Play) -> Play:
        PLAYS.append((re.compile(pattern, re.DOTALL), play))
        return play

    return register


def log(sql: str) -> None:
    if path := os.environ.get("STAND_IN_LOG"):
        with LOG_LOCK, open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(sql) + "\n")


def refuse(code: int, message: str) -> BackendError:
    return BackendError(message, ora_code=code)


class Player(PostgresBackend):
    """One session."""

    is_logged = False
    is_read_only = False
    scn: int | None = None

    def execute(self, sql: str, binds: Sequence[Any] = ()) -> Result:
        sql = self.respell(sql)
        if self.is_read_only and re.match("INSERT|UPDATE|DELETE|MERGE", sql):
            raise refuse(1456, "may not perform insert/delete/update operation inside a READ ONLY transaction")
        for pattern, play in PLAYS:
            if match := pattern.fullmatch(sql):
                return play(self, *match.groups()) or Result()
        if sql.startswith("SELECT k.n"):
            # PostgreSQL strips a CHAR column's padding to compare it with text, where Oracle keeps it.
            binds = [value.rstrip(" ") if isinstance(value, str) else value for value in binds]
        return super().execute(sql, binds)

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> int | Result:
        # Mirror spells a batch for its first row, which fails for months unless every row has some.
        if any(isinstance(value, IntervalYM) for row in rows for value in row):
            return sum(self.execute(sql, row).rowcount for row in rows)
        return super().execute_many(self.respell(sql), rows)

    def parse(self, sql: str) -> None:
        super().parse(self.respell(sql))

    def rollback(self) -> None:
        self.is_read_only, self.scn = False, None
        super().rollback()

    def respell(self, sql: str) -> str:
        """Also checks what a link and an SCN need. A link leads back here. To a session that writes, an SCN is now."""
        # The backend's sessions start with this, and the tests' own do not.
        self.is_logged |= sql.startswith("ALTER SESSION SET NLS_COMP")
        if self.is_logged:
            log(sql)
        for link in re.findall(r'(?:"|global_name)@([\w.]+)', sql):
            if link.upper() not in LINKS:
                raise refuse(2019, "connection description for remote database not found")
            sql = sql.replace(f"@{link}", "")
        if flashback := re.search(r" AS OF SCN (\d+)", sql):
            self.go_back(int(flashback.group(1)))
            sql = sql.replace(flashback.group(), "")
        for pattern, replacement in REWRITES:
            sql = re.sub(pattern, replacement, sql)
        self.check_identity(sql)
        return sql.strip()

    def go_back(self, scn: int) -> None:
        if not self.has("FLASHBACK ANY TABLE"):
            raise refuse(1031, "insufficient privileges")
        if scn not in MOMENTS:
            raise refuse(8181, "specified number is not a valid system change number")
        if self.is_read_only and self.scn != scn:
            self.begin_reading()
            self._conn.execute(f"SET TRANSACTION SNAPSHOT '{MOMENTS[scn][0]}'".encode())
            self.scn = scn

    def check_identity(self, sql: str) -> None:
        if insert := re.match(r"(?:INSERT|MERGE) INTO (\w+)\.(\w+) (?:.* INSERT )?\(([^()]*)\)", sql):
            schema, table, columns = insert.group(1), insert.group(2), insert.group(3).upper().split(", ")
            query = "SELECT 1 FROM played.all_tab_identity_cols WHERE generation_type = 'ALWAYS' AND owner = %s"
            if self.ask(f"{query} AND table_name = %s AND column_name = ANY(%s)", schema, table.upper(), columns):
                raise refuse(32795, "cannot insert into a generated always identity column")

    def ask(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self._conn.execute(query.encode(), parameters).fetchall()

    def has(self, privilege: str) -> bool:
        return bool(self.ask("SELECT 1 FROM played.session_privs WHERE privilege = %s", privilege))

    def run(self, *statements: str) -> None:
        """Runs PostgreSQL's own statements as Oracle runs DDL: all or none, and with a commit."""
        try:
            for statement in statements:
                self._conn.execute(statement.encode())
        except psycopg.Error as error:
            self._conn.rollback()
            raise refuse(ORA_OF_SQLSTATE.get(error.sqlstate or "", 900), str(error)) from error
        self._conn.commit()

    @plays("ALTER SESSION SET (?:NLS_COMP|DDL_LOCK_TIMEOUT) .*|GRANT REFERENCES .*|ALTER USER .* QUOTA .*")
    def accept(self) -> None:
        """These change nothing that the stand-in has."""

    @plays("SET TRANSACTION READ ONLY")
    def begin_reading(self) -> None:
        self.rollback()
        self._conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        # Mirror ends a transaction that has only read, unless it has a savepoint.
        self.is_read_only = self._user_savepoint = True

    @plays("SET CONSTRAINTS ALL DEFERRED")
    def defer(self) -> None:
        self._conn.execute("SET CONSTRAINTS ALL DEFERRED")

    @plays(r"GRANT ((?:(?! ON ).)+) TO (\w+)")
    def grant(self, privileges: str, user: str) -> None:
        rows = ", ".join(f"('{user}', '{privilege.strip()}')" for privilege in privileges.split(","))
        self.run(f"INSERT INTO played.privileges VALUES {rows}")

    @plays(r"SELECT (DBMS_FLASHBACK\S+ FROM dual|current_scn FROM v\$database)")
    def current_scn(self, asked: str) -> Result:
        if asked.startswith("DBMS") or not self.has("SELECT ANY DICTIONARY"):
            raise refuse(942, "table or view does not exist")
        scn, holder = next(NUMBERS), psycopg.connect(self._admin_conninfo)
        holder.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        [(snapshot,)] = holder.execute("SELECT pg_export_snapshot()")
        MOMENTS[scn] = (snapshot, holder)
        for old in sorted(MOMENTS)[:-MOMENTS_KEPT]:
            MOMENTS.pop(old)[1].close()
        return super().execute(f"SELECT {scn} FROM dual")

    @plays(r"CREATE DATABASE LINK (\w+) .*")
    def create_link(self, name: str) -> None:
        LINKS.add(name.upper())

    @plays(r"ALTER SYSTEM CANCEL SQL '(\d+), \d+'")
    def cancel(self, session: str) -> None:
        if not self.has("ALTER SYSTEM"):
            raise refuse(1031, "insufficient privileges")
        self.run(f"SELECT pg_cancel_backend({session})")

    @plays(r"(LOCK TABLE .* MODE)(?:( NOWAIT)| WAIT \d+)")
    def lock(self, sql: str, nowait: str | None) -> None:
        try:
            self._conn.execute((sql + (nowait or "")).encode())
        except psycopg.Error as error:
            self._conn.rollback()
            raise refuse(ORA_OF_SQLSTATE.get(error.sqlstate or "", 900), str(error)) from error

    @plays(r"(CREATE TABLE (\S+) .*) ORGANIZATION INDEX(?: OVERFLOW)?")
    def create_index_organized(self, sql: str, table: str) -> None:
        super().execute(sql)
        self.run(f"COMMENT ON TABLE {table} IS 'IOT'")

    @plays(r"ALTER INDEX (\S+) (UNUSABLE|REBUILD)")
    def switch_index(self, index: str, verb: str) -> None:
        self.run(f"COMMENT ON INDEX {index} IS {'NULL' if verb == 'REBUILD' else repr(verb)}")

    @plays(rf"(CREATE TABLE (\S+) .*?(\w+) NUMBER\S*) {IDENTITY}(?: \([^()]*\))?(.*)")
    def create_with_identity(self, start: str, table: str, column: str, mode: str, rest: str) -> None:
        super().execute(start + rest)
        sequence = f"{table.rpartition('.')[0]}.iseq$$_{next(NUMBERS)}"
        self.run(
            f"CREATE SEQUENCE {sequence} OWNED BY {table}.{column}",
            f"COMMENT ON SEQUENCE {sequence} IS '{mode}'",
            f"ALTER TABLE {table} ALTER {column} SET DEFAULT nextval('{sequence}'), ALTER {column} SET NOT NULL",
        )

    @plays(rf"ALTER TABLE (\S+) MODIFY \((\w+) {IDENTITY}(?: \(START WITH (\d+) .*\))?\)")
    def modify_identity(self, table: str, column: str, mode: str, start: str | None) -> None:
        [(sequence,)] = self.ask("SELECT pg_get_serial_sequence(%s, %s)", table, column.lower())
        self.run(f"COMMENT ON SEQUENCE {sequence} IS '{mode}'")
        if start:
            self.restart(sequence, start)

    @plays(r"ALTER SEQUENCE (\S+) RESTART START WITH (-?\d+)")
    def restart(self, sequence: str, start: str) -> None:
        self.run(f"ALTER SEQUENCE {sequence} RESTART WITH {start}")

    @plays(rf"ALTER TABLE (\S+) ADD (?:CONSTRAINT (\w+) )?((?:PRIMARY|UNIQUE|FOREIGN|CHECK).*) {STATE}")
    def add_constraint(self, table: str, name: str | None, rule: str, state: str) -> None:
        name = name or f"SYS_C{next(NUMBERS)}"
        is_checked = state == "ENABLE VALIDATE"
        self.run(f"ALTER TABLE {table} ADD CONSTRAINT {name} {rule}{'' if is_checked else ' NOT VALID'}")
        if not is_checked:
            self.switch_constraint(table, name, state)

    @plays(rf"ALTER TABLE (\S+) MODIFY CONSTRAINT (\w+) {STATE}")
    def switch_constraint(self, table: str, name: str, state: str) -> None:
        if rule := DISABLED_CHECKS.pop((table, name), None):
            self.add_constraint(table, name, rule, state)
            return
        [(oid, rule)] = self.ask(
            "SELECT oid, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = %s::regclass AND conname = %s",
            table,
            name.lower(),
        )
        if rule.startswith("CHECK") and state == "DISABLE":
            DISABLED_CHECKS[table, name] = rule.removesuffix(" NOT VALID")
            self.run(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
            return
        triggers = self.ask("SELECT tgrelid::regclass::text, tgname FROM pg_trigger WHERE tgconstraint = %s", oid)
        self.run(
            f"UPDATE pg_constraint SET convalidated = false WHERE oid = {oid}",
            *(f'ALTER TABLE {on} {state.split()[0]} TRIGGER "{trigger}"' for on, trigger in triggers),
            f"ALTER TABLE {table} VALIDATE CONSTRAINT {name}" if state == "ENABLE VALIDATE" else "SELECT",
        )
