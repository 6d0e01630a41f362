/* Stands in for NVML. nvidia.c includes it. */

int nvmlInit_v2(void) { return slow_call(__func__), 0; }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned length) { return snprintf(text, length, "580.0"), 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **card) { return *card = &primary, strcasecmp(id, "0000:FF:1F.0") ? 6 : 0; }
int nvmlDeviceGetPowerUsage(void *card, unsigned *milliwatts) { return *milliwatts = 321000, 0; }
int nvmlDeviceGetTemperature(void *card, int sensor, unsigned *degrees) { return *degrees = 54, 0; }
int nvmlDeviceGetClockInfo(void *card, int clock, unsigned *megahertz) { return *megahertz = 1755, 0; }
/* Held down by its power limit. */
int nvmlDeviceGetCurrentClocksThrottleReasons(void *card, unsigned long long *reasons) { return *reasons = 4, 0; }
