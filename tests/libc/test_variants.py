"""The verbs harness and `exec` define a function of the C library under all its names, or none.

A failure here means that this system's C library has a name that we have not met. Serve or refuse
it beside the function that it varies; or, if it is no way round that one, list it with the reason.
"""

import fnmatch

import variants

OTHER_CALLS = {
    "libio's inner steps, which no header has called": """_IO_*do_write _IO_file_* _IO_proc_*
        _IO_getline* _IO_free_* _IO_vfscanf""",
    "the allocator's own names, by which a replacement for malloc reaches it": "__libc_*alloc "
    "__libc_memalign __libc_free",
    "they work on a stream, and no stream has a descriptor that they could write to": """fwrite*
        _IO_fwrite""",
    "only their names are alike": """__cyg_profile_func_exit __mq_open_2 __res_send _obstack_free
        pclose psignal""",
}
HARNESS_NEEDS_NOT = {
    **OTHER_CALLS,
    "no workload can link it since glibc 2.26": "cfree",
    "a comparison is only watched, for hints": "*strcasecmp* *strncasecmp*",
}
EXEC_NEEDS_NOT = {
    **OTHER_CALLS,
    "they work on a stream, which is real once it is open": "fread* __fread_* _IO_fread",
    "they run a command": "popen _IO_popen",
    "they make or examine a descriptor, and close none": "dup fgetxattr",
    "netlink's libraries read one message at a time": "recvmmsg",
    "it calls realloc, and so ours": "reallocarray",
    "rdma-core waits for acknowledgements without a limit": "pthread_cond_*wait",
}


def unexplained(binary, defined, reasons):
    patterns = " ".join(reasons.values()).split()
    missing = variants.missing(variants.c_library_of(binary), defined)
    return {
        name: usual
        for name, usual in missing.items()
        if not any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
    }


def test_no_call_passes_the_verbs_harness_under_another_name(build_dir):
    target = build_dir / "tests" / "bin" / "fuzz_kin"
    (archive,) = build_dir.glob("**/librocefuzz_verbs.a")
    defined = {name for name, _ in variants.symbols(archive, "--extern-only")}
    assert {"read", "__wrap_malloc", "asprintf"} <= defined
    names = [name.removeprefix("__wrap_") for name in defined]
    assert unexplained(target, names, HARNESS_NEEDS_NOT) == {}


def test_no_sanitizer_replaces_a_function_of_the_verbs_harness(build_dir):
    (archive,) = build_dir.glob("**/librocefuzz_verbs.a")
    addresses = dict(variants.symbols(build_dir / "tests" / "bin" / "fuzz_kin"))
    ours = range(addresses["rf_vb_text_harness"], addresses["rf_vb_text_verbs"])
    defined = [name for name, _ in variants.symbols(archive, "--extern-only")]
    assert [name for name in defined if addresses[name] not in ours] == []


def test_no_call_passes_exec_under_another_name(build_dir):
    library = build_dir / "lib" / "rocefuzz" / "libroce-preload.so"
    defined = [name for name, _ in variants.symbols(library, "--dynamic")]
    assert {"read", "free"} <= set(defined)
    assert unexplained(library, defined, EXEC_NEEDS_NOT) == {}


def test_a_name_of_a_later_c_library_would_be_found():
    later = "__isoc2y_scanf __read_chk2 __safe_recvfrom_v3 stat64 fgets_unlocked free_sized".split()
    usual = ["scanf", "read", "recvfrom", "stat", "fgets", "free"]
    library = {name: {at} for at, name in enumerate([*usual, *later, "qsort", "__qsort_chk"])}
    library["nothing_alike"] = library["read"]
    assert variants.missing(library, usual) == {**dict(zip(later, usual)), "nothing_alike": "read"}
