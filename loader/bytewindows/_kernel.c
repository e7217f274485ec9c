/* The fast path of bytewindows. It gives the same bytes as filling.py, order.py and windows.py.
 *
 * Only the common call, with a plain step and the same `out` as last time, is checked here. Any
 * other goes to Filler.prepare, which makes the array or raises the error.
 */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Tokens are little-endian. The NumPy path reads them on any machine."
#endif

#define INLINE static inline __attribute__((always_inline))

enum {
    ROUNDS = 8,
    LANES = 16,                  /* Rows are permuted, and prefetched, this many ahead. */
    LINE = 64,                   /* The size of a cache line, in bytes. */
    WRITE_AHEAD = 8 * LINE,      /* A store stalls until its line has been fetched. */
    RELEASE_GIL_FROM = 1 << 19,  /* Bytes. Below this, retaking the GIL can cost more. */
};

typedef struct {
    int64_t windows, seq_len;
    int64_t gap, width, itemsize;  /* Bytes: between two windows, of a token, of one in `out`. */
    int64_t pieces;                /* The split's parts of files. For each, these have... */
    const int64_t *firsts;         /* its first window's number, */
    const int64_t *first_bytes;    /* and where that is in the mapping. */
    int64_t batch_size, first, stride, steps;
    int high_bits, low_bits;
    uint32_t keys[ROUNDS];
} Plan;

/* The windows at LANES places of the order, from `place` on: numbers, and once located, bytes. */
typedef struct {
    int64_t place;
    int64_t positions[LANES];
} Block;

typedef struct {
    PyObject_HEAD
    Plan plan;
    Block next;
    PyObject *prepare;
    PyObject *mapped;  /* A list with the mmap in it, or nothing once it is closed. */
    PyObject *pieces;  /* The bytes that the plan points into. */
    PyObject *last;    /* The caller's last `out` and its halves, or NULL. */
    char *last_bytes;  /* Where its bytes were. Only ever compared: an array can move them. */
} Kernel;

/* The order */

INLINE uint32_t mix(uint32_t half, uint32_t key)
{
    uint32_t mixed = (half + key) * 0x9E3779B1u;
    mixed = (mixed ^ mixed >> 16) * 0x85EBCA6Bu;
    return mixed ^ mixed >> 16;
}

INLINE void permute(const Plan *plan, int64_t place, Block *block)
{
    const uint32_t high_mask = (1u << plan->high_bits) - 1, low_mask = (1u << plan->low_bits) - 1;
    uint32_t high[LANES], low[LANES];
    block->place = place;
    for (int n = 0; n < LANES; n++) {
        int64_t number = place + n < plan->windows ? place + n : 0;
        high[n] = (uint32_t)(number >> plan->low_bits);
        low[n] = (uint32_t)number & low_mask;
        block->positions[n] = plan->windows;
    }
    /* All lanes walk on together, and each keeps the first window that it comes to. */
    for (int walking = 1; walking;) {
        for (int round = 0; round < ROUNDS; round += 2) {
            for (int n = 0; n < LANES; n++) {
                high[n] ^= mix(low[n], plan->keys[round]) & high_mask;
                low[n] ^= mix(high[n], plan->keys[round + 1]) & low_mask;
            }
        }
        walking = 0;
        for (int n = 0; n < LANES; n++) {
            int64_t here = (int64_t)high[n] << plan->low_bits | low[n], kept = block->positions[n];
            block->positions[n] = kept < plan->windows ? kept : here;
            walking |= block->positions[n] >= plan->windows;
        }
    }
}

/* A binary search without branches, in all lanes at once, so that their loads overlap. */
INLINE void locate(const Plan *plan, Block *block)
{
    int64_t piece[LANES] = {0};
    for (int64_t left = plan->pieces; left > 1; left -= left / 2) {
        for (int n = 0; n < LANES; n++)
            piece[n] += -(plan->firsts[piece[n] + left / 2] <= block->positions[n]) & left / 2;
    }
    for (int n = 0; n < LANES; n++) {
        const int64_t within = block->positions[n] - plan->firsts[piece[n]];
        block->positions[n] = plan->first_bytes[piece[n]] + within * plan->gap;
    }
}

/* A row: `count` tokens from `from` become inputs, and those one further on become targets.
 * Meanwhile a later row is fetched from `soon`, a line at a time: all at once, they would queue.
 * `width` and `size` are the bytes of a token before and after. They are constants once inlined. */

typedef struct {
    char *inputs, *targets;
    const uint8_t *from, *soon;
    int64_t count;
    int prefetches_more;
} Row;

typedef void Widen(Row row, int64_t width, int64_t size);

/* After a header of any size, tokens may lie at any address. */
typedef uint16_t __attribute__((aligned(1), may_alias)) Unaligned16;
typedef uint32_t __attribute__((aligned(1), may_alias)) Unaligned32;

/* Tokens come only as far as the second cache: the stores would push them out of the first. */
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define PREFETCH_OUTPUT(address) __builtin_prefetch(address, 0, 3)

INLINE uint32_t token(const uint8_t *from, int64_t n, int64_t width)
{
    return width == 1 ? from[n] : width == 2 ? ((Unaligned16 *)from)[n] : ((Unaligned32 *)from)[n];
}

INLINE void widen_some(char *restrict to, const uint8_t *restrict from, int64_t count,
                       int64_t width, int64_t size)
{
    if (size == width)
        memcpy(to, from, count * size);
    else if (size == 2)
        for (int64_t n = 0; n < count; n++) ((uint16_t *)to)[n] = token(from, n, width);
    else if (size == 4)
        for (int64_t n = 0; n < count; n++) ((uint32_t *)to)[n] = token(from, n, width);
    else
        for (int64_t n = 0; n < count; n++) ((uint64_t *)to)[n] = token(from, n, width);
}

INLINE void widen_plain(Row row, int64_t width, int64_t size)
{
    for (int64_t at = LINE; at < row.count * width && at < 32 * LINE; at += LINE)
        PREFETCH(row.soon + at);
    widen_some(row.inputs, row.from, row.count, width, size);
    widen_some(row.targets, row.from + width, row.count, width, size);
}

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2")))

/* It reads only the bytes that it widens, since the next page may be no file's. */
AVX2 INLINE void widen_to_32_bytes(char *to, const uint8_t *from, int64_t width, int64_t size)
{
    const int64_t bytes = 32 / size * width;
    const __m128i narrow = bytes == 4   ? _mm_cvtsi32_si128(*(Unaligned32 *)from)
                           : bytes == 8 ? _mm_loadl_epi64((const __m128i *)from)
                                        : _mm_loadu_si128((const __m128i *)from);
    __m256i wide;
    if (size == 4)
        wide = width == 1 ? _mm256_cvtepu8_epi32(narrow) : _mm256_cvtepu16_epi32(narrow);
    else if (width == 4)
        wide = _mm256_cvtepu32_epi64(narrow);
    else
        wide = width == 1 ? _mm256_cvtepu8_epi64(narrow) : _mm256_cvtepu16_epi64(narrow);
    _mm256_storeu_si256((__m256i *)to, wide);
}

AVX2 INLINE void widen_both(Row row, int64_t at, int64_t count, int64_t width, int64_t size)
{
    const uint8_t *from = row.from + at * width;
    for (int64_t byte = 0; row.prefetches_more && byte < count * size; byte += LINE) {
        PREFETCH_OUTPUT(row.inputs + at * size + byte + WRITE_AHEAD);
        PREFETCH_OUTPUT(row.targets + at * size + byte + WRITE_AHEAD);
    }
#pragma GCC unroll 16
    for (int64_t n = 0; n < count; n += 32 / size)
        widen_to_32_bytes(row.inputs + (at + n) * size, from + n * width, width, size);
#pragma GCC unroll 16
    for (int64_t n = 0; n < count; n += 32 / size)
        widen_to_32_bytes(row.targets + (at + n) * size, from + (n + 1) * width, width, size);
}

/* NumPy aligns to only 16 bytes, so the two ends are stored as they fall, over their neighbours. */
AVX2 INLINE void widen_aligned(Row row, int64_t width, int64_t size)
{
    const int64_t read_in_line = LINE / width, written_in_line = LINE / size;
    int64_t at = -(uintptr_t)row.inputs % LINE / size;
    widen_both(row, 0, written_in_line, width, size);
    for (; at + read_in_line <= row.count; at += read_in_line) {
        PREFETCH(row.soon + at * width + LINE);
        widen_both(row, at, read_in_line, width, size);
    }
    for (; at + written_in_line < row.count; at += written_in_line)
        widen_both(row, at, written_in_line, width, size);
    widen_both(row, row.count - written_in_line, written_in_line, width, size);
}

AVX2 INLINE void widen_avx2(Row row, int64_t width, int64_t size)
{
    if (size == width || size < 4 || row.count < LINE / 4)
        widen_plain(row, width, size);
    else if (size == 4)
        widen_aligned(row, width, 4);
    else
        widen_aligned(row, width, 8);
}
#endif

/* A batch. `next` holds a guess at its first rows, and is left with those of the step after. */

INLINE void look_ahead(const Plan *plan, const uint8_t *files, int64_t place, Block *block,
                       int prefetches_more)
{
    permute(plan, place, block);
    locate(plan, block);
    /* Every row at once, so that the walks of the page table overlap. */
    for (int n = 0; n < LANES; n++) {
        PREFETCH(files + block->positions[n]);
        if (prefetches_more) PREFETCH(files + block->positions[n] + plan->seq_len * plan->width);
    }
}

INLINE void fill(const Plan *plan, const uint8_t *files, int64_t step, char *out, Block *next,
                 Widen widen, int prefetches_more)
{
    const int64_t place = plan->first + step * plan->stride;
    const int64_t row_bytes = plan->seq_len * plan->itemsize;
    char *inputs = out, *targets = out + plan->batch_size * row_bytes;

    if (next->place != place) look_ahead(plan, files, place, next, prefetches_more);
    for (int64_t left = plan->batch_size; left > 0; left -= LANES) {
        const Block block = *next;
        const int64_t later = left > LANES ? block.place + LANES : place + plan->stride;
        look_ahead(plan, files, later, next, prefetches_more);
        for (int n = 0; n < LANES && n < left; n++, inputs += row_bytes, targets += row_bytes) {
            const uint8_t *from = files + block.positions[n], *soon = files + next->positions[n];
            const Row row = {inputs, targets, from, soon, plan->seq_len, prefetches_more};
            if (plan->width == 1)
                widen(row, 1, plan->itemsize);
            else if (plan->width == 2)
                widen(row, 2, plan->itemsize);
            else
                widen(row, 4, plan->itemsize);
        }
    }
}

static void fill_plain(const Plan *plan, const uint8_t *files, int64_t step, char *out, Block *next)
{
    fill(plan, files, step, out, next, widen_plain, 0);
}

#ifdef __x86_64__
AVX2 static void fill_avx2(const Plan *plan, const uint8_t *files, int64_t step, char *out,
                           Block *next)
{
    fill(plan, files, step, out, next, widen_avx2, 0);
}

/* Also prefetching the rows' ends and the output speeds up a Xeon, and slows an EPYC. */
AVX2 static void fill_intel(const Plan *plan, const uint8_t *files, int64_t step, char *out,
                            Block *next)
{
    fill(plan, files, step, out, next, widen_avx2, 1);
}
#endif

static void (*best_fill)(const Plan *, const uint8_t *, int64_t, char *, Block *) = fill_plain;

/* The type */

typedef PyObject *const *Arguments;

static PyObject *out_name;

static int64_t batch_bytes(const Plan *plan)
{
    return 2 * plan->batch_size * plan->seq_len * plan->itemsize;
}

static int run(Kernel *self, int64_t step, char *out)
{
    Py_buffer file;
    if (PyList_Size(self->mapped) < 1) {
        PyErr_SetString(PyExc_ValueError, "the corpus is closed");
        return -1;
    }
    if (PyObject_GetBuffer(PyList_GetItem(self->mapped, 0), &file, PyBUF_SIMPLE) < 0) return -1;
    if (batch_bytes(&self->plan) < RELEASE_GIL_FROM) {
        best_fill(&self->plan, file.buf, step, out, &self->next);
    } else {
        Block next = self->next;
        Py_BEGIN_ALLOW_THREADS
        best_fill(&self->plan, file.buf, step, out, &next);
        Py_END_ALLOW_THREADS
        self->next = next;
    }
    PyBuffer_Release(&file);
    return 0;
}

static PyObject *call_prepare(Kernel *self, Arguments args, Py_ssize_t count, PyObject *names)
{
    PyObject *result = NULL, *plain = PyTuple_New(count), *named = PyDict_New();
    int failed = !plain || !named;
    for (Py_ssize_t n = 0; !failed && n < count; n++)
        failed = PyTuple_SetItem(plain, n, Py_NewRef(args[n]));
    for (Py_ssize_t n = 0; !failed && names && n < PyTuple_Size(names); n++)
        failed = PyDict_SetItem(named, PyTuple_GetItem(names, n), args[count + n]);
    if (!failed) result = PyObject_Call(self->prepare, plain, named);
    Py_XDECREF(plain);
    Py_XDECREF(named);
    return result;
}

static int remember(Kernel *self, PyObject *array, PyObject *halves, char *bytes)
{
    PyObject *old = self->last;
    PyObject *last = PyTuple_Pack(2, array, halves);
    if (!last) return -1;
    self->last = last;
    self->last_bytes = bytes;
    Py_XDECREF(old);
    return 0;
}

static PyObject *prepared_batch(Kernel *self, Arguments args, Py_ssize_t count, PyObject *names)
{
    PyObject *array, *halves, *result = NULL, *prepared = call_prepare(self, args, count, names);
    long long step;
    int is_callers;
    Py_buffer out;
    if (!prepared) return NULL;
    if (PyArg_ParseTuple(prepared, "LOOp", &step, &array, &halves, &is_callers) &&
        PyObject_GetBuffer(array, &out, PyBUF_WRITABLE) == 0) {
        if (out.len != batch_bytes(&self->plan) || step < 0 || step >= self->plan.steps)
            PyErr_SetString(PyExc_ValueError, "the array or the step does not fit the plan");
        else if (run(self, step, out.buf) == 0 &&
                 !(is_callers && remember(self, array, halves, out.buf)))
            result = Py_NewRef(halves);
        PyBuffer_Release(&out);
    }
    Py_DECREF(prepared);
    return result;
}

/* Whether this is the last `out`, with the same writable bytes. If so, they are in `out`. */
static int is_as_remembered(Kernel *self, PyObject *array, Py_buffer *out)
{
    if (!self->last || array != PyTuple_GetItem(self->last, 0)) return 0;
    if (PyObject_GetBuffer(array, out, PyBUF_WRITABLE) < 0) {
        PyErr_Clear();
        return 0;
    }
    if (out->buf == self->last_bytes && out->len == batch_bytes(&self->plan)) return 1;
    PyBuffer_Release(out);
    return 0;
}

static PyObject *Kernel_batch(Kernel *self, Arguments args, Py_ssize_t count, PyObject *names)
{
    int names_out = names && PyTuple_Size(names) == 1 && PyTuple_GetItem(names, 0) == out_name;
    int is_common = (names ? names_out && count == 1 : count == 2) && PyLong_CheckExact(args[0]);
    int overflow;
    long long step = is_common ? PyLong_AsLongLongAndOverflow(args[0], &overflow) : -1;
    Py_buffer out;
    if (step < 0 || step >= self->plan.steps || !is_as_remembered(self, args[1], &out))
        return prepared_batch(self, args, count, names);

    PyObject *halves = Py_NewRef(PyTuple_GetItem(self->last, 1));
    if (run(self, step, out.buf) < 0) Py_CLEAR(halves);
    PyBuffer_Release(&out);
    return halves;
}

static PyObject *Kernel_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *prepare, *mapped, *pieces;
    Plan p;
    uint32_t *k = p.keys;
    if (!PyArg_ParseTuple(args, "OO!S(LLLLL)(LLLL)(ii)(IIIIIIII)", &prepare, &PyList_Type, &mapped,
                          &pieces, &p.windows, &p.seq_len, &p.gap, &p.width, &p.itemsize,
                          &p.batch_size, &p.first, &p.stride, &p.steps, &p.high_bits, &p.low_bits,
                          k, k + 1, k + 2, k + 3, k + 4, k + 5, k + 6, k + 7))
        return NULL;
    Kernel *self = (Kernel *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    p.pieces = PyBytes_Size(pieces) / (2 * sizeof(int64_t));
    p.firsts = (const int64_t *)PyBytes_AsString(pieces);
    p.first_bytes = p.firsts + p.pieces;
    self->plan = p;
    self->pieces = Py_NewRef(pieces);
    self->next.place = -1;
    self->prepare = Py_NewRef(prepare);
    self->mapped = Py_NewRef(mapped);
    return (PyObject *)self;
}

static void Kernel_dealloc(Kernel *self)
{
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    Py_XDECREF(self->prepare);
    Py_XDECREF(self->mapped);
    Py_XDECREF(self->pieces);
    Py_XDECREF(self->last);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"batch", (PyCFunction)(void (*)(void))Kernel_batch, METH_FASTCALL | METH_KEYWORDS,
     "batch($self, step, out=None)\n--\n\nSee Loader.batch."},
    {0},
};
static PyType_Slot slots[] = {
    {Py_tp_new, Kernel_new}, {Py_tp_dealloc, Kernel_dealloc}, {Py_tp_methods, methods}, {0},
};
static PyType_Spec spec = {
    "bytewindows._kernel.Kernel", sizeof(Kernel), 0, Py_TPFLAGS_DEFAULT, slots,
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_size = -1};

PyMODINIT_FUNC PyInit__kernel(void)
{
#ifdef __x86_64__
    const char *wanted = getenv("BYTEWINDOWS_BACKEND");
    int wants_plain = wanted && strcmp(wanted, "plain-c") == 0;
    if (__builtin_cpu_supports("avx2") && !wants_plain)
        best_fill = __builtin_cpu_is("intel") ? fill_intel : fill_avx2;
#endif
    PyObject *module = PyModule_Create(&definition), *type = PyType_FromSpec(&spec);
    out_name = PyUnicode_InternFromString("out");
    if (!module || !type || !out_name || PyModule_AddObjectRef(module, "Kernel", type) < 0)
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
