#include "shim/frames.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__attribute__((weak)) void __sanitizer_symbolize_pc(void *pc, const char *format, char *text,
                                                    size_t room);

/* A sanitizer that gives no names was told so, by someone who will look them up. */
static void locate_in_module(const char *call, char *text, size_t room)
{
    char program[PATH_MAX] = "";
    struct link_map *module;
    Dl_info symbol;

    if (!dladdr1(call, &symbol, (void **)&module, RTLD_DL_LINKMAP)) {
        snprintf(text, room, "(<unknown module>)");
        return;
    }
    if (module->l_name[0] || readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
        snprintf(program, sizeof(program), "%s", symbol.dli_fname);

    size_t offset = (size_t)call - module->l_addr;

    if (symbol.dli_sname && !__sanitizer_symbolize_pc)
        snprintf(text, room, "in %s (%s+%#zx)", symbol.dli_sname, program, offset);
    else
        snprintf(text, room, "(%s+%#zx)", program, offset);
}

void roce_shim_print_frames(void *const *frames, size_t count, char *text, size_t room)
{
    size_t used = 0;
    unsigned number = 0;

    text[0] = '\0';
    for (size_t i = 0; i < count; i++) {
        const char *call = (const char *)frames[i] - 1;
        /* One string for each inlined function, and then an empty one. */
        char lines[PATH_MAX] = "";

        if (__sanitizer_symbolize_pc)
            __sanitizer_symbolize_pc(frames[i], "%F %L", lines, sizeof(lines) - 1);
        if (strncmp(lines, "in ", strlen("in ")) != 0) {
            memset(lines, 0, sizeof(lines));
            locate_in_module(call, lines, sizeof(lines) - 1);
        }
        for (const char *line = lines; *line && used < room; line += strlen(line) + 1)
            used += snprintf(text + used, room - used, "    #%u %p %s\n", number++,
                             (const void *)call, line);
    }
}
