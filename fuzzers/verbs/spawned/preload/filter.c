/* Which system calls trap, and the one place from which none does. */
#include "verbs/spawned/preload/preload.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

__asm__(".text\n"
        ".balign 128\n"
        ".hidden rf_pl_gate, rf_pl_syscall, rf_pl_clone\n"
        ".globl rf_pl_gate, rf_pl_syscall, rf_pl_clone\n"
        ".type rf_pl_syscall, @function\n"
        "rf_pl_gate:\n"
        "rf_pl_syscall:\n"
        "  .cfi_startproc\n"
        "  mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx\n"
        "  mov %r8, %r10; mov %r9, %r8; mov 8(%rsp), %r9\n"
        "  syscall\n"
        "  ret\n"
        "  .cfi_endproc\n"
        "rf_pl_clone:\n"
        "  mov %rcx, %r10; mov $56, %eax\n"
        "  syscall\n"
        "  test %eax, %eax; jz 1f\n"
        "  ret\n"
        "1:.cfi_startproc\n"
        "  .cfi_undefined rip\n"
        "  mov %rsp, %rdi; call rf_pl_thread_begin\n"
        "  mov %rax, %rsp; mov $15, %eax\n" /* rt_sigreturn */
        "  syscall\n"
        "  .cfi_endproc\n");

extern const char rf_pl_gate[];

enum {
    GATE_BYTES = 128,
    MAX_INSTRUCTIONS = 256,
};

/* These concern only the process itself, and give the same in each run. */
static const int harmless[] = {
    SYS_rt_sigreturn,
    SYS_mprotect,
    SYS_brk,
    SYS_mremap,
    SYS_sigaltstack,
    SYS_set_robust_list,
    SYS_rseq,
    SYS_arch_prctl,
    SYS_mlock,
    SYS_mlock2,
    SYS_munlock,
    SYS_msync,
    SYS_mincore,
    SYS_membarrier,
    SYS_mbind,
    SYS_get_mempolicy,
    SYS_set_mempolicy,
    SYS_getuid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getegid,
    SYS_getresuid,
    SYS_getresgid,
    SYS_getgroups,
    SYS_capget,
    SYS_getrlimit,
    SYS_setrlimit,
    SYS_umask,
    SYS_getcwd,
    SYS_getpriority,
    SYS_sched_get_priority_max,
    SYS_sched_get_priority_min,
    SYS_clock_getres,
    SYS_personality,
    SYS_sysinfo,
    SYS_restart_syscall,
};

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##verdict)
#define IF_EQUAL(value, or_skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(value), 0, or_skip)
#define MASK(bits) BPF_STMT(BPF_ALU | BPF_AND | BPF_K, (uint32_t)(bits))

void rf_pl_install_filter(void)
{
    const uintptr_t gate = (uintptr_t)rf_pl_gate;
    /* clang-format off */
    const struct sock_filter first[] = {
        LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), RETURN(TRAP),

        LOAD(instruction_pointer), MASK(-GATE_BYTES), IF_EQUAL(gate, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer) + 4),
        IF_EQUAL(gate >> 32, 1), RETURN(ALLOW),

        LOAD(nr),
        IF_EQUAL(SYS_mmap, 5), LOAD(args[3]), MASK(MAP_ANONYMOUS | MAP_SHARED),
            IF_EQUAL(MAP_ANONYMOUS, 1), RETURN(ALLOW), RETURN(TRAP),
        /* A snapshot needs all of the memory. */
        IF_EQUAL(SYS_madvise, 6), LOAD(args[2]),
            IF_EQUAL(MADV_DONTFORK, 1), RETURN(ERRNO), IF_EQUAL(MADV_WIPEONFORK, 1), RETURN(ERRNO),
            RETURN(ALLOW),
        /* LeakSanitizer starts its tracer so. */
        IF_EQUAL(SYS_clone, 5), LOAD(args[0]), MASK(CLONE_UNTRACED | CLONE_VM),
            IF_EQUAL(CLONE_UNTRACED | CLONE_VM, 1), RETURN(ALLOW), RETURN(TRAP),
    };
    /* clang-format on */
    struct sock_filter all[MAX_INSTRUCTIONS];
    unsigned short count = sizeof(first) / sizeof(*first);

    memcpy(all, first, sizeof(first));
    for (size_t i = 0; i < sizeof(harmless) / sizeof(*harmless); i++) {
        all[count++] = (struct sock_filter)IF_EQUAL(harmless[i], 1);
        all[count++] = (struct sock_filter)RETURN(ALLOW);
    }
    all[count++] = (struct sock_filter)RETURN(TRAP);

    const struct sock_fprog program = {count, all};

    rf_pl_require(RF_PL_KERNEL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                               &program),
                  "install its seccomp filter");
}
