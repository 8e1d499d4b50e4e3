// Serves Node.js functions on the tailtwin engine, which starts it. docs/protocol.md has the protocol.
"use strict";

const fs = require("node:fs");
const net = require("node:net");
const { pathToFileURL } = require("node:url");

const [INPUT_FD, OUTPUT_FD, MANIFEST_FD] = [3, 4, 5];
const [CALL, ANSWER, CANCEL, READY] = [1, 2, 3, 4];
const [MEASURED, DETACHED, WAS_SHED, HAS_TRACEBACK] = [1, 2, 8, 16];
const OUTCOMES = ["completed", "failed", "timed out", "shed"];
const AT = { kind: 0, outcome: 1, flags: 2, size: 4, tag: 8, function: 16, key: 24, request: 32, parent: 56 };
const HEADER_BYTES = 64;
const MAX_PAYLOAD_BYTES = 2 ** 24;
const FIRST_SALT = 64n;
const COMPLAINT_GAP_MS = 1000;
const NOTHING = Buffer.alloc(0);

const manifest = JSON.parse(fs.readFileSync(MANIFEST_FD));
const indexOf = new Map(manifest.functions.map((name, index) => [name, index]));
const output = new net.Socket({ fd: OUTPUT_FD, readable: false });
const handlers = [];
const jobs = new Map(); // by the low half of the tag
const waiting = new Map(); // what to do with the answer to each call, by its tag
let lastTag = 0;
let complainedMs = -Infinity;

class CallFailed extends Error {
  constructor(name, outcome) {
    super(`the call of ${name} ended as "${outcome}"`);
    this.name = "CallFailed";
    this.function = name;
    this.outcome = outcome;
  }
}

/** The `ctx` of `async function handler(ctx, payload)`. */
class Context {
  #header;
  #draws = FIRST_SALT;
  #flags = 0;
  #controller = null;
  #hasEnded = false;

  constructor(header) {
    this.#header = header;
  }

  get function() {
    return manifest.functions[this.#header.readInt32LE(AT.function)];
  }

  get request() {
    return this.#header.readBigInt64LE(AT.request);
  }

  /** Aborted when the call times out. */
  get signal() {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** Calls a function. Resolves to its output or, with `detach`, at once. */
  call(name, payload = NOTHING, { detach = false } = {}) {
    return new Promise((resolve, reject) => {
      if (!indexOf.has(name)) throw new Error(`unknown function "${name}"`);
      if (this.#hasEnded) throw new CallFailed(name, "failed");
      const flags = (this.#header.readUInt16LE(AT.flags) & MEASURED) | (detach ? DETACHED : 0);
      const call = message(CALL, flags, payload);
      call.writeInt32LE(indexOf.get(name), AT.function);
      call.writeBigUInt64LE(derive(this.#header.readBigUInt64LE(AT.key), ++this.#draws), AT.key);
      call.writeUInt32LE(this.#header.readUInt32LE(AT.tag), AT.parent);
      call.writeUIntLE(++lastTag, AT.tag, 6);
      output.write(call);
      if (detach) return resolve(NOTHING);
      waiting.set(lastTag, (answer) => {
        this.#flags |= answer.readUInt16LE(AT.flags) & WAS_SHED;
        if (answer[AT.outcome]) reject(new CallFailed(name, OUTCOMES[answer[AT.outcome]]));
        else resolve(answer.subarray(HEADER_BYTES));
      });
    });
  }

  static async run(call) {
    const ctx = new Context(call);
    jobs.set(call.readUInt32LE(AT.tag), ctx);
    try {
      const result = handlers[call.readInt32LE(AT.function)](ctx, call.subarray(HEADER_BYTES));
      ctx.#end(0, 0, (result?.then ? await result : result) ?? NOTHING);
    } catch (error) {
      if (error instanceof CallFailed || performance.now() < complainedMs + COMPLAINT_GAP_MS) {
        return ctx.#end(1, 0, NOTHING);
      }
      complainedMs = performance.now();
      ctx.#end(1, HAS_TRACEBACK, String(error?.stack ?? error).slice(0, 2 ** 16));
    }
  }

  /** A promise cannot be stopped, so the call is answered now and whatever it does later is ignored. */
  static cancel(order) {
    const ctx = jobs.get(order.readUInt32LE(AT.tag));
    if (ctx && ctx.#header.readBigUInt64LE(AT.tag) === order.readBigUInt64LE(AT.tag)) {
      ctx.#end(1, 0, NOTHING);
      (ctx.#controller ??= new AbortController()).abort();
    }
  }

  #end(outcome, flags, payload) {
    if (this.#hasEnded) return;
    const answer = message(ANSWER, this.#flags | flags, payload);
    answer[AT.outcome] = outcome;
    this.#header.copy(answer, AT.tag, AT.tag, AT.tag + 8);
    this.#hasEnded = true;
    jobs.delete(answer.readUInt32LE(AT.tag));
    output.write(answer);
  }
}

function message(kind, flags, payload) {
  if (typeof payload === "string") payload = Buffer.from(payload);
  if (!(payload instanceof Uint8Array)) throw new TypeError("a payload must be a Buffer or a string");
  if (payload.length > MAX_PAYLOAD_BYTES) throw new RangeError("a payload is over the limit of 16 MB");
  const whole = Buffer.allocUnsafe(HEADER_BYTES + payload.length).fill(0, 0, HEADER_BYTES);
  whole[AT.kind] = kind;
  whole.writeUInt16LE(flags, AT.flags);
  whole.writeUInt32LE(payload.length, AT.size);
  whole.set(payload, HEADER_BYTES);
  return whole;
}

/** The output at `salt` of a SplitMix64 generator that is seeded with `key`. */
function derive(key, salt) {
  key = BigInt.asUintN(64, key + (salt + 1n) * 0x9e3779b97f4a7c15n);
  key = BigInt.asUintN(64, (key ^ (key >> 30n)) * 0xbf58476d1ce4e5b9n);
  key = BigInt.asUintN(64, (key ^ (key >> 27n)) * 0x94d049bb133111ebn);
  return key ^ (key >> 31n);
}

function hear(whole) {
  if (whole[AT.kind] === CALL) return Context.run(whole);
  if (whole[AT.kind] === CANCEL) return Context.cancel(whole);
  const tag = whole.readUIntLE(AT.tag, 6);
  waiting.get(tag)(whole);
  waiting.delete(tag);
}

function listen() {
  let [parts, heldBytes, neededBytes] = [[], 0, HEADER_BYTES];
  const input = new net.Socket({ fd: INPUT_FD, writable: false });
  input.on("end", () => process.exit(0));
  input.on("data", (part) => {
    parts.push(part);
    if ((heldBytes += part.length) < neededBytes) return;
    let held = parts.length > 1 ? Buffer.concat(parts) : part;
    for (;;) {
      neededBytes = HEADER_BYTES + (held.length < HEADER_BYTES ? 0 : held.readUInt32LE(AT.size));
      if (held.length < neededBytes) break;
      hear(held.subarray(0, neededBytes));
      held = held.subarray(neededBytes);
    }
    [parts, heldBytes] = [held.length ? [held] : [], held.length];
  });
}

/** The export that the handler names or, if it names none, that of the function's name, or the default. */
async function load(name, handler) {
  const [, file, exported] = handler.match(/^(.*?\.[cm]?js)(?::([^/]*))?$/s);
  const module = await import(pathToFileURL(file));
  const find = (key) => module[key] ?? module.default?.[key];
  const found = exported ? find(exported) : (find(name) ?? module.default);
  if (typeof found !== "function") throw new Error(`${file} exports no function "${exported ?? name}"`);
  handlers[indexOf.get(name)] = found;
}

Promise.all(Object.entries(manifest.hosted).map(([name, handler]) => load(name, handler))).then(() => {
  // A call that a handler made and never awaited may fail; that is no reason to end the other calls.
  process.on("unhandledRejection", (error) => error instanceof CallFailed || console.error(error));
  listen();
  output.write(message(READY, 0, NOTHING));
});
