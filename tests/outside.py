"""Programs that some tests need and a bare machine lacks. `.ci/run` installs them all."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

ZOOKEEPER_JAR = Path("/usr/share/java/zookeeper.jar")


def need(*programs):
    for program in programs:
        if not (shutil.which(program) or os.path.exists(program)):  # noqa: PTH110
            pytest.skip(f"needs {program}, which is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Daemon:
    """A server of the tests' own on loopback. It is up once it answers `greeting` with `welcome`."""

    def __init__(self, command, port, greeting, welcome):
        self.command, self.port, self.greeting, self.welcome = command, port, greeting, welcome
        self.process = None

    def start(self):
        if self.process is None:
            self.process = subprocess.Popen(
                self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        while self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1) as connection:
                connection.sendall(self.greeting)
                if connection.recv(64).startswith(self.welcome):
                    return self
            time.sleep(0.05)
        raise AssertionError(f"{self.command[0]} ended with status {self.process.returncode}")

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None


def zookeeper_in(folder):
    need("java", str(ZOOKEEPER_JAR))
    port, settings = free_port(), folder / "zoo.cfg"
    settings.write_text(
        f"dataDir={folder}\nclientPort={port}\nclientPortAddress=127.0.0.1\ntickTime=100\n"
        "maxSessionTimeout=60000\nadmin.enableServer=false\nforceSync=no\nmaxClientCnxns=0\n"
    )
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    command = ["java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", ZOOKEEPER_JAR]
    return Daemon([*command, main, settings], port, b"srvr", b"Zookeeper version")


def redis_in(folder):
    need("redis-server")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", folder]
    return Daemon(command, port, b"PING\r\n", b"+PONG")
