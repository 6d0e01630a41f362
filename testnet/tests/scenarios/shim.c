// Loaded into a node by `shim.rs`. It stands between the node and the disk's syncs, and its clock.
//
//   SHIM_FOLDER/journal     gets "INODE SIZE" for each sync: that much of the file is on disk
//   SHIM_FOLDER/INODE       a link to the file, so that no other file gets its number
//   SHIM_FOLDER/hold        while it exists, every sync of a log waits
//   SHIM_FOLDER/full        while it exists, every sync of the pool's file fails as on a full disk
//   SHIM_FOLDER/clock       an int64 of seconds, which is added to the time of day
//   SHIM_CUT_AT, SHIM_CUT_IN   the process dies in place of that many-th sync of a file so named
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int folder = -1, journal = -1;
static atomic_int syncs_left;
static const char *cut_in;
static volatile const int64_t *offset;

__attribute__((constructor)) static void begin(void) {
    folder = open(getenv("SHIM_FOLDER"), O_RDONLY | O_CLOEXEC);
    journal = openat(folder, "journal", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    offset = mmap(NULL, 8, PROT_READ, MAP_SHARED, openat(folder, "clock", O_RDONLY | O_CLOEXEC), 0);
    if (journal < 0 || offset == MAP_FAILED) abort();
    cut_in = getenv("SHIM_CUT_IN");
    if (cut_in) syncs_left = atoi(getenv("SHIM_CUT_AT"));
}

// The real sync is left out: the test decides what a power cut keeps.
int fsync(int file) {
    char link[32], path[PATH_MAX] = "", inode[32];
    struct stat about;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (fstat(file, &about) || readlink(link, path, sizeof path - 1) < 0) return -1;
    if (cut_in && strstr(strrchr(path, '/'), cut_in) && atomic_fetch_sub(&syncs_left, 1) == 1) {
        kill(getpid(), SIGKILL);
        pause();
    }
    while (strstr(path, ".log") && faccessat(folder, "hold", F_OK, 0) == 0) usleep(1000);
    if (strstr(path, "mempool.bin") && faccessat(folder, "full", F_OK, 0) == 0) {
        errno = ENOSPC;
        return -1;
    }
    if (S_ISREG(about.st_mode)) {
        snprintf(inode, sizeof inode, "%ju", (uintmax_t)about.st_ino);
        linkat(AT_FDCWD, path, folder, inode, 0);
        dprintf(journal, "%s %jd\n", inode, (intmax_t)about.st_size);
    }
    return 0;
}

int fdatasync(int file) { return fsync(file); }

int clock_gettime(clockid_t clock, struct timespec *time) {
    int failed = syscall(SYS_clock_gettime, clock, time);
    if (!failed && offset && clock == CLOCK_REALTIME) time->tv_sec += *offset;
    return failed;
}
