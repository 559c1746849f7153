// Radix selection: each round counts the keys in a search's range into bins, and keeps one bin.
//
// A block that has a search to itself finishes it. Blocks that share one do a round for each run of the
// kernel: they add their counts to `a.totals`, and the last to finish chooses the bin.

constexpr int BINS = 1 << DIGIT_BITS, OWN_BINS = BINS / THREADS;

INLINE Search begin_search(const Args& a, i64 lane, u32 which, u32 next) {
    const Band band = bands_of(a, lane)[which];
    const Position position = locate(a, which, a.len - bands_of(a, lane)->missing);
    const u64 rank = position.rank + next, len = a.len, through = band.below + band.inside;
    if (position.rank < 0 || (next && position.weight == 0)) return {MISSING, MISSING, 0, 0, false};
    if (rank < band.below) return {0, band.low - 1, rank, len, false};
    if (rank >= through) return {band.high + 1, LAST_PRESENT, rank - through, len, false};
    const bool fits = band.inside <= a.capacity;
    return {band.low, band.high, rank - band.below, fits ? band.inside : len, fits};
}

template <class Stored, class ToKey>
INLINE void count(
    u32* bins, const Search& search, int shift, u32 part, u32 parts, const Stored* x, ToKey key) {
    constexpr int AHEAD = 8;
    const Key low = search.low, span = search.high - search.low;
    const u64 step = u64(parts) * (THREADS * AHEAD);
    for (u64 first = part * (THREADS * AHEAD) + threadIdx.x; first < search.len; first += step) {
        const u32 left = lesser<u64>(search.len - first, THREADS * AHEAD);
        Stored ahead[AHEAD];
        UNROLL for (int i = 0; i < AHEAD; i++) {
            ahead[i] = i * THREADS < left ? x[first + i * THREADS] : Stored{};
        }
        UNROLL for (int i = 0; i < AHEAD; i++) {
            const Key distance = key(ahead[i]) - low;
            if (i * THREADS < left && distance <= span) atomicAdd(&bins[distance >> shift], 1u);
        }
    }
}

KERNEL {
    __shared__ u32 bins[BINS];
    __shared__ u64 chosen[2];
    __shared__ bool is_last;
    const u32 number = blockIdx.x / u32(a.parts), part = blockIdx.x % u32(a.parts);
    const u32 band = number / 2, lane = band / u32(a.asked), which = band % u32(a.asked);
    Search& saved = searches_of(a, lane, which)[number % 2];
    // The length never changes, so an idle block reads nothing that another may be writing.
    const Search begun = begin_search(a, lane, which, number % 2);
    const u32 parts = larger<u64>(1, lesser<u64>(begun.len / LEAST_PART, a.parts));
    if (part >= parts) return;
    Search search = a.round == 0 ? begun : saved;
    const bool was_open = search.low < search.high;

    while (search.low < search.high) {
        const int shift = larger(64 - __clzll(search.high - search.low) - DIGIT_BITS, 0);
        for (int bin = threadIdx.x; bin < BINS; bin += THREADS) bins[bin] = 0;
        __syncthreads();
        if (search.is_collected) {
            const Key* const keys = reinterpret_cast<const Key*>(a.collections) + band * a.capacity;
            count(bins, search, shift, part, parts, keys, [](Key key) { return key; });
        } else {
            const T* const x = a.x + a.starts.offset(lane);
            count(bins, search, shift, part, parts, x, [&](T x) { return key_of(x, a.descending); });
        }
        __syncthreads();

        // After the bins of a search comes the number of blocks that have added theirs.
        u64* const totals = a.totals + u64(number) * (BINS + 1);
        if (parts > 1) {
            for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
                if (bins[bin]) atomicAdd(&totals[bin], u64(bins[bin]));
            }
            __threadfence();
            __syncthreads();
            if (threadIdx.x == 0) {
                is_last = atomicAdd(&totals[BINS], 1ull) == parts - 1;
                if (is_last) atomicExch(&totals[BINS], 0ull);
                __threadfence();
            }
            __syncthreads();
            if (!is_last) return;
        }
        u64 counts[OWN_BINS], sum = 0, total;
        UNROLL for (int i = 0; i < OWN_BINS; i++) {
            const int bin = threadIdx.x * OWN_BINS + i;
            sum += counts[i] = parts > 1 ? atomicExch(&totals[bin], 0ull) : bins[bin];
        }
        // If another library changes the lane meanwhile, no bin may hold the rank.
        if (threadIdx.x == 0) chosen[0] = chosen[1] = 0;
        u64 before = block_scan(sum, total);
        UNROLL for (int i = 0; i < OWN_BINS; i++) {
            if (search.rank - before < counts[i]) {
                chosen[0] = threadIdx.x * OWN_BINS + i, chosen[1] = before;
            }
            before += counts[i];
        }
        __syncthreads();
        search.low += chosen[0] << shift, search.rank -= chosen[1];
        search.high = search.low + lesser(search.high - search.low, (1ull << shift) - 1);
        if (parts > 1) break;
    }
    if (threadIdx.x == 0 && (was_open || (a.round == 0 && part == 0))) saved = search;
}
