async def greet(ctx, payload):
    return b"Hello, %s\n" % await ctx.call("bracket", payload)
