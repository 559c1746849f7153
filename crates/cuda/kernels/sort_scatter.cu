// Moves each element of a part to its place by one digit, keeping the order of ties.
//
// A tile is first sorted in shared memory, so that elements with the same digit are written together.
// With `CARRIES`, their original places move with them: as `Place` between passes, and as int64 at the end.

// The threads of this warp that have the same digit.
INLINE u32 peers_of(u32 digit) {
    u32 peers = WHOLE_WARP;
    UNROLL for (int bit = 1; bit < DIGITS; bit *= 2) peers &= agreeing(digit, bit);
    return peers;
}

KERNEL {
    // For each warp and digit: a count, and then the first slot.
    __shared__ u32 slots[WARPS][DIGITS];
    // For each digit, how far its elements go from their slots.
    __shared__ Place distances[DIGITS];
    __shared__ union { T elements[TILE]; Place places[CARRIES ? TILE : 1]; } sorted;
    const Part part(a);
    const T* const x = a.x + a.starts.offset(part.lane);
    const i64 base = part.lane * a.len;
    const u32 warp = threadIdx.x / WARP, seat = threadIdx.x % WARP, own = warp * (WARP * ITEMS) + seat;
    // What lies past the end of the lane has the last key, and so stays there.
    const T padding = element_of(ONES<T>, a.descending);

    // Where the next element with this thread's digit goes. A lone part has had no scan.
    const Place in_lane = a.parts > 1 ? a.totals[part.lane * DIGITS + threadIdx.x] : part.counter(a);
    Place len, next = block_scan(in_lane, len) + (a.parts > 1 ? part.counter(a) : 0);
    for (i64 tile = part.begin; tile < part.end; tile += TILE) {
        const int left = lesser<i64>(part.end - tile, TILE) - own;
        T elements[ITEMS];
        UNROLL for (int i = 0; i < ITEMS; i++) {
            elements[i] = i * WARP < left ? x[tile + own + i * WARP] : padding;
        }
        UNROLL for (int digit = 0; digit < DIGITS; digit += WARP) slots[warp][digit + seat] = 0;
        __syncwarp();

        // The digit in the high half, and in the low half the rank within the warp and then the slot.
        u32 ranks[ITEMS];
        UNROLL for (int i = 0; i < ITEMS; i++) {
            const u32 digit = digit_of(a, elements[i]);
            const u32 peers = peers_of(digit), before = __popc(peers & ((1u << seat) - 1));
            const u32 earlier = before == 0 ? atomicAdd(&slots[warp][digit], __popc(peers)) : 0;
            ranks[i] = digit << 16 | (__shfl_sync(WHOLE_WARP, earlier, __ffs(peers) - 1) + before);
        }
        __syncthreads();

        u32 count = 0, total;
        UNROLL for (int w = 0; w < WARPS; w++) count += slots[w][threadIdx.x];
        u32 slot = block_scan(count, total);
        distances[threadIdx.x] = next - slot, next += count;
        UNROLL for (int w = 0; w < WARPS; w++) {
            const u32 taken = slots[w][threadIdx.x];
            slots[w][threadIdx.x] = slot, slot += taken;
        }
        __syncthreads();

        UNROLL for (int i = 0; i < ITEMS; i++) {
            ranks[i] = slots[warp][ranks[i] >> 16] + (ranks[i] & 0xffff);
            sorted.elements[ranks[i]] = elements[i];
        }
        __syncthreads();
        T* const values = kept(a.values + base);
        const Place bound = a.values ? len : 0;
        UNROLL for (int i = 0; i < ITEMS; i++) {
            const u32 from = i * THREADS + threadIdx.x;
            const T element = sorted.elements[from];
            const u32 digit = digit_of(a, element);
            const Place to = distances[digit] + from;
            if (to < bound) values[to] = element;
            ranks[i] |= digit << 16;
        }
        if (!CARRIES) continue;

        Place places[ITEMS];
        UNROLL for (int i = 0; i < ITEMS; i++) {
            const i64 from = tile + own + i * WARP;
            places[i] = a.carried && i * WARP < left ? a.carried[base + from] : Place(from);
        }
        __syncthreads();
        UNROLL for (int i = 0; i < ITEMS; i++) sorted.places[ranks[i] & 0xffff] = places[i];
        __syncthreads();
        UNROLL for (int i = 0; i < ITEMS; i++) {
            const u32 from = i * THREADS + threadIdx.x;
            const Place to = distances[ranks[i] >> 16] + from, place = sorted.places[from];
            if (to >= len) continue;
            if (a.onward) a.onward[base + to] = place;
            else a.places[base + to] = a.origins ? a.origins[base + place] : place;
        }
    }
}
