// Elements or quantiles of lanes that fit a block.

KERNEL {
    const Sorted<Key> sorted =
        sort_lanes(a, a.len, PADDING, InOrder{}, [&](T x, u32) { return key_of(x, a.descending); });
    for (u32 n = threadIdx.x; n < sorted.count * u32(a.asked); n += THREADS) {
        const u32 lane = n % sorted.count;
        deliver_from_sorted<u32>(
            a, sorted.first + lane, n / sorted.count, [&](u32 rank) { return sorted.at(lane, rank); });
    }
}
