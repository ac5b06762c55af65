"""The kinds of report that are read, one module for each family of tools."""

from . import assertions, gdb, kernel, sanitizers, ubsan

FORMATS = (*sanitizers.FORMATS, *ubsan.FORMATS, *assertions.FORMATS, *gdb.FORMATS, *kernel.FORMATS)
