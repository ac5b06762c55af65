"""Debian's RDMA programs, as pairs of a server's and a client's command."""

import functools
import subprocess

LOCAL = "127.0.0.1"


def by_name(command):
    """For a program whose client is the server's command and then the server's address."""
    return command, f"{command} {LOCAL}"


def pingpong(kind, flags=""):
    return by_name(f"ibv_{kind}_pingpong -g 0 -n 100 -c {flags}")


def perftest(name, flags="", iterations=100):
    return by_name(f"ib_{name} -F -n {iterations} {flags}")


def rping(flags="-C 20", address=LOCAL):
    return f"rping -s -V -a {address} {flags}", f"rping -c -V -a {address} {flags}"


@functools.cache
def ucx_usage():
    return subprocess.getoutput("ucx_perftest -h")


def ucx(flags, transports="rc_verbs,ud_verbs"):
    """The variable only keeps UCX from choosing TCP or its own shared memory."""
    # One that is built with MPI takes itself for a rank, unless it is told otherwise.
    no_mpi = " -P 0" if "-P <0|1>" in ucx_usage() else ""
    server = f"UCX_TLS={transports} ucx_perftest{no_mpi}"
    return server, f"{server} {LOCAL} -n 100 -w 10 {flags}"


def fio(verb):
    """fio retries no RNR NAK, so its receiver needs a buffer for every message."""
    common = "fio --thread --ioengine=rdma --port=7000 --bs=64k --size=2m"
    sender = f"{common} --name=sender --rw=write --iodepth=4 --hostname={LOCAL} --verb={verb}"
    return f"{common} --name=receiver --rw=read --iodepth=32", sender


QUICK = {
    "rc": pingpong("rc"),
    "rc-events": pingpong("rc", "-e"),
    "rc-new-api": pingpong("rc", "-N"),
    "uc": pingpong("uc"),
    "ud": pingpong("ud"),
    "srq": pingpong("srq"),
    "rping": rping(),
    "ucmatose": ("ucmatose -c 4", f"ucmatose -c 4 -s {LOCAL}"),
    "udaddy": ("udaddy", f"udaddy -s {LOCAL}"),
    "rdma_server": ("rdma_server", f"rdma_client -s {LOCAL}"),
    "fi_pingpong": by_name("fi_pingpong -p verbs -e msg -I 10 -S 4096 -c"),
    "ucx-tag-rc": ucx("-t tag_bw -s 100000"),
    "ucx-am-ud": ucx("-t ucp_am_lat", "ud_verbs"),
}

UCX = {
    **{
        f"{test}-{size}-{name}": ucx(f"-t {test} -s {size}", transports)
        for test in ("tag_lat", "tag_bw", "ucp_put_bw", "ucp_get", "ucp_am_lat", "ucp_am_bw")
        for size in (8, 100000)
        for name, transports in (("rc", "rc_verbs,ud_verbs"), ("ud", "ud_verbs"))
    },
    **{
        f"{test}-{transport}": ucx(f"-t {test} -d rxe0:1 -x {transport} -D {layout}")
        for test, transport, layout in (
            ("am_lat", "rc_verbs", "short"),
            ("am_bw", "rc_verbs", "zcopy"),
            ("put_lat", "rc_verbs", "short"),
            ("put_bw", "rc_verbs", "zcopy"),
            ("get", "rc_verbs", "bcopy"),
            ("fadd", "rc_verbs", "short"),
            ("am_lat", "ud_verbs", "short"),
            ("am_bw", "ud_verbs", "bcopy"),
        )
    },
}

PERFTEST = {
    f"{operation}_{measure}{suffix}": perftest(f"{operation}_{measure}", flags)
    for operation in ("send", "write", "read", "atomic")
    for measure in ("bw", "lat")
    for suffix, flags in (("", ""), ("-cm", "-R"))
}

MORE = {
    "rping-own-qp": rping("-C 20 -q"),
    "rping-large": rping("-C 20 -S 65000"),
    "ucmatose-migrate": ("ucmatose -c 50 -m", f"ucmatose -c 50 -m -s {LOCAL}"),
    "fi_pingpong-all-sizes": by_name("fi_pingpong -p verbs -e msg -I 10 -c"),
    "fi_pingpong-rdm": by_name("fi_pingpong -p verbs -e rdm -I 10 -S 4096 -c"),
    "send_bw-both-ways": perftest("send_bw", "-b -q 4"),
    "send_bw-uc": perftest("send_bw", "-c UC"),
    "send_bw-ud": perftest("send_bw", "-c UD"),
    "send_bw-events": perftest("send_bw", "-e"),
    "write_bw-inline": perftest("write_bw", "-s 64 -I 64"),
    "write_bw-on-demand": perftest("write_bw", "--odp"),
    **{f"fio-{verb}": fio(verb) for verb in ("write", "read", "send")},
    "qperf": (
        "qperf",
        f"qperf {LOCAL} -cm1 -t 1 rc_lat rc_bw rc_rdma_read_bw rc_rdma_write_bw quit",
    ),
    "read_bw-both-ways": perftest("read_bw", "-b -q 8"),
}
