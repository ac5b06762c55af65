"""An id holds the user's own frames, whatever their folders are called."""

import pytest
from samples import asan, buckets, ids

OWN = ("close_link link.c:7", "drop_peer peer.c:9", "reap peer.c:40")


def frames(*stack):
    (bucket,) = buckets(asan(*stack, kind="SEGV"))
    return bucket.frames


@pytest.mark.parametrize("folder", ["fuzzers/verbs", "fuzzers/sim", "fuzzers/program", "providers"])
def test_a_users_folder_may_have_any_name(folder):
    stack = "put lib/put.c:3", f"fill /app/{folder}/a.c:9", f"serve /app/{folder}/a.c:20"
    assert frames(*stack) == ("put", "fill", "serve")


@pytest.mark.parametrize("folder", ["/src/rocefuzz/fuzzers/verbs", "/moved/shim"])
def test_our_stand_ins_for_the_c_library_are_known_wherever_they_were_built(folder):
    stack = (
        f"copy_out {folder}/libc/sockets.c:80",
        f"recv {folder}/libc/sockets.c:99",
        "read_reply /app/client.c:12",
        "rf_verbs_client /app/fuzz.c:5",
        f"run_main {folder}/sides.c:39",
        f"rf_vb_fiber_begin {folder}/fiber.c:65",
    )
    assert frames(*stack) == ("read_reply", "rf_verbs_client")


@pytest.mark.parametrize(
    "shim",
    [
        ("copy_list /moved/provider.c:9", "roce_shim_post_send /moved/provider.c:30"),
        ("roce_shim_post_send (/app/fuzz+0x12)",),
        ("post_send /src/rocefuzz/engine/shim/provider.c:30",),
        ("admit /src/rocefuzz/fuzzers/verbs/calls.c:30",),
    ],
)
def test_the_shim_of_the_device_is_ours(shim):
    side = "rf_verbs_client /app/fuzz.c:5", "rf_vb_go /src/rocefuzz/fuzzers/verbs/linked/a.c:6"
    assert frames(*shim, *OWN, *side) == ("close_link", "drop_peer", "reap")
    assert frames("put /app/engine/shim/a.c:1", *OWN, *side)[0] == "put"


@pytest.mark.parametrize(
    "library",
    [
        ("ibv_destroy_qp (/lib/libibverbs.so.1+0x12)",),
        ("__ibv_destroy_qp_1_1 libibverbs/verbs.c:700",),
        ("clean_cq providers/mlx5/cq.c:1", "mlx5_destroy_qp verbs.c:2", "ibv_destroy_qp verbs.c:3"),
        ("rxe_destroy_qp (/app/fuzz+0x1)", "ibv_destroy_qp (/app/fuzz+0x2)"),
    ],
)
def test_rdma_core_names_the_call_and_leaves_all_places_to_the_user(library):
    assert frames(*library, *OWN) == ("ibv_destroy_qp", "close_link", "drop_peer", "reap")


def test_an_inlined_call_has_one_name_with_and_without_debug_information():
    provider = "mlx5_post_send (/lib/libmlx5.so.1+0x4f1)"
    inlined = "ibv_post_send /usr/include/infiniband/verbs.h:3300"
    assert ids(asan(provider, *OWN)) == ids(asan(provider, inlined, *OWN))


def test_a_users_function_may_start_as_rdma_cores_do():
    assert frames("rdma_connect_all a.c:1", "mlx5_tune a.c:9", *OWN)[2] == "close_link"


def test_a_fault_of_the_engine_under_rdma_core_is_the_engines():
    engine = ("unlink_qp qp.c:1", "roce_destroy_qp qp.c:9", "roce_uverbs_write file.c:3")
    assert frames(*engine, "ibv_destroy_qp (/app/fuzz+0x2)", *OWN)[0] == "unlink_qp"
