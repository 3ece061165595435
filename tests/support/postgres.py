"""A PostgreSQL server of the tests' own, on loopback."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass


def binaries():
    """The folder of PostgreSQL's programs, or None if they aren't installed."""
    found = shutil.which("pg_ctl") or max(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None)
    return found and os.path.dirname(os.path.realpath(found))


@dataclass
class Server:
    folder: str
    port: int

    @property
    def url(self):
        return f"postgresql://pinpack@127.0.0.1:{self.port}/postgres"

    def command(self, program, *arguments):
        # PostgreSQL refuses to run as root.
        as_user = ["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []
        return [*as_user, os.path.join(binaries(), program), "-D", f"{self.folder}/data", *arguments]

    def control(self, action, mode="fast"):
        # The tests kill the server and never the machine, and what a killed process wrote survives without fsync.
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        options += " -c max_prepared_transactions=2 -c wal_level=logical"
        return self.command("pg_ctl", action, "-w", "-m", mode, "-o", options, "-l", f"{self.folder}/log")

    def run(self, command):
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def connect(self, url=None):
        import psycopg

        return psycopg.connect((url or self.url).partition("?")[0], autocommit=True)

    def sql(self, *statements, url=None):
        """Run statements in a session of their own, and give the rows of the last."""
        with self.connect(url) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


@contextmanager
def running(standby_of=None):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            server = Server(folder, probe.getsockname()[1])
        if standby_of:
            create = ["pg_basebackup", "-d", standby_of.url, "--write-recovery-conf", "--checkpoint=fast"]
        else:
            create = ["initdb", "-U", "pinpack", "-A", "trust", "-E", "UTF8", "--no-locale"]
        server.run(server.command(*create, "--no-sync"))
        server.run(server.control("start"))
        try:
            yield server
        finally:
            server.run(server.control("stop", "immediate"))
