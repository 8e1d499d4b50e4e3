"""What a handler may have to catch."""


class LogError(Exception):
    """The log could not do what was asked. An append that raises this may still take effect, once."""


class Expired(LogError):
    """A snapshot, or a stray copy of a workflow, outlived the records that it needs."""


class Aborted(Exception):
    """A workflow's transaction met a lock that another holds. Raise it yourself to give one up."""
