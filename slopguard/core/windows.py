"""What Windows knows of a file or a process, and Python's own modules do not tell."""

import ctypes
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_READ_ATTRIBUTES = 0x80
_SHARE_ALL = 0x7
_OPEN_EXISTING = 3
_ALSO_FOLDERS = 0x02000000
_BASIC_INFO = 0
_QUERY_PROCESS = 0x1000
_UNIX_EPOCH = 116_444_736_000_000_000  # In Windows' ticks of 100 ns.
_LONGEST_PATH = 32_768

_kernel = ctypes.WinDLL("kernel32")
_kernel.CreateFileW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE


def change_time_ns(path: str) -> int:
    """What POSIX calls ctime, or 0 if it is not known. `os.stat` gives the creation time here."""
    how = _READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, _ALSO_FOLDERS, None
    handle = wintypes.HANDLE(_kernel.CreateFileW(path, *how))
    # The times of creation, access, writing and change, and then the attributes.
    info = (ctypes.c_int64 * 5)()
    _kernel.GetFileInformationByHandleEx(handle, _BASIC_INFO, info, ctypes.sizeof(info))
    _kernel.CloseHandle(handle)
    return max(0, int(info[3]) - _UNIX_EPOCH) * 100


def program_of(process: int) -> str:
    """Empty if it cannot be told."""
    handle = wintypes.HANDLE(_kernel.OpenProcess(_QUERY_PROCESS, False, process))
    buffer, size = ctypes.create_unicode_buffer(_LONGEST_PATH), wintypes.DWORD(_LONGEST_PATH)
    _kernel.QueryFullProcessImageNameW(handle, 0, buffer, ctypes.byref(size))
    _kernel.CloseHandle(handle)
    return buffer.value


def short_path(path: str) -> str:
    """Its 8.3 form, which is ASCII. The path itself, if the drive keeps no such names."""
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    return buffer.value if _kernel.GetShortPathNameW(path, buffer, _LONGEST_PATH) else path
