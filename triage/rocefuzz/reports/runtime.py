"""Knows which frames belong to a runtime, an allocator or a harness, and not to the bug."""

from __future__ import annotations

import functools
import re
from dataclasses import replace
from typing import Sequence

from . import limits
from .model import Frame
from .owners import harness_frames, without_the_verbs_runtime


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()), re.ASCII)


_MEMORY_AND_STRINGS = r"""
    _*w?mem(cpy|move|set|cmp|r?chr|mem|pcpy|ccpy|scan)(_(chk|erms|orig|avx|sse|ssse|evex|gen)\w*)?
    _*(str|stp|wcs)[nl]?(len|cpy|cat|cmp|casecmp|r?chr|chrnul|str|c?spn|pbrk|dup|scpy|sep)
    __(str|stp|wcs)\w+ _*b(cmp|copy|zero) explicit_bzero
"""
_USER_RUNTIME = _any_of(
    _MEMORY_AND_STRINGS
    + r"""
    _*(asan|hwasan|lsan|msan|tsan|ubsan|sanitizer|interception|sancov)(_|::).*
    _+interceptor_.* fuzzer::.* std::.* __gnu_cxx::.* __cxxabiv1::.* __cxa_\w+ _Unwind_\w+
    __GI_\w+ _*libc_\w+ _IO_\w+ _int_(malloc|free|realloc)\w* malloc_printerr _dl_\w+ _start
    _*(gsignal|raise|abort|pthread_kill\w*|restore_rt|kernel_vsyscall|kernel_rt_sigreturn)
    __assert(_fail(_base)?|_rtn|_perror_fail)? __(stack_chk|chk|fortify)_fail\w* g_assertion_\w+
    (m|c|re|v|pv|aligned_)alloc reallocarray c?free (posix_)?memalign operator\s(new|delete)
    _*v?(f|s|sn|as|d)?(printf|scanf)(_chk|_internal|_common)? f?puts f(read|write) qsort(_r)?
    strto(u?ll?|d|f) ato(i|ll?|f) MemcmpInterceptorCommon pthread_(mutex|rwlock|cond|spin)_\w+
    <signal\shandler\scalled> <null> \?\?
    _*(new_)?sem_\w*wait\w* _*futex_\w*wait\w* _*lll_lock_wait\w* _+pthread_\w+ pthread_\w*join\w*
    _*(clock_)?nanosleep(_nocancel)? u?sleep sched_yield _*epoll_p?wait syscall _+(p?poll|read)\w*
    _*strerror(_[rl])? getenv _*d?ci?gettext
    _*funlockfile killpg sigaction _L_(un)?lock_\d+ _vg[rw]\w+ __gthread_\w+ _gfortran_\w+
    (__rustc::)?_*rust_\w+ alloc::(vec|raw_vec|alloc|boxed|sync|rc|string|collections)::.*
    core::(panic\w*|result|option|ops|slice|str|ptr|iter|cell|fmt|num|mem|future|cmp)::.*
    """
)
#: clang names its interceptors so, and gives no source. A program may use these names too.
_INTERCEPTED = _any_of(
    r"""
    p?(read|write)v?(64)? (recv|send)(from|to|m?msg)? fgets get(line|delim|cwd)
    readlink realpath f?open(64)? f?close [fl]?stat(64)? ioctl p?poll epoll_wait [gs]etsockopt
    inet_\w+ strtok(_r)?
    """
)
_RUNTIME_SOURCE = re.compile(
    r"sysdeps/|libsanitizer/|compiler-rt/|sanitizer_common|/include/c\+\+/|/glibc[-/]"
    r"|/bits/\w+\.h$|^\./(?:nptl|stdlib|assert|malloc|libio|stdio-common|string|debug|csu)/"
    r"|/src/runtime/\w+\.go$|/lib/(?:gcc|clang|llvm-\d+)/|^/rustc/|^vg_replace_\w+\.c$"
)
_RUNTIME_MODULE = re.compile(
    r"(?:^|/)(?:lib(?:c|m|pthread|gcc_s|stdc\+\+|c\+\+(?:abi)?|(?:a|hwa|l|t|ub)san)[.-](?:so|\d)"
    r"|libclang_rt|ld-linux|ld-musl|linux-vdso|libsystem_|vgpreload_|lib(?:tc|je)malloc)[^/]*$"
)
#: Whatever is nearer the top than one of these is only busy reporting.
_REPORTING = _any_of(
    r"""
    <signal\shandler\scalled> __restore_rt fuzzer::Fuzzer::(Static)?(Alarm|Crash\w*|Exit)Callback
    fuzzer::Fuzzer::HandleMalloc _*(GI_+)?(abort|assert_fail) __(asan|ubsan)_(report|handle)_\w+
    ucs_(handle_error|fatal_error_\w+|error_\w+|log_dispatch) __ucs_(abort|log)
    (ucs|mxm)_debug_(print_backtrace|handle_error_signal|freeze) mxm_handle_error
    opal_backtrace_\w+ show_stackframe MPL_backtrace_show MPIR_Assert_fail\w* error_sighandler
    ceph::__ceph_(assert|abort)\w* ceph::\w*BackTrace::\w+ handle_(oneshot_)?fatal_signal
    (google|absl(::lts_\w+)?)::(\w+::)?(LogMessage\w*::~?\w+|\w*Failure\w+|DumpStackTrace\w*)
    (b?util|base)::debug::StackTrace::\w+ \w+::LogMessage(Fatal)?::~?\w+ folly::symbolizer::.*
    rte_dump_stack __rte_panic _(server|redis)(Assert\w*|Panic) logStackTrace sigsegvHandler
    gf_print_trace c10::(Error::Error|detail::torch\w+Fail) backward::.* __cxa_(re)?throw
    _sigtramp calltrap KillOnAllSigs CmiAbort\w* ExceptionalCondition runtime::(go|sig)?panic\w*
    """
)
#: The C library's way back from a signal handler has no name, and takes that of its neighbour.
_TRAMPOLINE = _any_of(r"_*funlockfile killpg _*sigaction _L_(un)?lock_\d+ __kernel_rt_sigreturn")
_HANDLER = re.compile(r"sig|handler|trace|stack|crash|dump|fatal|segv|fault|panic|report", re.I)
_HANDLER_NAME = re.compile(
    r"(?:sig(?:nal|segv)?|segv|crash|fault|fatal)_?handler|(?:back|stack)_?trace|dump_?stack"
    r"|handle_?(?:fatal|signal|sigsegv|segv|crash)",
    re.I,
)
_HANDLER_MODULE = re.compile(r"(?:^|/)lib(?:ucs|mxm|glog|infinipath|backtrace)\.so")
_ABORTING = _any_of(r"_*(GI_+)?(raise|gsignal|pthread_kill\w*)")
#: Where the C library starts a program or a thread.
_BOTTOM = _any_of(r"_start _*libc_start_\w+ start_thread _*(GI_+)?clone3?")
_KERNEL_RUNTIME = _any_of(
    _MEMORY_AND_STRINGS
    + r"""
    _*(dump_stack|dump_backtrace|show_stack|show_regs|show_trace|unwind_backtrace)\w*
    _*(kasan|asan|hwasan|kmsan|msan|kcsan|tsan|kfence|ubsan|kmemleak|sanitizer)_\w+
    print_(address_description|report) check_(memory_region\w*|region_inline|slab_\w+)
    instrument_\w+ _*warn(_printk|_slowpath\w*)? report_bug handle_bug fixup_(bug|exception)
    check_panic_on_warn end_report _*die(_body|_addr)? oops_end (asm_)?exc_\w+ do_(error_)?trap
    (do_)?(invalid_op|general_protection|divide_error) _*(do_|async_)?page_fault(_oops)?
    no_context _*bad_area\w* do_(user|kern)_addr_fault kernelmode_fixup_or_oops
    _*refcount_\w+ kref_(get|put)\w* (arch_|raw_)?atomic(64|_long)?_\w+ _*(read|write)_once\w*
    _*list_(add|del)(_entry)?(_valid\w*)? _*fortify_\w+ _*copy_(from|to)_user\w*
    print_(deadlock|circular)_bug check_(noncircular|prevs?_add|deadlock) validate_chain
    _*lock_(acquire|release) _*(do_)?raw_(spin|read|write)_\w+ _*mutex_(un|try)?lock\w*
    _*(kv?|v)free(_sensitive)? _*kmem_cache_\w+ _*slab_\w+ poison_slab_object
    _*(do_)?(kv?|v)[mzc]alloc\w* krealloc\w* kmemdup\w* kstrdup _*might_(sleep|resched|fault)
    _*(io_)?schedule(_timeout\w*|_preempt_disabled)? context_switch __switch_to\w*
    _*(do_)?wait_for_(common|completion)\w* _*(down|up)_(read|write)\w* rwsem_\w+
    \w*queued_(spin|read|write)_lock\w* _*lockdep_\w+ register_lock_class mark_(lock\w*|usage)
    print_(usage|unlock_imbalance)_bug spin_(bug|dump) __stack_chk_fail ex_handler_\w+
    _*debug_(print_object|check_no_\w+|object_\w+) usercopy_(abort|warn) skb_(over_|under_)?panic
    _*check_(heap_object|object_size) _*alloc_(frozen_)?pages\w* _*get_free_pages\w* warn_alloc
    string(_nocheck)? v?s(c?n)?printf _?v?printk\w* seq_v?printf sysfs_emit\w* k?v?asprintf
    __pi_\w+ __arch_copy_\w+ copy_user_\w+ rep_movs_alternative _copy_(from|to)_iter
    libcfs_\w+ lbug_with_loc v?panic create_object (asm_)?sysvec_\w+ \w*apic_timer_interrupt
    """
)
#: Only these words may stand round "alloc": in qp_alloc and alloc_qp the site is the function.
_GENERIC = (
    "(?:roce|rf|sim|mem|memory|host|hooks?|default|system|heap|checked|safe|tracked|my|do|try"
    "|must|x|zero|zeroed|raw|array|bytes|or|die|fail|wrap|wrapper|impl|internal|buf|buffer)"
)
_ALLOCATOR = _any_of(
    rf"""
    (\w+_)?[xkg]?[mcz]alloc[0-9]?(_\w+)? (\w+_)?x?realloc(_?array)? (\w+_)?x?(strn?|mem)dup
    _*({_GENERIC}_?){{0,3}}alloc(ate)?(_{_GENERIC}){{0,3}} roce_object_create
    """
)
#: Where a harness, a thread or a scheduler calls the code under test. What lies further out
#: says how the run was driven, not what went wrong.
_ENTRY = _any_of(
    r"""
    main LLVMFuzzerTestOneInput start_thread _*clone3?
    process_one_work worker_thread kthread ret_from_fork\w* do_syscall_64 entry_SYSCALL\w+
    __do_softirq handle_softirqs tasklet_action\w* call_timer_fn __hrtimer_run_queues
    rcu_(do_batch|core) _*handle_irq_event\w* process_scheduled_works
    __(x64|ia32|arm64|s390x?|riscv|se|do)_(compat_)?sys_\w+ S[yY]S_\w+
    roce_task_run roce_timer_fire_earliest roce_engine_step
    """
)
#: The same frames come again and again, and the patterns are long.
_REMEMBERED = 4096
#: The last frame that counts: a verbs workload's side.
_SIDES = ("rf_verbs_client", "rf_verbs_server")


def is_entry(frame: Frame) -> bool:
    """Whether it is where a program, a thread, a harness or a scheduler starts on the code."""
    return _is_entry(frame.function)


@functools.lru_cache(_REMEMBERED)
def _is_entry(function: str) -> bool:
    return bool(_ENTRY.fullmatch(function))


@functools.lru_cache(_REMEMBERED)
def is_runtime(frame: Frame) -> bool:
    """Whether a user-space frame is in a sanitizer, libFuzzer, or the C or C++ library."""
    if is_entry(frame):
        return False
    return bool(
        _USER_RUNTIME.fullmatch(frame.function)
        or (frame.offset and _INTERCEPTED.fullmatch(frame.function))
        or _RUNTIME_SOURCE.search(frame.file)
        or _RUNTIME_MODULE.search(frame.module)
    )


def is_kernel_runtime(frame: Frame) -> bool:
    """Whether a kernel frame only detects or reports faults, or is a library routine."""
    return bool(_KERNEL_RUNTIME.fullmatch(frame.function))


def inside_the_harness(frames: Sequence[Frame]) -> Sequence[Frame]:
    """The innermost frames, up to where a harness or scheduler entered the code under test.

    The first frame always counts. The simulator is also the engine's host, so its frames
    end the stack only where they are callers of other code.
    """
    harness = harness_frames(frames)
    for index, (callee, caller) in enumerate(zip(frames, frames[1:]), start=1):
        if is_entry(caller) or is_entry(callee):
            return frames[:index]
        if callee.function in _SIDES or (harness and caller in harness and callee not in harness):
            return frames[:index]
    return frames


def own_frames(stack: Sequence[Frame], exact: bool = False) -> tuple[Frame, ...]:
    """The frames of a user-space stack that are the program's own.

    In an `exact` stack, as our checks print them, a frame without a name is a real one.
    """
    stack = without_the_verbs_runtime(stack)
    start = max((i + 1 for i, f in enumerate(stack) if _REPORTING.fullmatch(f.function)), default=0)
    own = [frame for frame in stack[start:] if not is_runtime(frame)][: limits.FRAMES]
    if not exact and any(frame.function for frame in own):
        # An unwinder without frame pointers ends on a stray word that has no name.
        own = [frame for index, frame in enumerate(own) if frame.function or index == 0]
    return tuple(frame if frame.function else _named_by_module(frame) for frame in own)


def is_dying(stack: Sequence[Frame]) -> bool:
    """Whether the thread is aborting, or reporting a fault."""
    return any(_REPORTING.fullmatch(f.function) or _ABORTING.fullmatch(f.function) for f in stack)


def below_the_handler(stack: Sequence[Frame]) -> Sequence[Frame]:
    """A crash handler's stack from the faulting frame on, innermost first.

    The handler's frames end at the C library's trampoline. Where that is not shown, they are
    known by their names or their library.
    """
    if stack and _BOTTOM.fullmatch(stack[0].function) or _is_upside_down(stack):
        stack = stack[::-1]
    bottom = next((i for i, f in enumerate(stack) if _BOTTOM.fullmatch(f.function)), len(stack))
    stack = stack[:bottom]
    for index, frame in enumerate(stack):
        if _is_trampoline(frame):
            below = stack[index + 1 :]
            return stack if all(map(is_runtime, below)) else below
        handling = _HANDLER.search(frame.function) or _REPORTING.fullmatch(frame.function)
        if frame.function and not (handling or is_runtime(frame)):
            break
    while stack and _is_a_handlers(stack[0]):
        stack = stack[1:]
    return stack


def interrupted_by_handler(stack: Sequence[Frame]) -> Sequence[Frame]:
    """The frames that a signal has interrupted; none if the stack is not a crash handler's."""
    for index, frame in enumerate(stack[1:], 1):
        returns = frame.function == "__restore_rt" or _is_trampoline(frame)
        if returns and _HANDLER.search(stack[index - 1].function):
            return stack[index + 1 :]
    return ()


def _is_upside_down(stack: Sequence[Frame]) -> bool:
    """DPDK and backward-cpp print the outermost frame first."""
    names = [frame.function for frame in stack]
    return "main" in names[:3] and any(
        _BOTTOM.fullmatch(name) for name in names[: names.index("main")]
    )


def _is_trampoline(frame: Frame) -> bool:
    unnamed = frame.function in ("", "??") and is_runtime(replace(frame, function=""))
    return unnamed or bool(_TRAMPOLINE.fullmatch(frame.function))


def _is_a_handlers(frame: Frame) -> bool:
    if frame.function in ("", "??"):
        return frame.function == "??" or bool(_HANDLER_MODULE.search(frame.module))
    return bool(_HANDLER_NAME.search(frame.function))


def past_allocators(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """An allocation's stack from its site on, without wrappers such as xmalloc."""
    for index, frame in enumerate(frames):
        if not _ALLOCATOR.fullmatch(frame.function):
            return tuple(frames[index:])
    return tuple(frames)


def _named_by_module(frame: Frame) -> Frame:
    """Without symbols, the offset in its binary is all that tells one function from another."""
    return replace(frame, function=frame.location.rpartition("/")[2])
