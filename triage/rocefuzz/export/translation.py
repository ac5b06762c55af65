"""Follows a log of calls, and writes the body of main: the calls, and the waits between them."""

from __future__ import annotations

import errno
from collections import Counter, defaultdict, deque
from typing import Callable

from rocefuzz.export import ctext, requests, verbs
from rocefuzz.export.calllog import CallLog, Entry
from rocefuzz.export.objects import LeftOut, Objects, Resource
from rocefuzz.export.requests import Post, Request
from rocefuzz.support import programs

_ORDER = "a real device chooses the order of its work"
#: Why a step is left out, by the start of its name.
_STEPS_LEFT_OUT = {
    "peer_": "a real device cannot forge packets",
    "link_": "a real link has no faults on demand",
    "schedule": _ORDER,
    "preempt": _ORDER,
    "fail": "a real device has no failures on demand",
    "create_engine": "the file uses one device",
    "add_device": "the file uses one device",
    "remove_device": "a real device cannot be unplugged on demand",
    "cm_": "the file does without librdmacm; only what the CM did to QPs is here",
}
_PATTERN_PERIOD = 65521
_MOST_TRIES = 8


class Translation:
    def __init__(self, log: CallLog) -> None:
        self.objects = Objects(log.entries)
        self.lines: list[str] = []
        self.left_out: list[str] = []
        self.requests: dict[int, Request] = {}
        self._log = log
        self._place = "the set-up"
        self._step = -1
        self._finished = False
        self._injected = False
        self._chain: list[tuple[Resource, Post]] = []
        self._chain_open = False
        #: Exported requests that have not completed, and then those that are not polled yet.
        self._posted: dict[tuple[Resource, bool, int], deque[Request]] = defaultdict(deque)
        self._unpolled: Counter[tuple[int, int, int]] = Counter()
        self._reset_waiting()

        self._heading("set-up", ["The set-up"])
        for entry in log.entries:
            self._follow(entry)
        self._finish()
        if log.broken_off:
            self._leave_out(f"all that follows: the simulator's run {log.broken_off}")

    def _reset_waiting(self) -> None:
        self._busy = False
        self._polls: Counter[Resource] = Counter()
        self._timers = 0
        self._completed_since_timer = False
        self._undefined: list[tuple[int, int]] = []

    def _emit(self, *statements: str) -> None:
        self.lines += (line for statement in statements for line in ctext.wrap(statement))

    def _leave_out(self, what: str) -> None:
        text = f"{self._place}: {what}"
        if text not in self.left_out:
            self.left_out.append(text)
            self.lines.append(f"{ctext.INDENT}left_out({ctext.string(text)});")

    def _heading(self, name: str, comment: list[str]) -> None:
        self._step += 1
        self.lines += ["", *ctext.comment(comment, ctext.INDENT)]
        self._emit(f"step({ctext.string(name)});")

    def _post_chain(self) -> None:
        if self._chain:
            queue, first = self._chain[0]
            items = [post.text for _, post in self._chain]
            self.lines += ctext.call_with_items(f"{first.macro}({queue}", items)
            self._emit(*(post.sequel for _, post in self._chain if post.sequel))
        self._chain, self._chain_open = [], False

    def _catch_up(self) -> None:
        """Before the application acts, the device gets to where the simulator was."""
        self._post_chain()
        if self._timers and not (self._polls and self._completed_since_timer):
            self._emit(f"pause_ms({min(self._timers, _MOST_TRIES)} * TIMER_MS);")
        self._emit(*(f"take({cq.index}, {count});" for cq, count in self._polls.items()))
        if self._busy:
            self._emit("settle();")
        self._emit(
            *(f"forget({self.objects.address(at)}, {size});" for at, size in self._undefined)
        )
        self._reset_waiting()

    def _finish(self) -> None:
        self._catch_up()
        if not self._finished:
            self._emit("print_results();")
        self._finished = True

    def _follow(self, entry: Entry) -> None:
        handler: Callable[[Entry], None] | None = getattr(self, f"_on_{entry['kind']}", None)
        if handler:
            handler(entry)
        for remark in self.objects.remarks:
            self._leave_out(remark)
        self.objects.remarks.clear()

    # What the application does

    def _on_step(self, entry: Entry) -> None:
        if not entry["idle"]:
            self._post_chain()
            self._leave_out(f"the next step's start in the middle of this one's work: {_ORDER}")
        self._catch_up()
        step = self._log.program.steps[entry["index"]]
        action = step.WhichOneof("action") or "run"
        self._place = f"step {entry['index']} ({action})"
        text = programs.to_text(step, self._log.target.operations).splitlines()
        self._heading(f"{entry['index']} {action}", [line[:200] for line in text] or ["No action"])
        for start, why in _STEPS_LEFT_OUT.items():
            if action.startswith(start):
                self._leave_out(why)
        if action == "query":
            self._emit("print_states();")

    def _on_phase(self, entry: Entry) -> None:
        if entry["phase"] in ("heal", "cut"):
            self._catch_up()
            self._place = "after the last step"
            self._heading("last", ["After the last step"])
        elif entry["phase"] == "teardown":
            self._finish()
            self._heading("teardown", ["The teardown"])

    def _on_call(self, entry: Entry) -> None:
        injected, self._injected = self._injected, False
        self._catch_up()
        if injected and entry["error"] not in (0, errno.EFAULT):
            self._leave_out(f"{entry['verb']}, which the simulator made fail")
            return
        try:
            self._emit(*verbs.statements(self.objects, entry))
        except LeftOut as why:
            self._leave_out(f"{entry['verb']}: {why}")

    def _on_send(self, entry: Entry) -> None:
        queue = self.objects.get(entry, "object")
        if queue is None:
            return
        if not self._chain_open:
            self._catch_up()
        fresh = entry["wr_id"] not in self.requests and 0 < entry["wr_id"] < 1 << 32
        id = entry["wr_id"] if fresh else (1 << 32) + len(self.requests)
        request = Request(id, queue, entry, self._step, queue.state)
        try:
            self._add_to_chain(queue, requests.spell(self.objects, request))
            self.requests[id] = request
            if not entry["error"]:
                self._posted[queue, entry["kind"] == "receive", entry["wr_id"]].append(request)
        except LeftOut as why:
            self._leave_out(f"request {entry['wr_id']}: {why}")
        self._chain_open = entry["more"] and not entry["error"]

    _on_receive = _on_send

    def _add_to_chain(self, queue: Resource, post: Post) -> None:
        if self._chain:
            last_queue, last = self._chain[-1]
            binds_again = post.sequel and any(other.sequel for _, other in self._chain)
            same_call = last_queue is queue and last.macro == post.macro and post.chains
            if binds_again or not same_call:
                self._post_chain()
        self._chain.append((queue, post))

    def _on_buffer(self, entry: Entry) -> None:
        self._catch_up()
        address, length = entry["address"], len(entry["bytes"]) // 2
        index = self.objects.add_buffer(address, length)
        self._emit(f"make_buffer({index}, {length}, {address % _PATTERN_PERIOD});")

    def _on_write(self, entry: Entry) -> None:
        self._catch_up()
        data = bytes.fromhex(entry["bytes"])
        self._emit(f"memcpy(AT({self.objects.address(entry['address'])}),")
        self.lines += (ctext.INDENT * 2 + literal for literal in ctext.byte_strings(data))
        self.lines[-1] += f", {len(data)});"

    def _on_freed(self, entry: Entry) -> None:
        regions = [mr for mr in self.objects.all("mr") if mr.live]
        buffer = self.objects.buffer_near(entry["address"])
        if any(self.objects.buffer_near(mr.memory) is buffer for mr in regions):
            self._catch_up()
            self._leave_out("freeing registered memory: a real device goes on using its pages")

    def _on_poll(self, entry: Entry) -> None:
        cq, mark = self.objects.get(entry, "object"), (entry["node"], entry["qp"], entry["wr_id"])
        if cq and self._unpolled[mark]:
            self._unpolled[mark] -= 1
            self._polls[cq] += 1

    # What the engines do

    def _on_completion(self, entry: Entry) -> None:
        self._busy = self._completed_since_timer = True
        qp, cq = self.objects.get(entry, "qp"), self.objects.get(entry, "object")
        if qp is None or cq is None:
            return
        if cq.awaits_solicited and entry["status"] != "SUCCESS":
            cq.awaits_solicited = False
            cq.woken_by_errors += 1
        receive = bool(entry["receive"])
        waiting = self._posted[qp.srq if receive and qp.srq else qp, receive, entry["wr_id"]]
        if waiting:
            request = waiting.popleft()
            request.status, request.lost = entry["status"], bool(entry["lost"])
            self._unpolled[entry["node"], entry["qp"], entry["wr_id"]] += not entry["lost"]
            self._undefined += requests.undefined_memory(self.objects, request, qp)

    def _on_work(self, entry: Entry) -> None:
        self._busy = True
        qp = self.objects.get(entry, "object")
        if qp and entry["role"] == "responder" and entry["outcome"] != "ok":
            qp.request_errors.add(entry["outcome"])

    def _on_state(self, entry: Entry) -> None:
        if qp := self.objects.get(entry, "object"):
            qp.state = entry["state"]
            qp.resets += [self._step] if qp.state == "RESET" else []
            for request in self._sends_under_way(qp):
                request.drains |= qp.state == "SQD"

    def _sends_under_way(self, qp: Resource | None) -> list[Request]:
        queues = (rest for key, rest in self._posted.items() if key[:2] == (qp, False))
        return [request for queue in queues for request in queue]

    def _on_async(self, entry: Entry) -> None:
        self._busy = True

    def _on_timer(self, entry: Entry) -> None:
        if entry["timer"] in ("ack", "rnr"):
            self._timers += 1
            self._completed_since_timer = False
            sends = self._sends_under_way(self.objects.get(entry, "object"))
            local = any(request.opcode in ("BIND_MW", "LOCAL_INV") for request in sends)
            for request in sends:
                request.retried_with_local |= local

    def _on_packet(self, entry: Entry) -> None:
        if entry["from_peer"]:
            self._post_chain()
            self._leave_out(_STEPS_LEFT_OUT["peer_"])
        elif entry["tampered"]:
            self._post_chain()
            self._leave_out(_STEPS_LEFT_OUT["link_"])

    def _on_fault(self, entry: Entry) -> None:
        if entry["stall"]:
            self._leave_out("a real device's clock cannot jump")
        else:
            self._injected = True
