import json
import runpy
from pathlib import Path

import pytest
from outside import redis_in

import tailtwin

EXAMPLE = Path(__file__).parents[2] / "examples/social"


@pytest.fixture
def redis(tmp_path, monkeypatch):
    pytest.importorskip("redis")
    server = redis_in(tmp_path).start()
    monkeypatch.setenv("REDIS_URL", f"redis://127.0.0.1:{server.port}")
    yield
    server.stop()


def test_a_post_reaches_followers_and_those_it_mentions(redis):
    with tailtwin.serve(EXAMPLE / "app.toml") as server:
        post = {"user": 1, "text": "hello @3"}
        server.call("follow", b'{"user": 1, "follower": 2}')
        server.call("compose", json.dumps(post).encode())
        timelines = [json.loads(server.call("timeline", b'{"user": %d}' % user)) for user in (2, 3, 4)]
    assert timelines == [[post], [post], []]


def test_its_traces_give_a_model_that_makes_the_same_calls(redis):
    simulated, measured = runpy.run_path(EXAMPLE / "predict.py")["predict"]({"preset": "ideal"}, 150, "1s")
    assert simulated.functions.keys() == measured.functions.keys()
    assert measured.requests.failed == 0
    assert simulated.calls.internal == pytest.approx(measured.calls.internal, rel=0.25)
