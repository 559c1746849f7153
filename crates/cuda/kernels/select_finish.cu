// Turns the keys that the searches found into results.

KERNEL {
    if (global_thread() >= a.count * a.asked) return;
    const i64 lane = global_thread() % a.count;
    const u32 which = global_thread() / a.count;
    const Position position = locate(a, which, a.len - bands_of(a, lane)->missing);
    deliver(a, lane, which, position, [&](int next) { return Key(searches_of(a, lane, which)[next].low); });
}
