"""How a gRPC status travels as a call's outcome, or as its output."""

import grpc

# No protocol buffer begins with a zero.
_MARK = b"\0grpc-status:"
_CODE_OF_NUMBER = {code.value[0]: code for code in grpc.StatusCode}
CODE_OF_OUTCOME = {
    "failed": grpc.StatusCode.UNKNOWN,
    "timed out": grpc.StatusCode.DEADLINE_EXCEEDED,
    "shed": grpc.StatusCode.UNAVAILABLE,
}


def status_as_output(code: grpc.StatusCode, details: str) -> bytes:
    return b"%s%d %s" % (_MARK, code.value[0], details.encode())


def status_in(output: bytes) -> tuple[grpc.StatusCode, str] | None:
    if not output.startswith(_MARK):
        return None
    number, _, details = output[len(_MARK) :].decode(errors="replace").partition(" ")
    return _CODE_OF_NUMBER.get(int(number) if number.isdecimal() else -1, grpc.StatusCode.UNKNOWN), details
