"""Linux 6.12 and older refuse a BPF program whose calls nest over 8 deep. Newer ones allow it, and so prove nothing."""

import functools
import re

from support.paths import BUILD
from support.processes import run

MAX_FRAMES = 8


def calls_in(listing):
    """{function: those that it calls, or hands to a helper as a callback}"""
    functions = re.findall(r"^(\w{16}) <(?!LBB)(\w+)>:\n(.*?)(?=^\w{16} <(?!LBB)|\Z)", listing, re.M | re.S)
    text = listing.partition("section .text:")[2].partition("Disassembly of")[0]
    at = {int(address, 16): name for address, name in re.findall(r"^(\w{16}) <(?!LBB)(\w+)>:", text, re.M)}
    calls = {}
    for _, name, code in functions:
        calls[name] = {at[int(address)] for address in re.findall(r"= (\d+) ll\n.*R_BPF_64_64\s+\.text", code)}
        for index, distance, symbol in re.findall(r"(\d+):\s+85 10 .*call (\S+)(?:\n.*R_BPF_64_32\s+(\S+))?", code):
            start = 0 if symbol else int(index)
            calls[name].add(symbol if symbol not in ("", ".text") else at[(start + int(distance) + 1) * 8])
    return calls


def test_no_chain_of_calls_is_too_deep():
    calls = calls_in(run(["llvm-objdump", "--disassemble", "--reloc", BUILD / "bpf/sampler.bpf.o"]).stdout)

    @functools.cache
    def deepest(name):
        return (name, *max(map(deepest, calls[name]), key=len, default=()))

    assert "cog_follow" in calls["find_home_method"] and "find_home_method" in calls["cog_write_definition"]
    assert [chain for chain in map(deepest, calls) if len(chain) > MAX_FRAMES] == []
