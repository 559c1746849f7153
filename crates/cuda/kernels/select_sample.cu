// Sets the bands of long lanes from a sorted sample of each.

INLINE u64 scramble(u64 x) {
    x = (x + 1) * 0x9e3779b97f4a7c15;
    return (x ^ x >> 32) * 0xd6e8feb86659fd93;
}

KERNEL {
    const u32 size = a.team * ITEMS, bits = __ffs(size) - 1;
    // One element from anywhere in each of `size` equal stretches, so that no period in the data fools it.
    const auto position = [&](i64 lane, u32 index) {
        return i64(__umul64hi(u64(index) << (64 - bits) | scramble(lane * size + index) >> bits, a.len));
    };
    const Sorted<Key> sorted =
        sort_lanes(a, size, PADDING, position, [&](T x, u32) { return key_of(x, a.descending); });

    for (u32 n = threadIdx.x; n < sorted.count * u32(a.asked); n += THREADS) {
        const u32 lane = n % sorted.count, which = n / sorted.count;
        const auto key_at = [&](u32 rank) { return sorted.at(lane, rank); };
        const f32 present = count_present(size, key_at), q = a.q[which];
        const f32 expected = lesser(a.method == NTH ? q / f32(a.len) * size : q * present, present);
        // Four standard deviations, and more for the long tails near the ends.
        const f32 margin = 4 * sqrtf(expected * (1 - expected / size)) + 6;
        const Key low = expected > margin ? key_at(u32(expected - margin)) : 0;
        const Key high = expected + margin < present ? key_at(u32(expected + margin)) : LAST_PRESENT;
        bands_of(a, sorted.first + lane)[which] = {low, high, 0, 0, 0};
    }
}
