// Builds the search tree of a table. Its first level is the table's keys, and each further one has the
// last key of every full node of the one before. Padding ends each level.

KERNEL {
    if (global_thread() >= a.levels[a.depth + 1]) return;
    i64 level = 0, covered = 1;
    while (global_thread() >= a.levels[level + 1]) level++, covered *= NODE;
    const i64 last = (global_thread() - a.levels[level] + 1) * covered - 1;
    Key* const tree = reinterpret_cast<Key*>(a.tree);
    tree[global_thread()] = last < a.len ? key_of(a.table[last * a.stride], false) : PADDING;
}
