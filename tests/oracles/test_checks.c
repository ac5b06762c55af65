/* Each check of the completion, data, progress and verbs oracles fires on a mistake of its kind. */
#include "oracles/scenarios.h"
#include "oracles/tamper.h"

enum {
    PSN_LOW_BYTE = 20 + 8 + 11, /* in an IPv4 packet */
    UNKNOWN_KEY = 0x7fffff00,
};

static void hide_retries(struct forgery *f)
{
    f->deliveries = f->event.time == 0;
}

static void skip_a_request(struct forgery *f)
{
    f->engine.send.sequence++;
}

static void retire_with_success(struct forgery *f)
{
    f->engine.send.status = ROCE_WC_SUCCESS;
}

static void run_out_of_retries(struct forgery *f)
{
    f->engine.send.status = ROCE_WC_RETRY_EXC_ERR;
}

static void take_another_receive(struct forgery *f)
{
    f->engine.receive.wr_id++;
}

static void report_a_flush(struct forgery *f)
{
    f->wc.status = ROCE_WC_WR_FLUSH_ERR;
}

static void miscount_bytes(struct forgery *f)
{
    f->wc.byte_len++;
}

static void overflow(struct forgery *f)
{
    f->engine.completion.lost = true;
}

static void raise_psn(struct forgery *f)
{
    f->bytes[PSN_LOW_BYTE]++;
}

static void misaddress(struct forgery *f)
{
    f->bytes[PSN_LOW_BYTE - 4]++;
}

static void flip_last_bit_before_icrc(struct forgery *f)
{
    f->bytes[f->engine.packet.length - ROCE_ICRC_BYTES - 1] ^= 1;
}

static void flip_first_bit(struct forgery *f)
{
    f->bytes[0] ^= 1;
}

static void start_a_byte_early(struct forgery *f)
{
    f->event.memory.address--;
    f->access.address--;
}

static void use_an_unknown_key(struct forgery *f)
{
    f->sge.lkey = UNKNOWN_KEY;
}

static void accept_receive(struct forgery *f)
{
    f->engine.post_recv.result = 0;
}

static void find_queue_full(struct forgery *f)
{
    f->engine.post_send.result = -ENOMEM;
}

static void find_call_invalid(struct forgery *f)
{
    f->engine.call.result = -EINVAL;
}

static void let_call_succeed(struct forgery *f)
{
    f->engine.call.result = 0;
}

static void ask_for_another_delay(struct forgery *f)
{
    f->attr.min_rnr_timer++;
}

static void ask_for_no_retries(struct forgery *f)
{
    f->attr.retry_cnt = 0;
}

static void hide_deallocation(struct forgery *f)
{
    f->deliveries = f->engine.call.verb != ROCE_VERB_MW_DEALLOC;
}

static const struct mistake mistakes[] = {
    {"a packet is not counted", "counter-wrong", a_write, NODE_B, ENGINE(PACKET_IN), repeat},
    {"a timeout resends nothing", "progress-retry-sends-nothing", a_dead_link, NODE_A,
     ENGINE(PACKET_OUT), hide_retries},
    {"a request is begun twice", "completion-request-begun-out-of-turn", a_write, NODE_A,
     ENGINE(SEND_BEGUN), repeat},
    {"a fence does not wait", "completion-request-begun-out-of-turn", a_fenced_write, NODE_A,
     ENGINE(PACKET_TAKEN) | ENGINE(SEND_RETIRED) | ENGINE(COMPLETION), hide},
    {"the wrong request is retired", "completion-request-retired-out-of-order", a_write, NODE_A,
     ENGINE(SEND_RETIRED), skip_a_request},
    {"a WRITE succeeds without an ACK", "completion-unearned-success", a_write, NODE_A,
     ENGINE(PACKET_TAKEN), hide},
    {"a WRITE succeeds after a NAK", "completion-unearned-success", a_forbidden_write, NODE_A,
     ENGINE(SEND_RETIRED), retire_with_success},
    {"an answered WRITE fails", "completion-error-without-cause", a_write, NODE_A,
     ENGINE(SEND_RETIRED), run_out_of_retries},
    {"retries run out before a timeout", "completion-error-without-cause", a_dead_link, NODE_A,
     ENGINE(TIMER), hide},
    {"a SEND takes two receives", "completion-receive-taken-without-cause", a_send, NODE_B,
     ENGINE(RECV_TAKEN), repeat},
    {"a SEND takes a later receive", "completion-receive-out-of-order", a_send, NODE_B,
     ENGINE(RECV_TAKEN), take_another_receive},
    {"a send completes twice", "completion-unexpected", a_send, NODE_A, ENGINE(COMPLETION), repeat},
    {"a receive completes twice", "completion-unexpected", a_send, NODE_B, ENGINE(COMPLETION),
     repeat},
    {"a send's completion is lost", "completion-missing", a_send, NODE_A, ENGINE(COMPLETION), hide},
    {"a receive's completion is lost", "completion-missing", a_send, NODE_B, ENGINE(COMPLETION),
     hide},
    {"a filled receive is flushed", "completion-wrong-status", a_send, NODE_B, ENGINE(COMPLETION),
     report_a_flush},
    {"a receive has the wrong length", "completion-wrong-field", a_send, NODE_B, ENGINE(COMPLETION),
     miscount_bytes},
    {"an empty CQ overflows", "completion-wrong-overflow", a_send, NODE_B, ENGINE(COMPLETION),
     overflow},
    {"a poll finds a phantom", "completion-wrong-poll", a_polled_send, NODE_B, ENGINE(POLL),
     repeat},
    {"a poll changes the completion", "completion-wrong-poll", a_polled_send, NODE_B, ENGINE(POLL),
     miscount_bytes},
    {"a poll misses the completion", "completion-wrong-poll", a_polled_send, NODE_B, ENGINE(POLL),
     hide},
    {"a poll frees a slot too many", "completion-slot-freed-early", a_polled_send, NODE_A,
     ENGINE(RELEASE), skip_a_request},
    {"one arming notifies twice", "completion-notification-unexpected", an_awaited_send, NODE_B,
     ENGINE(NOTIFY), repeat},
    {"an armed CQ stays silent", "completion-notification-missing", an_awaited_send, NODE_B,
     ENGINE(NOTIFY) | ENGINE(NOTIFY_HANDLER), hide},
    {"an access error is raised twice", "completion-async-event-unexpected", a_forbidden_write,
     NODE_B, ENGINE(ASYNC), repeat},
    {"an access error is not raised", "completion-async-event-missing", a_forbidden_write, NODE_B,
     ENGINE(ASYNC) | ENGINE(ASYNC_HANDLER), hide},
    {"a CQ's handler runs twice", "completion-handler-unexpected", an_awaited_send, NODE_B,
     ENGINE(NOTIFY_HANDLER), repeat},
    {"a QP's handler runs twice", "completion-handler-unexpected", a_forbidden_write, NODE_B,
     ENGINE(ASYNC_HANDLER), repeat},
    {"a CQ's handler does not run", "completion-handler-missing", an_awaited_send, NODE_B,
     ENGINE(NOTIFY_HANDLER), hide},
    {"a QP's handler does not run", "completion-handler-missing", a_forbidden_write, NODE_B,
     ENGINE(ASYNC_HANDLER), hide},
    {"a QP fails by itself", "completion-state-change-without-cause", a_flush, NODE_B, ENGINE(CALL),
     hide},
    {"a QP outlives an access error", "completion-state-change-missing", a_forbidden_write, NODE_B,
     ENGINE(QP_STATE), hide},
    {"a NAK comes out of nothing", "completion-nak-without-cause", a_forbidden_write, NODE_B,
     ENGINE(PACKET_TAKEN), hide},
    {"an ACK covers a packet that never came", "completion-unearned-ack", a_write, NODE_B,
     ENGINE(PACKET_OUT), raise_psn},
    {"a QP takes another's packet", "completion-foreign-packet-taken", a_write, NODE_B,
     ENGINE(PACKET_IN), misaddress},

    {"a WRITE lands before its range", "data-stray-write", a_write, NODE_B, SIMULATOR(ENGINE_WRITE),
     start_a_byte_early},
    {"an atomic takes effect twice", "data-stray-write", an_atomic, NODE_B, SIMULATOR(ENGINE_WRITE),
     repeat},
    {"a READ stores a wrong byte", "data-wrong-bytes-written", a_read, NODE_A,
     SIMULATOR(ENGINE_WRITE), flip_first_bit},
    {"a SEND is not stored", "data-write-missing", a_send, NODE_B, SIMULATOR(ENGINE_WRITE), hide},
    {"a READ starts before its region", "data-read-without-grant", a_read, NODE_B,
     SIMULATOR(ENGINE_READ), start_a_byte_early},
    {"a packet belongs to no request", "data-packet-without-request", a_write, NODE_A,
     ENGINE(SEND_BEGUN), hide},
    {"a local key is not checked", "data-sent-without-grant", a_write, NODE_A, ENGINE(POST_SEND),
     use_an_unknown_key},
    {"a WRITE carries a wrong byte", "data-wrong-bytes-sent", a_write, NODE_A, ENGINE(PACKET_OUT),
     flip_last_bit_before_icrc},
    {"a READ response carries a wrong byte", "data-wrong-bytes-sent", a_read, NODE_B,
     ENGINE(PACKET_OUT), flip_last_bit_before_icrc},
    {"a READ response is sent twice", "data-response-without-request", a_read, NODE_B,
     ENGINE(PACKET_OUT), repeat},
    {"an atomic returns a wrong value", "data-wrong-atomic-result", an_atomic, NODE_B,
     ENGINE(PACKET_OUT), flip_last_bit_before_icrc},

    {"a failed QP keeps its receive", "progress-queue-not-flushed", a_flush, NODE_B,
     ENGINE(RECV_TAKEN) | ENGINE(COMPLETION), hide},
    {"an answered request stays", "progress-request-not-retired", a_write, NODE_A,
     ENGINE(SEND_RETIRED), hide},
    {"the requester never wakes", "progress-request-not-sent", a_write, NODE_A,
     ENGINE(SEND_BEGUN) | ENGINE(SEND_RETIRED), hide},
    {"no timer runs for a lost packet", "progress-request-not-retried", a_dead_link, NODE_A,
     ENGINE(TIMER) | ENGINE(SEND_RETIRED) | ENGINE(QP_STATE), hide},
    {"retries outlast their count", "progress-retries-without-end", a_new_connection_on_a_dead_link,
     NODE_A, ENGINE(CALL), ask_for_no_retries},
    {"the responder never wakes", "progress-packet-ignored", a_write, NODE_B, ENGINE(PACKET_TAKEN),
     hide},
    {"an ACK is not sent", "progress-request-not-answered", a_write, NODE_B, ENGINE(PACKET_OUT),
     hide},
    {"a NAK is not sent", "progress-request-not-answered", a_forbidden_write, NODE_B,
     ENGINE(PACKET_OUT), hide},
    {"a late READ is answered at once", "progress-late-read-comes-early", a_late_read, NODE_B,
     ENGINE(TIMER), hide},
    {"a responder waits for nothing", "progress-stall-without-cause", a_late_read, NODE_B,
     ENGINE(TIMER), repeat},
    {"a READ is passed over", "progress-request-not-answered", two_reads, NODE_B,
     ENGINE(PACKET_OUT), hide},

    {"a PD in use is freed", "verbs-invalid-call-accepted", a_busy_pd, NODE_B, ENGINE(CALL),
     let_call_succeed},
    {"a full queue takes one more", "verbs-invalid-call-accepted", a_full_queue, NODE_B,
     ENGINE(POST_RECV), accept_receive},
    {"an empty queue is taken for full", "verbs-valid-call-refused", a_write, NODE_A,
     ENGINE(POST_SEND), find_queue_full},
    {"a PD in use gives the wrong error", "verbs-wrong-error", a_busy_pd, NODE_B, ENGINE(CALL),
     find_call_invalid},
    {"a failed modify changes the state", "verbs-failed-call-changed-state", a_flush, NODE_B,
     ENGINE(CALL), find_call_invalid},
    {"a failed modify changes an attribute", "verbs-wrong-attribute", a_new_rnr_delay, NODE_B,
     ENGINE(CALL), find_call_invalid},
    {"a modify stores a wrong value", "verbs-wrong-attribute", a_new_rnr_delay, NODE_B,
     ENGINE(CALL), ask_for_another_delay},
    {"two windows share a key", "verbs-number-in-use", a_passing_window, NODE_B, ENGINE(CALL),
     repeat},
    {"a window is freed under its owner", "verbs-object-freed-too-soon", a_passing_window, NODE_B,
     ENGINE(CALL), hide_deallocation},
};

static void test_a_forgotten_object_is_caught(void **state)
{
    struct fixture *f = open_watched((struct fixture_options){0});
    struct roce_pd *pd;

    (void)state;
    assert_int_equal(roce_pd_alloc(rf_device(f->run, NODE_A), &pd), 0);
    expect_finding(f, "verbs-object-left", fixture_close);
}

static void fire_again_at_once(struct rf_run *run, struct rf_timer *timer)
{
    rf_timer_start(run, timer, 0);
}

static void test_a_busy_loop_is_caught(void **state)
{
    struct fixture *f = open_watched((struct fixture_options){0});
    struct rf_timer timer = {.fire = fire_again_at_once};

    (void)state;
    rf_timer_start(f->run, &timer, 0);
    expect_finding(f, "progress-work-spins", fixture_close);
}

int main(void)
{
    struct CMUnitTest tests[2 + COUNT_OF(mistakes)] = {
        cmocka_unit_test(test_a_forgotten_object_is_caught),
        cmocka_unit_test(test_a_busy_loop_is_caught),
    };

    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        tests[2 + i] = test_of_mistake(&mistakes[i]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
