// Runs CUDA source on the host. Each thread of a warp is a coroutine, which runs until it must
// wait for its team. Lanes therefore drift as far apart as they may, and a missing barrier shows.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static thread_local
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)

struct Index { int x; };
static thread_local Index threadIdx, blockIdx, blockDim;

template <class To, class From> To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
#define __double_as_longlong(a) same_bits<long long, double>(a)
#define __longlong_as_double(a) same_bits<double, long long>(a)
#define __float_as_int(a) same_bits<int, float>(a)
#define __int_as_float(a) same_bits<float, int>(a)
#define __logf(a) logf(a)

// The compiler's own jumps, since the address sanitiser makes the C library's very slow.
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))
typedef void* Context[5];
UNCHECKED __attribute__((noinline)) static void resume(Context context) {
  __builtin_longjmp(context, 1);
}

struct Lane {
  Context paused;
  long barriers;
  bool done;
  double offered;
};
static thread_local Lane lanes[32];
static thread_local Context scheduler;
static thread_local std::function<void()> kernel_call;

UNCHECKED static void __syncwarp(unsigned team) {
  const int self = threadIdx.x % 32;
  ++lanes[self].barriers;
  for (int other = 0; other < 32; ++other)
    while (team >> other & 1 && lanes[other].barriers < lanes[self].barriers) {
      if (lanes[other].done) {
        fputs("a lane waits for one that has ended\n", stderr);
        abort();
      }
      if (!__builtin_setjmp(lanes[self].paused)) resume(scheduler);
    }
}

template <class T> T __shfl_xor_sync(unsigned team, T value, int flip) {
  lanes[threadIdx.x % 32].offered = value;
  __syncwarp(team);
  value = (T)lanes[(threadIdx.x % 32) ^ flip].offered;
  __syncwarp(team);
  return value;
}

UNCHECKED static void lane_main() {
  kernel_call();
  lanes[threadIdx.x % 32].done = true;
  resume(scheduler);
}

UNCHECKED static void launch_on_host(int grid, int threads, std::function<void()> call) {
  const size_t stack_bytes = 1 << 18;
  static thread_local std::vector<char> stacks(32 * stack_bytes);
  kernel_call = call;
  blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < grid; ++blockIdx.x)
    for (volatile int first = 0; first < threads; first += 32) {
      for (Lane& lane : lanes) lane.barriers = lane.done = 0;
      for (volatile int sweep = 0, running = 1; running; ++sweep) {
        running = 0;
        for (volatile int lane = 0; lane < 32; ++lane) {
          if (lanes[lane].done) continue;
          running = 1;
          threadIdx.x = first + lane;
          if (__builtin_setjmp(scheduler)) continue;
          if (sweep) resume(lanes[lane].paused);
          ucontext_t start;
          getcontext(&start);
          start.uc_stack = {&stacks[lane * stack_bytes], 0, stack_bytes};
          makecontext(&start, lane_main, 0);
          setcontext(&start);
        }
      }
    }
}

// Calls the kernel as CUDA does: with a pointer to each argument.
template <class... Arguments, size_t... K>
void call_with(void (*kernel)(Arguments...), void** given, std::index_sequence<K...>) {
  kernel(*(Arguments*)given[K]...);
}

template <class... Arguments>
int launch_kernel(void (*kernel)(Arguments...), int grid, int threads, void** given,
                  const int* sizes, int count) {
  const int expected[] = {sizeof(Arguments)...};
  if (count != sizeof...(Arguments) || memcmp(sizes, expected, sizeof expected)) return 1;
  launch_on_host(grid, threads,
                 [=] { call_with(kernel, given, std::index_sequence_for<Arguments...>()); });
  return 0;
}
