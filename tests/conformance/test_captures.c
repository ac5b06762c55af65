/* Our engine against the captures of Linux's rxe. tests/cm replays the CM's own messages. */
#include "stage.h"

#include <dirent.h>
#include <string.h>

#define FRAME(number) (1U << (number))

enum {
    NAME_BYTES = 64,
};

static const struct script scripts[] = {
    {"cm-rping", .after_cm = true},
    {"cm-rping", .after_cm = true, .requesting_node = 1},
    {"cm-udaddy-sidr", .after_cm = true},
    {"cm-udaddy-sidr", .after_cm = true, .requesting_node = 1},
    {.name = "ipv6-rc-mixed"},
    {.name = "ipv6-ud-send"},
    {.name = "rc-cmp-swap"},
    {.name = "rc-fetch-add"},
    {"rc-loss-ack-duplicate", .lost = FRAME(2)},
    {"rc-loss-atomic-replay", .lost = FRAME(2)},
    {"rc-loss-psn-seq-nak", .lost = FRAME(2)},
    {"rc-loss-read-response", .lost = FRAME(3), .resumes_read = true},
    {"rc-loss-request-timeout", .lost = FRAME(1)},
    {"rc-loss-retry-exceeded", .lost = FRAME(1) | FRAME(2) | FRAME(3)},
    {.name = "rc-nak-access-write"},
    {"rc-nak-invalid-request", .denies_writes = true},
    {"rc-nak-send-too-long", .receive_bytes = 32, .send_too_long = true},
    {.name = "rc-psn-wrap"},
    {.name = "rc-read-multi"},
    {.name = "rc-read-single"},
    {"rc-rnr-retry", .receive_at = 7},
    {.name = "rc-send-imm"},
    {.name = "rc-send-inv"},
    {.name = "rc-send-multi"},
    {.name = "rc-send-single"},
    {.name = "rc-send-solicited"},
    {.name = "rc-send-zero"},
    {.name = "rc-tclass-flowlabel"},
    {.name = "rc-write-multi"},
    {.name = "rc-write-single"},
    {.name = "rc-write-zero"},
    {.name = "uc-send-multi"},
    {.name = "uc-send-single"},
    {.name = "uc-write-imm"},
    {.name = "uc-write-multi"},
    {.name = "uc-write-single"},
    {.name = "ud-send-single"},
};

static const char only_cm_messages[] = "cm-reject-no-listener";

static void as_requester(void **state)
{
    replay(*state, REQUESTER);
}

static void as_responder(void **state)
{
    replay(*state, RESPONDER);
}

static void expect_icrcs_agree(const char *name)
{
    struct capture capture = {0};
    capture_read_frames(&capture, name);
    for (size_t i = 0; i < capture.frame_count; i++) {
        const struct rf_packet *packet = &capture.frames[i].packet;
        assert_int_equal(roce_wire_icrc(packet->data, packet->length),
                         rf_packet_stored_icrc(packet));
        assert_int_equal(rf_packet_icrc(packet), rf_packet_stored_icrc(packet));
    }
}

static void engine_and_oracle_compute_every_icrc_as_linux_does(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        expect_icrcs_agree(scripts[i].name);
    expect_icrcs_agree(only_cm_messages);
}

static void no_capture_is_left_out(void **state)
{
    (void)state;
    size_t count = 0;
    DIR *folder = opendir(CAPTURES);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += strstr(entry->d_name, ".pcap") != NULL;
    if (folder)
        closedir(folder);
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        count -= !scripts[i].requesting_node;
    assert_int_equal(count, 1); /* only_cm_messages */
}

int main(void)
{
    static char names[ROLES * COUNT_OF(scripts)][NAME_BYTES];
    struct CMUnitTest tests[COUNT_OF(names) + 2] = {
        cmocka_unit_test(engine_and_oracle_compute_every_icrc_as_linux_does),
        cmocka_unit_test(no_capture_is_left_out),
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct script *script = &scripts[i / ROLES];
        bool responds = i % ROLES == RESPONDER;
        snprintf(names[i], NAME_BYTES, "%s, as %s on node %u", script->name,
                 responds ? "responder" : "requester", responds ^ script->requesting_node);
        tests[i + 2] = (struct CMUnitTest){.name = names[i],
                                           .test_func = responds ? as_responder : as_requester,
                                           .initial_state = (void *)script};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
