// Binary search, a thread for each value. Any number of tables, with any strides.

KERNEL {
    if (global_thread() >= a.count) return;
    i64 at[2] = {};
    a.results.advance(global_thread(), at);
    const Probe wanted = probe(a.values[at[1]], a.after);
    const auto key_at = [&](i64 index) { return key_of(a.table[at[0] + index * a.stride], false); };
    a.out[global_thread()] = wanted.is_past_all ? a.len : count_below(wanted.bound, a.len, key_at);
}
