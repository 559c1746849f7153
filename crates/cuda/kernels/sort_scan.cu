// Replaces each count in a row with the sum of the earlier ones, and notes the row's total.
// Each warp has a row.

KERNEL {
    const i64 row = global_thread() / WARP;
    u64* const counts = a.counts + row * a.parts;
    u64 total = 0;
    for (i64 first = 0; first < a.parts; first += WARP) {
        const i64 part = first + threadIdx.x % WARP;
        const u64 count = part < a.parts ? counts[part] : 0, through = warp_scan(count);
        if (part < a.parts) counts[part] = total + through - count;
        total += __shfl_sync(WHOLE_WARP, through, WARP - 1);
    }
    if (threadIdx.x % WARP == 0) a.totals[row] = total;
}
