// Stores a program's results. Each thread takes `GROUP` neighbours along the last axis.

// A short group repeats its last element, so that nothing is computed from a made-up value.
template <class T> INLINE Vector<T, GROUP> load(const T* first, Row row, int len) {
    if (row.is_vector && len == GROUP) return *reinterpret_cast<const Vector<T, GROUP>*>(first);
    Vector<T, GROUP> group;
    UNROLL for (int i = 0; i < GROUP; i++) group.at[i] = first[lesser(i, len - 1) * row.stride];
    return group;
}

KERNEL {
    if (global_thread() >= a.count) return;
    i64 at[ARRAYS + 1] = {};
    const i64 start = a.groups.advance(global_thread(), at) * GROUP;
    const int len = lesser<i64>(GROUP, a.row_len - start);

#define LOAD(n, T) const Vector<T, GROUP> group##n = load(a.x##n + at[n], a.rows[n], len);
#define ARGUMENT(n, T) , group##n.at[i]
    EACH_ARRAY(LOAD)
    Vector<Value, GROUP> results;
    bool failed = false;
    UNROLL for (int i = 0; i < GROUP; i++) results.at[i] = evaluate(a, failed EACH_ARRAY(ARGUMENT));
    if (failed) *a.failed = 1;

    Value* const out = a.out + at[ARRAYS];
    if (a.rows[ARRAYS].is_vector && len == GROUP) {
        *reinterpret_cast<Vector<Value, GROUP>*>(out) = results;
    } else {
        UNROLL for (int i = 0; i < GROUP; i++) {
            if (i < len) out[i * a.rows[ARRAYS].stride] = results.at[i];
        }
    }
}
