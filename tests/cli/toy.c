/* A small libFuzzer target with known faults, which keeps the contract of the real ones.
 *
 * It reads programs of the real schema, but looks only at each step's then_run, which picks a
 * fault. The faults named in the variable TOY_FIXED are absent, so one binary can play several
 * versions. */
#include "program.pb-c.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum {
    MAX_LEN = 4096,
    MAX_STEPS = 64,
    BUSY_STEPS = 40,
    CHAIN = 3,
    KINDS = 32
};

enum action {
    OVERFLOW = 1,
    ARM = 2,
    FIRE = 3, /* fails a check after ARM, and otherwise does what OVERFLOW does */
    LEAK = 4,
    HANG = 5,
    DIE_SILENTLY = 6,
    FLAKY = 7,       /* fails in every other process, by the file TOY_TOGGLE */
    FIRST_LINK = 20, /* CHAIN steps in order from here are a fault that takes a search */
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static volatile int sink;
static void *volatile lost;

static bool has_fault(const char *name)
{
    const char *fixed = getenv("TOY_FIXED");
    return !fixed || !(strstr(fixed, name) || strstr(fixed, "all"));
}

static NOINLINE void toy_overflow(void)
{
    volatile size_t length = 8;
    volatile char *bytes = calloc(1, length);
    sink = (unsigned char)bytes[has_fault("overflow") ? length : 0];
    free((void *)bytes);
}

static NOINLINE void rf_check_armed(void)
{
    fputs("ASSERTION FAILED: fired-when-armed\n", stderr);
    __builtin_trap();
}

static NOINLINE void rf_check_chain(void)
{
    fputs("ASSERTION FAILED: chain-complete\n", stderr);
    __builtin_trap();
}

static NOINLINE void toy_leak(void)
{
    for (int i = 0; i < 4; i++) /* A stale pointer on the stack can hide one block, but not all. */
        lost = malloc(24);
    lost = NULL;
}

static NOINLINE void toy_hang(void)
{
    for (;;)
        sleep(1);
}

static void toy_flaky(void)
{
    const char *toggle = getenv("TOY_TOGGLE");
    if (toggle && unlink(toggle) != 0) {
        fclose(fopen(toggle, "w"));
        toy_overflow();
    }
}

static NOINLINE void run_fault(uint32_t action, bool armed)
{
    if (action == FIRE && armed && has_fault("armed"))
        rf_check_armed();
    if (action == OVERFLOW || action == FIRE)
        toy_overflow();
    if (action == LEAK && has_fault("leak"))
        toy_leak();
    if (action == HANG && has_fault("hang"))
        toy_hang();
    if (action == DIE_SILENTLY && has_fault("silent"))
        raise(SIGKILL);
    if (action == FLAKY)
        toy_flaky();
}

/* Each link is an edge of its own, so coverage leads along the chain. */
static NOINLINE int follow_chain(uint32_t action, int links)
{
    if (action != FIRST_LINK + (uint32_t)links)
        return links;
    if (links == 0)
        sink = 1;
    else if (links < CHAIN - 1)
        sink = 2;
    else if (has_fault("chain"))
        rf_check_chain();
    return links + 1;
}

static void explain(const char *what)
{
    if (getenv("ROCEFUZZ_EXPLAIN"))
        fprintf(stderr, "rocefuzz: %s\n", what);
}

static void record(const char *variable, const char *mode, const char *text)
{
    const char *path = getenv(variable);
    FILE *file = path ? fopen(path, mode) : NULL;
    if (file) {
        fputs(text, file);
        fclose(file);
    }
}

static NOINLINE void run_program(const Rocefuzz__Program *program)
{
    bool armed = false;
    int links = 0;
    record("ROCEFUZZ_PCAP", "w", "packets");
    record("ROCEFUZZ_TRANSITIONS", "a", "1\tidle to busy\n0\tbusy to lost\n");
    for (size_t i = 0; i < program->n_steps && i < BUSY_STEPS; i++) {
        uint32_t action = program->steps[i]->then_run;
        record("ROCEFUZZ_TRACE", "a",
               "0.000001000 a tx 192.0.2.1 > 192.0.2.2 RC_SEND_ONLY qp=0x11 psn=0x100 len=61\n");
        run_fault(action, armed);
        links = follow_chain(action, links);
        armed |= action == ARM;
    }
    if (program->n_steps > BUSY_STEPS)
        explain("cut short: too much work");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (getenv("TOY_ALWAYS_FAILS"))
        toy_overflow();
    Rocefuzz__Program *program = rocefuzz__program__unpack(NULL, size, data);
    if (!program)
        explain("refused: not a program");
    else if (program->n_steps > MAX_STEPS)
        explain("refused: more than 64 steps");
    else
        run_program(program);
    rocefuzz__program__free_unpacked(program, NULL);
    return 0;
}

/* Appends a step, or starts afresh with one. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    const uint8_t step[] = {4 << 3 | 2, 2, 1 << 3, seed % KINDS};
    if (size < sizeof(step) || size + sizeof(step) > max_size || size > BUSY_STEPS)
        size = 0;
    if (max_size < sizeof(step))
        return 0;
    memcpy(data + size, step, sizeof(step));
    return size + sizeof(step);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *plugins = getenv("ROCEFUZZ_PLUGINS");
    if (plugins && strstr(plugins, "stale")) {
        fputs("rocefuzz: broken set-up: the plugin has the wrong version\n", stderr);
        exit(2);
    }
    if (getenv("ROCEFUZZ_DESCRIBE")) {
        printf("{\"version\":1,\"name\":\"toy\",\"input\":\"program\",\"sanitizer\":\"%s\","
               "\"commit\":\"c0ffee\",\"max_len\":%d,\"plugins\":[{\"name\":\"disk\","
               "\"operations\":[{\"name\":\"read\",\"arguments\":[\"block\",\"count\"]}]}]}\n",
               getenv("TOY_SANITIZER") ? getenv("TOY_SANITIZER") : "address", MAX_LEN);
        exit(0);
    }
    return 0;
}
