// Morton keys, and the cells that they imply.
//
// A key has three parts: 63 bits for the first 21 levels, 63 for the next 21, and the particle's
// place in the sorted order, which tells apart even those that coincide. The particles of a cell
// are those whose keys share its first bits.

#define WORD_BITS 63
#define AXIS_BITS 21

#ifdef CUDA
#define leading_zeros __clzll
#else
#define leading_zeros clz
#endif

typedef struct {
    __global const ulong *coarse, *fine;
    int count;
} Keys;

// Puts two zeros before each of the lowest 21 bits.
INLINE ulong spaced(ulong bits) {
    bits &= 0x1fffff;
    bits = (bits | bits << 32) & 0x1f00000000ffff;
    bits = (bits | bits << 16) & 0x1f0000ff0000ff;
    bits = (bits | bits << 8) & 0x100f00f00f00f00f;
    bits = (bits | bits << 4) & 0x10c30c30c30c30c3;
    return (bits | bits << 2) & 0x1249249249249249;
}

INLINE ulong key_word(Point point, bool fine) {
    double place[3] = {WHOLE(point, x), WHOLE(point, y), WHOLE(point, z)};
    ulong word = 0;
    for (int axis = 0; axis < 3; axis++) {
        ulong cell = (ulong)fmin(fmax((place[axis] / ROOT + 0.5) * 0x1p42, 0.0), 0x1p42 - 1);
        word = word << 1 | spaced(fine ? cell : cell >> AXIS_BITS);
    }
    return word;
}

INLINE int shared_bits(Keys keys, int i, int j) {
    if (j < 0 || j >= keys.count)
        return -1;
    ulong differing = keys.coarse[i] ^ keys.coarse[j];
    if (differing)
        return leading_zeros(differing) - 1;
    differing = keys.fine[i] ^ keys.fine[j];
    if (differing)
        return WORD_BITS + leading_zeros(differing) - 1;
    return 2 * WORD_BITS + leading_zeros((ulong)(i ^ j)) - 34;
}

// The end of the cell of `bits` bits that holds particle i, or i + `most` if that is sooner.
INLINE int cell_end(Keys keys, int i, int bits, int most) {
    int stride = 1, inside = 0;
    while (stride < most && shared_bits(keys, i, i + stride) >= bits)
        inside = stride, stride *= 2;
    for (stride /= 4; stride > 0; stride /= 2)
        if (shared_bits(keys, i, i + inside + stride) >= bits)
            inside += stride;
    return i + min(inside + 1, most);
}

INLINE bool holds_more(Keys keys, int i, int bits, int than) {
    return shared_bits(keys, i, cell_end(keys, i, bits, than + 1) - than - 1) >= bits;
}
