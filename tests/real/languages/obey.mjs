function split(buffer) {
  const space = buffer.indexOf(" ");
  return space < 0 ? [`${buffer}`, Buffer.alloc(0)] : [`${buffer.subarray(0, space)}`, buffer.subarray(space + 1)];
}

export async function obey(ctx, payload) {
  const [verb, rest] = split(payload);
  const call = () => ctx.call(...split(rest));
  switch (verb) {
    case "echo":
      return rest;
    case "call":
      return Buffer.concat([Buffer.from("node "), await call()]);
    case "try":
      return call().catch(() => "caught");
    case "both":
      return Buffer.concat(await Promise.all([call(), call()]));
    case "repeat": {
      const [callee, count] = split(rest);
      for (let left = Number(`${count}`); left; left--) await ctx.call(callee, "echo");
      return "";
    }
    case "zeros":
      return Buffer.alloc(Number(`${rest}`));
    case "pid":
      return `${process.pid}`;
    case "exit":
      return process.exit(3);
    case "work":
      for (const untilMs = performance.now() + Number(`${rest}`) / 1000; performance.now() < untilMs; );
      return "";
    case "spin":
      for (;;);
  }
  throw new Error("no such order");
}
