// Runs a grid on one thread: each lane is a fibre, and a barrier passes to the next lane.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

typedef void (*Entry)(void**, unsigned, unsigned, unsigned, unsigned);
enum { MOST_LANES = 1024, STACK = 1 << 18 };
struct Fibre { jmp_buf state; bool made, done; };
static Fibre fibres[MOST_LANES];
static jmp_buf scheduler;
static Entry entry;
static void** arguments;
static unsigned lane, lanes, group, groups;

extern "C" void emulator_barrier() {
  if (!_setjmp(fibres[lane].state)) _longjmp(scheduler, 1);
}

static void work() {
  for (;;) {
    entry(arguments, lane, lanes, group, groups);
    fibres[lane].done = true;
    emulator_barrier();
  }
}

__attribute__((noinline)) static void resume() {
  if (_setjmp(scheduler)) return;
  if (fibres[lane].made) _longjmp(fibres[lane].state, 1);
  fibres[lane].made = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK);
  context.uc_stack.ss_size = STACK;
  makecontext(&context, work, 0);
  setcontext(&context);
}

// Sets the bits of the floating-point control register that flush subnormals, while it lives.
struct Flushing {
  unsigned long before = 0;
#if defined(__x86_64__)
  explicit Flushing(bool on) { __builtin_ia32_ldmxcsr((before = __builtin_ia32_stmxcsr()) | on * 0x8040); }
  ~Flushing() { __builtin_ia32_ldmxcsr(before); }
#else
  explicit Flushing(bool on) {
    asm volatile("mrs %0, fpcr" : "=r"(before));
    asm volatile("msr fpcr, %0" : : "r"(before | on * 1ul << 24));
  }
  ~Flushing() { asm volatile("msr fpcr, %0" : : "r"(before)); }
#endif
};

// Returns 1 if some lanes of a group ended while others waited at a barrier.
extern "C" int emulator_run(Entry function, void** given, unsigned* lane_order, unsigned size,
                            unsigned* group_order, unsigned count, unsigned ran, int flushes) {
  Flushing mode(flushes);
  entry = function, arguments = given, lanes = size, groups = count;
  for (unsigned g = 0; g < ran; g++) {
    group = group_order[g];
    for (unsigned done = 0; done < size;) {
      for (unsigned k = 0; k < size; k++) {
        lane = lane_order[k];
        fibres[lane].done = false;
        resume();
        done += fibres[lane].done;
      }
      if (done && done < size) {
        for (unsigned k = 0; k < size; k++) fibres[k].made = false;
        return 1;
      }
    }
  }
  return 0;
}

// The precise functions are compiled apart from the kernels, where fast math cannot reach them.
#define UNARY(name) extern "C" float precise_##name(float x) { return name##f(x); }
#define BINARY(name) extern "C" float precise_##name(float x, float y) { return name##f(x, y); }
static float dividef(float x, float y) { return x / y; }
#include "functions.h"
