import polars as pl

from tailtwin.traces.spans import Column
from tailtwin.traces.texts import Texts

ZERO_ID: int

def codes_of(column: pl.Series, texts: Texts) -> Column: ...
def ids_of(column: pl.Series) -> Column: ...
