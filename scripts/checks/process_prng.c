// Rust's standard library takes random bytes from bcryptprimitives.dll, which Windows 10 has and
// Debian 12's Wine does not. This stands in for it there, and is in no archive.
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }
