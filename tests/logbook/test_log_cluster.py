"""Three storage nodes and three sequencers, as processes under a real ZooKeeper."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
from live import eventually
from log_apps import application, assert_kept, calling

import tailtwin


def test_a_cluster_takes_a_swap_and_outlives_sigkill_of_each_role_and_of_all(zookeeper, tmp_path):
    scenario = application("append", "records", zookeeper=zookeeper.address, session="1s", cache="0B")
    with ExitStack() as stack:

        def start(folder):
            settings = [
                f"--set=logbook.{key}"
                for key in (f"zookeeper={zookeeper.address}", f"dir={folder}", "session=1s")
            ]
            command = ["-m", "tailtwin", "log-node", "pipeline", "--role", folder[:-1], "--json", *settings]
            command += ["--control", f"{folder}.sock"]
            node = stack.enter_context(
                subprocess.Popen([sys.executable, *command], cwd=tmp_path, stdout=subprocess.PIPE)
            )
            stack.callback(node.kill)
            return node

        def wait_for_appends():
            wanted = sum(map(bytes.isdigit, list(answers.values()))) + 30
            eventually(lambda: sum(map(bytes.isdigit, list(answers.values()))) >= wanted)

        nodes = {
            f"{role}{number}": start(f"{role}{number}")
            for role in ("storage", "sequencer")
            for number in range(3)
        }
        answers = {}
        with tailtwin.serve(scenario) as server, calling(server, "append", answers):
            wait_for_appends()
            members = server.status().log.members
            names = {
                json.loads((tmp_path / folder / "logbook.json").read_text())["name"]: folder
                for folder in nodes
            }
            primary = min(name for name in members if name.startswith("sequencer"))
            [swap] = tailtwin.swap(tmp_path / f"{names[primary]}.sock", cut="timers", force=True).swaps
            assert (swap.before, swap.after) == ("adaptive", "timers")
            wait_for_appends()
            for name in (primary, max(members)):
                nodes[names[name]].kill()
                eventually(lambda name=name: name not in server.status().log.members)
                wait_for_appends()
            for node in nodes.values():
                node.kill()
            for folder in nodes:
                start(folder)
            eventually(lambda: len(server.status().log.members) == 7)
            wait_for_appends()
        with tailtwin.serve(scenario) as server:
            assert_kept(server, answers)


def test_a_cluster_refuses_the_database_of_another_log(zookeeper, tmp_path):
    with tailtwin.serve(application("credit", dir=tmp_path)) as server:
        server.call("credit", b'["ann", 1]')
    scenario = application("credit", zookeeper=zookeeper.address, database=tmp_path / "database.sqlite")
    with pytest.raises(tailtwin.InputError, match="another log has written"), tailtwin.serve(scenario):
        pass
