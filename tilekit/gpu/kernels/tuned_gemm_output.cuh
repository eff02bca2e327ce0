// What the tuned GEMMs share: a block's tile, C's type, the mask in registers, and the fill.
//
// TURING         use only the instructions of sm_75
// C_FLOAT32      C is float32
// C_BFLOAT16     C is bfloat16; with neither, it is float16
// C_PIECE_BYTES  C's rows start and end at multiples of this, up to 16
// MASKS          whether this kernel has any cell to mask
// LENGTH         if defined, the type of the lengths, from which on a matrix's columns are masked
// The text before this file defines keep(i, j, M, N, mask_bits).

#include "bfloat16.cuh"

#if C_FLOAT32
using Element = float;
#else
using Element = unsigned short;
#endif
constexpr int PER_VECTOR = 16 / sizeof(Element), PER_PIECE = C_PIECE_BYTES / sizeof(Element);

// Neighbours in a row of C that one instruction can store.
template <int COUNT>
struct alignas(COUNT * sizeof(Element)) Piece {
  Element elements[COUNT];
};

// Where one product of a batch finds its arrays. Each is a multiple of that array's batch stride,
// which divides the strides of all its leading axes.
struct Entry {
  int a, b, c, length;
};

struct alignas(16) Tile {
  Entry entry;
  int row, col, k;  // k is where its part of K starts
  unsigned packed;  // one word, or the compiler copies the struct through local memory

  __device__ int width() const { return packed & 0xFFFF; }  // 0 if there is nothing to multiply
  __device__ bool partly_masked(int square) const { return packed >> 16 + square & 1; }
  // A bit for each block of the cluster that has the same rows of A, or columns of B.
  __device__ unsigned a_sharers() const { return packed >> 24 & 15; }
  __device__ unsigned b_sharers() const { return packed >> 28; }
};

struct Output {
  Element* data;
  long long row_stride, batch_stride;  // in elements; a row is contiguous
  const unsigned char* mask_bits;      // for a mask given as an array
  const void* lengths;
  int rows, cols;
  float fill;
  int length;

  // One matrix of the batch.
  __device__ Output of(const Entry& entry) const {
    Output one = *this;
    one.data += entry.c * batch_stride;
#ifdef LENGTH
    one.length = max(min(((const LENGTH*)lengths)[entry.length], (LENGTH)cols), (LENGTH)0);
#endif
    return one;
  }
  __device__ Element* at(int i, int j) const { return data + i * row_stride + j; }
  __device__ bool holds(int i, int j) const { return i < rows && j < cols; }
  __device__ bool keeps(int i, int j) const {
    return i < rows && j < length && keep(i, j, rows, cols, mask_bits);
  }
  // Whether the length masks a column before `end`.
  __device__ bool ends_before(int end) const {
#ifdef LENGTH
    return length < min(end, cols);
#else
    return false;
#endif
  }
};

// A kernel may start before the one ahead of it in the stream has ended. This waits for that end,
// and lets the next kernel start likewise. No array may be touched before it.
__device__ __forceinline__ void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Rounds two values to the 16-bit type, `low` into the lower half.
__device__ __forceinline__ unsigned pack(float low, float high) {
  unsigned both;
#if C_BFLOAT16 && TURING
  both = round_to_bfloat16(low) | round_to_bfloat16(high) << 16;
#elif C_BFLOAT16
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(low), "f"(high));
#elif !TURING
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(low), "f"(high));
#else
  asm("{ .reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
      : "=r"(both)
      : "f"(low), "f"(high));
#endif
  return both;
}

__device__ __forceinline__ Element to_element(float value) {
  return C_FLOAT32 ? value : (Element)pack(value, value);
}

// Masks a warp's 16 rows from (row, col) on. mma.sync and wgmma agree on who holds what: value v of
// a lane is at row lane / 4 + 8 * (v / 2 % 2), column 2 * (lane % 4) + v % 2 + 8 * (v / 4).
// The mask goes through a word of bits so that a long expression is not inlined once per register.
template <int COUNT>
__device__ __forceinline__ void apply_mask(float* acc, const Output& c, int row, int col) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int first = 0; first < COUNT; first += 32) {
    const int bits = min(COUNT - first, 32);
    unsigned kept = 0;
#pragma unroll 4
    for (int bit = 0; bit < bits; ++bit) {
      const int v = first + bit;
      const int i = row + lane / 4 + 8 * (v / 2 % 2);
      const int j = col + 2 * (lane % 4) + v % 2 + 8 * (v / 4);
      kept |= (unsigned)c.keeps(i, j) << bit;
    }
#pragma unroll
    for (int bit = 0; bit < 32; ++bit)
      if (first + bit < COUNT && !(kept >> bit & 1)) acc[first + bit] = c.fill;
  }
}

// A warp fills ROWS × `cols` cells from (row, col) on, as far as they lie in C, row by row. A lane
// takes an aligned vector at a time, and one that straddles an end of its row goes by pieces.
template <int ROWS>
__device__ __forceinline__ void fill_rows(const Output& c, int row, int col, int cols) {
  constexpr bool ALIGNED = C_PIECE_BYTES == 16;
  const unsigned word = C_FLOAT32 ? __float_as_uint(c.fill) : pack(c.fill, c.fill);
  const uint4 vector = make_uint4(word, word, word, word);
  const int first = threadIdx.x % 32 * PER_VECTOR, end = min(c.cols - col, cols);
  Element* start = c.at(row, col);
#pragma unroll 1
  for (int left = min(c.rows - row, ROWS); left > 0; --left, start += c.row_stride) {
    const int lead = ALIGNED ? 0 : (size_t)start % 32 / sizeof(Element);
#pragma unroll 1
    for (int x = first - lead; x < end; x += 32 * PER_VECTOR) {
      if (ALIGNED || (x >= 0 && x + PER_VECTOR <= end)) {
        __stcs((uint4*)(start + x), vector);
        continue;
      }
      Piece<PER_PIECE> piece;
      memcpy(&piece, &vector, sizeof piece);
#pragma unroll
      for (int e = 0; e < PER_VECTOR; e += PER_PIECE)
        if (x + e >= 0 && x + e < end) *(Piece<PER_PIECE>*)(start + x + e) = piece;
    }
  }
}
