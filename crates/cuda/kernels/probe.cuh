// A value of type `V` as a bound on the keys of a table of `T`, exactly and without converting the table.

// A number as the nearest double and what that leaves over. These compare as the numbers do.
struct Exact {
    f64 nearest;
    i64 rest;

    template <class Number> static INLINE Exact of(Number x) {
        const f64 nearest = convert<f64>(x);
        if constexpr (is<Number, i64> || is<Number, u64>) {
            // The largest integers round to a double that no integer holds.
            constexpr u64 top = is<Number, i64> ? SIGN<u64> : 0;
            return {nearest, i64(u64(x) - (nearest >= f64(top - 1) ? top : u64(Number(nearest))))};
        }
        return {nearest, 0};
    }
    INLINE bool operator<(Exact other) const {
        return nearest < other.nearest || (nearest == other.nearest && rest < other.rest);
    }
};

// An element such that no other lies between it and `value`. For NaN, the last.
template <class Element, class Value> INLINE Element neighbour(Value value) {
    const auto x = widen(value);
    if constexpr (is_float<Element>) {
        return convert<Element>(x);
    } else {
        constexpr u64 most =
            is<Element, boolean> ? 1 : is_signed<Element> ? SIGN<Element> - 1 : ONES<Element>;
        constexpr i64 least = is_signed<Element> ? ~i64(most) : 0;
        if (!(Exact::of(x) < Exact::of(most))) return from_bits<Element>(most);
        if (!(Exact::of(least) < Exact::of(x))) return from_bits<Element>(least);
        return from_bits<Element>(is_signed<Element> ? u64(i64(x)) : u64(x));
    }
}

// The value goes after the keys below `bound`, or after all of them.
struct Probe { Key bound; bool is_past_all; };

template <class Value> INLINE Probe probe(Value value, bool after) {
    T element;
    if constexpr (is<Value, T>) {
        element = value;
    } else {
        element = neighbour<T>(value);
        const Exact near = Exact::of(element), exact = Exact::of(value);
        const bool is_beyond = !is_float<T> && exact.nearest != exact.nearest;
        after = near < exact || is_beyond || (after && !(exact < near));
    }
    const Key key = key_of(element, false);
    return {key + after, after && key == PADDING};
}
