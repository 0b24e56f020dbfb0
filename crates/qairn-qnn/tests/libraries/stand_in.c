/* Stands in for a backend's library, and for libQnnSystem.so if copied to that name.
 *
 *     cc -shared -fPIC -DBACKEND_ID=12 -DRECORD='"calls.txt"' stand_in.c -o libQnnLpai.so
 *
 * It computes nothing: each output repeats the bytes of the first input. It appends each call, with
 * its settings, to the file RECORD. It refuses float tensors, and as an HTP it is a QCS6490. Its
 * binaries hold the inputs and outputs of one graph.
 *
 * With -DFRAGILE it crashes as a library on a board might: in a fork of a process that has used it, on
 * loading a binary whose eighth byte is 1, and on running one whose eighth byte is 2. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api.h"

#ifndef CORE_VERSION
#define CORE_VERSION 2, 29, 0
#endif
#define LPAI 12

typedef struct { uint32_t option; union { uint32_t value; uint32_t *own; }; } Config;

static struct {
    char magic[8], name[64], names[2][8][64];
    uint32_t counts[2], dims[2][8][8];
    Tensor tensors[2][8];
} binary;

static void (*logger)(const char *, uint32_t, uint64_t, va_list);
static uint32_t last_id;
static char damage;

static void crash_if(int condition) {
#ifdef FRAGILE
    static pid_t user;
    if (!user) user = getpid();
    if (condition || user != getpid()) __builtin_trap();
#endif
}

static uint64_t fail(uint64_t code, const char *format, ...) {
    va_list list;
    va_start(list, format);
    logger(format, 1, 0, list);
    va_end(list);
    return code;
}

static void words(FILE *file, const uint32_t *first, int count) {
    while (count > 1 && !first[count - 1]) count--;
    for (int at = 0; at < count; at++) fprintf(file, at ? " %u" : "%u", first[at]);
}

/* A common setting is `option=value`, and the backend's own `[option words...]` without final zeros. */
static uint64_t note(const char *call, const char *detail, Config **configs, void **handle) {
    FILE *file = fopen(RECORD, "a");
    fprintf(file, *detail ? "%s %s" : "%s", call, detail);
    for (; configs && *configs; configs++) {
        if ((*configs)->option) {
            fprintf(file, " %u=%u", (*configs)->option, (*configs)->value);
            continue;
        }
        Config *own = (Config *)(*configs)->own;
        fputs(" [", file);
        if (BACKEND_ID == LPAI) fprintf(file, "%u: ", own->option);
        words(file, BACKEND_ID == LPAI ? own->own : (uint32_t *)own, 8);
        fputs("]", file);
    }
    fputs("\n", file);
    fclose(file);
    if (handle) *handle = &binary;
    return 0;
}

static uint64_t ignore() { return 0; }
static uint64_t log_create(void *callback, int level, void **out) { *out = logger = callback; return 0; }
static uint64_t build_id(const char **out) { *out = "v2.39.0.1"; return 0; }
static uint64_t backend_create(void *log, Config **c, void **out) { return note("backendCreate", "", c, out); }
static uint64_t backend_free() { return note("backendFree", "", 0, 0); }
static uint64_t device_create(void *log, Config **c, void **out) { return note("deviceCreate", "", c, out); }
static uint64_t device_free() { return note("deviceFree", "", 0, 0); }
static uint64_t context_free() { return note("contextFree", "", 0, 0); }
static uint64_t graph_set_config(void *graph, Config **c) { return note("graphSetConfig", "", c, 0); }
static uint64_t graph_finalize() { return note("graphFinalize", "", 0, 0); }
static uint64_t add_node(void *graph, Op op) { return note("graphAddNode", op.type, 0, 0); }
static uint64_t retrieve(void *c, const char *name, void **out) { return note("graphRetrieve", name, 0, out); }
static uint64_t binary_size(void *context, uint64_t *out) { *out = sizeof binary; return 0; }

static uint64_t context_create(void *backend, void *device, Config **configs, void **out) {
    return note("contextCreate", "", configs, out);
}

static uint64_t graph_create(void *context, const char *name, Config **configs, void **out) {
    memset(&binary, 0, sizeof binary);
    binary.magic[3] = 2;
    strncpy(binary.name, name, 63);
    return note("graphCreate", name, configs, out);
}

static uint64_t tensor_create(void *graph, Tensor *tensor) {
    tensor->id = ++last_id;
    if (tensor->role <= OUTPUT && binary.counts[tensor->role] < 8) {
        uint32_t side = tensor->role, at = binary.counts[side]++;
        binary.tensors[side][at] = *tensor;
        strncpy(binary.names[side][at], tensor->name, 63);
        memcpy(binary.dims[side][at], tensor->dims, 4 * tensor->rank);
    }
    return 0;
}

static uint64_t validate(void *backend, Op op) {
    return op.inputs[0].dtype == F32 ? fail(3110, "<E> %s takes no float%d", op.type, 32) : 0;
}

static uint64_t get_binary(void *context, void *buffer, uint64_t size, uint64_t *written) {
    memcpy(buffer, &binary, *written = sizeof binary);
    return note("contextGetBinary", "", 0, 0);
}

static uint64_t load(void *backend, void *device, Config **configs, void *bytes, uint64_t size, void **out) {
#ifdef REFUSE
    return fail(5004, "<E> cannot read this");
#endif
    crash_if((damage = ((char *)bytes)[7]) == 1);
    return note("contextCreateFromBinary", "", configs, out);
}

static uint64_t execute(void *graph, Tensor *inputs, uint32_t input_count, Tensor *outputs, uint32_t count) {
    const uint8_t *input = inputs[0].data;
    crash_if(damage == 2);
#ifdef CRASH_ON
    if (input[0] == CRASH_ON) __builtin_trap();
#endif
    for (Tensor *output = outputs; output < outputs + count; output++)
        for (uint32_t at = 0; at < output->size; at++)
            ((uint8_t *)output->data)[at] = input[at % inputs[0].size];
    return note("graphExecute", "", 0, 0);
}

static uint64_t platform_info(void *log, void **out) {
    static struct { uint32_t kind; uint64_t vtcm_mb; uint32_t soc_model, is_signed, arch; } htp = {0, 2, 93, 0, 68};
    static struct { uint64_t version; uint32_t id, kind, core_count; void *cores, *own; } device = {1, .own = &htp};
    static struct { uint64_t version, count; void *devices; } platform = {1, 1, &device};
    *out = &platform;
    return 0;
}

static uint64_t power_create(uint32_t device, uint32_t core, uint32_t *id) { *id = 7; return note("powerCreate", "", 0, 0); }
static uint64_t power_destroy() { return note("powerDestroy", "", 0, 0); }

static uint64_t power_set(uint32_t id, uint32_t **configs) {
    FILE *file = fopen(RECORD, "a");
    fputs("powerSet ", file);
    words(file, configs[0], 17);
    fputs("\n", file);
    return fclose(file);
}

static uint64_t infrastructure(void **out) {
    static void *functions[] = {0, power_create, power_destroy, power_set};
    *out = functions;
    return 0;
}

uint64_t QnnInterface_getProviders(void ***out, uint32_t *count) {
    static struct { uint32_t id; const char *name; uint32_t core[3], own[3]; void *slots[67]; } provider = {
        BACKEND_ID, "stand-in", {CORE_VERSION}, {1, 0, 0}, {
            [1] = backend_create, [4] = build_id, [7] = validate, [8] = backend_free, [9] = context_create,
            [11] = binary_size, [12] = get_binary, [13] = load, [14] = context_free, [15] = graph_create,
            [17] = graph_set_config, [18] = add_node, [19] = graph_finalize, [20] = retrieve, [21] = execute,
            [24] = tensor_create, [25] = log_create, [27] = ignore, [37] = platform_info, [38] = ignore,
            [39] = infrastructure, [40] = device_create, [43] = device_free,
        }};
    static void *list[] = {&provider};
    *out = list;
    *count = 1;
    return 0;
}

/* Answers in the first version of the structs, as older releases do. */
static uint64_t binary_info(void *context, void *bytes, uint64_t size, void **out) {
    static struct { uint64_t version; char *name; struct { uint64_t count; Tensor *first; } sides[2]; } graph = {1, binary.name};
    static struct { uint64_t version, id; char *build; uint64_t others[12], count; void *graphs; } info = {
        1, BACKEND_ID, "v2.39.0.1", .count = 1, .graphs = &graph};
    if (size != sizeof binary) return 30010;
    memcpy(&binary, bytes, size);
    for (int side = 0; side < 2; side++) {
        graph.sides[side].count = binary.counts[side];
        graph.sides[side].first = binary.tensors[side];
        for (int at = 0; at < 8; at++) {
            binary.tensors[side][at].name = binary.names[side][at];
            binary.tensors[side][at].dims = binary.dims[side][at];
        }
    }
    *out = &info;
    return 0;
}

uint64_t QnnSystemInterface_getProviders(void ***out, uint32_t *count) {
    static struct { uint32_t id; const char *name; uint32_t version[3]; void *slots[4]; } provider = {
        0, "stand-in", {1, 1, 0}, {ignore, binary_info}};
    static void *list[] = {&provider};
    *out = list;
    *count = 1;
    return 0;
}
