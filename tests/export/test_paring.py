"""`ci/conformance --pare` makes a fuzzer's program fit for a device."""

from measure.conformance import paring


def test_only_what_a_device_cannot_do_is_cut(program, catalog, exported):
    path = program(
        """setup { pair { partner: PEER } paused: true }
        steps { link_fault {} }
        steps { then_run: 1 post_send { requests { operation: WRITE } } }
        steps { register_mr { kind: FAST } }
        steps { post_send { requests { operation: READ } } }"""
    )
    export = exported(program(paring.pared(path, catalog), "pared.txtpb"))[1]
    assert export.left_out == []
    fates = [(request.opcode, request.status) for request in export.requests.values()]
    assert fates == [("RDMA_WRITE", "SUCCESS"), ("RDMA_READ", "SUCCESS")]


def test_nothing_may_be_left(program, catalog):
    assert paring.pared(program("steps { link_fault {} }"), catalog) is None
