"""Knows which frames belong to a runtime, an allocator or a harness, and not to the bug."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Sequence

from . import limits
from .model import Frame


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
    r"|/lib/(?:gcc|clang|llvm-\d+)/|(?:^|/)fuzzers/verbs/"
)
_RUNTIME_MODULE = re.compile(
    r"(?:^|/)(?:lib(?:c|m|pthread|gcc_s|stdc\+\+|c\+\+(?:abi)?|(?:a|hwa|l|t|ub)san)[.-](?:so|\d)"
    r"|libclang_rt|ld-linux|ld-musl|linux-vdso|libsystem_)[^/]*$"
)
#: Whatever is nearer the top than one of these is only busy reporting.
_REPORTING = _any_of(
    r"""
    <signal\shandler\scalled> __restore_rt fuzzer::Fuzzer::(Static)?(Alarm|Crash\w*|Exit)Callback
    fuzzer::Fuzzer::HandleMalloc _*(GI_+)?(abort|assert_fail) __(asan|ubsan)_(report|handle)_\w+
    """
)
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
    v?panic create_object (asm_)?sysvec_\w+ \w*apic_timer_interrupt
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
_HARNESS_SOURCE = re.compile(r"(?:^|/)fuzzers/(?:sim|program|targets)/")


def is_runtime(frame: Frame) -> bool:
    """Whether a user-space frame is in a sanitizer, libFuzzer, or the C or C++ library."""
    if _ENTRY.fullmatch(frame.function):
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
    for index, (callee, caller) in enumerate(zip(frames, frames[1:]), start=1):
        if _ENTRY.fullmatch(caller.function) or _ENTRY.fullmatch(callee.function):
            return frames[:index]
        if _HARNESS_SOURCE.search(caller.file) and not _HARNESS_SOURCE.search(callee.file):
            return frames[:index]
    return frames


def own_frames(stack: Sequence[Frame]) -> tuple[Frame, ...]:
    """The frames of a user-space stack that are the program's own."""
    start = max((i + 1 for i, f in enumerate(stack) if _REPORTING.fullmatch(f.function)), default=0)
    own = [frame for frame in stack[start:] if not is_runtime(frame)][: limits.FRAMES]
    if any(frame.function for frame in own):
        # An unwinder without frame pointers ends on a stray word that has no name.
        own = [frame for index, frame in enumerate(own) if frame.function or index == 0]
    return tuple(frame if frame.function else _named_by_module(frame) for frame in own)


def past_allocators(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """An allocation's stack from its site on, without wrappers such as xmalloc."""
    for index, frame in enumerate(frames):
        if not _ALLOCATOR.fullmatch(frame.function):
            return tuple(frames[index:])
    return tuple(frames)


def _named_by_module(frame: Frame) -> Frame:
    """Without symbols, the offset in its binary is all that tells one function from another."""
    return replace(frame, function=frame.location.rpartition("/")[2])
