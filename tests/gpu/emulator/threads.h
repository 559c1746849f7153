// Runs a kernel's threads as fibres.
//
// Blocks run one after another, in a shuffled order. So do warps, each as far as the next barrier, and
// the threads of a warp as far as its next collective. A missing barrier thus gives a wrong result, and a
// barrier that not every thread reaches is an error.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

struct Coordinate { unsigned x; };
extern "C" { Coordinate threadIdx, blockIdx, gridDim; }

namespace threads {

constexpr unsigned WARP = 32, MOST = 1024, STACK = 128 << 10;

enum State { READY, AT_COLLECTIVE, AT_BARRIER, DONE };

struct Fibre {
    jmp_buf place;
    std::unique_ptr<char[]> stack;
    State state;
    unsigned long long value;
};

struct Kernel {
    void (*thread)(void** parameters);
    void (*begin_block)();
};

Fibre fibres[MOST];
unsigned long long shared_values[WARP + 1];
jmp_buf scheduler;
const Kernel* kernel;
void** parameters;
std::minstd_rand generator;

void pause(State state) {
    fibres[threadIdx.x].state = state;
    if (!_setjmp(fibres[threadIdx.x].place)) _longjmp(scheduler, 1);
}

// A fibre serves one thread after another. Only a deadlock leaves one stranded.
void serve() {
    for (;; pause(DONE)) kernel->thread(parameters);
}

void resume(unsigned thread) {
    threadIdx.x = thread;
    Fibre& fibre = fibres[thread];
    if (_setjmp(scheduler)) return;
    if (fibre.stack) _longjmp(fibre.place, 1);
    fibre.stack.reset(new char[STACK]);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {.ss_sp = fibre.stack.get(), .ss_flags = 0, .ss_size = STACK};
    makecontext(&start, serve, 0);
    setcontext(&start);
}

unsigned count(unsigned first, unsigned len, State state) {
    return std::count_if(fibres + first, fibres + first + len, [&](Fibre& x) { return x.state == state; });
}

bool run_warp(unsigned first) {
    for (;;) {
        const unsigned shuffle = generator() % WARP;
        for (unsigned seat = 0; seat < WARP; seat++) resume(first + (seat ^ shuffle));
        if (unsigned waiting = count(first, WARP, AT_COLLECTIVE); waiting < WARP) return waiting == 0;
        shared_values[WARP] = 0;
        for (unsigned seat = 0; seat < WARP; seat++) {
            shared_values[seat] = fibres[first + seat].value;
            shared_values[WARP] |= unsigned(shared_values[seat] != 0) << seat;
        }
    }
}

std::vector<unsigned> shuffled(unsigned len) {
    std::vector<unsigned> order(len);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), generator);
    return order;
}

bool run_block(unsigned size) {
    kernel->begin_block();
    for (;;) {
        for (unsigned warp : shuffled(size / WARP)) {
            if (!run_warp(warp * WARP)) return false;
        }
        if (unsigned waiting = count(0, size, AT_BARRIER); waiting < size) return waiting == 0;
    }
}

// Whether every thread came to its end.
bool run(const Kernel* next, unsigned blocks, unsigned size, void** arguments) {
    kernel = next, parameters = arguments, gridDim.x = blocks;
    generator.seed(blocks);
    for (unsigned block : shuffled(blocks)) {
        blockIdx.x = block;
        if (run_block(size)) continue;
        for (Fibre& fibre : fibres) fibre.stack.reset();
        return false;
    }
    return true;
}

}  // namespace threads

extern "C" void __syncthreads() { threads::pause(threads::AT_BARRIER); }

extern "C" const unsigned long long* meet_warp(unsigned mask, unsigned long long value) {
    if (mask != ~0u) abort();
    threads::fibres[threadIdx.x].value = value;
    threads::pause(threads::AT_COLLECTIVE);
    return threads::shared_values;
}
