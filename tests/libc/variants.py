"""Finds the other names of a function in the C library's own symbol table."""

import re
import subprocess
from collections import defaultdict

#: What the C library adds to a public name for another form of the same call.
AFFIXES = [
    (r"64", ""),
    (r"_(r|unlocked|np|(aligned_)?sized)$", ""),
    (r"(?<=[a-z]{3})(\d|at|v|v2|array)$", ""),
    (r"^[flpv](?=[a-z]{4})", ""),
    (r"(?<=_)(try|timed|clock)(?=[a-z])", ""),
    (r"w(?=scanf|c$|s$|char$)", ""),
    (r"x(?=stat)", ""),
    (r"mmsg$", "msg"),
]


def symbols(file, *options):
    """The name, with any version, and the address of each symbol in a file's code."""
    listing = subprocess.check_output(["nm", "--defined-only", *options, file], text=True)
    return [(name, int(at, 16)) for at, name in re.findall(r"^(\w+) [TtWi] (\S+)$", listing, re.M)]


def c_library_of(binary):
    """The addresses of each function that programs may call in the C library of this binary."""
    path = re.search(r"libc\.so\S* => (\S+)", subprocess.check_output(["ldd", binary], text=True))
    addresses = defaultdict(set)
    for symbol, address in symbols(path[1], "--dynamic"):
        if not symbol.endswith("@GLIBC_PRIVATE"):
            addresses[symbol.partition("@")[0]].add(address)
    return dict(addresses)


def stems(name):
    """All that is left of a name when affixes go.

    The headers send calls to names that start with an underscore, and each release may invent
    another way to spell those. So there, any words at either end count as affixes.
    """
    words = name.strip("_").split("_")
    found = {name}
    if name.startswith("_"):
        ends = range(len(words) + 1)
        found |= {"_".join(words[start:end]) for start in ends for end in ends if start < end}
    waiting = list(found)
    while waiting:
        longer = waiting.pop()
        shorter = {re.sub(affix, rest, longer) for affix, rest in AFFIXES} - found
        found |= shorter
        waiting += shorter
    return found


def missing(library, defined):
    """Maps each function of the library that is not defined to a defined one that it varies.

    Two names are of one call if they have the same address, or if one is a stem of the other.
    """
    defined = sorted(set(defined) & set(library))
    by_address = {address: name for name in defined for address in library[name]}
    by_stem = {stem: name for name in defined if name[0] != "_" for stem in stems(name)}
    found = {}
    for name in sorted(set(library) - set(defined)):
        relatives = [by_address[address] for address in library[name] if address in by_address]
        relatives += sorted(stems(name).intersection(defined))
        relatives += [by_stem[name]] if name in by_stem else []
        if relatives:
            found[name] = relatives[0]
    return found
