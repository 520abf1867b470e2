"""pprof files, as `go tool pprof` reads them and as Parca requires them."""

import gzip
import re
import shutil
import tempfile

import pytest

from support.processes import run


def go_pprof(*arguments):
    """What `go tool pprof` prints. It must have nothing to warn of."""
    if not shutil.which("go"):
        pytest.skip("NO GO: run scripts/setup test")
    with tempfile.TemporaryDirectory() as downloads:
        result = run(["go", "tool", "pprof", *arguments], env={"PPROF_TMPDIR": downloads}, timeout=300)
    assert not re.sub(r"(Fetching|Please wait|Saved profile|Generating report).*\n", "", result.stderr), result.stderr
    return result.stdout


def pprof_top(source, *flags):
    """The total in samples, and {name: (own, total)} by falling own."""
    text = go_pprof("-top", "-nodefraction=0", "-nodecount=100000", "-sample_index=samples", *flags, source)
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+%  (.*)$", text, re.MULTILINE)
    return int(re.search(r" of (\d+) total", text)[1]), {name: (int(own), int(total)) for own, total, name in rows}


def _varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def fields(data):
    """{field number: [values]} of one message."""
    found, at = {}, 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, at = _varint(data, at)
        assert tag & 7 in (0, 2)
        if tag & 7 == 2:
            value, at = data[at:at + value], at + value
        found.setdefault(tag >> 3, []).append(value)
    return found


def numbers(packed):
    at = 0
    while at < len(packed):
        value, at = _varint(packed, at)
        yield value


def text_labels(sample, strings):
    """Those from which Pyroscope and Parca make series."""
    return {strings[label[1][0]]: strings[label[2][0]] for label in map(fields, sample.get(3, [])) if 2 in label}


def _encode_varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encode_varint(value >> 7)


def message(*pairs):
    """From (field number, value) pairs; a value is a number or bytes."""
    return b"".join(_encode_varint(field << 3) + _encode_varint(value) if isinstance(value, int)
                    else _encode_varint(field << 3 | 2) + _encode_varint(len(value)) + value for field, value in pairs)


def pprof_file(types, *values, depth=1, inlined=1):
    """Each list of values is a sample in Main>>run. A type is NAME/UNIT."""
    strings = ["", "Main>>run", *(word for name in types for word in name.split("/"))]
    return message(*((1, message((1, 2 + 2 * index), (2, 3 + 2 * index))) for index in range(len(types))),
                   *((2, message((1, b"\1" * depth), *((2, value) for value in sample))) for sample in values),
                   (4, message((1, 1), *[(4, message((1, 1)))] * inlined)), (5, message((1, 1), (2, 1))),
                   *((6, text.encode()) for text in strings))


def check_parca_rules(data):
    profile = fields(gzip.decompress(data))
    assert profile[6][0] == b"", "the first string is empty"
    for table in (3, 4, 5):
        ids = [fields(entry)[1][0] for entry in profile.get(table, [])]
        assert ids == list(range(1, len(ids) + 1)), "ids run in sequence from 1"
    for sample in profile.get(2, []):
        (values,) = fields(sample)[2]
        assert sum(byte < 0x80 for byte in values) == len(profile[1]), "one value for each type"
