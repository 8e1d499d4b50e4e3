import asyncio

import pytest

from tailtwin import InputError
from tailtwin.real.zookeeper import Session


def test_a_member_is_seen_to_come_change_outlast_its_session_and_go(zookeeper):
    async def story():
        member, watcher, seen = Session(zookeeper.address), Session(zookeeper.address), asyncio.Queue()

        async def becomes(expected):
            while await asyncio.wait_for(seen.get(), 60) != expected:
                pass

        await member.start()
        await watcher.start()
        watcher.watch("members", seen.put_nowait)
        await becomes({})
        for content in (b"first", b"second"):
            member.announce("members/a", content)
            await becomes({"a": content})
        member.client.stop()
        await becomes({})
        member.client.start()
        await becomes({"a": b"second"})
        member.withdraw("members/a")
        member.announce("members/b", b"")
        await becomes({"b": b""})
        await member.stop()
        await becomes({})
        await watcher.stop()

    asyncio.run(story())


def test_a_bad_address_is_bad_input():
    with pytest.raises(InputError, match="not a ZooKeeper address"):
        Session("127.0.0.1:port")
