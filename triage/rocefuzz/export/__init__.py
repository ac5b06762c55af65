"""Turns a program into a C file for libibverbs, from the calls that its target resolves."""
