"""The templates of a C and a CUDA source file: types, primitives and the kernel's entry point.

In C, `v_` marks an operation on vectors, and `EACH` loops `k` over the chains of a vector.
"""

from dataclasses import dataclass
from string import Template

from gpu_anneal.backends.layout import Layout
from gpu_anneal.graph.program import PARAMETERS

_COMMON = """\
typedef $real real;
typedef $integer integer;
typedef unsigned $integer uinteger;
typedef $stored stored;
typedef $stored_integer stored_integer;
#define WIDTH $width
#define UNLIKELY(c) __builtin_expect(c, 0)
#ifdef CHECK_INDICES /* finds overruns from one array into the next, which sanitisers miss */
#define CHECKED(i, size) ((i) < 0 || (i) >= (size) ? (__builtin_trap(), 0) : (i))
#else
#define CHECKED(i, size) (i)
#endif
#define larger(a, b) ((a) > (b) ? (a) : (b))
#define smaller(a, b) ((a) < (b) ? (a) : (b))
#define int_to_real(a) ((real)(a))
#define real_to_int(a) ((int)(a))
#define int_to_word(a) ((unsigned)(a))
#define low_product(a, b) ((a) * (b))
#define high_product(a, b) ((unsigned)((unsigned long long)(a) * (b) >> 32))
#define word_to_real(a) (from_bits(bits((real)2) | (uinteger)(a) $word_to_mantissa) - 3)
"""

_C = """\
#include <math.h>
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define RARE static __attribute__((noinline, cold))
#define INF_VALUE ((real)INFINITY)
#define NAN_VALUE ((real)NAN)
#define EACH for (int k = 0; k < WIDTH; ++k)
typedef real vreal __attribute__((vector_size($vector_bytes), may_alias));
typedef integer vint __attribute__((vector_size($vector_bytes), may_alias));
typedef uinteger vword __attribute__((vector_size($vector_bytes)));
typedef unsigned long long vpair __attribute__((vector_size($vector_bytes)));
typedef int vhalves __attribute__((vector_size($vector_bytes)));
#define splat(type, a) ((type){$repeated})
#define AT(number, a) ({ enum { k = number }; a; })
#define v_each(type, a) ((type){$each}) /* built in registers, unlike a vector that EACH fills */
#define bits(a) ((union { real r; uinteger u; }){.r = (a)}.u)
#define from_bits(a) ((union { real r; uinteger u; }){.u = (a)}.r)
#define maximum(a, b) ((a) < (b) || (b) != (b) ? (b) : (a))
#define minimum(a, b) ((a) > (b) || (b) != (b) ? (b) : (a))
#define rough_log(a) ((real)log(a))
#define sin_turns(a) ((real)sin(6.283185307179586 * (a)))
#define cos_turns(a) ((real)cos(6.283185307179586 * (a)))
#define v_bits(a) ((vword)(a))
#define v_from_bits(a) ((vreal)(a))
#if $vector_bytes == 32 && defined(__AVX2__) && defined(__FMA__) && !defined(__clang__)
#define v_fma __builtin_ia32_vfmadd${x86}256
#define v_sqrt __builtin_ia32_sqrt${x86}256
#define v_rint(a) __builtin_ia32_round${x86}256(a, 8)
#define v_floor(a) __builtin_ia32_round${x86}256(a, 9)
#define v_larger __builtin_ia32_max${x86}256
#define v_smaller __builtin_ia32_min${x86}256
#define v_any(m) __builtin_ia32_movmsk${x86}256((vreal)(m))
#define v_where(type, m, a, b) \\
  ((type)__builtin_ia32_blendv${x86}256((vreal)(b), (vreal)(a), (vreal)(m)))
#define v_product(a, b) ((vpair)__builtin_ia32_pmuludq256((vhalves)(a), (vhalves)(b)))
#elif $vector_bytes == 64 && defined(__AVX512DQ__) && !defined(__clang__)
#define ALL (vreal){0}, -1, 4 /* no element is masked, and rounding is as usual */
#define v_fma(a, b, c) __builtin_ia32_vfmadd${x86}512_mask(a, b, c, -1, 4)
#define v_sqrt(a) __builtin_ia32_sqrt${x86}512_mask(a, ALL)
#define v_rint(a) __builtin_ia32_rndscale${x86}_mask(a, 8, ALL)
#define v_floor(a) __builtin_ia32_rndscale${x86}_mask(a, 9, ALL)
#define v_larger(a, b) __builtin_ia32_max${x86}512_mask(a, b, ALL)
#define v_smaller(a, b) __builtin_ia32_min${x86}512_mask(a, b, ALL)
#define v_any(m) __builtin_ia32_cvt${x86_integer}2mask512((vint)(m))
#define v_where(type, m, a, b) ((type)(((m) & (vint)(a)) | (~(m) & (vint)(b))))
typedef long long vlongs __attribute__((vector_size(64)));
#define v_product(a, b) \\
  ((vpair)__builtin_ia32_pmuludq512_mask((vhalves)(a), (vhalves)(b), (vlongs){0}, -1))
#else
INLINE vreal v_fma(vreal a, vreal b, vreal c) { EACH a[k] = fma$f(a[k], b[k], c[k]); return a; }
INLINE vreal v_sqrt(vreal a) { EACH a[k] = sqrt$f(a[k]); return a; }
INLINE vreal v_rint(vreal a) { EACH a[k] = rint$f(a[k]); return a; }
INLINE vreal v_floor(vreal a) { EACH a[k] = floor$f(a[k]); return a; }
INLINE int v_any(vint m) { integer any = 0; EACH any |= m[k]; return any != 0; }
#define v_where(type, m, a, b) ((type)(((m) & (vint)(a)) | (~(m) & (vint)(b))))
#define v_larger(a, b) v_where(vreal, (a) > (b), a, b)
#define v_smaller(a, b) v_where(vreal, (a) < (b), a, b)
#define v_product(a, b) (((vpair)(a) & 0xffffffff) * ((vpair)(b) & 0xffffffff))
#endif
#define v_fabs(a) v_from_bits(v_bits(a) & ~bits(-0.0))
#define v_copysign(a, b) v_from_bits(v_bits(v_fabs(a)) | (v_bits(b) & bits(-0.0)))
#define v_int_to_real(a) __builtin_convertvector(a, vreal)
#define v_real_to_int(a) __builtin_convertvector(a, vint)
#define v_int_to_word(a) ((vword)(a))
#if WIDTH * 8 == $vector_bytes /* a word is the lower half of an element, whose upper is unread */
#define v_low_product(a, b) ((vword)v_product(a, b))
#define v_high_product(a, b) ((vword)(v_product(a, b) >> 32))
#define v_word_to_real(a) (v_from_bits((a) << 32 >> 12 | bits(2)) - 3)
#else
#define v_low_product(a, b) ((a) * (b))
#define v_high_product(a, b) ((vword)(v_product(a, b) >> 32 | \\
  (v_product((vpair)(a) >> 32, (vpair)(b) >> 32) & 0xffffffff00000000)))
#define v_word_to_real(a) (v_from_bits((a) >> 9 | bits(2)) - 3)
#endif

$functions
void run(vreal* all_state, vreal* restrict scratch, stored* restrict path,
         const real* restrict reals, const int* restrict ints, const int* blocks, int count,
         int first_step, int last_step, $parameters, int* next) {
  for (int row; (row = __atomic_fetch_add(next, 1, __ATOMIC_RELAXED)) < count;) {
    vint chain;
$block
$body
  }
}
"""

_C_BLOCK = """\
    vreal* restrict state = all_state + (long long)blocks[3 * row] * $state_slots;
    const int cell = blocks[3 * row + 1];
    EACH chain[k] = blocks[3 * row + 2] + k;"""

# A narrowed kernel takes two rows of the table at a time, which are of one cell.
_C_PAIR_OF_BLOCKS = """\
    enum { HALF = WIDTH / 2 };
    const int* pair = blocks + 6 * row;
    stored* state[2] = {(stored*)(all_state + (long long)pair[0] * $state_slots),
                        (stored*)(all_state + (long long)pair[3] * $state_slots)};
    const int cell = pair[1];
    EACH chain[k] = pair[k / HALF * 3 + 2] + k % HALF;"""

# A thread block is one warp. Lanes read what others write, so the state is not `__restrict__`.
_CUDA = """\
#define LANES $lanes
#define INLINE static __device__ __forceinline__
#define NOINLINE static __device__ __noinline__
#define RARE NOINLINE
#define bits(a) ((uinteger)$to_bits(a))
#define from_bits(a) $from_bits(a)
#define INF_VALUE ((real)__int_as_float(0x7f800000))
#define NAN_VALUE ((real)__int_as_float(0x7fc00000))
#define rough_log(a) ((real)__logf((float)(a)))

$functions
extern "C" __global__ void __launch_bounds__(32)
run(stored* all_state, real* all_scratch, stored* __restrict__ path,
    const real* __restrict__ reals, const int* __restrict__ ints,
    const int* __restrict__ blocks, int first_step, int last_step,
    $parameters$arguments) {
  {
    const int row = blockIdx.x, member = threadIdx.x / LANES, lane = threadIdx.x % LANES;
    const unsigned team = ${team}u << member * LANES;
    stored* state = all_state + (long long)blocks[3 * row] * $state_slots * WIDTH + member;
    real* scratch = all_scratch + (long long)row * $scratch_slots * WIDTH + member;
    __shared__ real all_shared[$shared_slots * WIDTH + 1];
    real* shared = all_shared + member;
    const int cell = blocks[3 * row + 1], chain = blocks[3 * row + 2] + member;
$body
  }
}
"""

_BY_PRECISION = {
    "float64": {
        "real": "double",
        "integer": "long long",
        "f": "",
        "x86": "pd",
        "x86_integer": "q",
        "word_to_mantissa": "<< 20",
        "to_bits": "__double_as_longlong",
        "from_bits": "__longlong_as_double",
    },
    "float32": {
        "real": "float",
        "integer": "int",
        "f": "f",
        "x86": "ps",
        "x86_integer": "d",
        "word_to_mantissa": ">> 9",
        "to_bits": "__float_as_int",
        "from_bits": "__int_as_float",
    },
}


@dataclass(frozen=True)
class KernelParts:
    """The pieces that are filled into a template. A slot is one number of one chain."""

    functions: str
    body: str
    arguments: str
    state_slots: int
    scratch_slots: int
    shared_slots: int


def source_file(parts: KernelParts, layout: Layout) -> str:
    """The complete source of a kernel."""
    c = _C.replace("$block", _C_PAIR_OF_BLOCKS if layout.is_narrowed else _C_BLOCK)
    stored = _BY_PRECISION[layout.stored.name]
    return Template(_COMMON + (_CUDA if layout.cuda else c)).substitute(
        {**_BY_PRECISION[layout.real.name], **vars(parts)},
        stored=stored["real"],
        stored_integer=stored["integer"],
        parameters=", ".join(f"int {node.arg}" for node in PARAMETERS),
        width=layout.width,
        vector_bytes=layout.vector_bytes,
        repeated=", ".join(["a"] * layout.width),
        each=", ".join(f"AT({k}, a)" for k in range(layout.width)),
        lanes=layout.lanes,
        team=hex(2**layout.lanes - 1),
    )
