"""The objects of a run, and the C expressions for the simulator's addresses, keys and numbers."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Sequence

from rocefuzz.export import ctext, toolchain
from rocefuzz.export.calllog import Entry

_REMOTE_ACCESS = ["REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC"]
_QP_NUMBER_MASK = 0xFFFFFF
_TAGS = 256
_NEAR = 1 << 33


class LeftOut(Exception):
    """A call or a request has no equal on a real device. The message says why."""


@dataclass(frozen=True)
class Buffer:
    name: str
    address: int
    length: int

    def distance(self, address: int) -> int:
        return max(self.address - address, address - self.address - self.length, 0)

    def spell(self, address: int) -> str:
        return ctext.plus(self.name, address - self.address)


@dataclass(eq=False)
class Resource:
    """An object of the engine. Each kind uses the fields under its name."""

    kind: str
    index: int
    node: int
    host: int = 0
    pd: Resource | None = None
    live: bool = True
    #: Why the C file does not make it, if it does not.
    left_out: str = ""

    # mr, mw
    key: int = 0
    memory: int = 0
    iova: int = 0
    length: int = 0
    access: Sequence[str] = ()

    # mw: ibv_bind_mw chooses the keys of type 1 itself, each one more than the last.
    window_type: int = 0
    tag_shift: int = 0
    binds: int = 0
    #: The QP that was last asked to bind one of type 2.
    binder: Resource | None = None

    # cq
    awaits_solicited: bool = False
    woken_by_errors: int = 0

    # ah, qp
    remote_host: int | None = None

    # qp
    qp_type: str = ""
    number: int = 0
    srq: Resource | None = None
    partner: Resource | None = None
    state: str = "RESET"
    #: Its CQs, its SRQ and its PD.
    uses: list[Resource] = field(default_factory=list)
    #: The steps, as the output counts them, in which it is reset.
    resets: list[int] = field(default_factory=list)
    asks_when_drained: bool = False
    binds_type_2: bool = False
    #: Whether its partner asks it to invalidate a window that another QP has bound.
    gets_foreign_key: bool = False
    #: What its responder found wrong with requests, by the names in traces.
    request_errors: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        return f"{self.kind}[{self.index}]"

    def place(self, entry: Entry, iova: int) -> None:
        self.memory, self.iova, self.length = entry["addr"], iova, entry["length"]


class Objects:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._resources: dict[tuple[int, int], Resource] = {}
        self.counts: Counter[str] = Counter()
        self.buffers: list[Buffer] = []
        self.families: list[str] = []
        #: Whether the file has FLUSH requests.
        self.flushes = any(e.get("opcode") == "FLUSH" for e in entries) and toolchain.has_flush()
        #: Where a call is exported, but not quite as the simulator made it. The reader empties it.
        self.remarks: list[str] = []

    def add(self, kind: str, entry: Entry, left_out: str = "") -> Resource:
        """The object that a call has made."""
        resource = Resource(kind, self.counts[kind], entry["node"], left_out=left_out)
        parent = self.get(entry, "object")
        resource.host = parent.host if parent else entry.get("host", 0)
        resource.pd = parent if parent and parent.kind == "pd" else None
        resource.key = entry.get("key", 0)
        self.counts[kind] += not left_out
        self._resources[entry["node"], entry["created"]] = resource
        return resource

    def get(self, entry: Entry, name: str) -> Resource | None:
        """The object whose handle is in a field."""
        return self._resources.get((entry["node"], entry[name]))

    def need(self, entry: Entry, name: str) -> Resource:
        resource = self.get(entry, name)
        if resource is None:
            raise LeftOut(f"it has no {name}, and libibverbs needs one")
        if resource.left_out:
            raise LeftOut(resource.left_out)
        return resource

    def all(self, *kinds: str) -> list[Resource]:
        """Those that the file makes."""
        return [t for t in self._resources.values() if t.kind in kinds and not t.left_out]

    def opcodes_of(self, node: int, handle: int) -> set[str]:
        """Of all the requests that a QP is ever given."""
        sends = (e for e in self._entries if e["kind"] == "send" and e["node"] == node)
        return {e["opcode"] for e in sends if e["object"] == handle}

    def add_buffer(self, address: int, length: int) -> int:
        index = self.counts["buf"]
        self.counts["buf"] += 1
        self.buffers.append(Buffer(f"buf[{index}]", address, length))
        return index

    def buffer_near(self, address: int) -> Buffer | None:
        nearest = min(self.buffers, key=lambda buffer: buffer.distance(address), default=None)
        return nearest if nearest and nearest.distance(address) < _NEAR else None

    def holds(self, address: int, length: int) -> bool:
        """Whether a range is within one buffer."""
        return any(
            not b.distance(address) and not b.distance(address + length) for b in self.buffers
        )

    def address(self, address: int, region: Resource | None = None) -> str:
        """An address in memory, or in a region, whose I/O addresses may be far from its memory."""
        inside = region is not None and 0 <= address - region.iova <= region.length
        buffer = self.buffer_near(region.memory if region and inside else address)
        if buffer is None or buffer.distance(address) >= _NEAR:
            return ctext.number(address)
        return buffer.spell(address)

    def region(self, key: int, node: int) -> Resource | None:
        """The region or window with this key's index; one on `node` comes first."""
        found = [t for t in self._resources.values() if t.key and t.key // _TAGS == key // _TAGS]
        found.sort(key=lambda resource: resource.node != node)
        return found[0] if found else None

    def key(self, key: int, node: int, member: str) -> str:
        """`member` is lkey or rkey."""
        region = self.region(key, node)
        if region is None:
            return f"unused_key({key:#x})"
        if region.left_out:
            raise LeftOut(region.left_out)
        if region.kind == "mw":
            return self.window_key(region, key)
        base = f"{region}->{member}" if region.live else f"old_{region}.{member}"
        return _retagged(base, key - region.key)

    def window_key(self, window: Resource, key: int) -> str:
        return _retagged(f"mw_key[{window.index}]", key - window.key + window.tag_shift)

    def qp_at(self, host: int | None, number: int) -> Resource | None:
        found = [
            q for q in self.all("qp") if (q.host, q.number) == (host, number & _QP_NUMBER_MASK)
        ]
        return found[-1] if found else None

    def qp_number(self, host: int | None, number: int) -> str:
        """A number that none of the program's QPs has must not reach another program's."""
        qp = self.qp_at(host, number)
        if qp:
            text = f"{qp}->qp_num" if qp.live else f"qpn[{qp.index}]"
        else:
            text = "nobody->qp_num"
            made = ((e["node"], e.get("number")) for e in self._entries if e["kind"] == "call")
            if (host, number) in made:
                self.remarks.append("the number of a QP that does not exist yet: it is not known")
        excess = number & ~_QP_NUMBER_MASK
        return f"{text} | {excess:#x}" if excess else text

    def route(self, entry: Entry) -> str:
        """The initializer of an ibv_ah_attr."""
        if entry["multicast"]:
            raise LeftOut("multicast would leave this host")
        family = "AF_INET" if entry["ipv4"] else "AF_INET6"
        valid = entry["sgid_index"] == int(not entry["ipv4"]) and not entry["unspecified"]
        if valid and family not in self.families:
            self.families.append(family)
            if len(self.families) > 1:
                self.remarks.append("a second address family: the file uses one GID")
        fields = {
            "sgid_index": "gid_index" if valid else "NO_SUCH_GID",
            "hop_limit": entry["hop_limit"] or 64,
            "traffic_class": entry["traffic_class"],
            "flow_label": entry["flow_label"],
        }
        return f"ROUTE({ctext.members(fields)})"

    def access(self, rights: Sequence[str]) -> str:
        """Most devices refuse the rights to FLUSH, so a file has only those that it needs."""
        needless = ["FLUSH_PERSISTENT"] + ["FLUSH_GLOBAL"] * (not self.flushes)
        text = ctext.union("IBV_ACCESS_", [name for name in rights if name not in needless])
        return text.replace(ctext.union("IBV_ACCESS_", _REMOTE_ACCESS), "REMOTE_ACCESS")


def _retagged(key: str, delta: int) -> str:
    delta = (delta + _TAGS // 2) % _TAGS - _TAGS // 2
    return f"retag({key}, {delta})" if delta else key
