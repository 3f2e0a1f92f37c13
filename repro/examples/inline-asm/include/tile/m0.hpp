#pragma once

namespace tile {

// Sets the base of shared-memory loads. The offset is the same in every lane.
// "s" wants a scalar register, and an argument arrives in a vector one unless the call is inlined.
__device__ inline void set_shared_base(int offset)
{
    asm volatile("s_mov_b32 m0, %0" : : "s"(offset) : "memory");
}

} // namespace tile
