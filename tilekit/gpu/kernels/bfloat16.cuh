// Before sm_80 there is no cvt to bfloat16.
#pragma once

// The bits of the nearest bfloat16; a tie goes to the even one.
__device__ __forceinline__ unsigned round_to_bfloat16(float value) {
  const unsigned word = __float_as_uint(value);
  return isnan(value) ? 0x7FFF : (word + 0x7FFF + (word >> 16 & 1)) >> 16;
}
