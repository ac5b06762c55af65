"""The parts of which the scenarios make their programs."""

from __future__ import annotations

import random
from typing import Sequence, TypeVar

T = TypeVar("T")

SENDS = ("SEND", "SEND_WITH_IMM")
WRITES = ("WRITE", "WRITE_WITH_IMM")
ATOMICS = ("COMPARE_SWAP", "FETCH_ADD")
_OPERATIONS = {
    "RC": (*SENDS, *WRITES, "READ", *ATOMICS, "ATOMIC_WRITE"),
    "UC": (*SENDS, *WRITES),
    "UD": SENDS,
}
_MTUS = (256, 512, 1024, 2048, 4096)


class Writer:
    """One program. Its two QPs are of one `kind`: RC, UC or UD."""

    def __init__(self, rng: random.Random, kind: str) -> None:
        self.rng = rng
        self.kind = kind
        self.mtu = self.pick(_MTUS)
        #: What goes into the set-up, into each End, and into each End's attributes.
        self.setup = "region_length { bytes: 262144 }"
        self.ends = {"a": "", "b": ""}
        self.attributes = {"a": "", "b": ""}
        self.may_share_receives = True
        self._steps: list[str] = []

    def pick(self, choices: Sequence[T]) -> T:
        return self.rng.choice(choices)

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def operation(self, *wanted: str) -> str:
        """One of these that the transport has; with none, any that it has."""
        return self.pick([name for name in _OPERATIONS[self.kind] if name in wanted or not wanted])

    def size(self, least: int = 0) -> int:
        """A message's, often at the edge of a packet."""
        mtu = _MTUS[-1] if self.kind == "UD" else self.mtu
        edge = self.pick((1,) if self.kind == "UD" else (1, 1, 2, 3)) * mtu
        size = self.pick((0, 1, self.rng.randrange(2, 200), edge - 1, edge, edge + 1, edge - 30))
        return max(least, min(size, mtu) if self.kind == "UD" else size)

    def step(self, text: str) -> None:
        self._steps.append(f"steps {{ {text} }}")

    def post(self, *requests: str, qp: str = "QP_A") -> None:
        chain = " ".join(f"requests {{ {request} }}" for request in requests)
        self.step(f"post_send {{ qp: {qp} {chain} }}")

    def request(self, operation: str, rest: str = "", size: int | None = None) -> str:
        """With at least one byte, unless `size` says otherwise."""
        if operation not in (*ATOMICS, "ATOMIC_WRITE"):
            rest = f"length {{ bytes: {self.size(1) if size is None else size} }} {rest}"
        return f"operation: {operation} {rest}".strip()

    def valid_request(self, last: bool = True) -> str:
        """The last of a chain is signalled, so that the chain's end can be seen."""
        operation, size = self.operation(), self.size()
        options = [] if last or self.chance(0.7) else ["signaled: false"]
        options += [f"{flag}: true" for flag in ("fence", "solicited") if self.chance(0.15)]
        if operation.endswith("_IMM"):
            options.append(f"operands {{ immediate: {self.rng.getrandbits(32)} }}")
        if operation in ATOMICS:
            miss = f"compare: {self.rng.getrandbits(64)} " if self.chance(0.3) else ""
            options.append(f"operands {{ {miss}swap_add: {self.rng.getrandbits(64)} }}")
        if operation in (*SENDS, *WRITES) and size <= 64 and self.chance(0.5):
            options.append("inline_data: true")
        if operation in (*SENDS, *WRITES, "READ") and self.chance(0.3):
            cuts = sorted(self.rng.randint(0, size) for _ in range(self.pick((1, 2))))
            parts = (end - start for start, end in zip([0, *cuts], [*cuts, size]))
            options += (f"local {{ length {{ bytes: {part} }} }}" for part in parts)
        elif operation in (*SENDS, *WRITES, "READ") and not size and self.chance(0.5):
            options.append("no_scatter_list: true")
        return self.request(operation, " ".join(options), size)

    def traffic(self, least: int = 0, most: int = 2) -> None:
        """Some steps of valid requests, in either direction."""
        for _ in range(self.rng.randint(least, most)):
            count = self.pick((1, 1, 2, 3))
            chain = (self.valid_request(at == count - 1) for at in range(count))
            self.post(*chain, qp=self.pick(("QP_A", "QP_A", "QP_B")))

    def fail(self, request: str) -> None:
        """A request that goes wrong, signalled or not. The connection may then be used again."""
        self.post(request + (" signaled: false" if self.chance(0.2) else ""))
        self._after_failure()

    def _after_failure(self) -> None:
        self.step("wait { time { ms: 100 } }")
        if self.chance(0.4):
            self.post(self.request(self.operation("SEND", "WRITE")))
            self.step("wait { time { ms: 100 } }")
        if self.chance(0.3):
            self.step("query {}")
            self.step(f"connect_qp {{ qp: QP_A mtu: MTU_{self.mtu} ipv6: IPV6 }}")
            self.traffic(1, 1)

    def _end(self, name: str) -> str:
        attributes, end = self.attributes[name], self.ends[name]
        if "psn" not in attributes and self.chance(0.3):
            attributes += f" sq_psn {{ from: WRAP delta: {-self.rng.randint(1, 6)} }}"
        if self.chance(0.15):
            end += " signal_all: true"
        if self.may_share_receives and self.chance(0.15):
            end += " srq: true"
        return f"{name} {{ {end} attributes {{ {attributes} }} }}"

    def text(self) -> str:
        pair = f"type: {self.kind} mtu: MTU_{self.mtu} ipv6: IPV6 {self._end('a')} {self._end('b')}"
        lines = ['target: "post_send"', f"setup {{ {self.setup} pair {{ {pair} }} }}", *self._steps]
        text = "".join(" ".join(line.split()) + "\n" for line in lines)
        return text.replace("IPV6", "true" if self.chance(0.25) else "false")
