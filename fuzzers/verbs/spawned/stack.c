/* The stacks that processes send with their requests. */
#include "verbs/spawned/spawned.h"
#include "verbs/text.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>

static const struct rf_sp_module *module_of(const void *frame)
{
    uintptr_t number = (uintptr_t)frame >> RF_SP_MODULE_SHIFT;

    return number && number <= RF_SP_MAX_MODULES ? &rf_sp_target.common->modules[number - 1] : NULL;
}

static uintptr_t call_of(const void *frame)
{
    return ((uintptr_t)frame & ((UINT64_C(1) << RF_SP_MODULE_SHIFT) - 1)) - 1;
}

bool rf_vb_in_librdmacm(const void *code)
{
    return module_of(code) && module_of(code)->owner == RF_SP_OF_LIBRDMACM;
}

bool rf_vb_in_rdma_core(const void *code)
{
    return rf_vb_in_librdmacm(code) ||
           (module_of(code) && module_of(code)->owner == RF_SP_OF_LIBIBVERBS);
}

/* Only our own calls pass through the target's C library layer. */
bool rf_vb_in_sanitizer(const void *code)
{
    (void)code;
    return false;
}

void rf_vb_stack_take(struct rf_vb_stack *stack)
{
    const struct rf_vb_task *task = rf_sp_running_task();

    *stack = task && task->thread ? task->thread->request.stack : (struct rf_vb_stack){0};
}

/* The library is the one that the process uses, and has its public names. */
const char *rf_vb_stack_call(const struct rf_vb_stack *stack, const char *fallback)
{
    const void *frame = stack->frames[0];
    void *library = stack->depth && rf_vb_in_rdma_core(frame)
                        ? dlopen(module_of(frame)->path, RTLD_LAZY | RTLD_NODELETE)
                        : NULL;
    struct link_map *map;
    Dl_info symbol = {0};

    if (!library)
        return fallback;
    if (!dlinfo(library, RTLD_DI_LINKMAP, (void *)&map))
        dladdr(rf_sp_pointer(map->l_addr + call_of(frame)), &symbol);
    dlclose(library);
    return symbol.dli_sname && rf_vb_is_public_call(symbol.dli_sname) ? symbol.dli_sname : fallback;
}

const char *rf_vb_stack_text(const struct rf_vb_stack *stack)
{
    static char text[RF_VB_STACK_TEXT];
    size_t used = 0;

    text[0] = '\0';
    for (unsigned i = 0; i < stack->depth && i < RF_VB_STACK_DEPTH && used < sizeof(text); i++) {
        const struct rf_sp_module *module = module_of(stack->frames[i]);
        uintptr_t call = call_of(stack->frames[i]);

        used += snprintf(text + used, sizeof(text) - used,
                         "    #%u 0x%012" PRIxPTR " (%s+0x%" PRIxPTR ")\n", i, call,
                         module ? module->path : "<unknown module>", call);
    }
    return text;
}
