"""Servicers as they would be written for a gRPC server. Only the channels and the last lines differ."""

import grpc
import shop_pb2
import shop_pb2_grpc

import tailtwin.grpc


class Prices(shop_pb2_grpc.PricesServicer):
    def Quote(self, item, context):
        if item.name == "bug":
            raise KeyError("a secret")
        if item.name != "tea":
            context.abort(grpc.StatusCode.NOT_FOUND, f"no {item.name}")
        return shop_pb2.Item(name=item.name, cents=250)


class Till(shop_pb2_grpc.TillServicer):
    prices = shop_pb2_grpc.PricesStub(tailtwin.grpc.Channel())
    async_prices = shop_pb2_grpc.PricesStub(tailtwin.grpc.AsyncChannel())

    def Ring(self, item, context):
        try:
            return self.prices.Quote(item, timeout=5)
        except grpc.RpcError as error:
            return shop_pb2.Item(name=f"{error.code().name}: {error.details()}")

    async def RingTwice(self, item, context):
        quotes = [await self.async_prices.Quote(item) for _ in range(2)]
        return shop_pb2.Item(cents=sum(quote.cents for quote in quotes))


prices = tailtwin.grpc.handler(Prices(), shop_pb2_grpc.add_PricesServicer_to_server)
till = tailtwin.grpc.handler(Till(), shop_pb2_grpc.add_TillServicer_to_server)


async def customer(ctx, payload):
    tea = shop_pb2.Item(name="tea").SerializeToString()
    outputs = await ctx.gather(
        *[ctx.call(f"grpc:shop.Till/{method}", tea) for method in ("Ring", "RingTwice")]
    )
    assert [shop_pb2.Item.FromString(output).cents for output in outputs] == [250, 500]
