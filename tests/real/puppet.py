"""A worker that speaks the pipe protocol, and first sends whatever messages its input describes."""

import json
import os
import struct

FIELDS = "kind", "outcome", "flags", "size_bytes", "tag", "function", "key", "request", "started", "deadline"
FIELDS += "parent", "parent_function"
HEADER = struct.Struct("<BBHIQI4xQQQQII")
BITS = 8, 8, 16, 32, 64, 32, 64, 64, 64, 64, 32, 32


def packed(fields):
    return HEADER.pack(*[fields.get(name, 0) % 2**bits for name, bits in zip(FIELDS, BITS, strict=True)])


def serve():
    os.set_blocking(3, True)
    os.set_blocking(4, True)
    os.write(4, packed({"kind": 4}))
    with open(3, "rb") as pipe:
        while header := pipe.read(HEADER.size):
            kind, _, _, size_bytes, tag, *_ = HEADER.unpack(header)
            payload = pipe.read(size_bytes)
            if kind == 1:
                for fields in json.loads(payload or "[]"):
                    size_bytes = fields.get("size_bytes", 0)
                    os.write(4, packed({"tag": tag, "parent": tag} | fields) + bytes(size_bytes % 2**16))
                os.write(4, packed({"kind": 2, "tag": tag, "size_bytes": 4}) + b"done")


if __name__ == "__main__":
    serve()
