"""Which opcodes and statuses the compared programs have really shown."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, Sequence

from rocefuzz.comparison.output import Output
from rocefuzz.export import toolchain
from rocefuzz.export.source import Export
from rocefuzz.support import console

# All that libibverbs 44 can post to an RC, UC or UD QP, and the two kinds of receive.
_OPCODES = (
    "SEND SEND_WITH_IMM SEND_WITH_INV RDMA_WRITE RDMA_WRITE_WITH_IMM RDMA_READ ATOMIC_CMP_AND_SWP"
    " ATOMIC_FETCH_AND_ADD ATOMIC_WRITE BIND_MW LOCAL_INV RECV RECV_RDMA_WITH_IMM"
).split()
# All of the engine's but BAD_RESP_ERR, which needs a forged response.
_STATUSES = (
    "LOC_LEN_ERR LOC_QP_OP_ERR LOC_PROT_ERR WR_FLUSH_ERR MW_BIND_ERR LOC_ACCESS_ERR REM_INV_REQ_ERR"
    " REM_ACCESS_ERR REM_OP_ERR RETRY_EXC_ERR RNR_RETRY_EXC_ERR"
).split()


def _shown(export: Export, output: Output) -> Iterable[str]:
    """The opcodes that succeeded, and the statuses of the rest."""
    for subject, fact in output.facts.items():
        if subject.kind != "completion":
            continue
        if fact.fields["status"] != "SUCCESS":
            yield fact.fields["status"]
        elif fact.fields["opcode"].startswith("RECV"):
            yield fact.fields["opcode"]
        elif request := export.requests.get(int(subject.name)):
            yield request.opcode


def measure(runs: Sequence[tuple[Export, Output, Output]]) -> tuple[str, list[str]]:
    """A table of programs by what they show; and what none shows on the engine."""
    ours = Counter(name for export, mine, _ in runs for name in set(_shown(export, mine)))
    theirs = Counter(name for export, _, other in runs for name in set(_shown(export, other)))
    opcodes = _OPCODES + ["FLUSH"] * toolchain.has_flush()
    tables = [
        console.table((head, "Engine", "rxe"), ((name, ours[name], theirs[name]) for name in names))
        for head, names in (("Programs with a good", opcodes), ("Programs with", _STATUSES))
    ]
    return "\n".join(tables), [name for name in (*opcodes, *_STATUSES) if not ours[name]]
