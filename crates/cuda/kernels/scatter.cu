// Writes values to offsets. With `a.order`, the offsets are sorted and came from those places, and only
// the last of equal ones is written.

KERNEL {
    const i64 n = global_thread();
    if (n >= a.count || (a.order && n + 1 < a.count && a.offsets[n + 1] == a.offsets[n])) return;
    a.out[a.offsets[n]] = a.values[a.results.offset(a.order ? a.order[n] : n)];
}
