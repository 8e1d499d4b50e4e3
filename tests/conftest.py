import subprocess
import sys
import uuid

import pytest
from hypothesis import HealthCheck, settings
from outside import zookeeper_in

settings.register_profile("default", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.register_profile("thorough", settings.get_profile("default"), derandomize=False, max_examples=2000)
settings.load_profile("default")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """No test reuses another's runs, or leaves any in the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path_factory.getbasetemp() / "matplotlib"))


@pytest.fixture
def cli(tmp_path):
    """Runs the command line in a process of its own, in an empty folder."""

    def run(*arguments, timeout=120, **options):
        command = [sys.executable, "-m", "tailtwin", *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=timeout, **options
        )

    return run


@pytest.fixture(scope="session")
def _zookeeper_server(tmp_path_factory):
    server = zookeeper_in(tmp_path_factory.mktemp("zookeeper"))
    yield server
    server.stop()


@pytest.fixture
def zookeeper(_zookeeper_server):
    """A running ZooKeeper, which a test may `stop` and `start`. Its `address` has a root of its own."""
    _zookeeper_server.address = f"127.0.0.1:{_zookeeper_server.port}/{uuid.uuid4().hex}"
    return _zookeeper_server.start()


@pytest.fixture
def simulated_engine(monkeypatch):
    """In `validate`, simulated runs stand in for live ones, on a host with the published costs."""
    from tailtwin.validation import validating

    def run(self, index, record=False):
        return self._simulation(index, 0, validating.Recorder() if record else None)

    published = validating.Calibration({"preset": "published"}, 0, [], [])
    monkeypatch.setattr(validating._Rounds, "_live_run", run)
    monkeypatch.setattr(validating, "others_busy_cores", lambda: 0)
    monkeypatch.setattr(validating, "calibrate", lambda **options: published)
