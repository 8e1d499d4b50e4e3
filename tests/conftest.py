import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("default", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.load_profile("default")


@pytest.fixture
def cli(tmp_path):
    """Runs the command line in a process of its own, in an empty folder."""

    def run(*arguments, timeout=120, **options):
        command = [sys.executable, "-m", "tailtwin", *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=timeout, **options
        )

    return run
