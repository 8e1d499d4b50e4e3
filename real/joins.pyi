JOINS_BYTES: int

class Joins:
    def __init__(self, fd: int, count: int) -> None: ...
