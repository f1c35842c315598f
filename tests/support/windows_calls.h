/* What libcuda.c needs on Windows. Its paths are UTF-8, which only the wide functions can take. */
#include <windows.h>

static wchar_t *wide(const char *path) {
    static wchar_t buffer[4096];
    MultiByteToWideChar(CP_UTF8, 0, path, -1, buffer, 4096);
    return buffer;
}

static int variable(const wchar_t *name, char *text) {
    wchar_t value[1024];
    if (!GetEnvironmentVariableW(name, value, 1024)) return 0;
    return WideCharToMultiByte(CP_UTF8, 0, value, -1, text, 3072, NULL, NULL) - 1;
}

static int cache_folder(char *path) {
    int length = variable(L"STAND_IN_FIXED_CACHE", path);
    if (!length) length = variable(L"CUDA_CACHE_PATH", path);
    if (!length) length = variable(L"STAND_IN_DEFAULT_CACHE", path);
    /* The folders are made at each forward slash. */
    for (int index = 0; index < length; index++) path[index] = path[index] == '\\' ? '/' : path[index];
    if (length) return length;
    length = variable(L"APPDATA", path);
    return length + sprintf(path + length, "/NVIDIA/ComputeCache");
}

/* A detached grandchild of the tool, which a test knows by its command line. */
static void start_daemon(void) {
    wchar_t python[1024], command[] = L"stand-in-daemon -c \"import time; time.sleep(300)\"";
    STARTUPINFOW startup = {sizeof startup};
    PROCESS_INFORMATION started;
    GetModuleFileNameW(NULL, python, 1024);
    if (!CreateProcessW(python, command, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, NULL, &startup, &started)) abort();
}

static int file_size(const char *path, struct stat *status) {
    struct _stat64 found;
    if (_wstat64(wide(path), &found)) return -1;
    status->st_size = found.st_size;
    return 0;
}

#define stat(path, status) file_size(path, status)
#define mkdir(path, mode) _wmkdir(wide(path))
#define open(path, flags, mode) _wopen(wide(path), flags | O_BINARY, mode)
