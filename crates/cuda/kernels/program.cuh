// The steps of a fused program, which are generated.

#define PARAMETER(n, T) , const T x##n

// The program's result for one element of each array.
INLINE Value evaluate(const Args& a, bool& failed EACH_ARRAY(PARAMETER)) { STEPS }
