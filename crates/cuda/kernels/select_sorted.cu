// Quantiles of contiguous lanes that have been sorted.

KERNEL {
    if (global_thread() >= a.count * a.asked) return;
    const i64 lane = global_thread() % a.count;
    const T* const x = a.x + a.starts.offset(lane);
    deliver_from_sorted<i64>(
        a, lane, global_thread() / a.count, [&](i64 rank) { return key_of(x[rank], a.descending); });
}
