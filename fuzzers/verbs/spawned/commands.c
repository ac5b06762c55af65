/* `rocefuzz make-target` copies this target, and adds the commands at the end of the file: words of
 * the form KEY=VALUE that each end with a NUL, their length in 8 bytes, and a mark. */
#include "verbs/spawned/commands.h"

#include "verbs/profile.h"
#include "verbs/text.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MARK "rocefuzz commands 1"

enum {
    DECIMAL = 10,
    USUAL_TIMEOUT = 1200, /* libFuzzer's defaults */
    USUAL_RSS_LIMIT = 2048,
    /* Fewer than a linked side has, since each is a switch between processes. */
    USUAL_MAX_CALLS = 512 << 10,
};

/* In any other target these are constants. */
char rf_target_name[NAME_MAX + 1];
unsigned rf_verbs_without;
unsigned long long rf_verbs_max_calls = USUAL_MAX_CALLS;
unsigned long long rf_verbs_max_bytes;

struct rf_sp_target rf_sp_target = {.timeout = USUAL_TIMEOUT, .rss_limit = USUAL_RSS_LIMIT};

__attribute__((constructor)) static void read_flags(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        const char *value;

        if ((value = rf_vb_after(words[i], "-timeout=")))
            rf_sp_target.timeout = strtoul(value, NULL, DECIMAL);
        if ((value = rf_vb_after(words[i], "-rss_limit_mb=")))
            rf_sp_target.rss_limit = strtoul(value, NULL, DECIMAL);
    }
}

static char *read_words(size_t *length)
{
    struct __attribute__((packed)) {
        uint64_t length;
        char mark[sizeof(MARK)];
    } end;
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    off_t at = lseek(fd, -(off_t)sizeof(end), SEEK_END);
    char *words = NULL;

    if (read(fd, &end, sizeof(end)) == sizeof(end) && !memcmp(end.mark, MARK, sizeof(MARK)) &&
        end.length < (uint64_t)at)
        words = calloc(1, end.length + 1);
    if (!words || pread(fd, words, end.length, at - (off_t)end.length) != (ssize_t)end.length)
        rf_fatal("this target holds no commands; make it with `rocefuzz make-target`, and do not "
                 "strip it");
    close(fd);
    *length = end.length;
    return words;
}

static void append(char **list, const char *word)
{
    while (*list)
        list++;
    *list = (char *)word;
}

/* A target that has moved to another machine takes its programs and their files along. */
static const char *find_origin(const char *folder)
{
    static char own[PATH_MAX];

    return !access(folder, X_OK) || !realpath("/proc/self/exe", own) ? folder : dirname(own);
}

void rf_sp_read_commands(void)
{
    static char *words; /* they stay in use */
    struct rf_sp_target *target = &rf_sp_target;
    struct rf_sp_program *program = NULL;
    const char *timeout = getenv("ROCEFUZZ_TIMEOUT");
    const char *profile = NULL;
    const char *interface = NULL;
    size_t length;

    words = read_words(&length);
    /* On a busy machine the command raises libFuzzer's limit, which is in wall time. */
    if (timeout)
        target->timeout = strtoul(timeout, NULL, DECIMAL);
    for (const char *word = words, *value; word < words + length; word += strlen(word) + 1) {
        if ((value = rf_vb_after(word, "program=")) && target->program_count < RF_MAX_NODES) {
            program = &target->programs[target->program_count];
            program->node = target->program_count++;
            program->path = value;
            program->arguments = (char **)calloc(length, sizeof(char *));
            program->variables = (char **)calloc(length, sizeof(char *));
        } else if (program && (value = rf_vb_after(word, "argument="))) {
            append(program->arguments, value);
        } else if (program && (value = rf_vb_after(word, "variable="))) {
            append(program->variables, value);
        } else if ((value = rf_vb_after(word, "name="))) {
            snprintf(rf_target_name, sizeof(rf_target_name), "%s", value);
        } else if ((value = rf_vb_after(word, "folder="))) {
            target->origin = find_origin(value);
        } else if ((value = rf_vb_after(word, "without="))) {
            rf_verbs_without = strtoul(value, NULL, DECIMAL);
        } else if ((value = rf_vb_after(word, "profile="))) {
            profile = value;
        } else if ((value = rf_vb_after(word, "interface="))) {
            interface = value;
        } else if ((value = rf_vb_after(word, "max-calls="))) {
            rf_verbs_max_calls = strtoull(value, NULL, DECIMAL);
        } else if ((value = rf_vb_after(word, "max-bytes="))) {
            rf_verbs_max_bytes = strtoull(value, NULL, DECIMAL);
        } else if (rf_vb_after(word, "allow-leftovers=")) {
            target->allows_leftovers = true;
        } else {
            rf_fatal("the target's commands are damaged; make it again");
        }
    }
    rf_vb_choose_profile(profile, interface);
    if (target->program_count < RF_NODES || !target->origin)
        rf_fatal("the target's commands are damaged; make it again");
}
