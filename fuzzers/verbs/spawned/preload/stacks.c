/* Where the program stands, for each request.
 *
 * To unwind takes longer than the rest of a request. So each stack is remembered, from run to run,
 * with the places in which its return addresses lay, and these only have to be compared. */
#include "verbs/spawned/preload/preload.h"
#include "verbs/text.h"

#include <fcntl.h>
#include <link.h>
#include <unwind.h>

enum {
    MAX_FRAMES = 24,
    BUCKETS = 1024,
};

struct known_stack {
    uint32_t next; /* its index plus one, as in a bucket */
    uint32_t count;
    uintptr_t key;
    struct rf_vb_stack stack;
    struct {
        const uintptr_t *place;
        uintptr_t address;
    } returns[MAX_FRAMES];
};

struct cache {
    uint32_t count;
    uint32_t buckets[BUCKETS];
    struct known_stack stacks[(RF_SP_STACK_CACHE_BYTES - 2 * sizeof(uint32_t[BUCKETS])) /
                              sizeof(struct known_stack)];
};

/* Modules */

struct search {
    uintptr_t address;
    uintptr_t base;
    const char *name;
};

static int find_module(struct dl_phdr_info *module, size_t size, void *argument)
{
    struct search *search = argument;

    (void)size;
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++) {
        if (part->p_type == PT_LOAD &&
            search->address - module->dlpi_addr - part->p_vaddr < part->p_memsz) {
            *search = (struct search){search->address, module->dlpi_addr, module->dlpi_name};
            return true;
        }
    }
    return false;
}

static enum rf_sp_owner owner_of(const char *path)
{
    static const struct {
        const char *start;
        enum rf_sp_owner owner;
    } libraries[] = {
        {"libibverbs.so", RF_SP_OF_LIBIBVERBS}, {"librxe-rdmav", RF_SP_OF_LIBIBVERBS},
        {"librdmacm.so", RF_SP_OF_LIBRDMACM},   {"libc.so", RF_SP_OF_SYSTEM},
        {"libc-2.", RF_SP_OF_SYSTEM},           {"libpthread", RF_SP_OF_SYSTEM},
        {"ld-linux", RF_SP_OF_SYSTEM},          {"libasan.so", RF_SP_OF_SYSTEM},
        {"libclang_rt.", RF_SP_OF_SYSTEM},      {"linux-vdso", RF_SP_OF_SYSTEM},
    };
    const char *name = path + strlen(path);

    while (name > path && name[-1] != '/')
        name--;
    for (size_t i = 0; i < sizeof(libraries) / sizeof(*libraries); i++) {
        if (rf_vb_after(name, libraries[i].start))
            return libraries[i].owner;
    }
    return RF_SP_OF_PROGRAM;
}

static const struct rf_sp_module *enter_module(const char *name)
{
    static char program[PATH_MAX];
    struct rf_sp_common *common = rf_pl.common;
    struct rf_sp_module *module = common->modules;
    char path[PATH_MAX] = "";

    if (!program[0])
        RF_PL_KERNEL(SYS_readlink, "/proc/self/exe", program, sizeof(program) - 1);
    if (name[0] && name[0] != '/')
        rf_pl_append(rf_pl_append(path, rf_pl.shared->settings.origin), "/");
    rf_pl_append(path, name[0] ? name : program);
    while (module < common->modules + common->module_count && !rf_vb_same(module->path, path))
        module++;
    if (module == common->modules + RF_SP_MAX_MODULES)
        return NULL;
    if (module == common->modules + common->module_count) {
        common->module_count++;
        module->owner = owner_of(path);
        memcpy(module->path, path, strlen(path) + 1);
    }
    return module;
}

/* Our own library is in no list. */
static const struct rf_sp_module *look_up(struct search *search)
{
    extern const char __ehdr_start[] __attribute__((visibility("hidden")));

    return dl_iterate_phdr(find_module, search) && search->base != (uintptr_t)__ehdr_start
               ? enter_module(search->name)
               : NULL;
}

const struct rf_sp_module *rf_pl_module_at(const void *address)
{
    return look_up(&(struct search){.address = (uintptr_t)address});
}

bool rf_pl_is_systems(uintptr_t address)
{
    const struct rf_sp_module *module = rf_pl_module_at(RF_PL_AS(void, address));

    return !module || module->owner == RF_SP_OF_SYSTEM;
}

/* Stacks */

/* Of rdma-core's frames only the outermost stays. Returns whether it wants more. */
static bool add_frame(struct rf_vb_stack *stack, uintptr_t address)
{
    struct search search = {.address = address - 1};
    const struct rf_sp_module *module = look_up(&search);

    if (!module || module->owner == RF_SP_OF_SYSTEM)
        return true;
    if (module->owner != RF_SP_OF_PROGRAM)
        stack->depth = 0;
    stack->frames[stack->depth++] =
        RF_PL_AS(void, (uintptr_t)(module - rf_pl.common->modules + 1) << RF_SP_MODULE_SHIFT |
                           (address - search.base));
    return stack->depth < RF_VB_STACK_DEPTH;
}

void rf_pl_make_stack(struct rf_vb_stack *stack, const uintptr_t *addresses, size_t count)
{
    *stack = (struct rf_vb_stack){0};
    for (size_t i = 0; i < count && add_frame(stack, addresses[i]);)
        i++;
}

struct unwinding {
    struct known_stack known;
    bool can_be_remembered;
};

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *argument)
{
    struct unwinding *unwinding = argument;
    struct known_stack *known = &unwinding->known;
    const ucontext_t *context = rf_pl_self.context;
    int is_interrupted = false;
    uintptr_t address = _Unwind_GetIPInfo(frame, &is_interrupted);
    const uintptr_t *place = RF_PL_AS(uintptr_t, _Unwind_GetCFA(frame)) - 1;

    if (!address)
        return _URC_END_OF_STACK;
    if (is_interrupted && context)
        place = (const uintptr_t *)&context->uc_mcontext.gregs[REG_RIP];
    if (known->count == MAX_FRAMES || *place != address) {
        unwinding->can_be_remembered = false;
    } else if (place > (const uintptr_t *)argument) {
        known->returns[known->count].place = place;
        known->returns[known->count++].address = address;
    }
    return add_frame(&known->stack, address + is_interrupted) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static bool still_holds(const struct known_stack *known)
{
    for (uint32_t i = 0; i < known->count; i++) {
        if (*known->returns[i].place != known->returns[i].address)
            return false;
    }
    return true;
}

__attribute__((noinline)) void rf_pl_take_stack(struct rf_vb_stack *stack)
{
    struct cache *cache = (void *)rf_pl.shared->stack_cache;
    uintptr_t key = (uintptr_t)__builtin_frame_address(0);
    uint32_t *bucket = &cache->buckets[key / sizeof(max_align_t) % (BUCKETS - 1)];

    for (uint32_t next = *bucket; next; next = cache->stacks[next - 1].next) {
        if (cache->stacks[next - 1].key == key && still_holds(&cache->stacks[next - 1])) {
            *stack = cache->stacks[next - 1].stack;
            return;
        }
    }

    struct unwinding unwinding = {{.next = *bucket, .key = key}, true};

    rf_pl_self.depth++;
    _Unwind_Backtrace(visit_frame, &unwinding);
    rf_pl_self.depth--;
    *stack = unwinding.known.stack;
    if (unwinding.can_be_remembered &&
        cache->count < sizeof(cache->stacks) / sizeof(*cache->stacks)) {
        cache->stacks[cache->count] = unwinding.known;
        *bucket = ++cache->count;
    }
}
