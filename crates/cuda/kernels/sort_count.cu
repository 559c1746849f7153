// Counts the digits of each part.

KERNEL {
    __shared__ u32 counts[DIGITS];
    const Part part(a);
    const T* const x = a.x + a.starts.offset(part.lane);
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (i64 first = part.begin + threadIdx.x; first < part.end; first += TILE) {
        const int left = lesser<i64>(part.end - first, TILE);
        T elements[ITEMS];
        UNROLL for (int i = 0; i < ITEMS; i++) {
            elements[i] = i * THREADS < left ? x[first + i * THREADS] : T{};
        }
        UNROLL for (int i = 0; i < ITEMS; i++) {
            if (i * THREADS < left) atomicAdd(&counts[digit_of(a, elements[i])], 1u);
        }
    }
    __syncthreads();
    part.counter(a) = counts[threadIdx.x];
}
