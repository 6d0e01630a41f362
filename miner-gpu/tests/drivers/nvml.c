/* Stands in for NVML. nvidia.c includes it. The environment describes the machine:
 *
 *   STANDIN_NVML        a folder. power.N and clock.N in it hold card N's limits, once they are set.
 *                       `load` holds the load, in percent, of another process that has every card open
 *   STANDIN_NVML_FAULT  not-root; in-container, where process ids are the host's; or no-loads, for a
 *                       card that does not tell each process's load
 */
#include <unistd.h>

enum { NVML_INVALID = 2, NVML_UNSUPPORTED = 3, NVML_NO_PERMISSION = 4, NVML_NOT_FOUND = 6, NVML_TOO_SMALL = 7 };
enum { LEAST_MILLIWATTS = 200000, DEFAULT_MILLIWATTS = 650000, MOST_MILLIWATTS = 700000, OTHER_PID = 1 };

struct nvml_process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
};
struct nvml_load {
    unsigned pid;
    unsigned long long time_us;
    unsigned multiprocessors, memory, encoder, decoder;
};

/* A handle points at its card's digit. */
static const char nvml_cards[] = "01234567";

static bool has_nvml_fault(const char *fault) { return !strcmp(setting("STANDIN_NVML_FAULT", ""), fault); }
static unsigned own_pid(void) { return getpid() + (has_nvml_fault("in-container") ? 1000000 : 0); }

/* Opens a file of the folder: a card's own, if there is a card. */
static FILE *open_state(const char *name, const char *card, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s%s%.1s", setting("STANDIN_NVML", "/none"), name, card ? "." : "", card ? card : "");
    return fopen(path, mode);
}

static bool read_state(const char *name, const char *card, unsigned *value) {
    FILE *file = open_state(name, card, "r");
    if (!file) return false;
    bool is_read = fscanf(file, "%u", value) == 1;
    fclose(file);
    return is_read;
}

static int write_state(const char *name, const char *card, unsigned value) {
    if (has_nvml_fault("not-root")) return NVML_NO_PERMISSION;
    FILE *file = open_state(name, card, "w");
    REQUIRE(file);
    fprintf(file, "%u", value);
    return fclose(file);
}

int nvmlInit_v2(void) { return slow_call(__func__), 0; }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned length) { return snprintf(text, length, "580.0"), 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, const char **card) {
    if (strncasecmp(id, "0000:FF:1F.", 11) || !id[11]) return NVML_NOT_FOUND;
    *card = strchr(nvml_cards, id[11]);
    return *card ? 0 : NVML_NOT_FOUND;
}

int nvmlDeviceGetPowerUsage(void *card, unsigned *milliwatts) { return *milliwatts = 321000, 0; }
int nvmlDeviceGetTemperature(void *card, int sensor, unsigned *degrees) { return *degrees = 54, 0; }
int nvmlDeviceGetFanSpeed_v2(void *card, unsigned fan, unsigned *percent) { return *percent = 62, 0; }
int nvmlDeviceGetClockInfo(void *card, int clock, unsigned *megahertz) { return *megahertz = 1755, 0; }
/* Held down by its power limit. */
int nvmlDeviceGetCurrentClocksThrottleReasons(void *card, unsigned long long *reasons) { return *reasons = 4, 0; }

int nvmlDeviceGetPowerManagementLimitConstraints(const char *card, unsigned *least, unsigned *most) {
    *least = LEAST_MILLIWATTS;
    *most = MOST_MILLIWATTS;
    return 0;
}
int nvmlDeviceGetPowerManagementLimit(const char *card, unsigned *milliwatts) {
    if (!read_state("power", card, milliwatts)) *milliwatts = DEFAULT_MILLIWATTS;
    return 0;
}
int nvmlDeviceSetPowerManagementLimit(const char *card, unsigned milliwatts) {
    if (milliwatts < LEAST_MILLIWATTS || milliwatts > MOST_MILLIWATTS) return NVML_INVALID;
    return write_state("power", card, milliwatts);
}
int nvmlDeviceSetGpuLockedClocks(const char *card, unsigned least, unsigned most) {
    REQUIRE(least <= most);
    return write_state("clock", card, most);
}
/* A clock of zero is a free one. */
int nvmlDeviceResetGpuLockedClocks(const char *card) { return write_state("clock", card, 0); }

int nvmlDeviceGetComputeRunningProcesses_v3(const char *card, unsigned *count, struct nvml_process *processes) {
    unsigned load, room = *count;
    *count = read_state("load", NULL, &load) ? 2 : 1;
    if (room < *count) return NVML_TOO_SMALL;
    for (unsigned i = 0; i < *count; i++) processes[i] = (struct nvml_process){i ? OTHER_PID : own_pid()};
    return 0;
}
int nvmlDeviceGetProcessUtilization(const char *card, struct nvml_load *loads, unsigned *count, unsigned long long since_us) {
    if (has_nvml_fault("no-loads")) return NVML_UNSUPPORTED;
    unsigned load = 0, room = loads ? *count : 0;
    read_state("load", NULL, &load);
    *count = 2;
    if (room < *count) return NVML_TOO_SMALL;
    loads[0] = (struct nvml_load){own_pid(), since_us + 1, 100 - load};
    loads[1] = (struct nvml_load){OTHER_PID, since_us + 1, load};
    return 0;
}
