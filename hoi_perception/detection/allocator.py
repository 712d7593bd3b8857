"""Tunes the C allocator for a network that runs on the CPU."""

import ctypes
import platform

MEGABYTE = 1 << 20
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Let the process reuse up to 256 MB of what it frees.

    By default glibc hands each layer's tensors back to the kernel, and faulting their pages in again
    can take as long as the layer's arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in ((M_TRIM_THRESHOLD, 256), (M_TOP_PAD, 64), (M_MMAP_THRESHOLD, 32)):
            ctypes.CDLL(None).mallopt(option, megabytes * MEGABYTE)
