"""Strategies that spoil good input a little, which takes a reader further than noise would."""

from copy import deepcopy

from hypothesis import settings
from hypothesis import strategies as st

ODD_NUMBERS = [0, 1, -1, 2, 7, 0.5, -0.0, 1e-320, 2**31, 2**53 + 1, 2**63 - 1, 2**63, -(2**63), 2**64, 1e308]
ODD_TEXTS = [
    "",
    " ",
    "0",
    "-1",
    "1e999",
    "nan",
    "\0",
    "é\N{FIRE}",
    "a.b",
    '"',
    "\\",
    "\n",
    "9" * 40,
    "x" * 300,
]
ODD_VALUES = [*ODD_NUMBERS, *ODD_TEXTS, None, True, [], {}, [[]], [None], {"": {}}]
ODD_BYTES = [
    b"",
    b"\xff" * 9,
    b"\x80",
    b"\r\n",
    b"\\u",
    b"\\ud800",
    *[bytes([c]) for c in b'\0\n"\\,:;.-e[]{}'],
]
ODD_BYTES += [str(number).encode() for number in ODD_NUMBERS]


def examples(count):
    """So many in an ordinary run, and more in proportion with `--hypothesis-profile=thorough`."""
    return settings(max_examples=count * settings.default.max_examples // 100)


@st.composite
def damaged(draw, content, words=()):
    """In a few places, some bytes give way to odd ones, to some from elsewhere in it, or to nothing."""
    random = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 3))):
        at, source = random.randint(0, len(content)), random.randint(0, len(content))
        copied = content[source : source + random.randint(1, 80)]
        new = random.choice([random.choice([*ODD_BYTES, *words]), random.randbytes(1), copied])
        lost = random.choice([0, 0, 1, 1, len(new), len(new), random.randint(2, 30), len(content)])
        content = content[:at] + new + content[at + lost :]
    return content


@st.composite
def altered(draw, document, values=()):
    """In a few places, a value gives way to an odd one, to another of the document's, or to nothing."""
    random, document = draw(st.randoms(use_true_random=True)), deepcopy(document)
    for _ in range(draw(st.integers(1, 3))):
        if places := list(_places(document)):
            (owner, key), (other, other_key) = random.choices(places, k=2)
            alike = [table[name] for table, name in places if name == key]
            owner[key] = deepcopy(
                random.choice(random.choice([ODD_VALUES, [*values, other[other_key]], alike]))
            )
            if random.random() < 0.15:
                del owner[key]
    return document


@st.composite
def in_pieces(draw, content):
    cuts = sorted(draw(st.lists(st.integers(0, len(content)), max_size=6)))
    return [content[start:end] for start, end in zip([0, *cuts], [*cuts, len(content)], strict=True)]


def _places(part):
    for key in part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ():
        yield part, key
        yield from _places(part[key])
