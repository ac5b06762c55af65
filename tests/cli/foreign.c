/* A libFuzzer target that knows nothing of rocefuzz. The first word of an input picks a fault. */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum {
    CACHED = 1100, /* more than the runs after which libFuzzer stops looking for leaks */
    CHATTY_LINES = 1 << 18,
    LONG_INPUT = (1 << 20) + 1,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static volatile int sink;
static void *volatile lost;

static NOINLINE void overflow(void)
{
    volatile char *bytes = calloc(1, 8);

    sink = (unsigned char)bytes[8 + sink];
    free((void *)bytes);
}

static NOINLINE void leak(void)
{
    for (int i = 0; i < 4; i++) /* A stale pointer on the stack can hide one block, but not all. */
        lost = malloc(24);
    lost = NULL;
}

static NOINLINE void hang(bool deaf)
{
    if (deaf)
        signal(SIGALRM, SIG_IGN);
    for (;;)
        sleep(1);
}

/* Is stopped in the middle of a run, by a child that lets it go on after some seconds. */
static void be_paused(void)
{
    pid_t self = getpid();

    if (fork() == 0) {
        kill(self, SIGSTOP);
        sleep(2);
        kill(self, SIGCONT);
        _exit(0);
    }
    usleep(100 * 1000);
    raise(SIGALRM); /* The one that came meanwhile may have gone to another thread. */
}

/* Whether a file could be made that did not exist. */
static bool is_first_time(const char *name)
{
    FILE *file = fopen(name, "wx");

    return file && !fclose(file);
}

/* libFuzzer's alarm interrupts a sleep. */
static void sleep_through(time_t seconds)
{
    struct timespec left = {.tv_sec = seconds};

    while (nanosleep(&left, &left) != 0)
        continue;
}

static bool starts(const uint8_t *data, size_t size, const char *word)
{
    return size >= strlen(word) && memcmp(data, word, strlen(word)) == 0;
}

/* These come by the count of runs, so that no search is needed. */
static void misbehave_by_setting(const char *setting, size_t size)
{
    static void *volatile cache[CACHED];
    static unsigned runs;

    runs++;
    if (strcmp(setting, "late-leak") == 0 && runs < CACHED)
        cache[runs] = malloc(1);
    if (strcmp(setting, "late-leak") == 0 && runs > CACHED && cache[1])
        leak();
    if (strcmp(setting, "open-lines") == 0)
        fputs("no end of line", stderr);
    if (strcmp(setting, "crash") == 0 && size)
        overflow();
    if (runs != 20)
        return;
    if (strcmp(setting, "hang") == 0 || strcmp(setting, "deaf") == 0)
        hang(setting[0] == 'd');
    if (strcmp(setting, "exit") == 0)
        _exit(0);
    if (strcmp(setting, "pause") == 0 && is_first_time("paused"))
        be_paused();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void *volatile held;
    const char *setting = getenv("FOREIGN");

    if (setting && *setting) {
        misbehave_by_setting(setting, size);
        return 0;
    }
    if (starts(data, size, "overflow!") || (size == LONG_INPUT && data[size - 1] == '!'))
        overflow();
    if (starts(data, size, "overflow or leak!"))
        (getenv("FOREIGN_LEAKS") ? leak : overflow)();
    if (starts(data, size, "hang for ever!"))
        hang(false);
    if (starts(data, size, "sleep for a while!"))
        sleep_through(3);
    if (starts(data, size, "pause once!") && is_first_time("paused"))
        be_paused();
    if (starts(data, size, "exit quietly!"))
        _exit(0);
    if (starts(data, size, "hold a block!") && !held)
        held = malloc(24);
    if (starts(data, size, "forget the block!"))
        held = NULL;
    for (int i = 0; starts(data, size, "chatter on!") && i < CHATTY_LINES; i++)
        fputs("A line that is long enough to fill megabytes.\n", stdout);
    fputs(starts(data, size, "leave a line open!") ? "so" : "", stderr);
    (void)held;
    return 0;
}
