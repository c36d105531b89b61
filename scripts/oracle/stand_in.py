"""Serves a PostgreSQL database by Oracle's wire protocol, for tests: stand_in.py CONNINFO.

It prints its port on 127.0.0.1, and ends when its input closes. The account ADMIN has the password in
STAND_IN_PASSWORD. If STAND_IN_LOG names a file, each statement of the backend is appended to it as a line of JSON.
"""

import functools
import logging
import os
import sys
import threading

import psycopg
from psycopg.conninfo import make_conninfo
from seerdb.server import auth, session
from seerdb.server.backends import postgres
from seerdb.server.service import Server

from player import DICTIONARY, Player


def bend_mirror() -> None:
    """Fits seerdb's Mirror to our driver, and to the PostgreSQL 15 and orafce 4.1 of Debian 12."""
    changes = [
        (session, "make_challenge", functools.partial(auth.make_challenge, verifier_type=auth.VFR_12C_SHA2)),
        (postgres, "_ORAFCE_SESSION_SETTINGS", postgres._ORAFCE_SESSION_SETTINGS.partition("; ")[2]),
        (postgres, "_HELPER_FUNCTIONS_DDL", postgres._HELPER_FUNCTIONS_DDL.replace("$1 IS JSON", "true")),
    ]
    for module, name, value in changes:
        setattr(module, name, value)


def main() -> None:
    # Compiling the queries on the dictionary would take far longer than running them.
    conninfo = make_conninfo(sys.argv[1], options="-c jit=off")
    # Mirror and psycopg log each error that a test provokes.
    logging.disable(logging.ERROR)
    bend_mirror()
    accounts = {"ADMIN": os.environ["STAND_IN_PASSWORD"]}

    def connect() -> Player:
        return Player(conninfo, credentials=accounts, presents="23ai")

    # The first session installs Mirror's own dictionary, on which ours rests.
    first = connect()
    first.close()
    with psycopg.connect(conninfo) as connection:
        connection.execute(DICTIONARY.encode())
    server = Server("127.0.0.1", 0, backend_factory=connect, field_version=first.field_version)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
