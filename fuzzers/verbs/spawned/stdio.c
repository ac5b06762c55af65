/* A process's standard input, which holds the program's records, and its output. */
#include "verbs/files.h"
#include "verbs/spawned/spawned.h"

#include <string.h>
#include <unistd.h>

#define OUR_FRAME "  (/proc/"
#define BEHAVIOUR_BEGINS ": runtime error: "
#define BEHAVIOUR_ENDS "SUMMARY: UndefinedBehaviorSanitizer: "

/* The server's input stays open until its clients have gone, as a terminal would. */
static bool is_at_end(const struct rf_vb_side *side)
{
    return side->node == RF_VB_SERVER ? side->process->told_to_end : side->world->input_over;
}

void rf_sp_update_input(struct rf_sp_process *process)
{
    short events = process->side->records || is_at_end(process->side) ? POLLIN : 0;

    if (process->input->events != events && !process->side->ended)
        rf_vb_file_set(process->input, events);
}

static ssize_t read_input(struct rf_vb_file *file, void *bytes, size_t length, bool peek)
{
    struct rf_vb_side *side = file->side;
    ssize_t taken = 0;

    if (peek)
        return -ENOTSOCK;
    while (!taken && length && side->records)
        taken = rf_vb_take_record(side, bytes, length, true);
    rf_sp_update_input(side->process);
    return taken || !length || is_at_end(side) ? taken : -EAGAIN;
}

static char *line_before(const char *start, char *at)
{
    while (at > start && at[-1] != '\n')
        at--;
    return at;
}

/* UndefinedBehaviorSanitizer lets the process go on. What it says even without faults is a finding
 * of that run alone, and is cut out of the others. */
static void judge_behaviour(struct rf_sp_process *process)
{
    struct rf_sp_program *program = process->program;
    char *end = program->output + program->output_length;
    char *line = line_before(program->output, end - 1);
    char *found = NULL;

    if (end[-1] != '\n' || strncmp(line, BEHAVIOUR_ENDS, strlen(BEHAVIOUR_ENDS)) != 0)
        return;
    for (char *next = line; !found && next > program->output; next = line) {
        line = line_before(program->output, next - 1);
        found = memmem(line, next - line, BEHAVIOUR_BEGINS, strlen(BEHAVIOUR_BEGINS));
    }
    if (!found)
        return;
    if (rf_sp_is_new_behaviour(process, line, found - line))
        rf_sp_fail();
    if (rf_sp_run_kind.is_plain_input)
        rf_sp_fail_after_run();
    else
        program->output_length = line - program->output;
}

static ssize_t write_output(struct rf_vb_file *file, const void *bytes, size_t length)
{
    struct rf_sp_process *process = file->side->process;
    struct rf_sp_program *program = process->program;
    const size_t half = sizeof(program->output) / 2;

    /* It may be a sanitizer's report, which would be taken for the finding. */
    if (rf_vb_is_unjudged(file->side))
        return (ssize_t)length;
    length = length < half ? length : half - 1;
    if (program->output_length + length >= sizeof(program->output)) {
        memmove(program->output, program->output + program->output_length - half, half);
        program->output_length = half;
    }
    memcpy(program->output + program->output_length, bytes, length);
    program->output_length += length;
    if (length)
        judge_behaviour(process);
    return (ssize_t)length;
}

static struct rf_vb_file *open_one(struct rf_vb_side *side, const struct rf_vb_file_type *type,
                                   const char *noun, short events)
{
    struct rf_vb_file *file = rf_vb_file_create(side, type, sizeof(*file), noun);

    file->uncounted = true;
    file->events = events;
    rf_vb_file_install(file);
    return file;
}

void rf_sp_open_stdio(struct rf_sp_process *process)
{
    static const struct rf_vb_file_type input = {.read = read_input};
    static const struct rf_vb_file_type output = {.write = write_output};

    process->input = open_one(process->side, &input, "standard input", 0);
    open_one(process->side, &output, "standard output", POLLOUT);
    open_one(process->side, &output, "standard error", POLLOUT);
    process->program->output_length = 0;
}

/* Our library's frames are no part of the program's stacks, and its path differs each time. */
void rf_sp_print_lines(const char *text, size_t length)
{
    for (const char *end = text + length, *next; text < end; text = next) {
        next = memchr(text, '\n', end - text);
        next = next ? next + 1 : end;
        if (!memmem(text, next - text, OUR_FRAME, strlen(OUR_FRAME)))
            fwrite(text, 1, next - text, stderr);
    }
}

static void print_output(struct rf_sp_program *program)
{
    size_t length = program->output_length;

    if (!length)
        return;
    fprintf(stderr, "The output of the %s:\n", rf_vb_side_name(program->node));
    rf_sp_print_lines(program->output, length);
    fputs(program->output[length - 1] == '\n' ? "\n" : "\n\n", stderr);
    program->output_length = 0;
}

void rf_sp_print_outputs(const struct rf_sp_program *last)
{
    for (unsigned node = 0; node < rf_sp_target.program_count; node++) {
        if (&rf_sp_target.programs[node] != last)
            print_output(&rf_sp_target.programs[node]);
    }
    if (last)
        print_output(&rf_sp_target.programs[last->node]);
}
