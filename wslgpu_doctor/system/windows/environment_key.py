"""The user's lasting variables, in HKEY_CURRENT_USER. They need no administrator."""

import contextlib
import ctypes
import sys
import winreg
from collections.abc import Mapping
from ctypes import byref
from ctypes.wintypes import BOOL, DWORD, HANDLE, HWND, LPARAM, LPCWSTR, LPVOID, UINT, WPARAM

from wslgpu_doctor.model import RegistryValue
from wslgpu_doctor.plumbing.errors import DoctorError
from wslgpu_doctor.system.windows.win32 import close_handle, function

_KEY = "Environment"
_ALL_WINDOWS, _SETTING_CHANGE, _ABORT_IF_HUNG = 0xFFFF, 0x1A, 0x2
_MILLISECONDS_PER_WINDOW = 2000
_THIS_PROCESS, _TOKEN_QUERY, _TOKEN_DUPLICATE = -1, 0x8, 0x2


def read(name: str) -> RegistryValue | None:
    if "WindowsApps" in sys.base_prefix and sys.version_info < (3, 11):
        raise DoctorError(
            "the Microsoft Store's Python 3.10 has a private copy of the registry, so nothing was changed; "
            "install the tool with another Python, or use --scope env"
        )
    try:
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _KEY) as key:
            text, kind = winreg.QueryValueEx(key, name)
    except FileNotFoundError:
        return None
    if kind not in (winreg.REG_SZ, winreg.REG_EXPAND_SZ):
        raise DoctorError(f"{name} in HKCU\\{_KEY} is not text, so nothing was changed; delete it with regedit")
    return RegistryValue(text, expands=kind == winreg.REG_EXPAND_SZ)


def write(values: Mapping[str, RegistryValue | None]) -> None:
    """None deletes. Explorer is then told, so that what it starts from now on has them."""
    with winreg.CreateKeyEx(winreg.HKEY_CURRENT_USER, _KEY, access=winreg.KEY_SET_VALUE) as key:
        for name, value in values.items():
            if value:
                winreg.SetValueEx(key, name, 0, winreg.REG_EXPAND_SZ if value.expands else winreg.REG_SZ, value.text)
            else:
                winreg.DeleteValue(key, name)
    # It gives zero if any one window is slow to answer, which is no failure of ours.
    send = function(
        "user32", "SendMessageTimeoutW", LPARAM, HWND, UINT, WPARAM, LPCWSTR, UINT, UINT, LPVOID, checked=False
    )
    send(_ALL_WINDOWS, _SETTING_CHANGE, 0, _KEY, _ABORT_IF_HUNG, _MILLISECONDS_PER_WINDOW, None)


def fresh_variables() -> dict[str, str]:
    """Those that Windows builds for a new session of this user. A child of ours would only inherit our own."""
    token, block, variables = HANDLE(), LPVOID(), {}
    with contextlib.ExitStack() as stack:
        open_token = function("advapi32", "OpenProcessToken", BOOL, HANDLE, DWORD, LPVOID)
        open_token(_THIS_PROCESS, _TOKEN_QUERY | _TOKEN_DUPLICATE, byref(token))
        stack.callback(close_handle, token)
        function("userenv", "CreateEnvironmentBlock", BOOL, LPVOID, HANDLE, BOOL)(byref(block), token, False)
        stack.callback(function("userenv", "DestroyEnvironmentBlock", BOOL, LPVOID), block)
        address = block.value or 0
        while entry := ctypes.wstring_at(address):
            name, _, value = entry.partition("=")
            variables[name.upper()] = value
            address += len(f"{entry}\0".encode("utf-16-le", "surrogatepass"))
    return variables
