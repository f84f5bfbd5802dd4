"""Reads the stacks of a CPython process from its memory, with no signal, no stop and no code of ours inside it.

A fault's place must be read while its thread stands at a system call, in every run. That leaves well under a
millisecond, where a run of py-spy takes ten, and a handler such as faulthandler's would interrupt the call.
"""
