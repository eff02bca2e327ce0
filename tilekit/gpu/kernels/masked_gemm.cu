// C = mask(A × B) for any M, N and K, written to be read. A is (M, K), B is (K, N), all row-major.
//
// A block owns one TILE_M × TILE_N tile of C and walks along K, a tile at a time:
//   1. its threads copy a tile of A and of B into shared memory, element by element in turn.
//      This is the only guard on the inputs: past an edge, the copy writes zero;
//   2. each warp reads fragments with ldmatrix and multiplies them, with no guard at all;
//   3. each thread works out the (i, j) of each of its registers, masks it, and stores it if it
//      lies inside C.
// With split_k, a block walks only its part of K. The parts are launched in turn, and each adds its
// sum to those before it in `sums`; the last one stores C.
//
// Beside the macros of mma_instructions.cuh, the TiledMMA and the layouts arrive as:
//   ATOMS_M, ATOMS_N, ATOMS_K     how many warps (for wgmma, warpgroups) stand along each axis
//   PLACE_M(w), PLACE_N, PLACE_K  where number w stands: the inverse of the atom layout
//   PERMUTE_M(x), _N, _K          the permutation, from the order of the atoms to that of the tile
//   SHARED_A(m, k), SHARED_B(n, k)  offsets in shared memory, swizzled; B's tile starts at B_START
//   READ_A, READ_B, SPAN_A, SPAN_B  how each operand is read, and for wgmma its swizzle's bytes
//   ZERO_FILL, PREDICATED, LOG    the two guards, both true in a correct kernel, and the log
// The text before this file defines keep(i, j, M, N, mask_bits). The bits are a mask array's, or
// the numbers in an expression, so that a change of a window's width compiles nothing.

#include "bfloat16.cuh"
#include "mma_instructions.cuh"
#include "masked_gemm_log.cuh"

constexpr int THREADS = ATOM_THREADS * ATOMS_M * ATOMS_N * ATOMS_K;
constexpr int REPEATS_M = TILE_M / (ATOM_M * ATOMS_M), REPEATS_N = TILE_N / (ATOM_N * ATOMS_N);
constexpr int REPEATS_K = TILE_K / (ATOM_K * ATOMS_K);
// Unrolling keeps the accumulators in registers, if they fit.
constexpr int UNROLL = REPEATS_M * REPEATS_N * C_REGISTERS <= 256 ? 64 : 1;
constexpr int LOADS_IN_FLIGHT = LOG ? 1 : 16;

enum Read { LDMATRIX_ROWS, LDMATRIX_COLUMNS, ELEMENTS, DESCRIPTOR };

// CuTe's Swizzle: the bits under `mask` move `shift` places to the right, and flip the bits there.
__device__ inline int swizzle(int offset, int mask, int shift) {
  return offset ^ (shift >= 0 ? (offset & mask) >> shift : (offset & mask) << -shift);
}

// Step 1. Copies the tile at (top, left) of a rows × columns matrix to slot(row, column).
template <int TILE_ROWS, int TILE_COLUMNS, class Slot>
__device__ void load_tile(const Element* matrix, int rows, int columns, int top, int left,
                          Slot slot, const Recorder& record) {
  constexpr int ELEMS = TILE_ROWS * TILE_COLUMNS;
#pragma unroll LOADS_IN_FLIGHT
  for (int value = 0; value < (ELEMS + THREADS - 1) / THREADS; ++value) {
    const unsigned e = value * THREADS + threadIdx.x;
    if (ELEMS % THREADS != 0 && e >= ELEMS) break;
    const int r = e / TILE_COLUMNS, c = e % TILE_COLUMNS;
    const int row = top + r, column = left + c;
    const Element* source = matrix + (long long)row * columns + column;
    const bool inside = row < rows && column < columns;
    const bool loads = inside || !PREDICATED;
    const Element element = loads ? __ldg(source) : 0;
    // Without the zero fill, the slot keeps its old contents, and they are multiplied.
    if (loads || ZERO_FILL) *slot(r, c) = element;
    const Outcome outcome = inside ? MOVED : loads ? OUT_OF_BOUNDS : ZERO_FILL ? FILLED : MASKED;
    record(value, row, column, (source - matrix) * sizeof(Element), outcome);
  }
}

// Step 2. Reads the COUNT 8-row matrices from at(x, k) on, DOWN of them to a column.
template <Read HOW, int DOWN, int COUNT, class At>
__device__ inline void load_fragment(unsigned (&fragment)[COUNT], At at, int x, int k) {
  const int lane = threadIdx.x % 32, mine = lane / 8 % COUNT;
  const int my_x = x + mine % DOWN * 8, my_k = k + mine / DOWN * CHUNK;
  if constexpr (HOW == LDMATRIX_ROWS) {
    ldmatrix(fragment, shared_address(at(my_x + lane % 8, my_k)));
  } else if constexpr (HOW == LDMATRIX_COLUMNS) {
    ldmatrix_trans(fragment, shared_address(at(my_x, my_k + lane % 8)));
  } else {  // the layout has no 16 contiguous bytes for ldmatrix to read
    for (int m = 0; m < COUNT; ++m) {
      const int row = x + m % DOWN * 8 + lane / 4;
      const int first = k + m / DOWN * CHUNK + lane % 4 * CHUNK / 4;
      fragment[m] = 0;
      for (int e = 0; e < CHUNK / 4; ++e)
        fragment[m] |= (unsigned)*at(row, first + e) << 8 * ELEMENT_BYTES * e;
    }
  }
}

#if WGMMA
template <class At>
__device__ inline unsigned long long descriptor(At at, int x, int k, int span_bytes) {
  return describe(shared_address(at(x, k)), shared_address(at(x, k + CHUNK)),
                  shared_address(at(x + 8, k)), span_bytes);
}
#endif

// In PTX, so that no compiler option flushes subnormals.
__device__ inline float add(float x, float y) {
  asm("add.rn.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

// Warps that stand along K each hold a part of the same sum. `slot` is the same for all of them.
__device__ inline float add_parts(float part, float* parts, int slot, int place_k) {
  constexpr int SLOTS = THREADS / ATOMS_K;
  __syncthreads();
  parts[place_k * SLOTS + slot] = part;
  __syncthreads();
  float sum = parts[slot];
  for (int k = 1; k < ATOMS_K; ++k) sum = add(sum, parts[k * SLOTS + slot]);
  return sum;
}

#ifdef NARROW_OUTPUT  // "f16" or "bf16"
using Output = unsigned short;
__device__ inline Output to_output(float value) {
  Output bits;
#if __CUDA_ARCH__ < 800
  if (NARROW_OUTPUT[0] == 'b') return round_to_bfloat16(value);
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
  asm("cvt.rn." NARROW_OUTPUT ".f32 %0, %1;" : "=h"(bits) : "f"(value));
#endif
  return bits;
}
#else
using Output = float;
__device__ inline Output to_output(float value) { return value; }
#endif

// `blocks`, unless null, lists the blocks of the whole grid that this launch stands for, and
// `listed_steps` their only steps, ending with -1. A trace of a long K needs no others.
extern "C" __global__ void __launch_bounds__(THREADS)
masked_gemm(const Element* A, const Element* B, Output* C, int M, int N, int K,
            const unsigned char* mask_bits, float fill, int part_steps, float* sums,
            const long long* blocks, Log* logs, const int* listed_steps) {
  extern __shared__ __align__(1024) Element shared[];
  const long long block = blocks ? blocks[blockIdx.x] : blockIdx.x;
  const int blocks_down = (M + TILE_M - 1) / TILE_M;
  const long long tiles = (long long)blocks_down * ((N + TILE_N - 1) / TILE_N);
  const int top = block % blocks_down * TILE_M, left = block % tiles / blocks_down * TILE_N;
  const int steps = (K + TILE_K - 1) / TILE_K, first_step = block / tiles * part_steps;
  const int end_step = min(first_step + part_steps, steps);

  const int warp = threadIdx.x / ATOM_THREADS, t = threadIdx.x % ATOM_THREADS;
  const int place_m = PLACE_M(warp), place_n = PLACE_N(warp), place_k = PLACE_K(warp);
  // Where this warp's n-th repeat of the atom starts, before the permutation.
  const auto start_m = [&](int n) { return (n * ATOMS_M + place_m) * ATOM_M; };
  const auto start_n = [&](int n) { return (n * ATOMS_N + place_n) * ATOM_N; };
  const auto start_k = [&](int n) { return (n * ATOMS_K + place_k) * ATOM_K; };

  const auto a_slot = [](int m, int k) { return shared + SHARED_A(m, k); };
  const auto b_slot = [](int k, int n) { return shared + B_START + SHARED_B(n, k); };
  const auto a_at = [&](int m, int k) { return a_slot(PERMUTE_M(m), PERMUTE_K(k)); };
  const auto b_at = [&](int n, int k) { return b_slot(PERMUTE_K(k), PERMUTE_N(n)); };

  if (!ZERO_FILL)  // shared memory starts with whatever was there; NaN makes that visible
    for (int e = threadIdx.x; e < SHARED_ELEMS; e += THREADS) shared[e] = Element(-1);

  float acc[REPEATS_N][REPEATS_M][C_REGISTERS] = {};
  for (int step = first_step; step < end_step; ++step) {
    if (LOG && listed_steps) {
      while (*listed_steps >= 0 && *listed_steps < step) ++listed_steps;
      step = *listed_steps;
      if (step < 0 || step >= end_step) break;
    }
    __syncthreads();
    load_tile<TILE_M, TILE_K>(A, M, K, top, step * TILE_K, a_slot, {logs, LOG_A, block, step});
    load_tile<TILE_K, TILE_N>(B, K, N, step * TILE_K, left, b_slot, {logs, LOG_B, block, step});
    publish_shared();

#pragma unroll 1
    for (int k = 0; k < REPEATS_K; ++k) {
#pragma unroll UNROLL
      for (int m = 0; m < REPEATS_M; ++m) {
        unsigned a[A_REGISTERS] = {};
        if (A_IN_REGISTERS) load_fragment<READ_A, 2>(a, a_at, start_m(m) + t / 32 * 16, start_k(k));
#pragma unroll UNROLL
        for (int n = 0; n < REPEATS_N; ++n) {
#if WGMMA
          wgmma(acc[n][m], a, descriptor(a_at, start_m(m), start_k(k), SPAN_A),
                descriptor(b_at, start_n(n), start_k(k), SPAN_B));
#else
          unsigned b[B_REGISTERS];
          load_fragment<READ_B, 1>(b, b_at, start_n(n), start_k(k));
          mma_sync(acc[n][m], a, b);
#endif
        }
      }
    }
  }

  // Step 3, for one register. `value` numbers the registers as CuTe's partition_C does.
  const Recorder record = {logs, LOG_C, block, 0};
  const auto finish = [=](float sum, int m, int n, int r) __noinline__ {
    const int i = top + PERMUTE_M(start_m(m) + atom_row(t, r));
    const int j = left + PERMUTE_N(start_n(n) + atom_column(t, r));
    Output* target = C + (long long)i * N + j;
    const bool inside = i < M && j < N;
    const bool kept = inside && keep(i, j, M, N, mask_bits);
    const int slot = (place_n * ATOMS_M + place_m) * ATOM_THREADS + t;
    if (ATOMS_K > 1) sum = add_parts(sum, (float*)shared, slot, place_k);
    Outcome outcome = MASKED;
    if (sums && place_k == 0 && inside) {
      float& before = sums[(long long)i * N + j];
      if (first_step > 0) sum = add(before, sum);
      before = sum;
    }
    if (place_k == 0 && end_step == steps && (inside || !PREDICATED)) {
      *target = to_output(kept ? sum : fill);
      outcome = kept ? MOVED : inside ? FILLED : OUT_OF_BOUNDS;
    }
    const int value = (n * REPEATS_M + m) * C_REGISTERS + r;
    record(value, i, j, (target - C) * sizeof(Output), outcome);
  };
#pragma unroll UNROLL
  for (int n = 0; n < REPEATS_N; ++n)
#pragma unroll UNROLL
    for (int m = 0; m < REPEATS_M; ++m)
#pragma unroll
      for (int r = 0; r < C_REGISTERS; ++r) finish(acc[n][m][r], m, n, r);
}
