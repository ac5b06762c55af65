"""The statements for the calls that make, change and destroy objects."""

from __future__ import annotations

from typing import Any, Callable

from rocefuzz.export import ctext
from rocefuzz.export.calllog import Entry
from rocefuzz.export.objects import LeftOut, Objects, Resource

_DESTROYERS = {
    "pd": "ibv_dealloc_pd",
    "mr": "ibv_dereg_mr",
    "mw": "ibv_dealloc_mw",
    "cq": "ibv_destroy_cq",
    "srq": "ibv_destroy_srq",
    "ah": "ibv_destroy_ah",
    "qp": "ibv_destroy_qp",
}
_QP_TYPES = ctext.numbered("RC UC UD", 2)
_STATES = ctext.numbered("RESET INIT RTR RTS SQD SQE ERR")
_MTUS = ctext.numbered("256 512 1024 2048 4096", 1)
_QP_MASK = ctext.numbered(
    "STATE CUR_STATE EN_SQD_ASYNC_NOTIFY ACCESS_FLAGS PKEY_INDEX PORT QKEY AV PATH_MTU TIMEOUT"
    " RETRY_CNT RNR_RETRY RQ_PSN MAX_QP_RD_ATOMIC ALT_PATH MIN_RNR_TIMER SQ_PSN MAX_DEST_RD_ATOMIC"
    " PATH_MIG_STATE CAP DEST_QPN"
)
_PLAIN_ATTRIBUTES = (
    "en_sqd_async_notify port_num qkey rq_psn sq_psn retry_cnt rnr_retry max_rd_atomic"
    " max_dest_rd_atomic"
).split()
_CAPACITIES = "max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data".split()
_TIMER_VALUES = 32
_SIMULATED_PKEYS = 3
_REREG_TRANSLATION, _REREG_PD, _REREG_ACCESS = 1, 2, 4


def _make(
    objects: Objects, entry: Entry, kind: str, call: str
) -> tuple[Resource | None, list[str]]:
    if entry["error"]:
        return None, [f"MAKE_IN_VAIN({_DESTROYERS[kind]}, {call});"]
    resource = objects.add(kind, entry)
    return resource, [f"MAKE({resource}, {call});"]


def _add_device(objects: Objects, entry: Entry) -> list[str]:
    objects.add("device", entry)
    return []


def _alloc_pd(objects: Objects, entry: Entry) -> list[str]:
    return _make(objects, entry, "pd", "ibv_alloc_pd(context)")[1]


def _register_mr(objects: Objects, entry: Entry) -> list[str]:
    if not entry["error"] and entry["length"] and not objects.holds(entry["addr"], entry["length"]):
        raise LeftOut(objects.add("mr", entry, "its memory is the workload's own").left_out)
    iova = 0 if "ZERO_BASED" in entry["access"] else entry["iova"]
    start = f"{objects.need(entry, 'object')}, AT({objects.address(entry['addr'])})"
    start += f", {ctext.number(entry['length'])}"
    access = objects.access(entry["access"])
    if iova == entry["addr"]:
        call = f"ibv_reg_mr({start}, {access})"
    else:
        region = Resource("mr", 0, 0, memory=entry["addr"], iova=iova)
        call = f"ibv_reg_mr_iova({start}, {objects.address(iova, region)}, {access})"
    mr, statements = _make(objects, entry, "mr", call)
    if mr:
        mr.place(entry, iova)
        mr.access = entry["access"]
    return statements


def _register_kernel_mr(objects: Objects, entry: Entry) -> list[str]:
    kind = "DMA" if entry["verb"] == "mr_register_dma" else "fast-registered"
    why = f"only the kernel has {kind} regions"
    if not entry["error"]:
        objects.add("mr", entry, why)
    raise LeftOut(why)


def _map_pages(objects: Objects, entry: Entry) -> list[str]:
    raise LeftOut("only the kernel has fast-registered regions")


def _reregister_mr(objects: Objects, entry: Entry) -> list[str]:
    mr, changes = objects.need(entry, "object"), entry["value"]
    pd = objects.need(entry, "pd") if changes & _REREG_PD else None
    moved = changes & _REREG_TRANSLATION and "addr" in entry
    access = entry.get("access", ()) if changes & _REREG_ACCESS else ()
    if moved and entry["iova"] != entry["addr"]:
        raise LeftOut("ibv_rereg_mr takes no I/O address")
    names = ctext.numbered("TRANSLATION PD ACCESS")
    extent = (
        f"{objects.address(entry['addr'])}, {ctext.number(entry['length'])}" if moved else "0, 0"
    )
    call = f"rereg_mr({mr}, {ctext.flags('IBV_REREG_MR_CHANGE_', names, changes)}, {pd or 'NULL'}"
    call += f", {extent}, {objects.access(access)})"
    if not entry["error"]:
        mr.pd = pd or mr.pd
        mr.access = access if changes & _REREG_ACCESS else mr.access
        if moved:
            mr.place(entry, entry["iova"])
        mr.iova = 0 if "ZERO_BASED" in mr.access else mr.iova
    return [f"stop_unless({'' if entry['error'] else '!'}CALL({mr}, {call}));"]


def _alloc_mw(objects: Objects, entry: Entry) -> list[str]:
    window_type = ctext.choice("IBV_MW_TYPE_", {1: "1", 2: "2"}, entry["value"])
    call = f"ibv_alloc_mw({objects.need(entry, 'object')}, {window_type})"
    mw, statements = _make(objects, entry, "mw", call)
    if mw:
        mw.window_type = entry["value"]
        statements.append(f"mw_key[{mw.index}] = {mw}->rkey;")
    return statements


def _signed(value: int) -> str:
    """For an int parameter."""
    return ctext.number(value) if value < 1 << 31 else f"(int){value:#x}"


def _create_cq(objects: Objects, entry: Entry) -> list[str]:
    call = f"ibv_create_cq(context, {_signed(entry['cqe'])}, NULL, channel, 0)"
    return _make(objects, entry, "cq", call)[1]


def _resize_cq(objects: Objects, entry: Entry) -> list[str]:
    cq = objects.need(entry, "object")
    return [f"CALL({cq}, ibv_resize_cq({cq}, {_signed(entry['value'])}));"]


def _arm_cq(objects: Objects, entry: Entry) -> list[str]:
    cq = objects.need(entry, "object")
    cq.awaits_solicited = bool(entry["value"])
    return [f"CALL({cq}, ibv_req_notify_cq({cq}, {entry['value']}));"]


def _set_srq(srq: Resource, max_wr: int, limit: int, mask: int) -> str:
    attr = ctext.pointer("ibv_srq_attr", {"max_wr": max_wr, "srq_limit": limit})
    mask_text = ctext.flags("IBV_SRQ_", ctext.numbered("MAX_WR LIMIT"), mask)
    return f"CALL({srq}, ibv_modify_srq({srq}, {attr}, {mask_text}));"


def _create_srq(objects: Objects, entry: Entry) -> list[str]:
    sizes = ctext.members({"max_wr": entry["max_wr"], "max_sge": entry["max_sge"]})
    attr = ctext.pointer("ibv_srq_init_attr", {"attr": f"{{{sizes}}}"})
    call = f"ibv_create_srq({objects.need(entry, 'object')}, {attr})"
    srq, statements = _make(objects, entry, "srq", call)
    # ibv_create_srq ignores the limit.
    return statements + ([_set_srq(srq, 0, entry["limit"], 2)] if srq and entry["limit"] else [])


def _modify_srq(objects: Objects, entry: Entry) -> list[str]:
    return [
        _set_srq(objects.need(entry, "object"), entry["max_wr"], entry["limit"], entry["value"])
    ]


def _create_ah(objects: Objects, entry: Entry) -> list[str]:
    try:
        route = objects.route(entry)
    except LeftOut as why:
        if not entry["error"]:
            objects.add("ah", entry, str(why))
        raise
    call = f"ibv_create_ah({objects.need(entry, 'object')}, &(struct ibv_ah_attr){route})"
    ah, statements = _make(objects, entry, "ah", call)
    if ah:
        ah.remote_host = entry["host"]
    return statements


def _create_qp(objects: Objects, entry: Entry) -> list[str]:
    pd, srq = objects.need(entry, "object"), objects.get(entry, "srq")
    fields = {
        "qp_type": ctext.choice("IBV_QPT_", _QP_TYPES, entry["qp_type"]),
        "send_cq": objects.need(entry, "send_cq"),
        "recv_cq": objects.need(entry, "recv_cq"),
        "srq": srq or 0,
        "sq_sig_all": entry["sq_sig_all"],
        "cap": f"{{{ctext.members({name: entry[name] for name in _CAPACITIES})}}}",
    }
    opcodes = objects.opcodes_of(entry["node"], entry["created"])
    extended = sorted(
        opcodes & ({"ATOMIC_WRITE", "FLUSH"} if objects.flushes else {"ATOMIC_WRITE"})
    )
    if extended and fields["qp_type"] == "IBV_QPT_RC":
        fields["pd"] = pd
        fields["comp_mask"] = "IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS"
        fields["send_ops_flags"] = " | ".join(f"IBV_QP_EX_WITH_{name}" for name in extended)
        call = f"ibv_create_qp_ex(context, {ctext.pointer('ibv_qp_init_attr_ex', fields)})"
    else:
        call = f"ibv_create_qp({pd}, {ctext.pointer('ibv_qp_init_attr', fields)})"
    qp, statements = _make(objects, entry, "qp", call)
    if qp:
        qp.qp_type, qp.number, qp.srq = _QP_TYPES[entry["qp_type"]], entry["number"], srq
        qp.uses = [objects.need(entry, "send_cq"), objects.need(entry, "recv_cq"), pd]
        qp.uses += [srq] if srq else []
        statements.append(f"qpn[{qp.index}] = {qp}->qp_num;")
    return statements


def _qp_attributes(objects: Objects, entry: Entry, host: int | None) -> dict[str, object]:
    spellers: dict[str, Callable[[Any], object]] = {
        "qp_state": lambda value: ctext.choice("IBV_QPS_", _STATES, value),
        "cur_qp_state": lambda value: ctext.choice("IBV_QPS_", _STATES, value),
        "path_mtu": lambda value: ctext.choice("IBV_MTU_", _MTUS, value),
        "qp_access_flags": objects.access,
        "dest_qp_num": lambda value: objects.qp_number(host, value),
        "timeout": lambda value: "ACK_TIMEOUT" if 0 < value < _TIMER_VALUES else value,
        "min_rnr_timer": lambda value: "RNR_TIMER" if value < _TIMER_VALUES else value,
        "pkey_index": lambda value: 0 if value < _SIMULATED_PKEYS else 0xFFFF,
        **dict.fromkeys(_PLAIN_ATTRIBUTES, int),
    }
    fields = {name: spell(entry[name]) for name, spell in spellers.items() if name in entry}
    if 0 < entry.get("pkey_index", 0) < _SIMULATED_PKEYS:
        objects.remarks.append("a second partition: a RoCE port has only the default one")
    return {**fields, "ah_attr": objects.route(entry)} if "host" in entry else fields


def _modify_qp(objects: Objects, entry: Entry) -> list[str]:
    qp = objects.need(entry, "object")
    host = entry.get("host", qp.remote_host)
    attr = ctext.pointer("ibv_qp_attr", _qp_attributes(objects, entry, host))
    if not entry["error"]:
        qp.remote_host = host
        qp.asks_when_drained |= bool(entry.get("en_sqd_async_notify"))
        if "dest_qp_num" in entry:
            qp.partner = objects.qp_at(host, entry["dest_qp_num"])
    mask = ctext.flags("IBV_QP_", _QP_MASK, entry["value"])
    return [f"CALL({qp}, ibv_modify_qp({qp}, {attr}, {mask}));"]


def _join_or_leave(objects: Objects, entry: Entry) -> list[str]:
    raise LeftOut("multicast would leave this host")


def _destroy(objects: Objects, entry: Entry) -> list[str]:
    resource = objects.get(entry, "object")
    if resource is None or resource.left_out:
        return []
    if entry["error"]:
        return [f"DESTROY_IN_VAIN({resource}, {_DESTROYERS[resource.kind]});"]
    resource.live = False
    keep = [f"old_{resource} = *{resource};"] if resource.kind == "mr" else []
    return [*keep, f"DESTROY({resource}, {_DESTROYERS[resource.kind]});"]


_WRITERS: dict[str, Callable[[Objects, Entry], list[str]]] = {
    "device_add": _add_device,
    "device_remove": lambda objects, entry: [],  # Its step is named.
    "pd_alloc": _alloc_pd,
    "mr_register": _register_mr,
    "mr_register_dma": _register_kernel_mr,
    "mr_alloc": _register_kernel_mr,
    "mr_map_pages": _map_pages,
    "mr_reregister": _reregister_mr,
    "mw_alloc": _alloc_mw,
    "cq_create": _create_cq,
    "cq_resize": _resize_cq,
    "cq_arm": _arm_cq,
    "srq_create": _create_srq,
    "srq_modify": _modify_srq,
    "ah_create": _create_ah,
    "qp_create": _create_qp,
    "qp_modify": _modify_qp,
    "qp_attach": _join_or_leave,
    "qp_detach": _join_or_leave,
    **dict.fromkeys(("pd_dealloc", "mr_deregister", "mw_dealloc", "cq_destroy"), _destroy),
    **dict.fromkeys(("srq_destroy", "ah_destroy", "qp_destroy"), _destroy),
}


def statements(objects: Objects, entry: Entry) -> list[str]:
    """Follows a call in the objects, and spells it. Raises LeftOut."""
    if entry["verb"] not in _WRITERS:
        raise LeftOut("export-c does not know this verb")
    return _WRITERS[entry["verb"]](objects, entry)
