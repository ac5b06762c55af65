"""The kinds of report that are read, one module for each family of tools."""

from . import assertions, gdb, kernel, rust, sanitizers, ubsan, valgrind

FORMATS = (
    *sanitizers.FORMATS,
    *ubsan.FORMATS,
    *assertions.FORMATS,
    *rust.FORMATS,
    *valgrind.FORMATS,
    *gdb.FORMATS,
    *kernel.FORMATS,
)
