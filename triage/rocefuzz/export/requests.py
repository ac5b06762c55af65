"""Work requests as C, and the bytes that their completions leave undefined."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterator

from rocefuzz.export import ctext
from rocefuzz.export.calllog import Entry
from rocefuzz.export.objects import LeftOut, Objects, Resource

RECEIVE = "RECV"
INLINE = 8

_SEND_FLAGS = ctext.numbered("FENCE SIGNALED SOLICITED INLINE")
_SCATTERING = (RECEIVE, "RDMA_READ", "ATOMIC_CMP_AND_SWP", "ATOMIC_FETCH_AND_ADD")
_PERSISTENT = 2
_GRH_BYTES = 40
_ATOMIC_BYTES = 8


@dataclass(eq=False)
class Request:
    #: Unique in the C file.
    id: int
    queue: Resource
    entry: Entry
    #: The step, as the output counts them, in which it is posted; and its QP's state then.
    step: int
    posted_in: str
    #: The names of the buffers that it may change.
    buffers: set[str] = field(default_factory=set)
    beyond_window: bool = False
    #: How it completed in the simulator, if it did.
    status: str = ""
    #: Whether its CQ had no room for that completion.
    lost: bool = False
    #: Whether it was under way when its QP entered SQD; and at a retry, beside a local request.
    drains: bool = False
    retried_with_local: bool = False

    @property
    def opcode(self) -> str:
        """Its name; or its number, if it has none."""
        return str(self.entry.get("opcode", RECEIVE))

    @property
    def length(self) -> int:
        return sum(length for _, length, _ in self.entry["list"])

    @property
    def remote_node(self) -> int:
        return self.queue.partner.node if self.queue.partner else self.queue.node


@dataclass(frozen=True)
class Post:
    """An item of a chain that `macro` posts, or without `chains` the rest of its arguments."""

    macro: str
    text: str
    chains: bool = True
    #: A statement for after the post.
    sequel: str = ""


def _may_change(objects: Objects, request: Request, region: Resource) -> None:
    if buffer := objects.buffer_near(region.memory):
        request.buffers.add(buffer.name)


def _list(objects: Objects, request: Request) -> str:
    node, entries = request.queue.node, []
    for address, length, key in request.entry["list"]:
        if request.entry.get("send_flags", 0) & INLINE:
            if not objects.holds(address, length):
                raise LeftOut("its inline data is in no buffer, so libibverbs would crash")
            entries.append(f"{{{objects.address(address)}, {length}, 0}}")
        else:
            region = objects.region(key, node)
            if region and request.opcode in _SCATTERING:
                _may_change(objects, request, region)
            place = objects.address(address, region)
            entries.append(f"{{{place}, {ctext.number(length)}, {objects.key(key, node, 'lkey')}}}")
    return f", LIST({', '.join(entries)})" if entries else ""


def _target(objects: Objects, request: Request) -> dict[str, object]:
    address, key = request.entry["remote_addr"], request.entry["rkey"]
    region = objects.region(key, request.remote_node)
    if region and request.opcode not in ("RDMA_READ", "FLUSH"):
        _may_change(objects, request, region)
    if region and region.kind == "mw":
        length = request.entry.get("length", request.length)
        request.beyond_window = not 0 <= address - region.iova <= region.length - length
    rkey = objects.key(key, request.remote_node, "rkey")
    return {"remote_addr": objects.address(address, region), "rkey": rkey}


def _datagram(objects: Objects, entry: Entry) -> dict[str, object]:
    ah = objects.need(entry, "ah")
    number = objects.qp_number(ah.remote_host, entry["remote_qpn"])
    return {"ah": ah, "remote_qpn": number, "remote_qkey": entry["remote_qkey"]}


def _typed_part(objects: Objects, request: Request) -> dict[str, object]:
    entry, opcode = request.entry, request.opcode
    fields: dict[str, object] = {}
    if opcode.endswith("_IMM"):
        fields["imm_data"] = f"htonl({ctext.number(entry['imm_data'])})"
    if opcode.endswith("_INV"):
        node = request.queue.node if opcode == "LOCAL_INV" else request.remote_node
        fields["invalidate_rkey"] = objects.key(entry["imm_data"], node, "rkey")
    if opcode == "SEND_WITH_INV" and (receiver := request.queue.partner):
        window = objects.region(entry["imm_data"], receiver.node)
        receiver.gets_foreign_key |= bool(window and window.binder not in (None, receiver))
    if "ah" in entry:
        fields["wr.ud"] = f"{{{ctext.members(_datagram(objects, entry))}}}"
    elif opcode.startswith("RDMA_"):
        fields["wr.rdma"] = f"{{{ctext.members(_target(objects, request))}}}"
    elif opcode.startswith("ATOMIC_"):
        operands = {name: entry[name] for name in ("compare_add", "swap")}
        fields["wr.atomic"] = f"{{{ctext.members({**_target(objects, request), **operands})}}}"
    return fields


def _bind(objects: Objects, request: Request, start: dict[str, object]) -> Post:
    entry = request.entry
    mw, mr = objects.need(entry, "mw"), objects.need(entry, "mr")
    extent = {"addr": objects.address(entry["addr"], mr), "length": entry["length"]}
    info = ctext.members({"mr": mr, **extent, "mw_access_flags": objects.access(entry["access"])})
    mw.memory, mw.length = mr.memory + entry["addr"] - mr.iova, entry["length"]
    mw.iova, mw.access = 0 if "ZERO_BASED" in entry["access"] else entry["addr"], entry["access"]
    if mw.window_type == 1:
        mw.binds += not entry["error"]
        mw.tag_shift = mw.binds - (entry["rkey"] - mw.key)
        del start["opcode"]
        fields = ctext.members({**start, "bind_info": f"{{{info}}}"})
        return Post("BIND_TYPE_1", f"{mw}, {fields}", chains=False)
    request.queue.binds_type_2, mw.binder = True, request.queue
    key = objects.window_key(mw, entry["rkey"])
    bind = ctext.members({"mw": mw, "rkey": key})
    fields = ctext.members({**start, "bind_mw": f"{{{bind}, .bind_info = {{{info}}}}}"})
    # The next bind names the window by this key, and libibverbs does not keep it.
    return Post(
        "POST_SEND", f"{{{fields}}}", sequel="" if entry["error"] else f"{mw}->rkey = {key};"
    )


def _atomic_write_operands(objects: Objects, request: Request) -> str:
    address, length, key = (request.entry["list"] or [(0, 0, 0)])[0]
    if request.entry["send_flags"] & INLINE:
        source = [(address, length)] if objects.holds(address, length) else []
    else:
        source = list(_granted(objects, address, length, key, request.queue, ""))
    if request.length != _ATOMIC_BYTES or [size for _, size in source] != [_ATOMIC_BYTES]:
        raise LeftOut("ibv_wr_atomic_write takes 8 bytes, and no scatter list")
    return f"AT({objects.address(source[0][0])})"


def _flush_operands(objects: Objects, request: Request) -> str:
    if not objects.flushes:
        raise LeftOut("this host's libibverbs is too old to have ibv_wr_flush")
    entry = request.entry
    if entry["type"] & _PERSISTENT:
        raise LeftOut("a persistent FLUSH needs persistent memory")
    placement = ctext.flags("IBV_FLUSH_", ctext.numbered("GLOBAL"), entry["type"])
    level = ctext.choice("IBV_FLUSH_", ctext.numbered("RANGE MR"), entry["level"])
    return f"{ctext.number(entry['length'])}, {placement}, {level}"


def _extended(objects: Objects, request: Request, flags: str) -> Post:
    """For the opcodes that ibv_post_send lacks."""
    verb = f"ibv_wr_{request.opcode.lower()}"
    if request.queue.qp_type != "RC":
        raise LeftOut(f"only an RC QP can be made with {verb}")
    rest = (_flush_operands if request.opcode == "FLUSH" else _atomic_write_operands)(
        objects, request
    )
    target = _target(objects, request)
    arguments = f"{target['rkey']}, {target['remote_addr']}, {rest}"
    text = f"{ctext.number(request.id)}, {flags}, {verb}, {arguments}"
    return Post("POST_EXTENDED", text, chains=False)


def spell(objects: Objects, request: Request) -> Post:
    """Raises LeftOut."""
    entry, opcode = request.entry, request.opcode
    if opcode == RECEIVE:
        macro = "POST_SRQ_RECV" if request.queue.kind == "srq" else "POST_RECV"
        return Post(macro, f"{{.wr_id = {ctext.number(request.id)}{_list(objects, request)}}}")
    if opcode == "REG_MR":
        raise LeftOut("only the kernel has fast-registered regions")
    if opcode.isdigit():
        raise LeftOut(f"libibverbs has no opcode {opcode}")
    if request.queue.qp_type == "UD" and "ah" not in entry:
        raise LeftOut(f"on a UD QP libibverbs reads an address handle, which {opcode} lacks")
    flags = ctext.flags("IBV_SEND_", _SEND_FLAGS, entry["send_flags"])
    if opcode in ("ATOMIC_WRITE", "FLUSH"):
        return _extended(objects, request, flags)
    start: dict[str, object] = {"wr_id": request.id, "opcode": f"IBV_WR_{opcode}"}
    start["send_flags"] = flags
    if opcode == "BIND_MW":
        return _bind(objects, request, start)
    fields = ctext.members({**start, **_typed_part(objects, request)})
    return Post("POST_SEND", f"{{{fields}{_list(objects, request)}}}")


def _granted(
    objects: Objects, address: int, length: int, key: int, user: Resource, right: str
) -> Iterator[tuple[int, int]]:
    """The memory of that part of a range to which a key gives a QP or an SRQ this right."""
    region = objects.region(key, user.node)
    if (
        not region
        or not region.live
        or region.pd is not user.pd
        or right not in ("", *region.access)
    ):
        return
    if region.kind == "mr" and key != region.key:
        return
    start = max(address, region.iova)
    size = min(address + length, region.iova + region.length) - start
    if size > 0 and objects.holds(region.memory + start - region.iova, size):
        yield region.memory + start - region.iova, size


def undefined_memory(objects: Objects, request: Request, qp: Resource) -> Iterator[tuple[int, int]]:
    """What differs between correct devices once a request has completed on `qp`.

    That is a datagram's IP header, and all that a failed request had the right to write.
    """
    entry, opcode = request.entry, request.opcode
    failed = request.status not in ("SUCCESS", "WR_FLUSH_ERR")
    left = 0
    if failed and opcode in _SCATTERING:
        left = request.length
    elif opcode == RECEIVE and qp.qp_type == "UD" and request.status == "SUCCESS":
        left = _GRH_BYTES
    for address, length, key in entry["list"]:
        yield from _granted(objects, address, min(length, left), key, request.queue, "LOCAL_WRITE")
        left -= min(length, left)
    if failed and opcode.startswith("RDMA_WRITE") and qp.partner:
        target = entry["remote_addr"], request.length, entry["rkey"]
        yield from _granted(objects, *target, qp.partner, "REMOTE_WRITE")
