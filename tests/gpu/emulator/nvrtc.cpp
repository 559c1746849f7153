// A stand-in for NVRTC. It compiles each kernel twice: with the real NVRTC to machine code, which must
// succeed without a warning or a spilled register, and with the host's compiler for the emulator.
//
// The build defines REAL_NVRTC, REAL_BUILTINS, HOST_COMMAND and the folder CACHE.

#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <mutex>
#include <string>
#include <vector>

static void* const builtins = dlopen(REAL_BUILTINS, RTLD_NOW);
static void* const library = dlopen(REAL_NVRTC, RTLD_NOW);
#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(library, #name))

struct _nvrtcProgram { std::string source, log, image; };

static std::string real_log(const std::string& source, std::vector<const char*> options, nvrtcResult& status) {
    nvrtcProgram program;
    size_t len;
    // A generated program may have any number of values, and the other kernels must fit their registers.
    if (source.find("#define STEPS") == source.npos) options.push_back("--ptxas-options=--warn-on-spills");
    // These say that a constant or a branch is idle in one specialisation.
    options.push_back("--diag-suppress=177,186,128,550");
    REAL(nvrtcCreateProgram)(&program, source.c_str(), "nthdim.cu", 0, nullptr, nullptr);
    status = REAL(nvrtcCompileProgram)(program, options.size(), options.data());
    REAL(nvrtcGetProgramLogSize)(program, &len);
    std::string log(len, 0);
    REAL(nvrtcGetProgramLog)(program, log.data());
    REAL(nvrtcDestroyProgram)(&program);
    return log.c_str();
}

extern "C" {

nvrtcResult nvrtcVersion(int* major, int* minor) { return REAL(nvrtcVersion)(major, minor); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return REAL(nvrtcGetNumSupportedArchs)(count); }
nvrtcResult nvrtcGetSupportedArchs(int* list) { return REAL(nvrtcGetSupportedArchs)(list); }

nvrtcResult nvrtcCreateProgram(
    nvrtcProgram* program, const char* source, const char*, int headers, const char* const*, const char* const*) {
    *program = new _nvrtcProgram{source};
    return headers == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_INVALID_INPUT;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
    static std::mutex mutex;
    std::lock_guard guard(mutex);
    std::string everything = program->source;
    for (int i = 0; i < count; i++) everything += options[i];
    const std::string stem = CACHE "/" + std::to_string(std::hash<std::string>{}(everything));
    program->image = stem + ".so";
    if (access(program->image.c_str(), R_OK) == 0) return NVRTC_SUCCESS;

    const std::string draft = stem + "." + std::to_string(getpid());
    std::ofstream(draft + ".cu") << program->source;
    FILE* const host = popen((HOST_COMMAND " '" + draft + ".cu' -o '" + draft + "' 2>&1").c_str(), "r");
    nvrtcResult status;
    program->log = real_log(program->source, {options, options + count}, status);
    for (int letter; (letter = fgetc(host)) != EOF;) program->log += letter;
    if (pclose(host) != 0 || status != NVRTC_SUCCESS || !program->log.empty()) {
        return program->log += "in " + draft + ".cu", NVRTC_ERROR_COMPILATION;
    }
    rename((draft + ".cu").c_str(), (stem + ".cu").c_str());
    return rename(draft.c_str(), program->image.c_str()), NVRTC_SUCCESS;
}

#define PRODUCT(name, field) \
    nvrtcResult name##Size(nvrtcProgram program, size_t* len) { \
        return *len = program->field.size() + 1, NVRTC_SUCCESS; \
    } \
    nvrtcResult name(nvrtcProgram program, char* bytes) { \
        return strcpy(bytes, program->field.c_str()), NVRTC_SUCCESS; \
    }

PRODUCT(nvrtcGetProgramLog, log)
PRODUCT(nvrtcGetCUBIN, image)
PRODUCT(nvrtcGetPTX, image)

}  // extern "C"
