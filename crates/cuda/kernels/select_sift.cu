// The one pass over long lanes: counts what is missing or below each band, and collects what is inside.
//
// With `MARKS`, it also sets a bit for each element that is not above the lane's band.

KERNEL {
    // Counts within a tile: of keys inside the band in the low half, and below it in the high half.
    __shared__ u32 tally;
    __shared__ u64 collected;
    const i64 lane = blockIdx.x / u32(a.parts), begin = blockIdx.x % u32(a.parts) * a.part;
    const i64 end = lesser(begin + a.part, a.len);
    const T* const x = a.x + a.starts.offset(lane);
    Band* const bands = bands_of(a, lane);
    const u32 seat = threadIdx.x % WARP;
    if (threadIdx.x == 0) tally = 0;
    __syncthreads();

    u32 missing = 0;
    for (i64 tile = begin; tile < end; tile += THREADS * ITEMS) {
        const i64 first = tile + threadIdx.x / WARP * (WARP * ITEMS) + seat;
        const int count = larger<i64>(0, lesser<i64>((end - first + WARP - 1) / WARP, ITEMS));
        const u32 live = (1ull << count) - 1;
        T elements[ITEMS];
        UNROLL for (int i = 0; i < ITEMS; i++) elements[i] = i < count ? x[first + i * WARP] : T{};
        Key keys[ITEMS];
        Key highest = 0;
        UNROLL for (int i = 0; i < ITEMS; i++) {
            keys[i] = key_of(elements[i], a.descending);
            highest = larger(highest, keys[i]);
        }
        if (CAN_MISS && highest == MISSING) {
            UNROLL for (int i = 0; i < ITEMS; i++) missing += keys[i] == MISSING;
        }

        NO_UNROLL for (u32 which = 0; which < a.asked; which++) {
            Band& band = bands[which];
            const Key low = band.low, high = band.high;
            u32 below = 0, within = 0;
            UNROLL for (int i = 0; i < ITEMS; i++) {
                if (keys[i] < low) below |= 1u << i;
                if (keys[i] <= high) within |= 1u << i;
            }
            below &= live, within &= live;
            if (MARKS) {
                u32 word = 0;
                UNROLL for (int i = 0; i < ITEMS; i++) {
                    const u32 marks = __ballot_sync(WHOLE_WARP, within >> i & 1);
                    if (seat == i) word = marks;
                }
                const i64 words = (a.len + WARP - 1) / WARP, at = first / WARP + seat;
                if (seat < ITEMS && at < words) a.marks[lane * words + at] = word;
            }

            const u32 inside = within & ~below, own = __popc(inside) | __popc(below) << 16;
            const u32 through = warp_scan(own), earlier = seat == WARP - 1 ? atomicAdd(&tally, through) : 0;
            const u32 before = (__shfl_sync(WHOLE_WARP, earlier, WARP - 1) + through - own) & 0xffff;
            __syncthreads();
            if (threadIdx.x == 0) {
                if (tally >> 16) atomicAdd(&band.below, u64(tally >> 16));
                if (tally & 0xffff) collected = atomicAdd(&band.inside, u64(tally & 0xffff));
                tally = 0;
            }
            __syncthreads();
            if (inside && collected + before + __popc(inside) <= a.capacity) {
                const i64 start = (lane * a.asked + which) * a.capacity + collected + before;
                Key* const to = kept(reinterpret_cast<Key*>(a.collections) + start);
                u32 done = 0;
                UNROLL for (int i = 0; i < ITEMS; i++) {
                    if (inside >> i & 1) to[done++] = keys[i];
                }
            }
        }
    }
    missing = CAN_MISS ? warp_sum(missing) : 0;
    if (missing && seat == 0) atomicAdd(&bands->missing, u64(missing));
}
