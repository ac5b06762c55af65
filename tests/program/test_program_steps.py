"""What references, defaults and the end of a program mean."""

import pytest

OPERATIONS = (
    "SEND SEND_WITH_IMM SEND_WITH_INV WRITE WRITE_WITH_IMM READ COMPARE_SWAP FETCH_ADD FLUSH "
    "ATOMIC_WRITE LOCAL_INV BIND_MW REG_MR"
).split()


def steps(*actions):
    return "".join(f"steps {{ {action} }}\n" for action in actions)


def lines_of(result, kind):
    assert result.returncode == 0, result.stderr
    return [line for line in result.stdout.splitlines() if line.split()[2] == kind]


def test_each_kind_of_step_runs_with_no_fields_whatever_is_set_up(replay, schema):
    step = schema.program_class.DESCRIPTOR.fields_by_name["steps"].message_type
    kinds = [field.name for field in step.oneofs_by_name["action"].fields if field.name != "plugin"]
    pairs = ["", "type: UC", "type: UD", "partner: PEER", "partner: NONE"]
    programs = [
        f"setup {{ pair {{ {pair} }} }}" + steps(f"{kind} {{}} repeat: 1", "post_send {}")
        for kind in kinds
        for pair in pairs
    ]
    assert len(lines_of(replay("post_send", *programs), "step")) == 2 * len(programs)


@pytest.mark.parametrize("target", ["post_send", "completer"])
def test_each_operation_succeeds_with_no_other_field(replay, target):
    programs = [steps(f"post_send {{ requests {{ operation: {name} }} }}") for name in OPERATIONS]
    completions = [
        line for line in lines_of(replay(target, *programs), "complete") if " a " in line
    ]
    assert [line.split()[7] for line in completions] == ["SUCCESS"] * len(OPERATIONS)


def test_each_request_of_the_peer_is_accepted_with_no_other_field(replay):
    programs = [steps(f"peer_request {{ operation: {name} }}") for name in OPERATIONS]
    verdicts = lines_of(replay("responder", *programs), "responder")
    assert len(verdicts) >= len(OPERATIONS) and all(line.endswith(" ok") for line in verdicts)


def test_a_reference_to_a_deleted_step_means_another_object(replay):
    use = "post_send { qp: QP_F requests { operation: WRITE remote { mr: MR_G } } }"
    assert "RDMA_WRITE SUCCESS" in lines_of(replay("post_send", steps(use)), "complete")[0]


def test_a_deregistered_region_keeps_its_key(replay):
    program = steps(
        "post_send { requests { operation: READ remote { mr: MR_B offset {} } } }",
        "deregister_mr { mr: MR_B }",
        "post_send { requests { operation: READ remote { mr: MR_B offset {} } } }",
    )
    result = replay("post_send", program)
    reads = [line.partition(" va=")[2] for line in lines_of(result, "tx") if "REQUEST" in line]
    assert len(reads) == 2 and reads[0] == reads[1]
    assert "REM_ACCESS_ERR" in lines_of(result, "complete")[1]


def test_a_paused_program_runs_work_only_where_it_says(replay):
    program = "setup { paused: true }" + steps("post_send {}", "query {} then_run: 1", "query {}")
    kinds = [line.split()[2] for line in replay("post_send", program).stdout.splitlines()]
    assert [kind for kind in kinds if kind in ("step", "tx", "rx")][:5] == [
        "step",
        "step",
        "tx",
        "step",
        "rx",
    ]


def test_a_step_that_destroys_waits_until_the_posting_call_is_over(replay):
    program = steps(
        "preempt { work: 0 steps: 2 }",
        "post_send { requests { operation: WRITE } requests { operation: READ } } then_run: 0",
        "arm_cq {}",
        "destroy_qp {}",
    )
    trace = replay("post_send", program).stdout
    order = [
        trace.index(text) for text in (" RDMA_WRITE id", "cq_arm", " RDMA_READ id", "destroy_qp")
    ]
    assert order == sorted(order)


@pytest.mark.parametrize(
    "sizes, status", [("", "SEND SUCCESS"), ("sizes { max_recv_wr: 0 }", "RETRY_EXC_ERR")]
)
def test_endless_rnr_retries_end_after_the_last_step(replay, sizes, status):
    program = f"setup {{ pair {{ a {{ attributes {{ rnr_retry: 7 }} {sizes} }} }} }}"
    result = replay("post_send", program + steps("post_send { requests { with_receive: false } }"))
    assert status in lines_of(result, "complete")[-1] and "phase settled" in result.stdout
