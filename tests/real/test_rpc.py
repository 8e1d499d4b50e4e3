"""Services with stock generated code, behind the gateway and over internal calls."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from outside import need

import tailtwin

SOURCES = Path(__file__).with_name("rpc")
BRIEFLY = {
    "duration": "200ms",
    "warmup": "0s",
    "load.arrivals": "closed",
    "load.clients": 2,
    "load.think": "10ms",
    "runtime.cores": 1,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(shutil.copytree(SOURCES, tmp_path_factory.mktemp("rpc") / "shop"))


@pytest.fixture(scope="module")
def grpc_shop(folder):
    for module in ("grpc_tools", "greenlet"):
        pytest.importorskip(module)
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--python_out=.", "--grpc_python_out=."]
    subprocess.run([*command, "shop.proto"], cwd=folder, check=True)
    functions = {
        "customer": {"handler": f"{folder}/over_grpc.py:customer"},
        "grpc:shop.Prices": {"handler": f"{folder}/over_grpc.py:prices", "methods": ["Quote", "Watch"]},
        "grpc:shop.Till": {"handler": f"{folder}/over_grpc.py:till", "methods": ["Ring", "RingTwice"]},
    }
    return {"functions": functions, "load": {"mix": {"customer": 1}}}


@pytest.fixture(scope="module")
def thrift_shop(folder):
    for module in ("thrift", "greenlet"):
        pytest.importorskip(module)
    need("thrift")
    subprocess.run(["thrift", "--gen", "py", "-out", ".", "shop.thrift"], cwd=folder, check=True)
    functions = {
        name: {"handler": f"{folder}/over_thrift.py:{name}"} for name in ("customer", "till", "prices")
    }
    return {"functions": functions, "load": {"mix": {"customer": 1}}}


@pytest.mark.parametrize("run", [tailtwin.simulate, tailtwin.measure])
@pytest.mark.parametrize(("shop", "calls"), [("grpc_shop", 5), ("thrift_shop", 18)])
def test_stubs_become_internal_calls_in_both_worlds(request, run, shop, calls):
    result = run(request.getfixturevalue(shop), BRIEFLY)
    assert result.errors == {}
    assert result.requests.completed == result.requests.offered > 0
    assert result.calls.internal == calls * result.requests.completed


def test_a_stock_grpc_client_reaches_the_gateway(grpc_shop, folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    grpc, messages, stubs = map(importlib.import_module, ("grpc", "shop_pb2", "shop_pb2_grpc"))

    def refusal(call, *arguments):
        with pytest.raises(grpc.RpcError) as raised:
            call(*arguments)
        return raised.value.code().name, raised.value.details()

    raw = {
        'functions."grpc:raw.Bytes".handler': lambda ctx, payload: payload[::-1],
        'functions."grpc:raw.Slow"': {"steps": [{"wait": "1s"}], "timeout": "1ms"},
    }
    with (
        tailtwin.serve(grpc_shop, raw, grpc_port=0) as server,
        grpc.insecure_channel(server.status().grpc, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        till, prices = stubs.TillStub(channel), stubs.PricesStub(channel)
        assert till.RingTwice(messages.Item(name="tea")).cents == 500
        assert till.Ring(messages.Item(name="cake")).name == "NOT_FOUND: no cake"
        assert refusal(prices.Quote, messages.Item(name="cake")) == ("NOT_FOUND", "no cake")
        assert refusal(prices.Quote, messages.Item(name="bug")) == ("UNKNOWN", "the call ended as 'failed'")
        assert refusal(list, prices.Watch(messages.Item()))[0] == "UNIMPLEMENTED"
        assert refusal(channel.unary_unary("/absent.Service/Method"), b"")[0] == "UNIMPLEMENTED"
        assert refusal(channel.unary_unary("/raw.Slow/Any"), b"")[0] == "DEADLINE_EXCEEDED"
        assert channel.unary_unary("/raw.Bytes/Any")(b"ab" * 10**6) == b"ba" * 10**6
        assert set(server.status().pools) >= {"grpc:shop.Prices", "grpc:shop.Till"}
