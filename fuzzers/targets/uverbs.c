/* fuzz_uverbs: the input is what a hostile program does to the uverbs layer. It is a series of
 * records: an action, an argument, the number of bytes that follow, and those bytes. Commands and
 * ring entries may hold anything; each must get an answer, and in the end all must be freed. */
#include "targets/harness.h"
#include "targets/uverbs_host.h"

#include <rdma/rdma_user_cm.h>
#include <string.h>

enum action {
    RAW,           /* argument: the file. The bytes are a whole command */
    VERB,          /* argument: the command. The bytes are the start of its body */
    EXTENDED_VERB, /* the same */
    CM_COMMAND,    /* the same; the top bit picks the second CM file */
    APPEND,        /* argument: the ring. The bytes are the start of its next entry */
    SCRIBBLE,      /* argument: the ring. Two bytes of offset, and what to put there */
    WAIT,          /* argument: the time, as a power of two nanoseconds */
    READ,          /* argument: the file. The length is the room */
    REOPEN,        /* argument: the file */
    FAIL,          /* argument: which of the coming allocations fails */
    FORK,
    ACTIONS,
};

enum {
    MAX_INPUT_BYTES = 4096,
    RECORD_HEADER_BYTES = 3,
    BODY_BYTES = 512,
    RESPONSE_BYTES = 512,
    SECOND_CM_FILE = 0x80,
    BEFORE_GAP = 16,
    GAP_BYTES = 240,
    TIME_BITS = 36,
};

struct record {
    enum action action;
    uint8_t argument;
    const uint8_t *bytes;
    size_t length;
};

/* Puts the record's bytes, padded with zeroes, behind a sound header. */
static void write_framed(struct rf_uverbs_host *host, int fd, const void *header, size_t size,
                         const struct record *record)
{
    uint8_t command[sizeof(struct ib_uverbs_cmd_hdr) + sizeof(struct ib_uverbs_ex_cmd_hdr) +
                    BODY_BYTES] = {0};

    memcpy(command, header, size);
    memcpy(command + size, record->bytes, record->length);
    rf_uverbs_write(host, fd, command, size + BODY_BYTES);
}

static void write_verb(struct rf_uverbs_host *host, const struct record *record)
{
    const struct ib_uverbs_cmd_hdr header = {record->argument,
                                             (sizeof(header) + BODY_BYTES) / sizeof(uint32_t),
                                             RESPONSE_BYTES / sizeof(uint32_t)};

    write_framed(host, RF_VERBS_FILE, &header, sizeof(header), record);
}

static void write_extended_verb(struct rf_uverbs_host *host, const struct record *record)
{
    const struct {
        struct ib_uverbs_cmd_hdr plain;
        struct ib_uverbs_ex_cmd_hdr more;
    } header = {
        {IB_USER_VERBS_CMD_FLAG_EXTENDED | record->argument, BODY_BYTES / sizeof(uint64_t),
         RESPONSE_BYTES / sizeof(uint64_t)},
        {.provider_out_words = RESPONSE_BYTES / sizeof(uint64_t)},
    };

    write_framed(host, RF_VERBS_FILE, &header, sizeof(header), record);
}

static void write_cm_command(struct rf_uverbs_host *host, const struct record *record)
{
    const struct rdma_ucm_cmd_hdr header = {record->argument & ~SECOND_CM_FILE, BODY_BYTES,
                                            RESPONSE_BYTES};

    uint8_t body[BODY_BYTES] = {0};
    struct record widened = *record;

    /* What follows the private data would be out of a record's reach, so most of that is zeroes. */
    if ((header.cmd == RDMA_USER_CM_CMD_CONNECT || header.cmd == RDMA_USER_CM_CMD_ACCEPT) &&
        record->length > BEFORE_GAP) {
        memcpy(body, record->bytes, BEFORE_GAP);
        memcpy(body + BEFORE_GAP + GAP_BYTES, record->bytes + BEFORE_GAP,
               record->length - BEFORE_GAP);
        widened.bytes = body;
        widened.length += GAP_BYTES;
    }
    write_framed(host, RF_CM_FILE + (record->argument >= SECOND_CM_FILE), &header, sizeof(header),
                 &widened);
}

static void act(struct rf_uverbs_host *host, const struct record *record)
{
    switch (record->action) {
    case RAW:
        rf_uverbs_write(host, record->argument % RF_UVERBS_FILES, record->bytes, record->length);
        break;
    case VERB:
        write_verb(host, record);
        break;
    case EXTENDED_VERB:
        write_extended_verb(host, record);
        break;
    case CM_COMMAND:
        write_cm_command(host, record);
        break;
    case APPEND:
        rf_uverbs_append(host, record->argument, record->bytes, record->length);
        break;
    case SCRIBBLE:
        if (record->length > 2)
            rf_uverbs_scribble(host, record->argument, record->bytes[0] | record->bytes[1] << 8,
                               record->bytes + 2, record->length - 2);
        break;
    case WAIT:
        rf_uverbs_run(host, UINT64_C(1) << record->argument % TIME_BITS);
        break;
    case READ:
        rf_uverbs_read(host, record->argument % RF_UVERBS_FILES, record->length);
        break;
    case REOPEN:
        rf_uverbs_reopen(host, record->argument % RF_UVERBS_FILES);
        break;
    case FAIL:
        host->allocations_until_failure = record->argument;
        break;
    default:
        roce_uverbs_disown(host->uverbs);
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    rf_harness_init(rf_target_name, "raw", MAX_INPUT_BYTES);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rf_uverbs_host host;

    if (!size || size > MAX_INPUT_BYTES) {
        rf_harness_pass_over(size ? "it is too long" : NULL);
        return 0;
    }
    rf_uverbs_begin(&host);
    for (size_t at = 0; size - at >= RECORD_HEADER_BYTES;) {
        struct record record = {data[at] % ACTIONS, data[at + 1], data + at + RECORD_HEADER_BYTES,
                                data[at + 2]};

        at += RECORD_HEADER_BYTES;
        if (record.length > size - at)
            record.length = size - at;
        at += record.length;
        act(&host, &record);
    }
    rf_uverbs_end(&host);
    return 0;
}
