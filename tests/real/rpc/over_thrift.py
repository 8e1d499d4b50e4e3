"""Handlers as they would be written for a Thrift server. Only the transport and the last lines differ."""

from shop_thrift import Prices, Till
from shop_thrift.ttypes import Unknown
from thrift.protocol.TBinaryProtocol import TBinaryProtocol, TBinaryProtocolAccelerated

import tailtwin.thrift
from tailtwin.model.ambient import run_blocking


class PriceList:
    def quote(self, name):
        if name != "tea":
            raise Unknown(name)
        return 250


class Cashier:
    prices = Prices.Client(TBinaryProtocolAccelerated(tailtwin.thrift.Transport("prices")))

    def total(self, names):
        try:
            return sum(map(self.prices.quote, names))
        except Unknown as error:
            return -len(error.name)


prices = tailtwin.thrift.handler(Prices.Processor(PriceList()))
till = tailtwin.thrift.handler(Till.Processor(Cashier()))


async def customer(ctx, payload):
    client = Till.Client(TBinaryProtocol(tailtwin.thrift.Transport("till")))
    orders = [["tea"] * count for count in range(5)] + [["tea", "cake"]]
    totals = await ctx.gather(*[run_blocking(ctx, client.total, order) for order in orders])
    assert totals == [0, 250, 500, 750, 1000, -4]
